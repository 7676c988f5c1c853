fam <- c("A bull 0 0 1 -9", "A cow 0 0 2 -9", "A calf bull cow 0 -9", "0 x 0 y F -9", "B z 0 0 1 1")
pedigree <- data.frame(
  id = c("bull", "cow", "calf", "x", "z"), sire = c(NA, NA, "bull", NA, NA),
  dam = c(NA, NA, "cow", "y", NA), sex = c("M", "F", NA, "F", "M"),
  family = c("A", "A", "A", NA, "B")
)
cm <- c(0, 0.25, 12.125, 40)

local_herd <- function(envir = parent.frame()) {
  bed <- local_plink(random_counts(5, 4), envir)
  writeLines(fam, sub("bed$", "fam", bed))
  writeLines(paste(1, paste0("m", 1:4), cm, 1:4, "T C"), sub("bed$", "bim", bed))
  bed
}

test_that("a .fam's pedigree and a .bim's centimorgans are kept", {
  bed <- local_herd()
  herd <- read_genotypes(bed)
  expect_identical(herd$pedigree, pedigree)
  expect_identical(herd$map$cm, cm)
  expect_identical(read_genotypes(bed, individuals = c("z", "calf")), herd[c(3, 5), ])
  joined <- read_genotypes(bed, family_sep = "_")$pedigree
  expect_identical(unlist(joined[3, 1:3]), c(id = "A_calf", sire = "A_bull", dam = "A_cow"))
  expect_identical(read_genotypes(local_plink(random_counts(5, 4)))$map$cm, rep(NA_real_, 4))
})

test_that("they survive subsetting, joining, filtering, renaming and writing", {
  herd <- read_genotypes(local_herd())
  expect_identical(herd[5:3, 4:3]$pedigree, data.frame(pedigree[5:3, ], row.names = NULL))
  expect_identical(herd[5:3, 4:3]$map$cm, cm[4:3])
  expect_identical(rbind(herd[1:2, ], herd[3:5, 4:1]), herd)
  plain <- as_genotypes(as.matrix(herd))[1:2, ]
  expect_identical(rbind(plain, herd[3:5, ])$pedigree$sex, c(NA, NA, NA, "F", "M"))
  expect_identical(rbind(plain, herd[3:5, ])$map$cm, cm)
  expect_identical(quietly(filter_genotypes(herd, min_maf = 0.01))$pedigree, pedigree)
  paths <- write_plink(herd, file.path(withr::local_tempdir(), "herd"))
  expect_identical(read_genotypes(paths[["bed"]]), herd)
  rownames(herd) <- toupper(rownames(herd))
  expect_identical(herd$pedigree$dam, c(NA, NA, "COW", "y", NA))
})

test_that("write_plink() and write_grm() name the same families", {
  stem <- file.path(withr::local_tempdir(), "herd")
  ids_in <- function(path) utils::read.table(path, colClasses = "character")[1:2]
  herd <- read_genotypes(local_herd())
  for (genotypes in list(as_genotypes(as.matrix(herd)), herd)) {
    listed <- ids_in(write_plink(genotypes, stem)[["fam"]])
    expect_identical(ids_in(write_grm(genotypes, stem, device = "cpu")[["id"]]), listed)
    expect_identical(ids_in(write_grm(read_grm(stem), stem)[["id"]]), listed)
    expect_identical(ids_in(write_grm(grm(genotypes, device = "cpu"), stem)[["id"]]), listed)
  }
  expect_identical(listed[[1]], c("A", "A", "A", "0", "B"))
})

test_that("genotypes whose IDs or map were shortened by hand are refused", {
  genotypes <- as_genotypes(random_counts(8, 4))
  fewer <- genotypes
  fewer$ids <- fewer$ids[-1]
  expect_cubreed_error(as.matrix(fewer), "genotypes", "damaged")
  genotypes$map <- genotypes$map[-1, ]
  expect_cubreed_error(as.matrix(genotypes), "genotypes", "damaged")
})

test_that("IDs or a map that were sorted by hand are refused, and new names are not", {
  counts <- random_counts(8, 4)
  sorted <- renamed <- swapped <- as_genotypes(counts)
  sorted$map <- sorted$map[4:1, ]
  expect_cubreed_error(as.matrix(sorted), "genotypes", "reordered")
  renamed$map$marker <- paste0("m", 2:5)
  expect_identical(unname(as.matrix(renamed)), unname(counts))
  renamed$ids <- rev(renamed$ids)
  expect_cubreed_error(as.matrix(renamed), "genotypes", "reordered")
  rownames(swapped) <- rownames(counts) <- rev(rownames(counts))
  expect_identical(as.matrix(swapped), counts)
})
