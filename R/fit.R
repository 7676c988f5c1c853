# What both kinds of fit have in common.

# `parts` has an element for each trait, which becomes `fit$traits`, less its `tables`: those of the
# accessors, which are stacked. A part's `predictor` has, by marker, the `mean` count, the additive
# `effect`, and the `effect_variance` that it has beforehand; with dominance it has the same again
# for the heterozygote indicator. `training` is for strip_fit() to drop, and has the `records` by
# trait, the `call`, and any `genotypes`.
new_fit <- function(class, formula, parts, settings, training, timing) {
  # The formula's environment could hold anything, and would be saved with the fit.
  environment(formula) <- globalenv()
  parts <- Map(function(part, records) {
    part$tables$dropped <- records$dropped
    part$counts <- c(records = length(records$row), recorded = length(unique(records$individual)))
    part
  }, parts, training$records)
  tables <- lapply(rlang::set_names(names(parts[[1]]$tables)), function(name) {
    stack_traits(lapply(parts, function(part) part$tables[[name]]))
  })
  new_stored(c(class, "cubreed_fit"), list(
    formula = formula, settings = with_provenance(settings), tables = tables,
    traits = lapply(parts, function(part) part[names(part) != "tables"]),
    map = training$genotypes$map, ploidy = training$genotypes$ploidy, training = training,
    timing = timing
  ))
}

# One table, from a list of them by trait. A column that a trait lacks is NA.
stack_traits <- function(tables) {
  trait <- rep(names(tables), vapply(tables, nrow, 0))
  data.frame(trait = trait, data.table::rbindlist(tables, fill = TRUE), check.names = FALSE)
}

# The rows of one trait in a stacked table.
of_trait <- function(table, trait) {
  table[table$trait == trait, , drop = FALSE]
}

value_table <- function(ids, gebv, pev, prior_variance) {
  reliability <- replace(pmax(0, 1 - pev / prior_variance), prior_variance == 0, 0)
  data.frame(id = ids, gebv = gebv, pev = pev, reliability = reliability)
}

# For `genotypes` with the predictor's markers. `mates` is the allele frequencies of their mates, if
# those are not the training population's.
project_values <- function(predictor, genotypes, pev, threads, mates = NULL) {
  effect <- predictor$effect
  variance <- rep_len(predictor$effect_variance, length(effect))
  dominance <- predictor$dominance
  directional <- 0
  if (!is.null(dominance)) {
    tilt <- tilt_at(mates %||% (predictor$mean / 2))
    effect <- effect + tilt * dominance$effect
    variance <- variance + tilt^2 * dominance$effect_variance
    directional <- dominance$direction_square *
      marker_sums(genotypes, predictor$mean, tilt, threads)^2
  }
  projection <- cpp_project(genotypes, predictor$mean, effect, variance, threads)
  gebv <- projection$value
  values <- value_table(genotypes$ids, gebv, pev, projection$sum_of_squares + directional)
  if (!is.null(mates)) {
    return(values)
  }
  if (!is.null(dominance)) values$dominance <- genetic_values(predictor, genotypes, threads) - gebv
  if (!is.null(predictor$liability)) {
    values <- cbind(
      values, class_chances(predictor$liability, gebv + (values$dominance %||% 0), pev)
    )
  }
  values
}

# Each individual's own value, with any dominance.
genetic_values <- function(predictor, genotypes, threads) {
  value <- marker_sums(genotypes, predictor$mean, predictor$effect, threads)
  dominance <- predictor$dominance
  if (is.null(dominance)) {
    return(value)
  }
  value + marker_sums(heterozygotes(genotypes, threads), dominance$mean, dominance$effect, threads)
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
