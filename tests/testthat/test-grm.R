on_first_use({
  counts <- cbind(random_counts(203, 517, missing = 0.03), fixed = 2L, uncalled = NA)
  genotypes <- as_genotypes(counts)
})

# AMX differs from AVX-512 only in these products, so no other tests need it.
for (backend in c(backends, "amx")) {
  test_that(paste("integer products match plain R at odd sizes and small tiles on", backend), {
    device <- local_backend(backend)
    for (tile in c(0, 16, 80)) {
      withr::local_options(cubreed.tile = tile)
      for (x in list(random_counts(8, 9), random_counts(301, 131), counts)) {
        result <- grm(as_genotypes(x), device = device)
        expect_cells(result, plain_grm(x))
        expect_identical(c(result), c(t(result)))
      }
      block <- grm(genotypes, rows = 101:7, columns = -(1:50), device = device)
      expect_cells(block, plain_grm(counts)[101:7, -(1:50)])
    }
  })

  test_that(paste("many markers overflow no sum on", backend), {
    x <- random_counts(21, 70001, missing = 0.01)
    x[1:2, ] <- 2L
    for (method in c("vanraden", "standardised")) {
      result <- grm(as_genotypes(x), method, device = local_backend(backend))
      expect_cells(result, plain_grm(x, method))
    }
  })

  test_that(paste("coded calls match plain R at odd sizes and small tiles on", backend), {
    device <- local_backend(backend)
    for (tile in c(0, 16, 80)) {
      withr::local_options(cubreed.tile = tile)
      for (x in list(random_counts(7, 1), random_counts(9, 34), counts)) {
        weights <- 10^(seq_len(ncol(x)) %% 13 - 6)
        result <- grm(as_genotypes(x), "dominance", weights = weights, device = device)
        expect_cells(result, plain_grm(x, "dominance", weights = weights))
        expect_identical(c(result), c(t(result)))
      }
      block <- grm(genotypes, "standardised", rows = 101:7, columns = -(1:50), device = device)
      expect_cells(block, plain_grm(counts, "standardised")[101:7, -(1:50)])
    }
  })

  test_that(paste("every pattern of four calls may occur at every four markers on", backend), {
    patterns <- as.matrix(expand.grid(rep(list(c(0:2, NA)), 4)))
    x <- random_counts(256, 68)
    x[] <- withr::with_seed(1, replicate(17, patterns[sample(256), ]))
    result <- shrunken(grm(as_genotypes(x), weights = 1:68, device = local_backend(backend)))
    expect_cells(result, plain_grm(x, weights = 1:68))
  })
}

for (device in c("cpu", "cuda")) {
  test_that(paste("10,000 individuals match plain R on", device), {
    x <- random_counts(10000, 67, missing = 0.02)
    picked <- c(1, 255:258, 4095:4098, 8193, 10000)
    centred <- centre_counts(x)
    p <- colMeans(x, na.rm = TRUE) / 2
    expected <- tcrossprod(centred, centred[picked, ]) / sum(2 * p * (1 - p))
    for (weights in list(NULL, rep(1, 67))) {
      result <- grm(as_genotypes(x), weights = weights, device = local_device(device))
      expect_cells(result[, picked], expected)
      expect_cells(result[picked, ], t(expected))
    }
  })

  test_that(paste("every method takes weights and base frequencies on", device), {
    local_device(device)
    weights <- 1:519 %% 4
    p <- seq(0.05, 0.95, length.out = 519)
    for (tile in c(0, 48)) {
      withr::local_options(cubreed.tile = tile)
      for (method in c("vanraden", "standardised", "dominance")) {
        run <- function(...) grm(genotypes, method, ..., device = device)
        expect_cells(run(), plain_grm(counts, method))
        expect_cells(run(weights = weights), plain_grm(counts, method, weights = weights))
        expect_cells(run(frequencies = p), plain_grm(counts, method, p = p))
        expect_cells(run(rows = "i9", columns = 3:70), run()[9, 3:70, drop = FALSE])
      }
    }
  })
}

for (device in c("cpu", "cuda")) {
  test_that(paste("dosages, other ploidies and many missing calls work on", device), {
    local_device(device)
    for (tile in c(0, 32)) {
      withr::local_options(cubreed.tile = tile)
      cases <- list(
        list(counts * 0.75, 2), list(random_counts(75, 99, missing = 0.5), 2),
        list(random_counts(75, 99, 0.05, ploidy = 4), 4), list(random_counts(75, 99, 0.05, 1), 1)
      )
      for (case in cases) {
        for (method in c("vanraden", "standardised")) {
          packed <- as_genotypes(case[[1]], ploidy = case[[2]])
          result <- shrunken(grm(packed, method, device = device))
          expect_cells(result, plain_grm(case[[1]], method, ploidy = case[[2]]))
          expect_identical(attr(result, "ploidy"), as.integer(case[[2]]))
        }
      }
    }
  })

  test_that(paste("other genotypes are matched by marker and allele on", device), {
    map <- data.frame(marker = colnames(counts), allele = "A", other_allele = "G")
    base <- as_genotypes(counts[1:150, ], map)
    map[1:100, 2:3] <- map[1:100, 3:2]
    for (new in list(counts[151:203, ], counts[151:203, ] / 2)) {
      new[, "uncalled"] <- 1L
      expected <- plain_grm(
        rbind(counts[1:150, ], replace(new, col(new) == 200, NA)),
        p = colMeans(counts[1:150, ], na.rm = TRUE) / 2
      )
      new[, 1:100] <- 2 - new[, 1:100]
      others <- as_genotypes(new[, setdiff(519:1, 200)], map)
      expect_warning(block <- grm(base, columns = others, device = local_device(device)), "absent")
      expect_cells(block, expected[1:150, 151:203])
      expect_identical(dropped(block)$marker, "m200")
    }
  })

  test_that(paste("the mice have their known relationships on", device), {
    result <- suppressMessages(grm(mice()$genotypes, device = local_device(device)))
    expect_equal(result[1, 2], -0.06245734, tolerance = 1e-7)
    expect_equal(round(mean(diag(result)), 4), 1.0265)
  })
}

