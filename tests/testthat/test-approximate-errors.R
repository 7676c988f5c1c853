# Approximate errors are held to those of the exact solvers. These populations are small and inbred,
# which is harder for the method than a national one. validation/reliabilities.R has larger ones.

# No more solves than a national fit has.
least_effort <- list(samples = 12, coefficients = 0)

both_fits <- function(case, effort = least_effort, ...) {
  list(
    approximate = approximate_fit(case, effort, tolerance = 1e-5, ...),
    exact = fit_reliability_case(case, solver = "exact", device = "cpu")
  )
}

expect_close_reliabilities <- function(fits, ids = NULL) {
  figures <- reliability_agreement(fits$approximate, fits$exact, ids)
  expect_gt(min(figures[, "correlation"]), 0.98)
  expect_lt(max(abs(figures[, "slope"] - 1)), 0.05)
  expect_lt(max(abs(figures[, "bias"])), 0.02)
}

# Nine in ten of the ratios are within this share of 1.
expect_ratios_within <- function(approximate, exact, share) {
  expect_lt(stats::quantile(abs(approximate / exact - 1), 0.9, na.rm = TRUE), share)
}

for (name in names(reliability_cases)) {
  test_that(paste("a pedigree's approximate errors are close to the exact ones:", name), {
    fits <- both_fits(reliability_cases[[name]](3000), device = "cpu")
    expect_close_reliabilities(fits)
    expect_ratios_within(fixed_effects(fits[[1]])$sd, fixed_effects(fits[[2]])$sd, 0.1)
    if (nrow(random_effects(fits$exact)) > 0) {
      expect_ratios_within(random_effects(fits[[1]])$sd, random_effects(fits[[2]])$sd, 0.1)
    }
  })
}

test_that("errors are exact where the families form a tree and the fixed effects are few", {
  withr::local_seed(1)
  # Each sire is a son of the last, and every dam is unrelated and has two offspring.
  young <- data.frame(id = paste0("a", 1:60), dam = paste0("d", rep(1:30, each = 2)))
  young$sire <- c("founder", "a1", "a21")[rep(1:3, each = 20)]
  data <- cbind(young, y = stats::rnorm(60), z = c(NA, stats::rnorm(59)), age = stats::runif(60))
  fits <- both_fits(effort = list(tolerance = 1e-10), list(
    formula = cbind(y, z) ~ age, data = data, correlated = TRUE,
    pedigree = suppressMessages(as_pedigree(young[c("id", "sire", "dam")])),
    variances = list(
      "genetic(id)" = named_covariance(c(1, 2), 0.6, c("y", "z")),
      residual = named_covariance(c(2, 1), -0.2, c("y", "z"))
    )
  ))
  expect_equal(fits[[1]]$models[[1]]$errors, fits[[2]]$models[[1]]$errors, tolerance = 1e-5)
})

for (device in c("cpu", "cuda")) {
  test_that(paste("single-step's approximate errors are close to the exact ones on", device), {
    local_device(device)
    case <- reliability_cases$plain(1200, genotyped = 0.3, markers = 600)
    fits <- both_fits(case, device = device)
    expect_close_reliabilities(fits)
    expect_close_reliabilities(fits, rownames(case$genotypes))
    expect_close_reliabilities(fits, setdiff(case$pedigree$id, rownames(case$genotypes)))
    explained <- lapply(fits, function(fit) {
      fit$traits$y$predictor$effect_variance - suppressMessages(marker_effects(fit))$sd^2
    })
    expect_ratios_within(explained$approximate, explained$exact, 0.15)
  })

  test_that(paste("genotypes alone allow for litters within herds on", device), {
    local_device(device)
    case <- genotypes_alone(reliability_cases$litters(1000, genotyped = 1, markers = 300))
    expect_close_reliabilities(both_fits(case, device = device))
  })

  test_that(paste("a dense matrix has approximate errors without records too on", device), {
    local_device(device)
    herd <- breeding_herd(600, genotyped = 1, markers = 300)
    kinship <- grm(herd$genotypes, device = "cpu")
    fits <- both_fits(device = device, list(
      formula = y ~ sex + (1 | related(id, kinship)), data = herd$data,
      variances = list("related(id, kinship)" = 0.3, residual = 0.7)
    ))
    pev <- lapply(fits, function(fit) breeding_values(fit)$pev)
    expect_length(pev$approximate, 600)
    expect_equal(pev$approximate, pev$exact, tolerance = 0.005)
  })

  test_that(paste("two tiles of individuals, with markers out of order, are right on", device), {
    local_device(device)
    herd <- simulate_population(4500, 600, seed = 1, chromosomes = 1, missing_rate = 0.01)
    shuffled <- herd$genotypes[, withr::with_seed(1, sample(600))]
    case <- function(genotypes) {
      herd_case(list(data = herd$phenotypes[1:800 * 5, ], genotypes = genotypes), y ~ 1)
    }
    fits <- both_fits(case(shuffled), list(samples = 12, components = 300), device = device)
    expect_close_reliabilities(fits)
    sd <- lapply(fits, function(fit) suppressMessages(marker_effects(fit))$sd)
    expect_ratios_within(sd$approximate, sd$exact, 0.01)
  })
}

