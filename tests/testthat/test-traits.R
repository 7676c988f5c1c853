on_first_use({
  herd <- mixed_herd(700, 150)
  records <- herd$phenotypes[c(1:650, 1:40), ]
  records$sick[records$pen == "a" | seq_len(690) > 600] <- NA
})
fit_to <- function(traits, ..., data = records) {
  formula <- stats::reformulate(c("age", "(1 | pen)"), str2lang(traits))
  short_fit(formula, data, herd$genotypes, ...)
}
all_traits <- "cbind(y, fat, sick, score)"
one_trait <- function(table, trait) {
  table <- data.frame(table[table$trait == trait, ], row.names = NULL, check.names = FALSE)
  Filter(function(column) !all(is.na(column)), table)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("on", device, "each trait of a fit is the fit of that trait alone"), {
    together <- fit_to(all_traits, dominance = TRUE, device = local_device(device))
    for (trait in c("y", "fat", "sick", "score")) {
      alone <- fit_to(trait, dominance = TRUE, device = device)
      # On the GPU, the order of the individuals changes the rounding of X'WX.
      for (name in names(alone$tables)) {
        expect_equal(one_trait(together$tables[[name]], trait),
          one_trait(alone$tables[[name]], trait),
          tolerance = if (device == "cpu") 0 else 2e-5
        )
      }
    }
  })

  test_that(paste("on", device, "batches do not change a bit"), {
    priors <- list(y = bayes_r(), sick = bayes_b(0.5))
    fit <- function() fit_to(all_traits, prior = priors, chains = 3, device = local_device(device))
    together <- fit()
    for (batch in 1:2) expect_same_fit(
      withr::with_options(list(cubreed.batch = batch), fit()), together
    )
  })
}

test_that("each trait has its own records, priors, family and weights", {
  data <- transform(records, count = as.integer(score), w = exp(age / 20))
  fit <- fit_to("cbind(a = y, b = 2 * fat, count)",
    data = data, prior = list(b = bayes_a(5)), residual = list(a = variance_prior(2, Inf)),
    random = list(pen = list(b = variance_prior(3, Inf))), family = c(count = "threshold"),
    weights = cbind(1, data$w, 1)
  )
  expect_identical(nobs(fit), c(a = 690L, b = sum(!is.na(data$fat)), count = 690L))
  expect_identical(dropped(fit)$row, which(is.na(data$fat)))
  expect_identical(glance(fit)$method, c("BayesC", "BayesA", "BayesC"))
  expect_equal(glance(fit)$residual[-2], c(2, 1))
  alone <- fit_to("cbind(b = 2 * fat)",
    prior = bayes_a(5), random = list(pen = variance_prior(3, Inf)), weights = data$w
  )
  expect_identical(fit$traits$b$traces, alone$traits$b$traces)
  expect_output(print(fit), "BayesC, BayesA fit.*count\n  Records.*Classes: +1 < 2 < 3 < 4")
  expect_identical(summary(fit, top = 2)$top_markers$trait, rep(c("a", "b", "count"), each = 2))
})

test_that("each trait runs until it has converged itself", {
  small <- small_herd()
  data <- transform(small$phenotypes, sick = y > 1.1)
  fit <- function(formula) {
    short_fit(formula, data, small$genotypes, iterations = NULL, thin = 25, chains = 1)
  }
  together <- fit(cbind(y, sick) ~ 1)
  expect_lt(together$traits$y$iterations, together$traits$sick$iterations)
  expect_identical(together$traits, c(fit(y ~ 1)$traits, fit(sick ~ 1)$traits))
  expect_message(draws <- posterior::as_draws(together), "differ in length")
  expect_identical(posterior::niterations(draws), nrow(traces_of(together, "y")$h2))
})

test_that("a dot does not stand for another trait", {
  fit <- short_fit(cbind(y, fat) ~ ., records[c("id", "y", "fat", "age")], herd$genotypes)
  expect_identical(rownames(coef(fit)), c("(Intercept)", "age"))
})

test_that("GBLUP fits several traits too", {
  fit <- function(formula) fit_gblup(formula, records[1:120, ], herd$genotypes, device = "cpu")
  together <- fit(cbind(y, fat) ~ sex)
  new <- herd$genotypes[200:205, ]
  expect_equal(one_trait(predict(together, new), "fat"), predict(fit(fat ~ sex), new),
    ignore_attr = "dropped"
  )
})

test_that("settings for a trait that is not fitted are refused", {
  refused <- function(...) {
    expect_cubreed_error(fit_to("cbind(y, fat)", ...), "argument", "milk.*not a trait")
  }
  refused(prior = list(milk = bayes_c()))
  refused(family = c(milk = "gaussian"))
  refused(random = list(pen = list(milk = variance_prior())))
  expect_cubreed_error(
    fit_to("cbind(y, fat)", weights = matrix(1, 690, 3)), "argument", "each trait"
  )
  expect_cubreed_error(fit_to("cbind(y, fat)", weights = cbind(fat = age, 1)), "argument", "order")
  expect_cubreed_error(
    fit_to("cbind(y, fat)", data = transform(records, fat = NA)), "records", "fat.*at least two"
  )
})

test_that("an index adds up the weighted breeding values, for plan_matings()", {
  fit <- fit_to(all_traits)
  gebv <- split(breeding_values(fit)$gebv, breeding_values(fit)$trait)
  index <- selection_index(fit, c(sick = -3, y = 2))
  expect_named(index, c("id", "gebv", "gebv_sick", "gebv_y", "pev", "reliability"))
  expect_identical(index$id, rownames(herd$genotypes))
  expect_equal(index$gebv, 2 * gebv$y - 3 * gebv$sick)
  backwards <- selection_index(breeding_values(fit)[2800:1, ], c(sick = -3, y = 2))
  expect_equal(rev(backwards$gebv), index$gebv)
  plan <- plan_matings(index[1:20, ], grm(herd$genotypes[1:20, ], device = "cpu"), 1, seed = 1)
  expect_equal(plan$merit, mean(sort(index$gebv[1:20])[19:20]))

  expect_cubreed_error(selection_index(fit, c(y = 1, milk = 2)), "argument", "milk.*not a trait")
  for (weights in list(c(1, 2), c(y = NA), c(y = 1, y = 2), NULL)) {
    expect_cubreed_error(selection_index(fit, weights), "argument", "by name")
  }
  gappy <- breeding_values(fit)[-1, ]
  expect_cubreed_error(selection_index(gappy, c(y = 1, fat = 1)), "ids", "ind001")
})
