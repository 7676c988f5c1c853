# What both kinds of fit have in common.

fit_format <- 1L

# `tables` are those of the accessors. `predictor` has the `map`, `ploidy`, `mean` and `effect` of
# the markers, and the `effect_variance` that each has beforehand. `training` is for strip_fit() to
# drop.
new_fit <- function(class, formula, records, tables, settings, predictor, training, ...) {
  # The formula's environment could hold anything, and would be saved with the fit.
  environment(formula) <- globalenv()
  tables$dropped <- records$dropped
  training$records <- data.frame(
    row = records$row, id = tables$breeding_values$id[records$individual],
    response = records$response, weight = records$weight
  )
  structure(class = c(class, "cubreed_fit"), list(
    format = fit_format, formula = formula, trait = records$trait,
    settings = with_provenance(settings),
    tables = lapply(tables, with_trait, records$trait),
    counts = c(records = length(records$row), recorded = length(unique(records$individual))),
    predictor = predictor, training = training, ...
  ))
}

with_trait <- function(table, trait) {
  data.frame(trait = rep(trait, nrow(table)), table, row.names = NULL)
}

value_table <- function(ids, gebv, pev, prior_variance) {
  reliability <- replace(pmax(0, 1 - pev / prior_variance), prior_variance == 0, 0)
  data.frame(id = ids, gebv = gebv, pev = pev, reliability = reliability)
}

# For `genotypes` with the predictor's markers.
project_values <- function(predictor, genotypes, pev, threads) {
  projection <- cpp_project(genotypes, predictor$mean, predictor$effect, threads)
  prior_variance <- predictor$effect_variance * projection$sum_of_squares
  value_table(genotypes$ids, projection$value, pev, prior_variance)
}

# `effect` has each marker's `mean` and `variance`, in the units of `model`.
marker_table <- function(map, frequency, effect, inclusion, model) {
  data.frame(
    map[c("marker", "chromosome", "position", "allele")],
    frequency = frequency, effect = effect$mean * model$scale,
    sd = sqrt(effect$variance) * model$scale, inclusion = inclusion
  )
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
