# Shares tasks out among the workers of the user's future plan, or runs them here if there is none.
#
# A share is all the tasks that go to one worker: a list with their `names`, and whatever else they
# need. `work(share, shared, job)` is a function of this package, so that no environment travels
# with it. `shared` is what every share needs, such as the genotypes. Its `job` has the `device`,
# `threads` and `call`, and `report(share)` for the share of the work that is done.

most_workers <- function(call) {
  most <- getOption("cubreed.workers", Inf)
  if (!identical(most, Inf)) check_count(most, 0, arg = "options(cubreed.workers)", call = call)
  most
}

has_workers <- function(call) {
  # The environment can name a plan, which future then sets as it loads.
  may_have_plan <- isNamespaceLoaded("future") || !is.null(getOption("future.plan")) ||
    nzchar(Sys.getenv("R_FUTURE_PLAN"))
  # A forked child would talk over its parent's connections to the workers.
  if (most_workers(call) == 0 || !may_have_plan || parallelly::isForkedChild()) {
    return(FALSE)
  }
  requireNamespace("future", quietly = TRUE) && !inherits(future::plan(), "sequential")
}

# The `size` workers that a job can use, up to `most`. Those of a cluster last from one round of
# shares to the next, and are asked for their `ids`, `hosts`, `free` memory and whether any
# `has_gpu`. Others are new each time: a scheduler gives each its own cores, memory and GPUs, and
# the rest run on this host.
open_pool <- function(job, shared, most) {
  pool <- rlang::env(emptyenv(), job = job, shared = shared, size = 1, holders = 0, has_gpu = TRUE)
  if (job$is_local) {
    return(pool)
  }
  pool$size <- min(future::nbrOfWorkers(), most_workers(job$call), most)
  pool$key <- basename(tempfile(worker_id()))
  plan <- future::plan()
  if (inherits(plan, "cluster")) {
    found <- visit_workers(pool$size, describe_worker, job$device, job$call)
    found <- found[!duplicated(vapply(found, `[[`, "", "id"))]
    pool$size <- length(found)
    pool$ids <- vapply(found, `[[`, "", "id")
    pool$hosts <- vapply(found, `[[`, "", "host")
    pool$free <- vapply(found, `[[`, 0, "free")
    pool$has_gpu <- any(vapply(found, `[[`, 0L, "gpus") > 0)
  } else {
    on_this_host <- c("multicore", "callr", "batchtools_multicore", "mirai_multisession")
    pool$hosts <- if (inherits(plan, on_this_host)) rep(1, pool$size) else seq_len(pool$size)
    pool$free <- rep(free_memory(), pool$size)
  }
  pool
}

# Has the workers drop what they hold for a further round.
close_pool <- function(pool) {
  if (pool$holders > 0) visit_workers(pool$holders, hold_shared, NULL, pool$job$call)
  pool$holders <- 0
}

# The positions of the tasks in each share. Neighbours stay together, and shares cost much the same.
deal_tasks <- function(costs, workers) {
  worker <- ceiling((cumsum(costs) - costs / 2) / sum(costs) * workers)
  unname(split(seq_along(costs), worker))
}

# What `work` gives for each share. `keep(share, value)` gets each as it arrives, even if another
# fails. With `again`, workers that last hold on to what is shared until close_pool().
work_shares <- function(pool, work, shares, label, keep = function(...) NULL, again = FALSE) {
  job <- pool$job
  if (job$is_local) {
    job$report <- progress_bar(if (job$progress) label)
    return(lapply(shares, work, pool$shared, job))
  }
  # future.batchtools draws from R's generator, which would change the user's next `seed = NULL`.
  state <- globalenv()$.Random.seed
  if (!is.null(state)) on.exit(rlang::env_poke(globalenv(), ".Random.seed", state), add = TRUE)
  order <- new_order(pool, work, length(shares), again)
  if (job$progress && requireNamespace("progressr", quietly = TRUE)) {
    order$progressor <- progressr::progressor(100 * length(shares),
      message = label, auto_finish = FALSE
    )
  }
  send <- function(k, is_held = k <= holders) {
    own <- list(number = k, share = shares[[k]], shared = if (!is_held) pool$shared)
    start_future(serve_order, c(order, own))
  }
  receive <- function(k, reply) {
    if (!is.null(reply$value)) keep(shares[[k]], reply$value)
    if (isTRUE(reply$lacks_shared)) send(k, is_held = FALSE)
  }
  holders <- pool$holders
  pool$holders <- 0 # After a failure or an interrupt, the workers are left alone.
  replies <- await_futures(lapply(seq_along(shares), send), receive)
  values <- Map(open_reply, replies, lapply(shares, `[[`, "names"), MoreArgs = list(job = job))
  pool$holders <- if (order$hold) max(holders, length(shares)) else 0
  values
}

