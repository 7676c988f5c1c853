# What the sampler's tasks need of memory, and so how many can run at once.

smaller_fit <- "Use fewer {.arg chains}, traits, individuals or markers, or a larger {.arg thin}."
smaller_single_step <- "Single-step takes 4 bytes for each call, and as many again for each trait
  whose records have other weights. Use fewer markers or genotyped individuals, or {.fn fit_blup}."

# The `backend`, and the most tasks in a `batch`. It refuses a fit that there is no room for.
# The context is from settle_device().
choose_bayes_backend <- function(context, models, panel, settings) {
  chains <- settings$chains
  needs <- vapply(models, task_bytes, c(state = 0, results = 0), panel, settings)
  by_model <- lapply(models, sweeps_of)
  sweeps <- unlist(by_model, recursive = FALSE)
  most <- function(f) max(0, vapply(sweeps, f, 0))
  couplings <- max(vapply(by_model, function(own) {
    length(unique(unlist(lapply(own, `[[`, "coupled"), recursive = FALSE)))
  }, 0))
  batch_of <- function(tasks) {
    workload("sampler",
      genotypes = panel$loci, tasks = tasks, chains = tasks * chains, couplings = couplings,
      sparsity = most(function(x) x$schedule$sparsity * (x$schedule$swap_interval > 0)),
      columns = max(1, most(function(x) x$columns)), grams = most(function(x) x$grams),
      sweeps = max(lengths(by_model)), call_rate = base_call_rate(models[[1]]),
      state_bytes = max(needs["state", ]), result_bytes = sum(needs["results", ])
    )
  }
  remedy <- if (couplings > 0) smaller_single_step else smaller_fit
  backend <- backend_with_room(context, batch_of(1), remedy)
  tasks <- tasks_with_room(backend, batch_of(1), batch_of(2))
  forced <- getOption("cubreed.batch", most_chains)
  check_count(forced, arg = "options(cubreed.batch)", call = context$call)
  list(backend = backend, batch = floor(min(tasks, forced, most_chains / chains)))
}

base_call_rate <- function(model) {
  if (!is_mixed_model(model)) {
    return(mean(model$sets$markers$called) / length(model$base))
  }
  mean(model$described$recipes$genetic$summary$call_rate %||% 1)
}

# The workloads of some `iterations` of the models' chains, for settle_device().
sampler_work <- function(models, panel, chains, iterations) {
  work <- function(loci, chains, ...) {
    workload("sampler",
      individuals = panel$swept %||% 0, loci = loci, chains = chains, iterations = iterations, ...
    )
  }
  if (!is_mixed_model(models[[1]])) {
    return(list(work(ncol(panel$loci), chains * length(models))))
  }
  lapply(unname(models), function(model) {
    random <- Filter(function(term) term$kind == "random_columns", model$terms)
    by_column <- function(f) sum(vapply(random, function(term) term$prior$size * f(term), 0))
    loci <- function(term) length(term[["markers"]]$sets[[1]]$mean)
    effects <- function(term) {
      length(term$parts) * term$levels + length(term$cells$row) +
        length(term[["dense"]]$loadings) / 100
    }
    stages <- function(term) {
      generations <- length(term[["pedigree"]]$generation)
      is_imputed <- !is.null(term[["markers"]][["imputation"]])
      12 + length(term$parts) * generations + is_imputed * 6 * generations
    }
    work(by_column(loci), chains, effects = by_column(effects), stages = by_column(stages))
  })
}

stored_column_count <- function(model) {
  blocks <- Filter(has_marker_part, model[["blocks"]])
  if (is_mixed_model(model)) sum(lengths(lapply(blocks, `[[`, "columns"))) else 1
}

# About what one task's `state` takes in the back end, and its `results` on the host.
task_bytes <- function(model, panel, settings) {
  chains <- settings$chains
  kept <- kept_draws(max(settings$longest, settings$iterations), settings)
  with_engine_errors(call = NULL, cpp_task_bytes(panel, list(model), list(
    chains = chains, first_chain = 0, burn_in = 0, seed = 0, traces = kept,
    traced = min(kept, stored_draws),
    stored = if (settings$store) min(kept * chains, max(most_stored(settings), chains)) else 0
  )))
}
