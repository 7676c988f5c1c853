# Reads a run's traces and running moments, through its model's table of positions.

# The name under which the core lists the breeding values (src/core/bayes/terms/kinds.h).
breeding_term <- "(breeding values)"

# A matrix of draws by chains for each of the `count` variables in `trace`.
split_traces <- function(trace, count, chains) {
  trace <- matrix(trace, count)
  lapply(seq_len(count), function(k) matrix(trace[k, ], ncol = chains, byrow = TRUE))
}

draws_by_position <- function(run, model, chains) {
  split_traces(run$parameters, model$positions$parameter_count, chains)
}

# The report_model() of a run, whose values are matrices of draws by chains.
report_run <- function(run, model, chains) {
  draws <- draws_by_position(run, model, chains)
  genetic <- draws[[positions_of(model$positions$parameters, breeding_term, "variance")]] *
    model$scale^2
  report <- report_model(model, draws, list(reported("genetic", "genetic_variance", genetic)))
  weight <- weight_in_record(report, model$typical_weight)
  total <- Reduce(`+`, Map(`*`, report$value[weight > 0], weight[weight > 0]))
  add_reported(report, list(reported("h2", "heritability", genetic / total)))
}

# The run's `traces` and the `role` of each, with all that diagnose_chains() gives.
diagnose_run <- function(run, model, panel, settings) {
  reporter <- if (is_mixed_model(model)) report_mixed_run else report_run
  report <- reporter(run, model, settings$chains)
  values <- split_traces(run$values, length(panel$traced), settings$chains)
  own <- list(traces = report$value, role = report$role, trait = report[["trait"]])
  c(own, diagnose_chains(report, values))
}

# The values of one trace at a run's stored draws, in their order.
at_stored_draws <- function(trace, run) {
  c(t(trace[seq(run$draw_stride, nrow(trace), run$draw_stride), , drop = FALSE]))
}

# What one term has of an array that the chains save, with a column for each chain.
saved_array <- function(run, model, name, array) {
  rows <- positions_of(model$positions$arrays, name, array)
  matrix(run$chains[[array]], ncol = length(run$numbers))[rows, , drop = FALSE]
}

# The `mean` and `variance` over all chains of one term's running moments, in the engine's units.
pool_moments <- function(run, model, settings, name, array) {
  draws <- kept_draws(run$done, settings)
  means <- saved_array(run, model, name, paste0(array, "_mean"))
  mean <- rowMeans(means)
  squares <- saved_array(run, model, name, paste0(array, "_squares")) + draws * (means - mean)^2
  list(mean = mean, variance = rowSums(squares) / (settings$chains * draws - 1))
}
