# Every condition has the class `cubreed_<type>` and the narrower `cubreed_<type>_<kind>`. The
# kinds are listed in ?cubreed. `message` is a cli message, evaluated in the caller's frame.

abort_cubreed <- function(kind, message, ..., call = caller_env(), envir = parent.frame()) {
  cli::cli_abort(message, ..., class = condition_class("error", kind), call = call, .envir = envir)
}

warn_cubreed <- function(kind, message, envir = parent.frame()) {
  cli::cli_warn(message, class = condition_class("warning", kind), .envir = envir)
}

inform_cubreed <- function(kind, message, ..., envir = parent.frame()) {
  cli::cli_inform(message, ..., class = condition_class("message", kind), .envir = envir)
}

condition_class <- function(type, kind) {
  c(paste("cubreed", type, kind, sep = "_"), paste("cubreed", type, sep = "_"))
}

# Raises the error for an object whose fields contradict each other. `fault` is a sentence of plain
# text, not a cli template.
abort_damaged <- function(fault, what = "An object", call = caller_env()) {
  abort_cubreed("damaged", c(
    "{what} is damaged: its parts do not agree.",
    x = "{fault}",
    i = "Use it as cubreed made it, or make it again. To change its data, make it again from those."
  ), call = call)
}

# src/bind_input.cpp calls this, and cannot say which function the user called. The error is
# therefore attributed to the outermost call into the package.
abort_damaged_input <- function(name, fault) {
  is_own <- function(frame) identical(environment(sys.function(frame)), topenv())
  outermost <- Find(is_own, seq_len(sys.nframe()))
  sentence <- sprintf("In the engine's input, `%s` %s.", name, fault)
  abort_damaged(sentence, call = sys.frame(outermost))
}

# Turns the engine's C++ exceptions into cubreed's errors. Rcpp gives each condition the name of its
# exception as a class.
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
