# The candidates' `id`, `merit`, `row` in the relationship matrix and, if asked for, `sex`.
as_candidates <- function(candidates, merit, relationship_ids, with_sex, call = caller_env()) {
  check_class(candidates, "data.frame", "a data frame", call = call)
  if (!is.null(merit)) check_column(merit, candidates, "candidates", call = call)
  check_has_column(candidates, "id", call)
  if (nrow(candidates) == 0) {
    abort_cubreed("candidates", "{.arg candidates} has no rows.", call = call)
  }
  ids <- as_unique_ids(candidates[["id"]], "`candidates`", call = call)
  row <- match(ids, relationship_ids)
  if (anyNA(row)) {
    abort_cubreed("ids", c(
      "{sum(is.na(row))} candidate{?s} {?is/are} not in {.arg relationship}:
       {.val {some(ids[is.na(row)])}}.",
      i = "IDs are matched as text. Add them to the matrix, or leave them out of the candidates."
    ), call = call)
  }
  values <- if (is.null(merit)) numeric(length(ids)) else candidates[[merit]]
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
    check_has_column(candidates, "sex", call)
    table$sex <- as_sex(candidates[["sex"]], "the {.field sex} of the candidates", call)
  }
  table
}

check_has_column <- function(candidates, name, call) {
  if (!name %in% names(candidates)) {
    abort_cubreed("candidates", c(
      "{.arg candidates} has no column {.field {name}}.",
      i = "Its columns are {.field {some(names(candidates), 20)}}."
    ), call = call)
  }
}

fewer_candidates <- "Leave out the poorest candidates first."

sex_codes <- c(m = "M", male = "M", "1" = "M", f = "F", female = "F", "2" = "F")

# `where` is a cli template.
as_sex <- function(x, where, call) {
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

# The limit on coancestry, which is infinite if there is none, and the candidates' own mean.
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
    check_number(delta_f, "a number from 0 to 1", function(x) x >= 0 && x <= 1, call = call)
    max_coancestry <- present + delta_f * (1 - present)
  }
  max_coancestry <- max_coancestry %||% Inf
  check_number(max_coancestry, "a number", function(x) x > -Inf, call = call)
  list(limit = max_coancestry, present = present)
}
