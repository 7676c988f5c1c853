withr::local_options(cubreed.threads = 1)
on_first_use({
  folder <- withr::local_tempdir(.local_envir = teardown_env())
  herd <- simulate_population(200, 90,
    generations = 4, genotyped = 0.5, traits = 2, selection = "random", seed = 1
  )
  genotyped <- rownames(herd$genotypes)
  family <- data.frame(herd$pedigree[c("id", "sire", "dam", "sex")],
    Born = sprintf("15/03/%d", 2019 + herd$pedigree$generation)
  )
  # One parent and one genotyped individual have no row.
  unlisted <- c(family$sire[[51]], genotyped[[90]])
  records <- with(herd$phenotypes, data.frame(id, sex, year = 2019 + generation, y1, y2))
  write_report(records, file.path(folder, "records.csv"))
  write_report(family[!family$id %in% unlisted, ], file.path(folder, "family.csv"))
  records <- read_phenotypes(file.path(folder, "records.csv"))
  pedigree <- suppressMessages(read_pedigree(file.path(folder, "family.csv")))
  batches <- list(
    chip_a = herd$genotypes[1:50, ], chip_b = herd$genotypes[46:90, 80:1],
    sparse = herd$genotypes[c(1:2, 91:95), 1:30], calves = herd$genotypes[96:100, ]
  )
  for (name in names(batches)) write_plink(batches[[name]], file.path(folder, name))
  joined <- herd$genotypes[1:90, 1:80]
  base <- family$id[family$Born == "15/03/2021" & family$sex == "F"]
})
on_first_use({
  first <- run_shell(month_words("may",
    "--base", "born=2021,sex=F", "--focal", "year=2023", "--leave-out", "year=2023:"
  ))
  expected <- suppressMessages(
    fit_blup(cbind(y1, y2) ~ sex, records, joined, pedigree, correlated = TRUE, device = "cpu")
  )
})
at <- function(name) file.path(folder, name)
written <- function(name) utils::read.csv(at(paste0(name, ".csv")), check.names = FALSE)
month_words <- function(out, ..., genotypes = c(at("chip_*"), "--regenotyped", "last"),
                        formula = "cbind(y1, y2) ~ sex") {
  c(
    "fit", "--model", "blup", "--phenotypes", at("records.csv"), "--pedigree", at("family.csv"),
    "--formula", formula, "--correlated", "--device", "cpu", "--out", at(out),
    "--genotypes", genotypes, ...
  )
}
read_batches <- function(names, ...) {
  batches_from(list(genotypes = paste(at(names), collapse = ","), quiet = TRUE, ...))
}

test_that("one command joins batches, fits, sets the base and validates as R does", {
  expect_identical(first$status, 0L, info = first$said)
  expect_match(first$said, loosely("45 individuals by 80 markers"))
  expect_equal(written("may.breeding_values"), breeding_values(expected, base), tolerance = 1e-6)
  expect_identical(written("may.base")$id, base)
  focal <- intersect(records$id[records$year == 2023], breeding_values(expected)$id)
  validation <- forward_validate(expected, focal,
    leave_out = records$year >= 2023, base = base, device = "cpu"
  )
  expect_equal(written("may.forward_validation"), as.data.frame(validation),
    tolerance = 1e-5, ignore_attr = TRUE
  )
  expect_equal(written("may.forward_values"), attr(validation, "values"), tolerance = 1e-5)
})

test_that("it accounts for the batches, for those added and dropped, and for the solver", {
  force(first)
  expect_equal(written("may.batches"), data.frame(
    file = at(c("chip_a.bed", "chip_b.bed")), individuals = c(50, 45), markers = c(90, 80),
    individuals_used = 45, markers_used = 80
  ))
  gone <- written("may.dropped_genotypes")
  expect_identical(gone$id[gone$reason == "genotyped again in chip_b.bed"], genotyped[46:50])
  expect_identical(sum(gone$reason == "absent in batch 2"), 10L)
  expect_identical(written("may.added"), data.frame(
    id = unlisted, reason = c("a parent with no row", "genotyped, and not in the pedigree")
  ))
  expect_equal(written("may.status"), data.frame(
    trait = c("y1", "y2"), records = 200, recorded = 200, left_out = 0,
    solver = expected$models[[1]]$solver, solver_iterations = NA, residual = NA, tolerance = NA,
    reml_iterations = expected$traits$y1$reml$iterations, converged = TRUE, reliability = "exact"
  ))
})

