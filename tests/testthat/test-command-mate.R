on_first_use({
  herd <- simulate_population(60, 1500, seed = 1)
  candidates <- with(herd$phenotypes, data.frame(id, gebv = true_value, sex))
  folder <- withr::local_tempdir(.local_envir = teardown_env())
  write_plink(herd$genotypes, file.path(folder, "herd"))
  fam <- paste("0", candidates$id, "0 0", 1 + (candidates$sex == "F"), -9)
  writeLines(fam, file.path(folder, "herd.fam"))
})
at <- function(name) file.path(folder, name)

# The exit status, what was said, and any matings.
mate <- function(table, ..., genotypes = at("herd.bed")) {
  write_report(table, at("candidates.csv"))
  said <- testthat::capture_messages(status <- run_command(c(
    "mate", "--candidates", at("candidates.csv"), "--genotypes", genotypes, "--matings", "6",
    "--seed", "1", "--device", "cpu", "--out", at("plan"), ...
  )))
  matings <- if (status == 0) read_phenotypes(at("plan.matings.csv"))
  list(status = status, said = paste(said, collapse = ""), matings = matings)
}

expected <- function(table = candidates, relationship = grm(herd$genotypes), ...) {
  suppressMessages(plan_matings(table, relationship, 6, ..., seed = 1, device = "cpu"))$matings
}

test_that("the sexes come from the .fam where the tables have none", {
  expect_equal(mate(candidates[1:2])$matings, expected())
  expect_equal(mate(transform(candidates, sex = replace(sex, 1:30, NA)))$matings, expected())
  expect_equal(mate(candidates, "--plants")$matings, expected(candidates[1:2]))
  turned <- transform(candidates, sex = chartr("MF", "FM", sex))
  found <- mate(turned)
  expect_match(found$said, "Warning.*another sex")
  expect_equal(found$matings, expected(turned))
})

test_that("--among chooses who may breed, by a file or by conditions", {
  table <- transform(candidates, born = rep(2020:2022, each = 20))
  young <- table[table$born > 2020, ]
  write_report(young[c("id", "sex")], at("alive.csv"))
  plain <- mate(young)$matings
  expect_false(identical(plain, mate(table)$matings))
  expect_identical(mate(table, "--among", "born=2021:")$matings, plain)
  expect_match(mate(table, "--details", at("alive.csv"))$said, "lacks.*--among")
  found <- mate(table, "--details", at("alive.csv"), "--among", at("alive.csv"))
  expect_identical(found$matings, plain)
  expect_match(mate(table[-60, ], "--among", at("alive.csv"))$said, "lacks 1 of `--among`")
  stranger <- transform(table, id = replace(id, 60, "stranger"))
  expect_match(mate(stranger, "--among", "born=2021:")$said, "not in.*stranger")
})

test_that("columns are found as they are spelt, in the candidates and in the details", {
  limited <- transform(candidates, max_matings = 1)
  details <- stats::setNames(limited[-2], c("Animal", "Gender", "Max Matings"))
  write_report(details[60:1, ], at("details.csv"))
  expect_equal(mate(candidates[1:2], "--details", at("details.csv"))$matings, expected(limited))
  by_trait <- data.frame(details, Trait = "y", GEBV = candidates$gebv)
  expect_equal(mate(by_trait, "--index", "y=1")$matings[1:4], expected(limited))
  near <- stats::setNames(limited, c("id", "gebv", "sex", "Max matings 2025"))
  expect_match(mate(near)$said, loosely("If Max matings 2025 is meant"))
})

test_that("every ban holds, with or without a header", {
  banned <- expected()[1:2, c("sire", "dam")]
  right <- expected(banned = banned)
  expect_false(isTRUE(all.equal(right, expected(banned = banned[2, ]))))
  expect_equal(expected(banned = cbind(reason = "horns", banned)), right)
  expect_warning(expected(banned = cbind(id = banned$dam, banned)), "columns id and sire")
  pairs <- paste(banned$sire, banned$dam, sep = ",")
  files <- list(
    pairs, c("bull,cow", pairs), sub(",", " ", pairs), c("# Full sibs", pairs),
    utils::capture.output(utils::write.csv(banned)), c("Reason,Sire,Dam", paste0("horns,", pairs))
  )
  for (lines in files) {
    writeLines(lines, at("banned.txt"))
    found <- mate(candidates, "--banned", at("banned.txt"))
    expect_equal(found$matings, right)
    expect_no_match(found$said, "Warning")
  }
  writeLines(pairs[[1]], at("banned.txt"))
  alone <- mate(candidates, "--banned", at("banned.txt"))
  expect_equal(alone$matings, expected(banned = banned[1, ]))
})

test_that("two chips get pairwise relationships, and advice is in the shell's terms", {
  mixed <- on_two_chips(herd$genotypes)
  write_plink(mixed, at("mixed"))
  found <- mate(candidates, "--delta-f", "0.06", genotypes = at("mixed.bed"))
  expect_match(found$said, loosely("markers that both have"))
  expect_equal(found$matings, expected(relationship = grm(mixed, pairwise = TRUE), delta_f = 0.06))
  write <- c("grm", "--genotypes", at("mixed.bed"), "--out", at("g"))
  expect_message(run_command(write), "Warning.*`--pairwise`")
  expect_silent(run_command(c(write, "--pairwise")))
  expect_cells(read_grm(at("g")), grm(mixed, pairwise = TRUE), 1e-6)
  expect_match(mate(candidates, "--delta-f", "1")$said, "Warning.*--delta-f=0.01")
})

