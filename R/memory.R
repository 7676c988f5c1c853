# Refuses work that there is no room for, before anything is allocated.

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
