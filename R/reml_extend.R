# extend_fit() for a fit by REML: each of its models starts again from its own estimates.
extend_reml <- function(fit, iterations, checkpoint, device, threads, progress,
                        call = caller_env()) {
  fit <- current_fit(fit)
  status <- lapply(fit$traits, `[[`, "reml")
  done <- vapply(status, `[[`, 0, "iterations")
  is_open <- !vapply(status, `[[`, TRUE, "converged")
  if (!any(is_open)) check_solved(fit, call)
  check_can_go_on(any(is_open), checkpoint, call)
  check_has_training(fit, call)
  if (!is.null(iterations)) check_longer(iterations, max(done[is_open]), call)
  iterations <- iterations[[1]] %||% (max(done[is_open]) + blup_defaults$iterations)
  as_before <- if (fit$settings$device == "cpu") "cpu" else "auto"
  context <- new_context(device %||% as_before, threads, progress, distributes = TRUE, call = call)

  training <- fit$training
  training$fitted <- NULL
  training$iterations <- iterations
  if (!is.null(training$call[["iterations"]])) training$call$iterations <- iterations
  # Monte Carlo REML may now take another number of samples, so even one that had converged may need
  # some steps.
  is_sampled <- !vapply(status, function(own) is.null(own$monte_carlo), TRUE)
  left <- ifelse(is_open, iterations - done, is_sampled * most_stage_rounds)
  # A model's last round took no step, and its first one now repeats it.
  training$resumed <- Map(function(trait, left) {
    list(start = model_parameters(trait_model(fit, trait)), iterations = left + 1)
  }, names(done), left)
  longer <- fit_training(fit$formula, training, context, previous_effects(fit))
  longer$training$resumed <- NULL
  for (trait in names(done)) {
    rounds <- longer$traits[[trait]]$reml$iterations
    longer$traits[[trait]]$reml$iterations <- as.integer(done[[trait]] + max(0, rounds - 1))
  }
  longer$timing <- longer$timing + fit$timing
  longer
}

check_solved <- function(fit, call) {
  if (any(vapply(fit$models, function(x) isFALSE(x[["convergence"]]$converged), TRUE))) {
    abort_cubreed("argument", c(
      "It is the iterative solver that has not converged, and {.fn extend_fit} extends only REML.",
      i = "To go on from its solution, use {.code update(fit, variances = fit, start = fit)}."
    ), call = call)
  }
}

check_can_go_on <- function(is_open, checkpoint, call) {
  if (!is_open) {
    abort_cubreed("argument", c(
      "There is nothing to extend: REML has converged, and its fit has no chains.",
      i = "To look for another peak of the likelihood, use {.code update(fit, start = )}."
    ), call = call)
  }
  if (!is.null(checkpoint)) {
    abort_cubreed("argument", c(
      "Here {.arg checkpoint} is for chains, and a fit by REML has none.",
      i = "Use {.code update(fit, start = fit, checkpoint = )}."
    ), call = call)
  }
}
