withr::local_options(cubreed.threads = 1)
on_first_use({
  case <- estimated_case(cbind(y1, sick) ~ sex + (1 | herd), generations = 5)
  records <- case[[2]]
  genotypes <- case[[3]]
  pedigree <- sampled_herd(generations = 5)$pedigree
  correlated <- sampled_fit(case, iterations = 100)
  environments <- sampled_fit(list(y1 ~ env + (0 + env | genetic(id)), records, genotypes))
  animal <- sampled_fit(list(cbind(y1, y2) ~ sex, records, pedigree = pedigree, correlated = TRUE))
})
printed <- function(x) paste(utils::capture.output(print(x)), collapse = "\n")

test_that("a printed fit has each correlation's interval, and the classes of any of its traits", {
  draws <- correlated$models[[1]]$traces[["cor genetic(id)[y1, sick]"]]
  figures <- c(mean(draws), stats::quantile(draws, c(0.025, 0.975), names = FALSE))
  text <- printed(correlated)
  expect_match(text, "Correlations in genetic(id) (95% intervals)", fixed = TRUE)
  expect_match(text, do.call(sprintf, c("sick %.2f (%.2f, %.2f)", as.list(figures))), fixed = TRUE)
  expect_match(text, "Classes: +sick: FALSE < TRUE")
  expect_no_match(text, "standard errors")
  row <- summary(correlated)$correlations[1, ]
  expect_equal(unlist(row[c("estimate", "lower", "upper")], use.names = FALSE), figures)
  expect_equal(correlations(correlated, "upper")[["genetic(id)"]][[2]], figures[[3]])
})

test_that("it speaks only of the parameters of markers that it has", {
  converged <- function(fit) {
    for (trait in names(fit$traits)) {
      fit$traits[[trait]]$diagnostics[c("rhat", "ess")] <- list(1, 500)
    }
    printed(fit)
  }
  expect_match(converged(animal), "have converged")
  expect_no_match(converged(animal), "marker|prob_zero|aside")
  expect_match(converged(correlated), loosely("leaves aside prob_zero and pleiotropy\\."))
  expect_match(converged(sampled_fit(list(y1 ~ (1 | herd), records))), "Effects and variances have")
})

test_that("a summary lists a prior once if the traits share it", {
  expect_named(summary(correlated)$priors, c("residual", "genetic(id)", "herd"))
  apart <- sampled_fit(list(cbind(y1, y2) ~ sex, records, pedigree = pedigree))
  expect_named(
    summary(apart)$priors, paste0(rep(c("y1.", "y2."), each = 2), c("residual", "genetic(id)"))
  )
  expect_match(printed(summary(animal)), "Priors.*Heritabilities.*Highest breeding values")
})

test_that("plots show the traits, components and correlations", {
  expect_equal(drawn(plot(correlated, "inclusion"))$y, marker_effects(correlated)$inclusion)
  wet <- subset(marker_effects(environments), component == "envwet")
  expect_equal(drawn(plot(environments, components = "envwet"))$y, wet$effect)
  traces <- plot(animal, "traces")$data
  expect_equal(
    traces$value[traces$term == "cor residual[y1, y2]"],
    c(animal$models[[1]]$traces[["cor residual[y1, y2]"]])
  )
  tiles <- plot(animal, "correlations")
  expect_equal(tiles$data$estimate, correlations(animal)[["genetic(id)"]][[2]])
  expect_match(tiles$labels$caption, "^Posterior standard deviations")
  expect_equal(plot(animal, "fitted", traits = "y1")$data$y, records$y1)
  best <- max(subset(breeding_values(animal), trait == "y1")$gebv)
  expect_equal(plot(animal)$data$estimate[[1]], best)
  plots <- cbind(records, row = 1:14, column = rep(1:10, each = 14))
  field <- plot(animal, "field", traits = "y1", data = plots, positions = c("row", "column"))
  expect_identical(nrow(field$data), 140L)

  windows <- window_variances(environments, markers = 20)
  expect_identical(levels(plot(windows)$data$trait), c("y1: envdry", "y1: envwet"))
  expect_equal(
    drawn(plot(windows, components = "envwet"))$y, windows$share[windows$component == "envwet"]
  )
})

test_that("the usual methods describe it", {
  expect_identical(glance(animal)$method, rep("Bayesian animal model", 2))
  expect_equal(glance(animal)$h2, subset(heritabilities(animal), of == "record")$estimate)
  expect_equal(tidy(correlated, "markers")$estimate, marker_effects(correlated)$effect)
  expect_length(coef(environments, "markers"), 160)
  added <- augment(animal, records)
  expect_equal(added$.fitted + added$.resid, c(records$y1, records$y2))
  expect_identical(dropped(animal)$row, which(is.na(records$y2)))
  draws <- posterior::as_draws(animal)
  expect_equal(mean(draws[, , "cor genetic(id)[y1, y2]"]), correlations(animal)[[1]][[2]])
  expect_equal(mean(draws[, , "h2[y2]"]), glance(animal)$h2[[2]])
})

test_that("update() changes its formulas and its arguments", {
  short <- function(code) unconverged(suppressMessages(code))
  fit <- short(fit_bayes(list(y1 ~ sex, y2 ~ 1), records,
    pedigree = pedigree, iterations = 30, burn_in = 10, chains = 2, seed = 1, device = "cpu"
  ))
  expected <- sampled_fit(list(list(y1 ~ sex + age, y2 ~ age), records, pedigree = pedigree),
    correlated = TRUE
  )
  expect_identical(short(update(fit, . ~ . + age, correlated = TRUE))$tables, expected$tables)
})

