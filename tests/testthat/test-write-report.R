written <- function(...) {
  path <- withr::local_tempfile()
  readLines(write_report(data.frame(...), path))[-1]
}

test_that("whole numbers are written in full, whatever the option scipen is", {
  withr::local_options(scipen = -5)
  ids <- c("100000", "3000000000", "840000000000000", "100000000000000")
  expect_identical(written(id = as.numeric(ids)), ids)
  expect_identical(written(id = 100000L, p = 1e-300, x = 0.25), "100000,1e-300,0.25")
  expect_identical(written(id = c(1234567890123456, NA)), c("\"1234567890123456\"", "NA"))
})

test_that("a table is not passed off as a workbook or as compressed", {
  for (ending in c(".xlsx", ".csv.gz")) {
    path <- withr::local_tempfile(fileext = ending)
    expect_warning(write_report(data.frame(a = 1), path), "plain CSV")
  }
})

test_that("64-bit integers keep every digit, and labelled codes for missing are missing", {
  skip_if_not_installed("bit64")
  skip_if_not_installed("haven")
  id <- bit64::as.integer64(c("9007199254740993", "100000"))
  y <- haven::labelled_spss(c(1.5, -9), na_values = -9)
  expect_identical(written(id, y), c("9007199254740993,1.5", "100000,NA"))
})
