# Shares a fit's traits out among workers, and their chains too where there are workers to spare. A
# part is a run (R/bayes_chains.R) of some of a task's chains.

# A few chains ride through one pass over the genotypes almost free on a GPU.
fewest_gpu_chains <- 16

# Into how many parts each task's chains are cut.
count_parts <- function(workers, tasks, chains, on_gpu) {
  max(1, min(workers %/% tasks, chains %/% if (on_gpu) fewest_gpu_chains else 1))
}

# A run from `runs`, with `combine(arrays, stretches)` for each array that they have. An array goes
# through all the chains once in each of its stretches.
combine_runs <- function(runs, settings, combine) {
  run <- runs[[1]]
  kept <- kept_draws(run$done, settings)
  stretches <- c(
    numbers = 1, parameters = kept, values = kept %/% run$trace_stride,
    draws = kept %/% run$draw_stride
  )
  for (name in names(which(stretches > 0))) {
    run[[name]] <- combine(lapply(runs, `[[`, name), stretches[[name]])
  }
  for (name in names(run$chains)) {
    run$chains[[name]] <- combine(lapply(runs, function(one) one$chains[[name]]), 1)
  }
  run
}

select_chains <- function(run, numbers, settings) {
  if (identical(numbers, run$numbers)) {
    return(run)
  }
  wanted <- run$numbers %in% numbers
  combine_runs(list(run), settings, function(arrays, stretches) {
    each <- length(arrays[[1]]) / stretches / length(wanted)
    arrays[[1]][rep(rep(wanted, each = each), stretches)]
  })
}

# The `parts` are in step, and in the order of their chains.
join_parts <- function(parts, settings) {
  if (length(parts) == 1) {
    return(parts[[1]])
  }
  combine_runs(parts, settings, function(arrays, stretches) {
    c(do.call(rbind, lapply(arrays, matrix, ncol = stretches)))
  })
}

# Parts that have each chain once, from whichever of `runs` has taken it furthest, all to be run to
# one length. The first of `runs` has every chain.
furthest_parts <- function(runs, iterations, settings) {
  source <- integer(settings$chains)
  for (k in rev(order(-vapply(runs, `[[`, 0, "done")))) source[runs[[k]]$numbers] <- k
  iterations <- max(iterations, vapply(runs, `[[`, 0, "iterations"))
  lapply(unname(split(seq_along(source), data.table::rleid(source))), function(numbers) {
    part <- select_chains(runs[[source[[numbers[[1]]]]]], numbers, settings)
    lengthen_run(part, iterations, settings)
  })
}

# Takes every task's chains to their end. `parts` is by task, from furthest_parts(). The result has
# the `runs`, their `diagnostics`, and the `timing`. Convergence is judged on all of a task's
# chains, so parts come back here each time that they may have to be lengthened.
sample_tasks <- function(models, parts, layout, settings, job) {
  diagnostics <- vector("list", length(models))
  timing <- c(setup = 0, burn_in = 0, sampling = 0)
  pool <- NULL
  repeat {
    for (k in which(lengths(diagnostics) == 0 & vapply(parts, have_ended, TRUE))) {
      run <- join_parts(parts[[k]], settings)
      if (length(parts[[k]]) > 1) save_run(job$checkpoint, k, run, settings, job$call)
      review <- review_run(run, models[[k]], layout, settings)
      parts[[k]] <- list(review$run)
      diagnostics[k] <- list(review$diagnostics)
    }
    open <- which(lengths(diagnostics) == 0)
    if (length(open) == 0) break
    pool <- pool %||% open_sampling_pool(models, layout, settings, job, length(open))
    for (done in sample_round(pool, open, models, parts, settings)) {
      parts <- place_parts(parts, done$tasks, done$runs)
      diagnostics[done$tasks] <- done$diagnostics
      timing <- timing + done$timing
    }
  }
  if (!is.null(pool)) close_pool(pool)
  list(runs = lapply(parts, `[[`, 1), diagnostics = diagnostics, timing = timing)
}

