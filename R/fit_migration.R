# Fits of format 1 hold reliabilities that rest on the prior's parameters, PEVs that leave out
# missing calls, and the h2 of a record of weight 1. docs/stored-objects.md says what is corrected.

# `fit` as this release would have stored it.
current_fit <- function(fit) {
  if (fit$format > 1) {
    return(fit)
  }
  if (!is.null(fit$training)) check_fit_training(fit, caller_env())
  is_bayes <- inherits(fit, "cubreed_bayes")
  results <- lapply(rlang::set_names(names(fit$traits)), function(trait) {
    result <- fit$traits[[trait]]
    result$tables <- lapply(fit$tables, function(table) of_trait(table, trait)[-1])
    records <- fit$training$records[[trait]]
    if (!is.null(records)) result <- with_typical_heritability(result, records, is_bayes)
    if (is.null(result$predictor)) {
      result$tables$breeding_values$call_rate <- NA_real_
      result
    } else if (is.null(records)) {
      with_approximate_reliability(result, fit$ploidy, is_bayes)
    } else {
      with_reliability(result, fit$training$genotypes, centring_base(records), is_bayes)
    }
  })
  fit[c("format", "tables", "traits")] <- c(list(format_of("cubreed_fit")), split_results(results))
  fit
}

with_typical_heritability <- function(result, records, is_bayes) {
  result$typical_weight <- typical_weight(records$weight)
  table <- result$tables$variance_components
  at <- match("h2", table$term)
  terms <- table$term[seq_len(at - 1)]
  if (result$typical_weight == 1) {
    return(result)
  }
  if (is_bayes) {
    result$traces$h2 <- heritability(result$traces[terms], result$typical_weight)
    table[at, ] <- summarise_traces(result$traces["h2"])
  } else {
    variances <- as.list(rlang::set_names(table$estimate[seq_along(terms)], terms))
    h2 <- c(old = table$estimate[[at]], new = heritability(variances, result$typical_weight))
    # With two variances the logit of h2 keeps its error. More would need their covariances.
    spread <- h2 * (1 - h2)
    sd <- if (length(terms) == 2 && all(spread > 0)) table$sd[[at]] * spread[[2]] / spread[[1]]
    table[at, ] <- with_intervals(data.frame(term = "h2", estimate = h2[["new"]], sd = sd %||% NA))
  }
  result$tables$variance_components <- table
  result
}

# The h2 of a record with this `weight`. `variances` are those that a format 1 fit lists before h2.
heritability <- function(variances, weight) {
  variances$residual <- variances$residual / weight
  variances$genetic / Reduce(`+`, variances)
}

with_reliability <- function(result, genotypes, recorded, is_bayes) {
  threads <- resolve_threads(NULL)
  markers <- summarise_markers(genotypes, recorded, threads)
  result$predictor <- with_genetic_variance(
    result$predictor, result$tables, genotypes, recorded, markers, threads
  )
  pev <- result$tables$breeding_values$pev
  result$tables$breeding_values <- project_values(result$predictor, genotypes, pev, threads)
  if (is_bayes) {
    result$prior_share <- prior_share(result, mean(pev[recorded]), sum(markers$variance))
  }
  result
}

# A stripped fit no longer says who had records, or which calls were missing. Its table gives back
# the variance that the prior implied for each individual, and their mean stands for that of those
# with records. The markers' variances are taken to be proportional to p (1 - p).
with_approximate_reliability <- function(result, ploidy, is_bayes) {
  values <- result$tables$breeding_values
  known <- values$reliability > 0
  implied <- values$pev[known] / (1 - values$reliability[known])
  components <- result$tables$variance_components
  genetic <- components$estimate[components$term == "genetic"]
  expected <- if (is_bayes && any(known)) mean(implied) else genetic
  frequency <- replace(result$predictor$mean / ploidy, is.na(result$predictor$mean), 0)
  variance <- frequency * (1 - frequency)
  total <- sum(variance * substitution_prior(result$predictor)$variance)
  if (total > 0) variance <- variance * expected / total
  result$predictor <- scale_predictor(result$predictor, result$tables, expected, variance)
  own <- replace(numeric(nrow(values)), known, implied * result$predictor$variance_ratio)
  values$reliability <- value_table(values$id, values$gebv, values$pev, own)$reliability
  result$tables$breeding_values <- data.frame(values, call_rate = NA_real_, check.names = FALSE)
  result
}
