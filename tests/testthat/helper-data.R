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
  unconverged(fit_bayes(formula, data, genotypes, ...,
    iterations = iterations, chains = chains, seed = seed, device = device, progress = FALSE
  ))
}

# In all but the time that they took and the calls that made them.
expect_same_fit <- function(actual, expected) {
  bare <- function(fit) {
    fit$timing <- fit$training$call <- NULL
    fit
  }
  testthat::expect_identical(bare(actual), bare(expected))
}

unconverged <- function(code) {
  suppressWarnings(code, "cubreed_warning_convergence")
}

# Two breeds and their crosses, with a continuous, a gappy, a binary and an ordered trait.
mixed_herd <- function(n = 150, markers = 60, seed = 1) {
  herd <- simulate_population(n, markers,
    qtl = 8, seed = seed, chromosomes = 3, breeds = 2, crossbreds = n %/% 2, dominance = 0.6,
    missing_rate = 0.02
  )
  withr::local_seed(seed)
  y <- herd$phenotypes$y
  herd$phenotypes <- data.frame(herd$phenotypes,
    age = stats::rnorm(n, 50, 5), pen = sample(letters[1:6], n, replace = TRUE),
    fat = replace(10 + y + stats::rnorm(n), sample(n, n %/% 4), NA),
    sick = y + stats::rnorm(n) > 0.4,
    score = cut(y + stats::rnorm(n), c(-Inf, -1, 0, 1, Inf), letters[1:4], ordered_result = TRUE)
  )
  herd
}

# The stored draws of one trait's effects, a column each: all chains of one draw, then the next. Any
# dominance effects follow the additive ones, and have their mean added.
stored_effects <- function(fit, trait = 1) {
  predictor <- fit$traits[[trait]]$predictor
  markers <- nrow(fit$map)
  loci <- markers * (1 + !is.null(predictor$dominance))
  flags <- seq_len(ceiling(loci / 8))
  decode <- function(bytes) {
    present <- which(as.logical(rawToBits(bytes[flags])))
    values <- readBin(bytes[-flags], "double", length(present), size = 4, endian = "little")
    replace(numeric(loci), present, values)
  }
  draws <- matrix(vapply(predictor$draws, decode, numeric(loci)), loci) * predictor$draw_scale
  if (loci == markers) {
    draws
  } else {
    draws + outer(seq_len(loci) > markers, predictor$dominance$direction)
  }
}

traces_of <- function(fit, trait = 1) {
  fit$traits[[trait]]$traces
}

mice <- function() {
  list(
    genotypes = read_genotypes(real_data("mice", "mice.bed")),
    records = read_phenotypes(real_data("mice", "phenotypes.csv"))
  )
}

pine <- function() {
  list(
    genotypes = read_genotypes(real_data("pine", "pine.bed")),
    records = read_phenotypes(real_data("pine", "phenotypes.csv"))
  )
}

wheat <- function() {
  counts <- utils::read.csv(real_data("wheat", "genotypes.csv"), check.names = FALSE)
  list(
    genotypes = as_genotypes(counts),
    records = read_phenotypes(real_data("wheat", "phenotypes.csv"))
  )
}

# For each row of `counts`, what its missing calls add to its `pev` and to its `own` variance.
plain_missing_calls <- function(fit, counts, training) {
  markers <- marker_effects(fit)[seq_len(ncol(counts)), ]
  genetic <- glance(fit)$genetic[[1]]
  squares <- colMeans(centre_counts(training)^2)
  variance <- squares / pmax(colMeans(!is.na(training)), 1e-9)
  effect <- markers$effect^2 + markers$sd^2
  list(
    pev = c(is.na(counts) %*% (variance * effect)) * genetic / sum(squares * effect),
    own = c(is.na(counts) %*% variance) * genetic / sum(squares)
  )
}

read_real <- function(...) {
  utils::read.csv(real_data(...), check.names = FALSE)
}

real_pedigree <- function(name) {
  suppressMessages(read_pedigree(real_data(name, "pedigree.csv")))
}

skip_without_png <- function() {
  path <- withr::local_tempfile(fileext = ".png")
  try(suppressWarnings(ggplot2::ggsave(path, ggplot2::ggplot(), width = 1, height = 1)), TRUE)
  testthat::skip_if_not(file.exists(path), "This R cannot draw PNG images")
}
