# Terms, traits and options together, against the plain fit of helper-plain-mixed.R.

for (device in c("cpu", "cuda")) {
  test_that(paste("random models are the plain fit at given variances on", device), {
    device <- local_device(device)
    for (case in lapply(1:18, random_case)) {
      for (fit in fits_by_solver(case, variances = true_list(case), device = device)) {
        expect_equal(lapply(fitted_variances(fit)[names(case$truth)], unname), true_list(case))
        expect_plain_fit(fit, case)
      }
    }
  })

  test_that(paste("the estimates of random models are a peak of the plain likelihood on", device), {
    device <- local_device(device)
    for (case in lapply(25:30, random_case)) {
      expect_plain_peak(fit_case(case, device = device), case, steps = 3)
    }
  })
}

for (device in c("cpu", "cuda")) {
  test_that(paste("traits that never meet have a genetic covariance alone on", device), {
    case <- mixed_case(list(y = c("animal", "pen"), z = "animal"), "both", gaps = 0)
    case$data$y[case$data$env == "a"] <- NA
    case$data$z[case$data$env != "a"] <- NA
    case$fixed <- list(y = ~age, z = ~1)
    for (fit in fits_by_solver(case, device = local_device(device))) {
      expect_plain_fit(fit, case, 1e-6)
      expect_plain_peak(fit, case)
      expect_identical(covariances(fit)$residual[1, 2], 0)
      expect_gt(abs(covariances(fit)[["genetic(id)"]][1, 2]), 0)
    }
  })

  test_that(paste("one trait may have a maternal effect that another lacks on", device), {
    case <- mixed_case(list(y = "both", z = "animal"), "pedigree")
    shared <- case
    shared$terms$z$animal$label <- "genetic(id, dam)"
    fit <- fit_case(case, device = local_device(device))
    expect_plain_fit(fit, shared, 1e-6)
    expect_plain_peak(fit, shared)
  })

  test_that(paste("standard errors are those of the plain average information on", device), {
    cases <- list(
      mixed_case(list(y = c("animal", "pen"), z = "animal"), "pedigree", weights = "w"),
      mixed_case(c("animal", "field")),
      mixed_case(c("animal", "slope"), "both", residual_by = "env")
    )
    for (case in cases) {
      model <- plain_mixed_model(case)
      for (fit in fits_by_solver(case, device = local_device(device))) {
        values <- fitted_variances(fit)
        plain <- plain_sampling_errors(model, values, plain_mixed_fit(model, values))
        errors <- c(covariances(fit, "sd"), Filter(Negate(is.matrix), correlations(fit, "sd")))
        errors <- unlist(Map(`[`, errors[plain$label], plain$cell), use.names = FALSE)
        expect_equal(errors, unname(sqrt(diag(plain$covariance))), tolerance = 1e-4)
      }
    }
  })
}

test_that("an uncertain base does not take away the reliabilities of single-step", {
  case <- mixed_case("animal", "pedigree")
  recorded <- unique(case$data$id)
  case$counts <- mixed_data(1)$counts[recorded[-1], ]
  reliability <- function(align) {
    values <- breeding_values(fit_case(c(case, align = align), variances = true_list(case)))
    mean(values$reliability[values$id %in% recorded])
  }
  expect_equal(reliability(TRUE), reliability(FALSE), tolerance = 0.05)
})

test_that("a heritability and a correlation have the errors of the delta method", {
  case <- mixed_case(list(y = "animal", z = "animal"), "pedigree")
  fit <- fit_case(case)
  model <- plain_mixed_model(case)
  values <- fitted_variances(fit)
  covariance <- plain_sampling_errors(model, values, plain_mixed_fit(model, values))$covariance
  error <- function(slope) sqrt(sum(slope * covariance %*% slope))
  genetic <- values[["genetic(id)"]]
  total <- genetic[1, 1] + values$residual[1, 1]
  expect_equal(heritabilities(fit)$estimate[[1]], genetic[1, 1] / total)
  slope <- c(values$residual[1, 1], 0, 0, -genetic[1, 1], 0, 0) / total^2
  expect_equal(heritabilities(fit)$sd[[1]], error(slope), tolerance = 1e-4)
  slope <- stats::cov2cor(genetic)[1, 2] * c(c(-0.5, 1, -0.5) / genetic[c(1, 3, 4)], 0, 0, 0)
  expect_equal(correlations(fit, "sd")[["genetic(id)"]][1, 2], error(slope), tolerance = 1e-4)
  expect_identical(unname(diag(correlations(fit, "sd")[["genetic(id)"]])), c(NA_real_, NA_real_))
})

