# What comes after a fit must not depend on its solver.
on_first_use({
  trial <- prediction_trial()
  old <- trial$rows[1:120 %% 4 != 0 | trial$rows$env == "a", ]
  old$visit <- rep_len(c(1, 2, 4), nrow(old))
  # Untested pairs, individuals without records, new blocks and visits, and plots beyond the field.
  new <- transform(trial$rows[c(1, 2, 44, 48, 84, 120, 7, 50, 90), ], visit = c(1:4, 1:5))
  new[7:9, c("id", "mate")] <- list(trial$ids[c(45, 50, 50)], trial$ids[c(49, 41, 50)])
  new[8:9, c("block", "row", "day")] <- list("new", c(10, -1), c(1, 320))
  some <- trial$genotypes[c(15:22, 33:50), ]
  grouped <- trial$pedigree
  grouped[1:12, c("sire", "dam")] <- rep(c("old", "new"), 6)
  grouped <- as_pedigree(grouped, groups = c("old", "new"))
  gene <- trial$genotypes$map$marker[[5]]
  ancestral <- relationship_matrix(trial$pedigree)
})
young <- function() trial$ids[29:42]
two <- 0.3 + diag(c(0.5, 0.3))
one <- list("genetic(id)" = 0.7, residual = 1.2)

models <- list(
  "single-step with groups" = function() {
    list(y ~ env + (1 | block),
      genotypes = some, pedigree = grouped, variances = c(one, block = 0.3)
    )
  },
  "single-step with metafounders" = function() {
    list(y ~ env, genotypes = some, pedigree = grouped, metafounders = TRUE, variances = one)
  },
  "single-step of correlated traits" = function() {
    list(cbind(y, z) ~ env + day,
      genotypes = some, pedigree = trial$pedigree, correlated = TRUE,
      variances = list("genetic(id)" = two, residual = two)
    )
  },
  "a pedigree with dams, visits and a field" = function() {
    list(
      y ~ env + (1 | genetic(id, dam)) + (1 | genetic(id):ar1(visit)) +
        (1 | env:ar1(row):ar1(column)),
      pedigree = trial$pedigree, variances = list(
        "genetic(id, dam)" = two, "genetic(id):ar1(visit)" = 0.3, "ar1(visit)" = 0.5, residual = 1,
        "env:ar1(row):ar1(column)" = 0.5, "ar1(row)" = 0.6, "ar1(column)" = -0.2
      )
    )
  },
  "genotypes with a gene and dominance" = function() {
    list(y ~ env + marker(gene) + (day | genetic(id)) + (1 | dominance(id)) + (1 | genetic(id):env),
      genotypes = trial$genotypes, variances = list(
        "genetic(id)" = two * tcrossprod(c(1, 0.01)), "dominance(id)" = 0.2, residual = 1,
        "genetic(id):env" = 0.3
      )
    )
  },
  "a matrix" = function() {
    list(y ~ env + (1 | related(id, ancestral)),
      variances = list("related(id, ancestral)" = 0.7, residual = 1)
    )
  }
)

quietly <- function(code) suppressWarnings(suppressMessages(code), classes = "cubreed_warning")

fit_by <- function(solver, model = models[[1]](), ...) {
  arguments <- c(model, list(data = old, solver = solver, reliability = FALSE, ...))
  quietly(do.call(fit_blup, c(arguments, device = "cpu", threads = 1, progress = FALSE)))
}

expect_alike <- function(fits, f, tolerance = 1e-5) {
  expect_equal(quietly(f(fits$iterative)), quietly(f(fits$exact)), tolerance = tolerance)
}

fits_of <- function(model) lapply(c(exact = "exact", iterative = "iterative"), fit_by, model)

for (name in names(models)) {
  for (device in c("cpu", "cuda")) {
    test_that(paste("predictions and validations are the exact ones for", name, "on", device), {
      local_device(device)
      fits <- fits_of(models[[name]]())
      on <- function(f, ...) function(fit) f(fit, ..., device = device, threads = 1)
      expect_alike(fits, on(predict, new))
      expect_alike(fits, on(predict, new, se = FALSE))
      expect_alike(fits, function(fit) on(cross_validate, 3, seed = 1)(fit)$predictions)
      found <- lapply(fits, function(fit) quietly(on(forward_validate, young())(fit)))
      expect_alike(found, function(x) attr(x, "values"))
      expect_alike(found, function(x) c(x[c("bias", "dispersion")]))
      # The other figures come from rough solves.
      expect_alike(found, function(x) c(x[c("bias_se", "dispersion_se")]), 1e-4)
      expect_alike(found, c, 1e-3)
    })
  }

  test_that(paste("tests, covariances and residuals are the exact ones for", name), {
    fits <- fits_of(models[[name]]())
    for (f in list(anova, vcov, fitted, residuals)) expect_alike(fits, f)
  })
}

test_that("tests and means allow for estimated variances as the exact solvers do", {
  skip_if_not_installed("emmeans")
  model <- replace(models[[1]](), "variances", list(NULL))
  fits <- fits_of(model)
  # Monte Carlo REML has an error of its own, so both fits are given the same estimates.
  fits$iterative$models[[1]]$covariances <- fits$exact$models[[1]]$covariances
  expect_alike(fits, anova, 1e-3)
  expect_alike(fits, function(fit) c(as.data.frame(emmeans::emmeans(fit, "env"))), 1e-3)
  expect_true(all(is.finite(anova(fits$iterative)$denominator_df)))
})

