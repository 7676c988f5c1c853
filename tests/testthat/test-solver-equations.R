# What test-solvers.R's small models do not reach in Henderson's equations.

expect_plain_equations <- function(case, values = toy_values(case), device = "cpu", threads = 2,
                                   twin = case, tolerance = 1e-8) {
  solver <- local_solvers(case, device, threads)$equations
  expect_plain_solver(solver, case, values, plain_solver(twin, values), "equations", tolerance)
}

# The root of a product of two autoregressions, on a square field.
field_root <- function(side) {
  line <- diag(side)
  line[row(line) == col(line) + 1] <- -0.6
  root <- kronecker(line, line)
  cells <- which(root != 0, arr.ind = TRUE)
  list(row = cells[, 1] - 1L, column = cells[, 2] - 1L, value = root[cells])
}

for (device in c("cpu", "cuda")) {
  test_that(paste("a root large enough for", device, "takes a singular matrix"), {
    local_device(device)
    withr::local_seed(1)
    layout <- toy_layout(300, 2, gaps = 0.1)
    terms <- list(
      toy_term(layout, 420, c(1:280, 1:20), matrix = 0), toy_term(layout, 60, root = toy_root(60))
    )
    case <- toy_case(layout, terms, list(toy_kinship(420, 230, centred = TRUE)))
    expect_plain_equations(case, device = device)
  })
}

test_that("wide supernodes with long reaches match plain algebra, on any number of threads", {
  withr::local_seed(2)
  layout <- toy_layout(400)
  terms <- list(
    toy_term(layout, 400, 1:400, root = field_root(20)), toy_term(layout, 130, matrix = 0),
    toy_term(layout, 10, rep(1:10, each = 40), slopes = TRUE)
  )
  case <- toy_case(layout, terms, list(toy_kinship(130)), toy_fixed(layout, 40))
  for (threads in c(1, 3)) expect_plain_equations(case, threads = threads)
})

test_that("more vectors than one batch are all solved for", {
  withr::local_seed(3)
  layout <- toy_layout(30, 2)
  case <- toy_case(layout, list(toy_term(layout, 9, matrix = 0)), list(toy_kinship(9)))
  values <- toy_values(case)
  plain <- plain_solver(case, values)
  solver <- local_solvers(case)$equations
  cpp_solver_evaluate(solver, values)
  right <- list(toy_vectors(60, 600), toy_vectors(4, 600))
  expect_equal(cpp_solver_solve(solver, right[[1]], right[[2]]), do.call(plain$solve, right))
  vectors <- toy_vectors(9, 300)
  expect_equal(cpp_solver_forms(solver, 1, vectors, identity), plain$forms(1, vectors))
})

test_that("a dense term may have a matrix of zeros, or no records in a block", {
  withr::local_seed(4)
  layout <- toy_layout(20)
  idle <- c(toy_design(1:20, rep(1:5, 4), 6, columns = 2), list(block = 0:1, matrix = 1))
  terms <- list(toy_term(layout, 7, matrix = 0), idle)
  matrices <- list(matrix(0, 7, 7), toy_kinship(6))
  expect_plain_equations(toy_case(layout, terms, matrices))
  expect_plain_equations(toy_case(layout, terms[1], matrices, toy_design(integer(), integer(), 0)))
})

test_that("variances on very different scales lose no accuracy", {
  withr::local_seed(5)
  layout <- toy_layout(50)
  term <- toy_term(layout, 12, slopes = TRUE, root = toy_root(12))
  case <- toy_case(layout, list(term))
  values <- toy_values(case)
  plain <- plain_solver(case, values)
  for (scales in list(c(1, 1e7), c(1e7, 1))) {
    case$model$terms[[1]]$value <- term$value * scales[term$column + 1]
    scaled <- list(list(covariance = values[[1]]$covariance / tcrossprod(scales)), values[[2]])
    solver <- local_solvers(case)$equations
    expect_equal(cpp_solver_evaluate(solver, scaled), plain$determinants)
    expect_equal(cpp_solver_traces(solver)[[1]] / tcrossprod(scales), plain$traces[[1]])
  }
})

test_that("the traces keep four digits at the least residual variance", {
  withr::local_seed(6)
  layout <- toy_layout(80)
  for (term in list(
    toy_term(layout, 100, 21:100, root = toy_root(100)), toy_term(layout, 80, 1:80, matrix = 0)
  )) {
    case <- toy_case(layout, list(term), list(toy_kinship(80, centred = TRUE)))
    values <- list(list(covariance = matrix(1)), list(covariance = matrix(1e-5)))
    solver <- local_solvers(case)$equations
    cpp_solver_evaluate(solver, values)
    expect_equal(cpp_solver_traces(solver), plain_solver(case, values)$traces, tolerance = 1e-4)
  }
})

test_that("a singular matrix may have been rounded, but may not be far from semi-definite", {
  withr::local_seed(7)
  layout <- toy_layout(90)
  terms <- list(toy_term(layout, 40, matrix = 0))
  kinship <- toy_kinship(40, 15, centred = TRUE)
  # Rounding moves the eigenvalues by about 4e-6, and the results by some tens of times that.
  expect_plain_equations(toy_case(layout, terms, list(round(kinship, 6))), tolerance = 1e-3)
  expect_error(
    local_solvers(toy_case(layout, terms, list(kinship - diag(0.1, 40)))), "positive semi-definite"
  )
})

test_that("a model that is too large is sized without being allocated", {
  withr::local_seed(8)
  layout <- toy_layout(1e5)
  case <- toy_case(layout, list(toy_term(layout, 1e5, 1:1e5, matrix = 0)))
  workload <- list(engine = "solver", solver = cpp_plan_solvers(case$model, 8, 2)$equations)
  # K's inverse, and the factor and inverse of the equations, are each a square of doubles.
  expect_equal(cpp_workload_memory(workload, "portable")$host, 3 * 8e10, tolerance = 0.01)
})
