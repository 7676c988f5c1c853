# Fits the folds of a cross-validation. Each fold of each trait is a task (R/run_tasks.R), or of all
# the traits if they are correlated.
#
# A refit is all that the folds need of a fit. Each kind of fit has its class of refit, with methods
# for settle_for_folds() and fit_folds().

# What held_out_table() needs, by trait and fold as `folds` are. `lengths` are the user's settings
# of the chains.
validate_folds <- function(fit, folds, lengths, seed, split, context) {
  refit <- new_refit(fit, lengths, seed, context)
  all_folds <- unlist(unname(folds), recursive = FALSE)
  is_joint <- isTRUE(fit$training[["correlated"]]) && length(folds) > 1
  tasks <- if (is_joint) {
    joint_tasks(all_folds)
  } else {
    new_tasks(vapply(all_folds, name_fold, ""), fold = all_folds)
  }
  context <- settle_for_folds(refit, tasks, context)
  context <- claim_checkpoint(context, folds_subject(refit, all_folds, seed, split))
  tasks <- resume_tasks(tasks, resume_fold, context)
  results <- run_tasks(tasks, fit_fold_assignment, refit, context, "Folds")
  if (is_joint) {
    results <- unlist(results, recursive = FALSE)[order(unlist(lapply(tasks, `[[`, "at")))]
  }
  split(results, rep(factor(names(folds), names(folds)), vapply(folds, length, 0)))
}

# A task of correlated traits has several `folds`, with their places `at` among all, and a list of
# their results.
joint_tasks <- function(folds) {
  names <- vapply(folds, name_fold, "", trait = "All traits")
  keys <- vapply(folds, function(fold) paste(fold$round, fold$label), "")
  at <- unname(split(seq_along(folds), match(keys, keys)))
  new_tasks(names[!duplicated(keys)], folds = lapply(at, function(own) folds[own]), at = at)
}

task_folds <- function(task) {
  task[["folds"]] %||% list(task[["fold"]])
}

folds_subject <- function(refit, folds, seed, split) {
  records <- refit$training$records
  c(training_subject(refit$training), list(
    kind = "a cross-validation", settings = list(seed = seed), lengths = refit$chains,
    options = if (identical(refit$training[["solver"]], "iterative")) refit$training$tolerance,
    folds = lapply(folds, function(fold) {
      held <- if (split == "records") list(match(fold$test$row, records[[fold$test$trait]]$row))
      c(list(name_fold(fold), fold$test$individual), held)
    })
  ))
}

name_fold <- function(fold, trait = fold$train$trait) {
  round <- if (fold$round > 1) paste(" of round", fold$round)
  paste0(trait, ", fold ", fold$label, round)
}

# A fold's file has its `result` if it is finished, or else the `run` of its chains so far.
# Version 0.0.0.9000 saved no random effects, so its folds that have any are fitted again.
resume_fold <- function(task, saved, context) {
  saved <- unlist(saved, recursive = FALSE)
  has_groups <- length(task[["fold"]]$test$groups) > 0
  if (has_groups && !any(c("random", "others") %in% names(saved$result))) saved$result <- NULL
  c(task, saved)
}

fit_fold_assignment <- function(tasks, refit, context) {
  fit_folds(refit, tasks, context)
}

# Calls `fit(tasks, context)` on each of the `groups` of tasks in turn, and saves their results.
fit_fold_groups <- function(groups, context, fit) {
  total <- sum(lengths(groups))
  results <- list()
  for (tasks in groups) {
    report <- function(done) context$report((length(results) + done * length(tasks)) / total)
    own <- fit(tasks, derive_context(context, report = report, progress = FALSE))
    for (k in seq_along(own)) context$save(tasks[[k]], list(result = own[[k]]))
    report(1)
    results <- c(results, own)
  }
  results
}

new_refit <- function(fit, lengths, seed, context) {
  UseMethod("new_refit")
}

# The context, with the device that is to fit all the `tasks`.
settle_for_folds <- function(refit, tasks, context) {
  UseMethod("settle_for_folds")
}

# A result for each of the `tasks`.
fit_folds <- function(refit, tasks, context) {
  UseMethod("fit_folds")
}

refit_training <- function(fit) {
  needed <- c("genotypes", "relationship", "records", "priors", "directional", "sweep")
  fit$training[intersect(needed, names(fit$training))]
}

