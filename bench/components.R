# Times 10 principal components beside plink2's, and how long Ctrl-C takes to stop them. Unrelated
# individuals have the closest eigenvalues, and so take the longest.
#   Rscript bench/components.R [individuals] [markers]
library(cubreed)
source("bench/tools.R")

size <- as.numeric(c(commandArgs(TRUE), NA, NA))
size <- ifelse(is.na(size[1:2]), c(10000, 20000), size[1:2])
threads <- cores
devices <- c("cpu", if (has_gpu) "cuda")
seconds <- function(code) system.time(code)[["elapsed"]]

populations <- list(
  breeds = function() simulate_population(size[[1]], size[[2]], breeds = 5, seed = 1)$genotypes,
  unrelated = function() {
    set.seed(1)
    names <- list(paste0("i", seq_len(size[[1]])), paste0("m", seq_len(size[[2]])))
    counts <- matrix(stats::rbinom(prod(size), 2, 0.3), size[[1]], dimnames = names)
    as_genotypes(counts, map = data.frame(
      marker = names[[2]], chromosome = 1, position = seq_len(size[[2]]), allele = "A",
      other_allele = "G"
    ))
  }
)

row <- function(program, time, eigenvalues, exact) {
  data.frame(program, seconds = time, worst_error = max(abs(eigenvalues / exact - 1)))
}

# It starts from the genotypes, so its time includes the relationships.
time_plink <- function(stem, mode, exact) {
  options <- c("--bfile", stem, "--pca 10", mode, "--threads", threads, "--seed 1 --out", stem)
  time <- seconds(stopifnot(system2("plink2", options, stdout = FALSE) == 0))
  row(paste("plink2 --pca", mode), time, scan(paste0(stem, ".eigenval"), quiet = TRUE), exact)
}

seconds_to_stop <- function(delay, relationship) {
  sent <- Sys.time() + delay
  tryCatch(interrupt = function(interrupt) as.numeric(Sys.time() - sent, units = "secs"), {
    system(sprintf("(sleep %f; kill -INT %d)", delay, Sys.getpid()), wait = FALSE)
    repeat principal_components(relationship, device = "cpu")
  })
}

# Errors are measured from the first row's eigenvalues.
measure <- function(name) {
  genotypes <- populations[[name]]()
  relating <- seconds(relationship <- grm(genotypes, "standardised", progress = FALSE))
  rows <- list()
  exact <- NULL
  for (device in devices) {
    time <- seconds(found <- principal_components(relationship, device = device))
    exact <- c(exact, found$variance$eigenvalue)[1:10]
    rows[[device]] <- row(paste("cubreed on", device), time, found$variance$eigenvalue, exact)
  }
  stem <- tempfile()
  write_plink(genotypes, stem)
  on.exit(unlink(paste0(stem, "*")))
  rows <- c(rows, lapply(c("", "approx"), time_plink, stem = stem, exact = exact))
  stopping <- max(vapply(c(0.2, 0.6, 1.5), seconds_to_stop, 0, relationship))
  cat(sprintf("%s: grm() took %.1f s, and Ctrl-C at most %.2f s\n", name, relating, stopping))
  data.frame(population = name, do.call(rbind, rows))
}

report(do.call(rbind, lapply(names(populations), measure)))
