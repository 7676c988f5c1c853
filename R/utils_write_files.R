# Has each of `writers` write its file of `paths` under a temporary name, and gives the files their
# own names only when all are complete. `bytes` is about their size. `publish(draft, path)` names
# each file.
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
  # R reports a failed close or rename as a warning. Leaving at once would keep the connection.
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

# A `publish` that leaves alone any file at `path`. Of several processes that try at once, exactly
# one succeeds, since the file system, or its server, refuses a link under a name that is taken.
publish_if_absent <- function(draft, path) {
  # FAT and some network drives have no links. There the name is first taken by an empty file.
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

# A writer of text, with the same line endings on every system.
lines_writer <- function(lines, encoding = "UTF-8") {
  function(path) {
    connection <- file(path, "wb")
    on.exit(close(connection))
    text <- paste0(enc2utf8(lines), "\n", collapse = "")
    writeBin(iconv(text, "UTF-8", encoding, sub = "?", toRaw = TRUE)[[1]], connection)
  }
}
