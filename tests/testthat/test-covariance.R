# Correlated columns of very different sizes.
random_table <- function(rows, columns, missing = 0, seed = 1) {
  withr::local_seed(seed)
  x <- matrix(stats::rnorm(rows * columns), rows) + stats::rnorm(rows)
  x <- sweep(x, 2, 10^stats::runif(columns, -3, 3), `*`)
  x[stats::runif(length(x)) < missing] <- NA
  colnames(x) <- paste0("c", seq_len(columns))
  x
}

# The same names and gaps as R gives, and every cell within 1e-10 of the standard deviations.
expect_like_r <- function(device, x, y = NULL, use = "everything", plain_x = x, plain_y = y) {
  sds <- function(z) apply(as.matrix(z), 2, function(v) stats::sd(v[is.finite(v)]))
  compare <- function(ours, theirs, scale) {
    actual <- suppressWarnings(ours(x, y, use, device = device))
    expected <- suppressWarnings(theirs(plain_x, plain_y, use))
    testthat::expect_identical(is.na(actual), is.na(expected))
    testthat::expect_true(all(abs(actual - expected) <= 1e-10 * scale, na.rm = TRUE))
    if (is.null(y)) testthat::expect_identical(actual, t(actual))
  }
  compare(covariance, stats::cov, c(outer(sds(plain_x), sds(plain_y %||% plain_x))))
  compare(correlation, stats::cor, 1)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("results match R at odd sizes, in one tile and in many, on", device), {
    local_device(device)
    for (tile in c(0, 48)) {
      withr::local_options(cubreed.tile = tile)
      expect_like_r(device, random_table(8, 8))
      expect_like_r(device, random_table(2, 1))
      expect_like_r(device, random_table(131, 301))
      expect_like_r(device, random_table(131, 101), random_table(131, 59, seed = 2))
    }
  })

  test_that(paste("a long table and a wide one match R on", device), {
    local_device(device)
    long <- random_table(140003, 3, missing = 0.001)
    expect_like_r(device, long, use = "complete")
    withr::with_options(list(cubreed.tile = 128), expect_like_r(device, long, use = "pairwise"))
    wide <- random_table(11, 10000)
    picked <- c(1, 255:258, 4095:4098, 8193, 10000)
    result <- correlation(wide, device = device)
    expect_cells(result[, picked], stats::cor(wide, wide[, picked]))
    expect_cells(result[picked, ], stats::cor(wide[, picked], wide))
  })

  test_that(paste("a mean of 1e9 costs no accuracy on", device), {
    # These steps are exact beside 1e9, so the shifted table has the very same covariance.
    small <- round(random_table(1001, 9, missing = 0.01) * 2^16) / 2^16
    for (use in c("complete", "pairwise")) {
      expect_like_r(local_device(device), small + 1e9, use = use, plain_x = small)
    }
  })

  test_that(paste("a huge value outside a pair's rows costs it no accuracy on", device), {
    x <- random_table(40, 2)
    x[3, ] <- c(1e12, NA)
    one_sided <- x
    x[4, ] <- c(NA, 1e12)
    for (table in list(one_sided, x)) {
      found <- covariance(table, use = "pairwise", device = local_device(device))
      expect_equal(found[1, 2], stats::cov(table, use = "pairwise")[1, 2], tolerance = 1e-11)
    }
  })

  test_that(paste("missing, constant and infinite values are treated as by R on", device), {
    local_device(device)
    withr::local_options(cubreed.tile = 32)
    x <- random_table(43, 71)
    x[, 1:20] <- random_table(43, 20, missing = 0.02, seed = 2)
    x[, 21] <- 0.1
    x[5, 22] <- Inf
    x[5:6, 23] <- NaN
    x[, 24] <- c(1e6, 7e5, rep(0.1, 41)) # Constant, or nearly so, where the next has values.
    x[, 25] <- c(NA, NA, 1:41)
    x[, 26] <- c(1e6, 7e5, 1 + 1:41 %% 3)
    for (use in c("everything", "complete.obs", "pairwise.complete.obs")) {
      expect_like_r(device, x, use = use)
      expect_like_r(device, x[, 30:71], x[, 1:35], use = use)
    }
    sparse <- cbind(random_table(9, 300, missing = 0.6), none = NA)
    withr::with_options(list(cubreed.tile = 0), expect_like_r(device, sparse, use = "pair"))
    expect_like_r(device, x[, c(21, 30:33)], use = "pairwise")
  })
}

