on_first_use({
  herd <- simulate_population(900, 200, qtl = 40, seed = 1, chromosomes = 3)
  records <- withr::with_seed(1, within(herd$phenotypes, {
    young <- seq_along(y) > 600
    group <- paste0("g", (seq_along(y) - 1) %/% 15)
    tank <- paste(young, sample(5, 900, replace = TRUE))
    shifted <- y + 2 * stats::rnorm(60)[factor(group)]
  }))
})
validate <- function(formula, data, ..., weights = NULL) {
  fit <- fit_gblup(formula, data, herd$genotypes, weights = weights, device = "cpu")
  cross_validate(fit, ..., seed = 1, device = "cpu", progress = FALSE)
}
forward <- function(formula, data = records) {
  testthat::expect_warning(
    result <- suppressMessages(validate(formula, data, ifelse(data$young, 1, NA))),
    loosely("compared within that level"), class = "cubreed_warning_folds"
  )
  result
}

test_that("young animals in new groups score as they would with no group effects", {
  for (formula in c(shifted ~ group, shifted ~ (1 | group))) {
    result <- forward(formula)
    gebv <- result$predictions$gebv
    y <- records$y[records$young]
    plain <- c(stats::cor(gebv, y), stats::cov(gebv, y) / stats::var(gebv))
    # The scores differ only by the 20 of 300 degrees of freedom that the groups take.
    se <- unlist(result$summary[c("se", "slope_se")]) * sqrt(20 / 300)
    found <- unlist(result$summary[c("predictive_ability", "slope")])
    expect_within(found, plain, se, errors = 3, at_most = 0.05 * plain)
  }
})

test_that("new levels of crossed terms are removed together", {
  found <- forward(shifted ~ tank + (1 | group))$predictions
  net <- function(x) unname(stats::resid(stats::lm(x ~ tank + group, records[found$row, ])))
  expect_equal(found$observed, net(records$shifted[found$row]), tolerance = 1e-6)
  expect_equal(found$gebv_within, net(found$gebv), tolerance = 1e-6)
})

on_first_use({
  trial <- withr::with_seed(2, within(herd$phenotypes[rep(1:200, 3), ], {
    env <- rep(c("north", "south", "west"), each = 200)
    plots <- sample(c(1, 9), 600, replace = TRUE)
    y <- true_value + 3 * match(env, unique(env)) + stats::rnorm(600, sd = 2 / sqrt(plots))
  }))
})

test_that("a trial scores the same with fixed or random environments, and higher on means", {
  fixed <- suppressMessages(validate(y ~ env + (1 | id), trial))
  random <- suppressMessages(validate(y ~ (1 | env) + (1 | id), trial))
  expect_equal(random$summary, fixed$summary, tolerance = 0.01)
  means <- stats::aggregate(cbind(gebv, observed) ~ id, fixed$predictions, mean)
  expect_equal(fixed$summary$individual_ability, stats::cor(means$gebv, means$observed))
  expect_gt(fixed$summary$individual_ability, 1.2 * fixed$summary$predictive_ability)
  expect_identical(c(fixed$summary$records, fixed$summary$individuals), c(600, 200))
  expect_output(print(fixed), "individual_ability")
})

test_that("records count by their weights, and errors are those of leaving individuals out", {
  result <- suppressMessages(validate(y ~ env + (1 | id), trial, weights = trial$plots))
  score <- function(table) {
    c(
      stats::cov.wt(table[c("gebv", "observed")], table$weight, cor = TRUE)$cor[[2]],
      stats::coef(stats::lm(observed ~ gebv, table, weights = weight))[[2]]
    )
  }
  found <- result$predictions
  expect_identical(found$weight, trial$plots)
  expect_equal(c(result$summary$predictive_ability, result$summary$slope), score(found))
  without <- vapply(unique(found$id), function(id) score(found[found$id != id, ]), numeric(2))
  jackknife <- sqrt(199 * rowMeans((without - rowMeans(without))^2))
  expect_equal(unlist(accuracy_of(found)[c("se", "slope_se")]), jackknife,
    tolerance = 0.05, ignore_attr = TRUE
  )
  # Pooled folds train each other, which at most doubles the variance. A single fold does not.
  expect_gt(result$summary$se, 1.05 * jackknife[[1]])
  expect_lt(result$summary$se, sqrt(2) * jackknife[[1]])
  single <- forward(shifted ~ group)
  expect_identical(single$summary$se, single$folds$se)
})

test_that("a fold with no score says why", {
  counts <- as.matrix(herd$genotypes[1:60, ])
  # No marker explains any of this, in any fold: each genotype has a record of 1 and one of -1.
  data <- data.frame(id = rep(rownames(counts), 2), y = rep(c(1, -1), each = 60))
  said <- testthat::capture_messages(result <- validate(y ~ 1, data, 3))
  expect_match(said, loosely("No score for 3 folds: the genetic variance is"), all = FALSE)
  expect_match(result$folds$note, "estimated at zero")
  expect_output(print(result), "No score for 3 folds")
})
