# Every line of a text file in UTF-8. Blank lines are kept, so an index is a line number.
read_text_lines <- function(path, encoding = "UTF-8", call = caller_env()) {
  check_file(path, call = call)
  check_encoding(encoding, call)
  bytes <- read_as_utf8(path, encoding, call)
  if (identical(bytes[1:3], as.raw(c(0xef, 0xbb, 0xbf)))) {
    bytes <- bytes[-(1:3)]
  }
  # readLines() would cut a line short at a zero byte.
  bytes[grepRaw(as.raw(0), bytes, fixed = TRUE, all = TRUE)] <- charToRaw(not_text)
  connection <- rawConnection(bytes)
  on.exit(close(connection))
  lines <- readLines(connection, warn = FALSE, encoding = "UTF-8")
  control <- grepl("[\\x01-\\x08\\x1c-\\x1f]", lines, perl = TRUE, useBytes = TRUE)
  bad <- which(control | !validUTF8(lines))
  if (length(bad) > 0) {
    abort_cubreed("file", c(
      "Line {bad[[1]]} of {.file {path}} is not {encoding} text.",
      i = "If the file has another encoding, give it as {.arg encoding}: Excel on Windows writes
           {.val windows-1252} in western Europe, and {.val UTF-16} for \"Unicode Text\".",
      i = "If it is a compressed or binary file, unpack it or save it as text."
    ), call = call)
  }
  lines
}

# Stands in for a byte that cannot be decoded, so that its line can be reported.
not_text <- "\001"

check_encoding <- function(encoding, call) {
  check_string(encoding, call = call)
  tryCatch(iconv("", encoding, "UTF-8"), error = function(error) {
    abort_argument(encoding, "an encoding that {.fn iconvlist} names", "encoding", call)
  })
}

read_as_utf8 <- function(path, encoding, call) {
  size <- file.size(path)
  # R's decoder counts bytes in 32 bits, and text can grow as it is decoded.
  if (size > 1e9) {
    abort_cubreed("file", c(
      "{.file {path}} is larger than 1 GB, the limit for a text table.",
      i = "Check that it is the right file, or split it."
    ), call = call)
  }
  connection <- file(normalizePath(path), "rb", raw = TRUE)
  on.exit(close(connection))
  bytes <- readBin(connection, "raw", size)
  iconv(list(bytes), encoding, "UTF-8", sub = not_text, toRaw = TRUE)[[1]]
}

# Control characters, which read_text_lines() refuses and so no cell can hold.
cell_break <- "\037"
line_break <- "\036"

# The rows of a delimited file: `text` has `cell_break` between its `width` cells, and starts on
# `line`. Rows and cells are marked here because fread() would guess its way round a bad row.
split_rows <- function(lines, skip, sep, file) {
  lines[seq_along(lines) <= skip] <- NA
  sep <- sep %||% find_separator(lines[utils::head(grep("[^\\h,;|]", lines, perl = TRUE), 100)])
  syntax <- cell_syntax(sep)
  text <- join_quoted_lines(lines, syntax, file)
  line <- grep(syntax$filled, text, perl = TRUE)
  text <- if (sep == " ") trim_blanks(text[line]) else text[line]
  between <- paste0(syntax$start, syntax$quoted, "(*SKIP)(*FAIL)|", syntax$sep)
  text <- gsub(between, cell_break, text, perl = TRUE)
  list(text = text, line = line, width = count_matches(text, cell_break) + 1L, sep = sep)
}

find_separator <- function(lines) {
  quoted <- "(?<![^\\s,;|])\"(?:[^\"]++|\"\")*+\"(?![^\\s,;|])"
  unquoted <- gsub(quoted, "x", paste(lines, collapse = "\n"), perl = TRUE)
  lines <- strsplit(unquoted, "\n", fixed = TRUE)[[1]]
  # A comma between digits may be a decimal mark, so only the others speak for commas.
  signs <- c("\t" = "\t\\h*\\S", ";" = ";", "," = "(?<!\\d),|,(?!\\d)", "|" = "\\|")
  seen <- vapply(signs, function(sign) any(grepl(sign, lines, perl = TRUE)), TRUE)
  held <- vapply(names(signs), function(sep) sum(grepl(sep, lines, fixed = TRUE)), 0) * seen
  if (max(held) >= length(lines) / 2) names(which.max(held)) else " "
}

