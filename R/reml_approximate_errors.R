# Approximate errors of all a model's effects, where it is too large for exact ones.
# docs/single-step.md has the method and its accuracy. There are three parts:
#
# - The errors that levels share through the fixed effects are exact (R/reml_approximate_shared.R).
# - The rest come from each level's relatives and from the markers' equations
#   (src/core/reliability/approximation.h).
# - Simulated data sets correct the level and slope of that rest, and show how far off it still is
#   (R/reml_approximate_calibration.R).
#
# Everything is in the engine's units. A matrix of errors has a column for each level or marker,
# with the cells of its covariance matrix.

# The result has the variances of the `fixed` coefficients, and a list of `terms`. Each of those has
#   levels    its matrix of errors
#   diagonal  of its relation
#   markers   if it has them: their `errors`, and what is `explained` of their prior covariance
#   others    with the genotypes of `others`: the errors of the markers' part of their values
approximate_errors <- function(system, others = NULL) {
  markers <- engine_markers(system$model, system$relations)
  effort <- approximation_effort(system$model, system$relations)
  needs <- approximation_workload(system$model, system$relations)
  backend <- backend_with_room(system$context, needs, "Fit fewer traits or individuals at once.")
  system$context <- derive_context(system$context, backend = backend)
  chosen <- shared_contrasts(system, effort)
  local <- local_errors(system, markers, chosen, effort$components, others)
  shared <- shared_errors(system, chosen$contrasts, effort$tolerance)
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
    }
    result
  })
  warn_rough_reliabilities(system$model$terms, terms)
  fixed <- local$fixed * variance_correction(local$fixed, simulated$fixed)
  list(terms = terms, fixed = fixed + rowSums(shared$fixed^2))
}

# `genotypes` have the model's markers, in its order.
approximate_new_errors <- function(system, number, genotypes) {
  approximate_errors(system, genotypes)$terms[[number]]$others
}

# The errors when the fixed effects that are `chosen` by shared_contrasts() are known, as
# cpp_approximate_errors() gives them. Each term also has the `diagonal` of its relation.
local_errors <- function(system, markers, chosen, components, others) {
  context <- system$context
  terms <- utils::head(system$model$terms, -1)
  diagonals <- lapply(seq_along(terms), level_diagonal, system = system)
  squares <- function(genotypes) {
    if (is.null(genotypes)) {
      return(NULL)
    }
    cpp_project(genotypes, markers$mean, markers$share, markers$share, context$threads)$sum_of_squares
  }
  request <- list(
    values = unname(system$point$values), diagonals = diagonals, 
    from_metafounders = lapply(seq_along(terms), metafounder_variances, system = system),
    is_known = as.integer(chosen$is_known),
    known_combinations = ncol(chosen$contrasts) - sum(chosen$is_known),
    components = components, squares = squares(markers$genotypes), others = others,
    other_squares = squares(others)
  )
  job <- engine_job(context, "Reliabilities")
  local <- cpp_approximate_errors(system$solver, request, job)
  for (number in seq_along(terms)) {
    is_genomic <- has_markers(terms[[number]])
    local$terms[[number]]$diagonal <- if (is_genomic) local$diagonal else diagonals[[number]]
  }
  local
}

# The diagonal of a term's relation, by level. With markers it is that of the pedigree alone.
level_diagonal <- function(system, number) {
  term <- system$model$terms[[number]]
  if (isTRUE(term$is_dense)) {
    return(diagonal(system$matrices[[matrix_numbers(system$model)[[number]]]]))
  }
  name <- term_relation_names(term)
  if (is.null(term$root) || length(name) == 0) {
    return(rep(1, nrow(term$places)))
  }
  relation <- system$relations[[name]]
  if (has_markers(term)) class(relation) <- "cubreed_relation_pedigree"
  relation_diagonal(relation, term$places[[1]], system$context)
}

# `own` is one of the terms of local_errors(), with its `covariance`. The other two are by column.
# The result also has, for each column, the `squared_gap` of its reliabilities and their `spread`.
level_errors_of <- function(own, strata, simulated, loadings) {
  variances <- lapply(diagonal(own$covariance), `*`, own$diagonal)
  columns <- lapply(seq_along(variances), function(k) {
    calibrated_column(variances_in(own$levels, k), variances[[k]], strata, simulated[[k]])
  })
  errors <- with_shared_errors(rescaled_errors(own$levels, lapply(columns, `[[`, "ratio")), loadings)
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
    do.call(cbind, lapply(seq_len(NCOL(modes) * !is.null(modes)), function(k) {
      cpp_project(others, markers$mean, modes[, k], numeric(), system$context$threads)$value
    }))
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
        "The approximate reliabilities of {.field {terms[[number]]$label}} are rough for these data.",
        x = "By simulation, they typically differ from the exact ones by
             {signif(sqrt(max(own$squared_gap[is_rough])), 1)} or more.",
        i = "The effects themselves are not affected. If the model is small enough,
             {.code solver = \"exact\"} gives exact reliabilities."
      ))
    }
  }
}
