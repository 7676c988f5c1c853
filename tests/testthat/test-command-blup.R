withr::local_options(cubreed.threads = 1)
on_first_use({
  folder <- withr::local_tempdir(.local_envir = teardown_env())
  herd <- simulate_population(60, 80, seed = 1, h2 = 0.8)
  ids <- rownames(herd$genotypes)
  family <- data.frame(
    calf = ids, bull = c(rep("import", 5), rep("0", 7), rep(ids[1:4], 12)),
    cow = c(rep("0", 12), rep(ids[5:12], each = 6))
  )
  records <- withr::with_seed(1, {
    plots <- expand.grid(id = ids, env = c("1", "2", "2b"), stringsAsFactors = FALSE)
    own <- herd$phenotypes$true_value + stats::rnorm(180, sd = 0.5)
    data.frame(
      age = round(stats::runif(180, 1, 9), 1), plots, row = rep(1:12, 15),
      column = rep(1:15, each = 12), y = round(own + stats::rnorm(180) + sin(1:12 / 2), 3),
      fat = replace(round(own + stats::rnorm(180), 3), 1:20, NA)
    )
  })
  write_report(records, file.path(folder, "records.csv"))
  write_report(family, file.path(folder, "family.csv"))
  bed <- write_plink(herd$genotypes, file.path(folder, "herd"))[["bed"]]
  pedigree <- as_pedigree(family, "import", id = "calf", sire = "bull", dam = "cow")
  with_pedigree <- c(
    "--pedigree", file.path(folder, "family.csv"), "--groups", "import", "--pedigree-layout",
    "id=calf,sire=2,dam=cow"
  )
})
at <- function(name) file.path(folder, name)
blup_words <- function(out, formula, ..., phenotypes = "records.csv") {
  c(
    "fit", "--model", "blup", "--phenotypes", at(phenotypes), "--device", "cpu", "--out", at(out),
    "--formula", formula, ...
  )
}
# The fit that the shell saves.
shell_blup <- function(out, ...) {
  found <- run_shell(blup_words(out, ...))
  testthat::expect_identical(found$status, 0L, info = found$said)
  readRDS(at(paste0(out, ".fit.rds")))
}
direct_blup <- function(...) suppressMessages(fit_blup(..., device = "cpu"))
written <- function(name) utils::read.csv(at(paste0(name, ".csv")), check.names = FALSE)

test_that("correlated traits on a pedigree write their parameters, which the next run takes", {
  formulas <- "y ~ env + age + (1 | id); fat ~ env"
  fit <- shell_blup("a", formulas, with_pedigree, "--correlated")
  expected <- direct_blup(list(y ~ env + age + (1 | id), fat ~ env), records,
    pedigree = pedigree, correlated = TRUE
  )
  expect_equal(fit$tables, expected$tables)
  genetic <- written("a.covariances")[1:3, ]
  expect_identical(genetic$term, rep("genetic(id)", 3))
  cells <- cbind(genetic$row, genetic$column)
  expect_equal(genetic$estimate, covariances(expected)[[1]][cells])
  expect_equal(genetic$sd, covariances(expected, "sd")[[1]][cells])
  expect_equal(written("a.correlations")$sd, unname(sapply(correlations(expected, "sd"), `[`, 2)))
  expect_equal(written("a.heritabilities")[4:5], heritabilities(expected)[4:5])
  expect_equal(written("a.wald_tests")$p, anova(expected)$p)

  for (known in at(c("a.covariances.csv", "a.fit.rds"))) {
    again <- shell_blup("b", formulas, with_pedigree, "--correlated", "--variances", known)
    expect_identical(again$traits$y$reml$iterations, 0L)
    expect_equal(breeding_values(again), breeding_values(expected), tolerance = 1e-6)
  }
  write_report(genetic[-2, ], at("part.csv"))
  part <- shell_blup("b", formulas, with_pedigree, "--correlated", "--variances", at("part.csv"))
  expect_identical(is.na(c(covariances(part, "sd")[[1]])), c(TRUE, FALSE, FALSE, TRUE))
})

