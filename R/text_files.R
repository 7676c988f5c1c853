# Every line of a text file in UTF-8. Blank lines are kept, so an index is a line number.
read_text_lines <- function(path, encoding = "UTF-8", call = caller_env()) {
  check_file(path, call = call)
  check_string(encoding, call = call)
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

read_as_utf8 <- function(path, encoding, call) {
  size <- file.size(path)
  # R's decoder counts bytes in 32 bits, and text can grow as it is decoded.
  if (size > 1e9) {
    abort_cubreed("file", c(
      "{.file {path}} is larger than 1 GB, the limit for a text table.",
      i = "Check that it is the right file, or split it."
    ), call = call)
  }
  tryCatch(iconv("", encoding, "UTF-8"), error = function(error) {
    abort_argument(encoding, "an encoding that {.fn iconvlist} names", "encoding", call)
  })
  connection <- file(normalizePath(path), "rb", raw = TRUE)
  on.exit(close(connection))
  bytes <- readBin(connection, "raw", size)
  iconv(list(bytes), encoding, "UTF-8", sub = not_text, toRaw = TRUE)[[1]]
}
