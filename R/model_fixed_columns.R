# Codes the fixed terms of a formula as the columns of a model matrix, in three parts:
#   absorbed  the intercept or, in its place, the largest factor that stands apart from other terms
#   sparse    other terms with factors, of whose columns a record has only a few
#   dense     the rest, from model.matrix()
# The absorbed levels come first. The other columns have the names and order that model.matrix()
# gives them, whichever part they are in.

most_dense_levels <- 100
most_dense_cells <- 2^28
most_dense_columns <- 5000
few_columns <- 10

# All that is needed to code the rows of `frame`, or others like them. No term is sparse unless one
# has more than `most_dense` columns. `covariates` are the names of further columns. The result has:
#   names, assign  of the columns, and the label of each one's term
#   variables      the names of the variables in each term, the absorbed one included
#   frame          the variables, with no rows
#   absorbed       a row of the absorbed factor's variables for each of its levels
#   sparse         a sparse_term() for each such term, with the number of columns `before` it
#   dense          the `terms` of that part, and the columns that they and the covariates are `at`
fixed_coding <- function(frame, covariates, most_dense, call) {
  absorbed <- absorbed_term(frame)
  terms <- with_explicit_coding(absorbed$others, frame)
  variables <- term_variables(terms, frame)
  is_sparse <- choose_sparse_terms(variables, most_dense)
  check_dense_size(vapply(variables[!is_sparse], term_width, 0), nrow(frame), call)
  sparse <- lapply(which(is_sparse), function(k) sparse_term(terms, k, variables[[k]], call))
  dense <- select_terms(terms, !is_sparse)
  first_row <- dense_columns(dense, frame[1, , drop = FALSE], call)
  names <- vector("list", length(variables))
  names[is_sparse] <- lapply(sparse, `[[`, "names")
  names[!is_sparse] <- split(as.character(colnames(first_row)), attr(first_row, "term"))
  levels <- length(absorbed$names)
  term <- rep(seq_along(names), lengths(names))
  before <- levels + cumsum(lengths(names)) - lengths(names)
  list(
    names = c(absorbed$names, unlist(names), covariates),
    assign = c(rep(absorbed$label, levels), labels(terms)[term], covariates),
    variables = c(lapply(variables, base::names), absorbed$variables),
    frame = frame[0, -1, drop = FALSE], absorbed = absorbed$levels,
    sparse = Map(function(x, n) c(x[c("codes", "columns")], before = n), sparse, before[is_sparse]),
    dense = list(terms = dense, at = levels + which(c(!is_sparse[term], nzchar(covariates))))
  )
}

# The three parts for the rows of `frame`: the `absorbed` factor or NULL, the cells of the `sparse`
# part, and the `dense` matrix. A level or a column that the coding lacks gives NA.
model_columns <- function(coding, frame, covariates, call) {
  levels <- nrow(coding$absorbed)
  cells <- lapply(coding$sparse, function(term) {
    cells <- product_cells(term$codes, frame)
    replace(cells, "column", list(match(cells$column, term$columns)))
  })
  list(
    absorbed = if (levels > 0) {
      level <- match_levels(frame, coding$absorbed)
      structure(level, levels = coding$names[seq_len(levels)], class = "factor")
    },
    sparse = bind_cells(cells, lapply(coding$sparse, `[[`, "before")),
    dense = cbind(dense_columns(coding$dense$terms, frame, call), covariates)
  )
}

# The cells of all three parts.
model_cells <- function(coding, frame, covariates, call) {
  columns <- model_columns(coding, frame, covariates, call)
  dense <- dense_cells(columns$dense)
  dense$column <- coding$dense$at[dense$column]
  bind_cells(list(level_cells(columns$absorbed), columns$sparse, dense))
}

