# The fixed effects in the form that both estimators take: an `absorbed` factor, which is the
# intercept or a factor of many levels; the `sparse` columns of any other large terms; and a `basis`
# for the rest that is orthonormal under the weights and orthogonal to those. The result also has:
#   coding      from fixed_coding(), with the `names` of all the effects
#   position    in those names, of the effects that are not aliased: those of the basis, the
#               absorbed levels, and then the other sparse columns
#   to_effects  turns coefficients of the basis into changes of those effects
#   estimate    of those effects, by least squares
#   scale       for each of them, what its column has been divided by
#   null        the cells of a basis of the changes in all the effects that change no record's fit
#   residual, variance
#               what least squares leaves of each record, and its mean square
# `covariates` are named columns that follow those of the formula. `sparse` is from
# factor_columns(), or is NULL if no term but the absorbed one has over `most_dense` columns.
fixed_design <- function(records, weight, covariates, call, most_dense = most_dense_levels) {
  frame <- as_model_factors(records$frame)
  coding <- fixed_coding(frame, colnames(covariates), most_dense, call)
  columns <- model_columns(coding, frame, covariates, call)
  absorbed <- columns$absorbed
  parts <- if (length(coding$sparse) > 0) {
    without_aliased(columns, coding, weight, call)
  } else {
    decompose_dense(columns$dense, coding$dense$at, absorbed, NULL, weight)
  }
  if (is.null(parts)) {
    # Rounding has left the rank in doubt, which the dense decomposition settles.
    return(fixed_design(records, weight, covariates, call, Inf))
  }
  design <- orthonormal_basis(parts, weight)
  response <- remove_sparse(cbind(records$response), absorbed, parts$sparse, weight)
  coefficients <- crossprod(design$basis, weight * response$centred)
  residual <- c(response$centred - design$basis %*% coefficients)
  dense <- length(coefficients)
  c(design, list(
    absorbed = absorbed, sparse = parts$sparse, coding = coding, null = parts$null,
    estimate = c(design$to_effects %*% coefficients) + c(numeric(dense), response$means),
    scale = c(rep(1, dense), parts$sparse$scale %||% rep(1, nlevels(absorbed))),
    residual = residual,
    variance = remaining_variance(records, residual, weight, length(design$position), call)
  ))
}

# As in lm(), a column is aliased if those before it leave less than this fraction of its norm.
aliasing_tolerance <- 1e-7

# The `qr` of what the absorbed factor and the `sparse` columns leave of the `dense` ones, which are
# the effects `at`. The `means` are their regressions on the effects `removed`.
decompose_dense <- function(dense, at, absorbed, sparse, weight) {
  left <- remove_sparse(dense, absorbed, sparse, weight)
  root <- sqrt(weight)
  if (!is.null(sparse)) {
    left$centred[, weighted_norms(left$centred, weight) <= aliasing_tolerance * left$norm] <- 0
  }
  parts <- list(
    qr = qr(left$centred * root, aliasing_tolerance), means = left$means, norm = left$norm, at = at,
    removed = left$removed, sparse = sparse
  )
  levels <- if (!is.null(absorbed)) sqrt(c(sum_within(weight, absorbed)))
  c(parts, list(null = dense_null_cells(parts, sparse$norms[left$removed] %||% levels)))
}

orthonormal_basis <- function(parts, weight) {
  qr <- parts$qr
  inside <- seq_len(qr$rank)
  kept <- qr$pivot[inside]
  # With a positive diagonal the basis is unique, so a seed means the same under any LAPACK.
  triangle <- qr$qr[inside, inside, drop = FALSE]
  signs <- sign(diag(triangle))
  to_columns <- if (qr$rank > 0) backsolve(triangle, diag(signs, qr$rank)) else triangle
  list(
    basis = qr.qy(qr, diag(signs, length(weight), qr$rank)) / sqrt(weight),
    to_effects = unname(rbind(to_columns, -parts$means[, kept, drop = FALSE] %*% to_columns)),
    position = c(parts$at[kept], parts$removed)
  )
}

# A null vector for each dense column that follows from the others, with zeros where rounding alone
# gave it a value. `norm` is that of each column that was removed.
dense_null_cells <- function(parts, norm) {
  qr <- parts$qr
  inside <- seq_len(qr$rank)
  outside <- setdiff(seq_along(qr$pivot), inside)
  null <- matrix(0, length(qr$pivot), length(outside))
  null[cbind(qr$pivot[outside], seq_along(outside))] <- 1
  if (qr$rank > 0 && length(outside) > 0) {
    null[qr$pivot[inside], ] <- -backsolve(qr$qr, qr$qr[inside, outside, drop = FALSE], qr$rank)
  }
  least <- 1e-9 * colSums(abs(null) * parts$norm)
  null[abs(null) * parts$norm < rep(least, each = nrow(null))] <- 0
  removed <- -parts$means %*% null
  has_cancelled <- abs(removed) < 1e-11 * abs(parts$means) %*% abs(null)
  removed[has_cancelled | c(abs(removed)) * norm < rep(least, each = nrow(removed))] <- 0
  cells <- dense_cells(rbind(removed, null))
  replace(cells, "row", list(c(parts$removed, parts$at)[cells$row]))
}

