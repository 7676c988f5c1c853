# What fit_blup() says of input that is wrong, or that would make its answers false.

on_first_use({
  case <- mixed_case(list(y = c("animal", "pen"), z = "animal"), "pedigree")
  records <- case$data
  singles <- records[!duplicated(records$id), ]
  pedigree <- case$pedigree
  genotypes <- as_genotypes(mixed_data(1)$counts)
  kinship <- plain_pedigree_matrix(pedigree)
})

blup <- function(...) {
  fit_blup(..., device = "cpu", progress = FALSE)
}

quiet_blup <- function(...) {
  suppressMessages(blup(...))
}

expect_warns <- function(code, kind, pattern) {
  testthat::expect_warning(code, loosely(pattern), class = paste0("cubreed_warning_", kind))
}

expect_says <- function(code, kind, pattern) {
  suppressMessages(
    testthat::expect_message(code, loosely(pattern), class = paste0("cubreed_message_", kind))
  )
}

test_that("a fit leaves the user's formula as it was", {
  formula <- y ~ env + (1 | pen)
  quiet_blup(formula, records)
  expect_identical(environment(formula), environment())
})

test_that("sound data draw no remark", {
  plots <- mixed_case("field", "none")$data
  expect_silent(blup(y ~ env + age + (1 | env:ar1(row):ar1(column)), plots))
  given <- list("genetic(id, dam)" = diag(2), residual = 2)
  expect_silent(blup(y ~ (1 | genetic(id, dam)), singles, NULL, pedigree, variances = given))
  # All who have records are genotyped, so J is the intercept.
  given <- list("genetic(id)" = 1, residual = 2)
  expect_silent(blup(y ~ 1, singles, genotypes[singles$id, ], pedigree, variances = given))
})

test_that("a pedigree or genotypes that no term uses are pointed out", {
  formula <- y ~ (1 | related(id, kinship))
  expect_warns(quiet_blup(formula, singles, pedigree = pedigree), "formula", "uses `pedigree`")
  expect_says(blup(formula, singles, genotypes), "formula", "uses `genotypes`")
})

test_that("an inverse that is taken for relationships warns, as does the opposite", {
  cells <- zapsmall(solve(kinship))
  expect_warns(quiet_blup(y ~ (1 | related(id, cells)), singles), "relationship", "like an inverse")
  expect_no_warning(quiet_blup(y ~ (1 | related(id, cells, inverse = FALSE)), singles))
  expect_warns(
    quiet_blup(y ~ (1 | related(id, kinship, inverse = TRUE)), singles),
    "relationship", "no negative"
  )
  expect_no_warning(quiet_blup(y ~ (1 | related(id, grm(genotypes))), singles))
  expect_cubreed_error(
    blup(y ~ (1 | related(id, kinship)) + (1 | related(dam, kinship, inverse = TRUE)), singles),
    "formula", "two different relations"
  )
})

test_that("parents that are unknown or that contradict the pedigree are pointed out", {
  unknown <- transform(singles, dam = replace(dam, 1:9, "0"))
  expect_warns(quiet_blup(y ~ (1 | dam), unknown), "records", "\"0\" in 9 records")
  maternal <- y ~ (1 | genetic(id, dam))
  expect_says(blup(maternal, unknown, NULL, pedigree), "records", "9 dam not in the pedigree")
  fostered <- transform(singles, dam = replace(dam, 1:2, "p1"))
  expect_says(blup(maternal, fostered, NULL, pedigree), "pedigree", "dam of 2 individuals")
  pedigree[-(13:20), c("sire", "dam")] <- NA
  expect_says(blup(y ~ 1, singles, NULL, pedigree), "pedigree", "neither parents nor offspring")
})

test_that("a sire model says what its variance is", {
  singles$sire <- pedigree$sire[match(singles$id, pedigree$id)]
  for (data in list(singles, singles[c("y", "sire")])) {
    expect_says(blup(y ~ (1 | genetic(sire)), data, NULL, pedigree), "formula", "a quarter")
  }
})

test_that("IDs that nearly match the pedigree's warn in its own words", {
  singles$id[1:3] <- toupper(singles$id[1:3])
  expect_warns(quiet_blup(y ~ 1, singles, NULL, pedigree), "ids", "not in the pedigree, 3 IDs")
})

test_that("plots that share a place, or that have no neighbours, warn", {
  expect_warns(quiet_blup(y ~ (1 | ar1(row):ar1(column)), records), "records", "84 records on")
  expect_warns(quiet_blup(y ~ (1 | env:ar1(10 * row):ar1(column)), records), "records", "10 apart")
})

test_that("a group or a gene that the records cannot estimate warns", {
  pedigree[1:12, c("sire", "dam")] <- rep(c("old", "new"), each = 6)
  expect_no_warning(quiet_blup(y ~ 1, singles, NULL, as_pedigree(pedigree, c("old", "new"))))
  imported <- as_pedigree(rbind(pedigree, c("bull", "abroad", "abroad")), c("old", "new", "abroad"))
  expect_warns(quiet_blup(y ~ 1, singles, NULL, imported), "variance", "cannot be compared")
  singles$count <- as.matrix(genotypes)[singles$id, "m1"]
  expect_warns(quiet_blup(y ~ count + marker("m1"), singles, genotypes), "variance", "no effect")
  expect_cubreed_error(
    blup(y ~ marker("m1") + (0 + age | genetic(id)), records, genotypes), "formula", "to count in"
  )
})

