herds <- function(count, assumed = 0.3, ...) {
  do.call(rbind, lapply(seq_len(count), function(seed) {
    validate_herd(selected_herd(seed, ...), assumed)
  }))
}
errors_from <- function(values, expected) (mean(values) - expected) / standard_error(values)

test_that("under selection the right model's figures are true, and so are their errors", {
  found <- herds(100)
  scores <- with(found, list(
    bias / bias_se, (dispersion - 1) / dispersion_se, (accuracy - true_accuracy) / accuracy_se
  ))
  for (score in scores) {
    expect_within(mean(score), 0, 1 / sqrt(100))
    expect_within(stats::sd(score), 1, 1 / sqrt(200))
  }
  excess <- found$genetic_variance - found$true_variance
  expect_within(mean(excess), 0, standard_error(excess))
  # Errors that took the individuals as independent would fail the same check.
  expect_gt(stats::sd(found$bias / found$naive_bias_se), 1 + 4 / sqrt(200))
  expect_gt(stats::sd((found$dispersion - 1) / found$naive_dispersion_se), 1 + 4 / sqrt(200))
})

test_that("a heritability that is too high overrates the selected, and one too low underrates", {
  high <- herds(15, assumed = 0.6, size = 600, sires = 30)
  expect_lt(errors_from(high$dispersion, 1), -3)
  expect_gt(errors_from(high$bias, 0), 3)
  low <- herds(15, assumed = 0.1, size = 600, sires = 30)
  expect_gt(errors_from(low$dispersion, 1), 3)
  expect_lt(errors_from(low$bias, 0), -3)
})

test_that("an environmental trend that the model ignores shows as a bias of the wrong sign", {
  found <- herds(15, trend = 0.5)
  expect_lt(errors_from(found$bias, 0), -3)
  expect_gt(errors_from(found$true_bias, 0), 3)
})
