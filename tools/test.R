# Runs the tests on the installed package, and ends with a count of them.
filter <- commandArgs(TRUE)
results <- as.data.frame(testthat::test_dir("tests/testthat",
  filter = if (length(filter) > 0) filter[[1]], package = "cubreed", load_package = "installed",
  reporter = "summary", stop_on_failure = FALSE
))
failed <- results$failed > 0 | results$error | results$warning > 0
skipped <- results$skipped & !failed
passed <- !failed & !skipped
cat(sprintf("%d passed, %d failed, %d skipped\n", sum(passed), sum(failed), sum(skipped)))
quit(status = any(failed))
