# A split plot: `water` is applied to whole plots within blocks, and `variety` to their parts. The
# `lost` plots are drawn at random.
split_plot <- function(blocks = 4, lost = 0, seed = 1) {
  withr::with_seed(seed, {
    plots <- expand.grid(
      variety = c("a", "b", "c", "d"), water = c("dry", "mid", "wet"), block = factor(1:blocks)
    )
    count <- nrow(plots)
    plots$whole <- interaction(plots$block, plots$water)
    plots$stand <- stats::runif(count, 5, 15)
    plots$w <- stats::runif(count, 1, 3)
    plots$y <- 30 + 2 * stats::rnorm(blocks)[plots$block] +
      2 * stats::rnorm(3 * blocks)[plots$whole] + stats::rnorm(count)
    plots[sort(sample(count, count - lost)), ]
  })
}

# lme4's fit, at a tighter tolerance than its default.
lmer_fit <- function(formula, data, ...) {
  control <- lme4::lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10))
  suppressMessages(rlang::inject(lme4::lmer(!!formula, !!data, control = !!control, !!!list(...))))
}

# The Wald statistic of the columns `added` to those `before`, for records `y` of covariance `v`.
plain_wald <- function(y, v, before, added) {
  root <- chol(v)
  fits <- lapply(list(before, cbind(before, added)), function(x) {
    stats::lm.fit(backsolve(root, x, transpose = TRUE), backsolve(root, y, transpose = TRUE))
  })
  df <- fits[[2]]$rank - fits[[1]]$rank
  c(df = df, statistic = (sum(fits[[1]]$residuals^2) - sum(fits[[2]]$residuals^2)) / df)
}

# The denominator's degrees of freedom for the effects `tested`, the columns of `x` being of full
# rank. `v` is the records' covariance matrix as a function of the `parameters`.
plain_freedom <- function(y, x, tested, v, parameters) {
  slopes <- function(f) {
    lapply(seq_along(parameters), function(k) {
      step <- 1e-5 * (seq_along(parameters) == k)
      (f(parameters + step) - f(parameters - step)) / 2e-5
    })
  }
  covariance <- function(at) solve(crossprod(x, solve(v(at), x)))
  inverse <- solve(v(parameters))
  p <- inverse - inverse %*% x %*% covariance(parameters) %*% t(x) %*% inverse
  f <- vapply(slopes(v), function(slope) c(slope %*% p %*% y), y)
  own <- function(at) covariance(at)[tested, tested, drop = FALSE]
  changes <- lapply(slopes(own), function(slope) solve(own(parameters), slope))
  as_columns <- function(matrices) do.call(cbind, lapply(matrices, c))
  traces <- crossprod(as_columns(changes), as_columns(lapply(changes, t)))
  2 * length(tested) / sum(traces * solve(crossprod(f, p %*% f) / 2))
}

same_level <- function(x) outer(x, x, `==`) + 0
