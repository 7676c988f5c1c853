#' Predict the breeding values of other individuals
#'
#' Applies a fit's marker effects to new genotypes, centred on the training means, so the values are
#' on the same scale as [breeding_values()].
#'
#' Markers are matched by name, in any order, and those that the fit does not have are ignored.
#' Where `newdata` counts a marker's other allele, the count is turned round. Where either side does
#' not know its alleles, as with a plain matrix, both are taken to count the same one.
#'
#' A marker of the fit is left out if it is absent from `newdata`, has other alleles there (such as
#' those of the opposite strand), or has a name that is repeated, unless both sides list the very
#' same markers. It then counts as a missing call, at the training mean; a warning says so, and
#' [dropped()] lists such markers. `pev` and `reliability` cover the uncertainty of the effects, and
#' not that of missing calls.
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
  newdata <- as_newdata(newdata, predictor, threads)
  match <- match_markers(predictor$map, newdata$map)
  report_unmatched_markers(match, predictor)

  # The fit's means and effects, for each marker of `newdata` and the allele that it counts.
  from <- match(seq_len(ncol(newdata)), match$column)
  turned <- match$turned[from]
  mean <- ifelse(turned, predictor$ploidy - predictor$mean[from], predictor$mean[from])
  effect <- ifelse(turned, -predictor$effect[from], predictor$effect[from])
  projection <- cpp_project(newdata, mean, effect, threads)
  pev <- prediction_variances(predictor, newdata, match, mean, device, threads)

  values <- with_trait(value_table(newdata$ids, projection, pev, predictor), object$trait)
  if (nrow(match$dropped) > 0) attr(values, "dropped") <- match$dropped
  values
}

as_newdata <- function(newdata, predictor, threads, call = caller_env()) {
  if (is.matrix(newdata)) {
    if (is.null(colnames(newdata))) {
      abort_cubreed("markers", c(
        "{.arg newdata} has no column names.",
        i = "Name its markers: they are matched by name, never by position."
      ), call = call)
    }
    return(as_genotypes(newdata, ploidy = predictor$ploidy, threads = threads))
  }
  check_genotypes(newdata, call = call)
  if (newdata$ploidy != predictor$ploidy) {
    abort_cubreed("genotypes", c(
      "{.arg newdata} has ploidy {newdata$ploidy}, and the fit has ploidy {predictor$ploidy}.",
      i = "If they are the same in truth, give {.arg ploidy} to {.fn as_genotypes}."
    ), call = call)
  }
  newdata
}

report_unmatched_markers <- function(match, predictor, call = caller_env()) {
  gone <- match$dropped
  if (nrow(gone) == 0) {
    return(invisible())
  }
  if (all(is.na(match$column))) {
    abort_cubreed("markers", c(
      "No marker of the fit can be used in {.arg newdata}: {format_reasons(gone$reason)}.",
      x = "The fit has {.val {some(gone$marker)}}.",
      i = "Check that both sets use the same marker names, and code alleles in the same way."
    ), call = call)
  }
  warn_cubreed("markers", c(
    "{big_number(nrow(gone))} of the fit's {counted(nrow(predictor$map), 'marker')} cannot be used
     in {.arg newdata}: {format_reasons(gone$reason)}.",
    i = "{cli::qty(nrow(gone))}{.val {some(gone$marker)}} take{?s/} the training mean. Call
         {.fn dropped} on the result for a list."
  ))
}

prediction_variances <- function(predictor, newdata, match, mean, device, threads,
                                 call = caller_env()) {
  if (nrow(newdata) == 0) {
    return(numeric())
  }
  engine_bytes <- function(backend) {
    cpp_sweep_bytes(backend, newdata, 0, 16) + 16 * 24 * nrow(newdata)
  }
  remedy <- "Predict fewer individuals at a time."
  backend <- choose_backend(device, engine_bytes, 16 * 32 * nrow(newdata), remedy, call)
  where <- list(
    column = replace(match$column - 1L, is.na(match$column), -1L),
    sign = ifelse(match$turned, -1L, 1L), mean = replace(mean, is.na(mean), 0)
  )
  variance <- with_engine_errors(
    cpp_value_variances(predictor$draws, newdata, where, backend, threads), call
  )
  variance * predictor$draw_scale^2
}
