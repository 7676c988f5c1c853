on_first_use({
  herd <- simulate_population(120, 60, qtl = 3, chromosomes = 2, seed = 1)
  ids <- c("0185", "=1+1", "'-x", "é", sprintf("%04d", 5:120))
  counts <- `rownames<-`(as.matrix(herd$genotypes), ids)
  records <- data.frame(
    SNP = ids, "gain/day" = round(herd$phenotypes$y, 3), "pen$" = c("01", "1", "2"),
    age = sin(1:120), "note#" = "x", rinverse = c(1, 2), check.names = FALSE
  )
})
settings <- c(
  "markerFileName geno.txt", "phenotypeFileName pheno.txt", "analysisType Bayes",
  "bayesType BayesC",
  "probFixed 0.9", "varGenotypic 0.4", "varResidual 0.6", "chainLength 60", "burnin 10"
)

local_job <- function(lines = settings, envir = parent.frame()) {
  folder <- withr::local_tempdir(.local_envir = envir)
  save <- function(x, name) lines_writer(spaced_lines(x))(file.path(folder, name))
  save(data.frame(SNP = ids, 10 * counts - 10), "geno.txt")
  save(records[1:100, ], "pheno.txt")
  save(records[101:120, 1:2], "test.txt")
  save(
    rlang::set_names(
      data.frame(herd$genotypes$map[1:3], 9, 9),
      c("SNP", "UMD_chr", "UMD_pos", "old_chr", "old_pos")
    ),
    "map.txt"
  )
  writeLines(colnames(counts)[1:30], file.path(folder, "first.txt"))
  writeLines(c("SNP", colnames(counts)[1:2]), file.path(folder, "bad.txt"))
  writeLines(lines, file.path(folder, "job.inp"))
  file.path(folder, "job.inp")
}

run <- function(path) quietly(unconverged(run_gensel(path, device = "cpu", progress = FALSE)))

result <- function(fit, name) {
  cells <- read_gensel_table(fit$files[[name]], "UTF-8", NULL)$cells
  table <- rlang::set_names(as.data.frame(cells[-1, , drop = FALSE]), cells[1, ])
  replace(table, -1, utils::type.convert(table[-1], as.is = TRUE))
}

test_that("a job is the fit that its keywords describe", {
  fit <- run(local_job(c(
    "// A comment", toupper(settings[3:4]), paste(settings[-(3:4)], " # and one more")
  )))
  x <- centre_counts(counts[1:100, ])
  p <- colMeans(counts[1:100, ]) / 2
  expected <- short_fit(`gain/day` ~ `pen$` + age, records[1:100, ], as_genotypes(counts), "SNP",
    prior = bayes_c(0.9, 0.4 * sum(colMeans(x^2)) / sum(2 * p * (1 - p))),
    residual = variance_prior(0.6, 10),
    weights = rinverse, iterations = 60, burn_in = 10, chains = 1, seed = 1234
  )
  expect_equal(fit$traits[[1]]$traces, traces_of(expected), tolerance = 1e-5)

  animals <- result(fit, "ghatREL")
  expect_named(
    animals, c("Animal", "gHat", names(records)[-1], "meanBias#", "PEV=Var(g/y)#", "R^2#")
  )
  expect_identical(animals$Animal, ids[1:100])
  expect_equal(animals$gHat, breeding_values(fit)$gebv[1:100], tolerance = 1e-7)
  expect_equal(animals$`R^2#`, 1 - animals$`PEV=Var(g/y)#` / glance(fit)$genetic, tolerance = 1e-6)
  markers <- result(fit, "mrkRes")
  present <- apply(stored_effects(fit), 1, function(draws) draws[draws != 0], simplify = FALSE)
  expect_equal(
    markers$EffectDelta1, replace(vapply(present, mean, 0), lengths(present) == 0, NA),
    tolerance = 1e-6
  )
  expect_equal(markers$SDDelta1, vapply(present, stats::sd, 0), tolerance = 1e-5)
  expect_equal(markers$GenVar, unname(2 * p * (1 - p)) * markers$Effect^2, tolerance = 1e-6)
  expect_identical(result(fit, "cgrRes")$Effect, c("(Intercept)", "pen$1", "pen$2", "age"))
  expect_match(
    paste(readLines(fit$files[["out"]]), collapse = " "), "nuRes +10.*100 of 100.*NA.*shrink"
  )
})

test_that("each run takes a new number, and overwrites nothing", {
  path <- local_job()
  writeLines("mine", sub("inp$", "winQTL2", path))
  first <- run(path)$files
  before <- tools::md5sum(first)
  expect_identical(basename(first), paste0("job.", c("out", "mrkRes", "ghatREL", "cgrRes"), 1))
  expect_identical(basename(run(path)$files[["out"]]), "job.out3")
  expect_identical(tools::md5sum(first), before)
  expect_length(list.files(dirname(path), "^job|part$"), 10)
})

