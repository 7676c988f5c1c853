# Turns independent chains into the seconds for a given Monte Carlo error. docs/performance.md has
# the method.

source("bench/sampler_tools.R")

wanted_draws <- 1000 # Effective ones.
charged_burn_in <- 1000

# The sum over rows of the variance across columns.
summed_variance <- function(x) sum((x - rowMeans(x))^2) / (ncol(x) - 1)

# All inclusion probabilities err together with prob_zero, and a few chains say little about one
# such number. So that part is taken from prob_zero's own effective samples.
inclusion_error <- function(inclusion, prob_zero, ess) {
  if (is.na(ess)) {
    return(summed_variance(inclusion))
  }
  slope <- rowMeans(inclusion * (1 - inclusion))
  slope <- slope / mean(slope)
  summed_variance(inclusion - outer(slope, colMeans(inclusion))) +
    sum(slope^2) * stats::var(c(prob_zero)) / ess
}

# Each of the `runs` is an independent chain, with its `gebv`, `pev`, `inclusion`, `traces`, and the
# seconds of its `rest`, `burn_in` and `sampling`. The spread of their means is their error.
mixing_row <- function(sampler, runs, case) {
  by_run <- function(name) sapply(runs, `[[`, name)
  trace <- function(name) sapply(runs, function(run) c(run$traces[[name]], NA)[seq_len(case$timed)])
  ess_of <- function(x) if (anyNA(x)) NA else suppressWarnings(posterior::ess_bulk(x)) / ncol(x)
  inclusion <- rowMeans(by_run("inclusion"))
  of_prob_zero <- ess_of(trace("prob_zero"))
  ess <- c(
    gebv = sum(rowMeans(by_run("pev"))) / summed_variance(by_run("gebv")),
    genetic = ess_of(trace("genetic")),
    inclusion = sum(inclusion * (1 - inclusion)) /
      inclusion_error(by_run("inclusion"), trace("prob_zero"), of_prob_zero),
    prob_zero = of_prob_zero
  )
  each <- mean(by_run("sampling")) / case$timed
  start <- mean(by_run("rest") + by_run("burn_in")) + (charged_burn_in - case$warm_up) * each
  c(
    list(sampler = sampler, ms = 1000 * each, start_s = start), per = as.list(case$timed / ess),
    seconds = as.list(start + each * case$timed * wanted_draws / ess)
  )
}
