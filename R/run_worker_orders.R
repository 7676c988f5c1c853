# What runs on a worker, when R/run_workers.R sends it an order.

# The state of this process. On a worker it has the `seat`, from host_seat(), and any inputs that
# are `held` for a further round. `told_of_scheduler` is the time of the last message that the
# scheduler does not answer.
process <- rlang::env(emptyenv(), seat = list(card = 1, on_host = 1, on_card = 1))

worker_id <- function() {
  paste(Sys.info()[["nodename"]], Sys.getpid())
}

count_gpus <- function(device) {
  if (device == "cpu") 0L else cpp_cuda_device_count()
}

describe_worker <- function(device) {
  list(
    id = worker_id(), host = Sys.info()[["nodename"]], gpus = count_gpus(device),
    free = free_memory()
  )
}

hold_inputs <- function(held) {
  process$held <- held
  list()
}

# A seat is what the `rank`-th of a host's `workers` may use: its `threads`, its GPU (`card`), and
# how many workers divide the memory `on_host` and `on_card`.
host_seat <- function(rank, workers, cores, gpus) {
  cards <- (seq_len(workers) - 1) %% max(1, gpus) + 1
  list(
    threads = max(1, min(1024, cores %/% workers + (rank <= cores %% workers))),
    card = cards[[rank]], on_host = workers, on_card = sum(cards == cards[[rank]])
  )
}

take_seat <- function(order) {
  place <- match(worker_id(), order$ids, nomatch = order$number)
  neighbours <- which(order$hosts == order$hosts[[place]])
  # future lowers this option to 1 on its workers.
  cores <- rlang::with_options(usable_cores(), mc.cores = NULL)
  gpus <- if (names_card(order$device)) 1 else count_gpus(order$device)
  seat <- host_seat(match(place, neighbours), length(neighbours), cores, gpus)
  # Neighbours check their needs at the same moment, and would each count on all that is free.
  if (seat$on_host > 1) seat$most_resident <- resident_bytes() + order$free[[place]] / seat$on_host
  seat
}

# The reply has what do_assignment() gives or else its `error`, and the other `conditions` that it
# signalled. Or it says that this worker `lacks_inputs`, which it was thought to hold.
serve_order <- function(order) {
  inputs <- order$inputs %||% if (identical(process$held$key, order$key)) process$held$inputs
  if (is.null(inputs)) {
    return(list(lacks_inputs = TRUE))
  }
  hold_inputs(if (order$hold) list(key = order$key, inputs = inputs))
  conditions <- list()
  collect <- function(condition) {
    conditions[[length(conditions) + 1]] <<- condition
    rlang::cnd_muffle(condition)
  }
  reply <- tryCatch(error = function(error) list(error = error), {
    withCallingHandlers(do_assignment(order, inputs), warning = collect, message = collect)
  })
  c(reply, list(conditions = conditions))
}

# The tasks' `results`. A worker that cannot see the checkpoint also returns the last content of
# each task as `unsaved`, for the calling process to save.
do_assignment <- function(order, inputs) {
  check_same_version(order)
  rlang::local_options(!!!order$options)
  rlang::local_bindings(seat = take_seat(order), .env = process)
  unsaved <- list()
  save <- function(task, content) {
    if (!is.null(context$checkpoint)) {
      save_in_checkpoint(context, task, content)
    } else if (!is.null(order$checkpoint)) {
      place <- list(number = task$number, chain_range = task$chain_range)
      unsaved[[toString(place)]] <<- list(task = place, content = content)
    }
  }
  context <- derive_context(
    new_context(order$device, order$threads %||% process$seat$threads, call = order$call),
    is_settled = TRUE, checkpoint = reachable_checkpoint(order$checkpoint),
    checkpoint_seconds = order$checkpoint_seconds, report = percent_reporter(order$progressor),
    save = save
  )
  results <- order$work(order$tasks, inputs, context)
  context$report(1)
  list(results = results, unsaved = unsaved)
}

check_same_version <- function(order) {
  version <- getNamespaceVersion("cubreed")
  if (version != order$version) {
    abort_cubreed("worker", c(
      "A worker on {Sys.info()[['nodename']]} has cubreed {version}, not {order$version}.",
      i = "Install the same version on every machine."
    ), call = order$call)
  }
}

# Signals each whole percent once, though the fraction that is done falls when chains are
# lengthened.
percent_reporter <- function(progressor) {
  reported <- 0
  function(fraction) {
    gained <- floor(100 * fraction) - reported
    if (gained > 0 && !is.null(progressor)) {
      progressor(amount = gained)
      reported <<- reported + gained
    }
  }
}
