on_first_use({
  counts <- random_counts(9, 4, missing = 0.2)
})

test_that("counts come back as they went in, at every size of the last byte", {
  for (n in 1:9) {
    part <- counts[seq_len(n), , drop = FALSE]
    expect_identical(as.matrix(as_genotypes(part)), part)
    expect_identical(as_genotypes(part + 0), as_genotypes(part))
  }
})

test_that("polyploid counts are exact, and dosages within half a step", {
  for (ploidy in c(1, 3, 4, 6, 7, 32)) {
    whole <- random_counts(9, 4, missing = 0.2, ploidy = ploidy)
    expect_identical(as.matrix(as_genotypes(whole, ploidy = ploidy)) + 0, whole + 0)
  }
  dosages <- counts * pi / 4
  expect_lte(max(abs(as.matrix(as_genotypes(dosages)) - dosages), na.rm = TRUE), 0.5 / 30000)
  expect_identical(as.matrix(as_genotypes(round(dosages, 4))), round(dosages, 4))
})

test_that("a data frame's IDs are found in a column or the row names", {
  expected <- as_genotypes(counts)
  table <- as.data.frame(counts)
  with_column <- function(...) data.frame(..., row.names = NULL)
  expect_identical(as_genotypes(table), expected)
  expect_identical(as_genotypes(with_column(table, ID = rownames(counts))), expected)
  expect_identical(as_genotypes(with_column(line = factor(rownames(counts)), table)), expected)
  expect_identical(as_genotypes(data.table::data.table(id = rownames(counts), counts)), expected)
  numbered <- with_column(line = 1e5 * 1:9, table)
  expect_identical(rownames(as_genotypes(numbered, id = "line"))[[1]], "100000")
  expect_cubreed_error(as_genotypes(numbered), "ids", "Name the column of IDs")
  expect_cubreed_error(as_genotypes(numbered, id = "lines"), "argument", "no column lines")
})

test_that("a column with no calls is a missing marker, whatever its type", {
  table <- data.frame(id = c("a", "b"), m1 = c(0, 2), m2 = NA, m3 = NA_character_)
  expect_identical(c(as.matrix(as_genotypes(table))), c(0L, 2L, rep(NA, 4)))
})

test_that("a map is matched by name", {
  map <- data.frame(
    marker = paste0("m", 5:1), chromosome = factor(c("X", 2, 2, 1, 1)), position = 50:46,
    allele = c("A", "C", "G", "T", "A")
  )
  expect_identical(as_genotypes(counts, map)$map, data.frame(
    marker = paste0("m", 1:4), chromosome = c("1", "1", "2", "2"), position = c(46, 47, 48, 49),
    allele = c("A", "T", "G", "C"), other_allele = NA_character_, cm = NA_real_
  ))
  expect_cubreed_error(as_genotypes(counts, map[-2, ]), "markers", "absent or repeated: \"m4\"")
  expect_cubreed_error(as_genotypes(counts, map[c(1:5, 5), ]), "markers", "repeated: \"m1\"")
  expect_cubreed_error(as_genotypes(counts, transform(map, allele = TRUE)), "markers", "logical")
  expect_cubreed_error(as_genotypes(counts, transform(map, position = "1")), "markers", "numeric")
  expect_cubreed_error(as_genotypes(counts, map[-1]), "argument", "column marker")
  expect_warning(as_genotypes(counts, cbind(map, r2 = 1)), "r2", class = "cubreed_warning_markers")
})

test_that("markers without names take the map's, or numbers", {
  colnames(counts) <- NULL
  expect_identical(colnames(as_genotypes(counts)), paste0("marker_", 1:4))
  expect_identical(colnames(as_genotypes(counts, data.frame(marker = letters[4:1]))), letters[4:1])
  expect_cubreed_error(as_genotypes(counts, data.frame(marker = "a")), "markers", "4 unnamed")
})

