# The engine of src/core/iterative/, against the plain algebra of helper-plain-solver.R.

with_markers <- function(case, ...) {
  case$model$markers <- toy_markers(case$model$terms[[1]]$levels, ...)
  case
}

marker_term <- function(...) c(toy_term(...), has_markers = TRUE)

single_step_case <- function(polygenic = 0.1, genotyped = 17, traits = 2) {
  layout <- toy_layout(50, traits, gaps = 0.25)
  term <- marker_term(layout, 45, root = toy_root(45))
  case <- toy_case(layout, list(term), residual = toy_residual(layout, weighted = TRUE))
  with_markers(case, genotyped, 31, polygenic)
}

shapes <- c(solver_shapes, list(
  "single-step of two traits with gaps" = single_step_case,
  "single-step with no polygenic part" = function() single_step_case(0),
  "single-step with nothing but a polygenic part" = function() single_step_case(1, traits = 1),
  "single-step with everyone genotyped" = function() single_step_case(genotyped = 45, traits = 1),
  "two terms of the same markers, in several blocks" = function() {
    layout <- toy_layout(40)
    terms <- list(marker_term(layout, 19), marker_term(layout, 19, slopes = TRUE))
    with_markers(toy_case(layout, terms), 19, 700)
  }
))

iterate <- function(solver, right, vectors, ...) {
  controls <- list(
    tolerance = 1e-12, iterations = 1000L, with_effects = TRUE, watch = function(residual) FALSE
  )
  cpp_solver_iterate(solver, right, vectors, utils::modifyList(controls, list(...)))
}

local_iterative <- function(case, values, device = "cpu", ..., envir = parent.frame()) {
  solver <- local_solvers(case, device, ..., envir = envir, tolerance = 1e-12)$iterative
  cpp_solver_evaluate(solver, values)
  solver
}

for (device in c("cpu", "cuda")) {
  for (shape in names(shapes)) {
    test_that(paste("conjugate gradients match plain algebra on", device, "for", shape), {
      local_device(device)
      withr::local_seed(match(shape, names(shapes)))
      case <- shapes[[shape]]()
      solver <- local_solvers(case, device, tolerance = 1e-12)$iterative
      singular <- toy_values(case, lost_rank = 1)
      if (is.null(case$model$markers)) singular <- with_new_roots(singular, case)
      for (values in list(singular, toy_values(case))) {
        expect_plain_solver(solver, case, values, plain_solver(case, values), "iterative")
      }
    })
  }

  test_that(paste("effects, markers and their errors are those of BLUP on", device), {
    local_device(device)
    withr::local_seed(1)
    case <- single_step_case()
    values <- toy_values(case)
    solver <- local_iterative(case, values, device)
    plain <- plain_solver(case, values)
    term <- case$model$terms[[1]]
    of_records <- function(x) plain$designs[[1]] %*% kronecker(values[[1]]$covariance, x)
    with_effects <- of_records(plain$relations[[1]])
    with_markers <- of_records(plain_marker_relation(term, case$model$markers)$with_markers)
    # More vectors than one batch has, of which one is zero.
    y <- cbind(toy_vectors(case$model$observations, 40), 0)
    found <- iterate(solver, list(observations = y), 41)
    expect_equal(c(found$effects[[1]]), c(crossprod(with_effects, plain$projection %*% y)))
    expect_equal(c(found$markers[[1]]), c(crossprod(with_markers, plain$projection %*% y)))

    picks <- toy_vectors(31, 2)
    prior <- kronecker(values[[1]]$covariance, diag(0.9 * case$model$markers$share))
    errors <- prior - crossprod(with_markers, plain$projection %*% with_markers)
    found <- iterate(solver, list(markers = list(picks)), 1)
    expect_equal(c(found$markers[[1]]), c(errors %*% c(picks)))
  })

  test_that(paste("simulated records and effects have the model's covariances on", device), {
    local_device(device)
    withr::local_seed(2)
    for (case in list(single_step_case(0.3), solver_shapes[["every kind of relation at once"]]())) {
      values <- toy_values(case)
      solver <- local_iterative(case, values, device)
      plain <- plain_solver(case, values)
      drawn <- cpp_solver_simulate(solver, 0L, 8000L, TRUE)
      effects <- matrix(drawn$effects[[1]], ncol = 8000)
      of_effects <- kronecker(values[[1]]$covariance, plain$relations[[1]])
      # A mean product has a standard error of at most sqrt(2 / 8000) of its variances' mean.
      gap <- function(a, b, expected) {
        sizes <- sqrt(tcrossprod(rowMeans(a^2), rowMeans(b^2)))
        max(abs(tcrossprod(a, b) / 8000 - expected) / sizes)
      }
      expect_lt(gap(drawn$observations, drawn$observations, plain$variance), 0.06)
      expect_lt(gap(drawn$observations, effects, plain$designs[[1]] %*% of_effects), 0.06)
      again <- cpp_solver_simulate(solver, 70L, 2L, FALSE)$observations
      expect_equal(again, drawn$observations[, 71:72], tolerance = 1e-4)
    }
  })

  test_that(paste("the effects H x have the polygenic parts w A x on", device), {
    local_device(device)
    withr::local_seed(8)
    case <- single_step_case(polygenic = 0.3)
    term <- case$model$terms[[1]]
    plain <- plain_marker_relation(term, case$model$markers)
    weights <- toy_vectors(term$levels, 2)
    solver <- local_iterative(case, toy_values(case), device)
    effects <- plain$relation %*% weights
    markers <- crossprod(plain$with_markers, weights)
    expect_equal(
      cpp_solver_polygenic_parts(solver, 1, effects, markers),
      0.3 * solve(crossprod(plain_root(term, term$root$value)), weights)
    )
  })

  test_that(paste("a sire of 40,000 is added up in pieces without loss on", device), {
    local_device(device)
    withr::local_seed(3)
    count <- 40000
    progeny <- seq_len(count)
    root <- list(
      row = c(0L, progeny, progeny), column = c(0L, progeny, integer(count)),
      value = c(1, rep(c(1, -0.5) / sqrt(0.75), each = count))
    )
    layout <- toy_layout(count)
    case <- toy_case(layout, list(toy_term(layout, count + 1, progeny + 1, root = root)))
    values <- toy_values(case)
    right <- list(toy_vectors(count), toy_vectors(2))
    solve_by <- function(solver) cpp_solver_solve(solver, right[[1]], right[[2]])
    exact <- local_solvers(case)$equations
    cpp_solver_evaluate(exact, values)
    found <- solve_by(local_iterative(case, values, device, threads = 1))
    expect_equal(found, solve_by(exact), tolerance = 1e-7)
    expect_identical(solve_by(local_iterative(case, values, device, threads = 3)), found)
  })
}

