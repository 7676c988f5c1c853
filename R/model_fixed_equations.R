# The fixed effects of one trait as the mixed-model solvers take them (src/core/reml/model.h): a
# sparse X of full rank, and the map between its coefficients and the user's effects.
#
# X has the basis of fixed_design(), scaled so that its cells are of order 1, and then the user's
# other columns that are not aliased, each scaled to a largest cell of 1. Hence
#   effects[position] = to_effects %*% the basis's coefficients + multiplier * all coefficients.

# A dense column has a cell for every record. Beyond so many records, that costs more than the few
# iterations that its being orthogonal saves, so even a factor of four levels is sparse.
many_records <- 5e5

# `weight` has a mean of 1, and `covariates` are as in fixed_design(). The result also has:
#   design            X, which has so many `levels`: its `dense` columns, and then the cells of its
#                     `sparse` ones
#   names, assign     of the user's effects, and the label of each one's term
#   estimate          of those effects by least squares, which is NA where they are aliased
#   residual, variance
#                     what least squares leaves of each record, and its mean square
#   log_determinant   added to log det X'V^-1 X, gives that of the model matrix's columns
fixed_equations <- function(records, weight, covariates = NULL, call = caller_env()) {
  most_dense <- if (length(weight) > many_records) 3 else few_columns
  design <- fixed_design(records, weight, covariates, call, most_dense)
  size <- sqrt(length(weight))
  dense <- seq_len(ncol(design$basis))
  to_effects <- design$to_effects * size
  c(design$coding[c("names", "assign")], design[c("residual", "variance")], list(
    design = list(
      levels = length(design$position), dense = design$basis * size,
      sparse = design$sparse$cells %||% level_cells(design$absorbed)
    ),
    estimate = design$estimate[match(seq_along(design$coding$names), design$position)],
    log_determinant = 2 * (sum(log(design$scale)) - sum(log(abs(to_effects[cbind(dense, dense)])))),
    position = design$position, to_effects = to_effects,
    multiplier = replace(1 / design$scale, dense, 0), coding = design$coding, null = design$null
  ))
}

# The changes in the user's effects, a row for each, from a matrix of coefficients of X.
user_effects <- function(equations, coefficients) {
  coefficients <- as.matrix(coefficients)
  dense <- coefficients[seq_len(ncol(equations$to_effects)), , drop = FALSE]
  effects <- matrix(NA_real_, length(equations$names), ncol(coefficients))
  effects[equations$position, ] <-
    equations$to_effects %*% dense + equations$multiplier * coefficients
  effects
}

# Linear functions of the user's effects, a column for each, as functions of X's coefficients.
engine_contrasts <- function(equations, contrasts) {
  contrasts <- unname(as.matrix(contrasts))[equations$position, , drop = FALSE]
  result <- equations$multiplier * contrasts
  result[seq_len(ncol(equations$to_effects)), ] <- crossprod(equations$to_effects, contrasts)
  result
}

# The sampling variances of the user's effects. `diagonal` is that of the covariance matrix of X's
# coefficients, and `covariances(k)` multiplies that matrix by k.
user_variances <- function(equations, diagonal, covariances) {
  own <- equations$multiplier
  variance <- own^2 * diagonal
  map <- equations$to_effects
  if (ncol(map) > 0) {
    with_basis <- covariances(diag(1, nrow(map), ncol(map)))
    among_basis <- with_basis[seq_len(ncol(map)), , drop = FALSE]
    variance <- variance + rowSums(map * (2 * own * with_basis + map %*% among_basis))
  }
  variance[match(seq_along(equations$names), equations$position)]
}

# Whether each column of `contrasts` is orthogonal to the `null` vectors, but for rounding. `assign`
# has the term of each effect. Polynomial contrasts have cells such as 1e-17 that stand for zero,
# whose rounding is that of the other cells of their term.
is_determined <- function(null, contrasts, assign = seq_len(nrow(contrasts))) {
  used <- (rowSums(contrasts != 0) > 0)[null$row]
  rows <- null$row[used]
  cells <- contrasts[rows, , drop = FALSE]
  term <- match(assign, unique(assign))
  of_term <- rowsum(abs(contrasts), term)[term[rows], , drop = FALSE]
  sizes <- abs(cells) + of_term * (cells != 0 & abs(cells) < 1e-14 * of_term)
  total <- function(x) rowsum(null$value[used] * x, null$column[used])
  colSums(abs(total(cells)) > aliasing_tolerance * total(sign(null$value[used]) * sizes)) == 0
}

# An orthonormal basis of the changes in the user's effects that change no record's fit.
null_space <- function(equations) {
  nullity <- length(equations$names) - length(equations$position)
  check_host_memory(4 * 8 * length(equations$names) * nullity, "Fit fewer fixed effects.")
  vectors <- cells_matrix(equations$null, length(equations$names), nullity)
  if (nullity == 0) vectors else qr.Q(qr(vectors, LAPACK = TRUE))
}
