# Simulation-based calibration (Talts and others 2018) of every prior and likelihood.
#   Rscript validation/calibration.R [device] [pattern of the cases to run] [data sets]
# Parameters are drawn from the prior and records from the model. If the sampler is right, the true
# value of anything is equally likely to take each rank among its posterior draws.

library(cubreed)
source("validation/prior_draws.R")
source("tests/testthat/helper-data.R")
`%||%` <- rlang::`%||%`
source("validation/calibration_mixed.R")
arguments <- commandArgs(TRUE)
device <- c(arguments, "auto")[[1]]
replicates <- as.integer(c(arguments[-(1:2)], 1500)[[1]])
draws <- 31
false_alarms <- 0.001

# Convergence figures take most of the time of so small a fit, and are not what is being checked.
assignInNamespace("diagnose", function(draws) c(rhat = NA_real_, ess = NA_real_), "cubreed")

# So few records would seldom be offered a swap, and the sweeps between would hide a wrong one.
usual_schedule <- utils::getFromNamespace("sweep_schedule", "cubreed")
assignInNamespace("sweep_schedule", ns = "cubreed", function(...) {
  schedule <- usual_schedule(...)
  replace(schedule, "swap_interval", min(schedule$swap_interval, 1))
})

cases <- list(
  "BayesC" = list(prior = bayes_c(0.6, 1)),
  "BayesC, prob_zero estimated" = list(prior = bayes_c(NULL, 1)),
  "BayesC, full sweeps" = list(prior = bayes_c(NULL, 1), sweep = "full"),
  "BayesC, sparse" = list(prior = bayes_c(0.8, 3)),
  # Here most loci are passed over, and those that are in stay long enough to be over-relaxed.
  "BayesC, very sparse" = list(prior = bayes_c(0.95, 10, df = 30), markers = 40),
  # Here the walk moves prob_zero further than its Gibbs updates do, and both are slow.
  "BayesC, many markers" = list(prior = bayes_c(NULL, 1), markers = 100, thin = 120),
  "BayesC, fixed variance" = list(prior = bayes_c(NULL, 1, df = Inf)),
  "BayesC, half-t" = list(prior = bayes_c(NULL, 1, estimate_scale = TRUE)),
  "ridge" = list(prior = bayes_ridge(1)),
  "ridge, half-t" = list(prior = bayes_ridge(1, estimate_scale = TRUE)),
  "BayesA" = list(prior = bayes_a(1)),
  "BayesA, scale estimated" = list(prior = bayes_a(1, estimate_scale = TRUE)),
  "BayesB" = list(prior = bayes_b(0.6, 1)),
  "BayesB, sparse" = list(prior = bayes_b(0.8, 3)),
  "BayesB, prob_zero estimated" = list(prior = bayes_b(NULL, 1)),
  "BayesB, both estimated" = list(prior = bayes_b(NULL, 1, 6, estimate_scale = TRUE)),
  "BayesR" = list(prior = bayes_r(genetic_variance = 1)),
  "BayesR, half-t" = list(prior = bayes_r(genetic_variance = 1, estimate_scale = TRUE)),
  "BayesR, fixed shares" = list(prior = bayes_r(c(0, 1, 20), c(0.5, 0.3, 0.2), 1)),
  "BayesR, sparse" = list(prior = bayes_r(c(0, 1, 20), c(0.8, 0.1, 0.1), 3)),
  "dominance" = list(prior = bayes_c(NULL, 1), dominance = bayes_b(NULL, 0.6)),
  "directional dominance" = list(
    prior = bayes_c(0.5, 1), dominance = bayes_c(NULL, 0.6), directional = TRUE
  ),
  "binary" = list(prior = bayes_c(NULL, 1, df = 10), classes = 2),
  "ordered" = list(prior = bayes_r(c(0, 1, 10), NULL, 1, df = 10), classes = 4)
)
cases <- c(cases, mixed_cases)
cases <- cases[grepl(c(arguments[-1], "")[[1]], names(cases))]

