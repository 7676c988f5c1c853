on_first_use({
  herd <- small_herd()
})
fit_to <- function(prior, ...) {
  short_fit(y ~ sex, herd$phenotypes, herd$genotypes, prior = prior, ...)
}

test_that("priors that are special cases of others give the same chains", {
  same <- function(a, b) expect_identical(fit_to(a)$tables[1:3], fit_to(b)$tables[1:3])
  same(bayes_ridge(), bayes_c(0))
  same(bayes_a(), bayes_b(0))
  same(bayes_b(0.5, df = Inf), bayes_c(0.5, df = Inf))
  same(bayes_r(c(0, 7)), bayes_c())
})

test_that("every prior states its mean as a genetic variance", {
  spread <- sum(colMeans(centre_counts(as.matrix(herd$genotypes))^2))
  implied <- function(prior, prob_zero = NULL) {
    traces <- traces_of(fit_to(prior))
    range(traces$marker * (1 - (prob_zero %||% traces$prob_zero)) * spread)
  }
  expect_equal(implied(bayes_a(3), 0), c(3, 3))
  expect_equal(implied(bayes_b(NULL, 3)), c(3, 3))
  expect_equal(implied(bayes_r(genetic_variance = 3, df = Inf)), c(3, 3))
})

test_that("BayesR reports shares that sum to one, and they raise no warning", {
  fit <- fit_to(bayes_r(c(0, 0.01, 1)), iterations = 40)
  components <- variance_components(fit)
  shares <- components[components$term %in% c("prob_zero", "share_0.01", "share_1"), ]
  expect_identical(nrow(shares), 3L)
  expect_equal(sum(shares$estimate), 1)
  expect_setequal(fit$traits$y$diagnostics$term, c("genetic", "residual", "h2", "gebv"))
})

test_that("priors print what they are", {
  expect_output(print(bayes_r()), "BayesR, classes 0 1e-04 0.001 0.01, shares estimated")
  expect_output(print(bayes_b(0.9, 2)), "BayesB, prob_zero 0.9; genetic variance with prior mean 2")
  expect_output(print(bayes_a(estimate_scale = TRUE)), "BayesA, scale estimated")
  expect_output(print(fit_to(bayes_ridge())), "<Bayesian ridge fit>")
})

test_that("a prior that makes no sense is refused", {
  refused <- function(code, pattern) expect_cubreed_error(code, "argument", pattern)
  refused(bayes_b(1), "prob_zero")
  refused(bayes_a(df = 2), "above 2")
  refused(bayes_ridge(-1), "positive")
  refused(bayes_a(df = Inf, estimate_scale = TRUE), "no scale to estimate")
  for (classes in list(0, c(1, 2), c(0, 2, 1), c(0, NA), 0:8, "a")) {
    refused(bayes_r(classes), "rise from 0")
  }
  for (shares in list(c(0.5, 0.5), c(1, 0, 0, 0), rep(0.3, 4), c(NA, 1, 1, 1))) {
    refused(bayes_r(shares = shares), "4 positive numbers")
  }
})
