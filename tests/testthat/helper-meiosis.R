# One gamete from each row of two matrices of haplotypes. Crossovers fall at random, one to a
# Morgan.
plain_gametes <- function(first, second, map) {
  count <- nrow(first)
  from_first <- matrix(FALSE, count, nrow(map))
  for (columns in split(seq_len(nrow(map)), map$chromosome)) {
    columns <- columns[order(map$cm[columns])]
    crossovers <- stats::rbinom(count, 1, 0.5)
    for (k in seq_along(columns)) {
      morgans <- (map$cm[[columns[[k]]]] - map$cm[[columns[[max(1, k - 1)]]]]) / 100
      crossovers <- crossovers + stats::rpois(count, morgans)
      from_first[, columns[[k]]] <- crossovers %% 2 == 1
    }
  }
  ifelse(from_first, first, second)
}

with_phase <- function(first, second, map) {
  genotypes <- as_genotypes(first + second, map)
  genotypes$phase <- as_genotypes(first, map, ploidy = 1)$codes
  genotypes
}

# So many calls are each replaced by one of the other two.
with_errors <- function(counts, rate, seed = 1) {
  withr::local_seed(seed)
  wrong <- which(stats::runif(length(counts)) < rate)
  replace(counts, wrong, (counts[wrong] + sample(2L, length(wrong), replace = TRUE)) %% 3L)
}
