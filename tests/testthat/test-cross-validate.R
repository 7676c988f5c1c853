on_first_use({
  herd <- mixed_herd(150, 80)
  records <- herd$phenotypes[c(1:140, 1:20), ]
  records$y[141:160] <- records$y[141:160] + sin(1:20)
  records$family <- c("x", "y", "z")[c(1:140, 1:20) %% 3 + 1]
})
bayes <- function(formula = y ~ sex + age, data = records, ...) {
  short_fit(formula, data, herd$genotypes, ...)
}
gblup <- function(formula = y ~ sex + age, data = records, ...) {
  suppressMessages(fit_gblup(formula, data, herd$genotypes, ..., device = "cpu"))
}
validate <- function(fit, ..., device = "cpu", seed = 1) {
  unconverged(cross_validate(fit, ..., device = device, seed = seed, progress = FALSE))
}

for (device in c("cpu", "cuda")) {
  test_that(paste("a GBLUP fold is the fit to the other records on", device), {
    found <- validate(gblup(), records$family, device = local_device(device))$predictions
    held <- records[records$family == "y", ]
    alone <- gblup(data = records[records$family != "y", ])
    fixed <- c(stats::model.matrix(~ sex + age, held) %*% coef(alone))
    values <- breeding_values(alone)
    expect_identical(found$id, records$id)
    expect_equal(found$observed[found$fold == "y"], held$y - fixed, tolerance = 1e-6)
    expect_equal(
      found$gebv[found$fold == "y"], values$gebv[match(held$id, values$id)], tolerance = 1e-6
    )
  })

  test_that(paste("nothing from a held-out record reaches its Bayesian fold on", device), {
    local_device(device)
    held <- records$family == "y"
    other <- records
    other[held, c("y", "score")] <- list(1000 + records$y[held], "d")
    genotypes <- as.matrix(herd$genotypes)
    genotypes[setdiff(records$id[held], "ind001"), ] <- 1L
    predictions <- function(data, genotypes) {
      fit <- short_fit(cbind(y, score) ~ sex + (1 | pen), data, genotypes, dominance = TRUE)
      found <- validate(fit, records$family, device = device)$predictions
      found[found$id == "ind001", ]
    }
    before <- predictions(records, herd$genotypes)
    expect_warning(after <- predictions(other, as_genotypes(genotypes)), "standard deviations")
    expect_identical(after[c("gebv", "dominance")], before[c("gebv", "dominance")])
    expect_equal(after$observed[1:2], before$observed[1:2] + 1000)
  })

  test_that(paste("batches of folds do not change a bit on", device), {
    run <- function() {
      validate(bayes(y ~ sex + (1 | pen)), 3, repeats = 2, device = local_device(device))
    }
    expect_identical(withr::with_options(list(cubreed.batch = 2), run()), run())
  })
}

test_that("a Bayesian fold agrees with the fit to the other records", {
  found <- validate(bayes(), records$family, iterations = 4000)$predictions
  held <- records[records$family == "y", ]
  alone <- bayes(data = records[records$family != "y", ], iterations = 4000)
  values <- breeding_values(alone)
  fixed <- c(stats::model.matrix(~ sex + age, held) %*% coef(alone))
  values <- values[match(held$id, values$id), ]
  # Both are means of draws, of which even the slowest quantity has about 1,000 effective ones. A
  # mean distance is expected to be 0.8 Monte Carlo errors, and varies less than a single one.
  mcse <- function(sd) mean(sd) * sqrt(2 / 1000)
  distance <- function(column, other) mean(abs(found[[column]][found$fold == "y"] - other))
  expect_within(distance("gebv", values$gebv), 0, mcse(sqrt(values$pev)), 2, at_most = 0.03)
  of_sex <- fixed_effects(alone)$sd[[2]]
  expect_within(distance("observed", held$y - fixed), 0, mcse(of_sex), 2, at_most = 0.017)
})

