# Defines the variables that `code` assigns, but runs it only when a test first uses one of them. So
# a skipped test costs nothing, and a failure in `code` has the name of a test.
on_first_use <- function(code, envir = parent.frame()) {
  code <- substitute(code)
  switches <- paste0("cubreed.", c("threads", "instruction_set", "tile", "batch"))
  settings <- list(
    options = do.call(options, as.list(c(switches, "contrasts"))),
    locale = Sys.getlocale("LC_CTYPE"), folder = getwd()
  )
  values <- NULL
  lapply(assigned_names(code), function(name) {
    makeActiveBinding(name, env = envir, function() {
      if (is.null(values)) values <<- evaluate_apart(code, envir, settings)
      values[[name]]
    })
  })
  invisible()
}

assigned_names <- function(block) {
  assignments <- Filter(function(line) rlang::is_call(line, "<-"), as.list(block))
  unique(vapply(Filter(is.name, lapply(assignments, `[[`, 2)), as.character, ""))
}

# The variables that `code` makes. They must be the same whichever test asks first, so `code` runs
# with the file's `settings` and not that test's, and the test sees none of its messages.
evaluate_apart <- function(code, envir, settings) {
  withr::local_options(c(settings$options, cubreed.workers = 0))
  withr::local_locale(LC_CTYPE = settings$locale)
  withr::local_dir(settings$folder)
  withr::local_preserve_seed()
  values <- new.env(parent = envir)
  withCallingHandlers(
    suppressMessages(eval(code, values)),
    warning = function(warning) stop("The shared data warned: ", conditionMessage(warning))
  )
  values
}
