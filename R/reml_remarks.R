# What a user should know of REML's estimates.

# A trait's `reml`: the `iterations`, whether they `converged`, the rows of its variance components
# that are estimated `at_zero` or are `unidentified`, the ranks of any matrices of `low_rank`, and
# any `misfit` of given variances. `monte_carlo` has the number of `samples` of a REML that took
# any, and the largest `error` that they leave in an estimate, over its standard error.
reml_status <- function(climbed, components, parameters, trait) {
  terms <- climbed$system$model$terms
  is_confounded <- unlist(Map(function(term, columns) {
    trait %in% term$columns$trait[columns]
  }, terms, climbed$confounded %||% list(integer())))
  confounded <- names(terms)[is_confounded]
  rows <- rbind(components, parameters$autocorrelations)
  rows <- rows[!rows$term %in% c("h2", "grm_scale"), ]
  # The autocorrelations of a term without variance mean nothing, and need no remark of their own.
  absent <- terms[vapply(parameters$covariances, function(x) all(x$estimate == 0), TRUE)]
  moot <- unlist(lapply(absent, function(term) term$autocorrelations$name))
  unidentified <- setdiff(rows$term[!rows$identified], moot)
  lacks_covariance <- function(x) all(diag(x$identified)) && !all(x$identified)
  of_covariances <- Filter(lacks_covariance, parameters$covariances)
  status <- list(
    iterations = climbed$iterations, converged = climbed$converged,
    at_zero = rows$term[rows$estimate == 0 & rows$identified & !rows$is_known],
    unidentified = c(confounded, if (climbed$converged) c(unidentified, names(of_covariances))),
    low_rank = unlist(Map(low_rank, terms, parameters$covariances)),
    misfit = if (climbed$converged) variance_misfit(climbed)
  )
  status$monte_carlo <- climbed$monte_carlo
  status
}

# y'P y is chi-squared if the variances are right, and REML makes it equal to its degrees of
# freedom. This is its ratio to those where given variances put it far off, and otherwise NULL.
variance_misfit <- function(climbed) {
  model <- climbed$system$model
  freedom <- length(model$response) - model$coefficients
  squares <- sum(model$response * climbed$point$projected)
  chance <- stats::pchisq(squares, freedom, lower.tail = squares < freedom)
  is_given <- vapply(model$terms, function(term) !all(is.na(term$given)), TRUE)
  if (any(is_given) && chance < 1e-6 && abs(log(squares / freedom)) > log(3)) squares / freedom
}

# NULL unless the estimated columns that have a variance are linearly dependent.
low_rank <- function(term, covariance) {
  varies <- diagonal(covariance$estimate) > 0
  if (sum(varies) > 1 && anyNA(term$given)) {
    values <- eigen(stats::cov2cor(covariance$estimate[varies, varies]), TRUE, TRUE)$values
    if (min(values) < 1e-8) sum(values >= 1e-8)
  }
}

# A trait's reml_status() as sentences, by topic. A topic with nothing to say is NULL.
reml_remarks <- function(reml) {
  say <- function(template, terms) if (length(terms) > 0) sprintf(template, toString(terms))
  list(
    unconverged = if (!reml$converged) "REML has not converged, so the variances are not reliable.",
    monte_carlo = say(
      "The Monte Carlo error of the variances is up to %s of their standard errors.",
      sprintf("%.2f", reml$monte_carlo$error)
    ),
    unidentified = say("The data cannot separate these variances: %s.", reml$unidentified),
    at_zero = say("These variances are estimated at zero: %s.", reml$at_zero),
    low_rank = say(
      "The likelihood peaks at a singular covariance matrix for %s.",
      sprintf("%s (rank %d)", names(reml$low_rank), reml$low_rank)
    )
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
      i = "{.fn extend_fit} goes on from here. If that does not help, look for records that are
           copies of each other, or simplify the random terms."
    ))
  }
  if (!is.null(remarks$unidentified)) {
    warn_cubreed("variance", c(
      "{remarks$unidentified}",
      i = "Remove a term that repeats another, a fixed effect, or the residual; or give one of them
           in {.arg variances}."
    ))
  }
  if (reml$converged && isTRUE(reml$monte_carlo$error > 1 / 6)) {
    warn_cubreed("variance", c(
      "{remarks$monte_carlo}",
      i = "Even {counted(reml$monte_carlo$samples, 'sample')} leave that much, because the data say
           little about some variance. Simplify the random terms, or use
           {.code solver = \"exact\"}."
    ))
  }
  report_misfit(reml$misfit, trait)
  if (!is.null(remarks$at_zero)) {
    inform_cubreed("variance", c(
      "{remarks$at_zero}",
      i = if ("genetic" %in% reml$at_zero) {
        "Every breeding value is then 0, apart from any known genes or groups. If the variance is
         known from elsewhere, give it to {.fn fit_blup} in {.arg variances}."
      }
    ))
  }
}

report_misfit <- function(ratio, trait) {
  if (!is.null(ratio)) {
    say <- if (ratio > 1000) warn_cubreed else inform_cubreed
    say("variance", c(
      "{if (!is.null(trait)) paste0(trait, ': ')}The records vary {signif(ratio, 2)} times as much
       as the given variances imply.",
      i = "Check their units, and that the residual's is not too small. Breeding values and
           reliabilities need only the right ratios, but {.field pev} and {.field sd} need the
           sizes."
    ))
  }
}

# Plots that are almost perfectly correlated differ far less than their variance says.
report_smooth_trend <- function(autocorrelations) {
  if (NROW(autocorrelations) > 0 && all(autocorrelations$estimate > 0.95)) {
    inform_cubreed("variance", c(
      "The autocorrelations are near 1, so much of the trend's variance is a level that all its
       plots share.",
      i = "The heritabilities count that too, and so are too low. Breeding values are not affected.
           Fixed slopes along the rows and columns often take up so smooth a trend."
    ))
  }
}

# What correlated traits share is reported for the first alone.
report_fit_reml <- function(fit) {
  for (fitted in fit$models) {
    report_smooth_trend(fitted$autocorrelations)
    warn_selected_variance(fit, fitted)
    for (trait in fitted$traits) {
      reml <- fit$traits[[trait]]$reml
      shared <- list(converged = TRUE, misfit = NULL, monte_carlo = NULL)
      if (trait != fitted$traits[[1]]) reml[names(shared)] <- shared
      report_reml(reml, if (length(fit$traits) > 1) trait)
    }
  }
}

# Selection shows as a large effect of (J). That fixed effect takes up the response, from which REML
# would otherwise learn how much variance the selection has hidden.
warn_selected_variance <- function(fit, fitted) {
  is_given <- all(names(fitted$value_columns) %in% names(fit$training[["variances"]]))
  own <- function(table, term) table[table$term == term & table$trait %in% fitted$traits, ]
  gap <- own(fit$tables$fixed_effects, "(J)")
  genetic <- own(fit$tables$variance_components, "genetic")
  deviation <- sqrt(genetic$estimate[match(gap$trait, genetic$trait)])
  traits <- gap$trait[which(abs(gap$estimate) > pmax(2 * deviation, 3 * gap$sd, na.rm = TRUE))]
  if (!is_given && length(traits) > 0 && !anyNA(deviation)) {
    warn_cubreed("data", c(
      "The genetic variance of {.field {traits}} may be far too low.",
      x = "The genotyped are over two genetic standard deviations from the pedigree's base, as after
           selection.",
      i = "Estimate it with {.code metafounders = TRUE}, or from the pedigree alone."
    ))
  }
}
