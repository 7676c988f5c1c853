# The `value` of the fixed effects for each row of the model frame `new`, given the `estimate`s that
# were made from `frame`. Where a row has a level of a term that no `usable` row of `frame` has, it
# takes those rows' mean for that term. For each term that has such rows, `new_levels` numbers their
# levels, and is NA elsewhere.
fixed_values <- function(frame, estimate, new = frame, usable = TRUE, call = caller_env()) {
  frame <- suppressWarnings(as_model_factors(frame), "cubreed_warning_formula")
  split <- split_fixed_terms(frame, call)
  given <- new
  new <- with_levels_of(new, frame[-1], call)
  usable <- rep_len(usable, nrow(frame))
  # For each row of `new`, a usable row with the same levels of these variables.
  find_row <- function(names) {
    factors <- names[vapply(frame[names], is.factor, TRUE)]
    key <- function(x) {
      do.call(paste, c(list(character(nrow(x))), lapply(unname(x[factors]), unclass)))
    }
    which(usable)[match(key(new), key(frame)[usable])]
  }
  estimate[is.na(estimate)] <- 0
  columns <- stats::model.matrix(split$terms, new)
  term <- attr(columns, "assign")
  columns <- columns[, term > 0, drop = FALSE]
  slopes <- estimate[nlevels(split$absorbed) + seq_len(ncol(columns))]
  by_term <- Map(function(variables, k) {
    own <- term[term > 0] == k
    value <- function(x) c(x[, own, drop = FALSE] %*% slopes[own])
    list(
      variables = names(variables), old = value(split$columns),
      new = replace(value(columns), is.na(find_row(names(variables))), NA)
    )
  }, term_variables(split$terms, frame), seq_along(labels(split$terms)))
  if (!is.null(split$absorbed)) {
    old <- estimate[split$absorbed]
    variables <- as.character(split$absorbed_variables)
    absorbed <- list(variables = variables, old = old, new = old[find_row(variables)])
    by_term <- c(by_term, list(absorbed))
  }
  filled <- lapply(by_term, function(x) replace(x$new, is.na(x$new), mean(x$old[usable])))
  list(
    value = Reduce(`+`, filled, numeric(nrow(new))),
    new_levels = lapply(Filter(function(x) anyNA(x$new), by_term), function(x) {
      level <- combine_levels(Filter(is.factor, given[x$variables]))
      replace(as.integer(level), !is.na(x$new), NA)
    })
  )
}

# Gives the factors of `new` the levels and contrasts that they have in `frame`, which has no
# response. Other levels become NA.
with_levels_of <- function(new, frame, call) {
  for (name in names(frame)) {
    old <- frame[[name]]
    x <- new[[name]]
    if (is.factor(old)) {
      new[[name]] <- structure(factor(x, levels(old), ordered = is.ordered(old)),
        contrasts = attr(old, "contrasts")
      )
    } else if (is.factor(x) || is.character(x) || NCOL(x) != NCOL(old)) {
      abort_cubreed("formula", c(
        "{.field {name}} was fitted as a number, and is now {.obj_type_friendly {x}}.",
        i = "Give it the type that it has in the records."
      ), call = call)
    } else if (is.logical(x) && is.null(dim(x))) {
      new[[name]] <- as.numeric(x)
    }
  }
  new
}
