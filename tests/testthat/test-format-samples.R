sample_path <- function(...) real_data("formats", ...)
read_sample <- function(path, ...) quietly(read_genotypes(sample_path(path), ...))

# The counts of `genotypes`, for the alleles that `other` counts.
counted_as <- function(genotypes, other) {
  as.matrix(quietly(align_genotypes(genotypes, other$map, other$ploidy, "", 1))$genotypes)
}

test_that("every sample reads, at its known size", {
  sizes <- list(
    "alphagenes/simple_genotype.txt" = c(3, 5), "blupf90/snp4.txt" = c(8, 100),
    "blupf90/snp6.txt" = c(15, 100), "blupf90/snpqc1.txt" = c(9, 100),
    "dart/DArTag_Allele_Dose_Report.csv.gz" = c(85, 2503),
    "dart/testset_SNPs_2Row.csv.gz" = c(250, 255),
    "gensel/DERIVED_geno.txt" = c(176, 300), "hapmap/mdp_genotype.hmp.txt.gz" = c(281, 3093),
    "illumina/50kv3_mFWD_14June2019.txt" = c(10, 21), "../potato/TableS1.csv.gz" = c(221, 3522)
  )
  vcfs <- list.files(sample_path("vcf"), "vcf")
  for (name in file.path("vcf", vcfs)) {
    lines <- grep("^##", readLines(sample_path(name)), invert = TRUE, value = TRUE)
    sizes[[name]] <- c(count_matches(lines[[1]], "\t") - 8, length(lines) - 1)
  }
  for (name in names(sizes)) {
    genotypes <- read_sample(name)
    left_out <- sum(is.na(dropped(genotypes)$calls))
    expect_equal(dim(genotypes) + c(0, left_out), sizes[[name]], label = name)
  }
  expect_identical(read_sample("../potato/TableS1.csv.gz")$ploidy, 4L)
  expect_warning(lines <- read_sample("../wheat/genotypes.csv"), loosely("599 individuals"))
  expect_identical(as.matrix(lines), as.matrix(wheat()$genotypes))
})

test_that("the panel that comes in four formats gives the same genotypes", {
  read <- function(name, ...) read_sample(file.path("same_data_rmvp", name), ...)
  vcf <- read("mvp.vcf")
  expect_identical(read("mvp.hmp.txt"), vcf)
  expect_identical(counted_as(read("mvp.bed"), vcf), as.matrix(vcf))
  numbers <- read("mvp.num",
    map = sample_path("same_data_rmvp/mvp.map"), markers_in = "rows",
    ids = read_phenotypes(sample_path("same_data_rmvp/mvp.phe"))[[1]]
  )
  expect_identical(numbers$map, vcf$map)
  expect_identical(as.matrix(numbers), replace(as.matrix(vcf), is.na(as.matrix(vcf)), 0L))
})

test_that("text files agree with what PLINK made of them", {
  raw <- read_sample("plink/raw/test.raw")
  ped <- read_sample("plink/raw/test.ped")
  named <- !is.na(ped$map$other_allele)
  expect_true(all(as.matrix(raw[, !named]) %in% c(0, NA)))
  expect_identical(counted_as(ped, raw[, named]), as.matrix(raw[, named]))
  for (stem in c("plink/bglr_sample/sample", "plink/smarter/plinktest")) {
    bed <- read_sample(paste0(stem, ".bed"))[, 1:3]
    expect_identical(counted_as(read_sample(paste0(stem, ".ped")), bed), as.matrix(bed))
  }
  map <- sample_path("plink/smarter/plinktest.map")
  expect_identical(read_sample("plink/smarter/plinktest_ab.ped", map = map)$map$allele, rep("B", 4))
  expect_identical(
    sum(dropped(read_sample("plink/smarter/plinktest_half-missing.ped", map = map))$calls), 3L
  )
})

test_that("VCFs agree with plink2", {
  skip_if_not(nzchar(Sys.which("plink2")), "No plink2")
  stem <- withr::local_tempfile()
  plink2 <- function(...) {
    arguments <- c(..., "--allow-extra-chr --memory 700 --out", stem)
    expect_identical(system2("plink2", arguments, stdout = FALSE, stderr = FALSE), 0L)
  }
  names <- c("complexfile_passed_000.vcf", "maize_chr9.vcf.gz", "simple.vcf", "passed_body_id.vcf")
  for (name in names) {
    path <- sample_path("vcf", name)
    plink2(
      "--vcf", path, "--const-fid --max-alleles 2 --vcf-half-call missing --sort-vars --make-pgen"
    )
    plink2("--pfile", stem, "--export Av")
    theirs <- utils::read.delim(paste0(stem, ".traw"), colClasses = c(COUNTED = "character"))
    ours <- read_sample(file.path("vcf", name))
    expect_identical(ncol(ours), nrow(theirs))
    ours <- ours[, match(theirs$POS, ours$map$position)]
    expect_identical(unname(as.matrix(ours)), unname(2L - t(as.matrix(theirs[-(1:6)]))))
    expect_identical(ours$map$other_allele, theirs$COUNTED)
  }
  dosages <- read_sample("vcf/complexfile_passed_000.vcf", field = "DS")
  expect_gt(
    stats::cor(c(as.matrix(dosages)), c(as.matrix(read_sample("vcf/complexfile_passed_000.vcf")))),
    0.9
  )
})

test_that("Illumina's long report agrees with its matrices, on each strand", {
  matrices <- c(AB = "mAB", Top = "mTOP", Forward = "mFWD")
  read <- function(name, ...) read_sample(sprintf("illumina/50kv3_%s_14June2019.txt", name), ...)
  for (strand in names(matrices)) expect_identical(
    read("Long", strand = strand), read(matrices[[strand]])
  )
  expect_cubreed_error(read("Long", strand = "Plus"), "file", "no calls")
  forward <- read("mFWD")
  rownames(forward) <- paste0("again", 1:10)
  both <- as.matrix(quietly(rbind(read("mTOP"), forward)))
  varies <- apply(both[1:10, ], 2, function(x) length(unique(stats::na.omit(x))) > 1)
  expect_gt(sum(varies), 10)
  expect_identical(unname(both[1:10, varies]), unname(both[11:20, varies]))
})

test_that("every sample of records reads", {
  read <- function(file, ...) quietly(read_phenotypes(sample_path("phenotypes", file), ...))
  sheet <- read("BayxSha_PublishedPheno.xls")
  expect_identical(sheet$RIL[2:4], c("Shahdara", "001", "002"))
  expect_identical(sheet$FLOSD[1:4], c(63, 61, 62, 56.5))
  expect_identical(dim(sheet), c(422L, 25L))
  expect_identical(dim(read("mdp_traits.txt", na = -999)), c(301L, 4L))
  lines <- length(readLines(sample_path("phenotypes/pheno1a.csv"), warn = FALSE)) - 1L
  expect_identical(nrow(read("pheno1a.csv")), lines)
  expect_type(read("mdp_phenotype.txt")$EarDia, "double")
})