test_that("random folds are even, keep an individual together, and follow the seed", {
  fit <- gblup(cbind(y, fat) ~ sex)
  result <- validate(fit, 4, repeats = 2)
  found <- result$predictions
  folds <- unique(found[c("round", "fold", "id")])
  expect_identical(c(table(folds$round, folds$fold)), rep(35L, 8))
  first <- found[found$trait == "y" & found$round == 1, ]
  second <- found[found$trait == "y" & found$round == 2, ]
  expect_false(identical(first$fold, second$fold))
  abilities <- c(stats::cor(first$gebv, first$observed), stats::cor(second$gebv, second$observed))
  slope <- function(x) coef(stats::lm(observed ~ gebv, x))[[2]]
  expect_equal(
    unlist(result$summary[1, c("predictive_ability", "sd", "slope")], use.names = FALSE),
    c(mean(abilities), stats::sd(abilities), mean(c(slope(first), slope(second))))
  )
  expect_identical(nrow(result$folds), 16L)
  drawn <- function() withr::with_seed(3, validate(fit, 2, seed = NULL))
  expect_identical(drawn(), drawn())
  expect_output(print(result), "4 folds, 2 times.*Pooled.*By fold")
})

test_that("a matrix of relationships can be cross-validated", {
  fit <- fit_gblup(y ~ 1, records, relationship = grm(herd$genotypes), device = "cpu")
  found <- validate(fit, records$family)$predictions
  expect_gt(stats::cor(found$gebv, validate(gblup(y ~ 1), records$family)$predictions$gebv), 0.99)
})

test_that("labels follow the rows of the data, and NA only trains", {
  labels <- ifelse(records$family == "z", 2020, NA)
  expect_message(found <- validate(gblup(fat ~ 1), labels)$predictions, "only train")
  expect_identical(found$row, which(labels == 2020 & !is.na(records$fat)))
  expect_identical(unique(found$fold), "2020")
})

test_that("a fixed level that only a fold has is scored within itself, with a warning", {
  expect_warning(found <- validate(gblup(y ~ family), records$family)$predictions, "160 held-out")
  expect_equal(found$observed, records$y - stats::ave(records$y, records$family))
  expect_equal(found$gebv_within, found$gebv - stats::ave(found$gebv, records$family))

  big <- simulate_population(600, 50, seed = 1)
  data <- transform(big$phenotypes, herd = c("lone", paste0("h", 1:599 %% 110)), half = 1:600 > 300)
  data$y <- data$y + 100 * (1:600 - 1) %% 110
  fit <- fit_gblup(y ~ herd + sex, data, big$genotypes, device = "cpu")
  expect_warning(found <- validate(fit, data$half)$predictions, "1 held-out record")
  expect_identical(c(which(found$new_level), which(found$weight == 0)), c(1L, 1L))
  expect_lt(max(abs(found$observed[-1])), 6)
})

test_that("so is a cell of an interaction, however it is written", {
  data <- transform(records, y = y + 100, old = age > 50)
  labels <- ifelse(data$id %in% data$id[data$old & data$sex == "M"], 1, NA)
  for (formula in c(y ~ old:sex, y ~ 0 + old:sex, y ~ paste(old, sex))) {
    fit <- gblup(formula, data)
    expect_warning(found <- suppressMessages(validate(fit, labels))$predictions, "within")
    expect_equal(found$observed, data$y[found$row] - mean(data$y[found$row]))
  }
})

test_that("so is a level that has one end class outside the fold", {
  data <- transform(
    records, group = ifelse(id %in% id[c(which(sick)[1], which(!sick)[1:5])], "few", sex)
  )
  lone <- ifelse(data$id == data$id[data$sick][[1]], 1, NA)
  fit <- bayes(sick ~ group, data, iterations = 3000)
  expect_warning(found <- suppressMessages(validate(fit, lone))$predictions, "not scored")
  expect_true(all(found$new_level & found$weight == 0))
})

test_that("dates can label folds, and short chains give a warning", {
  dates <- as.Date("2020-01-01") + match(records$family, letters)
  expect_warning(
    found <- cross_validate(bayes(), dates, iterations = 20, seed = 1), "not converged"
  )
  expect_identical(found$predictions$fold, as.character(dates))
})

