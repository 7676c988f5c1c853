# A checkpoint is a folder. Its checkpoint.rds has the subject, which is all that the tasks depend
# on. Each task that has begun has a task-<number>.rds, or a task-<number>/chains-<range>.rds for
# each part of its chains, so no two workers write one file. Every file is a list of its `format`,
# the serialised `content`, and that content's `checksum`.

checksum <- function(bytes) {
  digest::digest(bytes, algo = "xxhash64", serialize = FALSE)
}

identify_genotypes <- function(genotypes) {
  if (!is.null(genotypes)) {
    list(checksum(genotypes$codes), dimnames(genotypes), genotypes$codes_per_allele)
  }
}

# The part of a subject that a fit's `training` settles.
training_subject <- function(training) {
  of_records <- function(records) {
    frame <- records$frame
    # The terms' environment is left out, and so are the rows, which only give the data's order.
    list(
      records[c("groups", "individual", "weight", "response", "class")], unname(as.list(frame))[-1],
      attributes(attr(frame, "terms"))[c("term.labels", "intercept")]
    )
  }
  list(
    genotypes = identify_genotypes(training$genotypes),
    # This hash needs no copy of the matrix.
    relationship = digest::digest(training$relationship, "spookyhash", serializeVersion = 2),
    records = lapply(training$records, of_records),
    priors = list(training$priors, training$directional)
  )
}

write_checkpoint_file <- function(path, content, call) {
  content <- serialize(content, NULL)
  stored <- new_stored("cubreed_checkpoint", list(checksum = checksum(content), content = content))
  write_together(path, length(content), call = call, list(
    function(draft) saveRDS(stored, draft, compress = FALSE)
  ))
}

read_checkpoint_file <- function(path, call) {
  check_file(path, "checkpoint", call)
  stored <- tryCatch(readRDS(path), error = identity, warning = identity)
  if (!inherits(stored, "cubreed_checkpoint") || !is.list(stored)) stored <- list()
  if (is_number(stored$format)) check_format(stored, path, call)
  if (!is_intact(stored)) abort_checkpoint(path, "is damaged, or is not a checkpoint", call)
  unserialize(stored$content)
}

is_intact <- function(stored) {
  identical(stored$format, format_of("cubreed_checkpoint")) && is.raw(stored$content) &&
    identical(checksum(stored$content), stored$checksum)
}

abort_checkpoint <- function(path, problem, call) {
  abort_cubreed("checkpoint", c(
    "{.file {path}} {problem}.",
    i = "To do its work afresh, delete it or give another {.arg checkpoint}."
  ), call = call)
}

subject_path <- function(checkpoint) {
  file.path(checkpoint$folder, "checkpoint.rds")
}

# The `folder`, with the `subject` that it has been used for, if any. Nothing is written yet.
open_checkpoint <- function(folder, call = caller_env()) {
  if (is.null(folder)) {
    return(NULL)
  }
  check_string(folder, "checkpoint", call)
  if (file.exists(folder) && !dir.exists(folder)) {
    abort_checkpoint(folder, "is a file, and a checkpoint is a folder", call)
  }
  checkpoint <- list(folder = folder)
  path <- subject_path(checkpoint)
  check_writable(if (dir.exists(folder)) path else folder, 0, call, "checkpoint")
  if (file.exists(path)) checkpoint$subject <- read_checkpoint_file(path, call)
  checkpoint
}

# Takes a new checkpoint for `subject`, or refuses one that has another. A subject has its `kind`,
# its numeric `settings`, and any parts that check_subject() names. The result has the `folder` as
# workers can find it, and the `id` that ties the tasks' files to it.
claim_checkpoint <- function(checkpoint, subject, job) {
  if (is.null(checkpoint)) {
    return(NULL)
  }
  if (is.null(checkpoint$subject)) {
    subject$device <- if (job$device == "cpu") "cpu" else "auto"
    dir.create(checkpoint$folder, showWarnings = FALSE)
    write_checkpoint_file(subject_path(checkpoint), subject, job$call)
  } else {
    check_subject(checkpoint$subject, subject, checkpoint$folder, job$call)
  }
  list(folder = normalizePath(checkpoint$folder), id = checksum_file(subject_path(checkpoint)))
}

