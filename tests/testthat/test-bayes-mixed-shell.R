withr::local_options(cubreed.threads = 1)
on_first_use({
  folder <- withr::local_tempdir(.local_envir = teardown_env())
  herd <- sampled_herd(generations = 5, genotyped = 0.4)
  write_report(herd$data, file.path(folder, "records.csv"))
  write_report(herd$pedigree[c("id", "sire", "dam")], file.path(folder, "family.csv"))
  records <- read_phenotypes(file.path(folder, "records.csv"))
  bed <- write_plink(herd$genotypes, file.path(folder, "herd"))[["bed"]]
  genotypes <- read_genotypes(bed)
  pedigree <- read_pedigree(file.path(folder, "family.csv"))
  with_pedigree <- c("--pedigree", file.path(folder, "family.csv"))
})
at <- function(name) file.path(folder, name)
written <- function(name) utils::read.csv(at(paste0(name, ".csv")), check.names = FALSE)
bayes_words <- function(out, formula, ...) {
  c(
    "fit", "--phenotypes", at("records.csv"), "--device", "cpu", "--out", at(out), "--seed", 1,
    "--iterations", 30, "--burn-in", 10, "--chains", 2, "--formula", formula, ...
  )
}
# The fit that the shell saves.
shell_bayes <- function(out, ...) {
  found <- run_shell(bayes_words(out, ...))
  testthat::expect_identical(found$status, 0L, info = found$said)
  readRDS(at(paste0(out, ".fit.rds")))
}

test_that("correlated traits on a pedigree write intervals, and the next run takes the estimates", {
  formulas <- "y1 ~ sex + (1 | herd); y2 ~ env"
  fit <- shell_bayes("a", formulas, with_pedigree, "--correlated", "--folds", 2)
  expected <- sampled_fit(list(list(y1 ~ sex + (1 | herd), y2 ~ env), records),
    pedigree = pedigree, correlated = TRUE
  )
  expect_identical(fit$tables, expected$tables)
  genetic <- subset(written("a.covariances"), term == "genetic(id)")
  expect_identical(nrow(genetic), 3L)
  for (what in c("estimate", "sd", "lower", "upper")) {
    cells <- cbind(genetic$row, genetic$column)
    expect_equal(genetic[[what]], covariances(expected, what)[["genetic(id)"]][cells])
    expect_equal(
      written("a.correlations")[[what]], unname(sapply(correlations(expected, what), `[`, 2))
    )
  }
  expect_equal(written("a.heritabilities")$estimate, heritabilities(expected)$estimate)
  status <- written("a.status")
  expect_identical(status$records, unname(nobs(expected)))
  expect_identical(status$converged, c(FALSE, FALSE))
  expect_equal(status$rhat[[1]], max(expected$traits$y1$diagnostics$rhat))
  expect_identical(written("a.validation")$trait, c("y1", "y2"))

  for (known in at(c("a.covariances.csv", "a.fit.rds"))) {
    again <- shell_bayes("b", formulas, with_pedigree, "--correlated", "--variances", known)
    expect_equal(covariances(again), covariances(expected))
    expect_true(all(is.na(written("b.covariances")$lower)))
  }
})

test_that("traits that were fitted apart take their variances back too", {
  first <- shell_bayes("c", "cbind(y1, y2) ~ sex", with_pedigree)
  again <- shell_bayes("d", "cbind(y1, y2) ~ sex", with_pedigree,
    "--variances", at("c.covariances.csv")
  )
  expect_equal(covariances(again), covariances(first))
  expect_named(written("c.correlations"), names(written("c.covariances")))
})

