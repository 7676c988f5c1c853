on_first_use({
  plots <- transform(split_plot(8, lost = 9), z = y / 2 + sin(stand * 100))
  blocks <- fit_blup(y ~ water + (1 | block), plots, device = "cpu")
  wholes <- update(blocks, . ~ . + (1 | whole))
})

for (device in c("cpu", "cuda")) {
  test_that(paste("the likelihood, its criteria and vcov() are lme4's on", device), {
    skip_if_not_installed("lme4")
    plots <- plots[!(plots$water == "dry" & plots$variety == "a"), ]
    model <- y ~ water * variety + stand + offset(w) + (1 | block) + (1 | whole)
    fit <- fit_blup(model, plots, weights = w, device = local_device(device))
    other <- lmer_fit(model, plots, weights = plots$w)
    expect_equal(as.numeric(logLik(fit)), as.numeric(logLik(other)), tolerance = 1e-8)
    counts <- function(x) attributes(logLik(x))[c("df", "nobs")]
    expect_equal(counts(fit), counts(other))
    expect_equal(c(AIC(fit), BIC(fit)), c(AIC(other), BIC(other)))
    expect_equal(unlist(glance(fit)[c("AIC", "BIC")]), c(AIC = AIC(other), BIC = BIC(other)))
    expect_equal(vcov(fit, complete = FALSE), as.matrix(vcov(other)), tolerance = 1e-4)
    expect_identical(is.na(diag(vcov(fit))), is.na(coef(fit)))
    expect_identical(vcov(strip_fit(fit)), vcov(fit))
  })
}

test_that("vcov() covers large factors and several traits", {
  wide <- data.frame(line = factor(1:210), block = rep(1:7, each = 90), y = sin((1:630)^2))
  fit <- fit_blup(y ~ line + (1 | block), wide, variances = list(block = 2, residual = 1))
  x <- stats::model.matrix(~ 0 + line, wide)
  expect_equal(vcov(fit), solve(crossprod(x, solve(2 * same_level(wide$block) + diag(630), x))))
  expect_cubreed_error(vcov(strip_fit(fit)), "argument", "stripped")

  for (correlated in c(FALSE, TRUE)) {
    both <- update(blocks, cbind(y, z) ~ ., correlated = correlated)
    v <- kronecker(covariances(both)$block, same_level(plots$block)) +
      kronecker(covariances(both)$residual, diag(nrow(plots)))
    x <- kronecker(diag(2), stats::model.matrix(~water, plots))
    expect_equal(unname(vcov(both)), solve(crossprod(x, solve(v, x))))
  }
  expect_identical(rownames(vcov(both))[3:4], c("y:waterwet", "z:(Intercept)"))
})

test_that("a fit of format 1 has its likelihood, covariances and tests worked out", {
  old <- read_fixtures(test_path("fixtures", "1"))
  records <- old$answers$records
  genotypes <- old$genotypes
  now <- update(old$gblup)
  expect_equal(logLik(old$gblup), logLik(now))
  expect_equal(vcov(old$gblup), vcov(now), tolerance = 1e-4)
  expect_equal(anova(old$gblup), anova(now), tolerance = 1e-4)
  expect_identical(anova(old$gblup, update(now, genotypes = NULL))$boundary, c(NA, TRUE))
  expect_cubreed_error(logLik(strip_fit(old$gblup)), "argument", "stripped")
  for (method in c(logLik, AIC, vcov, anova)) {
    expect_cubreed_error(method(old$bayes), "argument", "no maximised likelihood")
  }
})

test_that("a variance is tested on its boundary, and a covariance is not", {
  tests <- anova(wholes, blocks)
  gain <- 2 * as.numeric(logLik(wholes) - logLik(blocks))
  expect_identical(tests$fit, c("blocks", "wholes"))
  expect_equal(log(tests$p), log(c(NA, stats::pchisq(gain, 1, lower.tail = FALSE) / 2)))
  expect_output(print(tests), "boundary")
  expect_identical(anova(update(wholes, variances = list(whole = 0)), wholes)$boundary[[2]], TRUE)

  apart <- update(blocks, cbind(y, z) ~ .)
  tests <- anova(apart, together = update(apart, correlated = TRUE))
  expect_equal(c(logLik(apart)), c(logLik(blocks) + logLik(update(blocks, z ~ .))))
  expect_identical(tests$fit, c("apart", "together"))
  expect_equal(log(tests$p[[2]]), stats::pchisq(tests$statistic[[2]], 2, 0, FALSE, TRUE))

  slopes <- suppressMessages(update(blocks, . ~ water + (stand | block)))
  tests <- anova(blocks, slopes)
  expect_equal(tests$p[[2]], mean(stats::pchisq(tests$statistic[[2]], 1:2, lower.tail = FALSE)))
  expect_false(anova(blocks, update(blocks, residual_by = "water"))$boundary[[2]])
})

test_that("fits that cannot be nested get no test", {
  expect_identical(anova(blocks, update(blocks, . ~ water + (1 | whole)))$p, c(NA_real_, NA))
  worse <- update(blocks, . ~ water, residual_by = "variety")
  expect_warning(tests <- anova(wholes, worse), "not nested", class = "cubreed_warning_likelihood")
  expect_identical(tests$p, c(NA_real_, NA))
})

test_that("restricted likelihoods are compared only for the same records and fixed effects", {
  others <- list(
    "fixed effects" = update(wholes, . ~ . + stand),
    "fixed effects" = update(wholes, data = transform(plots, water = rev(water))),
    "coded" = withr::with_options(list(contrasts = c("contr.sum", "contr.poly")), update(wholes)),
    "records" = update(wholes, data = plots[-1, ]), "traits" = update(wholes, log(y) ~ .),
    "stripped" = strip_fit(wholes)
  )
  for (k in seq_along(others)) {
    expect_cubreed_error(anova(blocks, others[[k]]), "likelihood", names(others)[[k]])
    for (criterion in c(AIC, BIC)) {
      first <- rlang::catch_cnd(criterion(blocks, others[[k]]), "warning")
      expect_s3_class(first, "cubreed_warning_likelihood")
    }
  }
  expect_equal(anova(blocks, update(wholes, data = plots[rev(seq_along(plots$y)), ]))$aic,
    AIC(blocks, wholes)$AIC
  )
  expect_identical(rownames(BIC(blocks, wholes)), c("blocks", "wholes"))
  expect_equal(AIC(blocks, k = 0), -2 * as.numeric(logLik(blocks)))
  expect_cubreed_error(anova(blocks, type = 3), "argument", "no options")
  expect_cubreed_error(logLik(blocks, REML = FALSE), "argument", "restricted")
})
