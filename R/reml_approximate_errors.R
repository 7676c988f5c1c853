# Approximate errors of all a model's effects, where it is too large for exact ones.
# docs/reliabilities.md has the method and its accuracy. There are three parts:
#
# - The errors that levels share through the fixed effects are exact (R/reml_approximate_shared.R).
# - The rest come from each level's relatives and from the markers' equations
#   (R/reml_approximate_local.R).
# - Simulated data sets correct the level and slope of that rest, and show how far off it still is
#   (R/reml_approximate_calibration.R).
#
# Everything is in the engine's units. A matrix of errors has a column for each level or marker,
# with the cells of its covariance matrix.

# The result has the variances of the `fixed` coefficients, their `fixed_loadings` on the shared
# errors, and a list of `terms`. Each of those has
#   levels    its matrix of errors
#   diagonal  of its relation
#   markers   if it has them: their `errors`, and what is `explained` of their prior covariance
#   others    for a term with markers, the errors of the markers' part of the values of the
#             genotypes `others`. For a dense one, the errors of everyone else in its relation.
approximate_errors <- function(system, others = NULL) {
  markers <- engine_markers(system$model, system$relations)
  effort <- approximation_effort(system$model, system$relations)
  needs <- approximation_workload(system$model, system$relations)
  backend <- backend_with_room(system$context, needs, "Fit fewer traits or individuals at once.")
  system$context <- derive_context(system$context, backend = backend)
  chosen <- shared_contrasts(system, effort)
  unrecorded <- lapply(unname(utils::head(system$model$terms, -1)), unrecorded_relations, system)
  local <- local_errors(system, markers, chosen, effort$components, others, unrecorded)
  shared <- shared_errors(system, chosen$contrasts, effort$tolerance, unrecorded)
  strata <- lapply(unname(utils::head(system$model$terms, -1)), level_strata, markers)
  compared <- lapply(strata, function(own) unlist(lapply(own, compared_levels)))
  samples <- effort$directions + seq_len(effort$samples)
  simulated <- simulated_errors(system, samples, shared, compared, effort$tolerance)
  terms <- lapply(seq_along(strata), function(number) {
    own <- local$terms[[number]]
    own$covariance <- system$point$values[[number]]$covariance
    sampled <- simulated$terms[[number]]
    result <- level_errors_of(own, strata[[number]], sampled, shared$effects[[number]])
    if (has_markers(system$model$terms[[number]])) {
      result$markers <- marker_errors_of(own, markers, sampled, shared$markers[[number]])
      result$others <- other_errors_of(own, markers, others, shared$markers[[number]], system)
    } else if (!is.null(unrecorded[[number]])) {
      errors <- outer(c(own$covariance), unrecorded[[number]]$itself) - own$explained
      result$others <- with_shared_errors(errors, shared$unrecorded[[number]])
    }
    result
  })
  warn_rough_reliabilities(system$model$terms, terms)
  fixed <- local$fixed * variance_correction(local$fixed, simulated$fixed)
  list(terms = terms, fixed = fixed + rowSums(shared$fixed^2), fixed_loadings = shared$fixed)
}

# `genotypes` have the model's markers, in its order.
approximate_new_errors <- function(system, number, genotypes) {
  approximate_errors(system, genotypes)$terms[[number]]$others
}

# `own` is one of the terms of local_errors(), with its `covariance`. The other two are by column.
# The result also has, for each column, the `squared_gap` of its reliabilities and their `spread`.
level_errors_of <- function(own, strata, simulated, loadings) {
  variances <- lapply(diagonal(own$covariance), `*`, own$diagonal)
  columns <- lapply(seq_along(variances), function(k) {
    calibrated_column(variances_in(own$levels, k), variances[[k]], strata, simulated[[k]])
  })
  errors <- rescaled_errors(own$levels, lapply(columns, `[[`, "ratio"))
  errors <- with_shared_errors(errors, loadings)
  shares <- lapply(seq_along(variances), function(k) {
    pmax(variances_in(errors, k), 1e-300) / pmax(variances[[k]], 1e-300)
  })
  # No error is larger than its effect.
  if (max(vapply(shares, max, 0)) > 1) {
    errors <- rescaled_errors(errors, lapply(shares, function(x) pmin(1, 1 / x)))
  }
  list(
    levels = errors, diagonal = own$diagonal, squared_gap = vapply(columns, `[[`, 0, "squared_gap"),
    spread = vapply(shares, function(x) mean((x - mean(x))^2), 0)
  )
}

# A marker that follows the fixed effects closely could lose all that is explained of it, so each
# keeps at least this share of what it would have if they were known.
least_explained_share <- 0.02

marker_errors_of <- function(own, markers, simulated, loadings) {
  explained <- rescaled_errors(own$explained, lapply(seq_along(simulated), function(k) {
    variances <- variances_in(own$explained, k)
    shared <- if (is.null(loadings[[k]])) 0 else rowSums(loadings[[k]]^2)
    ratio <- variance_correction(variances, simulated[[k]]$markers)
    most <- own$covariance[k, k] * (1 - markers$polygenic) * markers$share
    ratio <- pmin(ratio, most / pmax(variances, 1e-300))
    pmax(ratio - shared / pmax(variances, 1e-300), least_explained_share * ratio)
  }))
  prior <- outer(c(own$covariance), (1 - markers$polygenic) * markers$share)
  list(errors = prior - explained, explained = explained)
}

other_errors_of <- function(own, markers, others, loadings, system) {
  if (is.null(others)) {
    return(NULL)
  }
  with_shared_errors(own$others, lapply(loadings, function(modes) {
    if (!is.null(modes)) count_products(others, markers$mean, modes, system$context)
  }))
}

# Warns if the simulation shows that a term of individuals has reliabilities that correlate less
# than 0.98 with the exact ones, and are off by more than 0.02.
warn_rough_reliabilities <- function(terms, errors) {
  for (number in seq_along(errors)) {
    own <- errors[[number]]
    is_rough <- own$squared_gap > pmax(0.02^2, (1 - 0.98^2) * own$spread)
    if (length(term_relation_names(terms[[number]])) > 0 && any(is_rough)) {
      warn_cubreed("convergence", c(
        "The approximate reliabilities of {.field {terms[[number]]$label}} are rough.",
        x = "By simulation, they typically differ from the exact ones by
             {signif(sqrt(max(own$squared_gap[is_rough])), 1)} or more.",
        i = "The effects themselves are not affected. If the model is small enough,
             {.code solver = \"exact\"} gives exact reliabilities."
      ))
    }
  }
}
