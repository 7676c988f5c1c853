on_first_use({
  herd <- simulate_population(40, 500, seed = 1)
  relationship <- grm(herd$genotypes, device = "cpu")
  candidates <- with(herd$phenotypes, data.frame(
    id, gebv = round(100 * true_value), sex, max_matings = ifelse(sex == "M", 2, 1)
  ))
})

plan <- function(table = candidates, n = 8, ...) {
  plan_matings(table, relationship, n, ..., seed = 1, device = "cpu")$matings
}

test_that("the candidates' columns are found however they are spelt", {
  spellings <- list(c("ID", "GEBV", "Sex", "Max Matings"), c("Id", "gebv", "GENDER", "max.matings"))
  for (names in spellings) {
    expect_identical(plan(stats::setNames(candidates, names)), plan())
  }
  choose <- function(table) select_parents(table, relationship, c(M = 2, F = 3), seed = 1)[1:3]
  expect_identical(choose(stats::setNames(candidates, names)), choose(candidates))
  values <- data.frame(Trait = "y", ID = c("a", "b"), GEBV = 1:2)
  expect_identical(selection_index(values, c(y = 2))$gebv, c(2, 4))
})

test_that("a column that may be the sex or a limit stops the plan", {
  renamed <- function(at, name) stats::setNames(candidates, replace(names(candidates), at, name))
  expect_cubreed_error(plan(renamed(3, "Animal Sex")), "candidates", "If Animal Sex is meant")
  expect_cubreed_error(plan(renamed(4, "max_matngs")), "candidates", "rename it max_matings")
  expect_cubreed_error(plan(renamed(3:4, c("Sex", "Gender"))), "candidates", "Sex and Gender")
})

test_that("a limit that seems to be a percentage is remarked on", {
  expect_warning(plan(delta_f = 1), "delta_f = 0.01", class = "cubreed_warning_argument")
  expect_warning(plan(delta_f = 0.5), "delta_f = 0.005")
  expect_cubreed_error(plan(delta_f = 2), "argument", "0.01 for 1%")
  expect_warning(plan(max_coancestry = 5), "max_coancestry = 0.05")
  expect_warning(plan(max_relationship = 12.5), "max_relationship = 0.125")
})

test_that("a ban that was read as a header is remarked on", {
  banned <- utils::read.csv(text = c("ind01,ind02", "ind03,ind04"))
  expect_warning(plan(banned = banned), "header = FALSE", class = "cubreed_warning_ids")
})

test_that("64-bit integers are the numbers that they stand for", {
  skip_if_not_installed("bit64")
  wide <- bit64::as.integer64
  table <- transform(candidates, gebv = wide(gebv), max_matings = wide(max_matings))
  table$sex <- wide(ifelse(table$sex == "M", 1, 2))
  found <- plan(table, wide(8), max_sires = wide(5), max_relationship = wide(0), stall = wide(30))
  expect_identical(found, plan(max_sires = 5, max_relationship = 0))
  choose <- function(...) select_parents(candidates, relationship, ..., seed = 1)[1:3]
  expect_identical(choose(`names<-`(wide(2:3), c("M", "F"))), choose(c(M = 2, F = 3)))
  weighted <- function(weights) grm(herd$genotypes, weights = weights)
  expect_identical(weighted(wide(1:500 %% 3)), weighted(1:500 %% 3))
  expect_identical(inbreeding(relationship, wide(4)), inbreeding(relationship, 4))
  values <- data.frame(trait = "y", id = c("a", "b"), gebv = wide(1:2))
  expect_identical(selection_index(values, c(y = 0.5))$gebv, c(0.5, 1))
})

test_that("a labelled column's codes for missing are missing", {
  skip_if_not_installed("haven")
  table <- candidates
  table$max_matings <- haven::labelled_spss(replace(table$max_matings, 1:40, 99), na_values = 99)
  expect_identical(plan(table), plan(candidates[1:3]))
  table$gebv <- haven::labelled_spss(replace(table$gebv, 2, 999), na_values = 999)
  expect_cubreed_error(plan(table), "candidates", "\"ind02\" has none")
})