test_that("maps, windows, lists of markers, test records and plots work", {
  fit <- run(local_job(c(
    sub("^pheno", "trainPheno", settings), "testPhenotypeFileName test.txt",
    "mapOrderFileName map.txt",
    "linkageMap UMD", "addMapInfoToMarkers yes", "windowWidth 4", "includeFileName first.txt",
    "excludeFileName bad.txt", "plotPosteriors yes"
  )))
  markers <- result(fit, "mrkRes")
  expect_identical(markers$marker, colnames(counts)[3:30])
  expect_identical(markers$Window, rep(1:7, each = 4))
  expect_identical(markers$`map-posn`[[1]], "1_8333334")
  windows <- result(fit, "winQTL")
  expect_equal(
    windows$`%Var`, 100 * sort(window_variances(fit, markers = 4)$share, TRUE), tolerance = 1e-7
  )
  expect_identical(result(fit, "ghatREL")$Animal, ids)
  expect_match(readLines(fit$files[["out"]]), "Test records: 20", all = FALSE)
  expect_identical(readChar(fit$files[["posteriors"]], 4), "%PDF")
})

test_that("a list may have several markers to a line, and weights a name in any case", {
  path <- local_job(c(settings, "includeFileName first.txt", "excludeFileName bad.txt"))
  at <- function(name) file.path(dirname(path), name)
  expected <- run(path)
  markers <- colnames(counts)
  writeLines(c(paste(markers[1:20], collapse = " "), toString(markers[21:30])), at("first.txt"))
  writeLines(paste(markers[1:2], collapse = "\t"), at("bad.txt"))
  lines <- readLines(at("pheno.txt"))
  writeLines(c(sub("rinverse", "Rinverse", lines[[1]]), lines[-1]), at("pheno.txt"))
  expect_identical(run(path)$tables, expected$tables)
})

test_that("every model can be asked for", {
  method <- function(...) {
    format(run(local_job(c(settings[-(4:5)], ...)))$traits[[1]]$priors$markers)
  }
  expect_match(method("bayesType BayesA", "findScale yes"), "^BayesA, scale estimated")
  expect_match(
    method("bayesType BayesB", "probFixed .5", "degreesFreedomEffectVar 6"),
    "^BayesB, prob_zero 0.5.*df 6"
  )
  expect_match(method("bayesType BayesCPi"), "^BayesC, prob_zero estimated")
  path <- local_job(c(settings[-7], "isCategorical yes"))
  writeLines(c("SNP y", paste(ids, 1:3)), file.path(dirname(path), "pheno.txt"), useBytes = TRUE)
  expect_identical(result(run(path), "cgrRes")$Effect[-1], c("threshold_1|2", "threshold_2|3"))
})

test_that("a keyword that has no effect, or is not supported, is named", {
  expect_warning(
    run(local_job(c(settings, "outputFreq 100", "numMHIter 10"))), "outputFreq.*numMHIter"
  )
  refused <- function(lines, pattern) {
    path <- local_job(lines)
    expect_cubreed_error(run(path), "file", pattern)
    expect_length(list.files(dirname(path), "^job"), 1)
  }
  refused(c(settings, "includeRange 1-5", "foo 1"), "Line 10.*includeRange and foo")
  refused(sub("BayesC", "BayesCCSub", settings), "BayesCCSub")
  refused(sub("Bayes$", "Predict", settings), "analysisType.*Predict")
  refused(c(settings, "burnin 5"), "second time")
  refused(settings[-8], "chainLength")
  refused(sub("0.9", "1.5", settings), "probFixed as 1.5")
  refused(sub("0.4", "lots", settings), "Line 6.*number")
  refused(sub("geno.txt", "absent.txt", settings), "absent.txt")
  refused(sub("pheno.txt", "map.txt", sub("geno.txt", "pheno.txt", settings)), "Line 2")
  refused(c(settings, "mapOrderFileName map.txt"), "linkageMap.*UMD")
})

test_that("the sample job runs", {
  files <- real_data("formats", "gensel", paste0("DERIVED_", c("geno", "pheno", "map"), ".txt"))
  keywords <- paste(
    c("markerFileName", "phenotypeFileName", "mapOrderFileName"), normalizePath(files)
  )
  fit <- run(local_job(c(keywords, settings[-(1:2)], "linkageMap MSU", "windowBV yes")))
  expect_identical(nrow(result(fit, "ghatREL")), 176L)
  expect_identical(sum(result(fit, "winQTL")$`#SNPs`), 300L)
})

test_that("outputMarkerHeaderName names the map's column of markers", {
  mapped <- c(settings, "mapOrderFileName map.txt", "linkageMap UMD", "addMapInfoToMarkers yes")
  path <- local_job(c(mapped, "outputMarkerHeaderName SNP"))
  map <- file.path(dirname(path), "map.txt")
  writeLines(paste(c("row", 1:60), readLines(map)), map)
  expect_identical(run(path)$map$position, herd$genotypes$map$position)
  absent <- local_job(c(mapped, "outputMarkerHeaderName locus"))
  expect_cubreed_error(run(absent), "file", "no column locus")
})

test_that("a job that names GenSel's cache reads the text beside it", {
  path <- local_job(sub("geno.txt", "geno.txt.newbin", settings))
  expect_identical(marker_effects(run(path)), marker_effects(run(local_job())))
  unlink(file.path(dirname(path), "geno.txt"))
  expect_cubreed_error(run(path), "file", "cache.*geno.txt")
})

test_that("whole numbers are written in full", {
  expect_identical(
    spaced_lines(list(x = c(123456789, 1 / 3, NaN))), c("x", "123456789", "0.33333333", "NA")
  )
})
