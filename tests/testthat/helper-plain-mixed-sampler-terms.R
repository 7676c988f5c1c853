# The random terms of the plain sampler of mixed models (helper-plain-mixed-sampler.R).
#
# A term's state `own` has its `covariance` matrix and its normal `parts`, and with markers what
# helper-plain-mixed-sampler-markers.R adds. A part has a column of coordinates for each of the
# term's columns. Their prior precision is the term's `inverse`, and its `loadings` make them
# effects.

with_dense_matrices <- function(term, model) {
  cells <- term$cells
  term$columns <- term$prior$size
  term$z <- matrix(0, length(model$response), term$levels * term$columns)
  term$z[cbind(cells$row + 1, cells$column * term$levels + cells$level + 1)] <- cells$value
  if (!is.null(term[["dense"]])) {
    term$loadings <- kronecker(diag(term$levels / length(term$dense$weight)), term$dense$loadings)
    term$inverse <- diag(ncol(term$loadings))
  } else if (!is.null(term[["pedigree"]])) {
    term$loadings <- diag(term$levels)
    term$inverse <- solve(plain_level_relationships(term$pedigree))
  }
  term
}

# By the tabular method, which finds the inbreeding for itself.
plain_level_relationships <- function(pedigree) {
  related <- diag(length(pedigree$sire))
  for (i in seq_along(pedigree$sire)) {
    parents <- c(pedigree$sire[[i]], pedigree$dam[[i]]) + 1
    before <- seq_len(i - 1)
    related[i, before] <- related[before, i] <- colSums(related[parents, before, drop = FALSE]) / 2
    if (all(parents > 0)) related[i, i] <- 1 + related[parents[[1]], parents[[2]]] / 2
  }
  related
}

plain_term_start <- function(term, stream) {
  own <- list(
    covariance = plain_covariance_start(term$prior, stream("start", 0)),
    parts = lapply(term$parts, function(part) matrix(0, ncol(term$loadings), term$columns))
  )
  if (is.null(term[["markers"]])) own else plain_marker_start(own, term, stream)
}

# By level and column.
plain_term_effects <- function(own, term) {
  effects <- if (length(own$parts) > 0) term$loadings %*% Reduce(`+`, own$parts) else 0
  if (is.null(term[["markers"]])) effects else effects + plain_marker_values(own, term$markers)
}

plain_term_draws <- function(now, case, term, stream) {
  directions <- plain_directions(now$terms[[term$name]]$covariance, term$role, now$iteration)
  for (k in seq_len(term$columns)) {
    for (part in seq_along(term$parts)) {
      first <- ((k - 1) * length(term$parts) + part - 1) * term$levels
      by_level <- function(purpose, count) stream(purpose, first + seq_len(count) - 1)
      now <- plain_directed_draw(now, case, term, part, directions[, k], by_level)
    }
    now <- plain_shift(now, case, term, k, stream)
  }
  has_markers <- !is.null(term[["markers"]])
  if (has_markers) now <- plain_marker_draws(now, case, term, stream)
  now$terms[[term$name]] <- plain_term_parameters(now$terms[[term$name]], term, stream)
  if (!is_fixed_covariance(term$prior)) now <- plain_row_move(now, case, term, stream)
  if (has_markers && now$iteration < term$markers$schedule$learning) {
    alone <- list(sets = list(plain_locus_state(now$terms[[term$name]], term)))
    now$terms[[term$name]] <- plain_learning(alone, now$iteration)$sets[[1]]
  }
  now
}

# In odd iterations, each role's columns move in directions that are independent given the others.
plain_directions <- function(covariance, role, iteration) {
  directions <- diag(length(role))
  for (own in split(seq_along(role), role)[iteration %% 2 == 1]) {
    root <- chol(solve(solve(covariance)[own, own]))
    directions[own, own] <- t(root / diag(root))
  }
  directions
}

# Adds the product of one number for each coordinate and a `direction` among the columns.
plain_directed_draw <- function(now, case, term, part, direction, by_level) {
  own <- now$terms[[term$name]]
  z <- term$z %*% kronecker(direction, diag(term$levels))
  dual <- solve(own$covariance, direction) / term$parts[[part]]$share
  known <- list(
    information = crossprod(z, now$precision %*% z),
    scores = c(crossprod(z, plain_scores(now, case))),
    multiple = sum(dual * direction), pull = -c(term$inverse %*% own$parts[[part]] %*% dual)
  )
  change <- if (is.null(term[["dense"]])) {
    plain_pedigree_change(known, term, term$parts[[part]][["held"]] + 1, by_level)
  } else {
    plain_dense_change(known, term, by_level)
  }
  now$terms[[term$name]]$parts[[part]] <- own$parts[[part]] + outer(change, direction)
  now
}

# Each pair of parents has a made-up observation of its difference. Any precision would leave the
# posterior alone, and the draw is exact for these. The levels are eliminated from the last.
plain_pedigree_change <- function(known, term, held, by_level) {
  z <- normal_rows(by_level("level", term$levels), 2)
  parents <- cbind(term$pedigree$sire, term$pedigree$dam) + 1
  parents[parents %in% held] <- 0
  links <- plain_links_of_mates(known, term, parents, held)
  mated <- which(parents[, 1] > 0 & parents[, 2] > 0)
  levels <- diag(term$levels)
  apart <- sqrt(links[mated] / 4) * (levels[parents[mated, 1], ] - levels[parents[mated, 2], ])
  precision <- known$information + known$multiple * term$inverse + crossprod(apart)
  gradient <- known$scores + known$pull + c(crossprod(apart, z[mated, 2]))
  free <- rev(setdiff(seq_len(term$levels), held))
  change <- plain_normal_change(precision[free, free], gradient[free], z[free, 1])
  replace(numeric(term$levels), free, change)
}

