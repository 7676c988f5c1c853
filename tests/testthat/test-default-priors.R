on_first_use({
  herd <- simulate_population(1000, 300, qtl = 40, seed = 1)
  records <- withr::with_seed(1, within(herd$phenotypes, {
    env <- sample(8, 1000, replace = TRUE)
    block <- sample(4, 1000, replace = TRUE)
    in_env <- y + 20 * stats::rnorm(8)[env]
    noise <- stats::rnorm(1000)
  }))
})
fit_to <- function(formula, data = records, ...) short_fit(formula, data, herd$genotypes, ...)
means_of <- function(fit) {
  priors <- fit$traits[[1]]$priors
  c(
    genetic = priors$markers$genetic_variance, residual = priors$residual$variance,
    vapply(priors$random, `[[`, 0, "variance")
  )
}
left_by <- function(formula) stats::sigma(stats::lm(formula, records))^2

test_that("the markers and the residual each get half of what the fixed effects leave", {
  expect_equal(unname(means_of(fit_to(y ~ sex))), rep(left_by(y ~ sex) / 2, 2))
})

test_that("the variance between groups goes to their own term, however they are nested", {
  within <- left_by(in_env ~ sex + factor(env):factor(block))
  expect_equal(
    means_of(fit_to(in_env ~ sex + (1 | env:block) + (1 | env))),
    c(genetic = 3, residual = 1, "env:block" = 1, env = 6 * left_by(in_env ~ sex) / within - 6) *
      within / 6,
    tolerance = 0.01
  )
  # The means of the eight groups take a chi-square on 7 degrees of freedom from the sum of squares.
  half <- stats::var(records$y) / 2
  expect_within(means_of(fit_to(in_env ~ (1 | env)))[["genetic"]], half, half * sqrt(2 * 7) / 1000)
  expect_identical(means_of(fit_to(y > 0 ~ (1 | env) + (1 | block)))[["genetic"]], 1)
})

test_that("the variance between individuals stays with the markers", {
  twice <- rbind(records, transform(records, y = y + noise / 100))
  expect_equal(means_of(fit_to(y ~ (1 | id), twice))[["genetic"]], stats::var(twice$y) / 2)
})

test_that("no default finds a heritability in noise, and each says that the prior decided", {
  for (prior in list(bayes_c(), bayes_ridge(), bayes_a(), bayes_b(0.95), bayes_r())) {
    expect_message(
      fit <- fit_to(noise ~ 1, prior = prior, iterations = 600), class = "cubreed_message_prior"
    )
    expect_lt(glance(fit)$h2, 0.05)
  }
  expect_output(print(fit), loosely("owes more to its prior"))
  expect_lt(glance(suppressMessages(fit_to(noise > 0 ~ 1, iterations = 600)))$h2, 0.1)
})

test_that("few records or a prior far from the data are remarked on, and a clear signal is not", {
  says_so <- function(...) {
    said <- testthat::capture_messages(fit_to(y ~ 1, ..., iterations = 600))
    any(grepl(loosely("owes more to its prior"), said))
  }
  expect_false(says_so())
  expect_false(says_so(prior = bayes_a(0.5)))
  expect_false(says_so(prior = bayes_c(0.9, 0.5)))
  expect_true(says_so(records[1:15, ]))
  expect_true(says_so(records[1:15, ], prior = bayes_ridge(0.5)))
  expect_true(says_so(records[1:15, ], prior = bayes_a(0.5)))
  expect_true(says_so(prior = bayes_ridge(100)))
  expect_true(says_so(prior = bayes_a(10)))
  expect_true(says_so(prior = bayes_ridge(0.01, df = Inf)))
})

test_that("a scale is estimated unless the genetic variance is given", {
  estimated <- function(...) vapply(list(...), `[[`, TRUE, "estimate_scale")
  expect_true(all(estimated(bayes_a(), bayes_r(), bayes_b(0.9, 2, estimate_scale = TRUE))))
  expect_false(any(estimated(bayes_a(2), bayes_ridge(df = Inf), bayes_b(estimate_scale = FALSE))))
})
