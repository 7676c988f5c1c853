# The rows of the model matrix for new records (R/model_new_records.R), kept as cells. A record's
# row is the sum of its `own` cells and, for the terms that are left out, of its `group`'s row of
# the `averages` over the fitted records.

# The result also has the number of `effects`, and whether each record is `estimable`.
new_fixed_effects <- function(equations, records, new, covariates, call) {
  coding <- equations$coding
  is_averaged <- coding$assign %in% new$averaged
  coding$sparse[new$averaged] <- NULL
  cells <- model_cells(coding, new$frame, covariates, call)
  is_known <- !is.na(cells$column) & !is.na(cells$value)
  fixed <- c(
    list(own = lapply(cells, `[`, is_known & !is_averaged[cells$column])),
    averaged_cells(equations$coding, records, new, call), list(effects = length(coding$names))
  )
  rows <- seq_len(nrow(new$frame))
  fixed$estimable <- !rows %in% cells$row[!is_known] & !is.na(fixed$group)
  if (length(equations$null$row) > 0) {
    widest <- max(fixed$effects, length(equations$null$row))
    for (batch in in_batches(rows, max(1, batch_cells %/% widest))) {
      is_fixed <- is_determined(equations$null, new_contrasts(fixed, batch), coding$assign)
      fixed$estimable[batch] <- fixed$estimable[batch] & is_fixed
    }
  }
  fixed
}

# The groups are the levels of the factors that the averaged terms share with the others.
averaged_cells <- function(coding, records, new, call) {
  if (length(new$averaged) == 0) {
    return(list(group = rep(1L, nrow(new$frame)), averages = bind_cells(list())))
  }
  old <- suppressWarnings(as_model_factors(records$frame), "cubreed_warning_formula")
  shared <- old[shared_factors(coding, new$averaged, call)]
  # A group has the number of its first record.
  group <- match_levels(old, shared)
  cells <- model_cells(coding, old, NULL, call)
  cells <- lapply(cells, `[`, coding$assign[cells$column] %in% new$averaged)
  cells$row <- group[cells$row]
  key <- cells$row + nrow(old) * (cells$column - 1)
  averages <- lapply(cells, `[`, !duplicated(key))
  averages$value <- c(rowsum(cells$value, key, reorder = FALSE)) / tabulate(group)[averages$row]
  list(group = match_levels(new$frame, shared), averages = averages)
}

shared_factors <- function(coding, averaged, call) {
  kept <- unlist(coding$variables[!names(coding$variables) %in% averaged])
  for (label in averaged) {
    shared <- intersect(coding$variables[[label]], kept)
    is_whole <- length(shared) == length(coding$variables[[label]])
    if (is_whole || !all(vapply(coding$frame[shared], is.factor, TRUE))) {
      abort_cubreed("argument", c(
        "{.field {label}} cannot be left out while other fixed terms have {.field {shared}}.",
        i = "Name those in {.arg without} too, or give {.arg newdata} the values to predict at."
      ), call = call)
    }
  }
  intersect(unlist(coding$variables[averaged]), kept)
}

# An effect that has no estimate adds nothing.
new_fixed_values <- function(fixed, estimate) {
  estimate[is.na(estimate)] <- 0
  totals <- function(cells, rows) {
    sums <- rowsum(cells$value * estimate[cells$column], cells$row, reorder = FALSE)
    c(sums, 0)[match(rows, unique(cells$row), length(sums) + 1)]
  }
  totals(fixed$own, seq_along(fixed$group)) + totals(fixed$averages, fixed$group)
}

# The model matrix of some of the records, transposed.
new_contrasts <- function(fixed, rows) {
  transposed <- function(cells, rows) {
    distinct <- unique(rows)
    cells <- select_cells(rlang::set_names(cells, c("column", "row", "value")), distinct)
    cells_matrix(cells, fixed$effects, length(distinct))[, match(rows, distinct), drop = FALSE]
  }
  transposed(fixed$own, rows) + transposed(fixed$averages, fixed$group[rows])
}
