# The breeding values of a solved system (R/reml_effects.R): a genetic term's effects, for everyone
# whom it relates, plus those of the genetic covariates.

# The effects of everyone in a term's relation, in the order of its IDs, and then those of any
# metafounders. `own` is from level_effects().
population_effects <- function(system, number, own, with_errors) {
  term <- system$model$terms[[number]]
  relation <- system$relations[[term_relation_names(term)]]
  levels <- term$places[[1]]
  others <- relation_rows(relation)[-levels]
  context <- derive_context(system$context, progress = FALSE)
  advance <- counter(system, "Predicting", length(others))
  system$context <- context
  approximate <- system$approximate$terms[[number]]$others
  sets <- lapply(in_batches(seq_along(others), 4096), function(at) {
    on.exit(advance(length(at)))
    across <- relation_block(relation, levels, others[at], context)
    itself <- relation_diagonal(relation, others[at], context)
    errors <- if (!is.null(approximate)) approximate[, at, drop = FALSE]
    vector_effects(system, number, across, itself, with_errors, errors)
  })
  bind_effects(c(list(own), sets), order(c(levels, others)))
}

# For each of a term's columns, how many times the trait's genetic covariates count in it. They go
# to the first term of each of the record's owners whose columns can make up a constant.
covariate_loadings <- function(system, label, records) {
  columns <- system$model$terms[[label]]$columns
  loadings <- numeric(nrow(columns))
  for (one in records[unique(columns$trait)]) {
    if (is.null(system$model$traits[[one$trait]]$genetic_covariates)) next
    constants <- lapply(Filter(is_additive_term, one$random), constant_combination)
    owners <- names(record_owners(one))
    for (role in owners) {
      can_take <- function(x) role %in% term_roles(one$random[[x]]) && !is.null(constants[[x]])
      if (identical(Find(can_take, names(constants)), label)) {
        own <- columns$trait == one$trait & columns$role == role
        loadings[own] <- constants[[label]][columns$column[own]] / length(owners)
      }
    }
  }
  loadings
}

# The coefficients by which a term's columns add up to 1 in every record, or NULL.
constant_combination <- function(term) {
  if (identical(colnames(term$design), "(Intercept)")) {
    return(c("(Intercept)" = 1))
  }
  fit <- stats::lm.fit(term$design, rep(1, nrow(term$design)))
  coefficients <- replace(fit$coefficients, is.na(fit$coefficients), 0)
  if (max(abs(fit$residuals)) < 1e-8) round(coefficients, 10)
}

# Adds the covariates to a term's effects. `values(covariates)` gives a trait's for the effects'
# levels, and `in_errors()` those that their errors are to have. The result's `added` is the
# variance of the covariates' errors, for each of its columns.
with_genetic_covariates <- function(effects, system, number, loadings, values, in_errors = values) {
  effects$added <- 0 * effects$mean
  traits <- system$model$terms[[number]]$columns$trait
  by_trait <- function(f) {
    lapply(system$model$traits[unique(traits[loadings != 0])], function(x) f(x$genetic_covariates))
  }
  own <- by_trait(values)
  for (k in which(loadings != 0)) {
    estimate <- system$covariates$estimate[system$covariates$trait == traits[[k]]]
    effects$mean[, k] <- effects$mean[, k] + own[[traits[[k]]]] %*% (loadings[[k]] * estimate)
  }
  if (is.null(effects$errors)) {
    return(effects)
  }
  with_covariate_errors(effects, system$covariates, by_trait(in_errors)[traits], loadings, traits)
}

# `values`, `loadings` and `traits` are those of each of the term's columns.
with_covariate_errors <- function(effects, covariates, values, loadings, traits) {
  errors <- effects$errors
  cell <- function(a, b) (b - 1) * length(loadings) + a
  at <- lapply(traits, function(trait) which(covariates$trait == trait))
  for (b in which(loadings != 0)) {
    across <- 0
    for (j in seq_along(at[[b]])) {
      across <- across + effects$with_covariates[[at[[b]][[j]]]] * values[[b]][, j]
    }
    for (a in seq_along(loadings)) {
      for (own in c(cell(a, b), cell(b, a))) {
        errors[own, ] <- errors[own, ] + loadings[[b]] * across[, a]
      }
      if (loadings[[a]] == 0) next
      covariance <- covariates$covariance[at[[a]], at[[b]], drop = FALSE] * prod(loadings[c(a, b)])
      shared <- rowSums((values[[a]] %*% covariance) * values[[b]])
      errors[cell(a, b), ] <- errors[cell(a, b), ] + shared
      if (a == b) effects$added[, a] <- shared
    }
  }
  replace(effects, "errors", list(errors))
}

# Adds the covariates to the effects of everyone in the population. J is not centred, so its effect
# moves all their values together. That shift can be very uncertain, and changes no comparison, so
# the errors leave it out.
with_population_covariates <- function(effects, system, number, loadings) {
  with_genetic_covariates(effects, system, number, loadings, function(x) x$by_individual,
    in_errors = function(x) centred_on_base(x$by_individual, x, system)
  )
}

