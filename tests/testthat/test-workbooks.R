table <- data.frame(
  id = c("007", "1E5", "123456789012345678", "é \"x\""), "grain yield" = c(5.25, NA, 1 / 3, -2e-7),
  plot = c(1e5, 2, 3, 4), note = c("a, b", NA, "two\nlines", "T"), check.names = FALSE
)

local_workbook <- function(sheets, ..., envir = parent.frame()) {
  testthat::skip_if_not_installed("openxlsx")
  path <- withr::local_tempfile(fileext = ".xlsx", .local_envir = envir)
  openxlsx::write.xlsx(sheets, path, ...)
  path
}

test_that("a sheet's numbers keep their values whatever the decimal mark of its text", {
  given <- data.frame(id = c("a", "b", "c"), ratio = c(1.234, 2.125, 3), typed = c("1,5", "2", "3"))
  found <- read_phenotypes(local_workbook(given), dec = ",")
  expect_identical(found, transform(given, typed = c(1.5, 2, 3)))
})

test_that("a sheet gives the data frame that its text does", {
  text <- withr::local_tempfile()
  write_report(table, text)
  expect_equal(read_phenotypes(text), table, tolerance = 1e-14)
  expect_identical(read_phenotypes(local_workbook(table)), read_phenotypes(text))
  expect_identical(
    read_phenotypes(local_workbook(table, startRow = 3, startCol = 2)), read_phenotypes(text)
  )
})

test_that("titles, units, empty rows, dates and numeric IDs are read as people mean them", {
  cells <- data.frame(
    a = c("Trial 7", NA, "id", NA, "12", NA, "13"), b = c(NA, NA, "y", "kg", "1.5", NA, ".")
  )
  path <- local_workbook(list(notes = data.frame(x = 1), trial = cells), colNames = FALSE)
  expect_message(found <- read_phenotypes(path, sheet = "trial"), "above the header") |>
    expect_message("units")
  expect_identical(found, data.frame(id = c("12", "13"), y = c(1.5, NA)))
  expect_cubreed_error(read_phenotypes(path, sheet = 3), "argument", "notes.*trial")

  dated <- data.frame(id = c(100000, 2), born = as.Date(c("2024-01-31", NA)))
  expect_identical(
    read_phenotypes(local_workbook(dated)),
    data.frame(id = c("100000", "2"), born = c("2024-01-31", NA))
  )
  expect_warning(read_phenotypes(local_workbook(data.frame(id = 2^60, y = 1))), "15 digits")
})

test_that("a stray word in a sheet is reported with its row", {
  path <- local_workbook(data.frame(id = 1:4, y = c("1", "2", "dead", "4")))
  expect_warning(found <- read_phenotypes(path), loosely("dead.*line 4"))
  expect_type(found$y, "character")
})

test_that("an empty or false workbook is refused", {
  expect_cubreed_error(read_phenotypes(local_workbook(data.frame())), "file", "empty")
  expect_cubreed_error(read_phenotypes(local_lines("id,y", ".xlsx")), "file", "workbook")
})

test_that("no text in a report is a formula, and all of it comes back", {
  ids <- c("=1+1", "+A1", "-5", "@SUM(A1)", "'=x", "''-1", "'plain", "a=b")
  report <- data.frame(id = ids, "-gain" = -(1:8), dam = rev(ids), check.names = FALSE)
  path <- withr::local_tempfile()
  write_report(report, path)
  cells <- utils::read.csv(path, header = FALSE, colClasses = "character")
  expect_false(any(grepl("^[-=+@]", c(unlist(cells[1, ]), cells[[1]], cells[[3]]))))
  expect_identical(cells[[2]][-1], as.character(-(1:8)))
  expect_equal(read_phenotypes(path), report)
})
