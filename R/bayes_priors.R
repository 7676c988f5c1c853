#' Priors for marker effects and variances
#'
#' The `bayes_` functions are priors for marker effects, additive or dominance. `variance_prior()`
#' is the prior of the residual variance or of a random term's variance.
#'
#' | Prior | Effects that are zero | The others are normal, with |
#' |---|---|---|
#' | `bayes_c()` | a share `prob_zero` | one variance |
#' | `bayes_ridge()` | none | one variance |
#' | `bayes_b()` | a share `prob_zero` | a variance each, so that they follow a t distribution |
#' | `bayes_a()` | none | a variance each |
#' | `bayes_r()` | the first class | a variance for each class, in the ratios of `classes` |
#'
#' Every variance has a scaled inverse chi-square prior, given by its mean and its degrees of
#' freedom. For the markers, the mean is stated as the genetic variance that it implies,
#' `marker * (1 - prob_zero) * sum(var(x))`. Here `marker` is the mean variance of the effects that
#' are not zero, and `var(x)` is each marker's variance (with divisor n) among the individuals with
#' records. An estimated `prob_zero`, or estimated `shares`, are uniform and independent of that
#' product.
#'
#' A mean that is left `NULL` comes from the variance of the records within groups: after the fixed
#' effects, and after any random term that groups individuals, as herds and trials do and `(1 | id)`
#' does not. The additive effects get half of it, and dominance effects a tenth. The residual and
#' the random terms share the other half equally, but a term gets the variance between its levels if
#' that is more. With weights, the residual's share is that of a record with the mean weight. In a
#' threshold model the additive effects and each random term get as much as the residual.
#' Where the mean weight is more than 100 times the weights' 5th percentile, and more than a quarter
#' of the number of records times it, these defaults would mislead, so every mean must be given.
#'
#' A random term's prior has little weight near zero, so a term with no true variance still gets
#' some. To ask whether it has any, write `(1 | genetic(id))` in the formula too. The model then has
#' the priors of the next section, which allow for none.
#'
#' @section Correlated traits, pedigrees and other terms:
#' In these models of [fit_bayes()], a term of K columns has a covariance matrix. Its prior is
#' inverse Wishart, with `df` + K - 1 degrees of freedom, so that each variance has the prior above.
#' Give its mean as a matrix, or as the variances alone, in the order or with the names of
#' [covariances()]. `df = Inf` fixes it. With a pedigree, `genetic_variance` is that of its base.
#'
#' There, every mean that is left `NULL` is itself estimated, as with `estimate_scale`. A matrix
#' then has two degrees of freedom fewer, so that by default each correlation is uniform from -1 to
#' 1 (Huang and Wand 2013), but for the limit that pleiotropy sets.
#'
#' With several columns, `prob_zero` is the chance that a marker affects none. One that is in the
#' model has each column with the chance `pleiotropy`, given that it has at least one (after Cheng
#' and others 2018). The prior is on the covariances that the effects imply, and a correlation
#' cannot exceed the root of the product of the two columns' pleiotropies. So an estimated
#' pleiotropy, of which each column has its own, is beta with a mean of 0.9. BGLR's independent
#' indicators are `pleiotropy = probIn` with `prob_zero = (1 - probIn)^K`.
#'
#' @param pleiotropy For correlated traits or other columns, a number above 0 and at most 1, or
#'   `NULL` to estimate it. At 1, a marker affects all of them or none.
#' @param prob_zero The prior chance that a marker has no effect, at least 0 and below 1. This is
#'   GenSel's pi, and 1 minus BGLR's `probIn`. `NULL` estimates it, as in BayesC-pi.
#' @param genetic_variance,variance The prior mean, in the trait's units squared. For several
#'   columns, it may be a vector or a matrix.
#' @param df The prior's degrees of freedom, above 2. `Inf` fixes the variance at its mean.
#' @param estimate_scale Whether the prior mean of the markers' variance is itself estimated, under
#'   a gamma prior whose mean is `genetic_variance`. By default it is, unless `genetic_variance` is
#'   given or `df` is infinite.
#'
#'   In BayesA and BayesB the gamma's shape is 1.1, as in BGLR. With `FALSE`, no one variance is
#'   learnt from all the markers, so `genetic_variance` weighs heavily on the result, as it does in
#'   GenSel. In the others the shape is 0.5, which gives the genetic standard deviation a half-t
#'   prior. With `FALSE` and 4 degrees of freedom, a variance below a fifth of `genetic_variance` is
#'   all but ruled out.
#' @param classes Two to eight relative variances, rising from 0. Only their ratios matter.
#' @param shares The chance of each of `classes`, all positive and summing to 1. `NULL` estimates
#'   them.
#' @param ... Must be empty.
#' @returns A prior, for the `prior`, `dominance`, `residual` or `random` argument of [fit_bayes()].
#' @references Meuwissen, Hayes and Goddard (2001). Prediction of total genetic value using
#'   genome-wide dense marker maps. *Genetics* 157, 1819-1829.
#'
#'   Habier, Fernando, Kizilkaya and Garrick (2011). Extension of the Bayesian alphabet for genomic
#'   selection. *BMC Bioinformatics* 12, 186.
#'
#'   Erbe and others (2012). Improving accuracy of genomic predictions within and between dairy
#'   cattle breeds with imputed high-density single nucleotide polymorphism panels. *Journal of
#'   Dairy Science* 95, 4114-4129.
#'
#'   Huang and Wand (2013). Simple marginally noninformative prior distributions for covariance
#'   matrices. *Bayesian Analysis* 8, 439-452.
#'
#'   Fernando, Dekkers and Garrick (2014). A class of Bayesian methods to combine large numbers of
#'   genotyped and non-genotyped animals for whole-genome analyses. *Genetics Selection Evolution*
#'   46, 50.
#'
#'   Cheng, Kizilkaya, Zeng, Garrick and Fernando (2018). Genomic prediction from multiple-trait
#'   Bayesian regression methods using mixture priors. *Genetics* 209, 89-103.
#' @export
#' @examples
#' bayes_c(prob_zero = 0.95, genetic_variance = 3)
#' bayes_ridge()
#' bayes_a(genetic_variance = 3, estimate_scale = TRUE)
#' bayes_b(0.9)
#' bayes_r()
#' variance_prior(4, df = Inf)
bayes_c <- function(prob_zero = NULL, genetic_variance = NULL, df = 4, ...,
                    estimate_scale = NULL, pleiotropy = NULL) {
  check_no_dots(...)
  shares <- two_class_weights(prob_zero)
  prior <- new_marker_prior("BayesC", shares, genetic_variance, df, estimate_scale)
  with_pleiotropy(prior, pleiotropy)
}

