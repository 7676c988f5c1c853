# The markers of the plain sampler of mixed models (helper-plain-mixed-sampler.R).
#
# A term's state gains, by locus and column, the `latent` effects and their `pattern`; the
# `pleiotropy`; and the `shares`, `visit_weight` and `walk` that a set has in
# helper-plain-priors.R.

# Adds the `regression` of the levels on the genotyped; each level's weight `w`, and its counts `x`
# as each column centres and that regression imputes them; and the `set` and `schedule` of a model
# of one trait.
plain_marker_part <- function(term, model, counts, swept, sweep, burn_in) {
  part <- term$markers
  set <- part$sets[[1]]
  part$centre <- matrix(part$centre, ncol = term$columns)
  part$x <- lapply(asplit(part$centre, 2), function(centre) {
    x <- t(set$varies * (t(counts) - c(centre)))
    replace(x, is.na(x), 0)
  })
  cells <- part$cells
  place <- cells$column * term$levels + cells$level + 1
  part$by_level <- 1 * outer(seq_len(ncol(term$z)), place, `==`)
  parts <- tabulate(cells$row + 1)[cells$row + 1]
  part$w <- matrix(part$by_level %*% (parts * cells$value^2), term$levels)
  part$regression <- diag(term$levels)
  if (!is.null(part[["imputation"]])) {
    genotyped <- part$imputation$genotyped + 1
    related <- solve(term$inverse)
    part$regression <- related[, genotyped] %*% solve(related[genotyped, genotyped])
    part$x <- lapply(part$x, function(x) part$regression %*% x)
  }
  part$set <- list(
    x = part$x[[1]], varies = set$varies, first_locus = 0, sum_of_variances = 1,
    first_parameter = positions_of(model$positions$parameters, term$name, "scale") - 1,
    prior = list(
      classes = set$prior$ratios, own_variances = set$prior$family == "own_variances",
      shares = if (length(set$prior$mixture_weights) > 0) set$prior$mixture_weights,
      df = set$prior$df, genetic_variance = 1, estimate_scale = FALSE
    )
  )
  alone <- list(sets = list(part$set), individuals = swept, w = part$w[, 1])
  part[c("schedule", "individuals")] <- list(plain_schedule(alone, sweep, burn_in), swept)
  part
}

plain_marker_start <- function(own, term, stream) {
  part <- term$markers
  set <- plain_set_start(part$set, stream, part$schedule$swap_interval > 0)
  none <- matrix(0, length(set$a), term$columns)
  own <- c(own, set[c("shares", "visit_weight")], list(
    latent = none, pattern = none != 0,
    pleiotropy = part[["pleiotropy"]] %||% rep(1, term$columns)
  ))
  gap <- 0.1 * stream("start", 1)$uniform()
  while (part$estimates_pleiotropy) {
    own$pleiotropy[] <- 1 - gap
    if (is_definite(plain_shape(own))) break
    gap <- gap / 2
  }
  own
}

# By level and column, as the sweep centres the counts.
plain_swept_values <- function(own, part) {
  a <- own$latent * own$pattern
  vapply(seq_along(part$x), function(k) c(part$x[[k]] %*% a[, k]), numeric(nrow(part$w)))
}

# By level and column: what centring on the base would add to those.
plain_offsets <- function(own, part) {
  gap <- part$centre - part$sets[[1]]$mean
  outer(rowSums(part$regression), colSums(own$latent * own$pattern * gap))
}

plain_marker_values <- function(own, part) {
  plain_swept_values(own, part) + plain_offsets(own, part)
}

# The fixed effects make up for the change in the offsets.
with_marker_effects <- function(now, case, term, own) {
  change <- plain_offsets(own, term$markers) - plain_offsets(now$terms[[term$name]], term$markers)
  with_shifted_term(now, case, term, own, change)
}

# The covariances of the latent effects, which the chances that two columns are both in a pattern
# bring down to the term's own.
plain_shape <- function(own) {
  both <- tcrossprod(own$pleiotropy)
  diag(both) <- own$pleiotropy
  own$covariance / (both / (1 - prod(1 - own$pleiotropy)))
}

plain_marker_scale <- function(own, part) {
  part$per_variance / sum(own$shares * plain_ratios(part$set))
}

# As a set of one trait has it, where the scale includes the variance.
plain_locus_state <- function(own, term) {
  own$a <- own$latent[, 1]
  variance <- if (term$columns == 1) c(own$covariance) else 1
  own$scale <- variance * plain_marker_scale(own, term$markers)
  own
}

