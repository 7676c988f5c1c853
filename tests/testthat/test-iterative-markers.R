# The markers' results of the iterative solver, against those of the exact solvers. The tests of
# single-step and of marker effects hold those to plain algebra.

# These solves are too small for threads.
withr::local_options(cubreed.threads = 1)

iterative_fit <- function(case, ...) {
  fit_case(case, variances = true_list(case), solver = "iterative", tolerance = 1e-9, ...)
}

with_few_markers <- function(case) {
  case$counts <- case$counts[, 1:24]
  case$marker_weights <- case$marker_weights[1:24]
  case
}

expect_same <- function(iterative, exact) {
  testthat::expect_equal(iterative, exact, tolerance = 1e-5)
}

expect_same_tables <- function(fit, exact, device) {
  expect_same(breeding_values(fit), breeding_values(exact))
  expect_same(marker_effects(fit), marker_effects(exact))
  expect_same(gwas(fit, device = device), gwas(exact))
}

for (device in c("cpu", "cuda")) {
  test_that(paste("single-step has the exact solvers' markers and predictions on", device), {
    device <- local_device(device)
    case <- with_few_markers(mixed_case(list(y = "animal", z = "animal"), "both", 2,
      groups = c("imported", "old"), genes = "m7", polygenic = 0.3,
      marker_weights = rep(c(0, 1, 4, 1), 20)
    ))
    exact <- fit_case(case, variances = true_list(case))
    fit <- iterative_fit(case, device = device)
    expect_same_tables(fit, exact, device)
    expect_same(fit$traits$z$predictor, exact$traits$z$predictor)
    new <- young_of(case, case$pedigree$id)
    some <- new$genotypes[c(1:6, 30), ]
    predicted <- function(fit, ...) {
      suppressMessages(predict(fit, some, pedigree = new$pedigree[-4, ], ...))
    }
    expect_same(predicted(fit, device = device), predicted(exact))
    own <- expect_silent(predict(fit, as_genotypes(case$counts), device = device))
    expect_identical(value_figures(own), value_figures(breeding_values(fit), own$id))
    expect_same(predict(fit, case$data[1:3, ], device = device), predict(exact, case$data[1:3, ]))
  })

  test_that(paste("genotypes alone have the exact solvers' tables and predictors on", device), {
    device <- local_device(device)
    case <- with_few_markers(mixed_case(c("both", "dominance"), genes = "m7"))
    case$counts[c(5, 70, 200)] <- NA
    case$counts[, 3] <- NA
    exact <- fit_case(case, variances = true_list(case))
    fit <- iterative_fit(case, device = device)
    expect_same_tables(fit, exact, device)
    expect_same(fit$traits$y$by_component, exact$traits$y$by_component)
    new <- as_genotypes(random_counts(3, 24, seed = 9))
    expect_same(predict(fit, new, mates = new, device = device), predict(exact, new, mates = new))
  })

  test_that(paste("simulated tests approach the exact ones on", device), {
    device <- local_device(device)
    case <- with_few_markers(mixed_case(list(y = "animal", z = "animal"), "both"))
    exact <- gwas(fit_case(case, variances = true_list(case)))
    fit <- fit_case(case,
      variances = true_list(case), solver = "iterative", tolerance = 1e-4, reliability = FALSE
    )
    tests <- gwas(fit, samples = 300, device = device)
    expect_identical(attr(tests, "samples"), 300)
    expect_within(log(tests$se / exact$se), 0, sqrt(0.5 / 300))
    expect_gt(stats::cor(stats::qnorm(tests$p), stats::qnorm(exact$p)), 0.98)
    expect_gt(stats::cor(stats::qnorm(tests$p_joint), stats::qnorm(exact$p_joint)), 0.98)
  })
}

test_that("tests from few samples hold their level, even beside a large effect", {
  withr::local_seed(1)
  count <- 20000
  draw <- function() matrix(stats::rnorm(3 * count), count) %*% chol(0.6 + diag(c(0.4, 1, 3)))
  forms <- Reduce(`+`, replicate(8, simplify = FALSE, {
    scores <- draw()
    scores[, rep(1:3, 3)] * scores[, rep(1:3, each = 3)] / 8
  }))
  level <- function(scores) {
    solved <- with_sampled_forms(solve_markers(forms, scores, 1 + 0 * scores), 8)
    p <- 2 * stats::pt(-abs(solved$effect[, 1]) / sqrt(solved$variance[, 1]), solved$freedom)
    c(mean(p < 0.05), mean(solved$p_joint < 0.05))
  }
  se <- sqrt(0.05 * 0.95 / count)
  expect_within(level(draw()), 0.05, se)
  # The second effect is 10, which adds 10 times the second column of the form to the scores.
  expect_within(level(draw() + rep(10 * c(0.6, 1.6, 0.6), each = count))[[1]], 0.05, se)
})

test_that("without reliabilities, the iterative solver still gives effects and predictions", {
  case <- single_step_cases()$traits
  exact <- fit_case(case, variances = true_list(case), reliability = FALSE)
  fit <- iterative_fit(case, reliability = FALSE)
  new <- young_of(case)
  expect_same(marker_effects(fit), marker_effects(exact))
  expect_same(
    predict(fit, new$genotypes, pedigree = new$pedigree),
    predict(exact, new$genotypes, pedigree = new$pedigree)
  )
  crosses <- function(fit) predict_crosses(fit, new$genotypes, index = c(y = 1, z = 2))
  expect_same(crosses(fit), crosses(exact))
  expect_s3_class(ggplot2::ggplot_build(plot(fit)), "ggplot_built")
  expect_cubreed_error(gwas(fit, samples = 3), "argument", "samples")
})

test_that("many new animals get approximate errors that follow the exact ones", {
  herd <- simulate_population(600, 150, 150, 0.4, seed = 1, generations = 4, genotyped = 0.6)
  animals <- herd$phenotypes
  is_old <- animals$generation < max(animals$generation)
  is_genotyped <- animals$id %in% herd$genotypes$ids
  new <- herd$genotypes[animals$id[!is_old & is_genotyped], ]
  predicted <- function(solver, pedigree) {
    fit <- suppressMessages(fit_blup(y ~ sex, animals[is_old, ],
      herd$genotypes[animals$id[is_old & is_genotyped], ], pedigree[is_old, ],
      variances = list("genetic(id)" = 0.4, residual = 0.6), solver = solver
    ))
    # The last forty have no row.
    suppressMessages(predict(fit, new, pedigree = pedigree[1:560, ]))
  }
  for (pedigree in list(herd$pedigree, NULL)) {
    exact <- predicted("exact", pedigree)
    approximate <- withr::with_options(
      list(cubreed.approximation = list(samples = 12)), predicted("iterative", pedigree)
    )
    expect_same(approximate$gebv, exact$gebv)
    expect_gt(stats::cor(approximate$reliability, exact$reliability), 0.98)
    expect_lt(abs(mean(approximate$reliability - exact$reliability)), 0.005)
    expect_lt(max(abs(approximate$reliability - exact$reliability)), 0.03)
  }
})
