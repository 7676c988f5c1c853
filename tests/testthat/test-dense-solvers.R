# A trial of lines in environments, some of which are untested there and some replicated.
toy_trial <- function(lines = 23, environments = 3, traits = 1, replicates = 4) {
  plots <- expand.grid(line = seq_len(lines), environment = seq_len(environments))
  plots <- plots[stats::runif(nrow(plots)) > 0.2, ]
  plots <- rbind(plots, plots[sample.int(nrow(plots), replicates, TRUE), ])
  layout <- toy_layout(nrow(plots), traits, gaps = if (traits > 1) 0.2 else 0)
  layout <- cbind(layout, plots[layout$record, ])
  layout$cell <- layout$trait + traits * (layout$environment - 1)
  layout
}

# A term with one cell in each observation.
trial_term <- function(level, column = 1, block = 0, matrix = NULL, levels = max(level)) {
  c(
    toy_design(seq_along(level), level, levels, column, max(column)),
    list(block = rep_len(block, max(column)), matrix = matrix)
  )
}

trial_case <- function(trial, terms = list(), column = trial$cell) {
  blocks <- rep(seq_len(max(trial$environment)) - 1, each = max(trial$trait))
  toy_case(trial, c(list(trial_term(trial$line, column, matrix = 0, levels = 25)), terms),
    list(toy_kinship(25, centred = TRUE)),
    residual = trial_term(trial$record, trial$cell, blocks)
  )
}

genomic_case <- function(layout, levels = max(layout$record), level = seq_len(levels), ...) {
  term <- toy_term(layout, levels, level, matrix = 0)
  toy_case(layout, list(term), list(toy_kinship(levels, centred = TRUE)), ...)
}

grid_shapes <- list(
  "a trial with gaps and replicates" = function() trial_case(toy_trial()),
  "one genetic effect in all environments" = function() trial_case(toy_trial(), column = 1),
  "two traits in each environment" = function() trial_case(toy_trial(traits = 2)),
  "a main effect and deviations that share a matrix" = function() {
    trial <- toy_trial()
    deviations <- trial_term(trial$line, trial$cell, 0:2, matrix = 0, levels = 25)
    trial_case(trial, list(deviations), column = 1)
  },
  "independent effects that follow the rows" = function() {
    trial <- toy_trial(traits = 2, replicates = 0)
    trial_case(trial, list(
      trial_term(trial$line, trial$trait, levels = 26),
      trial_term(trial$line + 23 * (trial$environment == 1))
    ))
  },
  "independent effects that cross the rows" = function() {
    trial <- toy_trial(traits = 2)
    trial_case(trial, list(
      trial_term(trial$line), toy_term(trial, 5, slopes = TRUE, block = c(0, 1, 0, 1))
    ))
  },
  "traits with gaps, whose records have weights" = function() {
    layout <- toy_layout(150, 2, gaps = 0.15)
    residual <- toy_residual(layout)
    residual$value <- stats::runif(150, 0.5, 2)[layout$record]
    genomic_case(layout, residual = residual)
  },
  "traits that each have a weight" = function() {
    layout <- toy_layout(21, 3, gaps = 0.2)
    residual <- toy_residual(layout)
    residual$value <- c(0.5, 1, 3)[layout$trait]
    genomic_case(layout, residual = residual)
  },
  "traits that never meet" = function() {
    layout <- data.frame(trait = rep(1:2, 20), record = 1:40)
    genomic_case(layout, 30, sample.int(30, 40, TRUE))
  },
  "records without a level, and levels with several records or none" = function() {
    layout <- toy_layout(141)
    residual <- toy_residual(layout, weighted = TRUE, groups = 2)
    genomic_case(layout, 90, sample(c(1:80, rep(NA, 9)), 141, TRUE), residual = residual)
  }
)

for (device in c("cpu", "cuda")) {
  for (shape in names(grid_shapes)) {
    test_that(paste("both dense solvers match plain algebra on", device, "for", shape), {
      local_device(device)
      withr::local_seed(match(shape, names(grid_shapes)))
      case <- grid_shapes[[shape]]()
      solvers <- local_solvers(case, device)
      for (lost_rank in c(0, 1, Inf)) {
        values <- toy_values(case, lost_rank)
        plain <- plain_solver(case, values)
        for (name in c("covariance", "spectral")) {
          expect_plain_solver(solvers[[name]], case, values, plain, name)
        }
      }
    })
  }
}

