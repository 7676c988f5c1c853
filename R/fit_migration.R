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
  if (is_bayes) fit else with_mixed_models(fit)
}

# A GBLUP fit of format 1 has a model for each trait, with (1 | genetic(id)) and random intercepts.
# It lacks the likelihood, the heritability of a mean, and what each record's fit is made of.
with_mixed_models <- function(fit) {
  training <- fit$training
  terms <- with_implied_term(parse_formula(fit$formula), id_column(fit), NULL)[[1]]$random
  fit$models <- lapply(names(fit$traits), function(trait) {
    rows <- of_trait(fit$tables$variance_components, trait)
    labels <- c("grm_scale", names(terms)[-1], "residual")
    names(labels) <- c(names(terms), "residual")
    cell <- function(x) matrix(as.numeric(x), dimnames = list(trait, trait))
    covariances <- lapply(labels, function(label) {
      lapply(rows[rows$term == label, c("estimate", "sd")], cell)
    })
    list(
      traits = trait, covariances = covariances,
      correlations = lapply(labels, function(label) list(estimate = cell(1), sd = cell(NA_real_))),
      autocorrelations = data.frame(term = character(), estimate = numeric(), sd = numeric())
    )
  })
  h2 <- fit$tables$variance_components[fit$tables$variance_components$term == "h2", ]
  fit$tables$heritabilities <- data.frame(
    trait = h2$trait, group = NA_character_, of = "record", estimate = h2$estimate, sd = h2$sd
  )
  if (!is.null(training)) {
    training$records <- lapply(training$records, with_intercept_terms, terms)
    training$ids <- training_population(training)$ids
    fit$training <- c(training[names(training) != "systems"], blup_defaults)
  }
  fit
}

# Only the call names the column of IDs. Where that gave it as a variable, the stand-in must not be
# the name of another of the formula's columns.
id_column <- function(fit) {
  given <- fit$training$call[["id"]] %||% "id"
  stand_in <- utils::tail(make.unique(c(all.vars(fit$formula), "id")), 1)
  if (rlang::is_string(given)) given else stand_in
}

with_intercept_terms <- function(records, terms) {
  records$subjects <- label_of(terms[[1]]$parts[[1]]$variables[[1]])
  none <- list(frame = stats::model.frame(~1, records$frame), keys = list())
  own <- list(rlang::set_names(list(records$individual), records$subjects))
  inputs <- c(list(replace(none, "keys", list(own))), lapply(records$groups, function(group) {
    c(none, list(factors = list(group)))
  }))
  records$random <- Map(term_records, terms, inputs, list(seq_along(records$row)), list(NULL))
  records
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
  genetic <- genetic_estimate(result$tables)
  expected <- if (is_bayes && any(known)) mean(implied) else genetic
  frequency <- replace(result$predictor$mean / ploidy, is.na(result$predictor$mean), 0)
  variance <- frequency * (1 - frequency)
  total <- sum(variance * substitution_prior(result$predictor)$variance)
  if (total > 0) variance <- variance * expected / total
  result$predictor <- scale_predictor(
    result$predictor, genetic, effect_squares(result$tables), expected, variance
  )
  own <- replace(numeric(nrow(values)), known, implied * result$predictor$variance_ratio)
  values$reliability <- value_table(values$id, values$gebv, values$pev, own)$reliability
  result$tables$breeding_values <- data.frame(values, call_rate = NA_real_, check.names = FALSE)
  result
}
