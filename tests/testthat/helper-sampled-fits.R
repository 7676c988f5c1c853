# Fits of the arguments that helper-sampled-cases.R gives.

sampled_fit <- function(case, ..., iterations = 30, burn_in = 10, chains = 2, seed = 1,
                        device = "cpu") {
  settings <- list(iterations = iterations, burn_in = burn_in, chains = chains, seed = seed)
  arguments <- c(case, list(..., device = device, progress = FALSE), settings)
  unconverged(suppressMessages(do.call("fit_bayes", arguments))) # nolint: object_usage.
}

# With a ridge prior and known variances, the posterior of `bayes` is that of `blup`. `share` is the
# largest Monte Carlo error of a posterior mean, over its posterior standard deviation.
sampled_twins <- function(case, iterations = 2100) {
  bayes <- sampled_fit(case, prior = bayes_ridge(), iterations = iterations, burn_in = 100)
  share <- 1 / sqrt(min(unlist(lapply(bayes$traits, function(trait) trait$diagnostics$ess))))
  # Chains that mixed badly would let anything pass.
  stopifnot(share < 0.07)
  blup <- suppressMessages(do.call("fit_blup", c(case, device = "cpu", progress = FALSE)))
  list(bayes = bayes, blup = blup, share = share, data = case[[2]])
}

# Two correlated traits on markers, with every variance to estimate.
estimated_case <- function(formula = cbind(y1, y2) ~ sex + (1 | herd), ...) {
  herd <- sampled_herd(...) # nolint: object_usage.
  herd$data$sick <- herd$data$y3 > stats::median(herd$data$y3, na.rm = TRUE)
  list(formula, herd$data, herd$genotypes, correlated = TRUE)
}
