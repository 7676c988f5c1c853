# Plans and runs the chains.

most_chains <- 4096
stored_draws <- 1000
longest_sampling <- 128000

# `longest` is the length that the chains may be extended to, and `store` whether more than one
# draw of the effects is kept.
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

# One task's chains, as plain data. They have run `done` of their `iterations`, and `chains`,
# `parameters`, `values` and `draws` are the TaskOutput of src/core/bayes_driver.h so far.
new_run <- function() {
  list(
    done = 0, iterations = 0, draw_stride = 1, trace_stride = 1, chains = list(),
    parameters = numeric(), values = numeric(), draws = list()
  )
}

# Gives a run a greater length. A store holds every stride-th kept draw, at the least stride that is
# a power of two and lets them fit, so what it ends with depends on the length alone.
lengthen_run <- function(run, iterations, settings) {
  kept_by <- function(iteration) max(0, iteration - settings$burn_in) %/% settings$thin
  thinned <- function(store, from, capacity) {
    stride <- from
    while (kept_by(iterations) %/% stride > capacity) stride <- 2 * stride
    wanted <- (from * seq_len(kept_by(run$done) %/% from)) %% stride == 0
    each <- length(store) / max(1, length(wanted))
    list(store[rep(wanted, each = each)], stride)
  }
  capacity <- if (settings$store) max(1, stored_draws %/% settings$chains) else 1
  run[c("draws", "draw_stride")] <- thinned(run$draws, run$draw_stride, capacity)
  run[c("values", "trace_stride")] <- thinned(run$values, run$trace_stride, stored_draws)
  run$iterations <- iterations
  run
}

# Takes every task's run to its end. The result has the `runs`, their `diagnostics`, and the
# `timing`. `save(runs)`, if given, is called about every `settings$seconds`.
run_chains <- function(models, runs, layout, settings, progress, save = NULL, call = caller_env()) {
  runs <- Map(function(run, iterations) {
    lengthen_run(run, max(run$iterations, iterations), settings)
  }, runs, settings$iterations)
  of_runs <- function(name) vapply(runs, `[[`, 0, name)
  if (progress) {
    total <- sum(of_runs("iterations"))
    bar <- cli::cli_progress_bar("Sampling", total = total, auto_terminate = FALSE)
  }
  diagnostics <- vector("list", length(runs))
  timing <- c(setup = 0, burn_in = 0, sampling = 0)
  repeat {
    for (k in which(of_runs("done") == of_runs("iterations") & lengths(diagnostics) == 0)) {
      found <- diagnose_run(runs[[k]], models[[k]], layout, settings)
      longer <- further_length(runs[[k]], found, settings)
      if (is.null(longer)) diagnostics[[k]] <- found
      if (!is.null(longer)) runs[[k]] <- lengthen_run(runs[[k]], longer, settings)
    }
    batch <- next_batch(of_runs("done"), of_runs("iterations"), settings$batch)
    if (length(batch) == 0) break
    elsewhere <- sum(of_runs("done")[-batch])
    report <- function(done) {
      total <- sum(of_runs("iterations"))
      if (progress) {
        cli::cli_progress_update(set = elsewhere + length(batch) * done, total = total, id = bar)
      }
    }
    stretch <- run_batch(models[batch], runs[batch], layout, settings, report, call)
    runs[batch] <- stretch$runs
    timing <- timing + stretch$timing
    if (!is.null(save)) save(runs)
  }
  list(runs = runs, diagnostics = diagnostics, timing = timing)
}

# NULL, unless the chains have not converged and may go on.
further_length <- function(run, diagnostics, settings) {
  if (run$iterations < settings$longest && !is.null(convergence_problem(diagnostics$monitored))) {
    min(2 * run$iterations - settings$burn_in, settings$longest)
  }
}

# The first unfinished task, and others that are in step with it. Batches are of even size.
next_batch <- function(done, iterations, most) {
  first <- which(done < iterations)[1]
  alike <- which(done == done[first] & iterations == iterations[first])
  utils::head(alike, ceiling(length(alike) / max(1, ceiling(length(alike) / most))))
}

run_batch <- function(models, runs, layout, settings, report, call) {
  stretch <- runs[[1]][c("done", "iterations", "draw_stride", "trace_stride")]
  plan <- utils::modifyList(c(settings, seconds = Inf), stretch)
  result <- with_engine_errors(call = call, cpp_run_chains(
    layout, lapply(models, `[[`, "engine"), lapply(runs, `[[`, "chains"), plan, report
  ))
  append <- function(run, output) {
    grown <- c("parameters", "values", "draws")
    run[grown] <- Map(c, run[grown], output[grown])
    replace(run, c("done", "chains"), list(as.numeric(result$done), output$chains))
  }
  list(runs = Map(append, runs, result$tasks), timing = result$timing)
}
