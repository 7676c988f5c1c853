# The matrices that a formula names in related(line, K).

# Each is checked, and listed by its relation_name(): a dense matrix, or a list with the `ids` and
# the triangular `root` of a sparse inverse, for the IDs in its `order`, and the relation's own
# `diagonal`.
formula_matrices <- function(parsed, context) {
  matrices <- given <- list()
  for (own in parsed) {
    parts <- unlist(unname(lapply(own$random, `[[`, "parts")), recursive = FALSE)
    for (part in Filter(function(part) part$kind == "related", parts)) {
      name <- relation_name(part)
      named <- named_matrix(part, environment(own$fixed), context$call)
      if (!identical(given[[name]] %||% named, named)) {
        abort_cubreed("formula", c(
          "{name} stands for two different relations, or for a matrix and for an inverse.",
          i = "Give each its own name."
        ), call = context$call)
      }
      given[[name]] <- named
      matrices[[name]] <- matrices[[name]] %||% user_matrix(named, part, context)
    }
  }
  matrices
}

named_matrix <- function(part, env, call) {
  x <- with_formula_errors(eval(part$matrix, env), call)
  is_inverse <- part$inverse %||% isTRUE(attr(x, "inverse"))
  check_flag(is_inverse, "inverse", call)
  list(cells = x, is_inverse = is_inverse)
}

user_matrix <- function(named, part, context) {
  call <- context$call
  arg <- label_of(part$matrix)
  x <- named$cells
  if (!inherits(x, "sparseMatrix")) x <- as_square_matrix(x, arg, call)
  if (!isFALSE(part$inverse)) warn_if_other_way_up(x, named$is_inverse, arg)
  if (named$is_inverse) {
    return(inverse_root(x, arg, context))
  }
  if (inherits(x, "sparseMatrix")) {
    # Unrelated families, or any other small blocks, keep the inverse sparse.
    if (nrow(x) > most_densified_rows) {
      return(inverse_root(sparse_inverse(x, arg, call), arg, context))
    }
    x <- Matrix::as.matrix(x)
  }
  usable_relationship(x, arg, context)
}

most_densified_rows <- 2000

warn_if_other_way_up <- function(x, is_inverse, arg) {
  seems <- seems_inverse(x, arg)
  if (isTRUE(seems) && !is_inverse) {
    warn_cubreed("relationship", c(
      "{.arg {arg}} looks like an inverse, and is taken as the relationships themselves.",
      i = "Give {.fn related} {.code inverse = TRUE}, or {.code inverse = FALSE} to confirm."
    ))
  }
  if (isFALSE(seems) && is_inverse) {
    warn_cubreed("relationship", c(
      "{.arg {arg}} has no negative cells, like a pedigree's matrix, and is taken as an inverse.",
      i = "Leave out {.code inverse = TRUE} if it is not one."
    ))
  }
}

# Whether a matrix looks like an inverse. Relationships by descent are never negative. Their inverse
# is mostly zeros, and its other cells off the diagonal add up to less than zero. Any other matrix
# is judged by its name, and gives NA if that says nothing.
seems_inverse <- function(x, name) {
  own <- sum(if (is.matrix(x)) diagonal(x) else Matrix::diag(x))
  between <- sum(x) - own
  is_named <- grepl("inv(erse)?($|[^a-z])|^solve[(]", name, ignore.case = TRUE)
  if (is_named || isTRUE(between < 0 && count_cells(x) < prod(dim(x)) / 2)) {
    return(TRUE)
  }
  if (isTRUE(between > 0.1 * own && min(x) >= 0)) FALSE else NA
}

# Counts the cells that are not zero, in batches so as not to make a second matrix of the same size.
count_cells <- function(x) {
  sum(vapply(in_batches(seq_len(ncol(x)), 1024), function(batch) sum(x[, batch] != 0) + 0, 0))
}

