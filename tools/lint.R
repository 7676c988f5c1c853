# Lints all R code, or the files that are named. lintr looks names up in the installed package and
# then in the global environment, so the helpers of the tests and the scripts go there.
library(testthat)
invisible(loadNamespace("lintr")) # Its print method is needed here, and not only in the children.
invisible(source_test_helpers("tests/testthat", env = globalenv()))
source("bench/mixing_tools.R")
source("validation/prior_draws.R")
files <- list.files(c("R", "tests", "tools", "bench", "validation", "vignettes"), "\\.(R|Rmd)$",
  recursive = TRUE, full.names = TRUE
)
if (length(commandArgs(TRUE)) > 0) files <- commandArgs(TRUE)

# lintr does not see that on_first_use() defines variables, so they are attached for their file.
lint_file <- function(file) {
  code <- if (startsWith(file, "tests/")) as.list(parse(file))
  blocks <- Filter(function(line) rlang::is_call(line, "on_first_use"), code)
  defined <- unlist(lapply(blocks, function(block) assigned_names(block[[2]])))
  withr::local_environment(list2env(sapply(defined, function(name) identity, simplify = FALSE)))
  lintr::lint(file)
}

cores <- if (.Platform$OS.type == "unix") parallelly::availableCores() else 1
lints <- parallel::mclapply(setdiff(files, "R/RcppExports.R"), lint_file, mc.cores = cores)
for (found in Filter(length, lints)) print(found)

# R would silently keep the later of two definitions with one name.
defined <- unlist(lapply(list.files("R", full.names = TRUE), function(file) {
  assignments <- Filter(function(line) rlang::is_call(line, "<-"), as.list(parse(file)))
  vapply(assignments, function(line) deparse1(line[[2]]), "")
}))
twice <- unique(defined[duplicated(defined)])
writeLines(sprintf("R/ defines %s twice.", twice))
is_clean <- vapply(lints, function(found) is.list(found) && length(found) == 0, TRUE)
quit(status = !all(is_clean) || length(twice) > 0)
