# Tests each marker as a fixed covariate, by generalised least squares at a fit's variances (Kang et
# al. 2010). With W the marker's centred counts times a genetic term's design, a column for each of
# the term's,
#   effects = (W'P W)^-1 W'P y,   with the covariance matrix (W'P W)^-1.

#' Test each marker's association with the traits
#'
#' Adds each marker in turn to a mixed model as a fixed covariate, and tests its effect by
#' generalised least squares at the fit's variances. This is the method of EMMAX. The fit's
#' relationships allow for families and population structure, and its other terms for repeated
#' records, trials and the like.
#'
#' @section Several traits or components:
#' A marker has an effect for each column of a genetic term: for each correlated trait, each
#' environment of `(0 + env | genetic(id))`, or the direct and maternal parts of `genetic(id, dam)`.
#' These are fitted together. `p` tests one of them given the others, and `p_joint` whether they are
#' all zero. Separate terms, such as those of a hybrid's two parents, are tested one at a time.
#'
#' @section Single-step:
#' The records of individuals without genotypes count too, through the allele counts that their
#' relatives imply. The test is then that of Aguilar et al. (2019): a marker's predicted effect,
#' over the standard deviation of that prediction.
#'
#' @section Large fits:
#' With the iterative solver, an exact test takes a solve for each marker. Where that would take
#' more than about five minutes, the variance of each marker's score is estimated from 200 data sets
#' that are simulated from the fit, at a solve each. `p` allows for that by Student's and
#' Hotelling's distributions, so it holds its level and loses a little power. `effect` is then
#' within about `sqrt(2 / samples)` of its exact size, which is 10% for 200. A message says so, and
#' the result has the attribute `samples`.
#'
#' @section Limits:
#' * A missing call counts as the mean.
#' * A marker that does not vary, or that follows from the fixed effects, has `NA`. A known gene,
#'   from `marker()`, has the test of its own fixed effect, which its components share.
#' * The variances are not estimated again for each marker, and the marker is itself part of the
#'   relationships. Both make the test of a large effect conservative. To leave a chromosome out of
#'   the relationships, give its markers `marker_weights` of 0: they are still tested.
#' * `p` is from the normal distribution, so it is too small with only a few dozen individuals.
#'
#' @param fit A fit from [fit_blup()] or [fit_gblup()], with genotypes.
#' @param samples For a fit by the iterative solver, the number of data sets to simulate.
#' @param object A result of `gwas()`.
#' @inheritParams fit_bayes
#' @returns
#' `gwas()` gives a data frame with the rows of [marker_effects()]: the `trait`, any `component`,
#' the marker's map and `frequency`, the `effect` of one copy of the `allele`, its standard error
#' `se`, `p`, and for effects that are fitted together `p_joint`. [plot()][plot.cubreed_gwas] draws
#' it.
#'
#' `summary()` has a row for each trait and component: the number of markers `tested`; the
#' `inflation` factor, which is their median chi-square over that expected by chance; Bonferroni's
#' 5% `threshold` for `p`; and how many markers are `significant` by it.
#' @references Kang et al. (2010). Variance component model to account for sample structure in
#'   genome-wide association studies. *Nature Genetics* 42, 348-354.
#'
#'   Aguilar et al. (2019). Frequentist p-values for large-scale-single step genome-wide
#'   association, with an application to birth weight in American Angus cattle. *Genetics Selection
#'   Evolution* 51, 28.
#' @seealso [window_variances()], for a Bayesian fit.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 5, seed = 1)
#' fit <- fit_blup(y ~ sex, herd$phenotypes, herd$genotypes, threads = 2)
#' tests <- gwas(fit, threads = 2)
#' summary(tests)
#' head(tests[order(tests$p), ])
gwas <- function(fit, ..., device = "auto", threads = NULL, progress = TRUE, samples = NULL) {
  check_no_dots(...)
  check_fit(fit)
  if (!is.null(samples)) check_count(samples, min = 20, max = 1e5)
  check_testable(fit)
  check_has_training(fit)
  fit <- current_fit(fit)
  context <- settle_for_markers(new_context(device, threads, progress), fit)
  used <- NULL
  tests <- by_genomic_column(fit, context, with_errors = FALSE, function(system, number, loadings) {
    own <- gwas_samples(system, number, samples)
    if (!is.null(own) && is.null(samples) && is.null(used)) report_simulated_tests(own)
    used <<- c(used, own)
    test_markers(system, number, loadings, own)
  })
  tests <- unlist(unname(tests), recursive = FALSE)
  markers <- fit$tables$marker_effects
  kept <- c("trait", "component", "marker", "chromosome", "position", "allele", "frequency")
  table <- data.frame(
    markers[intersect(kept, names(markers))], data.table::rbindlist(tests, fill = TRUE),
    markers[names(markers) == "cm"]
  )
  structure(table, class = c("cubreed_gwas", "data.frame"), samples = unique(used))
}

check_testable <- function(fit, call = caller_env()) {
  if (inherits(fit, "cubreed_bayes")) {
    abort_cubreed("argument", c(
      "{.arg fit} must be a fit from {.fn fit_blup} or {.fn fit_gblup}.",
      i = "A Bayesian fit has all its markers at once. {.fn window_variances} maps its QTL."
    ), call = call)
  }
  if (is.null(fit$map)) {
    abort_cubreed("markers", c(
      "Markers can be tested only in a fit whose breeding values come from genotypes.",
      x = if (uses_pedigree(fit)) "This is a fit by {fit$settings$method}.",
      i = "Fit with {.arg genotypes}, and a term such as {.code (1 | genetic(id))}."
    ), call = call)
  }
}

