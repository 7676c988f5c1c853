# Makes a .grm.bin from genotypes. A strip is some whole rows of the lower triangle, after its
# `first` and up to its `last`. Each is a task (R/run_workers.R), and has a file of its own until all
# are joined, since writes to one file from several machines are not safe.

# Every back end's tiles divide it.
strip_width <- 4096

# `strips` each have a `path`, and `finished(k)` is called as each is complete.
stream_strips <- function(genotypes, recipe, strips, finished, job) {
  backend <- choose_backend(job$device, tile_need(1e8, "Free some memory."), job$call)
  settings <- engine_job(backend, job$threads, call = job$call)
  settings$progress <- job$report
  cpp_stream_grm(genotypes, recipe, strips, finished, settings)
}

# A writer, for write_together(), that makes the matrix as one strip in this process.
whole_matrix_writer <- function(genotypes, recipe, job) {
  function(path) {
    job$report <- progress_bar(if (job$progress) "Relating")
    whole <- list(first = 0, last = nrow(genotypes), path = path)
    stream_strips(genotypes, recipe, list(whole), function(k) NULL, job)
  }
}

strips_subject <- function(genotypes, recipe, call) {
  list(
    kind = "a relationship matrix", genotypes = identify_genotypes(genotypes), recipe = recipe,
    settings = list(cubreed.tile = forced_tile(call))
  )
}

# The paths of all the strips, in the job's checkpoint. Those that it lacks are made.
make_strips <- function(genotypes, recipe, job) {
  width <- if (forced_tile(job$call) > 0) forced_tile(job$call) else strip_width
  # Pairwise tiles have half the side, rounded up to a multiple of 16, and must fit a strip too.
  if (isTRUE(recipe$pairwise) && width %% 32 != 0) width <- width * ceiling(width / 32)
  first <- seq(0, nrow(genotypes) - 1, width)
  last <- pmin(first + width, nrow(genotypes))
  paths <- file.path(job$checkpoint$folder, sprintf("strip-%d.bin", seq_along(first)))
  open <- Filter(function(k) !has_strip(job$checkpoint, k, paths[[k]], job$call), seq_along(paths))
  if (length(open) == 0) {
    return(paths)
  }
  bytes <- triangle_bytes(last[open]) - triangle_bytes(first[open])
  check_writable(paths[open], sum(bytes), job$call, "checkpoint")
  shared <- list(genotypes = genotypes, recipe = recipe, checkpoint = job$checkpoint)
  pool <- open_pool(job, shared, length(open))
  shares <- lapply(deal_tasks(bytes, pool$size), function(own) {
    own <- open[own]
    list(
      names = paste("rows", big_number(first[own] + 1), "to", big_number(last[own])),
      tasks = own, first = first[own], last = last[own], paths = paths[own]
    )
  })
  work_shares(pool, write_share_of_strips, shares, "Relating")
  paths
}

has_strip <- function(checkpoint, task, path, call) {
  saved <- read_task(checkpoint, task, call)
  if (length(saved) == 0 || !file.exists(path)) {
    return(FALSE)
  }
  if (!identical(checksum_file(path), saved[[1]]$checksum)) {
    abort_checkpoint(path, "is damaged", call)
  }
  TRUE
}

write_share_of_strips <- function(share, shared, job) {
  checkpoint <- shared$checkpoint
  if (is.null(reachable_checkpoint(checkpoint))) {
    abort_cubreed("file", c(
      "A worker on {Sys.info()[['nodename']]} cannot see {.file {checkpoint$folder}}.",
      i = "Give a {.arg path}, or a {.arg checkpoint}, on a file system that the workers share.",
      i = "Or stay in this process, with {.code options(cubreed.workers = 0)}."
    ), call = job$call)
  }
  drafts <- tempfile(paste0(basename(share$paths), "-"), checkpoint$folder, ".part")
  on.exit(unlink(drafts, expand = FALSE))
  strips <- Map(list, first = share$first, last = share$last, path = enc2native(drafts))
  finished <- function(k) {
    sum <- checksum_file(drafts[[k]])
    write_together(share$paths[[k]], 0, call = job$call, list(
      function(path) file.rename(drafts[[k]], path)
    ))
    save_task(checkpoint, share$tasks[[k]], list(checksum = sum), job$call)
  }
  with_engine_errors(call = job$call, {
    stream_strips(shared$genotypes, shared$recipe, strips, finished, job)
  })
  list()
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

# They are as large as the matrix. Whatever else the folder holds is not ours.
remove_strips <- function(checkpoint) {
  ours <- "^(checkpoint\\.rds|task-[0-9]+\\.rds|strip-[0-9]+\\.bin(-.*\\.part)?)$"
  unlink(list.files(checkpoint$folder, ours, full.names = TRUE), expand = FALSE)
}

# Calls `write(cells)` with a writer of the .grm.bin, which is the first of `paths`.
with_grm_writer <- function(genotypes, recipe, paths, job, write) {
  if (job$is_local && is.null(job$checkpoint)) {
    return(write(whole_matrix_writer(genotypes, recipe, job)))
  }
  check_writable(paths, 2 * triangle_bytes(nrow(genotypes)), job$call)
  keep <- !is.null(job$checkpoint)
  if (!keep) {
    job$checkpoint <- list(folder = tempfile("cubreed-", dirname(paths[[1]]), ".part"))
    on.exit(unlink(job$checkpoint$folder, recursive = TRUE, expand = FALSE))
  }
  subject <- strips_subject(genotypes, recipe, job$call)
  job$checkpoint <- claim_checkpoint(job$checkpoint, subject, job)
  # Another run of this job takes the strips away when it finishes.
  withCallingHandlers(cubreed_error_file = function(error) check_claim(job$checkpoint, job$call), {
    strips <- make_strips(genotypes, recipe, job)
    write(strips_writer(strips, nrow(genotypes), keep))
  })
  remove_strips(job$checkpoint)
  invisible(paths)
}
