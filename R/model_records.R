# Joins the records to the population by ID, and checks those that can be used. `parsed` is from
# parse_formula(). `threshold` says, by trait, whether its values are classes, or is NA to let them
# decide. Each trait's result has:
#   trait     its name
#   frame     the model frame of the fixed effects
#   groups    a factor for each random term
#   row, individual, offset, weight
#             for each record: its row in `data`, its number in the population, any offset, and
#             its weight
#   response  for each record, the trait less the offset; or else
#   class     the trait as an ordered factor
#   dropped   a table of the records that are left out
# blup_records() adds more. Records are sorted by individual, so that their order in `data` does
# not change a fit.
match_records <- function(parsed, data, id, weights, genotype_ids, threshold = FALSE,
                          call = caller_env()) {
  check_class(data, "data.frame", "a data frame", call = call)
  id <- find_column(id, data, "data", call = call)
  ids <- as_ids(data[[id]], "`data`", call)
  individual <- match(ids, genotype_ids)
  check_ids_in_common(individual, ids, genotype_ids, "the genotyped individuals", call)
  subjects <- list(
    columns = id, ids = ids, individual = individual,
    faults = list("no ID" = is_blank(ids), "not genotyped" = is.na(individual))
  )
  select_records(parsed, data, subjects, weights, threshold, call)
}

# `subjects` says whose each row of `data` is: its `ids` as text and its `individual` by number,
# from these `columns`. Its `faults` are logical values for each row, named by the reason to leave
# such a row out. `inputs` has, by trait, any further `variables` that a record needs, and `faults`.
select_records <- function(parsed, data, subjects, weights, threshold, call, inputs = list(NULL)) {
  in_terms <- lapply(parsed, function(own) c(own$fixed[[2]], lapply(own$random, term_expressions)))
  others <- c(subjects$columns, all.vars(weights), unlist(lapply(unlist(in_terms), all.vars)))
  frames <- lapply(parsed, function(own) fixed_frame(own$fixed, data, others, call))
  weights <- evaluate_weights(weights, data, environment(parsed[[1]]$fixed), names(frames), call)
  groups <- map_random_terms(parsed, function(terms, env) {
    lapply(Filter(is_plain_term, terms), function(term) {
      columns <- group_frame(part_variables(term$parts), data, env, call)
      lapply(columns, function(x) if (is.factor(x)) x else text_factor(x, "radix"))
    })
  })
  Map(function(trait, groups, frame, weight, threshold, input) {
    trait_records(trait, frame, weight, threshold, subjects, c(input, list(groups = groups)), call)
  }, rlang::set_names(names(parsed)), groups, frames, weights, threshold, inputs)
}

# For each trait, `f(terms, env)` of its random terms and its formula's environment. Traits with the
# same ones, as in cbind(), share one result.
map_random_terms <- function(parsed, f) {
  given <- lapply(parsed, function(own) list(terms = own$random, env = environment(own$fixed)))
  first <- vapply(given, function(own) Position(function(x) identical(x, own), given), 0L)
  results <- lapply(given[unique(first)], function(own) f(own$terms, own$env))
  rlang::set_names(results[match(first, unique(first))], names(parsed))
}

trait_records <- function(trait, frame, weight, threshold, subjects, input, call) {
  check_one_column(frame[[1]], trait, call)
  if (is.na(threshold)) threshold <- looks_like_classes(frame[[1]])
  if (is.character(frame[[1]])) frame[[1]] <- in_utf8(frame[[1]], trait, call)
  values <- if (threshold) frame[[1]] else trait_values(frame[[1]], trait, call)
  variables <- c(frame[-1], unlist(unname(input$groups), FALSE), input$variables)
  reason <- reasons_to_drop(subjects$faults, values, variables, input$faults)
  row <- which(is.na(reason))
  check_records_remain(row, reason, trait, call)
  row <- sorted_rows(row, c(list(subjects$individual, values, weight), variables))
  frame <- frame_rows(frame, row)
  check_finite(frame, row, call)
  check_weights(weight[row], row, call)
  offset <- with_formula_errors(c(stats::model.offset(frame) %||% numeric(length(row))), call)
  # The frame is kept with the fit, and the formula's environment could hold anything.
  environment(attr(frame, "terms")) <- globalenv()
  gone <- which(!is.na(reason))
  list(
    trait = trait, frame = with_fixed_coding(frame),
    groups = lapply(input$groups, combine_levels, row), row = row,
    individual = subjects$individual[row], offset = offset, weight = weight[row],
    response = if (!threshold) values[row] - offset,
    class = if (threshold) as_classes(values[row], trait, call),
    dropped = data.frame(row = gone, id = subjects$ids[gone], reason = reason[gone])
  )
}

# The `rows` in the order of the `keys`. Each key sorts only the rows that those before it leave
# tied, since order() would rank every string of every key.
sorted_rows <- function(rows, keys) {
  tied <- seq_along(rows)
  run <- integer(length(rows))
  for (key in Filter(is_sortable, keys)) {
    own <- key[rows[tied]]
    sorted <- order(run, own, method = "radix")
    rows[tied] <- rows[tied[sorted]]
    run <- data.table::rleid(run, own[sorted])
    still <- which(tabulate(run)[run] > 1)
    if (length(still) == 0) break
    tied <- tied[still]
    run <- run[still]
  }
  rows
}

# As frame[rows, , drop = FALSE] for `rows` that are distinct, which `[` would take long to confirm.
frame_rows <- function(frame, rows) {
  taken <- lapply(frame, column_rows, rows)
  kept <- attributes(frame)
  attributes(taken) <- replace(kept, "row.names", list(kept$row.names[rows]))
  taken
}

