# The fixed effects in the form that both estimators take: an `absorbed` factor, which is the
# intercept or a factor of many levels, and a `basis` for the other columns that is orthonormal
# under the weights and orthogonal to that factor. The result also has:
#   names       of all the effects, in the order of the model matrix
#   assign      the label of each one's term
#   position    in `names`, of the columns that are not aliased and then of the absorbed levels
#   to_effects  turns coefficients of the basis into changes of those effects
#   estimate    of those effects, by least squares
#   residual, variance
#               what least squares leaves of each record, and its mean square
#   null        the cells of a basis of the changes in all the effects that change no record's fit
#   coding      what model_cells() needs to code other rows
# `covariates` are named columns that follow those of the formula.
fixed_design <- function(records, weight, covariates, call) {
  frame <- as_model_factors(records$frame)
  split <- split_fixed_terms(frame, call)
  split$columns <- cbind(split$columns, covariates)
  absorbed <- split$absorbed
  columns <- centre_within(split$columns, absorbed, weight)
  response <- centre_within(cbind(records$response), absorbed, weight)
  root <- sqrt(weight)
  qr <- qr(columns$centred * root)
  inside <- seq_len(qr$rank)
  kept <- qr$pivot[inside]
  # With a positive diagonal the basis is unique, so a seed means the same under any LAPACK.
  triangle <- qr$qr[inside, inside, drop = FALSE]
  signs <- sign(diag(triangle))
  basis <- qr.qy(qr, diag(signs, length(weight), qr$rank)) / root
  to_columns <- if (qr$rank > 0) backsolve(triangle, diag(signs, qr$rank)) else triangle
  to_effects <- rbind(to_columns, -columns$means[, kept, drop = FALSE] %*% to_columns)
  coefficients <- crossprod(basis, weight * response$centred)
  residual <- c(response$centred - basis %*% coefficients)
  list(
    absorbed = absorbed, basis = basis, names = c(levels(absorbed), colnames(split$columns)),
    position = c(nlevels(absorbed) + kept, seq_len(nlevels(absorbed))), to_effects = to_effects,
    estimate = c(to_effects %*% coefficients) + c(numeric(qr$rank), response$means),
    residual = residual, assign = c(split$assign, colnames(covariates)),
    null = null_cells(qr, columns, absorbed, weight),
    coding = list(
      terms = split$terms, frame = frame[0, -1, drop = FALSE], levels = nlevels(absorbed),
      absorbed = frame[match(seq_len(nlevels(absorbed)), as.integer(absorbed)),
        split$absorbed_variables, drop = FALSE]
    ),
    variance = remaining_variance(records, residual, weight, qr$rank + nlevels(absorbed), call)
  )
}

aliasing_tolerance <- 1e-7

null_cells <- function(qr, columns, absorbed, weight) {
  inside <- seq_len(qr$rank)
  outside <- setdiff(seq_along(qr$pivot), inside)
  null <- matrix(0, length(qr$pivot), length(outside))
  null[cbind(qr$pivot[outside], seq_along(outside))] <- 1
  if (qr$rank > 0 && length(outside) > 0) {
    null[qr$pivot[inside], ] <- -backsolve(qr$qr, qr$qr[inside, outside, drop = FALSE], qr$rank)
  }
  size <- abs(null) * sqrt(colSums(weight * columns$centred^2))
  null[size < 1e-9 * rep(colSums(size), each = nrow(size))] <- 0
  levels <- -columns$means %*% null
  levels[abs(levels) < 1e-11 * abs(columns$means) %*% abs(null)] <- 0
  dense_cells(rbind(levels, null))
}

# The cells of the model matrix of the rows `new`. A level that was never seen gives a cell whose
# column or value is NA.
model_cells <- function(coding, new, covariates, call) {
  columns <- with_formula_errors(dense_columns(coding$terms, new), call)
  level <- if (coding$levels > 0) match_levels(new, coding$absorbed)
  bind_cells(list(level_cells(level), dense_cells(cbind(columns, covariates))), c(0, coding$levels))
}

dense_columns <- function(terms, frame) {
  terms <- stats::delete.response(terms)
  attr(frame, "terms") <- terms
  columns <- stats::model.matrix(terms, frame)
  columns[, attr(columns, "assign") > 0, drop = FALSE]
}

# For each row of `new`, the first row of `known` that has the same levels of all its factors.
match_levels <- function(new, known) {
  if (length(known) == 0) {
    return(rep(1L, nrow(new)))
  }
  codes <- lapply(names(known), function(x) c(as.integer(new[[x]]), as.integer(known[[x]])))
  key <- data.table::frankv(codes, ties.method = "dense")
  match(key[seq_len(nrow(new))], key[nrow(new) + seq_len(nrow(known))])
}

