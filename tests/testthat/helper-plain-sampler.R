# BayesC by the textbook: one locus at a time, in double precision, in the trait's own units, on a
# dense matrix with a row for each record. It shares only its random numbers with the package.
#
# `case` has `y`, weights `w`, centred `x`, `covariates` (the model matrix less its intercept),
# `groups` (factors), `sum_of_variances` of the markers, and the priors `markers`, `residual` and
# `random`. The result has a list for each iteration.
plain_chain <- function(case, key, chain, iterations) {
  stream <- function(purpose, index) random_stream(key, chain, iteration, purpose, index)
  iteration <- 0
  now <- plain_start(case, stream)
  draws <- vector("list", iterations)
  for (iteration in seq_len(iterations) - 1) {
    now <- plain_fixed_effects(now, case, stream)
    for (k in seq_along(case$groups)) now <- plain_random_term(now, case, stream, k)
    now <- plain_markers(now, case, stream)
    now <- plain_variances(now, case, stream)
    draws[[iteration + 1]] <- now
  }
  draws
}

marker_prior_at <- function(case, prob_zero) {
  mean <- case$markers$genetic_variance / (1 - prob_zero) / case$sum_of_variances
  list(variance = mean, df = case$markers$df)
}

plain_start <- function(case, stream) {
  uniform <- function(index) stream("start", index)$uniform()
  near <- function(prior, index) {
    prior$variance * if (is.finite(prior$df)) 4^(uniform(index) - 0.5) else 1
  }
  prob_zero <- case$markers$prob_zero %||% (1 - 0.5 * 0.1^uniform(3))
  list(
    e = case$y, b = numeric(1 + ncol(case$covariates)), a = numeric(ncol(case$x)),
    u = lapply(case$groups, function(group) numeric(nlevels(group))),
    residual = near(case$residual, 1), marker = near(marker_prior_at(case, prob_zero), 2),
    prob_zero = prob_zero, random = unlist(Map(near, case$random, 3 + seq_along(case$random)))
  )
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

plain_markers <- function(now, case, stream) {
  u <- stream("inclusion", seq_along(now$a) - 1)$uniform()
  z <- stream("effect", seq_along(now$a) - 1)$normal()
  xx <- colSums(case$w * case$x^2)
  a <- now$a
  e <- now$e
  for (j in which(xx > 0)) {
    x <- case$x[, j]
    rhs <- sum(x * case$w * e) + xx[[j]] * a[[j]]
    lhs <- xx[[j]] + now$residual / now$marker
    log_bayes_factor <- (rhs^2 / (now$residual * lhs) - log(now$marker * lhs / now$residual)) / 2
    included <- u[[j]] < stats::plogis(log_bayes_factor - stats::qlogis(now$prob_zero))
    fresh <- if (included) rhs / lhs + z[[j]] * sqrt(now$residual / lhs) else 0
    if (fresh != a[[j]]) e <- e - x * (fresh - a[[j]])
    a[[j]] <- fresh
  }
  now$a <- a
  now$e <- e
  now
}

plain_variances <- function(now, case, stream) {
  draw <- function(prior, effects, index) {
    if (!is.finite(prior$df)) {
      return(prior$variance)
    }
    chi_square <- stream("variance", index)$chi_square(prior$df + length(effects))
    (sum(effects^2) + prior$variance * (prior$df - 2)) / chi_square
  }
  if (is.null(case$markers$prob_zero)) {
    now$prob_zero <- plain_prob_zero(now, case, stream("prob_zero", 0))
  }
  now$marker <- draw(marker_prior_at(case, now$prob_zero), now$a[now$a != 0], 2)
  now$residual <- draw(case$residual, sqrt(case$w) * now$e, 1)
  now$random <- unlist(Map(draw, case$random, now$u, 3 + seq_along(now$u)))
  now
}

# With their variance integrated out, the effects in the model are multivariate t.
plain_prob_zero <- function(now, case, random) {
  a <- now$a[now$a != 0]
  log_density <- function(q) {
    prior <- marker_prior_at(case, 1 - q)
    spread <- prior$variance * (prior$df - 2)
    stats::dbinom(length(a), sum(colSums(case$x^2) > 0), q, log = TRUE) +
      prior$df / 2 * log(spread) - (prior$df + length(a)) / 2 * log(spread + sum(a^2))
  }
  from <- 1 - now$prob_zero
  level <- log_density(from) + log(random$uniform())
  bracket <- c(0, 1)
  repeat {
    q <- bracket[[1]] + diff(bracket) * random$uniform()
    if (log_density(q) > level) {
      return(1 - q)
    }
    bracket[[if (q < from) 1 else 2]] <- q
  }
}
