# Turns a mixed model's finished run into the parts of a fit, as fit_model() does for REML. The
# result also has the `effects` that predictions of records take (R/bayes_mixed_predict.R). Its
# `model` has the `traces` of the correlations, and for each `stored` column of the draws of marker
# effects, its `trait` and the number of its `predictor` there.
mixed_result <- function(model, run, diagnostics, setting, settings) {
  records <- setting$training$records[names(model$described$traits)]
  posterior <- new_posterior(model, run, setting, settings)
  effects <- posterior_effects(posterior, records)
  traits <- lapply(records, mixed_trait_result, posterior, effects, diagnostics)
  means <- effect_means(posterior, effects, traits)
  valued <- Filter(function(term) !is.null(term$valued), effects)
  terms <- model$described$terms
  list(
    traits = traits, effects = means,
    fitted = lapply(records, mixed_fitted_records, means, traits, posterior$system),
    model = list(
      traits = names(records), covariances = summarise_matrices(posterior$covariances, terms),
      correlations = summarise_matrices(lapply(posterior$covariances, correlation_draws), terms),
      autocorrelations = data.frame(term = character(), estimate = numeric(), sd = numeric()),
      traces = diagnostics$traces[is.na(diagnostics$trait)],
      errors = valued_errors(valued), value_columns = valued_columns(valued),
      stored = stored_columns(model, valued)
    )
  )
}

# A finished run, with its model and the functions that `read` its draws and pool its `moments`. Its
# `system` stands in for REML's, in the functions that both estimators use.
new_posterior <- function(model, run, setting, settings) {
  read <- parameter_reader(run, model, length(run$numbers))
  setting$relations$genetic$recipe <- model$described$recipes$genetic
  posterior <- list(
    model = model, run = run, settings = settings, setting = setting, read = read,
    covariances = covariance_draws(model, read),
    moments = function(name, array) pool_moments(run, model, settings, name, array)
  )
  posterior$fixed <- lapply(model$described$traits, function(trait) {
    term_tables(model$terms[[trait_term_name("fixed", trait)]], posterior$moments, trait)[[1]]
  })
  posterior$system <- list(
    model = model$described, relations = setting$relations, context = setting$context,
    covariates = covariate_effects(posterior)
  )
  posterior
}

# The `estimate`, `trait` and `covariance` of every genetic covariate. An aliased one has zeros.
covariate_effects <- function(posterior) {
  model <- posterior$model
  counts <- vapply(model$described$traits, function(x) length(x$genetic_covariates$kind), 0L)
  trait <- rep(names(counts), counts)
  draws <- matrix(0, length(trait), ncol(posterior$covariances[[1]]))
  for (block in model$blocks) {
    own <- model$terms[[block$name]]$covariates
    at <- vapply(own, function(x) match(x$trait, trait) + x$number - 1, 0)
    draws[at, ] <- posterior$read(block$name, "covariate")
  }
  deviations <- draws - rowMeans(draws)
  list(estimate = rowMeans(draws), trait = trait, covariance = tcrossprod(deviations) / ncol(draws))
}

# As model_effects(). Levels are in the order of their places.
posterior_effects <- function(posterior, records) {
  training <- posterior$setting$training
  components <- component_names(training$records, term_columns(training$records))
  terms <- posterior$model$described$terms
  lapply(terms[names(terms) != "residual"], function(term) {
    blocks <- Filter(function(block) block$label == term$label, posterior$model$blocks)
    own <- term_moments(term, blocks, posterior)
    own$columns$component <- unname(components[[term$label]][term$columns$name])
    if (blocks[[1]]$is_valued) {
      own <- with_breeding_values(own, term, blocks, posterior, records)
    }
    if (!identical(term$kinds, "genetic")) own$random <- level_tables(own, term, posterior)
    own
  })
}

# The `mean` effects by level and column, and their `errors` as in R/reml_effects.R, in the traits'
# units. Errors in different blocks count as independent.
term_moments <- function(term, blocks, posterior) {
  places <- blocks[[1]]$places
  sorted <- seq_len(nrow(places))
  if (length(term$parts) > 0) sorted <- do.call(order, c(rev(unname(places)), method = "radix"))
  count <- nrow(term$columns)
  mean <- matrix(0, length(sorted), count)
  errors <- matrix(0, count^2, length(sorted))
  for (block in blocks) {
    own <- block_moments(block, posterior)
    mean[, block$columns] <- own$mean[sorted, ]
    at <- c(outer(block$columns, count * (block$columns - 1), `+`))
    errors[at, ] <- t(own$products[sorted, triangle_places(length(block$columns)), drop = FALSE])
  }
  unit <- term$columns$unit
  list(
    columns = term$columns, places = list2DF(lapply(places, `[`, sorted)),
    mean = mean * rep(unit, each = nrow(mean)), errors = errors * c(tcrossprod(unit))
  )
}

