# Decides which records are held out together. The result has the memberships: for each repeat, a
# factor with the fold of each row of the fit's data. A row with NA is never held out.
assign_folds <- function(folds, repeats, records, seed, call = caller_env()) {
  used <- unique(data.table::rbindlist(lapply(records, `[`, c("row", "individual"))))
  used <- as.data.frame(used)[order(used$row), ]
  rows <- length(records[[1]]$row) + nrow(records[[1]]$dropped)
  folds <- plain_values(folds, call)
  if (is.numeric(folds) && length(folds) == 1) {
    return(random_folds(folds, repeats, used, rows, seed, call))
  }
  if (repeats > 1) {
    abort_cubreed("argument", "{.arg repeats} is for random folds, and {.arg folds} has labels.",
      call = call
    )
  }
  list(labelled_folds(folds, used, rows, call))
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

labelled_folds <- function(labels, used, rows, call) {
  if (!is.atomic(labels) || !length(labels) %in% c(rows, nrow(used))) {
    abort_cubreed("folds", c(
      "{.arg folds} must be a number, or a label for each of the {counted(rows, 'row')} of the fit's
       data.",
      x = "It is {.obj_type_friendly {labels}} of length {length(labels)}.",
      i = "Give the column itself, as in {.code folds = records$family}."
    ), call = call)
  }
  if (length(labels) == rows) labels <- labels[used$row]
  if (is.character(labels)) labels <- in_utf8(labels, "`folds`", call)
  distinct <- sort(unique(labels), method = "radix")
  names <- in_utf8(distinct, "`folds`", call)
  labels <- factor(match(labels, distinct), seq_along(distinct), names)
  if (nlevels(labels) == 0) {
    abort_cubreed("folds", "Every label in {.arg folds} is missing.", call = call)
  }
  first <- match(used$individual, used$individual)
  codes <- replace(as.integer(labels), is.na(labels), 0)
  apart <- which(codes != codes[first])[1]
  if (!is.na(apart)) {
    abort_cubreed("folds", c(
      "An individual's records must all be in one fold.",
      x = "Rows {used$row[[first[[apart]]]]} and {used$row[[apart]]} are of one individual, and have
           the labels {.val {as.character(labels[c(first[[apart]], apart)])}}.",
      i = "Label individuals, for example by their year of birth or of first record."
    ), call = call)
  }
  if (anyNA(labels)) {
    inform_cubreed(
      "folds", "With no label, {counted(sum(is.na(labels)), 'record')} will only train."
    )
  }
  labels[match(seq_len(rows), used$row)]
}

# One trait's folds, each with its `round`, its `label`, and the records that `train` and `test`.
split_folds <- function(records, memberships, call) {
  folds <- lapply(seq_along(memberships), function(round) {
    fold <- memberships[[round]][records$row, drop = TRUE]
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
  if (length(folds) == 0) {
    abort_cubreed("folds", "No record of {.field {records$trait}} is in any fold.", call = call)
  }
  folds
}

# Names the fold in any error that its training records cause.
in_fold <- function(fold, code, call) {
  refuse <- function(error) {
    abort_cubreed("folds", "The records outside fold {.val {fold$label}} cannot be fitted.",
      parent = error, call = call
    )
  }
  tryCatch(code,
    cubreed_error_records = refuse, cubreed_error_genotypes = refuse,
    cubreed_error_relationship = refuse
  )
}
