# Against simulated truth. validation/reliability.R does the same over replicates and priors.
on_first_use({
  herd <- simulate_population(1500, 400, qtl = 60, h2 = 0.15, seed = 2, chromosomes = 3)
  truth <- herd$phenotypes$true_value
})
training <- 1:900
fit_to <- function(data = herd$phenotypes[training, ], ...) {
  short_fit(y ~ 1, data, herd$genotypes, ..., iterations = 600)
}

test_that("reliability is the squared accuracy, even where the prior's mean is far too high", {
  for (prior in list(bayes_c(), bayes_b(0.95), bayes_a())) {
    values <- breeding_values(fit_to(prior = prior))[-training, ]
    accuracy <- stats::cor(values$gebv, truth[-training])
    # This is the squared accuracy's sampling error alone. Reliability has an error of its own, from
    # the estimated variances, so the limit is wider than usual.
    se <- 2 * accuracy * (1 - accuracy^2) / sqrt(nrow(values))
    expect_within(mean(values$reliability), accuracy^2, se, errors = 4.7)
  }
  noise <- transform(herd$phenotypes, y = y - true_value)[1:500, ]
  expect_lt(mean(breeding_values(suppressMessages(fit_to(noise)))$reliability), 0.15)
})

test_that("intervals cover the true values at any call rate, and a low one warns", {
  strong <- simulate_population(1000, 400, qtl = 60, seed = 3, chromosomes = 3)
  records <- strong$phenotypes[1:700, ]
  truth <- strong$phenotypes$true_value[-(1:700)] - mean(records$true_value)
  counts <- as.matrix(strong$genotypes)[-(1:700), ]
  lost <- withr::with_seed(1, stats::runif(length(counts)))
  fits <- list(
    short_fit(y ~ 1, records, strong$genotypes, iterations = 500),
    fit_gblup(y ~ 1, records, strong$genotypes, device = "cpu")
  )
  for (fit in fits) {
    at <- function(rate) predict(fit, replace(counts, lost > rate, NA), device = "cpu")
    expect_warning(low <- at(0.2), "300 individuals", class = "cubreed_warning_call_rate")
    values <- list(at(1), at(0.9), low)
    coverage <- vapply(values, function(x) mean(abs(x$gebv - truth) < 1.96 * sqrt(x$pev)), 0)
    expect_within(coverage, 0.95, sqrt(0.95 * 0.05 / 300), errors = 3.9)
    expect_true(all(diff(vapply(values, function(x) mean(x$pev), 0)) > 0))
    expect_true(all(diff(vapply(values, function(x) mean(x$reliability), 0)) < 0))
    expect_equal(low$call_rate, rowMeans(matrix(lost <= 0.2, 300)))
    # The mean of 300 squared normal errors has a relative error of sqrt(2 / 300).
    expect_within(mean(low$pev) / mean((low$gebv - truth)^2), 1, sqrt(2 / 300), errors = 3.5)
  }
})

test_that("an individual with no calls has the whole genetic variance as its error", {
  counts <- as.matrix(herd$genotypes[1:200, ])
  counts[200, ] <- NA
  expect_warning(
    fit <- fit_gblup(y ~ 1, herd$phenotypes[1:199, ], as_genotypes(counts), device = "cpu"),
    loosely("1 individual has a call rate below 0.8, down to 0"),
    class = "cubreed_warning_call_rate"
  )
  expect_equal(unlist(breeding_values(fit)[200, -(1:2)]), c(
    gebv = 0, pev = glance(fit)$genetic, reliability = 0, call_rate = 0
  ))
  expect_warning(predict_crosses(fit, counts[199:200, ]), class = "cubreed_warning_call_rate")
})

test_that("h2 is the records' genetic share, whatever the unit of the weights", {
  strong <- simulate_population(1200, 200, qtl = 60, seed = 4)
  data <- withr::with_seed(1, within(strong$phenotypes, {
    se <- stats::runif(1200, 0.3, 1.2)
    y <- true_value + stats::rnorm(1200, sd = se)
  }))
  in_unit <- function(unit, fitter, ...) {
    fit <- fitter(y ~ 1, transform(data, y = y * unit, se = se * unit), strong$genotypes,
      weights = 1 / se^2, ...
    )
    subset(variance_components(fit), term == "h2", c(estimate, sd))
  }
  expect_equal(in_unit(100, fit_gblup), in_unit(1, fit_gblup), tolerance = 1e-6)
  bayes <- lapply(c(1, 128), in_unit, short_fit, iterations = 300)
  expect_equal(bayes[[1]], bayes[[2]])
  share <- stats::var(data$true_value) / stats::var(data$y)
  h2 <- rbind(in_unit(100, fit_gblup), bayes[[2]])
  expect_within(h2$estimate, share, h2$sd, errors = 3, at_most = share / 10)
})
