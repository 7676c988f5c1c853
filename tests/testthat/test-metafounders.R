groups <- rownames(example_gamma)

test_that("relationships with metafounders are those of the tabular method", {
  for (seed in 1:4) {
    table <- grouped_pedigree(45 * seed, seed, window = c(4, 30)[[seed %% 2 + 1]], unknown = 0.2)
    pedigree <- as_pedigree(shuffled_rows(table, seed), groups)
    expected <- plain_metafounder_matrix(table, example_gamma)
    relate <- function(...) relationship_matrix(pedigree, ..., metafounders = example_gamma)
    expect_equal(relate(), expected[pedigree$id, pedigree$id], tolerance = 1e-13)
    expect_equal(relate(individuals = c("p9", "p2")), expected[c("p9", "p2"), c("p9", "p2")])
    ids <- c(pedigree$id, groups)
    expect_equal(as.matrix(relate(inverse = TRUE)), solve(expected)[ids, ids])
  }
})

test_that("H with metafounders has G at frequencies of a half, for many individuals or few", {
  table <- grouped_pedigree(80, 5)
  counts <- `rownames<-`(random_counts(30, 150, 0.02), table$id[c(3, 52:80)])
  expected <- plain_metafounder_matrix(table, example_gamma, counts, 0.2)
  pedigree <- as_pedigree(shuffled_rows(table), groups)
  for (ids in list(table$id, c("p1", "p60", "p51", "p20"), "p70")) {
    found <- relationship_matrix(pedigree, as_genotypes(counts), ids, 0.2,
      metafounders = example_gamma
    )
    expect_equal(found, expected[ids, ids, drop = FALSE])
  }
})

test_that("unknown parents in no group share one metafounder", {
  table <- random_pedigree(50, 2)
  usual <- plain_pedigree_matrix(table)
  expect_equal(relationship_matrix(table, metafounders = 0.6), 0.7 * usual + 0.6)
  expect_equal(relationship_matrix(table, metafounders = 0), usual, tolerance = 1e-5)

  table <- grouped_pedigree(50, 2)
  some <- lapply(table, function(x) replace(x, x == "c", NA))
  gamma <- `dimnames<-`(example_gamma, rep(list(c("a", "b", "(ungrouped)")), 2))
  expect_message(
    found <- relationship_matrix(as_pedigree(list2DF(some), c("a", "b")), metafounders = gamma),
    "unknown parent in"
  )
  expect_equal(found, plain_metafounder_matrix(table, example_gamma)[table$id, table$id])
})

test_that("a given Gamma is matched by name, may be singular, and is refused if it cannot be one", {
  table <- grouped_pedigree(30, 3, c("a", "c"))
  pedigree <- as_pedigree(table, c("a", "c"))
  relate <- function(gamma) relationship_matrix(pedigree, metafounders = gamma)
  own <- example_gamma[c(1, 3), c(1, 3)]
  expect_equal(relate(as.data.frame(example_gamma[3:1, 3:1])), relate(own))
  singular <- 0 * own + 0.5
  expect_equal(relate(singular), plain_metafounder_matrix(table, singular)[-(1:2), -(1:2)],
    tolerance = 1e-5
  )
  refused <- function(gamma, pattern) expect_cubreed_error(relate(gamma), "argument", pattern)
  refused(unname(own), 'named alike by group.*"a" and "c"')
  refused(0.5, "square matrix")
  refused(`colnames<-`(own, c("c", "a")), "named alike")
  refused(example_gamma[1:2, 1:2], 'lacks "c"')
  refused(replace(own, 2, 0.3), "symmetric")
  refused(replace(own, 1, 2), "below 2")
  refused(replace(own, 2:3, 1), "semi-definite")
  refused(replace(own, 1, NA), "a matrix of their relationships")
  refused("yes", "a matrix of their relationships")
  refused(TRUE, "needs `genotypes`")
  many <- data.frame(id = paste0("p", 1:1001), sire = paste0("g", 1:1001), dam = "g1")
  expect_cubreed_error(
    relationship_matrix(as_pedigree(many, many$sire), metafounders = 1), "pedigree", "1,001 groups"
  )
})

