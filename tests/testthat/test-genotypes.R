on_first_use({
  counts <- random_counts(11, 7, missing = 0.2)
  genotypes <- as_genotypes(counts)
})

test_that("hard calls take 2 bits each, and dosages 16", {
  expect_length(as_genotypes(random_counts(400, 10))$codes, 400 * 10 / 4)
  expect_length(as_genotypes(random_counts(400, 10) / 3)$codes, 400 * 10 * 2)
})

test_that("genotypes act like their matrix", {
  expect_identical(dim(genotypes), dim(counts))
  expect_identical(dimnames(genotypes), dimnames(counts))
  expect_identical(as.matrix(utils::head(genotypes, 3)), counts[1:3, ])
})

test_that("subsets are taken as from a matrix, for calls and dosages", {
  for (full in list(counts, counts / 4)) {
    packed <- as_genotypes(full)
    same <- function(i, j) expect_identical(as.matrix(packed[i, j]), full[i, j, drop = FALSE])
    same(c(9, 2, 5), 7:3)
    same(-1, -(2:3))
    same(c("i4", "i1"), c("m2", "m2"))
    same(rep_len(c(TRUE, FALSE), 11), TRUE)
    same(3, 4)
    expect_identical(packed[, ], packed)
    expect_identical(packed[2, , drop = FALSE], packed[2, ])
    expect_identical(dim(packed[integer(), ]), c(0L, 7L))
    expect_identical(dim(as.matrix(packed[, FALSE])), c(11L, 0L))
  }
})

test_that("a factor picks by its labels", {
  expect_identical(rownames(genotypes[factor(c("i9", "i3")), ]), c("i9", "i3"))
})

test_that("a subset keeps each marker's place and alleles", {
  full <- simulate_population(5, 20, seed = 1)$genotypes
  expect_equal(full[, c(20, 3)]$map, full$map[c(20, 3), ], ignore_attr = "row.names")
})

test_that("a bad index is refused", {
  expect_cubreed_error(genotypes["nobody", ], "ids", "no individual \"nobody\"")
  expect_cubreed_error(genotypes[, "m8"], "markers", "no marker \"m8\"")
  expect_cubreed_error(genotypes[c(1, 1), ], "ids", "duplicated")
  expect_cubreed_error(genotypes[12, ], "argument", "from 1 to 11")
  expect_cubreed_error(genotypes[c(1, NA), ], "argument", "missing value")
  expect_cubreed_error(genotypes[c(TRUE, FALSE), ], "argument", "11 logical")
  expect_cubreed_error(genotypes[1], "argument", "as a matrix")
  expect_cubreed_error(genotypes[, c(1, 1)][, "m1"], "markers", "More than one")
})

test_that("what a matrix can do and packed genotypes cannot is refused", {
  expect_cubreed_error(cbind(genotypes, genotypes), "argument", "cannot be joined")
  expect_cubreed_error(t(genotypes), "argument", "cannot be transposed")
  expect_cubreed_error(genotypes[1, 1] <- 0, "argument", "cannot be edited")
})

test_that("IDs and marker names can be replaced, by valid ones", {
  rownames(genotypes) <- 1e5 * 1:11
  colnames(genotypes)[[2]] <- "second"
  expect_identical(rownames(genotypes)[1:2], c("100000", "200000"))
  expect_identical(genotypes$map$marker[1:3], c("m1", "second", "m3"))
  expect_cubreed_error(rownames(genotypes) <- rep("a", 11), "ids", "duplicated")
  expect_cubreed_error(rownames(genotypes) <- NULL, "argument", "11 IDs")
})

test_that("genotypes survive saveRDS()", {
  path <- withr::local_tempfile()
  saveRDS(genotypes, path)
  expect_identical(as.matrix(readRDS(path)), counts)
})

test_that("a damaged object is refused", {
  cut <- genotypes
  cut$map <- cut$map[1:3, ]
  expect_cubreed_error(as.matrix(cut), "genotypes", "damaged")
})

test_that("the summary has frequencies and call rates", {
  for (ploidy in c(2, 4)) {
    full <- cbind(random_counts(1031, 9, missing = 0.1, ploidy = ploidy), fixed = 0, uncalled = NA)
    result <- summary(as_genotypes(full, ploidy = ploidy))
    frequency <- c(unname(colMeans(full[, -11], na.rm = TRUE)) / ploidy, NA)
    expect_equal(result$markers$frequency, frequency)
    expect_equal(result$markers$maf, pmin(frequency, 1 - frequency))
    expect_equal(result$markers$call_rate, unname(colMeans(!is.na(full))))
    expect_equal(result$individuals$call_rate, unname(rowMeans(!is.na(full))))
    expect_output(print(result), "one allele only: 1. With no calls: 1.")
  }
})

test_that("printing shows the size and a corner", {
  expect_output(print(genotypes), "11 individuals by 7 markers.*hard calls.*m5.*i5")
  counts <- matrix(0:4, 5, 2, dimnames = list(letters[1:5], c("m1", "m2")))
  expect_output(print(as_genotypes(counts, ploidy = 4)), "Ploidy 4, hard calls")
  expect_output(print(as_genotypes(counts / 2, ploidy = 4)), "Ploidy 4, dosages")
  expect_output(print(genotypes[FALSE, ]), "0 individuals")
})
