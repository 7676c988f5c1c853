# A random term such as (1 | herd): each level has an independent effect u ~ N(0, variance).

# `level` is a factor, and `label` the grouping as the formula has it.
random_term <- function(level, label, number) {
  new_term("random", paste("random", number),
    factor = engine_factor(level), label = label, level_names = levels(level)
  )
}

# The Factor of src/core/model/terms.h.
engine_factor <- function(level) {
  if (!is.null(level)) list(level = as.integer(level) - 1L, levels = nlevels(level))
}

#' @export
with_prior.cubreed_term_random <- function(term, priors, model) {
  term$prior <- in_engine_units(priors$random[[term$label]], model)
  term
}

#' @export
report_parameters.cubreed_term_random <- function(term, values, model) {
  list(reported(term$label, "random_variance", values(term$name, "variance")[[1]] * model$scale^2))
}

#' @export
term_tables.cubreed_term_random <- function(term, moments, model) {
  effects <- moments(term$name, "location")
  list(random_effects = data.frame(
    term = term$label, level = term$level_names, estimate = effects$mean * model$scale,
    sd = sqrt(effects$variance) * model$scale
  ))
}