test_that("a stripped fit keeps its results, and refuses what needs its records", {
  stripped <- strip_fit(correlated)
  expect_identical(printed(summary(stripped)), printed(summary(correlated)))
  expect_identical(covariances(stripped, "lower"), covariances(correlated, "lower"))
  weights <- c(y1 = 1, sick = -1)
  expect_identical(selection_index(stripped, weights), selection_index(correlated, weights))
  expect_identical(printed(strip_fit(animal)), printed(animal))
  for (use in list(fitted, extend_fit, cross_validate, window_variances)) {
    expect_cubreed_error(use(stripped), "argument", "stripped")
  }
})

test_that("matings are planned from its index and its crosses", {
  weights <- c(y1 = 1, sick = -1)
  index <- merge(selection_index(correlated, weights), records[c("id", "sex")])[1:20, ]
  parents <- lapply(split(index$id, index$sex), function(ids) genotypes[ids, ])
  merit <- predict_crosses(correlated, parents$M, parents$F, index = weights)
  own <- split(index$gebv, index$sex)
  expect_equal(merit, outer(own$M, own$F, `+`) / 2, ignore_attr = TRUE)
  plan <- suppressMessages(plan_matings(index, grm(genotypes), 4,
    pair_merit = merit, max_coancestry = 1, generations = 5, seed = 1, progress = FALSE
  ))
  expect_equal(plan$merit, mean(merit[cbind(plan$matings$sire, plan$matings$dam)]))
})

test_that("fit_blup() takes its variances, starts from it, and weights markers by it", {
  blup <- function(...) {
    suppressMessages(fit_blup(cbind(y1, y2) ~ sex, records,
      pedigree = pedigree, correlated = TRUE, ...
    ))
  }
  known <- blup(variances = animal)
  expect_equal(covariances(known), covariances(animal))
  expect_equal(covariances(blup(start = animal)), covariances(blup()), tolerance = 1e-3)
  started <- blup(variances = animal, start = animal, solver = "iterative", reliability = FALSE)
  expect_equal(breeding_values(started)$gebv, breeding_values(known)$gebv, tolerance = 1e-4)

  effects <- subset(marker_effects(correlated), trait == "sick" & !frequency %in% 0:1)
  weights <- marker_variances(correlated, "sick")
  expect_equal(unname(weights[effects$marker]), effects$effect^2 + effects$sd^2)
  single_step <- sampled_fit(list(y1 ~ sex, records, genotypes[61:150, ], pedigree = pedigree))
  weighted <- function(x) {
    suppressMessages(fit_blup(y1 ~ sex, records, genotypes, marker_weights = x))$tables
  }
  expect_identical(weighted(single_step), weighted(marker_variances(single_step)))
})

test_that("marker variances are those of one component", {
  wet <- subset(marker_effects(environments), component == "envwet" & !frequency %in% 0:1)
  variances <- marker_variances(environments, component = "envwet")
  expect_equal(unname(variances[wet$marker]), wet$effect^2 + wet$sd^2)
  expect_cubreed_error(marker_variances(environments), "argument", "envdry, envwet")
  expect_cubreed_error(marker_variances(correlated, "y1", "envwet"), "argument", "none")
})

test_that("what it cannot do is refused, with the reason", {
  for (use in list(stats::vcov, stats::confint, stats::anova, stats::logLik, stats::AIC)) {
    expect_cubreed_error(use(correlated), "argument", "needs a fit by REML")
  }
  expect_cubreed_error(gwas(correlated), "argument", "window_variances")
  expect_cubreed_error(forward_validate(animal, records$id[1:9]), "argument", "cross_validate")
  expect_cubreed_error(metafounders(animal), "argument", "no metafounders")
  expect_cubreed_error(plot(animal, "convergence"), "argument", "traces")
  expect_cubreed_error(covariances(animal, "mcse"), "argument", "lower")
  for (use in list(marker_effects, marker_variances, window_variances)) {
    expect_cubreed_error(use(animal), "markers", "pedigree alone")
  }
  expect_cubreed_error(predict(animal, genotypes), "markers", "pedigree alone")
  expect_cubreed_error(predict_crosses(animal, genotypes), "markers", "pedigree alone")
  skip_if_not_installed("emmeans")
  expect_error(emmeans::emmeans(animal, "sex"), loosely("needs a fit by REML"))
})

test_that("a fit whose parts were edited is refused as damaged", {
  single_step <- sampled_fit(list(y1 ~ sex + (1 | herd), records, genotypes[61:150, ],
    pedigree = pedigree, marker_sets = rep(c("a", "b"), 40)
  ))
  edits <- rlang::exprs(
    genotypes = fit$training$genotypes <- genotypes[, 80:1],
    pedigree = fit$training$pedigree <- fit$training$pedigree[-1, ],
    marker_sets = fit$training$marker_sets <- fit$training$marker_sets[-1],
    terms = fit$training$effects[[1]]$terms$herd <- NULL,
    mean = fit$training$effects[[1]]$terms$herd$mean <- matrix(0, 7),
    places = fit$training$effects[[1]]$terms$herd$places <- list2DF(list(herd = c(1:7, NA))),
    columns = fit$training$effects[[1]]$terms$herd$columns$trait <- "y2",
    fitted = fit$training$fitted$y1$fitted <- 1:3,
    priors = fit$training$priors$y1$markers$classes <- 1,
    runs = fit$training$runs$y1$done <- 5,
    stored = fit$models[[1]]$stored <- NULL,
    inherited_errors = fit$traits$y1$predictor$inherited_errors <- 1,
    draws = fit$traits$y1$predictor$draws <- list()
  )
  for (field in names(edits)) {
    fit <- single_step
    eval(edits[[field]])
    expect_cubreed_error(predict(fit, records), "damaged", field)
    expect_cubreed_error(extend_fit(fit, 40), "damaged", field)
  }
})
