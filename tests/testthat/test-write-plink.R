test_that("PLINK's files come back the same, from us and from plink2", {
  for (seed in 1:4) {
    panel <- random_panel(seed)
    rownames(panel$counts)[3:4] <- c("=1+1", "'-x")
    panel$map$chromosome <- sub("X", "22", panel$map$chromosome)
    genotypes <- as_genotypes(panel$counts, panel$map)
    paths <- write_plink(genotypes, file.path(withr::local_tempdir(), "a b"), sex = "female")
    found <- read_genotypes(paths[["bed"]])
    expect_identical(found$pedigree$sex, rep("F", nrow(genotypes)))
    expect_identical(unclass(found)[c("codes", "ids", "map")], unclass(genotypes)[2:4])
    expect_identical(
      unname(tools::md5sum(paths[["bed"]])), unname(tools::md5sum(local_plink(panel$counts)))
    )
    stem <- run_plink2(paths[["bed"]], "--export vcf id-paste=iid")
    expect_identical(read_genotypes(paste0(stem, ".vcf")), genotypes)
  }
})

test_that("genotypes with no map are read by plink2 too", {
  counts <- random_counts(9, 30, 0.1)
  stem <- run_plink2(
    write_plink(as_genotypes(counts), withr::local_tempfile())[["bed"]], "--export Av"
  )
  expect_identical(
    unname(2L - t(as.matrix(utils::read.delim(paste0(stem, ".traw"))[-(1:6)]))), unname(counts)
  )
})

test_that("part of a .bed is the subset of the whole", {
  counts <- random_counts(23, 40, 0.1)
  found <- read_genotypes(
    local_plink(counts), individuals = c("i23", "i2", "i7"), markers = c("m40", "m1", "m2")
  )
  expect_identical(as.matrix(found), counts[c(2, 7, 23), c(1, 2, 40)])
})

test_that("what a .bed cannot hold is refused, and nothing is written", {
  folder <- withr::local_tempdir()
  counts <- random_counts(5, 4)
  write <- function(...) write_plink(as_genotypes(...), file.path(folder, "x"))
  expect_cubreed_error(write(counts / 2), "genotypes", "hard calls")
  expect_cubreed_error(write(`rownames<-`(counts, c("a b", 2:5))), "ids", "a b")
  expect_cubreed_error(write(`rownames<-`(counts, 0:4)), "ids", "missing")
  expect_cubreed_error(write(`colnames<-`(counts, c("a b", 2:4))), "markers", "a b")
  expect_cubreed_error(
    write(counts, data.frame(marker = colnames(counts), position = 1.5)), "markers", "whole"
  )
  expect_length(list.files(folder), 0)
})