# As centre_within(), but for the regression on any `sparse` columns too. `norm` is that of what the
# absorbed factor alone leaves, and the rows of `means` are the effects `removed`.
remove_sparse <- function(columns, absorbed, sparse, weight) {
  left <- centre_within(columns, absorbed, weight)
  left$norm <- weighted_norms(left$centred, weight)
  left$removed <- union(seq_len(nlevels(absorbed)), sparse$at)
  if (!is.null(sparse)) {
    fit <- cpp_regress_on_columns(sparse$engine, weight, left$centred)
    others <- matrix(0, length(left$removed) - nlevels(absorbed), ncol(columns))
    left$means <- unname(rbind(left$means, others))
    rows <- match(sparse$at, left$removed)
    left$means[rows, ] <- left$means[rows, ] + fit$coefficients / sparse$scale
    left$centred <- fit$residuals
  }
  left
}

# LAPACK's norm cannot overflow, as a sum of squares could.
weighted_norms <- function(columns, weight) {
  root <- sqrt(weight)
  vapply(seq_len(ncol(columns)), function(k) norm(columns[, k, drop = FALSE] * root, "F"), 0)
}

# Settles the order of levels and their contrasts, which would otherwise follow the locale and the
# options of whichever R later uses the fit.
with_fixed_coding <- function(frame) {
  for (k in seq_along(frame)[-1]) {
    x <- frame[[k]]
    if (is.character(x)) x <- text_factor(x)
    if (is.logical(x) && is.null(dim(x))) x <- factor(x)
    if (is.factor(x) && is.null(attr(x, "contrasts"))) {
      attr(x, "contrasts") <- getOption("contrasts")[[1 + is.ordered(x)]]
    }
    frame[[k]] <- x
  }
  frame
}

# Factors keep only the levels that occur.
as_model_factors <- function(frame) {
  for (k in seq_along(frame)[-1]) {
    x <- frame[[k]]
    if (is.factor(x) && length(present_levels(x)) < nlevels(x)) {
      contrasts <- attr(x, "contrasts")
      if (!is.character(contrasts)) {
        warn_cubreed("formula", "The contrasts set on {.field {names(frame)[[k]]}} are not used,
                                 since one of its levels has no records in the fit.")
        contrasts <- "contr.treatment"
      }
      x <- structure(without_unused_levels(x), contrasts = contrasts)
    }
    if (nlevels(x) == 1) {
      # model.matrix() has no contrasts for one level. This column is aliased with an intercept.
      attr(x, "contrasts") <- matrix(1, dimnames = list(levels(x), levels(x)))
    }
    frame[[k]] <- x
  }
  frame
}

# The weighted `means` of the columns in each level of `absorbed`, and the columns less those.
centre_within <- function(columns, absorbed, weight) {
  if (is.null(absorbed)) {
    return(list(means = columns[0, , drop = FALSE], centred = columns))
  }
  level <- as.integer(absorbed)
  means <- sum_within(columns * weight, level) / c(sum_within(weight, level))
  centred <- columns - means[level, , drop = FALSE]
  # What rounding leaves of a column that is constant in each level would pass for a covariate.
  centred[, colSums(abs(centred)) <= 1e-11 * colSums(abs(columns))] <- 0
  list(means = means, centred = centred)
}

remaining_variance <- function(records, residual, weight, rank, call) {
  response <- records$response
  if (all(response == response[[1]])) {
    abort_cubreed("records", c(
      "The trait {.field {records$trait}} is constant: every record in the fit is {response[[1]]}.",
      i = "Check that this is the right column, and which records were left out."
    ), call = call)
  }
  if (rank >= length(response) || sum(abs(residual)) <= 1e-11 * sum(abs(response))) {
    abort_cubreed("records", c(
      "The fixed effects explain all of {.field {records$trait}}, and leave no variance.",
      x = "They take {counted(rank, 'degree')} of freedom, for
           {counted(length(response), 'record')}.",
      i = "Remove a term, or fit one with many levels as random: {.code (1 | term)}."
    ), call = call)
  }
  sum(weight * residual^2) / (length(response) - rank)
}
