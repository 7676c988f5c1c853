# The sampling covariance of the fixed effects, C = (X'V^-1 X)^-1, and how it changes with each
# variance parameter i:
#   dC_i = C X'V^-1 V_i V^-1 X C,
# which the degrees of freedom of Satterthwaite (1946) need (Giesbrecht and Burns 1985). A `trait`
# here is one of the `traits` of a system's model (R/reml_model.R).

most_covariance_effects <- 10000

#' The covariance matrix of the fixed effects
#'
#' The sampling covariances of the fixed effects of a mixed model, at the estimated variances.
#' `confint()` gives their Wald intervals, from the normal distribution. With few degrees of freedom
#' those are too narrow, and the intervals of [emmeans][emmeans_support] are better.
#'
#' @param object A fit from [fit_blup()] or [fit_gblup()], with up to 10,000 fixed effects. With
#'   more than 200, or very many records, the matrix is worked out from the training data, so the
#'   fit must not have been stripped. The iterative solver has a lower limit: see [fit_blup()].
#' @param complete Whether aliased effects have rows and columns, which are `NA`.
#' @param ... Ignored.
#' @returns A matrix in the order of [fixed_effects()]. With several traits, its rows are named as
#'   in `weight:sexmale`, and traits that were fitted apart have covariances of 0. `confint()`
#'   has the same rows, and a column for each limit.
#' @importFrom stats confint vcov
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, seed = 1)
#' vcov(fit_blup(y ~ sex, herd$phenotypes, herd$genotypes, threads = 2))
vcov.cubreed_fit <- function(object, complete = TRUE, ...) {
  check_flag(complete)
  fit <- likelihood_fit(object)
  call <- environment()
  effects <- fit$tables$fixed_effects
  check_covariance_size(nrow(effects), call)
  names <- join_names(if (length(fit$traits) > 1) effects$trait, effects$term)
  whole <- matrix(0, nrow(effects), nrow(effects), dimnames = list(names, names))
  for (fitted in fit$models) {
    own <- effects$trait %in% fitted$traits
    if (any(own)) whole[own, own] <- fitted$fixed_covariance %||% model_vcov(fit, fitted, call)
  }
  is_aliased <- is.na(effects$estimate)
  whole[is_aliased, ] <- whole[, is_aliased] <- NA
  kept <- complete | !is_aliased
  ((whole + t(whole)) / 2)[kept, kept, drop = FALSE]
}

#' @rdname vcov.cubreed_fit
#' @param parm The names or numbers of the effects. By default, all.
#' @param level The confidence level.
#' @export
confint.cubreed_fit <- function(object, parm, level = 0.95, ...) {
  check_number(level, "between 0 and 1", function(x) x > 0 && x < 1)
  fit <- likelihood_fit(object)
  effects <- fit$tables$fixed_effects
  names <- join_names(if (length(fit$traits) > 1) effects$trait, effects$term)
  tails <- c(1 - level, 1 + level) / 2
  limits <- effects$estimate + outer(effects$sd, stats::qnorm(tails))
  dimnames(limits) <- list(names, paste(signif(100 * tails, 6), "%"))
  if (missing(parm)) {
    return(limits)
  }
  if (!all(parm %in% if (is.numeric(parm)) seq_along(names) else names)) {
    abort_cubreed("argument", "{.arg parm} must be among the effects: {.val {some(names)}}.")
  }
  limits[if (is.numeric(parm)) parm else as.character(parm), , drop = FALSE]
}

check_covariance_size <- function(effects, call) {
  remedy <- "{.fn fixed_effects} has the standard errors. Or fit the largest factor as random."
  if (effects > most_covariance_effects) {
    abort_cubreed("memory", c(
      "The fit has {counted(effects, 'fixed effect')}, and the limit for their covariance matrix is
       {big_number(most_covariance_effects)}.",
      i = remedy
    ), call = call)
  }
  check_host_memory(6 * 8 * effects^2, remedy, call)
}

model_vcov <- function(fit, fitted, call) {
  check_has_training(fit, call)
  check_solves(fitted[["coefficients"]] %||% 0, most_solves(fit, fitted, call),
    "The covariances of the fixed effects", "{.fn fixed_effects} has their estimates.", call
  )
  with_fitted_system(fit, fitted, inference_context(call), with_errors = FALSE, function(system) {
    user_covariance(system$model, fixed_covariance_times(system, diag(system$model$coefficients)))
  })
}

