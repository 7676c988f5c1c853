# Turns one task's finished run into its part of a fit (R/fit_object.R), in the trait's own units.
bayes_part <- function(records, model, run, diagnostics, layout, settings) {
  traces <- diagnostics$traces
  is_variance <- function(term) !grepl("^threshold .*\\||^mean_dominance$", term)
  components <- diagnostics$components
  tables <- c(location_tables(pool_moments(run, "location", settings), model, records$groups), list(
    marker_effects = bayes_marker_table(layout$genotypes$map, model, run, settings),
    variance_components = components[is_variance(components$term), ]
  ))
  recorded <- unique(records$individual)
  predictor <- with_genetic_variance(
    bayes_predictor(tables$marker_effects, model, run, traces), tables, layout$genotypes, recorded,
    model$sets$markers, settings$threads
  )
  if (!is.null(records$class)) {
    drawn <- components[startsWith(components$term, "threshold "), ]
    cuts <- data.frame(
      term = threshold_names(model$classes), estimate = c(0, drawn$estimate), sd = c(0, drawn$sd)
    )
    fixed <- fixed_values(records$frame, tables$fixed_effects$estimate)$value + records$offset
    random <- sum(components$estimate[components$term %in% names(records$groups)])
    predictor$liability <- liability_predictor(records, cuts$estimate, fixed, random)
    tables$fixed_effects <- rbind(tables$fixed_effects, cuts)
  }
  slot <- match(seq_len(nrow(layout$genotypes)) - 1L, layout$rows)
  pev <- pool_moments(run, "value", settings)$variance[slot] * model$scale^2
  tables$breeding_values <- project_values(predictor, layout$genotypes, pev, settings$threads)
  part <- list(
    tables = tables, predictor = predictor, priors = model$priors, traces = traces,
    diagnostics = diagnostics$monitored, iterations = run$iterations
  )
  part$prior_share <- prior_share(part, mean(pev[recorded]), sum(model$sets$markers$variance))
  part
}

bayes_marker_table <- function(map, model, run, settings) {
  effect <- pool_moments(run, "effect", settings)
  draws <- kept_draws(run$done, settings)
  inclusion <- rowMeans(matrix(run$chains$included, ncol = settings$chains)) / draws
  frequency <- model$sets$markers$frequency
  if (is.null(model$sets$dominance)) {
    return(marker_table(map, frequency, effect, inclusion, model))
  }
  first <- seq_len(nrow(map))
  mean <- effect$mean * model$scale
  sd <- sqrt(effect$variance) * model$scale
  substitution <- pool_moments(run, "substitution", settings)
  data.frame(
    marker_table(map, frequency, substitution, inclusion[first], model),
    additive = mean[first], additive_sd = sd[first], dominance = mean[-first],
    dominance_sd = sd[-first], dominance_inclusion = inclusion[-first]
  )
}

bayes_predictor <- function(markers, model, run, traces) {
  set <- function(name, prefix) {
    summary <- model$sets[[name]]
    prob_zero <- model$priors[[name]]$shares[1] %||% traces[[paste0(prefix, "prob_zero")]]
    variance <- mean(traces[[paste0(prefix, "marker")]] * (1 - prob_zero))
    list(
      mean = replace(summary$mean, summary$called == 0, NA),
      effect_variance = variance * (summary$variance > 0)
    )
  }
  predictor <- c(set("markers", ""), list(
    effect = markers[["additive"]] %||% markers$effect, draws = run$draws, draw_scale = model$scale,
    genetic = at_stored_draws(traces$genetic, run)
  ))
  if (!is.null(model$sets$dominance)) {
    predictor$dominance <- c(set("dominance", "dominance_"), list(
      effect = markers$dominance, direction = at_stored_draws(traces$mean_dominance, run),
      direction_square = mean(traces$mean_dominance^2)
    ))
  }
  predictor
}
