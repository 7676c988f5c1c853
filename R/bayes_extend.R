#' Run a fit for longer
#'
#' Continues the chains from where they stopped. On the same device, the result is the very fit that
#' [fit_bayes()] would have given with the greater length and the same burn-in and thinning.
#'
#' A fit by REML that has not converged goes on from its last estimates. One that has converged has
#' nothing to go on with, which is an error.
#'
#' @param fit A fit from [fit_bayes()], [fit_blup()] or [fit_gblup()] that has not been stripped.
#' @param iterations The new length of each chain, with the iterations that it has already run. By
#'   default the length after the burn-in doubles, and goes on doubling until the chains converge,
#'   as in [fit_bayes()]. For REML it is the most rounds in all, and by default 200 more.
#' @param device By default, the kind that the fit ran on.
#' @inheritParams fit_bayes
#' @returns A fit.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_bayes(y ~ sex, herd$phenotypes, herd$genotypes,
#'   prior = bayes_c(0.95), iterations = 1500, seed = 1, threads = 2
#' )
#' extend_fit(fit, iterations = 2500, threads = 2)
extend_fit <- function(fit, iterations = NULL, ..., checkpoint = NULL, checkpoint_seconds = 600,
                       device = NULL, threads = NULL, progress = TRUE) {
  check_no_dots(...)
  check_fit(fit)
  if (!inherits(fit, "cubreed_bayes")) {
    return(extend_reml(fit, iterations, checkpoint, device, threads, progress))
  }
  check_has_training(fit)
  settings <- c(fit$settings[c("burn_in", "thin", "chains", "seed")], store = TRUE)
  done <- vapply(fit$training$runs, `[[`, 0, "iterations")
  if (!is.null(iterations)) check_longer(iterations, max(done))
  settings$iterations <- iterations[[1]] %||% (2 * done - settings$burn_in)
  settings$longest <- iterations[[1]] %||% (settings$burn_in + longest_sampling)
  as_before <- if (fit$settings$device == "cpu") "cpu" else "auto"
  context <- new_context(device %||% as_before, threads, progress, checkpoint, checkpoint_seconds,
    distributes = TRUE
  )
  # The chains stay on the kind of device that they began on, however little work is left.
  if (is.null(device)) context <- derive_context(context, is_settled = TRUE)

  training <- fit$training
  runs <- if (is_mixed_training(training)) {
    mixed_runs(fit)
  } else {
    Map(function(run, trait) c(run, trait$predictor["draws"]), training$runs, fit$traits)
  }
  training$call[c("iterations", "burn_in")] <- list(max(settings$iterations), settings$burn_in)
  longer <- sample_traits(fit$formula, training, runs, settings, context)
  longer$timing <- longer$timing + fit$timing
  longer
}

check_longer <- function(iterations, done, call = caller_env()) {
  check_count(iterations, call = call)
  if (iterations <= done) {
    abort_cubreed("argument", c(
      "{.arg iterations} ({big_number(iterations)}) must be more than the {big_number(done)} that
       the fit has run.",
      i = "It is the new total. For {big_number(iterations)} more, use
           {.code iterations = {format(done + iterations, scientific = FALSE)}}."
    ), call = call)
  }
}
