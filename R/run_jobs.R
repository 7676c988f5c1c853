# A job is one call of a heavy function: where it runs, with what, and how it reports.

# What a heavy function's options say about where it runs. Workers choose their own threads, unless
# there are `given_threads`. Chains are saved every so many `seconds`.
new_job <- function(device, threads, progress, checkpoint = NULL, checkpoint_seconds = Inf,
                    call = caller_env()) {
  check_flag(progress, call = call)
  check_number(checkpoint_seconds, "zero or more", function(x) x >= 0, call = call)
  is_local <- !has_workers(call)
  if (is_local) check_device(device, call) else check_device_name(device, call)
  list(
    device = device, threads = resolve_threads(threads, call),
    given_threads = threads %||% getOption("cubreed.threads"), progress = progress,
    checkpoint = open_checkpoint(checkpoint, call), resumes = !is.null(checkpoint),
    seconds = checkpoint_seconds, is_local = is_local, call = call
  )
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

# For the Job of src/bindings.h. With a `label`, a long job shows a progress bar until `envir` ends.
engine_job <- function(backend, threads, label = NULL, total = 1, envir = parent.frame(),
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
