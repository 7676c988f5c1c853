read_lines <- function(lines, ..., ending = "\n") {
  path <- withr::local_tempfile(fileext = ".csv")
  writeBin(charToRaw(paste(lines, collapse = ending)), path)
  read_phenotypes(path, ...)
}

expect_refused <- function(lines, pattern, ...) {
  testthat::expect_error(read_lines(lines, ...), loosely(pattern), class = "cubreed_error_file")
}

read_with_warning <- function(lines, pattern, ..., class = "cubreed_warning_file") {
  testthat::expect_warning(table <- read_lines(lines, ...), loosely(pattern), class = class)
  table
}

trial <- data.frame(
  id = c("007", "1E5", "123456789012345678"), sex = "F", "yield/ha" = c(5.25, NA, -1234.5),
  plots = c(1, 2, 3), check.names = FALSE
)
trial_csv <- c("id,sex,yield/ha,plots", "007,F,5.25,1", "1E5,F,NA,2")
trial_csv <- c(trial_csv, "123456789012345678,F,-1234.5,3")
trial_forms <- list(
  commas = trial_csv,
  padded = gsub(",", " , ", trial_csv),
  tabs = chartr(",", "\t", trial_csv),
  spaces = paste(" ", gsub(",", "   ", trial_csv), ""),
  semicolons = chartr(",.", ";,", trial_csv),
  spaces_and_decimal_commas = chartr(",.", " ,", trial_csv),
  quoted = gsub("([^,]+)", "\"\\1\"", trial_csv),
  empty_columns = paste0(trial_csv, ",,"),
  empty_rows = c("", trial_csv[1:2], ",,,", " ", trial_csv[3:4], "", ""),
  tab_after_header = paste0(chartr(",", "\t", trial_csv), c("\t", "", "", ""))
)

test_that("a table reads the same however it was saved", {
  for (form in trial_forms) {
    for (ending in c("\n", "\r\n", "\r")) {
      expect_identical(expect_silent(read_lines(form, ending = ending)), trial)
    }
  }
  expect_identical(read_lines(paste0(c("\ufeff", "", "", ""), trial_csv)), trial)
})

test_that("a title is skipped with a message, or silently with skip", {
  for (form in trial_forms) {
    for (title in c("Yields", "Trial of 2024 at site A", "# Sown on 3 May: \"early\"")) {
      lines <- c(title, "", form)
      expect_message(table <- read_lines(lines), "Skipped", class = "cubreed_message_file")
      expect_identical(table, trial)
      expect_identical(expect_silent(read_lines(lines, skip = 1)), trial)
    }
  }
  expect_identical(suppressMessages(read_lines(c("Trial, site A", trial_forms$tabs))), trial)
  tassel <- c("<Phenotype>\t", "taxa\tdata", "Taxa\ty", "33-16\tNaN")
  expect_identical(suppressMessages(read_lines(tassel)), data.frame(Taxa = "33-16", y = NA_real_))
})

test_that("a first record is not taken for the header", {
  expect_refused(c("a 1.5", "b 2"), "Line 1 .*columns")
  expect_refused(c("a NA", "b 2"), "Line 1 .*columns")
  expect_identical(read_lines(c("a 1.5", "b 2"), columns = c("id", "y"))$y, c(1.5, 2))
  expect_named(read_lines(c("line,2019,2020", "a,1,2")), c("line", "2019", "2020"))
  expect_named(read_lines(c("line,1,2", "a,1,2"), skip = 0), c("line", "1", "2"))
})

test_that("the ID column is the one asked for, else id, else the first", {
  expect_identical(read_lines(c("a,b", "1,2")), data.frame(a = "1", b = 2))
  expect_identical(read_lines(c("a,ID", "1,2")), data.frame(a = 1, ID = "2"))
  expect_identical(read_lines(c("ID,id", "1,2")), data.frame(ID = 1, id = "2"))
  expect_identical(read_lines(c("id,b", "1,2"), id = "b"), data.frame(id = 1, b = "2"))
  expect_identical(read_lines(c("id", "1", "2")), data.frame(id = c("1", "2")))
  read_with_warning(c("id,y", "a,1", ",2"), "line 3", class = "cubreed_warning_ids")
})

