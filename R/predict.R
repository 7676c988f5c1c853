#' Predict the breeding values of other individuals
#'
#' Applies a fit's marker effects to new genotypes, centred on the training means, so the values are
#' on the same scale as [breeding_values()].
#'
#' @section Matching markers:
#' Markers are matched by name, in any order, and further ones are ignored. Where the new genotypes
#' count a marker's other allele, the count is turned round. Where either side does not know its
#' alleles, as with a plain matrix, both are taken to count the same one.
#'
#' A marker is left out if it is absent, has other alleles (such as those of the opposite strand),
#' or has a repeated name, unless both sides list the very same markers at known positions. It then
#' counts as a missing call, at the training mean; a warning says so, and [dropped()] lists such
#' markers.
#'
#' @section Accuracy:
#' `pev` and `reliability` describe the value of the calls that an individual has. They leave out
#' what its missing calls would have added, so they flatter one that has many.
#'
#' For [fit_bayes()], `pev` comes from up to 1,000 stored draws, so it is a little noisier than in
#' [breeding_values()]. For [fit_gblup()] it is exact, and is worked out from the training data.
#'
#' @param object A fit from [fit_bayes()] or [fit_gblup()].
#' @param newdata [Packed genotypes][genotypes], or a matrix that [as_genotypes()] accepts. By
#'   default, the individuals of the fit.
#' @inheritParams fit_bayes
#' @returns A data frame as from [breeding_values()], in the order of `newdata`.
#' @export
#' @examples
#' herd <- simulate_population(n = 400, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_bayes(y ~ 1, herd$phenotypes[1:300, ], herd$genotypes[1:300, ],
#'   prior = bayes_c(0.95), iterations = 1500, seed = 1, threads = 2
#' )
#' candidates <- predict(fit, herd$genotypes[301:400, ], threads = 2)
#' cor(candidates$gebv, herd$phenotypes$true_value[301:400])
predict.cubreed_fit <- function(object, newdata = NULL, ..., device = "auto", threads = NULL) {
  check_no_dots(...)
  check_fit(object)
  check_device(device)
  threads <- resolve_threads(threads)
  if (is.null(newdata)) {
    return(breeding_values(object))
  }
  check_has_markers(object)
  predictor <- object$predictor
  aligned <- align_genotypes(newdata, predictor$map, predictor$ploidy, "the fit", threads)
  pev <- prediction_variances(object, aligned$genotypes, device, threads, rlang::current_env())
  values <- with_trait(project_values(predictor, aligned$genotypes, pev, threads), object$trait)
  structure(values, dropped = aligned$dropped)
}

# The PEV of individuals whose markers are those of the fit.
prediction_variances <- function(fit, newdata, device, threads, call) {
  if (nrow(newdata) == 0) {
    return(numeric())
  }
  UseMethod("prediction_variances")
}

#' @export
prediction_variances.cubreed_bayes <- function(fit, newdata, device, threads, call) {
  backend <- choose_backend(device, call = call, list(
    engine = function(backend) cpp_sweep_bytes(backend, newdata, 0, 16) + 16 * 24 * nrow(newdata),
    host = 16 * 32 * nrow(newdata), remedy = "Predict fewer individuals at a time."
  ))
  predictor <- fit$predictor
  mean <- replace(predictor$mean, is.na(predictor$mean), 0)
  variance <- with_engine_errors(
    cpp_value_variances(predictor$draws, newdata, mean, backend, threads), call
  )
  variance * predictor$draw_scale^2
}

#' @export
prediction_variances.cubreed_gblup <- function(fit, newdata, device, threads, call) {
  if (is.null(fit$training)) {
    warn_cubreed("argument", c(
      "{.field pev} and {.field reliability} are missing, since this GBLUP fit has been stripped.",
      i = "They need the training data: predict from the fit as it was before {.fn strip_fit}."
    ))
    return(rep(NA_real_, nrow(newdata)))
  }
  system <- fit$training$system
  recorded <- fit$training$genotypes[system$recorded, ]
  backend <- choose_gblup_backend(device, system$engine, nrow(recorded), call)
  job <- job_settings(backend, threads, call = call)
  relationship <- with_engine_errors(cpp_grm(recorded, recorded, system$recipe, list(), job), call)
  request <- c(system[c("variances", "recipe")], list(genotypes = recorded, others = newdata))
  blup <- with_engine_errors(cpp_blup(system$engine, relationship, request, job), call)
  blup$others$variance * system$scale^2
}
