# The matrices that a formula names in related(line, K).

# Each is checked, and listed by its relation_name(): a dense matrix, or a list with the `ids` and
# the triangular `root` of a sparse inverse, for the IDs in its `order`.
formula_matrices <- function(parsed, context) {
  matrices <- list()
  for (own in parsed) {
    parts <- unlist(unname(lapply(own$random, `[[`, "parts")), recursive = FALSE)
    for (part in Filter(function(part) part$kind == "related", parts)) {
      name <- relation_name(part)
      matrices[[name]] <- matrices[[name]] %||% user_matrix(part, environment(own$fixed), context)
    }
  }
  matrices
}

user_matrix <- function(part, env, context) {
  call <- context$call
  arg <- label_of(part$matrix)
  x <- with_formula_errors(eval(part$matrix, env), call)
  is_inverse <- part$inverse %||% isTRUE(attr(x, "inverse"))
  check_flag(is_inverse, "inverse", call)
  if (is_inverse) {
    return(inverse_root(x, arg, call))
  }
  if (inherits(x, "sparseMatrix")) {
    # Unrelated families, or any other small blocks, keep the inverse sparse.
    if (nrow(x) > most_densified_rows) {
      return(inverse_root(sparse_inverse(x, arg, call), arg, call))
    }
    x <- Matrix::as.matrix(x)
  }
  usable_relationship(x, arg, context)
}

most_densified_rows <- 2000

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
inverse_root <- function(x, arg, call) {
  if (!inherits(x, "Matrix")) x <- as_square_matrix(x, arg, call)
  ids <- relationship_ids(x, arg, call)
  factor <- sparse_factor(x, arg, call)
  cells <- Matrix::mat2triplet(methods::as(factor, "sparseMatrix"))
  list(
    ids = ids, order = rev(factor@perm + 1L), size = 1 / mean(Matrix::diag(x)),
    root = list(row = length(ids) - cells$j, column = length(ids) - cells$i, value = cells$x)
  )
}

user_relation <- function(given, name) {
  absent <- paste("not in", name)
  if (is.matrix(given)) {
    return(matrix_relation(given, name, absent))
  }
  new_relation("inverse", given$ids, name, absent,
    root = given$root, order = given$order, size = given$size
  )
}
