on_first_use({
  # The markers span three of the engine's windows, which end inside chromosomes.
  flock <- simulate_population(1203, 4301, 150, 0.4, seed = 1, chromosomes = 30, generations = 6)
  counts <- as.matrix(flock$genotypes)
})

rows_of_parents <- function(pedigree) {
  lapply(pedigree[c("sire", "dam")], match, pedigree$id)
}

test_that("the pedigree is valid, with parents of the right sex from the generation before", {
  pedigree <- flock$pedigree
  expect_identical(expect_silent(as_pedigree(as.data.frame(pedigree))), pedigree)
  expect_identical(names(pedigree), c("id", "sire", "dam", "sex", "generation"))
  expect_identical(names(flock$phenotypes), c("id", "sex", "generation", "y", "true_value"))
  expect_identical(flock$phenotypes[1:3], as.data.frame(pedigree)[c("id", "sex", "generation")])
  expect_identical(tabulate(pedigree$generation), rep(c(201L, 200L), each = 3))
  is_bred <- pedigree$generation > 1
  for (role in c("sire", "dam")) {
    rows <- rows_of_parents(pedigree)[[role]]
    expect_identical(!is.na(rows), is_bred)
    expect_identical(unique(pedigree$sex[rows[is_bred]]), c(sire = "M", dam = "F")[[role]])
    expect_identical(pedigree$generation[rows[is_bred]], pedigree$generation[is_bred] - 1L)
  }
  last <- pedigree[pedigree$generation == 6, ]
  expect_identical(c(table(last$sire), use.names = FALSE), rep(40L, 5))
  expect_identical(c(table(last$dam), use.names = FALSE), rep(4L, 50))
  expect_identical(nrow(unique(last[c("sire", "dam")])), 50L)
})

test_that("every call can have come from the parents' calls", {
  rows <- rows_of_parents(flock$pedigree)
  is_bred <- !is.na(rows$sire)
  sire <- counts[rows$sire[is_bred], ]
  dam <- counts[rows$dam[is_bred], ]
  own <- counts[is_bred, ]
  expect_true(all(own >= (sire == 2) + (dam == 2) & own <= (sire > 0) + (dam > 0)))
  expect_identical(as_genotypes(counts)$codes, flock$genotypes$codes)
})

test_that("true values are the counts times the QTL effects, from the founders' mean", {
  values <- c(counts[, flock$qtl$marker] %*% flock$qtl$effect)
  is_founder <- flock$phenotypes$generation == 1
  expect_equal(flock$phenotypes$true_value, values - mean(values[is_founder]))
  expect_equal(stats::var(values[is_founder]), 0.4)
})

test_that("founders have the linkage disequilibrium of a single generation", {
  founders <- simulate_population(4000, 600, seed = 2, chromosomes = 2, generations = 2)
  plain <- simulate_population(2000, 600, seed = 2, chromosomes = 2)
  covariances <- lapply(list(founders$genotypes[1:2000, ], plain$genotypes), function(x) {
    stats::cov(as.matrix(x))
  })
  lag <- col(covariances[[1]]) - row(covariances[[1]])
  # Both have the same ancestral haplotypes, so their covariances differ only by sampling. Counts
  # have a variance of at most a half.
  for (apart in c(1, 10, 50)) {
    difference <- (covariances[[1]] - covariances[[2]])[lag == apart]
    expect_lt(sqrt(mean(difference^2)), 0.5 * sqrt(2 / 2000))
  }
  expect_gt(mean(covariances[[1]][lag == 1]), 0.05)
})

test_that("markers recombine as Haldane's function of their distance on the map", {
  family <- simulate_population(8000, 600,
    seed = 3, chromosomes = 2, generations = 2, sires = 1e-6, dams = 1e-6
  )
  x <- as.matrix(family$genotypes)
  map <- family$genotypes$map
  parents <- unlist(family$pedigree[8000, c("sire", "dam")])
  for (pair in list(parents, rev(parents))) {
    # Where only one parent is heterozygous, the calls show which of its alleles was passed on.
    shown <- which(x[pair[[1]], ] == 1 & x[pair[[2]], ] != 1)
    passed <- sweep(x[4001:8000, shown], 2, x[pair[[2]], shown] / 2)
    expect_within(colMeans(passed), 0.5, sqrt(0.25 / 4000), errors = 4.5)
    differ <- (1 - crossprod(2 * passed - 1) / 4000) / 2
    morgans <- abs(outer(map$cm[shown], map$cm[shown], `-`)) / 100
    morgans[outer(map$chromosome[shown], map$chromosome[shown], `!=`)] <- Inf
    expected <- (1 - exp(-2 * morgans)) / 2
    expect_gt(length(shown), 50)
    # The phase is not known, and there are thousands of pairs.
    se <- sqrt(expected * (1 - expected) / 4000)
    expect_within(pmin(differ, 1 - differ), expected, se, errors = 5)
  }
})

