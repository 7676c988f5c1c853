#' The metafounders of a fit
#'
#' Gives the relationships among the metafounders of a fit from [fit_blup()], and their own breeding
#' values, which are the means of the populations that unknown parents came from.
#'
#' @section Variances:
#' Metafounders make the founders related and inbred, so that Mendelian sampling is less by the
#' factor `scale`: 1 less half of Gamma's diagonal, averaged by the metafounders' `share`s. The fit
#' divides all its relationships by that. So `variances`, [covariances()] and heritabilities mean
#' what they do without metafounders: the genetic variance is that within a breed's founders.
#'
#' Programs that do not rescale the relationships need the genetic variance divided by `scale`.
#' Legarra et al. (2015) divide by 1 + mean(diag(Gamma)) / 2 - mean(Gamma). That is the same for one
#' metafounder, and for several suits a variance that includes the differences between them.
#'
#' @section Errors:
#' The zero of the breeding values is a population with allele frequencies of 0.5, which is
#' arbitrary: use `base` to choose another. Each `pev` is therefore that of the value less the mean
#' of the metafounders, by their `share`s. Reliabilities leave out the known differences between
#' metafounders, so they are those of choosing within a breed.
#'
#' @param fit A fit from [fit_blup()] with `metafounders`.
#' @param base As in [breeding_values()], to put the metafounders on the same base.
#' @returns A list:
#' * `gamma`: the matrix of their relationships, which `metafounders` of a later fit can take.
#' * `scale`: what the fit divided all relationships by.
#' * `effects`: a data frame with each `trait`, any `component`, and for each `metafounder` its
#'   `share` of the pedigree's genes, its `gebv` and its `pev`.
#' @inherit estimate_gamma references
#' @export
#' @examples
#' pigs <- simulate_population(600, 500,
#'   breeds = 2, crossbreds = 100, generations = 3, genotyped = 0.4, seed = 1
#' )
#' pedigree <- transform(pigs$pedigree,
#'   sire = ifelse(is.na(sire), breed, sire), dam = ifelse(is.na(dam), breed, dam)
#' )
#' fit <- fit_blup(y ~ 1, pigs$phenotypes, pigs$genotypes, as_pedigree(pedigree, c("A", "B")),
#'   variances = list("genetic(id)" = 0.5, residual = 0.5), metafounders = TRUE, threads = 2
#' )
#' metafounders(fit)
metafounders <- function(fit, base = NULL) {
  found <- fit_metafounders(fit, "fit", rlang::current_env())
  effects <- fit$tables$metafounders
  if (!is.null(base) && !is.null(effects)) {
    means <- base_means(fit$tables$breeding_values, base)
    effects$gebv <- effects$gebv - means[value_sets(effects)]
  }
  list(gamma = found$gamma, scale = found$scale, effects = effects)
}

fit_metafounders <- function(fit, arg, call) {
  check_fit(fit, arg, call)
  if (is.null(fit[["metafounders"]])) {
    abort_cubreed("argument", c(
      "The fit in {.arg {arg}} has no metafounders.",
      i = "Give {.arg metafounders} to {.fn fit_blup}, with a pedigree."
    ), call = call)
  }
  with_damage_errors("The fit", call, require_fields(fit, "fit", metafounders = are_metafounders))
  fit$metafounders
}
