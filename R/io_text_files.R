# A text file as one string in UTF-8, each line of which ends in a line feed.
read_text <- function(path, encoding = "UTF-8", call = caller_env()) {
  check_file(path, call = call)
  check_encoding(encoding, call)
  bytes <- read_as_utf8(path, encoding, call)
  if (identical(bytes[1:3], as.raw(c(0xef, 0xbb, 0xbf)))) bytes <- bytes[-(1:3)]
  # A string cannot hold a zero byte.
  bytes[grepRaw(as.raw(0), bytes, fixed = TRUE, all = TRUE)] <- charToRaw(not_text)
  if (!all(utils::tail(bytes, 1) %in% charToRaw("\r\n"))) bytes <- c(bytes, charToRaw("\n"))
  text <- gsub("\r\n?", "\n", rawToChar(bytes), perl = TRUE, useBytes = TRUE)
  has_controls <- function(x) grepl("[\\x01-\\x08\\x1c-\\x1f]", x, perl = TRUE, useBytes = TRUE)
  if (has_controls(text) || !validUTF8(text)) {
    lines <- strsplit(text, "\n", fixed = TRUE, useBytes = TRUE)[[1]]
    line <- which(has_controls(lines) | !validUTF8(lines))[[1]]
    abort_line(list(path = path, call = call), line, "is not {encoding} text.", c(
      i = "If the file has another encoding, give it as {.arg encoding}: Excel on Windows writes
           {.val windows-1252} in western Europe, and {.val UTF-16} for \"Unicode Text\".",
      i = "If it is a binary file, or compressed but not by gzip, unpack it or save it as text."
    ))
  }
  Encoding(text) <- "UTF-8"
  text
}

# Blank lines are kept, so an index is a line number.
read_text_lines <- function(path, encoding = "UTF-8", call = caller_env()) {
  strsplit(read_text(path, encoding, call), "\n", fixed = TRUE)[[1]]
}

# Stands in for a byte that cannot be decoded, so that its line can be reported.
not_text <- "\001"

check_encoding <- function(encoding, call) {
  check_string(encoding, call = call)
  tryCatch(iconv("", encoding, "UTF-8"), error = function(error) {
    abort_argument(encoding, "an encoding that {.fn iconvlist} names", "encoding", call)
  })
}

# R's decoder counts bytes in 32 bits, and text can grow as it is decoded.
most_text_bytes <- 1e9

# R's gzfile() would give the start of a file that was cut short, and say nothing.
read_unpacked <- function(path, call) {
  is_small <- file.size(path) <= most_text_bytes
  native <- enc2native(path.expand(path))
  bytes <- if (is_small) with_engine_errors(cpp_read_bytes(native, most_text_bytes), call)
  if (!is_small || length(bytes) > most_text_bytes) {
    abort_cubreed("file", c(
      "{.file {path}} is larger than 1 GB, the limit for a text table.",
      i = "Check that it is the right file, or split it."
    ), call = call)
  }
  bytes %||% abort_cubreed("file", c(
    "{.file {path}} is damaged or cut short, so it cannot be unpacked.",
    i = "Copy it again."
  ), call = call)
}

read_as_utf8 <- function(path, encoding, call) {
  bytes <- read_unpacked(path, call)
  if (encoding == "UTF-8") {
    return(bytes)
  }
  iconv(list(bytes), encoding, "UTF-8", sub = not_text, toRaw = TRUE)[[1]]
}

# The first cells of the rows that people add below a spreadsheet's data.
summary_words <- local({
  words <- c("Total", "Totals", "Grand Total", "Grand Totals", "Sum", "Mean", "Average", "Count")
  c(outer(c(words, toupper(words), tolower(words)), c("", ":"), paste0))
})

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
