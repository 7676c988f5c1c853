# The objects that tools/make-fixtures.R has stored in a `folder`.
read_fixtures <- function(folder) {
  names <- rlang::set_names(c("genotypes", "dosages", "bayes", "gblup", "plan", "answers"))
  lapply(names, function(name) readRDS(file.path(folder, paste0(name, ".rds"))))
}

# Resuming writes to it.
local_checkpoint <- function(folder, envir = parent.frame()) {
  copy <- withr::local_tempdir(.local_envir = envir)
  file.copy(file.path(folder, "checkpoint"), copy, recursive = TRUE, copy.mode = FALSE)
  file.path(copy, "checkpoint")
}
