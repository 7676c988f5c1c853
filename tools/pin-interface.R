# Writes down the interface of the installed cubreed, for test-interface.R to hold later versions
# to. Run it from the root, with the newest release installed:
#   Rscript tools/pin-interface.R
library(cubreed)
source("tests/testthat/helper-interface.R")

sections <- list(
  functions = interface_of_functions(), results = interface_of_results(),
  conditions = interface_of_conditions(), shell = interface_of_shell()
)
folder <- file.path("tests/testthat/interface", packageVersion("cubreed"))
dir.create(folder)
for (name in names(sections)) {
  writeLines(con = sprintf("%s/%s.txt", folder, name), c(
    "# Written by tools/pin-interface.R from the released package. Do not edit it by hand.",
    format_interface(sections[[name]])
  ))
}
