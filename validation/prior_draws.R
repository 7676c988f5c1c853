# Draws parameters and records from the model as the help pages state it, for calibration.R.

draw_variance <- function(mean, df, count = 1) {
  if (df == Inf) rep(mean, count) else mean * (df - 2) / stats::rchisq(count, df)
}

# The `effects` of the centred columns `x`, and the prior's `parameters` as a fit names them.
draw_effects <- function(prior, x, prefix = "") {
  shares <- prior$shares %||% prop.table(stats::rexp(length(prior$classes)))
  mean <- prior$genetic_variance
  shape <- if (prior$own_variances) 1.1 else 0.5
  if (prior$estimate_scale) mean <- stats::rgamma(1, shape, shape / mean)
  genetic <- draw_variance(mean, if (prior$own_variances) Inf else prior$df)
  marker <- genetic / sum(colMeans(x^2)) / (1 - shares[[1]])
  by_class <- marker * prior$classes / stats::weighted.mean(prior$classes[-1], shares[-1])
  variance <- by_class[sample.int(length(shares), ncol(x), TRUE, shares)]
  if (prior$own_variances) variance <- variance * draw_variance(1, prior$df, ncol(x))
  parameters <- as.list(c(marker, shares))
  names(parameters) <- paste0(prefix, c("marker", "prob_zero", paste0("share_", prior$classes[-1])))
  list(effects = stats::rnorm(ncol(x), sd = sqrt(variance)), parameters = parameters)
}

# Each individual's genetic `value`, with the `effects` and `parameters` behind it.
draw_genetics <- function(case, trial) {
  additive <- draw_effects(case$prior, trial$x)
  value <- c(trial$x %*% additive$effects)
  if (is.null(case$dominance)) {
    additive$parameters$genetic <- mean(value^2)
    return(c(additive, list(value = value)))
  }
  dominance <- draw_effects(case$dominance, trial$h, "dominance_")
  # Its prior is flat. This range is so much wider than any posterior that its ends do not show.
  direction <- if (isTRUE(case$directional)) stats::runif(1, -100, 100) else 0
  d <- dominance$effects + direction
  value <- value + c(trial$h %*% d)
  gebv <- c(trial$x %*% (additive$effects + trial$tilt * d))
  list(value = value, effects = c(additive$effects, d), parameters = c(
    additive$parameters, dominance$parameters,
    list(genetic = mean(gebv^2), dominance = mean((value - gebv)^2), mean_dominance = direction)
  ))
}

# Fixed effects have a flat prior, so any values will do for them in a continuous trait.
draw_continuous <- function(case, trial) {
  truth <- draw_genetics(case, trial)
  data <- trial$data
  pen <- draw_variance(case$random$variance, case$random$df)
  residual <- draw_variance(case$residual$variance, case$residual$df)
  truth$parameters[c("pen", "residual")] <- list(pen, residual)
  truth$y <- 5 + (if (is.null(case$classes)) 2 * data$age else 0) + truth$value[trial$rows] +
    stats::rnorm(max(data$pen), sd = sqrt(pen))[data$pen] +
    stats::rnorm(nrow(data), sd = sqrt(residual / data$w))
  truth
}

# The intercept and the thresholds put flat priors on where the liabilities are cut. Only records
# with every class can be fitted, so all cuts are within the liabilities' range, and a draw is kept
# with a chance in step with the room that it has for them. `draw()` gives continuous records `y`,
# whose first trait is cut if there are `classes`.
draw_in_classes <- function(draw, classes) {
  cuts <- (classes %||% 1) - 1
  repeat {
    truth <- draw()
    if (cuts == 0) {
      return(truth)
    }
    first <- seq_len(NROW(truth$y))
    limits <- range(truth$y[first], na.rm = TRUE)
    at <- sort(stats::runif(cuts, limits[[1]], limits[[2]]))
    truth$y[first] <- findInterval(truth$y[first], at)
    if (stats::runif(1) < (diff(limits) / 13)^cuts && all(0:cuts %in% truth$y[first])) break
  }
  c(truth, list(cuts = at[-1] - at[[1]]))
}

draw_records <- function(case, trial) {
  truth <- draw_in_classes(function() draw_continuous(case, trial), case$classes)
  if (is.null(case$classes)) {
    return(truth)
  }
  upper <- seq_len(case$classes - 1)
  truth$parameters[paste0("threshold ", upper - 1, "|", upper)] <- as.list(c(0, truth$cuts))
  truth$y <- ordered(c(truth$y))
  truth
}
