on_first_use({
  herd <- small_herd()
})
fit_to <- function(..., formula = y ~ sex + (1 | pen), data = herd$phenotypes) {
  short_fit(formula, data, herd$genotypes, ...)
}

for (backend in backends) {
  test_that(paste("the seed decides a fit to the bit, whatever the threads, on", backend), {
    device <- local_backend(backend)
    # Enough individuals that threads share out one chain, and then take whole chains.
    big <- simulate_population(4700, 300, seed = 1, missing_rate = 0.02)
    for (chains in c(1, 3, 4)) {
      run <- function(threads) {
        fit <- short_fit(y ~ sex, big$phenotypes[-(1:50), ], big$genotypes,
          chains = chains, device = device, threads = threads
        )
        fit[c("tables", "traits")]
      }
      expect_identical(run(2), run(1))
    }
  })

  test_that(paste("a chain does not depend on how many others there are, on", backend), {
    device <- local_backend(backend)
    traces <- function(chains) traces_of(fit_to(chains = chains, device = device))$genetic
    # On a GPU each of these has its own product kernel, and only the most fill the card.
    most <- traces(60)
    for (few in c(1, 2, 3, 5)) expect_identical(traces(few), most[, seq_len(few), drop = FALSE])
    expect_identical(anyDuplicated(most[1, ]), 0L)
  })

  test_that(paste("the trait's units change nothing else, on", backend), {
    device <- local_backend(backend)
    plain <- fit_to(device = device)
    for (scale in c(1e-8, 1e8)) {
      fit <- fit_to(data = transform(herd$phenotypes, y = (y + 1000) * scale), device = device)
      expect_equal(breeding_values(fit)$gebv / scale, breeding_values(plain)$gebv, tolerance = 1e-5)
      expect_equal(traces_of(fit)$h2, traces_of(plain)$h2, tolerance = 1e-5)
    }
  })

  test_that(paste("two individuals and one marker can be fitted on", backend), {
    genotypes <- as_genotypes(rbind(a = 0, b = 2))
    data <- data.frame(id = c("a", "b"), y = c(1, 3))
    fit <- short_fit(y ~ 1, data, genotypes, iterations = 500, device = local_backend(backend))
    expect_gt(marker_effects(fit)$effect, 0)
    expect_equal(breeding_values(fit)$gebv, c(-1, 1) * marker_effects(fit)$effect)
  })
}

test_that("the seed comes from R's generator only when it is not given", {
  drawn <- function(seed) withr::with_seed(seed, fit_to(seed = NULL))
  expect_identical(drawn(1)$tables, drawn(1)$tables)
  expect_false(identical(drawn(1)$tables, drawn(2)$tables))
  expect_identical(fit_to(seed = drawn(1)$settings$seed)$tables, drawn(1)$tables)
  expect_identical(withr::with_seed(1, list(fit_to(), stats::runif(1)))[[2]], {
    withr::with_seed(1, stats::runif(1))
  })
})

test_that("the tables have their columns", {
  fit <- fit_to()
  expect_named(breeding_values(fit), c("trait", "id", "gebv", "pev", "reliability", "call_rate"))
  expect_named(marker_effects(fit), c(
    "trait", "marker", "chromosome", "position", "allele", "frequency", "effect", "sd", "inclusion",
    "cm"
  ))
  components <- variance_components(fit)
  expect_named(components, c("trait", "term", "estimate", "sd", "lower", "upper", "rhat", "ess"))
  expect_identical(components$term, c("genetic", "residual", "pen", "h2", "marker", "prob_zero"))
  expect_false("prob_zero" %in% variance_components(fit_to(prior = bayes_c(0.9)))$term)
})

