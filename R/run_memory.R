# Refuses work that there is no room for, before anything is allocated.

# The bytes that this process can still take, by what sets them: the `machine`, the control `group`,
# and on a worker its `seat`, which allows it a share of what its host had free when the job began.
memory_bounds <- function() {
  most <- process$seat$most_resident
  c(
    machine = ps::ps_system_memory()$avail, group = group_free_memory(),
    seat = if (!is.null(most)) max(0, most - resident_bytes())
  )
}

free_memory <- function() {
  min(memory_bounds())
}

resident_bytes <- function() {
  ps::ps_memory_info(ps::ps_handle())[["rss"]]
}

check_host_memory <- function(need, remedy, call = caller_env()) {
  # Asking the system takes milliseconds, which a megabyte is not worth.
  if (need <= 1e6 || need <= free_memory()) {
    return(invisible())
  }
  gc() # What R has finished with counts as used until it is collected.
  bounds <- memory_bounds()
  if (need > min(bounds)) {
    cause <- switch(names(which.min(bounds)),
      group = "This job or container has a memory limit. Raise it, as with Slurm's {.code --mem}
               or Docker's {.code --memory}.",
      seat = "{process$seat$on_host} workers share this host's memory. Use fewer, with
              {.code options(cubreed.workers)}."
    )
    abort_memory(need, min(bounds), "host", c(remedy, cause), call)
  }
}

abort_memory <- function(need, free, where, remedy, call) {
  abort_cubreed("memory", c(
    "This needs about {format_bytes(need)} of {where} memory, and {format_bytes(free)} is free.",
    rlang::set_names(remedy, "i")
  ), call = call)
}
