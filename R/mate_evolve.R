#' Run the genetic algorithm
#'
#' Maximises a [quadratic_problem()] or a [custom_problem()] with a steady-state genetic algorithm.
#'
#' The population lives on islands. Each picks parents among its own members, crosses and mutates
#' them, and lets a child replace its worst member, unless the child is worse still or a copy. Every
#' few generations, a copy of each island's best member moves to the next island.
#'
#' For a quadratic problem, an island has one child in a generation, and improves it by tabu search.
#' The first generations improve the first members in the same way. On the GPU each island is a
#' block of threads, and all of this stays on the device. For a custom problem, an island has half
#' as many children in a generation as it has members.
#'
#' The search stops at the first of its limits. Unless `seconds` stops it, the same `seed`,
#' `population_size` and `islands` give the same result on one device, whatever `threads` is.
#'
#' @param problem From [quadratic_problem()] or [custom_problem()].
#' @param population_size The number of solutions on all islands together. By default, 8 on each for
#'   a quadratic problem, and 32 for a custom one.
#' @param generations The most generations to run.
#' @param target A fitness that is good enough.
#' @param seconds The most time to take. The generation that passes it is finished.
#' @param stall The most generations without a better solution. By default it is 100, unless
#'   `generations` or `seconds` is given.
#' @param islands The number of islands, each with two members or more. By default there are 128 on
#'   the GPU and 4 on the CPU, or fewer for a small population. Each CPU thread needs one.
#' @param selection How a parent is picked. `"tournament"` takes the best of `tournament_size`
#'   members drawn at random. `"roulette"` gives each a chance that grows with its lead over the
#'   worst, so fitness may be negative.
#' @param tournament_size See `selection`.
#' @param crossover,mutation The chances that a child has a second parent, and that it is then
#'   changed at random.
#' @param migration The number of generations between migrations.
#' @param local_search For a quadratic problem, whether children are improved by tabu search.
#' @inheritParams fit_bayes
#' @returns A list with a print method:
#' * `solution` and its `fitness`.
#' * `population`: a matrix of the last solutions, one in each row, best first; and
#'   `population_fitness`.
#' * `history`: a data frame of each `generation` from 0, with its `best` and `mean` fitness and the
#'   `seconds` so far.
#' * `stopped`: `"target"`, `"generations"`, `"seconds"` or `"stall"`.
#' * `settings`: those used, with the seed and the device.
#' @export
#' @examples
#' peak <- custom_problem(function(x) -sum((x - c(1, -2))^2), lower = c(a = -5, b = -5), upper = 5)
#' result <- evolve(peak, generations = 50, seed = 1)
#' result
#' result$solution
evolve <- function(problem, population_size = NULL, generations = NULL, target = NULL,
                   seconds = NULL, ..., stall = NULL, islands = NULL, selection = "tournament",
                   tournament_size = 2, crossover = 0.9, mutation = 0.8, migration = 20,
                   local_search = TRUE, seed = NULL, device = "auto", threads = NULL,
                   progress = TRUE) {
  check_no_dots(...)
  check_problem(problem)
  check_flag(local_search)
  is_custom <- problem$type != "quadratic"
  if (is_custom && rlang::is_string(device) && names_gpu(device)) {
    abort_cubreed("device", c(
      "A custom problem cannot run on the GPU, since its fitness is an R function.",
      i = "Use {.code device = \"cpu\"}."
    ))
  }
  if (is_custom && identical(device, "auto")) device <- "cpu"
  context <- new_context(device, threads, progress)
  rules <- c(
    stop_rules(generations, target, seconds, stall),
    breeding_rules(selection, tournament_size, crossover, mutation, migration)
  )
  if (!is.null(islands)) check_count(islands, max = 1e5)
  usual <- if (is_custom) 32 else 8
  if (!is.null(population_size)) check_count(population_size, min = 2, max = 1e7)
  members <- population_size %||% if (!is.null(islands)) usual * islands
  context <- choose_search_backend(context, problem$n, rules, members, usual)
  rules <- c(rules, size_population(population_size, islands, usual, context$backend))
  rules$seed <- resolve_seed(seed)
  job <- engine_job(context, "Evolving")
  run <- if (is_custom) {
    cpp_evolve_custom(problem, custom_scorer(problem, rlang::current_env()), rules, job)
  } else {
    with_engine_errors(cpp_evolve_quadratic(binary_space(problem, local_search), rules, job))
  }
  new_evolution(run, problem, c(rules, job[c("threads", "backend")]))
}

