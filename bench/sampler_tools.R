# Times whole iterations of one model, in cubreed or in BGLR. docs/performance.md has the method.

source("bench/tools.R")
size <- as.numeric(c(commandArgs(TRUE), NA, NA)[1:2])
size[is.na(size)] <- c(10000, 50000)[is.na(size)]
warm_up <- 200

# `bglr` is that program's name for the prior. All but the dense ones have a twentieth of loci in.
models <- list(
  "BayesC" = list(prior = cubreed::bayes_c(0.95), bglr = "BayesC"),
  "BayesB" = list(prior = cubreed::bayes_b(0.95), bglr = "BayesB"),
  "BayesR" = list(prior = cubreed::bayes_r(shares = c(0.95, 0.03, 0.015, 0.005))),
  "threshold" = list(prior = cubreed::bayes_c(0.95), bglr = "BayesC", cuts = c(-1, 0, 1)),
  "dominance" = list(prior = cubreed::bayes_c(0.95), bglr = "BayesC", dominance = TRUE),
  "BayesA" = list(prior = cubreed::bayes_a(), bglr = "BayesA"),
  "ridge" = list(prior = cubreed::bayes_ridge(), bglr = "BRR")
)

# Each contender simulates the same data for itself.
simulate <- function(model) {
  herd <- cubreed::simulate_population(size[[1]], size[[2]],
    qtl = min(1000, size[[2]]), h2 = 0.5, seed = 1, missing_rate = 0.01
  )
  if (!is.null(model$cuts)) {
    herd$phenotypes$y <- ordered(findInterval(herd$phenotypes$y, model$cuts))
  }
  herd
}

time_cubreed <- function(name, timed, device, threads, chains = 1) {
  model <- models[[name]]
  herd <- simulate(model)
  whole <- system.time(fit <- suppressWarnings(cubreed::fit_bayes(
    y ~ 1, herd$phenotypes, herd$genotypes,
    prior = model$prior, dominance = if (isTRUE(model$dominance)) model$prior,
    iterations = warm_up + timed, burn_in = warm_up, chains = chains, seed = 1, device = device,
    threads = threads, progress = FALSE
  )))
  list(
    model = name, sampler = paste("cubreed", fit$settings$backend), threads = threads,
    chains = chains, loci_in = sum(cubreed::marker_effects(fit)$inclusion),
    ms = 1000 * fit$timing[["sampling"]] / timed,
    other_s = whole[["elapsed"]] - sum(fit$timing[c("burn_in", "sampling")]),
    accuracy = cor(cubreed::breeding_values(fit)$gebv, herd$phenotypes$true_value)
  )
}

# The centred `code` of each call, with a missing one at the mean.
dense_matrix <- function(genotypes, code) {
  x <- matrix(0, nrow(genotypes), ncol(genotypes))
  for (columns in split(seq_len(ncol(x)), seq_len(ncol(x)) %/% 1000)) {
    centred <- scale(code(as.matrix(genotypes[, columns])), scale = FALSE)
    x[, columns] <- replace(centred, is.na(centred), 0)
  }
  x
}

time_bglr <- function(name, timed, burn_in = warm_up) {
  model <- models[[name]]
  herd <- simulate(model)
  codes <- c(identity, if (isTRUE(model$dominance)) function(x) 1 * (x == 1))
  # A huge `counts` fixes probIn.
  terms <- lapply(codes, function(code) {
    list(X = dense_matrix(herd$genotypes, code), model = model$bglr, probIn = 0.05, counts = 1e8)
  })
  whole <- system.time(log <- capture.output(type = "message", fit <- BGLR::BGLR(
    as.numeric(herd$phenotypes$y), if (is.null(model$cuts)) "gaussian" else "ordinal",
    ETA = terms, nIter = burn_in + timed, burnIn = burn_in, thin = 1, saveAt = tempfile()
  )))
  seconds <- as.numeric(sub(".*Time/Iter= *", "", grep("Time/Iter", log, value = TRUE)))
  stopifnot(length(seconds) == burn_in + timed)
  list(
    model = name, sampler = paste("BGLR", packageVersion("BGLR")), threads = 1, chains = 1,
    loci_in = if (is.null(fit$ETA[[1]]$d)) size[[2]] else sum(fit$ETA[[1]]$d),
    ms = 1000 * mean(tail(seconds, timed)), other_s = whole[["elapsed"]] - sum(seconds),
    accuracy = cor(fit$yHat, herd$phenotypes$true_value)
  )
}
