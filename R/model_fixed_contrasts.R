# The columns of one term of the model matrix, as cells. Each variable has columns of its own: a
# factor's contrasts or indicators, or a covariate itself. The term has every product of one column
# from each variable, and the first variable's change fastest (Chambers and Hastie 1992, ch. 2).

sparse_contrasts <- c("contr.treatment", "contr.SAS", "contr.sum")

has_sparse_code <- function(x) {
  if (!is.factor(x)) {
    return(typeof(x) %in% c("double", "integer"))
  }
  nlevels(x) <= most_dense_levels || rlang::is_string(attr(x, "contrasts"), sparse_contrasts)
}

# Term `k` of `terms`: the `codes` of its `variables`, and the numbers and `names` of its `columns`.
# Nested factors can have billions of columns, so a large term keeps only those that have records.
sparse_term <- function(terms, k, variables, call) {
  coded <- attr(terms, "factors")[, k, drop = FALSE]
  used <- coded > 0
  codes <- with_formula_errors(
    Map(variable_code, variables, rownames(coded)[used], coded[used] == 1), call
  )
  widths <- vapply(codes, function(code) length(code$names), 0)
  columns <- if (prod(widths) <= most_dense_columns) {
    seq_len(prod(widths))
  } else {
    sort(unique(product_cells(codes, variables)$column))
  }
  names <- Map(function(code, stride) {
    code$names[((columns - 1) %/% stride) %% length(code$names) + 1]
  }, unname(codes), cumprod(widths) / widths)
  list(codes = codes, columns = columns, names = do.call(paste, c(names, sep = ":")))
}

# The `names` of a variable's columns and, for a factor, their `cells` with a row for each level.
variable_code <- function(x, name, has_contrasts) {
  if (!is.factor(x)) {
    return(list(names = paste0(name, if (NCOL(x) > 1) colnames(x) %||% seq_len(ncol(x)))))
  }
  code <- if (has_contrasts) contrast_cells(x) else indicator_cells(x, seq_len(nlevels(x)))
  list(names = paste0(name, code$names), cells = sort_cells(code$cells))
}

indicator_cells <- function(x, levels) {
  list(
    names = levels(x)[levels],
    cells = list(row = levels, column = seq_along(levels), value = rep(1, length(levels)))
  )
}

# stats::contrasts() makes a dense matrix, which a factor of many levels has no room for.
contrast_cells <- function(x) {
  if (nlevels(x) <= most_dense_levels) {
    matrix <- as.matrix(stats::contrasts(x))
    return(list(names = colnames(matrix) %||% seq_len(ncol(matrix)), cells = dense_cells(matrix)))
  }
  columns <- seq_len(nlevels(x) - 1)
  code <- indicator_cells(x, columns + (attr(x, "contrasts") == "contr.treatment"))
  if (attr(x, "contrasts") == "contr.sum") {
    last <- list(row = rep(nlevels(x), max(columns)), column = columns, value = -code$cells$value)
    code <- list(names = columns, cells = bind_cells(list(code$cells, last)))
  }
  code
}

# The cells of a term whose variables have these `codes`, for the rows of `frame`. A row with a
# missing value has a cell whose column or value is NA.
product_cells <- function(codes, frame) {
  rows <- NROW(frame[[names(codes)[[1]]]])
  cells <- list(row = seq_len(rows), column = rep(1, rows), value = rep(1, rows))
  stride <- 1
  for (name in names(codes)) {
    x <- frame[[name]]
    own <- codes[[name]]$cells %||% sort_cells(dense_cells(matrix(as.numeric(x), rows)))
    key <- if (is.factor(x)) as.integer(x)[cells$row] else cells$row
    counts <- tabulate(own$row, if (is.factor(x)) nlevels(x) else rows)
    times <- replace(counts[key], is.na(key), 1L)
    check_host_memory(100 * sum(as.numeric(times)), "Fit fewer fixed effects.", NULL)
    left <- rep(seq_along(key), times)
    right <- (cumsum(counts) - counts)[key[left]] + sequence(times)
    cells <- list(
      row = cells$row[left], column = cells$column[left] + (own$column[right] - 1) * stride,
      value = cells$value[left] * own$value[right]
    )
    stride <- stride * length(codes[[name]]$names)
  }
  cells
}
