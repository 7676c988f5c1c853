# Monte Carlo REML: the climb of R/reml_climb.R, on the sampled gradient of R/reml_sampled_forms.R.
#
# A hundred samples put the estimates within about a tenth of a standard error of exact REML's, but
# they need not be solved in every round. The climb has *stages*. The first nears the peak with a
# few samples. All the samples are then solved once, and the next stage goes on with the few,
# corrected by their difference from the rest (as in Johnson and Zhang 2013). By its end, the few
# show how far that correction has *drifted*. With many records it hardly does. Otherwise there is
# another such stage, and in any after that every round has all the samples.
#
# A system's `sampling` has
#   each_round  how many samples every round solves
#   precision   which sets the solver's tolerance: see loose_tolerance()
# and from where all the samples were last solved, their `forms`, the error_gains() as `gains`, and
# the solver_bias() as `bias`.

# With the records, these fill a batch of eight.
few_samples <- 7L
least_samples <- 71L
most_samples <- 1000L
first_precision <- 1e-3
most_stage_rounds <- 20L
# Solves take ever more iterations as the residual variance nears zero. So that has a *floor* above
# the solver's own, which is lowered only if it matters to the estimates.
first_floor <- 1e-3

# These are in standard errors: the step that is not worth another round; the most that the solver's
# tolerance, or the drift, may add to the estimates' error; and the drift that ends a stage.
least_sampled_step <- 0.05
negligible_error <- 0.03
most_drift <- 0.15

# By Monte Carlo REML from each of the `starts`, as estimate_parameters() gives them. A checkpoint
# keeps the rounds from the first start, and then the result.
sampled_estimates <- function(system, starts, most_iterations, progress) {
  climbed <- system$saved_rounds[["climbed"]]
  if (is.null(climbed)) {
    save <- system$save_rounds %||% function(...) NULL
    state <- system$saved_rounds %||% first_state(system, starts[[1]])
    climbed <- sampled_climb(system, state, most_iterations, progress, save)
    for (parameters in further_starts(system, starts, climbed, most_iterations)) {
      other <- sampled_climb(system, first_state(system, parameters), most_iterations, progress)
      if (sampled_gain(system, climbed, other) > 0) climbed <- other
    }
    climbed$point <- climbed$point["parameters"]
    save(list(climbed = climbed), is_last = TRUE)
  }
  replace(climbed, "point", list(first_point(system, climbed$point$parameters)))
}

# All that a climb goes on from: its `stage`, the steps that earlier ones have `done`, its
# `sampling`, its `point`, its `floor`, and any `memory` of climb().
first_state <- function(system, parameters) {
  system$sampling <- list(each_round = few_samples, precision = first_precision)
  is_free <- all(is.na(diagonal(system$model$terms$residual$given)))
  floor <- if (is_free) first_floor else system$space$least_residual
  parameters <- within_limits(parameters, with_floor(system, floor)$space)
  point <- checked_point(system, sampled_point(system, parameters))
  list(stage = 1L, done = 0L, sampling = system$sampling, point = point, floor = floor)
}

with_floor <- function(system, floor) {
  if (!is.null(floor)) system$space <- parameter_space(system$model, floor, system$context$call)
  system
}

# Whether a climb has ended on its floor, and going on to zero would move an estimate by a tenth of
# a standard error, or gain much.
is_held_up <- function(system, climbed) {
  parameters <- climbed$point$parameters
  step <- without_least_residual(system, parameters) - parameters
  slope <- climbed$slope
  sum(step * slope$information %*% step) > 0.1^2 || (any(step != 0) && is_unbounded(system, slope))
}