#' @export
new_refit.cubreed_bayes <- function(fit, lengths, seed, context) {
  training <- training_to_resume(refit_training(fit), context$checkpoint)
  chains <- fold_chain_settings(fit, lengths, seed, context)
  structure(list(training = training, chains = chains), class = "cubreed_bayes_refit")
}

# By trait.
fold_chain_settings <- function(fit, lengths, seed, context) {
  lapply(fit$traits, function(trait) {
    settings <- chain_settings(
      lengths$iterations %||% trait$iterations,
      lengths$burn_in %||% if (is.null(lengths$iterations)) fit$settings$burn_in,
      fit$settings$thin, lengths$chains %||% fit$settings$chains, context$call
    )
    replace(settings, c("store", "seed"), list(FALSE, seed))
  })
}

#' @export
settle_for_folds.cubreed_bayes_refit <- function(refit, tasks, context) {
  training <- refit$training
  loci <- ncol(training$genotypes) * (1 + !is.null(training$priors[[1]]$dominance))
  traits <- vapply(tasks, function(task) task$fold$train$trait, "")
  settle_device(context, Map(function(records, settings) {
    workload("sampler",
      individuals = length(unique(records$individual)), loci = loci,
      iterations = settings$iterations, chains = settings$chains * sum(traits == records$trait)
    )
  }, training$records, refit$chains))
}

# A trait's folds are sampled together.
#' @export
fit_folds.cubreed_bayes_refit <- function(refit, tasks, context) {
  traits <- vapply(tasks, function(task) task$fold$train$trait, "")
  fit_fold_groups(split(tasks, data.table::rleid(traits)), context, function(tasks, context) {
    fit_bayes_folds(refit, tasks, context)
  })
}

fit_bayes_folds <- function(refit, tasks, context) {
  trait <- tasks[[1]]$fold$train$trait
  settings <- c(refit$chains[[trait]], threads = context$threads)
  training <- refit$training
  training$records <- training$records[trait]
  panel <- recorded_only(training_panel(training, context$threads, context$call))
  tasks <- lapply(tasks, function(task) {
    fold <- task$fold
    label <- enc2utf8(paste(trait, fold$round, fold$label, sep = "\n"))
    task$model <- in_fold(fold, call = context$call, bayes_model(
      fold$train, training$priors[[trait]], panel, context$threads, label, context$call
    ))
    task$run <- lengthen_run(task$run %||% new_run(settings$chains), settings$iterations, settings)
    task
  })
  Map(function(task, sampled) {
    fitted <- bayes_result(
      task$fold$train, task$model, sampled$run, sampled$diagnostics, panel, settings
    )
    fold_result(fitted, task$fold, sampled$run$backend)
  }, tasks, run_chains(tasks, panel, settings, context))
}

#' @export
new_refit.cubreed_bayes_mixed <- function(fit, lengths, seed, context) {
  training <- fit$training[!names(fit$training) %in% c("call", "fitted", "effects", "runs")]
  check_has_random_terms(training, context$call)
  structure(class = "cubreed_bayes_mixed_refit", list(
    training = training, chains = fold_chain_settings(fit, lengths, seed, context),
    root = pedigree_parts(rooted_relations(training, context$threads))
  ))
}

#' @export
settle_for_folds.cubreed_bayes_mixed_refit <- function(refit, tasks, context) {
  if (context$is_settled) {
    return(context)
  }
  setting <- mixed_setting(refit$training, context, refit$root)
  model <- suppressWarnings(classes = "cubreed_warning_formula", {
    sampled_fold_model(task_folds(tasks[[1]]), setting)$model
  })
  settings <- refit$chains[[1]]
  work <- sampler_work(list(model), setting$panel, settings$chains, settings$iterations)
  settle_device(context, rep(work, length(tasks)))
}

#' @export
fit_folds.cubreed_bayes_mixed_refit <- function(refit, tasks, context) {
  setting <- mixed_setting(refit$training, context, refit$root)
  fit_fold_groups(split(tasks, seq_along(tasks)), context, function(tasks, context) {
    results <- fit_sampled_fold(tasks[[1]], refit$chains, setting, context)
    if (is.null(tasks[[1]][["folds"]])) results else list(results)
  })
}

