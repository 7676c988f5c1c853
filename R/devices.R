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

# What this process has `started`, as named in `start_seconds`. On a worker it also has its `seat`,
# from host_seat(), and any data that are `held` for a further round.
process <- rlang::env(emptyenv(),
  started = character(), seat = list(card = 1, on_host = 1, on_card = 1)
)

# Starts that GPU.
card_info <- function(card) {
  report <- cpp_cuda_report(card - 1)
  if (!nzchar(report$problem)) process$started <- union(process$started, "cuda")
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

check_device_name <- function(device, call = caller_env()) {
  if (!rlang::is_string(device) || !grepl("^(auto|cpu|cuda(:[1-9][0-9]{0,3})?)$", device)) {
    expected <- 'one of "auto", "cpu", "cuda", or a GPU numbered from 1 as in "cuda:2"'
    abort_argument(device, expected, "device", call)
  }
}

names_gpu <- function(device) {
  startsWith(device, "cuda")
}

card_of <- function(device) {
  if (startsWith(device, "cuda:")) as.integer(substring(device, 6)) else process$seat$card
}

check_device <- function(device, call = caller_env()) {
  check_device_name(device, call)
  if (!names_gpu(device)) {
    return(invisible())
  }
  info <- card_info(card_of(device))
  if (!info$available) {
    abort_cubreed("device", c(
      "{.code device = \"{device}\"} needs a GPU, and
       {if (device == 'cuda') 'none can' else 'that one cannot'} be used.",
      x = "{info$reason}",
      i = if (!info$built) build_advice,
      i = "To run on the CPU, use {.code device = \"cpu\"} or {.code \"auto\"}."
    ), call = call)
  }
}

# Turns "auto" into "cpu" if that is the faster, by the `seconds` that R/device_rates.R gives.
settle_device <- function(device, seconds, library = NULL) {
  is_open <- device == "auto" && !is.null(seconds)
  if (is_open && !is_gpu_faster(seconds, library, process$started)) "cpu" else device
}

# The name of the back end to run on: "cuda", which is then the chosen GPU, or an instruction set.
# `need` has
#   engine   a function that gives the bytes needed in a named back end's own memory
#   host     the bytes that the host needs besides
#   remedy   what to do if there are too few
#   library  optionally, "cublas" or "cusolver"
#   seconds  from work_seconds(), unless settle_device() has been asked already
choose_backend <- function(device, need, call = caller_env()) {
  device <- settle_device(device, need$seconds, need$library)
  card <- card_of(device)
  if (names_gpu(device)) check_gpu(card, need, call)
  check_host_memory(need$host, need$remedy, call)
  if (names_gpu(device)) {
    return("cuda")
  }
  if (device == "auto" && card_info(card)$available) {
    refusal <- rlang::catch_cnd(check_gpu(card, need, call), "cubreed_error")
    if (is.null(refusal)) {
      return("cuda")
    }
    inform_cubreed("device", c("Using the CPU.", i = "{refusal$message[[1]]}"))
  }
  backend <- instruction_set(call)
  check_host_memory(need$host + need$engine(backend), need$remedy, call)
  backend
}

check_gpu <- function(card, need, call) {
  with_engine_errors(cpp_cuda_select(card - 1), call)
  if (!is.null(need$library)) {
    with_engine_errors(cpp_cuda_load_library(need$library), call)
    process$started <- union(process$started, c("cublas", need$library))
  }
  free <- with_engine_errors(cpp_cuda_free_bytes(), call)
  if (need$engine("cuda") > free) {
    remedy <- c(need$remedy, "Or use {.code device = \"cpu\"}.")
    abort_memory(need$engine("cuda"), free, "GPU", remedy, call)
  }
}

# What a tiled job needs beyond its result.
tile_need <- function(result_bytes, remedy, seconds = NULL) {
  list(
    engine = function(backend) 3e8, host = result_bytes, remedy = remedy, library = "cublas",
    seconds = seconds
  )
}

# For the Job of src/bindings.h. With a `label`, a long job shows a progress bar until `envir` ends.
job_settings <- function(backend, threads, label = NULL, total = 1, envir = parent.frame(),
                         call = caller_env()) {
  list(
    backend = backend, threads = threads, tile = forced_tile(call),
    progress = progress_bar(label, total, envir)
  )
}

forced_tile <- function(call) {
  tile <- getOption("cubreed.tile", 0)
  check_number(tile, "a multiple of 16, up to 16,384", function(x) x %in% seq(0, 2^14, 16),
    arg = "options(cubreed.tile)", call = call
  )
  tile
}

# A function that takes how much of the `total` is done. Without a `label` it shows nothing.
progress_bar <- function(label, total = 1, envir = parent.frame()) {
  if (is.null(label)) {
    return(function(done) NULL)
  }
  bar <- cli::cli_progress_bar(label, total = total, auto_terminate = FALSE, .envir = envir)
  function(done) cli::cli_progress_update(set = done, id = bar)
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
