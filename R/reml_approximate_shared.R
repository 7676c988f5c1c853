# The errors that many levels share, because the fixed effects are estimated. For any combinations f
# of the fixed effects, and the error e of any effect,
#
#   Var(e) = Var(e | f) + Cov(e, f) inverse(Var(f)) Cov(f, e).
#
# The second part is exact, at one solve for each combination. The approximation of
# R/reml_approximate_errors.R is then left with the first, which depends mostly on near relatives.

# The combinations, as the columns of `contrasts`, and whether each coefficient `is_known` if they
# are. They are all the coefficients if that takes few more solves than the alternative, which is:
#
# - The intercept, and the dense columns, such as covariates and J.
# - The mean of each large factor, whose levels all share the error of the one that they are
#   compared with.
# - Sums of simulated records. Contemporary groups then count by how far the population has drifted
#   in them, which is what the records can least tell from the groups' own effects.
shared_contrasts <- function(system, effort) {
  count <- system$model$coefficients
  layout <- shared_layout(system$model, effort)
  is_known <- !seq_len(count) %in% unlist(layout$terms)
  contrasts <- matrix(0, count, sum(is_known))
  contrasts[cbind(which(is_known), seq_len(sum(is_known)))] <- 1
  if (length(layout$terms) > 0) {
    totals <- c(cpp_solver_fixed_sums(system$solver, matrix(1, length(system$model$response))))
    means <- lapply(layout$terms, function(own) replace(0 * totals, own, totals[own]))
    drifts <- lapply(sample_batches(system, seq_len(effort$directions)), function(samples) {
      cpp_solver_fixed_sums(system$solver, simulate_system(system, samples)$observations)
    })
    sums <- qr(do.call(cbind, c(means, drifts)) * !is_known)
    contrasts <- cbind(contrasts, qr.Q(sums)[, seq_len(sums$rank), drop = FALSE])
  }
  list(contrasts = contrasts, is_known = is_known)
}

# The number of `modes`, and the coefficients of the large `terms` that are not known.
shared_layout <- function(model, effort) {
  terms <- lapply(unname(model$traits), function(trait) {
    equations <- trait$equations
    is_sparse <- seq_along(trait$coefficients) > ncol(equations$to_effects)
    unname(split(trait$coefficients[is_sparse], equations$assign[equations$position][is_sparse]))
  })
  terms <- Filter(function(own) length(own) > 1, unlist(terms, recursive = FALSE))
  sums <- length(terms) + effort$directions
  if (sum(lengths(terms)) <= max(effort$coefficients, sums)) {
    return(list(modes = model$coefficients, terms = list()))
  }
  list(modes = model$coefficients - sum(lengths(terms)) + sums, terms = terms)
}

sample_batches <- function(system, samples) {
  in_batches(samples, cpp_solver_batch(system$solver))
}

# The shared errors are independent *modes* of variance 1, which are `contrasts` of the fixed
# effects' errors. `fixed` has each coefficient's loadings on them, with a column for each mode. So
# have `effects`, `markers` and those in `unrecorded`, in a list by term of lists by column.
shared_errors <- function(system, contrasts, tolerance, unrecorded) {
  solutions <- lapply(sample_batches(system, seq_len(ncol(contrasts))), function(batch) {
    right <- list(fixed = contrasts[, batch, drop = FALSE])
    solution <- iterate_system(system, right, length(batch), tolerance, with_effects = TRUE)
    system$projected <- solution$observations
    solution$unrecorded <- Map(function(own, number) {
      if (!is.null(own)) crossprod(own$across, effect_weights(system, number))
    }, unrecorded, seq_along(unrecorded))
    solution[c("fixed", "effects", "markers", "unrecorded")]
  })
  fixed <- do.call(cbind, c(list(contrasts[, 0, drop = FALSE]), lapply(solutions, `[[`, "fixed")))
  to_modes <- whitening(-crossprod(contrasts, fixed))
  loadings <- function(part) {
    lapply(seq_along(utils::head(system$blocks, -1)), function(number) {
      count <- length(system$blocks[[number]])
      lapply(seq_len(count), function(column) {
        own <- lapply(solutions, function(x) term_column(x[[part]][[number]], column, count))
        if (!is.null(unlist(lapply(own, nrow)))) do.call(cbind, own) %*% -to_modes
      })
    })
  }
  list(
    contrasts = contrasts %*% to_modes, fixed = fixed %*% -to_modes, effects = loadings("effects"),
    markers = loadings("markers"), unrecorded = loadings("unrecorded")
  )
}

# W, where W' covariance W is the identity.
whitening <- function(covariance) {
  if (length(covariance) == 0) {
    return(covariance)
  }
  scale <- 1 / sqrt(diagonal(covariance))
  spectrum <- eigen((covariance + t(covariance)) / 2 * tcrossprod(scale), symmetric = TRUE)
  kept <- spectrum$values > 1e-8
  scale * spectrum$vectors[, kept, drop = FALSE] %*% diag(spectrum$values[kept]^-0.5, sum(kept))
}

# One of a term's `count` columns, for each vector. `effects` may be NULL.
term_column <- function(effects, column, count, rows = TRUE) {
  if (!is.null(effects)) effects[rows, seq(column, ncol(effects), by = count), drop = FALSE]
}

# Adds the shared errors to `errors`, which has a column for each level with its matrix's cells.
# `loadings` is a list by column.
with_shared_errors <- function(errors, loadings) {
  count <- length(loadings)
  for (a in seq_len(count)) {
    for (b in if (!is.null(loadings[[a]])) seq_len(a)) {
      total <- errors[(b - 1) * count + a, ] + rowSums(loadings[[a]] * loadings[[b]])
      errors[(b - 1) * count + a, ] <- errors[(a - 1) * count + b, ] <- total
    }
  }
  errors
}