is_sortable <- function(x) {
  is.null(dim(x)) && typeof(x) %in% c("logical", "integer", "double", "character")
}

# `keep` is a logical value for each record.
subset_records <- function(records, keep) {
  by_record <- c("row", "individual", "offset", "weight", "response", "class")
  records[by_record] <- lapply(records[by_record], `[`, keep)
  records$frame <- frame_rows(records$frame, which(keep))
  records$groups <- lapply(records$groups, function(x) without_unused_levels(x[keep]))
  if (!is.null(records[["random"]])) records$random <- lapply(records$random, subset_term, keep)
  records$residual_group <- records$residual_group[keep]
  records
}

# `whose` names the `known` IDs.
check_ids_in_common <- function(individual, ids, known, whose, call) {
  if (!all(is.na(individual))) {
    return(invisible())
  }
  near <- describe_near_ids(ids, known)
  abort_cubreed("ids", c(
    "The records and {whose} have no IDs in common.",
    x = if (length(ids) == 0) "{.arg data} has no rows." else "{.arg data} has {.val {some(ids)}}.",
    x = "The IDs of {whose} are {.val {some(known)}}.",
    x = if (!is.null(near)) "{near}",
    i = "IDs are matched as text. Check the column named in {.arg id}, and look for lost leading
         zeros, prefixes, spaces or letter case."
  ), call = call)
}

# `not_effects` are the columns that a dot in the formula does not stand for.
fixed_frame <- function(formula, data, not_effects, call) {
  explain <- function() check_variables(all.vars(formula), data, environment(formula), call)
  used <- if ("." %in% all.vars(formula)) setdiff(names(data), not_effects)
  data <- with_plain_columns(data, c(all.vars(formula), used), call)
  frame <- with_formula_errors(call = call, explain = explain, {
    for_dot <- as.list(data)[setdiff(names(data), setdiff(not_effects, all.vars(formula)))]
    stats::model.frame(stats::terms(formula, data = for_dot), data, na.action = stats::na.pass)
  })
  check_rows(frame, data, call)
  with_plain_columns(frame, names(frame), call)
}

group_frame <- function(variables, data, env, call) {
  check_variables(unlist(lapply(variables, all.vars)), data, env, call)
  columns <- with_formula_errors(lapply(variables, eval, data, env), call)
  names(columns) <- vapply(variables, label_of, "")
  check_rows(columns, data, call)
  Map(function(x, name) {
    if (is.factor(x)) `levels<-`(x, in_utf8(levels(x), name, call)) else as_ids(x, name, call)
  }, columns, names(columns))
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

check_one_column <- function(values, trait, call) {
  if (NCOL(values) != 1) {
    abort_cubreed("formula", c(
      "{.code {trait}} has {NCOL(values)} columns, and a trait has one.",
      i = "List several traits by name, as in {.code cbind(weight, length) ~ sex}."
    ), call = call)
  }
}

trait_values <- function(values, trait, call) {
  if (!is.numeric(values) && !is.logical(values) && !all(is.na(values))) {
    text <- as.character(values)
    word <- which(!is.na(text) & is.na(suppressWarnings(as.numeric(text))))[1]
    abort_cubreed("records", c(
      "The trait {.field {trait}} must be numeric, not {.obj_type_friendly {values}}.",
      x = if (!is.na(word)) "Row {word} of {.arg data} has {.val {text[[word]]}}.",
      i = "Convert it to numbers. Give {.fn read_phenotypes} any codes for a missing value as
           {.arg na}.",
      i = if (is.na(word) || length(unique(text)) <= most_classes) {
        "For classes, give {.fn fit_bayes} an {.fn ordered} factor, or
         {.code family = \"threshold\"}."
      }
    ), call = call)
  }
  as.numeric(values)
}

# The first reason that applies to each record, or NA.
reasons_to_drop <- function(first_faults, response, variables, last_faults) {
  lacking <- lapply(variables, function(x) if (anyNA(x)) !stats::complete.cases(x) else FALSE)
  tests <- c(
    first_faults, list("missing trait" = is.na(response)),
    rlang::set_names(lacking, sprintf("missing %s", names(variables))), last_faults
  )
  reason <- rep(NA_character_, length(response))
  for (k in rev(seq_along(tests))) reason[tests[[k]]] <- names(tests)[[k]]
  reason
}

check_records_remain <- function(row, reason, trait, call) {
  if (length(row) < 2) {
    abort_cubreed("records", c(
      "A fit of {.field {trait}} needs at least two records that can be used, and {length(row)}
       {?is/are} left.",
      x = if (length(reason) > length(row)) "Left out: {format_reasons(reason)}.",
      i = "Check the IDs, and drop from the formula any variable that is mostly missing."
    ), call = call)
  }
}

check_finite <- function(frame, row, call) {
  for (name in names(Filter(is.double, frame))) {
    infinite <- row[(which(is.infinite(unclass(frame[[name]]))) - 1) %% length(row) + 1]
    if (length(infinite) > 0) {
      abort_cubreed("records", c(
        "{.field {name}} is infinite in row {min(infinite)} of {.arg data}.",
        i = "Correct the record, or set it to NA."
      ), call = call)
    }
  }
}

# A factor of the combinations that occur in `rows` of `columns`, in an order no locale changes.
combine_levels <- function(columns, rows = TRUE) {
  columns <- lapply(unname(as.list(columns)), `[`, rows)
  level <- data.table::frankv(columns, ties.method = "dense")
  first <- first_positions(level)
  labels <- lapply(columns, function(x) as.character(x[first]))
  is_distinct <- length(labels) == 1 && !anyNA(labels[[1]])
  labels <- if (is_distinct) labels[[1]] else make.unique(do.call(paste, c(labels, sep = ":")))
  structure(level, levels = labels, class = "factor")
}
