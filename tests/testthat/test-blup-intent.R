# What is said of models and calls that are valid R, but seldom what a breeder meant.

on_first_use({
  herd <- simulate_population(n = 40, markers = 80, seed = 1)
  ids <- herd$phenotypes$id
  trial <- expand.grid(id = ids, env = c("a", "b", "c"), stringsAsFactors = FALSE)
  trial <- transform(trial,
    site = match(env, letters), stage = match(env, letters), day = cos(1:120 * 7),
    dam = ids[rep(1:10, 12)], y = herd$phenotypes$true_value + sin(1:120), z = cos(1:120)
  )
})

fit_trial <- function(formula, genotypes = herd$genotypes, ...) {
  fit_blup(formula, trial, genotypes, ..., device = "cpu", progress = FALSE)
}

# The messages and warnings about the formula, in one string.
remarks_on <- function(formula) {
  said <- character()
  note <- function(condition) said <<- c(said, conditionMessage(condition))
  suppressWarnings(suppressMessages(withCallingHandlers(fit_trial(formula),
    cubreed_message_formula = note, cubreed_warning_formula = note
  )))
  gsub("\\s+", " ", paste(said, collapse = " "))
}

test_that("numbered environments are not taken for one slope in silence", {
  expect_warning(suppressMessages(fit_trial(y ~ env + (0 + site | genetic(id)))), "one slope",
    class = "cubreed_warning_formula"
  )
  expect_match(remarks_on(y ~ factor(stage) + (0 + stage | genetic(id))), "one slope")
  expect_match(remarks_on(y ~ stage + diag(0 + stage | genetic(id))), "one slope")
  expect_identical(remarks_on(y ~ stage + (0 + stage | genetic(id))), "")
  expect_identical(remarks_on(y ~ factor(site) + diag(0 + factor(site) | genetic(id))), "")
  expect_identical(remarks_on(y ~ factor(site) + (0 + I(site) | genetic(id))), "")
})

test_that("components that are differences between environments are pointed out", {
  expect_match(remarks_on(y ~ env + (env | genetic(id))), "differences from it")
  expect_identical(remarks_on(y ~ env + (0 + env | genetic(id))), "")
})

test_that("a random regression without a mean curve is pointed out", {
  expect_match(remarks_on(y ~ env + (legendre(day, 1) | genetic(id))), "no mean curve")
  expect_identical(remarks_on(y ~ day + (legendre(day, 1) | genetic(id))), "")
})

test_that("a formula that loses the implied term is pointed out", {
  expect_match(remarks_on(y ~ env + (1 | genetic(dam))), "only genetic term of y is the dam's")
  expect_match(remarks_on(y ~ env + (1 | genetic(id):env)), "only in a product")
  expect_identical(remarks_on(y ~ env + (1 | genetic(id)) + (1 | genetic(dam))), "")
  expect_identical(remarks_on(y ~ env + (1 | genetic(id)) + (1 | genetic(id):env)), "")
})

test_that("a fit without heritabilities says how to get them", {
  lines <- data.frame(line = trial$id, y = trial$y)
  expect_message(heritabilities(fit_blup(y ~ (1 | line), lines)), "id = ",
    class = "cubreed_message_formula"
  )
  expect_equal(nrow(heritabilities(fit_blup(y ~ (1 | line), lines, id = "line"))), 2)
})

test_that("values by environment lead to an index", {
  fit <- suppressMessages(fit_trial(y ~ env + diag(0 + env | genetic(id))))
  expect_cubreed_error(
    select_parents(breeding_values(fit), grm(herd$genotypes), 5), "ids", "selection_index"
  )
  expect_cubreed_error(selection_index(fit, c(a = 1)), "argument", "components.*enva")
})

test_that("arguments in the wrong place are sent to the right one", {
  expect_cubreed_error(fit_trial(y ~ env, grm(herd$genotypes)), "argument", "related")
  pedigree <- data.frame(id = c("calf", "cow"), dam = c("cow", NA))
  expect_cubreed_error(relationship_matrix(pedigree, "calf"), "argument", "individuals")
})

test_that("confint() has the fixed effects of every trait", {
  fit <- suppressMessages(fit_trial(cbind(y, z) ~ env))
  alone <- suppressMessages(fit_trial(z ~ env))
  expect_identical(rownames(confint(fit)), rownames(vcov(fit)))
  expect_equal(confint(alone, level = 0.9), stats::confint.default(alone, level = 0.9))
  expect_equal(confint(fit, 4:6), confint(alone), ignore_attr = TRUE)
  expect_identical(confint(alone, "envb"), confint(alone)[2, , drop = FALSE])
  expect_cubreed_error(confint(fit, "envb"), "argument", "parm")
})

