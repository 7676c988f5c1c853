# How far a predicted breeding value can be trusted:
#   reliability = 1 - PEV / the individual's own genetic variance under the fit.
# docs/methods.md has the definitions.

lowest_call_rate <- 0.8

# `own_variance` is each individual's own genetic variance under the fit.
value_table <- function(ids, gebv, pev, own_variance) {
  reliability <- replace(pmax(0, 1 - pev / own_variance), own_variance == 0, 0)
  data.frame(id = ids, gebv = gebv, pev = pev, reliability = reliability)
}

# Adds to a predictor (R/fit_object.R) what ties its PEVs and reliabilities to the `genetic`
# variance in the trait's `tables`. `markers` summarises the `recorded` rows of the genotypes.
with_genetic_variance <- function(predictor, tables, genotypes, recorded, markers, threads) {
  expected <- sum(substitution_prior(predictor)$variance * markers$variance)
  if (!is.null(predictor$dominance)) {
    expected <- expected + mean(directional_variance(predictor, genotypes, NULL, threads)[recorded])
  }
  call_rate <- pmax(markers$called, 1) / length(recorded)
  scale_predictor(predictor, genetic_estimate(tables), effect_squares(tables),
    expected, markers$variance, call_rate
  )
}

genetic_estimate <- function(tables) {
  components <- tables$variance_components
  components$estimate[components$term == "genetic"]
}

# The expected square of each marker's effect. A single draw has no standard deviation.
effect_squares <- function(tables) {
  unname(rowSums(tables$marker_effects[c("effect", "sd")]^2, na.rm = TRUE))
}

# `expected` is the mean variance that the prior's parameters imply for the individuals with
# records. Among them, a marker has this `variance`, with missing calls at the mean, and
# `call_rate`.
scale_predictor <- function(predictor, genetic, squares, expected, variance, call_rate = 1) {
  over <- function(total) if (total > 0) genetic / total else 0
  explained <- variance * squares
  predictor$variance_ratio <- over(expected)
  predictor$count_variance <- variance / call_rate
  predictor$missing_variance <- explained * over(sum(explained)) / call_rate
  predictor
}

# The `effect` of substituting each allele, and the `variance` that it has beforehand. `mates` is
# as in project_values(). A mixed model's dominance has the `tilt` at which the substitution effects
# are independent of it; in a Bayesian model it is the additive effects that are.
substitution_prior <- function(predictor, mates = NULL) {
  variance <- rep_len(predictor$effect_variance, length(predictor$effect))
  dominance <- predictor$dominance
  if (is.null(dominance)) {
    return(list(effect = predictor$effect, variance = variance))
  }
  tilt <- if (is.null(mates)) dominance$tilt %||% tilt_at(predictor$mean / 2) else tilt_at(mates)
  list(
    effect = predictor$effect + tilt * dominance$effect,
    variance = variance + (tilt - (dominance$tilt %||% 0))^2 * dominance$effect_variance
  )
}

# What the common mean of the dominance effects adds to each individual's own variance.
directional_variance <- function(predictor, genotypes, mates, threads) {
  if (is.null(predictor$dominance)) {
    return(0)
  }
  tilt <- tilt_at(mates %||% (predictor$mean / 2))
  predictor$dominance$direction_square * marker_sums(genotypes, predictor$mean, tilt, threads)^2
}

# The value_table() of `genotypes`, and their `call_rate`. The `pev` that is given is that of the
# calls that they have. The predictor may have been given the variance of each `beyond` its markers.
additive_values <- function(predictor, genotypes, pev, mates, threads) {
  prior <- substitution_prior(predictor, mates)
  projection <- cpp_project(genotypes, predictor$mean, prior$effect, prior$variance, threads)
  expected <- projection$sum_of_squares + directional_variance(predictor, genotypes, mates, threads)
  call_rate <- call_rates(predictor, genotypes, threads)
  if (any(call_rate < 1)) {
    over_missing <- function(weight) cpp_sum_over_missing_calls(genotypes, weight, threads)
    expected <- expected + over_missing(prior$variance * predictor$count_variance)
    pev <- pev + over_missing(predictor$missing_variance)
  }
  own_variance <- expected * predictor$variance_ratio + (predictor$gene_variance %||% 0) +
    (predictor[["beyond"]] %||% 0)
  table <- value_table(genotypes$ids, projection$value, pev, own_variance)
  list(table = table, call_rate = call_rate)
}

# Each individual's call rate, over the markers that have calls among the individuals with records.
call_rates <- function(predictor, genotypes, threads) {
  known <- as.numeric(!is.na(predictor$mean))
  1 - cpp_sum_over_missing_calls(genotypes, known, threads) / sum(known)
}

# `matched` is the fraction of the fit's markers that these individuals' genotypes have at all.
# Those that are absent have had a warning of their own, so they do not count against anyone.
warn_low_call_rates <- function(ids, call_rate, matched = 1) {
  low <- which(call_rate < lowest_call_rate * matched)
  if (length(low) > 0) {
    warn_cubreed("call_rate", c(
      "{counted(length(low), 'individual')} {cli::qty(length(low))}{?has/have} a call rate below
       {lowest_call_rate}, down to {format(min(call_rate[low]), digits = 2)}:
       {.val {some(ids[low])}}.",
      i = "A missing call counts as the mean, so such an individual's value is drawn towards zero
           and has a larger error. Impute the genotypes first, or leave these out."
    ))
  }
}

warn_fit_call_rates <- function(fit) {
  values <- fit$tables$breeding_values
  low <- which(values[["call_rate"]] < lowest_call_rate)
  low <- low[values$trait[low] == names(fit$traits)[[1]]]
  first <- low[!duplicated(values$id[low])]
  warn_low_call_rates(values$id[first], values[["call_rate"]][first])
}
