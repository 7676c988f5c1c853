on_first_use({
  herd <- mixed_herd()
  records <- transform(herd$phenotypes[150:11, ], known = age / 10)
  counts <- as.matrix(herd$genotypes)
})

test_that("fitted values are the sum of a record's effects, in the order of the data", {
  fit <- short_fit(
    fat ~ sex * age + offset(known) + (1 | pen), records, herd$genotypes, dominance = TRUE
  )
  used <- records[!is.na(records$fat), ]
  rows <- match(used$id, rownames(counts))
  markers <- marker_effects(fit)
  expected <- c(stats::model.matrix(~ sex * age, used) %*% coef(fit)[1:4]) + used$known +
    coef(fit, "random")[paste0("pen", used$pen)] +
    c(centre_counts(counts, rows)[rows, ] %*% markers$additive) +
    c(centre_counts(1 * (counts == 1), rows)[rows, ] %*% markers$dominance)
  expect_equal(fitted(fit), stats::setNames(expected, used$id))
  expect_equal(unname(fitted(fit) + residuals(fit)), used$fat)
  expect_identical(nobs(fit), nrow(used))
  expect_identical(coef(fit, "markers"), stats::setNames(markers$effect, colnames(counts)))
})

test_that("GBLUP's residuals are orthogonal to every kind of fixed effect", {
  big <- simulate_population(400, 50, seed = 1)
  data <- transform(big$phenotypes,
    herd = paste0("h", 1:400 %% 110), age = sin(1:400), stage = ordered(1:400 %% 3),
    old = 1:400 > 90
  )
  formulas <- c(y ~ herd + poly(age, 2), y ~ 0 + sex:age + stage, y ~ old * sex + I(2 * old), y ~ 0)
  for (formula in formulas) {
    fit <- fit_gblup(formula, data, big$genotypes, device = "cpu")
    design <- stats::model.matrix(formula, data)
    expect_lt(max(0, abs(crossprod(design, residuals(fit)))), 1e-8)
    expect_gt(stats::cor(fitted(fit), data$y), 0.5)
  }
})

test_that("a fit keeps its coding when the locale or the contrasts change", {
  records$herd <- c("a", "B", "c")[1:140 %% 3 + 1]
  fit <- function(iterations) {
    withr::local_options(contrasts = c("contr.sum", "contr.poly"))
    withr::local_collate("C")
    short_fit(y ~ herd + sick, records, herd$genotypes, iterations = iterations, burn_in = 2)
  }
  expect_same_fit(unconverged(extend_fit(fit(10), 20)), fit(20))
  expect_named(coef(fit(10)), c("(Intercept)", "herd1", "herd2", "sick1"))
  expect_identical(
    fitted(fit(10)), withr::with_options(list(contrasts = c("contr.sum", "")), fitted(fit(10)))
  )
})

test_that("several traits have a column each", {
  fit <- short_fit(cbind(fat, sick) ~ sex, records, herd$genotypes)
  expect_identical(dimnames(fitted(fit)), list(records$id, c("fat", "sick")))
  expect_identical(unname(is.na(residuals(fit))), cbind(is.na(records$fat), FALSE))
  expect_identical(unname(residuals(fit)[, "sick"] > 0), records$sick)
  expect_identical(dim(coef(fit, "markers")), c(60L, 2L))
  expect_identical(
    posterior::variables(posterior::as_draws(fit))[1:2], c("genetic[fat]", "residual[fat]")
  )

  added <- augment(fit, records)
  expect_identical(names(added), c("trait", names(records), ".fitted", ".resid", ".gebv"))
  expect_identical(added$.fitted, c(fitted(fit)))
  expect_identical(augment(fit)$.resid, c(stats::na.omit(added$.resid)))
  expect_cubreed_error(augment(fit, records[140:1, ]), "records", "in their order")
})

test_that("tidy(), glance() and as_draws() agree with the accessors", {
  fit <- short_fit(y ~ sex + (1 | pen), records, herd$genotypes, iterations = 50)
  expect_identical(tidy(fit)$std.error, fixed_effects(fit)$sd)
  expect_identical(tidy(fit, "markers")$term, colnames(counts))
  components <- variance_components(fit)
  expect_identical(tidy(fit, "variances")$conf.high, components$upper)
  expect_identical(
    glance(fit)[c("nobs", "h2")], data.frame(nobs = 140L, h2 = components$estimate[[4]])
  )
  draws <- posterior::as_draws(fit)
  expect_identical(dim(draws), c(40L, 2L, 6L))
  summary <- posterior::summarise_draws(posterior::as_draws_df(fit), "mean", "rhat")
  expect_identical(summary$variable, components$term)
  expect_equal(as.numeric(summary$mean), components$estimate)
  expect_equal(as.numeric(summary$rhat), components$rhat)
})

test_that("update() changes the formula or the arguments", {
  weight <- exp(records$age / 50)
  shift <- records$age^2
  fit <- unconverged(fit_bayes(y ~ sex + shift + (1 | pen), records, herd$genotypes,
    weights = weight, iterations = 10, chains = 2, seed = 1, device = "cpu"
  ))
  expected <- short_fit(
    fat ~ shift + (1 | pen), records, herd$genotypes, prior = bayes_a(), weights = weight
  )
  expect_identical(
    unconverged(update(fit, fat ~ . - sex, prior = bayes_a()))$tables, expected$tables
  )
  expect_null(update(fit, weights = NULL, evaluate = FALSE)$weights)
  gblup <- fit_gblup(y ~ 1, records, herd$genotypes, device = "cpu")
  expect_identical(nobs(update(gblup, data = records[1:99, ])), 99L)
  dotted <- lapply(list(y ~ .), fit_gblup, records[c("id", "y", "sex", "age")], herd$genotypes)[[1]]
  expect_identical(update(dotted, . ~ . - sex, evaluate = FALSE)$formula, quote(y ~ age))
  saved <- unconverged(update(fit, checkpoint = withr::local_tempfile()))
  expect_identical(unconverged(update(saved, chains = 1))$settings$chains, 1)
  expect_cubreed_error(update(fit, bayes_a()), "argument", "formula")
  expect_cubreed_error(augment(fit, newdata = records), "argument", "predict")
  expect_cubreed_error(update(strip_fit(fit)), "argument", "stripped")
  expect_cubreed_error(fitted(strip_fit(fit)), "argument", "stripped")
})
