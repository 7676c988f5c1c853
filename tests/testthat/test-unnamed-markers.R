on_first_use({
  counts <- random_counts(120, 201, missing = 0.02)
})
unnamed <- function(rows, columns) as_genotypes(`colnames<-`(counts[rows, columns], NULL))
on_first_use({
  records <- data.frame(id = rownames(counts), y = rowSums(counts[, 1:20], na.rm = TRUE))[1:100, ]
})
fit_to <- function(genotypes) quietly(fit_gblup(y ~ 1, records, genotypes, threads = 1))

test_that("markers with no names match only a set that had as many", {
  old <- unnamed(1:100, -7)
  longer <- unnamed(101:120, 1:201)
  refused <- function(code) expect_cubreed_error(code, "markers", "numbers differ.*200.*201")
  for (training in list(old, old[, c(2:50, 90:150)], old[, 1:50])) {
    fit <- fit_to(training)
    refused(predict(fit, longer))
    refused(predict(fit, longer[, 1:200]))
    refused(predict_crosses(fit, longer))
    refused(rbind(training, longer))
    refused(grm(training, columns = longer))
    expected <- expect_silent(predict(fit, unnamed(101:120, -7)))
  }
  mended <- longer[, -7]
  colnames(mended) <- colnames(old)
  expect_identical(predict(fit, mended), expected)
  numbered_by_r <- function(x) as_genotypes(as.data.frame(`colnames<-`(x, NULL)))
  refused(rbind(numbered_by_r(counts[1:9, -7]), numbered_by_r(counts[10:20, ])))
})

test_that("a subset that has lost its count is matched with a warning", {
  part <- as_genotypes(as.matrix(unnamed(1:100, 1:201)[, 3:60]))
  expect_warning(quietly(rbind(part, unnamed(101:120, 1:201))), loosely("at least 60"))
})

test_that("counting the other allele is noticed where alleles are not named", {
  old <- as_genotypes(counts[1:100, ])
  fit <- fit_to(old)
  new <- counts[101:120, ]
  warned <- function(code, pattern = "most markers") {
    expect_warning(code, loosely(pattern), class = "cubreed_warning_markers")
  }
  warned(predict(fit, 2 - new))
  warned(predict(fit, 2 - new[1, , drop = FALSE]))
  warned(predict_crosses(fit, 2 - new))
  warned(rbind(as_genotypes(2 - new), old))
  warned(grm(old, columns = 2 - new))
  new[, 1:80] <- 2 - new[, 1:80]
  warned(predict(fit, new), "markers or more")
  map <- data.frame(marker = colnames(counts), allele = "A", other_allele = "G")
  expect_silent(rbind(as_genotypes(counts[1:100, ], map), as_genotypes(new, map)))
})

test_that("another breed or a small batch raises no alarm", {
  for (seed in 1:10) {
    herd <- simulate_population(120, 500, seed = seed, breeds = 2, fst = seed / 20)
    counts <- as.matrix(herd$genotypes)
    is_first <- herd$phenotypes$breed == "A"
    for (size in c(1, 5, 60)) {
      other <- counts[which(!is_first)[seq_len(size)], , drop = FALSE]
      expect_silent(rbind(as_genotypes(counts[is_first, ]), as_genotypes(other)))
    }
  }
})
