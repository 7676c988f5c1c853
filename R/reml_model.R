# A mixed model of one trait, or of several that are correlated (src/core/reml/model.h). It has
#   traits    for each: the numbers of its `observation`s, its fixed `equations`, the places of
#             their `coefficients` among all the model's, its `genetic_covariates`, and its `scale`
#   response  by observation: the record less its least-squares fixed effects, over that scale
#   terms     by label (R/reml_terms.R), with the residual last
#   recipes   of the genomic relations, at the allele frequencies of the `base`: those with records
#   solver, tolerance, with_errors, exact_seconds
#             what its fit asks of a solver (R/reml_solver_choice.R)

# `records` are those of the model's traits, and `training` has the rest of a fit's inputs. A part
# of the records may keep the base and the allele frequencies of the `whole`.
mixed_model <- function(records, training, relations, threads, call, whole = records) {
  model <- list(
    base = related_individuals(whole, "genetic"),
    has_several_traits = length(training$records) > 1, solver = training$solver %||% "auto",
    tolerance = training$tolerance %||% formals(fit_blup)$tolerance,
    with_errors = isTRUE(training$reliability),
    exact_seconds = if (is.null(training$solver)) Inf else most_exact_seconds
  )
  model$recipes <- model_recipes(whole, relations, threads, call)
  covariates <- genetic_covariates(records, training, model$base, threads, call)
  row <- unlist(lapply(unname(records), `[[`, "row"))
  individual <- unlist(lapply(unname(records), `[[`, "individual"))
  sorted <- order(individual, first_positions(row)[row], method = "radix")
  observation <- first_positions(sorted)
  sizes <- lengths(lapply(records, `[[`, "row"))
  observations <- Map(function(n, last) observation[last - n + seq_len(n)], sizes, cumsum(sizes))
  model$traits <- Map(mixed_trait, records, observations, covariates, list(call))
  count <- vapply(model$traits, function(own) as.integer(own$equations$design$levels), 0L)
  for (k in seq_along(count)) {
    model$traits[[k]]$coefficients <- sum(count[seq_len(k - 1)]) + seq_len(count[[k]])
  }
  model$coefficients <- sum(count)
  scaled <- lapply(unname(model$traits), function(own) own$equations$residual / own$scale)
  model$response <- unlist(scaled)[sorted]

  columns <- term_columns(records, model$has_several_traits)
  random <- rlang::set_names(setdiff(names(columns), "residual"))
  terms <- Map(mixed_term, random, columns[random],
    MoreArgs = list(records = records, traits = model$traits, relations = relations, call = call)
  )
  record <- data.table::rleid(row[sorted])
  terms$residual <- mixed_residual(columns$residual, records, model$traits, record)
  model$terms <- lapply(terms, function(term) {
    term$autocorrelations <- given_autocorrelations(term, terms, training$variances)
    with_given_covariance(term, training$variances[[term$label]])
  })
  model
}

mixed_trait <- function(records, observation, covariates, call) {
  weight <- records$weight / mean(records$weight)
  equations <- fixed_equations(records, weight, covariates$by_record, call)
  list(
    observation = observation, equations = equations, scale = sqrt(equations$variance),
    genetic_covariates = covariates[names(covariates) != "by_record"]
  )
}

# The numbers of those whom the records' parts of one `kind` relate.
related_individuals <- function(records, kind) {
  terms <- all_random_terms(records)
  keys <- lapply(unname(terms), function(term) term$keys[key_kinds(term) == kind])
  present_levels(as.integer(unlist(keys, use.names = FALSE)))
}

# The kind of each of a term's `keys`.
key_kinds <- function(term) {
  kinds <- part_kinds(term$parts)
  kinds[kinds != "factor"]
}

# Each recipe has the `summary` of its markers among those with records, or in single-step among all
# the genotyped.
model_recipes <- function(records, relations, threads, call) {
  genomic <- Filter(function(x) !is.null(x$genotypes), relations)
  recipes <- Map(function(relation, name) {
    base <- related_individuals(records, name)
    if (length(base) == 0) {
      return(NULL)
    }
    is_ancestral <- isTRUE(relation$is_ancestral)
    own <- if (is_ancestral) relation$genotypes else genotype_rows(relation$genotypes, base)
    seen <- summarise_markers(own, seq_len(nrow(own)), threads)
    recipe <- if (is_ancestral) {
      single_step_recipe(relation$pedigree, own, relation$weights, threads, call, seen = seen)
    } else {
      relationship_recipe(own, relation$method, NULL, relation$weights, threads, call, seen = seen)
    }
    c(recipe, list(summary = c(seen, list(call_rate = pmax(seen$called, 1) / nrow(own)))))
  }, genomic, names(genomic))
  Filter(Negate(is.null), recipes)
}

# For each term, the number of its dense relation or NA. Terms with the same levels of the same
# relations share one.
matrix_numbers <- function(model) {
  keys <- lapply(model$terms, function(term) {
    if (isTRUE(term$is_dense)) {
      parts <- term$parts[intersect(names(term$places), names(term$parts))]
      list(unname(vapply(parts, relation_name, "")), unname(as.list(term$places)))
    }
  })
  distinct <- unique(Filter(Negate(is.null), keys))
  vapply(keys, function(key) Position(function(x) identical(x, key), distinct), 0L)
}

# One term for each dense relation.
dense_terms <- function(model) {
  numbers <- matrix_numbers(model)
  model$terms[!is.na(numbers) & !duplicated(numbers)]
}

engine_model <- function(model) {
  list(
    observations = length(model$response), fixed = engine_fixed(model),
    terms = unname(Map(engine_term, model$terms, matrix_numbers(model)))
  )
}

# The design of all the traits' fixed effects.
engine_fixed <- function(model) {
  traits <- lapply(model$traits, function(trait) c(trait$equations$design, trait["observation"]))
  c(cpp_stack_fixed(traits, length(model$response)), columns = 1L, levels = model$coefficients)
}

# What turns the engine's restricted log-likelihood into that of the records in their own units,
# with the fixed effects as model.matrix() codes them.
likelihood_constant <- function(model) {
  -sum(vapply(model$traits, function(trait) {
    freedom <- length(trait$observation) - length(trait$coefficients)
    freedom * log(2 * pi * trait$scale^2) + trait$equations$log_determinant
  }, 0)) / 2
}
