# What the sampler's tasks need of memory, and so how many can run at once.

smaller_fit <- "Use fewer {.arg chains}, traits, individuals or markers, or a larger {.arg thin}."

# The `backend`, and the most tasks in a `batch`. It refuses a fit that there is no room for.
# The context is from settle_device().
choose_bayes_backend <- function(context, models, panel, settings) {
  chains <- settings$chains
  needs <- vapply(models, task_bytes, c(state = 0, results = 0), panel, settings)
  sparsity <- vapply(lapply(models, schedule_of), function(x) x$sparsity * (x$swap_interval > 0), 0)
  batch_of <- function(tasks) {
    workload("sampler",
      genotypes = panel$loci, tasks = tasks, chains = tasks * chains, sparsity = max(sparsity),
      call_rate = mean(models[[1]]$sets$markers$called) / length(models[[1]]$base),
      state_bytes = max(needs["state", ]), result_bytes = sum(needs["results", ])
    )
  }
  backend <- backend_with_room(context, batch_of(1), smaller_fit)
  most <- tasks_with_room(backend, batch_of(1), batch_of(2))
  forced <- getOption("cubreed.batch", most_chains)
  check_count(forced, arg = "options(cubreed.batch)", call = context$call)
  list(backend = backend, batch = floor(min(most, forced, most_chains / chains)))
}

# About what one task's `state` takes in the back end, and its `results` on the host.
task_bytes <- function(model, panel, settings) {
  chains <- settings$chains
  kept <- kept_draws(max(settings$longest, settings$iterations), settings)
  with_engine_errors(call = NULL, cpp_task_bytes(panel, list(model), list(
    chains = chains, first_chain = 0, burn_in = 0, seed = 0, traces = kept,
    traced = min(kept, stored_draws),
    stored = if (settings$store) min(kept * chains, max(stored_draws, chains)) else 0
  )))
}
