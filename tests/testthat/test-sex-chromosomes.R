# Four hundred animals, with 20 markers on each of chromosomes 1, 2, 3, X, Y and MT.
local_sexed_plink <- function(envir = parent.frame()) {
  is_male <- 1:400 <= 150
  chromosome <- rep(c("1", "2", "3", "X", "Y", "MT"), each = 20)
  counts <- random_counts(400, 120, missing = 0.02)
  single <- outer(is_male, chromosome == "X", `&`) | rep(chromosome %in% c("Y", "MT"), each = 400)
  counts[single] <- 2L * random_counts(400, 120, missing = 0.02, ploidy = 1)[single]
  counts[!is_male, chromosome == "Y"] <- NA
  counts[1:5, c(61, 81)] <- 1L
  bed <- local_plink(counts, envir)
  writeLines(paste("0", rownames(counts), "0 0", 2 - is_male, -9), sub("bed$", "fam", bed))
  writeLines(paste(chromosome, colnames(counts), 0, 1:120, "T C"), sub("bed$", "bim", bed))
  bed
}

test_that("figures on X, Y and MT are those of PLINK 1.9", {
  skip_if_not(nzchar(Sys.which("plink1.9")), "No plink1.9")
  bed <- local_sexed_plink()
  stem <- sub("\\.bed$", "", bed)
  arguments <- c("--bfile", shQuote(stem), "--freq --missing --hardy --out", shQuote(stem))
  system2("plink1.9", c(arguments, "--threads 1 --memory 256"), stdout = FALSE, stderr = FALSE)
  theirs <- function(ending) utils::read.table(paste0(stem, ending), header = TRUE)
  ours <- summary(read_genotypes(bed))
  # PLINK prints four digits.
  expect_lt(max(abs(ours$markers$maf - theirs(".frq")$MAF)), 1e-4)
  expect_lt(max(abs(1 - ours$markers$call_rate - theirs(".lmiss")$F_MISS)), 1e-4)
  expect_lt(max(abs(1 - ours$individuals$call_rate - theirs(".imiss")$F_MISS)), 1e-4)
  expect_lt(max(abs(ours$markers$hwe_p - theirs(".hwe")$P)[1:80]), 1e-4)
  expect_true(all(is.na(ours$markers$hwe_p[81:120])))
})

test_that("sound markers on sex chromosomes pass the filters, which say what they did", {
  genotypes <- read_genotypes(local_sexed_plink())
  filter <- function(x) {
    filter_genotypes(x, 0.01, 0.9, min_individual_call_rate = 0.9, min_hwe_p = 1e-6)
  }
  expect_message(kept <- filter(genotypes), loosely("20 markers on X: tested .* in females only"))
  expect_identical(dim(kept), dim(genotypes))

  birds <- genotypes
  birds$map$chromosome <- paste0("chr", chartr("XY", "ZW", birds$map$chromosome))
  birds$pedigree$sex <- chartr("MF", "FM", birds$pedigree$sex)
  expect_identical(summary(birds)$markers[-2], summary(genotypes)$markers[-2])

  sexless <- as_genotypes(as.matrix(genotypes[, 1:80]), genotypes$map)
  expect_message(kept <- filter(sexless), loosely("X: not tested.*no sexes"))
  expect_identical(ncol(kept), 80L)
})

test_that("a sex chromosome that is only numbered is pointed out, and a Roman ten is an autosome", {
  genotypes <- read_genotypes(local_sexed_plink())[, 1:80]
  genotypes$map$chromosome[61:80] <- "23"
  expect_warning(suppressMessages(filter_genotypes(genotypes, min_hwe_p = 1e-6)), "\"23\"")
  expect_identical(chromosome_kinds(c("IX", "X", NA, "XY", "chrM")), c(NA, NA, NA, NA, "MT"))
})

test_that("each estimator says that it fits markers on sex chromosomes", {
  genotypes <- read_genotypes(local_sexed_plink())[1:100, 1:80]
  records <- data.frame(id = rownames(genotypes), y = sin(1:100))
  remarks <- function(estimator, markers, ...) {
    said <- capture_messages(suppressWarnings(
      estimator(y ~ 1, records, genotypes[, markers], ..., device = "cpu")
    ))
    sum(grepl(loosely("markers on X are fitted as if on an autosome"), said))
  }
  expect_identical(remarks(fit_blup, 1:80), 1L)
  expect_identical(remarks(fit_bayes, 1:80, iterations = 20, chains = 1), 1L)
  expect_identical(remarks(fit_blup, 1:60), 0L)
})

test_that("relationships say that they use sex chromosomes, and are PLINK's without them", {
  bed <- local_sexed_plink()
  genotypes <- read_genotypes(bed)
  expect_message(shrunken(grm(genotypes)), loosely("60 markers on X, Y,? and MT are in the"))
  expect_message(autosomal <- filter_genotypes(genotypes, autosomes = TRUE), "60 markers left out")
  expect_identical(dropped(autosomal)$marker, paste0("m", 61:120))
  ours <- expect_silent(grm(autosomal, "standardised", pairwise = TRUE))
  stem <- run_plink2(bed, "--make-rel square bin")
  expect_lt(max(abs(ours - readBin(paste0(stem, ".rel.bin"), "double", 400^2))), 1e-10)
})

test_that("the Hardy-Weinberg filter keeps as many of the mice's markers as PLINK 1.9 does", {
  kept <- suppressMessages(filter_genotypes(mice()$genotypes, min_hwe_p = 1e-6))
  expect_identical(c(sum(kept$map$chromosome == "X"), 10346L - ncol(kept)), c(269L, 723L))
})
