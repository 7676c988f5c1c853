# The `value` of the fixed effects for each row of the model frame `new`, given the `estimate`s that
# were made from `frame`. Where a row has a level of a term that no `usable` row of `frame` has, it
# takes those rows' mean for that term. For each term that has such rows, `new_levels` numbers their
# levels, and is NA elsewhere.
fixed_values <- function(frame, estimate, new = frame, usable = TRUE, call = caller_env()) {
  frame <- suppressWarnings(as_model_factors(frame), "cubreed_warning_formula")
  coding <- fixed_coding(frame, NULL, few_columns, call)
  given <- new
  new <- with_levels_of(new, coding$frame, call)
  usable <- rep_len(usable, nrow(frame))
  values <- function(rows) term_values(coding, rows, estimate, call)
  by_term <- Map(function(variables, old, value) {
    factors <- Filter(is.factor, frame[usable, variables, drop = FALSE])
    value[is.na(match_levels(new, factors))] <- NA
    list(variables = variables, old = old, new = value)
  }, coding$variables, values(frame), values(new))
  filled <- lapply(by_term, function(x) replace(x$new, is.na(x$new), mean(x$old[usable])))
  list(
    value = Reduce(`+`, filled, numeric(nrow(new))),
    new_levels = lapply(Filter(function(x) anyNA(x$new), by_term), function(x) {
      level <- combine_levels(Filter(is.factor, given[x$variables]))
      replace(as.integer(level), !is.na(x$new), NA)
    })
  )
}

# What each term adds to each row of `frame`. An effect that has no estimate adds nothing.
term_values <- function(coding, frame, estimate, call) {
  cells <- model_cells(coding, frame, NULL, call)
  value <- cells$value * estimate[cells$column]
  term <- match(coding$assign, names(coding$variables))[cells$column]
  lapply(seq_along(coding$variables), function(k) {
    own <- which(term == k & !is.na(value))
    rows <- cells$row[own]
    replace(numeric(nrow(frame)), unique(rows), rowsum(value[own], rows, reorder = FALSE))
  })
}

# Gives the factors of `new` the levels and contrasts that they have in `frame`, which has no
# response. Other levels become NA.
with_levels_of <- function(new, frame, call) {
  for (name in names(frame)) new[[name]] <- coded_like(new[[name]], frame[[name]], name, call)
  new
}

coded_like <- function(x, old, name, call) {
  if (is.factor(old)) {
    x <- factor(x, levels(old), ordered = is.ordered(old))
    return(structure(x, contrasts = attr(old, "contrasts")))
  }
  if (is.factor(x) || is.character(x) || NCOL(x) != NCOL(old)) {
    abort_cubreed("formula", c(
      "{.field {name}} was fitted as a number, and is now {.obj_type_friendly {x}}.",
      i = "Give it the type that it has in the records."
    ), call = call)
  }
  if (is.logical(x) && is.null(dim(x))) as.numeric(x) else x
}
