on_first_use({
  herd <- simulate_population(300, 3000, seed = 1)
  mixed <- on_two_chips(herd$genotypes)
  truth <- grm(herd$genotypes, device = "cpu")
  by_pair <- grm(mixed, pairwise = TRUE, device = "cpu")
  by_mean <- shrunken(grm(mixed, device = "cpu"))
  candidates <- transform(herd$phenotypes, gebv = true_value)
})

expect_shrunken <- function(code, pattern = "pairwise = TRUE") {
  testthat::expect_warning(code, loosely(pattern), class = "cubreed_warning_shrunken")
}

true_coancestry <- function(plan) {
  parents <- plan$contributions
  drop(parents$contribution %*% truth[parents$id, parents$id] %*% parents$contribution) / 2
}

for (device in c("cpu", "cuda")) {
  test_that(paste("pairwise relationships match plain R on", device), {
    local_device(device)
    counts <- cbind(random_counts(301, 211, missing = 0.03), uncalled = NA)
    counts[seq(1, 301, 3), 1:30] <- NA
    weights <- 1:212 %% 4
    for (tile in c(0, 48)) {
      withr::local_options(cubreed.tile = tile)
      run <- function(x, ...) {
        scant <- "cubreed_warning_relationship"
        suppressWarnings(grm(as_genotypes(x), ..., pairwise = TRUE, device = device), scant)
      }
      for (method in c("vanraden", "standardised", "dominance")) {
        expected <- plain_grm(counts, method, weights = weights, pairwise = TRUE)
        expect_cells(run(counts, method, weights = weights), expected)
      }
      whole <- run(counts)
      expect_cells(whole, plain_grm(counts, pairwise = TRUE))
      expect_identical(c(whole), c(t(whole)))
      expect_cells(run(counts, rows = 101:7, columns = -(1:50)), whole[101:7, -(1:50)])
      expect_cells(run(counts * 0.75), plain_grm(counts * 0.75, pairwise = TRUE))
    }
  })

  test_that(paste("pairwise relationships are written a strip at a time on", device), {
    local_device(device)
    withr::local_options(cubreed.tile = 48)
    path <- file.path(withr::local_tempdir(), "g")
    for (checkpoint in list(NULL, paste0(path, "-strips"))) {
      write_grm(mixed, path, pairwise = TRUE, checkpoint = checkpoint, device = device)
      expect_cells(read_grm(path), by_pair, 1e-6)
    }
  })
}

test_that("pairwise relationships are plink2's with missing calls, and the usual ones without", {
  complete <- grm(herd$genotypes, pairwise = TRUE, device = "cpu")
  expect_identical(c(complete), c(truth))
  counts <- random_counts(61, 503, missing = 0.3)
  stem <- run_plink2(local_plink(counts), "--make-rel square bin")
  theirs <- readBin(paste0(stem, ".rel.bin"), "double", 61^2)
  expect_lt(max(abs(grm(as_genotypes(counts), "standardised", pairwise = TRUE) - theirs)), 1e-10)
})

test_that("a plan across two chips has the coancestry that it reports", {
  plan <- function(relationship) {
    plan_matings(candidates, relationship, 60, delta_f = 0.01, seed = 1, device = "cpu")
  }
  expect_message(found <- plan(by_pair), "pairwise", class = "cubreed_message_relationship")
  expect_lte(found$coancestry, found$max_coancestry + 1e-12)
  expect_equal(true_coancestry(found) / found$coancestry, 1, tolerance = 0.1)
  expect_equal(found$merit, plan(truth)$merit, tolerance = 0.02)
  expect_equal(found$bound, found$merit, tolerance = 0.01)
  mates <- as.matrix(found$matings[c("sire", "dam")])
  expect_equal(found$matings$inbreeding, by_pair[mates] / 2)

  expect_shrunken(wrong <- plan(by_mean))
  expect_gt(true_coancestry(wrong), 2 * wrong$coancestry)
})

test_that("parents chosen across two chips have the coancestry that is reported", {
  found <- suppressMessages(select_parents(candidates[1:200, ], by_pair[300:1, 300:1], 25,
    delta_f = 0.018, seed = 1, device = "cpu"
  ))
  expect_equal(true_coancestry(found) / found$coancestry, 1, tolerance = 0.1)
})

