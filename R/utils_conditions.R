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

# For an object whose parts do not agree. `fault` is a sentence of plain text.
abort_damaged <- function(fault, what = "An object", call = caller_env()) {
  abort_cubreed("damaged", c(
    "{what} is damaged: its parts do not agree.",
    x = "{fault}",
    i = "Use it as cubreed made it, or make it again. To change its data, make it again from those."
  ), call = call)
}

# src/bind_input.cpp calls this, so the user's own call is the outermost one into the package.
abort_damaged_input <- function(name, fault) {
  is_own <- function(frame) identical(environment(sys.function(frame)), topenv())
  outermost <- Find(is_own, seq_len(sys.nframe()))
  abort_damaged(sprintf("In the engine's input, `%s` %s.", name, fault), call = sys.frame(outermost))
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
    `cubreed::DamagedError` = function(error) abort_damaged(conditionMessage(error), call = call),
    `std::bad_alloc` = function(error) {
      abort_cubreed("memory", c(
        "The host ran out of memory.",
        i = "Use fewer individuals, markers or chains."
      ), call = call)
    }
  )
}