#' @rdname bayes_c
#' @export
bayes_ridge <- function(genetic_variance = NULL, df = 4, ..., estimate_scale = NULL) {
  check_no_dots(...)
  new_marker_prior("Bayesian ridge", c(0, 1), genetic_variance, df, estimate_scale)
}

#' @rdname bayes_c
#' @export
bayes_b <- function(prob_zero = NULL, genetic_variance = NULL, df = 4, ...,
                    estimate_scale = NULL) {
  check_no_dots(...)
  shares <- two_class_weights(prob_zero)
  new_marker_prior("BayesB", shares, genetic_variance, df, estimate_scale, own_variances = TRUE)
}

#' @rdname bayes_c
#' @export
bayes_a <- function(genetic_variance = NULL, df = 4, ..., estimate_scale = NULL) {
  check_no_dots(...)
  new_marker_prior("BayesA", c(0, 1), genetic_variance, df, estimate_scale, own_variances = TRUE)
}

#' @rdname bayes_c
#' @export
bayes_r <- function(classes = c(0, 1e-4, 1e-3, 1e-2), shares = NULL, genetic_variance = NULL,
                    df = 4, ..., estimate_scale = NULL, pleiotropy = NULL) {
  check_no_dots(...)
  rises <- function(x) all(length(x) %in% 2:8, is.finite(x), x[1] == 0, diff(x) > 0)
  if (!is.numeric(classes) || !isTRUE(rises(classes))) {
    abort_argument(classes, "two to eight numbers that rise from 0", "classes", environment())
  }
  fits <- function(x) all(length(x) == length(classes), x > 0, abs(sum(x) - 1) < 1e-8)
  if (!is.null(shares) && !(is.numeric(shares) && isTRUE(fits(shares)))) {
    expected <- paste(length(classes), "positive numbers that sum to 1")
    abort_argument(shares, expected, "shares", environment())
  }
  prior <- new_marker_prior("BayesR", shares, genetic_variance, df, estimate_scale, classes)
  with_pleiotropy(prior, pleiotropy)
}

