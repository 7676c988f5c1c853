# Times whole iterations of fit_bayes() beside BGLR, and measures each one's peak memory.
#   Rscript bench/sampler.R [individuals] [markers]
# It needs Linux, cubreed and BGLR. docs/performance.md describes the method.

source("bench/tools.R")
size <- as.numeric(c(commandArgs(TRUE), NA, NA)[1:2])
size[is.na(size)] <- c(10000, 50000)[is.na(size)]
warm_up <- 200

# Each contender simulates the same data for itself.
simulate <- function(size) {
  cubreed::simulate_population(size[[1]], size[[2]],
    qtl = min(1000, size[[2]]), h2 = 0.5, seed = 1, missing_rate = 0.01
  )
}

time_cubreed <- function(timed, device, threads, chains = 1) {
  herd <- simulate(size)
  whole <- system.time(fit <- suppressWarnings(cubreed::fit_bayes(
    y ~ 1, herd$phenotypes, herd$genotypes,
    prior = cubreed::bayes_c(0.95), iterations = warm_up + timed, burn_in = warm_up,
    chains = chains, seed = 1, device = device, threads = threads, progress = FALSE
  )))
  list(
    sampler = paste("cubreed", fit$settings$backend), threads = threads, chains = chains,
    ms = 1000 * fit$timing[["sampling"]] / timed,
    other_s = whole[["elapsed"]] - sum(fit$timing[c("burn_in", "sampling")]),
    accuracy = cor(cubreed::breeding_values(fit)$gebv, herd$phenotypes$true_value)
  )
}

time_bglr <- function(timed) {
  herd <- simulate(size)
  x <- matrix(0, nrow(herd$genotypes), ncol(herd$genotypes))
  for (columns in split(seq_len(ncol(x)), seq_len(ncol(x)) %/% 1000)) {
    centred <- scale(as.matrix(herd$genotypes[, columns]), scale = FALSE)
    x[, columns] <- replace(centred, is.na(centred), 0)
  }
  # A huge `counts` fixes probIn.
  markers <- list(X = x, model = "BayesC", probIn = 0.05, counts = 1e8)
  whole <- system.time(log <- capture.output(type = "message", fit <- BGLR::BGLR(
    herd$phenotypes$y,
    ETA = list(markers), nIter = warm_up + timed, burnIn = warm_up, thin = 1, saveAt = tempfile()
  )))
  seconds <- as.numeric(sub(".*Time/Iter= *", "", grep("Time/Iter", log, value = TRUE)))
  stopifnot(length(seconds) == warm_up + timed)
  list(
    sampler = paste("BGLR", packageVersion("BGLR")), threads = 1, chains = 1,
    ms = 1000 * mean(tail(seconds, timed)), other_s = whole[["elapsed"]] - sum(seconds),
    accuracy = cor(fit$yHat, herd$phenotypes$true_value)
  )
}

rows <- rbind(
  if (has_gpu) in_fresh_process(time_cubreed, 2000, "cuda", cores),
  if (has_gpu) in_fresh_process(time_cubreed, 2000, "cuda", cores, chains = 4),
  if (cores > 2) in_fresh_process(time_cubreed, 300, "cpu", cores),
  in_fresh_process(time_cubreed, 300, "cpu", 2),
  in_fresh_process(time_bglr, 50)
)
rows$times_bglr <- rows$chains * rows$ms[[nrow(rows)]] / rows$ms

cat(sprintf("%.0f individuals by %.0f markers\n", size[[1]], size[[2]]))
report(rows)
