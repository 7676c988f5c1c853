# The residual: e ~ N(0, residual variance / weight). The engine's variance is that of a record with
# the mean weight, and the user's that of a record of weight 1.

residual_term <- function() {
  new_term("residual", "residual")
}

#' @export
with_prior.cubreed_term_residual <- function(term, priors, model) {
  term$prior <- in_engine_units(priors$residual, model, model$mean_weight)
  term
}

#' @export
report_parameters.cubreed_term_residual <- function(term, values, model) {
  variance <- values(term$name, "variance")[[1]] * model$scale^2 * model$mean_weight
  list(reported("residual", "residual_variance", variance))
}
