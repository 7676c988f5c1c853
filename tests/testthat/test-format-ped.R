read_set <- function(ped, map = c("1 a 0 10", "1 b 2.5 20", "2 c 0 30"), ...) {
  stem <- file.path(withr::local_tempdir(), "set")
  writeLines(enc2utf8(ped), paste0(stem, ".ped"), useBytes = TRUE)
  writeLines(map, paste0(stem, ".map"))
  read_genotypes(paste0(stem, ".ped"), ...)
}

ped <- c("F x 0 0 1 -9 A G C C A A", "F y 0 0 2 -9 G G C T 0 0", "F z x y 0 -9 0 0 T T A C")
expected <- rbind(x = c(a = 1L, b = 0L, c = 0L), y = c(2L, 1L, NA), z = c(NA, 2L, 1L))

test_that("a .ped has its pedigree, and its .map its centimorgans", {
  found <- read_set(ped)
  expect_identical(as.matrix(found), expected)
  expect_identical(found$map$cm, c(0, 2.5, 0))
  expect_identical(found$pedigree, data.frame(
    id = c("x", "y", "z"), sire = c(NA, NA, "x"), dam = c(NA, NA, "y"), sex = c("M", "F", NA),
    family = "F"
  ))
  expect_identical(read_set(ped, individuals = "z", family_sep = NULL)$pedigree$sire, "x")
  raw <- c("#IID PAT MAT SEX PHENOTYPE a_G", "z x y 2 -9 1")
  expect_identical(unlist(read_lines(raw)$pedigree, use.names = FALSE), c("z", "x", "y", "F", NA))
})

test_that("a dot, or a letter given as missing, is a missing call", {
  expect_identical(read_set(sub("-9(.*) 0 0", "-9\\1 . .", ped)), read_set(ped))
  expect_identical(read_set(sub("-9(.*) 0 0", "-9\\1 N N", ped), na = "N"), read_set(ped))
})

test_that("comments are passed over, and a line may have an ID alone before its calls", {
  map <- c("#Chromosome\tMarker ID", "1 a 0 10", " # two", "1 b 2.5 20", "2 c 0 30")
  expect_identical(read_set(c("# one", ped[1:2], "#two", ped[[3]]), map), read_set(ped))
  axiom <- c("#Sample Filename\tGenotypes", sub("^F (.) . . . -9 ", "\\1\t", ped))
  expect_identical(as.matrix(read_set(axiom, map)), expected)
  expect_identical(as.matrix(read_set("x A G", "1 a 0 10")), expected[1, 1, drop = FALSE])
  # With six columns, a .ped that is five cells short is not taken for one of those.
  expect_cubreed_error(read_set("F x 0 0 1 -9 A"), "file", "7 cells, not 12")
})

test_that("an individual that is commented out is named by its line", {
  expect_message(found <- read_set(sub("^F y", "#2 y", ped)), "line 2 .* as a comment")
  expect_identical(rownames(found), c("x", "z"))
})

test_that("the user's map is matched by name to a .ped's own, or else names its columns", {
  with_map <- function(markers, own = c("1 a 0 10", "1 b 2.5 20", "2 c 0 30")) {
    path <- withr::local_tempfile(fileext = ".ped", lines = ped)
    writeLines(own, withr::local_file(sub("ped$", "map", path)))
    read_genotypes(path, map = data.frame(marker = markers, chromosome = 7, position = 1:3))
  }
  sorted <- with_map(c("c", "a", "b"))
  expect_identical(as.matrix(sorted), expected)
  expect_identical(sorted$map$position, c(2, 3, 1))
  expect_identical(colnames(with_map(c("p", "q", "r"))), c("p", "q", "r"))
  expect_identical(as.matrix(with_map(c("a", "b", "c"), "1 b 0 10")), expected)
})

test_that("a negative position excludes a marker, in a .map and in a .bim", {
  map <- c("1 a 0 10", "1 b 0 -20", "2 c 0 30")
  expect_message(found <- read_set(ped, map), "1 marker left out: excluded by a negative position")
  expect_identical(as.matrix(found), expected[, -2])
  expect_identical(dropped(found)$marker, "b")
  bed <- local_plink(expected)
  writeLines(c("# A comment", paste(map, "T C")), sub("bed$", "bim", bed))
  expect_identical(as.matrix(quietly(read_genotypes(bed))), expected[, -2])
  expect_cubreed_error(read_set(ped, sub(" (\\d+)$", " -\\1", map)), "file", "No marker")
})

test_that("a .ped reads as PLINK 1.9 reads it, with or without padding between its cells", {
  panel <- random_panel(3)
  panel$map$chromosome <- "1"
  lines <- c("# A comment", text_formats$ped$lines(panel))
  map <- paste(1, panel$map$marker, 0.5, sprintf("%.0f", panel$map$position * c(1, 1, -1)[
    seq_len(nrow(panel$map)) %% 3 + 1
  ]))
  found <- quietly(read_set(lines, map))
  expect_identical(quietly(read_set(gsub("\\s", "  ", lines), map)), found)
  skip_if_not(nzchar(Sys.which("plink1.9")), "No plink1.9")
  stem <- file.path(withr::local_tempdir(), "set")
  writeLines(enc2utf8(lines), paste0(stem, ".ped"), useBytes = TRUE)
  writeLines(map, paste0(stem, ".map"))
  arguments <- c("--file", stem, "--make-bed --memory 100 --out", stem)
  stopifnot(system2("plink1.9", arguments, stdout = FALSE) == 0)
  theirs <- read_genotypes(paste0(stem, ".bed"))
  is_same <- theirs$map$allele == found$map$allele
  counts <- as.matrix(theirs)
  counts[, !is_same] <- 2L - counts[, !is_same]
  expect_identical(as.matrix(found), counts)
})

test_that("a .tped is refused with the way to convert it", {
  refused(c("1 s1 0 10 A A A G", "1 s2 0 20 C T T T"), "--tfile", extension = ".tped")
})
