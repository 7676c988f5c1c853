# The sampler of mixed models by the textbook, in double precision and on dense matrices. It takes
# the cells, priors, centres and directions of shifts from the engine's `model`, and works
# in its units. All else follows here from the model's density, and only random numbers are shared.
#
# A state `now` has the `fixed` effects by trait, the `residual` covariance matrices by block, the
# `cuts` by threshold trait, the response `y` with its liabilities, and each of the random `terms`.
# It has no residuals: they are worked out afresh at each use.

# `counts` are in the order of the panel.
plain_mixed_case <- function(model, counts, swept, sweep, burn_in) {
  of_kind <- function(kind) Filter(function(term) term$kind == kind, model$terms)
  residuals <- model$terms$residuals
  case <- list(
    model = model, blocks = residuals$blocks, thresholds = of_kind("trait_thresholds"),
    member = matrix(replace(residuals$member + 1, residuals$member < 0, NA),
      ncol = residuals$width, byrow = TRUE
    ),
    block = rep(seq_along(residuals$blocks), vapply(residuals$blocks, `[[`, 0, "records")),
    fixed = lapply(of_kind("trait_effects"), plain_trait, model), totals = of_kind("total"),
    terms = lapply(of_kind("random_columns"), with_dense_matrices, model)
  )
  case$terms <- lapply(case$terms, function(term) {
    if (!is.null(term[["markers"]])) {
      term$markers <- plain_marker_part(term, model, counts, swept, sweep, burn_in)
    }
    term
  })
  case$turns <- max(vapply(case$terms, `[[`, 0, "columns"))
  case
}

plain_trait <- function(term, model) {
  rows <- term$first + seq_len(term$observations)
  levels <- seq_len(term[["absorbed"]]$levels %||% 0)
  absorbed <- outer(term[["absorbed"]]$level %||% rows, levels - 1, `==`)
  list(
    name = term$name, rows = rows, design = cbind(term$basis, 1 * absorbed),
    by_column = seq_len(ncol(term$basis)) - 1, weight = model$weight[rows],
    by_level = positions_of(model$positions$arrays, term$name, "level") - 1
  )
}

# The result has a state for each iteration.
plain_mixed_chain <- function(case, seed, chain, iterations) {
  streams <- function(name = NULL) {
    key <- random_key(seed, case$model$label)
    if (!is.null(name)) key[[2]] <- xor_words(key[[2]], random_key(0, name)[[2]])
    function(purpose, index) random_stream(key, chain, iteration, purpose, index)
  }
  iteration <- 0
  now <- plain_mixed_start(case, streams)
  draws <- vector("list", iterations)
  for (iteration in seq_len(iterations) - 1) {
    now$iteration <- iteration
    now$backward <- random_stream(c(seed %% 2^32, 0), 0, iteration, "direction", 0)$uniform() >= 0.5
    now$precision <- plain_precision(now, case)
    for (term in case$thresholds) {
      now <- plain_trait_liabilities(now, case, term, streams(term$name))
    }
    for (k in seq_along(case$fixed)) {
      now <- plain_trait_effects(now, case, k, streams(case$fixed[[k]]$name))
    }
    for (term in case$terms) now <- plain_term_draws(now, case, term, streams(term$name))
    now <- plain_residual_covariances(now, case, streams())
    draws[[iteration + 1]] <- now
  }
  draws
}

plain_mixed_start <- function(case, streams) {
  list(
    y = case$model$response, cuts = lapply(case$thresholds, `[[`, "start"),
    fixed = lapply(case$fixed, function(trait) numeric(ncol(trait$design))),
    residual = lapply(seq_along(case$blocks), function(b) {
      plain_covariance_start(case$blocks[[b]]$prior, streams()("start", b - 1))
    }),
    terms = lapply(case$terms, function(term) plain_term_start(term, streams(term$name)))
  )
}

# A row for each of a stream's indices, with its first `count` normal deviates.
normal_rows <- function(random, count) {
  pairs <- lapply(seq_len(ceiling(count / 2)), function(pair) {
    x <- random$words()
    u <- lapply(c(1, 3), function(k) (x[[k]] * 2^20 + x[[k + 1]] %/% 2^12 + 0.5) / 2^52)
    sqrt(-2 * log(u[[1]])) * cbind(cos(2 * pi * u[[2]]), sin(2 * pi * u[[2]]))
  })
  do.call(cbind, pairs)[, seq_len(count), drop = FALSE]
}

# The same, of uniforms that have 32 bits.
uniform_rows <- function(random, count) {
  words <- lapply(seq_len(ceiling(count / 4)), function(quad) do.call(cbind, random$words()))
  (do.call(cbind, words)[, seq_len(count), drop = FALSE] + 0.5) / 2^32
}