test_that("realised relationships and inbreeding are on average those of the pedigree", {
  slopes <- vapply(1:12, function(seed) {
    herd <- simulate_population(480, 1500,
      seed = seed, chromosomes = 50, generations = 6, selection = "random", sires = 0.1
    )
    x <- as.matrix(herd$genotypes)
    # The founders are a sample of their breed, whose frequencies a larger sample gives.
    p <- colMeans(as.matrix(simulate_population(3000, 1500, 1, 0, seed, chromosomes = 50)[[1]])) / 2
    heterozygosity <- 2 * sum(p * (1 - p))
    realised <- tcrossprod(sweep(x, 2, 2 * p)) / heterozygosity
    expected <- relationship_matrix(herd$pedigree)
    slope <- function(y, x) sum(x * y) / sum(x^2)
    pairs <- lower.tri(expected)
    c(
      slope(realised[pairs], expected[pairs]),
      slope(1 - rowSums(x == 1) / heterozygosity, diag(expected) - 1)
    )
  }, numeric(2))
  expect_within(rowMeans(slopes), 1, apply(slopes, 1, standard_error), at_most = 0.05)
})

test_that("the parents are those with the best records", {
  records <- flock$phenotypes
  is_parent <- records$id %in% c(flock$pedigree$sire, flock$pedigree$dam)
  place <- stats::ave(-records$y, records$generation, records$sex, FUN = rank)
  expect_identical(is_parent, records$generation < 6 & place <= ifelse(records$sex == "M", 5, 50))
})

test_that("the response to selection follows the breeder's equation, and is nil without it", {
  responses <- function(selection) {
    vapply(1:20, function(seed) {
      records <- simulate_population(8000, 500, 500, 0.3, seed,
        generations = 2, genotyped = 0, selection = selection
      )$phenotypes
      mean(records$true_value[records$generation == 2])
    }, 0)
  }
  intensity <- mean(stats::dnorm(stats::qnorm(c(0.05, 0.5))) / c(0.05, 0.5))
  selected <- responses("records")
  expect_within(mean(selected), intensity * 0.3, standard_error(selected), at_most = 0.03)
  drifted <- responses("random")
  expect_within(mean(drifted), 0, standard_error(drifted), at_most = 0.03)
  expect_true(all(diff(tapply(flock$phenotypes$true_value, flock$pedigree$generation, mean)) > 0))
})

test_that("traits have the variances and correlations asked for", {
  genetic <- matrix(c(1, 0.7, -0.3, 0.7, 1, 0, -0.3, 0, 1), 3)
  h2 <- c(0.5, 0.1, 0.3)
  herd <- simulate_population(6000, 200,
    h2 = h2, seed = 1, generations = 2, traits = 3, genetic_correlation = genetic,
    residual_correlation = -0.25
  )
  values <- unname(as.matrix(herd$phenotypes[paste0("true_value", 1:3)]))
  expect_equal(stats::cov(values[1:3000, ]), genetic * sqrt(outer(h2, h2)))
  residuals <- as.matrix(herd$phenotypes[paste0("y", 1:3)]) - values
  expected <- (1.25 * diag(3) - 0.25) * sqrt(outer(1 - h2, 1 - h2))
  expect_within(stats::cov(residuals), expected, sqrt((outer(1 - h2, 1 - h2) + expected^2) / 6000))
  summed <- as.matrix(herd$genotypes[, herd$qtl$marker]) %*% as.matrix(herd$qtl[-1])
  expect_equal(values, unname(sweep(summed, 2, colMeans(summed[1:3000, ]))))

  extremes <- simulate_population(50, 100, h2 = c(0, 1), seed = 1, traits = 2)$phenotypes
  expect_identical(extremes$true_value1, numeric(50))
  expect_identical(extremes$y2, extremes$true_value2)
})