test_that("variances that are given in part stay, and the rest are at their peak", {
  case <- mixed_case(list(y = c("animal", "pen"), z = c("animal", "pen")))
  given <- list(pen = diag(c(0.5, 2)), "genetic(id)" = matrix(c(1.5, NA, NA, NA), 2))
  fit <- fit_case(case, variances = given)
  values <- fitted_variances(fit)
  expect_equal(unname(values$pen), given$pen)
  expect_equal(values[["genetic(id)"]][1, 1], 1.5)
  expect_identical(c(is.na(covariances(fit, "sd")[["genetic(id)"]])), c(TRUE, FALSE, FALSE, FALSE))
  expect_plain_fit(fit, case)
  expect_plain_peak(fit, case, fixed = names(given))
  model <- plain_mixed_model(case)
  for (step in list(c(0, 1, 1, 0), c(0, -1, -1, 0), c(0, 0, 0, 1), c(0, 0, 0, -1))) {
    moved <- replace(values, "genetic(id)", list(values[["genetic(id)"]] + 1e-3 * step))
    expect_lt(plain_mixed_fit(model, moved)$log_likelihood, fit$models[[1]]$log_likelihood)
  }
})

test_that("a start changes the rounds and not the peak, and reliability only the errors", {
  case <- mixed_case(c("one_correlation", "field"), "pedigree")
  fit <- fit_case(case)
  resumed <- fit_case(case, start = fit, reliability = FALSE)
  expect_lt(resumed$traits$y$reml$iterations, 3)
  expect_equal(breeding_values(resumed)$gebv, breeding_values(fit)$gebv, tolerance = 1e-4)
  expect_true(all(is.na(breeding_values(resumed)[c("pev", "reliability")])))
  far <- fit_case(case, start = list("genetic(id)" = c(50, 0.01, 3), "ar1(row)" = 0.95))
  expect_equal(fitted_variances(far), fitted_variances(fit), tolerance = 1e-3)
})

test_that("a matrix gives one fit whether it is dense, large and sparse, or an inverse", {
  case <- mixed_case(c("animal", "dense"))
  family <- case$matrices$dense
  families <- Matrix::bdiag(rep(list(family), 140))
  dimnames(families) <- rep(list(c(rownames(family), paste0("q", 16:nrow(families)))), 2)
  expect_gt(nrow(families), most_densified_rows)
  precision <- solve(family)
  fit <- function(formula) fit_blup(formula, case$data, id = "mate", device = "cpu")
  dense <- suppressMessages(fit(y ~ env + (1 | related(mate, family))))
  for (term in c("(1 | related(mate, families))", "(1 | related(mate, precision, TRUE))")) {
    other <- suppressMessages(fit(stats::reformulate(c("env", term), "y")))
    expect_equal(breeding_values(other)[1:15, ], breeding_values(dense), tolerance = 1e-5)
    expect_equal(heritabilities(other), heritabilities(dense), tolerance = 1e-5)
  }
})

test_that("results do not depend on the rows' order or on the traits' units", {
  case <- mixed_case(list(y = c("both", "field"), z = c("both", "pen")), "pedigree", weights = "w")
  fit <- fit_case(case)
  shuffled <- replace(case, "data", list(shuffled_rows(case$data)))
  results <- setdiff(names(fit$tables), "dropped")
  expect_equal(fit_case(shuffled)$tables[results], fit$tables[results], tolerance = 1e-9)
  case$data <- transform(case$data, y = 1e6 * y + 1e9, z = z / 1e4, w = 100 * w, age = 1e3 * age)
  scaled <- fit_case(case)
  values <- breeding_values(scaled)
  expect_equal(values$gebv / c(y = 1e6, z = 1e-4)[values$trait], breeding_values(fit)$gebv,
    tolerance = 1e-6, ignore_attr = TRUE
  )
  expect_equal(values$reliability, breeding_values(fit)$reliability, tolerance = 1e-6)
  expect_equal(correlations(scaled), correlations(fit), tolerance = 1e-6)
  expect_equal(heritabilities(scaled), heritabilities(fit), tolerance = 1e-6)
})

test_that("a random slope does not depend on its covariate's origin, even if that is a date's", {
  case <- mixed_case(c("animal", "slope"))
  summaries <- function(fit) {
    c(covariances(fit)$herd[2, 2], covariances(fit, "sd")$herd[2, 2], heritabilities(fit)$estimate)
  }
  fit <- fit_case(case)
  for (origin in list(2000, as.Date("2020-01-01"))) {
    moved <- case
    moved$data$age <- origin + case$data$age
    for (other in fits_by_solver(moved)) {
      expect_equal(summaries(other), summaries(fit), tolerance = 1e-4)
      expect_equal(breeding_values(other), breeding_values(fit), tolerance = 1e-4)
    }
  }
})
