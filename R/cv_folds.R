# Decides which records are held out together. The result has the memberships: for each repeat and
# each trait, a factor with the fold of each row of the fit's data. A row with NA is never held out.
assign_folds <- function(folds, repeats, split, records, seed, call = caller_env()) {
  used <- used_rows(records)
  rows <- source_rows(records[[1]])
  for_all <- function(membership) lapply(records, function(one) membership)
  if (is.null(dim(folds))) folds <- plain_values(folds, call)
  if (is.numeric(folds) && length(folds) == 1) {
    if (split == "records") {
      return(random_record_folds(folds, repeats, records, rows, seed, call))
    }
    report_unnamed_individuals(records[[1]])
    return(lapply(random_folds(folds, repeats, used, rows, seed, call), for_all))
  }
  if (repeats > 1) {
    abort_cubreed("argument", "{.arg repeats} is for random folds, and {.arg folds} has labels.",
      call = call
    )
  }
  if (NCOL(folds) > 1 || is.data.frame(folds)) {
    return(list(folds_by_trait(folds, split, records, rows, call)))
  }
  labels <- row_labels(folds, used$row, rows, "folds", call)
  if (split == "individuals") check_individuals_together(labels[used$row], used, call)
  report_unlabelled(labels[used$row], call)
  list(for_all(labels))
}

# The `row` and `individual` of each row of the data that any trait uses, in their order.
used_rows <- function(records) {
  used <- unique(data.table::rbindlist(lapply(records, `[`, c("row", "individual"))))
  as.data.frame(used)[order(used$row), ]
}

report_unnamed_individuals <- function(records) {
  if (length(records[["random"]]) > 0 && length(records[["subjects"]]) == 0) {
    inform_cubreed("folds", c(
      "The fit has no column of IDs, so each record counts as an individual, and the other records
       of its line or animal may train.",
      i = "To hold those out together, name their column in the fit, as in {.code id = \"line\"}."
    ))
  }
}

random_folds <- function(count, repeats, used, rows, seed, call) {
  check_count(count, arg = "folds", call = call)
  individuals <- sort(unique(used$individual))
  if (count == 1 || count > length(individuals)) {
    abort_cubreed("folds", c(
      "{.arg folds} must be from 2 to {big_number(length(individuals))}, the number of individuals
       with records.",
      x = if (count == 1) "A single fold leaves nothing to train on."
    ), call = call)
  }
  lapply(seq_len(repeats), function(round) {
    rank <- order(cpp_uniforms(length(individuals), seed, paste("folds", round)))
    fold <- (rank - 1) %% count + 1
    factor(replace(rep(NA, rows), used$row, fold[match(used$individual, individuals)]))
  })
}

# The individuals, and the records of each, are put in a random order and dealt to the folds in
# turn, so that an individual's records are in different folds as far as they can be.
random_record_folds <- function(count, repeats, records, rows, seed, call) {
  check_count(count, arg = "folds", call = call)
  individual <- unlist(lapply(unname(records), `[[`, "individual"))
  if (count == 1 || count > length(individual)) {
    abort_cubreed("folds", call = call, c(
      "{.arg folds} must be from 2 to {big_number(length(individual))}, the number of records."
    ))
  }
  trait <- rep(seq_along(records), lengths(lapply(records, `[[`, "row")))
  lapply(seq_len(repeats), function(round) {
    draw <- function(count, what) cpp_uniforms(count, seed, paste("folds of", what, round))
    turn <- order(draw(max(individual), "individuals")[individual], draw(length(trait), "records"))
    fold <- (order(turn) - 1) %% count + 1
    Map(function(one, own) {
      factor(replace(rep(NA, rows), one$row, own), seq_len(count))
    }, records, split(fold, trait))
  })
}

# `labels` has a column for each trait that is to be held out, named by it.
folds_by_trait <- function(labels, split, records, rows, call) {
  traits <- colnames(labels)
  if (split != "records" || is.null(traits) || anyDuplicated(traits) > 0 ||
        !all(traits %in% names(records))) {
    abort_cubreed("folds", c(
      "A table of {.arg folds} needs {.code split = \"records\"}, and columns that are named by
       trait.",
      i = "The traits are {.field {names(records)}}."
    ), call = call)
  }
  labels <- as.data.frame(labels)
  used <- used_rows(records)$row
  memberships <- lapply(records, function(one) {
    row_labels(labels[[one$trait]] %||% rep(NA, rows), used, rows, "folds", call)
  })
  is_labelled <- Map(function(own, one) as.integer(own[one$row]), memberships, records)
  report_unlabelled(unlist(is_labelled), call)
  memberships
}