# The result is as from finished_climb(). Each round starts by calling `save(state)`.
sampled_climb <- function(system, state, most_iterations, progress, save = function(state) NULL) {
  if (!is.null(state$memory)) move_solver(system, state$point$values)
  watch <- function(memory, point) {
    progress(state$done + memory$iteration)
    save(replace(state, c("memory", "point"), list(memory, point)))
    has_drifted(system, point)
  }
  lowest <- system$space$least_residual
  repeat {
    system <- with_floor(replace(system, "sampling", list(state$sampling)), state$floor)
    rounds <- min(most_iterations - state$done, most_stage_rounds)
    climbed <- climb(system, state$point, rounds, stage_gain(state), watch, state$memory)
    state$done <- state$done + climbed$iterations - 1L
    state$memory <- NULL
    if (state$floor > 2 * lowest && is_held_up(system, climbed)) {
      state[c("floor", "point")] <- list(max(lowest, state$floor / 10), climbed$point)
      next
    }
    if (is_last_stage(system, state, climbed, is_spent = state$done + 1 >= most_iterations)) break
    state[c("sampling", "point")] <- with_all_samples(system, climbed, state$stage >= 3)
    state$stage <- state$stage + 1L
  }
  finished_climb(system, replace(climbed, "iterations", state$done + 1L))
}

# The least gain of a stage's rounds. The first stops as near its peak as that is to the true one.
stage_gain <- function(state) {
  if (state$stage > 1) {
    return(least_sampled_step^2 / 2)
  }
  1 + length(state$point$parameters) / few_samples
}

# Whether the samples and the tolerance are still good enough where a stage has ended. A climb whose
# rounds are spent far from the peak is not worth all the samples.
is_last_stage <- function(system, state, climbed, is_spent) {
  if (state$stage == 1) {
    return(is_spent && climbed$rise > 50 * stage_gain(state))
  }
  if (!is_spent && climbed$iterations == most_stage_rounds) {
    return(FALSE)
  }
  point <- climbed$point
  gains <- error_gains(system, climbed)
  is_current <- if (is_corrected(system$sampling)) {
    !has_drifted(system, point) && error_size(gains, drift_noise(system, point)) <= negligible_error
  } else {
    is_tight_enough(point, solver_bias(system, point, gains))
  }
  forms <- all_forms(system, point)
  is_current && samples_needed(system, point, forms, gains) <= 1.5 * ncol(forms)
}

# Whether a round solves a few samples in place of all.
is_corrected <- function(sampling) {
  sampling$each_round < NCOL(sampling$forms)
}

# The correction holds only near where it was found, and far from there it could lead anywhere.
has_drifted <- function(system, point) {
  is_corrected(system$sampling) &&
    error_size(system$sampling$gains, drift_noise(system, point)) > most_drift
}

is_tight_enough <- function(point, bias) {
  bias <= negligible_error || point$tolerance < 1e-9
}

# The `sampling` and the `point` that the next stage starts with.
with_all_samples <- function(system, climbed, in_each_round) {
  point <- climbed$point
  wanted <- max(least_samples, ncol(system$sampling$forms))
  system$sampling$gains <- error_gains(system, climbed)
  repeat {
    system$sampling$bias <- solver_bias(system, point, system$sampling$gains)
    if (is_tight_enough(point, system$sampling$bias)) break
    system$sampling$precision <- system$sampling$precision / 5
    point <- sampled_point(system, point$parameters)
  }
  point$information <- climbed$slope$information
  forms <- point$forms[, -1, drop = FALSE]
  report <- progress_bar(if (system$context$progress) "Simulated records", NA)
  repeat {
    more <- seq_len(wanted)[-seq_len(ncol(forms))]
    forms <- cbind(forms, vector_forms(system, point, more, report)$forms)
    needed <- samples_needed(system, point, forms, system$sampling$gains)
    if (needed <= wanted) break
    wanted <- min(most_samples, 2L * wanted, wanted + 8L * ceiling((needed - wanted) / 8))
  }
  system$sampling$forms <- forms
  if (in_each_round) {
    system$sampling$each_round <- ncol(forms)
    point$forms <- cbind(point$forms[, 1], forms)
  }
  list(sampling = system$sampling, point = with_sampled_gradient(system, point))
}

