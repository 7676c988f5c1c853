# How much a Bayesian fit's genetic variance owes to its prior. docs/methods.md has the measures.

# The share is from 0 to 1, or NA if there are too few draws. `result` is one trait of a fit
# (R/fit_object.R), and `pev` is the mean over the individuals with records.
prior_share <- function(result, pev, marker_variances) {
  prior <- result$priors$markers
  genetic <- c(result$traces$genetic)
  if (length(genetic) < 100) {
    return(NA_real_)
  }
  ratio <- result$predictor$variance_ratio
  disagreement <- 1 - min(ratio, 1 / ratio)
  is_fixed <- if (prior$own_variances) !prior$estimate_scale else prior$df == Inf
  if (is_fixed) {
    reliability <- max(0, 1 - pev / mean(genetic))
    return(max(disagreement, 1 - reliability^2))
  }
  prob_zero <- prior$shares[1] %||% result$traces$prob_zero
  relative <- c(result$traces$marker * (1 - prob_zero)) * marker_variances / prior$genetic_variance
  slope <- log_density_slope(prior, relative)
  weight <- abs(stats::cov(log(relative), slope))
  shift <- abs(mean(slope)) * stats::var(log(relative)) / max(1 - weight, 1e-3)
  min(1, max(weight, 1 - exp(-shift), if (ratio < 1) disagreement))
}

# The slope of the prior's log density in the logarithm of the variance, which is `relative` to its
# prior mean.
log_density_slope <- function(prior, relative) {
  shape <- scale_shape(prior)
  df <- prior$df
  switch(prior_family(prior),
    own_variances = shape * (1 - relative),
    common_variance = if (prior$estimate_scale) {
      shape - (shape + df / 2) / (1 + (df - 2) / (2 * shape * relative))
    } else {
      (df - 2) / (2 * relative) - df / 2
    },
    # Any other family is judged only by how far its parameters are from the fitted variance.
    0 * relative
  )
}

# A sentence for a trait whose prior outweighs its data, or else NULL.
prior_remark <- function(result) {
  if (isTRUE(result$prior_share > 0.5)) {
    paste0(
      "The genetic variance owes more to its prior, with a mean of ",
      format(result$priors$markers$genetic_variance, digits = 3),
      ", than to the data. So do h2 and the reliabilities."
    )
  }
}

report_prior_shares <- function(fit) {
  remarks <- unlist(lapply(fit$traits, prior_remark))
  if (length(remarks) > 0) {
    inform_cubreed("prior", c(
      if (length(fit$traits) > 1) "For {.field {some(names(remarks))}}:",
      "{remarks[[1]]}",
      i = "Give the prior a {.arg genetic_variance} that is known for this trait, or compare the
           estimate of {.fn fit_gblup}, which has no prior."
    ))
  }
}
