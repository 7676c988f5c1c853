# What the benchmarks share. They run from the repository's root, on Linux.

has_gpu <- cubreed::cuda_info()$available
cores <- unname(parallelly::availableCores())

# A line of /proc/self/status, such as the peak (VmHWM) or the present (VmRSS) memory.
memory_gb <- function(field) {
  line <- grep(field, readLines("/proc/self/status"), value = TRUE)
  as.numeric(gsub("\\D", "", line)) * 1024 / 1e9
}

# The list that `measure(...)` returns, as a row, with the peak memory of the process that ran it.
in_fresh_process <- function(measure, ...) {
  # Unlike parallel's own, this finds a free port, so that a forked process can call it too.
  worker <- parallelly::makeClusterPSOCK(1)
  on.exit(parallel::stopCluster(worker))
  parallel::clusterExport(worker, ls(globalenv()))
  row <- parallel::clusterCall(worker, measure, ...)[[1]]
  data.frame(row, peak_gb = parallel::clusterCall(worker, memory_gb, "VmHWM")[[1]])
}

report <- function(rows) {
  cpu <- sub(".*: ", "", grep("^model name", readLines("/proc/cpuinfo"), value = TRUE)[1])
  cat(cpu, "with", cores, "cores;", c(cubreed::cuda_info()$devices$name, "no GPU")[[1]], "\n")
  cat(R.version.string, "with", sessionInfo()$BLAS, "\n")
  options(width = 160)
  print(rows, digits = 3, row.names = FALSE)
}
