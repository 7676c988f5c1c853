# A context says how one call of a heavy function runs: on which device, with how many threads,
# whether it shows progress, where it saves its work, and which call its errors name. It cannot be
# changed. A later stage of the call takes a copy that says more, from derive_context():
#
#   settle_device()     decides `device = "auto"`, and sets `is_settled`
#   claim_checkpoint()  gives the `checkpoint` an `id`
#   choose_backend()    adds the `backend`
#   run_tasks()         adds the functions `report` and `save`

# A function that `distributes` its tasks sends them to the workers of any future plan. This process
# then needs no GPU, and each worker chooses its own threads unless there are `given_threads`.
new_context <- function(device, threads, progress = FALSE, checkpoint = NULL,
                        checkpoint_seconds = Inf, distributes = FALSE, call = caller_env()) {
  check_flag(progress, call = call)
  check_number(checkpoint_seconds, "zero or more", function(x) x >= 0, call = call)
  has_workers <- distributes && has_workers(call)
  if (has_workers) check_device_name(device, call) else check_device(device, call)
  derive_context(list(),
    device = device, is_settled = device != "auto", threads = resolve_threads(threads, call),
    given_threads = threads %||% getOption("cubreed.threads"), progress = progress,
    checkpoint = open_checkpoint(checkpoint, call), checkpoint_seconds = checkpoint_seconds,
    can_resume = !is.null(checkpoint), has_workers = has_workers, call = call
  )
}

derive_context <- function(context, ...) {
  derived <- list2env(list(...), list2env(as.list(context), parent = emptyenv()))
  lockEnvironment(derived, bindings = TRUE)
  derived
}

resolve_threads <- function(threads = NULL, call = caller_env()) {
  threads <- threads %||% getOption("cubreed.threads") %||% min(usable_cores(), 1024)
  check_count(threads, max = 1024, arg = "threads", call = call)
  as.integer(threads)
}

# Older versions of parallelly see the quota of one control group, and not of those around it.
usable_cores <- function() {
  min(parallelly::availableCores(), max(1, floor(group_cores() + 0.5)))
}

resolve_seed <- function(seed, call = caller_env()) {
  seed <- seed %||% sample.int(.Machine$integer.max, 1)
  check_count(seed, min = -.Machine$integer.max, arg = "seed", call = call)
  as.integer(seed)
}

# The Job of src/bindings.h, for one call of an engine on the context's back end. With a `label`, a
# long call shows a progress bar until `envir` ends.
engine_job <- function(context, label = NULL, total = 1, envir = parent.frame()) {
  list(
    backend = context$backend, threads = context$threads, tile = forced_tile(context$call),
    progress = progress_bar(if (context$progress) label, total, envir)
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