test_that("codes stay text", {
  lines <- c("id,sire,tag,ok,dam", "a,01,1234567890123456,T,1E5", "b,12,1,F,2")
  expect_identical(quietly(read_lines(lines, text = "dam")), data.frame(
    id = c("a", "b"), sire = c("01", "12"), tag = c("1234567890123456", "1"), ok = c("T", "F"),
    dam = c("1E5", "2")
  ))
})

test_that("quoted cells keep separators, quotes, line breaks and accents in any locale", {
  lines <- c(
    "id,plant note,y", "a,\"x, \"\"y\"\"\",1", "b,5\" tall,2", "c,\"one", "", "two\",3",
    "Zo\u00eb,\"\",4"
  )
  for (locale in c(Sys.getlocale("LC_CTYPE"), "C")) {
    withr::local_locale(c(LC_CTYPE = locale))
    table <- expect_silent(read_lines(lines))
    expect_identical(table$`plant note`, c("x, \"y\"", "5\" tall", "one\n\ntwo", NA))
    expect_identical(table$id[[4]], "Zo\u00eb")
  }
  expect_refused(c(lines, "e,f"), "Line 8 ")
})

test_that("empty and repeated names are repaired with a warning", {
  expected <- data.frame(column_1 = c(1, 2), id = c("a", "b"), y = c(3, 4))
  csv <- utils::capture.output(utils::write.csv(expected[-1]))
  expect_identical(read_with_warning(csv, "row names"), expected)
  spaces <- utils::capture.output(utils::write.table(expected[-1]))
  expect_identical(read_with_warning(spaces, "row names"), expected)
  expect_named(read_with_warning(c("id,y,y", "a,1,2"), "y_1"), c("id", "y", "y_1"))
})

test_that("-9 and -999 are missing only on request", {
  lines <- c("id,y", paste0(letters[1:7], ",", c("NA", "", ".", "NaN", "-999", "-999.0", "2")))
  expect_identical(read_with_warning(lines, "line 6.*na = -999")$y, c(rep(NA, 4), -999, -999, 2))
  expect_identical(expect_silent(read_lines(lines, na = -999))$y, c(rep(NA, 6), 2))
  expect_silent(read_lines(c("id,y", "a,-12", "b,-9", "c,4")))
})

test_that("a stray word keeps its column as text and is reported", {
  lines <- c("id,y", "a,1.5", "", "b,{dead}", "c,{dead}", "d,{dead}")
  table <- read_with_warning(lines, "Column y .*[{]dead[}]. on line 4")
  expect_identical(table$y, c("1.5", rep("{dead}", 3)))
  expect_identical(read_lines(lines, na = "{dead}")$y, c(1.5, NA, NA, NA))
  expect_silent(read_lines(lines, text = "y"))
  read_with_warning(c("id\ty", "a\t1.5", "b\t2,5", "c\t3.5"), "2,5. on line 3")
})

test_that("a mark that may separate thousands needs dec", {
  for (lines in list(c("id;y", "a;7", "b;1,234"), c("id,y", "a,7", "b,\"1,234\""))) {
    expect_refused(lines, "Line 3 .*1,234.*dec")
    expect_identical(read_lines(lines, dec = ".")$y, c(7, 1234))
    expect_identical(read_lines(lines, dec = ",")$y, c(7, 1.234))
  }
  expect_refused(c("id;y", "a;1.234"), "Line 2 .*1.234.*dec")
  expect_refused(c("id;y", "a;1.234", "b;2,5"), "Line 2 .*1.234.*dec")
  expect_identical(read_lines(c("id;y", "a;1,234", "b;\u{2212}2,5"))$y, c(1.234, -2.5))
  expect_identical(read_lines(c("id;y", "a;-1.234,5", "b;1 000"), dec = ",")$y, c(-1234.5, 1000))
})

test_that("a damaged row is an error wherever it is", {
  for (line in c(2, 150, 300)) {
    good <- c("id,x,y", rep("a,1,2", 299))
    expect_refused(replace(good, line, "a,1"), paste("Line", line, ".*2 cells, not 3"))
    expect_refused(replace(good, line, "a,1,2,3"), paste("Line", line, ".*4 cells, not 3"))
    expect_refused(replace(good, line, "a,1,5,"), paste("Line", line, ".*4 cells, not 3"))
    expect_refused(replace(good, line, "a,\"1,2"), paste("Line", line, ".*quote"))
  }
  expect_refused(sub("007\"", "007", trial_forms$quoted), "Line 2 .*quote")
  expect_refused(c("id,y", "a,1,5", "b,2,5"), "Line 2 .*3 cells, not 2")
  read_with_warning(c("id,note,y", "a,\",1", "b,\",2"), "line 2 .*other records")
})