# For each of a term's columns, a table of the markers' tests. They are exact without `samples`.
test_markers <- function(system, number, loadings, samples) {
  term <- system$model$terms[[number]]
  markers <- term_markers(system, number)
  sums <- level_sums(system, number, system$point$projected)
  scores <- marker_products(markers, sums, system$context)
  # About what W'P W would be without any other effect in the model.
  spread <- markers$recipe$summary$variance
  sizes <- outer(pmax(spread, 1e-6), c(rowsum(term$cells$value^2, term$cells$column)))
  solve <- function(forms, batch) {
    solve_markers(t(forms), scores[batch, , drop = FALSE], sizes[batch, , drop = FALSE])
  }
  solved <- if (is.null(samples)) {
    batches <- map_marker_forms(system, number, markers, "Testing", solve)
    joined <- function(name) do.call(rbind, lapply(batches, function(x) cbind(x[[name]])))
    lapply(rlang::set_names(names(batches[[1]])), joined)
  } else {
    with_sampled_forms(solve(simulated_forms(system, number, markers, samples), TRUE), samples)
  }
  lapply(seq_along(loadings), function(k) {
    unit <- term$columns$unit[[k]]
    tests <- list(effect = solved$effect[, k] * unit, se = sqrt(solved$variance[, k]) * unit)
    tests$p <- 2 * stats::pt(-abs(tests$effect / tests$se), solved$freedom %||% Inf)
    tests <- with_gene_tests(tests, system, term$columns$trait[[k]], loadings[[k]])
    c(tests, if (length(loadings) > 1) list(p_joint = c(solved$p_joint)))
  })
}

# Solves every marker's equations at once, by the sweep operator (Goodnight 1979). A row of `forms`
# has the cells of one marker's W'P W, and a row of `scores` its W'P y. A column of W is aliased if
# next to nothing is left of its size; an effect that depends on such a column is then NA.
solve_markers <- function(forms, scores, sizes) {
  side <- ncol(scores)
  column <- function(k) (k - 1) * side + seq_len(side)
  row <- function(k) (seq_len(side + 1) - 1) * side + k
  cells <- cbind(forms / sqrt(sizes[, rep(seq_len(side), side), drop = FALSE] *
    sizes[, rep(seq_len(side), each = side), drop = FALSE]), scores / sqrt(sizes))
  statistic <- 0
  is_aliased <- matrix(FALSE, nrow(scores), side)
  for (k in seq_len(side)) {
    is_aliased[, k] <- cells[, column(k)[[k]]] < 1e-9
    pivot <- replace(cells[, column(k)[[k]]], is_aliased[, k], Inf)
    statistic <- statistic + cells[, column(side + 1)[[k]]]^2 / pivot
    down <- cells[, column(k), drop = FALSE]
    across <- cells[, row(k), drop = FALSE] / pivot
    cells <- cells - c(down) * across[, rep(seq_len(side + 1), each = side), drop = FALSE]
    swept <- !is_aliased[, k]
    cells[swept, column(k)] <- -down[swept, ] / pivot[swept]
    cells[swept, row(k)] <- across[swept, ]
    cells[swept, column(k)[[k]]] <- 1 / pivot[swept]
  }
  is_lost <- is_aliased
  for (k in seq_len(side)) is_lost <- is_lost | (is_aliased[, k] & abs(cells[, column(k)]) > 1e-5)
  rank <- rowSums(!is_aliased)
  list(
    effect = replace(cells[, column(side + 1)] / sqrt(sizes), is_lost, NA),
    variance = replace(cells[, seq(1, side^2, side + 1)] / sizes, is_lost, NA),
    statistic = statistic, rank = rank,
    p_joint = replace(stats::pchisq(statistic, rank, lower.tail = FALSE), rank < side, NA)
  )
}

# A known gene is in the model already, so it has the test of its fixed effect.
with_gene_tests <- function(tests, system, trait, loading) {
  marker <- system$model$traits[[trait]]$genetic_covariates$marker
  variance <- gene_errors(system, trait, loading, length(tests$se))[marker]
  estimate <- system$covariates$estimate[system$covariates$trait == trait]
  tested <- which(variance > 0)
  tests$effect[marker[tested]] <- loading * estimate[tested]
  tests$se[marker[tested]] <- sqrt(variance[tested])
  tests$p[marker[tested]] <- 2 * stats::pnorm(-abs(tests$effect / tests$se)[marker[tested]])
  tests
}

#' @rdname gwas
#' @export
summary.cubreed_gwas <- function(object, ...) {
  check_no_dots(...)
  check_gwas(object)
  table <- as.data.frame(object)
  keys <- table[intersect(c("trait", "component"), names(table))]
  key <- do.call(paste, keys)
  p <- lapply(unname(split(table$p, match(key, key))), stats::na.omit)
  threshold <- 0.05 / replace(lengths(p), lengths(p) == 0, NA)
  data.frame(keys[!duplicated(key), , drop = FALSE],
    tested = lengths(p), inflation = vapply(p, inflation_factor, 0), threshold = threshold,
    significant = vapply(seq_along(p), function(k) sum(p[[k]] < threshold[[k]]), 0L),
    row.names = NULL
  )
}

# Devlin and Roeder's (1999) lambda.
inflation_factor <- function(p) {
  stats::median(stats::qchisq(p, 1, lower.tail = FALSE)) / stats::qchisq(0.5, 1)
}

check_gwas <- function(x, needed = NULL, arg = caller_arg(x), call = caller_env()) {
  lacking <- setdiff(c("trait", "p", needed), names(x))
  if (length(lacking) > 0) {
    abort_cubreed("argument", "{.arg {arg}} has lost {.field {lacking}}.", call = call)
  }
}
