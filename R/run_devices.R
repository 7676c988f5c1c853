# Chooses where an engine runs. This is the only R file that tells one kind of device from another.
#
# A `device` is what the user asks for: "auto", "cpu", "cuda" or "cuda:2". A `backend` is what runs
# the engine: "cuda", or an instruction set of the CPU. The engines report their own needs of time
# and memory, through src/bind_workloads.cpp.

# What a result can record as its `device`.
device_kinds <- c("cpu", "cuda")

check_device_name <- function(device, call = caller_env()) {
  if (!rlang::is_string(device) || !grepl("^(auto|cpu|cuda(:[1-9][0-9]{0,3})?)$", device)) {
    expected <- 'one of "auto", "cpu", "cuda", or a GPU numbered from 1 as in "cuda:2"'
    abort_argument(device, expected, "device", call)
  }
}

# It takes a device or a back end.
names_gpu <- function(device) {
  startsWith(device, "cuda")
}

names_card <- function(device) {
  startsWith(device, "cuda:")
}

card_of <- function(device) {
  if (names_card(device)) as.integer(substring(device, 6)) else process$seat$card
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

# A task for the named `engine`, with the sizes that src/bind_workloads.cpp reads for that engine.
workload <- function(engine, ...) {
  list(engine = engine, ...)
}

# A product of `rows` by `columns` that sums over `depth`: see src/core/linalg/workloads.h.
product_workload <- function(rows, columns, depth, ..., symmetric = FALSE, in_integers = FALSE) {
  workload("product",
    rows = rows, columns = columns, depth = depth, symmetric = symmetric,
    in_integers = in_integers, ...
  )
}

# The time to start the GPU always counts, even if this process has started it already, so that a
# call makes the same choice whatever ran before it. Under a `time_limit`, the GPU is the faster if
# it gets sooner to where the CPU would stop.
is_gpu_faster <- function(workloads, threads, time_limit = Inf) {
  on <- function(backend) {
    vapply(workloads, cpp_workload_seconds, c(work = 0, start = 0), backend, threads)
  }
  gpu <- on("cuda")
  cpu <- sum(on("cpu")["work", ])
  saving <- (cpu - sum(gpu["work", ])) * if (cpu > time_limit) time_limit / cpu else 1
  saving > max(gpu["start", ])
}

# On the context's device, or on the CPU if that is still open.
workload_seconds <- function(workload, context) {
  is_gpu <- context$device != "cpu" && context$is_settled
  cpp_workload_seconds(workload, if (is_gpu) "cuda" else "cpu", context$threads)[["work"]]
}

# Turns "auto" into "cpu" if that is the faster for all the `workloads` together. If it stays
# "auto", each process uses its GPU where it has one with room. A resumed job keeps its first
# choice, so that its chains go on bit for bit.
settle_device <- function(context, workloads, time_limit = Inf) {
  if (context$is_settled) {
    return(context)
  }
  device <- context$checkpoint$subject$device %||%
    if (is_gpu_faster(workloads, context$threads, time_limit)) "auto" else "cpu"
  derive_context(context, device = device, is_settled = TRUE)
}

# The context with the `backend` that is to run this `workload`. `remedy` tells the user what to do
# if there is too little memory for it.
choose_backend <- function(context, workload, remedy, time_limit = Inf) {
  context <- settle_device(context, list(workload), time_limit)
  derive_context(context, backend = backend_with_room(context, workload, remedy))
}

# It weighs memory alone, so the context's device must have been settled.
backend_with_room <- function(context, workload, remedy) {
  call <- context$call
  card <- card_of(context$device)
  cpu <- instruction_set(call)
  on_cpu <- cpp_workload_memory(workload, cpu)
  if (names_gpu(context$device)) check_gpu(card, workload, remedy, call)
  check_host_memory(on_cpu$host, remedy, call)
  if (names_gpu(context$device)) {
    return("cuda")
  }
  if (context$device == "auto" && card_info(card)$available) {
    refusal <- rlang::catch_cnd(check_gpu(card, workload, remedy, call), "cubreed_error")
    if (is.null(refusal)) {
      return("cuda")
    }
    inform_cubreed("device", c("Using the CPU.", i = "{refusal$message[[1]]}"))
  }
  check_host_memory(on_cpu$host + on_cpu$device, remedy, call)
  cpu
}

# Selects that GPU, and refuses it if it has too little memory once its library is loaded.
check_gpu <- function(card, workload, remedy, call) {
  with_engine_errors(call = call, {
    cpp_cuda_select(card - 1)
    needs <- cpp_workload_memory(workload, "cuda")
    if (nzchar(needs$library)) cpp_cuda_load_library(needs$library)
    free <- cpp_cuda_free_bytes()
  })
  if (needs$device > free) {
    abort_memory(needs$device, free, "GPU", c(remedy, "Or use {.code device = \"cpu\"}."), call)
  }
}

# How many tasks the `backend` has room for at once, from the workloads of `one` task and of `two`.
# Tasks after the first take at most 80% of what is left, and workers on one GPU divide its memory.
tasks_with_room <- function(backend, one, two) {
  bytes <- function(workload) unlist(cpp_workload_memory(workload, backend)[c("device", "host")])
  first <- bytes(one)
  each <- bytes(two) - first
  further <- if (names_gpu(backend)) {
    (c(cpp_cuda_free_bytes() / process$seat$on_card, free_memory()) - first) %/% each
  } else {
    (free_memory() - sum(first)) %/% sum(each)
  }
  1 + floor(0.8 * max(0, min(further)))
}

instruction_set <- function(call = caller_env()) {
  usable <- cpp_instruction_sets()
  chosen <- getOption("cubreed.instruction_set", usable[[length(usable)]])
  check_choice(chosen, usable, arg = "options(cubreed.instruction_set)", call = call)
  chosen
}

# Settings with a `backend`, and what else a result records of where it was made.
with_provenance <- function(settings) {
  c(settings, list(
    device = if (names_gpu(settings$backend)) "cuda" else "cpu",
    version = as.character(utils::packageVersion("cubreed"))
  ))
}

# The back end to record for tasks that ran on these.
common_backend <- function(backends) {
  backends <- unique(backends)
  if (length(backends) > 1) {
    inform_cubreed("device", c(
      "Tasks ran on different back ends: {.val {backends}}. The first is recorded.",
      i = "One machine would give other last digits, or other draws."
    ))
  }
  backends[[1]]
}
