# Turns REML's estimates and the predictions at them into a part of a fit, in the trait's own
# units. Its `system` is what the PEV of new individuals needs.
gblup_result <- function(records, source, model, reml, blup, threads) {
  terms <- c("genetic", "residual", names(records$groups))
  locations <- Map(c, fixed_estimates(blup, model$fixed$to_effects), blup$levels)
  tables <- location_tables(locations, model, records$groups)
  tables$variance_components <- reml_table(reml, terms, model)
  grm_scale <- reml$variances[[1]] * model$scale^2
  predictor <- NULL
  system <- NULL
  if (is.null(source$genotypes)) {
    tables$breeding_values <- value_table(
      source$ids, blup$individuals$mean * model$scale, blup$individuals$variance * model$scale^2,
      grm_scale * diagonal(source$relationship)
    )
    tables$breeding_values$call_rate <- NA_real_
  } else {
    genotypes <- source$genotypes
    recipe <- source$markers$recipe
    tables$marker_effects <- marker_table(genotypes$map, recipe$frequency, blup$markers, 1, model)
    predictor <- list(
      mean = genotypes$ploidy * recipe$frequency, effect = tables$marker_effects$effect,
      effect_variance = grm_scale / cpp_relationship_denominator(recipe)
    )
    markers <- summarise_markers(genotypes, source$recorded, threads)
    predictor <- with_genetic_variance(
      predictor, tables, genotypes, source$recorded, markers, threads
    )
    pev <- numeric(nrow(genotypes))
    pev[source$recorded] <- blup$individuals$variance * model$scale^2
    pev[-source$recorded] <- blup$others$variance * model$scale^2
    tables$breeding_values <- project_values(predictor, genotypes, pev, threads)
    system <- list(
      engine = model$engine, scale = model$scale, variances = reml$variances, recipe = recipe,
      recorded = source$recorded
    )
  }
  list(tables = tables, predictor = predictor, system = system, reml = list(
    iterations = reml$iterations, converged = reml$converged,
    at_zero = terms[reml$variances == 0 & reml$identified],
    unidentified = terms[!reml$identified & reml$converged]
  ))
}

# From the basis's coefficients and the flat levels to the user's own effects.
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

reml_table <- function(reml, terms, model) {
  units <- model$scale^2 * c(reml$spread, model$mean_weight, rep(1, length(terms) - 2))
  variance <- reml$variances * units
  covariance <- matrix(reml$covariance, length(terms)) * outer(units, units)
  sd <- replace(sqrt(diagonal(covariance)), variance == 0 | !reml$identified, NA)
  in_record <- ifelse(terms == "residual", 1 / model$typical_weight, 1)
  h2 <- variance[[1]] / sum(variance * in_record)
  slope <- ((terms == "genetic") - h2 * in_record) / sum(variance * in_record)
  h2_sd <- if (is.na(sd[[1]]) || h2 == 1) NA else sqrt(max(0, sum(slope * covariance %*% slope)))
  table <- data.frame(
    term = c(terms, "h2", "grm_scale"), estimate = c(variance, h2, variance[[1]] / reml$spread),
    sd = c(sd, h2_sd, sd[[1]] / reml$spread)
  )
  with_intervals(table)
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