have_ended <- function(parts) {
  all(vapply(parts, function(part) part$done == part$iterations, TRUE))
}

# Puts `runs` in the place of those parts of their `tasks` that had the same chains.
place_parts <- function(parts, tasks, runs) {
  for (k in seq_along(tasks)) {
    others <- Filter(function(part) !any(part$numbers %in% runs[[k]]$numbers), parts[[tasks[[k]]]])
    own <- c(others, runs[k])
    parts[[tasks[[k]]]] <- own[order(vapply(own, function(part) part$numbers[[1]], 0))]
  }
  parts
}

open_sampling_pool <- function(models, layout, settings, job, tasks) {
  if (!job$is_local) {
    needs <- vapply(models, task_bytes, c(state = 0, results = 0), layout, settings)
    check_host_memory(sum(needs["results", ]), smaller_fit, job$call)
    # The loci would be sent as a second copy of the genotypes.
    layout[c("loci", "heterozygotes")] <- NULL
  }
  shared <- list(
    layout = layout, settings = settings, checkpoint = job$checkpoint, seconds = job$seconds
  )
  open_pool(job, shared, tasks * settings$chains)
}

# Gives each worker one share of the `open` tasks' parts.
sample_round <- function(pool, open, models, parts, settings) {
  job <- pool$job
  on_gpu <- job$device != "cpu" && pool$has_gpu
  count <- count_parts(pool$size, length(open), settings$chains, on_gpu)
  parts <- lapply(parts[open], function(own) {
    if (length(own) > 1) {
      return(Filter(function(part) part$done < part$iterations, own))
    }
    lapply(deal_tasks(rep(1, settings$chains), count), select_chains, run = own[[1]], settings)
  })
  tasks <- rep(open, lengths(parts))
  runs <- unlist(parts, recursive = FALSE, use.names = FALSE)
  shares <- lapply(deal_tasks(rep(1, length(runs)), pool$size), function(own) {
    names <- mapply(name_run, names(models)[tasks[own]], runs[own], settings$chains)
    list(names = unname(names), tasks = tasks[own], models = models[tasks[own]], runs = runs[own])
  })
  keep <- function(share, done) {
    for (k in seq_along(done$runs)[!done$saved]) {
      save_run(job$checkpoint, done$tasks[[k]], done$runs[[k]], settings, job$call)
    }
  }
  has_parts <- !all(vapply(runs, is_whole, TRUE, settings))
  again <- has_parts && any(vapply(runs, `[[`, 0, "iterations") < settings$longest)
  work_shares(pool, sample_share, shares, "Sampling", keep, again)
}

name_run <- function(trait, run, chains) {
  if (length(run$numbers) == chains) {
    return(trait)
  }
  ends <- unique(range(run$numbers))
  paste0(trait, if (length(ends) == 1) ", chain " else ", chains ", paste(ends, collapse = " to "))
}

# What run_chains() gives, with the share's `tasks` and whether their runs were `saved`.
sample_share <- function(share, shared, job) {
  layout <- shared$layout
  if (is.null(layout$loci)) layout <- with_loci(layout, job$threads, job$call)
  settings <- shared$settings
  at_once <- replace(settings, "chains", max(lengths(lapply(share$runs, `[[`, "numbers"))))
  checkpoint <- reachable_checkpoint(shared$checkpoint)
  sampling <- c(
    settings, job["threads"], seconds = if (is.null(checkpoint)) Inf else shared$seconds,
    choose_bayes_backend(job$device, share$models, layout, at_once, job$call)
  )
  job$save <- function(k, run) save_run(checkpoint, share$tasks[[k]], run, settings, job$call)
  sampled <- run_chains(share$models, share$runs, layout, sampling, job)
  c(sampled, list(tasks = share$tasks, saved = !is.null(checkpoint)))
}

save_run <- function(checkpoint, task, run, settings, call) {
  part <- if (!is_whole(run, settings)) range(run$numbers)
  save_task(checkpoint, task, list(run = run), call, part)
}
