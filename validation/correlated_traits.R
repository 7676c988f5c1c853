# Holds the sampler's correlated traits to simulated truth, with the default priors. It fails if
# the priors push a genetic correlation, if its intervals do not cover it, if a trait of low
# heritability gains nothing from a correlated one, or if selecting purebreds on the crossbred trait
# is no better than selecting on their own.
#
#   Rscript validation/correlated_traits.R [replicates] [device]
library(cubreed)

replicates <- as.integer(c(commandArgs(TRUE), 12)[[1]])
device <- c(commandArgs(TRUE)[-1], "auto")[[1]]

fit_briefly <- function(formula, data, genotypes, ...) {
  suppressWarnings(classes = "cubreed_warning_convergence", suppressMessages(fit_bayes(
    formula, data, genotypes, ...,
    iterations = 2000, chains = 1, seed = 1, device = device, progress = FALSE
  )))
}

values_of <- function(fit, trait, ids) {
  values <- breeding_values(fit)
  if (!is.null(values[["trait"]])) values <- values[values$trait == trait, ]
  values$gebv[match(ids, values$id)]
}

simulate <- function(n, seed, ...) {
  simulate_population(n, 400, qtl = 100, traits = 2, seed = seed, ...)
}

estimate_correlation <- function(seed, truth) {
  herd <- simulate(1000, seed, genetic_correlation = truth)
  fit <- fit_briefly(cbind(y1, y2) ~ 1, herd$phenotypes, herd$genotypes, correlated = TRUE)
  cell <- function(what) correlations(fit, what)[["genetic(id)"]][1, 2]
  c(estimate = cell("estimate"), covered = cell("lower") < truth && truth < cell("upper"))
}

borrow <- function(seed) {
  herd <- simulate(800, seed, h2 = c(0.1, 0.5), genetic_correlation = 0.7)
  data <- herd$phenotypes
  accuracy <- function(...) {
    cor(values_of(fit_briefly(..., data, herd$genotypes), "y1", data$id), data$true_value1)
  }
  c(alone = accuracy(y1 ~ 1), together = accuracy(cbind(y1, y2) ~ 1, correlated = TRUE))
}

# Purebreds have only the first trait, and crossbreds only the second. The gain is the true
# crossbred value of each breed's best tenth.
select_purebreds <- function(seed) {
  herd <- simulate(1600, seed, h2 = 0.3, breeds = 2, crossbreds = 800, genetic_correlation = 0.6)
  data <- herd$phenotypes
  is_pure <- data$breed != "AxB"
  data$y1[!is_pure] <- NA
  data$y2[is_pure] <- NA
  pure <- data[is_pure, ]
  gain <- function(gebv) {
    mean(unlist(lapply(split(seq_along(gebv), pure$breed, drop = TRUE), function(own) {
      truth <- pure$true_value2[own]
      mean(truth[gebv[own] > stats::quantile(gebv[own], 0.9)]) - mean(truth)
    })))
  }
  both <- fit_briefly(list(y1 ~ breed, y2 ~ 1), data, herd$genotypes, correlated = TRUE)
  own <- fit_briefly(y1 ~ breed, pure, herd$genotypes)
  c(own = gain(values_of(own, "y1", pure$id)), crossbred = gain(values_of(both, "y2", pure$id)))
}

replicated <- function(f, ...) t(sapply(seq_len(replicates), f, ...))
standard_error <- function(x) stats::sd(x) / sqrt(length(x))
results <- list(
  "correlation of 0" = replicated(estimate_correlation, 0),
  "correlation of 0.9" = replicated(estimate_correlation, 0.9),
  "accuracy at an h2 of 0.1" = replicated(borrow),
  "crossbred gain" = replicated(select_purebreds)
)
print(lapply(results, function(x) {
  round(rbind(mean = colMeans(x), se = apply(x, 2, standard_error)), 3)
}))

gains <- lapply(results[3:4], function(x) x[, 2] - x[, 1])
stopifnot(
  abs(mean(results[[1]][, "estimate"])) < 0.05, abs(mean(results[[2]][, "estimate"]) - 0.9) < 0.05,
  mean(c(results[[1]][, "covered"], results[[2]][, "covered"])) > 0.85,
  vapply(gains, function(x) mean(x) > 3 * standard_error(x), TRUE)
)
