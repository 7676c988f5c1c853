on_first_use({
  herd <- simulate_population(701, 1061, qtl = 8, seed = 1, missing_rate = 0.03)
  counts <- as.matrix(herd$genotypes)
})
training <- 1:150
on_first_use({
  fit <- short_fit(y ~ 1, herd$phenotypes[training, ], herd$genotypes[training, ], iterations = 25)
  candidates <- herd$genotypes[-training, ]
  expected <- predict(fit, candidates, device = "cpu")
})

# The candidates, after `edit` has changed their `counts` and their `map`.
predict_edited <- function(edit, object = fit) {
  parts <- rlang::env(parent.frame(), counts = counts[-training, ], map = herd$genotypes$map)
  eval(substitute(edit), parts)
  predict(object, as_genotypes(parts$counts, parts$map), device = "cpu")
}

# PEV is summed in single precision.
expect_same_values <- function(values, reference = expected) {
  testthat::expect_equal(values$gebv, reference$gebv)
  testthat::expect_equal(values[names(reference)], reference[names(reference)], tolerance = 1e-5)
}

for (backend in backends) {
  test_that(paste("predictions are centred on the training means, on", backend), {
    device <- local_backend(backend)
    for (new in list(counts[-training, ], counts[-training, ] / 2)) {
      x <- centre_counts(rbind(counts[training, ], new), training)[-training, ]
      expect_same_values(predict(fit, new, device = device), data.frame(
        trait = "y", id = rownames(new), gebv = c(x %*% marker_effects(fit)$effect),
        pev = unname(apply(x %*% stored_effects(fit), 1, stats::var)) +
          plain_missing_calls(fit, new, counts[training, ])$pev,
        call_rate = unname(rowMeans(!is.na(new)))
      ))
    }
  })
}

test_that("the training individuals are predicted as they were fitted", {
  expect_same_values(predict(fit, herd$genotypes[training, ]), breeding_values(fit))
  expect_identical(predict(fit), breeding_values(fit))
})

test_that("one individual, or none, can be predicted", {
  expect_same_values(predict(fit, candidates[1, ]), expected[1, ])
  expect_identical(predict(fit, candidates[FALSE, ]), expected[0, ])
})

test_that("markers are matched by name, and others are ignored", {
  expect_same_values(predict(fit, cbind(counts[-training, 1061:1], extra = 1L)))
  expect_identical(nrow(dropped(expected)), 0L)
  expect_cubreed_error(dropped(expected["gebv"]), "argument", "just as it was returned")
})

test_that("the count is turned round where the other allele is counted", {
  turned <- seq(1, 1061, 3)
  for (alleles in list(c("G", "A"), c("G", NA), c(NA, "A"))) {
    expect_same_values(predict_edited({
      counts[, turned] <- 2L - counts[, turned]
      map[turned, c("allele", "other_allele")] <- as.list(alleles)
    }))
  }
  expect_same_values(predict_edited(map$other_allele <- NA))
  expect_same_values(predict_edited(map$allele <- NA))
})

test_that("with the counted alleles alone, a second spelling is not taken for the other allele", {
  fit$map$other_allele <- NA_character_
  expect_warning(regexp = loosely("3 with unclear alleles"), {
    values <- predict_edited(object = fit, {
      map$other_allele <- NA
      map$allele[1:4] <- c("T", "a", "G", "")
      counts[, 3] <- 2L - counts[, 3]
    })
  })
  expect_same_values(values, predict_edited(counts[, c(1, 2, 4)] <- NA))
})

test_that("a polyploid's count is turned round too", {
  full <- random_counts(40, 9, ploidy = 4)
  pack <- function(x, a, b) {
    as_genotypes(x, data.frame(marker = colnames(x), allele = a, other_allele = b), ploidy = 4)
  }
  data <- data.frame(id = rownames(full), y = full[, 1] + 1:40 %% 3)
  fit <- short_fit(y ~ 1, data, pack(full, 1, 2))
  expect_same_values(predict(fit, pack(4 - full, 2, 1)), breeding_values(fit))
  expect_cubreed_error(predict(fit, as_genotypes(full / 2)), "genotypes", "ploidy 2.*ploidy 4")
})

test_that("markers that cannot be used are reported, and count as missing", {
  expect_warning(class = "cubreed_warning_markers", regexp = loosely("4 of.*2 absent"), {
    values <- predict_edited({
      map[3, c("allele", "other_allele")] <- list("A", "C")
      map$marker[[2]] <- colnames(counts)[[2]] <- "snp0004"
      map <- map[-1, ]
      counts <- counts[, -1]
    })
  })
  expect_identical(dropped(values), data.frame(
    marker = colnames(counts)[1:4],
    reason = c("absent", "absent", "with other alleles", "with a repeated name")
  ))
  expect_same_values(values, predict_edited(counts[, 1:4] <- NA))
})

test_that("repeated names are matched by position where the two lists are the same", {
  unnamed <- herd$genotypes
  colnames(unnamed)[1:20] <- "."
  fit <- short_fit(y ~ 1, herd$phenotypes[training, ], unnamed[training, ], iterations = 25)
  expect_same_values(predict(fit, unnamed[-training, ]))
  expect_warning(predict(fit, unnamed[, c(20:1, 21:1061)]), loosely("20 with a repeated name"))
  fit$map$position <- unnamed$map$position <- NA_real_
  expect_warning(predict(fit, unnamed), loosely("20 with a repeated name"))
})

test_that("genotypes with nothing to match are refused", {
  expect_cubreed_error(predict(fit, random_counts(3, 5)), "markers", "No marker.*1,061 absent")
  expect_cubreed_error(predict_edited(map$allele <- "B"), "markers", "other alleles")
  expect_cubreed_error(predict(fit, `colnames<-`(counts, NULL)), "markers", "no column names")
  expect_cubreed_error(predict(fit, as.list(herd$phenotypes)), "argument", "newdata")
  expect_cubreed_error(predict(fit, new_data = candidates), "argument", "Did you mean `newdata`")
})

test_that("a saved fit predicts as before, with or without its data", {
  path <- withr::local_tempfile()
  for (saved in list(fit, strip_fit(fit))) {
    saveRDS(saved, path)
    expect_identical(predict(readRDS(path), candidates, device = "cpu"), expected)
  }
  expect_null(strip_fit(fit)$training)
  expect_identical(summary(strip_fit(fit)), summary(fit))
})
