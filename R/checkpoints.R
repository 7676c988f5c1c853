# A checkpoint is an RDS file of a list: its `format`, the serialised `content`, and that content's
# `checksum`. The content is a checkpoint_subject() with the `runs` of R/chains.R.

checkpoint_format <- 1L

checksum <- function(bytes) {
  digest::digest(bytes, algo = "xxhash64", serialize = FALSE)
}

# All that the chains depend on.
checkpoint_subject <- function(training, settings) {
  of_records <- function(records) {
    frame <- records$frame
    # The terms' environment is left out, and so are the rows, which only give the data's order.
    list(
      records[c("groups", "individual", "weight", "response", "class")], unname(as.list(frame))[-1],
      attributes(attr(frame, "terms"))[c("term.labels", "intercept")]
    )
  }
  genotypes <- training$genotypes
  list(
    genotypes = list(checksum(genotypes$codes), dimnames(genotypes), genotypes$codes_per_allele),
    records = lapply(training$records, of_records),
    priors = training[c("priors", "directional")],
    settings = settings[c("burn_in", "thin", "chains", "seed")]
  )
}

write_checkpoint <- function(path, content, call) {
  content <- serialize(content, NULL)
  stored <- structure(class = "cubreed_checkpoint", list(
    format = checkpoint_format, checksum = checksum(content), content = content
  ))
  write_together(path, length(content), call = call, list(
    function(draft) saveRDS(stored, draft, compress = FALSE)
  ))
}

# The content, or NULL if there is no file yet.
read_checkpoint <- function(path, call = caller_env()) {
  if (is.null(path) || !file.exists(path)) {
    return(NULL)
  }
  check_file(path, "checkpoint", call)
  stored <- tryCatch(readRDS(path), error = identity, warning = identity)
  if (inherits(stored, "cubreed_checkpoint") && is.list(stored) && is_number(stored$format)) {
    if (stored$format > checkpoint_format) {
      abort_checkpoint(path, "is in a format that only a later version of cubreed knows", call)
    }
    if (is.raw(stored$content) && identical(checksum(stored$content), stored$checksum)) {
      return(unserialize(stored$content))
    }
  }
  abort_checkpoint(path, "is damaged, or is not a checkpoint", call)
}

abort_checkpoint <- function(path, problem, call) {
  abort_cubreed("checkpoint", c(
    "{.file {path}} {problem}.",
    i = "To start afresh, delete it or give another {.arg checkpoint}."
  ), call = call)
}

# Each trait's run: the `saved` one, unless that in `runs` has got further.
resume_runs <- function(runs, saved, subject, settings, path, call) {
  if (is.null(saved)) {
    return(runs)
  }
  same <- function(x, y) isTRUE(all.equal(x, y, tolerance = 1e-12, countEQ = FALSE))
  others <- c(
    genotypes = "other genotypes", records = "other records or another formula",
    priors = "other priors"
  )
  for (part in names(others)) {
    if (!same(saved[[part]], subject[[part]])) {
      abort_checkpoint(path, paste("was made for", others[[part]]), call)
    }
  }
  for (name in names(which(unlist(saved$settings) != unlist(subject$settings)))) {
    abort_checkpoint(path, sprintf("was made with %s = %.0f", name, saved$settings[[name]]), call)
  }
  planned <- max(vapply(saved$runs, `[[`, 0, "iterations"))
  if (planned > max(settings$longest, settings$iterations)) {
    abort_checkpoint(path, paste("is for longer chains, of", counted(planned, "iteration")), call)
  }
  Map(function(run, other) if (other$done > run$done) other else run, runs, saved$runs)
}