test_that("a file without records is an error", {
  expect_refused("", "is empty")
  expect_refused(c("id,y", ""), "Line 1 .*no records")
  expect_refused(trial_csv, "is empty", skip = 9)
  workbook <- withr::local_tempfile(fileext = ".xlsx", lines = "PK")
  expect_error(read_phenotypes(workbook), "CSV", class = "cubreed_error_file")
})

test_that("thousands are read where no other decimal mark would fit", {
  expect_identical(read_lines(c("id;y", "a;1,234.5", "b;1,500"))$y, c(1234.5, 1500))
  expect_identical(read_lines(c("id;y", "a;1.234.567", "b;1.500"))$y, c(1234567, 1500))
})

test_that("totals below the records are passed over with a message", {
  lines <- c(trial_csv, "Total,,-1229.25,6", "MEAN,,#DIV/0!,2")
  expect_message(table <- read_lines(lines), "summary on line 5 and 6")
  expect_identical(table, trial)
  expect_identical(read_lines(c("id,y", "Sum,1", "b,2"))$id, c("Sum", "b"))
})

test_that("no record is dropped for its name", {
  lines <- c("id,sex,y", "Bess,F,1.5", "Duke,M,2.5")
  for (last in c("Count,,0.7", "Count,M,2", "Mean,,", "Total,,4.2")) {
    expect_message(table <- read_lines(c(lines, last)), "kept as a record")
    expect_identical(nrow(table), 3L)
  }
  both <- suppressMessages(read_lines(c(lines, "Count,,0.7", "Average,,1.57")))
  expect_identical(both$id, c("Bess", "Duke", "Count"))
  expect_identical(quietly(read_lines(c("id;y", "a;1,5", "b;2", "Total;3,5")))$y, c(1.5, 2))
})

test_that("no ID is touched by na", {
  table <- expect_silent(read_lines(c("id,y", "0,1", "-9,0", "x,x"), na = c(0, -9, "x")))
  expect_identical(table, data.frame(id = c("0", "-9", "x"), y = c(1, NA, NA)))
})

test_that("spellings of one number are read as it, but not in silence", {
  for (pair in list(c("1.1", "1.10"), c("12E3", "120E2"), c("5", "+5"))) {
    lines <- c("id,family", paste0(c("a", "b", "c"), ",", c(pair[[1]], "7", pair[[2]])))
    table <- read_with_warning(lines, "lines 2 and 4.*text = .family")
    expect_identical(table$family, as.numeric(c(pair[[1]], 7, pair[[1]])))
    expect_identical(expect_silent(read_lines(lines, text = "family"))$family[-2], pair)
  }
  expect_silent(read_lines(c("id,y", "a,1.10E-16", "b,1.1E-16", "c,-0.0", "d,0.0")))
  expect_message(read_lines(c("id,age", "a,09", "b,10")), "age stays text.*09")
})

test_that("the words in a column of numbers are named, even if they are more varied", {
  lines <- c("id,parity", paste0(letters[1:5], ",", c("1", "2", "n/a", "?", "-")))
  read_with_warning(lines, "parity.*n/a.*[?].*-.*lines 4, 5,? and 6")
  expect_identical(read_lines(lines, na = c("n/a", "?", "-"))$parity, c(1, 2, NA, NA, NA))
  scores <- c(rep(1:2, 10), "dead", "sold", "culled")
  read_with_warning(c("id,y", paste0("i", 1:23, ",", scores)), "dead.*sold.*culled")
  expect_silent(read_lines(c("id,pen", "a,north", "b,south", "c,east", "d,4")))
})

test_that("spaces and apostrophes between thousands leave no doubt", {
  for (gap in c(" ", "\u00a0", "\u202f", "'")) {
    lines <- c("id;milk", paste0(c("a;8", "b;9", "c;10"), gap, c("123,5", "020,25", "000")))
    expect_identical(read_lines(enc2utf8(lines))$milk, c(8123.5, 9020.25, 1e4))
  }
  expect_refused(c("id;x;y", "a;1 000;1,234"), "1,234.*dec")
})

