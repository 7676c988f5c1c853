# What a fit by Monte Carlo REML reports, and what can be done with it.

fit_sampled <- function(..., solver = "iterative") {
  fit_case(case, ..., solver = solver, reliability = FALSE, threads = 1)
}

on_first_use({
  case <- mixed_case(list(y = c("animal", "pen"), z = "animal"), "pedigree")
})
on_first_use({
  sampled <- fit_sampled()
  exact <- fit_sampled(solver = "exact")
})

test_that("a fit says that its REML was Monte Carlo, and with what error", {
  fit <- sampled
  printed <- paste(utils::capture.output(print(fit), print(summary(fit))), collapse = " ")
  expect_match(printed, "Monte Carlo with [0-9]+ samples")
  expect_match(printed, "Monte Carlo error of the variances is up to 0\\.[01][0-9] of")
  expect_match(printed, "no likelihood")
  shares <- parameter_vector(fit, "mcse") / parameter_vector(fit, "sd")
  expect_equal(max(shares), fit$traits$y$reml$monte_carlo$error, tolerance = 0.01)
  for (table in list(variance_components(fit), heritabilities(fit))) {
    expect_true(all(table$mcse > 0.01 * table$sd & table$mcse < 0.15 * table$sd))
  }
  expect_equal(parameter_vector(fit, "sd"), parameter_vector(exact, "sd"), tolerance = 0.05)
  expect_gt(correlations(fit, "mcse")$residual[1, 2], 0)
  expect_true(all(parameter_vector(exact, "mcse") == 0))
  expect_null(variance_components(exact)$mcse)
})

test_that("the reported error is the spread of fits with other samples", {
  herd <- mixed_case("animal", "pedigree")
  fits <- lapply(1:24, function(k) {
    withr::local_options(cubreed.skipped_samples = 1000L * k)
    fit_case(herd, solver = "iterative", reliability = FALSE, threads = 1)
  })
  gaps <- vapply(fits, parameter_vector, numeric(2)) - parameter_vector(fit_case(herd))
  standardised <- gaps / vapply(fits, parameter_vector, numeric(2), "mcse")
  expect_within(rowMeans(standardised), 0, 1 / sqrt(24), errors = 3)
  expect_within(sqrt(rowMeans(standardised^2)), 1, 1 / sqrt(2 * 24), errors = 3)
})

test_that("the same call gives the same fit, and leaves R's random numbers alone", {
  first <- sampled$tables
  withr::local_seed(1)
  before <- .Random.seed
  expect_identical(fit_sampled()$tables, first)
  expect_identical(.Random.seed, before)
})

test_that("an unconverged fit warns, and can be extended", {
  expect_warning(short <- fit_sampled(iterations = 2), class = "cubreed_warning_convergence")
  expect_identical(short$traits$y$reml$iterations, 2L)
  longer <- suppressMessages(extend_fit(short, threads = 1, progress = FALSE))
  expect_near_exact(longer, exact)
  expect_gt(longer$traits$y$reml$iterations, 2)
})

test_that("extending one trait leaves another converged", {
  fit_apart <- function(...) {
    suppressMessages(fit_blup(cbind(y, z) ~ env + age + (1 | pen), case$data,
      pedigree = case$pedigree, ..., reliability = FALSE, device = "cpu", threads = 1
    ))
  }
  short <- fit_apart(solver = "iterative")
  short$traits$y$reml$converged <- FALSE
  longer <- suppressMessages(extend_fit(short, threads = 1, progress = FALSE))
  expect_true(longer$traits$z$reml$converged)
  expect_near_exact(longer, fit_apart())
})

test_that("a climb goes on from any of its rounds to the same end", {
  training <- sampled$training
  with_reopened_system(training, c("y", "z"), new_context("cpu", 1), function(system) {
    states <- list()
    system$save_rounds <- function(state, is_last = FALSE) states <<- c(states, list(state))
    ends <- function(system) parameter_estimates(estimate_parameters(system, NULL, 200))
    whole <- ends(system)
    expect_gt(length(states), 4)
    for (state in states) {
      expect_equal(ends(replace(system, "saved_rounds", list(state))), whole, tolerance = 1e-10)
    }
  })
})

test_that("the information alone takes no samples", {
  local_replacement("simulate_system", function(...) stop("A sample was drawn."))
  covariance <- function(solver) {
    training <- replace(exact$training, "solver", solver)
    with_reopened_system(training, c("y", "z"), new_context("cpu", 1), function(system) {
      parameter_estimates(estimate_parameters(system, covariances(exact), 0))$covariance
    })
  }
  expect_equal(covariance("iterative"), covariance("exact"), tolerance = 1e-4)
})

test_that("a solver that is too loose for the model is tightened", {
  local_replacement("first_precision", 0.3)
  expect_near_exact(fit_sampled(), exact)
})

test_that("too few samples for the model give a warning", {
  local_replacement("least_samples", 15L)
  local_replacement("most_samples", 15L)
  expect_warning(fit_sampled(), "Monte Carlo error", class = "cubreed_warning_variance")
})

test_that("a fit without a likelihood refuses what needs one", {
  for (fit in list(sampled, fit_sampled(variances = exact))) {
    expect_cubreed_error(logLik(fit), "likelihood", "iterative solver has no likelihood")
    expect_cubreed_error(AIC(fit), "likelihood", "no likelihood")
    expect_cubreed_error(BIC(exact, fit), "likelihood", "no likelihood")
    expect_cubreed_error(anova(exact, fit), "likelihood", "no likelihood")
    expect_output(print(fit), "no\\s+likelihood")
    expect_true(all(is.na(generics::glance(fit)[c("logLik", "AIC", "BIC")])))
  }
})