for (device in c("cpu", "cuda")) {
  test_that(paste("Gamma is that of dense least squares, less their errors, on", device), {
    device <- local_device(device)
    table <- grouped_pedigree(700, 1, window = 400, unknown = 0.3)
    counts <- dropped_counts(table, drifted_frequencies(groups, 300, 1), 1)[seq(2, 700, 2), ]
    counts[seq(1, length(counts), 97)] <- NA
    weights <- seq(0, 2, length.out = 300)
    pedigree <- as_pedigree(shuffled_rows(table), groups)
    genotypes <- as_genotypes(counts)
    found <- estimate_gamma(pedigree, genotypes, marker_weights = weights, device = device)

    ids <- rownames(counts)
    shares <- plain_group_shares(table, groups)[ids, ]
    regression <- solve(relationship_matrix(pedigree, individuals = ids), shares)
    information <- crossprod(shares, regression)
    own <- base_regression(pedigree, ids, groups, new_context("cpu", 2))
    expect_equal(own, list(weights = regression, information = information), ignore_attr = TRUE)
    means <- solve(information, crossprod(regression, replace(counts - 1, is.na(counts), 0)))
    within <- 1 - stats::weighted.mean(diag(found), diag(information)) / 2
    expected <- 2 * means %*% (weights * t(means)) / sum(weights) - within * solve(information)
    # The default still has a thousandth of the say, in groups of this size.
    expect_equal(found, expected, tolerance = 1e-3, ignore_attr = TRUE)
    expect_identical(dimnames(found), list(groups, groups))
  })
}

test_that("Gamma is recovered from a few crossbreds, whose frequencies fall outside 0 to 1", {
  table <- grouped_pedigree(90, 4, window = 60, unknown = 0.35)
  frequencies <- drifted_frequencies(groups, 8000, 2)
  counts <- dropped_counts(table, frequencies, 3)[31:90, ]
  pedigree <- as_pedigree(table, groups)
  found <- estimate_gamma(pedigree, as_genotypes(counts))
  shares <- plain_group_shares(table, groups)[31:90, ]
  regression <- solve(relationship_matrix(pedigree, individuals = rownames(counts)), shares)
  means <- solve(crossprod(shares, regression), crossprod(regression, counts - 1))
  truth <- gamma_of(frequencies)
  expect_gt(mean(abs(means) > 1), 0.05)
  expect_gt(min(diag(2 * tcrossprod(means) / 8000 - truth)), 0.06)
  expect_lt(max(abs(found - truth)), 0.025)
})

test_that("estimate_gamma() takes the genotyped that the pedigree lacks as founders", {
  genotypes <- simulate_population(40, 200, seed = 1)$genotypes
  founders <- data.frame(id = genotypes$ids, sire = NA)
  expect_message(
    found <- estimate_gamma(founders[1:38, ], genotypes), loosely("lacks 2 genotyped individuals")
  )
  expect_equal(found, estimate_gamma(founders, genotypes))
})

test_that("groups that the genotypes do not tell apart or do not reach still get a Gamma", {
  founders <- data.frame(
    id = paste0("p", 1:100), sire = rep(c("males", "other"), c(90, 10)),
    dam = rep(c("females", "twin", "other"), c(45, 45, 10))
  )
  frequencies <- drifted_frequencies("one", 3000, 1)[rep(1, 4), ]
  rownames(frequencies) <- c("males", "females", "twin", "other")
  genotypes <- as_genotypes(dropped_counts(founders, frequencies, 2)[1:90, ])
  pedigree <- as_pedigree(founders, rownames(frequencies))
  expect_message(found <- estimate_gamma(pedigree, genotypes), loosely('1 metafounder: "other"'))
  truth <- gamma_of(frequencies)[[1]]
  apart <- function(a, b) found[a, a] + found[b, b] - 2 * found[a, b]
  expect_gt(min(eigen(found)$values), 1e-3)
  expect_lt(apart("females", "twin"), 0.02)
  expect_equal(mean(found[c("males", "twin"), c("males", "females")]), truth, tolerance = 0.02)
  expect_equal(found[["other", "other"]], truth, tolerance = 0.15)
  expect_gt(apart("other", "twin"), 0.2)

  alone <- estimate_gamma(data.frame(id = founders$id, sire = NA), genotypes)
  expect_equal(alone, matrix(truth, dimnames = rep(list("(ungrouped)"), 2)), tolerance = 0.01)
})
