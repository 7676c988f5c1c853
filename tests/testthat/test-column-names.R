table_with <- function(...) {
  as.data.frame(rlang::rep_named(c(...), list(1)), check.names = FALSE)
}

test_that("a column is found in its ordinary spellings", {
  for (spelling in c("Max Matings", "max.matings", "MAX-MATINGS", "maxMatings", " Max_uses ")) {
    found <- with_column_names(table_with("ID", "Gender", spelling), "id", c("sex", "max_matings"))
    expect_named(found, c("id", "sex", "max_matings"))
  }
  expect_identical(column_position(c("a", "Chr"), "chromosome", "The map"), 2L)
  expect_identical(column_position(c("a", NA), "id", "The map"), NA_integer_)
})

test_that("two columns that match are an error, unless just one is spelt exactly", {
  find_sex <- function(...) column_position(c(...), "sex", "The table")
  expect_cubreed_error(find_sex("Sex", "Gender"), "data", "2 columns.*Sex and Gender")
  expect_cubreed_error(find_sex("sex", "sex"), "data", "2 columns")
  expect_identical(find_sex("Sex", "sex"), 2L)
})

test_that("a near miss is named, and other columns pass", {
  optional <- c("sex", "min_matings", "max_matings")
  for (near in c("Animal Sex", "SexCode", "sexe", "max_matnigs", "Max matings 2025", "gendr")) {
    expect_cubreed_error(with_column_names(table_with(near), NULL, optional), "data", near)
  }
  others <- table_with("se", "set", "Essex", "matings", "min_matings", "sexual_maturity")
  expect_identical(with_column_names(others, NULL, optional), others)
  expect_cubreed_error(with_column_names(table_with("Cow ID"), "id"), "data", "If Cow ID is meant")
  expect_cubreed_error(with_column_names(table_with("a", "b"), "id"), "data", "are a and b")
})