# A factor by row of the data, from `labels` for all its rows or for those that are `used`.
row_labels <- function(labels, used, rows, arg, call) {
  labels <- plain_values(labels, call)
  if (!is.atomic(labels) || !length(labels) %in% c(rows, length(used))) {
    abort_cubreed("folds", c(
      "{.arg {arg}} must be {if (arg == 'folds') 'a number, or ' else ''}a label for each of the
       {counted(rows, 'row')} of the fit's data.",
      x = "It is {.obj_type_friendly {labels}} of length {length(labels)}.",
      i = "Give the column itself, as in {.code {arg} = records$family}."
    ), call = call)
  }
  if (length(labels) == rows) labels <- labels[used]
  where <- paste0("`", arg, "`")
  if (is.character(labels)) labels <- in_utf8(labels, where, call)
  distinct <- sort(unique(labels), method = "radix")
  labels <- factor(match(labels, distinct), seq_along(distinct), in_utf8(distinct, where, call))
  labels[match(seq_len(rows), used)]
}

check_individuals_together <- function(labels, used, call) {
  first <- match(used$individual, used$individual)
  codes <- replace(as.integer(labels), is.na(labels), 0)
  apart <- which(codes != codes[first])[1]
  if (!is.na(apart)) {
    abort_cubreed("folds", c(
      "An individual's records must all be in one fold.",
      x = "Rows {used$row[[first[[apart]]]]} and {used$row[[apart]]} are of one individual, and have
           the labels {.val {as.character(labels[c(first[[apart]], apart)])}}.",
      i = "Label individuals, for example by their year of birth or of first record; or give
           {.code split = \"records\"} to let their other records train."
    ), call = call)
  }
}

report_unlabelled <- function(labels, call) {
  if (all(is.na(labels))) {
    abort_cubreed("folds", "Every label in {.arg folds} is missing.", call = call)
  }
  if (anyNA(labels)) {
    inform_cubreed(
      "folds", "With no label, {counted(sum(is.na(labels)), 'record')} will only train."
    )
  }
}

# One trait's folds, each with its `round`, its `label`, and the records that `train` and `test`.
# Unless `is_needed`, a trait may have none.
split_folds <- function(records, memberships, is_needed, call) {
  folds <- lapply(seq_along(memberships), function(round) {
    fold <- memberships[[round]][[records$trait]][records$row, drop = TRUE]
    lapply(levels(fold), function(label) {
      held_out <- fold %in% label
      if (length(unique(records$individual[!held_out])) < 2) {
        abort_cubreed("folds", c(
          "Fold {.val {label}} leaves nothing to train on for {.field {records$trait}}.",
          x = "It holds {big_number(sum(held_out))} of the {counted(length(fold), 'record')}.",
          i = "At least two individuals with records must be outside each fold."
        ), call = call)
      }
      list(
        round = round, label = label, train = subset_records(records, !held_out),
        test = subset_records(records, held_out)
      )
    })
  })
  folds <- unlist(folds, recursive = FALSE)
  if (length(folds) == 0 && is_needed) {
    abort_cubreed("folds", "No record of {.field {records$trait}} is in any fold.", call = call)
  }
  folds
}

# Names the fold in any error that its training records cause.
in_fold <- function(fold, code, call) {
  in_subset(cli::format_inline("outside fold {.val {fold$label}}"), code, call)
}

# The same for any part of a fit's records. `which` describes them.
in_subset <- function(which, code, call) {
  refuse <- function(error) {
    abort_cubreed("folds", "The records {which} cannot be fitted.", parent = error, call = call)
  }
  tryCatch(code,
    cubreed_error_records = refuse, cubreed_error_genotypes = refuse,
    cubreed_error_relationship = refuse, cubreed_error_formula = refuse
  )
}