# A fit's own start may have come from all its records, so the folds have none.
#' @export
new_refit.cubreed_gblup <- function(fit, lengths, seed, context) {
  training <- fit$training[!names(fit$training) %in% c("call", "fitted", "start")]
  check_has_random_terms(training, context$call)
  # If any of the fit's models was too large for the exact solvers, its folds are too.
  training$solver <- if ("iterative" %in% lapply(fit$models, solver_kind)) "iterative" else "exact"
  training$reliability <- FALSE
  root <- pedigree_parts(rooted_relations(training, context$threads))
  structure(list(training = training, root = root), class = "cubreed_gblup_refit")
}

check_has_random_terms <- function(training, call) {
  if (any(lengths(lapply(training$records, `[[`, "random")) == 0)) {
    abort_cubreed("argument", c(
      "A trait of this fit has no random term, so there is no genetic value to score.",
      i = "Fit it with genotypes, a pedigree, or a term such as {.code (1 | id)}."
    ), call = call)
  }
}

#' @export
settle_for_folds.cubreed_gblup_refit <- function(refit, tasks, context) {
  if (context$is_settled) {
    return(context)
  }
  relations <- rooted_relations(refit$training, context$threads, refit$root)
  model <- suppressWarnings(classes = "cubreed_warning_formula", {
    fold_model(refit$training, task_folds(tasks[[1]]), relations, context)$model
  })
  settle_for_models(context, model, relations, length(tasks))
}

#' @export
fit_folds.cubreed_gblup_refit <- function(refit, tasks, context) {
  relations <- rooted_relations(refit$training, context$threads, refit$root)
  fit_fold_groups(split(tasks, seq_along(tasks)), context, function(tasks, context) {
    results <- fit_gblup_fold(refit$training, task_folds(tasks[[1]]), relations, context)
    if (is.null(tasks[[1]][["folds"]])) results else list(results)
  })
}

# The records that train the `folds`, which are one fold of each of some traits. A correlated trait
# with no record in that fold trains with all its own.
fold_records <- function(training, folds) {
  records <- if (training$correlated) training$records else list()
  for (fold in folds) records[[fold$train$trait]] <- fold$train
  records
}

# Those `records`, and their `model`.
fold_model <- function(training, folds, relations, context) {
  records <- fold_records(training, folds)
  model <- in_fold(folds[[1]], call = context$call, {
    mixed_model(records, training, relations, context$threads, context$call)
  })
  list(model = model, records = records)
}

fit_gblup_fold <- function(training, folds, relations, context) {
  own <- fold_model(training, folds, relations, context)
  in_fold(folds[[1]], call = context$call, {
    with_system(own$model, relations, context, function(system) {
      climbed <- estimate_parameters(system, NULL, training$iterations)
      if (!climbed$converged) warn_unconverged_fold(folds[[1]])
      point <- climbed$point
      solution <- new_solution(
        climbed$system, point$parameters, point$projected, point$solution$effects
      )
      solution$rows <- residual_rows(own$model, own$records)
      lapply(folds, mixed_fold_result, solution, point)
    })
  })
}

# The row of the data for each level of a model's residual.
residual_rows <- function(model, records) {
  row <- integer(length(model$response))
  for (one in records) row[model$traits[[one$trait]]$observation] <- one$row
  cells <- model$terms$residual$cells
  replace(integer(), cells$level, row[cells$observation])
}

warn_unconverged_fold <- function(fold) {
  warn_cubreed("convergence", c(
    "Fold {fold$label}: REML has not converged, so the variances are not reliable.",
    i = "Give the fit more {.arg iterations}, or simplify its random terms."
  ))
}

# What validation needs of the trait that the sampler `fitted` without a fold's records.
fold_result <- function(fitted, fold, backend) {
  values <- fitted$tables$breeding_values
  components <- fitted$tables$variance_components
  unexplained <- c("genetic", "dominance", names(fold$train$groups))
  levels <- fitted$tables$random_effects
  random <- lapply(rlang::set_names(names(fold$train$groups)), function(term) {
    needed <- levels$term == term & levels$level %in% fold$test$groups[[term]]
    variance <- components$estimate[components$term == term]
    c(levels[needed, c("level", "estimate")], variance = variance)
  })
  list(
    random = random,
    values = values[fold$test$individual, intersect(
      c("gebv", "dominance"), names(values)
    ), drop = FALSE],
    fixed = fitted$tables$fixed_effects$estimate, cuts = fitted$predictor$liability$cuts,
    variance = sum(components$estimate[components$term %in% unexplained]),
    diagnostics = fitted$diagnostics, backend = backend
  )
}