# The L of LL' = x, which may be singular.
plain_lower_root <- function(x) {
  root <- 0 * x
  for (k in seq_len(nrow(x))) {
    left <- x[, k] - root %*% root[k, ]
    if (left[[k]] > 1e-10 * max(x[k, k], 0)) root[k:nrow(x), k] <- left[k:nrow(x)] / sqrt(left[[k]])
  }
  stopifnot(max(abs(tcrossprod(root) - x)) < 1e-8)
  root
}

# The complete records as residuals `whole`, with the `precision` among the term's columns. Unless
# they can keep their correlations, made-up observations raise their precision to a diagonal one.
plain_swept_records <- function(now, case, part, stream) {
  whole <- plain_complete_records(now, case, stream)
  place <- part[["residual_place"]]
  if (length(place) > 0) {
    precision <- diag(0, length(case$blocks) * ncol(whole))
    for (b in seq_along(case$blocks)) {
      at <- (b - 1) * ncol(whole) + seq_len(nrow(now$residual[[b]]))
      precision[at, at] <- solve(now$residual[[b]])
    }
    return(list(whole = whole, precision = precision[place + 1, place + 1, drop = FALSE]))
  }
  bound <- plain_trait_bounds(now, case, function(x) diag(x) * rowSums(abs(stats::cov2cor(x))))
  z <- normal_rows(stream("split", seq_along(case$block) - 1), ncol(whole))
  for (b in seq_along(case$blocks)) {
    rows <- case$block == b
    raised <- bound[case$blocks[[b]]$trait + 1]
    own <- seq_along(raised)
    precision <- solve(now$residual[[b]])
    root <- plain_lower_root(diag(raised, length(own)) - precision)
    scores <- whole[rows, own, drop = FALSE] %*% precision + z[rows, own, drop = FALSE] %*% t(root)
    whole[rows, own] <- t(t(scores) / raised)
  }
  list(whole = whole, precision = diag(bound[part$trait + 1], length(part$trait)))
}

# By level and column, the weighted sums of the residuals. An observation with m cells has a
# residual that is the sum of m independent parts, which are drawn given that sum.
plain_pulls <- function(records, part, stream) {
  cells <- part$cells
  residual <- t(records$whole)[cells$row + 1]
  shared <- Filter(function(at) length(at) > 1, split(seq_along(residual), cells$row))
  if (length(shared) > 0) {
    z <- normal_rows(stream("proposal", vapply(shared, min, 0) - 1), max(lengths(shared)))
  }
  for (k in seq_along(shared)) {
    at <- shared[[k]]
    m <- length(at)
    drawn <- z[k, seq_len(m)] / sqrt(m * diag(records$precision)[cells$column[at] + 1])
    residual[at] <- m * (drawn + (residual[at] - sum(drawn)) / m)
  }
  matrix(part$by_level %*% (cells$value * residual), ncol = length(part$x))
}

plain_marker_draws <- function(now, case, term, stream) {
  part <- term$markers
  before <- now$terms[[term$name]]
  records <- plain_swept_records(now, case, part, stream)
  pull <- plain_pulls(records, part, stream)
  swept <- list(
    sets = list(plain_locus_state(before, term)), e = drop(ifelse(part$w > 0, pull / part$w, 0)),
    residual = drop(solve(records$precision))
  )
  alone <- c(part[c("schedule", "individuals", "x")], list(
    sets = list(part$set), w = drop(part$w), has_patterns = any(before$pleiotropy < 1)
  ))
  passes <- if (term$columns == 1) plain_loci else plain_correlated_loci()
  own <- passes(swept, alone, stream, now$iteration, now$backward)$sets[[1]]
  if (term$columns == 1) own[c("latent", "pattern")] <- list(cbind(own$a), cbind(own$a != 0))
  with_marker_effects(now, case, term, own)
}

# The passes of one trait (helper-plain-moves.R), around a sweep of several columns, with no swaps.
plain_correlated_loci <- function() {
  scope <- rlang::env(plain_sweep = plain_correlated_sweep, plain_swaps = function(now, ...) now)
  for (name in c("plain_loci", "plain_joint_jump", "plain_joint_step")) {
    scope[[name]] <- rlang::set_env(get(name), scope)
  }
  scope$plain_loci
}