test_that("h2, the diagnostics, frequencies and reliability follow their definitions", {
  fit <- fit_to(data = herd$phenotypes[1:60, ], iterations = 200)
  h2 <- with(traces_of(fit), genetic / (genetic + residual + pen))
  expect_equal(unlist(variance_components(fit)[4, -(1:2)]), c(
    estimate = mean(h2), sd = stats::sd(h2), lower = stats::quantile(h2, 0.025, names = FALSE),
    upper = stats::quantile(h2, 0.975, names = FALSE), rhat = posterior::rhat(h2),
    ess = posterior::ess_bulk(h2)
  ))
  counts <- as.matrix(herd$genotypes)
  expect_equal(marker_effects(fit)$frequency, unname(colMeans(counts[1:60, ])) / 2)
  x <- centre_counts(counts, 1:60)
  squares <- unname(rowSums(x^2))
  own_variance <- mean(traces_of(fit)$genetic) * squares / mean(squares[1:60])
  values <- breeding_values(fit)
  expect_equal(values$reliability, pmax(0, 1 - values$pev / own_variance))
})

test_that("infinite df fixes a variance, which then has no diagnostics", {
  fit <- fit_to(residual = variance_prior(0.7, df = Inf), iterations = 50)
  expect_equal(unlist(variance_components(fit)[2, -(1:2)]), c(
    estimate = 0.7, sd = 0, lower = 0.7, upper = 0.7, rhat = NA, ess = NA
  ))
})

test_that("burn-in and thinning pick iterations of the same chain", {
  all <- fit_to(iterations = 20, burn_in = 0, chains = 1, sweep = "full")
  some <- fit_to(iterations = 20, burn_in = 5, thin = 4, chains = 1, sweep = "full")
  expect_identical(traces_of(some)$genetic, traces_of(all)$genetic[c(9, 13, 17), , drop = FALSE])
  expect_equal(marker_effects(some)$effect, rowMeans(stored_effects(all)[, c(9, 13, 17)]))
  # Sparse sweeps learn in the burn-in, so theirs must be the same.
  sparse <- function(thin) traces_of(fit_to(iterations = 20, burn_in = 5, thin = thin))$genetic
  expect_identical(sparse(4), sparse(1)[c(4, 8, 12), ])
  expect_identical(nrow(traces_of(fit_to(iterations = 1, chains = 1))$genetic), 1L)
})

test_that("up to 1,000 draws are stored, and a longer run stores every other one of them", {
  short <- stored_effects(fit_to(iterations = 1000, burn_in = 0, chains = 1))
  long <- stored_effects(fit_to(iterations = 1002, burn_in = 0, chains = 1))
  expect_identical(c(ncol(short), ncol(long)), c(1000L, 501L))
  expect_identical(long[, 1:500], short[, seq(2, 1000, 2)])
})

test_that("markers that do not vary have no effect, and no influence", {
  counts <- as.matrix(herd$genotypes)
  padded <- as_genotypes(cbind(counts, fixed = 2L, uncalled = NA, rare = rep(0:1, c(80, 10))))
  fit <- short_fit(y ~ 1, herd$phenotypes[1:80, ], padded)
  markers <- marker_effects(fit)[41:43, ]
  expect_identical(c(markers$effect, markers$sd, markers$inclusion), numeric(9))
  expect_identical(markers$frequency, c(1, NA, 0))
  plain <- short_fit(y ~ 1, herd$phenotypes[1:80, ], as_genotypes(counts))
  expect_identical(breeding_values(fit), breeding_values(plain))
  expect_cubreed_error(
    short_fit(y ~ 1, herd$phenotypes, padded[, 41:42]), "genotypes", "No marker varies"
  )
})

test_that("short chains warn and say how long to run, and long ones do not", {
  run <- function(iterations) {
    fit_bayes(y ~ 1, herd$phenotypes, herd$genotypes,
      iterations = iterations, seed = 1, device = "cpu", progress = FALSE
    )
  }
  warned <- "cubreed_warning_convergence"
  expect_warning(fit <- run(25), loosely("not converged for.*iterations = "), class = warned)
  expect_output(print(fit), "not converged")
  expect_warning(run(5), "too few", class = warned)
  expect_warning(fit <- run(3000), NA)
  expect_output(print(fit), "have converged")
})