test_that("a threshold model's predictions have a slope near one", {
  big <- simulate_population(2000, 100, qtl = 10, seed = 3)
  fit <- short_fit(y > 0.8 ~ sex, big$phenotypes, big$genotypes, iterations = 300, chains = 1)
  result <- validate(fit, 3)
  expect_within(result$summary$slope, 1, result$summary$slope_se, errors = 3, at_most = 0.12)
  expect_identical(result$predictions$class == "TRUE", result$predictions$observed > 0)
})

test_that("on wheat's own folds, both kinds of fit reach the published level", {
  data <- wheat()
  formula <- cbind(E1, E2, E3, E4) ~ 1
  # From rrBLUP, refitted in each fold.
  published <- c(0.505, 0.472, 0.379, 0.471)
  ability <- function(fit, ...) validate(fit, data$records$fold, ...)$summary$predictive_ability
  by_reml <- fit_gblup(formula, data$records, data$genotypes, device = "cpu")
  expect_lt(max(abs(ability(by_reml) - published)), 0.002)
  by_chains <- short_fit(formula, data$records, data$genotypes)
  # BayesC is another model than rrBLUP's, so this limit is not one of Monte Carlo error.
  expect_lt(
    max(abs(ability(by_chains, iterations = 1500, chains = 1, device = "auto") - published)), 0.03
  )
})

test_that("folds that cannot be used are refused", {
  fit <- bayes()
  refused <- function(folds, pattern, fit = bayes()) {
    expect_cubreed_error(validate(fit, folds), "folds", pattern)
  }
  refused(1, "nothing to train on")
  refused(141, "from 2 to 140")
  refused(rep("all", 160), "nothing to train on")
  refused(rep(NA, 160), "missing")
  refused("family", "each of the 160 rows")
  refused(rep(1:2, each = 80), "Rows 1 and 141")
  rare <- transform(records, sick = id == "ind001")
  refused(records$family, "outside fold \"y\".*class", bayes(sick ~ 1, rare))
  expect_cubreed_error(validate(fit, records$family, repeats = 2), "argument", "random folds")
  expect_cubreed_error(validate(strip_fit(fit)), "argument", "stripped")
  expect_cubreed_error(validate(gblup(), chains = 2), "argument", "no chains")
})

test_that("folds go on from a checkpoint, which must be of the same validation", {
  own <- small_herd()
  fit <- short_fit(y ~ 1, own$phenotypes, own$genotypes, iterations = 20)
  folder <- withr::local_tempfile()
  run <- function(..., of = fit, checkpoint = folder) {
    unconverged(cross_validate(of, ..., checkpoint = checkpoint, device = "cpu"))
  }
  local({
    save <- save_task
    local_replacement("save_task", function(checkpoint, task, content, ...) {
      if (content$run$done > 7) stop("Killed") else save(checkpoint, task, content, ...)
    })
    expect_error(run(3, seed = 5, checkpoint_seconds = 0), "Killed")
  })
  expect_cubreed_error(run(4), "checkpoint", "other folds")
  expect_cubreed_error(run(3, seed = 6), "checkpoint", "seed = 5")
  expect_cubreed_error(run(3, iterations = 30), "checkpoint", "other numbers of iterations")
  batches <- arguments_of("run_batch", resumed <- run(3))
  expect_identical(vapply(batches[[1]][[2]], `[[`, 0, "done"), rep(7, 3))
  expect_identical(resumed, run(3, seed = 5, checkpoint = NULL))
  expect_length(arguments_of("run_batch", expect_identical(run(3), resumed)), 0)

  related <- function(scale) {
    fit_gblup(y ~ 1, own$phenotypes, relationship = scale * grm(own$genotypes), device = "cpu")
  }
  folder <- withr::local_tempfile()
  expect_identical(run(3, of = related(1)), run(3, of = related(1)))
  expect_cubreed_error(run(3, of = related(1.1)), "checkpoint", "other relationships")
})
