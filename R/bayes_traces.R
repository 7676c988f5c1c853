# Reads a run's traces, which are in the engine's order (src/core/bayes/bayes_chain.h) and units.

# A matrix of draws by chains for each of the `count` variables in `trace`.
split_traces <- function(trace, count, chains) {
  trace <- matrix(trace, count)
  lapply(seq_len(count), function(k) matrix(trace[k, ], ncol = chains, byrow = TRUE))
}

# Named, and in the trait's units.
parameter_traces <- function(run, model, chains) {
  priors <- model$priors
  sets <- priors[names(model$sets)]
  sizes <- c(
    own = 4, vapply(sets, function(prior) 1 + length(prior$classes), 0),
    random = length(priors$random), thresholds = length(model$engine$categories$start)
  )
  part <- factor(rep(names(sizes), sizes), names(sizes))
  raw <- split(split_traces(run$parameters, sum(sizes), chains), part)
  unit <- model$scale^2
  has_dominance <- !is.null(priors$dominance)
  variances <- c(
    list(genetic = raw$own[[2]] * unit),
    if (has_dominance) list(dominance = raw$own[[3]] * unit),
    list(residual = raw$own[[1]] * unit * model$mean_weight),
    rlang::set_names(lapply(raw$random, `*`, unit), names(priors$random))
  )
  thresholds <- lapply(raw$thresholds, `*`, model$scale)
  names(thresholds) <- if (length(thresholds) > 0) threshold_names(model$classes)[-1]
  c(
    variances, list(h2 = heritability(variances, model$typical_weight)),
    prior_traces(raw$markers, priors$markers, unit, ""),
    if (has_dominance) prior_traces(raw$dominance, priors$dominance, unit, "dominance_"),
    if (has_dominance) list(mean_dominance = raw$own[[4]] * model$scale), thresholds
  )
}

# Of a record with this `weight`, from a list of all the variances.
heritability <- function(variances, weight) {
  variances$residual <- variances$residual / weight
  variances$genetic / Reduce(`+`, variances)
}

# `raw` is a MarkerPrior's scale, and then its shares.
prior_traces <- function(raw, prior, unit, prefix) {
  shares <- raw[-(1:2)]
  mean_ratio <- Reduce(`+`, Map(`*`, shares, prior$classes[-1] / max(prior$classes)))
  traces <- list(marker = raw[[1]] * unit * (mean_ratio / Reduce(`+`, shares)))
  if (is.null(prior$shares)) {
    traces$prob_zero <- raw[[2]]
    if (length(shares) > 1) traces[paste0("share_", prior$classes[-1])] <- shares
  }
  rlang::set_names(traces, paste0(prefix, names(traces)))
}

# The run's `traces`, with all that diagnose_chains() gives.
diagnose_run <- function(run, model, layout, settings) {
  traces <- parameter_traces(run, model, settings$chains)
  values <- split_traces(run$values, length(layout$traced_slots), settings$chains)
  c(list(traces = traces), diagnose_chains(traces, values))
}

# The values of one trace at a run's stored draws, in their order.
at_stored_draws <- function(trace, run) {
  c(t(trace[seq(run$draw_stride, nrow(trace), run$draw_stride), , drop = FALSE]))
}

# The `mean` and `variance` over all chains of one of a run's tallies, in the engine's units.
pool_moments <- function(run, name, settings) {
  draws <- kept_draws(run$done, settings)
  means <- matrix(run$chains[[paste0(name, "_mean")]], ncol = settings$chains)
  mean <- rowMeans(means)
  squares <- run$chains[[paste0(name, "_squares")]] + draws * (means - mean)^2
  list(mean = mean, variance = rowSums(squares) / (settings$chains * draws - 1))
}
