on_first_use({
  panel <- random_panel(3)
  panel$map[1:2, c("allele", "other_allele")] <- list(c("A", "C"), c("T", "G"))
  whole <- as_genotypes(panel$counts, panel$map)
  first <- whole[1:3, ]
})

# The other individuals, with some markers counting the other allele or on the other strand.
later <- function(turned = integer(), flipped = integer(), rows = -(1:3)) {
  counts <- panel$counts[rows, , drop = FALSE]
  map <- panel$map
  counts[, turned] <- 2 - counts[, turned]
  map[turned, 4:5] <- map[turned, 5:4]
  map[flipped, 4:5] <- lapply(map[flipped, 4:5], chartr, old = "ACGT", new = "TGCA")
  as_genotypes(counts, map)[, rev(seq_len(ncol(counts)))]
}

test_that("batches are joined by name, with swapped alleles repaired", {
  expect_identical(
    expect_silent(rbind(first, later(3:6, rows = 4), NULL, later(5:8, rows = -(1:4)))), whole
  )
  expect_message(found <- rbind(first, later(1:4)), "2 A/T or C/G markers")
  expect_identical(found, whole)
})

test_that("strand flips are repaired, and then A/T and C/G markers are not trusted", {
  flipped <- later(turned = 4:5, flipped = 5:6)
  expect_message(found <- rbind(first, flipped), "2 markers on the other strand") |>
    expect_message("2 markers left out: A/T or C/G")
  expect_identical(as.matrix(found), as.matrix(whole[, -(1:2)]))
  expect_identical(dropped(found)$marker, colnames(whole)[1:2])
  expect_identical(quietly(rbind(first, flipped, strand = "same")), whole)
  expect_identical(ncol(quietly(rbind(first, later(), strand = "unknown"))), ncol(whole) - 2L)
})

test_that("predict() matches markers in the same way", {
  records <- data.frame(
    id = rownames(whole), y = centre_counts(panel$counts)[, 5] + sin(seq_len(nrow(whole)))
  )
  # With so few markers, some individuals have a low call rate.
  sparse <- function(code) suppressWarnings(quietly(code), "cubreed_warning_call_rate")
  fit <- sparse(short_fit(y ~ 1, records, whole))
  flipped <- later(turned = 4:5, flipped = 5:6)
  expect_identical(sparse(predict(fit, flipped, strand = "same")), sparse(predict(fit, later())))
  expect_warning(found <- sparse(predict(fit, flipped)), "A/T or C/G")
  expect_identical(dropped(found)$marker, colnames(whole)[1:2])
})

test_that("chips keep their shared markers, or all of them", {
  other <- later()[, colnames(whole)[4:8]]
  other$map$allele[[1]] <- "I"
  shared <- quietly(rbind(first[, 1:6], other))
  expect_identical(as.matrix(shared), as.matrix(whole[, 5:6]))
  expect_setequal(dropped(shared)$marker, colnames(whole)[c(1:4, 7:8)])
  all <- quietly(rbind(first[, 1:6], other, markers = "all"))
  expected <- as.matrix(whole[, 1:8])
  expected[1:3, 7:8] <- expected[-(1:3), 1:4] <- NA
  expect_identical(as.matrix(all), expected)
  expect_identical(all$map, whole[, 1:8]$map)
  expect_identical(
    dropped(all)[c("marker", "calls")],
    data.frame(marker = colnames(whole)[[4]], calls = nrow(other))
  )
})

test_that("an allele that one batch has not seen is learnt from the next", {
  batch <- function(id, call) read_lines(c("line,s1,s2", paste0(id, ",", call, ",AC")))
  found <- rbind(batch("a", "AA"), batch("b", "GG"), batch("c", "AG"))
  expect_identical(unname(as.matrix(found)[, 1]), c(2L, 0L, 1L))
  expect_identical(unlist(found$map[1, 4:5], use.names = FALSE), c("A", "G"))
  raw <- read_lines(c("FID IID PAT MAT SEX PHENOTYPE s1_0 s2_C", "0 d 0 0 1 -9 0 1"))
  expect_identical(dropped(quietly(rbind(found, raw)))$reason, "with unclear alleles in batch 2")
})

test_that("calls join dosages", {
  dosages <- as_genotypes(panel$counts[-(1:3), ] * 0.5, panel$map)
  expect_identical(as.matrix(rbind(first, dosages)), rbind(as.matrix(first), as.matrix(dosages)))
})

test_that("batches that cannot be joined are refused", {
  expect_cubreed_error(rbind(first, whole), "ids", "duplicated")
  expect_cubreed_error(rbind(first[, 1:2], later()[, 1:2]), "markers", "no marker in common")
  expect_cubreed_error(rbind(first, as_genotypes(panel$counts, ploidy = 4)), "genotypes", "ploidy")
  expect_cubreed_error(rbind(first, panel$counts), "argument", "batch 2")
})

test_that("an individual that was genotyped again is merged, and calls that disagree are listed", {
  counts <- random_counts(7, 200, missing = 0.2)
  again <- random_counts(7, 200)[c(5, 2), 200:101]
  known <- counts[c(5, 2), 200:101]
  again[!is.na(known)] <- known[!is.na(known)]
  at <- colnames(known)[!is.na(known[1, ])][1:2]
  again["i5", at] <- (again["i5", at] + 1L) %% 3L
  expected <- counts
  expected[c(5, 2), 200:101] <- again
  expected["i5", at] <- NA
  join <- function(second, ...) {
    suppressMessages(rbind(as_genotypes(counts), as_genotypes(second), markers = "all", ...))
  }
  expect_cubreed_error(join(again), "ids", "repeated = \"merge\"")
  merged <- expect_silent(join(again, repeated = "merge"))
  expect_identical(as.matrix(merged), expected)
  expect_identical(dropped(merged), data.frame(
    marker = rev(at), id = "i5", calls = 1L,
    reason = sprintf(
      "called both %d and %d, so made missing", counts["i5", rev(at)], again["i5", rev(at)]
    )
  )[c(1, 2, 4, 3)])
  dosages <- as.matrix(join(abs(again - 0.1), repeated = "merge"))
  expect_equal(round(dosages), expected)
  expect_equal(dosages[!is.na(counts + expected)], counts[!is.na(counts + expected)])
  expect_warning(
    join(`rownames<-`(again, c("i2", "new")), repeated = "merge"),
    loosely("\"i2\" seem to be of different")
  )
})
