# cli wraps messages, so any space in `pattern` may have become a line break.
loosely <- function(pattern) {
  gsub(" ", "\\\\s+", pattern)
}

expect_cubreed_error <- function(code, kind, pattern) {
  testthat::expect_error(code, loosely(pattern), class = paste0("cubreed_error_", kind))
}

real_data <- function(...) {
  folder <- Sys.getenv("CUBREED_DATA")
  testthat::skip_if_not(dir.exists(folder), "CUBREED_DATA does not name the real data")
  file.path(folder, ...)
}

# Unlinked allele counts, with IDs and marker names.
random_counts <- function(n, markers, missing = 0, ploidy = 2, seed = 1) {
  withr::local_seed(seed)
  frequency <- rep(stats::runif(markers, 0.1, 0.9), each = n)
  counts <- matrix(stats::rbinom(n * markers, ploidy, frequency), n, markers)
  counts[stats::runif(n * markers) < missing] <- NA
  dimnames(counts) <- list(paste0("i", seq_len(n)), paste0("m", seq_len(markers)))
  counts
}

# Centred on the means of `rows`, which a missing call takes too.
centre_counts <- function(counts, rows = seq_len(nrow(counts))) {
  centred <- sweep(counts, 2, colMeans(counts[rows, , drop = FALSE], na.rm = TRUE))
  replace(centred, is.na(centred), 0)
}

small_herd <- function(n = 90, markers = 40, seed = 1) {
  herd <- simulate_population(n, markers, qtl = 4, seed = seed, chromosomes = 2)
  withr::local_seed(seed)
  herd$phenotypes$age <- stats::rnorm(n, 50, 5)
  herd$phenotypes$pen <- sample(letters[1:6], n, replace = TRUE)
  herd
}

# A fit too short to converge, without the warning that says so.
short_fit <- function(formula, data, genotypes, ..., iterations = 10, chains = 2, seed = 1,
                      device = "cpu") {
  withCallingHandlers(
    fit_bayes(formula, data, genotypes, ...,
      iterations = iterations, chains = chains, seed = seed, device = device, progress = FALSE
    ),
    cubreed_warning_convergence = function(warning) invokeRestart("muffleWarning")
  )
}

# The stored draws of the marker effects, a column each: all chains of one draw, then the next.
stored_effects <- function(fit) {
  markers <- nrow(marker_effects(fit))
  flags <- seq_len(ceiling(markers / 8))
  decode <- function(bytes) {
    present <- which(as.logical(rawToBits(bytes[flags])))
    values <- readBin(bytes[-flags], "double", length(present), size = 4, endian = "little")
    replace(numeric(markers), present, values)
  }
  matrix(vapply(fit$predictor$draws, decode, numeric(markers)), markers) * fit$predictor$draw_scale
}

mice <- function() {
  list(
    genotypes = read_genotypes(real_data("mice", "mice.bed")),
    records = read_phenotypes(real_data("mice", "phenotypes.csv"))
  )
}

wheat <- function() {
  counts <- utils::read.csv(real_data("wheat", "genotypes.csv"), check.names = FALSE)
  list(
    genotypes = as_genotypes(counts),
    records = read_phenotypes(real_data("wheat", "phenotypes.csv"))
  )
}
