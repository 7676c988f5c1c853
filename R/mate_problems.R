#' Problems for the genetic algorithm
#'
#' `quadratic_problem()` asks for the vector of zeros and ones that maximises \eqn{x'Qx}. It runs on
#' either device, with local search. `custom_problem()` maximises your own R function, on one core.
#'
#' A solution of a custom problem has one of these forms:
#'
#' | `type` | Solution |
#' |---|---|
#' | `"binary"` | `n` zeros and ones. |
#' | `"subset"` | `size` of the numbers from 1 to `n`, in rising order. |
#' | `"permutation"` | The numbers from 1 to `n`, in some order. |
#' | `"real"` | `n` numbers between `lower` and `upper`, with the names of `lower`. |
#'
#' @param Q A symmetric numeric matrix. Linear terms go on its diagonal.
#' @param size The number of ones, or of items in a subset. For `quadratic_problem()`, `NULL` allows
#'   any number.
#' @param fitness A function that gives a solution's fitness: a number, or `-Inf` for one that is
#'   not allowed. An error in it stops [evolve()] as it is.
#' @param type The form of a solution. By default it is `"real"` if bounds are given, `"subset"` if
#'   `size` is, and otherwise `"binary"`.
#' @param n The length of a solution, or the number of items to take a subset of. For reals it
#'   defaults to the length of the bounds.
#' @param lower,upper The bounds of reals: one for all, or one for each.
#' @param vectorised Whether `fitness` takes a matrix with a solution in each row, and gives a
#'   number for each.
#' @inheritParams fit_bayes
#' @returns A problem for [evolve()].
#' @export
#' @examples
#' # The five cars that are furthest apart.
#' apart <- quadratic_problem(as.matrix(dist(scale(mtcars))), size = 5)
#' names(which(evolve(apart, seed = 1, threads = 2)$solution == 1))
#'
#' # The shortest tour of 21 cities.
#' km <- as.matrix(eurodist)
#' shortness <- function(x) -sum(km[cbind(x, c(x[-1], x[1]))])
#' evolve(custom_problem(shortness, type = "permutation", n = 21), seed = 1)
quadratic_problem <- function(Q, size = NULL) { # nolint: object_name_linter. As in the algebra.
  q <- as_square_matrix(Q, "Q")
  check_symmetric(q, resolve_threads(), "Q", size = max(max(q), -min(q)))
  if (!is.null(size)) check_count(size, min = 0, max = nrow(q))
  structure(class = c("cubreed_quadratic_problem", "cubreed_problem"), list(
    q = q, size = size, n = nrow(q), length = nrow(q), type = "quadratic",
    names = rownames(q) %||% colnames(q)
  ))
}

# In the order of CustomProblem::Type in src/core/search/custom_population.h.
solution_types <- c("binary", "subset", "permutation", "real")

