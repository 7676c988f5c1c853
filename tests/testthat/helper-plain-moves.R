# The plain sampler's (helper-plain-sampler.R) passes over the loci: which it makes when, sparse
# visits, swaps between neighbours, and joint sparsity moves.

# How often each pass is made is a matter of speed alone, and is taken from the package.
plain_schedule <- function(case, sweep, burn_in) {
  sets <- lapply(case$sets, function(set) {
    list(mean = set$x[1, ], prior = list(mixture_weights = as.numeric(set$prior$shares)))
  })
  schedule <- sweep_schedule(sets, case$individuals, sweep)
  if (schedule$swap_interval == 0) {
    return(c(schedule, full = Inf, learning = 0))
  }
  full <- min(max(burn_in %/% 4, 2), 25)
  c(schedule, list(
    full = full, learning = max(full, burn_in), burn_in = burn_in,
    pairings = Map(plain_pairings, case$sets, seq_along(sets) - 1, MoreArgs = list(w = case$w))
  ))
}

plain_loci <- function(now, case, stream, iteration, backward) {
  schedule <- case$schedule
  is_sparse <- iteration >= schedule$full
  if (is_sparse && iteration %% schedule$swap_interval == 0) {
    now <- plain_swaps(now, case, stream, iteration %/% schedule$swap_interval %% 8 + 1)
  }
  if (schedule$joint_interval == 0 || (iteration + 1) %% schedule$joint_interval != 0) {
    visits <- if (is_sparse) Map(plain_visits, now$sets, case$sets, list(stream))
    plain_sweep(now, now, case, stream, visits = visits, relaxes = is_sparse)
  } else if (schedule$swap_interval == 0) {
    plain_joint_jump(now, case, stream, backward)
  } else {
    plain_joint_step(now, case, stream, iteration, backward)
  }
}

# The `chance` that each locus is visited when it is out, and whether it `is_visited` this time.
plain_visits <- function(own, set, stream) {
  loci <- set$first_locus + seq_along(own$a) - 1
  words <- do.call(cbind, stream("visit", loci %/% 4)$words())
  odds <- (1 - own$shares[[1]]) / own$shares[[1]]
  chance <- pmax(max(odds, min(0.01, 2 * odds)) * (0.5 + 2.5 * own$visit_weight), 1 / 256)
  u <- words[cbind(seq_along(loci), loci %% 4 + 1)] / 2^32
  list(chance = chance, is_visited = own$a != 0 | u < chance)
}

# That a visited locus ends in the model.
plain_chance_in <- function(log_odds, is_in, visit_chance) {
  if (visit_chance >= 1) {
    stats::plogis(log_odds)
  } else if (is_in) {
    1 - min(1, visit_chance / exp(log_odds))
  } else {
    min(1, exp(log_odds) / visit_chance)
  }
}

# The standard scores of an `old` effect and the new one correlate -0.6. `mean` and `sd` are under
# the new parameters, and then under the old.
plain_effect <- function(mean, sd, z, old) {
  if (old != 0) z <- 0.8 * z - 0.6 * (old - mean[[2]]) / sd[[2]]
  mean[[1]] + sd[[1]] * z
}

# A mean in which each iteration counts as much as its number.
plain_learning <- function(now, iteration) {
  now$sets <- lapply(now$sets, function(own) {
    seen <- (own$a != 0) * own$shares[[1]] / (1 - own$shares[[1]])
    earlier <- sum(seq_len(iteration))
    own$visit_weight <- (earlier * own$visit_weight + (iteration + 1) * seen) /
      (earlier + iteration + 1)
    own
  })
  now
}

# Each locus's four best links to later ones that are near it, and in its window of the panel.
plain_links <- function(set, sets_before, w) {
  m <- ncol(set$x)
  unit <- sqrt(w) * set$x / rep(sqrt(colSums(w * set$x^2)), each = length(w))
  links <- do.call(rbind, lapply(1:31, function(ahead) {
    j <- seq_len(max(m - ahead, 0))
    r <- colSums(unit[, j, drop = FALSE] * unit[, j + ahead, drop = FALSE])
    data.frame(j, k = j + ahead, r, cost = round(2 * log2(pmax(1 - abs(r), 1 / 256))))
  }))
  window <- function(j) (sets_before * m + j - 1) %/% 256
  links <- links[which(abs(links$r) > 0.6 & window(links$j) == window(links$k)), ]
  links <- links[order(links$j, links$cost, links$k), ]
  links[data.table::rowid(links$j) <= 4, ]
}

# Eight tables of pairs `j` and `k`, with their correlation `r`.
plain_pairings <- function(set, sets_before, w) {
  links <- plain_links(set, sets_before, w)
  pairings <- vector("list", 8)
  for (number in seq_along(pairings)) {
    is_free <- rep(TRUE, ncol(set$x))
    is_used <- logical(nrow(links))
    for (row in order(links$cost, links$j, links$k)) {
      pair <- c(links$j[[row]], links$k[[row]])
      is_used[[row]] <- all(is_free[pair])
      if (is_used[[row]]) is_free[pair] <- FALSE
    }
    links$cost[is_used] <- links$cost[is_used] + 3
    pairings[[number]] <- links[is_used, ]
  }
  pairings
}

