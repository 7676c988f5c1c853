# How a term's covariance matrix depends on its parameters, in the engine's units. A structure has
#   start       parameters that are strictly within their limits
#   covariance  a function of the parameters. It is a polynomial, so that a complex step gives its
#               derivatives exactly (Squire and Trapp 1998).
#   limits      a list of matrices that must stay positive semi-definite: see new_limit()
#   from        a function that gives parameters whose covariance is near a given matrix
#   gauge       if parameters can change without changing the covariance, a function that gives
#               those directions as columns
#   turn        if the parameters are those of other columns, the matrix that makes those
#   is_curved   whether the covariance is not linear in the parameters

# `share` is the variance that each column starts with, and `least` the least eigenvalue allowed.
term_structure <- function(term, share, least, call) {
  count <- nrow(term$columns)
  if (term$form == "fa" && count > 1) check_rank(term, count, call)
  # One correlation, or one factor, can give any matrix of two columns.
  is_linear <- term$form %in% c("us", "diag") || count <= 2 || !anyNA(term$given)
  if (!is_linear && !all(is.na(term$given))) {
    abort_cubreed("argument", c(
      "The covariance of {.field {term$label}} must be given whole or not at all.",
      i = "Only an unstructured or a diagonal matrix can be given in part."
    ), call = call)
  }
  if (is_linear) {
    on_orthogonal_columns(linear_structure(term, share, least, call), term)
  } else if (term$form == "cs") {
    one_correlation_structure(count, share)
  } else {
    factor_structure(count, term$rank, share)
  }
}

# The matrix `base`, plus `sign` times each of the parameters `at` in a cell (`row`, `column`) and
# in its mirror image.
new_limit <- function(at, base, row = 1, column = 1, sign = 1) {
  list(at = at, base = as.matrix(base), row = row, column = column, sign = sign)
}

between <- function(at, lower, upper) {
  list(new_limit(at, -lower), new_limit(at, upper, sign = -1))
}

# Each cell that is not given is a parameter.
linear_structure <- function(term, share, least, call) {
  base <- (term$given + t(term$given)) / 2
  is_zero <- diagonal(base) %in% 0
  base[!same_block(term$columns$block) | outer(is_zero, is_zero, `|`)] <- 0
  free <- which(is.na(base) & upper.tri(base, diag = TRUE), arr.ind = TRUE)
  free <- unname(free[order(free[, 1] != free[, 2]), , drop = FALSE])
  start <- replace(base, is.na(base), diag(share, nrow(base))[is.na(base)])
  base[is.na(base)] <- 0
  block <- replace(term$columns$block, is_zero, NA)
  limits <- list()
  for (at in split(seq_len(nrow(free)), block[free[, 1]])) {
    own <- which(block == block[[free[at[[1]], 1]]])
    cells <- matrix(match(free[at, ], own), ncol = 2)
    start[own, own] <- completed(start[own, own, drop = FALSE], cells, term$label, call)
    floored <- base[own, own] - diag(least, length(own))
    limits <- c(limits, list(new_limit(at, floored, cells[, 1], cells[, 2])))
  }
  list(
    start = start[free], limits = limits, from = function(x) x[free],
    covariance = function(parameters) with_cells(base, free, parameters),
    is_informed = term$is_informed[free]
  )
}

# A covariate that is far from zero, such as a year, is nearly the intercept. An unstructured matrix
# then has the parameters of the columns once they are made orthogonal, so that the covariate's
# origin changes nothing.
on_orthogonal_columns <- function(structure, term) {
  is_free <- all(is.na(term$given) & term$is_informed)
  least <- if (is_free && !is.null(term$cosines)) least_eigenvalue(term$cosines) else 1
  if (least > 0.1 || least < 1e-13) {
    return(structure)
  }
  root <- chol(term$cosines)
  turn <- backsolve(root, diag(nrow(root)))
  utils::modifyList(structure, list(
    covariance = function(parameters) turn %*% structure$covariance(parameters) %*% t(turn),
    from = function(x) structure$from(root %*% x %*% t(root)), turn = turn
  ))
}

# Sets these `cells` of a symmetric matrix, and their mirror images.
with_cells <- function(x, cells, values) {
  x[cells] <- values
  x[cells[, 2:1, drop = FALSE]] <- values
  x
}

# Changes the free `cells` until the matrix is positive definite, by alternating projections.
completed <- function(x, cells, label, call) {
  for (margin in rep(10^-(1:5), each = 200)) {
    sd <- sqrt(diagonal(x))
    scaled <- x / tcrossprod(sd)
    if (least_eigenvalue(scaled) > margin / 2) {
      return(x)
    }
    x <- with_cells(x, cells, (with_least_eigenvalue(scaled, margin) * tcrossprod(sd))[cells])
  }
  abort_cubreed("argument", c(
    "What is given of the covariance of {.field {label}} leaves no room to estimate the rest.",
    i = "The correlations that are given must be able to hold at once, and none may be -1 or 1."
  ), call = call)
}

