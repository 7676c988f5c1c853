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

plan_crosses <- function(candidates, ...) {
  found <- run_shell(
    "mate", "--candidates", at(candidates), "--genotypes", at("lines.bed"), "--matings", 3,
    "--crosses", at("crosses.csv"), "--seed", 1, "--out", at("block"), ...
  )
  c(found, list(matings = if (found$status == 0) read_phenotypes(at("block.matings.csv"))))
}

test_that("mate loses no first ID to a header that is not there", {
  cross("--parents", at("best.csv"))
  writeLines(best, at("bare.txt"))
  bare <- plan_crosses("bare.txt", "--plants")
  expect_match(bare$said, "12 candidates")
  expect_identical(bare$matings, plan_crosses("best.csv", "--plants")$matings)
  writeLines(paste(best, c("x", "y"), sep = ","), at("bare.txt"))
  expect_match(plan_crosses("bare.txt", "--plants")$said, loosely("has no header"))
})

test_that("mate takes predicted hybrids, under their pools' names, once each", {
  write_report(data.frame(id = best, pool = rep(c("dent", "flint"), each = 6)), at("pools.csv"))
  hybrids <- expand.grid(trait = "y", dent = best[1:6], flint = best[7:12])
  hybrids$predicted <- sin(1:36)
  write_report(hybrids, at("crosses.csv"))
  found <- plan_crosses("pools.csv", "--pools", "pool")
  expect_equal(sort(found$matings$merit), utils::tail(sort(hybrids$predicted), 3))
  expect_match(plan_crosses("best.csv", "--plants")$said, loosely("needs the columns parent1"))
  write_report(hybrids[c(1:36, 1), ], at("crosses.csv"))
  expect_match(plan_crosses("pools.csv", "--pools", "pool")$said, loosely("more than once"))
})

test_that("cross weights the environments", {
  plots <- merge(herd$phenotypes, data.frame(env = c("a", "b")))
  plots$y <- plots$y + sin(1:120)
  by_env <- fit_blup(y ~ env + diag(0 + env | genetic(id)), plots, lines,
    variances = list("genetic(id)" = c(1, 2))
  )
  saveRDS(by_env, at("by_env.rds"))
  run_shell(
    "cross", inputs()[-(1:2)], "--fit", at("by_env.rds"), "--component", "enva=1,envb=3", "--top", 1
  )
  merit <- predict_crosses(by_env, lines, component = c(enva = 1, envb = 3))
  expect_equal(read_phenotypes(at("crosses.csv"))$value, max(merit[lower.tri(merit)]))
})
