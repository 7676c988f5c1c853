withr::local_options(cubreed.threads = 1)
validate <- function(fit, folds = 2, ..., seed = 1) {
  suppressMessages(unconverged(cross_validate(fit, folds, ..., seed = seed, progress = FALSE)))
}

test_that("folds have the predictions and the scores of BLUP's", {
  splits <- c(
    "correlated traits with gaps" = "records", "genotype by environment" = "individuals",
    "a weight for each trait, and residuals by group" = "records", "single-step" = "individuals"
  )
  for (name in names(splits)) {
    case <- sampled_cases[[name]]()
    fit <- sampled_fit(case, prior = bayes_ridge())
    found <- validate(fit, split = splits[[name]], iterations = 1600, burn_in = 100)
    expected <- validate(suppressMessages(do.call("fit_blup", case)), split = splits[[name]])
    expect_named(found$predictions, names(expected$predictions))
    labels <- c("trait", "fold", "row", "id", "new_level", "weight")
    expect_identical(found$predictions[labels], expected$predictions[labels])
    # No effect here has a posterior variance above 1.
    error <- 1 / sqrt(min(found$folds$ess))
    for (column in intersect(c("gebv", "observed", "carryover"), names(found$predictions))) {
      expect_within(found$predictions[[column]], expected$predictions[[column]], error, 3, 0.12)
    }
    scores <- lapply(list(found, expected), function(x) x$summary$predictive_ability)
    noise <- error / stats::sd(expected$predictions$gebv) / sqrt(min(expected$summary$records))
    expect_within(scores[[1]], scores[[2]], noise, at_most = 0.03)
  }
})

test_that("nothing of a held-out record reaches its fold, from any of its traits", {
  programme <- sampled_herd(generations = 5, genotyped = 0.4)
  cases <- list(
    estimated_case(cbind(y1, sick) ~ sex + (1 | herd)),
    list(cbind(y1, y2) ~ sex, programme$data, programme$genotypes,
      pedigree = programme$pedigree, correlated = TRUE, residual_by = "env"
    )
  )
  for (case in cases) {
    folds <- rep(c(1, 1, 2, 2), 35)
    before <- validate(sampled_fit(case), folds)$predictions
    for (trait in all.vars(case[[1]][[2]])) {
      values <- case[[2]][[trait]][folds == 1]
      case[[2]][[trait]][folds == 1] <- if (is.logical(values)) !values else 5 - 3 * values
    }
    after <- validate(sampled_fit(case), folds)$predictions
    is_held <- before$fold == 1
    expect_identical(after$gebv[is_held], before$gebv[is_held])
    expect_true(all(after$gebv[!is_held] != before$gebv[!is_held]))
  }
})

test_that("a threshold trait is scored as in a fit of markers alone", {
  herd <- sampled_herd()
  withr::local_seed(1)
  records <- herd$data[rep(1:140, 2), ]
  records$sick <- records$y1 + stats::rnorm(280) > 1
  fixed <- function(variance) variance_prior(variance, df = Inf)
  found <- lapply(list(sick ~ sex + (1 | id), list(sick ~ sex + (1 | id))), function(formula) {
    fit <- sampled_fit(list(formula, records, herd$genotypes),
      prior = bayes_ridge(0.6, df = Inf), random = list(id = fixed(1))
    )
    c(validate(fit, iterations = 3000), is_mixed = inherits(fit, "cubreed_bayes_mixed"))
  })
  expect_identical(c(found[[1]]$is_mixed, found[[2]]$is_mixed), c(FALSE, TRUE))
  error <- sqrt(1 / min(found[[1]]$folds$ess) + 1 / min(found[[2]]$folds$ess))
  for (column in c("gebv", "observed")) {
    columns <- lapply(found, function(x) x$predictions[[column]])
    expect_within(columns[[2]], columns[[1]], error, 3, at_most = 0.12)
  }
  expect_identical(found[[2]]$predictions$class, found[[1]]$predictions$class)
})
