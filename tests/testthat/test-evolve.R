random_q <- function(n, seed = 1) {
  q <- withr::with_seed(seed, matrix(stats::rnorm(n^2), n))
  q + t(q)
}

quadratic_values <- function(x, q) {
  rowSums(x %*% q * x)
}

on_first_use({
  all_vectors <- unname(as.matrix(expand.grid(rep(list(0:1), 13))))
})

# Every figure of a result follows from its solutions.
expect_consistent <- function(result, fitness) {
  testthat::expect_equal(result$population_fitness, fitness(result$population))
  testthat::expect_false(is.unsorted(-result$population_fitness))
  testthat::expect_identical(unname(result$solution), unname(result$population[1, ]))
  testthat::expect_identical(result$fitness, result$population_fitness[[1]])
  last <- result$history[nrow(result$history), ]
  testthat::expect_identical(last$best, result$fitness)
  testthat::expect_equal(last$mean, mean(result$population_fitness))
  testthat::expect_false(is.unsorted(result$history$best))
}

for (device in c("cpu", "cuda")) {
  run <- function(problem, ...) evolve(problem, ..., seed = 1, device = local_device(device))

  test_that(paste("small quadratic problems reach the optimum of enumeration on", device), {
    for (size in list(NULL, 0, 1, 5, 13)) {
      q <- random_q(13, seed = length(size) + sum(size))
      ones <- rowSums(all_vectors)
      allowed <- all_vectors[ones == (size %||% ones), , drop = FALSE]
      result <- run(quadratic_problem(q, size), generations = 30)
      expect_equal(result$fitness, max(quadratic_values(allowed, q)))
      expect_consistent(result, function(x) quadratic_values(x, q))
      expect_true(all(result$population %in% 0:1, rowSums(result$population) == size))
    }
    expect_identical(run(quadratic_problem(matrix(2)), generations = 1)$solution, 1L)
  })

  test_that(paste("selection, crossover and mutation work without local search on", device), {
    # Every cell is negative but those of one planted set, so fitness starts far below zero.
    planted <- as.integer(1:60 %% 3 == 0)
    q <- 2 * outer(planted, planted) - 1 + diag(2 * planted)
    for (selection in c("tournament", "roulette")) {
      result <- run(quadratic_problem(q, 20), 50, 3000, 440,
        islands = 3, selection = selection, local_search = FALSE
      )
      expect_identical(result$solution, planted)
      expect_lt(result$history$best[[1]], 0)
      expect_consistent(result, function(x) quadratic_values(x, q))
    }
  })

  test_that(paste("each limit stops the search, and is named, on", device), {
    problem <- quadratic_problem(random_q(40))
    expect_stop <- function(result, reason, generations = nrow(result$history) - 1L) {
      expect_identical(result$stopped, reason)
      expect_identical(max(result$history$generation), generations)
    }
    expect_stop(run(problem, generations = 7), "generations", 7L)
    expect_stop(run(problem, target = -1e9), "target", 0L)
    expect_stop(run(problem, seconds = 0.05), "seconds")
    expect_stop(run(quadratic_problem(matrix(0, 9, 9)), selection = "roulette"), "stall", 100L)
    expect_output(print(run(problem, stall = 3)), "fitness.*a stall.*islands, seed 1")
  })

  test_that(paste("the seed decides the result, whatever the threads, on", device), {
    problem <- quadratic_problem(random_q(601), 37)
    search <- function(...) run(problem, 19, 12, islands = 5, migration = 3, ...)
    expect_identical(search(threads = 1)$population, search(threads = 2)$population)
    expect_consistent(search(), function(x) quadratic_values(x, problem$q))
  })

  test_that(paste("migration spreads the best member on", device), {
    copies <- function(migration) {
      result <- run(quadratic_problem(random_q(50)), 16, 4,
        islands = 4, migration = migration, local_search = FALSE, crossover = 0, mutation = 0
      )
      sum(result$population_fitness == result$fitness)
    }
    expect_identical(c(copies(5), copies(1)), c(1L, 4L))
  })
}

test_that("with whole numbers, the GPU makes the very moves that the CPU does", {
  skip_without_cuda()
  for (size in list(NULL, 37)) {
    problem <- quadratic_problem(round(10 * random_q(601)), size)
    run <- function(device) {
      evolve(problem, 19, 12, islands = 5, migration = 3, seed = 1, device = device)
    }
    expect_identical(run("cuda")$population, run("cpu")$population)
  }
})

