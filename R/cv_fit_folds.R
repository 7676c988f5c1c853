# Fits the folds of a cross-validation. Each fold of each trait is a task (R/run_workers.R).

# What fold_result() gives, by trait and fold as `folds` are. `lengths` are the user's settings of
# the chains, and `job` has the `seed`.
validate_folds <- function(fit, folds, lengths, job) {
  refit <- new_refit(fit, lengths, job)
  tasks <- unlist(unname(folds), recursive = FALSE)
  job$device <- settle_refit_device(refit, folds, job)
  job$checkpoint <- claim_checkpoint(job$checkpoint, folds_subject(refit, tasks, job$seed), job)
  for (k in seq_along(tasks)) {
    saved <- unlist(read_task(job$checkpoint, k, job$call), recursive = FALSE)
    tasks[[k]] <- c(tasks[[k]], list(task = k, run = saved$run, result = saved$result))
  }
  results <- lapply(tasks, `[[`, "result")
  open <- which(vapply(results, is.null, TRUE))
  if (length(open) > 0) results[open] <- share_folds(refit, tasks[open], job)
  split(results, rep(factor(names(folds), names(folds)), vapply(folds, length, 0)))
}

# All of a fit that its folds need: the `training` data, and for each trait any `chains`' settings.
new_refit <- function(fit, given, job) {
  needed <- c("genotypes", "relationship", "records", "priors", "directional")
  refit <- list(training = fit$training[intersect(needed, names(fit$training))])
  if (inherits(fit, "cubreed_bayes")) {
    refit$training$priors <- priors_to_resume(fit$training$priors, job$checkpoint)
    refit$chains <- lapply(fit$traits, function(trait) {
      settings <- chain_settings(
        given$iterations %||% trait$iterations,
        given$burn_in %||% if (is.null(given$iterations)) fit$settings$burn_in,
        fit$settings$thin, given$chains %||% fit$settings$chains, job$call
      )
      replace(settings, c("store", "seed"), list(FALSE, job$seed))
    })
  }
  refit
}

settle_refit_device <- function(refit, folds, job) {
  training <- refit$training
  if (is.null(refit$chains)) {
    records <- lapply(folds, vapply, function(fold) length(fold$train$row), 0)
    seconds <- gblup_seconds(unlist(records), training$genotypes, job$threads)
    return(settle_job_device(job, seconds, "cusolver"))
  }
  loci <- ncol(training$genotypes) * (1 + !is.null(training$priors[[1]]$dominance))
  seconds <- Map(function(records, settings, own) {
    shape <- c(length(unique(records$individual)), loci)
    sampler_seconds(shape, rep(settings$iterations, length(own)), settings$chains, job$threads)
  }, training$records, refit$chains, folds)
  settle_job_device(job, Reduce(`+`, seconds))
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

share_folds <- function(refit, folds, job) {
  shared <- list(refit = refit, checkpoint = job$checkpoint, seconds = job$seconds)
  pool <- open_pool(job, shared, length(folds))
  shares <- lapply(deal_tasks(rep(1, length(folds)), pool$size), function(own) {
    list(names = vapply(folds[own], name_fold, ""), folds = folds[own])
  })
  keep <- function(share, done) {
    for (k in seq_along(done$results)[!done$saved]) {
      save_task(job$checkpoint, share$folds[[k]]$task, list(result = done$results[[k]]), job$call)
    }
  }
  done <- work_shares(pool, fit_share_of_folds, shares, "Folds", keep)
  unlist(lapply(done, `[[`, "results"), recursive = FALSE)
}

# The `results`, and whether they were `saved`. A trait's Bayesian folds are sampled together.
fit_share_of_folds <- function(share, shared, job) {
  folds <- share$folds
  refit <- shared$refit
  job$checkpoint <- reachable_checkpoint(shared$checkpoint)
  job$seconds <- if (is.null(job$checkpoint)) Inf else shared$seconds
  is_bayes <- !is.null(refit$chains)
  traits <- vapply(folds, function(fold) fold$train$trait, "")
  report <- job$report
  results <- list()
  for (group in split(folds, if (is_bayes) data.table::rleid(traits) else seq_along(folds))) {
    job$report <- function(done) report((length(results) + done * length(group)) / length(folds))
    own <- if (is_bayes) {
      fit_bayes_folds(refit, group, job)
    } else {
      list(fit_gblup_fold(refit$training, group[[1]], job))
    }
    for (k in seq_along(own)) {
      save_task(job$checkpoint, group[[k]]$task, list(result = own[[k]]), job$call)
    }
    job$report(1)
    results <- c(results, own)
  }
  list(results = results, saved = !is.null(job$checkpoint))
}

fit_bayes_folds <- function(refit, folds, job) {
  trait <- folds[[1]]$train$trait
  settings <- refit$chains[[trait]]
  training <- refit$training
  training$records <- training$records[trait]
  layout <- recorded_only(training_layout(training, job$threads, job$call))
  models <- lapply(folds, function(fold) {
    label <- enc2utf8(paste(trait, fold$round, fold$label, sep = "\n"))
    in_fold(fold, call = job$call, bayes_model(
      fold$train, training$priors[[trait]], layout, job$threads, label, job$call
    ))
  })
  sampling <- c(
    settings, job[c("threads", "seconds")],
    choose_bayes_backend(job$device, models, layout, settings, job$call)
  )
  runs <- lapply(folds, function(fold) {
    lengthen_run(fold$run %||% new_run(settings$chains), settings$iterations, settings)
  })
  job$save <- function(k, run) save_run(job$checkpoint, folds[[k]]$task, run, settings, job$call)
  sampled <- run_chains(models, runs, layout, sampling, job)
  Map(function(fold, model, run, diagnostics) {
    part <- bayes_part(fold$train, model, run, diagnostics, layout, sampling)
    fold_result(part, fold, run$backend)
  }, folds, models, sampled$runs, sampled$diagnostics, USE.NAMES = FALSE)
}

fit_gblup_fold <- function(training, fold, job) {
  source <- training[intersect(c("genotypes", "relationship"), names(training))]
  source$ids <- source$genotypes$ids %||% rownames(source$relationship)
  model <- in_fold(fold, gblup_model(fold$train, source, job$call), job$call)
  backend <- choose_gblup_backend(job$device, model$engine, length(model$related), call = job$call)
  own <- list(backend = backend, threads = job$threads, progress = FALSE, call = job$call)
  part <- in_fold(fold, gblup_part(fold$train, model, source, own), job$call)
  if (!part$reml$converged) report_reml(part$reml["converged"], paste("Fold", fold$label))
  fold_result(part, fold, backend)
}

# What validation needs of a fold's part of a fit.
fold_result <- function(part, fold, backend) {
  values <- part$tables$breeding_values
  components <- part$tables$variance_components
  unexplained <- c("genetic", "dominance", names(fold$train$groups))
  levels <- part$tables$random_effects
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
    fixed = part$tables$fixed_effects$estimate, cuts = part$predictor$liability$cuts,
    variance = sum(components$estimate[components$term %in% unexplained]),
    diagnostics = part$diagnostics, backend = backend
  )
}
