# Splits the text of a table into cells. `file` holds the `path` and the user's `call`.

# The rows of a delimited file that are not empty, less its first `skip` lines. `columns` is a list
# of character vectors, in which a short row is filled out with "". By row, `width` counts its cells
# and `line` is where it starts. A `sep` of " " stands for any run of spaces and tabs.
read_cells <- function(file, sep = NULL, skip = 0, encoding = "UTF-8") {
  text <- read_text(file$path, encoding, file$call)
  if (skip > 0) {
    ends <- byte_positions(text, "\n")
    text <- rawToChar(utils::tail(charToRaw(text), -max(0, utils::head(ends, skip))))
    Encoding(text) <- "UTF-8"
  }
  sep <- sep %||% find_separator(strsplit(substr(text, 1, 1e5), "\n", fixed = TRUE)[[1]])
  rows <- split_cells(text, sep, file, skip)
  take_rows(rows, Reduce(`|`, lapply(rows$columns, nzchar), FALSE))
}

take_rows <- function(rows, kept) {
  if (is.logical(kept) && all(kept)) {
    return(rows)
  }
  width <- rows$width[kept]
  columns <- lapply(rows$columns[seq_len(max(0, width))], `[`, kept)
  list(columns = columns, width = width, line = rows$line[kept], sep = rows$sep)
}

# A character vector for each of the rows in `which`.
row_cells <- function(rows, which) {
  cells <- do.call(cbind, lapply(rows$columns, `[`, which))
  lapply(seq_along(which), function(i) cells[i, seq_len(rows$width[which[[i]]])])
}

byte_positions <- function(text, character) {
  grepRaw(character, charToRaw(text), fixed = TRUE, all = TRUE)
}

# The mark that most of a table's first `lines` have, or else " ".
find_separator <- function(lines) {
  lines <- utils::head(grep("[^\\h,;|]", lines, perl = TRUE, value = TRUE), 100)
  unquoted <- gsub("(?<![^\\s,;|])\"[^\"]*\"", "x", paste(lines, collapse = "\n"), perl = TRUE)
  lines <- trim_blanks(strsplit(unquoted, "\n", fixed = TRUE)[[1]])
  held <- vapply(c("\t", ";", ",", "|"), function(sep) sum(grepl(sep, lines, fixed = TRUE)), 0)
  # Among words that spaces set apart, commas may all be decimal marks.
  words <- strsplit(lines, "[ \t]+")
  if (any(lengths(words) > 1) && !any(grepl("(?<!\\d),|,(?!\\d)|,\\d+,", lines, perl = TRUE))) {
    held[[","]] <- 0
  }
  mark <- names(which.max(held))
  # A mark that the header lacks is inside cells, if spaces alone make every line as long.
  is_inside <- length(unique(lengths(words))) == 1 && length(words[[1]]) > 1 &&
    !grepl(mark, lines[[1]], fixed = TRUE)
  if (max(held) >= length(lines) / 2 && !is_inside) mark else " "
}

# Control characters, which read_text() refuses and so no file can hold. scan() does not say where
# a row ends, so each line gets `row_end` as a last cell.
row_end <- "\037"
plain_quote <- "\036"

# As read_cells(), for text whose first line is line `skip + 1`, and with its empty rows.
split_cells <- function(text, sep, file, skip = 0) {
  swap <- function(x, from, to) gsub(from, to, x, fixed = TRUE, useBytes = TRUE)
  if (sep == " ") text <- swap(text, "\t", " ")
  ending <- paste0(sep, row_end, "\n")
  is_quoted <- grepl("\"", text, fixed = TRUE, useBytes = TRUE)
  is_padded <- is_quoted || grepl("[^\\H \t]", text, perl = TRUE)
  if (is_quoted) text <- hide_plain_quotes(text, sep, file, skip)
  connection <- rawConnection(charToRaw(swap(text, "\n", ending)))
  on.exit(close(connection))
  cells <- scan(connection, "",
    sep = sep, quote = "\"", strip.white = TRUE, na.strings = character(), quiet = TRUE,
    blank.lines.skip = FALSE, encoding = "UTF-8"
  )
  if (sep == " ") cells <- cells[nzchar(cells)]
  last <- which(cells == row_end)
  width <- diff(c(0L, last)) - 1L
  spans <- if (is_quoted) grep(ending, cells, fixed = TRUE, useBytes = TRUE)
  spanned <- rep(findInterval(spans, last) + 1, count_matches(cells[spans], "\n"))
  breaks <- tabulate(spanned, length(last))
  cells[spans] <- gsub(ending, "\n", cells[spans], fixed = TRUE)
  if (is_padded) cells <- tidy_cells(cells)
  check_host_memory(8 * max(0, width) * length(last), "Check that it is a table.", file$call)
  columns <- lapply(seq_len(max(0, width)), function(k) {
    replace(cells[last - width + (k - 1L)], width < k, "")
  })
  line <- skip + seq_along(last) + cumsum(breaks) - breaks
  list(columns = columns, width = width, line = line, sep = sep)
}

# scan() would open a quote anywhere in a cell, as in 5" tall, and run on past one that is not
# closed. Among spaces, it would lose an empty cell in quotes.
hide_plain_quotes <- function(text, sep, file, skip) {
  edge <- sprintf("[^\\x{%x}\\n]", utf8ToInt(sep))
  start <- sprintf("(?<!%s) *", edge)
  quoted <- sprintf("%s\"(?:[^\"]++|\"\")*+\" *(?!%s)", start, edge)
  text <- gsub(paste0(quoted, "(*SKIP)(*FAIL)|\""), plain_quote, text, perl = TRUE, useBytes = TRUE)
  open <- regexpr(paste0(start, plain_quote), text, perl = TRUE, useBytes = TRUE)
  if (open > 0) {
    line <- skip + 1 + sum(byte_positions(text, "\n") < open)
    abort_line(file, line, "has a quote that is not closed at the end of its cell.", c(
      i = "Close or remove the quote. Inside a quoted cell, write a quote twice."
    ))
  }
  empty <- "(?<!\\S)\"\"(?!\\S)"
  if (sep == " ") gsub(empty, "\"\t\"", text, perl = TRUE, useBytes = TRUE) else text
}

tidy_cells <- function(cells) {
  untidy <- grep(paste0("^\\h|\\h$|", plain_quote), cells, perl = TRUE)
  replace(cells, untidy, trim_blanks(chartr(plain_quote, "\"", cells[untidy])))
}
