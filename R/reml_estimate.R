# Estimates a system's parameters (R/reml_solver.R), and leaves its solver at them.

# The result is as from climb(), with the `system`, whose space has lost any `confounded` variances.
# With no iterations it has only the information at the start.
estimate_parameters <- function(system, start, most_iterations) {
  if (length(system$space$start) == 0) {
    point <- first_point(system, numeric())
    return(list(system = system, point = point, iterations = 0L, converged = TRUE))
  }
  starts <- if (length(start) > 0) list(parameters_near(start, system$model, system$space))
  starts <- starts %||% default_starts(system)
  point <- if (!is_iterative(system)) first_point(system, starts[[1]])
  confounded <- confounded_columns(system)
  if (length(unlist(confounded)) > 0) {
    system$model$terms <- Map(function(term, columns) {
      term$given[columns, columns] <- 0
      term
    }, system$model$terms, confounded)
    system$space <- parameter_space(system$model, system$space$least_residual, system$context$call)
    climbed <- estimate_parameters(system, start, most_iterations)
    return(c(climbed, list(confounded = confounded)))
  }
  progress <- progress_bar(if (system$context$progress) "REML", NA)
  climbed <- if (!is_iterative(system)) {
    exact_estimates(system, point, starts, most_iterations, progress)
  } else if (most_iterations > 0) {
    sampled_estimates(system, starts, most_iterations, progress)
  } else {
    information_alone(system, starts[[1]])
  }
  c(list(system = with_floor(system, climbed$floor)), climbed)
}

# The solver is at the first `point` of the first of the `starts`.
exact_estimates <- function(system, point, starts, most_iterations, progress) {
  climb_from <- function(point) {
    climb(system, point, most_iterations, least_gain(system), function(memory, point) {
      progress(memory$iteration)
      FALSE
    })
  }
  climbed <- climb_from(point)
  for (parameters in further_starts(system, starts, climbed, most_iterations)) {
    climbed <- higher_climb(climbed, climb_from(first_point(system, parameters)), system)
  }
  climbed
}

# The other starts to climb from, once the first has been `climbed`.
further_starts <- function(system, starts, climbed, most_iterations) {
  if (length(starts) == 1 && most_iterations > 1 && has_lost_field(system, climbed$point)) {
    starts <- c(starts, list(system$space$start, smooth_start(system)))
  }
  unique(starts)[-1]
}

# Once a field's variance is zero its autocorrelations cannot move, though others might revive it.
has_lost_field <- function(system, point) {
  any(unlist(Map(function(own, values) {
    length(autocorrelation_places(own)) > 0 && all(values$covariance == 0)
  }, system$space$terms, point$values)))
}

# Of two results of climb(), the one with the higher likelihood. The solver is at the peak of the
# `second` beforehand, and is left at that of the one that is returned.
higher_climb <- function(first, second, system) {
  if (second$point$height > first$point$height + 1e-4) {
    return(second)
  }
  first_point(system, first$point$parameters)
  first
}

first_point <- function(system, parameters) {
  checked_point(system, evaluate_point(system, parameters))
}

checked_point <- function(system, point) {
  point %||% abort_cubreed("numerical", c(
    "The variances leave the records without a proper covariance matrix.",
    i = "Check that any that are given are in the traits' units, and that the residual's is not far
         smaller than the others."
  ), call = system$context$call)
}

# The rise in log-likelihood below which REML stops. It is the rise from moving a parameter by
# 0.00005 standard errors, or by 0.005 where a round takes seconds.
least_gain <- function(system) {
  if (round_seconds(system, "cpu") > 2) 1e-5 else 1e-9
}

# By term, the columns whose variance is not given and cannot be estimated, because the fixed
# effects take up all that they could explain.
confounded_columns <- function(system) {
  freedom <- length(system$model$response) - system$model$coefficients
  traces <- if (is_iterative(system)) fixed_model_traces(system)
  Map(function(term, trace) {
    size <- rowSums(matrix(diagonal(trace), nrow(term$columns)))
    is_confounded <- size < 1e-8 * freedom & is.na(diagonal(term$given))
    which(is_confounded & (term$form %in% c("us", "diag") || all(is_confounded)))
  }, system$model$terms, traces %||% cpp_solver_traces(system$solver))
}

# One random vector's estimate of the traces in the model without random effects, which is quick to
# solve. They are zero for the same columns as in any other.
fixed_model_traces <- function(system) {
  values <- parameter_values(system, system$space$start)
  for (label in setdiff(names(values), "residual")) values[[label]]$covariance[] <- 0
  if (is.na(move_solver(system, values))) checked_point(system, NULL)
  random <- cpp_uniforms(length(system$model$response), 1L, "confounded variances") - 0.5
  projected <- solve_loosely(system, cbind(random * sqrt(12)), 1e-10)
  point <- list(parameters = system$space$start, values = values)
  Map(function(number, columns) {
    matrix(term_forms(number, system, point, projected)[seq_len(columns^2)], columns)
  }, seq_along(values), lengths(system$blocks))
}
