on_first_use({
  herd <- simulate_population(120, 100, seed = 1)
  genotypes <- herd$genotypes
  records <- withr::with_seed(1, {
    table <- transform(herd$phenotypes[rep(1:100, 2), ], env = rep(c("a", "b"), each = 100))
    transform(table, y = y + stats::rnorm(200), z = true_value + stats::rnorm(200), pen = 1:8)
  })
  plots <- split_plot(6, lost = 4)
  plain <- fit_blup(y ~ water + (1 | block) + (1 | whole), plots, device = "cpu")
  both <- fit_blup(list(y ~ sex, fat = z ~ env), records, genotypes, correlated = TRUE)
  by_env <- fit_blup(y ~ env + (0 + env | genetic(id)), records, genotypes)
})

test_that("a base shifts each trait's and component's values, and nothing else", {
  bayes <- short_fit(y ~ 1, herd$phenotypes, genotypes)
  base <- rownames(genotypes)[c(3, 3, 50, 119)]
  for (fit in list(both, by_env, bayes)) {
    values <- breeding_values(fit)
    wide <- matrix(values$gebv, 120)
    values$gebv <- c(sweep(wide, 2, colMeans(wide[c(3, 50, 119), , drop = FALSE])))
    expect_equal(breeding_values(fit, base), values)
  }
  expect_cubreed_error(breeding_values(both, c(base, "nobody")), "ids", "nobody")
  for (bad in list(character(), TRUE, records)) {
    expect_cubreed_error(breeding_values(both, bad), "argument", "IDs of one or more")
  }
})

test_that("a fit says why it has no breeding values or marker effects", {
  expect_cubreed_error(breeding_values(plain), "argument", "random_effects")
  expect_cubreed_error(marker_effects(plain), "markers", "none of its terms")
  pedigree <- data.frame(id = rownames(genotypes), sire = NA, dam = NA)
  expect_cubreed_error(marker_effects(fit_blup(y ~ 1, records, pedigree = pedigree)), "markers",
    "with a pedigree"
  )
})

for (device in c("cpu", "cuda")) {
  test_that(paste("REML goes on from where it stopped on", device), {
    device <- local_device(device)
    for (correlated in c(FALSE, TRUE)) {
      whole <- fit_blup(cbind(y, z) ~ sex, records, genotypes,
        correlated = correlated, device = device
      )
      short <- unconverged(update(whole, iterations = 2))
      expect_false(any(glance(short)$converged))
      step <- unconverged(extend_fit(short, 3))
      expect_identical(glance(step)$iterations, c(3L, 3L))
      expect_gt(logLik(step), logLik(short))
      done <- extend_fit(step)
      expect_equal(covariances(done), covariances(whole), tolerance = 1e-4)
      expect_equal(breeding_values(done), breeding_values(whole), tolerance = 1e-4)
    }
    expect_cubreed_error(extend_fit(done), "argument", "no chains")
    expect_cubreed_error(extend_fit(short, 2), "argument", "more than the 2")
    expect_cubreed_error(extend_fit(short, checkpoint = "x"), "argument", "for chains")
    expect_cubreed_error(extend_fit(strip_fit(short)), "argument", "stripped")
    expect_warning(anova(short), class = "cubreed_warning_convergence")
  })
}

test_that("update() changes lists of formulas and keeps every kind of term", {
  formula_of <- function(...) deparse1(update(..., evaluate = FALSE)$formula)
  expect_identical(formula_of(both, . ~ . + pen), "list(y ~ sex + pen, fat = z ~ env + pen)")
  expect_identical(formula_of(both, list(. ~ ., . ~ 1)), "list(y ~ sex, fat = z ~ 1)")
  expect_named(nobs(update(both, list(. ~ ., . ~ 1))), c("y", "fat"))
  expect_cubreed_error(update(both, list(. ~ ., . ~ ., . ~ .)), "argument", "list of 2")
  expect_cubreed_error(update(both, list(fat = . ~ 1, y = . ~ .)), "argument", "in their order")
  terms <- c(
    "(age || herd)", "fa(0 + env | genetic(id), rank = 2)", "(1 | genetic(id):env)",
    'marker("m")', "(1 | related(line, K, inverse = TRUE))", "(1 | trial:ar1(row):ar1(column))"
  )
  fit <- replace(plain, "formula", list(stats::reformulate(c("sex", terms), "y")))
  kept <- stats::as.formula(formula_of(fit, . ~ . - sex))
  expect_identical(labels(stats::terms(kept)), labels(stats::terms(fit$formula))[-1])
  expect_identical(formula_of(plain, . ~ . - (1 | whole)), "y ~ water + (1 | block)")
})

