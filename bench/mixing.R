# Effective samples of BayesC with an estimated prob_zero, beside BGLR, and the wall time of the
# README's example. It needs BGLR, 22 GB, and the real data in CUBREED_DATA.
#   Rscript bench/mixing.R [pattern of the cases to run]

source("bench/sampler_tools.R")
source("tests/testthat/helper-data.R")

load_trial <- function(case) {
  if (case$data == "simulated") {
    herd <- simulate(case)
    return(list(genotypes = herd$genotypes, records = herd$phenotypes, formula = y ~ 1))
  }
  library(cubreed)
  formula <- list(mice = weight ~ sex + (1 | cage), wheat = E1 ~ 1)[[case$data]]
  c(match.fun(case$data)(), formula = formula)
}

# `traces` are matrices of draws by chains, and so is each of the breeding `values`. The values may
# be of a shorter run, and their effective samples are scaled to the traces' length.
mixing_row <- function(sampler, traces, values, seconds, draws) {
  ess <- function(x) suppressWarnings(posterior::ess_bulk(x))
  gebv <- stats::median(vapply(values, ess, 0)) * draws / length(values[[1]])
  found <- c(vapply(traces, ess, 0), gebv = gebv)
  c(
    list(sampler = sampler, seconds = seconds), ess = as.list(found),
    per_s = as.list(found / seconds), iterations_per = as.list(draws / found[1:3])
  )
}

mix_cubreed <- function(case) {
  trial <- load_trial(case)
  fit_for <- function(timed) {
    with_timing(cubreed::fit_bayes(trial$formula, trial$records, trial$genotypes,
      iterations = case$warm_up + timed, burn_in = case$warm_up, chains = case$chains, seed = 1,
      device = case$device, threads = case$threads, progress = FALSE
    ))$result
  }
  fit <- fit_for(case$timed)
  # A longer fit thins its traces of breeding values, which would hide how fast they mix.
  package <- asNamespace("cubreed")
  short <- if (case$timed > package$stored_draws) fit_for(package$stored_draws) else fit
  values <- package$split_traces(short$training$runs[[1]]$values, 100, case$chains)
  traces <- fit$traits[[1]]$traces[c("genetic", "prob_zero", "marker")]
  mixing_row(
    fit$settings$backend, traces, values, fit$timing[["sampling"]], case$timed * case$chains
  )
}

# With a `counts` of 2, its prior on probIn is uniform too.
mix_bglr <- function(case) {
  trial <- load_trial(case)
  records <- trial$records
  x <- dense_matrix(trial$genotypes[as.character(records$id), ])
  terms <- list(x = list(X = x, model = "BayesC", probIn = 0.5, counts = 2, saveEffects = TRUE))
  if (case$data == "mice") {
    terms$sex <- list(X = cbind(records$sex == records$sex[[1]]) * 1, model = "FIXED")
    terms$cage <- list(X = stats::model.matrix(~ 0 + factor(cage), records), model = "BRR")
  }
  prefix <- tempfile()
  run <- run_bglr(records[[all.vars(trial$formula)[[1]]]],
    ETA = terms, saveAt = prefix, warm_up = case$warm_up, timed = case$timed
  )
  values <- tcrossprod(x, BGLR::readBinMat(paste0(prefix, "ETA_x_b.bin")))
  drawn <- utils::tail(utils::read.table(paste0(prefix, "ETA_x_parBayesC.dat")), case$timed)
  traces <- list(genetic = colMeans(values^2), prob_zero = drawn[[1]], marker = drawn[[2]])
  traced <- asplit(values[round(seq(1, nrow(x), length.out = 100)), ], 1)
  mixing_row(
    paste("BGLR", packageVersion("BGLR")), traces, lapply(traced, c),
    sum(utils::tail(run$each, case$timed)), case$timed
  )
}

cases <- list()
# Iterations after the burn-in, on the GPU, on the CPU and in BGLR.
lengths <- list(
  wheat = c(20000, 20000, 40000), mice = c(8000, 4000, 5000), simulated = c(4000, 1000, 600)
)
for (data in names(lengths)) {
  case <- function(device, k, ...) {
    timed <- lengths[[data]][[k]]
    sampler_case(device, timed, data = data, warm_up = min(1000, timed / 2), ...)
  }
  cases[[paste(data, "on the GPU")]] <- case("cuda", 1, chains = 4)
  cases[[paste(data, "on the CPU")]] <- case("cpu", 2, chains = 4, threads = 2)
  cases[[paste(data, "in BGLR")]] <- case("bglr", 3)
}
report(time_cases(cases, list(bglr = mix_bglr, cubreed = mix_cubreed)))

time_example <- function(device) {
  trial <- load_trial(list(data = "mice"))
  whole <- system.time(fit <- cubreed::fit_bayes(trial$formula, trial$records, trial$genotypes,
    prior = cubreed::bayes_c(0.95), seed = 1, device = device, progress = FALSE
  ))
  list(device = device, iterations = fit$settings$iterations, seconds = whole[["elapsed"]])
}
devices <- c(if (has_gpu) "cuda", "cpu")
if (is_wanted("example")) {
  print(do.call(rbind, lapply(devices, in_fresh_process, measure = time_example)))
}
