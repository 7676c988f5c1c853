# predict() of genotypes, for a single-step fit. An individual's value is the sum of its markers'
# effects and of what it inherits beyond them (R/reml_polygenic.R).

# For each trait, a list with the table of each of its predictors. `new` is as
# genomic_error_variances() takes it.
single_step_predictions <- function(fit, new, with_errors, context) {
  threads <- context$threads
  is_kept <- has_fitted_values(fit, new, threads)
  if (!is.null(new$mates) && has_dominance(fit)) is_kept[] <- FALSE
  others <- which(!is_kept)
  errors <- if (with_errors && length(others) > 0) {
    prediction_variances(fit, new_subset(new, others), context)
  }
  map_predictors(fit, function(predictor, trait, k) {
    own <- errors[[trait]][[k]]
    by_individual <- function(x) replace(numeric(length(is_kept)), others, x %||% NA)
    predictor$beyond <- by_individual(own[["beyond"]])
    mates <- mates_or_own(new$mates, predictor)
    values <- project_values(predictor, new$genotypes, by_individual(own[["pev"]]), threads, mates)
    values$gebv <- values$gebv + inherited_part(predictor, new$lineage)
    kept <- c("gebv", "pev", "reliability")
    values[is_kept, kept] <- fitted_values_of(fit, trait, k, new$lineage$own[is_kept])[kept]
    values
  })
}

inherited_part <- function(predictor, lineage) {
  c(inherited_values(lineage, cbind(predictor$inherited), cbind(predictor$unknown_parents)))
}

# These `rows` of the breeding values of a trait's component number `k`.
fitted_values_of <- function(fit, trait, k, rows) {
  values <- fit$tables$breeding_values
  count <- length(trait_predictors(fit$traits[[trait]])[[k]]$inherited)
  values[match(trait, values$trait) - 1 + (k - 1) * count + rows, ]
}

# Whether each new individual's calls give it the values that it has in the fit. It says so of any
# individual of the fit that will have others.
has_fitted_values <- function(fit, new, threads, arg = "newdata") {
  own <- new$lineage$own
  ids <- new$genotypes$ids
  is_same <- new$lineage$is_genotyped[own] %in% TRUE
  again <- which(is_same)
  genotypes <- genotype_rows(new$genotypes, again)
  agrees <- map_predictors(fit, function(predictor, trait, k) {
    fitted <- fitted_values_of(fit, trait, k, own[again])$gebv
    effect <- substitution_prior(predictor)$effect
    found <- marker_sums(genotypes, predictor$mean, effect, threads)
    size <- max(abs(fitted), abs(effect), abs(predictor$inherited))
    abs(found + predictor$inherited[own[again]] - fitted) <= 1e-7 * size
  })
  is_same[again] <- Reduce(`&`, unlist(agrees, recursive = FALSE))
  changed <- ids[again][!is_same[again]]
  if (length(changed) > 0) {
    warn_cubreed("genotypes", c(
      "{counted(length(changed), 'individual')} {cli::qty(length(changed))}{?has/have} other calls
       in {.arg {arg}} than in the fit, and so other values than in {.fn breeding_values}:
       {.val {some(changed)}}.",
      i = "That is to be expected of another chip. Otherwise check the samples' IDs."
    ))
  }
  first <- ids[new$lineage$is_genotyped[own] %in% FALSE]
  if (length(first) > 0) {
    inform_cubreed("genotypes", c(
      "The fit has {counted(length(first), 'individual')} of {.arg {arg}} without genotypes, and
       so with other values in {.fn breeding_values}: {.val {some(first)}}.",
      i = "If they have records or progeny, a new fit with their genotypes will do better."
    ))
  }
  is_same
}