test_that("single-step has the same solution on any number of threads, and beside other vectors", {
  withr::local_seed(9)
  layout <- toy_layout(6000)
  case <- toy_case(layout, list(marker_term(layout, 9000, root = toy_root(9000))))
  case <- with_markers(case, 2500, 1100, 0.1)
  values <- toy_values(case)
  y <- toy_vectors(case$model$observations, 2)
  effects <- function(threads, y) {
    solver <- local_iterative(case, values, threads = threads)
    iterate(solver, list(observations = y), ncol(y), tolerance = 1e-9)$effects[[1]]
  }
  alone <- effects(1, y[, 1, drop = FALSE])
  expect_identical(effects(3, y[, 1, drop = FALSE]), alone)
  expect_equal(effects(2, y)[, 1, drop = FALSE], alone, tolerance = 1e-7)
})

test_that("the residual that is reported is the true one, also when the iterations run out", {
  withr::local_seed(4)
  case <- single_step_case()
  solver <- local_iterative(case, toy_values(case))
  right <- list(observations = toy_vectors(case$model$observations, 1))
  exact <- iterate(solver, right, 1)$effects[[1]]
  runs <- list(
    iterate(solver, right, 1, iterations = 5L), iterate(solver, right, 1, tolerance = 1e-4)
  )
  expect_identical(runs[[1]]$iterations, 5L)
  expect_lt(runs[[2]]$residual, 1e-4)
  for (run in runs) {
    error <- sqrt(sum((run$effects[[1]] - exact)^2) / sum(exact^2))
    expect_lt(abs(log10(error / run$residual)), 1)
  }
})

test_that("the iterative solver refuses improper values and numbers, and goes on", {
  withr::local_seed(5)
  case <- single_step_case(traits = 1)
  values <- toy_values(case)
  solver <- local_iterative(case, values)
  negative <- list(covariance = matrix(-1))
  expect_identical(cpp_solver_evaluate(solver, list(values[[1]], negative)), NA_real_)
  expect_identical(cpp_solver_evaluate(solver, list(negative, values[[2]])), NA_real_)
  cpp_solver_evaluate(solver, values)
  y <- toy_vectors(case$model$observations, 1)
  expect_error(iterate(solver, list(observations = replace(y, 1, NaN)), 1), "not finite")
  expect_cubreed_error(iterate(solver, list(observations = y), 2), "damaged", "number of columns")
  expect_plain_solver(solver, case, values, plain_solver(case, values), "iterative")
})

test_that("one genotyped individual is enough, however small the residual variance", {
  withr::local_seed(7)
  case <- single_step_case(genotyped = 1, traits = 1)
  values <- toy_values(case)
  solver <- local_iterative(case, values)
  expect_plain_solver(solver, case, values, plain_solver(case, values), "iterative")
  cpp_solver_evaluate(solver, list(values[[1]], list(covariance = matrix(1e-10))))
  right <- list(observations = toy_vectors(case$model$observations, 1))
  expect_lt(iterate(solver, right, 1, iterations = 20L)$residual, 1)
})

test_that("more effects than 32 bits can number are refused before any work", {
  layout <- toy_layout(10)
  model <- toy_case(layout, list(toy_term(layout, 3), toy_term(layout, 3)))$model
  model$terms[[1]]$levels <- model$terms[[2]]$levels <- 1.1e9
  expect_cubreed_error(with_engine_errors(cpp_plan_solvers(model, 0, 0, 1e-6)), "memory", "limit")
  model$terms[[1]][c("columns", "block")] <- list(2L, c(0L, 0L))
  expect_cubreed_error(with_engine_errors(cpp_plan_solvers(model, 0, 0)), "memory", "A term has")
})