test_that("a long table reads the same by the fast way as by the usual one", {
  withr::local_seed(1)
  n <- 4000
  table <- data.frame(
    id = sprintf("%05d", 1:n), note = sample(c("Zo\u00eb", "a-b", NA), n, TRUE),
    y = replace(round(stats::rnorm(n), 4), 1:3, c(NA, -999, 1e-4)),
    fat = sprintf("%.2f", stats::rnorm(n)), pen = 1:8
  )
  outcome <- function(lines, is_fast, ...) {
    path <- local_lines(lines, ".csv")
    said <- character()
    note <- function(condition) {
      said <<- c(said, gsub("file[0-9a-f]+|\\s", "", conditionMessage(condition)))
      rlang::cnd_muffle(condition)
    }
    read <- read_phenotypes
    environment(read) <- rlang::env(environment(read), is_long_text = function(path) is_fast)
    value <- tryCatch(withCallingHandlers(read(path, ...), warning = note, message = note),
      error = function(error) class(error)
    )
    list(value, said)
  }
  is_plain <- function(lines) {
    !is.null(read_plain_records(list(path = local_lines(lines)), NULL, NULL, NULL, NULL, "UTF-8"))
  }
  csv <- c(paste(names(table), collapse = ","), do.call(paste, c(table, sep = ",")))
  plain <- list(
    csv, chartr(",.", ";,", csv), chartr(",", "\t", gsub("NA", "", csv)), gsub(",", "  ", csv),
    sub("^(\\w+),([^,]+)", "\"\\1\",\"\\2\"", csv), c(gsub("NA", ".", csv), "")
  )
  for (lines in plain) {
    expect_true(is_plain(lines))
    expect_equal(outcome(lines, TRUE), outcome(lines, FALSE), tolerance = 1e-15)
  }
  expect_equal(outcome(csv, TRUE, na = c(-999, "00007"))[[1]]$y[1:3], c(NA, NA, 1e-4))
  odd_cells <- c("z,a,1.10,1.00,1", "z,a,1,1.0,1", "z,a,1,1.00,01", "z,a,dead,\"1.00\",1")
  for (last in odd_cells) {
    expect_true(is_plain(c(csv, last)))
    expect_equal(outcome(c(csv, last), TRUE), outcome(c(csv, last), FALSE), tolerance = 1e-15)
  }
  odd_rows <- c("z,a,1,1.00", ",,,,", "z, a,1,1.00,1", "Total,,,,18000", "z,\"a,1,1.00,1")
  for (last in odd_rows) expect_false(is_plain(c(csv, last)))
  expect_false(is_plain(append(csv, ",,kg,%,", 1)))
})

test_that("text comes back from a report as it was", {
  text <- c("NA", " b", "b ", ".", "'NA", "' b '", " ", "=1", "'=1 ", "a'", "NAB", NA)
  table <- data.frame(id = c(text[-12], "z"), " note" = text, check.names = FALSE)
  path <- withr::local_tempfile()
  write_report(table, path)
  expect_identical(read_phenotypes(path), table)
})

test_that("bad options are named", {
  options <- list(
    id = "animal", sep = "ab", dec = ";", na = list(), text = "dam", skip = -1, columns = 1,
    header = TRUE
  )
  for (name in names(options)) {
    expect_error(
      do.call(read_lines, c(list(trial_csv), options[name])), paste0("`", name, "`"),
      class = "cubreed_error_argument"
    )
  }
})

test_that("real files agree with read.csv()", {
  folder <- Sys.getenv("CUBREED_DATA")
  skip_if(folder == "", "CUBREED_DATA is not set")
  for (path in file.path(folder, c("mice", "pine", "wheat"), "phenotypes.csv")) {
    expected <- utils::read.csv(path, colClasses = c(id = "character"), na.strings = c("NA", ""))
    expect_equal(read_phenotypes(path), expected)
  }
})

test_that("a header may name its column of row numbers #", {
  found <- read_phenotypes(local_lines(c("#,id,yield", "1,a,5.1", "2,b,6.2")))
  expect_identical(found[-1], data.frame(id = c("a", "b"), yield = c(5.1, 6.2)))
})
