# Relationships by their definitions, from a plain matrix of counts.
plain_grm <- function(counts, method = "vanraden", ploidy = 2, weights = 1,
                      p = colMeans(counts, na.rm = TRUE) / ploidy) {
  weights <- rep_len(weights, ncol(counts))[!is.na(p)]
  x <- t(counts[, !is.na(p), drop = FALSE])
  p <- p[!is.na(p)]
  q <- 1 - p
  code <- switch(method,
    vanraden = x - ploidy * p,
    standardised = (x - ploidy * p) / sqrt(ploidy * p * q),
    dominance = -2 * p^2 * (x == 0) + 2 * p * q * (x == 1) - 2 * q^2 * (x == 2)
  )
  part <- switch(method, vanraden = ploidy * p * q, standardised = 1, dominance = (2 * p * q)^2)
  crossprod(sqrt(weights) * replace(code, is.na(code), 0)) / sum(weights * part)
}

# Every cell is compared: a mean difference would hide one wrong cell among millions.
expect_cells <- function(actual, expected, tolerance = 1e-11) {
  testthat::expect_identical(dimnames(actual), dimnames(expected))
  testthat::expect_lt(max(abs(actual - expected)), tolerance)
}
