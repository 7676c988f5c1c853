# Wald tests of fixed terms. For q contrasts D of the effects b that are independent and have unit
# variance, F = |D'b|^2 / q. With M_i = D' dC_i D (R/fit_fixed_covariance.R) and W the covariance of
# the variance parameters, the denominator has 2 q / sum(W_ij tr(M_i M_j)) degrees of freedom. For
# one contrast that is Satterthwaite's (1946). For more it gives F its mean to first order (the sum
# is A2 of Kenward and Roger 1997), whichever contrasts are chosen.

most_tested_effects <- 5000
# Past this many contrasts, the traces are estimated from as many random combinations of them.
most_exact_contrasts <- 40

#' Test the terms of a mixed model
#'
#' With one fit, `anova()` gives a Wald test of each fixed term. With several, it compares their
#' random terms by likelihood-ratio tests.
#'
#' @section Fixed terms:
#' Each term is tested after all the others but those that contain it, so the tests are of type II.
#' They do not depend on the order of the terms or on their contrasts. A factor is tested for equal
#' levels, also if the formula has no intercept. `df` leaves out what is aliased with other terms,
#' and a term with nothing left has no test. Groups of unknown parents are tested together, as
#' `(groups)`.
#'
#' The statistic is F. Its denominator's degrees of freedom allow for the variances being estimated,
#' by Satterthwaite's method and the average information. In a balanced trial they are those of the
#' classical analysis of variance. A variance that is given, or estimated at zero, counts as known,
#' and if all are the test is chi-squared. For a term with over 40 degrees of freedom they are
#' approximated to within a few per cent.
#'
#' A term and those that contain it may have 5,000 effects. Past that it is not tested, with a
#' warning. The work is a round of REML, and a solution of the equations for each effect. The
#' iterative solver has a lower limit: see [fit_blup()].
#'
#' @section Random terms:
#' The fits must have the same records and fixed effects: see [logLik()][logLik.cubreed_fit]. They
#' are sorted by their number of parameters, and each is tested against the one before, which must
#' be a special case of it. That is for you to see to.
#'
#' A variance cannot be negative, so where a fit adds a random effect, the `boundary` correction
#' takes the mean of the p-values on `df` and `df - 1` degrees of freedom. That halves the p-value
#' of one variance, and is conservative for several. Other changes, such as covariances or residual
#' variances by group, get the plain chi-squared test. The test of a whole `ar1()` or `fa()` term is
#' rough, since some of its parameters mean nothing without its variance.
#'
#' @param object A fit from [fit_blup()] or [fit_gblup()] that has not been stripped.
#' @param ... Further fits.
#' @returns A data frame that prints with a note on its tests. For one fit it has each `trait` and
#'   `term`, with its `df`, `denominator_df`, `statistic` and `p`. For several it has each `fit`,
#'   with its `parameters`, `log_likelihood`, `aic` and `bic`, and its test's `statistic`, `df`,
#'   `boundary` and `p`.
#' @references Giesbrecht and Burns (1985). Two-stage analysis based on a mixed model.
#'   *Biometrics* 41, 477-486.
#'
#'   Stram and Lee (1994). Variance components testing in the longitudinal mixed effects model.
#'   *Biometrics* 50, 1171-1177.
#' @seealso [emmeans_support] for means and their comparisons.
#' @importFrom stats anova
#' @export
#' @examples
#' trial <- fit_blup(yield ~ N * P + K + (1 | block), npk, threads = 2)
#' anova(trial)
#' anova(trial, update(trial, . ~ . - (1 | block)))
anova.cubreed_fit <- function(object, ...) {
  call <- environment()
  fits <- list(object, ...)
  if (!all(vapply(fits, inherits, TRUE, "cubreed_fit"))) {
    abort_cubreed("argument", "{.fn anova} takes fits from {.fn fit_blup}, and has no options.")
  }
  fits <- lapply(fits, likelihood_fit, call)
  if (length(fits) == 1) {
    return(new_tests(wald_tests(fits[[1]], call), "Wald F tests of each term after all that do not
      contain it, with Satterthwaite's degrees of freedom."))
  }
  written <- as.list(substitute(list(object, ...)))[-1]
  labels <- ifelse(vapply(written, is.symbol, TRUE), written, paste("fit", seq_along(fits)))
  labels <- ifelse(nzchar(rlang::names2(fits)), names(fits), as.character(labels))
  new_tests(likelihood_ratio_tests(unname(fits), labels, call), "Restricted likelihood-ratio tests
    of each fit against the one above, which must be a special case of it. Where a variance is
    tested on its boundary of zero, p is the mean of those on df and df - 1 degrees of freedom.")
}

new_tests <- function(table, note) {
  structure(table, note = note, class = c("cubreed_tests", "data.frame"))
}

#' @export
print.cubreed_tests <- function(x, digits = 4, ...) {
  writeLines(strwrap(attr(x, "note")))
  table <- as.data.frame(x)
  for (name in intersect(c("log_likelihood", "aic", "bic"), names(table))) {
    table[[name]] <- sprintf("%.2f", table[[name]])
  }
  if (nrow(table) == 0) writeLines("There is nothing to test.")
  print_table(NULL, table, digits)
  invisible(x)
}

wald_tests <- function(fit, call) {
  if (!has_reml_converged(fit)) {
    warn_cubreed("convergence", "REML has not converged, so the tests are not reliable.")
  }
  stack_traits(unlist(recursive = FALSE, lapply(fit$models, function(fitted) {
    with_estimated_system(fit, fitted, call, function(system) {
      Map(trait_tests, system$model$traits, fit$training$records[fitted$traits], list(system))
    })
  })))
}

trait_tests <- function(trait, records, system) {
  equations <- trait$equations
  variables <- equations$coding$variables
  term <- replace(equations$assign, is_group_effect(equations$assign), "(groups)")
  written <- labels(attr(records$frame, "terms"))
  tested <- setdiff(term[order(match(term, written))], "(Intercept)")
  constant <- constant_effects(equations, records$frame)
  ones <- rep(1, length(constant))
  kept <- bind_cells(list(list(row = constant, column = ones, value = ones), equations$null), 0:1)
  tests <- vapply(tested, function(label) {
    own <- variables[[label]]
    contains <- function(x) length(own) > 0 && all(own %in% x) && length(x) > length(own)
    above <- which(term %in% names(Filter(contains, variables)))
    term_test(system, trait, label, above, which(term == label), kept)
  }, c(df = 0, denominator_df = 0, statistic = 0))
  table <- data.frame(term = tested, t(tests), row.names = NULL)
  table$p <- stats::pf(table$statistic, table$df, table$denominator_df, lower.tail = FALSE)
  table
}

# The effects whose columns add up to 1 in every record: the intercept, or the factor in its place.
constant_effects <- function(equations, frame) {
  coding <- equations$coding
  if (nrow(coding$absorbed) > 0) {
    return(seq_len(nrow(coding$absorbed)))
  }
  factors <- names(Filter(is.factor, coding$frame))
  is_factor <- vapply(coding$variables, function(x) all(x %in% factors), TRUE)
  frame <- with_levels_of(frame, coding$frame, NULL)
  sums <- term_values(coding, frame, rep(1, length(coding$names)), NULL)
  is_constant <- is_factor & vapply(sums, function(x) all(x == 1), TRUE)
  which(coding$assign %in% names(which(is_constant))[1])
}

# Tests the effects `own` in the model without those `above`. `kept` are the cells of the changes in
# the effects that the null hypothesis allows, beside those of the other terms.
term_test <- function(system, trait, label, above, own, kept) {
  at <- c(above, own)
  if (length(at) > most_tested_effects) {
    warn_cubreed("memory", "{.field {label}} is not tested: with any terms that contain it, it has
      {counted(length(at), 'effect')}, and the limit is {big_number(most_tested_effects)}.")
    return(c(NA, NA, NA))
  }
  contrasts <- free_contrasts(kept, at)
  tested <- which(contrasts$free > length(above))
  if (length(tested) == 0) {
    return(c(0, NA, NA))
  }
  if (!is_within_solves(system, label, length(at), length(tested))) {
    return(c(length(tested), NA, NA))
  }
  check_host_memory(6 * 8 * length(at)^2, "Fit the largest factor as random.", system$context$call)
  covariance <- contrasts$of(t(contrasts$of(effect_covariance(system, trait, at))))
  # The later rows of the triangle make the term's contrasts independent of those above it.
  root <- contrast_root(covariance, label, system$context$call)
  standardise <- function(x) {
    backsolve(root, contrasts$of(x), transpose = TRUE)[tested, , drop = FALSE]
  }
  estimate <- fixed_estimates(trait, system$point)[at]
  statistic <- mean(standardise(cbind(replace(estimate, is.na(estimate), 0)))^2)
  probes <- matrix(0, nrow(root), min(length(tested), most_exact_contrasts))
  probes[tested, ] <- trace_probes(length(tested))
  slopes <- covariance_slopes(system, trait, at, contrasts$combine(backsolve(root, probes)))
  slopes <- matrix(as.numeric(unlist(lapply(slopes, standardise))), length(tested) * ncol(probes))
  spread <- sum(crossprod(slopes) * system$parameter_covariance)
  c(length(tested), 2 * length(tested) / max(0, spread), statistic)
}

# Warns unless the solver may make the solves for a term with so many `effects` and `contrasts`.
is_within_solves <- function(system, label, effects, contrasts) {
  parameters <- length(system$point$parameters)
  solves <- effects + min(contrasts, most_exact_contrasts) * (parameters + (parameters > 0))
  if (solves > system$most_solves) {
    warn_cubreed("memory", c(
      "{.field {label}} is not tested.", describe_solves(solves, system$most_solves, "That")
    ))
  }
  solves <= system$most_solves
}

contrast_root <- function(covariance, label, call) {
  tryCatch(chol(covariance), error = function(error) {
    abort_cubreed("numerical", c(
      "The effects of {.field {label}} are too nearly aliased to be tested.",
      i = "Centre any covariate in it, or in an interaction with it."
    ), call = call)
  })
}

# A basis K of the contrasts of the effects `at` that are orthogonal to the vectors with these
# `cells`. Each contrast has a 1 for one of the `free` effects, and otherwise only earlier effects.
# `of(x)` is K'x, and `combine(x)` is K x.
free_contrasts <- function(cells, at) {
  cells <- select_cells(list(row = cells$column, column = cells$row, value = cells$value), at)
  touched <- sort(unique(cells$column))
  cells <- select_cells(cells, touched)
  cells$row <- match(cells$row, unique(cells$row))
  bound <- integer()
  weights <- matrix(0, 0, length(at))
  if (length(touched) > 0) {
    vectors <- cells_matrix(cells, max(cells$row), length(touched))
    parts <- qr(vectors / sqrt(rowSums(vectors^2)), aliasing_tolerance)
    inside <- seq_len(parts$rank)
    bound <- touched[parts$pivot[inside]]
    weights <- matrix(0, parts$rank, length(at))
    weights[, touched[parts$pivot]] <- -backsolve(parts$qr, qr.R(parts), parts$rank)
  }
  free <- setdiff(seq_along(at), bound)
  weights <- weights[, free, drop = FALSE]
  list(
    free = free,
    of = function(x) x[free, , drop = FALSE] + crossprod(weights, x[bound, , drop = FALSE]),
    combine = function(x) rbind(x, weights %*% x)[order(c(free, bound)), , drop = FALSE]
  )
}

# Columns Z for which Z Z' is the identity, or is so on average (Hutchinson 1990). The signs are
# fixed, so that a test is repeatable and leaves R's random numbers alone.
trace_probes <- function(count) {
  if (count <= most_exact_contrasts) {
    return(diag(count))
  }
  signs <- sign(sin(seq_len(count * most_exact_contrasts)^2))
  matrix(signs, count) / sqrt(most_exact_contrasts)
}
