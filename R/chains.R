# Plans and runs the chains. `longest` is the length that they may be extended to.
chain_settings <- function(iterations, burn_in, thin, chains, call = caller_env()) {
  if (!is.null(iterations)) check_count(iterations, call = call)
  burn_in <- burn_in %||% if (is.null(iterations)) 1000 else iterations %/% 5
  check_count(burn_in, min = 0, max = 2e9, call = call)
  check_count(thin, call = call)
  check_count(chains, max = 4096, call = call)
  longest <- iterations %||% (burn_in + 128000)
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
  as.list(c(
    iterations = iterations[[1]], longest = longest[[1]], burn_in = burn_in[[1]], thin = thin[[1]],
    chains = chains[[1]]
  ))
}

# The engine's results, with the `traces`, their `diagnostics`, and the `settings` as they ended.
run_chains <- function(model, genotypes, settings, progress, call = caller_env()) {
  if (progress) {
    bar <- cli::cli_progress_bar("Sampling", total = settings$iterations, auto_terminate = FALSE)
  }
  update <- function(...) if (progress) cli::cli_progress_update(..., id = bar)
  last <- NULL
  review <- function(parameters, values) {
    traces <- parameter_traces(parameters, model, settings$chains)
    values <- split_traces(values, length(model$engine$traced_slots), settings$chains)
    last <<- list(traces = traces, diagnostics = diagnose_chains(traces, values))
    converged <- is.null(convergence_problem(last$diagnostics$monitored))
    if (!converged && settings$iterations < settings$longest) {
      settings$iterations <<- 2 * settings$iterations - settings$burn_in
      update(inc = 0, total = settings$iterations, status = "(extended, to converge)")
    }
    settings$iterations
  }
  run <- with_engine_errors(
    cpp_run_chains(model$engine, genotypes, settings, function(done) update(set = done), review),
    call
  )
  c(run, last, list(settings = settings))
}

# A matrix of draws by chains for each of the `count` variables in `trace`.
split_traces <- function(trace, count, chains) {
  dim(trace) <- c(count, length(trace) / count)
  lapply(seq_len(count), function(k) matrix(trace[k, ], ncol = chains, byrow = TRUE))
}

# In the trait's units. The engine's order is that of src/core/bayes_state.h.
parameter_traces <- function(trace, model, chains) {
  random <- names(model$priors$random)
  unit <- model$scale^2
  units <- c(genetic = unit, residual = unit * model$mean_weight, marker = unit, prob_zero = 1)
  units[random] <- unit
  traces <- Map(`*`, units, split_traces(trace, length(units), chains))
  variances <- c("genetic", "residual", random)
  traces$h2 <- traces$genetic / Reduce(`+`, traces[variances])
  traces[c(variances, "h2", "marker", if (is.null(model$priors$markers$prob_zero)) "prob_zero")]
}
