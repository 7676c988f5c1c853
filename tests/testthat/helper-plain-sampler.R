# The sampler by the textbook: one locus at a time, in double precision, in the trait's own units,
# on dense matrices with a row for each record. It shares only its random numbers with the package.
#
# `case` has `y` (numbers, or an ordered factor), its `offset`, weights `w`, what
# replay_design() gives, `groups` (factors), the `sets` of helper-plain-priors.R, and the priors
# `residual` and `random`, and the `schedule` of plain_schedule(). The result has a list for each
# iteration.
plain_chain <- function(case, key, chain, iterations) {
  stream <- function(purpose, index) random_stream(key, chain, iteration, purpose, index)
  iteration <- 0
  case <- with_stream_positions(case)
  now <- plain_start(case, stream)
  direction <- function() random_stream(c(key[[1]], 0), 0, iteration, "direction", 0)$uniform()
  draws <- vector("list", iterations)
  for (iteration in seq_len(iterations) - 1) {
    if (is.factor(case$y)) {
      now <- plain_liabilities(plain_thresholds(now, case, stream), case, stream)
    }
    now <- plain_fixed_effects(now, case, stream)
    for (k in seq_along(case$groups)) now <- plain_random_term(now, case, stream, k)
    now <- plain_loci(now, case, stream, iteration, backward = direction() >= 0.5)
    now <- plain_rescaling(plain_variances(now, case, stream), case, stream)
    if (iteration < case$schedule$learning) now <- plain_learning(now, iteration)
    draws[[iteration + 1]] <- now
  }
  draws
}

with_stream_positions <- function(case) {
  case$first_random <- 4
  for (k in seq_along(case$sets)) {
    case$sets[[k]]$first_locus <- (k - 1) * ncol(case$sets[[1]]$x)
    case$sets[[k]]$first_parameter <- case$first_random
    case$first_random <- case$first_random + 1 + length(case$sets[[k]]$prior$classes)
  }
  case
}

plain_start <- function(case, stream) {
  near <- function(prior, index) plain_near(prior$variance, prior$df == Inf, stream("start", index))
  now <- list(
    b = numeric(ncol(case$design)),
    sets = lapply(case$sets, plain_set_start, stream, case$schedule$swap_interval > 0),
    u = lapply(case$groups, function(group) numeric(nlevels(group))),
    residual = near(case$residual, 0),
    random = unlist(Map(near, case$random, case$first_random + seq_along(case$random) - 1))
  )
  if (is.factor(case$y)) {
    plain_liability_start(now, case)
  } else {
    c(now, list(e = case$y - case$offset))
  }
}

# Least squares on the classes' normal scores, which are spread as at a heritability of a half.
plain_liability_start <- function(now, case) {
  share <- c(prop.table(table(case$y)))
  z <- stats::qnorm(c(0, utils::head(cumsum(share), -1), 1))
  place <- function(x) unname((x - z[[2]]) * sqrt(2 / mean(case$w)))
  now$liability <- place(-diff(stats::dnorm(z)) / share)[case$y]
  start <- stats::lm.wfit(case$design, now$liability - case$offset, case$w)
  information <- length(case$y) * stats::dnorm(z)^2 * (1 / c(NA, share) + 1 / c(share, NA))
  utils::modifyList(now, list(
    b = unname(start$coefficients), e = unname(start$residuals), cuts = place(z),
    steps = unname(3 / sqrt(information * mean(case$w)))
  ))
}

# The chance of each record's liability being below the cut at either end of its class.
plain_limits <- function(now, case, cuts) {
  below <- function(cut) stats::pnorm(cut, now$liability - now$e, 1 / sqrt(case$w))
  list(low = below(cuts[as.integer(case$y)]), high = below(cuts[as.integer(case$y) + 1]))
}

plain_thresholds <- function(now, case, stream) {
  log_likelihood <- function(cuts) {
    limits <- plain_limits(now, case, cuts)
    sum(log(limits$high - limits$low))
  }
  drawn <- seq_len(nlevels(case$y) - 2) - 1
  for (k in drawn[order(drawn %% 2)]) {
    proposal <- now$cuts
    proposal[[k + 3]] <- proposal[[k + 3]] + now$steps[[k + 3]] * stream("proposal", k)$normal()
    if (is.unsorted(proposal)) next
    log_ratio <- log_likelihood(proposal) - log_likelihood(now$cuts)
    if (log(stream("acceptance", k)$uniform()) < log_ratio) now$cuts <- proposal
  }
  now
}

plain_liabilities <- function(now, case, stream) {
  u <- stream("liability", case$place - 1)$uniform()
  mean <- now$liability - now$e
  limits <- plain_limits(now, case, now$cuts)
  now$e <- stats::qnorm(limits$low + u * (limits$high - limits$low)) / sqrt(case$w)
  now$liability <- mean + now$e
  now
}

# All at once: b = least squares + sigma * R^-1 z, where R'R = W' diag(w) W.
plain_fixed_effects <- function(now, case, stream) {
  design <- case$design[, case$order, drop = FALSE]
  root <- chol(crossprod(design, case$w * design))
  z <- c(stream("level", case$by_level)$normal(), stream("coefficient", case$by_column)$normal())
  rhs <- crossprod(design, case$w * now$e)
  change <- c(backsolve(root, forwardsolve(t(root), rhs) + z * sqrt(now$residual)))
  now$b[case$order] <- now$b[case$order] + change
  now$e <- now$e - c(design %*% change)
  now
}