#' @rdname quadratic_problem
#' @export
custom_problem <- function(fitness, ..., type = NULL, n = NULL, size = NULL, lower = NULL,
                           upper = NULL, vectorised = FALSE) {
  check_no_dots(...)
  check_class(fitness, "function", "a function")
  check_flag(vectorised)
  bounds <- max(length(lower), length(upper))
  implied <- c("real", "subset", "binary")[c(bounds > 0, !is.null(size), TRUE)]
  type <- type %||% implied[[1]]
  check_choice(type, solution_types)
  if (!all(implied %in% c(type, "binary"))) {
    abort_cubreed("argument", "{.arg size} is for subsets, and {.arg lower} and {.arg upper} for
                               reals, but the {.arg type} is {.val {type}}.")
  }
  if (type == "real") n <- n %||% max(bounds, 1)
  check_count(n)
  if (type == "subset") check_count(size, max = n)
  if (type == "real") check_bounds(lower, upper, n)
  structure(class = c("cubreed_custom_problem", "cubreed_problem"), list(
    fitness = fitness, vectorised = vectorised, type = type,
    code = match(type, solution_types) - 1L, n = n, size = size, length = size %||% n,
    lower = rep_len(lower %||% 0, n), upper = rep_len(upper %||% 0, n),
    names = if (length(lower) == n) names(lower)
  ))
}

check_bounds <- function(lower, upper, n, call = caller_env()) {
  check <- function(x, arg) {
    if (!is.numeric(x) || !length(x) %in% c(1, n) || !all(is.finite(x))) {
      abort_argument(x, "finite: one number for all, or one for each", arg, call)
    }
  }
  check(lower, "lower")
  check(upper, "upper")
  if (any(lower > upper)) {
    abort_cubreed("argument", "{.arg lower} is above {.arg upper} in place
                               {which.max(lower > upper)}.", call = call)
  }
}

# A problem is a plain list, which may have been edited since it was made.
check_problem <- function(problem, call = caller_env()) {
  expected <- "from {.fn quadratic_problem} or {.fn custom_problem}"
  check_class(problem, "cubreed_problem", expected, call = call)
  with_damage_errors("The problem", call, {
    is_custom <- inherits(problem, "cubreed_custom_problem")
    types <- if (is_custom) solution_types else "quadratic"
    require_fields(problem, "problem",
      n = whole(1, 1), type = function(x) rlang::is_string(x, types)
    )
    n <- problem$n
    require_fields(problem, "problem",
      size = optional(whole(1, 0, n)), names = optional(function(x) length(x) == problem$length),
      length = equal_to(if (problem$type == "subset") problem$size else n)
    )
    if (is_custom) {
      require_fields(problem, "problem",
        fitness = is.function, vectorised = rlang::is_bool,
        code = equal_to(match(problem$type, solution_types) - 1), lower = numbers(n),
        upper = function(x) numbers(n)(x) && all(x >= problem$lower)
      )
    } else {
      require_fields(problem, "problem", q = function(x) {
        is.double(x) && all(is.matrix(x), dim(x) == n) &&
          identical(rownames(x) %||% colnames(x), problem$names)
      })
      size <- max(max(problem$q), -min(problem$q))
      check_symmetric(problem$q, resolve_threads(), "q", size)
    }
  })
}

#' @export
print.cubreed_problem <- function(x, ...) {
  writeLines(paste0(
    "<Problem> ", x$type, ", over ", counted(x$n, "item"),
    if (!is.null(x$size)) paste(", choosing", x$size)
  ))
  invisible(x)
}

# Converts the engine's solutions, which are stored end to end, into the rows of a matrix.
as_solutions <- function(values, problem) {
  if (problem$type != "real") values <- as.integer(values)
  solutions <- matrix(values, ncol = problem$length, byrow = TRUE)
  colnames(solutions) <- problem$names
  solutions
}

# Returns the function that the engine calls to score a custom problem's solutions.
custom_scorer <- function(problem, call) {
  function(values) {
    solutions <- as_solutions(values, problem)
    rows <- seq_len(nrow(solutions))
    scores <- if (problem$vectorised) {
      problem$fitness(solutions)
    } else {
      lapply(rows, function(k) problem$fitness(solutions[k, ]))
    }
    if (length(scores) != length(rows)) {
      abort_cubreed("fitness", c(
        "{.arg fitness} gave {counted(length(scores), 'value')} for {length(rows)} solutions.",
        i = "With {.code vectorised = TRUE}, it must give one for each row of its matrix."
      ), call = call)
    }
    bad <- which(!vapply(scores, function(x) is_number(x) && x < Inf, TRUE))[1]
    if (!is.na(bad)) abort_fitness(scores[[bad]], solutions[bad, ], call)
    as.numeric(unlist(scores))
  }
}

abort_fitness <- function(score, solution, call) {
  abort_cubreed("fitness", solution = solution, call = call, c(
    "{.arg fitness} must give a number, and gave {toString(deparse1(score), 60)}.",
    x = "The solution was {toString(signif(solution, 6), 300)}.",
    i = "Give {.code -Inf} for a solution that is not allowed. The error's {.field solution} has it
         in full."
  ))
}

# Describes a QuadraticProblem (src/core/search/quadratic_problem.h). By default it maximises x'Qx
# over unconstrained vectors of zeros and ones; `...` replaces any of those fields.
search_space <- function(q, ...) {
  n <- nrow(q)
  space <- list(
    q = q, merit = numeric(n), weight = 1, limit = Inf, price = 0, floor = 0, least = integer(n),
    most = rep(1L, n), start = integer(n), group_sizes = integer(), most_used = integer(),
    scramble = TRUE, local_search = TRUE, caps = integer(), capped = integer(n)
  )
  utils::modifyList(space, Filter(Negate(is.null), list(...)))
}