plain_residuals <- function(now, case) {
  fixed <- Map(function(trait, b) trait$design %*% b, case$fixed, now$fixed)
  effects <- Map(plain_term_effects, now$terms, case$terms)
  random <- Map(function(term, own) term$z %*% c(own), case$terms, effects)
  now$y - unlist(fixed, use.names = FALSE) - c(Reduce(`+`, random))
}

# Of all the observations.
plain_precision <- function(now, case) {
  precision <- diag(0, length(now$y))
  for (record in seq_along(case$block)) {
    has <- which(!is.na(case$member[record, ]))
    at <- case$member[record, has]
    precision[at, at] <- solve(now$residual[[case$block[[record]]]][has, has])
  }
  precision * tcrossprod(sqrt(case$model$weight))
}

# The slope of the log likelihood in each observation's fit.
plain_scores <- function(now, case) {
  c(now$precision %*% plain_residuals(now, case))
}

# By trait, the most that any block gives it of `measure(the block's precision matrix)`.
plain_trait_bounds <- function(now, case, measure) {
  found <- unlist(lapply(now$residual, function(covariance) measure(solve(covariance))))
  c(tapply(found, unlist(lapply(case$blocks, `[[`, "trait")), max))
}

# Made-up observations of the present fit raise each precision from `own` to `padded`. This is what
# they add to the slope of the log likelihood.
plain_padding <- function(own, padded, random) {
  stopifnot(own <= padded * (1 + 1e-10))
  sqrt(ifelse(padded - own > 1e-10 * padded, padded - own, 0)) * random$normal()
}

# A change whose log density has this `precision` and, at zero, this `gradient`.
plain_normal_change <- function(precision, gradient, z) {
  root <- chol(precision)
  c(backsolve(root, forwardsolve(t(root), gradient) + z))
}

plain_trait_effects <- function(now, case, k, stream) {
  trait <- case$fixed[[k]]
  padded <- trait$weight * plain_trait_bounds(now, case, diag)[[k]]
  scores <- plain_scores(now, case)[trait$rows] +
    plain_padding(diag(now$precision)[trait$rows], padded, stream("padding", seq_along(padded) - 1))
  z <- c(stream("coefficient", trait$by_column)$normal(), stream("level", trait$by_level)$normal())
  x <- trait$design
  change <- plain_normal_change(crossprod(x, padded * x), crossprod(x, scores), z)
  now$fixed[[k]] <- now$fixed[[k]] + change
  now
}

# Takes from the fixed effects their least-squares fit to a `change` in the observations.
with_fixed_moved_back <- function(now, case, change) {
  now$fixed <- Map(function(trait, b) {
    x <- trait$design
    b - c(solve(crossprod(x, trait$weight * x), crossprod(x, trait$weight * change[trait$rows])))
  }, case$fixed, now$fixed)
  now
}

# Given the other traits, these are the draws of one trait (helper-plain-sampler.R).
plain_trait_liabilities <- function(now, case, term, stream) {
  rows <- term$first + seq_len(term$observations)
  alone <- list(
    y = factor(term$category), w = diag(now$precision)[rows], place = seq_along(rows)
  )
  own <- list(
    liability = term$offset + now$y[rows], e = plain_scores(now, case)[rows] / alone$w,
    cuts = c(-Inf, 0, now$cuts[[term$name]], Inf), steps = c(NA, NA, term$proposal_sd)
  )
  own <- plain_liabilities(plain_thresholds(own, alone, stream), alone, stream)
  now$y[rows] <- own$liability - term$offset
  now$cuts[[term$name]] <- own$cuts[2 + seq_along(term$start)]
  now
}

# By record and column, the residuals times the roots of their weights. A gap gets its regression
# on the record's other residuals, and what that regression leaves of a draw of the whole record.
plain_complete_records <- function(now, case, stream) {
  whole <- (sqrt(case$model$weight) * plain_residuals(now, case))[case$member]
  dim(whole) <- dim(case$member)
  z <- normal_rows(stream("gap", seq_along(case$block) - 1), ncol(whole))
  for (record in seq_along(case$block)) {
    covariance <- now$residual[[case$block[[record]]]]
    own <- seq_len(nrow(covariance))
    has <- own[!is.na(whole[record, own])]
    if (length(has) == length(own)) next
    regression <- covariance[, has, drop = FALSE] %*% solve(covariance[has, has])
    drawn <- c(z[record, own] %*% chol(covariance))
    whole[record, own] <- regression %*% whole[record, has] + (drawn - regression %*% drawn[has])
  }
  whole
}

