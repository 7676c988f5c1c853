# The records and their effects, as every engine takes them. `engine` is the RecordModel of
# src/core/model/record_model.h, with positions counted from zero. It has the records less their
# least-squares fixed effects, divided by `scale`, and the weights divided by `mean_weight`, so that
# no engine meets the trait's own units. By default `scale` is their standard deviation. `fixed` is
# from fixed_design().
record_model <- function(records, covariates = NULL, scale = NULL, call = caller_env()) {
  mean_weight <- mean(records$weight)
  weight <- records$weight / mean_weight
  fixed <- fixed_design(records, weight, covariates, call)
  scale <- scale %||% sqrt(fixed$variance)
  factors <- c(if (!is.null(fixed$flat)) list(fixed$flat), records$groups)
  list(
    engine = list(
      response = fixed$residual / scale, weight = weight, basis = fixed$basis,
      has_flat_term = !is.null(fixed$flat),
      terms = lapply(factors, function(x) list(level = as.integer(x) - 1L, levels = nlevels(x)))
    ),
    scale = scale, mean_weight = mean_weight, typical_weight = typical_weight(records$weight),
    fixed = fixed[c("names", "position", "estimate", "to_effects")]
  )
}

check_markers_vary <- function(markers, individuals, call) {
  if (!any(markers$variance > 0)) {
    abort_cubreed("genotypes", c(
      "No marker varies among the {counted(individuals, 'individual')} in use.",
      i = "Check that the genotypes are not all missing or all the same, and that the IDs match."
    ), call = call)
  }
}
