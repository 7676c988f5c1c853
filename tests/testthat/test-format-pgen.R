# Markers for each of a .pgen's compressions: common, two-valued, linked, mirrored and nearly fixed.
varied_counts <- function(n, seed = 1) {
  withr::local_seed(seed)
  changed <- function(x, share = 0.02) {
    replace(x, sample(n, n * share), sample(c(0:2, NA), n * share, TRUE))
  }
  columns <- lapply(1:4, function(k) {
    common <- sample(0:2, n, TRUE)
    pairs <- utils::combn(c(0:2, NA), 2, function(pair) changed(sample(pair, n, TRUE)))
    fixed <- vapply(c(0L, 2L, NA), function(call) changed(rep(call, n), 0.02 * k), integer(n))
    cbind(common, changed(common), changed(2L - common), changed(common, 0.1), pairs, fixed)
  })
  counts <- do.call(cbind, columns)
  `dimnames<-`(counts, list(paste0("i", seq_len(n)), paste0("m", seq_len(ncol(counts)))))
}

local_pgen <- function(lines, ..., import = NULL, envir = parent.frame()) {
  testthat::skip_if_not(nzchar(Sys.which("plink2")), "No plink2")
  stem <- file.path(withr::local_tempdir(.local_envir = envir), "my set")
  vcf <- local_lines(lines, ".vcf")
  arguments <- c("--vcf", vcf, import, "--make-pgen", ..., "--threads 1 --out", shQuote(stem))
  stopifnot(system2("plink2", arguments, stdout = FALSE, stderr = FALSE) == 0)
  paste0(stem, ".pgen")
}

panel_of <- function(counts) {
  map <- new_map(colnames(counts), "1", seq_len(ncol(counts)), "G", "A")
  list(counts = counts, ploidy = 2, map = map)
}

# Of a file with one block of markers.
record_types <- function(path, markers) {
  bytes <- as.integer(readBin(path, "raw", 20 + markers))
  types <- bytes[-(1:20)]
  if (bytes[[12]] %% 8 < 4) c(rbind(types %% 16, types %/% 16))[seq_len(markers)] else types
}

test_that("every compression of hard calls is read, whole or in part", {
  for (n in c(255, 1001)) {
    panel <- panel_of(varied_counts(n))
    expected <- as_genotypes(panel$counts, panel$map)
    path <- local_pgen(vcf_lines(panel))
    expect_setequal(record_types(path, ncol(expected)), c(0:4, 6:7))
    expect_identical(read_genotypes(path), expected)
    # These are stored as differences from markers that are not read.
    linked <- which(record_types(path, ncol(expected)) %in% 2:3)[c(2, 3, 7)]
    rows <- c(2, 77, 255)
    part <- read_genotypes(path, individuals = paste0("i", rows), markers = paste0("m", linked))
    expect_identical(part, expected[rows, linked])
  }
  fixed_width <- local_pgen(vcf_lines(panel), "format=2")
  expect_identical(read_genotypes(sub(".pgen", "", fixed_width, fixed = TRUE)), expected)
})

test_that("lists of individuals are read where their numbers take one byte more", {
  for (n in c(256, 257, 65536)) {
    counts <- matrix(0L, n, 2, dimnames = list(paste0("i", seq_len(n)), c("a", "b")))
    counts[c(3, n), 1] <- 1L
    counts[200, 2] <- 2L
    path <- local_pgen(vcf_lines(panel_of(counts)))
    expect_identical(record_types(path, 2), c(4, 4))
    expect_identical(as.matrix(read_genotypes(path)), counts)
  }
})

test_that("a file of several blocks of markers is the .bed that it was made from", {
  genotypes <- simulate_population(9, 66000, seed = 1, missing_rate = 0.05)$genotypes
  paths <- write_plink(genotypes, file.path(withr::local_tempdir(), "herd"), family = "A", sex = 2)
  found <- read_genotypes(paste0(run_plink2(paths[["bed"]], "--make-pgen"), ".pvar"))
  expect_equal(found, read_genotypes(paths[["bed"]]), tolerance = 1e-6)
  expect_identical(found$codes, genotypes$codes)
})

test_that("phase is read as from the VCF, where all or only some calls have it", {
  panel <- panel_of(varied_counts(301))
  calls <- spell_calls(panel, "./.", "|", list("1", "0"))
  withr::local_seed(1)
  calls[calls == "1|0" & stats::runif(length(calls)) < 0.5] <- "0|1"
  calls[calls == "0|1" & row(calls) %% 3 == 0 & col(calls) %% 2 == 0] <- "0/1"
  lines <- vcf_lines(panel, calls = calls)
  expect_warning(expected <- read_lines(lines, phase = TRUE), "no phase")
  path <- local_pgen(lines)
  expect_warning(found <- read_genotypes(path, phase = TRUE), "no phase")
  expect_identical(found, expected)
  expect_identical(read_genotypes(path), as_genotypes(panel$counts, panel$map))
})

