# Monte Carlo REML against exact REML.

# The covariances and then the autocorrelations, or their errors, as one vector.
parameter_vector <- function(fit, what = "estimate") {
  unlist(c(covariances(fit, what), Filter(Negate(is.matrix), correlations(fit, what))))
}

# Each estimate is within a third of a standard error of the exact one, and the reported Monte Carlo
# error accounts for the gap. That leaves out the last step's own error, of up to 0.05.
expect_near_exact <- function(sampled, exact) {
  testthat::expect_identical(sampled$models[[1]]$solver, "iterative")
  testthat::expect_true(sampled$traits[[1]]$reml$converged)
  sd <- parameter_vector(exact, "sd")
  free <- !is.na(sd)
  estimates <- parameter_vector(sampled)
  se <- pmax(parameter_vector(sampled, "mcse"), 0.05 * sd, na.rm = TRUE)
  expect_within(estimates[free], parameter_vector(exact)[free], se[free], at_most = sd[free] / 3)
  testthat::expect_lt(sampled$traits[[1]]$reml$monte_carlo$error, 0.12)
}

# The `sampled` and the `exact` fit of a mixed_case(), once they are held to each other.
expect_sampled_case <- function(case, ..., device = "cpu") {
  # A case's effect of (J) is drawn at random, and can be as large as selection would make it.
  fit <- function(...) {
    suppressWarnings(fit_case(case, ..., reliability = FALSE, threads = 1), "cubreed_warning_data")
  }
  fits <- list(sampled = fit(..., solver = "iterative", device = device), exact = fit(...))
  expect_near_exact(fits$sampled, fits$exact)
  invisible(fits)
}