test_that("folds estimate their own variances, by Monte Carlo REML", {
  fits <- fits_of(list(y ~ env, pedigree = trial$pedigree))
  values <- lapply(fits, function(fit) quietly(cross_validate(fit, 2, seed = 1))$predictions$gebv)
  # The variances differ by about a tenth of a standard error, which is a few per cent of them.
  expect_alike(values, identity, 0.05)
})

test_that("an iterative fit never makes H, and keeps its kind of solver", {
  fits <- fits_of(models[[1]]())
  for (solver in names(fits)) {
    fit <- fits[[solver]]
    fit$training$solver <- "auto"
    prepared <- arguments_of("prepared_relation", quietly({
      predict(fit, new)
      predict(fit, new, se = FALSE)
      anova(fit)
      forward_validate(fit, young())
      cross_validate(fit, 2, seed = 1)
    }))
    expect_setequal(vapply(prepared, `[[`, TRUE, "is_whole"), solver == "exact")
  }
  expect_length(arguments_of("with_system", predict(fit, new, se = FALSE)), 0)
})

test_that("predictions are the fit's own effects, however loose its tolerance", {
  fit <- fit_by("iterative", tolerance = 0.01)
  expect_equal(predict(fit, old, se = FALSE)$predicted, unname(fitted(fit)), tolerance = 1e-10)
})

test_that("forward validation of a large model has fewer probes, and allows for that", {
  fit <- fit_by("iterative")
  many <- quietly(forward_validate(fit, young()))
  local_replacement("many_levels", 10)
  solves <- arguments_of("iterate_system", few <- quietly(forward_validate(fit, young())))
  expect_equal(sum(vapply(solves, `[[`, 0, 3)), 2 + 5 + few_error_probes)
  expect_equal(c(few[1:7]), c(many[1:7]))
  expect_within(few$accuracy, many$accuracy, se = many$accuracy_se / sqrt(few_error_probes))
})

test_that("the solver's residual does not rank full sibs", {
  pedigree <- trial$pedigree
  pedigree[29:42, c("sire", "dam")] <- as.list(trial$ids[c(20, 21)])
  fit <- fit_by("iterative", list(y ~ env, pedigree = pedigree, variances = one), tolerance = 1e-5)
  expect_identical(quietly(forward_validate(fit, young()))$dispersion, NA_real_)
})

test_that("too many solves are refused before the solver is opened", {
  fit <- fit_by("iterative")
  withr::local_options(cubreed.most_solves = 3)
  expect_length(arguments_of("with_system", {
    expect_cubreed_error(predict(fit, new, se = TRUE), "memory", "9 solves.*is 3.*se = FALSE")
    expect_cubreed_error(vcov(fit), "memory", "most_solves")
    if (requireNamespace("emmeans", quietly = TRUE)) {
      expect_cubreed_error(emmeans::emmeans(fit, "env"), "memory", "errors of the means")
    }
  }), 0)
  fields <- fit_by("iterative", list(y ~ env + factor(row), pedigree = grouped, variances = one))
  expect_warning(tests <- anova(fields), "row. is not tested", class = "cubreed_warning_memory")
  expect_identical(is.na(tests$p), tests$term == "factor(row)")
  expect_no_error(predict(fit_by("exact"), new, se = TRUE))
  local_replacement("solves_by_size", 1000)
  expect_message(found <- predict(fit, new), "There is no se")
  expect_identical(found, predict(fit, new, se = FALSE))
})

test_that("an iterative fit can be saved, stripped and updated", {
  fit <- quietly(fit_blup(y ~ env, old, some, grouped,
    variances = one, solver = "iterative", reliability = FALSE, device = "cpu", threads = 1
  ))
  path <- withr::local_tempfile()
  saveRDS(fit, path)
  expect_identical(predict(readRDS(path), new, threads = 1), predict(fit, new, threads = 1))
  expect_identical(capture.output(strip_fit(fit)), capture.output(fit))
  expect_cubreed_error(predict(strip_fit(fit), new), "argument", "strip")
  updated <- quietly(update(fit, . ~ . + day, start = fit))
  expect_identical(updated$models[[1]]$solver, "iterative")
  exact <- quietly(update(updated, solver = "exact"))
  expect_equal(breeding_values(updated), breeding_values(exact), tolerance = 1e-5)
})

test_that("a fit says which solver it had, and how far that came", {
  fits <- fits_of(models[[2]]())
  expect_output(print(fits$exact), "Solver:    exact \\([a-z]+\\)")
  expect_cubreed_error(plot(fits$exact, "convergence"), "argument", "iterative solver did not")
  convergence <- fits$iterative$models[[1]]$convergence
  shown <- capture.output(summary(fits$iterative))
  line <- sprintf("iterative, %d iterations to .*e-0[89]", convergence$iterations)
  expect_length(grep(line, shown), 1)
  expect_no_match(shown, "not converged")
  line <- drawn(plot(fits$iterative, "convergence"), 2)
  expect_equal(10^line$y, c(convergence$history, convergence$residual))
  expect_equal(line$x, 0:convergence$iterations)
  withr::local_options(cubreed.most_iterations = 3)
  expect_output(print(fit_by("iterative")), "3 iterations.*The solver has not converged")
})