# What every worker is told.
new_order <- function(pool, work, count, again) {
  job <- pool$job
  # A frame would bring all its variables along, and a call from do.call() its arguments' values.
  call <- rlang::error_call(job$call)
  list(
    work = work, key = pool$key, hold = again && !is.null(pool$ids),
    ids = pool$ids[seq_len(count)], hosts = pool$hosts[seq_len(count)], free = pool$free,
    device = job$device, threads = job$given_threads, call = if (is.call(call)) call[1],
    version = getNamespaceVersion("cubreed"),
    options = sapply(paste0("cubreed.", c("instruction_set", "tile", "batch")), getOption,
      simplify = FALSE
    )
  )
}

# A future of `fun(argument)`, or the error that stopped it `at_launch`. Our random numbers are
# not R's, so future need not watch those.
start_future <- function(fun, argument) {
  rlang::local_options(future.globals.maxSize = Inf)
  tryCatch(error = function(error) replace(error, "at_launch", TRUE), {
    future <- future::future(quote(cubreed_fun(cubreed_argument)),
      envir = globalenv(), substitute = FALSE, lazy = TRUE, seed = NULL, packages = "cubreed",
      globals = list(cubreed_fun = fun, cubreed_argument = argument)
    )
    # Recent versions of future send the globals again with each request to collect garbage.
    future$gc <- FALSE
    future::run(future)
  })
}

# Each future's value, or the error that took its place. All are polled, so that every worker's
# progress shows. `receive(k, value)` may return a future to wait for instead.
await_futures <- function(futures, receive = function(...) NULL) {
  values <- vector("list", length(futures))
  pending <- seq_along(futures)
  pause <- 0.01
  # Each look at a batch job is a query of the scheduler, which all the cluster's users share.
  longest_pause <- if (has_batch_plan()) 15 else 1
  told <- FALSE
  while (length(pending) > 0) {
    for (k in pending) {
      values[k] <- list(poll_future(futures[[k]]))
      if (is.null(values[[k]])) next
      instead <- if (!inherits(values[[k]], "error")) receive(k, values[[k]])
      if (is.null(instead)) pending <- setdiff(pending, k) else futures[[k]] <- instead
    }
    if (length(pending) == 0) break
    if (pause >= 1) told <- told || tell_of_failure(values)
    Sys.sleep(pause <- min(1.1 * pause, longest_pause))
  }
  values
}

# NULL while it runs.
poll_future <- function(future) {
  if (inherits(future, "error")) {
    return(future)
  }
  tryCatch(if (future::resolved(future)) future::value(future), error = function(error) {
    release_unlogged(future, error)
    unless_scheduler_busy(error)
  })
}

# Runs `fun(argument)` on each of a cluster's first `count` workers.
visit_workers <- function(count, fun, argument, call) {
  values <- await_futures(lapply(seq_len(count), function(k) start_future(fun, argument)))
  for (failure in Filter(function(x) inherits(x, "error"), values)) {
    abort_cubreed("worker", c(
      "A worker of the {.pkg future} plan cannot be used.",
      i = "Each needs cubreed installed. {restart_advice}",
      i = "To stay in this process, set {.code options(cubreed.workers = 0)}."
    ), parent = failure, call = call)
  }
  values
}

# Signals what the worker would have, had it been this process.
open_reply <- function(reply, tasks, job) {
  if (inherits(reply, "error")) abort_worker(reply, tasks, job)
  for (condition in reply$conditions) relay(condition)
  if (!is.null(reply$error)) {
    if (inherits(reply$error, "cubreed_error")) reply$error$call <- rlang::error_call(job$call)
    stop(reply$error)
  }
  reply$value
}

relay <- function(condition) {
  if (!inherits(condition, "rlang_message")) {
    return(rlang::cnd_signal(condition))
  }
  # message() would not end its line.
  own <- setdiff(class(condition), c("rlang_message", "message", "condition"))
  rlang::inform(conditionMessage(condition), own)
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
