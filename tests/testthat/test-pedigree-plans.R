# Each founder's two genes are distinct. Returns the `paternal` and `maternal` genes, as matrices
# with a row for each of the loci and a column for each individual of a pedigree with parents first.
drop_genes <- function(pedigree, loci) {
  blank <- matrix(0L, loci, nrow(pedigree), dimnames = list(NULL, pedigree$id))
  paternal <- maternal <- blank
  gamete <- function(parent, new_gene) {
    if (is.na(parent)) {
      return(new_gene)
    }
    ifelse(stats::runif(loci) < 0.5, paternal[, parent], maternal[, parent])
  }
  for (k in seq_len(nrow(pedigree))) {
    paternal[, k] <- gamete(pedigree$sire[[k]], 2L * k)
    maternal[, k] <- gamete(pedigree$dam[[k]], 2L * k + 1L)
  }
  list(paternal = paternal, maternal = maternal)
}

# For each locus, the chance that two genes drawn by these contributions are identical by descent.
dropped_coancestry <- function(genes, ids, contribution) {
  pool <- cbind(genes$paternal[, ids], genes$maternal[, ids])
  apply(pool, 1, function(locus) sum(rowsum(rep(contribution / 2, 2), locus)^2))
}

pedigree_candidates_of <- function(pedigree) {
  ids <- utils::tail(pedigree$id, 60)
  data.frame(id = ids, sex = c("M", "F"), gebv = withr::with_seed(1, stats::rnorm(60)))
}

test_that("a plan's coancestry and rate of inbreeding are those of gene dropping", {
  withr::local_seed(1)
  pedigree <- random_pedigree(240, 1, window = 70, unknown = 0.02)
  candidates <- pedigree_candidates_of(pedigree)
  related <- relationship_matrix(shuffled_rows(pedigree), individuals = candidates$id)
  plan <- plan_matings(candidates, related, 15, delta_f = 0.025, seed = 1, generations = 20)
  progeny <- data.frame(id = paste0("new", 1:15), plan$matings[c("sire", "dam")])
  extended <- rbind(pedigree, progeny)
  expect_equal(plan$matings$inbreeding, utils::tail(inbreeding(extended)$inbreeding, 15))

  genes <- drop_genes(extended, 4000)
  present <- dropped_coancestry(genes, candidates$id, rep(1 / 60, 60))
  planned <- dropped_coancestry(genes, plan$contributions$id, plan$contributions$contribution)
  inbred <- rowMeans(genes$paternal[, progeny$id] == genes$maternal[, progeny$id])
  expect_within(plan$candidates[["coancestry"]], mean(present), standard_error(present))
  expect_within(plan$coancestry, mean(planned), standard_error(planned))
  expect_within(plan$inbreeding, mean(inbred), standard_error(inbred))
  at_limit <- present + 0.025 * (1 - present)
  expect_within(plan$max_coancestry, mean(at_limit), standard_error(at_limit))
  expect_lte(plan$coancestry, plan$max_coancestry)
  expect_gt(plan_matings(candidates, related, 15, seed = 1)$coancestry, plan$max_coancestry)
})

test_that("parents are selected on a whole pedigree's matrix, or on a single-step one", {
  pedigree <- random_pedigree(120, 2, window = 50)
  candidates <- pedigree_candidates_of(pedigree)
  genotypes <- as_genotypes(`rownames<-`(random_counts(30, 300), candidates$id[1:30]))
  for (related in list(relationship_matrix(pedigree), relationship_matrix(pedigree, genotypes))) {
    plan <- select_parents(candidates, related, 10, delta_f = 0.05, seed = 1, generations = 20)
    ids <- plan$contributions$id
    expect_equal(plan$coancestry, mean(related[ids, ids]) / 2)
    expect_lte(plan$coancestry, plan$max_coancestry)
  }
})

test_that("a plan refuses a pedigree itself, and the inverse of its matrix", {
  pedigree <- as_pedigree(random_pedigree(70, 3))
  candidates <- pedigree_candidates_of(pedigree)
  expect_cubreed_error(plan_matings(candidates, pedigree, 5), "relationship", "relationship_matrix")
  skip_if_not_installed("Matrix")
  inverse <- relationship_matrix(pedigree, inverse = TRUE)
  expect_cubreed_error(select_parents(candidates, inverse, 6), "relationship", "not its inverse")
})