test_that("the next month takes the variances, the base and a start, and writes each trait", {
  force(first)
  words <- month_words("june",
    "--variances", at("may.covariances.csv"), "--base", at("may.base.csv"), "--by-trait",
    "--start", at("may.fit.rds"), "--solver", "iterative", "--tolerance", "1e-9",
    "--no-reliability", "--checkpoint", at("saved"), "--checkpoint-seconds", "60"
  )
  found <- run_shell(words)
  expect_identical(found$status, 0L, info = found$said)
  expect_false(file.exists(at("june.breeding_values.csv")))
  expect_gt(length(list.files(at("saved"))), 0)
  for (trait in c("y1", "y2")) {
    table <- written(paste0("june.breeding_values.", trait))
    own <- of_trait(breeding_values(expected, base), trait)
    expect_identical(table$id, own$id)
    expect_equal(table$gebv, own$gebv, tolerance = 1e-5)
    expect_identical(table$genotyped, table$id %in% rownames(joined))
    expect_identical(unique(table$records), 1L)
  }
  status <- written("june.status")[1, ]
  expect_equal(as.list(status[c("solver", "tolerance", "converged", "reliability")]), list(
    solver = "iterative", tolerance = 1e-9, converged = TRUE, reliability = "none"
  ))
  expect_lte(status$residual, 1e-9)
})

test_that("a solver that stops short is in the status, and traits get names that files can have", {
  withr::local_options(cubreed.most_iterations = 2L)
  words <- month_words("short", "--solver", "iterative", "--no-reliability", "--by-trait",
    "--variances", "genetic(id)=1 1 1,residual=1 1 1",
    formula = "cbind(`a/b` = y1, `A b` = y2, `fat %` = y1 * y2) ~ sex"
  )
  found <- run_shell(words[words != "--correlated"])
  expect_match(found$said, "not converged")
  expect_identical(written("short.status")$converged, rep(FALSE, 3))
  expect_setequal(
    list.files(folder, "^short.breeding"),
    sprintf("short.breeding_values.%s.csv", c("a_b_1_", "A_b_2_", "fat"))
  )
})

test_that("newly genotyped individuals are predicted on the fit's base, from any batches", {
  force(first)
  predicted <- function(...) {
    found <- run_shell(
      "predict", "--fit", at("may.fit.rds"), "--device", "cpu", "--out", at("new.csv"), ...
    )
    expect_identical(found$status, 0L, info = found$said)
    written("new")
  }
  shift <- breeding_values(expected)$gebv - breeding_values(expected, base)$gebv
  shift <- rep(shift[!duplicated(breeding_values(expected)$trait)], each = 5)
  own <- suppressMessages(predict(expected, batches$calves, pedigree = pedigree, device = "cpu"))
  table <- predicted("--genotypes", at("calves"), "--pedigree", at("family.csv"))
  expect_equal(table$gebv, own$gebv - shift, tolerance = 1e-5)
  expect_equal(table$pev, own$pev, tolerance = 1e-5)
  both <- predicted(
    "--genotypes", paste(at(c("sparse", "calves")), collapse = ","), "--pedigree",
    at("family.csv"), "--no-reliability"
  )
  expect_equal(both$gebv[both$id %in% own$id], table$gebv)
  expect_true(all(is.na(both$pev)))
})

test_that("an individual in two batches keeps the genotypes that are asked for", {
  names <- c("sparse", "chip_a", "chip_b")
  used <- function(rule) read_batches(names, regenotyped = rule, join = "all")$batches
  expect_identical(used("first")$individuals_used, c(7L, 48L, 40L))
  expect_identical(used("last")$individuals_used, c(5L, 45L, 45L))
  expect_identical(used("densest")$individuals_used, c(5L, 50L, 40L))
  all <- read_batches(names, regenotyped = "first", join = "all")$genotypes
  expect_identical(as.matrix(all)[genotyped[3:50], ], as.matrix(herd$genotypes)[3:50, ])
  expect_identical(sum(!is.na(as.matrix(all)[genotyped[[1]], ])), 30L)
  expect_warning(read_batches(names, regenotyped = "last"), "share only 30 of the 90")
  expect_silent(read_batches(names, regenotyped = "last", join = "shared"))

  write_plink(batches$chip_a[1:3, 1:10], at("old"))
  replaced <- read_batches(c("old", "chip_a"), regenotyped = "densest")
  expect_identical(dim(replaced$genotypes), c(50L, 90L))
  expect_identical(dropped(replaced$genotypes)$id, genotyped[1:3])
})

