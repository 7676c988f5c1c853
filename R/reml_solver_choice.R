# Chooses the solver of a mixed model. Each way to solve it is a *plan*: a workload
# (R/run_devices.R) with the `solver`'s handle, its `method`, and the `model` in the form that it
# takes. A model says which `solver` is asked for, and what its fit needs of it.

# "auto" leaves the exact solvers for a fit that would take them longer than this.
most_exact_seconds <- 120
# It does so sooner if the iterative solver would approximate nothing.
most_needless_seconds <- 2
# Beyond so many effects of sparse relations, even planning an exact solver takes too long.
most_planned_effects <- 6e5

# The `plan` and the `context` with its back end. The caller must close that plan's solver.
choose_solver <- function(model, relations, context) {
  plans <- solver_plans(model, relations, context)
  chosen <- NULL
  on.exit(close_plans(Filter(function(x) !identical(x$solver, chosen$plan$solver), plans)))
  remedy <- "The model has {counted(length(model$response), 'observation')}. Fit fewer traits,
             terms or individuals at once, or use {.fn fit_bayes}."
  refusals <- list()
  for (plan in plans) {
    settled <- settle_device(context, plan_workloads(plan, relations))
    own <- tryCatch(
      choose_backend(settled, plan, c(cli::format_inline(remedy), if (!is.null(plan$errors)) {
        "Or use {.code reliability = FALSE}, which needs much less."
      })),
      cubreed_error_memory = identity
    )
    if (!inherits(own, "error")) {
      return(chosen <- list(plan = plan, context = own))
    }
    refusals <- c(refusals, list(own))
  }
  needs <- lapply(plans, cpp_workload_memory, "portable")
  bytes <- vapply(needs, function(own) own$device + own$host, 0)
  rlang::cnd_signal(refusals[[which.min(bytes)]])
}

close_plans <- function(plans) {
  for (plan in plans) cpp_close_solver(plan$solver)
}

# The plans, with the best first.
solver_plans <- function(model, relations, context) {
  forced <- getOption("cubreed.solver")
  asked <- if (is.null(forced)) model$solver else if (forced == "iterative") forced else "exact"
  is_planned <- asked == "exact" || (asked == "auto" && can_plan_exactly(model, relations))
  exact <- if (is_planned) plans_for(model, relations, context, 0)
  if (!is.null(forced) && asked == "exact") {
    check_choice(forced, c(names(exact), "iterative"), "options(cubreed.solver)", context$call)
    exact <- exact[forced]
  }
  seconds <- exact_plan_seconds(exact, relations, context)
  exact <- unname(exact[order(seconds)])
  if (asked == "exact") {
    return(exact)
  }
  model <- iterative_model(model, relations)
  iterative <- unname(plans_for(model, relations, context, model$tolerance))
  is_quick <- sort(seconds) <= exact_seconds_worth(iterative[[1]], relations, context)
  c(exact[is_quick], iterative, exact[!is_quick])
}

# With a `tolerance` of zero these are the exact plans, by name, and otherwise the iterative one.
plans_for <- function(model, relations, context, tolerance) {
  levels <- dense_levels(model, relations, is_exact = tolerance == 0)
  check_factorisable(max(0, levels), "related level", if (tolerance == 0) {
    "That is the limit of the exact solvers, for the individuals with records in a genomic relation
     and for the whole pedigree in single-step. {.code solver = \"iterative\"} takes more."
  } else {
    "That is for dominance, a dense matrix of your own, or the levels of a product of relations."
  }, context$call)
  parameters <- length(parameter_space(model, 0, context$call)$start)
  engine <- c(engine_model(model), list(markers = engine_markers(model, relations)))
  rounds <- if (parameters == 0) 0 else 5 + 2 * sqrt(parameters)
  is_approximate <- tolerance > 0 && model$with_errors && needs_approximation(model, relations)
  errors <- if (is_approximate) approximation_workload(model, relations)
  solvers <- with_engine_errors(call = context$call, {
    cpp_plan_solvers(engine, rounds, parameters, tolerance, errors$solves %||% 0)
  })
  Map(function(solver, method) {
    workload("solver",
      solver = solver, method = method, rounds = rounds, host_bytes = 8 * sum(levels^2),
      terms = engine$terms, model = model, errors = errors
    )
  }, solvers, names(solvers))
}

# The side of each dense relation. The exact solvers have single-step's whole.
dense_levels <- function(model, relations, is_exact) {
  whole <- Filter(function(x) is_exact && inherits(x, "cubreed_relation_single_step"), relations)
  c(vapply(dense_terms(model), function(x) nrow(x$places), 0), lengths(lapply(whole, `[[`, "ids")))
}

can_plan_exactly <- function(model, relations) {
  rooted <- Filter(function(term) !is.null(term$root), model$terms)
  effects <- vapply(rooted, function(term) nrow(term$places) * nrow(term$columns), 0)
  max(0, dense_levels(model, relations, TRUE)) <= most_factorised_rows &&
    sum(effects) <= most_planned_effects
}

# How long an exact solver may take, and still be chosen before the `iterative` plan.
exact_seconds_worth <- function(iterative, relations, context) {
  model <- iterative$model
  is_approximate <- iterative$rounds > 0 || model$with_errors
  most <- if (is_approximate) model$exact_seconds else most_needless_seconds
  max(most, plan_seconds(iterative, relations, context))
}

# The solvers differ in their least residual variance. So a small model has the CPU's choice of one
# on any device.
exact_plan_seconds <- function(plans, relations, context) {
  on_cpu <- vapply(plans, plan_seconds, 0, relations, derive_context(context, device = "cpu"))
  if (any(on_cpu < 0.1)) on_cpu else vapply(plans, plan_seconds, 0, relations, context)
}

plan_seconds <- function(plan, relations, context) {
  sum(vapply(plan_workloads(plan, relations), workload_seconds, 0, context))
}

plan_workloads <- function(plan, relations) {
  c(list(plan), relating_workloads(plan$model, relations))
}

# What it takes to relate the levels of the dense terms that have genotypes.
relating_workloads <- function(model, relations) {
  genomic <- Filter(function(term) any(term_relation_names(term) %in% names(model$recipes)), {
    dense_terms(model)
  })
  lapply(unname(genomic), function(term) {
    count <- data.table::uniqueN(term$places[[1]])
    size <- dim(relations$dominance$genotypes)
    if (inherits(relations[[term_relation_names(term)[[1]]]], "cubreed_relation_single_step")) {
      return(product_workload(length(relations$genetic$ids), count, size[[1]] + size[[2]] / 10))
    }
    product_workload(count, count, size[[2]], symmetric = TRUE, in_integers = TRUE)
  })
}

# Settles the device for `count` models like this one, which will be fitted one by one.
settle_for_models <- function(context, model, relations, count) {
  if (context$is_settled) {
    return(context)
  }
  plans <- solver_plans(model, relations, context)
  on.exit(close_plans(plans))
  settle_device(context, rep(plan_workloads(plans[[1]], relations), count))
}
