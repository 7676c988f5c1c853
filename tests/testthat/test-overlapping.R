on_first_use({
  # Twenty are born each year. Sires are three years old, and dams two or four.
  herd <- data.frame(id = as.character(1:200), sex = c("M", "F"), born = rep(2011:2020, each = 20))
  herd$sire <- c(rep(NA, 80), 21 + 20 * (0:119 %/% 20) + 2 * (0:119 %% 3))
  herd$dam <- c(rep(NA, 80), 2 * (0:119 %/% 2) + c(2, 42))
  population <- age_classes(herd)
  related <- relationship_matrix(herd)
  candidates <- transform(subset(herd, born > 2017)[1:2], gebv = sin(as.numeric(id)))
})

next_coancestry <- function(plan, population, related) {
  weights <- rowsum(
    c(population$next_weight, plan$contributions$contribution / plan$generation_interval),
    c(population$id, plan$contributions$id)
  )
  c(crossprod(weights, related[rownames(weights), rownames(weights)] %*% weights)) / 2
}

test_that("a class weighs what it has yet to pass on", {
  sums <- stats::aggregate(cbind(weight, next_weight) ~ age + sex, population, sum)
  expect_equal(sums$weight, c(2, 2, 1, 1, 2, 2, 2) / 12)
  expect_equal(sums$next_weight, c(2, 1, 1, 0, 2, 2, 0) / 12)
  expect_identical(age_classes(transform(herd, born = paste0(born, "-03-01"))), population)
  expect_identical(range(as.numeric(age_classes(herd, 2018)$id)), c(82, 160))
  expect_warning(age_classes(herd[1:182, ]), "Far fewer were born in 2020")
  expect_cubreed_error(age_classes(herd[-3]), "pedigree", "years or dates")
  expect_cubreed_error(age_classes(herd, 1990), "pedigree", "not known for the births up to 1990")
})

test_that("the limit holds for next year's whole population, and no choice within it is better", {
  few <- candidates[seq(1, 60, by = 5), ]
  of <- function(ids) {
    plan <- list(
      contributions = data.frame(id = ids, contribution = 1 / 4), generation_interval = 3
    )
    next_coancestry(plan, population, related)
  }
  all <- utils::combn(few$id, 4, of)
  limit <- stats::quantile(all, 0.2, names = FALSE) + 1e-12
  found <- select_parents(
    few, related, 4, population = population, max_coancestry = limit, seed = 1
  )
  expect_equal(found$merit, max(utils::combn(few$gebv, 4, mean)[all <= limit]))
  expect_equal(found$coancestry, of(found$contributions$id))
  expect_true(found$optimal)
})

test_that("a rate is for a generation or a year, and allows for the progeny's number", {
  plan <- function(...) plan_matings(candidates, related, 20, ..., seed = 1, nodes = 0)
  yearly <- plan(population = population, delta_f = 0.01, per = "year")
  now <- c(population$weight %*% related[population$id, population$id] %*% population$weight) / 2
  expect_equal(yearly$max_coancestry, now + 0.01 * (1 - now))
  expect_equal(
    plan(population = population, delta_f = 1 - 0.99^3)$max_coancestry, yearly$max_coancestry
  )
  expect_output(print(yearly), "next year's population.*3.0 years")

  # The progeny's own coancestry is their parents' and that of Mendelian sampling.
  found <- plan(delta_f = 0.02, n_progeny = 40)
  born <- data.frame(
    id = paste0("calf", 1:40), sex = NA, born = 2021, found$matings[rep(1:20, 2), 1:2]
  )
  reached <- mean(relationship_matrix(rbind(herd, born), individuals = born$id)) / 2
  added <- plan(delta_f = 0.02)$max_coancestry - found$max_coancestry
  expect_equal(reached - found$coancestry, added, tolerance = 0.02)

  expect_cubreed_error(plan(delta_f = 0.01, per = "year"), "argument", "needs the `population`")
  expect_cubreed_error(plan(population = population[-1, ]), "data", "add up to 1")
  expect_cubreed_error(plan(n_progeny = 40), "argument", "need `delta_f`")
  expect_cubreed_error(
    plan_matings(candidates, related[141:200, 141:200], 20, population = population), "ids",
    "of `population`"
  )
})

test_that("the Hinterwald cattle keep a yearly rate", {
  quietly <- function(code) suppressWarnings(suppressMessages(code))
  cattle <- quietly(read_pedigree(real_data("hinterwald", "pedigree.csv.gz"), cut = TRUE))
  table <- read_phenotypes(real_data("hinterwald", "candidates.csv"))
  expect_warning(age_classes(cattle), "born in 2009")
  classes <- age_classes(cattle, 2006, individuals = cattle$id[cattle$breed %in% "Hinterwaelder"])
  own <- relationship_matrix(cattle, individuals = union(classes$id, table$id))
  plans <- lapply(c(0.0005, 0), function(rate) {
    plan_matings(
      table, own, 60, merit = "ebv", population = classes, delta_f = rate, per = "year", seed = 1
    )
  })
  for (plan in plans) {
    expect_equal(plan$coancestry, next_coancestry(plan, classes, own))
    expect_lte(plan$coancestry, plan$max_coancestry)
  }
  expect_gt(plans[[1]]$merit, plans[[2]]$merit)
  expect_equal(plans[[1]]$generation_interval, 5, tolerance = 0.1)
})
