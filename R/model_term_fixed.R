# The fixed effects, which have a flat prior. The engines estimate how far they lie from their
# least-squares values.

# `design` is from fixed_design().
fixed_term <- function(design) {
  new_term("fixed", "fixed",
    basis = design$basis, absorbed = engine_factor(design$absorbed),
    to_effects = t(design$to_effects), effect_names = design$names, position = design$position,
    least_squares = design$estimate
  )
}

# The engine's effects are the columns that are not aliased, and then the absorbed factor's levels.
#' @export
term_tables.cubreed_term_fixed <- function(term, moments, model) {
  effects <- moments(term$name, "location")
  at <- match(seq_along(term$effect_names), term$position)
  list(fixed_effects = data.frame(
    term = as.character(term$effect_names),
    estimate = term$least_squares[at] + effects$mean[at] * model$scale,
    sd = sqrt(effects$variance[at]) * model$scale
  ))
}
