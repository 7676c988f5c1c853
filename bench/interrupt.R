# Measures how long Ctrl-C takes to stop fit_bayes(), from set-up to sampling.
#   Rscript bench/interrupt.R
library(cubreed)

herd <- simulate_population(10000, 50000, qtl = 1000, seed = 1, missing_rate = 0.01)

seconds_to_stop <- function(delay, device) {
  sent <- Sys.time() + delay
  tryCatch(interrupt = function(interrupt) as.numeric(Sys.time() - sent, units = "secs"), {
    system(sprintf("(sleep %f; kill -INT %d)", delay, Sys.getpid()), wait = FALSE)
    fit_bayes(y ~ 1, herd$phenotypes, herd$genotypes,
      iterations = 1e5, seed = 1, device = device, progress = FALSE
    )
  })
}

for (device in c("cpu", if (cuda_info()$available) "cuda")) {
  seconds <- vapply(c(0.1, 0.2, 0.4, 0.8, 1.6, 3.2), seconds_to_stop, 0, device)
  cat(sprintf("%s: at most %.2f s over %d interrupts\n", device, max(seconds), length(seconds)))
}
