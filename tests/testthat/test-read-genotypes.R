# Reads a file set after `edit` has changed the lines of its .bim or its .fam.
read_edited <- function(extension, edit, ..., n = 10) {
  bed <- local_plink(random_counts(n, 30, missing = 0.1))
  path <- sub("bed$", extension, bed)
  lines <- edit(readLines(path))
  writeLines(lines, path, useBytes = TRUE)
  read_genotypes(bed, ...)
}

test_that("a .bed gives counts of the first allele, at every size of the last byte", {
  for (n in 5:8) {
    counts <- random_counts(n, 30, missing = 0.2)
    genotypes <- read_genotypes(local_plink(counts))
    expect_identical(as.matrix(genotypes), counts)
    expect_identical(genotypes$codes, as_genotypes(counts)$codes)
  }
  expect_identical(genotypes$map[2, ], data.frame(
    marker = "m2", chromosome = "1", position = 2, allele = "T", other_allele = "C",
    cm = NA_real_, row.names = 2L
  ))
})

test_that("the path may be any of the three files, or their stem", {
  bed <- local_plink(random_counts(5, 3))
  expect_identical(read_genotypes(sub(".bed$", "", bed)), read_genotypes(bed))
  expect_identical(read_genotypes(sub("bed$", "fam", bed)), read_genotypes(bed))
})

test_that("line endings, marks, padding and quotes change nothing", {
  clean <- read_edited("fam", identity)
  edits <- list(
    function(x) paste0(x, "\r"), function(x) paste(x, collapse = "\r"), function(x) c("", x, " "),
    function(x) c(paste0("\ufeff", x[[1]]), x[-1]), function(x) paste0(" ", x, "\t"),
    function(x) gsub("[ \t]", " \t ", x), function(x) gsub("(\\S+)", "\"\\1\"", x)
  )
  for (edit in edits) {
    expect_identical(read_edited("fam", edit), clean)
    expect_identical(read_edited("bim", edit), clean)
  }
})

test_that("IDs, chromosomes and alleles stay text", {
  ids <- c("007", "1E5", "123456789012345678", "NA", "O'Neil#2", "Bj\u00f6rk", "T", "a,b", "7", "0")
  expect_identical(rownames(read_edited("fam", function(x) paste(0, ids, "0 0 0 -9"))), ids)
  lines <- c("X m1 0 1e+05 1 2", "0 m2 0 0 0 a", "chr01 . 0.5 7 AT .")
  map <- read_edited("bim", function(x) c(lines, x[-(1:3)]))$map[1:3, ]
  expect_identical(map, data.frame(
    marker = c("m1", "m2", "."), chromosome = c("X", "0", "chr01"), position = c(1e5, 0, 7),
    allele = c("1", NA, "AT"), other_allele = c("2", "a", NA), cm = c(0, 0, 0.5)
  ))
})

test_that("another encoding is named, never guessed", {
  latin <- function(x) c(iconv("0 Bj\u00f6rk 0 0 0 -9", "UTF-8", "latin1"), x[-1])
  expect_cubreed_error(read_edited("fam", latin), "file", "encoding")
  expect_identical(rownames(read_edited("fam", latin, encoding = "latin1"))[[1]], "Bj\u00f6rk")
})

test_that("IDs that repeat between families can take the family's name", {
  families <- function(x) paste(rep(c("A", "B"), each = 5), 1:5, "0 0 0 -9")
  expect_cubreed_error(read_edited("fam", families), "ids", "duplicated.*family_sep")
  expect_identical(rownames(read_edited("fam", families, family_sep = "_"))[5:6], c("A_5", "B_1"))
})

test_that("a .bed that is truncated or is something else is refused", {
  with_bytes <- function(edit) {
    bed <- local_plink(random_counts(10, 30))
    writeBin(edit(readBin(bed, "raw", 1000)), bed)
    read_genotypes(bed)
  }
  expect_cubreed_error(with_bytes(function(x) x[1:50]), "file", "truncated.*50 bytes.*take 93")
  expect_cubreed_error(with_bytes(function(x) raw()), "file", "empty or truncated")
  expect_cubreed_error(with_bytes(function(x) c(x, x[1:2])), "file", "does not match")
  expect_cubreed_error(with_bytes(function(x) replace(x, 3, as.raw(0))), "file", "individual-major")
  expect_cubreed_error(with_bytes(function(x) charToRaw("chr1\t1\t9")), "file", "intervals")
})

test_that("a .bim or .fam of the wrong length is refused, even within one byte", {
  expect_cubreed_error(read_edited("bim", function(x) x[-1]), "file", "30 markers: check the .bim")
  expect_cubreed_error(read_edited("fam", function(x) x[-(1:4)]), "file", "9 to 12 individuals")
  expect_cubreed_error(read_edited("fam", function(x) x[-1]), "file", "calls for more")
  longer <- function(x) c(x, "0 extra 0 0 0 -9")
  expect_cubreed_error(read_edited("fam", longer), "file", "unused space.*trust_fam")
  expect_cubreed_error(read_edited("fam", longer, n = 11), "file", "unused space")
  expect_identical(nrow(read_edited("fam", longer, trust_fam = TRUE)), 11L)
})

test_that("a header or a broken line is refused with its number", {
  header <- function(line) function(x) c(line, x)
  expect_cubreed_error(read_edited("fam", header("FID IID PAT MAT SEX P")), "file", "is a header")
  expect_cubreed_error(read_edited("bim", header("chr snp cm bp a1 a2")), "file", "Line 1.*\"bp\"")
  spaced <- function(x) replace(x, 4, "0 cow 12 0 0 0 -9")
  expect_cubreed_error(read_edited("fam", spaced), "file", "Line 4.*7 columns")
  expect_cubreed_error(read_edited("bim", function(x) character()), "file", "is empty")
})

test_that("an absent file and another format are named", {
  bed <- local_plink(random_counts(5, 3))
  file.rename(sub("bed$", "bim", bed), sub("bed$", "csv", bed))
  expect_cubreed_error(read_genotypes(bed), "file", "bim.* does not exist")
  expect_cubreed_error(read_genotypes(sub("bed$", "csv", bed)), "file", "format")
})

test_that("the pine files have their published size and share of missing calls", {
  counts <- as.matrix(read_genotypes(real_data("pine", "pine.bed")))
  expect_identical(dim(counts), c(926L, 4853L))
  expect_equal(round(mean(is.na(counts)), 3), 0.038)
})
