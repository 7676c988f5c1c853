# Every condition has the class `cubreed_<type>` and the narrower `cubreed_<type>_<kind>`. The
# kinds are listed in ?cubreed. `message` is a cli message, evaluated in the caller's frame.

abort_cubreed <- function(kind, message, ..., call = caller_env(), envir = parent.frame()) {
  cli::cli_abort(message, ..., class = condition_class("error", kind), call = call, .envir = envir)
}

warn_cubreed <- function(kind, message, envir = parent.frame()) {
  cli::cli_warn(message, class = condition_class("warning", kind), .envir = envir)
}

inform_cubreed <- function(kind, message, envir = parent.frame()) {
  cli::cli_inform(message, class = condition_class("message", kind), .envir = envir)
}

condition_class <- function(type, kind) {
  c(paste("cubreed", type, kind, sep = "_"), paste("cubreed", type, sep = "_"))
}

# Rcpp names a condition after the C++ exception that caused it.
with_engine_errors <- function(code, call = caller_env()) {
  rethrow <- function(kind, remedy = NULL) {
    function(error) {
      abort_cubreed(kind, c("{conditionMessage(error)}", i = remedy), call = call)
    }
  }
  tryCatch(
    code,
    `cubreed::FileError` = rethrow("file"),
    `cubreed::DeviceError` = rethrow("device"),
    `cubreed::MemoryError` = rethrow("memory", "Make the problem smaller, or use the CPU."),
    `cubreed::NumericalError` = rethrow("numerical", "Check the weights and any priors' scale."),
    `std::bad_alloc` = function(error) {
      abort_cubreed("memory", c(
        "The host ran out of memory.",
        i = "Use fewer individuals, markers or chains."
      ), call = call)
    }
  )
}