plain_random_term <- function(now, case, stream, k) {
  level <- as.integer(case$groups[[k]])
  before <- case$absorbed + sum(lengths(now$u[seq_len(k - 1)]))
  e <- now$e + now$u[[k]][level]
  lhs <- c(rowsum(case$w, level)) + now$residual / now$random[[k]]
  z <- stream("level", before + seq_along(lhs) - 1)$normal()
  u <- c(rowsum(case$w * e, level)) / lhs + z * sqrt(now$residual / lhs)
  now$e <- e - u[level]
  shift <- stream("shift", k)$normal() * sqrt(now$random[[k]] / length(u)) - mean(u)
  now$u[[k]] <- u + shift
  now$b[seq_len(case$absorbed)] <- now$b[seq_len(case$absorbed)] - shift
  now
}

# Visits every locus under the scales and shares of `now`, where its variance is drawn under those
# of `before`. `log_ratio` sums how much likelier the first make the data at each locus's turn.
# A sparse sweep has the `visits` of plain_visits().
plain_sweep <- function(now, before, case, stream, backward = FALSE, visits = NULL,
                        relaxes = FALSE) {
  in_order <- if (backward) rev else identity
  now$log_ratio <- 0
  for (k in in_order(seq_along(case$sets))) {
    now <- plain_markers(now, before$sets[[k]], case, stream, k, in_order, visits[[k]], relaxes)
  }
  now
}

plain_markers <- function(now, before, case, stream, k, in_order, visits, relaxes) {
  set <- case$sets[[k]]
  own <- now$sets[[k]]
  a <- own$a
  e <- now$e
  u <- stream("inclusion", set$first_locus + seq_along(a) - 1)$uniform()
  z <- stream("effect", set$first_locus + seq_along(a) - 1)$normal()
  drawn <- plain_locus_variances(before, set, seq_along(a), stream, "locus_variance")
  prob_zero <- c(own$shares[[1]], before$shares[[1]])
  xx <- colSums(case$w * set$x^2)
  for (j in in_order(which(xx > 0 & (visits$is_visited %||% TRUE)))) {
    x <- set$x[, j]
    rhs <- sum(x * case$w * e) + xx[[j]] * a[[j]]
    variance <- drawn[[j]] * c(own$scale / before$scale, 1)
    lhs <- xx[[j]] + now$residual / variance
    log_bayes_factor <- (rhs^2 / (now$residual * lhs) - log(variance * lhs / now$residual)) / 2
    log_odds <- log_bayes_factor - stats::qlogis(prob_zero)
    log_evidence <- log_bayes_factor + log1p(-prob_zero) - stats::plogis(log_odds, log.p = TRUE)
    now$log_ratio <- now$log_ratio - diff(log_evidence)
    included <- u[[j]] < plain_chance_in(log_odds[[1]], a[[j]] != 0, visits$chance[[j]] %||% 1)
    fresh <- included * plain_effect(rhs / lhs, sqrt(now$residual / lhs), z[[j]], relaxes * a[[j]])
    if (fresh != a[[j]]) e <- e - x * (fresh - a[[j]])
    a[[j]] <- fresh
  }
  now$sets[[k]]$a <- a
  now$e <- e
  now
}

plain_rescaling <- function(now, case, stream) {
  values <- c(Reduce(`+`, Map(function(set, own) set$x %*% own$a, case$sets, now$sets)))
  if (all(values == 0) || any(vapply(case$sets, plain_scale_is_fixed, TRUE))) {
    return(now)
  }
  random <- stream("rescaling", 0)
  squares <- sum(case$w * values^2)
  gap <- sum(case$w * values * now$e) / squares
  noise <- random$normal() * sqrt(now$residual / squares)
  is_relaxed <- case$schedule$swap_interval > 0
  factor <- 1 + gap + if (is_relaxed) 0.9 * gap + sqrt(1 - 0.9^2) * noise else noise
  proposal <- now
  proposal$e <- now$e - (factor - 1) * values
  proposal$sets <- lapply(now$sets, function(own) {
    utils::modifyList(own, list(a = own$a * factor, scale = own$scale * factor^2))
  })
  log_prior <- function(x) sum(unlist(Map(plain_log_scale_density, x$sets, case$sets)))
  # The priors are densities in the log of the factor, and the proposal is one in the factor.
  log_ratio <- if (factor > 0) log_prior(proposal) - log_prior(now) - log(factor) else -Inf
  if (log(random$uniform()) < log_ratio) proposal else now
}

plain_variances <- function(now, case, stream) {
  draw <- function(prior, effects, index) plain_variance(prior, effects, stream("parameter", index))
  now$sets <- Map(plain_set_parameters, now$sets, case$sets, MoreArgs = list(stream = stream))
  now$residual <- draw(case$residual, sqrt(case$w) * now$e, 0)
  now$random <- unlist(Map(draw, case$random, now$u, case$first_random + seq_along(now$u) - 1))
  now
}
