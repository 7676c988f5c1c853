# fit_blup() against lme4, glmmTMB and nlme, where they fit the same model.

on_first_use({
  # Sixty lines in four environments and two replicates, with missing plots.
  trial <- withr::with_seed(1, {
    plots <- expand.grid(line = factor(1:60), env = factor(1:4), rep = factor(1:2))
    effects <- stats::rnorm(60) + t(stats::arima.sim(list(ar = 0.6), 240) |> matrix(4))
    plots$x <- stats::rnorm(480, 2)
    plots$w <- stats::runif(480, 1, 3)
    slope <- stats::rnorm(60, 1, 0.5)[plots$line]
    plots$y <- effects[cbind(plots$line, plots$env)] + plots$x * slope +
      stats::rnorm(480) * c(1, 1.5, 0.7, 1)[plots$env]
    plots$z <- plots$y / 2 + stats::rnorm(60)[plots$line] + stats::rnorm(480)
    plots[sample(480, 420), ]
  })
})

fit_trial <- function(formula, ...) {
  suppressMessages(fit_blup(formula, trial, ..., device = "cpu", progress = FALSE))
}

# The rivals' optimisers stop sooner, so the variances agree less closely than the likelihoods.
expect_rival <- function(fit, likelihood, covariances) {
  testthat::expect_lt(abs(fit$models[[1]]$log_likelihood - c(likelihood)), 1e-5)
  testthat::expect_equal(unlist(covariances(fit), use.names = FALSE), unname(unlist(covariances)),
    tolerance = 1e-3
  )
}

test_that("slopes, nested terms and weights are lme4's", {
  skip_if_not_installed("lme4")
  formulas <- c(
    y ~ env + x + (x | line), y ~ env + (1 | line / env), y ~ x + (0 + env | line),
    y ~ env + x + (x || line)
  )
  control <- lme4::lmerControl("bobyqa", optCtrl = list(rhoend = 1e-9))
  for (formula in formulas) {
    fit <- fit_trial(formula, weights = w)
    rival <- lme4::lmer(formula, trial, weights = w, control = control)
    expect_lt(abs(fit$models[[1]]$log_likelihood - c(stats::logLik(rival))), 1e-6)
    expect_equal(fixed_effects(fit)$estimate, unname(lme4::fixef(rival)), tolerance = 1e-4)
    expect_equal(fixed_effects(fit)$sd, unname(stats::coef(summary(rival))[, 2]), tolerance = 1e-4)
    expect_equal(sort(random_effects(fit)$estimate), sort(unname(unlist(lme4::ranef(rival)))),
      tolerance = 1e-4
    )
    variances <- function(matrices) sort(unname(unlist(lapply(matrices, diag))))
    expect_equal(variances(covariances(fit)),
      variances(c(lme4::VarCorr(rival), list(matrix(stats::sigma(rival)^2)))),
      tolerance = 1e-4
    )
  }
})

test_that("diagonal, one-correlation and autoregressive terms are glmmTMB's", {
  # It warns as it loads if TMB has been updated since it was built.
  suppressWarnings(skip_if_not_installed("glmmTMB"))
  rival_of <- function(formula, ...) glmmTMB::glmmTMB(formula, trial, REML = TRUE, ...)
  matrix_of <- function(rival) c(glmmTMB::VarCorr(rival)$cond$line)
  for (formula in c(y ~ env + x + diag(0 + env | line), y ~ env + x + cs(0 + env | line))) {
    rival <- rival_of(formula)
    variances <- c(matrix_of(rival), stats::sigma(rival)^2)
    expect_rival(fit_trial(formula), stats::logLik(rival), variances)
  }
  rival <- rival_of(y ~ env + x + ar1(0 + env | line))
  fit <- fit_trial(y ~ env + x + (1 | line:ar1(env)))
  expect_rival(fit, stats::logLik(rival), c(matrix_of(rival)[[1]], stats::sigma(rival)^2))
  expect_equal(correlations(fit)[["ar1(env)"]][[1]], matrix_of(rival)[[2]] / matrix_of(rival)[[1]],
    tolerance = 1e-3
  )
  rival <- rival_of(y ~ env + x + (1 | line), dispformula = ~ 0 + env)
  by_env <- stats::predict(rival, data.frame(env = factor(1:4), x = 0, line = "1"), type = "disp")
  fit <- fit_trial(y ~ env + x + (1 | line), residual_by = "env")
  expect_rival(fit, stats::logLik(rival), c(matrix_of(rival), diag(by_env^2)))
})

test_that("correlated traits with gaps are nlme's", {
  skip_if_not_installed("nlme")
  trial$z[1:100] <- NA
  long <- data.frame(trial[c("line", "x")],
    plot = seq_len(420), trait = rep(c("y", "z"), each = 420), value = c(trial$y, trial$z),
    row.names = NULL
  )
  rival <- nlme::lme(value ~ 0 + trait + trait:x, stats::na.omit(long), ~ 0 + trait | line,
    correlation = nlme::corCompSymm(form = ~ 1 | line / plot),
    weights = nlme::varIdent(form = ~ 1 | trait)
  )
  fit <- fit_blup(cbind(y, z) ~ x + (1 | line), trial, correlated = TRUE, device = "cpu")
  parts <- lapply(rival$modelStruct[-1], stats::coef, unconstrained = FALSE, allCoef = TRUE)
  residual <- tcrossprod(rival$sigma * parts$varStruct[c("y", "z")]) * parts$corStruct^(1 - diag(2))
  expect_rival(fit, stats::logLik(rival), c(nlme::getVarCov(rival), residual))
})
