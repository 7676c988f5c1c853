# Whole fits by the iterative solver against the exact ones, and the choice between them.

expect_exact_effects <- function(case, device) {
  fits <- lapply(c(exact = "exact", iterative = "iterative"), function(solver) {
    fit_case(case,
      variances = true_list(case), solver = solver, tolerance = 1e-10, reliability = FALSE,
      device = if (solver == "exact") "cpu" else device
    )
  })
  testthat::expect_identical(fits$iterative$models[[1]]$solver, "iterative")
  # Where a genetic term is crossed with a factor, it lists the individuals without records too.
  random <- lapply(fits, random_effects)
  keys <- lapply(random, function(x) do.call(paste, x[!names(x) %in% c("estimate", "sd")]))
  listed <- random$iterative[match(keys$exact, keys$iterative), ]
  fits$iterative$tables$random_effects <- `rownames<-`(listed, NULL)
  for (table in c("breeding_values", "random_effects", "fixed_effects", "marker_effects")) {
    estimates <- function(fit) fit$tables[[table]][setdiff(names(fit$tables[[table]]), "sd")]
    testthat::expect_equal(estimates(fits$iterative), estimates(fits$exact), tolerance = 1e-7)
  }
  testthat::expect_equal(residuals(fits$iterative), residuals(fits$exact), tolerance = 1e-7)
}

for (device in c("cpu", "cuda")) {
  for (name in names(mixed_terms())) {
    test_that(paste(mixed_terms()[[name]]$written, "is solved by iteration on", device), {
      device <- local_device(device)
      is_own <- grepl("^[^:]*genetic\\(id[^:]*$", mixed_terms()[[name]]$written)
      for (source in c("genotypes", if (name != "dominance") "both")) {
        case <- mixed_case(c(if (!is_own) "animal", name), source, weights = "w")
        expect_exact_effects(case, device)
      }
    })
  }

  test_that(paste("correlated traits with groups and gaps are solved by iteration on", device), {
    device <- local_device(device)
    terms <- list(y = c("both", "permanent"), z = c("both", "pen"), x = "both")
    for (source in c("pedigree", "both")) {
      case <- mixed_case(terms, source, groups = c("g1", "g2"), residual_by = "env")
      expect_exact_effects(case, device)
    }
  })
}

herd <- simulate_population(6000, 600, seed = 1, generations = 6, genotyped = 0.1)
known <- list("genetic(id)" = 0.5, residual = 0.5)

fit_herd <- function(..., rows = 6000) {
  fit_blup(y ~ sex, herd$phenotypes[seq_len(rows), ],
    pedigree = herd$pedigree[seq_len(rows), ], variances = known, ..., device = "cpu",
    progress = FALSE
  )
}

test_that("a small model is solved exactly, and a large one by iteration", {
  solver_of <- function(...) fit_herd(...)$models[[1]]$solver
  expect_identical(solver_of(), "equations")
  expect_identical(solver_of(rows = 300, reliability = FALSE), "equations")
  expect_identical(solver_of(herd$genotypes, reliability = FALSE), "iterative")
})

test_that("a run a thousand times tighter changes nothing that matters", {
  fit <- function(...) fit_herd(herd$genotypes, reliability = FALSE, solver = "iterative", ...)
  usual <- fit()
  expect_true(usual$models[[1]]$convergence$converged)
  tight <- fit(tolerance = 1e-10)
  expect_near(breeding_values(usual)$gebv, breeding_values(tight)$gebv, "gebv", 1e-5)
})

test_that("a solver that has not converged says so", {
  withr::local_options(cubreed.most_iterations = 3L)
  expect_warning(
    fit <- fit_herd(reliability = FALSE, solver = "iterative"), "After 3 iterations",
    class = "cubreed_warning_convergence"
  )
  expect_false(fit$models[[1]]$convergence$converged)
})

test_that("the solver and its tolerance are checked", {
  expect_cubreed_error(fit_herd(solver = "pcg"), "argument", "solver")
  expect_cubreed_error(fit_herd(tolerance = 0), "argument", "tolerance")
})