plain_residual_covariances <- function(now, case, stream) {
  whole <- plain_complete_records(now, case, stream)
  now$residual <- Map(function(covariance, block, b) {
    own <- whole[case$block == b, seq_len(nrow(covariance)), drop = FALSE]
    evidence <- function(x) log_normal_density(x, crossprod(own), nrow(own))
    plain_covariance(covariance, block$prior, evidence, nrow(own), stream, 16 * (b - 1))
  }, now$residual, case$blocks, seq_along(case$blocks))
  now
}

is_definite <- function(x) {
  min(eigen(x, symmetric = TRUE, only.values = TRUE)$values) > 0
}

# Of `count` vectors whose products sum to `squares`.
log_normal_density <- function(covariance, squares, count) {
  -(count * log(det(covariance)) + sum(solve(covariance) * squares)) / 2
}

is_fixed_covariance <- function(prior) {
  prior$df == Inf && prior$shape == Inf
}

plain_covariance_start <- function(prior, random) {
  factor <- 2^(replicate(prior$size, random$uniform()) - 0.5)
  factor[if (is_fixed_covariance(prior)) TRUE else prior$units + 1] <- 1
  unpack_triangle(prior$mean) * tcrossprod(factor)
}

# An inverse Wishart with n degrees of freedom and a diagonal scale s has the factors
# s^(n / 2) exp(-s p / 2), where p is the diagonal of the inverse. A gamma prior integrates s out.
plain_log_covariance_prior <- function(covariance, prior) {
  if (prior$df == Inf) {
    rate <- prior$shape / diag(unpack_triangle(prior$mean))
    return(sum(stats::dgamma(diag(covariance), prior$shape, rate, log = TRUE)))
  }
  n <- prior$df + prior$size - 1
  scale <- unpack_triangle(prior$scale)
  -(n + prior$size + 1) / 2 * log(det(covariance)) - if (prior$shape == Inf) {
    sum(scale * solve(covariance)) / 2
  } else {
    (prior$shape + n / 2) * sum(log(prior$shape / diag(scale) + diag(solve(covariance)) / 2))
  }
}

# The bracket is placed at random around `x`, and only shrinks.
plain_shrinking_slice <- function(x, log_density, width, random) {
  level <- log_density(x) + log(random$uniform())
  bracket <- x - width * random$uniform() + c(0, width)
  repeat {
    proposal <- bracket[[1]] + diff(bracket) * random$uniform()
    if (log_density(proposal) > level) {
      return(proposal)
    }
    bracket[[if (proposal < x) 1 else 2]] <- proposal
  }
}

plain_covariance <- function(covariance, prior, evidence, count, stream, first = 0) {
  for (k in seq_len(prior$size)[!is_fixed_covariance(prior)]) {
    random <- stream("covariance", first + k - 1)
    covariance <- plain_row(covariance, k, prior, evidence, count, random)
  }
  covariance
}

# Draws the last row of the root, in an order that has column k last. The variance's slope in that
# row's last cell s is 2 s, which is the Jacobian. Unless the effects `move`, s is on a log scale.
plain_row <- function(covariance, k, prior, evidence, count, random, move = FALSE) {
  last <- prior$size
  sorted <- c(seq_len(last)[-k], k)
  root <- t(chol(covariance[sorted, sorted]))
  is_unit <- (k - 1) %in% prior$units
  spread <- function(x) if (move) x[[last]] else exp(x[[last]])
  at <- function(x) {
    root[last, ] <- c(x[-last], spread(x))
    covariance[sorted, sorted] <- tcrossprod(root)
    if (is_unit) covariance[k, k] <- 1
    covariance
  }
  log_density <- function(x) {
    if (spread(x) <= 0 || !is_definite(at(x))) {
      return(-Inf)
    }
    jacobian <- if (is_unit) 1 else spread(x) * (if (move) 1 else spread(x))
    plain_log_covariance_prior(at(x), prior) + evidence(at(x)) + log(jacobian)
  }
  x <- c(root[last, -last], if (move) root[last, last] else log(root[last, last]))
  widths <- 10 / sqrt(count + 4) * c(rep(if (any(move, is_unit)) 1 else spread(x), last - 1), 1)
  for (j in seq_len(last - is_unit)) {
    along <- function(value) log_density(replace(x, j, value))
    x[[j]] <- plain_shrinking_slice(x[[j]], along, widths[[j]], random)
  }
  at(if (all(move, !is_unit)) plain_scaled_row(x, log_density, widths[[last]], random) else x)
}

# A row of one cell has been scaled already.
plain_scaled_row <- function(x, log_density, width, random) {
  if (length(x) == 1) {
    return(x)
  }
  of_log_scale <- function(u) log_density(exp(u) * x) + length(x) * u
  exp(plain_shrinking_slice(0, of_log_scale, width, random)) * x
}