solve_custom <- function(fitness, target, ..., selection = "tournament") {
  problem <- custom_problem(fitness, ...)
  result <- evolve(problem, generations = 500, target = target, selection = selection, seed = 1)
  expect_consistent(result, function(x) apply(x, 1, fitness))
  testthat::expect_identical(result$stopped, "target")
  result
}

test_that("each kind of custom solution is found, and keeps its form", {
  wanted <- as.integer(1:40 %% 3 == 0)
  expect_identical(solve_custom(function(x) sum(x == wanted), 40, n = 40)$solution, wanted)

  subsets <- solve_custom(function(x) -sum((x - 20.1)^2), -28.08, n = 50, size = 7)
  expect_identical(subsets$solution, 17:23)
  expect_true(all(diff(t(subsets$population)) > 0, subsets$population %in% 1:50))

  tours <- solve_custom(function(x) -sum(abs(x - 15:1)), 0, type = "permutation", n = 15)
  expect_true(all(apply(tours$population, 1, sort) == 1:15))

  bowl <- function(x) -sum((x - c(1, -2, 9))^2)
  reals <- solve_custom(bowl, -16 - 1e-8, lower = c(a = -5, b = -5, c = 0), upper = 5)
  expect_equal(reals$solution, c(a = 1, b = -2, c = 5), tolerance = 1e-3)
  expect_true(all(abs(reals$population) <= 5))
})

test_that("roulette copes with negative, huge and forbidden fitness", {
  fitness <- function(x) if (x[[1]] == 1) -Inf else 1e306 * (sum(x) - 20)
  best <- solve_custom(fitness, -1e306, n = 20, selection = "roulette")$solution
  expect_identical(best, c(0L, rep(1L, 19)))
})

test_that("a vectorised function gives the same search in fewer calls", {
  calls <- 0
  together <- function(x) {
    calls <<- calls + 1
    c(x %*% sin(1:30))
  }
  run <- function(...) evolve(custom_problem(..., n = 30), generations = 5, seed = 1)$population
  expect_identical(run(together, vectorised = TRUE), run(function(x) c(x %*% sin(1:30))))
  expect_identical(calls, 6)
})

test_that("an error in the fitness surfaces as it is, and a missing fitness names the solution", {
  run <- function(fitness, ...) evolve(custom_problem(fitness, n = 3, ...), seed = 1)
  expect_error(run(function(x) rlang::abort("No feed", class = "farm_error")), class = "farm_error")
  gap <- function(x) if (all(x == c(1, 0, 1))) NA else 1
  error <- expect_cubreed_error(run(gap), "fitness", "gave NA.*1, 0, 1")
  expect_identical(error$solution, c(1L, 0L, 1L))
  expect_cubreed_error(run(identity), "fitness", "must give a number")
  expect_cubreed_error(run(sum, vectorised = TRUE), "fitness", "1 value for 128")
})

test_that("bad problems and settings are refused", {
  refused <- function(code, pattern) expect_cubreed_error(code, "argument", pattern)
  expect_cubreed_error(quadratic_problem(matrix(1:4, 2)), "relationship", "not symmetric")
  expect_cubreed_error(quadratic_problem(diag(c(1, NA))), "relationship", "not finite")
  refused(quadratic_problem(diag(3), 4), "from 0 to 3")
  refused(custom_problem(sum, n = 3, size = 4), "from 1 to 3")
  refused(custom_problem(sum, type = "binary", n = 3, size = 2), "is for subsets")
  refused(custom_problem(sum, lower = 1:2, upper = 1), "place 2")
  refused(custom_problem(sum, lower = 0), "upper")
  problem <- quadratic_problem(diag(3))
  refused(evolve(diag(3)), "quadratic_problem")
  refused(evolve(problem, 10, islands = 6), "from 1 to 5")
  refused(evolve(problem, stall = Inf), "never stop")
  refused(evolve(problem, generation_limit = 3), "no argument")
  expect_cubreed_error(evolve(custom_problem(sum, n = 3), device = "cuda"), "device", "R function")
})

test_that("an interrupt stops a search", {
  skip_on_os("windows")
  outcome <- tryCatch(interrupt = function(interrupt) "stopped", {
    system(sprintf("(sleep 0.5; kill -INT %d)", Sys.getpid()), wait = FALSE)
    evolve(quadratic_problem(random_q(300), 30), seconds = 60, seed = 1)
  })
  expect_identical(outcome, "stopped")
})
