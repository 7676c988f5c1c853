# Expects each of `actual` to be within `errors` standard errors of `expected`, where `se` is a
# Monte Carlo or a sampling error. Right code exceeds 4 errors for one seed in 16,000, 3 for one in
# 370 and 2.5 for one in 80, so a test allows fewer than 4 only where 4 would hide a real fault.
# Where `se` comes from the code under test, a fault could inflate it: `at_most` caps the limit.
expect_within <- function(actual, expected, se, errors = 4, at_most = Inf) {
  distance <- abs(c(actual) - c(expected))
  is_within <- distance <= pmin(errors * se, at_most)
  testthat::expect(length(is_within) > 0 && isTRUE(all(is_within)), sprintf(
    "%s is up to %.3g, or %.2f standard errors, from %s. The limit is %g errors, and at most %.3g.",
    deparse1(substitute(actual)), max(distance), max(distance / se, 0, na.rm = TRUE),
    deparse1(substitute(expected)), errors, max(at_most)
  ))
}

# The standard error of the mean of independent values.
standard_error <- function(values) {
  stats::sd(values) / sqrt(length(values))
}

# One term's row of a fit's variance components.
component <- function(fit, term) {
  components <- variance_components(fit)
  components[match(term, components$term), ]
}
