#' Estimate breeding values with GBLUP
#'
#' Fits a linear mixed model with genomic relationships, and estimates its variances by restricted
#' maximum likelihood (REML), on the GPU or the CPU. It is a short form of [fit_blup()], which also
#' takes pedigrees, known variances and correlated traits.
#'
#' @section The model:
#' The model is that of [fit_bayes()] for a continuous trait, with breeding values whose covariance
#' is `grm_scale` times a relationship matrix. From `genotypes`, that is VanRaden's, at the allele
#' frequencies of the individuals with records. It is the same as giving every marker a normal
#' effect, so the marker effects are solved back, and [predict()][predict.cubreed_fit] works. The
#' matrix is never inverted: clones, or more individuals than markers, need no special care.
#'
#' The formula may also have any of the random terms of [fit_blup()].
#'
#' @inheritSection fit_bayes Formula
#' @inheritSection fit_bayes Records
#'
#' @section Results:
#' The accessors, such as [breeding_values()], give the same tables as for [fit_bayes()]:
#' * `pev`, and the `sd` of any effect, are those of best linear unbiased prediction at the
#'   estimated variances. They allow for the fixed effects being estimated. `inclusion` is 1.
#' * `grm_scale` is the multiplier that other programs report. `genetic` is the variance that it
#'   implies among the individuals with records: `grm_scale` times the mean of their diagonal less
#'   the mean of all their relationships. For inbred lines it is about twice `grm_scale`.
#' * The `sd` of a variance is its standard error, from the average information. Its interval is
#'   1.96 of those each way, cut off where the possible values end. `rhat` and `ess` are `NA`.
#' * A variance whose best estimate is zero is exactly 0, with a message and no standard error. One
#'   that the data cannot tell from another, such as that of `(1 | id)` with single records, gives a
#'   warning, and has none either.
#'
#' With a few dozen individuals or fewer, the likelihood can have more than one peak. REML climbs
#' the one that it reaches from equal variances.
#'
#' @section Size:
#' The fit is exact wherever it can be, in a time that grows with the cube of the individuals who
#' have records. With genotypes for over 46,000 of those, or too little memory, it takes the
#' iterative solver, with Monte Carlo REML and approximate reliabilities, and says so when printed.
#' [fit_blup()] describes those, and turns to them as soon as an exact fit would take two minutes.
#' A `relationship` can have 46,000 individuals with records.
#'
#' Where the standard errors of the marker effects would take more than a few seconds,
#' [marker_effects()] works them out when it is called.
#'
#' @inheritParams fit_bayes
#' @param genotypes [Packed genotypes][genotypes], unless `relationship` is given.
#' @param relationship A symmetric matrix named by ID, to use in place of `genotypes`. Everyone in
#'   it gets a breeding value, and there are no marker effects. It may be singular. Negative
#'   eigenvalues, as PLINK's matrices have when calls are missing, are taken as zero, with a
#'   message. They are an error if one is below -5% of the diagonal's mean and together they pass
#'   0.2% of its sum.
#' @returns A fit, which is plain R data. For each of `fit$traits`, `reml` has the number of
#'   `iterations` and whether they `converged`.
#' @references Gilmour, Thompson and Cullis (1995). Average information REML: an efficient algorithm
#'   for variance parameter estimation in linear mixed models. *Biometrics* 51, 1440-1450.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, seed = 1)
#' fit <- fit_gblup(y ~ sex, herd$phenotypes, herd$genotypes, threads = 2)
#' fit
#' cor(breeding_values(fit)$gebv, herd$phenotypes$true_value)
fit_gblup <- function(formula, data, genotypes = NULL, id = "id", ..., weights = NULL,
                      relationship = NULL, device = "auto", threads = NULL, progress = TRUE) {
  check_no_dots(...)
  context <- new_context(device, threads, progress, distributes = TRUE)
  training <- c(list(call = match.call()), blup_defaults)
  if (is.null(relationship)) {
    expected <- "packed genotypes, unless a matrix is given by name as {.arg relationship}"
    check_class(genotypes, "cubreed_genotypes", expected)
    check_genotypes(genotypes)
    training$genotypes <- genotypes
  } else {
    if (!is.null(genotypes)) {
      inform_cubreed("argument", "{.arg relationship} is given, so {.arg genotypes} is not used.")
    }
    training$relationship <- usable_relationship(relationship, "relationship", context)
  }
  training <- with_blup_records(training, formula, data, id, rlang::enquo(weights), NULL, context)
  fit_training(formula, training, context)
}
