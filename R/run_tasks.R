# The one way to run tasks, for a fit's traits and chains, a validation's folds and a relationship
# matrix's strips: resume them from a checkpoint, assign them to workers, save them and report
# progress. Without a future plan, all the tasks are one assignment, which runs in this process.
#
# A task is a list of plain data. Beside its own inputs it has
#   name         how errors refer to it
#   number       its place in the checkpoint
#   chain_range  its first and last chain, if it has only some of a trait's chains
#   cost         its time relative to the other tasks', if they differ
#   result       once it is finished
#
# An assignment is all the tasks that go to one worker. `work(tasks, inputs, context)` gives a
# result for each task of an assignment. It must be a function of this package, so that no
# environment travels with it. `inputs` are what every task needs, such as the genotypes, and reach
# each worker once. The context has two functions more:
#   report(fraction)     says how much of the assignment is done
#   save(task, content)  keeps a list in the checkpoint, if there is one, for resume_tasks() to find

new_tasks <- function(names, ...) {
  unname(Map(list, name = names, number = seq_along(names), ...))
}

# `resume(task, saved, context, ...)` brings a task up to date with what was `saved` for its number,
# which is a list with the content of each file.
resume_tasks <- function(tasks, resume, context, ...) {
  lapply(tasks, function(task) {
    resume(task, read_task(context$checkpoint, task$number, context$call), context, ...)
  })
}

is_unfinished <- function(task) {
  is.null(task[["result"]])
}

# The result of every task. Only the unfinished ones are run.
run_tasks <- function(tasks, work, inputs, context, label = NULL) {
  results <- lapply(tasks, `[[`, "result")
  open <- vapply(tasks, is_unfinished, TRUE)
  if (any(open)) {
    results[open] <- run_round(open_pool(context, inputs, sum(open)), tasks[open], work, label)
  }
  results
}

# The results of `tasks` on a pool from open_pool(). If another round may follow, `again` has the
# workers hold on to the inputs until close_pool().
run_round <- function(pool, tasks, work, label, again = FALSE) {
  context <- pool$context
  save <- function(task, content) save_in_checkpoint(context, task, content)
  if (!context$has_workers) {
    report <- progress_bar(if (context$progress) label)
    return(work(tasks, pool$inputs, derive_context(context, report = report, save = save)))
  }
  costs <- vapply(tasks, function(task) task[["cost"]] %||% 1, 0)
  assignments <- lapply(assign_tasks(costs, pool$size), function(own) tasks[own])
  do.call(c, send_assignments(pool, assignments, work, label, save, again))
}

save_in_checkpoint <- function(context, task, content) {
  save_task(context$checkpoint, task$number, content, context$call, task$chain_range)
}

# The positions of the tasks in each assignment. Neighbours stay together, and the assignments cost
# much the same.
assign_tasks <- function(costs, workers) {
  worker <- ceiling((cumsum(costs) - costs / 2) / sum(costs) * workers)
  unname(split(seq_along(costs), worker))
}