# The precision with which each level and its descendants tell the mean of its parents.
plain_links_of_mates <- function(known, term, parents, held) {
  information <- replace(diag(known$information), held, Inf)
  links <- numeric(term$levels)
  for (i in rev(seq_along(links))) {
    links[[i]] <- 1 / (term$pedigree$variance[[i]] / known$multiple + 1 / information[[i]])
    for (parent in parents[i, parents[i, ] > 0]) {
      information[[parent]] <- information[[parent]] + links[[i]] * sum(parents[i, ] > 0) / 4
    }
  }
  links
}

plain_dense_change <- function(known, term, by_level) {
  own <- diag(known$information)
  weight <- rep_len(term$dense$weight, term$levels)
  padded <- weight * max(own[weight > 0] / weight[weight > 0])
  scores <- known$scores + plain_padding(own, padded, by_level("padding", term$levels))
  information <- known$information + diag(padded - own)
  plain_normal_change(
    crossprod(term$loadings, information %*% term$loadings) + known$multiple * term$inverse,
    crossprod(term$loadings, scores) + known$pull, by_level("level", ncol(term$loadings))$normal()
  )
}

# Changes a term's state, and moves the fixed effects back by their fit to these `effects`.
with_shifted_term <- function(now, case, term, own, effects) {
  now$terms[[term$name]] <- own
  with_fixed_moved_back(now, case, term$z %*% c(effects))
}

plain_shift <- function(now, case, term, k, stream) {
  shifts <- Filter(function(shift) shift$column == k - 1, term[["shifts"]])
  if (length(shifts) == 0) {
    return(now)
  }
  shift <- shifts[[now$iteration %% length(shifts) + 1]]
  along <- if (is.null(term[["dense"]])) shift$direction else shift$dual
  step <- outer(along, seq_len(term$columns) == k)
  own <- now$terms[[term$name]]
  moved <- function(distance) {
    own$parts[[1]] <- own$parts[[1]] + distance * step
    with_shifted_term(now, case, term, own, distance * term$loadings %*% step)
  }
  left <- plain_residuals(now, case) - plain_residuals(moved(1), case)
  dual <- term$inverse %*% step %*% solve(own$covariance) / term$parts[[1]]$share
  moved(plain_normal_change(
    sum(left * now$precision %*% left) + sum(dual * step),
    sum(left * plain_scores(now, case)) - sum(dual * own$parts[[1]]),
    stream("shift", k - 1)$normal()
  ))
}

plain_term_parameters <- function(own, term, stream) {
  squares <- count <- 0
  for (p in seq_along(own$parts)) {
    part <- own$parts[[p]]
    squares <- squares + crossprod(part, term$inverse %*% part) / term$parts[[p]]$share
    count <- count + nrow(part) - length(term$parts[[p]][["held"]])
  }
  loci <- if (!is.null(term[["markers"]])) plain_included_loci(own, term, stream)
  evidence <- function(covariance) {
    own$covariance <- covariance
    log_normal_density(covariance, squares, count) +
      if (is.null(loci)) 0 else plain_latent_density(own, term$markers, loci)
  }
  own$covariance <- plain_covariance(
    own$covariance, term$prior, evidence, count + length(loci$class), stream
  )
  if (is.null(loci)) own else plain_mixture_parameters(own, term$markers, loci, stream)
}

# Column k of `x` keeps the standard score that it has given the others, as their covariance matrix
# goes from `before` to `after`.
with_kept_scores <- function(x, k, before, after) {
  sorted <- c(seq_len(ncol(x))[-k], k)
  root <- function(covariance) chol(covariance[sorted, sorted])
  x[, k] <- (x[, sorted, drop = FALSE] %*% solve(root(before), root(after)))[, ncol(x)]
  x
}

# The standard scores have the same density under any covariances, so only the records count.
plain_row_move <- function(now, case, term, stream) {
  k <- now$iteration %% case$turns %% term$columns + 1
  before <- now$terms[[term$name]]
  moved <- function(covariance) {
    own <- replace(before, "covariance", list(covariance))
    own$parts <- lapply(own$parts, with_kept_scores, k, before$covariance, covariance)
    if (is.null(term[["markers"]])) {
      now$terms[[term$name]] <- own
      return(now)
    }
    if (is_definite(plain_shape(own))) {
      own$latent <- with_kept_scores(own$latent, k, plain_shape(before), plain_shape(own))
      with_marker_effects(now, case, term, own)
    }
  }
  evidence <- function(covariance) {
    state <- moved(covariance)
    if (is.null(state)) {
      return(-Inf)
    }
    e <- plain_residuals(state, case)
    -sum(e * now$precision %*% e) / 2
  }
  count <- sum(term$cells$column == k - 1)
  random <- stream("covariance", 16 + k - 1)
  moved(plain_row(before$covariance, k, term$prior, evidence, count, random, move = TRUE))
}
