on_first_use({
  counts <- random_counts(203, 300, missing = 0.04)
  counts[, 1:20] <- counts[, 1:20] %/% 2L * 2L
  counts[, 21] <- 0L
  counts[, 22] <- NA
  counts[1:3, 1:150] <- NA
  genotypes <- as_genotypes(counts)
})

# From the chance of each table of genotypes.
plain_hardy_weinberg <- function(x) {
  x <- x[!is.na(x)]
  copies <- sum(x)
  h <- seq(copies %% 2, min(copies, 2 * length(x) - copies), 2)
  log_chance <- h * log(2) - lfactorial(h) - lfactorial((copies - h) / 2) - lfactorial(
    length(x) - (copies + h) / 2
  )
  chance <- prop.table(exp(log_chance - max(log_chance)))
  if (length(x) > 0) sum(chance[chance <= chance[h == sum(x == 1)] * (1 + 1e-9)]) else NA
}

test_that("summary() gives heterozygosity and the exact test", {
  markers <- summary(genotypes)$markers
  expect_equal(markers$heterozygosity[-22], unname(colMeans(counts == 1, na.rm = TRUE))[-22])
  expect_equal(log(markers$hwe_p), log(unname(apply(counts, 2, plain_hardy_weinberg))))
  extreme <- as_genotypes(`rownames<-`(cbind(rep(1, 5000), rep(c(0, 2), 2500)), 1:5000))
  expect_identical(summary(extreme)$markers$hwe_p, c(0, 0))
})

test_that("individuals go first, then markers by their figures among the rest", {
  expect_message(
    found <- filter_genotypes(
      genotypes, 0.15, 0.95, min_individual_call_rate = 0.8, min_hwe_p = 1e-4
    ),
    "3 individuals left out"
  )
  rest <- counts[-(1:3), ]
  frequency <- colMeans(rest, na.rm = TRUE) / 2
  kept <- colSums(is.na(rest)) <= 10 & pmin(frequency, 1 - frequency) >= 0.15 &
    apply(rest, 2, plain_hardy_weinberg) >= 1e-4
  expect_identical(as.matrix(found), rest[, kept])
  gone <- dropped(found)
  expect_identical(gone$id[1:3], c("i1", "i2", "i3"))
  expect_identical(gone$marker[-(1:3)], names(which(!kept)))
  expect_setequal(
    sub(" below.*", "", gone$reason), c("call rate", "minor allele frequency", "Hardy-Weinberg p")
  )
  again <- quietly(filter_genotypes(found, 0.3))
  expect_identical(nrow(dropped(again)), 3L + 300L - ncol(again))
})

test_that("it agrees with plink2", {
  stem <- run_plink2(
    local_plink(counts), "--mind 0.2 --geno 0.05 --maf 0.15 --hwe 1e-4 --write-snplist"
  )
  found <- quietly(filter_genotypes(
    genotypes, 0.15, 0.95, min_individual_call_rate = 0.8, min_hwe_p = 1e-4
  ))
  expect_identical(colnames(found), readLines(paste0(stem, ".snplist")))
})

test_that("a value at the limit is kept, and no limit keeps all", {
  edge <- as_genotypes(`rownames<-`(cbind(a = c(1, rep(2, 9)), b = c(NA, rep(1, 9))), 1:10))
  expect_identical(filter_genotypes(edge, 0.05, 0.9), edge)
  expect_identical(filter_genotypes(genotypes), genotypes)
})

test_that("limits that cannot be applied are refused", {
  expect_cubreed_error(filter_genotypes(genotypes, 5), "argument", "0 to 0.5")
  expect_cubreed_error(filter_genotypes(genotypes[, 21:22], 0.1), "genotypes", "No marker passes")
  expect_cubreed_error(
    filter_genotypes(as_genotypes(counts / 2), min_hwe_p = 0.1), "genotypes", "hard calls"
  )
})

test_that("heterozygosity is the plain share, of calls, dosages and polyploids", {
  for (ploidy in c(2, 4)) {
    counts <- random_counts(1031, 23, missing = 0.1, ploidy = ploidy)
    is_mixed <- counts > 0 & counts < ploidy
    for (given in list(counts, abs(counts - 0.2))) {
      figures <- summary(as_genotypes(given, ploidy = ploidy))
      expect_equal(figures$individuals$heterozygosity, unname(rowMeans(is_mixed, na.rm = TRUE)))
      expect_equal(figures$markers$heterozygosity, unname(colMeans(is_mixed, na.rm = TRUE)))
    }
  }
})

test_that("an outcrossed line and a marker of two loci are filtered by heterozygosity", {
  counts <- 2L * random_counts(30, 100, ploidy = 1)
  counts[3, 1:40] <- counts[1:15, 7] <- 1L
  map <- data.frame(marker = colnames(counts), chromosome = rep(c("1", "X"), c(80, 20)))
  lines <- as_genotypes(counts, map)
  expect_identical(summary(lines)$individuals$heterozygosity[[3]], 0.5)
  filtered <- function(...) dropped(suppressMessages(filter_genotypes(lines, ...)))
  gone <- filtered(max_heterozygosity = 0.1, max_individual_heterozygosity = 0.1)
  expect_identical(paste(gone$id, gone$marker), c("i3 NA", "NA m7"))
  expect_identical(unique(gone$reason), "heterozygosity above 0.1")
  expect_identical(filtered(min_individual_heterozygosity = 0.01)$id, rownames(counts)[16:30])
  expect_cubreed_error(filtered(max_heterozygosity = 10), "argument", "from 0 to 1")
  expect_gt(nrow(drawn(plot(summary(lines)))), 0)
  expect_identical(drawn(plot(summary(lines), "individuals"), 2)$label, "i3")
})
