# The estimates of a model's parameters and of functions of them, with standard errors by the delta
# method. Such a function takes the model's *values*: the cells of each term's covariance matrix in
# turn, in the traits' units, and then the autocorrelations.

# The `estimate` of each element of `f(values)`, its standard error `sd`,
# and whether it is `identified` by the data, or `is_known` beforehand. There is no standard error
# for one that is unidentified, known, or held by a boundary. After Monte Carlo REML, one that has a
# standard error also has that of the sampling, `mcse`.
estimated <- function(f, estimates) {
  value <- f(estimates$values)
  slopes <- lapply(estimates$slopes, function(slope) derivative_along(f, estimates$values, slope))
  slopes <- matrix(as.numeric(unlist(slopes)), length(value), length(slopes))
  slopes[!is.finite(slopes)] <- 0
  variance_by <- function(covariance) rowSums((slopes %*% covariance) * slopes)
  alone <- c(slopes^2 %*% estimates$spread^2)
  identified <- variance_by(estimates$unlimited) <= alone * 1e-3 / information_ridge
  variance <- variance_by(estimates$covariance)
  table <- list2DF(list(
    estimate = replace(unname(value), is.nan(value), NA),
    sd = sqrt(ifelse(identified & variance > 1e-14 * alone & is.finite(value), variance, NA)),
    identified = identified, is_known = alone == 0
  ))
  if (!is.null(estimates$noise)) {
    moves <- slopes %*% estimates$covariance %*% estimates$noise
    table$mcse <- replace(sqrt(rowSums(moves^2)), is.na(table$sd), NA)
  }
  table
}

# The `estimates` that estimated() takes, from the result of estimate_parameters(). A residual
# variance at the least that the solver allows is reported as 0.
parameter_estimates <- function(climbed) {
  system <- climbed$system
  parameters <- climbed$point$parameters
  values <- function(parameters) model_values(system, parameters)
  if (length(parameters) == 0) {
    none <- matrix(0, 0, 0)
    return(list(
      values = values(parameters), slopes = list(), rise = 0, covariance = none, unlimited = none,
      spread = numeric()
    ))
  }
  parameters <- without_least_residual(system, parameters)
  # What the likelihood gains by that, unless it rises for ever.
  rise <- climbed$converged * sum(climbed$slope$gradient * (parameters - climbed$point$parameters))
  c(
    list(values = values(parameters), slopes = derivatives(values, parameters), rise = rise),
    parameter_errors(system, climbed), list(noise = climbed$noise)
  )
}

without_least_residual <- function(system, parameters) {
  own <- system$space$terms$residual
  residual <- own$covariance(parameters[own$at])
  residual <- by_block(residual, system$model$terms$residual, function(x) {
    with_least_eigenvalue(x, 1.001 * system$space$least_residual, 0)
  })
  replace(parameters, own$at, own$structure$from(residual))
}

# The sampling covariance of the parameters, on the part of the boundary that they are on, and the
# `spread` that they would have if each were the only one estimated. Where the likelihood is flat,
# that is at most their natural scale of 1. `unlimited` ignores the limits.
parameter_errors <- function(system, climbed) {
  information <- with_ridge(system, climbed$slope)
  spread <- 1 / sqrt(diagonal(information))
  normals <- qr(spread * boundary_normals(system$space$limits, climbed$point$parameters))
  along <- qr.Q(normals, complete = TRUE)[, seq_along(spread) > normals$rank, drop = FALSE] * spread
  within <- crossprod(along, information %*% along)
  list(
    covariance = if (ncol(along) > 0) along %*% solve_scaled(within, t(along)) else 0 * information,
    unlimited = solve_scaled(information, diag(length(spread))),
    spread = ifelse(abs(climbed$slope$gradient) < 1e-6, pmin(spread, 1), spread)
  )
}

model_values <- function(system, parameters) {
  covariances <- Map(function(term, own) {
    own$covariance(parameters[own$at]) * tcrossprod(term$columns$unit)
  }, system$model$terms, system$space$terms)
  autocorrelations <- lapply(system$space$terms, function(own) {
    own$autocorrelations(parameters[own$at])
  })
  unlist(c(covariances, autocorrelations), use.names = FALSE)
}

# By term, the places of its covariance matrix's cells among the values.
cell_places <- function(model) {
  sizes <- vapply(model$terms, function(term) nrow(term$columns)^2, 0)
  Map(function(size, end) end - size + seq_len(size), sizes, cumsum(sizes))
}

# What a fit keeps of a model's parameters: by term, the `covariances` and `correlations`, each with
# its `estimate`, `sd` and any `mcse` as matrices, and whether it is `identified`; and a table of
# the `autocorrelations`.
describe_parameters <- function(system, estimates) {
  terms <- system$model$terms
  places <- cell_places(system$model)
  as_matrices <- function(f) {
    Map(function(term, at) {
      names <- term$columns$name
      own <- estimated(function(values) c(f(matrix(values[at], length(names)))), estimates)
      own$identified <- own$identified | !c(term$is_informed)
      own <- own[names(own) != "is_known"]
      lapply(own, matrix, length(names), dimnames = list(names, names))
    }, terms, places)
  }
  autocorrelations <- estimated(function(values) values[-unlist(places)], estimates)
  names <- unlist(lapply(unname(terms), function(term) term$autocorrelations$name))
  covariances <- as_matrices(identity)
  # The autocorrelations of a term without variance stay wherever REML left them.
  is_absent <- vapply(covariances, function(x) all(x$estimate == 0), TRUE)
  counts <- vapply(terms, function(term) nrow(term$autocorrelations), 0L)
  autocorrelations[rep(is_absent, counts), names(autocorrelations) %in% c("sd", "mcse")] <- NA
  list(
    covariances = covariances,
    correlations = as_matrices(as_correlations),
    autocorrelations = data.frame(term = as.character(names), autocorrelations)
  )
}

# It takes complex numbers, for derivatives. Rounding must not give the diagonal's ones an error.
as_correlations <- function(covariance) {
  deviation <- sqrt(diagonal(covariance))
  scaled <- covariance / outer(deviation, deviation)
  replace(scaled, row(scaled) == col(scaled) & is.finite(scaled), 1)
}