test_that("a maternal effect is no part of h2, whatever the columns are called", {
  pedigree <- data.frame(id = ids, dam = c(rep(NA, 10), ids[rep(1:10, 3)]))
  records <- transform(trial, dam = pedigree$dam[match(id, ids)])
  records <- transform(records[!is.na(records$dam), ], animal = id, madre = dam)
  h2 <- function(dam, ...) {
    terms <- c("genetic(animal)", sprintf("genetic(%s)", dam))
    formula <- stats::reformulate(sprintf("(1 | %s)", terms), "y")
    known <- rlang::set_names(list(2, 1, 5), c(terms, "residual"))
    fit <- suppressMessages(fit_blup(formula, records, ..., variances = known, device = "cpu"))
    heritabilities(fit)$estimate[[1]]
  }
  expect_equal(h2("dam", pedigree = pedigree), 2 / 8)
  expect_equal(h2("madre", pedigree = pedigree), 2 / 8)
  expect_equal(h2("dam", herd$genotypes), h2("dam", herd$genotypes, id = "animal"))
})

test_that("a field's rows out of order, and a trend that swamps h2, are pointed out", {
  field <- transform(trial, row = rep(1:12, 10), column = rep(1:10, each = 12))
  fit_field <- function(field, correlation = 0.5) {
    known <- list("ar1(row)" = correlation, "ar1(column)" = correlation)
    fit_blup(y ~ (1 | id) + (1 | ar1(row):ar1(column)), field, variances = known, device = "cpu")
  }
  named <- function(...) transform(field, row = factor(paste0("R", row), ...))
  expect_warning(suppressMessages(fit_field(named())), "R10", class = "cubreed_warning_records")
  expect_silent(suppressMessages(fit_field(named(paste0("R", 1:12)))))
  suppressMessages(expect_message(fit_field(field, 0.98), "near 1"))
})

test_that("an outlying record is named by both estimators, and a rare score is not", {
  slipped <- transform(trial, y = replace(y + 50, 7, -999), rare = replace(0 * y, 1, 1))
  expect_warning(suppressMessages(fit_blup(y ~ env, slipped, herd$genotypes, device = "cpu")),
    loosely("1 record of y .* -999, in row 7 "), class = "cubreed_warning_records"
  )
  for (formula in c(y ~ env, y ~ env + diag(0 + env | genetic(id)))) {
    expect_warning(suppressMessages(short_fit(formula, slipped, herd$genotypes)),
      loosely("in row 7 "), class = "cubreed_warning_records"
    )
  }
  expect_no_warning(suppressMessages(fit_blup(rare ~ env, slipped, herd$genotypes, device = "cpu")))
})

test_that("IDs that differ in their punctuation are pointed out, with genotypes or without", {
  retyped <- transform(trial, id = replace(id, 1, sub("ind", "ind-", id[[1]])))
  expect_warning(suppressMessages(fit_blup(y ~ env, retyped, herd$genotypes, device = "cpu")),
    "punctuation", class = "cubreed_warning_ids"
  )
  expect_warning(fit_blup(y ~ env + (1 | id), retyped), loosely("1 ID is spelt almost"),
    class = "cubreed_warning_ids"
  )
  expect_false(loose_id("1-23") == loose_id("12-3"))
})

test_that("a hybrid's parents in each other's columns are pointed out, but not in a diallel", {
  fit_hybrids <- function(hybrids) {
    hybrids$y <- sin(seq_len(nrow(hybrids)))
    suppressMessages(fit_blup(y ~ (1 | genetic(a)) + (1 | genetic(b)), hybrids, herd$genotypes,
      variances = list("genetic(a)" = 1, "genetic(b)" = 1), device = "cpu"
    ))
  }
  hybrids <- expand.grid(a = ids[1:8], b = ids[9:16], stringsAsFactors = FALSE)
  pools <- expect_no_warning(fit_hybrids(hybrids))
  diallel <- expect_no_warning(fit_hybrids(rbind(hybrids, rlang::set_names(hybrids, c("b", "a")))))
  untested <- data.frame(a = ids[c(1, 17, 18, 9, 2)], b = ids[c(9, 10, 19, 17, 3)])
  expect_warning(predict(pools, untested), loosely("2 rows of `newdata`, such as row 4, have a"),
    class = "cubreed_warning_records"
  )
  expect_no_warning(predict(pools, untested[1:3, ]))
  expect_no_warning(predict(diallel, untested))
  hybrids[c(5, 20), ] <- hybrids[c(5, 20), 2:1]
  expect_warning(fit_hybrids(hybrids), loosely("swapped in 2 records, such as row 5 "),
    class = "cubreed_warning_records"
  )
})

test_that("a fit says which rows are multipliers, and no marker is constant for want of variance", {
  fit <- suppressMessages(fit_trial(y ~ env + diag(0 + env | genetic(id))))
  expect_output(print(fit), loosely("Those below it multiply"))
  constant <- function(fit) grep("^Genotypes", utils::capture.output(print(fit)), value = TRUE)
  none <- suppressMessages(fit_trial(y ~ env, variances = list("genetic(id)" = 0)))
  expect_identical(constant(none), constant(fit))
})
