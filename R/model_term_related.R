# Breeding values whose covariance is a variance, `grm_scale`, times a relationship matrix. The
# genetic variance among the base's individuals is that times the matrix's `spread` among them.

related_term <- function(relationship, model, call) {
  spread <- relationship_spread(relationship, model$base_individuals + 1L, call)
  new_term("related", "related", relationship = relationship, spread = spread)
}

# The mean of the diagonal among `rows`, less the mean of all their cells.
relationship_spread <- function(relationship, rows, call = caller_env()) {
  weight <- replace(numeric(nrow(relationship)), rows, 1 / length(rows))
  own <- sum(weight * diagonal(relationship))
  spread <- own - sum(weight * (relationship %*% weight))
  if (spread <= 1e-10 * abs(own)) {
    abort_cubreed("relationship", c(
      "The relationships do not tell the individuals with records apart.",
      i = "Check that there are records on several individuals, and that they are not all clones."
    ), call = call)
  }
  spread
}

#' @export
report_parameters.cubreed_term_related <- function(term, values, model) {
  variance <- values(term$name, "variance")[[1]] * model$scale^2 * term$spread
  list(reported("genetic", "genetic_variance", variance))
}