test_that("single-step takes its options, sets of markers and pleiotropy, and predicts", {
  markers <- genotypes$map$marker
  write_report(data.frame(marker = markers[1:40], set = c("02", "01", NA, "01")), at("sets.csv"))
  fit <- shell_bayes("e", "cbind(y1, y2) ~ env", with_pedigree, "--genotypes", bed, "--correlated",
    "--model", "BayesR", "--pleiotropy", 0.7, "--marker-sets", at("sets.csv"), "--min-maf", 0.05,
    "--polygenic", 0.2, "--no-align", "--residual-by", "env", "--by-trait"
  )
  kept <- suppressMessages(filter_genotypes(genotypes, min_maf = 0.05))
  expect_false(all(markers[1:40] %in% kept$map$marker))
  sets <- list("02" = markers[seq(1, 40, 4)], "01" = markers[seq(2, 40, 2)])
  expected <- sampled_fit(list(cbind(y1, y2) ~ env, records, kept),
    pedigree = pedigree, correlated = TRUE, prior = bayes_r(pleiotropy = 0.7), polygenic = 0.2,
    align = FALSE, residual_by = "env", marker_sets = lapply(sets, intersect, kept$map$marker)
  )
  expect_identical(fit$tables, expected$tables)
  values <- written("e.breeding_values.y2")
  expect_equal(values$gebv, subset(breeding_values(expected), trait == "y2")$gebv)
  expect_identical(sum(values$genotyped), nrow(genotypes))

  found <- run_shell("predict", "--fit", at("e.fit.rds"), "--genotypes", bed, with_pedigree,
    "--out", at("new.csv")
  )
  expect_identical(found$status, 0L, info = found$said)
  expect_equal(written("new")$gebv, predict(expected, genotypes, pedigree = pedigree)$gebv)
})

test_that("components have their own rows, and a matrix can stand in for genotypes", {
  fit <- shell_bayes("f", "y1 ~ env + (0 + env | genetic(id))", "--genotypes", bed,
    "--newdata", at("records.csv"), "--without", "genetic(id)"
  )
  expect_identical(unique(written("f.breeding_values")$component), c("envdry", "envwet"))
  expect_equal(written("f.marker_effects")$effect, marker_effects(fit)$effect)
  expect_equal(
    written("f.predictions")$predicted, predict(fit, records, without = "genetic(id)")$predicted
  )
  write_grm(genotypes, at("kin"), progress = FALSE)
  fit <- shell_bayes("g", "y1 ~ (1 | related(id, K))", "--related", paste0("K=", at("kin.grm.bin")))
  kinship <- read_grm(at("kin"))
  expected <- sampled_fit(list(y1 ~ (1 | related(id, kinship)), records))
  expect_equal(breeding_values(fit), breeding_values(expected))
})

test_that("options that a model has no use for are refused, and nothing is written", {
  fails <- function(status, pattern, ...) {
    expect_shell_failure(status, pattern, bayes_words("none", "y1 ~ sex", ...))
  }
  unused <- c(
    "--metafounders=estimate", "--solver=exact", "--start=residual=1", "--no-reliability",
    "--focal=sex=M", "--polygenic=0.1", "--prob-zero=0.9", "--pleiotropy=1", "--marker-sets=a.csv"
  )
  for (flag in unused) fails(2L, paste0("no use for `", sub("=.*", "", flag)), flag, with_pedigree)
  fails(2L, "needs `--genotypes`, `--pedigree` or `--related`")
  fails(2L, "no use for `--pleiotropy`", "--genotypes", bed, "--model", "BayesB", "--pleiotropy", 1)
  fails(2L, "`--marker-sets`", "--genotypes", bed, "--model", "BLUP", "--marker-sets", "a.csv")
  fails(1L, "`--pleiotropy` must be", "--genotypes", bed, "--pleiotropy", 2)
  bad_sets <- function(pattern, ...) {
    writeLines(c(...), at("bad.csv"))
    fails(1L, pattern, "--genotypes", bed, "--marker-sets", at("bad.csv"))
  }
  bad_sets("`--marker-sets` has \"rs1\"", "marker,set", "rs1,a")
  bad_sets("more than once", "marker,set", "snp01,a", "snp01,b")
  bad_sets("no marker in a set", "marker,set", "snp01,")
  bad_sets("set", "marker,group", "snp01,a")
  expect_length(list.files(folder, "^none"), 0)
})
