# Runs every CUDA kernel once or twice at odd sizes, briefly enough for compute-sanitizer.
library(cubreed)

herd <- simulate_population(601, 1061, seed = 1, missing_rate = 0.03)
records <- transform(herd$phenotypes, pen = seq_along(y) %% 7, age = sin(seq_along(y)))[1:530, ]
counts <- as.matrix(herd$genotypes)
on_gpu <- function(f, ...) invisible(suppressWarnings(suppressMessages(f(..., device = "cuda"))))

# This seed leaps in both directions. Each number of chains has a product kernel of its own.
for (chains in c(1, 2, 3, 5)) {
  genotypes <- if (chains == 2) as_genotypes(counts * 0.9) else herd$genotypes
  fit <- on_gpu(fit_bayes, y ~ age + (1 | pen), records, genotypes,
    iterations = 6, chains = chains, seed = 1
  )
  on_gpu(predict, fit, genotypes[1:9, ])
  on_gpu(window_variances, fit, markers = 300)
}
records <- transform(records, score = ordered(findInterval(y, -1:1)), fat = replace(y, 1:99, NA))
fit <- on_gpu(fit_bayes, cbind(score, fat) ~ age + (1 | pen), records, herd$genotypes,
  prior = bayes_r(), dominance = bayes_b(0.9), iterations = 2, chains = 1
)
on_gpu(extend_fit, fit, 3)
on_gpu(predict_crosses, fit, herd$genotypes[1:9, ], index = c(fat = 1))
for (tile in c(0, 48)) {
  options(cubreed.tile = tile)
  part <- counts[1:71, 1:401]
  on_gpu(grm, as_genotypes(part))
  on_gpu(grm, as_genotypes(part), "dominance")
  on_gpu(grm, as_genotypes(part * 0.9))
  on_gpu(covariance, part[, 1:71], use = "pairwise")
  on_gpu(correlation, part[, 1:51], part[, 52:60])
}
options(cubreed.tile = 0)
on_gpu(fit_gblup, y ~ age + (1 | pen), records[1:61, ], as_genotypes(part))
related <- grm(as_genotypes(part), device = "cpu")
on_gpu(principal_components, related)
on_gpu(evolve, quadratic_problem(related - 0.02), 6, 5, islands = 2, migration = 2)
on_gpu(evolve, quadratic_problem(related, 9), 6, 5, islands = 2, selection = "roulette")
cat("All kernels have run.\n")
