#' What CUDA can be used
#'
#' Says whether this build of cubreed has its CUDA back end, which GPUs it finds, and why it cannot
#' use one if it cannot. Calling it starts CUDA, which a process forked afterwards cannot use.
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
  report <- cpp_cuda_report()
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

resolve_threads <- function(threads = NULL, call = caller_env()) {
  threads <- threads %||% getOption("cubreed.threads") %||% min(parallelly::availableCores(), 1024)
  check_count(threads, max = 1024, arg = "threads", call = call)
  as.integer(threads)
}

resolve_seed <- function(seed, call = caller_env()) {
  seed <- seed %||% sample.int(.Machine$integer.max, 1)
  check_count(seed, min = -.Machine$integer.max, arg = "seed", call = call)
  as.integer(seed)
}

check_device <- function(device, call = caller_env()) {
  check_choice(device, c("auto", "cpu", "cuda"), call = call)
  if (device != "cuda") {
    return(invisible())
  }
  info <- cuda_info()
  if (!info$available) {
    abort_cubreed("device", c(
      "{.code device = \"cuda\"} needs a GPU, and none can be used.",
      x = "{info$reason}",
      i = if (!info$built) build_advice,
      i = "To run on the CPU, use {.code device = \"cpu\"} or {.code \"auto\"}."
    ), call = call)
  }
}

# The name of the back end to run on: "cuda" or an instruction set. `engine_bytes(backend)` is the
# need in the back end's own memory, and `host_bytes` what the host needs besides.
choose_backend <- function(device, engine_bytes, host_bytes, remedy, call = caller_env()) {
  if (device == "cuda" || (device == "auto" && cuda_info()$available)) {
    need <- engine_bytes("cuda")
    free <- with_engine_errors(cpp_cuda_free_bytes(), call)
    if (need <= free) {
      check_host_memory(host_bytes, remedy, call)
      return("cuda")
    }
    if (device == "cuda") {
      abort_memory(need, free, "GPU", c(remedy, "Or use {.code device = \"cpu\"}."), call)
    }
    inform_cubreed("memory", "Using the CPU: this needs {format_bytes(need)} of GPU memory, and
                              {format_bytes(free)} is free.")
  }
  backend <- instruction_set(call)
  check_host_memory(host_bytes + engine_bytes(backend), remedy, call)
  backend
}

instruction_set <- function(call = caller_env()) {
  usable <- cpp_instruction_sets()
  chosen <- getOption("cubreed.instruction_set", usable[[length(usable)]])
  check_choice(chosen, usable, arg = "options(cubreed.instruction_set)", call = call)
  chosen
}

check_host_memory <- function(need, remedy, call = caller_env()) {
  free <- ps::ps_system_memory()$avail
  if (need > free) {
    abort_memory(need, free, "host", remedy, call)
  }
}

abort_memory <- function(need, free, where, remedy, call) {
  abort_cubreed("memory", c(
    "This needs about {format_bytes(need)} of {where} memory, and {format_bytes(free)} is free.",
    rlang::set_names(remedy, "i")
  ), call = call)
}

format_bytes <- function(bytes) {
  format(structure(bytes, class = "object_size"), units = "auto", standard = "SI")
}