# As climb() gives it, though the point is not fully solved, with
#   noise        that of the gradient (R/reml_sampled_errors.R)
#   monte_carlo  the number of `samples`, and the largest `error` over a standard error
#   precision    that of its sampling
#   floor        the least residual variance that it allowed
# It has not converged without all the samples, or if the solver could not be made accurate. The
# last small step needs no further round.
finished_climb <- function(system, climbed) {
  point <- climbed$point
  climbed$noise <- gradient_noise(system, point)
  climbed$monte_carlo <- list(
    samples = ncol(all_forms(system, point)),
    error = error_size(error_gains(system, climbed), climbed$noise)
  )
  least_rise <- least_sampled_step^2 * max(4, length(point$parameters))
  climbed$converged <- isTRUE(system$sampling$bias < 0.1) && climbed$rise < least_rise &&
    !is_unbounded(system, climbed$slope)
  if (climbed$rise < least_sampled_step^2) climbed$point$parameters <- climbed$peak
  c(climbed, list(precision = system$sampling$precision, floor = system$space$least_residual))
}

# As higher_point(), where the gain along a step is known only from the gradients at its ends, by
# the trapezoid rule. Solves are slow at a small residual variance, so a long step that would lose
# most of that is cut short.
higher_sampled_point <- function(system, from, peak, rise) {
  step <- peak - from$parameters
  residual <- least_residual_of(system, parameter_values(system, peak))
  is_rash <- rise > 4 && residual < least_residual_of(system, from$values) / 4
  fraction <- if (is_rash) 0.75 else 1
  while (fraction == 1 || fraction^2 * rise > (least_sampled_step / 4)^2) {
    point <- sampled_point(system, if (fraction == 1) peak else from$parameters + fraction * step)
    if (!is.null(point) && (rise + sum(point$gradient * step)) / 2 >= 0.1 * rise) {
      return(point)
    }
    fraction <- fraction / 2
  }
  move_solver(system, from$values)
  NULL
}

# How much higher the likelihood is at the end of the `second` of two sampled climbs, or zero if
# they are at one peak. It integrates the gradient along a straight line between their covariances,
# by Gauss and Legendre's rule of five points.
sampled_gain <- function(system, first, second) {
  ends <- list(first$point$parameters, second$point$parameters)
  values <- lapply(ends, parameter_values, system = system)
  change <- unlist(use.names = FALSE, Map(function(own, from, to) {
    c(to$covariance - from$covariance, (ends[[2]] - ends[[1]])[field_places(own)])
  }, system$space$terms, values[[1]], values[[2]]))
  # The samples' slopes along the line vary by about its length in standard errors.
  if (stats::sd(colSums(change * first$point$forms) / 2) < 0.2) {
    return(0)
  }
  system$sampling <- list(each_round = first$monte_carlo$samples, precision = first$precision)
  nodes <- (1 + c(-0.9061798, -0.5384693, 0, 0.5384693, 0.9061798)) / 2
  weights <- c(0.2369269, 0.4786287, 0.5688889, 0.4786287, 0.2369269) / 2
  sum(weights * vapply(nodes, function(share) {
    parameters <- ends[[1]] + share * (ends[[2]] - ends[[1]])
    between <- Map(function(own, from, to) {
      replace(own, "covariance", list((1 - share) * from$covariance + share * to$covariance))
    }, parameter_values(system, parameters), values[[1]], values[[2]])
    sum(change * checked_point(system, sampled_point(system, parameters, between))$excess) / 2
  }, 0))
}

# As a climb of no rounds. The average information needs no traces, and so no samples.
information_alone <- function(system, parameters) {
  point <- first_point(system, parameters)
  slope <- likelihood_slope(system, c(point, list(
    traces = lapply(lengths(system$blocks), function(count) diag(0, count)),
    gradient = 0 * parameters, tolerance = loose_tolerance(system, point) / 10
  )))
  list(point = point, slope = slope, iterations = 0L, converged = TRUE)
}
