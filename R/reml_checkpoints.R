# What fit_blup() keeps in a checkpoint (R/run_checkpoints.R). Each model is a task, whose file has
# its `result` once it is finished. Until then, with the iterative solver, it has one of
#   solve   with known variances: the solver's `unknowns`, and the `history` of its residual so far
#   rounds  the state of Monte Carlo REML after a round

# A national population's records would take longer to store and compare than to fit, so the subject
# has only their hashes.
blup_subject <- function(training) {
  subject <- training_subject(training)
  subject$priors <- NULL
  subject$genotypes <- list(subject$genotypes, training[["genotypes"]]$map)
  labels <- lapply(training$records, function(one) names(one$random))
  subject$records <- list(subject$records, labels)
  options <- lapply(c("reliability", "solver", "tolerance", "start"), function(x) training[[x]])
  c(lapply(subject, hash_of), list(kind = "a fit by REML and BLUP", options = options))
}

resume_model <- function(task, saved, context) {
  c(task, unlist(saved, recursive = FALSE))
}

# What a task adds to its system: the `controls` of iterate_system(), and for Monte Carlo REML any
# `saved_rounds` and the function `save_rounds`.
with_checkpoints <- function(system, task) {
  context <- system$context
  if (!is_iterative(system) || is.null(context$checkpoint)) {
    return(system)
  }
  last <- proc.time()[["elapsed"]]
  is_due <- function() proc.time()[["elapsed"]] - last >= context$checkpoint_seconds
  save <- function(content) {
    context$save(task, content)
    last <<- proc.time()[["elapsed"]]
  }
  if (length(system$space$start) > 0) {
    system$saved_rounds <- task[["rounds"]]
    system$save_rounds <- function(state, is_last = FALSE) {
      if (is_last || is_due()) save(list(rounds = state))
    }
  } else {
    system$controls$saved <- task[["solve"]]
    system$controls$is_due <- is_due
    system$controls$save <- function(state) save(list(solve = state))
  }
  system
}

# A solve that has not converged keeps its unknowns instead, so that the same call goes on with it.
save_model <- function(task, result, context) {
  if (!isFALSE(result$model$convergence$converged)) context$save(task, list(result = result))
}
