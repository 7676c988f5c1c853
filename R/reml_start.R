# Where REML starts. Each term usually starts with the same share of the variance. For plain GBLUP
# of many individuals a round takes seconds, so the start is the peak of an approximate likelihood,
# from which two exact rounds are usually enough.
#
# With the weights and the fixed effects taken out, V = s A + e I, and the likelihood needs only
# sums of a function over A's eigenvalues. Lanczos quadrature gives those from a few dozen products
# with A: the log determinant from random vectors, and y'P y from the records (Ubaru, Chen and Saad
# 2017).

# A list of parameters to climb from. There are two where the likelihood often has several peaks,
# and a round is quick.
default_starts <- function(system) {
  is_slow <- round_seconds(system, system$context$backend) > quick_round_seconds
  if (is_slow && is_plain_gblup(system)) {
    return(list(quadrature_start(system)))
  }
  is_curved <- vapply(system$space$terms, function(own) isTRUE(own$structure$is_curved), TRUE)
  covary <- which(is_curved | vapply(system$model$terms, has_free_traits, TRUE))
  first <- if (length(covary) > 0) correlated_start(system, covary) else system$space$start
  is_quick <- round_seconds(system, "cpu") <= quick_round_seconds
  has_peaks <- any(is_curved) || !identical(smooth_start(system), system$space$start)
  c(list(first), if (is_quick && has_peaks) list(smooth_start(system)))
}

# Whether a term has one column for each of several traits, and nothing of their covariance is
# given.
has_free_traits <- function(term) {
  nrow(term$columns) > 1 && !anyDuplicated(term$columns$trait) && all(is.na(term$given))
}

# The usual start, with high autocorrelations.
smooth_start <- function(system) {
  replace(system$space$start, unlist(lapply(system$space$terms, autocorrelation_places)), 0.8)
}

is_plain_gblup <- function(system) {
  is_scalar <- function(own) length(own$at) == 1 && length(own$expanded(1)) == 1
  terms <- system$space$terms
  length(terms) == 2 && all(vapply(terms, is_scalar, TRUE)) && length(system$matrices) == 1 &&
    system$model$coefficients <= 500
}

# Where the autocorrelations of one of the space's terms are in the vector of all parameters.
autocorrelation_places <- function(own) {
  own$at[seq_along(own$at) > length(own$structure$start)]
}

# These terms, by number, start from the correlations of their effects as predicted with independent
# columns.
correlated_start <- function(system, numbers) {
  parameters <- system$space$start
  independent <- system
  # The iterative solver need not be accurate for a start.
  independent$model$tolerance <- first_precision
  for (number in numbers) {
    independent$space$terms[[number]]$expanded <- local({
      expanded <- system$space$terms[[number]]$expanded
      function(x) diag(diagonal(expanded(x)))
    })
  }
  projected <- first_point(independent, parameters)$projected
  for (number in numbers) {
    own <- system$space$terms[[number]]
    sums <- level_sums(system, number, projected)
    products <- crossprod(sums, cpp_solver_relate(system$solver, number, sums, NULL))
    variance <- diagonal(own$covariance(parameters[own$at]))
    copies <- in_batches(seq_len(nrow(products)), length(variance))
    products <- Reduce(`+`, lapply(copies, function(copy) products[copy, copy]))
    scale <- sqrt(variance / pmax(diagonal(products), 1e-300))
    covariance <- 0.8 * products * tcrossprod(scale) + diag(0.2 * variance)
    parameters[own$at[seq_along(own$structure$start)]] <- own$structure$from(covariance)
  }
  parameters
}

quick_round_seconds <- 1

round_seconds <- function(system, backend) {
  cpp_workload_seconds(system$plan, backend, 2)[["work"]] / system$plan$rounds
}

quadrature_start <- function(system, probes = 15, steps = 24) {
  operator <- whitened_relation(system)
  count <- length(system$model$response)
  signs <- matrix(sign(cpp_uniforms(count * probes, 1L, "REML's start") - 0.5), count)
  vectors <- operator$without_fixed(cbind(system$model$response * operator$root_weight, signs))
  rules <- lanczos_rules(operator$times, vectors, steps)
  records <- rules[[1]]
  spectrum <- data.table::rbindlist(rules[-1])
  weight <- spectrum$weight / sum(spectrum$weight)
  # The eigenvalues' mean is known exactly, which corrects most of the random vectors' error.
  freedom <- count - system$model$coefficients
  centred <- spectrum$node - sum(weight * spectrum$node)
  shift <- operator$trace / freedom - sum(weight * spectrum$node)
  weight <- weight * (1 + shift * centred / max(sum(weight * centred^2), 1e-300))
  total <- function(share) sum(records$weight / (share * records$node + 1 - share)) / freedom
  share <- stats::optimize(interval = c(0.001, 0.999), tol = 1e-7, function(share) {
    sum(weight * log(share * spectrum$node + 1 - share)) + log(total(share))
  })$minimum
  c(share, 1 - share) * total(share)
}

# The matrix A of this file's opening comment: its `trace`, and a function `times` that multiplies
# by it. `root_weight` and the function `without_fixed` take out the weights and the fixed effects.
whitened_relation <- function(system) {
  model <- system$model
  count <- length(model$response)
  root_weight <- 1 / spread_effects(system, 2, rep(1, count))
  design <- engine_fixed(model)
  fixed <- matrix(0, count, design$levels)
  fixed[cbind(design$observation, design$level) + 1L] <- design$value
  basis <- qr.Q(qr(fixed * root_weight, LAPACK = TRUE))
  without_fixed <- function(x) x - basis %*% crossprod(basis, x)
  related <- function(x) {
    sums <- cpp_solver_design_product(system$solver, 1, x * root_weight, TRUE)
    effects <- cpp_solver_relate(system$solver, 1, sums, NULL)
    root_weight * cpp_solver_design_product(system$solver, 1, effects, FALSE)
  }
  cells <- model$terms[[1]]$cells
  own <- diagonal(system$matrices[[1]])[cells$level]
  own <- own * (cells$value * root_weight[cells$observation])^2
  list(
    times = function(x) without_fixed(related(x)), trace = sum(own) - sum(basis * related(basis)),
    root_weight = root_weight, without_fixed = without_fixed
  )
}

# For each column x, the `node`s and `weight`s by which x' f(A) x is about sum(weight * f(node)).
lanczos_rules <- function(times, vectors, steps) {
  by_column <- function(x, values) x * rep(values, each = nrow(x))
  squares <- colSums(vectors^2)
  vectors <- by_column(vectors, 1 / sqrt(squares))
  earlier <- 0 * vectors
  on <- beside <- matrix(0, steps, ncol(vectors))
  for (step in seq_len(steps)) {
    product <- times(vectors) - by_column(earlier, beside[max(1, step - 1), ])
    on[step, ] <- colSums(product * vectors)
    product <- product - by_column(vectors, on[step, ])
    beside[step, ] <- sqrt(colSums(product^2))
    earlier <- vectors
    vectors <- by_column(product, ifelse(beside[step, ] > 1e-10, 1 / beside[step, ], 0))
  }
  lapply(seq_along(squares), function(k) {
    tridiagonal <- with_cells(diag(on[, k]), cbind(2:steps, 2:steps - 1), beside[-steps, k])
    spectrum <- eigen(tridiagonal, symmetric = TRUE)
    list(node = pmax(0, spectrum$values), weight = squares[[k]] * spectrum$vectors[1, ]^2)
  })
}
