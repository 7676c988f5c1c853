# The restricted log-likelihood (Patterson and Thompson 1971) and its derivatives. With V_i the
# derivative of V by parameter i, f_i = V_i P y, and P as in src/core/reml/solver.h:
#   log-likelihood = -(log det V + log det X'V^-1 X + y'P y) / 2
#   gradient_i     = (y'P f_i - tr(P V_i)) / 2
#   average information_ij = f_i' P f_j / 2      (Gilmour, Thompson and Cullis 1995)
#
# A `system` is from open_system() in R/reml_solver.R.

# The likelihood's `height` at these `parameters`, with the terms' `values`, `projected` = P y and
# the `fixed` effects; or NULL if V is singular. The solver stays at this point. The iterative
# solver gives no height, but keeps its `solution`, and uses any `controls` that the system has.
evaluate_point <- function(system, parameters) {
  values <- parameter_values(system, parameters)
  determinants <- move_solver(system, values)
  if (is.na(determinants)) {
    return(NULL)
  }
  response <- system$model$response
  solution <- solve_system(system, cbind(response), with_effects = TRUE, controls = system$controls)
  height <- -(determinants + sum(response * solution$observations)) / 2
  list(
    parameters = parameters, values = values, projected = solution$observations,
    fixed = solution$fixed, height = if (is_iterative(system)) NA_real_ else height,
    solution = if (is_iterative(system)) solution
  )
}

# By term, the `covariance` and any `root` that the solver takes.
parameter_values <- function(system, parameters) {
  Map(function(own, label) {
    covariance <- own$expanded(parameters[own$at])
    if (label == "residual") {
      covariance <- by_block(covariance, system$model$terms$residual, function(x) {
        with_least_eigenvalue(x, system$space$least_residual)
      })
    }
    list(covariance = covariance, root = if (!is.null(own$root)) own$root(parameters[own$at]))
  }, system$space$terms, names(system$space$terms))
}

# Sets the solver at such values. Returns the likelihood's log determinants, or NA if V is singular.
move_solver <- function(system, values) {
  cpp_solver_evaluate(system$solver, unname(values))
}

by_block <- function(covariance, term, f) {
  for (own in split(seq_len(nrow(covariance)), term$columns$block)) {
    covariance[own, own] <- f(covariance[own, own, drop = FALSE])
  }
  covariance
}

# The `gradient` and average `information` at the point where the solver is, with
#   size       for each parameter, a bound on tr(P V_i)
#   curvature  what a structure that is not linear adds to the information
# On the iterative solver the point brings its own `traces` and `gradient`, and perhaps its
# `information` (R/reml_sampled_forms.R).
likelihood_slope <- function(system, point) {
  traces <- point$traces %||% cpp_solver_traces(system$solver)
  terms <- Map(term_slope, seq_along(traces), traces, MoreArgs = list(system, point))
  field <- function(name) lapply(terms, `[[`, name)
  products <- do.call(cbind, field("products"))
  information <- if (is_iterative(system)) {
    point$information %||% loose_information(system, products, point$tolerance)
  } else {
    crossprod(products, solve_system(system, products)$observations) / 2
  }
  curvature <- 0 * information
  for (k in seq_along(terms)) {
    at <- system$space$terms[[k]]$at
    curvature[at, at] <- terms[[k]]$curvature %||% 0
  }
  list(
    gradient = point$gradient %||%
      ((c(crossprod(products, point$projected)) - unlist(field("trace"))) / 2),
    information = (information + t(information)) / 2, curvature = curvature,
    size = unlist(field("size"))
  )
}

term_slope <- function(number, trace, system, point) {
  own <- system$space$terms[[number]]
  parameters <- point$parameters[own$at]
  if (length(parameters) == 0) {
    return(NULL)
  }
  trace[!same_block(system$blocks[[number]])] <- 0
  sums <- level_sums(system, number, point$projected)
  related <- cpp_solver_relate(system$solver, number, sums, NULL)
  changes <- derivatives(own$expanded, parameters)
  slope <- list(
    products = vapply(changes, change_product, system$model$response,
      related, system$cells[[number]], length(system$model$response)
    ),
    trace = vapply(changes, function(change) sum(change * trace), 0),
    size = trace_bounds(changes, trace, own$structure$turn),
    curvature = if (isTRUE(own$structure$is_curved)) {
      structure_curvature(own$expanded, parameters, (crossprod(sums, related) - trace) / 2)
    }
  )
  if (is.null(own$root)) slope else with_field_slopes(slope, number, sums, trace, system, point)
}

# Z times the effects `related` %*% `change`, for `count` observations. A change is mostly zero, so
# this visits the design's `cells` of only the columns that it touches.
change_product <- function(change, related, cells, count) {
  used <- which(rowSums(change != 0) > 0)
  effects <- related[, used, drop = FALSE] %*% change[used, used, drop = FALSE]
  product <- numeric(count)
  for (k in seq_along(used)) {
    own <- cells[[used[[k]]]]
    product[own$observation] <- product[own$observation] + own$value * effects[own$level, k]
  }
  product
}

# Bounds on sum(change * trace). They are tightest in the columns that the parameters belong to.
trace_bounds <- function(changes, trace, turn) {
  if (!is.null(turn)) {
    turn <- kronecker(diag(nrow(trace) / nrow(turn)), turn)
    back <- backsolve(turn, diag(nrow(turn)))
    trace <- crossprod(turn, trace %*% turn)
    changes <- lapply(changes, function(change) back %*% change %*% t(back))
  }
  sizes <- tcrossprod(sqrt(abs(diagonal(trace))))
  vapply(changes, function(change) sum(abs(change) * sizes), 0)
}

# A field's autocorrelations change its relation, and not the covariance of its columns.
with_field_slopes <- function(slope, number, sums, trace, system, point) {
  own <- system$space$terms[[number]]
  covariance <- point$values[[number]]$covariance
  for (k in match(autocorrelation_places(own), own$at)) {
    direction <- derivatives(own$root, point$parameters[own$at], k)[[1]]
    moved <- cpp_solver_relate(system$solver, number, sums, direction)
    slope$products[, k] <- spread_effects(system, number, moved %*% covariance)
    if (is.null(point$gradient)) {
      slope$trace[[k]] <- cpp_solver_root_trace(system$solver, number, direction)
    }
    slope$size[[k]] <- sum(diagonal(trace))
  }
  slope
}

# Minus the second derivatives of sum(gradient * covariance(parameters)), where `gradient` is the
# likelihood's by each cell of the covariance.
structure_curvature <- function(covariance, parameters, gradient) {
  first <- function(x) unlist(derivatives(function(x) sum(gradient * covariance(x)), x))
  here <- first(parameters)
  step <- 1e-6
  second <- vapply(seq_along(parameters), function(k) {
    (first(parameters + step * (seq_along(parameters) == k)) - here) / step
  }, here)
  -(second + t(second)) / 2
}
