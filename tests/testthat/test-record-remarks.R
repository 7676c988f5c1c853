on_first_use({
  herd <- small_herd()
  records <- herd$phenotypes
})
fit_to <- function(formula, data = records, ...) short_fit(formula, data, herd$genotypes, ...)

test_that("numbers that look like codes are remarked on as covariates, and measures are not", {
  index <- seq_len(90) %% 6
  data <- transform(records,
    cg = 202401 + index, born = 2019 + index, farm_code = 170000 + 91234 * index, Herd = index,
    parity = index, days = 150 + index, grams = 1200 + 100 * index, herd_size = 50 + index
  )
  for (name in c("cg", "born", "farm_code", "Herd")) {
    expect_message(fit_to(stats::reformulate(name, "y"), data),
      loosely(paste0(name, " is fitted as a covariate.*factor\\(", name)),
      class = "cubreed_message_formula"
    )
  }
  expect_message(fit_gblup(y ~ sex * cg, data, herd$genotypes), "look like codes")
  measures <- c("parity", "days", "grams", "herd_size", "age")
  for (term in c(measures, "I(cg)", "factor(cg)", "(1 | cg)")) {
    expect_silent(fit_to(stats::reformulate(term, "y"), data))
  }
})

test_that("repeated records without a term for the individual are remarked on", {
  data <- transform(records[c(1:90, 1:10), ], y = y + sin(1:100), animal = tolower(id))
  expect_message(fit_to(y ~ (1 | pen), data), loosely("10 individuals have repeated records"))
  expect_silent(fit_to(y ~ (1 | id), data))
  expect_silent(fit_to(y ~ (1 | animal), data))
})

test_that("IDs that nearly match are named", {
  genotypes <- herd$genotypes
  rownames(genotypes) <- paste0("Cow", 1:90)
  fit_ids <- function(ids) {
    suppressMessages(short_fit(y ~ 1, transform(records, id = ids), genotypes))
  }
  ids <- rownames(genotypes)
  expect_warning(fit <- fit_ids(replace(ids, 2:3, c("COW2", "cow3"))),
    loosely("2 IDs differ only in letter case from.*COW2.*Cow2"), class = "cubreed_warning_ids"
  )
  expect_identical(dropped(fit)$id, c("COW2", "cow3"))
  expect_warning(fit_ids(replace(ids, 1, "Cow1 ")), loosely("1 ID differs.*spaces"))
  expect_cubreed_error(fit_ids(toupper(ids)), "ids", "90 IDs differ only in letter case")
  expect_silent(fit_ids(replace(ids, 1, "Bull1")))
})

test_that("the ID column is found in its ordinary spellings", {
  renamed <- function(name) `names<-`(records, replace(names(records), 1, name))
  expect_identical(fit_to(y ~ sex, renamed("ID"))$tables, fit_to(y ~ sex)$tables)
  expect_cubreed_error(fit_to(y ~ sex, renamed("Animal ID")), "argument", "Did you mean Animal ID")
})

test_that("64-bit integers are fitted as the numbers that they are", {
  skip_if_not_installed("bit64")
  data <- transform(records, y = round(1000 * y), age = round(age), w = 1:90 %% 3 + 1)
  wide <- data
  wide[c("y", "age", "w")] <- lapply(data[c("y", "age", "w")], bit64::as.integer64)
  expected <- fit_to(y ~ log(age), data, weights = w)
  expect_identical(fit_to(y ~ log(age), wide, weights = w)$tables, expected$tables)
  expect_identical(fit_to(y ~ log(age), data, weights = wide$w)$tables, expected$tables)
  folds <- function(labels) unconverged(cross_validate(expected, labels, seed = 1))$summary
  expect_identical(folds(wide$w), folds(data$w))
  expect_cubreed_error(fit_to(y ~ 1, chains = bit64::as.integer64(2)), "argument", "integer64")
})

test_that("a labelled column's codes for missing are missing", {
  skip_if_not_installed("haven")
  coded <- function(x, rows) haven::labelled_spss(replace(x, rows, -99), na_values = -99)
  data <- records
  data[c("y", "age")] <- list(coded(records$y, 1:3), coded(records$age, 4))
  plain <- transform(records, y = replace(y, 1:3, NA), age = replace(age, 4, NA))
  fits <- suppressMessages(lapply(list(data, plain), fit_to, formula = y ~ age))
  expect_identical(fits[[1]]$tables, fits[[2]]$tables)
  expect_identical(dropped(fits[[1]])$row, 1:4)
})