test_that("dosages are read for few, some or all individuals, beside any phase", {
  panel <- panel_of(varied_counts(600)[, 1:4])
  counts <- replace(panel$counts, is.na(panel$counts), 1L)
  panel$counts <- counts
  withr::local_seed(1)
  is_moved <- stats::runif(length(counts)) < c(0, 0.02, 0.5, 1)[col(counts)]
  dosages <- abs(counts - is_moved * sample(c(0.05, 0.3), length(counts), TRUE))
  calls <- paste0(spell_calls(panel, "", "|", list("1", "0")), ":", t(dosages))
  lines <- vcf_lines(panel, "GT:DS", matrix(calls, 4))
  lines <- append(lines, "##FORMAT=<ID=DS,Number=A,Type=Float,Description=\"Dosage\">", 1)
  path <- local_pgen(lines, import = "dosage=DS")
  expect_identical(record_types(path, 4) %/% 32 %% 4, c(0, 1, 3, 3))
  # A .pgen's steps are 1 / 16384.
  expect_lt(max(abs(as.matrix(read_genotypes(path)) - dosages)), 5e-5)
  hard <- as.matrix(read_genotypes(path, field = "GT"))
  expect_identical(hard, replace(counts, abs(dosages - counts) > 0.1, NA))
})

test_that("markers with more alleles are left out, and those of a split site are named apart", {
  panel <- panel_of(varied_counts(40)[, 1:4])
  panel$map[c("marker", "position", "allele")] <- list(
    c("a", ".", ".", "."), c(1, 5, 5, 9), c("G,T", "G", "T", "G")
  )
  calls <- spell_calls(panel, "./.", "/", list("1", "0"))
  calls[1, 1:3] <- c("0/2", "1/2", "2/2")
  lines <- vcf_lines(panel, calls = calls)
  found <- quietly(read_genotypes(local_pgen(lines)))
  expect_identical(colnames(found), c("1:5:A:G", "1:5:A:T", "1:9"))
  expect_identical(found, quietly(read_lines(lines)))
})

# From the specification: five individuals with 0, 1, 2, no call and 1, and then their dosages.
local_bytes <- function(header, record = c(0xe4, 1), envir = parent.frame()) {
  stem <- file.path(withr::local_tempdir(.local_envir = envir), "x")
  writeBin(as.raw(c(0x6c, 0x1b, header, record)), paste0(stem, ".pgen"))
  writeLines(c("#IID SEX", paste(letters[1:5], c("1", "F", "NA", "0", "m"))), paste0(stem, ".psam"))
  writeLines(c("##x", "#CHROM ID POS ALT REF CM", "3 s 10 G A 1.5"), paste0(stem, ".pvar"))
  paste0(stem, ".pgen")
}
sizes <- c(1, 0, 0, 0, 5, 0, 0, 0, 0)

test_that("fixed widths, extensions and an index in a file of its own are read", {
  calls <- c(0L, 1L, 2L, NA, 1L)
  counts_in <- function(path) unname(as.matrix(read_genotypes(path))[, 1])
  plain <- read_genotypes(local_bytes(c(2, sizes)))
  expect_identical(unname(as.matrix(plain)[, 1]), calls)
  expect_identical(plain$map, new_map("s", "3", 10, "G", "A", 1.5))
  expect_identical(plain$pedigree$sex, c("M", "F", NA, NA, "M"))
  dosages <- c(0xe4, 1, 0, 0x10, 0, 0x40, 0, 0x80, 0xff, 0xff, 0, 0x50)
  expect_identical(counts_in(local_bytes(c(3, sizes), dosages)), c(0.25, 1, 2, NA, 1.25))
  expect_identical(counts_in(local_bytes(c(0x11, sizes, 24, rep(0, 7), 0, 2, 0, 0))), calls)
  path <- local_bytes(0x20)
  writeBin(as.raw(c(0x6c, 0x1b, 0x30, sizes, 3, rep(0, 7), 0, 2)), paste0(path, ".pgi"))
  expect_identical(counts_in(path), calls)
})

test_that("files that are damaged, or do not belong together, are refused", {
  refused <- function(path, ...) expect_cubreed_error(read_genotypes(path), "file", ...)
  refused(local_bytes(c(2, sizes), 0xe4), "truncated")
  refused(local_bytes(c(2, replace(sizes, 5, 6))), "6 individuals, but 5")
  refused(local_bytes(c(2, replace(sizes, 1, 2))), "2 markers, but 1")
  refused(local_bytes(c(9, sizes)), "mode")
  refused(local_bytes(1), "is a .bed")
  varying <- function(type) c(0x10, sizes, 22, rep(0, 7), type, 3)
  refused(local_bytes(varying(2), c(1, 0, 1)), "damaged at marker 1")
  refused(local_bytes(varying(4), c(1, 5, 1)), "damaged at marker 1")
  refused(local_bytes(varying(8), c(0xe4, 1, 0xff)), "more alleles")
  path <- local_bytes(c(2, sizes))
  file.rename(sub("pgen$", "pvar", path), sub("pgen$", "pvar.zst", path))
  refused(path, "zstd -d")
})
