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
#' `pev` comes from the fit's stored draws, of which there are up to about 1,000, so it is a little
#' noisier than in [breeding_values()].
#'
#' @param object A fit from [fit_bayes()].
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
  predictor <- object$predictor
  aligned <- align_genotypes(newdata, predictor$map, predictor$ploidy, "the fit", threads)
  newdata <- aligned$genotypes
  projection <- cpp_project(newdata, predictor$mean, predictor$effect, threads)
  pev <- prediction_variances(object, newdata, device, threads, rlang::current_env())
  values <- with_trait(value_table(newdata$ids, projection, pev, predictor), object$trait)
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
  engine_bytes <- function(backend) {
    cpp_sweep_bytes(backend, newdata, 0, 16) + 16 * 24 * nrow(newdata)
  }
  remedy <- "Predict fewer individuals at a time."
  backend <- choose_backend(device, engine_bytes, 16 * 32 * nrow(newdata), remedy, call = call)
  predictor <- fit$predictor
  mean <- replace(predictor$mean, is.na(predictor$mean), 0)
  variance <- with_engine_errors(
    cpp_value_variances(predictor$draws, newdata, mean, backend, threads), call
  )
  variance * predictor$draw_scale^2
}
