# Tests of the fields of an object that a user may have edited.

# Reports any error in `code` as damage to the object, since a badly edited field can fail in R's
# own functions before a test rejects it. An error about the format's version is passed on.
with_damage_errors <- function(what, call, code) {
  tryCatch(code, error = function(error) {
    if (inherits(error, "cubreed_error_version")) stop(error)
    abort_damaged(conditionMessage(error), what, call)
  })
  invisible()
}

# `...` has a test function for each field of `x`. `path` is the name of `x` in the error.
require_fields <- function(x, path, ...) {
  tests <- rlang::list2(...)
  for (field in names(tests)) {
    if (!is.list(x) || !isTRUE(tests[[field]](x[[field]]))) {
      stop("`", path, "$", field, "` does not fit the rest, and may have been edited.")
    }
  }
}

is_named_list <- function(x) {
  is.list(x) && length(x) > 0 && rlang::is_dictionaryish(x)
}

is_table <- function(x) {
  is.data.frame(x) && all(vapply(x, NROW, 0) == nrow(x))
}

is_named_square <- function(x) {
  is.double(x) && is.matrix(x) && !is.null(rownames(x)) && identical(rownames(x), colnames(x))
}

# The following functions each return a test for require_fields(). `counts` are the lengths that a
# field may have.
same_as <- function(expected) {
  function(x) identical(x, expected)
}

named_by <- function(names) {
  function(x) is.list(x) && identical(names(x), names)
}

numbers <- function(counts, least = -Inf, may_lack = FALSE) {
  function(x) {
    is.numeric(x) && length(x) %in% counts && all(is.finite(x) & x >= least | may_lack & is.na(x))
  }
}

whole <- function(counts, least, most = .Machine$integer.max) {
  function(x) numbers(counts, least)(x) && all(x <= most, x == round(x))
}

equal_to <- function(expected) {
  function(x) numbers(length(expected))(x) && all(x == expected)
}

factor_of <- function(count) {
  function(x) is.factor(x) && whole(count, 1, nlevels(x))(as.integer(x))
}

optional <- function(test, is_there = NULL) {
  function(x) if (is_there %||% !is.null(x)) test(x) else is.null(x)
}

check_plan <- function(plan, arg = caller_arg(plan), call = caller_env()) {
  check_format(plan, arg, call)
  with_damage_errors("The plan", call, require_fields(plan, "plan",
    contributions = is_table, matings = optional(is_table), merit = is_number,
    coancestry = is_number, inbreeding = optional(is_number, !is.null(plan$matings)),
    bound = is_number, max_coancestry = is_number, candidates = numbers(3),
    optimal = optional(rlang::is_bool), carriers = optional(is_table),
    generation_interval = optional(is_number)
  ))
}
