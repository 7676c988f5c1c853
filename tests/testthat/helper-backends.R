vector_sets <- if (R.version$arch == "aarch64") c("neon", "neon_dot") else c("avx2", "avx512")
backends <- c("portable", vector_sets, "cuda")

# With CUBREED_REQUIRE_CUDA set, a test that finds no GPU fails instead.
skip_without_cuda <- function() {
  info <- cuda_info()
  if (!info$available && nzchar(Sys.getenv("CUBREED_REQUIRE_CUDA"))) {
    stop("CUDA is required: ", info$reason)
  }
  testthat::skip_if_not(info$available, "No GPU")
}

# Selects a back end until the calling test ends, and returns the `device` to ask for.
local_backend <- function(backend, envir = parent.frame()) {
  if (backend == "cuda") {
    skip_without_cuda()
    return("cuda")
  }
  testthat::skip_if_not(backend %in% cpp_instruction_sets(), paste("No", backend))
  withr::local_options(cubreed.instruction_set = backend, .local_envir = envir)
  "cpu"
}

local_device <- function(device) {
  if (device == "cuda") skip_without_cuda()
  device
}
