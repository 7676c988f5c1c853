on_first_use({
  herd <- simulate_population(1501, 2003, qtl = 30, h2 = 0.3, seed = 1, chromosomes = 4)
  counts <- as.matrix(herd$genotypes)
})

test_that("true values are the centred counts times the QTL effects", {
  expect_identical(nrow(herd$qtl), 30L)
  expect_identical(names(herd$phenotypes), c("id", "sex", "y", "true_value"))
  expect_identical(herd$phenotypes$id, rownames(counts))
  values <- centre_counts(counts[, herd$qtl$marker]) %*% herd$qtl$effect
  expect_equal(herd$phenotypes$true_value, c(values))
})

test_that("the trait has the heritability asked for", {
  expect_equal(stats::var(herd$phenotypes$true_value), 0.3)
  noise <- stats::var(herd$phenotypes$y - herd$phenotypes$true_value)
  expect_within(noise, 0.7, 0.7 * sqrt(2 / 1500))
})

test_that("markers are linked within a chromosome alone", {
  varies <- apply(counts, 2, stats::sd) > 0
  r2 <- stats::cor(counts[, varies])^2
  lag <- col(r2) - row(r2)
  chromosome <- herd$genotypes$map$chromosome[varies]
  expect_gt(mean(r2[lag == 1]), 0.15)
  expect_lt(mean(r2[lag == 50]), mean(r2[lag == 1]) / 10)
  expect_lt(mean(r2[outer(chromosome, chromosome, `!=`)]), 1.2 / 1500)
})

test_that("missing calls come at their rate, and change nothing else", {
  holed <- simulate_population(1501, 2003, 30, 0.3, 1, chromosomes = 4, missing_rate = 0.1)
  called <- !is.na(as.matrix(holed$genotypes))
  expect_within(mean(called), 0.9, sqrt(0.09 / length(called)))
  expect_identical(as.matrix(holed$genotypes)[called], counts[called])
  expect_identical(holed$phenotypes, herd$phenotypes)
})

test_that("the seed alone decides the result", {
  simulate <- function(...) simulate_population(203, 51, ...)
  expect_identical(simulate(seed = 5, threads = 1), simulate(seed = 5, threads = 2))
  expect_false(identical(simulate(seed = 5), simulate(seed = 6)))
  expect_identical(withr::with_seed(1, simulate()), withr::with_seed(1, simulate()))
})

test_that("the smallest population works, and impossible ones are refused", {
  expect_identical(simulate_population(1, 1, seed = 1)$phenotypes$true_value, 0)
  expect_cubreed_error(simulate_population(10, 5, qtl = 6), "argument", "qtl")
  expect_cubreed_error(simulate_population(10, 5, h2 = 50), "argument", "h2")
  expect_cubreed_error(simulate_population(1e8, 1e8), "memory", "host memory")
})

test_that("breeds diverge as asked, and a crossbred has a haplotype from each", {
  herd <- simulate_population(900, 2000, breeds = 2, crossbreds = 300, fst = 0.3, seed = 1)
  expect_identical(rle(herd$phenotypes$breed)$values, c("A", "B", "AxB"))
  counts <- split.data.frame(as.matrix(herd$genotypes), herd$phenotypes$breed)
  p <- lapply(counts, function(x) colMeans(x) / 2)
  between <- p$A * (1 - p$B) + p$B * (1 - p$A)
  # The 32 founders add drift of their own.
  fst <- 1 - (1 - 0.3) * (1 - 1 / 32)
  # Markers are linked, but chromosomes are independent. The cap keeps that drift, of 7%, in view.
  sums <- rowsum(cbind((p$A - p$B)^2, between), herd$genotypes$map$chromosome)
  se <- standard_error(sums[, 1] / sums[, 2])
  expect_within(sum(sums[, 1]) / sum(sums[, 2]), fst, se, at_most = 0.05 * fst)
  # The error is that of 300 crossbreds and of each breed's 600 alleles, at 2,000 markers.
  of_breed <- function(own, other) own * (1 - own) * (1 - 2 * other)^2 / 600
  se <- sqrt(between * (1 - between) / 300 + of_breed(p$A, p$B) + of_breed(p$B, p$A))
  expect_within(colMeans(counts$AxB == 1), between, se, errors = 5, at_most = 0.15)
  three <- simulate_population(9, 10, breeds = 3, crossbreds = 3, seed = 1)$phenotypes$breed
  expect_identical(three, c("A", "A", "B", "B", "C", "C", "AxB", "AxC", "BxC"))
  expect_cubreed_error(simulate_population(9, 10, crossbreds = 3), "argument", "two or more")
})

test_that("true values have the dominance effects, which give heterosis", {
  herd <- simulate_population(900, 300, breeds = 2, crossbreds = 300, dominance = 0.8, seed = 1)
  x <- as.matrix(herd$genotypes[, herd$qtl$marker])
  truth <- herd$phenotypes
  value <- c(x %*% herd$qtl$effect + (x == 1) %*% herd$qtl$dominance)
  expect_equal(truth$true_value, value - mean(value))
  expect_equal(stats::var(value), 0.5)
  substitution <- herd$qtl$effect + (1 - colMeans(x)) * herd$qtl$dominance
  expect_gt(stats::cor(truth$true_breeding_value, x %*% substitution), 0.999)
  # Each of the 100 degrees of dominance has a standard deviation of half their mean.
  expect_within(mean(herd$qtl$dominance / abs(herd$qtl$effect)), 0.8, 0.4 / sqrt(100), errors = 3)
  expect_gt(mean(value[truth$breed == "AxB"]), mean(value[truth$breed != "AxB"]) + 0.3)
})
