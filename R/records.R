# Joins the records to the genotypes by ID, and checks those that can be used. The result has:
#   trait     the trait's name
#   frame     the model frame of the fixed effects
#   groups    a factor for each random term
#   row, individual, response, weight
#             for each record: its row in `data`, its row in the genotypes, the trait less any
#             offset, and its weight
#   dropped   a table of the records that are left out
# Records are sorted by individual, so that their order in `data` does not change a fit.
match_records <- function(model, data, id, weights, genotype_ids, call = caller_env()) {
  check_class(data, "data.frame", "a data frame", call = call)
  check_column(id, data, "data", call = call)
  ids <- as_ids(data[[id]], "`data`", call)
  individual <- match(ids, genotype_ids)
  check_ids_in_common(individual, ids, genotype_ids, call)

  not_effects <- c(id, all.vars(weights), unlist(lapply(unlist(model$random), all.vars)))
  frame <- fixed_frame(model$fixed, data, not_effects, call)
  groups <- lapply(model$random, group_frame, data, environment(model$fixed), call)
  response <- trait_values(frame, model$trait, call)
  weight <- evaluate_weights(weights, data, environment(model$fixed), call)

  reason <- reasons_to_drop(ids, individual, response, c(frame[-1], unlist(unname(groups), FALSE)))
  row <- which(is.na(reason))
  check_records_remain(row, reason, call)
  row <- row[order(individual[row], response[row])]
  frame <- frame[row, , drop = FALSE]
  check_finite(frame, row, call)
  check_weights(weight[row], row, call)
  offset <- with_formula_errors(c(stats::model.offset(frame) %||% 0), call)
  gone <- which(!is.na(reason))
  list(
    trait = model$trait, frame = frame, groups = lapply(groups, combine_levels, row), row = row,
    individual = individual[row], response = response[row] - offset, weight = weight[row],
    dropped = data.frame(row = gone, id = ids[gone], reason = reason[gone])
  )
}

check_ids_in_common <- function(individual, ids, genotype_ids, call) {
  if (!all(is.na(individual))) {
    return(invisible())
  }
  abort_cubreed("ids", c(
    "The records and the genotyped individuals have no IDs in common.",
    x = if (length(ids) == 0) "{.arg data} has no rows." else "{.arg data} has {.val {some(ids)}}.",
    x = "The genotyped individuals are {.val {some(genotype_ids)}}.",
    i = "IDs are matched as text. Check the column named in {.arg id}, and look for lost leading
         zeros, prefixes, spaces or letter case."
  ), call = call)
}

# `not_effects` are the columns that a dot in the formula does not stand for.
fixed_frame <- function(formula, data, not_effects, call) {
  explain <- function() check_variables(all.vars(formula), data, environment(formula), call)
  frame <- with_formula_errors(call = call, explain = explain, {
    for_dot <- as.list(data)[setdiff(names(data), setdiff(not_effects, all.vars(formula)))]
    stats::model.frame(stats::terms(formula, data = for_dot), data, na.action = stats::na.pass)
  })
  check_rows(frame, data, call)
  frame
}

group_frame <- function(variables, data, env, call) {
  check_variables(unlist(lapply(variables, all.vars)), data, env, call)
  columns <- with_formula_errors(lapply(variables, eval, data, env), call)
  names(columns) <- vapply(variables, label_of, "")
  check_rows(columns, data, call)
  Map(function(x, name) if (is.factor(x)) x else as_ids(x, name, call), columns, names(columns))
}

# A column that is absent often shares its name with a function, such as `length` or `t`.
check_variables <- function(names, data, env, call) {
  for (name in setdiff(names, c(names(data), "."))) {
    if (is.function(get0(name, env, ifnotfound = identity))) {
      abort_cubreed("formula", c(
        "The formula uses {.field {name}}, which is not a column of {.arg data}.",
        i = "The columns are {.field {some(names(data), 20)}}."
      ), call = call)
    }
  }
}

# `explain` may raise a more telling error first.
with_formula_errors <- function(code, call, explain = function() NULL) {
  withCallingHandlers(code, error = function(error) {
    explain()
    abort_cubreed("formula", "The formula cannot be evaluated in {.arg data}.",
      parent = error, call = call
    )
  })
}

check_rows <- function(columns, data, call) {
  uneven <- names(columns)[vapply(columns, NROW, 0) != nrow(data)]
  if (length(uneven) > 0) {
    abort_cubreed("formula", c(
      "{.field {uneven[[1]]}} does not have one value for each row of {.arg data}.",
      i = "Make it a column of {.arg data}, so that it is matched by ID."
    ), call = call)
  }
}

