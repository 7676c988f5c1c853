#' What CUDA can be used
#'
#' Says whether this build of cubreed has its CUDA back end, which GPUs it finds, and why it cannot
#' use one if it cannot. Calling it starts CUDA on the first GPU. The GPUs are numbered from 1, as
#' in `device = "cuda:2"`.
#'
#' @returns A list with a print method:
#' * `available`: whether `device = "cuda"` will work.
#' * `built`: whether the package was built with CUDA.
#' * `runtime` and `driver`: their CUDA versions, or `NA`.
#' * `devices`: a data frame of each GPU's `name`, compute `capability` and `memory_gb`.
#' * `reason`: why no GPU can be used, or `NA`.
#' @export
#' @examples
#' cuda_info()
cuda_info <- function() {
  card_info(1)
}

# What cuda_info() gives, for the GPU with this number. Asking starts that GPU.
card_info <- function(card) {
  report <- cpp_cuda_report(card - 1)
  or_na <- function(x) if (nzchar(x)) x else NA_character_
  structure(class = "cubreed_cuda_info", list(
    available = !nzchar(report$problem),
    built = report$built,
    runtime = or_na(report$runtime),
    driver = or_na(report$driver),
    devices = data.frame(report[c("name", "capability")], memory_gb = report$memory / 1e9),
    reason = or_na(report$problem)
  ))
}

#' @export
print.cubreed_cuda_info <- function(x, ...) {
  writeLines(c(
    if (x$available) "CUDA is available." else paste("CUDA is not available:", x$reason),
    if (x$built) paste0("Built with CUDA ", x$runtime, ".") else build_advice,
    if (!is.na(x$driver)) paste0("The driver supports CUDA ", x$driver, "."),
    sprintf(
      "GPU %d: %s, compute capability %s, %.1f GB",
      seq_len(nrow(x$devices)), x$devices$name, x$devices$capability, x$devices$memory_gb
    )
  ))
  invisible(x)
}

build_advice <- "For a GPU, install cubreed again on Linux with nvcc (CUDA 12 or 13) on the PATH."