# A user's dense relationships, without any small negative eigenvalues.
usable_relationship <- function(x, arg, context) {
  call <- context$call
  x <- as_relationship(x, context$threads, arg, call)
  check_factorisable(nrow(x), "individual", "Give {.arg genotypes} or a pedigree instead.", call)
  warn_if_shrunken(rownames(x), recorded_coverage(x),
    "Their {.field pev} will be too low, and their {.field reliability} too high. A fit to
     {.arg genotypes} allows for that."
  )
  # With workers, this process need not have a GPU.
  if (context$has_workers) context <- derive_context(context, device = "cpu", is_settled = TRUE)
  context <- choose_backend(context, workload("factorisation", side = nrow(x)), "Relate fewer.")
  without_negative_part(x, engine_job(context, "Relating"), call)
}

sparse_inverse <- function(x, arg, call) {
  ids <- relationship_ids(x, arg, call)
  factor <- sparse_factor(x, arg, call)
  inverse <- Matrix::solve(factor, Matrix::.sparseDiagonal(nrow(x), shape = "g"))
  `dimnames<-`(Matrix::forceSymmetric(inverse), list(ids, ids))
}

sparse_factor <- function(x, arg, call) {
  refuse <- function(...) {
    abort_cubreed("relationship", c(
      "{.arg {arg}} must be finite, symmetric and positive definite.",
      i = "A singular matrix can be given dense, as {.code as.matrix({arg})}, if it is no inverse."
    ), call = call)
  }
  x <- Matrix::Matrix(x, sparse = TRUE, doDiag = FALSE)
  if (!all(is.finite(x@x)) || !Matrix::isSymmetric(x, tol = 1e-6, checkDN = FALSE)) refuse()
  tryCatch(Matrix::Cholesky(Matrix::forceSymmetric(x), LDL = FALSE, super = FALSE),
    warning = refuse, error = refuse
  )
}

# With inverse = L L' in the factor's order, the lower triangle B is L' in the reverse of that.
inverse_root <- function(x, arg, context) {
  ids <- relationship_ids(x, arg, context$call)
  factor <- sparse_factor(x, arg, context$call)
  cells <- Matrix::mat2triplet(methods::as(factor, "sparseMatrix"))
  relation <- list(
    ids = ids, order = rev(factor@perm + 1L),
    root = list(row = length(ids) - cells$j, column = length(ids) - cells$i, value = cells$x)
  )
  diagonal <- root_diagonal(relation$root, length(ids), context)[order(relation$order)]
  c(relation, list(diagonal = diagonal, size = mean(diagonal)))
}

# The diagonal of the inverse of B'B. It is the error variances of effects that no record informs,
# which the sparse solver finds without the rest of the inverse.
root_diagonal <- function(root, levels, context) {
  none <- list(observation = integer(), level = integer(), column = integer(), value = numeric())
  one <- list(observation = 0L, level = 0L, column = 0L, value = 1)
  model <- list(observations = 1L, fixed = c(none, columns = 1L, levels = 0L), terms = list(
    c(none, list(columns = 1L, levels = levels, block = 0L, root = root)),
    c(one, list(columns = 1L, levels = 1L, block = 0L))
  ))
  context <- derive_context(context, backend = instruction_set(context$call), progress = FALSE)
  with_engine_errors(call = context$call, {
    solvers <- cpp_plan_solvers(model, 0, 0)
    on.exit(lapply(solvers, cpp_close_solver))
    cpp_start_solver(solvers$equations, list(), engine_job(context))
    cpp_solver_evaluate(solvers$equations, rep(list(list(covariance = diag(1))), 2))
    c(cpp_solver_level_errors(solvers$equations, 1, function(count) NULL))
  })
}

user_relation <- function(given, name) {
  absent <- paste("not in", name)
  if (is.matrix(given)) {
    return(matrix_relation(given, name, absent))
  }
  new_relation("inverse", given$ids, name, absent,
    root = given$root, order = given$order, size = given$size, diagonal = given$diagonal
  )
}
