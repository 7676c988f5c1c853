pedigree_context <- function() {
  new_context("cpu", 2)
}

# H by its definition: the inverse of inv(A) + inv(G) - inv(A_gg), the last two on the genotyped.
plain_single_step <- function(related, counts, polygenic, weights = rep(1, ncol(counts))) {
  ids <- rownames(counts)
  frequency <- colMeans(counts, na.rm = TRUE) / 2
  centred <- centre_counts(counts)
  markers <- centred %*% (weights * t(centred)) / sum(2 * weights * frequency * (1 - frequency))
  genomic <- (1 - polygenic) * markers + polygenic * related[ids, ids]
  precision <- solve(related)
  precision[ids, ids] <- precision[ids, ids] + solve(genomic) - solve(related[ids, ids])
  solve(precision)
}

counts_of <- function(ids, missing = 0.02) {
  counts <- random_counts(length(ids), 150, missing)
  rownames(counts) <- ids
  counts
}

test_that("inbreeding and relationships match the tabular method, in any order of rows", {
  for (seed in 1:6) {
    sorted <- random_pedigree(37 * seed, seed, window = c(3, 12, 60)[[seed %% 3 + 1]])
    table <- shuffled_rows(sorted, seed)
    expected <- plain_pedigree_matrix(sorted)[table$id, table$id]
    found <- relationship_matrix(table)
    expect_equal(found, expected, tolerance = 1e-13)
    expect_identical(found, t(found))
    expect_equal(inbreeding(table), inbreeding(expected), tolerance = 1e-13)
    some <- table$id[c(9, 2, 30)]
    expect_equal(relationship_matrix(table, individuals = some), expected[some, some])
    block <- pedigree_block(as_pedigree(table), c(5, 1, 5), 11:29, 2L)
    expect_equal(block, unname(expected[c(5, 1, 5), 11:29]))
  }
})

test_that("inbreeding() tells a square pedigree from a relationship matrix", {
  square <- data.frame(id = 1:3, sire = c(0, 1, 1), dam = c(0, 0, 2))
  expect_identical(inbreeding(square)$inbreeding, c(0, 0, 0.25))
  lines <- data.frame(P1 = c(2, 0, 1), P2 = c(0, 2, 1), F1 = c(1, 1, 1))
  expect_identical(inbreeding(lines)$inbreeding, c(1, 1, 0))
})

test_that("the number of threads changes no digit", {
  table <- random_pedigree(3000, 1, window = 300)
  expect_identical(inbreeding(table, threads = 1), inbreeding(pedigree = table, threads = 3))
})

test_that("the sparse inverse is that of A, and says that it is one", {
  skip_if_not_installed("Matrix")
  sorted <- random_pedigree(90, 2, window = 5)
  table <- shuffled_rows(sorted)
  inverse <- relationship_matrix(table, inverse = TRUE)
  expect_s4_class(inverse, "dsCMatrix")
  expect_true(attr(inverse, "inverse"))
  expect_equal(as.matrix(inverse), solve(plain_pedigree_matrix(sorted))[table$id, table$id])
  expect_cubreed_error(
    relationship_matrix(table, individuals = "p1", inverse = TRUE), "argument", "whole pedigree"
  )
})

test_that("the root of the inverse is a lower triangle with each cell once", {
  sorted <- random_pedigree(80, 3, window = 4)
  expect_gt(sum(sorted$sire == sorted$dam, na.rm = TRUE), 5)
  pedigree <- as_pedigree(shuffled_rows(sorted))
  found <- pedigree_root(pedigree, 2L)
  cells <- cbind(found$root$row, found$root$column) + 1
  expect_false(anyDuplicated(cells) > 0)
  expect_true(all(cells[, 1] >= cells[, 2]))
  root <- replace(matrix(0, 80, 80), cells, found$root$value)
  related <- plain_pedigree_matrix(sorted)
  ids <- pedigree$id[found$order]
  expect_equal(crossprod(root), unname(solve(related)[ids, ids]))
  expect_equal(found$inbreeding, unname(diag(related)[pedigree$id] - 1))
})

