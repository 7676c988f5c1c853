# Turns one task's finished run into its trait of a fit (R/fit_object.R), in the trait's own units.
bayes_result <- function(records, model, run, diagnostics, panel, settings) {
  moments <- function(name, array) pool_moments(run, model, settings, name, array)
  genotypes <- panel$population$genotypes
  components <- diagnostics$components
  of_role <- function(roles) components[diagnostics$role %in% roles, ]
  tables <- c(effect_tables(model, moments), list(
    marker_effects = bayes_marker_table(genotypes$map, model, run, moments, settings),
    variance_components = of_role(c(variance_roles, "heritability", "marker_prior"))
  ))
  base <- panel$population$genotype_row[model$base]
  predictor <- with_genetic_variance(
    bayes_predictor(tables$marker_effects, model, run, diagnostics$traces), tables, genotypes, base,
    model$sets$markers, settings$threads
  )
  if (!is.null(records$class)) {
    cuts <- threshold_table(model$terms$thresholds, of_role("threshold"))
    fixed <- fixed_values(records$frame, tables$fixed_effects$estimate)$value + records$offset
    random <- sum(of_role("random_variance")$estimate)
    predictor$liability <- liability_predictor(records, cuts$estimate, fixed, random)
    tables$fixed_effects <- rbind(tables$fixed_effects, cuts)
  }
  slot <- match(seq_along(panel$population$ids), panel$order)
  pev <- moments(breeding_term, "value")$variance[slot] * model$scale^2
  tables$breeding_values <- project_values(predictor, genotypes, pev, settings$threads)
  result <- list(
    tables = tables, predictor = predictor, priors = model$priors, traces = diagnostics$traces,
    diagnostics = diagnostics$monitored, iterations = run$iterations
  )
  result$prior_share <- prior_share(result, mean(pev[model$base]), sum(model$sets$markers$variance))
  result
}

bayes_marker_table <- function(map, model, run, moments, settings) {
  inclusion <- function(set) {
    rowMeans(saved_array(run, model, set, "included")) / kept_draws(run$done, settings)
  }
  table <- function(effect) {
    marker_table(map, model$sets$markers$frequency, effect, inclusion("markers"), model)
  }
  if (is.null(model$terms$dominance)) {
    return(table(moments("markers", "effect")))
  }
  data.frame(
    table(moments("dominance", "substitution")),
    dominance_columns(moments, inclusion("dominance"), model)
  )
}

bayes_predictor <- function(markers, model, run, traces) {
  by_position <- draws_by_position(run, model, length(run$numbers))
  draws <- function(name, kind) by_position[positions_of(model$positions$parameters, name, kind)]
  predictor <- c(set_predictor("markers", model, draws), list(
    effect = markers[["additive"]] %||% markers$effect, draws = run$draws, draw_scale = model$scale,
    genetic = at_stored_draws(traces$genetic, run)
  ))
  if (!is.null(model$terms$dominance)) {
    predictor$dominance <- dominance_predictor(markers, model, run, draws)
  }
  predictor
}
