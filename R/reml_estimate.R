# Estimates a system's parameters (R/reml_solver.R), and leaves its solver at them.

# The result is as from climb(), with the `system`, whose space has lost any `confounded` variances.
estimate_parameters <- function(system, start, most_iterations) {
  if (length(system$space$start) == 0) {
    point <- first_point(system, numeric())
    return(list(system = system, point = point, iterations = 0L, converged = TRUE))
  }
  starts <- if (length(start) > 0) list(parameters_near(start, system$model, system$space))
  starts <- starts %||% default_starts(system)
  point <- first_point(system, starts[[1]])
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
  climb_from <- function(point) climb(system, point, most_iterations, least_gain(system), progress)
  climbed <- climb_from(point)
  if (length(starts) == 1 && most_iterations > 1 && has_lost_field(system, climbed$point)) {
    starts <- c(starts, list(system$space$start, smooth_start(system)))
  }
  for (parameters in unique(starts)[-1]) {
    climbed <- higher_climb(climbed, climb_from(first_point(system, parameters)), system)
  }
  c(list(system = system), climbed)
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
  evaluate_point(system, parameters) %||% abort_cubreed("numerical", c(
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
  Map(function(term, trace) {
    size <- rowSums(matrix(diagonal(trace), nrow(term$columns)))
    is_confounded <- size < 1e-8 * freedom & is.na(diagonal(term$given))
    which(is_confounded & (term$form %in% c("us", "diag") || all(is_confounded)))
  }, system$model$terms, cpp_solver_traces(system$solver))
}

# The `estimate` of each element of `f(parameters)`, its standard error `sd` by the delta method,
# and whether it is `identified` by the data, or `is_known` beforehand. There is no standard error
# for one that is unidentified, known, or held by a boundary.
estimated <- function(f, estimates) {
  parameters <- estimates$parameters
  value <- f(parameters)
  slopes <- as.numeric(unlist(derivatives(f, parameters)))
  dim(slopes) <- c(length(value), length(parameters))
  slopes[!is.finite(slopes)] <- 0
  variance_by <- function(covariance) rowSums((slopes %*% covariance) * slopes)
  alone <- c(slopes^2 %*% estimates$spread^2)
  identified <- variance_by(estimates$unlimited) <= alone * 1e-3 / information_ridge
  variance <- variance_by(estimates$covariance)
  list2DF(list(
    estimate = replace(unname(value), is.nan(value), NA),
    sd = sqrt(ifelse(identified & variance > 1e-14 * alone & is.finite(value), variance, NA)),
    identified = identified, is_known = alone == 0
  ))
}

# The `estimates` that estimated() takes, from the result of estimate_parameters(). A residual
# variance at the least that the solver allows is reported as 0.
parameter_estimates <- function(climbed) {
  system <- climbed$system
  parameters <- climbed$point$parameters
  if (length(parameters) == 0) {
    none <- matrix(0, 0, 0)
    return(list(
      parameters = parameters, rise = 0, covariance = none, unlimited = none, spread = numeric()
    ))
  }
  own <- system$space$terms$residual
  residual <- own$covariance(parameters[own$at])
  residual <- by_block(residual, system$model$terms$residual, function(x) {
    with_least_eigenvalue(x, 1.001 * system$space$least_residual, 0)
  })
  parameters[own$at] <- own$structure$from(residual)
  # What the likelihood gains by that, unless it rises for ever.
  rise <- climbed$converged * sum(climbed$slope$gradient * (parameters - climbed$point$parameters))
  c(list(parameters = parameters, rise = rise), parameter_errors(system, climbed))
}

# A function of the parameters that gives each term's covariance matrix, in the traits' units.
covariances_of <- function(system) {
  function(parameters) {
    Map(function(term, own) {
      own$covariance(parameters[own$at]) * tcrossprod(term$columns$unit)
    }, system$model$terms, system$space$terms)
  }
}

# What a fit keeps of a model's parameters: by term, the `covariances` and `correlations`, each with
# its `estimate` and `sd` as matrices, and whether it is `identified`; and a table of the
# `autocorrelations`.
describe_parameters <- function(system, estimates) {
  terms <- system$model$terms
  as_matrices <- function(f) {
    table <- estimated(function(x) unlist(lapply(covariances_of(system)(x), f)), estimates)
    owner <- rep(seq_along(terms), vapply(terms, function(x) nrow(x$columns)^2, 0))
    Map(function(term, own) {
      names <- term$columns$name
      own$identified <- own$identified | !c(term$is_informed)
      own <- own[c("estimate", "sd", "identified")]
      lapply(own, matrix, length(names), dimnames = list(names, names))
    }, terms, split(table, owner))
  }
  autocorrelations <- estimated(function(parameters) {
    unlist(lapply(system$space$terms, function(own) own$autocorrelations(parameters[own$at])))
  }, estimates)
  names <- unlist(lapply(unname(terms), function(term) term$autocorrelations$name))
  covariances <- as_matrices(identity)
  # The autocorrelations of a term without variance stay wherever REML left them.
  is_absent <- vapply(covariances, function(x) all(x$estimate == 0), TRUE)
  counts <- vapply(terms, function(term) nrow(term$autocorrelations), 0L)
  autocorrelations$sd[rep(is_absent, counts)] <- NA
  list(
    covariances = covariances,
    correlations = as_matrices(function(x) x / outer(sqrt(diagonal(x)), sqrt(diagonal(x)))),
    autocorrelations = data.frame(term = as.character(names), autocorrelations)
  )
}
