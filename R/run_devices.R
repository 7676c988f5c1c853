# What this process has `started`, as named in `start_seconds`. On a worker it also has its `seat`,
# from host_seat(), and any data that are `held` for a further round. `told_of_scheduler` is the
# time of the last message that the scheduler does not answer.
process <- rlang::env(emptyenv(),
  started = character(), seat = list(card = 1, on_host = 1, on_card = 1)
)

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

# Turns "auto" into "cpu" if that is the faster, by the `seconds` that R/run_device_rates.R gives.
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

# What a tiled job needs beyond its result. On the CPU a small result has small tiles.
tile_need <- function(result_bytes, remedy, seconds = NULL) {
  list(
    engine = function(backend) min(3e8, if (backend != "cuda") 6e7 + 6 * result_bytes),
    host = result_bytes, remedy = remedy, library = "cublas", seconds = seconds
  )
}

instruction_set <- function(call = caller_env()) {
  usable <- cpp_instruction_sets()
  chosen <- getOption("cubreed.instruction_set", usable[[length(usable)]])
  check_choice(chosen, usable, arg = "options(cubreed.instruction_set)", call = call)
  chosen
}
