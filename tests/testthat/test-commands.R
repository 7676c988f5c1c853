on_first_use({
  herd <- mixed_herd(120, 80)
  herd$phenotypes$id[[1]] <- rownames(herd$genotypes)[[1]] <- "=1+1"
  folder <- withr::local_tempdir(.local_envir = teardown_env())
  bed <- write_plink(herd$genotypes, file.path(folder, "herd"))[["bed"]]
  write_report(herd$phenotypes, file.path(folder, "records.csv"))
  inputs <- c("--genotypes", bed, "--phenotypes", file.path(folder, "records.csv"))
  inputs <- c(inputs, "--device", "cpu")
})
at <- function(name) file.path(folder, name)
run <- run_shell

test_that("fit, predict, grm and mate make a pipeline", {
  fitted <- run(
    "fit", inputs, "--formula", "cbind(y, fat) ~ sex", "--out", at("a"), "--model", "bayesb",
    "--prob-zero=0.9", "--iterations", "30", "--chains", "2", "--seed", "1", "--weights", "age",
    "--min-maf", "0.1"
  )
  expect_identical(fitted$status, 0L)
  expect_match(fitted$said, "left out.*Warning.*not converged.*<BayesB fit>")
  kept <- quietly(filter_genotypes(herd$genotypes, 0.1))
  records <- read_phenotypes(at("records.csv"))
  expected <- short_fit(
    cbind(y, fat) ~ sex, records, kept, prior = bayes_b(0.9), iterations = 30, weights = age
  )
  expect_identical(readRDS(at("a.fit.rds"))$tables, expected$tables)
  expect_equal(read_phenotypes(at("a.breeding_values.csv")), breeding_values(expected))
  expect_identical(
    read_phenotypes(at("a.dropped_genotypes.csv"), "marker")$marker, dropped(kept)$marker
  )

  expect_identical(
    run("predict", "--fit", at("a.fit.rds"), inputs[-(3:4)], "--out", at("p.csv")),
    list(status = 0L, said = "")
  )
  expect_equal(read_phenotypes(at("p.csv"))$gebv, breeding_values(expected)$gebv)
  expect_identical(run("grm", inputs[-(3:4)], "--out", at("g"))$status, 0L)
  expect_equal(c(read_grm(at("g"))), c(grm(herd$genotypes)), tolerance = 1e-6)

  mate <- function(...) {
    run(
      "mate", "--candidates", at("p.csv"), "--index", "y=2,fat=-1", "--grm", at("g"), "--matings",
      "10", "--delta-f", "0.05", "--seed", "1", "--device", "cpu", "--out", at("m"), ...
    )
  }
  expect_match(mate()$said, "--details.*--plants")
  expect_identical(mate("--details", at("records.csv"), "--quiet"), list(status = 0L, said = ""))
  candidates <- data.frame(selection_index(expected, c(y = 2, fat = -1)), sex = records$sex)
  plan <- plan_matings(candidates, read_grm(at("g")), 10, delta_f = 0.05, seed = 1, device = "cpu")
  matings <- read_phenotypes(at("m.matings.csv"))
  # The index of a fit has errors, and that of a file has not.
  columns <- grep("pev|reliability", names(plan$matings), value = TRUE, invert = TRUE)
  expect_equal(matings[columns], plan$matings[columns])
  expect_identical(matings$dam_pen, records$pen[match(matings$dam, records$id)])
})

test_that("a table's options reach its reader, and a value may begin with a minus", {
  writeLines(c("cow,pen,lot,1,2", "x,1,1,0,2", "y,2,1,-1,1", "z,1,2,2,--"), at("table.csv"))
  counts <- cbind(a = c(x = 0, y = NA, z = 2), b = c(2, 1, NA))
  expected <- shrunken(grm(as_genotypes(counts), device = "cpu"))
  for (na in c("-1", "--,-1")) {
    found <- run(
      "grm", "--genotypes", at("table.csv"), "--na", na, "--header", "TRUE", "--annotation",
      "1:2,3", "--markers-in", "columns", "--device", "cpu", "--out", at("t")
    )
    expect_identical(found$status, 0L)
    expect_equal(c(read_grm(at("t"))), c(expected), tolerance = 1e-6)
  }
})

