# Solves the partial and whole fits of a forward validation. Each of the fit's models is a task
# (R/run_tasks.R), with its `variances`, its kind of `solver`, and for each trait which records
# are `later`.
#
# A *set* is one column of one term whose effects are breeding values: its term's `label`, its
# `column` name, its `trait` and any `component`, and the numbers among the relation's IDs of the
# `focal` and `base` individuals.

# The model of a task's records, with or without the later ones.
forward_model <- function(task, training, relations, context, is_partial) {
  training[c("variances", "solver")] <- task[c("variances", "solver")]
  training$reliability <- FALSE
  whole <- training$records[names(task$later)]
  records <- if (is_partial) earlier_records(whole, task$later, context$call) else whole
  # The fit has given any warning about its formula.
  suppressWarnings(classes = "cubreed_warning_formula", {
    in_subset("that remain for the partial fit", call = context$call, {
      mixed_model(records, training, relations, context$threads, context$call, whole)
    })
  })
}

earlier_records <- function(records, later, call) {
  Map(function(one, is_later) {
    if (length(unique(one$individual[!is_later])) < 2) {
      abort_cubreed("folds", c(
        "The partial fit has nothing to train on for {.field {one$trait}}.",
        x = "It leaves out {big_number(sum(is_later))} of {counted(length(is_later), 'record')}.",
        i = "At least two individuals must keep their records. Choose younger focal individuals."
      ), call = call)
    }
    subset_records(one, !is_later)
  }, records, later)
}

settle_for_forward <- function(tasks, training, relations, context) {
  if (context$is_settled || tasks[[1]]$solver == "iterative") {
    return(context)
  }
  model <- forward_model(tasks[[1]], training, relations, context, FALSE)
  settle_for_models(context, model, relations, 2 * length(tasks))
}

# For each task, a list with what compare_values() gives for each of its sets.
compare_assignment <- function(tasks, inputs, context) {
  training <- inputs$training
  relations <- rooted_relations(training, context$threads, inputs$root)
  lapply(tasks, function(task) {
    records <- training$records[names(task$later)]
    sets <- forward_sets(earlier_records(records, task$later, context$call), inputs, relations)
    solve <- function(is_partial, partial) {
      model <- forward_model(task, training, relations, context, is_partial)
      with_system(model, relations, context, function(system) {
        system <- with_start(system, inputs$previous, training$records)
        system <- solved_system(system, first_point(system, numeric()), with_errors = FALSE)
        Map(focal_values, sets, partial, MoreArgs = list(system = system, records = records))
      })
    }
    partial <- solve(TRUE, list(NULL))
    Map(compare_values, sets, partial, solve(FALSE, partial), list(lapply(task$later, sum)))
  })
}

# The sets of one model, from the `records` of its partial fit.
forward_sets <- function(records, inputs, relations) {
  everyone <- inputs$training$records
  components <- component_names(everyone, term_columns(everyone))
  columns <- term_columns(records, length(everyone) > 1)
  unlist(recursive = FALSE, lapply(unique(unlist(lapply(records, value_terms))), function(label) {
    terms <- lapply(with_term(records, label), function(one) one$random[[label]])
    ids <- relations[[term_relation_names(terms[[1]])]]$ids
    focal <- setdiff(data.table::chmatch(inputs$focal, ids), NA)
    unname(Map(function(column, trait, role) {
      recorded <- terms[[trait]]$keys[[1]][[role]]
      list(
        label = label, column = column, trait = trait, component = components[[label]][[column]],
        ids = ids[focal], focal = focal,
        base = if (is.null(inputs$base)) unique(recorded) else data.table::chmatch(inputs$base, ids)
      )
    }, columns[[label]]$name, columns[[label]]$trait, columns[[label]]$role))
  }))
}

# The focal individuals' `values` in a solved system, less the mean of the base; the covariance
# matrix of the `errors` of their forward_contrasts(); the names of the genetic covariates that
# those involve and the records cannot estimate, as `aliased`; and the relative `rounding` of the
# values. The whole fit is given what this returned for the `partial` one. The result is NULL for a
# column that has no records.
focal_values <- function(set, partial, system, records) {
  number <- match(set$label, names(system$model$terms))
  column <- match(set$column, system$model$terms[[number]]$columns$name)
  if (is.na(column) || length(set$focal) == 0) {
    return(NULL)
  }
  loadings <- covariate_loadings(system, set$label, records)
  effects <- population_effects(system, number, level_effects(system, number, FALSE), FALSE)
  effects <- without_metafounders(effects, system, number)
  everyone <- with_population_covariates(effects, system, number, loadings)$mean[, column]
  values <- everyone[set$focal] - mean(everyone[set$base])
  sums <- c(set[c("focal", "base")], list(contrasts = if (is.null(partial)) {
    forward_contrasts(values)
  } else {
    forward_contrasts(partial$values, values, probe_count(system, number))
  }))
  sums$covariates <- matrix(0, ncol(sums$contrasts), length(system$covariates$trait))
  trait <- system$model$traits[[set$trait]]
  aliased <- character()
  if (loadings[[column]] != 0) {
    own <- apply_sums(sums, trait$genetic_covariates$by_individual)
    sums$covariates[, system$covariates$trait == set$trait] <- loadings[[column]] * own
    is_aliased <- is.na(utils::tail(fixed_estimates(trait, system$point), ncol(own)))
    aliased <- colnames(own)[is_aliased & colSums(abs(own)) > 1e-8]
  }
  list(
    values = values, errors = sum_errors(system, number, column, sums), aliased = aliased,
    rounding = max(1e-6, if (is_iterative(system)) min(0.01, 100 * system$model$tolerance))
  )
}

probe_count <- function(system, number) {
  is_costly <- is_iterative(system) && nrow(system$model$terms[[number]]$places) > many_levels
  if (is_costly) few_error_probes else error_probes
}