for (device in c("cpu", "cuda")) {
  test_that(paste("integers, data frames, vectors and genotypes are accepted on", device), {
    local_device(device)
    counts <- random_counts(53, 37, missing = 0.01)
    table <- data.frame(a = counts[, 1], b = counts[, 2] / 3, c = counts[, 3] > 0)
    for (use in c("everything", "complete", "pairwise")) {
      expect_like_r(device, counts, use = use)
      expect_like_r(device, table, counts, use = use)
      expect_like_r(device, as_genotypes(counts), use = use, plain_x = counts)
      expect_like_r(device, as_genotypes(counts / 4), table$b, use, plain_x = counts / 4)
    }
    expect_like_r(device, unname(counts), use = "pairwise")
    expect_like_r(device, table$a, table$b, "complete")
    table$nested <- counts[, 4:5]
    expect_like_r(device, table, use = "complete")
  })

  test_that(paste("column means match colMeans() on", device), {
    x <- cbind(random_table(40001, 7), large = 1e9 + 1:40001 / 7, none = NA, infinite = Inf)
    x[3, 2] <- NA
    for (tile in c(0, 16)) {
      withr::local_options(cubreed.tile = tile)
      for (na_rm in c(FALSE, TRUE)) {
        means <- column_means(x, na_rm, device = local_device(device))
        expected <- colMeans(x, na_rm)
        expect_identical(is.na(means), is.na(expected))
        expect_equal(as.list(means), as.list(expected), tolerance = 1e-10)
      }
    }
    counts <- random_counts(53, 37, missing = 0.1)
    expect_equal(column_means(as_genotypes(counts), TRUE, device = device), colMeans(counts, TRUE))
    expect_equal(column_means(datasets::mtcars, device = device), colMeans(datasets::mtcars))
  })
}

test_that("a constant column warns, as in cor()", {
  expect_warning(correlation(cbind(1:3, 2)), "deviation is zero", class = "cubreed_warning_data")
  expect_silent(covariance(cbind(1:3, 2)))
})

test_that("a correlation never passes 1", {
  x <- outer(random_table(17, 1)[, 1], c(1:50, -(1:50)) / 7)
  expect_lte(max(abs(correlation(x, x))), 1)
})

test_that("tables with no columns give empty results", {
  expect_identical(dim(covariance(matrix(0, 5, 0), matrix(1:10, 5))), c(0L, 2L))
  expect_identical(column_means(matrix(0, 0, 2)), c(NaN, NaN))
})

test_that("bad input is refused", {
  refused <- function(code, pattern) expect_cubreed_error(code, "data", pattern)
  refused(covariance(datasets::iris), "column Species is not numeric")
  refused(covariance(unname(datasets::iris)), "column 5 is not numeric")
  refused(column_means(data.frame(id = "a", day = Sys.Date())), "id and day are not")
  refused(correlation(matrix("a", 2, 2)), "numeric matrix")
  refused(covariance(1:3), "cbind")
  refused(covariance(matrix(1:3, 1)), "two rows")
  refused(covariance(cbind(c(1, NA, 3), c(1, 2, NA)), use = "complete"), "there is 1.*pairwise")
  refused(covariance(cbind(c(1, NA, 3)), use = "all.obs"), "Row 2")
  refused(covariance(1:3, 1:4), "3 rows.*4")
  genotypes <- as_genotypes(random_counts(5, 3))
  expect_cubreed_error(covariance(genotypes, genotypes[5:1, ]), "ids", "same order")
  expect_cubreed_error(covariance(diag(2), use = "some"), "argument", "pairwise.complete.obs")
  expect_cubreed_error(correlation(diag(2), method = "kendall"), "argument", "no argument")
  expect_cubreed_error(covariance(matrix(0L, 2, 1e6)), "memory", "8 TB.*write_grm")
})