test_that("by default, chains go on until they converge, just as longer ones would", {
  # One chain, thinned to 80 draws, cannot converge in its first 4,000 iterations.
  run <- function(...) fit_to(..., thin = 50, chains = 1)
  extended <- run(iterations = NULL)
  expect_true(extended$settings$iterations %in% (1000 + 4000 * 2^(1:4)))
  expect_output(print(extended), "have converged")
  planned <- run(iterations = extended$settings$iterations, burn_in = 1000)
  expect_same_fit(extended, planned)
})

test_that("chains that never converge stop at the limit, with the draws of a planned run", {
  # A marker that is a covariate too, under a very wide prior, has an effect that wanders for ever.
  counts <- as.matrix(herd$genotypes)[, 1:2]
  data <- transform(herd$phenotypes, x = counts[, 1])
  run <- function(...) {
    short_fit(y ~ x, data, as_genotypes(counts), prior = bayes_c(0, 1e6, Inf), threads = 1, ...)
  }
  extended <- run(iterations = NULL)
  expect_output(print(extended), "129,000 iterations.*not converged")
  planned <- run(iterations = 129000, burn_in = 1000)
  expect_same_fit(extended, planned)
})

test_that("print() and summary() show the data, the priors and the results", {
  fit <- fit_to(prior = bayes_c(0.9, 2))
  expect_output(print(fit), "y ~ sex \\+ \\(1 \\| pen\\).*90 of 90.*seed 1.*40 markers.*h2")
  best <- with(breeding_values(fit), id[which.max(gebv)])
  expect_output(print(summary(fit)), paste0("prob_zero 0.9.*prior mean 2.*sexM.*", best))
  expect_output(print(variance_prior(3, Inf)), "variance fixed at 3")
})

test_that("a fit writes no file, and saves nothing of its caller's", {
  withr::local_dir(withr::local_tempdir())
  before <- list.files(tempdir(), recursive = TRUE)
  fit <- local({
    ballast <- numeric(1e6)
    short_fit(y ~ sex + (1 | pen), herd$phenotypes, herd$genotypes)
  })
  expect_identical(list.files(tempdir(), recursive = TRUE), before)
  expect_lt(length(serialize(fit, NULL)), 1e5)
})

test_that("bad settings are refused", {
  refused <- function(code, pattern) expect_cubreed_error(code, "argument", pattern)
  refused(fit_to(iterations = 10, burn_in = 10), "less than `iterations`.*includes the burn-in")
  refused(fit_to(iterations = 10, thin = 9), "would keep none")
  refused(fit_to(burnin = 5), "no argument `burnin`.*Did you mean `burn_in`")
  refused(fit_to(iter = 5), "Did you mean `iterations`")
  refused(fit_to(iterations = 2.5), "whole number")
  refused(fit_to(chains = 0), "chains")
  refused(fit_to(threads = NA), "threads")
  refused(fit_to(seed = "a"), "seed")
  refused(fit_to(device = "gpu"), "one of")
  refused(short_fit(y ~ 1, herd$phenotypes, as.matrix(herd$genotypes)), "as_genotypes")
  refused(breeding_values(herd), "a fit")
})

test_that("bad priors are refused", {
  refused <- function(code, pattern) expect_cubreed_error(code, "argument", pattern)
  refused(bayes_c(pi = 0.9), "no argument `pi`.*prob_zero")
  refused(bayes_c(1), "prob_zero.*below 1")
  refused(bayes_c(genetic_variance = 0), "genetic_variance.*positive")
  refused(variance_prior(df = 2), "df.*above 2")
  refused(fit_to(prior = variance_prior()), "bayes_c")
  refused(fit_to(residual = 4), "variance_prior")
  refused(fit_to(random = variance_prior()), "a name for each term")
  refused(fit_to(random = list(pen = 2)), "random\\$pen")
  refused(fit_to(random = list(cage = variance_prior())), "cage, which is not a random term")
})
