# Sends assignments of tasks (R/run_tasks.R) to the workers of the user's future plan, and collects
# their replies. R/run_worker_orders.R has the workers' side.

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

# A pool is the `size` workers that a job can use, up to `most`. Those of a cluster last from one
# round to the next, and are asked for their `ids`, `hosts`, `free` memory and whether any
# `has_gpu`; the first `holders` of them still have the inputs. Other workers are new each time: a
# scheduler gives each its own cores, memory and GPUs, and the rest run on this host.
open_pool <- function(context, inputs, most) {
  pool <- rlang::env(emptyenv(),
    context = context, inputs = inputs, size = 1, holders = 0, has_gpu = TRUE
  )
  if (!context$has_workers) {
    return(pool)
  }
  pool$size <- min(future::nbrOfWorkers(), most_workers(context$call), most)
  pool$key <- basename(tempfile(worker_id()))
  plan <- future::plan()
  if (inherits(plan, "cluster")) {
    found <- visit_workers(pool$size, describe_worker, context$device, context$call)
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
  if (pool$holders > 0) visit_workers(pool$holders, hold_inputs, NULL, pool$context$call)
  pool$holders <- 0
}

# The results of each assignment. What a worker could not save itself goes to `save(task, content)`
# as soon as its reply arrives, even if another worker fails.
send_assignments <- function(pool, assignments, work, label, save, again) {
  context <- pool$context
  # future.batchtools draws from R's generator, which would change the user's next `seed = NULL`.
  state <- globalenv()$.Random.seed
  if (!is.null(state)) on.exit(rlang::env_poke(globalenv(), ".Random.seed", state), add = TRUE)
  order <- new_order(pool, work, length(assignments), again)
  if (context$progress && requireNamespace("progressr", quietly = TRUE)) {
    order$progressor <- progressr::progressor(100 * length(assignments),
      message = label, auto_finish = FALSE
    )
  }
  send <- function(k, is_held = k <= holders) {
    own <- list(number = k, tasks = assignments[[k]], inputs = if (!is_held) pool$inputs)
    start_future(serve_order, c(order, own))
  }
  receive <- function(k, reply) {
    for (one in reply$unsaved) save(one$task, one$content)
    if (isTRUE(reply$lacks_inputs)) send(k, is_held = FALSE)
  }
  holders <- pool$holders
  pool$holders <- 0 # After a failure or an interrupt, the workers are left alone.
  replies <- await_futures(lapply(seq_along(assignments), send), receive)
  results <- Map(open_reply, replies, assignments, MoreArgs = list(context = context))
  pool$holders <- if (order$hold) max(holders, length(assignments)) else 0
  results
}

# An order is the message to a worker. This is what the orders of one round have in common.
new_order <- function(pool, work, count, again) {
  context <- pool$context
  # A frame would bring all its variables along, and a call from do.call() its arguments' values.
  call <- rlang::error_call(context$call)
  list(
    work = work, key = pool$key, hold = again && !is.null(pool$ids),
    ids = pool$ids[seq_len(count)], hosts = pool$hosts[seq_len(count)], free = pool$free,
    device = context$device, threads = context$given_threads, call = if (is.call(call)) call[1],
    checkpoint = context$checkpoint, checkpoint_seconds = context$checkpoint_seconds,
    version = getNamespaceVersion("cubreed"),
    options = sapply(worker_options, getOption, simplify = FALSE)
  )
}

# The options that change how a task is done, and so must reach the workers.
worker_options <- paste0("cubreed.", c(
  "instruction_set", "tile", "batch", "solver", "approximation", "exact_diagonal",
  "most_iterations", "most_solves", "skipped_samples"
))

# A future of `fun(argument)`, or the error that stopped it `at_launch`. Our random numbers are
# not R's, so future need not watch those.
start_future <- function(fun, argument) {
  rlang::local_options(future.globals.maxSize = Inf)
  # Recent versions of future.batchtools give the scheduler's reason only as a warning.
  reasons <- character()
  note <- function(warning) reasons <<- c(reasons, conditionMessage(warning))
  failed <- function(error) {
    error$message <- paste(c(reasons, error$message), collapse = "\n")
    replace(error, "at_launch", TRUE)
  }
  tryCatch(error = failed, withCallingHandlers(warning = note, {
    future <- future::future(quote(cubreed_fun(cubreed_argument)),
      envir = globalenv(), substitute = FALSE, lazy = TRUE, seed = NULL, packages = "cubreed",
      globals = list(cubreed_fun = fun, cubreed_argument = argument)
    )
    # Recent versions of future send the globals again with each request to collect garbage.
    future$gc <- FALSE
    future::run(future)
  }))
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

# The future's value or error, or NULL while it is still running.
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

# A reply's results, once the worker's messages, warnings and any error have been signalled here.
open_reply <- function(reply, tasks, context) {
  if (inherits(reply, "error")) abort_worker(reply, vapply(tasks, `[[`, "", "name"), context)
  for (condition in reply$conditions) relay(condition)
  if (!is.null(reply$error)) {
    is_ours <- inherits(reply$error, "cubreed_error")
    if (is_ours) reply$error$call <- rlang::error_call(context$call)
    stop(reply$error)
  }
  reply$results
}

relay <- function(condition) {
  if (!inherits(condition, "rlang_message")) {
    return(rlang::cnd_signal(condition))
  }
  # message() would not end its line.
  own <- setdiff(class(condition), c("rlang_message", "message", "condition"))
  rlang::inform(conditionMessage(condition), own)
}
