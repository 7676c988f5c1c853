# What both kinds of fit have in common. A fit by REML and BLUP has the class `cubreed_gblup`,
# whatever relates its individuals, and also has `models` (R/reml_result.R).

# `results` has an element for each trait, which becomes `fit$traits`, less its `tables`. Those are
# stacked into `fit$tables`, which the accessors such as breeding_values() return.
#
# A result's `predictor` has, by marker, the `mean` count, the additive `effect`, and the prior
# `effect_variance`; with dominance it has the same again for the heterozygote indicator.
# scale_predictor() adds the rest.
#
# `training` is what strip_fit() drops. It has the `records` by trait, the `call`, and any
# `genotypes`.
new_fit <- function(class, formula, results, settings, training, timing) {
  # The formula's environment could hold anything, and would be saved with the fit.
  global <- function(x) {
    environment(x) <- globalenv()
    x
  }
  formula <- if (is.list(formula)) lapply(formula, global) else global(formula)
  has_markers <- any(vapply(results, function(x) !is.null(x$tables$marker_effects), TRUE))
  results <- Map(function(result, records) {
    result$tables$dropped <- with_unlisted(records$dropped, training$unlisted)
    recorded <- length(present_levels(records$individual))
    result$counts <- c(records = length(records$row), recorded = recorded)
    result$typical_weight <- typical_weight(records$weight)
    result
  }, results, training$records)
  stored <- split_results(results)
  new_stored(c(class, "cubreed_fit"), list(
    formula = formula, settings = with_provenance(settings), tables = stored$tables,
    traits = stored$traits,
    map = if (has_markers) training$genotypes$map,
    ploidy = if (has_markers) training$genotypes$ploidy, training = training, timing = timing
  ))
}

# The results' stacked `tables`, and the rest of them as `traits`.
split_results <- function(results) {
  names <- unique(unlist(lapply(results, function(result) names(result$tables))))
  tables <- lapply(rlang::set_names(names), function(name) {
    stack_traits(Filter(Negate(is.null), lapply(results, function(result) result$tables[[name]])))
  })
  traits <- lapply(results, function(result) result[names(result) != "tables"])
  list(tables = tables, traits = traits)
}

# One table, from a list of them by trait. A column that a trait lacks is NA, and any of the columns
# in `last` go at the end.
stack_traits <- function(tables, last = c("call_rate", "cm")) {
  trait <- rep(names(tables), vapply(tables, nrow, 0))
  table <- data.table::rbindlist(tables, fill = TRUE)
  data.table::setcolorder(table, order(match(names(table), last, 0)))
  data.frame(trait = trait, data.table::setDF(table), check.names = FALSE)
}

# A stripped fit has no pedigree left to show this.
uses_pedigree <- function(fit) {
  any(fit$settings[["method"]] %in% c("Pedigree BLUP", "Single-step GBLUP"))
}

# One of `fit$traits`' predictors, in a list that is named by component if it has components.
trait_predictors <- function(trait) {
  trait$by_component %||% list(trait[["predictor"]])
}

# The rows of one trait in a stacked table.
of_trait <- function(table, trait) {
  frame_rows(table, which(table$trait == trait))
}

# The table of breeding values of `genotypes`, which have the predictor's markers:
#   gebv = the sum over markers of (count - mean) * substitution effect.
# `pev` is that of the calls that they have. `mates` is the allele frequencies of their mates, if
# those are not the training population's.
project_values <- function(predictor, genotypes, pev, threads, mates = NULL) {
  additive <- additive_values(predictor, genotypes, pev, mates, threads)
  values <- additive$table
  if (is.null(mates) && !is.null(predictor$dominance)) {
    values$dominance <- genetic_values(predictor, genotypes, threads) - values$gebv
  }
  if (is.null(mates) && !is.null(predictor$liability)) {
    own <- values$gebv + (values$dominance %||% 0)
    values <- cbind(values, class_chances(predictor$liability, own, values$pev))
  }
  values$call_rate <- additive$call_rate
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
  table <- data.frame(
    map[c("marker", "chromosome", "position", "allele")],
    frequency = frequency, effect = effect$mean * model$scale,
    sd = sqrt(effect$variance) * model$scale, inclusion = inclusion
  )
  table$cm <- if (!all(is.na(map[["cm"]]))) map[["cm"]]
  table
}
