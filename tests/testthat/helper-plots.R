# The data of a layer, once the whole plot has been drawn without complaint.
drawn <- function(plot, layer = 1) {
  withr::local_pdf(NULL)
  testthat::expect_silent(print(plot))
  ggplot2::layer_data(plot, layer)
}
