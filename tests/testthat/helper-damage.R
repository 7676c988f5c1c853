# Damages each field of an object in turn, as an edit by hand could.

# Each gives NULL where it does not apply. Only integers are positions, and so have a range.
damages <- list(
  shortened = function(x) with_rows(x, function(rows) rows[-1]),
  lengthened = function(x) with_rows(x, function(rows) c(1, rows)),
  reversed = function(x) if (is.data.frame(x) || is_packed(x)) with_rows(x, rev),
  too_large = function(x) if (is.integer(x)) with_first(x, 100000L),
  negative = function(x) if (is.integer(x)) with_first(x, -2L),
  missing = function(x) if (is.atomic(x) && !is.raw(x)) with_first(x, NA),
  wrong_type = function(x) if (is.character(x)) seq_along(x) else rep("a", length(x))
)

with_rows <- function(x, pick) {
  rows <- pick(seq_len(NROW(x)))
  if (is.null(dim(x))) {
    x[rows]
  } else if (!is_packed(x) || !anyDuplicated(rows)) {
    x[rows, , drop = FALSE]
  }
}

with_first <- function(x, value) {
  `attributes<-`(replace(unclass(x), 1, value), attributes(x))
}

# The position of every field at every depth, named by its path. Of a list with no names, such as
# the stored draws, the first two elements stand for all.
field_paths <- function(x) {
  if (!is.list(x) || length(x) == 0) {
    return(list())
  }
  labels <- if (rlang::is_named(x)) names(x) else seq_len(min(length(x), 2))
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

# A line for each damage after which one of the `uses` gives neither a cubreed error nor what it
# gave before. Lines that match `except` are not tried.
unnoticed_damage <- function(x, uses, except = "^$") {
  # Thousands of errors would take a minute to format.
  refuse <- function(...) stop(errorCondition("", class = "refusal"))
  local_replacement("abort_cubreed", refuse) # nolint: object_usage.
  quietly <- function(use, object) suppressMessages(suppressWarnings(use(object)))
  before <- lapply(uses, quietly, x)
  is_harmless <- function(use, expected, damaged) {
    tryCatch(identical(quietly(use, damaged), expected),
      error = function(error) inherits(error, "refusal")
    )
  }
  paths <- field_paths(x)
  trials <- expand.grid(kind = names(damages), path = names(paths), stringsAsFactors = FALSE)
  trials <- trials[!grepl(except, paste(trials$path, trials$kind)), ]
  found <- Map(function(path, kind) {
    damaged <- with_damage(x, paths[[path]], damages[[kind]])
    failed <- if (!is.null(damaged)) !mapply(is_harmless, uses, before, list(damaged))
    if (any(failed)) paste(path, kind, "in", toString(names(uses)[failed]))
  }, trials$path, trials$kind)
  as.character(unlist(found))
}
