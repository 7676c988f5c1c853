# Which rows of a table of phenotypes are records. The table is still text.

# Those that are neither units below the header, nor totals at the end.
are_records <- function(table, id, has_header, file) {
  has_units <- has_header && starts_with_units(table, id)
  if (has_units) {
    inform_cubreed("file", "Skipped the units on line {file$line[[1]]} of {.file {file$path}}.")
  }
  kept <- seq_along(file$line) > has_units
  replace(kept, total_rows(table, id, kept, file), FALSE)
}

# Whether the first row has no ID and no number, and has a word above some column of numbers.
starts_with_units <- function(table, id) {
  first <- vapply(table, `[[`, "", 1)
  is_word <- !first %in% c("", "NA", ".")
  has_numbers <- function(x) {
    x <- x[-1][!x[-1] %in% c("", "NA", ".")]
    length(x) > 0 && is_mostly_numbers(spellings_of(x))
  }
  !is_word[names(table) == id] && !any(grepl(number_pattern(".,"), first, perl = TRUE)) &&
    !is.null(Find(has_numbers, table[is_word]))
}

is_total_word <- function(x) {
  tolower(x) %in% summary_words
}

# An animal can be called Count, so a last row with such a name is a total only if it adds up.
total_rows <- function(table, id, kept, file) {
  last <- utils::tail(which(kept)[-1], 10)
  is_named <- function(x) is_total_word(x[last])
  has_no_id <- !nzchar(table[[id]][last])
  is_candidate <- is_named(table[[id]]) | (is_named(table[[1]]) & has_no_id)
  is_candidate <- rev(cumsum(rev(!is_candidate))) == 0
  totals <- integer()
  for (k in which(is_candidate)) {
    above <- replace(kept & seq_along(kept) < last[[k]], totals, FALSE)
    if (has_no_id[[k]] || adds_up(table, last[[k]], above)) totals <- c(totals, last[[k]])
  }
  if (length(totals) > 0) {
    inform_cubreed("file", "Passed over a total or other summary on line {file$line[totals]} of
                            {.file {file$path}}.")
  }
  for (row in setdiff(last[is_candidate], totals)) {
    inform_cubreed("file", "{.val {table[[id]][[row]]}}, on line {file$line[[row]]} of
      {.file {file$path}}, is kept as a record: it does not sum up the rows above it.")
  }
  totals
}

# Whether a row has some cell beside its name, and each is a summary of its column.
adds_up <- function(table, row, above) {
  cells <- vapply(table, `[[`, "", row)
  is_filled <- !cells %in% c("", "NA", ".") & !grepl(blank_pattern, cells, perl = TRUE) &
    !is_total_word(cells)
  fits <- function(k) any(vapply(c(".", ","), is_summary, TRUE, cells[[k]], table[[k]][above]))
  any(is_filled) && is.null(Find(Negate(fits), which(is_filled)))
}

# Whether `cell` is the sum, the mean or the count of `column`, to the decimals that it shows.
is_summary <- function(dec, cell, column) {
  as_number <- function(x) {
    x <- ungroup_digits(sub("\u2212", "-", x, fixed = TRUE), dec, TRUE)
    suppressWarnings(as.numeric(sub(dec, ".", x, fixed = TRUE)))
  }
  if (dec == "," && grepl(".", ungroup_digits(cell, dec, TRUE), fixed = TRUE)) {
    return(FALSE)
  }
  values <- stats::na.omit(as_number(column))
  figures <- c(sum(values), mean(values), length(values), sum(nzchar(column)), length(column))
  decimals <- nchar(sub(sprintf("^[^%s]*.?", dec), "", cell))
  any(abs(as_number(cell) - figures) <= 0.5 * 10^-decimals + 1e-9 * abs(figures), na.rm = TRUE)
}
