# A checkpoint is the folder in which a job, which is one call of a heavy function, saves its tasks.
# Its checkpoint.rds has the subject, which is all the data and settings that the tasks depend on.
# Each task that has begun has a task-<number>.rds, or a task-<number>/chains-<range>.rds for
# each group of its chains, so no two workers write one file. Every file is a list of its `format`,
# the serialised `content`, and that content's `checksum`.
#
# The job that creates checkpoint.rds has claimed the folder, for itself and any job with the same
# subject. There is no lock for a killed job to leave behind. Instead two runs of one job can work
# side by side: a file appears whole or not at all, and either run's is a state of the same task.

checksum <- function(bytes) {
  digest::digest(bytes, algo = "xxhash64", serialize = FALSE)
}

identify_genotypes <- function(genotypes) {
  if (!is.null(genotypes)) {
    list(checksum(genotypes$codes), dimnames(genotypes), genotypes$codes_per_allele)
  }
}

# The fields of a subject that come from a fit's `training` data.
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
    relationship = hash_of(training$relationship),
    records = lapply(training$records, of_records),
    priors = list(training$priors, training$directional), sweep = training[["sweep"]],
    pedigree = if (!is.null(training[["pedigree"]])) {
      c(
        list(hash_of(as.list(training$pedigree)), training[c("polygenic", "align")]),
        # An estimate's last digits may differ between devices.
        lapply(training$ancestry$metafounders["gamma"], round, 6)
      )
    },
    variances = if (length(training[["variances"]]) > 0) training$variances,
    model = model_subject(training)
  )
}

# What a mixed model has beyond (1 | genetic(id)) and random intercepts, or NULL if nothing.
model_subject <- function(training) {
  of_term <- function(term) term[c("form", "rank", "design", "group", "keys")]
  extras <- lapply(training$records, function(records) {
    terms <- Filter(Negate(is_plain_term), records[["random"]])
    is_usual <- length(terms) == 1 && is_additive_term(terms[[1]]) &&
      identical(terms[[1]]$left, 1) &&
      identical(unlist(terms[[1]]$keys, use.names = FALSE), records$individual)
    Filter(length, list(
      terms = if (!is.null(records[["random"]]) && !is_usual) {
        list(lapply(terms, of_term), records$subjects)
      },
      markers = records[["markers"]], residual_group = records[["residual_group"]]
    ))
  })
  rows <- unlist(lapply(unname(training$records), `[[`, "row"))
  subject <- Filter(length, list(
    traits = Filter(length, extras), marker_weights = training[["marker_weights"]],
    marker_sets = training[["marker_sets"]], matrices = lapply(training[["matrices"]], hash_of),
    iterations = setdiff(training[["iterations"]], blup_defaults$iterations),
    shared_rows = if (isTRUE(training[["correlated"]])) match(rows, rows)
  ))
  if (length(subject) > 0) subject
}

# This needs no copy of a large matrix.
hash_of <- function(x) {
  digest::digest(x, "spookyhash", serializeVersion = 2)
}