# Anyone's `values` of a trait's `covariates`, less their means among the individuals with records.
centred_on_base <- function(values, covariates, system) {
  sweep(values, 2, colMeans(covariates$by_individual[system$model$base, , drop = FALSE]))
}

# For a term whose effects are breeding values, a list by column with its `trait`, its table of
# `values`, and with genotypes its table of `markers` and its `predictor`; and the term's `errors`.
valued_effects <- function(system, number, own, records) {
  term <- system$model$terms[[number]]
  relation <- system$relations[[term_relation_names(term)]]
  loadings <- covariate_loadings(system, term$label, records)
  random <- population_effects(system, number, own, !is.null(own$errors))
  effects <- without_metafounders(random, system, number)
  effects <- with_population_covariates(effects, system, number, loadings)
  columns <- rep(list(list()), length(loadings))
  if (!is.null(relation[["genotypes"]])) {
    columns <- marker_results(system, number, random, loadings, records)
  }
  values <- if (inherits(relation, "cubreed_relation_genomic")) {
    lapply(seq_along(columns), function(k) {
      pev <- error_variances(effects, k)
      project_values(columns[[k]]$predictor, relation$genotypes, pev, system$context$threads)
    })
  } else {
    related_values(system, number, effects, loadings, columns[[1]]$predictor)
  }
  columns <- Map(function(column, values) c(column, list(values = values)), columns, values)
  for (k in seq_along(effects$tables)) columns[[k]]$metafounders <- effects$tables[[k]]
  list(columns = columns, errors = effects$errors, metafounder_errors = effects$among)
}

# The variance of each of a term's columns, in the traits' units.
column_multipliers <- function(system, number) {
  diagonal(system$point$values[[number]]$covariance) * system$model$terms[[number]]$columns$unit^2
}

# Each column's table of values, for a pedigree or a matrix. Single-step gives any one `predictor`.
related_values <- function(system, number, effects, loadings, predictor) {
  term <- system$model$terms[[number]]
  relation <- system$relations[[term_relation_names(term)]]
  itself <- if (is.null(effects$errors)) 1 else population_diagonal(system, number)
  call_rate <- NA_real_
  if (!is.null(predictor)) {
    call_rate <- call_rates(predictor, relation$genotypes, system$context$threads)
    call_rate <- call_rate[data.table::chmatch(relation$ids, relation$genotypes$ids)]
  }
  variances <- column_multipliers(system, number)
  lapply(seq_along(variances), function(k) {
    genes <- gene_variance(system, term$columns$trait[[k]], loadings[[k]])
    own_variance <- variances[[k]] * itself + effects$added[, k] + genes
    if (!is.null(effects$changes)) own_variance <- pmax(0, own_variance + effects$changes[, k])
    pev <- error_variances(effects, k)
    data.frame(value_table(relation$ids, effects$mean[, k], pev, own_variance), call_rate)
  })
}

# The diagonal of a term's relation, in the order of its IDs. Approximate errors have their own.
population_diagonal <- function(system, number) {
  term <- system$model$terms[[number]]
  relation <- system$relations[[term_relation_names(term)]]
  everyone <- seq_along(relation$ids)
  if (has_markers(term) && !is.null(system$approximate)) {
    return(system$approximate$terms[[number]]$diagonal[match(everyone, term$places[[1]])])
  }
  relation_diagonal(relation, everyone, system$context)
}

# The variance that a trait's known genes explain among the individuals with records, less what the
# errors of their estimates would seem to.
gene_variance <- function(system, trait, loading) {
  own <- system$model$traits[[trait]]$genetic_covariates
  is_gene <- !is.na(own$marker)
  if (!any(is_gene)) {
    return(0)
  }
  at <- which(system$covariates$trait == trait)[is_gene]
  counts <- scale(own$by_individual[system$model$base, is_gene, drop = FALSE], scale = FALSE)
  squares <- tcrossprod(system$covariates$estimate[at]) - system$covariates$covariance[at, at]
  loading^2 * max(0, sum(crossprod(counts) / nrow(counts) * squares))
}

# What tells a trait's breeding values apart, by term and column, or NULL if there is one each.
# `columns` is from term_columns().
component_names <- function(records, columns) {
  valued <- unique(unlist(lapply(records, value_terms)))
  all <- do.call(rbind, Map(data.frame, label = valued, columns[valued]))
  if (is.null(all) || (!anyDuplicated(all$trait) && all(all$column == "(Intercept)"))) {
    return(NULL)
  }
  all$component <- join_names(
    if (length(unique(all$role)) > 1) all$role, if (any(all$column != "(Intercept)")) all$column
  ) %||% all$label
  repeated <- duplicated(all[c("trait", "component")])
  all$component[repeated] <- paste(all$label, all$component, sep = ":")[repeated]
  lapply(split(all, all$label), function(own) rlang::set_names(own$component, own$name))
}
