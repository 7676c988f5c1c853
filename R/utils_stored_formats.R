# The current version of each stored object's format, by class. See docs/stored-objects.md.
stored_formats <- c(
  cubreed_genotypes = 2L, cubreed_fit = 2L, cubreed_plan = 1L, cubreed_checkpoint = 2L
)

format_of <- function(class) {
  stored_formats[[intersect(class, names(stored_formats))]]
}

new_stored <- function(class, fields) {
  structure(c(list(format = format_of(class)), fields), class = class)
}

# Call this before reading any other field of `x`, since a later format could have moved it.
check_format <- function(x, arg = caller_arg(x), call = caller_env()) {
  found <- x[["format"]]
  newest <- format_of(class(x))
  if (!is_number(found) || found > newest) {
    abort_cubreed("version", c(
      "{.arg {arg}} is stored in a format that this version of cubreed does not know.",
      x = if (is_number(found)) "Its format is {found}, and the newest known is {newest}.",
      i = "If a later version made it, update cubreed."
    ), call = call)
  }
}
