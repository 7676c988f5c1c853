# Chooses and drives the solver of a mixed model (src/core/reml/solver.h). A *system* is a `model`
# with its open `solver` and that one's `method`, its `relations` and dense `matrices`, the `space`
# of its parameters, the `blocks` and the design's `cells` of each term's columns in the engine, and
# its `context`.

# Returns `work(system)`, and closes the solver whatever happens.
with_system <- function(model, relations, context, work) {
  plans <- solver_plans(model, relations, context)
  on.exit(lapply(plans, function(plan) cpp_close_solver(plan$solver)))
  chosen <- choose_solver(plans, model, relations, context)
  context <- chosen$context
  used <- unique(unlist(lapply(model$terms, term_relation_names)))
  relations[used] <- Map(prepared_relation, relations[used], model$recipes[used], list(context))
  matrices <- lapply(unname(dense_terms(model)), function(term) {
    relate_places(term, term$places, term$places, relations, NULL, context)
  })
  model$terms <- with_own_relations(model, matrices, relations)
  with_engine_errors(call = context$call, {
    started <- cpp_start_solver(chosen$plan$solver, matrices, engine_job(context))
    work(list(
      model = model, solver = chosen$plan$solver, method = chosen$plan$method,
      plan = chosen$plan, relations = relations, matrices = matrices, context = context,
      space = parameter_space(model, started$least_residual, context$call),
      blocks = lapply(chosen$plan$terms, `[[`, "block"),
      cells = lapply(chosen$plan$terms, cells_by_column), form_products = started$form_products
    ))
  })
}

# From an engine_term(), numbered from 1.
cells_by_column <- function(term) {
  column <- factor(term$column, seq_len(term$columns) - 1L)
  lapply(unname(split(seq_along(column), column)), function(at) {
    list(
      observation = term$observation[at] + 1L, level = term$level[at] + 1L, value = term$value[at]
    )
  })
}

# Each dense term gets the mean relation of its records' levels with themselves, in the engine's
# units.
with_own_relations <- function(model, matrices, relations) {
  Map(function(term, number) {
    if (!is.na(number)) {
      own <- mean(diagonal(matrices[[number]])[term$cells$level]) / relation_size(term, relations)
      term$own_relation <- if (own > 0) own
    }
    term
  }, model$terms, matrix_numbers(model))
}

relation_size <- function(term, relations) {
  prod(vapply(relations[term_relation_names(term)], `[[`, 0, "size"))
}

term_relation_names <- function(term) {
  vapply(Filter(function(part) part$kind != "ar1", unname(term$parts)), relation_name, "")
}

# A workload (R/run_devices.R) for each way to solve the model, with the fastest first.
solver_plans <- function(model, relations, context) {
  levels <- vapply(dense_terms(model), function(term) nrow(term$places), 0)
  whole <- Filter(function(x) inherits(x, "cubreed_relation_single_step"), relations)
  levels <- c(levels, lengths(lapply(whole, `[[`, "ids")))
  check_factorisable(max(0, levels), "related level", paste(
    "That is for the individuals of a genomic relation, the whole pedigree in single-step, or the",
    "levels of a product of relations. {.fn fit_bayes} and a pedigree alone have no such limit."
  ), context$call)
  parameters <- length(parameter_space(model, 0, context$call)$start)
  engine <- engine_model(model)
  rounds <- expected_rounds(model, parameters)
  solvers <- with_engine_errors(cpp_plan_solvers(engine, rounds, parameters), context$call)
  solvers <- solvers[allowed_solvers(names(solvers), context$call)]
  plans <- unname(Map(function(solver, method) {
    workload("solver",
      solver = solver, method = method, rounds = rounds, host_bytes = 8 * sum(levels^2),
      terms = engine$terms
    )
  }, solvers, names(solvers)))
  plans[order(vapply(plans, workload_seconds, 0, context))]
}

expected_rounds <- function(model, parameters) {
  if (parameters == 0) 0 else 5 + 2 * sqrt(parameters)
}

# The `usable` solvers, or the one that options(cubreed.solver) forces in order to compare them.
allowed_solvers <- function(usable, call) {
  forced <- getOption("cubreed.solver")
  if (!is.null(forced)) check_choice(forced, usable, "options(cubreed.solver)", call)
  forced %||% usable
}

# What it takes to relate the genotyped levels.
relating_workloads <- function(model, relations) {
  genomic <- Filter(function(term) any(term_relation_names(term) %in% names(model$recipes)), {
    dense_terms(model)
  })
  lapply(unname(genomic), function(term) {
    count <- data.table::uniqueN(term$places[[1]])
    markers <- ncol(relations$dominance$genotypes)
    product_workload(count, count, markers, symmetric = TRUE, in_integers = TRUE)
  })
}

# The fastest `plan` that there is memory for, and the `context` with its back end.
choose_solver <- function(plans, model, relations, context) {
  context <- settle_device(context, c(plans[1], relating_workloads(model, relations)))
  remedy <- "The model has {counted(length(model$response), 'observation')}. Fit fewer traits,
             terms or individuals at once, or use {.fn fit_bayes}."
  refusals <- list()
  for (plan in plans) {
    chosen <- tryCatch(
      choose_backend(context, plan, cli::format_inline(remedy)),
      cubreed_error_memory = identity
    )
    if (!inherits(chosen, "error")) {
      return(list(plan = plan, context = chosen))
    }
    refusals <- c(refusals, list(chosen))
  }
  needs <- lapply(plans, cpp_workload_memory, "portable")
  bytes <- vapply(needs, function(own) own$device + own$host, 0)
  rlang::cnd_signal(refusals[[which.min(bytes)]])
}

# Settles the device for `count` models like this one, which will be fitted one by one.
settle_for_models <- function(context, model, relations, count) {
  if (context$is_settled || count == 1) {
    return(context)
  }
  plans <- solver_plans(model, relations, context)
  on.exit(lapply(plans, function(plan) cpp_close_solver(plan$solver)))
  settle_device(context, rep(c(plans[1], relating_workloads(model, relations)), count))
}

# Solves V a + X b = observations, X'a = fixed, for each column.
solve_system <- function(system, observations, fixed = NULL) {
  fixed <- fixed %||% matrix(0, system$model$coefficients, ncol(observations))
  cpp_solver_solve(system$solver, observations, fixed)
}

# Z' times a vector, as a matrix of the term's levels by its columns.
level_sums <- function(system, number, by_observation) {
  sums <- cpp_solver_design_product(system$solver, number, cbind(by_observation), TRUE)
  matrix(sums, nrow(system$model$terms[[number]]$places))
}

# Z times such a matrix.
spread_effects <- function(system, number, effects) {
  dim(effects) <- c(length(effects), 1)
  c(cpp_solver_design_product(system$solver, number, effects, FALSE))
}
