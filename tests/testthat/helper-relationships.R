# Relationships by their definitions, from a plain matrix of counts.
plain_grm <- function(counts, method = "vanraden", ploidy = 2, weights = 1,
                      p = colMeans(counts, na.rm = TRUE) / ploidy, pairwise = FALSE) {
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
  products <- crossprod(sqrt(weights) * replace(code, is.na(code), 0))
  products / if (pairwise) crossprod(sqrt(weights * part) * !is.na(x)) else sum(weights * part)
}

# For tests of the arithmetic on genotypes with many missing calls.
shrunken <- function(code) {
  suppressWarnings(code, "cubreed_warning_shrunken")
}

# The genotypes, with every second individual called at only every fifth marker.
on_two_chips <- function(genotypes) {
  sparse <- seq_len(nrow(genotypes)) %% 2 == 0
  chip <- genotypes[sparse, seq_len(ncol(genotypes)) %% 5 == 0]
  rbind(genotypes[!sparse, ], chip, markers = "all")[genotypes$ids, ]
}

# Every cell is compared: a mean difference would hide one wrong cell among millions.
expect_cells <- function(actual, expected, tolerance = 1e-11) {
  testthat::expect_identical(dimnames(actual), dimnames(expected))
  testthat::expect_lt(max(abs(actual - expected)), tolerance)
}
