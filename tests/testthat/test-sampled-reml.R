# Monte Carlo REML of each kind of model, against exact REML.

for (device in c("cpu", "cuda")) {
  kinds <- list(
    pedigree = list(c("animal", "pen"), "both", "one_correlation", "in_time", c("animal", "field")),
    genotypes = list("factors", c("animal", "slope"), c("animal", "dominance")),
    both = list(c("animal", "permanent"), "regression")
  )
  for (source in names(kinds)) {
    for (terms in kinds[[source]]) {
      test_that(sprintf("%s from %s is near exact REML on %s", toString(terms), source, device), {
        expect_sampled_case(mixed_case(terms, source), device = local_device(device))
      })
    }
  }

  test_that(paste("correlated traits with gaps and groups are near exact REML on", device), {
    terms <- list(y = c("animal", "pen"), z = "animal")
    case <- mixed_case(terms, "pedigree", residual_by = "env", weights = "w")
    expect_sampled_case(case, device = local_device(device))
  })
}

test_that("variances that are given in part stay as they are", {
  case <- mixed_case(list(y = c("animal", "pen"), z = "animal"), "pedigree")
  given <- list(pen = 1.2, "genetic(id)" = matrix(c(1, NA, NA, NA), 2))
  fit <- expect_sampled_case(case, variances = given)$sampled
  expect_equal(c(covariances(fit)$pen, covariances(fit)[["genetic(id)"]][[1]]), c(1.2, 1))
  expect_true(is.na(covariances(fit, "mcse")$pen))
})

test_that("a variance whose peak is at zero is exactly zero", {
  case <- mixed_case(c("animal", "pen"), "pedigree")
  case$data$y <- stats::residuals(stats::lm(y ~ pen + env + age, case$data))
  fit <- expect_sampled_case(case)$sampled
  expect_identical(c(covariances(fit)$pen), 0)
  expect_identical(fit$traits$y$reml$at_zero, "pen")
})

test_that("a peak with no residual is found", {
  herd <- simulate_population(60, 200, seed = 1, chromosomes = 2)
  x <- centre_counts(as.matrix(herd$genotypes))
  records <- transform(herd$phenotypes, y = c(tcrossprod(x) %*% true_value))
  fit <- function(solver) {
    suppressMessages(fit_blup(y ~ 1, records, herd$genotypes,
      solver = solver, reliability = FALSE, device = "cpu", threads = 1
    ))
  }
  sampled <- fit("iterative")
  expect_near_exact(sampled, fit("exact"))
  expect_identical(c(covariances(sampled)$residual), 0)
})

test_that("a residual variance that is tiny, but well estimated, is not taken for zero", {
  case <- mixed_case("pen", "none")
  case$data$y <- 100 * match(case$data$pen, letters) + case$data$y
  fit <- expect_sampled_case(case)$sampled
  expect_lt(c(covariances(fit)$residual), 1e-4 * stats::var(case$data$y))
  expect_gt(c(covariances(fit)$residual), 0)
})

test_that("variances that cannot be estimated are named, as by exact REML", {
  case <- mixed_case(c("animal", "pen"), "pedigree")
  fit <- function(formula, solver) {
    expect_warning(class = "cubreed_warning_variance", own <- suppressMessages(
      fit_blup(formula, case$data,
        pedigree = case$pedigree, solver = solver, reliability = FALSE, device = "cpu", threads = 1
      )
    ))
    own
  }
  case$data$cage <- case$data$pen
  formulas <- c(y ~ pen + (1 | cage), y ~ (1 | pen) + (1 | cage), y ~ pen + (0 + env | cage))
  for (formula in formulas) {
    fits <- lapply(c("iterative", "exact"), fit, formula = formula)
    expect_near_exact(fits[[1]], fits[[2]])
    expect_identical(fits[[1]]$traits$y$reml$unidentified, fits[[2]]$traits$y$reml$unidentified)
  }
})

# Returns `work(system)` for a case's model, which is not fitted.
with_case_system <- function(case, solver, work) {
  training <- fit_case(case, variances = true_list(case), reliability = FALSE)$training
  training[c("variances", "solver")] <- list(NULL, solver)
  with_reopened_system(training, names(case$terms), new_context("cpu", 1), work)
}

test_that("the sampled gradient and the loose information are those of the exact solvers", {
  case <- mixed_case(list(y = c("both", "field"), z = "both"), "both", residual_by = "env")
  exact <- with_case_system(case, "exact", function(system) {
    start <- system$space$start
    c(likelihood_slope(system, first_point(system, start)), list(start = start))
  })
  with_case_system(case, "iterative", function(system) {
    system$sampling <- list(each_round = 600L)
    point <- sampled_point(system, exact$start)
    expect_within(point$gradient, exact$gradient, sqrt(rowSums(gradient_noise(system, point)^2)))
    expect_equal(likelihood_slope(system, point)$information, exact$information, tolerance = 1e-3)
  })
})

test_that("the gain between two points is the exact likelihood's", {
  case <- mixed_case(c("factors", "field"), "pedigree")
  ends <- function(system) list(system$space$start, 1.15 * smooth_start(system))
  heights <- with_case_system(case, "exact", function(system) {
    vapply(ends(system), function(x) first_point(system, x)$height, 0)
  })
  gain <- with_case_system(case, "iterative", function(system) {
    climbs <- lapply(ends(system), function(x) {
      c(first_state(system, x), list(monte_carlo = list(samples = 400L)))
    })
    sampled_gain(system, climbs[[1]], climbs[[2]])
  })
  expect_gt(abs(diff(heights)), 2)
  # The points are some five standard errors apart, and 400 samples leave a twentieth of that.
  expect_within(gain, diff(heights), 5 / 20, errors = 3)
})