# Each locus's class given its latent effects, or if it is out, the class that it would have.
plain_classes <- function(own, set, random) {
  u <- random$uniform()
  ratios <- plain_ratios(set)[-1]
  squares <- rowSums(own$latent %*% solve(own$scale * plain_shape(own)) * own$latent)
  vapply(seq_along(u), function(j) {
    logs <- -(squares[[j]] > 0) * (ncol(own$latent) * log(ratios) + squares[[j]] / ratios) / 2
    1 + which.max(cumsum(prop.table(own$shares[-1] * exp(logs - max(logs)))) > u[[j]])
  }, 0)
}

# Draws each column in turn from a table of all the patterns but the empty one.
plain_patterns <- function(pleiotropy, u) {
  patterns <- as.matrix(expand.grid(rep(list(c(FALSE, TRUE)), length(pleiotropy))))[-1, ]
  chances <- apply(patterns, 1, function(own) prod(ifelse(own, pleiotropy, 1 - pleiotropy)))
  t(apply(u, 1, function(own) {
    left <- chances
    for (k in seq_along(own)) {
      left <- left * (patterns[, k] == (own[[k]] < sum(left[patterns[, k]]) / sum(left)))
    }
    unname(patterns[left > 0, ])
  }))
}

# As plain_sweep(). The sweep of a joint move leaves the patterns, and does not over-relax.
plain_correlated_sweep <- function(now, before, case, stream, backward = NULL, visits = NULL, ...) {
  own <- now$sets[[1]]
  old <- before$sets[[1]]
  set <- case$sets[[1]]
  columns <- ncol(own$latent)
  every <- function(purpose) stream(purpose, seq_along(own$a) - 1)
  ratio <- plain_ratios(set)[plain_classes(old, set, every("locus_variance"))]
  tried <- plain_patterns(own$pleiotropy, uniform_rows(every("pattern"), columns))
  u <- cbind(every("inclusion")$uniform(), uniform_rows(every("column"), columns))
  z <- normal_rows(every("effect"), columns)
  loci <- which(set$varies & (visits[[1]]$is_visited %||% TRUE))
  now$log_ratio <- 0
  for (j in if (isTRUE(backward)) rev(loci) else loci) {
    x <- vapply(case$x, function(counts) counts[, j], numeric(nrow(now$e)))
    e <- now$e + t(t(x) * own$latent[j, ] * own$pattern[j, ])
    root_x <- sqrt(case$w) * x
    locus <- list(
      lhs = solve(now$residual) * crossprod(root_x), shape = ratio[[j]] * plain_shape(own),
      rhs = colSums(root_x * (sqrt(case$w) * e) %*% solve(now$residual)),
      latent = own$latent[j, ], pattern = if (own$a[[j]] != 0) own$pattern[j, ] else tried[j, ]
    )
    now$log_ratio <- now$log_ratio + plain_locus_evidence(locus, own) -
      plain_locus_evidence(locus, old)
    chance <- visits[[1]]$chance[[j]] %||% 1
    locus <- plain_correlated_locus(locus, own, u[j, 1], z[j, ], chance, is.null(backward))
    if (any(locus$pattern) && case$has_patterns && is.null(backward)) {
      for (k in seq_len(columns)) locus <- plain_column(locus, own, k, u[j, 1 + k])
    }
    own$latent[j, ] <- locus$latent
    own$pattern[j, ] <- locus$pattern
    now$e <- e - t(t(x) * locus$latent * locus$pattern)
  }
  now$sets[[1]] <- replace(own, "a", list(own$latent[, 1]))
  now
}

# The `mean` and `precision` of a locus's latent effects under a pattern, with the log of its
# likelihood over that of no effect.
plain_locus_posterior <- function(locus, own, pattern = locus$pattern) {
  prior <- own$scale * locus$shape
  precision <- solve(prior) + locus$lhs * tcrossprod(pattern)
  mean <- solve(precision, locus$rhs * pattern)
  log_factor <- (sum(mean * locus$rhs * pattern) - log(det(precision %*% prior))) / 2
  list(mean = mean, precision = precision, log_factor = log_factor)
}

plain_locus_evidence <- function(locus, own) {
  log(own$shares[[1]] + (1 - own$shares[[1]]) * exp(plain_locus_posterior(locus, own)$log_factor))
}