# Eigenvalues below `least` are replaced by `value`.
with_least_eigenvalue <- function(x, least, value = least) {
  if (length(x) == 1) {
    return(replace(x, x < least, value))
  }
  spectrum <- eigen(x, symmetric = TRUE)
  low <- spectrum$values < least
  vectors <- spectrum$vectors[, low, drop = FALSE]
  x + vectors %*% ((value - spectrum$values[low]) * t(vectors))
}

# A standard deviation for each column, and one correlation.
one_correlation_structure <- function(count, share) {
  sds <- seq_len(count)
  list(
    start = c(rep(sqrt(share), count), 0.3), is_curved = TRUE,
    covariance = function(parameters) {
      correlation <- parameters[[count + 1]]
      outer(parameters[sds], parameters[sds]) * (correlation + (1 - correlation) * diag(count))
    },
    limits = c(lapply(sds, new_limit, 0), between(count + 1, -1 / (count - 1), 1)),
    from = function(x) {
      sd <- sqrt(diagonal(x))
      c(sd, sum(x[upper.tri(x)]) / max(sum(tcrossprod(sd)[upper.tri(x)]), 1e-300))
    }
  )
}

# L L' + diag(psi), with `rank` columns of loadings L (Smith, Cullis and Thompson 2001). Any
# rotation of L gives the same matrix.
factor_structure <- function(count, rank, share) {
  in_loadings <- seq_len(count * rank)
  loadings <- function(parameters) matrix(parameters[in_loadings], count)
  waves <- cos(outer(seq_len(count) - 0.5, seq_len(rank) - 1) * pi / count)
  sizes <- sqrt(share * c(0.5, rep(0.1, rank - 1)))
  list(
    start = c(waves * rep(sizes, each = count), rep(share / 2, count)), is_curved = TRUE,
    covariance = function(parameters) {
      loadings(parameters) %*% t(loadings(parameters)) + diag(count) * parameters[-in_loadings]
    },
    limits = lapply(count * rank + seq_len(count), new_limit, 0),
    from = function(x) principal_factors(x, rank),
    gauge = function(parameters) rotations(loadings(parameters))
  )
}

# A rank below the number of columns can still give more parameters than the matrix has cells. The
# loadings are then not unique, but the matrix is, and only that is reported.
check_rank <- function(term, count, call) {
  if (term$rank >= count) {
    abort_cubreed("formula", c(
      "{.field {term$label}} has {count} columns, which allow {count - 1} factor{?s} at most.",
      i = "Lower {.arg rank}, or leave out {.fn fa} for an unstructured matrix."
    ), call = call)
  }
}

# The loadings and specific variances that fit a covariance matrix by least squares.
principal_factors <- function(x, rank) {
  specific <- diagonal(x) / 4
  for (round in seq_len(50)) {
    spectrum <- eigen(x - diag(specific), symmetric = TRUE)
    sizes <- sqrt(pmax(spectrum$values[seq_len(rank)], 1e-4 * mean(diagonal(x))))
    loadings <- spectrum$vectors[, seq_len(rank), drop = FALSE] * rep(sizes, each = nrow(x))
    specific <- pmax(0, diagonal(x) - rowSums(loadings^2))
  }
  # That iteration finds the right valley, but can be very slow along it.
  in_loadings <- seq_along(loadings)
  error <- function(own) tcrossprod(matrix(own[in_loadings], nrow(x))) + diag(own[-in_loadings]) - x
  stats::optim(c(loadings, specific), function(own) sum(error(own)^2),
    function(own) c(4 * error(own) %*% matrix(own[in_loadings], nrow(x)), 2 * diagonal(error(own))),
    method = "L-BFGS-B", lower = c(rep(-Inf, length(loadings)), 0 * specific),
    control = list(factr = 0, maxit = 2000)
  )$par
}

# The direction of the parameters for a rotation of each pair of factors.
rotations <- function(loadings) {
  pairs <- which(upper.tri(diag(ncol(loadings))), arr.ind = TRUE)
  vapply(asplit(pairs, 1), function(pair) {
    turned <- 0 * loadings
    turned[, pair] <- loadings[, rev(pair)] * rep(c(1, -1), each = nrow(loadings))
    c(turned, numeric(nrow(loadings)))
  }, numeric(length(loadings) + nrow(loadings)))
}
