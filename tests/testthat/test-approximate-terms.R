# Every kind of term and option has approximate errors. These models have a few dozen individuals,
# far too few for the method to be at its best, so test-approximate-errors.R has the finer checks.

# The standard errors of the breeding values, the other random effects and the fixed effects.
all_errors <- function(fit) {
  tables <- fit$tables
  random <- tables$random_effects
  named <- function(x, ...) rlang::set_names(x, paste(...)[seq_along(x)])
  c(
    named(sqrt(tables$breeding_values$pev), "value", seq_len(nrow(tables$breeding_values))),
    named(random$sd, random$trait, random$term, random$level, random$component),
    named(tables$fixed_effects$sd, tables$fixed_effects$trait, tables$fixed_effects$term)
  )
}

expect_similar_errors <- function(fit_by) {
  exact <- all_errors(fit_by("exact"))
  withr::local_options(cubreed.approximation = list(samples = 12))
  approximate <- all_errors(suppressWarnings(
    fit_by("iterative"),
    classes = "cubreed_warning_convergence"
  ))[names(exact)]
  expect_identical(is.na(approximate), is.na(exact))
  gaps <- abs(approximate - exact) / pmax(exact, 1e-6)
  expect_lt(stats::median(gaps, na.rm = TRUE), 0.1)
  expect_lt(max(gaps, na.rm = TRUE), 0.5)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("random models have approximate errors near the exact ones on", device), {
    device <- local_device(device)
    for (case in lapply(1:18, random_case)) {
      expect_similar_errors(function(solver) {
        fit_case(case, variances = true_list(case), solver = solver, device = device)
      })
    }
  })
}

test_that("so have singular covariances, and models without fixed, genetic or random effects", {
  herd <- breeding_herd(500, genotyped = 0.3, markers = 100, traits = 2)
  both <- function(correlation) named_covariance(c(0.5, 0.5), correlation, c("y1", "y2"))
  plain <- function(formula, ...) list(formula = formula, data = herd$data, variances = list(...))
  cases <- list(
    herd_case(herd, y1 ~ 0, align = FALSE), herd_case(herd, y1 ~ herd, h2 = 0),
    herd_case(herd, y1 ~ sex, polygenic = 1), herd_case(herd, y1 ~ sex, polygenic = 0),
    herd_case(herd, cbind(y1, y2) ~ sex,
      correlated = TRUE, variances = list("genetic(id)" = both(1), residual = both(0))
    ),
    plain(y1 ~ sex + (1 | herd), herd = 0.3, residual = 1), plain(y1 ~ herd, residual = 1)
  )
  for (case in cases) {
    expect_similar_errors(function(solver) {
      fit_reliability_case(case, solver = solver, device = "cpu")
    })
  }
})
