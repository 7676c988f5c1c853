# Replaces one of a package's functions, in this process, until the calling test ends.
local_replacement <- function(name, replacement, envir = parent.frame(), package = "cubreed") {
  original <- utils::getFromNamespace(name, package)
  utils::assignInNamespace(name, replacement, package)
  withr::defer(utils::assignInNamespace(name, original, package), envir)
}

local_plan <- function(..., envir = parent.frame()) {
  future::plan(..., substitute = FALSE)
  withr::defer(future::plan("sequential"), envir)
}

# Workers on this machine, which become the plan until the calling test ends.
local_cluster <- function(size, envir = parent.frame()) {
  testthat::skip_if_not_installed("future")
  withr::local_options(parallelly.maxWorkers.localhost = c(Inf, Inf))
  cluster <- parallelly::makeClusterPSOCK(size, rscript_libs = .libPaths())
  # A worker ends when its connection closes, and this works for a dead one too.
  withr::defer(for (worker in cluster) close(worker$con), envir)
  local_plan(future::cluster, workers = cluster, envir = envir)
  cluster
}

on_one_machine <- function(code) {
  withr::with_options(list(cubreed.workers = 0), code)
}

# Has each of the `workers` evaluate `code` on entering one of the package's functions.
on_entering <- function(workers, name, code) {
  parallel::clusterCall(workers, eval, bquote({
    suppressMessages(trace(.(name), quote(.(code)), where = asNamespace("cubreed"), print = FALSE))
    NULL
  }))
}

stop_entering <- function(workers, name) {
  parallel::clusterCall(workers, eval, bquote(
    suppressMessages(untrace(.(name), where = asNamespace("cubreed")))
  ))
}

# Code for on_entering() that ends its process the `time`-th time that it runs.
dying <- function(time) {
  bquote({
    options(calls = getOption("calls", 0) + 1)
    if (getOption("calls") == .(time)) tools::pskill(Sys.getpid(), tools::SIGKILL)
  })
}

# The arguments that one of the package's functions gets in this process while `code` runs.
arguments_of <- function(name, code) {
  original <- utils::getFromNamespace(name, "cubreed")
  seen <- list()
  local_replacement(name, function(...) {
    seen[[length(seen) + 1]] <<- list(...)
    original(...)
  })
  force(code)
  seen
}

file_bytes <- function(paths) {
  lapply(unname(paths), function(path) readBin(path, "raw", file.size(path)))
}
