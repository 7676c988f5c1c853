# The peak of a quadratic within limits on its parameters. Each limit (new_limit() in
# R/reml_structures.R) is a matrix that is linear in the parameters and must stay positive
# semi-definite, so the problem is convex, and a barrier method solves it (Boyd and Vandenberghe
# 2004, chapter 11). A peak on the boundary, such as a variance of zero or a covariance matrix of
# low rank, is then set exactly on it.

limit_change <- function(limit, parameters) {
  with_cells(0 * limit$base, cbind(limit$row, limit$column), limit$sign * parameters[limit$at])
}

limit_matrix <- function(limit, parameters) {
  limit$base + limit_change(limit, parameters)
}

rounding_eigenvalue <- 1e-13

breaks_limits <- function(limits, parameters) {
  vapply(limits, function(limit) {
    least_eigenvalue(limit_matrix(limit, parameters)) < -rounding_eigenvalue
  }, TRUE)
}

# The changes of the parameters that would leave the part of the boundary that they are on, as the
# columns of a matrix.
boundary_normals <- function(limits, parameters) {
  normals <- lapply(limits, function(limit) {
    spectrum <- eigen(limit_matrix(limit, parameters), symmetric = TRUE)
    null <- spectrum$vectors[, spectrum$values <= rounding_eigenvalue, drop = FALSE]
    pairs <- which(upper.tri(diag(ncol(null)), diag = TRUE), arr.ind = TRUE)
    at <- function(cells, side) null[cells, pairs[, side], drop = FALSE]
    own <- matrix(0, length(parameters), nrow(pairs))
    own[limit$at, ] <- mirror_weights(limit) *
      (at(limit$row, 1) * at(limit$column, 2) + at(limit$column, 1) * at(limit$row, 2))
    own
  })
  do.call(cbind, c(list(matrix(0, length(parameters), 0)), normals))
}

# A cell on the diagonal is its own mirror image.
mirror_weights <- function(limit) {
  limit$sign * ifelse(limit$row == limit$column, 0.5, 1)
}

# Solves a positive definite system whose rows may differ greatly in scale.
solve_scaled <- function(system, right) {
  scale <- 1 / sqrt(diagonal(system))
  factor <- chol(system * tcrossprod(scale))
  scale * backsolve(factor, backsolve(factor, scale * right, transpose = TRUE))
}

# The parameters that maximise gradient' d - d' information d / 2, where d is their distance `from`
# the present ones. `space` is from parameter_space(). The last round's `rise` says how near the
# peak is likely to be.
quadratic_peak <- function(from, gradient, information, space, rise = Inf) {
  quadratic <- list(from = from, gradient = gradient, information = information)
  peak <- from + c(solve_scaled(information, gradient))
  # A limit gets a barrier only once it is in the way.
  is_barred <- FALSE
  repeat {
    is_broken <- breaks_limits(space$limits, peak) & !is_barred
    if (!any(is_broken)) {
      return(peak)
    }
    is_barred <- is_barred | is_broken
    peak <- limited_peak(quadratic, space$limits[is_barred], space$start, rise)
  }
}

# `inside` is strictly within the limits. Each barrier weighs a thirtieth of the one before.
limited_peak <- function(quadratic, limits, inside, rise) {
  size <- max(1, abs(quadratic$gradient))
  shares <- 30^-(min(5, max(1, floor(log(10 * size / rise, 30)))):7)
  at <- quadratic$from + shares[[1]] / 2 * (inside - quadratic$from)
  for (weight in size * shares) {
    before <- at
    at <- barrier_peak(quadratic, limits, weight, at)
  }
  for (limit in limits) at <- onto_boundary(limit, at, before)
  at
}

# Newton's method on the quadratic plus `weight` times the limits' log determinants.
barrier_peak <- function(quadratic, limits, weight, at) {
  for (step in seq_len(50)) {
    gradient <- quadratic$gradient - c(quadratic$information %*% (at - quadratic$from))
    information <- quadratic$information
    halves <- lapply(limits, function(limit) inverse_half(limit_matrix(limit, at)))
    for (k in seq_along(limits)) {
      own <- limits[[k]]$at
      barrier <- barrier_derivatives(limits[[k]], tcrossprod(halves[[k]]))
      gradient[own] <- gradient[own] + weight * barrier$gradient
      information[own, own] <- information[own, own] + weight * barrier$information
    }
    # Rounding can defeat the factorisation only when the boundary has all but been reached.
    change <- tryCatch(c(solve_scaled(information, gradient)), error = function(error) 0 * at)
    relative <- unlist(Map(function(limit, half) {
      scaled <- crossprod(half, limit_change(limit, change) %*% half)
      if (length(scaled) == 1) scaled else eigen(scaled, TRUE, only.values = TRUE)$values
    }, limits, halves))
    decrement <- sum(gradient * change) / weight
    bend <- sum(change * quadratic$information %*% change) / weight
    at <- at + barrier_step(decrement, bend, relative) * change
    if (decrement < 0.01) break
  }
  at
}

# H, where H H' is the inverse of `x`.
inverse_half <- function(x) {
  if (length(x) == 1) {
    return(1 / sqrt(pmax(x, 1e-300)))
  }
  spectrum <- eigen(x, symmetric = TRUE)
  values <- pmax(spectrum$values, 1e-16 * spectrum$values[[1]])
  spectrum$vectors * rep(1 / sqrt(values), each = nrow(x))
}

barrier_derivatives <- function(limit, inverse) {
  weight <- mirror_weights(limit)
  row <- limit$row
  column <- limit$column
  list(
    gradient = 2 * weight * inverse[cbind(row, column)],
    information = 2 * tcrossprod(weight) *
      (inverse[row, row] * inverse[column, column] + inverse[row, column] * inverse[column, row])
  )
}

# The best of some fractions of a step, along which the limits' eigenvalues change by `relative`
# times themselves, and the quadratic has the second derivative `bend`.
barrier_step <- function(decrement, bend, relative) {
  longest <- 1 / max(1e-300, -relative)
  fractions <- pmin(1, c(longest * c(29 / 30, 0.9, 0.8, 0.65), min(1, longest / 2) * 2^-(0:8)))
  gains <- fractions * (decrement - sum(relative)) - fractions^2 * bend / 2 +
    colSums(log1p(outer(relative, fractions)))
  fractions[[which.max(gains)]]
}

# An eigenvalue that still fell with the barrier's weight belongs at zero.
onto_boundary <- function(limit, at, before) {
  spectrum <- eigen(limit_matrix(limit, at), symmetric = TRUE)
  earlier <- eigen(limit_matrix(limit, before), symmetric = TRUE, only.values = TRUE)$values
  is_kept <- spectrum$values > pmax(0.5 * earlier, rounding_eigenvalue)
  if (all(is_kept)) {
    return(at)
  }
  vectors <- spectrum$vectors[, is_kept, drop = FALSE]
  cells <- vectors %*% (spectrum$values[is_kept] * t(vectors)) - limit$base
  replace(at, limit$at, limit$sign * cells[cbind(limit$row, limit$column)])
}
