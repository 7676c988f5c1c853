# Plans the lengths of Markov chains, and runs them in this process. A batch is the tasks whose
# chains advance together, on one copy of the genotypes.

most_chains <- 4096
stored_draws <- 1000
longest_sampling <- 128000

# Checks the user's settings of the chains, and fills in their defaults. `longest` is the length
# that the chains may be extended to, and `store` whether more than one draw of the effects is kept.
chain_settings <- function(iterations, burn_in, thin, chains, call = caller_env()) {
  if (!is.null(iterations)) check_count(iterations, call = call)
  burn_in <- burn_in %||% if (is.null(iterations)) 1000 else iterations %/% 5
  check_count(burn_in, min = 0, max = 2e9, call = call)
  check_count(thin, call = call)
  check_count(chains, max = most_chains, call = call)
  longest <- iterations %||% (burn_in + longest_sampling)
  iterations <- iterations %||% (burn_in + 4000)
  if (burn_in >= iterations) {
    abort_cubreed("argument", c(
      "{.arg burn_in} ({big_number(burn_in)}) must be less than {.arg iterations}
       ({big_number(iterations)}).",
      i = "{.arg iterations} is the whole length of a chain, and includes the burn-in."
    ), call = call)
  }
  if (thin > iterations - burn_in) {
    abort_cubreed("argument", c(
      "{.arg thin} ({big_number(thin)}) would keep none of the
       {counted(iterations - burn_in, 'iteration')} after the burn-in.",
      i = "Lower {.arg thin}, or raise {.arg iterations}."
    ), call = call)
  }
  list(
    iterations = iterations[[1]], longest = longest[[1]], burn_in = burn_in[[1]], thin = thin[[1]],
    chains = chains[[1]], store = TRUE
  )
}

# A run is one task's chains, or those with the consecutive `numbers`, as plain data. They have run
# `done` of their `iterations`, lately on the `backend`, and `chains`, `parameters`, `values` and
# `draws` are the TaskOutput of src/core/bayes/driver.h so far.
new_run <- function(chains) {
  list(
    numbers = seq_len(chains), done = 0, iterations = 0, backend = NA_character_, draw_stride = 1,
    trace_stride = 1, chains = list(), parameters = numeric(), values = numeric(), draws = list()
  )
}

is_whole <- function(run, settings) {
  length(run$numbers) == settings$chains
}

kept_draws <- function(iteration, settings) {
  max(0, iteration - settings$burn_in) %/% settings$thin
}

# A draw of several `columns` takes as many times the memory, so fewer are stored.
most_stored <- function(settings) {
  max(stored_draws / 4, stored_draws %/% max(1, settings[["columns"]]))
}

# Gives a run a greater length. Only every stride-th kept draw is stored, at the least stride that
# is a power of two and lets the draws fit. So a run that is lengthened ends with the same stored
# draws as one that had that length from the start.
lengthen_run <- function(run, iterations, settings) {
  thinned <- function(store, from, capacity) {
    stride <- from
    while (kept_draws(iterations, settings) %/% stride > capacity) stride <- 2 * stride
    wanted <- (from * seq_len(kept_draws(run$done, settings) %/% from)) %% stride == 0
    each <- length(store) / max(1, length(wanted))
    list(store[rep(wanted, each = each)], stride)
  }
  capacity <- if (settings$store) max(1, most_stored(settings) %/% settings$chains) else 1
  run[c("draws", "draw_stride")] <- thinned(run$draws, run$draw_stride, capacity)
  run[c("values", "trace_stride")] <- thinned(run$values, run$trace_stride, stored_draws)
  run$iterations <- iterations
  run
}

