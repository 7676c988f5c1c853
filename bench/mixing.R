# The seconds that BayesC takes to reach a given Monte Carlo error, beside BGLR.
# docs/performance.md has the method.
#   Rscript bench/mixing.R [pattern of the cases to run]
# CUBREED_DATA names the real data. BGLR needs 22 GB for the simulated data.

source("bench/mixing_tools.R")
source("tests/testthat/helper-data.R")

load_trial <- function(case) {
  if (case$data == "simulated") {
    herd <- simulate(case)
    return(list(genotypes = herd$genotypes, records = herd$phenotypes, formula = y ~ 1))
  }
  library(cubreed)
  formula <- list(mice = weight ~ sex + (1 | cage), wheat = E1 ~ 1, pine = dbh ~ 1)[[case$data]]
  c(match.fun(case$data)(), formula = formula)
}

timed_fit <- function(trial, case, seed, ...) {
  with_timing(cubreed::fit_bayes(trial$formula, trial$records, trial$genotypes,
    prior = cubreed::bayes_c(case$prob_zero), ..., seed = seed, device = case$device,
    threads = case$threads, progress = FALSE
  ))
}

# It also starts CUDA, which is no part of a fit's time.
load_cubreed <- function(case) {
  herd <- cubreed::simulate_population(50, 50, seed = 1)
  trial <- list(formula = y ~ 1, records = herd$phenotypes, genotypes = herd$genotypes)
  timed_fit(trial, case, 1, iterations = 20)$result$settings$backend
}

mix_cubreed <- function(case) {
  backend <- load_cubreed(case)
  trial <- load_trial(case)
  if (case$timed == 0) {
    timed <- timed_fit(trial, case, 1)
    components <- cubreed::variance_components(timed$result)
    return(list(
      sampler = backend, iterations = timed$result$settings$iterations, seconds = timed$whole,
      ess = as.list(stats::setNames(components$ess, components$term))
    ))
  }
  mixing_row(backend, case = case, lapply(seq_len(case$runs), function(seed) {
    timed <- timed_fit(trial, case, seed,
      iterations = case$warm_up + case$timed, burn_in = case$warm_up, chains = 1
    )
    c(timed[c("burn_in", "sampling")], cubreed::breeding_values(timed$result), list(
      rest = timed$whole - timed$burn_in - timed$sampling, traces = timed$result$traits[[1]]$traces,
      inclusion = cubreed::marker_effects(timed$result)$inclusion
    ))
  }))
}

# With a `counts` of 2 its prior on probIn is uniform too, and a huge one fixes that.
bglr_terms <- function(trial, case) {
  records <- trial$records
  terms <- list(x = list(
    X = dense_matrix(trial$genotypes[as.character(records$id), ]), model = "BayesC",
    probIn = 1 - c(case$prob_zero, 0.5)[[1]], counts = if (is.null(case$prob_zero)) 2 else 1e8,
    saveEffects = TRUE
  ))
  if (case$data == "mice") {
    terms$sex <- list(X = cbind(records$sex == records$sex[[1]]) * 1, model = "FIXED")
    terms$cage <- list(X = stats::model.matrix(~ 0 + factor(cage), records), model = "BRR")
  }
  terms
}

mix_bglr <- function(case) {
  trial <- load_trial(case)
  terms <- bglr_terms(trial, case)
  sampler <- paste("BGLR", packageVersion("BGLR"))
  mixing_row(sampler, case = case, lapply(seq_len(case$runs), function(seed) {
    set.seed(seed)
    gc()
    prefix <- tempfile()
    run <- run_bglr(trial$records[[all.vars(trial$formula)[[1]]]],
      ETA = terms, saveAt = prefix, warm_up = case$warm_up, timed = case$timed
    )
    values <- tcrossprod(terms$x$X, BGLR::readBinMat(paste0(prefix, "ETA_x_b.bin")))
    drawn <- utils::tail(utils::read.table(paste0(prefix, "ETA_x_parBayesC.dat")), case$timed)
    prob_zero <- if (is.null(case$prob_zero)) drawn[[1]]
    sampling <- sum(utils::tail(run$each, case$timed))
    list(
      gebv = rowMeans(values), pev = apply(values, 1, stats::var), inclusion = run$fit$ETA$x$d,
      traces = list(genetic = colMeans(values^2), prob_zero = prob_zero),
      rest = run$whole - sum(run$each), burn_in = sum(run$each) - sampling, sampling = sampling
    )
  }))
}

# A case for each device, or for BGLR, that has a number of iterations in `timed`. With 0 iterations
# it is the whole default fit. BGLR learns nothing in its burn-in, so that may be shorter than it is
# charged for.
contenders <- function(name, timed, runs = 2, ...) {
  cases <- lapply(names(timed), function(device) {
    is_peer <- device == "bglr"
    sampler_case(device, timed[[device]],
      warm_up = min(charged_burn_in, if (is_peer) timed[[device]] / 2),
      runs = if (is_peer) 2 else runs,
      threads = if (device == "cuda") cores else 1 + (device == "cpu"), ...
    )
  })
  stats::setNames(cases, paste(name, names(timed), sep = ", "))
}

simulated <- function(name, timed, ...) contenders(name, timed, data = "simulated", ...)
real <- function(data, timed) {
  c(
    contenders(data, timed, runs = 4, data = data),
    contenders(paste(data, "at 0.95"), timed[1:2] / 4, runs = 4, data = data, prob_zero = 0.95)
  )
}

chains <- c(
  simulated("50,000 markers", c(cuda = 4000, cpu = 1200, bglr = 150), prob_zero = 0.95),
  simulated("estimated", c(cuda = 4000, cpu = 1200)),
  simulated("500,000 markers", c(cuda = 1000, cpu = 400), markers = 5e5, prob_zero = 0.995),
  simulated("a million", c(cuda = 600), individuals = 1e6, prob_zero = 0.95),
  real("wheat", c(cuda = 4000, cpu = 8000, bglr = 5000)),
  real("pine", c(cuda = 4000, cpu = 4000, bglr = 2000)),
  real("mice", c(cuda = 8000, cpu = 6000, bglr = 1000))
)
defaults <- c(
  simulated("default of 10,000", c(cuda = 0, cpu = 0)),
  simulated("default of 100,000", c(cuda = 0), individuals = 1e5),
  simulated("default of a million", c(cuda = 0), individuals = 1e6),
  contenders("default of the mice", c(cuda = 0, cpu = 0), data = "mice", prob_zero = 0.95)
)
for (cases in list(chains, defaults)) {
  if (!any(is_wanted(names(cases)))) next
  report(time_cases(cases, list(bglr = mix_bglr, cubreed = mix_cubreed)))
}