plain_swaps <- function(now, case, stream, number) {
  for (k in which(vapply(now$sets, function(own) own$shares[[1]] >= 0.75, TRUE))) {
    set <- case$sets[[k]]
    pairs <- case$schedule$pairings[[k]][[number]]
    u <- stream("swap", set$first_locus + pairs$j - 1)$uniform()
    for (row in seq_len(nrow(pairs))) {
      pair <- c(pairs$j[[row]], pairs$k[[row]])
      old <- now$sets[[k]]$a[pair]
      exchanged <- sign(pairs$r[[row]]) * rev(old)
      e <- now$e - c(set$x[, pair] %*% (exchanged - old))
      log_ratio <- sum(case$w * (now$e^2 - e^2)) / (2 * now$residual)
      if (u[[row]] >= stats::plogis(log_ratio)) next
      now$sets[[k]]$a[pair] <- exchanged
      now$e <- e
    }
  }
  now
}

estimated_sets <- function(case) {
  which(vapply(case$sets, function(set) is.null(set$prior$shares), TRUE))
}

# The other shares keep their proportions, and the scale keeps the average variance.
with_prob_zero <- function(own, prob_zero) {
  own$scale <- own$scale * (1 - own$shares[[1]]) / (1 - prob_zero)
  own$shares <- c(prob_zero, (1 - prob_zero) * prop.table(own$shares[-1]))
  own
}

# Under a flat Dirichlet prior, prob_zero is beta.
plain_log_prior <- function(own) {
  stats::dbeta(own$shares[[1]], 1, length(own$shares) - 1, log = TRUE)
}

# All sets jump at once, in the log odds.
plain_joint_jump <- function(now, case, stream, backward) {
  proposal <- now
  log_prior <- function(own) plain_log_prior(own) + log(own$shares[[1]] * (1 - own$shares[[1]]))
  log_prior_ratio <- 0
  for (k in estimated_sets(case)) {
    own <- now$sets[[k]]
    side <- 2 * stream("joint_move", k - 1)$uniform() - 1
    least <- min(1, 10 / sqrt(sum(colSums(case$sets[[k]]$x^2) > 0)))
    step <- sign(side) * least^(1 - abs(side)) * 2^abs(side)
    proposal$sets[[k]] <- with_prob_zero(own, stats::plogis(stats::qlogis(own$shares[[1]]) - step))
    log_prior_ratio <- log_prior_ratio + log_prior(proposal$sets[[k]]) - log_prior(own)
  }
  proposal <- plain_sweep(proposal, now, case, stream, backward)
  u <- stream("joint_move", length(case$sets))$uniform()
  if (log(u) < proposal$log_ratio + log_prior_ratio) proposal else now
}

plain_renewed_walk <- function(walk, set, individuals, random) {
  if (random$uniform() >= 0.02 && !is.null(walk)) {
    return(walk)
  }
  size <- min(individuals, sum(colSums(set$x^2) > 0))
  list(
    direction = sign(random$uniform() - 0.5), reserve = -log(random$uniform()),
    step = walk$step %||% min(0.5, 8 / sqrt(size))
  )
}

# One set takes a step of its walk, in the log of 1 - prob_zero.
plain_joint_step <- function(now, case, stream, iteration, backward) {
  schedule <- case$schedule
  turn <- iteration %/% schedule$joint_interval %% length(case$sets) + 1
  k <- c(intersect(turn, estimated_sets(case)), estimated_sets(case))[[1]]
  own <- now$sets[[k]]
  random <- stream("joint_move", k - 1)
  walk <- plain_renewed_walk(own$walk, case$sets[[k]], case$individuals, random)
  prob_zero <- 1 - (1 - own$shares[[1]]) * exp(walk$direction * walk$step)
  proposal <- now
  if (prob_zero > 0) proposal$sets[[k]] <- with_prob_zero(own, prob_zero)
  proposal <- plain_sweep(proposal, now, case, stream, backward, relaxes = TRUE)
  log_prior <- function(x) plain_log_prior(x) + log(1 - x$shares[[1]])
  log_ratio <- proposal$log_ratio + log_prior(proposal$sets[[k]]) - log_prior(own)
  if (prob_zero <= 0) log_ratio <- -Inf
  is_accepted <- walk$reserve + log_ratio > 0
  if (is_accepted) walk$reserve <- walk$reserve + log_ratio else walk$direction <- -walk$direction
  if (iteration < schedule$burn_in) {
    walk$step <- min(0.5, walk$step * exp((min(1, exp(log_ratio)) - 0.6) / 10))
  }
  if (is_accepted || prob_zero <= 0) now <- proposal
  now$sets[[k]]$walk <- walk
  now
}