test_that("a code that is no count is refused, with its place and a remedy", {
  with_code <- function(code) as_genotypes(replace(counts, cbind(3, 2), code))
  expect_cubreed_error(with_code(-9L), "genotypes", "\"i3\" has -9 at marker \"m2\".*set it to NA")
  expect_cubreed_error(with_code(5), "genotypes", "has 5.*ploidy")
  expect_cubreed_error(with_code(-1), "genotypes", "add 1")
  expect_cubreed_error(with_code(2.001), "genotypes", "2.001")
  expect_cubreed_error(with_code(Inf), "genotypes", "Inf")
  expect_cubreed_error(with_code("AG"), "genotypes", "numeric matrix")
  mixed <- data.frame(id = "a", m1 = "AG", m2 = 0)
  expect_cubreed_error(as_genotypes(mixed), "genotypes", "m1.*numeric")
})

test_that("IDs must be present and distinct", {
  with_ids <- function(ids) as_genotypes(`rownames<-`(counts, ids))
  expect_cubreed_error(with_ids(NULL), "ids", "row names")
  expect_cubreed_error(with_ids(c(1:8, 2)), "ids", "1 ID is duplicated.*\"2\"")
  expect_cubreed_error(with_ids(c(1:8, NA)), "ids", "Individual 9")
  expect_cubreed_error(as_genotypes(data.frame(id = 1e17, m1 = 0)), "ids", "last digits")
})

test_that("an empty matrix and a wrong ploidy are refused", {
  expect_cubreed_error(as_genotypes(counts[, 0]), "genotypes", "at least one")
  expect_cubreed_error(as_genotypes(counts, ploidy = 2.5), "argument", "ploidy")
})

test_that("numbers are read by their coding, and 0 and 1 alone are not taken on trust", {
  inbred <- 1L * (counts > 0)
  expect_warning(as_genotypes(inbred), "0/1", class = "cubreed_warning_genotypes")
  expect_identical(as.matrix(as_genotypes(inbred, coding = "0/1")), 2L * inbred)
  expect_identical(as.matrix(as_genotypes(inbred, coding = "0/1/2")), inbred)
  expect_identical(as.matrix(as_genotypes(inbred, ploidy = 1)), inbred)
  expect_identical(as_genotypes(counts - 1, coding = "-1/0/1"), as_genotypes(counts))
  expect_identical(as_genotypes(10 * counts - 10, coding = "-10/0/10"), as_genotypes(counts))
  expect_cubreed_error(as_genotypes(counts, coding = "0/1"), "genotypes", "coding.*has 2")
})

test_that("letter calls mean what they do in a file", {
  for (ploidy in c(2, 4)) {
    panel <- random_panel(3, ploidy)
    expected <- as_genotypes(panel$counts, panel$map, ploidy)
    spelt <- function(...) `dimnames<-`(t(spell_calls(panel, NA, ...)), dimnames(panel$counts))
    expect_identical(as_genotypes(spelt(), panel$map), expected)
    table <- as.data.frame(spelt("/"), stringsAsFactors = TRUE)
    expect_identical(as_genotypes(table, panel$map), expected)
    expect_identical(as_genotypes(spelt("|", list("1", "0")), panel$map), expected)
  }
  alleles <- data.frame(id = c("a", "b"), s_1 = c(1, 2), s_2 = 2, t_1 = c(0, 1), t_2 = c(0, 2))
  expect_identical(
    as.matrix(as_genotypes(alleles, coding = "alleles")),
    cbind(s = c(a = 1L, b = 2L), t = c(NA, 1L))
  )
  many <- cbind(s = c(a = "AG", b = "CC"), t = "AT")
  expect_message(expect_identical(colnames(as_genotypes(many)), "t"), "more than two alleles")
})

test_that("64-bit and labelled calls are the numbers that they stand for", {
  skip_if_not_installed("bit64")
  skip_if_not_installed("haven")
  table <- data.frame(id = c("a", "b", "c"), m1 = bit64::as.integer64(c(2, NA, 1)))
  table$m2 <- haven::labelled_spss(c(0, 2, 1), c(failed = 1), na_values = 1)
  expect_identical(c(as.matrix(as_genotypes(table))), c(2L, NA, 1L, 0L, 2L, NA))
  wide <- structure(bit64::as.integer64(c(counts)), dim = dim(counts), dimnames = dimnames(counts))
  expect_identical(as.matrix(as_genotypes(wide)), counts)
})
