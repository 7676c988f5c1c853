on_first_use({
  herd <- simulate_population(601, 3001, generations = 3, seed = 1, sires = 0.1)
  counts <- as.matrix(herd$genotypes)
  truth <- as.data.frame(herd$pedigree)
  young <- which(truth$generation == 3)
  # Other sires of the same generation, who are often half sibs of the true ones.
  changed <- young[seq(1, 200, by = 5)]
  wrong <- truth
  wrong$sire[changed] <- withr::with_seed(1, vapply(truth$sire[changed], function(own) {
    sample(setdiff(truth$sire[young], own), 1)
  }, ""))
})

true_parents <- function(links) {
  as.matrix(truth[c("sire", "dam")])[
    cbind(match(links$id, truth$id), match(links$role, c("sire", "dam")))
  ]
}

test_that("conflicts are the plain counts, with missing calls and at any number of threads", {
  gappy <- replace(with_errors(counts, 0.01), seq(1, length(counts), by = 13), NA)
  gappy <- gappy[, apply(gappy, 2, function(x) length(unique(stats::na.omit(x))) > 1)]
  links <- check_parentage(as_genotypes(gappy), wrong, threads = 2)
  difference <- unname(abs(gappy[links$id, ] - gappy[links$parent, ]))
  expect_equal(links$conflicts, rowSums(difference == 2, na.rm = TRUE))
  expect_equal(links$markers, rowSums(!is.na(difference)))
  expect_named(links[1:6], c("id", "role", "parent", "conflicts", "compatible", "suggested"))
  expect_identical(nrow(links), sum(!is.na(truth[c("sire", "dam")])))
  expect_identical(check_parentage(as_genotypes(gappy), wrong, threads = 1), links)
})

test_that("every wrong parent is found and no true one, whatever the rate of errors", {
  for (rate in c(0, 0.002, 0.02)) {
    links <- check_parentage(as_genotypes(with_errors(counts, rate)), wrong)
    expect_identical(links$compatible, links$parent == true_parents(links))
    expected <- ifelse(links$compatible, NA, true_parents(links))
    # With very many errors, a close relative can fit as well as the parent.
    is_unclear <- rate > 0.01 & startsWith(links$alternatives, true_parents(links)) %in% TRUE
    expect_identical(links$suggested, replace(expected, is_unclear, NA))
    expect_lte(sum(is_unclear), 2)
    expect_lte(attr(links, "conflict_rate"), rate)
  }
  strict <- check_parentage(
    as_genotypes(with_errors(counts, 0.01)), truth, error_rate = 0, search = "none"
  )
  expect_false(any(strict$compatible))
})

test_that("a cow that is recorded as a sire is found, and does not stop the check", {
  swapped <- replace(truth$sire, young[[1]], setdiff(truth$dam[young], truth$dam[young[[1]]])[[1]])
  links <- check_parentage(herd$genotypes, transform(truth, sire = swapped))
  expect_identical(links$suggested[!links$compatible], truth$sire[young[[1]]])
})

test_that("a relative is not suggested for a parent that has no genotypes", {
  links <- check_parentage(herd$genotypes[!truth$id %in% truth$sire[changed[1:2]], ], wrong)
  is_absent <- true_parents(links) %in% truth$sire[changed[1:2]]
  expect_gt(sum(is_absent), 1)
  expect_true(all(is.na(links$suggested[is_absent])))
})

test_that("unknown parents are found on request, also from a sparse chip", {
  sparse <- counts
  sparse[young[1:20], -seq(1, 3001, by = 3)] <- NA
  unknown <- truth
  unknown[young[1:20], c("sire", "dam")] <- NA
  links <- check_parentage(as_genotypes(sparse), unknown, search = "all")
  found <- links[links$id %in% truth$id[young[1:20]], ]
  expect_identical(found$suggested, true_parents(found))
  expect_true(all(is.na(links$suggested[links$id %in% truth$id[truth$generation == 1]])))
})

test_that("a duplicate is no parent, and a parent's twin makes the answer unclear", {
  child <- changed[[1]]
  twins <- `rownames<-`(counts[c(truth$id[[child]], truth$sire[[child]]), ], c("again", "twin"))
  links <- check_parentage(as_genotypes(rbind(counts, twins)), wrong)
  own <- links[links$id == truth$id[[child]] & links$role == "sire", ]
  expect_identical(own$suggested, NA_character_)
  expect_identical(own$alternatives, paste0(truth$sire[[child]], ", twin"))
})

test_that("a sex chromosome is not used, even under a number", {
  on_x <- herd$genotypes$map$chromosome == "10"
  is_male <- truth$sex == "M"
  counts[is_male, on_x] <- 2L * withr::with_seed(1, stats::rbinom(sum(is_male) * sum(on_x), 1, 0.5))
  map <- herd$genotypes$map
  expect_message(links <- check_parentage(as_genotypes(counts, map), truth), "\"10\" is not used")
  expect_identical(max(links$conflicts), 0L)
  map$chromosome[on_x] <- "X"
  expect_identical(expect_silent(check_parentage(as_genotypes(counts, map), truth)), links)
})

test_that("too few markers give no verdict", {
  expect_warning(links <- check_parentage(herd$genotypes[, 1:20], truth), "cannot be judged")
  expect_true(all(is.na(links$compatible)))
})

test_that("inbred lines are tested against both parents", {
  withr::local_seed(1)
  founders <- 1L * (counts[1:6, ] > 0)
  table <- data.frame(id = paste0("line", 1:30), sire = truth$id[1:3], dam = truth$id[4:6])
  lines <- plain_gametes(founders[table$sire, ], founders[table$dam, ], herd$genotypes$map)
  genotypes <- as_genotypes(2L * rbind(founders, `rownames<-`(lines, table$id)))
  table$dam[[1]] <- table$dam[[2]]
  table <- suppressMessages(as_pedigree(table))
  expect_warning(check_parentage(genotypes, table), "selfed = TRUE")
  links <- check_parentage(genotypes, table, selfed = TRUE)
  expect_identical(links$compatible, links$id != "line1")
  expect_equal(
    links$conflicts[[1]], sum(founders[1, ] == founders[5, ] & lines[1, ] != founders[1, ])
  )
})

test_that("what cannot be checked is said", {
  expect_cubreed_error(
    check_parentage(as_genotypes(counts * 0.9), truth), "genotypes", "has dosages"
  )
  expect_cubreed_error(check_parentage(as_genotypes(counts)), "pedigree", "no pedigree")
  expect_warning(links <- check_parentage(herd$genotypes[young, ], truth), "No link can be tested")
  expect_identical(dim(links), c(0L, 8L))
})
