# A sparse matrix as its cells: a list of each one's `row`, `column` and `value`.

# Cells that are NA are kept.
dense_cells <- function(x) {
  is_cell <- if (anyNA(x)) x != 0 | is.na(x) else x != 0
  if (all(is_cell)) {
    return(list(row = c(row(x)), column = c(col(x)), value = c(x, use.names = FALSE)))
  }
  at <- which(is_cell)
  list(row = (at - 1L) %% nrow(x) + 1L, column = (at - 1L) %/% nrow(x) + 1L, value = x[at])
}

# The indicators of a factor's levels.
level_cells <- function(level) {
  list(row = seq_along(level), column = as.integer(level), value = rep(1, length(level)))
}

# Joins matrices side by side. `before` is the number of columns to the left of each.
bind_cells <- function(parts, before = integer(length(parts))) {
  joined <- function(x) unlist(x, use.names = FALSE)
  list(
    row = as.integer(joined(lapply(parts, `[[`, "row"))),
    column = as.integer(joined(Map(function(x, shift) x$column + shift, parts, before))),
    value = as.numeric(joined(lapply(parts, `[[`, "value")))
  )
}

sort_cells <- function(cells) {
  lapply(cells, `[`, order(cells$row, method = "radix"))
}

# The matrix of these `columns` alone, in this order.
select_cells <- function(cells, columns) {
  cells$column <- first_positions(columns)[cells$column]
  if (anyNA(cells$column)) lapply(cells, `[`, which(!is.na(cells$column))) else cells
}

# No two cells may be in one place.
cells_matrix <- function(cells, rows, columns) {
  x <- matrix(0, rows, columns)
  x[cbind(cells$row, cells$column)] <- cells$value
  x
}

# As the Compressed of src/core/fixed/compressed.h: by column, and from zero.
engine_cells <- function(cells, rows, columns) {
  sorted <- order(cells$column, cells$row, method = "radix")
  list(
    rows = rows, start = c(0L, cumsum(tabulate(cells$column, columns))),
    row = cells$row[sorted] - 1L, value = cells$value[sorted]
  )
}