# Few records, so that one degree of freedom shows. Some individuals have two.
small_trial <- function(markers) {
  counts <- random_counts(12, markers, missing = 0.05, seed = 8)
  counts[1:9, 2] <- counts[1:9, 1]
  rows <- c(1:12, 1:4)
  list(
    genotypes = as_genotypes(counts), rows = rows, x = centre_counts(counts),
    h = centre_counts(1 * (counts == 1)), tilt = 1 - colMeans(counts, na.rm = TRUE),
    data = data.frame(
      id = rownames(counts)[rows], age = sin(1:16), pen = rep_len(1:3, 16), w = 2 * 3^cos(3 * 1:16)
    )
  )
}

# What is checked of the effects, for each column of `effects`. The last depends on the records, so
# it would show a sampler that ignored them.
describe_effects <- function(effects, trial, y) {
  a <- effects[seq_len(ncol(trial$x)), , drop = FALSE]
  list(
    first_effect = a[1, ], linked_pair = a[1, ] + a[2, ], included = colSums(a != 0),
    squares = colSums(a^2), last_effect = effects[nrow(effects), ],
    fit = c(as.numeric(y) %*% trial$x[trial$rows, ] %*% a)
  )
}

rank_among <- function(truth, draws) {
  # With no marker in the model, rounding leaves a genetic variance of about 1e-14.
  tied <- abs(draws - truth) <= 1e-9 * abs(truth) | pmax(abs(draws), abs(truth)) < 1e-11
  sum(draws < truth & !tied) + sample.int(sum(tied) + 1, 1) - 1
}

case_ranks <- function(case, trial) {
  case$residual <- if (is.null(case$classes)) variance_prior(1.5) else variance_prior(1, df = Inf)
  case$random <- variance_prior(0.5, df = if (is.null(case$classes)) 4 else 10)
  # Ranks need draws that are nearly independent, and liabilities mix more slowly.
  thin <- case$thin %||% if (is.null(case$classes)) 30 else 100
  truths <- replicate(replicates, draw_records(case, trial), simplify = FALSE)
  traits <- paste0("y", seq_len(replicates))
  trial$data[traits] <- lapply(truths, `[[`, "y")
  formula <- stats::reformulate(
    c(if (is.null(case$classes)) "age", "(1 | pen)"), as.call(lapply(c("cbind", traits), as.name))
  )
  fit <- suppressMessages(unconverged(fit_bayes(formula, trial$data, trial$genotypes,
    prior = case$prior, residual = case$residual, random = list(pen = case$random),
    weights = trial$data$w, dominance = case$dominance, directional = isTRUE(case$directional),
    iterations = thin * (8 + draws), burn_in = 8 * thin, thin = thin, chains = 1, seed = 1,
    sweep = case$sweep %||% "sparse", device = device, progress = FALSE
  )))
  do.call(rbind, Map(function(truth, trait) {
    sampled <- c(
      traces_of(fit, trait), describe_effects(stored_effects(fit, trait), trial, truth$y)
    )
    true <- c(truth$parameters, describe_effects(cbind(truth$effects), trial, truth$y))
    checked <- intersect(names(sampled), names(true))
    unlist(Map(rank_among, true[checked], sampled[checked]))
  }, truths, traits))
}

# How far the ranks' mean and spread are from a uniform's, in standard errors.
departures <- function(ranks) {
  shapes <- stats::poly(0:draws, 2) * sqrt(draws + 1)
  z <- apply(ranks, 2, function(rank) colSums(shapes[rank + 1, ]) / sqrt(length(rank)))
  stats::setNames(c(z), paste(rep(colnames(ranks), each = 2), c("(mean)", "(spread)")))
}

scores <- lapply(names(cases), function(name) {
  set.seed(sum(utf8ToInt(name)))
  case <- cases[[name]]
  z <- departures(if (name %in% names(mixed_cases)) {
    mixed_ranks(case, replicates, draws, device, rank_among)
  } else {
    case_ranks(case, small_trial(case$markers %||% 7))
  })
  worst <- which.max(abs(z))
  cat(sprintf(
    "%-36s %2d checks; the worst is %5.1f, for %s\n", name, length(z), z[worst], names(worst)
  ))
  z
})
scores <- unlist(scores)
limit <- stats::qnorm(1 - false_alarms / 2 / length(scores))
passed <- all(abs(scores) < limit)
cat(sprintf(
  "%s: %d checks, with a limit of %.2f.\n", if (passed) "Calibrated" else "NOT CALIBRATED",
  length(scores), limit
))
quit(status = if (passed) 0 else 3)
