# Writes a set of files, so that none appears unless all are complete. Each of `writers` is a
# function that writes one file to the temporary path that it is given. Then `publish(draft, path)`
# gives each file its name in `paths`. `bytes` is their approximate total size.
write_together <- function(paths, bytes, writers, call = caller_env(), publish = file.rename) {
  check_writable(paths, bytes, call)
  drafts <- tempfile(rep("cubreed-", length(paths)), dirname(paths[[1]]), ".part")
  on.exit(unlink(drafts, expand = FALSE))
  fail <- function(problem) {
    abort_cubreed("file", c(
      "{.file {paths[[k]]}} could not be written.",
      x = "{conditionMessage(problem)}"
    ), call = call)
  }
  # R reports a failed close or rename as a warning. The error is raised only after the code has
  # finished, since leaving it at the warning would leak its connection.
  attempt <- function(code) {
    warned <- NULL
    note <- function(warning) {
      warned <<- warning
      invokeRestart("muffleWarning")
    }
    with_engine_errors(call = call, tryCatch(withCallingHandlers(code, simpleWarning = note),
      `cubreed::FileError` = fail, simpleError = function(error) fail(warned %||% error)
    ))
    if (!is.null(warned)) fail(warned)
  }
  for (k in seq_along(paths)) attempt(writers[[k]](enc2native(drafts[[k]])))
  for (k in seq_along(paths)) attempt(publish(drafts[[k]], paths[[k]]))
  invisible(paths)
}

# A `publish` for write_together() that never replaces an existing file. If several processes try at
# once, exactly one succeeds, since a file system refuses a hard link under a name that is taken.
publish_if_absent <- function(draft, path) {
  # FAT and some network drives have no hard links, so there an empty file claims the name first.
  if (!make_link(draft, path) && create_if_absent(path)) file.rename(draft, path)
  if (!file.exists(path)) stop("It could not be created.")
}

make_link <- function(from, to) {
  suppressWarnings(file.link(from, to))
}

create_if_absent <- function(path) {
  is.null(rlang::catch_cnd(suppressWarnings(close(file(path, "wx"))), "error"))
}

check_writable <- function(paths, bytes, call, arg = "path") {
  folder <- dirname(paths[[1]])
  problem <- if (!dir.exists(folder)) {
    "The folder {.file {folder}} does not exist."
  } else if (file.access(folder, 2) != 0) {
    "The folder {.file {folder}} cannot be written to: permission is denied."
  } else if (any(dir.exists(paths))) {
    "{.file {paths[dir.exists(paths)][[1]]}} is a folder."
  } else if (bytes > ps::ps_disk_usage(folder)$available) {
    "The files take {format_bytes(bytes)}, which is more than is free in {.file {folder}}."
  }
  if (!is.null(problem)) {
    abort_cubreed("file", c(problem, i = "Choose another {.arg {arg}}."), call = call)
  }
}

# Returns a writer for write_together() that ends lines in the same way on every system.
lines_writer <- function(lines, encoding = "UTF-8") {
  function(path) {
    connection <- file(path, "wb")
    on.exit(close(connection))
    text <- paste0(enc2utf8(lines), "\n", collapse = "")
    writeBin(iconv(text, "UTF-8", encoding, sub = "?", toRaw = TRUE)[[1]], connection)
  }
}
