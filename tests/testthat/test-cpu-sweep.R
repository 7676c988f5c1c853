# A major gene in the second block, so that the residuals' scale has to change within a sweep.
major_gene_records <- function(counts) {
  withr::local_seed(4)
  data.frame(
    id = rownames(counts), y = 20 * centre_counts(counts)[, 260] + stats::rnorm(nrow(counts))
  )
}

test_that("one chain or several are the same to the bit on more threads than cores", {
  counts <- random_counts(8500, 270, missing = 0.02)
  records <- major_gene_records(counts)
  for (genotypes in list(as_genotypes(counts), as_genotypes(0.9 * counts))) {
    # These give one group of few threads and of many, uneven groups, and a group for each chain.
    for (plan in list(c(1, 3), c(1, 34), c(5, 8), c(3, 12))) {
      run <- function(threads) {
        fit <- short_fit(y ~ 1, records, genotypes,
          iterations = 4, chains = plan[[1]], threads = threads
        )
        fit[c("tables", "traits")]
      }
      expect_identical(run(plan[[2]]), run(1))
    }
  }
})

for (backend in vector_sets) {
  test_that(paste(backend, "follows the portable kernels however the missing calls lie"), {
    counts <- random_counts(1100, 16 * 20)
    rate <- rep(c(0, 0.001, 0.01, 0.1, 0.6), each = 16 * 4)
    rate[c(1, 70, 140)] <- 0.99
    withr::with_seed(5, counts[stats::runif(length(counts)) < rate[col(counts)]] <- NA)
    effects <- function(set) {
      stored_effects(short_fit(y ~ 1, major_gene_records(counts), as_genotypes(counts),
        prior = bayes_ridge(), iterations = 3, burn_in = 0, device = local_backend(set)
      ))
    }
    found <- effects(backend)
    expected <- effects("portable")
    # Both are in single precision; the limit is that of test-replay.R.
    expect_lt(max(abs(found - expected)) / max(abs(expected)), 2e-5)
  })
}
