read_typed <- function(lines, ..., ending = "\n", extension = ".txt") {
  path <- withr::local_tempfile(fileext = extension)
  connection <- if (endsWith(extension, ".gz")) gzfile(path, "wb") else file(path, "wb")
  writeLines(enc2utf8(lines), connection, sep = ending, useBytes = TRUE)
  close(connection)
  links_of(read_pedigree(path, ...))
}

typed_rows <- c("007,01,1E5", "01,0,.", "1E5,NA,0")
typed_links <- data.frame(
  id = c("007", "01", "1E5"), sire = c("01", NA, NA), dam = c("1E5", NA, NA)
)

test_that("any separator and line ending will do, with or without a header", {
  for (sep in c(",", ";", "\t", "   ", "|")) {
    for (header in list(NULL, "Animal,Sire,Dam", "V1,V2,V3", "#id,father,mother")) {
      lines <- gsub(",", sep, c(header, typed_rows))
      expect_identical(expect_silent(read_typed(lines)), typed_links)
      lines[[1]] <- paste0("\ufeff", lines[[1]])
      expect_identical(read_typed(lines, ending = "\r\n", extension = ".csv.gz"), typed_links)
    }
  }
  expect_identical(read_typed(c("# id sire dam", gsub(",", " ", typed_rows))), typed_links)
})

test_that("a first row of names is not taken for a header", {
  firsts <- list(
    c("A,,", "B,,", "C,A,B"), c("F1,P1,P2", "F2,F1,F1"), c("Calf,Sire,Dam", "Sire,0,0", "Dam,0,0"),
    c("Sire,0,0", "x1,0,0"), c("Daisy,Bob,Rose", "Bob,Tom,Ann"), "a,b,c", c("x1,y1,z1", "x2,y2,z2")
  )
  for (lines in firsts) {
    found <- suppressMessages(read_typed(lines))
    expect_identical(found$id[seq_along(lines)], sub(",.*", "", lines))
  }
  lines <- c("Daisy,Bob,Rose", "Tom,0,0")
  expect_warning(kept <- suppressMessages(read_typed(lines)), "taken as an individual")
  expect_identical(suppressMessages(read_typed(lines, header = FALSE)), kept)
})

test_that("a header is found in other words, below a title, and where files were joined", {
  expect_message(found <- read_typed(c("vaca,padre,madre", typed_rows)), "padre as the sire")
  expect_identical(found, typed_links)
  given <- read_typed(c("x,y,z", typed_rows), sire = "z", dam = "y", id = "x")
  expect_identical(given$sire, typed_links$dam)
  joined <- c("Herd book,,", "", "id,sire,dam", typed_rows[1], "id,sire,dam", typed_rows[-1])
  expect_message(found <- read_typed(joined), loosely("lines 1 and 5"))
  expect_identical(found, typed_links)
  expect_message(found <- read_typed(c("sep=,", "# Herd book", typed_rows)), "Skipped")
  expect_identical(found, typed_links)
  expect_identical(read_typed(c("Herd book", typed_rows), skip = 1), typed_links)
})

test_that("other columns are kept, and are used by name or by number", {
  lines <- paste0(typed_rows, c(",F,2003,1.5", ",M,2001,", ",F,2002,3"))
  found <- read_typed(c("id,sire,dam,sex,born,ebv", lines))
  expect_identical(found[4:6], data.frame(
    sex = c("F", "M", "F"), born = c(2003, 2001, 2002), ebv = c(1.5, NA, 3)
  ))
  expect_named(read_typed(lines), c("id", "sire", "dam", "column_4", "column_5", "column_6"))
  expect_cubreed_error(read_typed(lines, sire = 3, dam = 2, sex = 4), "pedigree", "female sex")
  expect_identical(read_typed(c("b a", "a 0"), dam = 2)$dam, c("a", NA))
  fam <- read_typed(c("f 007 01 1E5 2 -9", "f 01 0 0 1 -9", "f 1E5 0 0 2 3"), extension = ".fam")
  expect_identical(fam[1:3], typed_links)
})

test_that("a sheet reads as its text does", {
  skip_if_not_installed("openxlsx")
  path <- withr::local_tempfile(fileext = ".xlsx")
  table <- data.frame(Dam = c(2, NA, 0), Animal = c(3, 1e5, 2), Sire = c(1e5, 0, NA))
  openxlsx::write.xlsx(table, path)
  expect_identical(read_pedigree(path), as_pedigree(table))
  openxlsx::write.xlsx(table[c(2, 3, 1)], path, colNames = FALSE)
  expect_identical(read_pedigree(path), as_pedigree(table))
})

test_that("a pedigree with groups survives being written", {
  pedigree <- as_pedigree(data.frame(id = 1:2, sire = c("g", 1), dam = "g"), groups = "g")
  path <- withr::local_tempfile(fileext = ".csv")
  utils::write.csv(pedigree, path, row.names = FALSE)
  expect_identical(read_pedigree(path), pedigree)
})

test_that("a file that cannot be read whole is refused, with its line", {
  expect_cubreed_error(read_typed(c(typed_rows, "8,007")), "file", "Line 4 .* has 2 cells")
  expect_cubreed_error(read_typed(c(typed_rows, "", ",01,1E5")), "pedigree", "no ID on line 5")
  expect_cubreed_error(read_typed("id,sire,dam"), "file", "no records")
  expect_cubreed_error(read_typed(character()), "file", "empty")
  expect_cubreed_error(read_typed(c("a", "b")), "pedigree", "needs a column")
})

test_that("a gzipped table is read, unless it was cut short", {
  path <- withr::local_tempfile(fileext = ".csv.gz")
  table <- data.frame(id = paste0("a", 1:5000), weight = 1:5000 / 4)
  utils::write.csv(table, gzfile(path), row.names = FALSE)
  expect_identical(read_phenotypes(path), table)
  bytes <- readBin(path, "raw", 1e6)
  for (lost in c(4, 9, 5000)) {
    writeBin(utils::head(bytes, -lost), path)
    expect_cubreed_error(read_phenotypes(path), "file", "cut short")
  }
})

test_that("the Hinterwald cattle's planted errors are all found", {
  path <- real_data("hinterwald", "pedigree.csv.gz")
  error <- expect_cubreed_error(suppressMessages(read_pedigree(path)), "pedigree", "cut = TRUE")
  for (id in c("276000810087663", "276000802875148", "276000811476506")) {
    expect_match(conditionMessage(error), id)
  }
  expect_warning(
    pedigree <- suppressMessages(read_pedigree(path, cut = TRUE)),
    "276000800000591.*276000810940408"
  )
  cuts <- dropped(pedigree)
  expect_identical(c(table(cuts$reason)), c(loop = 2L, `sire is female` = 19L))
  expect_setequal(cuts$parent[cuts$reason == "loop"], c("276000890878480", "276000811476506"))
  expect_identical(nrow(inbreeding(pedigree)), 10865L)
})