write_checkpoint_file <- function(path, content, call, publish = file.rename) {
  content <- serialize(content, NULL)
  stored <- new_stored("cubreed_checkpoint", list(checksum = checksum(content), content = content))
  write_together(path, length(content), call = call, publish = publish, list(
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
  path <- subject_path(list(folder = folder))
  # The check is not of `folder` itself, which another job may make at any moment.
  probe <- if (dir.exists(folder)) path else tempfile(tmpdir = dirname(folder))
  check_writable(probe, 0, call, "checkpoint")
  list(folder = folder, subject = if (file.exists(path)) read_claim(path, call)$subject)
}

# The `subject`, and the `id` that ties the tasks' files to it.
read_claim <- function(path, call) {
  # Where there are no links, the file is empty for a moment: see publish_if_absent().
  for (attempt in 1:20) if (isTRUE(file.size(path) == 0)) Sys.sleep(0.05)
  list(id = checksum_file(path), subject = read_checkpoint_file(path, call))
}

# Takes a new checkpoint for `subject`, or refuses one that has another. A subject has its `kind`,
# its numeric `settings`, and any fields that subject_difference() names. The checkpoint of the
# context that comes back has the `folder` as workers can find it, and the claim's `id`.
claim_checkpoint <- function(context, subject) {
  checkpoint <- context$checkpoint
  if (is.null(checkpoint)) {
    return(context)
  }
  call <- context$call
  folder <- checkpoint$folder
  path <- subject_path(checkpoint)
  if (!file.exists(path)) {
    subject$device <- if (context$device == "cpu") "cpu" else "auto"
    dir.create(folder, showWarnings = FALSE)
    write_checkpoint_file(path, subject, call, publish_if_absent)
  }
  claim <- read_claim(path, call)
  difference <- subject_difference(claim$subject, subject)
  if (!is.null(difference) && is.null(checkpoint$subject)) {
    abort_cubreed("checkpoint", c(
      "Another job claimed {.file {folder}} while this one was starting.",
      x = "It was made {difference}.",
      i = "Give each job a {.arg checkpoint} of its own."
    ), call = call)
  }
  if (!is.null(difference)) abort_checkpoint(folder, paste("was made", difference), call)
  derive_context(context, checkpoint = list(folder = normalizePath(folder), id = claim$id))
}

# A job must not write into a folder that has since been emptied, and perhaps claimed by another.
check_claim <- function(checkpoint, call) {
  if (is.null(reachable_checkpoint(checkpoint))) {
    abort_cubreed("checkpoint", c(
      "The checkpoint in {.file {checkpoint$folder}} was removed while this job was running.",
      i = "Someone deleted it, or another run of the same {.fn write_grm} finished first.",
      i = "Give each job a {.arg checkpoint} of its own."
    ), call = call)
  }
}

checksum_file <- function(path) {
  if (file.exists(path)) digest::digest(path, algo = "xxhash64", file = TRUE)
}

# The words that follow "was made", or NULL if the subjects are the same.
subject_difference <- function(saved, subject) {
  if (saved$kind != subject$kind) {
    return(paste("for", saved$kind))
  }
  for (name in names(which(unlist(saved$settings) != unlist(subject$settings)))) {
    return(sprintf("with %s = %.0f", name, saved$settings[[name]]))
  }
  others <- c(
    genotypes = "other genotypes", relationship = "other relationships",
    pedigree = "another pedigree", variances = "other variances", model = "another model",
    records = "other records or another formula", priors = "other priors", folds = "other folds",
    sweep = "another sweep", lengths = "other numbers of iterations or chains",
    options = "other values of reliability, solver, tolerance or start",
    recipe = "another method, or other frequencies or weights"
  )
  for (field in names(others)) {
    if (!isTRUE(all.equal(saved[[field]], subject[[field]], tolerance = 1e-12, countEQ = FALSE))) {
      return(paste("for", others[[field]]))
    }
  }
}

# The checkpoint, or NULL if this process does not find it at its path, as on a worker that has
# another file system.
reachable_checkpoint <- function(checkpoint) {
  if (is.null(checkpoint)) {
    return(NULL)
  }
  if (identical(checksum_file(subject_path(checkpoint)), checkpoint$id)) checkpoint
}

task_stem <- function(checkpoint, task) {
  file.path(checkpoint$folder, sprintf("task-%d", task))
}

chain_group_files <- function(stem) {
  list.files(stem, "^chains-[0-9]+-[0-9]+\\.rds$", full.names = TRUE)
}

# With a `chain_range`, the content is of those chains alone. A whole task's file takes the place of
# any such files. Their folder stays, since another run of the job may be writing in it.
save_task <- function(checkpoint, task, content, call, chain_range = NULL) {
  if (is.null(checkpoint)) {
    return(invisible())
  }
  check_claim(checkpoint, call)
  stem <- task_stem(checkpoint, task)
  content$owner <- paste(checkpoint$id, task)
  if (is.null(chain_range)) {
    write_checkpoint_file(paste0(stem, ".rds"), content, call)
    unlink(chain_group_files(stem), expand = FALSE)
  } else {
    dir.create(stem, showWarnings = FALSE)
    name <- sprintf("chains-%d-%d.rds", chain_range[[1]], chain_range[[2]])
    write_checkpoint_file(file.path(stem, name), content, call)
  }
}

# The content of each of a task's files, with that of the whole task first.
read_task <- function(checkpoint, task, call) {
  if (is.null(checkpoint)) {
    return(list())
  }
  stem <- task_stem(checkpoint, task)
  owner <- paste(checkpoint$id, task)
  paths <- c(Filter(file.exists, paste0(stem, ".rds")), chain_group_files(stem))
  Filter(Negate(is.null), lapply(paths, read_task_file, owner, call))
}

# A file's content, or NULL if another run of the job has just removed the file. That run may also
# have written it anew, so a failed read is tried again.
read_task_file <- function(path, owner, call, tries = 5) {
  content <- tryCatch(read_checkpoint_file(path, call), cubreed_error = function(error) {
    if (tries == 1) stop(error)
    if (file.exists(path)) read_task_file(path, owner, call, tries - 1)
  })
  if (!is.null(content) && !identical(content$owner, owner)) {
    abort_checkpoint(path, "belongs to another task or another checkpoint", call)
  }
  content
}
