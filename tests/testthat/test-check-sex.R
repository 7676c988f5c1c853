on_first_use({
  herd <- simulate_population(200, 2000, chromosomes = 4, seed = 1)
  truth <- herd$phenotypes$sex
  map <- transform(herd$genotypes$map, chromosome = sub("4", "X", chromosome))
  counts <- as.matrix(herd$genotypes)
  # The first tenth of X is pseudo-autosomal.
  counts[truth == "M", 1551:2000] <- 2L * (counts[truth == "M", 1551:2000] > 0)
  counts <- with_errors(counts, 0.003)
  recorded <- data.frame(
    id = rownames(counts), sex = replace(truth, 1:8, chartr("MF", "FM", truth[1:8]))
  )
})

checked <- function(..., on = map, calls = counts) {
  suppressMessages(check_sex(as_genotypes(calls, on), ...))
}

test_that("exchanged samples are found, past the pseudo-autosomal region", {
  expect_message(
    found <- check_sex(as_genotypes(counts, map), recorded[200:1, ]), "markers of the sex"
  )
  expect_identical(found$inferred, truth)
  expect_identical(which(!found$compatible), 1:8)
  expect_equal(found$autosomes, unname(rowMeans(counts[, 1:1500] == 1)))
  expect_identical(checked()$inferred, truth)
  expect_true(all(is.na(checked()$compatible)))
})

test_that("a number or a bird's Z can be the sex chromosome", {
  numbered <- herd$genotypes$map
  expect_cubreed_error(checked(on = numbered), "map", "Name it as `chromosome`")
  expect_identical(checked(on = numbered, chromosome = 4)$inferred, truth)
  of_birds <- transform(map, chromosome = sub("X", "Z", chromosome))
  expect_identical(checked(on = of_birds)$inferred, chartr("MF", "FM", truth))
  expect_warning(checked(recorded, on = of_birds), "Many of the recorded sexes differ")
})

test_that("a failed sample and an inbred line are undecided", {
  females <- which(truth == "F")[1:2]
  counts[females[[1]], 1:1999] <- NA
  counts[females[[2]], ] <- 2L * (counts[females[[2]], ] > 0)
  expect_identical(which(is.na(checked(calls = counts)$inferred)), females)
})

test_that("the mice, whose males have many heterozygous calls on X, give no false alarm", {
  expect_warning(found <- check_sex(mice()$genotypes), "cannot be told")
  expect_true(all(found$compatible, na.rm = TRUE))
  expect_gt(mean(!is.na(found$compatible)), 0.5)
})