# Settles the order of levels and their contrasts, which would otherwise follow the locale and the
# options of whichever R later uses the fit.
with_fixed_coding <- function(frame) {
  for (k in seq_along(frame)[-1]) {
    x <- frame[[k]]
    if (is.character(x) || (is.logical(x) && is.null(dim(x)))) x <- factor(x)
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
    if (is.factor(x) && !all(levels(x) %in% x)) {
      contrasts <- attr(x, "contrasts")
      if (!is.character(contrasts)) {
        warn_cubreed("formula", "The contrasts set on {.field {names(frame)[[k]]}} are not used,
                                 since one of its levels has no records in the fit.")
        contrasts <- "contr.treatment"
      }
      x <- structure(factor(x), contrasts = contrasts)
    }
    if (nlevels(x) == 1) {
      # model.matrix() has no contrasts for one level. This column is aliased with an intercept.
      attr(x, "contrasts") <- matrix(1, dimnames = list(levels(x), levels(x)))
    }
    frame[[k]] <- x
  }
  frame
}

most_dense_levels <- 100
most_dense_cells <- 2^28
most_dense_columns <- 5000

split_fixed_terms <- function(frame, call) {
  terms <- attr(frame, "terms")
  many <- absorbable_term(frame)
  absorbed <- many$factor
  if (!is.null(absorbed)) {
    terms <- without_term(terms, many$label)
  } else if (attr(terms, "intercept") == 1) {
    absorbed <- factor(rep("(Intercept)", nrow(frame)))
  }
  check_dense_size(terms, frame, call)
  columns <- with_formula_errors(stats::model.matrix(terms, frame), call)
  list(
    absorbed = absorbed, columns = columns[, attr(columns, "assign") > 0, drop = FALSE],
    terms = terms, absorbed_variables = many$variables,
    assign = c(
      rep(many$label %||% "(Intercept)", nlevels(absorbed)), labels(terms)[attr(columns, "assign")]
    )
  )
}

# The other terms, with an intercept.
# Parsing the labels again, as drop.terms() does, would lose the L of 2L.
without_term <- function(terms, label) {
  variables <- as.list(attr(terms, "variables"))[-1]
  join <- function(operator) function(a, b) rlang::call2(operator, a, b)
  others <- lapply(setdiff(labels(terms), label), function(other) {
    Reduce(join(":"), variables[attr(terms, "factors")[, other] > 0])
  })
  stats::terms(stats::as.formula(rlang::call2("~", Reduce(join("+"), others, 1))))
}

# The variables of each term, as lists of the frame's columns.
term_variables <- function(terms, frame) {
  names <- vapply(as.list(attr(terms, "variables"))[-1], label_of, "")
  all_names <- vapply(as.list(attr(attr(frame, "terms"), "variables"))[-1], label_of, "")
  columns <- as.list(frame)[match(names, all_names)]
  lapply(rlang::set_names(labels(terms)), function(x) columns[attr(terms, "factors")[, x] > 0])
}

# The term of factors alone, none of them in another term, that has the most levels, if it has many.
absorbable_term <- function(frame) {
  variables <- term_variables(attr(frame, "terms"), frame)
  used <- unlist(lapply(variables, names))
  is_apart <- function(x) all(vapply(x, is.factor, TRUE)) && sum(used %in% names(x)) == length(x)
  factors <- lapply(Filter(is_apart, variables), function(x) {
    named <- function(v, name) structure(v, levels = paste0(name, levels(v)))
    combine_levels(Map(named, x, names(x)))
  })
  sizes <- vapply(factors, nlevels, 0)
  if (any(sizes > most_dense_levels)) {
    label <- names(which.max(sizes))
    list(label = label, factor = factors[[label]], variables = names(variables[[label]]))
  }
}

check_dense_size <- function(terms, frame, call) {
  width <- function(x) if (is.factor(x)) nlevels(x) else NCOL(x)
  widths <- vapply(term_variables(terms, frame), function(x) prod(vapply(x, width, 0)), 0)
  most <- min(most_dense_columns, most_dense_cells %/% nrow(frame))
  if (sum(widths) > most) {
    abort_cubreed("memory", c(
      "The fixed effects take {counted(sum(widths), 'column')}, and the limit for
       {counted(nrow(frame), 'record')} is {big_number(most)}.",
      i = "The largest term is {.field {names(which.max(widths))}}. Fit it as a random term, or, if
           it is meant to be a number, convert it."
    ), call = call)
  }
  check_host_memory(8 * 8 * sum(widths) * nrow(frame), "Fit fewer fixed effects.", call)
}

# The weighted `means` of the columns in each level of `absorbed`, and the columns less those.
centre_within <- function(columns, absorbed, weight) {
  if (is.null(absorbed)) {
    return(list(means = columns[0, , drop = FALSE], centred = columns))
  }
  level <- as.integer(absorbed)
  means <- rowsum(columns * weight, level) / c(rowsum(weight, level))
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
      i = "Check that this is the right column, and which records have genotypes."
    ), call = call)
  }
  if (rank >= length(response) || sum(abs(residual)) <= 1e-11 * sum(abs(response))) {
    abort_cubreed("records", c(
      "The fixed effects explain all of {.field {records$trait}}, and leave nothing for markers.",
      x = "They take {counted(rank, 'degree')} of freedom, for
           {counted(length(response), 'record')}.",
      i = "Remove a term, or fit one with many levels as random: {.code (1 | term)}."
    ), call = call)
  }
  sum(weight * residual^2) / (length(response) - rank)
}