# The `label` of the absorbed term, its `variables`, their `levels` and the `names` of those, and
# the terms of the `others`.
absorbed_term <- function(frame) {
  terms <- attr(frame, "terms")
  many <- absorbable_term(frame)
  if (is.null(many)) {
    count <- attr(terms, "intercept")
    return(list(
      label = "(Intercept)", variables = rep(list("(Intercept)" = character()), count),
      levels = frame[seq_len(count), 0], names = rep("(Intercept)", count), others = terms
    ))
  }
  first <- first_positions(many$factor)
  list(
    label = many$label, variables = rlang::set_names(list(many$variables), many$label),
    levels = frame[first, many$variables, drop = FALSE], names = levels(many$factor),
    others = without_term(terms, many$label)
  )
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

# The other terms, with an intercept.
# Parsing the labels again, as drop.terms() does, would lose the L of 2L.
without_term <- function(terms, label) {
  variables <- as.list(attr(terms, "variables"))[-1]
  join <- function(operator) function(a, b) rlang::call2(operator, a, b)
  others <- lapply(setdiff(labels(terms), label), function(other) {
    Reduce(join(":"), variables[attr(terms, "factors")[, other] > 0])
  })
  formula <- rlang::call2("~", Reduce(join("+"), others, 1))
  stats::terms(stats::as.formula(formula, env = globalenv()))
}

# The frame's column for each variable of `terms`.
frame_variables <- function(terms, frame) {
  names <- vapply(as.list(attr(terms, "variables"))[-1], label_of, "")
  all_names <- vapply(as.list(attr(attr(frame, "terms"), "variables"))[-1], label_of, "")
  as.list(frame)[match(names, all_names)]
}

# The variables of each term, as lists of the frame's columns.
term_variables <- function(terms, frame) {
  columns <- frame_variables(terms, frame)
  lapply(rlang::set_names(labels(terms)), function(x) columns[attr(terms, "factors")[, x] > 0])
}

# With no intercept, model.matrix() gives the first factor a column for every level. Once that is
# written into the terms, each can be coded without the others.
with_explicit_coding <- function(terms, frame) {
  terms <- stats::delete.response(terms)
  if (attr(terms, "intercept") == 0 && length(labels(terms)) > 0) {
    has_levels <- vapply(frame_variables(terms, frame), nlevels, 0) > 1
    first <- utils::head(which(attr(terms, "factors") > 0 & has_levels), 1)
    attr(terms, "factors")[first] <- 2L
  }
  attr(terms, "intercept") <- 1L
  terms
}

# Unlike a subset of the terms, this keeps each factor's coding.
select_terms <- function(terms, keep) {
  if (all(keep)) {
    return(terms)
  }
  structure(terms,
    factors = attr(terms, "factors")[, keep, drop = FALSE], term.labels = labels(terms)[keep],
    order = attr(terms, "order")[keep]
  )
}

# The columns but for the intercept. Their `term` is a factor.
dense_columns <- function(terms, frame, call) {
  if (length(labels(terms)) == 0) {
    return(structure(matrix(0, nrow(frame), 0), term = factor()))
  }
  attr(frame, "terms") <- terms
  columns <- with_formula_errors(stats::model.matrix(terms, frame), call)
  term <- attr(columns, "assign")
  # Row names would become a string for each record wherever the matrix is copied.
  rownames(columns) <- NULL
  columns <- columns[, term > 0, drop = FALSE]
  structure(columns, term = factor(term[term > 0], seq_along(labels(terms))))
}

term_width <- function(variables) {
  prod(vapply(variables, function(x) if (is.factor(x)) nlevels(x) else NCOL(x), 0))
}

# The slopes within a few levels stay dense, where their covariate's mean costs no precision.
choose_sparse_terms <- function(variables, most_dense) {
  width <- vapply(variables, term_width, 0)
  factors <- vapply(variables, function(x) sum(vapply(x, is.factor, TRUE)), 0)
  can_be <- vapply(variables, function(x) all(vapply(x, has_sparse_code, TRUE)), TRUE)
  # Past 2^53, doubles could not number the columns.
  is_sparse <- can_be & factors > 0 & (factors == lengths(variables) | width > few_columns) &
    width < 2^53
  is_sparse & any(width[is_sparse] > most_dense)
}

check_dense_size <- function(widths, records, call) {
  most <- min(most_dense_columns, most_dense_cells %/% records)
  if (sum(widths) > most) {
    abort_cubreed("memory", c(
      "The fixed effects take {counted(sum(widths), 'dense column')}, and the limit for
       {counted(records, 'record')} is {big_number(most)}.",
      i = "The largest term is {.field {names(which.max(widths))}}. Fit it as a random term, or, if
           it is meant to be a number, convert it.",
      i = "Large factors need no dense columns if they have treatment contrasts, and if any slopes
           within them are on covariates that are near zero on average."
    ), call = call)
  }
  check_host_memory(8 * 8 * sum(widths) * records, "Fit fewer fixed effects.", call)
}

# For each row of `new`, the first row of `known` that has the same levels of all its factors.
match_levels <- function(new, known) {
  if (length(known) == 0) {
    return(rep(if (nrow(known) > 0) 1L else NA_integer_, nrow(new)))
  }
  codes <- lapply(names(known), function(x) c(as.integer(known[[x]]), as.integer(new[[x]])))
  key <- data.table::frankv(codes, ties.method = "dense")
  first <- first_positions(key)[key[nrow(known) + seq_len(nrow(new))]]
  replace(first, first > nrow(known), NA)
}
