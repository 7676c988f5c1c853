# Drives the solver of a mixed model (src/core/reml/solver.h). A *system* is a `model`
# with its open `solver` and that one's `method`, its `relations` and dense `matrices`, the `space`
# of its parameters, the `blocks` of each term's columns in the engine, their design's `cells` if
# there is anything to estimate, and its `context`.

# Returns `work(system)`, and closes the solver whatever happens.
with_system <- function(model, relations, context, work) {
  chosen <- choose_solver(model, relations, context)
  on.exit(cpp_close_solver(chosen$plan$solver))
  context <- chosen$context
  model <- chosen$plan$model
  used <- unique(unlist(lapply(model$terms, term_relation_names)))
  relations[used] <- Map(prepared_relation, relations[used], model$recipes[used],
    MoreArgs = list(context = context, is_whole = chosen$plan$method != "iterative")
  )
  matrices <- lapply(unname(dense_terms(model)), function(term) {
    relate_places(term, term$places, term$places, relations, NULL, context)
  })
  model$terms <- with_own_relations(model, matrices, relations)
  with_engine_errors(call = context$call, {
    started <- cpp_start_solver(chosen$plan$solver, matrices, engine_job(context))
    space <- parameter_space(model, started$least_residual, context$call)
    work(list(
      model = model, solver = chosen$plan$solver, method = chosen$plan$method,
      plan = chosen$plan, relations = relations, matrices = matrices, context = context,
      space = space, blocks = lapply(chosen$plan$terms, `[[`, "block"),
      cells = if (length(space$start) > 0) lapply(chosen$plan$terms, cells_by_column),
      form_products = started$form_products
    ))
  })
}

# From an engine_term(), numbered from 1.
cells_by_column <- function(term) {
  column <- structure(term$column + 1L, levels = paste(seq_len(term$columns)), class = "factor")
  lapply(unname(split(seq_along(column), column)), function(at) {
    list(
      observation = term$observation[at] + 1L, level = term$level[at] + 1L, value = term$value[at]
    )
  })
}

# Each dense term gets the mean relation of its records' levels with themselves, in the engine's
# units.
with_own_relations <- function(model, matrices, relations) {
  Map(function(term, number) {
    if (!is.na(number)) {
      own <- mean(diagonal(matrices[[number]])[term$cells$level]) / relation_size(term, relations)
      term$own_relation <- if (own > 0) own
    }
    term
  }, model$terms, matrix_numbers(model))
}

relation_size <- function(term, relations) {
  prod(vapply(relations[term_relation_names(term)], `[[`, 0, "size"))
}

term_relation_names <- function(term) {
  vapply(Filter(function(part) part$kind != "ar1", unname(term$parts)), relation_name, "")
}

# Solves V a + X b = observations, X'a = fixed, for each column. Further arguments are for
# iterate_system(), and the exact solvers need none.
solve_system <- function(system, observations, fixed = NULL, ...) {
  if (is_iterative(system)) {
    right <- list(observations = observations, fixed = fixed)
    return(iterate_system(system, right, ncol(observations), ...))
  }
  fixed <- fixed %||% matrix(0, system$model$coefficients, ncol(observations))
  cpp_solver_solve(system$solver, observations, fixed)
}

# Z' times a vector, as a matrix of the term's levels by its columns, or those for each of several
# vectors in turn.
level_sums <- function(system, number, by_observation) {
  sums <- cpp_solver_design_product(system$solver, number, as.matrix(by_observation), TRUE)
  levels <- nrow(system$model$terms[[number]]$places)
  dim(sums) <- c(levels, length(sums) / levels)
  sums
}

# Z times such a matrix.
spread_effects <- function(system, number, effects) {
  dim(effects) <- c(length(effects), 1)
  drop(cpp_solver_design_product(system$solver, number, effects, FALSE))
}
