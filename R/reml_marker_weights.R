#' The markers' variances, from a Bayesian fit
#'
#' Gives the posterior mean of the square of each marker's effect, which is `effect^2 + sd^2` of
#' [marker_effects()]. As `marker_weights` of [fit_blup()], these let the markers near large QTL
#' have large effects in GBLUP or in single-step. A fit of one trait can be given there as it is.
#'
#' A marker that did not vary in the fit gets the mean of the others. Weights that come from the
#' records of the later fit make its `pev` too small, and any validation on those records too
#' hopeful: take them from the training records alone.
#'
#' @param fit A fit from [fit_bayes()].
#' @param trait The name of one of its traits, if it has several.
#' @param component The name of one of that trait's components, if [marker_effects()] has several.
#' @returns The variances, named by marker.
#' @references Su, Christensen, Janss and Lund (2014). Comparison of genomic predictions using
#'   genomic relationship matrices built with different weighting factors to account for
#'   locus-specific variances. *Journal of Dairy Science* 97, 6547-6559.
#' @export
#' @examples
#' herd <- simulate_population(600, 500, qtl = 5, generations = 3, genotyped = 0.5, seed = 1)
#' genotyped <- subset(herd$phenotypes, id %in% rownames(herd$genotypes))
#' bayes <- fit_bayes(y ~ 1, genotyped, herd$genotypes,
#'   prior = bayes_c(0.98), iterations = 2500, seed = 1, threads = 2
#' )
#' head(sort(marker_variances(bayes), decreasing = TRUE))
#' fit_blup(y ~ 1, herd$phenotypes, herd$genotypes, herd$pedigree,
#'   marker_weights = bayes, threads = 2
#' )
marker_variances <- function(fit, trait = NULL, component = NULL) {
  posterior_marker_variances(fit, trait, "fit", environment(), component)
}

posterior_marker_variances <- function(fit, trait, arg, call, component = NULL) {
  check_fit(fit, arg, call)
  if (!inherits(fit, "cubreed_bayes")) {
    abort_cubreed("argument", c(
      "{.arg {arg}} is a fit by REML and BLUP, which takes the markers' variances as given.",
      i = "{.fn fit_bayes} estimates them."
    ), call = call)
  }
  check_has_markers(fit, call)
  if (is.null(trait) && length(fit$traits) > 1) {
    abort_cubreed("argument", c(
      "{.arg {arg}} has the markers' variances for several traits: {.val {names(fit$traits)}}.",
      i = "Name one, as in {.code marker_variances(fit, trait = {.val {names(fit$traits)[[1]]}})}."
    ), call = call)
  }
  trait <- trait %||% names(fit$traits)
  check_choice(trait, names(fit$traits), "trait", call)
  known <- names(trait_predictors(fit$traits[[trait]]))
  markers <- of_trait(fit$tables$marker_effects, trait)
  if (nrow(markers) == 0) {
    abort_cubreed("markers", "{.field {trait}} has no marker effects.", call = call)
  }
  if (length(known) > 1 || !is.null(component)) {
    if (!rlang::is_string(component) || !component %in% known) {
      abort_cubreed("argument", c(
        "{.fn marker_variances} needs one {.arg component} where a trait has several.",
        i = "{.field {trait}} has {if (is.null(known)) 'none' else toString(known)}."
      ), call = call)
    }
    markers <- markers[markers$component == component, ]
  }
  variances <- effect_squares(list(marker_effects = markers))
  is_seen <- !markers$frequency %in% c(0, 1, NA)
  rlang::set_names(replace(variances, !is_seen, mean(variances[is_seen])), markers$marker)
}
