# Lints all R code. lintr looks names up in the installed package and then in the global
# environment, so the helpers of the tests and the scripts go there.
library(testthat)
invisible(source_test_helpers("tests/testthat", env = globalenv()))
source("bench/sampler_tools.R")
source("validation/prior_draws.R")
files <- list.files(c("R", "tests", "tools", "bench", "validation", "vignettes"), "\\.(R|Rmd)$",
  recursive = TRUE, full.names = TRUE
)
lints <- lapply(setdiff(files, "R/RcppExports.R"), lintr::lint)
for (found in Filter(length, lints)) print(found)
quit(status = sum(lengths(lints)) > 0)
