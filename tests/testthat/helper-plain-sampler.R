# The sampler by the textbook: one locus at a time, in double precision, in the trait's own units,
# on dense matrices with a row for each record. It shares only its random numbers with the package.
#
# `case` has `y` (numbers, or an ordered factor), its `offset`, weights `w`, `covariates` (the model
# matrix less its intercept), `groups` (factors), the `sets` of helper-plain-priors.R, and the
# priors `residual` and `random`. The result has a list for each iteration.
plain_chain <- function(case, key, chain, iterations) {
  stream <- function(purpose, index) random_stream(key, chain, iteration, purpose, index)
  iteration <- 0
  case <- with_stream_positions(case)
  now <- plain_start(case, stream)
  draws <- vector("list", iterations)
  for (iteration in seq_len(iterations) - 1) {
    if (is.factor(case$y)) {
      now <- plain_liabilities(plain_thresholds(now, case, stream), case, stream)
    }
    now <- plain_fixed_effects(now, case, stream)
    for (k in seq_along(case$groups)) now <- plain_random_term(now, case, stream, k)
    for (k in seq_along(case$sets)) now <- plain_markers(now, case, stream, k)
    now <- plain_variances(now, case, stream)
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
    b = numeric(1 + ncol(case$covariates)), sets = lapply(case$sets, plain_set_start, stream),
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
  start <- stats::lm.wfit(cbind(1, case$covariates), now$liability - case$offset, case$w)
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
  log_likelihood <- function(cuts) with(plain_limits(now, case, cuts), sum(log(high - low)))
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
  now$e <- with(
    plain_limits(now, case, now$cuts), stats::qnorm(low + u * (high - low))
  ) / sqrt(case$w)
  now$liability <- mean + now$e
  now
}

# All at once: b = least squares + sigma * R^-1 z, where R'R = W' diag(w) W.
plain_fixed_effects <- function(now, case, stream) {
  design <- cbind(1, case$covariates)
  root <- chol(crossprod(design, case$w * design))
  z <- c(stream("level", 0)$normal(), stream("coefficient", seq_along(now$b[-1]) - 1)$normal())
  rhs <- crossprod(design, case$w * now$e)
  change <- c(backsolve(root, forwardsolve(t(root), rhs) + z * sqrt(now$residual)))
  now$b <- now$b + change
  now$e <- now$e - c(design %*% change)
  now
}

plain_random_term <- function(now, case, stream, k) {
  level <- as.integer(case$groups[[k]])
  before <- 1 + sum(lengths(now$u[seq_len(k - 1)]))
  e <- now$e + now$u[[k]][level]
  lhs <- c(rowsum(case$w, level)) + now$residual / now$random[[k]]
  z <- stream("level", before + seq_along(lhs) - 1)$normal()
  u <- c(rowsum(case$w * e, level)) / lhs + z * sqrt(now$residual / lhs)
  now$e <- e - u[level]
  shift <- stream("shift", k)$normal() * sqrt(now$random[[k]] / length(u)) - mean(u)
  now$u[[k]] <- u + shift
  now$b[[1]] <- now$b[[1]] - shift
  now
}

plain_markers <- function(now, case, stream, k) {
  set <- case$sets[[k]]
  own <- now$sets[[k]]
  a <- own$a
  e <- now$e
  u <- stream("inclusion", set$first_locus + seq_along(a) - 1)$uniform()
  z <- stream("effect", set$first_locus + seq_along(a) - 1)$normal()
  variance <- plain_locus_variances(own, set, seq_along(a), stream, "locus_variance")
  xx <- colSums(case$w * set$x^2)
  for (j in which(xx > 0)) {
    x <- set$x[, j]
    rhs <- sum(x * case$w * e) + xx[[j]] * a[[j]]
    lhs <- xx[[j]] + now$residual / variance[[j]]
    log_bayes_factor <- (rhs^2 / (now$residual * lhs) - log(variance[[j]] * lhs / now$residual)) / 2
    included <- u[[j]] < stats::plogis(log_bayes_factor - stats::qlogis(own$shares[[1]]))
    fresh <- if (included) rhs / lhs + z[[j]] * sqrt(now$residual / lhs) else 0
    if (fresh != a[[j]]) e <- e - x * (fresh - a[[j]])
    a[[j]] <- fresh
  }
  now$sets[[k]]$a <- a
  now$e <- e
  now
}

plain_variances <- function(now, case, stream) {
  draw <- function(prior, effects, index) plain_variance(prior, effects, stream("parameter", index))
  now$sets <- Map(plain_set_parameters, now$sets, case$sets, MoreArgs = list(stream = stream))
  now$residual <- draw(case$residual, sqrt(case$w) * now$e, 0)
  now$random <- unlist(Map(draw, case$random, now$u, case$first_random + seq_along(now$u) - 1))
  now
}
