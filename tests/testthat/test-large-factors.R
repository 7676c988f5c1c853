# The sampler with several large fixed factors. test-replay.R follows its draws one by one.

on_first_use({
  genotypes <- as_genotypes(random_counts(900, 20))
  data <- transform(fixed_data(), id = genotypes$ids)
})

# The markers have next to no variance and the residual's is known, so the posterior of the fixed
# effects is that of least squares.
fit_without_markers <- function(formula, data, ...) {
  short_fit(formula, data, genotypes,
    prior = bayes_ridge(1e-8, df = Inf), residual = variance_prior(1, df = Inf),
    weights = data$w, burn_in = 0, ...
  )
}

# Over independent draws, the mean's error is the posterior's sd over the root of their number. A
# chain that mixed slowly would have larger errors in its means, and too small an sd.
expect_independent_draws <- function(formula, plain, data, device) {
  effects <- fixed_effects(fit_without_markers(formula, data, iterations = 1000, device = device))
  columns <- model.matrix(plain, data)
  exact <- lm.wfit(columns, data$y, data$w)
  kept <- !is.na(unname(exact$coefficients))
  expect_identical(effects$term, colnames(columns))
  expect_identical(!is.na(effects$estimate), kept)
  sd <- sqrt(diag(chol2inv(exact$qr$qr, exact$rank)))
  # Of 500 normal errors, the largest passes 4.7 once in 750 times.
  expect_lt(max(abs(effects$estimate - exact$coefficients)[kept] / sd) * sqrt(2000), 4.7)
  expect_lt(max(abs(effects$sd[kept] / sd - 1)) * sqrt(2 * 2000), 4.7)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("nested and poorly connected factors get independent draws on", device), {
    local_device(device)
    chain <- data
    chain$herd <- sprintf("h%03d", (seq_len(900) + 1) %/% 4)
    chain$sire <- sprintf("s%03d", (seq_len(900) + 3) %/% 4)
    expect_independent_draws(y ~ herd + sire, y ~ 0 + herd + sire, chain, device)
    expect_independent_draws(y ~ env / sex / block, y ~ env / sex / block, data, device)
    expect_independent_draws(y ~ herd / age + env, y ~ herd / age + env, data, device)
  })

  test_that(paste("chains with large factors go on, and ignore other traits, on", device), {
    local_device(device)
    data$gappy <- replace(data$y, data$region < "r09", NA)
    fit_to <- function(formula, ...) short_fit(formula, data, genotypes, device = device, ...)
    formula <- cbind(y, gappy) ~ herd + sire + age + (1 | env)
    both <- fit_to(formula, burn_in = 2, threads = 1)
    expect_same_fit(
      unconverged(extend_fit(both, 16, threads = 1, progress = FALSE)),
      fit_to(formula, burn_in = 2, iterations = 16, threads = 1)
    )
    # On the GPU, gaps change the order of the individuals, and so the rounding (test-traits.R).
    for (trait in c("y", if (device == "cpu") "gappy")) {
      alone <- fit_to(reformulate(deparse1(formula[[3]]), trait), burn_in = 2, threads = 2)
      expect_identical(fixed_effects(alone)$estimate, of_trait(fixed_effects(both), trait)$estimate)
    }
  })
}

test_that("fitted values add up the effects of large factors", {
  fit <- short_fit(y ~ herd * age + env / block, data, genotypes)
  effects <- fixed_effects(fit)$estimate
  fixed <- model.matrix(~ herd * age + env / block, data) %*% replace(effects, is.na(effects), 0)
  expect_equal(unname(fitted(fit)), c(fixed) + breeding_values(fit)$gebv)
})

test_that("validation takes the effects of large factors from held-out records", {
  data$y <- data$y + 50 * data$altitude + 100 * data$merit
  fit <- fit_without_markers(y ~ herd + sire, data, iterations = 100)
  expect_warning(
    held_out <- unconverged(cross_validate(fit, 10, seed = 1, progress = FALSE))$predictions,
    "cannot be estimated outside the fold"
  )
  # The records have a residual variance of 1, and the errors of the effects add about a half.
  expect_lt(var(held_out$observed[!held_out$new_level]), 2)
  expect_gt(mean(!held_out$new_level), 0.95)
})

test_that("default priors count what the large factors leave", {
  data$y <- data$y + 3 * as.integer(factor(data$env)) + 100 * data$merit
  fit <- short_fit(y ~ herd + sire + (1 | env), data, genotypes)
  within <- summary(lm(y ~ herd + sire + env, data))$sigma^2
  # The degrees of freedom are measured on noise, to a few percent.
  expect_equal(fit$traits$y$priors$markers$genetic_variance, within / 2, tolerance = 0.05)
})

test_that("chains of version 0.0.0.9000 go on with their dense columns", {
  fit_to <- function(...) {
    short_fit(y ~ herd + sire + age, data, genotypes, burn_in = 2, threads = 1, ...)
  }
  folder <- file.path(withr::local_tempdir(), "checkpoint")
  today <- fixed_effects(fit_to())
  as_first_released <- function(...) {
    local_replacement("default_rule", NULL)
    fit_to(...)
  }
  old <- as_first_released(checkpoint = folder)
  longer <- fixed_effects(as_first_released(iterations = 16))
  expect_null(old$training$runs$y$chains$sparse_coefficient)
  expect_identical(today$term, fixed_effects(old)$term)
  extended <- unconverged(extend_fit(old, 16, threads = 1, progress = FALSE))
  expect_identical(fixed_effects(extended), longer)
  expect_identical(fixed_effects(fit_to(iterations = 16, checkpoint = folder)), longer)
})