test_that("given variances that the records contradict are pointed out", {
  fit <- function(...) blup(y ~ (1 | pen), records, variances = list(...))
  expect_says(fit(pen = 0.04, residual = 0.35), "variance", "vary [0-9.]+ times as much")
  expect_warns(suppressMessages(fit(residual = 0)), "variance", "times as much")
  expect_silent(fit(pen = 0.4, residual = 3.5))
})

test_that("variances that the data cannot tell apart are named", {
  expect_unidentified <- function(formula, data, pattern, ...) {
    expect_warns(quiet_blup(formula, data, ...), "variance", paste("these variances:", pattern))
  }
  expect_unidentified(y ~ pen + (1 | pen), records, "pen")
  expect_unidentified(y ~ (1 | pen) + (1 | toupper(pen)), records, "pen, toupper")
  expect_unidentified(y ~ (1 | id), singles, "residual, id", pedigree = pedigree)
  expect_unidentified(y ~ (age + I(2 * age) | pen), records, "pen.age")
  expect_unidentified(y ~ pen * env + fa(0 + env | pen), records, "pen")
  expect_unidentified(y ~ pen * env + cs(0 + env | pen), records, "pen")
})

test_that("no part of a formula is silently ignored", {
  for (formula in c(y ~ (1 | -pen), y ~ (offset(age) | pen), y ~ (1 | pen:offset(age)))) {
    expect_cubreed_error(blup(formula, records), "formula", "any other term")
  }
  expect_cubreed_error(
    blup(y ~ (1 | genetic(id):genetic(id)), records, genotypes), "formula", "relation twice"
  )
  expect_cubreed_error(blup(y ~ (0 + I(0 * age) | pen), records), "formula", "only zeros")
})

test_that("arguments in the wrong place or of the wrong kind are refused", {
  expect_cubreed_error(blup(y ~ 1, singles, pedigree), "argument", "pedigree by name")
  expect_cubreed_error(blup(y ~ 1, singles, pedigree = kinship), "argument", "related")
  expect_cubreed_error(blup(y ~ 1, records, residual_by = "day"), "argument", "have one record")
  for (wrong in list("1", mean, list(1), NULL, 1:2, -1, Inf)) {
    expect_error(blup(y ~ (1 | pen), records, variances = list(pen = wrong)),
      class = "cubreed_error_argument"
    )
  }
})

test_that("a blank is no residual group", {
  records$env[1:30] <- ""
  fit <- quiet_blup(y ~ (1 | pen), records, residual_by = "env")
  expect_identical(dropped(fit)$row, 1:30)
  expect_identical(rownames(covariances(fit)$residual), c("a", "b", "c"))
})

test_that("an autoregression alone names its variance and its correlation apart", {
  given <- list("ar1(row)" = 2, "ar1(row) correlation" = 0.5)
  fit <- quiet_blup(y ~ (1 | ar1(row)), records, variances = given)
  expect_equal(unlist(fitted_variances(fit)[names(given)]), unlist(given))
  again <- quiet_blup(y ~ (1 | ar1(row)), records, variances = fit)
  expect_equal(random_effects(again), random_effects(fit))
})

test_that("the autocorrelations of a field without variance have no standard error", {
  # Each plot has two records that add up to zero.
  twice <- rbind(records, transform(records, y = -y))
  expect_warns(fit <- quiet_blup(y ~ (1 | env:ar1(row):ar1(column)), twice), "records", "on a plot")
  expect_identical(c(covariances(fit)[[1]]), 0)
  expect_identical(unname(unlist(correlations(fit, "sd"))), c(NA_real_, NA_real_))
})

test_that("one factor of two columns counts three parameters", {
  fit <- quiet_blup(y ~ fa(0 + env | pen), records[records$env != "c", ])
  expect_identical(fit$models[[1]]$parameters, 4)
})

test_that("awkward names, tibbles and data tables change nothing", {
  skip_if_not_installed("tibble")
  skip_if_not(l10n_info()[["UTF-8"]], "The locale is not UTF-8")
  plain <- quiet_blup(y ~ env + diag(0 + env | genetic(id)) + (1 | pen), records, genotypes,
    residual_by = "env"
  )
  names(records)[match(c("y", "id", "env", "pen"), names(records))] <-
    c("{yield} t/ha", "the id", "ann\u00e9e", "pen no.")
  records[["ann\u00e9e"]] <- paste0("\u00e9:{", records[["ann\u00e9e"]])
  formula <- stats::as.formula(paste(
    "`{yield} t/ha` ~ ann\u00e9e + diag(0 + ann\u00e9e | genetic(`the id`)) + (1 | `pen no.`)"
  ))
  for (table in list(tibble::as_tibble(records), data.table::as.data.table(records))) {
    fit <- quiet_blup(formula, table, genotypes, residual_by = "ann\u00e9e")
    expect_equal(breeding_values(fit)$gebv, breeding_values(plain)$gebv)
    expect_equal(heritabilities(fit)$estimate, heritabilities(plain)$estimate)
  }
})

test_that("a model that is too large is refused with its size", {
  herd <- function(n) data.frame(id = 1:n, sire = c(NA, NA, rep_len(1:2, n - 2)), dam = NA)
  few <- as_genotypes(`rownames<-`(random_counts(50, 20), 1:50))
  fit <- function(n, ...) {
    quiet_blup(y ~ 1, data.frame(id = 1:200, y = sin(1:200)), few, herd(n), ...)
  }
  expect_cubreed_error(fit(50000, solver = "exact"), "memory", "50,000 related levels.*iterative")
  local_free_memory(2e8)
  expect_cubreed_error(fit(20000, solver = "exact"), "memory", "needs about [0-9.]+ GB")
  expect_cubreed_error(fit(2e5), "memory", "needs about [0-9.]+ [GM]B")
})
