#' The covariances, correlations and heritabilities of a mixed model
#'
#' These give the parameters of a fit from [fit_blup()] or [fit_gblup()]. Standard errors are from
#' the average information, by the delta method. They are `NA` for a value that was given, that is
#' on a boundary, or that the data cannot identify.
#'
#' They also take a fit from [fit_bayes()] that has correlated traits, a pedigree or any term beyond
#' random intercepts. An `"estimate"` is then a posterior mean, and `"sd"` a posterior standard
#' deviation. Correlations and heritabilities are worked out in each draw.
#'
#' @section Heritabilities:
#' The heritability of a `"record"` is the additive genetic variance of a record over its whole
#' variance from the random terms and the residual, each averaged over the records. Maternal
#' effects, dominance and products of relations count in the whole alone, and known genes in
#' neither. Without a pedigree, genotypes or `related()`, a term of the `id` column stands for the
#' genetic one.
#'
#' That of a `"mean"` is for the mean of an entry's own records: those of an individual, a line or a
#' hybrid. In a balanced trial it is \eqn{V_g / (V_g + V_{ge} / e + V_e / (e r))}{Vg / (Vg + Vge / e
#' + Ve / (e r))}. Otherwise the divisors are harmonic means. The mean is adjusted for random
#' terms that most entries have several levels of, such as environments and blocks, so those add
#' nothing to its variance. They do count in a record's: make environments fixed to leave them out.
#' Where a genetic term has a column for each environment, \eqn{V_g}{Vg} is the mean covariance of
#' two environments.
#'
#' A spatial trend counts as if its plots were independent, so autocorrelations near 1 make both
#' heritabilities too low.
#'
#' @param fit A fit from [fit_blup()] or [fit_gblup()], or of a mixed model from [fit_bayes()].
#' @param what `"estimate"`, `"sd"` for the standard errors, or `"mcse"` for the Monte Carlo
#'   standard errors: how far the estimates of the iterative solver are likely to be from those of
#'   exact REML. They are 0 after exact REML, and `NA` wherever `sd` is. A Bayesian fit has
#'   `"lower"` and `"upper"` in place of `"mcse"`, for the limits of the 95% interval.
#' @returns
#' `covariances()` is a list of matrices: one for each random term, named by its grouping, and
#' `residual`. Each multiplies its term's relationships, as ASReml and BLUPF90 report it, and the
#' residual's is for a weight of 1. Rows are named by trait, by the term's columns, or by both.
#' Traits that were fitted apart, or that never meet, have a covariance of 0. The list can be given
#' to [fit_blup()] or [fit_bayes()] as `variances`.
#'
#' `correlations()` is the same for the terms with several columns, followed by any
#' autocorrelations.
#'
#' `heritabilities()` is a data frame with the `estimate` and `sd` for each `trait`, `of` a record
#' and of a mean. With `residual_by`, each of its levels has rows too, which `group` names.
#' After Monte Carlo REML it also has `mcse`.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, seed = 1)
#' records <- transform(herd$phenotypes, fat = true_value / 2 + sin(1:300))
#' fit <- fit_blup(cbind(y, fat) ~ sex, records, herd$genotypes, correlated = TRUE, threads = 2)
#' covariances(fit)
#' correlations(fit)
#' correlations(fit, "sd")
#' heritabilities(fit)
covariances <- function(fit, what = "estimate") {
  check_choice(what, parameter_summaries(fit))
  parameter_matrices(current_blup_fit(fit), "covariances", what)
}

#' @rdname covariances
#' @export
correlations <- function(fit, what = "estimate") {
  check_choice(what, parameter_summaries(fit))
  fit <- current_blup_fit(fit)
  matrices <- Filter(function(x) nrow(x) > 1, parameter_matrices(fit, "correlations", what))
  tables <- lapply(fit$models, `[[`, "autocorrelations")
  values <- unlist(Map(function(table, fitted) {
    rlang::set_names(parameter_part(table, what), rep(toString(fitted$traits), nrow(table)))
  }, tables, fit$models))
  terms <- as.character(unlist(lapply(tables, `[[`, "term")))
  c(matrices, split(c(values, numeric()), factor(terms, unique(terms))))
}

#' @rdname covariances
#' @export
heritabilities <- function(fit) {
  table <- current_blup_fit(fit)$tables$heritabilities
  if (NROW(table) == 0) {
    inform_cubreed("formula", c(
      "This fit has no heritabilities: no term is the genetic effect of the records' own
       individuals.",
      i = "If a term such as {.code (1 | line)} stands for it, fit with {.code id = \"line\"}."
    ))
  }
  table
}

parameter_summaries <- function(fit) {
  c("estimate", "sd", if (inherits(fit, "cubreed_bayes")) c("lower", "upper") else "mcse")
}

current_blup_fit <- function(fit, arg = caller_arg(fit), call = caller_env()) {
  check_fit(fit, arg, call)
  if (!inherits(fit, c("cubreed_gblup", "cubreed_bayes_mixed"))) {
    abort_cubreed("argument", c(
      "{.arg {arg}} must be a fit from {.fn fit_blup} or {.fn fit_gblup}, or one from
       {.fn fit_bayes} with correlated traits, a pedigree or such terms as {.fn genetic}.",
      i = "{.fn variance_components} has the variances of any other fit from {.fn fit_bayes}."
    ), call = call)
  }
  current_fit(fit)
}

# By term, one matrix for all the fit's models.
parameter_matrices <- function(fit, kind, what) {
  terms <- lapply(unlist(lapply(fit$models, `[[`, kind), FALSE), parameter_part, what)
  labels <- c(setdiff(names(terms), "residual"), "residual")
  lapply(rlang::set_names(labels), function(label) {
    own <- terms[names(terms) == label]
    names <- unlist(lapply(unname(own), rownames))
    whole <- matrix(if (what == "estimate") 0 else NA_real_, length(names), length(names),
      dimnames = list(names, names)
    )
    for (x in own) whole[rownames(x), rownames(x)] <- x
    whole
  })
}

# Exact REML keeps no Monte Carlo error.
parameter_part <- function(x, what) {
  x[[what]] %||% (0 * x$sd)
}

# All of a fit's estimates, as `variances` takes them. Traits that were fitted apart each have their
# own autocorrelations, so those are then left out.
all_parameters <- function(fit, arg = caller_arg(fit), call = caller_env()) {
  fit <- current_blup_fit(fit, arg, call)
  if (length(fit$models) == 1) model_parameters(fit$models[[1]]) else covariances(fit)
}