with_pleiotropy <- function(prior, pleiotropy, call = caller_env()) {
  if (!is.null(pleiotropy)) {
    check_number(pleiotropy, "above 0 and at most 1", function(x) x > 0 && x <= 1, call = call)
  }
  prior$pleiotropy <- pleiotropy
  prior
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

# `shares` are the mixture weights of the classes, or NULL to estimate them.
new_marker_prior <- function(name, shares, genetic_variance, df, estimate_scale, classes = c(0, 1),
                             own_variances = FALSE, call = caller_env()) {
  check_variance_prior(genetic_variance, df, call = call)
  estimate_scale <- estimate_scale %||% (is.null(genetic_variance) && is.finite(df))
  check_flag(estimate_scale, call = call)
  if (estimate_scale && df == Inf) {
    abort_cubreed("argument", c(
      "{.code df = Inf} fixes every marker's variance, so there is no scale to estimate.",
      i = "For one variance that is estimated, use {.fn bayes_c} or {.fn bayes_ridge} with a finite
           {.arg df}."
    ), call = call)
  }
  structure(class = c("cubreed_marker_prior", "cubreed_prior"), list(
    name = name, classes = unname(classes), shares = unname(shares),
    genetic_variance = genetic_variance, df = df, own_variances = own_variances && is.finite(df),
    estimate_scale = estimate_scale
  ))
}

# The family in src/core/bayes/priors/. The priors of version 0.0.0.9000 do not name theirs.
prior_family <- function(prior) {
  prior[["family"]] %||% if (prior$own_variances) "own_variances" else "common_variance"
}

# The shape of the gamma prior of the scale. Infinity fixes the scale.
scale_shape <- function(prior) {
  if (!prior$estimate_scale) Inf else if (prior$own_variances) 1.1 else 0.5
}

two_class_weights <- function(prob_zero, call = caller_env()) {
  if (!is.null(prob_zero)) {
    check_number(prob_zero, "at least 0 and below 1", function(x) x >= 0 && x < 1, call = call)
    c(prob_zero, 1 - prob_zero)
  }
}

check_variance_prior <- function(variance, df, arg = caller_arg(variance), call = caller_env()) {
  if (is.numeric(variance) && length(variance) > 1) {
    own <- if (is.matrix(variance)) diag(variance) else variance
    is_symmetric <- !is.matrix(variance) || isSymmetric(unname(variance))
    if (!all(is_symmetric, is.finite(variance), own > 0)) {
      abort_argument(variance, "positive numbers, or a covariance matrix", arg, call)
    }
  } else if (!is.null(variance)) {
    check_number(variance, "a positive number", function(x) x > 0 && is.finite(x), arg, call)
  }
  check_number(df, "a number above 2, or {.code Inf}", function(x) x > 2, call = call)
}

#' @export
format.cubreed_marker_prior <- function(x, ...) {
  listed <- function(values) {
    if (is.null(values)) "estimated" else paste(vapply(values, format, ""), collapse = " ")
  }
  details <- switch(x$name,
    BayesB = ,
    BayesC = paste("prob_zero", listed(x$shares[1])),
    BayesR = c(paste("classes", listed(x$classes)), paste("shares", listed(x$shares)))
  )
  paste0(
    toString(c(x$name, details, if (!is.null(x$pleiotropy)) paste("pleiotropy", x$pleiotropy),
      if (x$estimate_scale) "scale estimated")), "; genetic ",
    format_variance(x$genetic_variance, x$df)
  )
}

#' @export
format.cubreed_variance_prior <- function(x, ...) {
  paste0(if (isTRUE(x[["estimate_scale"]])) "scale estimated; ", format_variance(x$variance, x$df))
}

format_variance <- function(mean, df) {
  if (is.matrix(mean)) mean <- diag(mean)
  mean <- paste(vapply(mean %||% "its default", format, "", digits = 4), collapse = " ")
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
