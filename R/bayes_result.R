# Turns the sampler's output into a fit, in the trait's own units.
new_bayes_fit <- function(formula, records, genotypes, model, run) {
  prob_zero <- model$priors$markers$prob_zero %||% run$traces$prob_zero
  markers <- marker_table(genotypes$map, model$markers$frequency, run$effect, run$inclusion, model)
  predictor <- list(
    map = genotypes$map, ploidy = genotypes$ploidy,
    mean = replace(model$markers$mean, !model$engine$marker_varies, NA), effect = markers$effect,
    effect_variance = mean(run$traces$marker * (1 - prob_zero)),
    draws = run$draws, draw_scale = model$scale
  )
  pev <- run$value$variance[order(model$rows)] * model$scale^2
  tables <- c(location_tables(run$location, model, records$groups), list(
    breeding_values = project_values(predictor, genotypes, pev, run$settings$threads),
    marker_effects = markers, variance_components = run$diagnostics$components
  ))
  new_fit("cubreed_bayes", formula, records, tables,
    settings = run$settings[names(run$settings) != "longest"], predictor = predictor,
    training = list(genotypes = genotypes), priors = model$priors, traces = run$traces,
    diagnostics = run$diagnostics$monitored, timing = run$timing
  )
}
