# Drives the iterative solver (src/core/iterative/solver.h), which takes models of any size.
# docs/single-step.md has the method.

# The most iterations of one solve.
most_solver_iterations <- function() getOption("cubreed.most_iterations", 5000L)

is_iterative <- function(system) {
  identical(system$method, "iterative")
}

# The model as this solver takes it. A genetic term with genotypes `has_markers` in place of a dense
# relation, and has a level for everyone.
iterative_model <- function(model, relations) {
  genetic <- relations$genetic
  order <- genetic$order %||% seq_along(genetic$ids)
  model$terms <- lapply(model$terms, function(term) {
    is_genetic <- isTRUE(term$is_dense) && identical(term_relation_names(term), "genetic")
    if (!is_genetic || ncol(term$places) > 1 || is.null(genetic$genotypes)) {
      return(term)
    }
    level <- replace(order, order, seq_along(order))
    term$cells$level <- level[term$places[[1]]][term$cells$level]
    term$places <- list2DF(rlang::set_names(list(order), names(term$places)))
    term$is_dense <- NULL
    c(term, list(has_markers = TRUE, root = genetic$root))
  })
  model
}

has_markers <- function(term) {
  isTRUE(term$has_markers)
}

# The Markers of src/core/reml/model.h, or NULL if no term has them.
engine_markers <- function(model, relations) {
  term <- Find(has_markers, model$terms)
  if (is.null(term)) {
    return(NULL)
  }
  relation <- relations$genetic
  recipe <- model$recipes$genetic
  row <- data.table::chmatch(relation$genotypes$ids, relation$ids)
  is_used <- !is.na(recipe$frequency)
  list(
    genotypes = relation$genotypes, level = first_positions(term$places[[1]])[row] - 1L,
    mean = replace(recipe$ploidy * recipe$frequency, !is_used, 0),
    share = marker_shares(recipe) * is_used, polygenic = relation$polygenic %||% 0
  )
}

# Solves for so many `vectors`. `right` may have `observations` and `fixed`, as solve_system() takes
# them, and lists by term but the residual of `effects` and `markers`, which the covariances of
# their prediction errors multiply. Those have a row for each level or marker, and the term's
# columns for each vector in turn, in the engine's units. The result has the same four, and
#   iterations, residual  those of the slowest vector
#   history               the relative residual before each iteration
# A single vector may have `controls`: a `start`, which has such `effects` and `markers` with NA for
# new levels; a function to `save` its state at the end, and whenever another says that it `is_due`;
# and a state that was `saved`.
iterate_system <- function(system, right, vectors, tolerance = NULL, with_effects = FALSE,
                           controls = list()) {
  tolerance <- tolerance %||% system$model$tolerance
  batches <- ceiling(vectors / cpp_solver_batch(system$solver))
  report <- progress_bar(if (system$context$progress && batches == 1) "Solving")
  before <- controls[["saved"]]$history
  history <- c(numeric(), before)
  watch <- function(residual) {
    history <<- c(history, residual)
    report(min(1, max(0, log(min(history)) / log(tolerance))))
    !is.null(controls$is_due) && controls$is_due()
  }
  save <- function(unknowns, is_last) {
    # The iteration that was just watched has yet to be made.
    done <- utils::head(history, length(history) - !is_last)
    controls[["save"]](list(unknowns = unknowns, history = done))
  }
  solution <- cpp_solver_iterate(system$solver, right, vectors, list(
    tolerance = tolerance, iterations = most_solver_iterations(), with_effects = with_effects,
    watch = watch, start = controls[["start"]], saved = controls[["saved"]]$unknowns,
    save = if (!is.null(controls[["save"]])) save
  ))
  solution$iterations <- solution$iterations + length(before)
  if (solution$residual > tolerance) warn_unsolved(solution, tolerance)
  # bench/single_step.R listens for this.
  rlang::signal("", "cubreed_solved",
    vectors = vectors, iterations = solution$iterations, seconds = solution$seconds
  )
  c(solution, list(history = history))
}

warn_unsolved <- function(solution, tolerance) {
  warn_cubreed("convergence", c(
    "The iterative solver has not converged, so the results may be inexact.",
    x = "After {counted(solution$iterations, 'iteration')} the relative residual is
         {signif(solution$residual, 2)}, and {.arg tolerance} is {tolerance}.",
    i = "A residual variance near zero makes it slow, and rounding can keep it above 1e-12."
  ))
}

# Records drawn at the variances where the solver is, with no fixed effects: `observations`, and if
# asked the true `effects` and `markers`. The `samples` are consecutive numbers, from 1.
simulate_system <- function(system, samples, with_effects = FALSE) {
  cpp_solver_simulate(system$solver, samples[[1]] - 1L, length(samples), with_effects)
}

# What a fit keeps of a solution's convergence.
convergence_of <- function(solution, tolerance) {
  list(
    iterations = solution$iterations, residual = solution$residual, tolerance = tolerance,
    converged = solution$residual <= tolerance, history = solution$history
  )
}