test_that("a trial needs no IDs, and its autocorrelations and residuals by group go on too", {
  write_report(records[names(records) != "id"], at("trial.csv"))
  formula <- "y ~ age + (1 | ar1(row):ar1(column))"
  trial <- function(out, ...) {
    shell_blup(out, formula, "--residual-by", "env", ..., phenotypes = "trial.csv")
  }
  expected <- direct_blup(stats::as.formula(formula), records[-2], residual_by = "env")
  expect_equal(trial("c")$tables, expected$tables)
  again <- trial("d", "--variances", at("c.covariances.csv"), "--no-reliability")
  expect_identical(again$traits$y$reml$iterations, 0L)
  expect_equal(fitted(again), fitted(expected), tolerance = 1e-6)
  expect_true(all(is.na(random_effects(again)$sd)))
  expect_length(list.files(folder, "^d[.](wald|dropped_g)"), 0)
})

test_that("single-step takes its options, and variances from the command line", {
  weights <- rlang::set_names(rep(1:2, 40), colnames(herd$genotypes))
  write_report(data.frame(weight = weights, marker = names(weights))[80:1, ], at("weights.csv"))
  fit <- shell_blup(
    "e", "cbind(y, fat) ~ env", with_pedigree, "--genotypes", bed, "--polygenic", "0.2",
    "--no-align", "--marker-weights", at("weights.csv"), "--variances", "genetic( id )=0.4 NA",
    "--start", "residual=2 3", "--iterations", "50"
  )
  expected <- direct_blup(cbind(y, fat) ~ env, records, herd$genotypes, pedigree,
    polygenic = 0.2, align = FALSE, marker_weights = weights,
    variances = list("genetic(id)" = c(0.4, NA)), start = list(residual = 2:3)
  )
  expect_equal(fit$tables, expected$tables)
})

test_that("metafounders are estimated, written, and kept for a later run", {
  run <- function(out, ...) {
    shell_blup(out, "y ~ env", with_pedigree, "--variances", "genetic(id)=1,residual=1", ...)
  }
  fit <- run("m", "--genotypes", bed, "--metafounders", "estimate")
  found <- metafounders(fit)
  expect_equal(found$gamma, estimate_gamma(pedigree, herd$genotypes))
  expect_equal(utils::read.csv(at("m.metafounders.csv")), found$effects)
  for (file in c("m.gamma.csv", "m.fit.rds")) {
    expect_equal(metafounders(run("n", "--metafounders", at(file)))$gamma, found$gamma)
  }
  writeLines(readLines(at("m.gamma.csv"))[-3], at("short.csv"))
  words <- blup_words("n", "y ~ env", with_pedigree, "--metafounders")
  expect_shell_failure(1L, "each pair of groups", words, at("short.csv"))
  expect_shell_failure(2L, "needs `--genotypes`", words, "estimate")
})

test_that("related() takes a file of relationships, or of their inverse", {
  kinship <- relationship_matrix(pedigree)
  utils::write.csv(kinship[, ], at("kinship.csv"))
  utils::write.csv(solve(kinship), at("kinship.giv"))
  expected <- breeding_values(direct_blup(y ~ env + (1 | related(id, kinship)), records))
  cases <- list(
    c("K", "kinship.csv"), c("K", "kinship.giv"), c("K, inverse = TRUE", "kinship.giv")
  )
  for (case in cases) {
    formula <- sprintf("y ~ env + (1 | related(id, %s))", case[[1]])
    fit <- shell_blup("f", formula, "--related", paste0("K=", at(case[[2]])))
    expect_equal(breeding_values(fit), expected, tolerance = 1e-5)
  }
})

