# Replaces the caller's arguments of these names by their plain_values(). Arithmetic on a 64-bit
# integer, as a database gives, would round every result to a whole number.
plain_arguments <- function(..., frame = caller_env()) {
  for (name in c(...)) assign(name, plain_values(get(name, frame), frame), frame)
}

# Converts a data frame, a matrix of the Matrix package or a matrix of 64-bit integers to an
# ordinary matrix.
plain_matrix <- function(x, call) {
  if (is.data.frame(x)) x[] <- lapply(x, plain_values, call)
  if (is.data.frame(x) || isS4(x)) as.matrix(x) else plain_values(x, call)
}