plain_correlated_locus <- function(locus, own, u, z, visit_chance, relaxes) {
  found <- plain_locus_posterior(locus, own)
  was_in <- any(locus$latent != 0)
  log_odds <- found$log_factor - stats::qlogis(own$shares[[1]])
  is_in <- u < plain_chance_in(log_odds, was_in, visit_chance)
  noise <- backsolve(chol(found$precision), z)
  if (was_in && relaxes) noise <- 0.8 * noise - 0.6 * (locus$latent - found$mean)
  locus$latent <- is_in * (found$mean + noise)
  locus$pattern <- is_in & locus$pattern
  locus
}

# Draws whether column k is in the pattern. The density with its latent effect integrated out is
# the joint density over that effect's conditional one, at any value of it.
plain_column <- function(locus, own, k, u) {
  if (!any(locus$pattern[-k])) {
    return(locus)
  }
  given <- lapply(c(FALSE, TRUE), function(is_in) {
    found <- plain_locus_posterior(locus, own, replace(locus$pattern, k, is_in))
    apart <- locus$latent - found$mean
    slope <- c(found$precision %*% apart)
    sd <- 1 / sqrt(found$precision[k, k])
    mean <- locus$latent[[k]] - slope[[k]] * sd^2
    joint <- found$log_factor + (log(det(found$precision)) - sum(apart * slope)) / 2
    list(mean = mean, sd = sd, log = joint - stats::dnorm(locus$latent[[k]], mean, sd, log = TRUE))
  })
  log_odds <- given[[2]]$log - given[[1]]$log + stats::qlogis(own$pleiotropy[[k]])
  from <- given[[1 + locus$pattern[[k]]]]
  locus$pattern[[k]] <- u < stats::plogis(log_odds)
  to <- given[[1 + locus$pattern[[k]]]]
  locus$latent[[k]] <- to$mean + to$sd * (locus$latent[[k]] - from$mean) / from$sd
  locus
}

# The loci that are in the model: each one's `class` and `pattern`, and the `squares` of their
# latent effects over the ratios of their variances to the scale.
plain_included_loci <- function(own, term, stream) {
  own <- plain_locus_state(own, term)
  set <- term$markers$set
  loci <- which(own$a != 0)
  if (set$prior$own_variances) {
    class <- rep(2, length(loci))
    ratio <- plain_locus_variances(own, set, loci, stream, "locus_total") / own$scale
  } else {
    own$scale <- plain_marker_scale(own, term$markers)
    class <- plain_classes(own, set, stream("locus_total", seq_along(own$a) - 1))[loci]
    ratio <- plain_ratios(set)[class]
  }
  list(
    class = class, pattern = own$pattern[loci, , drop = FALSE],
    squares = crossprod(own$latent[loci, , drop = FALSE] / sqrt(ratio))
  )
}

plain_latent_density <- function(own, part, loci) {
  shape <- plain_shape(own)
  if (!is_definite(shape)) {
    return(-Inf)
  }
  log_normal_density(plain_marker_scale(own, part) * shape, loci$squares, length(loci$class))
}

plain_mixture_parameters <- function(own, part, loci, stream) {
  random <- stream("pattern", nrow(own$latent))
  for (k in seq_along(own$pleiotropy)[part$estimates_pleiotropy]) {
    has_k <- loci$pattern[, k]
    of_odds <- function(log_odds) {
      p <- own$pleiotropy[[k]] <- stats::plogis(log_odds)
      stats::dbeta(p, 9, 1, log = TRUE) + stats::dlogis(log_odds, log = TRUE) +
        sum(log(ifelse(has_k, p, 1 - p) / (1 - prod(1 - own$pleiotropy)))) +
        plain_latent_density(own, part, loci)
    }
    from <- stats::qlogis(own$pleiotropy[[k]])
    drawn <- plain_shrinking_slice(from, of_odds, 8 / sqrt(sum(!has_k) + 1), random)
    own$pleiotropy[[k]] <- stats::plogis(drawn)
  }
  counts <- tabulate(loci$class, length(own$shares))
  counts[[1]] <- sum(part$set$varies) - length(loci$class)
  of_shares <- function(shares) {
    own$shares <- shares
    stats::dmultinom(counts, prob = shares, log = TRUE) + plain_latent_density(own, part, loci)
  }
  for (k in seq_along(counts)[-1][is.null(part$set$prior$shares)]) {
    own$shares <- plain_slice(own$shares, k, of_shares, stream("parameter", k))
  }
  own
}