test_that("wrong usage gives status 2, and a failure 1, with the cause and no output", {
  fails <- expect_shell_failure
  fit <- c("fit", inputs, "--out", at("none"), "--formula")
  fails(2L, "fit, predict")
  fails(2L, "needs.*--phenotypes", "fit", inputs[1:2])
  fails(2L, "no option `--iter`", fit, "y ~ 1", "--iter", "5")
  fails(2L, "only once", fit, "y ~ 1", "--seed=1", "--seed=2")
  fails(2L, "--chains.*number", fit, "y ~ 1", "--chains", "two")
  fails(2L, "formula", fit)
  fails(2L, "sex", fit, "y", "~", "sex")
  fails(2L, "no use for.*--seed", fit, "y ~ 1", "--model", "GBLUP", "--seed", "1")
  fails(1L, "milk", fit, "milk ~ 1")
  fails(1L, "`--burn-in`", fit, "y ~ 1", "--iterations", "5", "--burn-in", "9")
  fails(
    1L, "not a saved fit", "predict", "--fit", at("records.csv"), inputs[1:2], "--out", at("none")
  )
  fails(1L, "does not exist", "grm", inputs[1:2], "--out", at("no/folder"))
  for (out in c("./", ".", paste0(folder, "/"))) {
    fails(2L, "must end in a name", "grm", inputs[1:2], "--out", out)
  }
  fails(2L, "--annotation", "grm", inputs[1:2], "--out", at("none"), "--annotation", "maf")
  fails(1L, "job.inp", "gensel", at("job.inp"))
  expect_length(list.files(folder, "^none|part$"), 0)
})

test_that("the script keeps standard output for help, and exits with the status", {
  skip_on_os("windows")
  withr::local_envvar(R_LIBS = paste(.libPaths(), collapse = ":"))
  withr::local_path(R.home("bin")) # R CMD check puts a decoy Rscript first.
  script <- system.file("exec", "cubreed", package = "cubreed", mustWork = TRUE)
  shell <- function(...) {
    status <- system2(script, shQuote(c(...)), stdout = at("out"), stderr = at("err"))
    list(status = status, out = readLines(at("out")), err = readLines(at("err")))
  }
  help <- shell("mate", "--help")
  expect_identical(help[-2], list(status = 0L, err = character()))
  expect_match(help$out, "--delta-f", all = FALSE)
  done <- shell(
    "fit", inputs, "--formula", "y ~ sex", "--model", "gblup", "--encoding=latin1", "--out", at("s")
  )
  expect_identical(done[-3], list(status = 0L, out = character()))
  expect_match(done$err, "GBLUP", all = FALSE)
  expect_identical(
    shell("grm", "--genotypes", at("absent"), "--out", at("s"))[-3],
    list(status = 1L, out = character())
  )
})

test_that("letters beyond ASCII are found and written in the C locale", {
  skip_on_os("windows")
  skip_if_not(l10n_info()[["UTF-8"]])
  trait <- "gr\u00f6\u00dfe"
  records <- data.frame(herd$phenotypes[c("id", "y")], region = c("Nord", "S\u00fcd"))
  names(records)[[2]] <- trait
  write_report(records, at("b\u00e4r.csv"))
  withr::local_envvar(R_LIBS = paste(.libPaths(), collapse = ":"), LC_ALL = "C")
  withr::local_path(R.home("bin"))
  arguments <- c(
    "fit", inputs[-(3:4)], "--phenotypes", at("b\u00e4r.csv"), "--model", "gblup", "--formula",
    paste(trait, "~ region"), "--out", at("\u00e4")
  )
  script <- system.file("exec", "cubreed", package = "cubreed", mustWork = TRUE)
  said <- system2(script, shQuote(arguments), stdout = TRUE, stderr = TRUE)
  expect_match(said, trait, all = FALSE)
  effects <- read_phenotypes(at("\u00e4.fixed_effects.csv"))
  expect_identical(effects$trait[[1]], trait)
  expect_match(effects$term, "S\u00fcd", all = FALSE)
  expect_named(readRDS(at("\u00e4.fit.rds"))$traits, trait)
})

test_that("a command leaves the locale as it was", {
  withr::local_locale(LC_CTYPE = "C")
  run("nothing")
  expect_identical(Sys.getlocale("LC_CTYPE"), "C")
})
