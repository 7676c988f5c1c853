# Reads rows that are to be predicted as a fit read its own `records` (R/model_random_records.R).

# One trait's new records. `reason` says why each row of `data` cannot be predicted, or is NA. The
# others have their `row`, `frame` and `offset`, and the `random` terms that are not left out. The
# fixed terms that are, `averaged`, keep the first record's values in the frame.
new_records <- function(records, data, without, relations, call) {
  fixed <- new_fixed_input(records, data, without, call)
  terms <- records$random[!names(records$random) %in% without]
  inputs <- lapply(terms, new_term_input, data, relations, call)
  faults <- c(fixed$faults, unlist(lapply(unname(inputs), `[[`, "faults"), recursive = FALSE))
  reason <- reasons_to_drop(faults, numeric(nrow(data)), list(), NULL)
  row <- which(is.na(reason))
  new <- list(trait = records$trait, subjects = records$subjects, reason = reason, row = row)
  if (length(row) == 0) {
    return(new)
  }
  subset <- function(columns) new_frame(lapply(columns, column_rows, row), length(row))
  random <- Map(function(term, input) {
    term$design <- term_design(term$coding, subset(input$columns), call)
    term$group <- input$group[row]
    term$keys <- lapply(input$keys, lapply, `[`, row)
    term
  }, terms, inputs)
  frame <- subset(fixed$columns)
  offsets <- frame[attr(attr(records$frame, "terms"), "offset") - 1]
  c(new, list(
    frame = frame, offset = c(Reduce(`+`, offsets, 0)), averaged = fixed$averaged, random = random
  ))
}

new_frame <- function(columns, rows) {
  structure(columns, class = "data.frame", row.names = .set_row_names(rows))
}

column_rows <- function(x, rows) {
  if (length(dim(x)) == 2) x[rows, , drop = FALSE] else x[rows]
}

new_fixed_input <- function(records, data, without, call) {
  old <- suppressWarnings(as_model_factors(records$frame), "cubreed_warning_formula")
  terms <- attr(old, "terms")
  variables <- lapply(term_variables(terms, old), names)
  averaged <- intersect(names(variables), without)
  kept <- unlist(variables[!names(variables) %in% averaged])
  needed <- names(old) %in% kept | seq_along(old) %in% attr(terms, "offset")
  columns <- lapply(old, column_rows, rep(1, nrow(data)))
  columns[needed] <- new_columns(predicted_variables(terms)[needed], data, call)
  faults <- value_faults(columns[needed], lapply(Filter(is.factor, old), levels))
  list(columns = with_levels_of(columns[-1], old[-1], call), faults = faults, averaged = averaged)
}

# The calls for a model frame's variables, in which poly() and the like keep the fit's own basis.
predicted_variables <- function(terms) {
  names <- vapply(as.list(attr(terms, "variables"))[-1], label_of, "")
  rlang::set_names(as.list(attr(terms, "predvars") %||% attr(terms, "variables"))[-1], names)
}

new_columns <- function(variables, data, call) {
  check_new_variables(variables, data, call)
  data <- with_plain_columns(data, unlist(lapply(variables, all.vars)), call)
  env <- with_formula_functions(globalenv())
  columns <- with_formula_errors(lapply(variables, eval, data, env), call)
  check_rows(columns, data, call)
  columns
}

# A variable is never taken from the workspace alone, where it would not belong to these rows.
check_new_variables <- function(variables, data, call) {
  absent <- Filter(function(names) !any(names %in% names(data)), lapply(variables, all.vars))
  if (length(unlist(absent)) > 0) {
    abort_cubreed("formula", c(
      "{.arg newdata} has no column {.field {unique(unlist(absent))}}, which the model needs.",
      i = "Add it, or leave its terms out with {.arg without}."
    ), call = call)
  }
}

# `levels` are those that the fit knows, for each column that is a factor.
value_faults <- function(columns, levels = list()) {
  unlist(recursive = FALSE, unname(Map(function(x, name) {
    faults <- list(
      missing = !stats::complete.cases(x),
      infinite = if (is.double(x)) rowSums(is.infinite(as.matrix(unclass(x)))) > 0,
      "new level of" = if (name %in% names(levels)) !as.character(x) %in% levels[[name]]
    )
    rlang::set_names(faults, paste(names(faults), name))
  }, columns, names(columns))))
}

new_term_input <- function(term, data, relations, call) {
  coding <- term$coding
  variables <- predicted_variables(coding$terms)
  is_name <- vapply(variables, is.symbol, TRUE)
  names(variables)[is_name] <- vapply(variables[is_name], as.character, "")
  columns <- new_columns(variables, data, call)
  faults <- value_faults(columns, coding$levels)
  for (name in setdiff(names(columns), names(coding$levels))) {
    columns[[name]] <- coded_like(columns[[name]], matrix(0, 0, NCOL(columns[[name]])), name, call)
  }
  check_new_variables(part_variables(term$parts), data, call)
  read <- function(parts) group_frame(part_variables(parts), data, globalenv(), call)
  is_factor <- part_kinds(term$parts) == "factor"
  factors <- read(term$parts[is_factor])
  parts <- lapply(term$parts[!is_factor], function(part) {
    new_part_input(part, read(list(part)), coding$positions, relations, call)
  })
  list(
    columns = columns, keys = lapply(parts, `[[`, "keys"),
    group = if (any(is_factor)) do.call(paste, c(unname(factors), sep = ":")),
    faults = c(faults, value_faults(factors), unlist(lapply(parts, `[[`, "faults"), FALSE))
  )
}

new_part_input <- function(part, variables, positions, relations, call) {
  if (part$kind == "ar1") {
    known <- list(ids = positions[[names(variables)]], absent = "not a position of the field")
  } else {
    known <- part_relation(part, relations, call)
    variables <- lapply(variables, blank_as_missing)
  }
  keys <- lapply(lapply(variables, as.character), function(x) {
    if (is.null(known$ids)) field_positions(x, part$label, call) else match(x, known$ids)
  })
  unknown <- rlang::set_names(lapply(keys, is.na), paste(names(keys), known$absent))
  list(keys = keys, faults = c(value_faults(variables), unknown))
}