checksum_file <- function(path) {
  if (file.exists(path)) digest::digest(path, algo = "xxhash64", file = TRUE)
}

check_subject <- function(saved, subject, folder, call) {
  if (saved$kind != subject$kind) abort_checkpoint(folder, paste("was made for", saved$kind), call)
  for (name in names(which(unlist(saved$settings) != unlist(subject$settings)))) {
    abort_checkpoint(folder, sprintf("was made with %s = %.0f", name, saved$settings[[name]]), call)
  }
  others <- c(
    genotypes = "other genotypes", relationship = "other relationships",
    records = "other records or another formula", priors = "other priors", folds = "other folds",
    lengths = "other numbers of iterations or chains",
    recipe = "another method, or other frequencies or weights"
  )
  for (part in names(others)) {
    if (!isTRUE(all.equal(saved[[part]], subject[[part]], tolerance = 1e-12, countEQ = FALSE))) {
      abort_checkpoint(folder, paste("was made for", others[[part]]), call)
    }
  }
}

# The job's device once "auto" is settled. A job goes on with the device that it began on.
settle_job_device <- function(job, seconds, library = NULL) {
  began_on <- if (job$device == "auto") job$checkpoint$subject$device
  began_on %||% settle_device(job$device, seconds, library)
}

# NULL on a worker that does not share the folder.
reachable_checkpoint <- function(checkpoint) {
  if (is.null(checkpoint)) {
    return(NULL)
  }
  if (identical(checksum_file(subject_path(checkpoint)), checkpoint$id)) checkpoint
}

task_stem <- function(checkpoint, task) {
  file.path(checkpoint$folder, sprintf("task-%d", task))
}

part_files <- function(stem) {
  list.files(stem, "^chains-[0-9]+-[0-9]+\\.rds$", full.names = TRUE)
}

# `part` is a range of chains. A whole task takes the place of any parts.
save_task <- function(checkpoint, task, content, call, part = NULL) {
  if (is.null(checkpoint)) {
    return(invisible())
  }
  stem <- task_stem(checkpoint, task)
  content$owner <- paste(checkpoint$id, task)
  if (is.null(part)) {
    write_checkpoint_file(paste0(stem, ".rds"), content, call)
    if (length(part_files(stem)) > 0) unlink(stem, recursive = TRUE, expand = FALSE)
  } else {
    dir.create(stem, showWarnings = FALSE)
    name <- sprintf("chains-%d-%d.rds", part[[1]], part[[2]])
    write_checkpoint_file(file.path(stem, name), content, call)
  }
}

# The content of each of a task's files, with that of the whole task first.
read_task <- function(checkpoint, task, call) {
  if (is.null(checkpoint)) {
    return(list())
  }
  stem <- task_stem(checkpoint, task)
  lapply(c(Filter(file.exists, paste0(stem, ".rds")), part_files(stem)), function(path) {
    content <- read_checkpoint_file(path, call)
    if (!identical(content$owner, paste(checkpoint$id, task))) {
      abort_checkpoint(path, "belongs to another task or another checkpoint", call)
    }
    content
  })
}

saved_runs <- function(checkpoint, task, settings, call) {
  runs <- lapply(read_task(checkpoint, task, call), `[[`, "run")
  planned <- max(0, vapply(runs, `[[`, 0, "iterations"))
  if (planned > max(settings$longest, settings$iterations)) {
    problem <- paste("is for longer chains, of", counted(planned, "iteration"))
    abort_checkpoint(checkpoint$folder, problem, call)
  }
  runs
}
