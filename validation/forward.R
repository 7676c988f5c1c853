# Holds forward_validate() to simulated truth, in herds under selection: with the right model, with
# a wrong heritability, and with an environmental trend that the model ignores. It fails if, with
# the right model, a figure is off on average or its 95% intervals do not cover as they should.
#
#   Rscript validation/forward.R [replicates]
library(cubreed)
source("tests/testthat/helper-forward.R")

replicates <- as.integer(c(commandArgs(TRUE), 400)[[1]])
cases <- list(
  right = list(assumed = 0.3, trend = 0), h2_high = list(assumed = 0.6, trend = 0),
  h2_low = list(assumed = 0.1, trend = 0), trend = list(assumed = 0.3, trend = 0.5)
)
results <- lapply(cases, function(case) {
  do.call(rbind, lapply(seq_len(replicates), function(seed) {
    validate_herd(selected_herd(seed, trend = case$trend), case$assumed)
  }))
})
figures <- c("bias", "dispersion", "accuracy")
shown <- c(rbind(figures, paste0("true_", figures)), "genetic_variance", "true_variance")
print(round(vapply(results, function(x) colMeans(x[shown]), numeric(length(shown))), 3))

right <- results$right
errors <- with(right, cbind(bias, dispersion = dispersion - 1, accuracy = accuracy - true_accuracy))
covered <- function(errors, se) colMeans(abs(errors) < stats::qnorm(0.975) * se)
coverage <- covered(errors, right[paste0(figures, "_se")])
naive <- covered(errors[, 1:2], right[c("naive_bias_se", "naive_dispersion_se")])
print(round(rbind(coverage, naive = c(naive, NA)), 3))
stopifnot(
  abs(colMeans(errors)) < 4 * apply(errors, 2, stats::sd) / sqrt(replicates),
  abs(coverage - 0.95) < 4 * sqrt(0.95 * 0.05 / replicates)
)
