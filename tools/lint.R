# Lints all R code. lintr looks names up in the installed package and then in the global
# environment, so the tests' helpers go there.
library(testthat)
invisible(source_test_helpers("tests/testthat", env = globalenv()))
files <- list.files(c("R", "tests", "tools", "bench", "validation", "vignettes"), "\\.(R|Rmd)$",
  recursive = TRUE, full.names = TRUE
)
lints <- lapply(setdiff(files, "R/RcppExports.R"), lintr::lint)
for (found in Filter(length, lints)) print(found)
quit(status = sum(lengths(lints)) > 0)
