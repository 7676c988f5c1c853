# Checks of single arguments. Each names the user's own argument and call in its error.

abort_argument <- function(x, expected, arg, call) {
  simple <- is.atomic(x) && length(x) == 1 && !is.object(x)
  found <- if (simple) "{.val {x}}" else "{.obj_type_friendly {x}}"
  abort_cubreed("argument", paste0("{.arg {arg}} must be ", expected, ", not ", found, "."),
    call = call
  )
}

is_number <- function(x) {
  is.numeric(x) && length(x) == 1 && !is.na(x) && !inherits(x, "integer64")
}

# `valid` is a function that tests the number, and `expected` describes a valid one for the error.
check_number <- function(x, expected, valid, arg = caller_arg(x), call = caller_env()) {
  if (!is_number(x) || !valid(x)) {
    abort_argument(x, expected, arg, call)
  }
}

check_count <- function(x, min = 1, max = .Machine$integer.max, arg = caller_arg(x),
                        call = caller_env()) {
  expected <- paste("a whole number from", big_number(min), "to", big_number(max))
  check_number(x, expected, function(x) x >= min && x <= max && x == round(x), arg, call)
}

check_string <- function(x, arg = caller_arg(x), call = caller_env()) {
  if (!rlang::is_string(x) || !nzchar(x)) {
    abort_argument(x, "a single string", arg, call)
  }
}

check_flag <- function(x, arg = caller_arg(x), call = caller_env()) {
  if (!rlang::is_bool(x)) {
    abort_argument(x, "{.code TRUE} or {.code FALSE}", arg, call)
  }
}

check_choice <- function(x, choices, arg = caller_arg(x), call = caller_env()) {
  if (!rlang::is_string(x, choices)) {
    abort_argument(x, paste0("one of ", toString(dQuote(choices, FALSE))), arg, call)
  }
}

check_class <- function(x, class, expected, arg = caller_arg(x), call = caller_env()) {
  if (missing(x)) {
    abort_cubreed("argument", paste0("{.arg {arg}} is missing: give ", expected, "."), call = call)
  }
  if (!inherits(x, class)) {
    abort_argument(x, expected, arg, call)
  }
}

# Returns the name under which `table` has the column `x`, in any of its ordinary spellings.
find_column <- function(x, table, table_arg, arg = caller_arg(x), call = caller_env()) {
  check_string(x, arg, call)
  at <- column_position(names(table), x, paste0("`", table_arg, "`"), "argument", call)
  if (is.na(at)) check_column(x, table, table_arg, arg, call)
  names(table)[[at]]
}

check_column <- function(x, table, table_arg, arg = caller_arg(x), call = caller_env()) {
  check_string(x, arg, call)
  if (!x %in% names(table)) {
    near <- near_misses(names(table), x)
    abort_cubreed("argument", c(
      "{.arg {table_arg}} has no column {.field {x}}.",
      i = if (length(near) > 0) "Did you mean {.or {.field {near}}}?",
      i = "Set {.arg {arg}} to one of its columns: {.field {some(names(table), 20)}}."
    ), call = call)
  }
}

check_file <- function(path, arg = caller_arg(path), call = caller_env()) {
  check_string(path, arg, call)
  problem <- if (!file.exists(path)) {
    "does not exist"
  } else if (dir.exists(path)) {
    "is a folder, not a file"
  } else if (file.access(path, 4) != 0) {
    "cannot be read: permission is denied"
  }
  if (!is.null(problem)) {
    abort_cubreed("file", c(
      "{.file {path}} {problem}.",
      i = "Check the path; a relative one starts from {.file {getwd()}}."
    ), call = call)
  }
}

# A function's options follow its `...`, so one that is misspelt or unnamed ends up in the dots.
check_no_dots <- function(..., call = caller_env()) {
  if (...length() == 0) {
    return(invisible())
  }
  known <- setdiff(names(formals(rlang::frame_fn(call))), "...")
  name <- c(...names(), "")[[1]]
  if (is.na(name) || !nzchar(name)) {
    abort_cubreed("argument", c(
      "There is an unnamed argument too many.",
      i = "Give options by name. The arguments are {.arg {known}}."
    ), call = call)
  }
  distance <- utils::adist(name, known, ignore.case = TRUE)
  near <- c(known[startsWith(known, name)], known[distance == min(distance, 3, nchar(name) - 1)])
  abort_cubreed("argument", c(
    "There is no argument {.arg {name}}.",
    i = if (length(near) > 0) "Did you mean {.arg {near[[1]]}}?",
    i = "The arguments are {.arg {known}}."
  ), call = call)
}