test_that("deep pedigrees give Wright's values, and a clear error for their inverse", {
  selfed <- selfing_pedigree(1e5)[(1e5 + 1):1, ]
  expect_equal(rev(inbreeding(selfed)$inbreeding), 1 - 0.5^(0:1e5))
  expect_equal(c(relationship_matrix(selfed, individuals = c(1, 1e5))), c(1, 1, 1, 2))
  expect_cubreed_error(pedigree_root(as_pedigree(selfed), 2L), "pedigree", '"35".* inbred')
  expect_true(all(is.finite(pedigree_root(as_pedigree(selfing_pedigree(33)), 2L)$root$value)))

  generation <- rep(1:1500, each = 2)
  sibs <- data.frame(id = 1:3000, sire = pmax(2 * generation - 3, 0), dam = 2 * generation - 2)
  wright <- c(0, 0)
  for (t in 3:1500) wright[[t]] <- (1 + 2 * wright[[t - 1]] + wright[[t - 2]]) / 4
  expect_equal(inbreeding(sibs)$inbreeding, wright[generation])
})

test_that("groups change no relationship, and pass their shares down", {
  sorted <- random_pedigree(60, 4, unknown = 0.3)
  grouped <- sorted
  grouped$sire <- ifelse(is.na(sorted$sire), rep(c("b", "a"), c(20, 40)), sorted$sire)
  grouped$dam[is.na(sorted$dam) & 1:60 > 5] <- "a"
  pedigree <- as_pedigree(shuffled_rows(grouped), groups = c("b", "a"))
  expect_equal(relationship_matrix(pedigree)[sorted$id, sorted$id], plain_pedigree_matrix(sorted))
  shares <- rbind(a = c(a = 1, b = 0), b = 0:1, none = 0)
  for (k in 1:60) {
    parents <- c(grouped$sire[[k]], grouped$dam[[k]])
    shares <- rbind(shares, colMeans(shares[replace(parents, is.na(parents), "none"), ]))
    rownames(shares)[[k + 3]] <- grouped$id[[k]]
  }
  expect_equal(group_shares(pedigree), `rownames<-`(shares[pedigree$id, ], NULL))
  merged <- checked_pedigree(merge(pedigree, data.frame(id = sorted$id, herd = 1)))
  expect_equal(group_shares(merged), `rownames<-`(shares[merged$id, ], NULL))
  expect_null(group_shares(as_pedigree(sorted)))
})

test_that("H matches its definition, for any individuals", {
  sorted <- random_pedigree(70, 5)
  counts <- counts_of(sorted$id[c(66:50, 3, 20)])
  genotypes <- as_genotypes(counts)
  table <- shuffled_rows(sorted)
  expected <- plain_single_step(plain_pedigree_matrix(sorted), counts, 0.2)
  for (ids in list(table$id, c("p20", "p60", "p3"), c("p70", "p1"), "p55", "p9", c("p9", "p55"))) {
    found <- relationship_matrix(table, genotypes, ids, polygenic = 0.2)
    expect_equal(found, expected[ids, ids, drop = FALSE])
    expect_identical(found, t(found))
  }
  weights <- seq(0, 2, length.out = 150)
  weighted <- plain_single_step(plain_pedigree_matrix(sorted), counts, 0.05, weights)
  rows <- c(70, 60, 1, 60)
  expect_equal(
    single_step_block(as_pedigree(sorted), genotypes, rows, 0.05, pedigree_context(), weights),
    unname(weighted[rows, rows])
  )
})

test_that("H needs no inverse of G, and with no markers' part is A", {
  sorted <- random_pedigree(40, 6)
  genotypes <- as_genotypes(counts_of(sorted$id[25:40]))
  related <- plain_pedigree_matrix(sorted)
  expect_equal(relationship_matrix(sorted, genotypes, polygenic = 1), related)
  singular <- relationship_matrix(sorted, genotypes, polygenic = 0)
  expect_equal(singular[25:40, 25:40], grm(genotypes)[, ])
  expect_equal(singular, relationship_matrix(sorted, genotypes, polygenic = 1e-12))
})

