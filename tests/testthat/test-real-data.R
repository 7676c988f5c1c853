# `variances` and the file hold posterior means from long runs of BGLR 1.1.4.
expect_bglr <- function(fit, path, variances) {
  reference <- read_phenotypes(path)
  values <- breeding_values(fit)
  reference <- reference[match(values$id, reference$id), ]
  testthat::expect_gte(stats::cor(values$gebv, reference$gebv), 0.998)
  testthat::expect_lt(abs(stats::sd(values$gebv) / stats::sd(reference$gebv) - 1), 0.05)
  testthat::expect_lt(abs(mean(values$pev) / mean(reference$pev) - 1), 0.05)
  # BGLR's runs were longer, so their Monte Carlo error is at most ours. They are given to 3 digits.
  found <- component(fit, names(variances))
  mcse <- sqrt(2 * found$sd^2 / found$ess + (10^floor(log10(variances)) / 100)^2 / 12)
  expect_within(found$estimate, variances, mcse, at_most = 0.05 * variances)
}

expect_converges <- function(formula, data, device, ...) {
  testthat::expect_warning(regexp = NA, {
    # Some of the pines lack most of their calls.
    fit <- suppressWarnings(classes = "cubreed_warning_call_rate", fit_bayes(
      formula, data$records, data$genotypes, ...,
      seed = 1, device = device, progress = FALSE
    ))
  })
  fit
}

for (device in c("cpu", "cuda")) {
  test_that(paste("the mice's weights give BGLR's answer on", device), {
    fit <- expect_converges(weight ~ sex + (1 | cage), mice(), local_device(device),
      prior = bayes_c(0.95, genetic_variance = 3), residual = variance_prior(4),
      random = list(cage = variance_prior(2))
    )
    variances <- c(genetic = 2.49, residual = 3.48, cage = 2.34)
    expect_bglr(fit, real_data("mice", "bglr_weight.csv"), variances)
    # A fit that has converged has at least 100 effective draws.
    males <- fixed_effects(fit)[2, ]
    expect_within(males$estimate, 5.87, males$sd / sqrt(100), at_most = 0.0587)
  })

  test_that(paste("wheat yield gives BGLR's answer on", device), {
    fit <- expect_converges(E1 ~ 1, wheat(), local_device(device),
      prior = bayes_c(0.95, genetic_variance = 0.5), residual = variance_prior(0.5)
    )
    expect_bglr(fit, real_data("wheat", "bglr_E1.csv"), c(genetic = 0.374, residual = 0.620))
  })

  test_that(paste("the defaults converge on mice, wheat and pine on", device), {
    local_device(device)
    expect_converges(weight ~ sex + (1 | cage), mice(), device)
    expect_converges(E1 ~ 1, wheat(), device)
    expect_converges(dbh ~ 1, pine(), device)
    expect_converges(gall ~ 1, pine(), device)
  })
}