binary_space <- function(problem, local_search) {
  if (is.null(problem$size)) {
    return(search_space(problem$q, local_search = local_search))
  }
  search_space(problem$q,
    local_search = local_search, start = seq_len(problem$n) <= problem$size,
    group_sizes = problem$n, most_used = problem$n
  )
}

stop_rules <- function(generations, target, seconds, stall, call = caller_env()) {
  stall <- stall %||% if (is.null(c(generations, seconds))) 100
  rules <- list(
    generations = generations %||% Inf, target = target %||% Inf, seconds = seconds %||% Inf,
    stall = stall %||% Inf
  )
  if (!identical(rules$generations, Inf)) check_count(generations, min = 0, call = call)
  if (!identical(rules$stall, Inf)) check_count(stall, call = call)
  check_number(rules$target, "a number", function(x) TRUE, "target", call)
  check_number(rules$seconds, "a positive number", function(x) x > 0, "seconds", call)
  if (all(rules == Inf)) {
    abort_cubreed("argument", c(
      "The search would never stop.",
      i = "Give a finite {.arg generations}, {.arg target}, {.arg seconds} or {.arg stall}."
    ), call = call)
  }
  rules
}

breeding_rules <- function(selection = "tournament", tournament_size = 2, crossover = 0.9,
                           mutation = 0.8, migration = 20, call = caller_env()) {
  check_choice(selection, c("tournament", "roulette"), call = call)
  check_count(tournament_size, max = 1000, call = call)
  check_number(crossover, "a number from 0 to 1", function(x) x >= 0 && x <= 1, call = call)
  check_number(mutation, "a number from 0 to 1", function(x) x >= 0 && x <= 1, call = call)
  check_count(migration, call = call)
  list(
    tournament = if (selection == "roulette") 0 else tournament_size, crossover = crossover,
    mutation = mutation, migration = migration
  )
}

# `rules` are from stop_rules(). Unless the user has set the number of `members`, the back end has
# its own number of islands, with `island_members` on each.
choose_search_backend <- function(context, items, rules, members, island_members) {
  size <- workload("search",
    items = items, generations = min(rules$generations, rules$stall, 1e9), members = members,
    island_members = island_members
  )
  remedy <- "Use a smaller {.arg population_size}, or fewer items."
  choose_backend(context, size, remedy, time_limit = rules$seconds)
}

# `usual` is the default number of members on an island.
size_population <- function(population_size, islands, usual, backend, call = caller_env()) {
  if (!is.null(islands)) check_count(islands, max = (population_size %||% 2e5) %/% 2, call = call)
  most <- cpp_default_islands(backend)
  islands <- islands %||% max(1, min(most, (population_size %||% Inf) %/% usual))
  list(population_size = population_size %||% (usual * islands), islands = islands)
}

new_evolution <- function(run, problem, settings) {
  ranked <- order(-run$fitness)
  population <- as_solutions(run$solutions, problem)[ranked, , drop = FALSE]
  structure(class = "cubreed_evolution", list(
    solution = stats::setNames(population[1, ], problem$names), fitness = max(run$fitness),
    population = population, population_fitness = run$fitness[ranked],
    history = data.frame(generation = seq_along(run$best) - 1L, run[c("best", "mean", "seconds")]),
    stopped = run$stopped, settings = with_provenance(settings)
  ))
}

#' @export
print.cubreed_evolution <- function(x, digits = 7, ...) {
  last <- x$history[nrow(x$history), ]
  reason <- c(
    target = "the target", generations = "the limit on generations", seconds = "the time limit",
    stall = "a stall"
  )
  writeLines(c(
    paste("<Evolution> fitness", format(x$fitness, digits = digits)),
    sprintf(
      "Stopped at %s, after %s and %.2f s on the %s.", reason[[x$stopped]],
      counted(last$generation, "generation"), last$seconds,
      if (names_gpu(x$settings$device)) "GPU" else "CPU"
    ),
    paste0(
      "Population: ", big_number(x$settings$population_size), " on ",
      counted(x$settings$islands, "island"), ", seed ", x$settings$seed
    ),
    paste("Solution:  ", toString(signif(x$solution, digits), 80))
  ))
  invisible(x)
}
