# Fits the folds of a cross-validation. Each fold of each trait is a task (R/run_tasks.R).
#
# A refit is all that the folds need of a fit. Each kind of fit has its class of refit, with methods
# for fold_workloads() and fit_folds().

# What fold_result() gives, by trait and fold as `folds` are. `lengths` are the user's settings of
# the chains.
validate_folds <- function(fit, folds, lengths, seed, context) {
  refit <- new_refit(fit, lengths, seed, context)
  all_folds <- unlist(unname(folds), recursive = FALSE)
  context <- settle_device(context, fold_workloads(refit, folds))
  context <- claim_checkpoint(context, folds_subject(refit, all_folds, seed))
  tasks <- new_tasks(vapply(all_folds, name_fold, ""), fold = all_folds)
  tasks <- resume_tasks(tasks, resume_fold, context)
  results <- run_tasks(tasks, fit_fold_assignment, refit, context, "Folds")
  split(results, rep(factor(names(folds), names(folds)), vapply(folds, length, 0)))
}

folds_subject <- function(refit, folds, seed) {
  c(training_subject(refit$training), list(
    kind = "a cross-validation", settings = list(seed = seed), lengths = refit$chains,
    folds = lapply(folds, function(fold) list(name_fold(fold), fold$test$individual))
  ))
}

name_fold <- function(fold) {
  round <- if (fold$round > 1) paste(" of round", fold$round)
  paste0(fold$train$trait, ", fold ", fold$label, round)
}

# A fold's file has its `result` if it is finished, or else the `run` of its chains so far.
resume_fold <- function(task, saved, context) {
  c(task, unlist(saved, recursive = FALSE))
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

# A list of workloads (R/run_devices.R) that add up to all the `folds`.
fold_workloads <- function(refit, folds) {
  UseMethod("fold_workloads")
}

# A fold_result() for each of the `tasks`.
fit_folds <- function(refit, tasks, context) {
  UseMethod("fit_folds")
}

refit_training <- function(fit) {
  needed <- c("genotypes", "relationship", "records", "priors", "directional")
  fit$training[intersect(needed, names(fit$training))]
}

#' @export
new_refit.cubreed_bayes <- function(fit, lengths, seed, context) {
  training <- refit_training(fit)
  training$priors <- priors_to_resume(training$priors, context$checkpoint)
  chains <- lapply(fit$traits, function(trait) {
    settings <- chain_settings(
      lengths$iterations %||% trait$iterations,
      lengths$burn_in %||% if (is.null(lengths$iterations)) fit$settings$burn_in,
      fit$settings$thin, lengths$chains %||% fit$settings$chains, context$call
    )
    replace(settings, c("store", "seed"), list(FALSE, seed))
  })
  structure(list(training = training, chains = chains), class = "cubreed_bayes_refit")
}

#' @export
fold_workloads.cubreed_bayes_refit <- function(refit, folds) {
  training <- refit$training
  loci <- ncol(training$genotypes) * (1 + !is.null(training$priors[[1]]$dominance))
  Map(function(records, settings, own) {
    workload("sampler",
      individuals = length(unique(records$individual)), loci = loci,
      iterations = settings$iterations, chains = settings$chains * length(own)
    )
  }, training$records, refit$chains, folds)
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
new_refit.cubreed_gblup <- function(fit, lengths, seed, context) {
  training <- fit$training[!names(fit$training) %in% c("call", "fitted")]
  training$reliability <- FALSE
  structure(list(training = training), class = "cubreed_gblup_refit")
}

#' @export
fold_workloads.cubreed_gblup_refit <- function(refit, folds) {
  lapply(unlist(folds, recursive = FALSE), function(fold) {
    workload("decomposition", side = length(unique(fold$train$individual)))
  })
}

#' @export
fit_folds.cubreed_gblup_refit <- function(refit, tasks, context) {
  fit_fold_groups(split(tasks, seq_along(tasks)), context, function(tasks, context) {
    list(fit_gblup_fold(refit$training, tasks[[1]]$fold, context))
  })
}

fit_gblup_fold <- function(training, fold, context) {
  relations <- rooted_relations(training, context$threads)
  records <- rlang::set_names(list(fold$train), fold$train$trait)
  done <- in_fold(fold, call = context$call, {
    model <- mixed_model(records, training, relations, context$threads, context$call)
    fit_model(model, records, training, relations, context)
  })
  fitted <- done$traits[[1]]
  if (!fitted$reml$converged) report_reml(fitted$reml["converged"], paste("Fold", fold$label))
  fold_result(fitted, fold, done$backend)
}

# What validation needs of the trait that was `fitted` without a fold's records.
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
