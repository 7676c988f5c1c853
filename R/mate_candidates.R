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
  if (is.null(table$sex) && isTRUE(attr(relationship, "has_sexes"))) {
    warn_cubreed("candidates", c(
      "{.arg candidates} has no {.field sex}, so any two may mate, but their genotypes have sexes.",
      i = "To use those, give {.code merge(candidates, genotypes$pedigree)}."
    ))
  }
}

fewer_candidates <- "Leave out the poorest candidates first."

sex_codes <- c(m = "M", male = "M", "1" = "M", f = "F", female = "F", "2" = "F")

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

# Returns the `limit` on coancestry, which is infinite if there is none, and the `present` mean
# coancestry C0 of all candidates. A rate of inbreeding gives the limit C0 + delta_f (1 - C0).
coancestry_limit <- function(max_coancestry, delta_f, rows, relationship, ploidy,
                             call = caller_env()) {
  equal <- replace(numeric(nrow(relationship)), rows, 1 / length(rows))
  present <- coancestry_of(equal, relationship, ploidy)
  if (!is.null(max_coancestry) && !is.null(delta_f)) {
    abort_cubreed("argument", "Give {.arg max_coancestry} or {.arg delta_f}, not both.",
      call = call
    )
  }
  if (!is.null(delta_f)) {
    expected <- "a number from 0 to 1, such as 0.01 for 1%"
    check_number(delta_f, expected, function(x) x >= 0 && x <= 1, call = call)
    warn_if_percentage(delta_f)
    max_coancestry <- present + delta_f * (1 - present)
  }
  max_coancestry <- max_coancestry %||% Inf
  check_number(max_coancestry, "a number", function(x) x > -Inf, call = call)
  if (is.null(delta_f)) warn_if_unreachable(max_coancestry, max(diagonal(relationship)) / ploidy)
  list(limit = max_coancestry, present = present)
}

# Breeders aim at a rate of 0.005 to 0.01, and even a single pair of unrelated parents gives only
# 0.25. A value that large was probably meant as a percentage.
warn_if_percentage <- function(delta_f) {
  if (delta_f >= 0.25) {
    warn_cubreed("argument", c(
      "{.code delta_f = {delta_f}} lets inbreeding rise by {100 * delta_f}% in a generation, which
       is hardly a limit.",
      i = "It is a proportion: for {delta_f}%, give {.code delta_f = {delta_f / 100}}."
    ))
  }
}

# Warns if `limit` is above `most`, the largest value that it could ever restrict. A limit of 1
# gives no warning, since it is a usual way to ask for none.
warn_if_unreachable <- function(limit, most, arg = caller_arg(limit)) {
  if (is.finite(limit) && limit > max(1, most)) {
    warn_cubreed("argument", c(
      "{.code {arg} = {limit}} limits nothing, since no choice could pass {signif(most, 3)}.",
      i = "It is a proportion: for {limit}%, give {.code {arg} = {limit / 100}}."
    ))
  }
}
