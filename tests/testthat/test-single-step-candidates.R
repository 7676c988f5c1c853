on_first_use({
  sorted <- random_pedigree(400, 3, window = 60)
  genotyped <- withr::with_seed(1, sample(sorted$id, 150))
  counts <- `rownames<-`(random_counts(150, 2100, missing = 0.01), genotyped)
  counts[, 9] <- NA
  genotypes <- as_genotypes(counts)
  childless <- setdiff(sorted$id, c(sorted$sire, sorted$dam))
})

# By the inverse of H, which has no regression in it.
plain_candidates <- function(pedigree, polygenic) {
  centred <- centre_counts(counts)
  p <- colMeans(counts, na.rm = TRUE) / 2
  genomic <- tcrossprod(centred) / sum(2 * p * (1 - p), na.rm = TRUE)
  plain_joint_matrix(plain_pedigree_matrix(pedigree), genomic, polygenic)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("H among a few of many is that block of the whole, on", device), {
    device <- local_device(device)
    others <- setdiff(sorted$id, genotyped)
    litters <- data.frame(
      id = paste0("c", 1:24), sire = c(genotyped[1:2], others[200], NA),
      dam = c(genotyped[3], others[200:201], NA, genotyped[1], others[[90]])
    )
    pedigree <- rbind(sorted, litters)
    expected <- plain_candidates(pedigree, 0.1)
    sets <- list(
      sorted$id[400:340], others[[1]], intersect(childless, others), litters$id, "c1",
      c(litters$id, genotyped[1:5], others[199:200])
    )
    for (ids in sets) {
      found <- relationship_matrix(shuffled_rows(pedigree), genotypes, ids, 0.1, device = device)
      expect_equal(found, expected[ids, ids, drop = FALSE], tolerance = 1e-9)
      expect_identical(found, t(found))
    }
  })
}

test_that("more candidates than one batch have H too, with weights", {
  pedigree <- as_pedigree(random_pedigree(1500, 4, window = 200))
  many <- as_genotypes(`rownames<-`(random_counts(700, 60), pedigree$id[seq(2, 1400, 2)]))
  context <- new_context("cpu", 2)
  weights <- rep(0:2, 20)
  rows <- c(seq(801, 1399, 2), 800, 801)
  recipe <- single_step_recipe(pedigree, many, weights, 2L, NULL)
  expect_equal(
    single_step_block(pedigree, many, rows, 0, context, weights),
    regressed_block(pedigree, many, rows, 0, recipe, context),
    tolerance = 1e-9
  )
})

test_that("more genotyped than a dense matrix can have are no limit, and plans take the result", {
  herd <- simulate_population(60000, 48, seed = 1, generations = 4, genotyped = 0.8)
  others <- setdiff(herd$pedigree$id, herd$genotypes$ids)
  ids <- withr::with_seed(1, c(sample(others, 30), sample(herd$genotypes$ids, 70)))
  related <- relationship_matrix(herd$pedigree, herd$genotypes, ids)
  candidates <- transform(herd$phenotypes[match(ids, herd$phenotypes$id), ], gebv = true_value)
  plan <- plan_matings(candidates, related, 10, delta_f = 0.1, seed = 1)
  share <- plan$contributions$contribution
  parents <- plan$contributions$id
  expect_equal(plan$coancestry, sum(share * related[parents, parents] %*% share) / 2)
  expect_s3_class(select_parents(candidates, related, 10, delta_f = 0.1, seed = 1), "cubreed_plan")
})
