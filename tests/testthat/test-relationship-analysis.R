on_first_use({
  counts <- rbind(random_counts(60, 800), random_counts(41, 800, seed = 2))
  rownames(counts) <- paste0("i", 1:101)
  relationship <- grm(as_genotypes(counts), device = "cpu")
})

test_that("inbreeding is 1 for full homozygotes at any ploidy, and -1 for diploid heterozygotes", {
  for (ploidy in c(2, 4)) {
    lines <- ploidy * random_counts(30, 50, ploidy = 1)
    found <- inbreeding(grm(as_genotypes(lines, ploidy = ploidy), frequencies = 0.5))
    expect_equal(found, data.frame(id = rownames(lines), inbreeding = 1))
    part <- grm(as_genotypes(lines, ploidy = ploidy), frequencies = 0.5)[1:2, 1:2]
    expect_equal(inbreeding(part), found[1:2, ])
  }
  with_hybrid <- grm(as_genotypes(rbind(hybrid = 1, counts)), frequencies = 0.5)
  expect_equal(inbreeding(with_hybrid)$inbreeding[[1]], -1)
  dominance <- grm(as_genotypes(counts), "dominance")
  expect_cubreed_error(inbreeding(dominance[1:5, 1:5]), "relationship", "additive")
})

for (device in c("cpu", "cuda")) {
  test_that(paste("the test for negative eigenvalues is sharp on", device), {
    x <- withr::with_seed(1, crossprod(matrix(stats::rnorm(700 * 601), 700)))
    least <- min(eigen(x, only.values = TRUE)$values)
    size <- workload("factorisation", side = 601)
    job <- engine_job(choose_backend(new_context(local_device(device), 2), size, ""))
    expect_true(cpp_eigenvalues_exceed(x, 0.999 * least, job))
    expect_false(cpp_eigenvalues_exceed(x, 1.001 * least, job))
  })
}

test_that("duplicates are found, the most alike first, and nothing else", {
  noisy <- replace(counts[50, ], 1:30, NA)
  samples <- rbind(noisy, counts, twin = counts[7, ], failed = NA, also_failed = NA)
  found <- shrunken(likely_duplicates(grm(as_genotypes(samples))))
  expect_identical(found[1:2], data.frame(id_1 = c("i7", "noisy"), id_2 = c("twin", "i50")))
  expect_equal(found$correlation[[1]], 1)
  expect_identical(nrow(likely_duplicates(relationship)), 0L)
  pairs <- stats::cov2cor(relationship)[upper.tri(relationship)]
  expect_equal(likely_duplicates(relationship, 0.3)$correlation, rev(sort(pairs[pairs >= 0.3])))
  clones <- matrix(1, 1500, 1500, dimnames = list(1:1500, NULL))
  expect_cubreed_error(likely_duplicates(clones), "relationship", "1,000,000 pairs")
})

test_that("a matrix may be a data frame, whole numbers, or named on one side", {
  expected <- inbreeding(relationship)
  expect_identical(inbreeding(as.data.frame(relationship)), expected)
  expect_identical(inbreeding(`rownames<-`(relationship, NULL)), expected)
  expect_identical(inbreeding(matrix(2L, dimnames = list("a", "a")))$inbreeding, 1)
})

test_that("a matrix that is unnamed, asymmetric or not finite is refused", {
  refused <- function(x, pattern) expect_cubreed_error(inbreeding(x), "relationship", pattern)
  refused(unname(relationship), "no row or column names")
  refused(relationship[, 101:1], "Row 1 is \"i1\", and column 1 is \"i101\"")
  refused(as.data.frame(unname(relationship)), "no row or column names")
  refused(as.matrix(stats::dist(counts)), "clearly indefinite")
  refused(replace(relationship, rbind(1:2, 2:1), 5), "clearly indefinite")
  refused(relationship[1:5, ], "5 by 101")
  refused(as_genotypes(counts), "square numeric matrix")
  refused(replace(relationship, cbind(97, 3), 5), "not symmetric.*\"i3\" and \"i97\"")
  for (value in c(NA, Inf)) {
    refused(replace(relationship, cbind(97, 3), value), "not finite.*\"i97\" and \"i3\"")
    refused(replace(relationship, cbind(101, 101), value), "not finite")
  }
  expect_cubreed_error(inbreeding(relationship[c(1, 1), c(1, 1)]), "ids", "duplicated")
})
