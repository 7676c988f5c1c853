# Times the products of packed genotypes with vectors, M a and M'x, without their upload.
#   Rscript bench/genotype_products.R cpu      50,000 individuals on 2 cores; needs 2 GB
#   Rscript bench/genotype_products.R cuda     1,000,000 individuals; needs 16 GB on each side
# A second argument gives another number of individuals. docs/single-step.md describes the method.
source("bench/tools.R")
arguments <- commandArgs(TRUE)
device <- match.arg(arguments[1], c("cpu", "cuda"))
individuals <- as.numeric(c(arguments[-1], c(cpu = 5e4, cuda = 1e6)[[device]])[[1]])
markers <- 50000
cases <- data.frame(vectors = c(1, 1, 3, 16, 16, 48), bits = c(32, 40, 40, 16, 24, 24))
job <- list(
  backend = if (device == "cuda") "cuda" else utils::tail(cubreed:::cpp_instruction_sets(), 1),
  threads = if (device == "cuda") cores else 2, tile = 0, progress = identity
)

# The times depend only on how many calls are missing, so a long run of random bytes is repeated.
random_genotypes <- function(missing) {
  chance <- c((1 - missing) * c(1, 2, 1) / 4, missing)
  run <- as.raw(4^(0:3) %*% matrix(sample(0:3, 4 * 1000003, TRUE, chance), 4))
  list(
    ids = seq_len(individuals), map = list(marker = seq_len(markers)), codes_per_allele = 1L,
    codes = rep_len(run, ceiling(individuals / 4) * markers)
  )
}

time_products <- function(missing) {
  gc()
  genotypes <- random_genotypes(missing)
  rows <- Map(function(vectors, bits) {
    requests <- Map(function(cells, transposed) {
      list(vectors = matrix(rnorm(vectors * cells), vectors), transposed = transposed, bits = bits)
    }, c(markers, individuals), c(FALSE, TRUE))
    repeats <- if (device == "cuda") 10 else ceiling(5 / vectors)
    timed <- cubreed:::cpp_genotype_products(genotypes, rep(1, markers), requests, repeats, job)
    rates <- length(genotypes$codes) / timed$seconds / 1e9
    data.frame(missing, vectors, bits,
      ma_ms = 1000 * timed$seconds[[1]], mx_ms = 1000 * timed$seconds[[2]],
      ma_gb_s = rates[[1]], mx_gb_s = rates[[2]]
    )
  }, cases$vectors, cases$bits)
  do.call(rbind, rows)
}

set.seed(1)
cat(sprintf("%.0f individuals by %.0f markers: %s\n", individuals, markers, job$backend))
report(do.call(rbind, lapply(c(0, 0.01), time_products)))
