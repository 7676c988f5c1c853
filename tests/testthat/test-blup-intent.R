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
