# Runs the tests on the installed package, and ends with every failure and a count. Each file has a
# process of its own, so that a crash in one costs no other its result.
#   Rscript tools/test.R [--quick] [--jobs=N] [PATTERN]
arguments <- optparse::parse_args2(optparse::OptionParser("%prog [options] [PATTERN]", list(
  optparse::make_option("--quick", action = "store_true", default = FALSE, help = "Run few files."),
  optparse::make_option("--jobs",
    type = "integer", default = parallelly::availableCores()[[1]], help = "Files to run at once."
  )
)))

Sys.setenv(NOT_CRAN = "true")

# These watch the free memory, or start workers that take every core, so each runs alone.
alone <- c(
  "bayes-mixed-resume", "blup-checkpoints", "checkpoint-claims", "devices", "slurm", "workers"
)
# These take longest, so they start first and no core waits for them at the end.
longest <- c(
  "real-data", "cross-validate", "bayes-mixed-truth", "bayes-mixed-blup", "replay", "formats",
  "extremes", "crossbreds"
)
# These reach every area in about a minute on two cores.
quick <- c(
  "interface", "stored-objects", "replay", "priors", "records", "formula", "predict", "fit-gblup",
  "fit-methods", "read-genotypes", "read-phenotypes", "grm", "select-parents", "commands"
)

# A row for each test of one file, with its `outcome` and a `report` of what went wrong.
run_tests <- function(name) {
  results <- testthat::test_dir("tests/testthat",
    filter = sprintf("^%s$", name), package = "cubreed", load_package = "installed",
    reporter = "silent", stop_on_failure = FALSE
  )
  if (length(results) == 0) {
    return(data.frame(outcome = "skipped", report = sprintf("all of test-%s.R", name)))
  }
  do.call(rbind, lapply(results, function(test) {
    is <- function(kinds) vapply(test$results, inherits, TRUE, paste0("expectation_", kinds))
    faults <- test$results[is(c("failure", "error", "warning"))]
    skips <- test$results[is("skip")]
    outcome <- if (length(faults) > 0) "failed" else if (length(skips) > 0) "skipped" else "passed"
    reports <- vapply(faults, function(fault) {
      sprintf("-- test-%s.R:%d: %s\n%s\n", name, c(fault$srcref, 0L)[[1]], test$test, format(fault))
    }, "")
    if (outcome == "skipped") reports <- sub("^Reason: ", "", conditionMessage(skips[[1]]))
    data.frame(outcome, report = paste(unique(reports), collapse = "\n"))
  }))
}

run_file <- function(name) {
  log <- tempfile(name)
  seconds <- system.time(gcFirst = FALSE, {
    tests <- tryCatch(
      callr::r(run_tests, list(name), stdout = log, stderr = "2>&1", user_profile = FALSE),
      error = function(error) {
        heading <- sprintf("-- test-%s.R did not finish", name)
        lines <- c(heading, conditionMessage(error), utils::tail(readLines(log), 40), "")
        data.frame(outcome = "failed", report = paste(lines, collapse = "\n"))
      }
    )
  })
  cat(sprintf("%-24s %4.0f s  %s\n", name, seconds[["elapsed"]], count_outcomes(tests)))
  tests
}

count_outcomes <- function(tests) {
  counts <- table(factor(tests$outcome, c("passed", "failed", "skipped")))
  toString(paste(counts, names(counts)))
}

files <- sub("^test-(.*)\\.R$", "\\1", list.files("tests/testthat", "^test-.*\\.R$"))
stopifnot(c(alone, longest, quick) %in% files)
if (arguments$options$quick) files <- quick
for (pattern in arguments$args) files <- grep(pattern, files, value = TRUE)
if (length(files) == 0) stop("No test file matches.", call. = FALSE)

together <- setdiff(union(intersect(longest, files), files), alone)
jobs <- if (.Platform$OS.type == "unix") arguments$options$jobs else 1
results <- c(
  parallel::mclapply(together, run_file, mc.preschedule = FALSE, mc.cores = jobs),
  lapply(intersect(alone, files), run_file)
)
stopifnot(vapply(results, is.data.frame, TRUE))
tests <- do.call(rbind, results)

reasons <- table(tests$report[tests$outcome == "skipped"])
writeLines(c(
  "", sprintf("%d skipped: %s", reasons, names(reasons)), "",
  tests$report[tests$outcome == "failed"], count_outcomes(tests)
))
quit(status = any(tests$outcome == "failed"))
