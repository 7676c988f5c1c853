on_first_use({
  herd <- simulate_population(240, 1500, generations = 3, seed = 1, chromosomes = 5, sires = 0.1)
  folder <- withr::local_tempdir(.local_envir = teardown_env())
  counts <- as.matrix(herd$genotypes)
  is_male <- herd$pedigree$sex == "M"
  counts[is_male, 1201:1500] <- 2L * (counts[is_male, 1201:1500] > 0)
  counts[239, 1:900] <- NA
  genotypes <- as_genotypes(
    counts, transform(herd$genotypes$map, chromosome = sub("5", "X", chromosome))
  )
  write_plink(genotypes[1:200, ], file.path(folder, "old"))
  write_plink(genotypes[191:240, ], file.path(folder, "new"))
  pedigree <- as.data.frame(herd$pedigree)
  pedigree$sire[[200]] <- setdiff(pedigree$sire[161:240], pedigree$sire[[200]])[[1]]
  pedigree$sex[[240]] <- chartr("MF", "FM", pedigree$sex[[240]])
  write_report(pedigree, file.path(folder, "pedigree.csv"))
})
at <- function(name) file.path(folder, name)

qc <- function(...) {
  skip_without_png()
  run_shell("qc", "--out", at("may"), ...)
}

test_that("qc merges batches, finds the faults, and writes what passes", {
  found <- qc(
    "--genotypes", paste0(at("old.bed"), ",", at("new.bed")), "--regenotyped", "merge", "--write",
    "--pedigree", at("pedigree.csv"), "--min-individual-call-rate", "0.9"
  )
  expect_identical(found$status, 0L)
  expect_match(found$said, "parents: 1 of 318.*sexes: 1 of 239")
  links <- subset(read_phenotypes(at("may.parentage.csv")), compatible == "FALSE")
  expect_identical(
    c(links$id, links$suggested), unlist(herd$pedigree[200, c("id", "sire")], use.names = FALSE)
  )
  expect_identical(
    subset(read_phenotypes(at("may.sexes.csv")), compatible == "FALSE")$id, pedigree$id[[240]]
  )
  expect_equal(read_phenotypes(at("may.individuals.csv"))$call_rate[[239]], 0.4)
  expect_identical(as.matrix(read_genotypes(at("may.clean.bed"))), counts[-239, ])
  page <- readLines(at("may.html"))
  for (text in c(links$suggested, "call rate below 0.9")) expect_match(page, text, all = FALSE)
})

test_that("qc imputes up to a reference", {
  skip_if(Sys.which("beagle") == "", "Beagle is not installed")
  write_plink(genotypes[1:160, 1:100], at("dense"))
  write_plink(genotypes[161:200, seq(1, 100, by = 3)], at("sparse"))
  found <- qc(
    "--genotypes", at("sparse.bed"), "--reference", at("dense.bed"), "--seed", 1, "--threads", 1
  )
  expect_match(found$said, "Imputed 40 individuals at 100 markers")
  expect_gt(mean(as.matrix(read_genotypes(at("may.clean.bed"))) == counts[161:200, 1:100]), 0.95)
  expect_identical(nrow(read_phenotypes(at("may.imputation.csv"))), 40L)
})

test_that("joined chips have their own call rates, and are imputed at every marker", {
  chip <- seq(1, 100, by = 2)
  sparse <- counts[161:200, chip]
  sparse[1, 1:20] <- NA
  sparse[2:9, 50] <- NA
  write_plink(genotypes[1:160, 1:100], at("dense"))
  write_plink(as_genotypes(sparse, genotypes$map[chip, ]), at("sparse"))
  given <- c(
    "--genotypes", paste0(at("dense.bed"), ",", at("sparse.bed")), "--threads", 1,
    "--min-individual-call-rate", 0.9, "--min-call-rate", 0.9
  )
  qc(given, "--join", "all", "--write")
  expected <- counts[c(1:160, 162:200), 1:100]
  expected[-(1:160), -chip[-50]] <- NA
  expect_identical(as.matrix(read_genotypes(at("may.clean.bed"))), expected)
  gone <- utils::read.csv(at("may.dropped_genotypes.csv"), na.strings = c("", "NA"))
  gone <- gone[gone$reason == "call rate below 0.9 in sparse.bed", ]
  expect_identical(gone$id, c(rownames(counts)[[161]], NA))
  expect_identical(gone$marker, c(NA, colnames(counts)[[99]]))

  write_plink(as_genotypes(sparse, genotypes$map[chip, ])[1, ], at("failed"))
  found <- qc(sub("sparse", "failed", given), "--join", "all")
  expect_match(found$said, "whole batch .*failed.bed")

  skip_if(Sys.which("beagle") == "", "Beagle is not installed")
  expect_match(qc(given, "--impute", "--seed", 1)$said, "Imputed 199 individuals at 100 markers")
})

test_that("qc refuses what it cannot use", {
  expect_shell_failure(
    2L, "no use for `--cut`", "qc", "--genotypes", at("old.bed"), "--out", at("x"), "--cut"
  )
  expect_shell_failure(
    1L, "--sex-chromosome|No marker is on", "qc", "--genotypes", at("old.bed"), "--out", at("x"),
    "--sex-chromosome", "30"
  )
  write_report(data.frame(id = rownames(counts)[1:9], counts[1:9, 1:20] * 0.9), at("dosages.csv"))
  expect_shell_failure(
    2L, "only hard calls", "qc", "--genotypes", at("dosages.csv"), "--out", at("x"), "--write"
  )
  expect_length(list.files(folder, "^x[.]"), 0)
})
