# Writes a table as CSV in which users' text stays text. ?write_report has the rules.

# A writer for write_together().
report_writer <- function(table) {
  columns <- lapply(table, report_column)
  names(columns) <- protect_text(names(table))
  text <- c(names(columns), unlist(Filter(is.character, columns), use.names = FALSE))
  lines <- 1 + nrow(table) + sum(count_matches(grep("\n", text, fixed = TRUE, value = TRUE), "\n"))
  function(path) {
    data.table::fwrite(columns, path, quote = TRUE, na = "NA", eol = "\n", scipen = 11)
    # fwrite() does not notice a write that is cut short.
    if (count_line_ends(path) < lines) stop("The disk may be full.")
  }
}

# A national table is larger than grepRaw() can search at once.
count_line_ends <- function(path, block = min(file.size(path), 2^26)) {
  connection <- file(path, "rb")
  on.exit(close(connection))
  count <- 0
  while (length(bytes <- readBin(connection, "raw", block)) > 0) {
    count <- count + length(grepRaw("\n", bytes, fixed = TRUE, all = TRUE))
  }
  count
}

report_column <- function(x) {
  if (!inherits(x, "integer64")) x <- plain_values(x, NULL)
  if (is.character(x) || is.factor(x)) {
    distinct <- distinct_ids(as.character(x))
    return(protect_text(distinct)[match_ids(x, distinct)])
  }
  # fwrite() gives 15 digits, and a double can hold an ID of 16.
  is_long <- is.double(x) && !is.object(x) && any(abs(x) >= 1e15, na.rm = TRUE) &&
    all(x == round(x) & abs(x) < 2^53, na.rm = TRUE)
  if (is_long) as_ids(x, "the table", NULL) else x
}

# Where an apostrophe goes: before a formula, a word for missing or a space, and after a last space.
# Text that already has apostrophes there gets one more, so that the change can be undone.
guarded_start <- "(?='*(?:[-=+@\\s\\h]|(?:NA|\\.)$))"
guarded_end <- "([\\s\\h]'*)"

protect_text <- function(x) {
  x <- sub(paste0("^", guarded_start), "'", in_utf8(x, "the table", NULL), perl = TRUE)
  sub(paste0(guarded_end, "\\z"), "\\1'", x, perl = TRUE)
}

unprotect_text <- function(x) {
  x <- sub(paste0(guarded_end, "'\\z"), "\\1", x, perl = TRUE)
  sub(paste0("^'", guarded_start), "", x, perl = TRUE)
}