test_that("a plan that ignores the sexes of a .fam warns, unless it is for plants", {
  genotypes <- read_genotypes(at("herd.bed"))
  expect_warning(expected(candidates[1:2], grm(genotypes)), "genotypes\\$pedigree")
  expect_equal(
    expected(merge(candidates[1:2], genotypes$pedigree), grm(genotypes))[1:4], expected()
  )
  expect_no_match(mate(candidates, "--plants")$said, "Warning")
})

test_that("a few candidates have the relationships that they have among all the genotyped", {
  expect_equal(
    mate(candidates[1:20, ], "--delta-f", "0.1")$matings,
    expected(candidates[1:20, ], delta_f = 0.1)
  )
})

test_that("of a matrix in a file, only the candidates' part is used", {
  whole <- grm(herd$genotypes)
  few <- candidates[1:20, ]
  # These two, who are not candidates, have no marker in common.
  whole[59, 60] <- whole[60, 59] <- NaN
  write_grm(grm(herd$genotypes), at("all"))
  writeBin(whole[upper.tri(whole, diag = TRUE)], at("all.grm.bin"), size = 4)
  from_file <- function(table) {
    write_report(table, at("few.csv"))
    run_shell(
      "mate", "--candidates", at("few.csv"), "--grm", at("all"), "--matings", 6, "--delta-f", 0.1,
      "--seed", 1, "--device", "cpu", "--out", at("few")
    )
  }
  expect_identical(from_file(few)$status, 0L)
  expect_equal(
    read_phenotypes(at("few.matings.csv")), expected(few, delta_f = 0.1), tolerance = 1e-6
  )
  expect_match(from_file(transform(few, id = toupper(id)))$said, loosely("only in letter case"))
})

test_that("a table of carriers that also lists those who are free is refused", {
  write_report(data.frame(id = candidates$id[1:6], carrier = 1:6 < 3), at("tests.csv"))
  found <- mate(candidates, "--carriers", at("tests.csv"))
  expect_identical(found$status, 1L)
  expect_match(found$said, loosely("carrier says that some are not"))
  write_report(data.frame(id = candidates$id[1:2], status = c("Carrier", "Free")), at("tests.csv"))
  expect_match(mate(candidates, "--carriers", at("tests.csv"))$said, loosely("status says that"))
})

test_that("--pairwise is refused with a pedigree, whose relationships it would not change", {
  write_report(data.frame(id = candidates$id, sire = NA, dam = NA), at("pedigree.csv"))
  found <- mate(candidates, "--pedigree", at("pedigree.csv"), "--pairwise")
  expect_identical(found$status, 2L)
  expect_match(found$said, loosely("no use for `--pairwise`"))
})

test_that("carriers and herds reach the plan, and each herd gets its list", {
  skip_without_png()
  details <- data.frame(id = candidates$id, herd = c("Oak", "Elm", "Ash"))
  write_report(details, at("herds.csv"))
  horns <- data.frame(id = candidates$id[order(-candidates$gebv)[1:5]], defect = "horns")
  write_report(horns, at("horns.csv"))
  rare <- names(which.min(abs(colMeans(as.matrix(herd$genotypes)) - 0.3)))
  found <- mate(
    candidates, "--details", at("herds.csv"), "--max-herd-sires", "1", "--carriers",
    at("horns.csv"),
    "--defects", paste0(rare, "=A"), "--max-carriers", "0.25", "--lists", "--report"
  )
  expect_identical(mate(candidates, "--defects", paste0(rare, "=A"), "--min-maf", "0.3")$status, 0L)
  expect_match(mate(candidates, "--herd", "farm", "--lists")$said, "no column farm")
  right <- expected(merge(candidates, details),
    max_herd_sires = 1, max_carriers = 0.25,
    carriers = rbind(horns, find_carriers(herd$genotypes, rare, "A")[1:2])
  )
  expect_equal(found$matings[1:6], right[1:6])
  expect_setequal(
    list.files(folder, "^plan.list"), paste0("plan.list.", unique(right$dam_herd), ".csv")
  )
  expect_true(all(file.exists(at(c("plan.html", "plan.carriers.csv")))))
})

test_that("a pedigree gives the relationships, the sexes and the age classes", {
  flock <- simulate_population(200, 10, generations = 5, seed = 1, sires = 0.3)
  pedigree <- transform(as.data.frame(flock$pedigree), born = 2020 + generation)
  write_report(pedigree, at("pedigree.csv"))
  young <- with(flock$phenotypes, data.frame(id, gebv = y, sex))[161:200, ]
  write_report(young[1:2], at("young.csv"))
  given <- c(
    "mate", "--candidates", at("young.csv"), "--pedigree", at("pedigree.csv"), "--matings", 6,
    "--out", at("flock")
  )
  run_shell(
    given, "--overlapping", "--delta-f", 0.08, "--per", "year", "--n-progeny", 50, "--seed", 1
  )
  right <- expected(young, relationship_matrix(pedigree),
    population = age_classes(pedigree), delta_f = 0.08, per = "year", n_progeny = 50
  )
  expect_equal(read_phenotypes(at("flock.matings.csv")), right)
  expect_shell_failure(2L, "no use for `--year`", given, "--year", 2024)
})
