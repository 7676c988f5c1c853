test_that("a whole-plot test with three blocks has its nominal size", {
  tests <- vapply(1:150, function(seed) {
    plots <- split_plot(3, lost = 3, seed = seed)
    fit <- suppressMessages(
      fit_blup(y ~ water + (1 | block) + (1 | whole), plots, device = "cpu", threads = 1)
    )
    unlist(anova(fit)[c("statistic", "p")])
  }, numeric(2))
  expect_within(mean(tests["p", ] < 0.05), 0.05, sqrt(0.05 * 0.95 / 150), errors = 3)
  expect_gt(mean(stats::pchisq(2 * tests["statistic", ], 2, lower.tail = FALSE) < 0.05), 0.11)
})
