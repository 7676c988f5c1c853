# Tells the user why a worker gave no reply.

restart_advice <- "If one has died, call plan(sequential) and then set the plan again."

# `failure` is the error from future that took the place of the reply to these `tasks`.
abort_worker <- function(failure, tasks, context) {
  advice <- launch_advice(failure)
  message <- if (!is.null(advice)) {
    c("A worker could not be launched for {.val {some(tasks)}}.", i = advice)
  } else {
    c(
      "A worker stopped before it had finished {.val {some(tasks)}}.",
      i = paste("It may have run out of memory or time.", if (!has_batch_plan()) restart_advice),
      i = if (context$can_resume) "Run the same call again to do what is left.",
      i = if (!context$can_resume) "With {.arg checkpoint}, finished tasks would be kept."
    )
  }
  abort_cubreed("worker", message, tasks = tasks, parent = failure, call = context$call)
}

has_batch_plan <- function() {
  any(startsWith(class(future::plan()), "batchtools"))
}

# What to do about a worker that never began its tasks, or NULL if it did begin. The errors of
# batchtools differ only in their words, and that of a job which has vanished quotes its log.
launch_advice <- function(failure) {
  says <- function(pattern) grepl(pattern, conditionMessage(failure))
  if (isTRUE(failure$at_launch)) {
    if (!has_batch_plan()) {
      restart_advice
    } else if (says("variable naming")) {
      "In the names of {.arg resources}, write _ for -, as in {.code cpus_per_task = 4}."
    } else {
      "The job was not accepted, for the reason below. Check the plan's {.arg resources}."
    }
  } else if (says("The job could not start cubreed")) {
    "Its job's log is below. The {.arg setup} and {.arg modules} among the plan's {.arg resources}
     must give each node an R that has cubreed and batchtools."
  } else if (says("Log file .* not available|No logged output")) {
    "Its job left the queue and wrote no log. It was cancelled, or the nodes cannot write in
     {.file {getwd()}}: start R in a folder that they share."
  }
}

# future.batchtools 0.12 keeps a place among its workers for a job that ended with no log, and fails
# each later launch that needs the place. It lets go of a future that has a result.
release_unlogged <- function(future, error) {
  if (grepl("^Log file .* not available", conditionMessage(error))) {
    future$result <- future::FutureResult()
    future$state <- "finished"
  }
}

# The `error` from a look at a job, or NULL if it says only that the scheduler did not answer.
unless_scheduler_busy <- function(error) {
  if (!grepl("^Listing of jobs failed", conditionMessage(error))) {
    return(error)
  }
  now <- as.numeric(Sys.time())
  if (now > (process$told_of_scheduler %||% 0) + 600) {
    process$told_of_scheduler <- now
    inform_cubreed("worker", c(
      "The scheduler does not answer. Still waiting for the jobs.",
      x = "{conditionMessage(error)}"
    ))
  }
  NULL
}

# Tells the user of the first failure among `replies`, and says whether there was one. The other
# workers are waited for, since a future cannot be stopped and their tasks may be worth keeping.
tell_of_failure <- function(replies) {
  failures <- lapply(replies, function(reply) if (inherits(reply, "error")) reply else reply$error)
  failure <- Find(Negate(is.null), failures)
  if (!is.null(failure)) {
    what <- if (is.null(launch_advice(failure))) "has failed" else "could not be launched"
    inform_cubreed("worker", c(
      paste0("A worker ", what, ". Waiting for the others to finish."),
      x = "{conditionMessage(failure)}"
    ))
  }
  !is.null(failure)
}