test_that("the genotyped are mostly the young and the parents, and change nothing else", {
  simulate <- function(...) {
    simulate_population(1203, 4301, 150, 0.4, seed = 1, chromosomes = 30, generations = 6, ...)
  }
  part <- simulate(genotyped = 0.2)
  expect_identical(part[-1], flock[-1])
  expect_identical(nrow(part$genotypes), 241L)
  expect_identical(as.matrix(part$genotypes), counts[rownames(part$genotypes), ])
  pedigree <- part$pedigree
  share <- function(ids) mean(ids %in% rownames(part$genotypes))
  others <- setdiff(pedigree$id[pedigree$generation < 6], c(pedigree$sire, pedigree$dam))
  expect_gt(share(pedigree$id[pedigree$generation == 6]), 0.5)
  expect_gt(share(setdiff(pedigree$sire, NA)), 0.5)
  expect_gt(share(setdiff(pedigree$dam, NA)), 2 * share(others))
  expect_identical(simulate(genotyped = 0), c(list(genotypes = NULL), flock[-1]))

  holed <- simulate(missing_rate = 0.1)
  called <- !is.na(as.matrix(holed$genotypes))
  expect_within(mean(called), 0.9, sqrt(0.09 / length(called)))
  expect_identical(as.matrix(holed$genotypes)[called], counts[called])
  expect_identical(holed[-1], flock[-1])
})

test_that("breeds stay pure, and crossbreds have a parent of each and no offspring", {
  herd <- simulate_population(1500, 500, seed = 1, breeds = 3, crossbreds = 600, generations = 3)
  pedigree <- herd$pedigree
  sizes <- table(pedigree$generation, pedigree$breed)
  expect_identical(c(sizes[, c("A", "B", "C")]), rep(100L, 9))
  expect_identical(c(sizes[, c("AxB", "AxC", "BxC")]), rep(c(0L, 100L, 100L), 3))
  of <- lapply(rows_of_parents(pedigree), function(rows) pedigree$breed[rows[-(1:300)]])
  crossed <- ifelse(of$sire == of$dam, of$sire, paste0(of$sire, "x", of$dam))
  expect_identical(pedigree$breed[-(1:300)], crossed)
  expect_equal(stats::sigma(stats::lm(true_value ~ breed, herd$phenotypes[1:300, ]))^2, 0.5)

  # Founders, crossbred ones too, have the frequencies of their breeds in a single generation.
  frequencies <- function(...) {
    herd <- simulate_population(900, 500, seed = 1, breeds = 2, crossbreds = 300, ...)
    rowsum(as.matrix(herd$genotypes), herd$phenotypes$breed) / 600
  }
  expect_within(frequencies(traits = 2), frequencies(), sqrt(2 * 0.25 / 600), errors = 4.5)
})

test_that("the seed alone decides a programme, and R's own generator is left alone", {
  simulate <- function(...) {
    simulate_population(4001, 2100, ...,
      generations = 3, genotyped = 0.4, traits = 2, breeds = 2, crossbreds = 301, missing_rate = 0.1
    )
  }
  withr::local_seed(1)
  state <- .Random.seed
  first <- simulate(seed = 5, threads = 1)
  expect_identical(.Random.seed, state)
  expect_identical(simulate(seed = 5, threads = 2), first)
  expect_false(identical(simulate(seed = 6)$pedigree, first$pedigree))
})

test_that("the smallest programme works, and impossible ones are refused", {
  smallest <- simulate_population(6, 100, seed = 1, generations = 3, genotyped = 1 / 6)
  expect_identical(smallest$pedigree$sire, rep(c(NA, "ind2", "ind4"), each = 2))
  expect_identical(dim(smallest$genotypes), c(1L, 100L))
  refuses <- function(pattern, ...) {
    expect_cubreed_error(simulate_population(100, 50, ..., seed = 1), "argument", pattern)
  }
  refuses("male and a female", generations = 51)
  refuses("male and a female", generations = 2, breeds = 2, crossbreds = 93)
  refuses("generations", generations = 0)
  refuses("genotyped", genotyped = 20)
  refuses("selection", generations = 2, selection = "blup")
  refuses("sires", generations = 2, sires = 5)
  refuses("dams", generations = 2, dams = 0)
  refuses("Dominance", generations = 2, dominance = 0.5)
  refuses("each of the 3 traits", traits = 3, h2 = c(0.1, 0.2))
  refuses("h2", traits = 2, h2 = c(0.1, NA))
  refuses("h2", h2 = c(0.1, 0.2))
  refuses("positive definite", traits = 3, genetic_correlation = -0.6)
  refuses("residual_correlation", traits = 3, residual_correlation = diag(2))
  refuses("ones on its diagonal", traits = 2, genetic_correlation = 2 * diag(2))
  refuses("vary too little", traits = 3, qtl = 2)
  expect_cubreed_error(simulate_population(2e9, 1e6, generations = 10), "memory", "host memory")
})
