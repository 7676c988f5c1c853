# Runs the shell's command line, and returns the exit status, with what was said.
run_shell <- function(...) {
  said <- testthat::capture_messages(status <- run_command(as.character(c(...))))
  list(status = status, said = paste(said, collapse = ""))
}

expect_shell_failure <- function(status, pattern, ...) {
  found <- run_shell(...)
  testthat::expect_identical(found$status, status)
  testthat::expect_match(found$said, loosely(pattern)) # nolint: object_usage.
}
