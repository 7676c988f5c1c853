# What the sampler needs to know of one trait. `engine` is the BayesModel of src/core/bayes_model.h,
# with positions counted from zero. The engine works on records less their least-squares fixed
# effects, divided by `scale`, and on weights divided by `mean_weight`, so that its single-precision
# parts never meet the trait's own units.
bayes_model <- function(records, genotypes, priors, threads, call = caller_env()) {
  mean_weight <- mean(records$weight)
  weight <- records$weight / mean_weight
  fixed <- fixed_design(records, weight, call)
  priors <- fill_default_priors(priors, fixed$variance, mean_weight)
  recorded <- unique(records$individual)
  markers <- summarise_markers(genotypes, recorded, threads)
  check_markers_vary(markers, length(recorded), call)
  rows <- c(recorded, setdiff(seq_len(nrow(genotypes)), recorded))

  in_units <- function(variance, df) list(variance = variance / fixed$variance, df = df)
  term <- function(factor, prior = variance_prior(1)) {
    c(level = list(as.integer(factor) - 1L), levels = nlevels(factor), do.call(in_units, prior))
  }
  engine <- list(
    label = records$trait, rows = rows - 1L, recorded = length(recorded),
    marker_mean = markers$mean, marker_varies = markers$variance > 0,
    response = fixed$residual / sqrt(fixed$variance), weight = weight,
    record_slot = match(records$individual, rows) - 1L,
    basis = fixed$basis, to_fixed_effects = t(fixed$to_effects),
    has_flat_term = !is.null(fixed$flat),
    terms = c(
      if (!is.null(fixed$flat)) list(term(fixed$flat)),
      Map(term, records$groups, priors$random)
    ),
    residual_prior = in_units(priors$residual$variance / mean_weight, priors$residual$df),
    marker_prior = c(
      in_units(priors$markers$genetic_variance / sum(markers$variance), priors$markers$df),
      list(markers = sum(markers$variance > 0), prob_zero = priors$markers$prob_zero)
    ),
    traced_slots = round(seq(0, length(rows) - 1, length.out = min(100, length(rows))))
  )
  list(
    engine = engine, scale = sqrt(fixed$variance), mean_weight = mean_weight, priors = priors,
    fixed = fixed[c("names", "position", "estimate")], markers = markers, rows = rows
  )
}

check_markers_vary <- function(markers, individuals, call) {
  if (!any(markers$variance > 0)) {
    abort_cubreed("genotypes", c(
      "No marker varies among the {counted(individuals, 'individual')} with records.",
      i = "Check that the genotypes are not all missing or all the same, and that the IDs match."
    ), call = call)
  }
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
  choose_backend(device, engine_bytes, state + 8 * traces + draws, remedy, call)
}