test_that("update() moves between fit_gblup() and fit_blup() as the arguments need", {
  g <- grm(genotypes[1:100, ], device = "cpu")
  related <- fit_gblup(y ~ sex, records, relationship = g)
  expect_named(coef(update(related, . ~ . + env)), c("(Intercept)", "sexM", "envb"))
  known <- update(related, relationship = NULL, genotypes = genotypes, variances = related)
  expect_equal(fitted(known), fitted(related), tolerance = 1e-6)
  short <- fit_gblup(y ~ sex, records, genotypes)
  expect_identical(update(short, evaluate = FALSE)[[1]], quote(cubreed::fit_gblup))
})

test_that("a plain mixed model has lme4's fitted values, and augments data without IDs", {
  skip_if_not_installed("lme4")
  other <- lmer_fit(y ~ water + (1 | block) + (1 | whole), plots)
  expect_equal(unname(fitted(plain)), unname(fitted(other)), tolerance = 1e-5)
  expect_equal(coef(plain), lme4::fixef(other), tolerance = 1e-5)
  augmented <- augment(plain, plots)
  expect_named(augmented, c("trait", names(plots), ".fitted", ".resid"))
  expect_equal(augmented$.resid, unname(residuals(other)), tolerance = 1e-4)
  numbered <- data.frame(plots[rev(seq_along(plots$y)), ], number = seq_along(plots$y))
  expect_cubreed_error(augment(plain, numbered), "records", "in their order")
})

test_that("hybrids are augmented, and effects are named by their component", {
  crosses <- transform(records, dent = id, flint = rownames(genotypes)[101:120], id = NULL)
  fit <- fit_blup(y ~ (1 | genetic(dent)) + (1 | genetic(flint)) + (0 + env | pen), crosses,
    genotypes,
    variances = list("genetic(dent)" = 1, "genetic(flint)" = 1, pen = diag(2), residual = 1)
  )
  values <- split(breeding_values(fit), ~component)
  value <- function(pool) values[[pool]]$gebv[match(crosses[[pool]], values[[pool]]$id)]
  expect_equal(augment(fit, crosses)$.gebv, value("dent") + value("flint"))
  expect_identical(names(coef(fit, "random"))[c(1, 9)], c("pen1:enva", "pen1:envb"))
  expect_identical(anyDuplicated(names(coef(fit, "markers"))), 0L)
  expect_identical(dim(coef(both, "markers")), c(100L, 2L))
})

test_that("correlated traits print together, and a plain model without breeding values", {
  printed <- utils::capture.output(print(both))
  expect_identical(sum(grepl("REML has converged", printed)), 1L)
  expect_identical(sum(grepl(sprintf("log-likelihood %.2f", logLik(both)), printed)), 1L)
  residual <- c(correlations(both)$residual[1, 2], correlations(both, "sd")$residual[1, 2])
  cell <- sprintf("%.2f (%.2f)", residual[[1]], residual[[2]])
  expect_match(printed, cell, fixed = TRUE, all = FALSE)
  expect_identical(utils::capture.output(print(strip_fit(both))), printed)
  expect_output(print(summary(both)), "Heritabilities.*mean")
  expect_false(any(grepl("breeding|individuals", utils::capture.output(print(summary(plain))))))
})

test_that("a summary ranks each component, and leaves the markers' errors alone", {
  by_env$tables$marker_effects$sd <- NA_real_
  summary <- summary(by_env, top = 2)
  values <- split(breeding_values(by_env)$gebv, breeding_values(by_env)$component)
  expected <- unlist(lapply(values, function(x) sort(x, TRUE)[1:2]), use.names = FALSE)
  expect_identical(summary$top_individuals$gebv, expected)
  expect_identical(summary$top_markers$sd, rep(NA_real_, 4))
})
