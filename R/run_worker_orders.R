# What runs on a worker. R/run_workers.R sends it here.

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

hold_shared <- function(held) {
  process$held <- held
  list()
}

# The part of a host that goes to the `rank`-th of its `workers`: its `threads`, its `card`, and how
# many workers share the memory `on_host` and `on_card`.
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
  gpus <- if (startsWith(order$device, "cuda:")) 1 else count_gpus(order$device)
  seat <- host_seat(match(place, neighbours), length(neighbours), cores, gpus)
  # Neighbours check their needs at the same moment, and would each count on all that is free.
  if (seat$on_host > 1) seat$most_resident <- resident_bytes() + order$free[[place]] / seat$on_host
  seat
}

# The reply has the `value` of the share or else its `error`, and the other `conditions` that it
# signalled. Or it says that this worker `lacks_shared`, which it was thought to hold.
serve_order <- function(order) {
  shared <- order$shared %||% if (identical(process$held$key, order$key)) process$held$shared
  if (is.null(shared)) {
    return(list(lacks_shared = TRUE))
  }
  hold_shared(if (order$hold) list(key = order$key, shared = shared))
  conditions <- list()
  collect <- function(condition) {
    conditions[[length(conditions) + 1]] <<- condition
    rlang::cnd_muffle(condition)
  }
  reply <- tryCatch(error = function(error) list(error = error), {
    list(value = withCallingHandlers(do_share(order, shared), warning = collect, message = collect))
  })
  c(reply, list(conditions = conditions))
}

do_share <- function(order, shared) {
  version <- getNamespaceVersion("cubreed")
  if (version != order$version) {
    abort_cubreed("worker", c(
      "A worker on {Sys.info()[['nodename']]} has cubreed {version}, not {order$version}.",
      i = "Install the same version on every machine."
    ), call = order$call)
  }
  rlang::local_options(!!!order$options)
  rlang::local_bindings(seat = take_seat(order), .env = process)
  check_device(order$device, order$call)
  job <- list(
    device = order$device, threads = as.integer(order$threads %||% process$seat$threads),
    call = order$call, report = percent_reporter(order$progressor)
  )
  value <- order$work(order$share, shared, job)
  job$report(1)
  value
}

# Signals each whole percent once. The share that is done falls back when chains are lengthened.
percent_reporter <- function(progressor) {
  reported <- 0
  function(share) {
    gained <- floor(100 * share) - reported
    if (gained > 0 && !is.null(progressor)) {
      progressor(amount = gained)
      reported <<- reported + gained
    }
  }
}
