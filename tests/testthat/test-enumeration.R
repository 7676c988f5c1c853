# Weak effects on ten markers, of which the first two are identical and the third is nearly their
# opposite, with weights and missing calls.
toy_trial <- function() {
  counts <- random_counts(41, 10, missing = 0.05, seed = 4)
  counts[, 2] <- counts[, 1]
  counts[1:35, 3] <- 2L - counts[1:35, 1]
  withr::local_seed(5)
  x <- centre_counts(counts)
  w <- stats::runif(41, 0.5, 2)
  y <- c(x %*% c(0.7, 0, 0, -0.5, 0, 0, 0.3, 0, 0, 0)) + stats::rnorm(41) / sqrt(w)
  list(genotypes = as_genotypes(counts), x = x, data = data.frame(id = rownames(counts), y, w))
}

# The posterior over all 2^10 models, with a residual variance of 1 and a flat intercept. `grid`
# lists equally likely pairs of the share `q` of markers in the model and their `variance`.
exact_posterior <- function(toy, grid) {
  w <- toy$data$w
  x <- sqrt(w) * sweep(toy$x, 2, colSums(w * toy$x) / sum(w))
  models <- as.matrix(expand.grid(rep(list(c(FALSE, TRUE)), ncol(x))))
  sums <- apply(models, 1, function(inside) {
    k <- sum(inside)
    mass <- grid$q^k * (1 - grid$q)^(ncol(x) - k)
    effect <- numeric(ncol(x))
    if (k > 0) {
      parts <- svd(x[, inside, drop = FALSE])
      rhs <- parts$d * c(crossprod(parts$u, sqrt(w) * toy$data$y))
      lhs <- outer(parts$d^2, 1 / grid$variance, `+`)
      mass <- mass * exp(colSums(rhs^2 / lhs - log(lhs)) / 2) / grid$variance^(k / 2)
      effect[inside] <- parts$v %*% (rhs / lhs) %*% mass
    }
    c(sum(mass), inside * sum(mass), effect, sum(mass * (1 - grid$q)))
  })
  total <- rowSums(sums)
  total[-1] / total[[1]]
}

# Independent fits give the Monte Carlo error. Of 21 honest t statistics on 29 degrees of freedom,
# one passes 5 about once in 2,000 runs.
expect_exact <- function(toy, prior, exact, device, sweep = "sparse") {
  estimates <- vapply(1:30, function(seed) {
    # With ten markers, three missing calls make a low call rate.
    fit <- suppressWarnings(classes = "cubreed_warning_call_rate", short_fit(
      y ~ 1, toy$data, toy$genotypes,
      prior = prior, residual = variance_prior(1, df = Inf), weights = toy$data$w,
      iterations = 4100, burn_in = 100, chains = 1, seed = seed, device = device, threads = 1,
      sweep = sweep
    ))
    markers <- marker_effects(fit)
    c(markers$inclusion, markers$effect, mean(traces_of(fit)$prob_zero %||% prior$shares[[1]]))
  }, exact)
  error <- apply(estimates, 1, stats::sd) / sqrt(30)
  testthat::expect_lt(max(error), 0.005)
  expect_within(rowMeans(estimates), exact, error + 1e-13, errors = 5)
}

on_first_use({
  toy <- toy_trial()
  per_marker <- 0.6 / sum(colMeans(toy$x^2))
  fixed <- exact_posterior(toy, data.frame(q = 0.3, variance = per_marker / 0.3))
  sparse <- exact_posterior(toy, data.frame(q = 0.15, variance = per_marker / 0.15))
  midpoints <- (1:50 - 0.5) / 50
  grid <- expand.grid(q = midpoints, product = per_marker * (8 - 2) / stats::qchisq(midpoints, 8))
  estimated <- exact_posterior(toy, transform(grid, variance = product / q))
})

test_that("the exact posterior is not a trivial one", {
  expect_equal(fixed[[1]], fixed[[2]])
  expect_gt(sum(fixed[1:10] > 0.1 & fixed[1:10] < 0.9), 5)
})

for (device in c("cpu", "cuda")) {
  test_that(paste("with fixed variances,", device, "matches the enumeration of all models"), {
    expect_exact(toy, bayes_c(0.7, 0.6, df = Inf), fixed, local_device(device))
  })

  test_that(paste(device, "matches it with sparse sweeps and swaps"), {
    expect_exact(toy, bayes_c(0.85, 0.6, df = Inf), sparse, local_device(device))
  })

  for (sweep in c("sparse", "full")) {
    test_that(paste("with its parameters estimated in", sweep, "sweeps,", device, "matches it"), {
      expect_exact(toy, bayes_c(NULL, 0.6, df = 8), estimated, local_device(device), sweep)
    })
  }
}
