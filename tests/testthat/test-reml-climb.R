test_that("the peak of a quadratic within its limits is the nearest semi-definite matrix", {
  cells <- which(upper.tri(diag(4), diag = TRUE), arr.ind = TRUE)
  limit <- new_limit(1:10, diag(0, 4), cells[, 1], cells[, 2])
  space <- list(limits = list(limit), start = diag(4)[cells])
  # With this information, distance is the Frobenius norm, so negative eigenvalues become zero.
  information <- diag(ifelse(cells[, 1] == cells[, 2], 100, 200))
  for (values in list(c(3, 1, 0.5, -1), c(2, -0.01, -1, -3), -(1:4), 1:4)) {
    vectors <- withr::with_seed(1, qr.Q(qr(matrix(stats::rnorm(16), 4))))
    wanted <- vectors %*% (values * t(vectors))
    gradient <- c(information %*% (wanted[cells] - space$start))
    found <- limit_matrix(limit, quadratic_peak(space$start, gradient, information, space))
    expect_equal(found, vectors %*% (pmax(values, 0) * t(vectors)), tolerance = 1e-7)
    expect_identical(sum(abs(eigen(found)$values) > 1e-13), sum(values > 0))
  }
})

test_that("the approximate start of a large GBLUP is near the peak, and leads to the same one", {
  herd <- simulate_population(600, 400, seed = 1)
  records <- transform(herd$phenotypes, w = 1 + 1:600 %% 3, age = sin(1:600))
  fit_with <- function(...) {
    fit_blup(y ~ sex + age, records, herd$genotypes, weights = records$w, device = "cpu", ...)
  }
  plain <- fit_with()
  local_replacement("round_seconds", function(...) 1.5)
  start <- suppressWarnings(fit_with(iterations = 1), "cubreed_warning_convergence")
  distance <- (unlist(covariances(start)) - unlist(covariances(plain))) /
    unlist(covariances(plain, "sd"))
  # Fifteen random vectors leave an error of at most 1 / sqrt(15) standard errors.
  expect_lt(max(abs(distance)), 3 / sqrt(15))
  quick <- fit_with()
  expect_equal(covariances(quick), covariances(plain), tolerance = 1e-5)
  expect_lt(quick$traits$y$reml$iterations, plain$traits$y$reml$iterations)
})

test_that("a start that loses a field's variance does not end the search", {
  case <- mixed_case(c("one_correlation", "field"), "pedigree")
  far <- fit_case(case, start = list("genetic(id)" = c(50, 0.01, 3), "ar1(row)" = -0.8))
  expect_equal(c(logLik(far)), c(logLik(fit_case(case))), tolerance = 1e-8)
})

test_that("the solvers agree on the likelihood of a peak with no residual", {
  herd <- simulate_population(40, 93, qtl = 30, seed = 1, chromosomes = 2)
  x <- centre_counts(as.matrix(herd$genotypes))
  records <- data.frame(id = rownames(x), y = c(tcrossprod(x) %*% herd$phenotypes$y))
  heights <- vapply(c("equations", "covariance"), function(solver) {
    withr::local_options(cubreed.solver = solver)
    expect_message(fit <- fit_blup(y ~ 1, records, herd$genotypes, device = "cpu"), "residual")
    c(logLik(fit))
  }, 0)
  expect_lt(abs(diff(heights)), 1e-5)
})

test_that("factors with more parameters than cells give the unstructured peak", {
  herd <- simulate_population(150, 200, seed = 1, traits = 3, genetic_correlation = 0.3)
  plots <- data.frame(
    id = herd$phenotypes$id, env = rep(c("a", "b", "c"), each = 150),
    y = unlist(herd$phenotypes[c("y1", "y2", "y3")])
  )
  fit_with <- function(formula) fit_blup(formula, plots, herd$genotypes, device = "cpu")
  factors <- fit_with(y ~ env + fa(0 + env | genetic(id), rank = 2))
  free <- fit_with(y ~ env + (0 + env | genetic(id)))
  expect_equal(covariances(factors), covariances(free), tolerance = 1e-4)
  expect_equal(covariances(factors, "sd"), covariances(free, "sd"), tolerance = 1e-4)
  expect_equal(logLik(factors), logLik(free))
})
