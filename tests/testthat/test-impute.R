skip_without_beagle <- function() {
  testthat::skip_if(Sys.which("beagle") == "", "Beagle is not installed")
}

impute <- function(...) {
  suppressMessages(impute_genotypes(..., seed = 1, threads = 1, progress = FALSE))
}

on_first_use({
  herd <- simulate_population(150, 241, chromosomes = 2, seed = 1, generations = 3)
  counts <- as.matrix(herd$genotypes)
  young <- 121:150
})

test_that("masked mice come back, and the accuracy that is reported errs on the low side", {
  skip_without_beagle()
  all <- mice()$genotypes
  own <- all[seq(1, 1814, by = 3), all$map$chromosome == "18"]
  sparse <- seq(1, nrow(own), by = 6)
  chip <- seq(1, ncol(own), by = 4)
  found <- impute(own[sparse, chip], own[-sparse, ], hide = 0.15)
  truth <- as.matrix(own[sparse, ])
  expect_identical(as.matrix(found)[, chip], truth[, chip])
  expect_false(anyNA(as.matrix(found, haplotype = 1)))
  concordance <- mean(as.matrix(found)[, -chip] == truth[, -chip])
  expect_gt(concordance, 0.97)
  expect_lt(mean(found$imputation$concordance), concordance)
  expect_gt(mean(found$imputation$concordance), 0.9)
  expect_equal(found$imputation$call_rate, rep(length(chip) / ncol(own), length(sparse)))
})

test_that("a phased reference passes on its phase, whatever the names, order and alleles", {
  skip_without_beagle()
  withr::local_seed(1)
  map <- transform(herd$genotypes$map, chromosome = paste("chr #", chromosome), cm = cm / 10)
  ids <- list(paste("Jörg's\t", 1:40), map$marker)
  haplotypes <- lapply(1:2, function(seed) {
    `dimnames<-`(random_counts(40, 241, ploidy = 1, seed = seed), ids)
  })
  gametes <- lapply(list(1:20, 21:40), function(rows) {
    plain_gametes(haplotypes[[1]][rows, ], haplotypes[[2]][rows, ], map)
  })
  progeny <- `dimnames<-`(gametes[[1]] + gametes[[2]], list(1:20, map$marker))
  chip <- rev(seq(1, 241, by = 2))
  turned <- rbind(
    transform(map[chip, ], allele = "G", other_allele = "A"), transform(map[2, ], marker = "own")
  )
  sparse <- as_genotypes(cbind(2L - progeny[, chip], own = 1L), turned)
  found <- impute(sparse, with_phase(haplotypes[[1]], haplotypes[[2]], map), hide = 0)
  expect_gt(mean(as.matrix(found) == progeny), 0.98)
  expect_identical(
    dropped(found)[c("marker", "reason")],
    data.frame(marker = "own", reason = "not in the reference")
  )
  # From one heterozygous call to the next, the first haplotype nearly always keeps to one gamete.
  switches <- vapply(1:20, function(i) {
    is_mixed <- progeny[i, ] == 1 & as.matrix(found)[i, ] == 1
    mean(diff(as.matrix(found, haplotype = 1)[i, is_mixed] == gametes[[1]][i, is_mixed]) != 0)
  }, 0)
  expect_lt(mean(switches), 0.05)
  expect_identical(found$imputation$hidden, integer(20))
})

test_that("joined chips are imputed from the densest, and what has no place is left alone", {
  skip_without_beagle()
  gappy <- replace(counts, seq(1, length(counts), by = 47), NA)
  gappy[young, -seq(1, 241, by = 3)] <- NA
  gappy[150, 122:241] <- NA
  map <- herd$genotypes$map
  map$chromosome[[1]] <- NA
  map$chromosome[map$chromosome %in% "2"] <- "X"
  mixed <- withr::with_seed(1, sample(150))
  genotypes <- as_genotypes(gappy[mixed, ], map)
  none <- rep(NA, 150)
  genotypes$pedigree <- new_genotype_pedigree(
    genotypes$ids, none, none, herd$phenotypes$sex[mixed], none
  )
  found <- suppressWarnings(impute(genotypes), "cubreed_warning_call_rate")
  filled <- as.matrix(found)[rownames(counts), ]
  expect_identical(found$imputation$id, genotypes$ids)
  expect_true(all(found$imputation$hidden > 0))
  expect_identical(filled[!is.na(gappy)], gappy[!is.na(gappy)])
  expect_identical(filled[, 1], gappy[, 1])
  on_autosome <- which(map$chromosome == "1")
  expect_gt(mean((filled == counts)[young, on_autosome]), 0.9)
  is_male_x <- outer(herd$phenotypes$sex == "M", map$chromosome %in% "X", `&`)
  expect_false(any(filled[is_male_x & is.na(gappy)] %in% 1))
  expect_false(anyNA(filled[-150, -1][!is_male_x[-150, -1]]))
  expect_true(all(is.na(filled[150, 122:241])))
  expect_cubreed_error(impute(as_genotypes(gappy[120:150, ], map)), "data", "has 1 individual,")
})

test_that("a sparse chip that is poorly imputed does not hide behind a dense one", {
  skip_without_beagle()
  gappy <- counts
  gappy[young, ] <- NA
  # These calls are unrelated to the reference's haplotypes, so none can be imputed.
  chip <- seq(1, 241, by = 3)
  gappy[young, chip] <- random_counts(30, length(chip), seed = 1)
  run <- function() {
    genotypes <- as_genotypes(gappy, herd$genotypes$map)
    impute_genotypes(genotypes, seed = 1, threads = 1, progress = FALSE)
  }
  expect_message(
    expect_warning(found <- run(), "30 individuals are poorly imputed"),
    "120 individuals with 100% of the calls.*30 individuals with 34% of the calls"
  )
  expect_lt(max(found$imputation$hidden[young]), 50)
})

test_that("a missing or failing program, and genotypes that it cannot take, are named", {
  expect_cubreed_error(
    impute(herd$genotypes, beagle = "no-such-beagle"), "program", "apt install beagle"
  )
  expect_cubreed_error(impute(as_genotypes(counts * 0.9)), "genotypes", "hard calls")
  skip_on_os("windows")
  failing <- withr::local_tempfile(
    lines = c("#!/bin/sh", "echo java.lang.OutOfMemoryError {x}", "exit 1")
  )
  Sys.chmod(failing, "755")
  expect_cubreed_error(impute(as_genotypes(counts), beagle = failing), "map", "no positions")
  expect_cubreed_error(
    impute(herd$genotypes, beagle = failing), "program", "OutOfMemoryError \\{x\\}.*Xmx"
  )
  expect_length(list.files(tempdir(), "^beagle"), 0)
})
