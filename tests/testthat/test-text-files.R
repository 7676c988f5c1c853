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
