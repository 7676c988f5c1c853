# Work on levels that are numbered from 1, without the hashing that match() and rowsum() do.

# The first position of each level up to the highest, or NA for one that does not occur.
first_positions <- function(level) {
  cpp_first_positions(as.integer(level))
}

# The levels that occur, in order.
present_levels <- function(level) {
  which(tabulate(level) > 0)
}

# The sums of a vector, or of a matrix's rows, with a row for each level. Every level must occur.
sum_within <- function(x, level) {
  cpp_sum_within(if (is.matrix(x)) x else cbind(x), as.integer(level))
}

# As factor(x) for a factor, without spelling out each of its values.
without_unused_levels <- function(x) {
  used <- present_levels(x)
  codes <- replace(integer(nlevels(x)), used, seq_along(used))[as.integer(x)]
  structure(codes, levels = levels(x)[used], class = c(if (is.ordered(x)) "ordered", "factor"))
}

# As factor(x) for text. The `method` "radix" sorts the levels in an order that no locale changes.
text_factor <- function(x, method = "auto") {
  levels <- distinct_ids(x)
  levels <- as.vector(levels[order(levels, na.last = NA, method = method)])
  structure(match_ids(x, levels), levels = levels, class = "factor")
}