test_that("IDs keep their spelling in any column that the formula relates", {
  codes <- sprintf("1.%d", 1:60)
  write_report(data.frame(id = codes, sire = NA, dam = NA), at("codes.csv"))
  write_report(data.frame(y = records$y, line = codes), at("lines.csv"))
  fit <- shell_blup("g", "y ~ (1 | genetic(line))", "--pedigree", at("codes.csv"),
    phenotypes = "lines.csv"
  )
  expect_identical(fit$traits$y$counts, c(records = 180L, recorded = 60L))
})

test_that("predictions, marker tests and validation by records are written on request", {
  new <- data.frame(age = c(2, 3), env = "2", id = ids[1:2])
  write_report(new, at("new.csv"))
  shell_blup(
    "h", "y ~ env + age + (1 | row)", "--genotypes", bed, "--newdata", at("new.csv"), "--without",
    "row", "--gwas", "--folds", "3", "--split", "records", "--seed", "1"
  )
  expected <- direct_blup(y ~ env + age + (1 | row), records, herd$genotypes)
  scores <- c("predicted", "se")
  predicted <- predict(expected, new, without = "row", device = "cpu")
  expect_equal(written("h.predictions")[scores], predicted[scores])
  expect_equal(written("h.gwas")$p, gwas(expected, device = "cpu")$p)
  validation <- cross_validate(expected, 3, split = "records", seed = 1, device = "cpu")
  expect_equal(written("h.validation")$predictive_ability, validation$summary$predictive_ability)

  later <- c("--fit", at("h.fit.rds"), "--newdata", at("new.csv"), "--without", "row")
  expect_identical(run_shell("predict", later, "--out", at("later.csv"))$status, 0L)
  expect_equal(written("later")[scores], predicted[scores])
  shell_blup("i", "y ~ age", "--genotypes", bed, "--folds", "env", "--split", "records")
  expect_identical(written("i.validation_folds")$fold, c("1", "2", "2b"))
})

test_that("a faulty pedigree is refused with the option that cuts it", {
  looped <- stats::setNames(family, c("id", "sire", "dam"))
  looped$sire[[1]] <- ids[[13]]
  write_report(looped, at("looped.csv"))
  words <- c("--pedigree", at("looped.csv"))
  expect_shell_failure(1L, "ancestor.*`--cut`", blup_words("j", "y ~ 1", words))
  shell_blup("j", "y ~ 1", words, "--cut")
  expect_identical(nrow(written("j.dropped_links")), 1L)
})

test_that("options that do not fit the model are refused, and nothing is written", {
  fails <- function(status, pattern, ..., formula = "y ~ env + (1 | id)") {
    expect_shell_failure(status, pattern, blup_words("none", formula, ...))
  }
  for (flag in c("--cut", "--gwas", "--polygenic=0.1", "--split=records", "--min-maf=0.1")) {
    fails(2L, paste0("no use for `", sub("=.*", "", flag)), flag)
  }
  fails(2L, "each name one value", "--variances", "id=1,id=2")
  fails(2L, "must be numbers", "--variances", "id=much")
  fails(1L, "`--variances` names \"herd\"", "--variances", "herd=1")
  fails(1L, "absent.csv", "--variances", at("absent.csv"))
  writeLines(c("term,row,column,estimate", "id,y,y,1", "id,y,y,2"), at("twice.csv"))
  fails(1L, "two values", "--variances", at("twice.csv"))
  fails(2L, "\"K\" must be both", formula = "y ~ (1 | related(id, K))")
  fails(2L, "not \"mum\"", with_pedigree[1:2], "--pedigree-layout", "mum=3")
  fails(1L, "`--pedigree-layout", with_pedigree[1:2], "--pedigree-layout", "id=1,sire=1")
  fails(1L, "site", "--folds", "site")
  bayes <- blup_words("none", "y ~ 1")[-(2:3)]
  expect_shell_failure(2L, "--genotypes.*--model BLUP", bayes)
  expect_shell_failure(2L, "no use for `--gwas`", bayes, "--genotypes", bed, "--gwas")
  expect_length(list.files(folder, "^none"), 0)
})
