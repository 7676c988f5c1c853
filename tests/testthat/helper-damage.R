# Damages each field of an object in turn, as an edit by hand could.

# Each gives NULL where it does not apply. Doubles in range or out of it are values, not positions.
damages <- list(
  shortened = function(x) if (is.null(dim(x))) x[-1] else x[-1, , drop = FALSE],
  lengthened = function(x) {
    if (is.null(dim(x))) x[c(1, seq_along(x))] else x[c(1, seq_len(nrow(x))), , drop = FALSE]
  },
  reversed = function(x) if (is.data.frame(x)) x[rev(seq_len(nrow(x))), , drop = FALSE],
  too_large = function(x) if (is.integer(x)) with_first(x, 100000L),
  negative = function(x) if (is.integer(x)) with_first(x, -2L),
  missing = function(x) if (is.atomic(x) && !is.raw(x)) with_first(x, NA),
  wrong_type = function(x) if (is.character(x)) seq_along(x) else rep("a", length(x))
)

with_first <- function(x, value) {
  `attributes<-`(replace(unclass(x), 1, value), attributes(x))
}

# The position of every field at every depth, named by its path. Of a list with no names, such as
# the stored draws, the first element stands for all.
field_paths <- function(x) {
  if (!is.list(x) || length(x) == 0) {
    return(list())
  }
  labels <- names(x) %||% "1"
  paths <- list()
  for (k in seq_along(labels)) {
    field <- unclass(x)[[k]]
    if (is.language(field) || is.function(field) || NROW(field) == 0) next
    below <- lapply(field_paths(field), function(path) c(k, path))
    names(below) <- sprintf("%s$%s", labels[[k]], names(below))
    paths <- c(paths, rlang::set_names(list(k), labels[[k]]), below)
  }
  paths
}

# No method is called, so a data frame takes a column of any length.
with_damage <- function(x, path, damage) {
  fields <- unclass(x)
  old <- fields[[path[[1]]]]
  new <- if (length(path) == 1) damage(old) else with_damage(old, path[-1], damage)
  if (is.null(new) || identical(new, old)) {
    return(NULL)
  }
  fields[[path[[1]]]] <- new
  `class<-`(fields, oldClass(x))
}

# A line for each damage after which one of the `uses` neither gives a cubreed error nor what it
# gave before. `only` is a pattern for the paths to try.
unnoticed_damage <- function(x, uses, only = "") {
  outcome <- function(use, object) {
    tryCatch(suppressMessages(suppressWarnings(use(object))),
      cubreed_error = function(error) "refused", error = conditionMessage
    )
  }
  before <- lapply(uses, function(use) suppressMessages(suppressWarnings(use(x))))
  paths <- field_paths(x)
  found <- character()
  for (name in grep(only, names(paths), value = TRUE)) {
    for (kind in names(damages)) {
      damaged <- with_damage(x, paths[[name]], function(field) {
        if (is_packed(field) && kind != "wrong_type") damages[[kind]](unclass(field)) else damages[[kind]](field)
      })
      if (is.null(damaged)) next
      after <- lapply(uses, outcome, damaged)
      passed <- mapply(function(a, b) identical(a, b) || identical(a, "refused"), after, before)
      if (!all(passed)) found <- c(found, paste(name, kind, toString(names(uses)[!passed]), if (is.character(after[!passed][[1]])) after[!passed][[1]][1]))
    }
  }
  found
}
