on_first_use({
  herd <- small_herd()
  records <- herd$phenotypes
})
fit_to <- function(data, formula = y ~ age + (1 | pen), ..., genotypes = herd$genotypes) {
  short_fit(formula, data, genotypes, ...)
}

test_that("records are joined by ID, whatever their order", {
  shuffled <- records[withr::with_seed(1, sample(90)), ]
  expect_identical(fit_to(shuffled)$tables, fit_to(records)$tables)
})

test_that("IDs may be a factor or numbers, under any name", {
  genotypes <- herd$genotypes
  rownames(genotypes) <- sprintf("%d", 50000L * 1:90)
  expected <- breeding_values(fit_to(records))$gebv
  for (ids in list(50000 * 1:90, factor(rownames(genotypes)))) {
    fit <- fit_to(cbind(records, animal = ids), id = "animal", genotypes = genotypes)
    expect_identical(breeding_values(fit)$gebv, expected)
  }
})

test_that("records that are left out are counted, listed and without influence", {
  records$id[1:2] <- c("stranger", NA)
  records$y[3] <- NA
  records$age[4] <- NA
  records$pen[5] <- NA
  expect_message(
    fit <- fit_to(records), loosely("85 of 90 records.*1 not genotyped"),
    class = "cubreed_message_records"
  )
  expect_identical(dropped(fit), data.frame(
    trait = "y", row = 1:5, id = records$id[1:5],
    reason = c("not genotyped", "no ID", "missing trait", "missing age", "missing pen")
  ))
  expect_output(print(fit), "85 of 90 matched")
  expect_identical(breeding_values(fit), breeding_values(fit_to(records[-(1:5), ])))
})

test_that("individuals without records get values, centred on those with records", {
  fit <- fit_to(records[31:90, ])
  values <- breeding_values(fit)
  x <- centre_counts(as.matrix(herd$genotypes), 31:90)
  expect_identical(values$id, rownames(herd$genotypes))
  expect_equal(values$gebv, c(x %*% marker_effects(fit)$effect))
  expect_true(all(values$pev > 0))
  expect_identical(nrow(dropped(fit)), 0L)
})

test_that("weights are looked up in the data, then outside it", {
  w <- seq(0.5, 2, length.out = 90)
  expected <- breeding_values(fit_to(records, weights = w))
  by_column <- fit_to(cbind(records, daughters = 4 * w), weights = daughters / 4)
  expect_identical(breeding_values(by_column), expected)
  formula <- local({
    hidden <- w
    y ~ age + (1 | pen)
  })
  expect_identical(breeding_values(fit_to(records, formula, weights = hidden)), expected)
  expect_false(identical(breeding_values(fit_to(records)), expected))
})

test_that("scaling all weights scales the residual variance alone", {
  one <- fit_to(records)
  many <- fit_to(records, weights = rep(1000, 90))
  expect_equal(breeding_values(many), breeding_values(one))
  expect_equal(traces_of(many)$residual, 1000 * traces_of(one)$residual)
})

test_that("weights that are not positive numbers are refused", {
  with_weight <- function(w) fit_to(records, weights = replace(rep(1, 90), 7, w))
  for (w in c(0, -1, NA, Inf)) {
    expect_cubreed_error(with_weight(w), "records", paste("positive.*Row 7 of `data` has", w))
  }
  expect_cubreed_error(fit_to(records, weights = 1:3), "argument", "each of its rows")
  expect_cubreed_error(fit_to(records, weights = "age"), "argument", "without quotes")
  expect_cubreed_error(fit_to(records, weights = absent), "argument", "absent")
})

test_that("the weight of a missing record does not matter", {
  records$y[[7]] <- NA
  expect_identical(dropped(fit_to(records, weights = replace(rep(1, 90), 7, NA)))$row, 7L)
})

test_that("data that cannot be matched are refused", {
  expect_cubreed_error(fit_to(transform(records, id = 1:90)), "ids", "no IDs in common.*leading")
  expect_cubreed_error(fit_to(records[0, ]), "ids", "no rows")
  expect_cubreed_error(fit_to(records[-1]), "argument", "no column id.*sex")
  expect_cubreed_error(fit_to(as.matrix(records)), "argument", "data frame")
  expect_cubreed_error(fit_to(transform(records, age = NA)), "records", "90 missing age")
})

test_that("a trait that cannot be fitted is refused", {
  with_trait <- function(values) fit_to(transform(records, y = values))
  expect_cubreed_error(with_trait(3.1), "records", "constant")
  expect_cubreed_error(with_trait(NA), "records", "90 missing trait")
  expect_cubreed_error(with_trait(replace(records$y, 4, "dead")), "records", "Row 4.*dead")
  expect_cubreed_error(with_trait(factor(records$pen)), "records", "must be numeric")
  expect_cubreed_error(with_trait(replace(records$y, 4, Inf)), "records", "infinite in row 4")
  expect_cubreed_error(with_trait(0.3 * records$age), "records", "explain all")
})

test_that("weights from another table are used, and a misspelt column is refused", {
  other <- data.frame(share = rep(1:2, 45))
  expect_identical(
    fit_to(records, weights = other$share)$tables, fit_to(records, weights = rep(1:2, 45))$tables
  )
  expect_cubreed_error(fit_to(records, weights = other$weight), "argument", "weights.*NULL")
})
