# The sampler's mixed models: correlated traits beside BGLR's Multitrait(), in seconds for a given
# Monte Carlo error, and whole fits of single-step. docs/performance.md has the method.
#   Rscript bench/mixed_sampler.R [pattern of the cases to run]

source("bench/mixing_tools.R")

traits <- paste0("y", 1:4)
chance_in <- 0.05

gappy_herd <- function(case) {
  herd <- cubreed::simulate_population(case$individuals, case$markers,
    qtl = 1000, h2 = 0.5, seed = 1, missing_rate = 0.01, traits = length(traits)
  )
  set.seed(1)
  for (trait in traits) herd$phenotypes[[trait]][stats::runif(case$individuals) < 0.2] <- NA
  herd
}

# The priors have BGLR's indicators, which are independent, or else our defaults.
correlated_priors <- list(
  independent = cubreed::bayes_c((1 - chance_in)^length(traits), pleiotropy = chance_in),
  default = cubreed::bayes_c()
)

mix_correlated <- function(case) {
  herd <- gappy_herd(case)
  formula <- stats::reformulate("1", sprintf("cbind(%s)", toString(traits)))
  runs <- lapply(1:2, function(seed) {
    timed <- with_timing(cubreed::fit_bayes(formula, herd$phenotypes, herd$genotypes,
      correlated = TRUE, prior = correlated_priors[[case$prior]], chains = 1, seed = seed,
      iterations = case$warm_up + case$timed, burn_in = case$warm_up, device = case$device,
      threads = case$threads, progress = FALSE
    ))
    fit <- timed$result
    c(timed[c("burn_in", "sampling")], cubreed::breeding_values(fit), list(
      rest = timed$whole - timed$burn_in - timed$sampling, backend = fit$settings$backend,
      traces = fit$traits[[1]]$traces["genetic"], inclusion = cubreed::marker_effects(fit)$inclusion
    ))
  })
  mixing_row(runs[[1]]$backend, runs, case)
}

mix_multitrait <- function(case) {
  herd <- gappy_herd(case)
  term <- list(
    X = dense_matrix(herd$genotypes), model = "SpikeSlab", saveEffects = TRUE,
    inclusionProb = list(probIn = rep(chance_in, length(traits)), counts = rep(1e8, length(traits)))
  )
  mixing_row(paste("BGLR", packageVersion("BGLR")), case = case, lapply(1:2, function(seed) {
    set.seed(seed)
    gc()
    prefix <- tempfile()
    whole <- system.time(log <- capture.output(fit <- suppressMessages(BGLR::Multitrait(
      as.matrix(herd$phenotypes[traits]), list(x = term),
      nIter = case$warm_up + case$timed, burnIn = case$warm_up, thin = 1, saveAt = prefix
    ))))[["elapsed"]]
    each <- as.numeric(gsub(".*time:| s", "", grep("^Iter.*time:", log, value = TRUE)))
    stopifnot(length(each) == case$warm_up + case$timed)
    effects <- BGLR::readBinMatMultitrait(paste0(prefix, "ETA_x_beta.bin"))
    values <- lapply(seq_along(traits), function(k) tcrossprod(term$X, effects[, , k]))
    sampling <- sum(utils::tail(each, case$timed))
    list(
      gebv = unlist(lapply(values, rowMeans)), pev = unlist(lapply(values, apply, 1, stats::var)),
      inclusion = c(fit$ETA$x$d), traces = list(genetic = colMeans(values[[1]]^2)),
      rest = whole - sum(each), burn_in = sum(each) - sampling, sampling = sampling
    )
  }))
}

# Ten generations under selection. Half have a record, in groups of about 50 within a generation,
# and the last generation has none.
fit_single_step <- function(case) {
  n <- case$individuals
  herd <- cubreed::simulate_population(n, case$markers,
    qtl = 1000, h2 = 0.3, seed = 1, chromosomes = 30, generations = 10, genotyped = 0.1,
    missing_rate = 0.005
  )
  set.seed(1)
  is_young <- herd$phenotypes$generation == 10
  records <- herd$phenotypes[sort(sample(which(!is_young), n / 2)), ]
  records$group <- interaction(records$generation, sample(n / 1000, n / 2, replace = TRUE))
  records$y <- records$y + stats::rnorm(nlevels(records$group))[records$group]
  timed <- with_timing(cubreed::fit_bayes(y ~ sex + group, records, herd$genotypes,
    pedigree = herd$pedigree, seed = 1, device = case$device, threads = case$threads,
    iterations = if (case$timed > 0) case$warm_up + case$timed, burn_in = case$warm_up,
    progress = FALSE
  ))
  fit <- timed$result
  values <- cubreed::breeding_values(fit)
  young <- herd$phenotypes[is_young, ]
  diagnostics <- fit$traits[[1]]$diagnostics
  list(
    sampler = fit$settings$backend, iterations = fit$settings$iterations, seconds = timed$whole,
    rhat = max(diagnostics$rhat), ess = as.list(stats::setNames(diagnostics$ess, diagnostics$term)),
    accuracy = cor(values$gebv[match(young$id, values$id)], young$true_value)
  )
}

correlated <- list(
  "correlated, cuda" = sampler_case("cuda", 2000, warm_up = 1000, prior = "independent"),
  "correlated by default, cuda" = sampler_case("cuda", 2000, warm_up = 1000, prior = "default"),
  "correlated, cpu" = sampler_case("cpu", 400, warm_up = 200, prior = "independent", threads = 2),
  "correlated by default, cpu" = sampler_case("cpu", 600, prior = "default", threads = 2),
  "correlated, bglr" = sampler_case("bglr", 60, warm_up = 30)
)
# With 0 iterations it is the whole default fit.
single_step <- list(
  "single-step, cuda" = sampler_case("cuda", 0, warm_up = 1000, individuals = 1e5),
  "single-step of a million, cuda" = sampler_case("cuda", 0, warm_up = 1000, individuals = 1e6),
  "single-step, cpu" = sampler_case("cpu", 0, warm_up = 1000, individuals = 1e5, threads = 2)
)
if (any(is_wanted(names(correlated)))) {
  report(time_cases(correlated, list(bglr = mix_multitrait, cubreed = mix_correlated)))
}
if (any(is_wanted(names(single_step)))) {
  report(time_cases(single_step, list(bglr = NULL, cubreed = fit_single_step)))
}
