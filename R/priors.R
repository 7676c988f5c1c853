#' Priors for marker effects and variances
#'
#' `bayes_c()` is the BayesC prior: a marker's effect is zero with probability `prob_zero`, and
#' otherwise normal, with one variance for all markers. `variance_prior()` is the prior of the
#' residual variance or of a random term's variance.
#'
#' Every variance has a scaled inverse chi-square prior, given by its mean and its degrees of
#' freedom. For the markers, the mean is stated as the genetic variance that it implies,
#' `marker * (1 - prob_zero) * sum(var(x))`, where `var(x)` is each marker's variance (with divisor
#' n) among the individuals with records. An estimated `prob_zero` is uniform, and independent of
#' that product.
#'
#' A mean that is left `NULL` comes from the variance of the records after the fixed effects. The
#' markers get half of it, and the residual and the random terms share the other half equally. With
#' weights, the residual's share is that of a record with the mean weight.
#'
#' @param prob_zero The prior chance that a marker has no effect, at least 0 and below 1. This is
#'   GenSel's pi, and 1 minus BGLR's `probIn`. `NULL` estimates it (BayesC-pi).
#' @param genetic_variance,variance The prior mean, in the trait's units squared.
#' @param df The prior's degrees of freedom, above 2. `Inf` fixes the variance at its mean.
#' @param ... Must be empty.
#' @returns A prior, for the `prior`, `residual` or `random` argument of [fit_bayes()].
#' @references Habier, Fernando, Kizilkaya and Garrick (2011). Extension of the Bayesian alphabet
#'   for genomic selection. *BMC Bioinformatics* 12, 186.
#' @export
#' @examples
#' bayes_c(prob_zero = 0.95, genetic_variance = 3)
#' variance_prior(4, df = Inf)
bayes_c <- function(prob_zero = NULL, genetic_variance = NULL, df = 4, ...) {
  check_no_dots(...)
  if (!is.null(prob_zero)) {
    check_number(prob_zero, "at least 0 and below 1", function(x) x >= 0 && x < 1)
  }
  check_variance_prior(genetic_variance, df)
  structure(
    list(prob_zero = prob_zero, genetic_variance = genetic_variance, df = df),
    class = c("cubreed_bayes_c", "cubreed_marker_prior", "cubreed_prior")
  )
}

#' @rdname bayes_c
#' @export
variance_prior <- function(variance = NULL, df = 4, ...) {
  check_no_dots(...)
  check_variance_prior(variance, df)
  structure(
    list(variance = variance, df = df),
    class = c("cubreed_variance_prior", "cubreed_prior")
  )
}

check_variance_prior <- function(variance, df, arg = caller_arg(variance), call = caller_env()) {
  if (!is.null(variance)) {
    check_number(variance, "a positive number", function(x) x > 0 && is.finite(x), arg, call)
  }
  check_number(df, "a number above 2, or {.code Inf}", function(x) x > 2, call = call)
}

#' @export
format.cubreed_bayes_c <- function(x, ...) {
  prob_zero <- if (is.null(x$prob_zero)) "estimated" else format(x$prob_zero)
  paste0("BayesC, prob_zero ", prob_zero, "; genetic ", format_variance(x$genetic_variance, x$df))
}

#' @export
format.cubreed_variance_prior <- function(x, ...) {
  format_variance(x$variance, x$df)
}

format_variance <- function(mean, df) {
  mean <- if (is.null(mean)) "its default" else format(mean, digits = 4)
  if (is.finite(df)) {
    paste0("variance with prior mean ", mean, " and df ", format(df))
  } else {
    paste("variance fixed at", mean)
  }
}

#' @export
print.cubreed_prior <- function(x, ...) {
  writeLines(paste("<Prior>", format(x)))
  invisible(x)
}

# The priors of one fit, with one for each of the random `terms`.
gather_priors <- function(prior, residual, random, terms, call = caller_env()) {
  expected <- "a prior from {.fn variance_prior}"
  check_class(prior, "cubreed_marker_prior", "a prior from {.fn bayes_c}", call = call)
  check_class(residual, "cubreed_variance_prior", expected, call = call)
  named <- length(random) == 0 || rlang::is_dictionaryish(random)
  if (!(is.null(random) || rlang::is_bare_list(random)) || !named) {
    expected <- "a list with a name for each term, such as {.code list(herd = variance_prior(2))}"
    abort_argument(random, expected, "random", call)
  }
  for (term in names(random)) {
    if (!term %in% terms) {
      abort_cubreed("argument", c(
        "{.arg random} has a prior for {.field {term}}, which is not a random term of the formula.",
        i = if (length(terms) > 0) "The random terms are {.field {terms}}.",
        i = "To fit it, add {.code (1 | {term})} to the formula."
      ), call = call)
    }
    check_class(random[[term]], "cubreed_variance_prior", expected, paste0("random$", term), call)
  }
  random <- lapply(rlang::set_names(terms), function(term) random[[term]] %||% variance_prior())
  list(markers = prior, residual = residual, random = random)
}

# `remaining` is the variance after the fixed effects, of a record with the mean weight.
fill_default_priors <- function(priors, remaining, mean_weight) {
  share <- remaining / 2 / (1 + length(priors$random))
  fill <- function(prior, default, field = "variance") {
    prior[[field]] <- prior[[field]] %||% default
    prior
  }
  list(
    markers = fill(priors$markers, remaining / 2, "genetic_variance"),
    residual = fill(priors$residual, share * mean_weight),
    random = lapply(priors$random, fill, share)
  )
}
