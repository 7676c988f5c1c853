# Makes a .grm.bin from genotypes. A strip is some whole rows of the lower triangle, after its
# `first` and up to its `last`. Each is a task (R/run_tasks.R), and has a file of its own until all
# are joined, since writes to one file from several machines are not safe.

# The number of rows in a strip, which is a multiple of every back end's tiles.
strip_width <- 4096

# Each of the `strips` has a `path` to write to, and `finished(k)` is called as each is complete.
stream_strips <- function(genotypes, recipe, strips, finished, context) {
  context <- choose_backend(context, strips_workload(genotypes, recipe), "Free some memory.")
  job <- replace(engine_job(context), "progress", list(context$report))
  cpp_stream_grm(genotypes, recipe, strips, finished, job)
}

strips_workload <- function(genotypes, recipe) {
  relationship_workload(
    genotypes, genotypes, recipe$name, recipe$weight, isTRUE(recipe$pairwise), copies = 0
  )
}

# A writer, for write_together(), that makes the matrix as one strip in this process.
whole_matrix_writer <- function(genotypes, recipe, context) {
  function(path) {
    report <- progress_bar(if (context$progress) "Relating")
    context <- derive_context(context, report = report)
    whole <- list(first = 0, last = nrow(genotypes), path = path)
    stream_strips(genotypes, recipe, list(whole), function(k) NULL, context)
  }
}

strips_subject <- function(genotypes, recipe, call) {
  list(
    kind = "a relationship matrix", genotypes = identify_genotypes(genotypes), recipe = recipe,
    settings = list(cubreed.tile = forced_tile(call))
  )
}

# The paths of all the strips, in the checkpoint. Those that it lacks are made.
make_strips <- function(genotypes, recipe, context) {
  width <- if (forced_tile(context$call) > 0) forced_tile(context$call) else strip_width
  # Pairwise tiles have half the side, rounded up to a multiple of 16, and must fit a strip too.
  if (isTRUE(recipe$pairwise) && width %% 32 != 0) width <- width * ceiling(width / 32)
  first <- seq(0, nrow(genotypes) - 1, width)
  last <- pmin(first + width, nrow(genotypes))
  paths <- file.path(context$checkpoint$folder, sprintf("strip-%d.bin", seq_along(first)))
  bytes <- triangle_bytes(last) - triangle_bytes(first)
  tasks <- new_tasks(paste("rows", big_number(first + 1), "to", big_number(last)),
    first = first, last = last, path = paths, cost = bytes
  )
  tasks <- resume_tasks(tasks, resume_strip, context)
  open <- vapply(tasks, is_unfinished, TRUE)
  if (any(open)) check_writable(paths[open], sum(bytes[open]), context$call, "checkpoint")
  inputs <- list(genotypes = genotypes, recipe = recipe)
  unlist(run_tasks(tasks, write_strip_assignment, inputs, context, "Relating"))
}

# A strip is finished once both its file and that file's checksum have been saved.
resume_strip <- function(task, saved, context) {
  if (length(saved) == 0 || !file.exists(task$path)) {
    return(task)
  }
  if (!identical(checksum_file(task$path), saved[[1]]$checksum)) {
    abort_checkpoint(task$path, "is damaged", context$call)
  }
  c(task, result = task$path)
}

write_strip_assignment <- function(tasks, inputs, context) {
  paths <- vapply(tasks, `[[`, "", "path")
  folder <- dirname(paths[[1]])
  if (is.null(context$checkpoint)) {
    abort_cubreed("file", c(
      "A worker on {Sys.info()[['nodename']]} cannot see {.file {folder}}.",
      i = "Give a {.arg path}, or a {.arg checkpoint}, on a file system that the workers share.",
      i = "Or stay in this process, with {.code options(cubreed.workers = 0)}."
    ), call = context$call)
  }
  drafts <- tempfile(paste0(basename(paths), "-"), folder, ".part")
  on.exit(unlink(drafts, expand = FALSE))
  strips <- Map(function(task, draft) replace(task, "path", draft), tasks, enc2native(drafts))
  finished <- function(k) {
    sum <- checksum_file(drafts[[k]])
    write_together(paths[[k]], 0, call = context$call, list(
      function(path) file.rename(drafts[[k]], path)
    ))
    context$save(tasks[[k]], list(checksum = sum))
  }
  with_engine_errors(call = context$call, {
    stream_strips(inputs$genotypes, inputs$recipe, strips, finished, context)
  })
  as.list(paths)
}

# A writer that joins the `strips`. Unless they are to be kept, each goes once it has been copied.
strips_writer <- function(strips, size, keep) {
  function(path) {
    for (strip in strips) {
      file.append(path, strip)
      if (!keep) unlink(strip, expand = FALSE)
    }
    if (!identical(file.size(path), triangle_bytes(size))) stop("Some of its rows are missing.")
  }
}

# The strips are as large as the matrix, so they go once it is written. Other files in the folder
# are the user's, and stay.
remove_strips <- function(checkpoint) {
  ours <- "^(checkpoint\\.rds|task-[0-9]+\\.rds|strip-[0-9]+\\.bin(-.*\\.part)?)$"
  unlink(list.files(checkpoint$folder, ours, full.names = TRUE), expand = FALSE)
}

# Calls `write(cells)` with a writer of the .grm.bin, which is the first of `paths`. Workers always
# need a checkpoint to put their strips in, so a temporary one stands in if the user gave none.
with_grm_writer <- function(genotypes, recipe, paths, context, write) {
  call <- context$call
  context <- settle_device(context, list(strips_workload(genotypes, recipe)))
  if (!context$has_workers && !context$can_resume) {
    return(write(whole_matrix_writer(genotypes, recipe, context)))
  }
  check_writable(paths, 2 * triangle_bytes(nrow(genotypes)), call)
  if (!context$can_resume) {
    folder <- tempfile("cubreed-", dirname(paths[[1]]), ".part")
    on.exit(unlink(folder, recursive = TRUE, expand = FALSE))
    context <- derive_context(context, checkpoint = list(folder = folder))
  }
  context <- claim_checkpoint(context, strips_subject(genotypes, recipe, call))
  # Another run of this job takes the strips away when it finishes.
  withCallingHandlers(cubreed_error_file = function(error) check_claim(context$checkpoint, call), {
    strips <- make_strips(genotypes, recipe, context)
    write(strips_writer(strips, nrow(genotypes), keep = context$can_resume))
  })
  remove_strips(context$checkpoint)
  invisible(paths)
}
