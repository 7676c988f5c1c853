# Checks results of more than 2^31 cells against plain R, at scattered cells. It takes 20 GB.
#   Rscript bench/large_result.R
library(cubreed)

size <- 47003
set.seed(1)
picked <- sort(c(1, sample(size, 300), size - 0:20))

check <- function(name, result, expected) {
  error <- max(abs(result[picked, picked] - expected))
  cat(sprintf("%s: %.0f cells, largest error %.1e\n", name, length(result), error))
  stopifnot(error < 1e-10)
}

genotypes <- simulate_population(size, 2003, seed = 1, missing_rate = 0.01)$genotypes
counts <- as.matrix(genotypes)
p <- colMeans(counts, na.rm = TRUE) / 2
centred <- sweep(counts[picked, ], 2, 2 * p)
centred[is.na(centred)] <- 0
check("grm", grm(genotypes, progress = FALSE), tcrossprod(centred) / sum(2 * p * (1 - p)))
invisible(gc())

x <- matrix(rnorm(101 * size), 101)
check("covariance", covariance(x, progress = FALSE), cov(x[, picked]))
cat("on", c(cuda_info()$devices$name, "the CPU")[[1]], "\n")