test_that("the genotyped that a pedigree lacks become founders", {
  sorted <- random_pedigree(30, 7)
  counts <- counts_of(c("x", sorted$id[20:30], "y"))
  expect_message(
    found <- relationship_matrix(sorted, as_genotypes(counts)),
    loosely('lacks 2 genotyped individuals.*"x" and "y"')
  )
  expect_identical(attr(found, "added"), c("x", "y"))
  whole <- plain_pedigree_matrix(rbind(sorted, data.frame(id = c("x", "y"), sire = NA, dam = NA)))
  expect_equal(found[, ], plain_single_step(whole, counts, 0.05))
  expect_warning(relationship_matrix(sorted, as_genotypes(random_counts(5, 99))), "None of")
})

test_that("the covariate that aligns the genotyped is their regression", {
  sorted <- random_pedigree(120, 8, window = 6)
  pedigree <- as_pedigree(shuffled_rows(sorted))
  related <- unname(plain_pedigree_matrix(sorted)[pedigree$id, pedigree$id])
  for (rows in list(7, 1:25, 1:120)) {
    expected <- -related[, rows, drop = FALSE] %*% solve(related[rows, rows], rep(1, length(rows)))
    expect_equal(alignment_covariate(pedigree, rows, 2L), c(expected), tolerance = 1e-10)
  }
  line <- as_pedigree(selfing_pedigree(30))
  expect_equal(alignment_covariate(line, 31, 2L), -(2 - 0.5^(0:30)) / (2 - 0.5^30))
})

test_that("relationships refuse what they cannot give", {
  table <- random_pedigree(10, 1)
  refused <- function(kind, pattern, ...) {
    expect_cubreed_error(relationship_matrix(table, ...), kind, pattern)
  }
  refused("ids", '1 is not: "q"', individuals = c("p1", "q"))
  refused("ids", '"p1" more than once', individuals = c("p1", "p1"))
  refused("argument", "one or more IDs", individuals = TRUE)
  refused("argument", "from 0 to 1", polygenic = 5)
  tetraploid <- `rownames<-`(random_counts(3, 9, ploidy = 4), table$id[1:3])
  refused("genotypes", "ploidy of 4", as_genotypes(tetraploid, ploidy = 4))
  expect_cubreed_error(inbreeding(table, ploidy = 4), "argument", "2 for a pedigree")
  expect_cubreed_error(relationship_matrix(), "argument", "missing")
  founders <- data.frame(id = 1:1e6, sire = NA)
  expect_cubreed_error(relationship_matrix(founders), "memory", "fewer `individuals`")
  fixed <- as_genotypes(counts_of(c("70", "80"), 0))
  expect_cubreed_error(relationship_matrix(selfing_pedigree(90), fixed), "pedigree", "no inverse")
})

test_that("the milk cows' and the pines' values are the reference ones", {
  answers <- function(...) read_phenotypes(real_data(...))
  cows <- answers("milk", "blup.csv")
  found <- inbreeding(read_pedigree(real_data("milk", "pedigree.csv")))
  # The files have six or seven digits.
  expect_lt(max(abs(found$inbreeding[match(cows$id, found$id)] - cows[["F"]])), 1e-6)

  pines <- answers("pine", "single_step.csv")
  pedigree <- read_pedigree(real_data("pine", "pedigree.csv"))
  rows <- match(pines$id, pedigree$id)
  genotyped <- answers("pine", "genotyped_655.csv")$id
  genotypes <- read_genotypes(real_data("pine", "pine.bed"))[genotyped, ]
  expect_lt(max(abs(inbreeding(pedigree)$inbreeding[rows] - pines[["F"]])), 1e-6)
  expect_warning(joined <- relationship_matrix(pedigree, genotypes, pines$id), "Missing calls")
  expect_lt(max(abs(diag(joined) - pines$H_diag)), 1e-6)
  aligning <- alignment_covariate(pedigree, match(genotypes$ids, pedigree$id), 2L)
  expect_lt(max(abs(aligning[rows] - pines$J)), 1e-6)
})
