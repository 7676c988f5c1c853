# Turns the sampler's output into a fit, in the trait's own units.

fit_format <- 1L

new_bayes_fit <- function(formula, records, genotypes, model, run) {
  traces <- run$traces
  settings <- run$settings
  prob_zero <- model$priors$markers$prob_zero %||% traces$prob_zero
  effect <- run$effect$mean * model$scale
  predictor <- list(
    map = genotypes$map, ploidy = genotypes$ploidy,
    mean = replace(model$markers$mean, !model$engine$marker_varies, NA), effect = effect,
    effect_variance = mean(traces$marker * (1 - prob_zero)),
    draws = run$draws, draw_scale = model$scale
  )
  projection <- cpp_project(genotypes, predictor$mean, effect, settings$threads)
  pev <- run$value$variance[order(model$rows)] * model$scale^2
  tables <- c(location_tables(run$location, model, records$groups), list(
    breeding_values = value_table(genotypes$ids, projection, pev, predictor),
    marker_effects = data.frame(
      genotypes$map[c("marker", "chromosome", "position", "allele")],
      frequency = model$markers$frequency, effect = effect,
      sd = sqrt(run$effect$variance) * model$scale, inclusion = run$inclusion
    ),
    variance_components = run$diagnostics$components,
    dropped = records$dropped
  ))
  # The formula's environment could hold anything, and would be saved with the fit.
  environment(formula) <- globalenv()
  structure(class = c("cubreed_bayes", "cubreed_fit"), list(
    format = fit_format, formula = formula, priors = model$priors,
    settings = describe_settings(settings), timing = run$timing,
    tables = lapply(tables, with_trait, records$trait),
    counts = c(records = length(records$row), recorded = model$engine$recorded),
    traces = traces, diagnostics = run$diagnostics$monitored,
    predictor = predictor, trait = records$trait, genotypes = genotypes,
    records = records_table(records, genotypes$ids)
  ))
}

with_trait <- function(table, trait) {
  data.frame(trait = rep(trait, nrow(table)), table, row.names = NULL)
}

describe_settings <- function(settings) {
  c(settings[c("iterations", "burn_in", "thin", "chains", "seed", "threads", "backend")], list(
    device = if (settings$backend == "cuda") "cuda" else "cpu",
    version = as.character(utils::packageVersion("cubreed"))
  ))
}

records_table <- function(records, ids) {
  data.frame(
    row = records$row, id = ids[records$individual], response = records$response,
    weight = records$weight
  )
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
