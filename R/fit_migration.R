# Fits of format 1 hold reliabilities that rest on the prior's parameters, PEVs that leave out
# missing calls, and the h2 of a record of weight 1. docs/stored-objects.md says what is corrected.

# `fit` as this release would have stored it.
current_fit <- function(fit) {
  if (fit$format > 1) {
    return(fit)
  }
  if (!is.null(fit$training)) check_fit_training(fit, caller_env())
  parts <- lapply(rlang::set_names(names(fit$traits)), function(trait) {
    part <- fit$traits[[trait]]
    part$tables <- lapply(fit$tables, function(table) of_trait(table, trait)[-1])
    records <- fit$training$records[[trait]]
    if (!is.null(records)) part <- with_typical_heritability(part, records)
    if (is.null(part$predictor)) {
      part$tables$breeding_values$call_rate <- NA_real_
      part
    } else if (is.null(records)) {
      with_approximate_reliability(part, fit$ploidy)
    } else {
      with_reliability(part, fit$training$genotypes, unique(records$individual))
    }
  })
  fit[c("format", "tables", "traits")] <- c(list(format_of("cubreed_fit")), split_parts(parts))
  fit
}

with_typical_heritability <- function(part, records) {
  part$typical_weight <- typical_weight(records$weight)
  table <- part$tables$variance_components
  at <- match("h2", table$term)
  terms <- table$term[seq_len(at - 1)]
  if (part$typical_weight == 1) {
    return(part)
  }
  if (is.null(part$reml)) {
    part$traces$h2 <- heritability(part$traces[terms], part$typical_weight)
    table[at, ] <- summarise_traces(part$traces["h2"])
  } else {
    variances <- as.list(rlang::set_names(table$estimate[seq_along(terms)], terms))
    h2 <- c(old = table$estimate[[at]], new = heritability(variances, part$typical_weight))
    # With two variances the logit of h2 keeps its error. More would need their covariances.
    spread <- h2 * (1 - h2)
    sd <- if (length(terms) == 2 && all(spread > 0)) table$sd[[at]] * spread[[2]] / spread[[1]]
    table[at, ] <- with_intervals(data.frame(term = "h2", estimate = h2[["new"]], sd = sd %||% NA))
  }
  part$tables$variance_components <- table
  part
}

with_reliability <- function(part, genotypes, recorded) {
  threads <- resolve_threads(NULL)
  markers <- summarise_markers(genotypes, recorded, threads)
  part$predictor <- with_genetic_variance(
    part$predictor, part$tables, genotypes, recorded, markers, threads
  )
  pev <- part$tables$breeding_values$pev
  part$tables$breeding_values <- project_values(part$predictor, genotypes, pev, threads)
  if (is.null(part$reml)) {
    part$prior_share <- prior_share(part, mean(pev[recorded]), sum(markers$variance))
  }
  part
}

# A stripped fit no longer says who had records, or which calls were missing. Its table gives back
# the variance that the prior implied for each individual, and their mean stands for that of those
# with records. The markers' variances are taken to be in step with p (1 - p).
with_approximate_reliability <- function(part, ploidy) {
  values <- part$tables$breeding_values
  known <- values$reliability > 0
  implied <- values$pev[known] / (1 - values$reliability[known])
  components <- part$tables$variance_components
  genetic <- components$estimate[components$term == "genetic"]
  expected <- if (is.null(part$reml) && any(known)) mean(implied) else genetic
  frequency <- replace(part$predictor$mean / ploidy, is.na(part$predictor$mean), 0)
  variance <- frequency * (1 - frequency)
  total <- sum(variance * substitution_prior(part$predictor)$variance)
  if (total > 0) variance <- variance * expected / total
  part$predictor <- scale_predictor(part$predictor, part$tables, expected, variance)
  own <- replace(numeric(nrow(values)), known, implied * part$predictor$variance_ratio)
  values$reliability <- value_table(values$id, values$gebv, values$pev, own)$reliability
  part$tables$breeding_values <- data.frame(values, call_rate = NA_real_, check.names = FALSE)
  part
}
