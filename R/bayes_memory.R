# What the sampler's tasks need of memory, and so how many can run at once.

smaller_fit <- "Use fewer {.arg chains}, traits, individuals or markers, or a larger {.arg thin}."

# The `backend`, and the most tasks in a `batch`. It refuses a fit that there is no room for.
# The context is from settle_device(). Workers leave each other a fair part of the memory.
choose_bayes_backend <- function(context, models, panel, settings) {
  chains <- settings$chains
  needs <- vapply(models, task_bytes, c(state = 0, results = 0), panel, settings)
  state <- max(needs["state", ])
  called <- mean(models[[1]]$sets$markers$called) / length(models[[1]]$base)
  missing_calls <- prod(dim(panel$loci)) * (1 - called)
  engine_bytes <- function(backend, tasks = 1) {
    cpp_sweep_bytes(backend, panel$loci, missing_calls, tasks * chains, tasks) + tasks * state
  }
  host <- 2 * state + sum(needs["results", ])
  memory <- function(backend) list(device = engine_bytes(backend), host = host)
  backend <- backend_with_room(context, memory, smaller_fit)

  fitting <- function(free, each) 1 + max(0, 0.8 * (free %/% each))
  each <- engine_bytes(backend, 2) - engine_bytes(backend)
  free <- free_memory() - host
  most <- if (names_gpu(backend)) {
    on_card <- cpp_cuda_free_bytes() / process$seat$on_card
    min(fitting(on_card - engine_bytes(backend), each), fitting(free, 2 * state))
  } else {
    fitting(free - engine_bytes(backend), each + 2 * state)
  }
  forced <- getOption("cubreed.batch", most_chains)
  check_count(forced, arg = "options(cubreed.batch)", call = context$call)
  list(backend = backend, batch = floor(min(most, forced, most_chains / chains)))
}

# About what one task's `state` takes in the back end, and its `results` on the host.
task_bytes <- function(model, panel, settings) {
  chains <- settings$chains
  kept <- kept_draws(settings$longest, settings)
  cpp_task_bytes(panel, list(model), list(
    chains = chains, first_chain = 0, seed = 0, traces = kept, traced = min(kept, stored_draws),
    stored = if (settings$store) min(kept * chains, max(stored_draws, chains)) else 0
  ))
}
