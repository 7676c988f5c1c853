library(testthat)
library(cubreed)

test_check("cubreed")
