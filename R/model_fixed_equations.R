# The fixed effects of one trait as the mixed-model solvers take them (src/core/reml/model.h): a
# sparse X of full rank, and the map between its coefficients and the user's effects.
#
# X has the basis of fixed_design(), scaled so that its cells are of order 1, and then the user's
# other columns that are not aliased, each over its `scale`. Hence
#   effects[position] = to_effects %*% the basis's coefficients + c(0, the others / scale).

# `weight` has a mean of 1, and `covariates` are as in fixed_design(). The result also has:
#   design            the cells of X, from zero and sorted by record
#   names, assign     of the user's effects, and the label of each one's term
#   estimate          of those effects by least squares, which is NA where they are aliased
#   residual, variance
#                     what least squares leaves of each record, and its mean square
#   log_determinant   added to log det X'V^-1 X, gives that of the model matrix's columns
fixed_equations <- function(records, weight, covariates = NULL, call = caller_env()) {
  design <- fixed_design(records, weight, covariates, call)
  size <- sqrt(length(weight))
  dense <- seq_len(ncol(design$basis))
  scale <- rep(1, nlevels(design$absorbed))
  to_effects <- unname(design$to_effects) * size
  cells <- bind_cells(list(dense_cells(design$basis * size), level_cells(design$absorbed)),
    c(0L, length(dense))
  )
  sorted <- order(cells$row, method = "radix")
  c(design[c("names", "assign", "residual", "variance", "position", "coding", "null")], list(
    design = list(
      columns = 1L, levels = length(design$position), observation = cells$row[sorted] - 1L,
      column = integer(length(sorted)), level = cells$column[sorted] - 1L,
      value = cells$value[sorted]
    ),
    estimate = unname(design$estimate)[match(seq_along(design$names), design$position)],
    to_effects = to_effects, scale = scale,
    log_determinant = 2 * (sum(log(scale)) - sum(log(abs(to_effects[cbind(dense, dense)]))))
  ))
}

# What each coefficient of X adds to its own effect, besides what `to_effects` says.
own_multipliers <- function(equations) {
  c(numeric(ncol(equations$to_effects)), 1 / equations$scale)
}

# The changes in the user's effects, a row for each, from a matrix of coefficients of X.
user_effects <- function(equations, coefficients) {
  coefficients <- as.matrix(coefficients)
  dense <- coefficients[seq_len(ncol(equations$to_effects)), , drop = FALSE]
  effects <- matrix(NA_real_, length(equations$names), ncol(coefficients))
  effects[equations$position, ] <-
    equations$to_effects %*% dense + own_multipliers(equations) * coefficients
  effects
}

# Linear functions of the user's effects, a column for each, as functions of X's coefficients.
engine_contrasts <- function(equations, contrasts) {
  contrasts <- unname(as.matrix(contrasts))[equations$position, , drop = FALSE]
  result <- own_multipliers(equations) * contrasts
  result[seq_len(ncol(equations$to_effects)), ] <- crossprod(equations$to_effects, contrasts)
  result
}

# The sampling variances of the user's effects. `diagonal` is that of the covariance matrix of X's
# coefficients, and `covariances(k)` multiplies that matrix by k.
user_variances <- function(equations, diagonal, covariances) {
  own <- own_multipliers(equations)
  variance <- own^2 * diagonal
  map <- equations$to_effects
  if (ncol(map) > 0) {
    with_basis <- covariances(diag(1, nrow(map), ncol(map)))
    among_basis <- with_basis[seq_len(ncol(map)), , drop = FALSE]
    variance <- variance + rowSums(map * (2 * own * with_basis + map %*% among_basis))
  }
  variance[match(seq_along(equations$names), equations$position)]
}

# The model matrix of the model frame `new`, transposed, as `contrasts`, and whether the records
# determine each of its rows. `covariates` are those of the new rows.
fixed_rows <- function(equations, records, new, covariates = NULL, call = caller_env()) {
  coding <- equations$coding
  new <- with_levels_of(new, coding$frame, call)
  cells <- model_cells(coding, new, covariates, call)
  is_known <- !is.na(cells$column) & !is.na(cells$value)
  contrasts <- matrix(0, length(equations$names), nrow(new))
  contrasts[cbind(cells$column, cells$row)[is_known, , drop = FALSE]] <- cells$value[is_known]
  is_seen <- !seq_len(nrow(new)) %in% cells$row[!is_known]
  list(contrasts = contrasts, estimable = is_seen & is_determined(equations$null, contrasts))
}

# Whether each column of `contrasts` is orthogonal to the `null` vectors, but for rounding.
is_determined <- function(null, contrasts) {
  used <- (rowSums(contrasts != 0) > 0)[null$row]
  products <- null$value[used] * contrasts[null$row[used], , drop = FALSE]
  vector <- null$column[used]
  colSums(abs(rowsum(products, vector)) > aliasing_tolerance * rowsum(abs(products), vector)) == 0
}

# An orthonormal basis of the changes in the user's effects that change no record's fit.
null_space <- function(equations) {
  nullity <- length(equations$names) - length(equations$position)
  check_host_memory(4 * 8 * length(equations$names) * nullity, "Fit fewer fixed effects.")
  vectors <- matrix(0, length(equations$names), nullity)
  vectors[cbind(equations$null$row, equations$null$column)] <- equations$null$value
  if (nullity == 0) vectors else qr.Q(qr(vectors, LAPACK = TRUE))
}