trait_values <- function(frame, trait, call) {
  values <- frame[[1]]
  if (NCOL(values) != 1) {
    abort_cubreed("formula", c(
      "{.code {trait}} has {NCOL(values)} columns, and a fit takes one trait.",
      i = "Fit each trait in a call of its own."
    ), call = call)
  }
  if (!is.numeric(values) && !all(is.na(values))) {
    text <- as.character(values)
    word <- which(!is.na(text) & is.na(suppressWarnings(as.numeric(text))))[1]
    abort_cubreed("records", c(
      "The trait {.field {trait}} must be numeric, not {.obj_type_friendly {values}}.",
      x = if (!is.na(word)) "Row {word} of {.arg data} has {.val {text[[word]]}}.",
      i = "Convert it to numbers. Give {.fn read_phenotypes} any codes for a missing value as
           {.arg na}."
    ), call = call)
  }
  as.numeric(values)
}

# `weights` is a quosure. What its own environment lacks is sought in the formula's, as lm() does.
evaluate_weights <- function(weights, data, formula_env, call) {
  outside <- setdiff(all.vars(weights), names(data))
  if (!all(vapply(outside, exists, TRUE, rlang::get_env(weights)))) {
    weights <- rlang::quo_set_env(weights, formula_env)
  }
  weight <- withCallingHandlers(rlang::eval_tidy(weights, data), error = function(error) {
    abort_cubreed("argument", "{.arg weights} cannot be evaluated in {.arg data}.",
      parent = error, call = call
    )
  })
  weight <- weight %||% rep(1, nrow(data))
  if (!is.numeric(weight) || length(weight) != nrow(data)) {
    expected <- "a column of {.arg data} without quotes, or a number for each of its rows"
    abort_argument(weight, expected, "weights", call)
  }
  as.numeric(weight)
}

# The first reason that applies to each record, or NA.
reasons_to_drop <- function(ids, individual, response, variables) {
  lacking <- lapply(variables, function(x) !stats::complete.cases(x))
  tests <- c(
    list("no ID" = is.na(ids) | !nzchar(ids), "not genotyped" = is.na(individual)),
    list("missing trait" = is.na(response)),
    rlang::set_names(lacking, sprintf("missing %s", names(variables)))
  )
  reason <- rep(NA_character_, length(ids))
  for (k in rev(seq_along(tests))) reason[tests[[k]]] <- names(tests)[[k]]
  reason
}

format_reasons <- function(reason) {
  counts <- table(reason)
  paste(big_number(c(counts)), names(counts), collapse = ", ")
}

check_records_remain <- function(row, reason, call) {
  if (length(row) < 2) {
    abort_cubreed("records", c(
      "A fit needs at least two records with genotypes, and {length(row)} {?is/are} left.",
      x = if (length(reason) > length(row)) "Left out: {format_reasons(reason)}.",
      i = "Check the IDs, and drop from the formula any variable that is mostly missing."
    ), call = call)
  }
}

check_finite <- function(frame, row, call) {
  for (name in names(Filter(is.double, frame))) {
    infinite <- row[rowSums(is.infinite(as.matrix(unclass(frame[[name]])))) > 0]
    if (length(infinite) > 0) {
      abort_cubreed("records", c(
        "{.field {name}} is infinite in row {min(infinite)} of {.arg data}.",
        i = "Correct the record, or set it to NA."
      ), call = call)
    }
  }
}

check_weights <- function(weight, row, call) {
  bad <- which(!is.finite(weight) | weight <= 0)
  if (length(bad) > 0) {
    abort_cubreed("records", c(
      "{.arg weights} must be positive and finite.",
      x = "Row {min(row[bad])} of {.arg data} has {weight[bad][[which.min(row[bad])]]}.",
      i = "To leave a record out, remove its row or set its trait to NA."
    ), call = call)
  }
}

# A factor of the combinations that occur in `rows` of `columns`, in an order no locale changes.
combine_levels <- function(columns, rows = TRUE) {
  columns <- lapply(unname(as.list(columns)), `[`, rows)
  level <- data.table::frankv(columns, ties.method = "dense")
  first <- match(seq_len(max(level)), level)
  labels <- do.call(paste, c(lapply(columns, `[`, first), sep = ":"))
  structure(level, levels = make.unique(labels), class = "factor")
}

report_dropped_records <- function(records) {
  reason <- records$dropped$reason
  if (any(reason != "missing trait")) {
    inform_cubreed("records", c(
      "Using {big_number(length(records$row))} of
       {counted(length(records$row) + length(reason), 'record')}. Left out:
       {format_reasons(reason)}.",
      i = "{.code dropped(fit)} lists them."
    ))
  }
}
