# Each kind of term, by every solver that takes it, against the plain fit of helper-plain-mixed.R.

# These stand in place of the animal's own term, and the others are added to it.
own_terms <- c(
  "animal", "both", "unstructured", "diagonal", "one_correlation", "factors", "regression"
)

expect_term_fits <- function(name, source, device) {
  case <- mixed_case(c(if (!name %in% own_terms) "animal", name), source, weights = "w")
  fits <- fits_by_solver(case, device = device)
  for (fit in fits) expect_plain_fit(fit, case, 1e-6)
  heights <- vapply(fits, function(fit) fit$models[[1]]$log_likelihood, 0)
  testthat::expect_lt(diff(range(heights)), 1e-6)
  expect_plain_peak(fits[[1]], case)
}

for (device in c("cpu", "cuda")) {
  for (name in names(mixed_terms())) {
    test_that(paste(mixed_terms()[[name]]$written, "is the plain fit at its peak on", device), {
      device <- local_device(device)
      expect_term_fits(name, "genotypes", device)
      if (name != "dominance") expect_term_fits(name, "pedigree", device)
    })
  }
}

test_that("the comparison with the plain fit notices a different model", {
  case <- mixed_case("animal", weights = "w")
  fit <- fit_case(case)
  case$weights <- NULL
  expect_error(expect_plain_fit(fit, case), "likelihood", class = "expectation_failure")
  expect_error(expect_plain_peak(fit, case), "rises", class = "expectation_failure")
})