# As with_fitted_system(), but the parameters that REML estimated stay free. The system also has
# their sampling covariance, as `parameter_covariance`, and its limit of `most_solves`.
with_estimated_system <- function(fit, fitted, call, work) {
  check_has_training(fit, call)
  training <- replace(fit$training, "solver", solver_kind(fitted))
  with_reopened_system(training, fitted$traits, inference_context(call), function(system) {
    system <- with_start(system, previous_effects(fit), training$records)
    system$most_solves <- most_solves(fit, fitted, call)
    start <- model_parameters(fitted)
    start$residual <- floored_residual(start$residual, system)
    climbed <- estimate_parameters(system, start, 0)
    system <- replace(climbed$system, "point", list(climbed$point))
    system$parameter_covariance <- parameter_estimates(climbed)$covariance
    work(system)
  })
}

# A residual variance that the fit reports as 0 was at the least that the solver allows.
floored_residual <- function(covariance, system) {
  term <- system$model$terms$residual
  units <- tcrossprod(term$columns$unit)
  units * by_block(covariance / units, term, function(x) {
    with_least_eigenvalue(x, system$space$least_residual)
  })
}

# For contrasts k of a trait's effects `at`, a column for each: V^-1 X C k by observation, and C k
# for those effects. An aliased effect counts as 0.
solve_contrasts <- function(system, trait, at, contrasts) {
  all <- matrix(0, length(trait$equations$names), ncol(contrasts))
  all[at, ] <- contrasts * trait$scale
  right <- matrix(0, system$model$coefficients, ncol(all))
  right[trait$coefficients, ] <- engine_contrasts(trait$equations, all)
  solution <- solve_system(system, matrix(0, length(system$model$response), ncol(all)), right)
  list(observations = solution$observations, effects = -chosen_effects(trait, at, solution$fixed))
}

chosen_effects <- function(trait, at, coefficients) {
  own <- user_effects(trait$equations, coefficients[trait$coefficients, , drop = FALSE])
  own <- own[at, , drop = FALSE] * trait$scale
  replace(own, is.na(own), 0)
}

# Calls `f` with a batch at a time of the columns of an identity matrix, and lists its results.
by_unit_vectors <- function(system, count, f) {
  size <- max(1, 2e6 %/% max(length(system$model$response), system$model$coefficients))
  lapply(in_batches(seq_len(count), size), function(batch) {
    f(replace(matrix(0, count, length(batch)), cbind(batch, seq_along(batch)), 1))
  })
}

# C among a trait's effects `at`.
effect_covariance <- function(system, trait, at) {
  do.call(cbind, by_unit_vectors(system, length(at), function(units) {
    solve_contrasts(system, trait, at, units)$effects
  }))
}

# For each parameter, dC_i times the `contrasts` of the effects `at`.
covariance_slopes <- function(system, trait, at, contrasts) {
  if (length(system$point$parameters) == 0) {
    return(list())
  }
  vectors <- solve_contrasts(system, trait, at, contrasts)$observations
  unlist(recursive = FALSE, lapply(seq_along(system$space$terms), function(number) {
    by_variance_slope(system, number, vectors, function(products) {
      chosen_effects(trait, at, solve_system(system, products)$fixed)
    })
  }))
}

# Lists `f(V_i vectors)` for each parameter i of one term.
by_variance_slope <- function(system, number, vectors, f) {
  own <- system$space$terms[[number]]
  parameters <- system$point$parameters[own$at]
  if (length(parameters) == 0) {
    return(list())
  }
  sums <- apply(vectors, 2, level_sums, system = system, number = number, simplify = FALSE)
  relate <- function(along) cpp_solver_relate(system$solver, number, do.call(cbind, sums), along)
  columns <- in_batches(seq_len(length(sums) * ncol(sums[[1]])), ncol(sums[[1]]))
  spread <- function(related, covariance) {
    f(vapply(columns, function(at) {
      spread_effects(system, number, related[, at, drop = FALSE] %*% covariance)
    }, vectors[, 1]))
  }
  related <- relate(NULL)
  lapply(seq_along(parameters), function(k) {
    # A field's autocorrelations change its relation, and not the covariance of its columns.
    if (!is.null(own$root) && k > length(own$structure$start)) {
      moved <- relate(derivatives(own$root, parameters, k)[[1]])
      spread(moved, system$point$values[[number]]$covariance)
    } else {
      spread(related, derivatives(own$expanded, parameters, k)[[1]])
    }
  })
}
