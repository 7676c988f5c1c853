# Turns the sampler's output into a fit, in the trait's own units.

fit_format <- 1L

new_bayes_fit <- function(formula, records, genotypes, model, settings, draws) {
  traces <- parameter_traces(draws$parameter_trace, model, settings$chains)
  effect <- draws$effect$mean * model$scale
  predictor <- list(
    map = genotypes$map, ploidy = genotypes$ploidy,
    mean = replace(model$markers$mean, !model$engine$marker_varies, NA), effect = effect,
    effect_variance = mean(traces$marker * (1 - (traces$prob_zero %||% prob_zero_of(model)))),
    draws = draws$draws, draw_scale = model$scale
  )
  projection <- cpp_project(genotypes, predictor$mean, effect, settings$threads)
  pev <- draws$value$variance[order(model$rows)] * model$scale^2
  tables <- c(location_tables(draws$location, model, records$groups), list(
    breeding_values = value_table(genotypes$ids, projection, pev, predictor),
    marker_effects = data.frame(
      genotypes$map[c("marker", "chromosome", "position", "allele")],
      frequency = model$markers$frequency, effect = effect,
      sd = sqrt(draws$effect$variance) * model$scale, inclusion = draws$inclusion
    ),
    variance_components = summarise_traces(traces),
    dropped = records$dropped
  ))
  # The formula's environment could hold anything, and would be saved with the fit.
  environment(formula) <- globalenv()
  structure(class = c("cubreed_bayes", "cubreed_fit"), list(
    format = fit_format, formula = formula, priors = model$priors,
    settings = describe_settings(settings), timing = draws$timing,
    tables = lapply(tables, with_trait, records$trait),
    counts = c(records = length(records$row), recorded = model$engine$recorded),
    traces = traces,
    gebv_diagnostics = diagnose_values(draws$value_trace, model, genotypes$ids, settings$chains),
    predictor = predictor, trait = records$trait, genotypes = genotypes,
    records = records_table(records, genotypes$ids)
  ))
}

prob_zero_of <- function(model) {
  model$priors$markers$prob_zero
}

with_trait <- function(table, trait) {
  data.frame(trait = rep(trait, nrow(table)), table, row.names = NULL)
}

describe_settings <- function(settings) {
  on_gpu <- settings$backend == "cuda"
  c(settings, list(
    device = if (on_gpu) "cuda" else "cpu", version = as.character(utils::packageVersion("cubreed"))
  ))
}

records_table <- function(records, ids) {
  data.frame(
    row = records$row, id = ids[records$individual], response = records$response,
    weight = records$weight
  )
}

# A matrix of kept draws by chains for each parameter. The engine's order is that of
# src/core/bayes_state.h.
parameter_traces <- function(trace, model, chains) {
  random <- names(model$priors$random)
  names <- c("genetic", "residual", "marker", "prob_zero", random)
  dim(trace) <- c(length(names), length(trace) / length(names))
  units <- model$scale^2 * replace(rep(1, length(names)), 2, model$mean_weight)
  units[[4]] <- 1
  traces <- lapply(seq_along(names), function(k) matrix(trace[k, ] * units[[k]], ncol = chains))
  names(traces) <- names
  variances <- c("genetic", "residual", random)
  traces$h2 <- traces$genetic / Reduce(`+`, traces[variances])
  traces[c(variances, "h2", "marker", if (is.null(prob_zero_of(model))) "prob_zero")]
}

# `projection` holds each individual's x'a and x'x.
value_table <- function(ids, projection, pev, predictor) {
  prior_variance <- predictor$effect_variance * projection$sum_of_squares
  reliability <- replace(pmax(0, 1 - pev / prior_variance), prior_variance == 0, 0)
  data.frame(id = ids, gebv = projection$value, pev = pev, reliability = reliability)
}

# `location` runs over the fixed effects that are not aliased, then the random terms' levels.
location_tables <- function(location, model, groups) {
  estimate <- location$mean * model$scale
  sd <- sqrt(location$variance) * model$scale
  fixed <- model$fixed
  is_random <- seq_along(estimate) > length(fixed$position)
  at <- match(seq_along(fixed$names), fixed$position)
  levels <- lapply(groups, levels)
  list(
    fixed_effects = data.frame(
      term = as.character(fixed$names), estimate = fixed$estimate[at] + estimate[at], sd = sd[at]
    ),
    random_effects = data.frame(
      term = rep(as.character(names(levels)), lengths(levels)),
      level = as.character(unlist(levels)), estimate = estimate[is_random], sd = sd[is_random]
    )
  )
}
