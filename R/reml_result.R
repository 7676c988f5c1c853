# Turns REML's estimates, and the predictions at them, into a trait of a fit (R/fit_object.R), in
# the trait's own units. Its `system` is what the PEV of new individuals needs.
gblup_result <- function(model, population, markers, reml, blup, threads) {
  report <- report_reml_variances(model, reml)
  tables <- effect_tables(model, function(name, array) {
    if (name == "fixed") {
      return(fixed_estimates(blup, t(model$terms$fixed$to_effects)))
    }
    lapply(blup$levels, `[`, positions_of(reml$positions$arrays, name, "level"))
  })
  tables$variance_components <- reml_table(report, model)
  grm_scale <- report$estimate[["genetic"]] / model$terms$related$spread
  genetic <- if (is.null(markers)) {
    related_values(model, population, blup, grm_scale)
  } else {
    marker_values(model, population, markers, blup, tables, grm_scale, threads)
  }
  list(
    tables = c(tables, genetic$tables), predictor = genetic$predictor,
    system = if (!is.null(markers)) list(variances = reml$variances, recipe = markers$recipe),
    reml = list(
      iterations = reml$iterations, converged = reml$converged,
      at_zero = report$label[report$estimate == 0 & report$identified],
      unidentified = report$label[!report$identified & reml$converged]
    )
  )
}

# The breeding values of a fit to a relationship matrix.
related_values <- function(model, population, blup, grm_scale) {
  values <- value_table(
    population$ids, blup$individuals$mean * model$scale, blup$individuals$variance * model$scale^2,
    grm_scale * diagonal(model$terms$related$relationship)
  )
  list(tables = list(breeding_values = data.frame(values, call_rate = NA_real_)))
}

# The marker effects that were solved back, with their `predictor` and the breeding values.
marker_values <- function(model, population, markers, blup, tables, grm_scale, threads) {
  genotypes <- population$genotypes
  frequency <- markers$recipe$frequency
  tables$marker_effects <- marker_table(genotypes$map, frequency, blup$markers, 1, model)
  predictor <- list(
    mean = genotypes$ploidy * frequency, effect = tables$marker_effects$effect,
    effect_variance = grm_scale / cpp_relationship_denominator(markers$recipe)
  )
  base <- population$genotype_row[model$base]
  summary <- summarise_markers(genotypes, base, threads)
  predictor <- with_genetic_variance(predictor, tables, genotypes, base, summary, threads)
  pev <- numeric(nrow(genotypes))
  pev[base] <- blup$individuals$variance * model$scale^2
  pev[-base] <- blup$others$variance * model$scale^2
  list(predictor = predictor, tables = list(
    marker_effects = tables$marker_effects,
    breeding_values = project_values(predictor, genotypes, pev, threads)
  ))
}

# The `mean` and `variance` of the user's own fixed effects, from the basis's coefficients b and the
# absorbed levels: effect = to_effects b, plus its level for an absorbed one.
fixed_estimates <- function(blup, to_effects) {
  count <- length(blup$fixed)
  covariance <- matrix(blup$fixed_covariance, count, count)
  in_basis <- seq_len(count) <= ncol(to_effects)
  across <- to_effects %*% covariance[in_basis, , drop = FALSE]
  list(
    mean = c(to_effects %*% blup$fixed[in_basis]) + blup$fixed * !in_basis,
    variance = pmax(0, rowSums(across[, in_basis, drop = FALSE] * to_effects) +
      (2 * diagonal(across) + diagonal(covariance)) * !in_basis)
  )
}

# The report_model() of the variances, with the `estimate` of each, their `covariance`, and whether
# each is `identified`. A variance is a multiple of one of the engine's, so reporting the unit
# vectors gives the matrix that converts them.
report_reml_variances <- function(model, reml) {
  count <- reml$positions$parameter_count
  report <- report_model(model, reml$positions, asplit(diag(count), 1))
  convert <- do.call(rbind, report$value)
  c(report, list(
    estimate = drop(convert %*% reml$variances),
    covariance = convert %*% matrix(reml$covariance, count) %*% t(convert),
    identified = c((convert != 0) %*% reml$identified) > 0
  ))
}

# The table of variance_components(). The standard error of h2 is by the delta method.
reml_table <- function(report, model) {
  variance <- unname(report$estimate)
  covariance <- unname(report$covariance)
  sd <- replace(sqrt(diagonal(covariance)), variance == 0 | !report$identified, NA)
  genetic <- report$role == "genetic_variance"
  weight <- weight_in_record(report, model$typical_weight)
  h2 <- variance[genetic] / sum(variance * weight)
  slope <- (genetic - h2 * weight) / sum(variance * weight)
  h2_variance <- max(0, sum(slope * covariance %*% slope))
  h2_sd <- if (is.na(sd[genetic]) || h2 == 1) NA else sqrt(h2_variance)
  spread <- model$terms$related$spread
  with_intervals(data.frame(
    term = c(report$label, "h2", "grm_scale"),
    estimate = c(variance, h2, variance[genetic] / spread),
    sd = c(sd, h2_sd, sd[genetic] / spread)
  ))
}

with_intervals <- function(table) {
  reach <- stats::qnorm(0.975) * table$sd
  data.frame(table,
    lower = pmax(0, table$estimate - reach),
    upper = pmin(table$estimate + reach, ifelse(table$term == "h2", 1, Inf)),
    rhat = NA_real_, ess = NA_real_
  )
}

# What a user should know of the estimates, in sentences.
reml_remarks <- function(reml) {
  say <- function(template, terms) if (length(terms) > 0) sprintf(template, toString(terms))
  list(
    unconverged = if (!reml$converged) "REML has not converged, so the variances are not reliable.",
    unidentified = say("The data cannot separate these variances: %s.", reml$unidentified),
    at_zero = say("These variances are estimated at zero: %s.", reml$at_zero)
  )
}

report_reml <- function(reml, trait = NULL) {
  remarks <- reml_remarks(reml)
  if (!is.null(trait)) {
    remarks <- lapply(remarks, function(x) if (!is.null(x)) paste0(trait, ": ", x))
  }
  if (!reml$converged) {
    warn_cubreed("convergence", c(
      "{remarks$unconverged}",
      i = "Look for records that are copies of each other, or remove a random term."
    ))
  }
  if (!is.null(remarks$unidentified)) {
    warn_cubreed("variance", c(
      "{remarks$unidentified}",
      i = "Remove a term that repeats another, a fixed effect, or the residual."
    ))
  }
  if (!is.null(remarks$at_zero)) inform_cubreed("variance", "{remarks$at_zero}")
}
