#' Combine traits into a selection index
#'
#' Adds up each individual's breeding values, each times its trait's economic weight.
#'
#' The traits were fitted one by one, so the index does not use their genetic correlations. The
#' weight of a trait with a threshold model is for a unit of liability.
#'
#' @param x A fit, or a table from [breeding_values()] or [predict()][predict.cubreed_fit]. Tables
#'   of several fits can be stacked first.
#' @param weights The worth of one unit of each trait, named by trait. A trait that is not named is
#'   not in the index.
#' @returns A data frame with a row for each individual, in the order of `x`: its `id`, the index as
#'   `gebv`, and each trait's own value as `gebv_` and its name. [plan_matings()] takes it as
#'   `candidates`; add a `sex` column for animals.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' records <- transform(herd$phenotypes, fat = rnorm(300) + true_value)
#' fit <- fit_gblup(cbind(y, fat) ~ sex, records, herd$genotypes, threads = 2)
#' index <- selection_index(fit, c(y = 2, fat = -0.5))
#' head(merge(index, records[c("id", "sex")]))
selection_index <- function(x, weights) {
  if (inherits(x, "cubreed_fit")) x <- breeding_values(x)
  if (is.data.frame(x)) {
    x <- with_column_names(x, c("trait", "id", "gebv"), where = "`x`", kind = "argument")
    x$gebv <- plain_values(x$gebv)
  }
  if (!is.data.frame(x) || !is.numeric(x$gebv)) {
    expected <- "a fit, or a table with {.field trait}, {.field id} and {.field gebv}"
    abort_argument(x, expected, "x", environment())
  }
  weights <- index_weights(if (!missing(weights)) weights, unique(as.character(x$trait)), "weights")
  x <- x[x$trait %in% names(weights), ]
  x$id <- as_ids(x$id, "`x`", environment())
  ids <- unique(x$id)
  call <- environment()
  values <- lapply(names(weights), function(trait) trait_breeding_values(x, trait, ids, call))
  index <- Reduce(`+`, Map(`*`, values, weights))
  names(values) <- paste0("gebv_", names(weights))
  data.frame(id = ids, gebv = index, values, check.names = FALSE)
}

index_weights <- function(weights, traits, arg, call = caller_env()) {
  weights <- plain_values(weights, call)
  if (!is.numeric(weights) || length(weights) == 0 || !rlang::is_dictionaryish(weights) ||
    !all(is.finite(weights))) {
    abort_cubreed("argument", c(
      "{.arg {arg}} must give each trait that counts one finite weight, by name.",
      i = "For example, {.code {arg} = {deparse1(rlang::set_names(1, traits[1]))}}. The traits are
           {.field {some(traits, 20)}}."
    ), call = call)
  }
  check_trait_names(names(weights), traits, arg, call)
  weights
}

trait_breeding_values <- function(table, trait, ids, call) {
  own <- of_trait(table, trait)
  value <- own$gebv[match(ids, own$id)]
  odd <- union(ids[is.na(value)], own$id[duplicated(own$id)])
  if (length(odd) > 0) {
    abort_cubreed("ids", c(
      "Every individual needs one breeding value for {.field {trait}}.",
      x = "{.val {some(odd)}} {?has/have} none, or several.",
      i = "Use {.fn predict} with the same genotypes for every trait."
    ), call = call)
  }
  value
}