# Takes the `run` of each task (R/run_tasks.R) to its end under its `model`, in this process, and
# saves it on the way. A task's result has the `run`, the `timing`, and the `diagnostics` if the run
# has all the chains.
run_chains <- function(tasks, panel, settings, context) {
  models <- lapply(tasks, `[[`, "model")
  runs <- lapply(tasks, `[[`, "run")
  at_once <- replace(settings, "chains", max(lengths(lapply(runs, `[[`, "numbers"))))
  settings[c("backend", "batch")] <- choose_bayes_backend(context, models, panel, at_once)
  settings$threads <- context$threads
  settings$seconds <- if (is.null(context$checkpoint)) Inf else context$checkpoint_seconds
  of_runs <- function(name) vapply(runs, `[[`, 0, name)
  diagnostics <- vector("list", length(runs))
  whole <- vapply(runs, is_whole, TRUE, settings)
  timings <- rep(list(no_timing), length(runs))
  repeat {
    for (k in which(whole & of_runs("done") == of_runs("iterations") & lengths(diagnostics) == 0)) {
      review <- review_run(runs[[k]], models[[k]], panel, settings)
      runs[[k]] <- review$run
      diagnostics[k] <- list(review$diagnostics)
    }
    batch <- next_batch(runs, models, settings$batch)
    if (length(batch) == 0) break
    elsewhere <- sum(of_runs("done")[-batch])
    total <- sum(of_runs("iterations"))
    report <- function(done) context$report((elsewhere + length(batch) * done) / total)
    stretch <- run_batch(models[batch], runs[batch], panel, settings, report, context$call)
    runs[batch] <- stretch$runs
    timings[batch] <- lapply(timings[batch], `+`, stretch$timing / length(batch))
    for (k in batch) context$save(tasks[[k]], list(run = runs[[k]]))
  }
  Map(list, run = runs, diagnostics = diagnostics, timing = timings)
}

no_timing <- c(setup = 0, burn_in = 0, sampling = 0)

# Judges a `run` that has all its chains and has ended. It comes back with its `diagnostics`, or
# lengthened if the chains have not converged and may go on.
review_run <- function(run, model, panel, settings) {
  diagnostics <- diagnose_run(run, model, panel, settings)
  if (run$iterations >= settings$longest || is.null(convergence_problem(diagnostics$monitored))) {
    return(list(run = run, diagnostics = diagnostics))
  }
  longer <- min(2 * run$iterations - settings$burn_in, settings$longest)
  list(run = lengthen_run(run, longer, settings))
}

# Which runs go next: the first that is unfinished, and others that are at the same iteration and
# make the same passes over the genotypes. Batches are about equal, and no larger than `most`.
# A mixed model is a batch of its own.
next_batch <- function(runs, models, most) {
  stages <- vapply(runs, function(run) c(run$done, run$iterations, range(run$numbers)), numeric(4))
  first <- which(stages[1, ] < stages[2, ])[1]
  if (is_mixed_model(models[[1]])) {
    return(stats::na.omit(first))
  }
  stages <- rbind(stages, vapply(models, function(x) unlist(x$terms$loci$schedule), numeric(3)))
  alike <- which(colSums(stages != stages[, first]) == 0)
  utils::head(alike, ceiling(length(alike) / max(1, ceiling(length(alike) / most))))
}

run_batch <- function(models, runs, panel, settings, report, call) {
  numbers <- runs[[1]]$numbers
  sampling <- utils::modifyList(settings, c(
    runs[[1]][c("done", "iterations", "draw_stride", "trace_stride")],
    list(chains = length(numbers), first_chain = numbers[[1]] - 1L)
  ))
  saved <- Map(with_own_coordinates, lapply(runs, `[[`, "chains"), models)
  result <- with_engine_errors(cpp_run_chains(panel, models, saved, sampling, report), call)
  append <- function(run, output) {
    grown <- c("parameters", "values", "draws")
    run[grown] <- Map(c, run[grown], output[grown])
    run$done <- as.numeric(result$done)
    run$backend <- settings$backend
    run$chains <- output$chains
    run
  }
  list(runs = Map(append, runs, result$tasks), timing = result$timing)
}