test_that("a shrunken matrix is not made, written or used in silence", {
  expect_shrunken(grm(mixed), "150 individuals")
  expect_shrunken(grm(mixed, rows = 1, columns = 2), "1 individual")
  path <- file.path(withr::local_tempdir(), "g")
  expect_shrunken(write_grm(mixed, path))
  expect_shrunken(write_grm(by_mean, path))
  choose <- function(relationship, rows = 1:40) {
    select_parents(candidates[rows, ], relationship, 5, seed = 1, device = "cpu")
  }
  for (x in list(by_mean[60:1, 60:1], read_grm(path), as.data.frame(by_mean))) {
    expect_shrunken(choose(x), "20 individuals")
    expect_silent(choose(x, seq(1, 39, 2)))
  }
  expect_shrunken(choose(truth[, ] / 2), "doubled")
  expect_shrunken(inbreeding(read_grm(path)))
  breeds <- simulate_population(200, 2000, breeds = 3, seed = 1)$genotypes
  expect_shrunken(inbreeding(plain_grm(as.matrix(on_two_chips(breeds)))))
  expect_silent(inbreeding(plain_grm(random_counts(60, 9))))
  said <- testthat::capture_warnings(
    mating_frontier(candidates[1:40, ], by_mean, 5, points = 3, seed = 1, device = "cpu")
  )
  expect_length(said, 1)
  expect_silent(grm(simulate_population(100, 2000, missing_rate = 0.05, seed = 1)$genotypes))
})

test_that("a file of pairwise relationships can be planned with, as its error advises", {
  path <- file.path(withr::local_tempdir(), "g")
  write_grm(on_two_chips(herd$genotypes[, 1:800]), path, pairwise = TRUE)
  choose <- function(...) select_parents(candidates, read_grm(path, ...), 20, device = "cpu")
  expect_cubreed_error(choose(), "relationship", "pairwise = TRUE")
  expect_message(choose(pairwise = TRUE), "taken as zero")
})

test_that("individuals on a sparse chip have their true inbreeding", {
  found <- inbreeding(by_mean)
  expect_equal(found, inbreeding(by_pair))
  expect_equal(inbreeding(by_mean[9:2, 9:2])$inbreeding, found$inbreeding[9:2])
  error <- (found$inbreeding - inbreeding(truth)$inbreeding)[c(FALSE, TRUE)]
  expect_within(mean(error), 0, standard_error(error), errors = 3, at_most = 0.01)
  expect_lt(stats::sd(error), 0.06)
})

test_that("duplicates are found across chips", {
  again <- `rownames<-`(herd$genotypes[1:20, ], paste0("again", 1:20))
  samples <- rbind(mixed, again)
  expect_shrunken(from_mean <- likely_duplicates(shrunken(grm(samples))))
  for (found in list(likely_duplicates(grm(samples, pairwise = TRUE)), from_mean)) {
    expect_setequal(paste(found$id_1, found$id_2), paste(mixed$ids[1:20], again$ids))
    expect_equal(found$relationship, rep(1, 20), tolerance = 0.1)
  }
})

test_that("GBLUP across two chips is nearer the truth with pairwise relationships", {
  fit <- function(relationship) {
    breeding_values(fit_gblup(y ~ 1, herd$phenotypes, relationship = relationship, device = "cpu"))
  }
  error <- function(values) mean((values$gebv - candidates$true_value)^2)
  expect_message(found <- fit(by_pair), "pairwise")
  expect_lt(error(found), error(shrunken(fit(by_mean))))
  expect_true(all(found$pev > 0))
})

test_that("pairs with no marker in common, and failed samples, are named", {
  counts <- random_counts(10, 900)
  counts[1, 1:450] <- counts[2, 451:900] <- NA
  expect_warning(apart <- grm(as_genotypes(counts), pairwise = TRUE), "\"i2\" and \"i1\"")
  expect_identical(which(is.na(apart)), c(2L, 11L))
  expect_cubreed_error(inbreeding(apart), "relationship", "no marker in common")
  counts[2, ] <- replace(counts[3, ], 1:880, NA)
  expect_warning(grm(as_genotypes(counts), pairwise = TRUE), "\"i2\" is called at fewer")
})

test_that("a fit to shrunken relationships warns, and so do their principal components", {
  fit <- function(relationship) {
    quietly(fit_gblup(gebv ~ 1, candidates[1:100, ], relationship = relationship, device = "cpu"))
  }
  expect_shrunken(fit(by_mean), "pev will be too low")
  expect_no_warning(fit(truth / 2))
  expect_shrunken(principal_components(by_mean, 2, device = "cpu"), "towards the centre")
})
