lines_of <- function(bytes, ...) {
  path <- withr::local_tempfile()
  writeBin(if (is.raw(bytes)) bytes else charToRaw(bytes), path)
  read_text_lines(path, ...)
}

test_that("every line ending gives the same lines, blank ones included", {
  for (ending in c("\n", "\r\n", "\r")) {
    text <- paste("a", "", "", "b", "c", sep = ending)
    expect_identical(lines_of(text), c("a", "", "", "b", "c"))
    expect_identical(lines_of(paste0(text, ending)), c("a", "", "", "b", "c"))
  }
  expect_identical(lines_of(""), character())
})

test_that("text is decoded and loses its byte-order mark in any locale", {
  for (locale in c(Sys.getlocale("LC_CTYPE"), "C")) {
    withr::local_locale(c(LC_CTYPE = locale))
    expect_identical(lines_of("\ufeffid\nZo\u00eb"), c("id", "Zo\u00eb"))
    expect_identical(lines_of(as.raw(c(0x5a, 0xeb)), "windows-1252"), "Z\u00eb")
    expect_identical(lines_of(as.raw(c(0xff, 0xfe, 0x5a, 0, 0xeb, 0)), "UTF-16"), "Z\u00eb")
  }
})

test_that("bytes that are not text are reported with their line", {
  for (byte in c(0xeb, 0, 0x1f)) {
    expect_error(
      lines_of(as.raw(c(0x61, 0x0a, 0x62, byte, 0x0a))), "Line 2.*encoding",
      class = "cubreed_error_file"
    )
  }
})

test_that("an unknown encoding is the argument's fault", {
  expect_error(lines_of("a", "no-such-encoding"), "encoding", class = "cubreed_error_argument")
})

cells_of <- function(lines, ...) read_cells(list(path = local_lines(lines)), ...)

test_that("rows keep their widths and their lines", {
  rows <- cells_of(c("title", "", "a,\"b", "c\",5\" d", ",,", " e ,\"f\"\"\""), skip = 1)
  expect_identical(row_cells(rows, 1:2), list(c("a", "b\nc", "5\" d"), c("e", "f\"")))
  expect_equal(rows$line, c(3, 6))
  expect_identical(rows$columns[[3]], c("5\" d", ""))
  spaced <- cells_of(c("  a \t\"\"  \"b c\" ", "d e f"), " ")
  expect_identical(row_cells(spaced, 1), list(c("a", "", "b c")))
})

test_that("a mark inside cells is not the separator", {
  expect_identical(cells_of(c("animal y cross", "a 1.5 p,q", "b 2.5 r,s"))$sep, " ")
  expect_identical(cells_of(c("animal y", "a 1,5", "b 2,5"))$sep, " ")
  expect_identical(cells_of(c("animal,grain yield", "cow 1,5", "cow 2,5"))$sep, ",")
})
