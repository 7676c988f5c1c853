on_first_use({
  herd <- simulate_population(60, 300, seed = 1, chromosomes = 3)
  folder <- withr::local_tempdir(.local_envir = teardown_env())
  lines <- as_genotypes(2 * (as.matrix(herd$genotypes) > 0), herd$genotypes$map)
  write_plink(lines, file.path(folder, "lines"))
  fit <- fit_gblup(y ~ 1, herd$phenotypes, lines)
  saveRDS(fit, file.path(folder, "fit.rds"))
  best <- lines$ids[1:12]
  writeLines(c("id", best), file.path(folder, "best.csv"))
})
at <- function(name) file.path(folder, name)

inputs <- function() {
  c("--fit", at("fit.rds"), "--genotypes", at("lines.bed"), "--out", at("crosses.csv"))
}

cross <- function(...) {
  testthat::expect_identical(run_shell("cross", inputs(), ...)$status, 0L)
  read_phenotypes(at("crosses.csv"), "parent1", text = "parent2")
}

test_that("cross lists each pair once, the best first", {
  found <- cross("--parents", at("best.csv"), "--progeny", "ril", "--selected", "0.1")
  expected <- predict_crosses(
    fit, lines[best, ], what = "usefulness", progeny = "ril", selected = 0.1
  )
  expect_named(found, c("parent1", "parent2", "mean", "variance", "usefulness"))
  expect_equal(found$usefulness, expected[as.matrix(found[1:2])])
  expect_equal(found$usefulness, sort(expected[lower.tri(expected)], decreasing = TRUE))
  top <- cross("--mates", at("best.csv"), "--top", "5")
  expect_equal(top$value, sort(predict_crosses(fit, lines, lines[best, ]), decreasing = TRUE)[1:5])
  expect_shell_failure(2L, "no use for `--selected`", "cross", inputs(), "--selected", "0.1")
  expect_shell_failure(1L, "`--progeny` must be one of", "cross", inputs(), "--progeny", "f9")
})

test_that("mate plans by the usefulness that cross wrote", {
  cross("--progeny", "dh")
  found <- run_shell(
    "mate", "--candidates", at("best.csv"), "--genotypes", at("lines.bed"), "--plants", "--matings",
    5,
    "--crosses", at("crosses.csv"), "--delta-f", 0.1, "--seed", 1, "--lists", "--out", at("block")
  )
  expected <- plan_matings(data.frame(id = best), grm(lines), 5,
    pair_merit = predict_crosses(fit, lines, what = "usefulness"), delta_f = 0.1, seed = 1
  )
  expect_equal(read_phenotypes(at("block.matings.csv")), expected$matings)
  expect_match(found$said, "5 crosses")
  expect_match(readLines(at("block.list.csv"), 1), "^\"parent1\",\"parent2\"")
})

test_that("mate makes only the crosses that are listed", {
  top <- cross("--parents", at("best.csv"), "--top", "8")
  found <- run_shell(
    "mate", "--candidates", at("best.csv"), "--genotypes", at("lines.bed"), "--plants",
    "--matings", 6, "--crosses", at("crosses.csv"), "--seed", 1, "--out", at("block")
  )
  expect_match(found$said, "lacks 58 pairs")
  expect_equal(sort(read_phenotypes(at("block.matings.csv"))$merit), sort(top$value[1:6]))
})
