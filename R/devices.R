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

# The name of the back end to run on: "cuda" or an instruction set. `need` has
#   engine   a function that gives the bytes needed in a named back end's own memory
#   host     the bytes that the host needs besides
#   remedy   what to do if there are too few
#   library  optionally, "cublas" or "cusolver"
choose_backend <- function(device, need, call = caller_env()) {
  if (device == "cuda") check_gpu(need, call)
  check_host_memory(need$host, need$remedy, call)
  if (device == "cuda") {
    return("cuda")
  }
  if (device == "auto" && cuda_info()$available) {
    refusal <- rlang::catch_cnd(check_gpu(need, call), "cubreed_error")
    if (is.null(refusal)) {
      return("cuda")
    }
    inform_cubreed("device", c("Using the CPU.", i = "{refusal$message[[1]]}"))
  }
  backend <- instruction_set(call)
  check_host_memory(need$host + need$engine(backend), need$remedy, call)
  backend
}

check_gpu <- function(need, call) {
  if (!is.null(need$library)) with_engine_errors(cpp_cuda_load_library(need$library), call)
  free <- with_engine_errors(cpp_cuda_free_bytes(), call)
  if (need$engine("cuda") > free) {
    remedy <- c(need$remedy, "Or use {.code device = \"cpu\"}.")
    abort_memory(need$engine("cuda"), free, "GPU", remedy, call)
  }
}

# What a tiled job needs beyond its result.
tile_need <- function(result_bytes, remedy) {
  list(engine = function(backend) 3e8, host = result_bytes, remedy = remedy, library = "cublas")
}

# For the Job of src/bindings.h. With a `label`, a long job shows a progress bar until `envir` ends.
job_settings <- function(backend, threads, label = NULL, total = 1, envir = parent.frame(),
                         call = caller_env()) {
  tile <- getOption("cubreed.tile", 0)
  check_number(tile, "a multiple of 16, up to 16,384", function(x) x %in% seq(0, 2^14, 16),
    arg = "options(cubreed.tile)", call = call
  )
  progress <- function(done) NULL
  if (!is.null(label)) {
    bar <- cli::cli_progress_bar(label, total = total, auto_terminate = FALSE, .envir = envir)
    progress <- function(done) cli::cli_progress_update(set = done, id = bar)
  }
  list(backend = backend, threads = threads, tile = tile, progress = progress)
}

# Settings with a `backend`, and what else a result records of where it was made.
with_provenance <- function(settings) {
  c(settings, list(
    device = if (settings$backend == "cuda") "cuda" else "cpu",
    version = as.character(utils::packageVersion("cubreed"))
  ))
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
