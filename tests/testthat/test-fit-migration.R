folder <- test_path("fixtures", "1")
on_first_use({
  old <- read_fixtures(folder)
  records <- old$answers$records
  genotypes <- old$genotypes
})
# As version 0.0.0.9000's strip_fit() left it.
stripped <- function(fit) replace(fit, "training", list(NULL))

test_that("a Bayesian fit of format 1 gives the figures that its chains give now", {
  now <- unconverged(update(old$bayes, checkpoint = local_checkpoint(folder)))
  expect_identical(now$traits$y$priors, old$bayes$traits$y$priors)
  for (fit in list(old$bayes, strip_fit(old$bayes))) {
    expect_equal(breeding_values(fit), breeding_values(now))
    expect_equal(variance_components(fit), variance_components(now))
    expect_equal(predict(fit, genotypes), predict(now, genotypes))
    expect_equal(posterior::as_draws(fit), posterior::as_draws(now))
  }
  expect_output(print(old$bayes), loosely("harmonic mean weight"))
})

test_that("so does a GBLUP fit, but for the error of h2 beside a random term", {
  now <- update(old$gblup)
  expect_equal(breeding_values(old$gblup), breeding_values(now), tolerance = 1e-5)
  expected <- variance_components(now)
  expected[expected$term == "h2", c("sd", "lower", "upper")] <- NA
  expect_equal(variance_components(old$gblup), expected, tolerance = 1e-5)
})

test_that("with two variances, the error of h2 is corrected too", {
  now <- update(old$gblup, . ~ sex)
  table <- variance_components(now)
  at_one <- with(glance(now), genetic / (genetic + residual))
  h2 <- glance(now)$h2
  before <- replace(now, "format", 1L)
  before$tables$variance_components[table$term == "h2", c("estimate", "sd")] <- list(
    at_one, variance_components(update(now, weights = w / typical_weight(w)))$sd[[3]] *
      at_one * (1 - at_one) / (h2 * (1 - h2))
  )
  expect_equal(variance_components(before), table, tolerance = 1e-5)
})

test_that("a fit that was stored stripped comes close", {
  for (fit in old[c("bayes", "gblup")]) {
    exact <- breeding_values(fit)
    near <- breeding_values(stripped(fit))
    expect_named(near, names(exact))
    expect_true(all(is.na(near$call_rate)))
    complete <- exact$call_rate == 1
    expect_lt(max(abs(near$reliability - exact$reliability)[complete]), 0.05)
  }
  predicted <- predict(stripped(old$bayes), genotypes)
  expect_equal(predicted, predict(old$bayes, genotypes), tolerance = 0.05)
})

test_that("a checkpoint of version 0.0.0.9000 is still refused for other priors", {
  expect_cubreed_error(
    update(old$bayes, prior = bayes_c(0.5), checkpoint = local_checkpoint(folder)),
    "checkpoint", "other priors"
  )
})

test_that("a GBLUP fit's genetic term is named after its column of IDs, and after no other", {
  named <- function(id, formula = old$gblup$formula) {
    fit <- old$gblup
    fit$training$call$id <- id
    fit$formula <- formula
    names(covariances(fit))[[1]]
  }
  expect_identical(named("cow"), "genetic(cow)")
  expect_identical(named(quote(column)), "genetic(id)")
  with_id <- stats::update(old$gblup$formula, . ~ . + id)
  expect_identical(named(quote(column), with_id), "genetic(id.1)")
})
