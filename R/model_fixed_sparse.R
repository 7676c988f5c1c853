# Finds the aliased effects of a model with several large terms, as lm() would, without a dense
# model matrix. lm() keeps each column that does not follow from those before it, an order in which
# a Cholesky factor would fill in. So the null vectors are found in an order that keeps the factor
# sparse (src/core/fixed/column_factor.h). Their echelon form then says which columns lm() drops,
# and the rest are factored anew.

most_factor_cells <- 2^27

# What decompose_dense() gives for the model_columns() that are not aliased, with the `null` vectors
# of them all. It is NULL if leaving out the aliased ones changes the rank.
without_aliased <- function(columns, coding, weight, call) {
  cells <- bind_cells(list(level_cells(columns$absorbed), columns$sparse))
  decompose <- function(effects) decompose_columns(columns, cells, effects, coding, weight, call)
  effects <- seq_along(coding$names)
  whole <- decompose(effects)
  null <- whole$null
  if (length(null$row) == 0) {
    return(whole)
  }
  # The absorbed levels come first and share no record, so none of them is aliased.
  others <- lapply(null, `[`, null$row > nlevels(columns$absorbed))
  others$value <- others$value * whole$norms[others$row]
  aliased <- cpp_last_dependent(engine_cells(others, length(effects), max(null$column))) + 1L
  whole <- NULL
  parts <- decompose(setdiff(effects, aliased))
  if (length(parts$null$row) == 0 && length(aliased) == max(null$column)) {
    replace(parts, "null", list(null))
  }
}

# Decomposes the columns of these `effects`. The result also has the `norms` of their columns.
decompose_columns <- function(columns, cells, effects, coding, weight, call) {
  is_used <- coding$dense$at %in% effects
  at <- coding$dense$at[is_used]
  sparse <- factor_columns(cells, setdiff(effects, at), coding, weight, call)
  doubtful <- sparse$doubtful
  if (length(doubtful) > 0) {
    check_dense_size(c(table(coding$assign[c(at, doubtful)])), length(weight), call)
  }
  dense <- cbind(
    columns$dense[, is_used, drop = FALSE],
    cells_matrix(select_cells(cells, doubtful), length(weight), length(doubtful))
  )
  parts <- decompose_dense(dense, c(at, doubtful), columns$absorbed, sparse, weight)
  parts$null <- bind_cells(list(sparse$null, parts$null), c(0, max(0, sparse$null$column)))
  norms <- replace(sparse$norms, parts$at, parts$norm)
  c(parts, list(norms = replace(norms, norms == 0, 1)))
}

# Factors X'WX for the columns of these `effects`, the absorbed levels first among them. Those that
# follow from the others give the cells of the `null` vectors, and those that nearly do are
# `doubtful`. `norms`, under the weights, are by effect. The rest are the effects `at`, and have:
#   scale        their largest cells
#   cells        of the columns over their scales
#   engine       those with their factor, as the SparseColumns of src/core/fixed/sparse_columns.h
factor_columns <- function(cells, effects, coding, weight, call) {
  cells <- select_cells(cells, effects)
  scale <- rep(1, length(effects))
  by_size <- order(abs(cells$value), method = "radix")
  scale[cells$column[by_size]] <- abs(cells$value[by_size])
  cells$value <- cells$value / scale[cells$column]
  found <- with_engine_errors(call = call, cpp_factor_columns(
    engine_cells(cells, length(weight), length(effects)), weight, nrow(coding$absorbed),
    function(count) check_factor_size(count, coding, call)
  ))
  kept <- found$kept + 1L
  cells <- select_cells(cells, kept)
  row <- found$null$row + 1L
  vector <- rep(seq_along(found$null$start[-1]), diff(found$null$start))
  list(
    null = list(row = effects[row], column = vector, value = found$null$value / scale[row]),
    doubtful = effects[found$doubtful + 1L],
    norms = replace(numeric(length(coding$names)), effects, found$norm * scale),
    at = effects[kept], scale = scale[kept], cells = cells,
    engine = list(
      x = engine_cells(cells, length(weight), length(kept)), order = found$order, root = found$root
    )
  )
}

check_factor_size <- function(cells, coding, call) {
  if (cells > most_factor_cells) {
    abort_cubreed("memory", c(
      "The equations of the fixed effects take at least {counted(cells, 'cell')}, and the limit is
       {big_number(most_factor_cells)}.",
      i = "The largest term is {.field {names(which.max(table(coding$assign)))}}. Fit it, or one
           that it is crossed with, as a random term. If it is meant to be a number, convert it.",
      i = "Treatment contrasts take fewer cells than others."
    ), call = call)
  }
  check_host_memory(48 * cells, "Fit fewer fixed effects.", call)
}
