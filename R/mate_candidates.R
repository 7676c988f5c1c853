# Checks the user's table, and gives its `required` and any `optional` columns exactly those names.
candidate_columns <- function(candidates, required, optional = NULL, call = caller_env()) {
  check_class(candidates, "data.frame", "a data frame", call = call)
  with_column_names(candidates, required, optional, "`candidates`", "candidates", call)
}

# Returns a table of each candidate's `id`, `merit`, `row` in the relationship matrix and, if
# `with_sex`, `sex`. `candidates` is from candidate_columns().
as_candidates <- function(candidates, merit, relationship_ids, with_sex, call = caller_env()) {
  if (!is.null(merit)) {
    at <- column_position(names(candidates), merit, "`candidates`", "candidates", call)
    if (is.na(at)) check_column(merit, candidates, "candidates", call = call)
  }
  if (nrow(candidates) == 0) {
    abort_cubreed("candidates", "{.arg candidates} has no rows.", call = call)
  }
  check_one_value_each(candidates, call)
  ids <- as_unique_ids(candidates[["id"]], "`candidates`", call = call)
  row <- match(ids, relationship_ids)
  if (anyNA(row)) abort_unrelated(ids[is.na(row)], relationship_ids, call)
  values <- if (is.null(merit)) numeric(length(ids)) else plain_values(candidates[[at]], call)
  if (!is.numeric(values) || NCOL(values) != 1 || !all(is.finite(values))) {
    abort_cubreed("candidates", c(
      "Every candidate needs a number as its {.field {merit}}.",
      x = if (is.vector(values, "numeric")) {
        "{.val {some(ids[!is.finite(values)])}} {?has/have} none."
      },
      i = "Fill in the merit, or leave such candidates out."
    ), call = call)
  }
  table <- data.frame(id = ids, merit = as.numeric(values), row = row)
  if (with_sex) {
    table$sex <- as_sex(candidates[["sex"]], "the {.field sex} of the candidates", call)
  }
  table
}

# breeding_values() has a row for each of an individual's traits and components.
check_one_value_each <- function(candidates, call) {
  columns <- intersect(c("trait", "component"), names(candidates))
  varying <- Filter(function(name) length(unique(candidates[[name]])) > 1, columns)
  if (length(varying) > 0 && anyDuplicated(candidates[["id"]]) > 0) {
    abort_cubreed("ids", c(
      "IDs are duplicated in {.arg candidates}, which has a row for each {.field {varying}}.",
      i = "Keep the rows of one, or combine them with {.fn selection_index}."
    ), call = call)
  }
}

abort_unrelated <- function(ids, relationship_ids, call) {
  abort_cubreed("ids", c(
    "{length(ids)} candidate{?s} {?is/are} not in {.arg relationship}: {.val {some(ids)}}.",
    i = "IDs are matched as text. Add them to the matrix, or leave them out of the candidates.",
    i = if (any(tolower(ids) %in% tolower(relationship_ids))) {
      "Some differ from its IDs only in letter case."
    },
    i = if (any(grepl("^[0-9.]+e\\+[0-9]+$", c(ids, relationship_ids)))) {
      "R has spelt some numbers as in {.val 1e+05}. Read IDs as text."
    }
  ), call = call)
}

warn_if_sexes_unused <- function(table, relationship) {
  if (!has_sides(table) && isTRUE(attr(relationship, "has_sexes"))) {
    warn_cubreed("candidates", c(
      "{.arg candidates} has no {.field sex}, so any two may mate, but their genotypes have sexes.",
      i = "To use those, give {.code merge(candidates, genotypes$pedigree)}."
    ))
  }
}

fewer_candidates <- "Leave out the poorest candidates first."

sex_codes <- c(
  rlang::rep_named(c("m", "male", "1", "bull", "boar", "ram", "stallion"), "M"),
  rlang::rep_named(c("f", "female", "2", "cow", "heifer", "sow", "gilt", "ewe", "mare"), "F")
)

# `where` is a cli template.
as_sex <- function(x, where, call) {
  x <- plain_values(x, call)
  sex <- unname(sex_codes[tolower(trimws(x))])
  if (anyNA(sex)) {
    abort_cubreed("candidates", c(
      paste0("There are unknown codes in ", where, ": {.val {some(unique(x[is.na(sex)]))}}."),
      i = "Use M and F, male and female, or 1 for males and 2 for females.",
      i = if (is.logical(x)) "R reads a column that has only F as {.code FALSE}: read it as text."
    ), call = call)
  }
  sex
}

# Gives the candidates' `table` the `side` of a mating that each is on: 1 for a male or the first
# pool, and 2 for the other. Plants that can be either parent have none.
with_sides <- function(table, candidates, pools, call = caller_env()) {
  if (is.null(pools)) {
    table$side <- if (!is.null(table$sex)) match(table$sex, c("M", "F"))
    return(table)
  }
  column <- find_column(pools, candidates, "candidates", call = call)
  if (!is.null(table$sex)) {
    abort_cubreed("candidates", "{.arg pools} is for candidates with no {.field sex}.", call = call)
  }
  table$pool <- blank_as_missing(as_ids(candidates[[column]], "the pools", call))
  labels <- sort(unique(table$pool), method = "radix", na.last = TRUE)
  if (is.factor(candidates[[column]])) {
    labels <- labels[order(match(labels, levels(candidates[[column]])))]
  }
  if (length(labels) != 2 || anyNA(labels)) {
    abort_cubreed("candidates", "{.field {column}} must put every candidate in one of two pools, and
                                 has {.val {some(labels)}}.", call = call)
  }
  table$side <- match(table$pool, labels)
  table
}

has_sides <- function(table) {
  !is.null(table[["side"]])
}

# What to call the parents of each side.
side_nouns <- function(table) {
  if (!is.null(table[["pool"]])) {
    return(paste(table$pool[match(1:2, table$side)], "parent"))
  }
  if (has_sides(table)) c("sire", "dam") else "parent"
}

# The user's columns that a plan has no other use for, in the order of the candidates.
other_columns <- function(candidates, used) {
  at <- vapply(used, function(name) column_position(names(candidates), name, "`candidates`"), 0L)
  others <- as.list(candidates)[!seq_along(candidates) %in% at]
  Filter(function(x) is.atomic(x) && is.null(dim(x)), others[nzchar(names(others))])
}
