on_first_use({
  herd <- mixed_herd()
  records <- herd$phenotypes
})
fit_to <- function(values, ..., formula = y ~ age) {
  short_fit(formula, replace(records, "y", list(values)), herd$genotypes, ...)
}

test_that("with no genetic variance, a threshold model is the probit model", {
  n <- 4000
  genotypes <- as_genotypes(random_counts(n, 3))
  withr::local_seed(1)
  data <- data.frame(id = rownames(genotypes), x = stats::rnorm(n), known = stats::runif(n))
  data$y <- data$x * 0.7 + data$known + stats::rnorm(n) > 1.2
  fit <- short_fit(y ~ x + offset(known), data, genotypes,
    prior = bayes_c(0.5, 1e-10, Inf), iterations = 1500
  )
  probit <- stats::glm(y ~ x + offset(known), stats::binomial("probit"), data)
  se <- sqrt(diag(stats::vcov(probit)))
  # The spread between seeds shows that the 2,400 draws are worth about 300 independent ones.
  effective <- 300
  expect_within(coef(fit)[1:2], coef(probit), se / sqrt(effective))
  expect_within(fixed_effects(fit)$sd[1:2], se, se / sqrt(2 * effective), errors = 2.4)
  expect_within(
    mean(breeding_values(fit)$prob_TRUE), mean(data$y), standard_error(data$y) / sqrt(effective)
  )
})

test_that("liabilities and the chances of the classes predict new individuals", {
  big <- simulate_population(3000, 200, qtl = 10, h2 = 0.5, seed = 2)
  data <- big$phenotypes
  data$score <- cut(
    data$y + (data$sex == "M"), c(-Inf, -0.5, 0.5, 1.8, Inf), 1:4, ordered_result = TRUE
  )
  fit <- short_fit(score ~ sex, data[1:1500, ], big$genotypes[1:1500, ], iterations = 600)
  # In the fit's units the residual variance is 1, where it was a half.
  effects <- fixed_effects(fit)[-1, ]
  truth <- sqrt(2) * c(1, 0, 1, 2.3)
  expect_within(effects$estimate, truth, effects$sd, errors = 3)
  # A wrong scale of the liability would move them all together, which their mean error shows.
  expect_lt(sum(abs(effects$estimate - truth)) / sum(truth), 0.08)
  expect_within(glance(fit)$h2, 0.5, component(fit, "h2")$sd, errors = 2.5, at_most = 0.05)

  new <- predict(fit, big$genotypes[-(1:1500), ], device = "cpu")
  chances <- as.matrix(new[paste0("prob_", 1:4)])
  expect_equal(unname(rowSums(chances)), rep(1, 1500))
  expect_equal(new$liability - new$gebv, rep(mean(fitted(fit)), 1500))
  expect_gt(stats::cor(new$gebv, data$true_value[-(1:1500)]), 0.95)
  third <- cut(new$gebv, stats::quantile(new$gebv, 0:3 / 3), include.lowest = TRUE)
  expected <- rowsum(chances, third)
  observed <- unclass(table(third, data$score[-(1:1500)]))
  expect_within(observed, expected, sqrt(expected))
})

test_that("classes can be logical, factors, whole numbers or two words", {
  gebv <- function(...) breeding_values(fit_to(...))$gebv
  binary <- gebv(records$sick)
  expect_identical(gebv(factor(records$sick, labels = c("well", "ill"))), binary)
  expect_identical(gebv(1 * records$sick, family = "threshold"), binary)
  expect_identical(gebv(ifelse(records$sick, "yes", "no"), family = "threshold"), binary)
  expect_identical(gebv(2 * as.integer(records$score), family = "threshold"), gebv(records$score))
  expect_null(breeding_values(fit_to(1 * records$sick))$liability)
  expect_identical(
    fixed_effects(fit_to(records$score))$term[3:5], paste("threshold", c("a|b", "b|c", "c|d"))
  )
})

test_that("a record far from its class does not break the chain", {
  records$known <- c(-60, 60, -8, numeric(147))
  records$score[1:3] <- c("c", "a", "d")
  fit <- short_fit(score ~ offset(known), records, herd$genotypes, iterations = 50)
  expect_true(all(is.finite(c(breeding_values(fit)$gebv, residuals(fit)))))
  expect_identical(unname(sign(residuals(fit)[1:3])), c(1, -1, 1))
})

test_that("a fixed level with one end class alone gets a warning", {
  expect_warning(
    fit_to(replace(records$sick, records$pen == "b", FALSE), formula = y ~ pen),
    loosely("1 level of pen.*\"b\""),
    class = "cubreed_warning_records"
  )
})

test_that("a trait that is not in usable classes is refused", {
  refused <- function(values, pattern) {
    expect_cubreed_error(fit_to(values, family = "threshold"), "records", pattern)
  }
  refused(records$y, "looks continuous")
  refused(round(records$y * 100), "looks continuous")
  refused(ordered(records$score, c("a", "b", "x", "c", "d")), "no records in the class \"x\"")
  refused(rep(FALSE, 150), "no records in the class \"TRUE\"")
  refused(rep(3, 150), "other class has no records")
  refused(records$pen, "no order")
  expect_cubreed_error(fit_to(records$score, family = "gaussian"), "records", "must be numeric")
  expect_cubreed_error(fit_to(records$sick, family = "probit"), "argument", "threshold")
  expect_cubreed_error(fit_to(records$sick, residual = variance_prior(2)), "argument", "fixed at 1")
  expect_cubreed_error(fit_gblup(score ~ 1, records, herd$genotypes), "records", "fit_bayes")
})