# Regular expressions for the parts of a row. A quote is special only at the start of a cell.
cell_syntax <- function(sep) {
  marks <- if (sep == " ") " \\t" else sprintf("\\x{%x}", utf8ToInt(sep))
  pad <- sprintf("[^\\H%s]*+", marks)
  quoted <- paste0(pad, "\"(?:[^\"]++|\"\")*+\"", pad)
  cell <- sprintf("(?:%s|(?!%s\")[^%s]*+)", quoted, pad, marks)
  between <- sprintf("[%s]%s", marks, if (sep == " ") "++" else "")
  list(
    sep = between, start = sprintf("(?<![^%s])", marks), quoted = quoted,
    filled = sprintf("[^\\h\"%s]", marks), row = sprintf("^%s(?:%s%s)*+$", cell, between, cell)
  )
}

# Moves a cell that spans lines onto its first line, and leaves NA in place of the others.
join_quoted_lines <- function(lines, syntax, file) {
  quoted <- which(grepl("\"", lines, fixed = TRUE))
  broken <- quoted[!grepl(syntax$row, lines[quoted], perl = TRUE)]
  if (length(broken) == 0) {
    return(lines)
  }
  odd <- quoted[count_matches(lines[quoted], "\"") %% 2 == 1]
  ends <- odd[match(broken, odd) + 1]
  for (i in seq_along(broken)) {
    first <- broken[[i]]
    if (is.na(lines[[first]])) next
    span <- first:max(first, ends[[i]], na.rm = TRUE)
    row <- paste(lines[span], collapse = line_break)
    if (!grepl(syntax$row, row, perl = TRUE)) {
      abort_line(file, first, "has a quote that is not closed at the end of its cell.", c(
        x = "It reads {.val {strtrim(lines[[first]], 80)}}.",
        i = "Close or remove the quote. Inside a quoted cell, write a quote twice."
      ))
    }
    lines[span] <- c(row, rep(NA, length(span) - 1))
  }
  lines
}

# A list of `width` character vectors, with quotes and padding removed.
split_cells <- function(text, width) {
  # fread() takes the width from the first line; the full stop keeps it from passing over it.
  whole <- paste(c(paste(rep(".", width), collapse = cell_break), text, ""), collapse = "\n")
  cells <- data.table::fread(
    text = whole, sep = cell_break, dec = ".", quote = "", header = TRUE, skip = 0, fill = TRUE,
    colClasses = "character", na.strings = NULL, encoding = "UTF-8", data.table = FALSE,
    showProgress = FALSE, nThread = 1
  )
  stopifnot(nrow(cells) == length(text), ncol(cells) == width)
  lapply(unname(cells), unquote_cells)
}

unquote_cells <- function(x) {
  x <- trim_blanks(x)
  quoted <- which(startsWith(x, "\""))
  inside <- gsub("\"\"", "\"", substr(x[quoted], 2, nchar(x[quoted]) - 1), fixed = TRUE)
  x[quoted] <- trim_blanks(gsub(line_break, "\n", inside, fixed = TRUE))
  x
}

# The first cells of the rows that people add below a spreadsheet's data.
summary_words <- local({
  words <- c("Total", "Totals", "Grand Total", "Sum", "Mean", "Average", "Count")
  c(outer(c(words, toupper(words), tolower(words)), c("", ":"), paste0))
})

report_summaries <- function(lines, file) {
  if (length(lines) > 0) {
    inform_cubreed("file", "Passed over a total or other summary on line {lines} of {.file
                            {file$path}}.")
  }
}

trim_blanks <- function(x) {
  gsub("^\\h+|\\h+$", "", x, perl = TRUE)
}

count_matches <- function(x, character) {
  others <- sprintf("[^\\x{%x}]+", utf8ToInt(character))
  nchar(gsub(others, "", x, perl = TRUE, useBytes = TRUE), "bytes")
}

# `file` holds the `path` and the user's `call`. `problem` and `details` are cli templates.
abort_line <- function(file, line, problem, details = NULL, envir = parent.frame()) {
  envir <- rlang::env(envir, .line = line, .path = file$path)
  message <- c(paste("Line { .line} of {.file { .path}}", problem), details)
  abort_cubreed("file", message, call = file$call, envir = envir)
}
