# A record_model() with all that the sampler needs besides. Its `engine` becomes the
# BayesModel of src/core/bayes_model.h.
bayes_model <- function(records, genotypes, priors, threads, call = caller_env()) {
  model <- record_model(records, call)
  priors <- fill_default_priors(priors, model$scale^2, model$mean_weight)
  recorded <- unique(records$individual)
  markers <- summarise_markers(genotypes, recorded, threads)
  check_markers_vary(markers, length(recorded), call)
  rows <- c(recorded, setdiff(seq_len(nrow(genotypes)), recorded))

  in_units <- function(prior, variance = prior$variance) {
    list(variance = variance / model$scale^2, df = prior$df)
  }
  unused <- if (model$engine$has_flat_term) list(variance_prior(1))
  model$engine <- c(model$engine, list(
    label = records$trait, rows = rows - 1L, recorded = length(recorded),
    marker_mean = markers$mean, marker_varies = markers$variance > 0,
    record_slot = match(records$individual, rows) - 1L,
    to_fixed_effects = t(model$fixed$to_effects),
    term_priors = lapply(c(unused, priors$random), in_units),
    residual_prior = in_units(priors$residual, priors$residual$variance / model$mean_weight),
    marker_prior = c(
      in_units(priors$markers, priors$markers$genetic_variance / sum(markers$variance)),
      list(markers = sum(markers$variance > 0), prob_zero = priors$markers$prob_zero)
    ),
    traced_slots = round(seq(0, length(rows) - 1, length.out = min(100, length(rows))))
  ))
  c(model, list(priors = priors, markers = markers, rows = rows))
}

# Picks the back end, or refuses a fit that there is no room for.
choose_bayes_backend <- function(device, model, genotypes, settings, call = caller_env()) {
  engine <- model$engine
  chains <- settings$chains
  records <- length(engine$response)
  kept <- (settings$longest - settings$burn_in) %/% settings$thin
  levels <- sum(vapply(engine$terms, `[[`, 0, "levels"))
  traces <- 8 * chains * (kept * (4 + length(engine$terms)) + 100 * min(kept, 1000))
  tallies <- 24 * chains * (sum(dim(genotypes)) + levels)
  state <- 8 * (length(engine$basis) + records * (3 + length(engine$terms) + 2 * chains))
  missing_calls <- prod(dim(genotypes)) * (1 - mean(model$markers$called) / engine$recorded)
  state <- state + 1.5 * tallies + 6e4 * chains
  engine_bytes <- function(backend) {
    cpp_sweep_bytes(backend, genotypes, missing_calls, chains) + state
  }
  included <- 1 - (engine$marker_prior$prob_zero %||% 0)
  draws <- min(kept * chains, max(1000, chains)) * ncol(genotypes) * (1 / 8 + 4 * included)
  remedy <- "Use fewer {.arg chains}, individuals or markers, or a larger {.arg thin}."
  need <- list(engine = engine_bytes, host = state + 8 * traces + draws, remedy = remedy)
  choose_backend(device, need, call)
}