test_that("correlated traits in single-step have close errors, which threads do not change", {
  case <- reliability_cases$three_traits(600, genotyped = 0.3, markers = 100, sires = 0.2)
  fits <- both_fits(case, device = "cpu", threads = 1)
  expect_close_reliabilities(fits)
  errors <- lapply(fits, function(fit) fit$models[[1]]$errors[[1]])
  expect_gt(stats::cor(errors$approximate[2, ], errors$exact[2, ]), 0.98)
  again <- approximate_fit(case, least_effort, tolerance = 1e-5, device = "cpu", threads = 2)
  expect_equal(again$models[[1]]$errors[[1]], errors$approximate, tolerance = 1e-4)
})

test_that("simulation corrects reliabilities that are off, and leaves right ones alone", {
  withr::local_seed(1)
  truth <- stats::runif(20000, 0.1, 0.9)
  draw <- function(variance) sqrt(variance) * matrix(stats::rnorm(20000 * 12), 20000)
  simulated <- list(prediction = draw(truth), error = draw(1 - truth))
  calibrate <- function(x) calibrated_column(1 - x, rep(1, 20000), list(1:20000), simulated)
  expect_equal(calibrate(truth), list(ratio = rep(1, 20000), squared_gap = 0))
  shrunk <- 0.25 + 0.7 * truth
  figures <- agreement(1 - (1 - shrunk) * calibrate(shrunk)$ratio, truth)
  expect_lt(abs(figures[["slope"]] - 1), 0.05)
  expect_lt(abs(figures[["bias"]]), 0.01)
  rough <- truth + sample(c(-0.08, 0.08), 20000, replace = TRUE)
  expect_equal(sqrt(calibrate(rough)$squared_gap) / 0.08, 1, tolerance = 0.25)
})

test_that("a fit warns when its approximate reliabilities are rough", {
  # One component cannot stand for markers that tell large families apart.
  case <- genotypes_alone(reliability_cases$dairy(2000, genotyped = 1, markers = 500))
  expect_warning(
    approximate_fit(case, list(components = 1), device = "cpu"), loosely("are rough"),
    class = "cubreed_warning_convergence"
  )
})

test_that("a fit says which kind of reliability it has", {
  kind <- function(n, ...) {
    fit <- fit_reliability_case(reliability_cases$one_mean(n), device = "cpu", ...)
    said <- grep("^Reliabilities", utils::capture.output(summary(fit)), value = TRUE)
    c(fit$models[[1]]$reliability, sub(".* ", "", said))
  }
  expect_identical(kind(200), "exact")
  expect_identical(kind(200, solver = "iterative"), c("exact", "exact."))
  expect_identical(kind(10000, solver = "iterative"), c("approximate", "approximate."))
  expect_identical(kind(200, solver = "iterative", reliability = FALSE), character())
})

test_that("a fit with no room for its reliabilities is refused before it is solved", {
  case <- genotypes_alone(reliability_cases$one_mean(100, genotyped = 1, markers = 4000))
  local_free_memory(2e8)
  solves <- 0
  withCallingHandlers(
    expect_cubreed_error(approximate_fit(case, device = "cpu"), "memory", "reliability = FALSE"),
    cubreed_solved = function(condition) solves <<- solves + 1
  )
  expect_identical(solves, 0)
  expect_s3_class(approximate_fit(case, device = "cpu", reliability = FALSE), "cubreed_fit")
})