# Pooled over the chains. A level of a dense relation has a part that no record can reach.
block_moments <- function(block, posterior) {
  run <- posterior$run
  levels <- nrow(block$places)
  saved <- function(array) saved_array(run, posterior$model, block$name, array)
  draws <- kept_draws(run$done, posterior$settings)
  means <- saved("total_mean")
  mean <- matrix(rowMeans(means), levels)
  products <- matrix(rowSums(saved("total_products")), levels)
  pairs <- which(upper.tri(diag(ncol(mean)), diag = TRUE), arr.ind = TRUE)
  for (chain in seq_len(ncol(means))) {
    apart <- means[, chain] - mean
    products <- products + draws * apart[, pairs[, 1], drop = FALSE] * apart[, pairs[, 2]]
  }
  products <- products / (ncol(means) * draws - 1)
  if (!is.null(block$dense)) {
    covariance <- rowMeans(posterior$read(block$sources[[1]]$name, "covariance"))
    products <- products + outer(rep_len(block$dense$leftover, levels), covariance)
  }
  list(mean = mean, products = products)
}

# By trait, a term's rows of random_effects().
level_tables <- function(own, term, posterior) {
  levels <- place_labels(term, own$places, posterior$setting$relations)
  components <- column_components(term, posterior$model$described)
  lapply(split(seq_along(components), term$columns$trait), function(columns) {
    table <- data.frame(
      term = term$label, level = levels, estimate = c(own$mean[, columns]),
      sd = sqrt(unlist(lapply(columns, error_variances, effects = own)))
    )
    if (length(columns) > 1 || term$columns$column[[columns[[1]]]] != "(Intercept)") {
      table$component <- rep(components[columns], each = length(levels))
    }
    if (length(term$parts) > 0) table else table[c(has_records(own, term, columns, posterior)), ]
  })
}

# An independent level is listed for a trait if it has records of that trait, or of one that
# covaries with it.
has_records <- function(own, term, columns, posterior) {
  blocks <- Filter(function(block) block$label == term$label, posterior$model$blocks)
  is_listed <- logical(nrow(own$places))
  for (block in Filter(function(x) any(x$columns %in% columns), blocks)) {
    is_listed[posterior$model$terms[[block$sources[[1]]$name]]$cells$level + 1L] <- TRUE
  }
  rep(is_listed, length(columns))
}

mixed_trait_result <- function(records, posterior, effects, diagnostics) {
  trait <- records$trait
  is_own <- diagnostics$trait %in% trait
  of_role <- function(is_wanted) diagnostics$components[is_own & is_wanted, ]
  result <- trait_effects(effects, trait)
  result$tables <- c(list(
    fixed_effects = posterior$fixed[[trait]],
    variance_components = of_role(diagnostics$role != "threshold"),
    heritabilities = posterior_heritabilities(posterior, trait)
  ), result$tables)
  if (!is.null(records$class)) {
    result <- with_liabilities(result, records, of_role(diagnostics$role == "threshold"))
  }
  c(result, list(
    priors = shown_priors(posterior$model, trait), traces = diagnostics$traces[is_own],
    diagnostics = diagnostics$monitored, iterations = posterior$run$iterations
  ))
}

posterior_heritabilities <- function(posterior, trait) {
  own <- posterior$model$components[[trait]]$heritabilities
  values <- do.call(rbind, unname(posterior$covariances))
  draws <- matrix(heritabilities_by(posterior$system, own$weights)(values), length(own$weights))
  data.frame(own$rows, estimate = rowMeans(draws), sd = as.numeric(apply(draws, 1, stats::sd)))
}

# Adds the thresholds and the `liability` predictor. Breeding values with no components get the
# chances of the classes.
with_liabilities <- function(result, records, drawn) {
  tables <- result$tables
  cuts <- threshold_table(list(labels = threshold_names(levels(records$class))), drawn)
  fixed <- fixed_values(records$frame, tables$fixed_effects$estimate)$value + records$offset
  components <- tables$variance_components
  random <- sum(components$estimate[components$term %in% names(records$random)])
  result$liability <- liability_predictor(records, cuts$estimate, fixed, random)
  result$tables$fixed_effects <- rbind(tables$fixed_effects, cuts)
  values <- tables$breeding_values
  if (is.null(values[["component"]])) {
    chances <- class_chances(result$liability, values$gebv, values$pev)
    result$tables$breeding_values <- cbind(values, chances)
    if (!is.null(result[["predictor"]])) result$predictor$liability <- result$liability
  }
  result
}

# As a fit of one trait has them, with each term's among the `random`.
shown_priors <- function(model, trait) {
  terms <- model$described$terms
  random <- list()
  for (block in trait_blocks(model, trait)) {
    labels <- lapply(block$sources, function(x) join_names(block$label, x$set))
    random <- c(random, rlang::set_names(lapply(block$sources, function(x) x$prior$shown), labels))
  }
  has_trait <- function(block) trait %in% terms$residual$columns$trait[block$columns]
  residual <- Find(has_trait, model$terms$residuals$blocks)
  unit <- terms$residual$columns$unit[residual$columns]
  list(
    residual = shown_prior(variance_prior(), residual$prior, unit),
    random = random[!duplicated(names(random))]
  )
}

stored_columns <- function(model, valued) {
  columns <- lapply(valued, function(term) term$columns["trait"])
  all <- data.table::rbindlist(columns, idcol = "label")
  stored <- lapply(Filter(has_marker_part, model$blocks), function(block) {
    row <- match(block$label, all$label) + block$columns - 1
    data.frame(trait = all$trait[row], predictor = data.table::rowid(all$trait)[row])
  })
  do.call(rbind, stored)
}
