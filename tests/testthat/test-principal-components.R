on_first_use({
  counts <- rbind(random_counts(60, 800), random_counts(41, 800, seed = 2))
  rownames(counts) <- paste0("i", 1:101)
})

# Large enough for the partial method, and of a size that fills no band or tile. Unrelated
# individuals have close eigenvalues, which are the slowest to separate.
size <- 1103
on_first_use({
  unrelated <- grm(as_genotypes(random_counts(size, 600)), frequencies = 0.5, device = "cpu")
})

centred <- function(x) {
  x - outer(rowMeans(x), colMeans(x), `+`) + mean(x)
}

on_first_use({
  exact <- eigen(centred(unrelated), symmetric = TRUE)
})

# The stated tolerance, which holds however the vectors of a repeated eigenvalue are rotated.
expect_eigenpairs <- function(found, x, values) {
  scores <- as.matrix(found$scores[-1])
  bound <- 1e-8 * values[[1]]
  testthat::expect_lt(max(abs(found$variance$eigenvalue - values)), bound)
  testthat::expect_equal(crossprod(scores), diag(values, length(values)), ignore_attr = TRUE)
  residuals <- centred(x) %*% scores - sweep(scores, 2, values, `*`)
  testthat::expect_lt(max(sqrt(colSums(residuals^2)) - bound * sqrt(values)), 1e-12)
}

for (backend in backends) {
  test_that(paste("leading components are those of eigen() on", backend), {
    found <- principal_components(unrelated, device = local_backend(backend), threads = 2)
    expect_eigenpairs(found, unrelated, exact$values[1:10])
    expect_equal(found$variance$share, exact$values[1:10] / sum(exact$values))
    expected <- sweep(exact$vectors[, 1:10], 2, sqrt(exact$values[1:10]), `*`)
    expect_lt(max(abs(abs(as.matrix(found$scores[-1])) - abs(expected))), 1e-6)
  })
}

for (device in c("cpu", "cuda")) {
  test_that(paste("principal components are those of prcomp() on", device), {
    reference <- stats::prcomp(counts)
    # Any base frequencies give the same components, once the matrix is centred.
    off_centre <- grm(as_genotypes(counts), frequencies = 0.5, device = "cpu")
    for (n in c(1, 5, 101)) {
      found <- principal_components(off_centre, n, device = local_device(device))
      expect_equal(found$variance$share, (reference$sdev^2 / sum(reference$sdev^2))[1:n])
      scores <- as.matrix(found$scores[-1])[, 1:min(n, 100), drop = FALSE]
      expect_equal(abs(scores), abs(reference$x[, 1:min(n, 100)]) / sqrt(400), ignore_attr = TRUE)
      expect_true(all(apply(scores, 2, max) > -apply(scores, 2, min)))
    }
    expect_identical(found$scores$id, rownames(counts))
    expect_output(print(found), "101 individuals.*share.*PC5")
  })

  test_that(paste("the partial method gives one component or its most on", device), {
    for (n in c(1, 55)) {
      found <- principal_components(unrelated, n, device = local_device(device), threads = 1)
      expect_eigenpairs(found, unrelated, exact$values[1:n])
    }
  })

  test_that(paste("every copy of a repeated eigenvalue is found on", device), {
    # Eight equal families of 20 full sibs, among unrelated individuals and some smaller families.
    family <- c(rep(1:8, each = 20), rep(9:28, 19:0 %/% 2 + 2), 1000 + 1:size)[1:size]
    pedigree <- (outer(family, family, `==`) + diag(size)) / 2
    dimnames(pedigree) <- dimnames(unrelated)
    values <- eigen(centred(pedigree), symmetric = TRUE, only.values = TRUE)$values
    expect_equal(values[1:7], rep(10.5, 7))
    found <- principal_components(pedigree, 9, device = local_device(device), threads = 1)
    expect_eigenpairs(found, pedigree, values[1:9])
  })

  test_that(paste("a matrix of low rank has zeros for its other components on", device), {
    few <- grm(as_genotypes(random_counts(size, 3)), device = "cpu")
    values <- svd(scale(random_counts(size, 3), scale = FALSE))$d^2
    found <- principal_components(few, 6, device = local_device(device), threads = 1)
    expect_equal(found$variance$share, c(values / sum(values), 0, 0, 0))
    identity <- replace(few, TRUE, diag(size))
    found <- principal_components(identity, 6, device = device, threads = 1)
    expect_eigenpairs(found, identity, rep(1, 6))
  })
}

test_that("there are no more components than individuals", {
  expect_cubreed_error(principal_components(unrelated[1:9, 1:9], 10), "argument", "from 1 to 9")
})