test_that("each batch may have its own format, and a file's name may have a comma", {
  calls <- as.matrix(batches$calves)
  write_report(data.frame(id = rownames(calls), calls - 1), at("centred.csv"))
  mixed <- read_batches(c("chip_a.bed", "centred.csv"), coding = ",-1/0/1")$genotypes
  expect_equal(as.matrix(mixed), as.matrix(herd$genotypes)[c(1:50, 96:100), ])
  write_plink(batches$calves, at("May, [2]"))
  expect_identical(rownames(read_batches("May, [2]")$genotypes), rownames(calls))
})

test_that("a list of individuals is read as people write one", {
  known <- c("007", "UK 12 345", "Daisy", "9", "-1")
  listed <- function(...) {
    path <- withr::local_tempfile(lines = c(...))
    listed_individuals(path, "--base", known, list(quiet = TRUE))
  }
  expect_identical(listed("Daisy", "007", "", "007"), c("Daisy", "007"))
  expect_identical(listed("animal", "UK 12 345", "# Sold", "9"), c("UK 12 345", "9"))
  expect_identical(listed("Base of 2015", "ID", "'-1"), "-1")
  expect_identical(listed("sire;ID", "9;007", "9;Daisy"), c("007", "Daisy"))
  expect_identical(listed("FID IID", "0 007", "0 9"), c("007", "9"))
  expect_identical(listed("007 007", "9 9"), c("007", "9"))
  expect_cubreed_error(listed("7", "9"), "ids", "lack 1.*leading zeros")
  expect_cubreed_error(listed("id", "Rose", "9"), "ids", "Rose")
  expect_cubreed_error(listed("cow,lact1", "Rose,5", "9,6", "007,1"), "ids", "lack 1: \"Rose")
  expect_cubreed_error(listed("calf,sire", "007,9"), "file", "Columns 1 and 2")
  expect_cubreed_error(listed("id"), "ids", "has no IDs")
})

test_that("a condition is a value or a range, and takes a date by its year", {
  dates <- c("2015-03-01", "1/3/2015", "20150301", "01-Mar-2015", "2015", "2016-01-01 08:00", NA)
  expect_identical(has_value(dates, "2015"), rep(c(TRUE, FALSE), c(5, 2)))
  expect_identical(which(has_value(dates, "2016:")), 6L)
  expect_identical(has_value(as.Date(c("2014-12-31", "2015-01-01")), ":2014"), c(TRUE, FALSE))
  expect_identical(has_value(c(20150301, 20160301), "20150101:20151231"), c(TRUE, FALSE))
  expect_identical(has_value(c(1, 2, 1e5, NA), "100000"), c(FALSE, FALSE, TRUE, FALSE))
  expect_identical(has_value(c("007", "7"), "7"), c(FALSE, TRUE))
  expect_identical(has_value(c("a:b", "a", NA), "a:b"), c(TRUE, FALSE, FALSE))
})

test_that("faults in the month's options are found before the fit, and nothing is written", {
  fails <- function(status, pattern, ...) {
    expect_shell_failure(status, pattern, month_words("none", ...))
  }
  fails(1L, "5 IDs are in more than one batch.*--regenotyped", genotypes = at("chip_*"))
  fails(1L, "absent", genotypes = paste(at(c("chip_a", "absent*")), collapse = ","))
  fails(2L, "wildcard", genotypes = at(c("chip_a.bed", "chip_b.bed")))
  fails(2L, "each of the 2 batches", "--format", "bed,,")
  fails(2L, "shared or all", "--join", "some")
  fails(2L, "auto, exact,? or iterative", "--solver", "quick")
  fails(2L, "no use for `--leave-out`", "--leave-out", "year=2023")
  fails(1L, "birth.*not a column.*Born", "--base", "birth=2021")
  fails(1L, "never is.*15/03/2020", "--base", "born=1999")
  fails(1L, "Nobody", "--focal", "born=2021,year=2022")
  fails(1L, "absent.txt", "--base", at("absent.txt"))
  expect_length(list.files(folder, "^none"), 0)
})