test_that("hard calls give the same bits for any number of threads", {
  run <- function(method, threads) grm(genotypes, method, device = "cpu", threads = threads)
  expect_identical(run("vanraden", 1), run("vanraden", 2))
  standardised <- run("standardised", 1)
  expect_identical(run("standardised", 2), standardised)
  withr::local_options(cubreed.tile = 48)
  expect_identical(run("standardised", 2), standardised)
})

test_that("polyploid dominance is centred, apart from the count, and of unit size", {
  # All five tetraploid genotypes, in Hardy-Weinberg proportions at a frequency of a quarter.
  x <- cbind(m = rep(0:4, c(81, 108, 54, 12, 1)))
  rownames(x) <- seq_len(256)
  result <- grm(as_genotypes(x, ploidy = 4), "dominance")
  expect_equal(mean(diag(result)), 1)
  expect_lt(max(abs(result %*% cbind(1, x))), 1e-10)
})

test_that("frequencies and weights are matched by name, and frequencies by allele", {
  part <- as_genotypes(counts[, 1:30], data.frame(marker = colnames(counts), allele = "A"))
  p <- stats::setNames(seq(0.1, 0.9, length.out = 40), colnames(counts)[1:40])
  expected <- grm(part, frequencies = unname(p[1:30]), weights = unname(p[1:30]))
  expect_identical(grm(part, frequencies = rev(p), weights = rev(p)), expected)
  table <- data.frame(marker = names(p), allele = "C", other_allele = "A", frequency = 1 - p)
  expect_cells(grm(part, frequencies = table[40:1, ], weights = p), expected)
  alone <- plain_grm(counts[1, 1:30, drop = FALSE], p = rep(0.5, 30))
  expect_cells(grm(part[1, ], frequencies = 0.5), alone)
  expect_cells(grm(part, columns = counts[2:3, 30:1]), grm(part)[, 2:3])
  expect_identical(grm(genotypes, frequencies = summary(genotypes)$markers), grm(genotypes))
  expect_identical(dim(grm(part, rows = FALSE)), c(0L, 203L))
})

test_that("standardised relationships are plink2's on complete data", {
  complete <- cbind(random_counts(61, 203), fixed = 0L)
  stem <- run_plink2(local_plink(complete), "--make-rel square bin")
  theirs <- readBin(paste0(stem, ".rel.bin"), "double", 61^2)
  expect_lt(max(abs(grm(as_genotypes(complete), "standardised") - theirs)), 1e-10)
})

test_that("bad input is refused", {
  flat <- as_genotypes(`dimnames<-`(matrix(1, 3, 2), list(1:3, 1:2)))
  expect_cubreed_error(grm(flat), "genotypes", "No marker varies")
  expect_cubreed_error(grm(genotypes, frequencies = 1), "genotypes", "No marker varies")
  expect_cubreed_error(grm(genotypes, weights = numeric(519)), "genotypes", "weight above zero")
  expect_cubreed_error(grm(genotypes[1, ]), "data", "two individuals")
  expect_cubreed_error(grm(genotypes, frequencies = 1.2), "argument", "from 0 to 1.*\"m1\" has 1.2")
  expect_cubreed_error(grm(genotypes, frequencies = c(0.1, 0.2)), "argument", "519 markers")
  expect_cubreed_error(grm(genotypes, frequencies = c(m1 = 0.1)), "markers", "518 absent")
  expect_cubreed_error(grm(genotypes, weights = -1:517), "argument", "zero or more")
  expect_cubreed_error(grm(genotypes, "standardised", frequencies = 0:518 / 600), "markers", "m1")
  expect_cubreed_error(grm(as_genotypes(counts / 3), "dominance"), "genotypes", "whole allele")
  expect_cubreed_error(grm(genotypes, "yang"), "argument", "vanraden")
  expect_cubreed_error(grm(genotypes, rows = "nobody"), "ids", "nobody")
  expect_cubreed_error(grm(counts), "argument", "as_genotypes")
  many <- simulate_population(1e6, 1, seed = 1)$genotypes
  expect_cubreed_error(grm(many), "memory", "8 TB.*write_grm")
})