expect_extreme_heritabilities <- function(solver, case, least_residual, name) {
  for (scales in list(c(1, least_residual), c(1e-4, 1), c(1e-9, 1))) {
    values <- lapply(scales, function(scale) {
      list(covariance = scale * (diag(case$model$terms[[1]]$columns) + 1) / 2)
    })
    # Rounding is magnified by one over the residual variance.
    tolerance <- if (scales[2] < 1) 1e-5 else 1e-8
    expect_plain_solver(solver, case, values, plain_solver(case, values), name, tolerance)
  }
}

for (device in c("cpu", "cuda")) {
  test_that(paste("the dense solvers on", device, "take a heritability near 0 or 1"), {
    local_device(device)
    withr::local_seed(1)
    for (layout in list(toy_layout(140), toy_layout(50, 2), toy_layout(50, 2, gaps = 0.1))) {
      case <- genomic_case(layout)
      solvers <- local_solvers(case, device)
      for (name in c("covariance", "spectral")) {
        least <- if (name == "spectral" && nrow(layout) < 100) 1e-6 else 1e-9
        expect_extreme_heritabilities(solvers[[name]], case, least, name)
      }
    }
  })
}

for (device in c("cpu", "cuda")) {
  test_that(paste("a trait's mean does not spoil y'Py on", device, "when there is no residual"), {
    local_device(device)
    withr::local_seed(1)
    case <- genomic_case(toy_layout(200))
    values <- list(list(covariance = matrix(1)), list(covariance = matrix(1e-9)))
    y <- toy_vectors(200, 1) + 10
    zero <- matrix(0, case$model$fixed$levels, 1)
    expected <- sum(y * plain_solver(case, values)$solve(y, zero)$observations)
    for (solver in local_solvers(case, device)[c("covariance", "spectral")]) {
      cpp_solver_evaluate(solver, values)
      expect_equal(sum(y * cpp_solver_solve(solver, y, zero)$observations), expected)
    }
  })

  test_that(paste("the dense solvers on", device, "work through vectors in batches"), {
    local_device(device)
    withr::local_seed(1)
    case <- trial_case(toy_trial(), list())
    values <- toy_values(case)
    plain <- plain_solver(case, values)
    copies <- sample.int(5, 2100, TRUE)
    vectors <- toy_vectors(25, 5)
    right <- lapply(c(case$model$observations, case$model$fixed$levels), toy_vectors, 2100)
    for (solver in local_solvers(case, device)[c("covariance", "spectral")]) {
      cpp_solver_evaluate(solver, values)
      found <- cpp_solver_forms(solver, 1, vectors[, copies], function(count) NULL)
      expect_equal(found, plain$forms(1, vectors)[, copies])
      expect_equal(cpp_solver_solve(solver, right[[1]], right[[2]]), do.call(plain$solve, right))
    }
  })

  test_that(paste("the dense solvers on", device, "take a wide border in parts"), {
    local_device(device)
    withr::local_seed(1)
    layout <- toy_layout(40, 4)
    case <- genomic_case(layout)
    case$model$terms <- append(case$model$terms, list(toy_term(layout, 70, rep(61:70, 4))), 1)
    values <- toy_values(case)
    solver <- local_solvers(case, device)$spectral
    expect_plain_solver(solver, case, values, plain_solver(case, values), "spectral")
  })
}

offered <- function(case) names(cpp_plan_solvers(case$model, 8, 3))

test_that("the spectral solver is not offered for a model with no grid", {
  withr::local_seed(1)
  layout <- toy_layout(150)
  own <- toy_term(layout, 20, matrix = 0)
  for (terms in list(
    list(toy_term(layout, 20)), list(own, toy_term(layout, 20, matrix = 1)),
    list(toy_term(layout, 20, second = sample.int(20, 150, TRUE), matrix = 0)),
    list(toy_term(layout, 20, slopes = TRUE, matrix = 0))
  )) {
    expect_identical(setdiff(offered(toy_case(layout, terms)), "equations"), "covariance")
  }
})

test_that("no dense solver is offered for a root, or for too many rows", {
  withr::local_seed(1)
  layout <- toy_layout(30)
  terms <- list(toy_term(layout, 9, matrix = 0), toy_term(layout, 9, root = toy_root(9)))
  expect_false(any(c("covariance", "spectral") %in% offered(toy_case(layout, terms))))
  layout <- toy_layout(46001)
  case <- toy_case(layout, list(toy_term(layout, 9, matrix = 0)))
  expect_false(any(c("covariance", "spectral") %in% offered(case)))
})
