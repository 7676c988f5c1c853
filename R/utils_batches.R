# Splits a vector into a list of consecutive batches of at most `size`.
in_batches <- function(x, size) {
  unname(split(x, (seq_along(x) - 1) %/% size))
}
