# Makes tasks (R/run_tasks.R) of a fit's traits. Where there are workers to spare, a trait's chains
# are split into groups, each of which is a run (R/bayes_chains.R) and a task of its own.

# On a GPU a few chains cost little more than one, so smaller groups would save no time.
fewest_gpu_chains <- 16

# Into how many groups each trait's chains are split.
count_chain_groups <- function(workers, traits, chains, on_gpu) {
  max(1, min(workers %/% traits, chains %/% if (on_gpu) fewest_gpu_chains else 1))
}

# Makes one run from `runs`, by calling `combine(arrays, slices)` on each array that they have.
# An array is so many `slices`, such as one for each draw, and each slice has every chain in turn.
combine_runs <- function(runs, settings, combine) {
  run <- runs[[1]]
  kept <- kept_draws(run$done, settings)
  slices <- c(
    numbers = 1, parameters = kept, values = kept %/% run$trace_stride,
    draws = kept %/% run$draw_stride
  )
  for (name in names(which(slices > 0))) {
    run[[name]] <- combine(lapply(runs, `[[`, name), slices[[name]])
  }
  for (name in names(Filter(length, run$chains))) {
    run$chains[[name]] <- combine(lapply(runs, function(one) one$chains[[name]]), 1)
  }
  run
}

select_chains <- function(run, numbers, settings) {
  if (identical(numbers, run$numbers)) {
    return(run)
  }
  wanted <- run$numbers %in% numbers
  combine_runs(list(run), settings, function(arrays, slices) {
    each <- length(arrays[[1]]) / slices / length(wanted)
    arrays[[1]][rep(rep(wanted, each = each), slices)]
  })
}

# The `groups` are at the same iteration, and in the order of their chains.
join_chain_groups <- function(groups, settings) {
  if (length(groups) == 1) {
    return(groups[[1]])
  }
  combine_runs(groups, settings, function(arrays, slices) {
    c(do.call(rbind, lapply(arrays, matrix, ncol = slices)))
  })
}

# Gives a trait's task its `groups` of chains, all to be run to one length. Each chain is taken from
# whichever of the task's own `run` and the `saved` ones has gone furthest with it.
resume_chains <- function(task, saved, context, settings) {
  runs <- c(list(task$run), lapply(saved, `[[`, "run"))
  planned <- max(vapply(runs, `[[`, 0, "iterations"))
  if (planned > max(settings$longest, settings$iterations)) {
    problem <- paste("is for longer chains, of", counted(planned, "iteration"))
    abort_checkpoint(context$checkpoint$folder, problem, context$call)
  }
  furthest <- integer(settings$chains)
  for (k in rev(order(-vapply(runs, `[[`, 0, "done")))) furthest[runs[[k]]$numbers] <- k
  by_run <- unname(split(seq_along(furthest), data.table::rleid(furthest)))
  task$groups <- lapply(by_run, function(numbers) {
    group <- select_chains(runs[[furthest[[numbers[[1]]]]]], numbers, settings)
    lengthen_run(group, max(task$iterations, planned), settings)
  })
  task[names(task) != "run"]
}

# Takes the chains of all `traits`, which are from resume_chains(), to their end. The result has the
# `runs`, their `diagnostics`, and the `timing`. Convergence is judged on all of a trait's chains,
# so its groups come back here after each round, and may be lengthened for another.
sample_tasks <- function(traits, panel, settings, context) {
  timing <- no_timing
  pool <- NULL
  repeat {
    traits <- lapply(traits, review_trait, panel, settings, context)
    open <- Filter(function(trait) is.null(trait$diagnostics), traits)
    if (length(open) == 0) break
    pool <- pool %||% open_sampling_pool(traits, panel, settings, context, length(open))
    tasks <- chain_group_tasks(open, pool, settings)
    is_split <- !all(vapply(tasks, function(task) is.null(task$chain_range), TRUE))
    planned <- vapply(tasks, function(task) task$run$iterations, 0)
    again <- is_split && any(planned < settings$longest)
    results <- run_round(pool, tasks, sample_assignment, "Sampling", again)
    for (k in seq_along(tasks)) {
      number <- tasks[[k]]$number
      traits[[number]] <- with_chain_group(traits[[number]], results[[k]])
      timing <- timing + results[[k]]$timing
    }
  }
  if (!is.null(pool)) close_pool(pool)
  list(
    runs = lapply(traits, function(trait) trait$groups[[1]]),
    diagnostics = lapply(traits, `[[`, "diagnostics"), timing = timing
  )
}

has_ended <- function(run) {
  run$done == run$iterations
}

# Once all of a trait's groups have ended, they are joined, and then diagnosed or lengthened.
review_trait <- function(trait, panel, settings, context) {
  if (!is.null(trait$diagnostics) || !all(vapply(trait$groups, has_ended, TRUE))) {
    return(trait)
  }
  run <- join_chain_groups(trait$groups, settings)
  if (length(trait$groups) > 1) save_in_checkpoint(context, trait, list(run = run))
  review <- review_run(run, trait$model, panel, settings)
  trait$groups <- list(review$run)
  trait$diagnostics <- review$diagnostics
  trait
}

# Puts a task's `result` in the place of the trait's groups that had any of the same chains.
with_chain_group <- function(trait, result) {
  others <- Filter(function(group) !any(group$numbers %in% result$run$numbers), trait$groups)
  groups <- c(others, list(result$run))
  trait$groups <- groups[order(vapply(groups, function(group) group$numbers[[1]], 0))]
  trait$diagnostics <- result$diagnostics
  trait
}

open_sampling_pool <- function(traits, panel, settings, context, unfinished) {
  if (context$has_workers) {
    models <- lapply(traits, `[[`, "model")
    needs <- vapply(models, task_bytes, c(state = 0, results = 0), panel, settings)
    check_host_memory(sum(needs["results", ]), smaller_fit, context$call)
    # The loci would be sent as a second copy of the genotypes.
    panel[c("loci", "heterozygotes")] <- NULL
  }
  open_pool(context, list(panel = panel, settings = settings), unfinished * settings$chains)
}

# A task for each group of chains that has not ended. Chains that are not yet split are split here.
chain_group_tasks <- function(traits, pool, settings) {
  on_gpu <- pool$context$device != "cpu" && pool$has_gpu
  count <- count_chain_groups(pool$size, length(traits), settings$chains, on_gpu)
  do.call(c, lapply(traits, function(trait) {
    runs <- if (length(trait$groups) > 1) {
      Filter(Negate(has_ended), trait$groups)
    } else {
      numbers <- assign_tasks(rep(1, settings$chains), count)
      lapply(numbers, select_chains, run = trait$groups[[1]], settings)
    }
    lapply(runs, chain_group_task, trait, settings)
  }))
}

chain_group_task <- function(run, trait, settings) {
  task <- c(trait[c("name", "number", "model")], list(run = run))
  if (!is_whole(run, settings)) {
    task$chain_range <- range(run$numbers)
    chains <- paste(unique(task$chain_range), collapse = " to ")
    task$name <- paste0(task$name, ", chain", if (length(run$numbers) > 1) "s", " ", chains)
  }
  task
}

sample_assignment <- function(tasks, inputs, context) {
  panel <- inputs$panel
  if (is.null(panel$loci)) panel <- with_loci(panel, context$threads, context$call)
  run_chains(tasks, panel, inputs$settings, context)
}
