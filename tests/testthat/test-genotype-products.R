# A request for each direction, with so many vectors of very different sizes.
both_ways <- function(counts, vectors, bits) {
  withr::local_seed(vectors + bits)
  lapply(c(FALSE, TRUE), function(transposed) {
    cells <- if (transposed) nrow(counts) else ncol(counts)
    size <- 10^sample(-30:30, vectors, replace = TRUE)
    values <- matrix(stats::rnorm(vectors * cells, 0.3) * size, vectors, cells)
    list(vectors = values, transposed = transposed, bits = bits)
  })
}

# These are not the markers' own means, under which some errors would cancel.
some_means <- function(counts) 1 + sin(seq_len(ncol(counts)))

products <- function(counts, requests, backend, threads = 2, genotypes = as_genotypes(counts)) {
  local_backend(backend)
  job <- list(backend = backend, threads = threads, tile = 0, progress = identity)
  cpp_genotype_products(genotypes, some_means(counts), requests, 0, job)$products
}

# Rounding moves a cell by up to 2^-bits of its vector's largest, with a standard deviation of 0.58
# of that, and the code that multiplies this error is at most 3. The errors of a sum add up as a
# random walk, and the limit is six standard deviations. Past 46 bits, doubles' rounding counts too.
expect_plain_products <- function(counts, requests, backend, genotypes = as_genotypes(counts)) {
  centred <- sweep(as.matrix(genotypes), 2, some_means(counts))
  centred[is.na(centred)] <- 0
  found <- products(counts, requests, backend, genotypes = genotypes)
  for (k in seq_along(requests)) {
    vectors <- requests[[k]]$vectors
    expected <- if (requests[[k]]$transposed) vectors %*% centred else tcrossprod(vectors, centred)
    unit <- apply(abs(vectors), 1, max) * sqrt(ncol(vectors)) * 2^-min(requests[[k]]$bits, 46)
    doubles <- 2^-46 * apply(abs(expected), 1, max)
    expect_identical(dim(found[[k]]), dim(expected))
    expect_lt(max(abs(found[[k]] - expected) / (unit + doubles)), 6 * 3 * 0.58)
  }
}

for (backend in backends) {
  test_that(paste(backend, "multiplies calls of any shape, with few or many missing"), {
    for (shape in list(c(1, 1), c(3, 259), c(257, 3), c(1024, 256), c(9001, 131), c(70, 9001))) {
      for (missing in c(0, 0.01, 0.4)) {
        counts <- random_counts(shape[[1]], shape[[2]], missing)
        counts[1, 1] <- 2
        requests <- c(both_ways(counts, 1, 40), both_ways(counts, 6, 24))
        expect_plain_products(counts, requests, backend)
      }
    }
  })

  test_that(paste(backend, "takes any number of vectors and bits, one call after another"), {
    for (missing in c(0, 0.02)) {
      counts <- random_counts(1101, 523, missing)
      vectors <- c(1, 1, 1, 3, 101, 2, 32, 33, 7, 11, 5, 19, 1)
      bits <- c(16, 17, 32, 40, 24, 48, 16, 16, 52, 24, 33, 52, 52)
      requests <- unlist(Map(both_ways, list(counts), vectors, bits), recursive = FALSE)
      expect_plain_products(counts, requests, backend)
    }
  })

  test_that(paste(backend, "overflows no sum, however long and large"), {
    for (shape in list(c(140001, 3), c(3, 140001))) {
      # The code of a missing call is the largest, and the cells after the first have the lowest
      # digits: -126, -128 and -128.
      counts <- random_counts(shape[[1]], shape[[2]])
      counts[] <- NA
      counts[1, ] <- counts[, 1] <- 2
      requests <- lapply(both_ways(counts, 1, 24), function(request) {
        request$vectors[] <- -(126 * 256^2 + 128 * 256 + 128)
        request$vectors[[1]] <- 127 * 256^2
        request
      })
      expect_plain_products(counts, requests, backend)
    }
  })
}

for (backend in backends) {
  test_that(paste(backend, "multiplies dosages and the calls of polyploids"), {
    triploid <- random_counts(531, 270, 0.05, ploidy = 3)
    for (genotypes in list(as_genotypes(triploid, ploidy = 3), as_genotypes(triploid * 0.61))) {
      requests <- c(both_ways(triploid, 1, 52), both_ways(triploid, 19, 32))
      expect_plain_products(triploid, requests, backend, genotypes)
    }
  })

  test_that(paste(backend, "gives a vector the same bits on any threads and beside any others"), {
    calls <- random_counts(9001, 300, 0.01)
    for (counts in list(calls, calls[1:700, ] * 0.9)) {
      together <- both_ways(counts, 23, 52)
      alone <- lapply(together, function(request) {
        replace(request, "vectors", list(request$vectors[18, , drop = FALSE]))
      })
      found <- products(counts, together, backend, threads = 1)
      expect_identical(products(counts, together, backend, threads = 7), found)
      expect_identical(
        products(counts, alone, backend), lapply(found, function(all) all[18, , drop = FALSE])
      )
    }
  })

  test_that(paste(backend, "keeps vectors of zeros, extremes or non-numbers apart"), {
    calls <- random_counts(301, 70, 0.02)
    for (counts in list(calls, calls * 0.9)) {
      requests <- lapply(both_ways(counts, 6, 40), function(request) {
        ordinary <- request$vectors[1, ] / max(abs(request$vectors[1, ]))
        request$vectors[] <- outer(c(1, 0, 2^-990, 2^990, 1, 1), ordinary)
        request$vectors[5:6, 9] <- c(NaN, -Inf)
        request
      })
      for (found in products(counts, requests, backend)) {
        expect_equal(found[2:4, ] / c(1, 2^-990, 2^990), outer(c(0, 1, 1), found[1, ]))
        expect_true(all(is.finite(found[1:4, ])) && !any(is.finite(found[5:6, ])))
      }
      none <- products(counts, both_ways(counts, 0, 40), backend)
      expect_identical(lapply(none, dim), list(c(0L, 301L), c(0L, 70L)))
    }
  })
}
