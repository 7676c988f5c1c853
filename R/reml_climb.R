# Maximises the restricted likelihood (R/reml_likelihood.R). Each round goes to the peak of a
# quadratic within the parameters' limits (R/reml_limits.R), or part of the way if that is no
# higher. The quadratic has the average information, which a secant update corrects towards the
# observed information near the peak (as in Dennis, Gay and Welsch 1981).

# Added to the information, so that a step stays finite where variances cannot be told apart.
information_ridge <- 1e-10

# Returns the last `point`, its `slope`, the quadratic's `peak` and the slope's `rise` to that, the
# `iterations`, and whether they `converged`. The solver is left at that point. `least_gain` is the
# rise in log-likelihood that is worth a round. Each round starts by calling `watch(memory, point)`,
# which returns TRUE to make it the last. A climb can go on from those two.
climb <- function(system, point, most_iterations, least_gain, watch, memory = NULL) {
  faces <- function(parameters) ncol(boundary_normals(system$space$limits, parameters))
  memory <- memory %||% list(iteration = 1L, correction = 0)
  repeat {
    must_stop <- watch(memory, point)
    slope <- likelihood_slope(system, point)
    from <- point$parameters
    information <- climbing_information(system, from, slope)
    last <- memory$last
    correction <- secant_correction(memory$correction, information, last, from, slope$gradient)
    information <- positive_definite(information + correction, diagonal(information))
    peak <- quadratic_peak(
      from, slope$gradient, information, system$space, max(0, last$rise %||% Inf)
    )
    rise <- sum(slope$gradient * (peak - from))
    if (must_stop || memory$iteration >= most_iterations) break
    if (rise < 2 * least_gain && faces(peak) <= faces(from)) break
    step <- if (is_iterative(system)) higher_sampled_point else higher_point
    higher <- step(system, point, peak, rise)
    if (is.null(higher)) break
    point <- higher
    last <- list(parameters = from, gradient = slope$gradient, rise = rise)
    memory <- list(iteration = memory$iteration + 1L, correction = correction, last = last)
  }
  list(
    point = point, slope = slope, peak = peak, rise = rise, iterations = memory$iteration,
    converged = rise < max(1e-4, 2 * least_gain) && !is_unbounded(system, slope)
  )
}

# The expected information of a variance is at least half of size^2 / degrees of freedom.
with_ridge <- function(system, slope) {
  freedom <- length(system$model$response) - system$model$coefficients
  floor <- pmax(slope$size^2 / freedom, diagonal(slope$information), 1e-6)
  slope$information + diag(information_ridge * floor, length(floor))
}

# Directions that change nothing, and parameters that are pressed against a bound, get information
# of their own, so that they cannot make the whole indefinite.
climbing_information <- function(system, parameters, slope) {
  information <- with_ridge(system, slope)
  if (all(slope$curvature == 0)) {
    return(information)
  }
  for (own in Filter(function(own) !is.null(own$structure$gauge), system$space$terms)) {
    at <- own$at[seq_along(own$structure$start)]
    turns <- diagonal(information)[at] * own$structure$gauge(parameters[at])
    sizes <- pmax(colSums(turns^2 / diagonal(information)[at]), 1e-300)
    information[at, at] <- information[at, at] + turns %*% (t(turns) / sizes)
  }
  for (limit in Filter(function(limit) length(limit$base) == 1, system$space$limits)) {
    is_pressed <- limit_matrix(limit, parameters) <= rounding_eigenvalue &&
      limit$sign * slope$gradient[[limit$at]] < 0
    if (is_pressed) information[limit$at, limit$at] <- 1e4 * information[limit$at, limit$at]
  }
  sizes <- diagonal(information) + abs(diagonal(slope$curvature))
  positive_definite(information + slope$curvature, sizes)
}

# Where the likelihood curves upwards, it is climbed as if it curved down as much. `sizes` are those
# of the diagonal.
positive_definite <- function(information, sizes) {
  scale <- tcrossprod(sqrt(sizes))
  spectrum <- eigen(information / scale, symmetric = TRUE)
  if (min(spectrum$values) > information_ridge / 2) {
    return(information)
  }
  values <- pmax(abs(spectrum$values), ifelse(spectrum$values < 0, 1e-3, information_ridge))
  spectrum$vectors %*% (values * t(spectrum$vectors)) * scale
}

# A symmetric rank-one update, so that the information explains the `last` change of the gradient.
# Far from the peak, where the information changes quickly, there is none.
secant_correction <- function(correction, information, last, parameters, gradient) {
  if (is.null(last) || last$rise > 0.3) {
    return(0)
  }
  change <- parameters - last$parameters
  error <- last$gradient - gradient - c((information + correction) %*% change)
  sizes <- diagonal(information)
  along <- sum(error * change)
  if (abs(along) > 0.01 * sqrt(sum(error^2 / sizes) * sum(change^2 * sizes))) {
    correction <- correction + tcrossprod(error) / along
  }
  # It may not take most of the information in any direction.
  rest <- (0.9 * information + correction) / tcrossprod(sqrt(sizes))
  if (least_eigenvalue(rest) > 0) correction else 0
}

# The first of the `peak` and the points halfway back towards `from` that gains enough. If none
# does, it is NULL, and the solver goes back. Gains too small for the solvers' rounding to show are
# taken on trust.
higher_point <- function(system, from, peak, rise) {
  noise <- if (rise < 1e-5) 1e-5 else 0
  for (fraction in 2^-(0:20)) {
    parameters <- if (fraction == 1) peak else from$parameters + fraction * (peak - from$parameters)
    point <- evaluate_point(system, parameters)
    if (isTRUE(point$height >= from$height + 0.1 * fraction * rise - noise)) {
      return(point)
    }
  }
  move_solver(system, from$values)
  NULL
}

# With records that are copies of each other, the likelihood rises for ever as the residual falls.
is_unbounded <- function(system, slope) {
  at <- system$space$terms$residual$at
  least <- system$space$least_residual
  any(abs(slope$gradient[at]) * least > 0.2)
}
