# The fixed effects, which have a flat prior. The sampler draws how far they lie from their
# least-squares values.

# `design` is from fixed_design().
fixed_term <- function(design) {
  new_term("fixed", "fixed",
    basis = design$basis, absorbed = engine_factor(design$absorbed),
    sparse = design$sparse$engine, to_effects = t(design$to_effects * design$scale),
    effect_names = design$coding$names, position = design$position, column_scale = design$scale,
    least_squares = design$estimate
  )
}

# The engine's effects are those at the design's `position`, of columns over their `column_scale`.
#' @export
term_tables.cubreed_term_fixed <- function(term, moments, model) {
  effects <- moments(term$name, "location")
  at <- match(seq_along(term$effect_names), term$position)
  unit <- model$scale / term$column_scale[at]
  list(fixed_effects = data.frame(
    term = as.character(term$effect_names),
    estimate = term$least_squares[at] + effects$mean[at] * unit,
    sd = sqrt(effects$variance[at]) * unit
  ))
}
