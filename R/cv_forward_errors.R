# The covariance matrix of the errors of some *sums* of breeding values, for forward validation
# (R/cv_forward_figures.R). It takes one solve for each sum. The sums have
#   focal, base  numbers among the IDs of a term's relation
#   contrasts    a column for each sum, with its weights on the focal individuals. The first sum
#                also takes away the mean of the base.
#   covariates   a row for each sum, with the same sum of the system's genetic covariates

# The error of such a variance is of the order of the square of the solver's relative residual. The
# standard errors need differences of variances, and the probes' own noise is far larger.
contrast_tolerance <- 1e-4
probe_tolerance <- 3e-3

# The sums times `x`, which has a row for each individual.
apply_sums <- function(sums, x) {
  totals <- crossprod(sums$contrasts, x[sums$focal, , drop = FALSE])
  totals[1, ] <- totals[1, ] - colMeans(x[sums$base, , drop = FALSE])
  totals
}

# The weights of the sums that are `chosen`, in a matrix of so many `rows`. `places()` finds the
# individuals' rows.
sum_weights <- function(sums, chosen, rows, places) {
  weights <- matrix(0, rows, length(chosen))
  weights[places(sums$focal), ] <- sums$contrasts[, chosen]
  base <- places(sums$base)
  weights[base, chosen == 1] <- weights[base, chosen == 1] - 1 / length(base)
  weights
}

# The sums are of one `column` of the effects of the term with this `number`.
sum_errors <- function(system, number, column, sums) {
  levels <- system$model$terms[[number]]$places[[1]]
  rows <- union(sums$focal, sums$base)
  errors <- if (is_iterative(system) && all(rows %in% levels)) {
    iterated_errors(system, number, column, sums)
  } else {
    chosen <- seq_len(ncol(sums$contrasts))
    contrasts <- sum_weights(sums, chosen, length(rows), function(x) match(x, rows))
    contrast_errors(system, number, column, rows, contrasts, sums$covariates)
  }
  `dimnames<-`(errors, rep(list(colnames(sums$contrasts)), 2))
}

# The iterative solver multiplies by the covariance of the errors of the fixed and random effects.
# It is given only as many sums at once as share a pass, which bounds the memory.
iterated_errors <- function(system, number, column, sums) {
  term <- system$model$terms[[number]]
  levels <- nrow(term$places)
  sums[c("focal", "base")] <- lapply(sums[c("focal", "base")], match, term$places[[1]])
  unit <- term$columns$unit[[column]]
  fixed <- covariate_contrasts(system$model) %*% t(sums$covariates)
  solve <- function(chosen, tolerance) {
    at <- column + nrow(term$columns) * (seq_along(chosen) - 1)
    effects <- vector("list", length(system$model$terms) - 1)
    effects[[number]] <- matrix(0, levels, nrow(term$columns) * length(chosen))
    effects[[number]][, at] <- unit * sum_weights(sums, chosen, levels, identity)
    right <- list(effects = effects, fixed = -fixed[, chosen, drop = FALSE])
    solved <- iterate_system(system, right, length(chosen), tolerance, with_effects = TRUE)
    unit * apply_sums(sums, solved$effects[[number]][, at, drop = FALSE]) +
      crossprod(fixed, solved$fixed)
  }
  is_probe <- colnames(sums$contrasts) == "probe"
  batches <- function(chosen) in_batches(chosen, cpp_solver_batch(system$solver))
  errors <- do.call(cbind, c(
    lapply(batches(which(!is_probe)), solve, contrast_tolerance),
    lapply(batches(which(is_probe)), solve, probe_tolerance)
  ))
  (errors + t(errors)) / 2
}

# With any solver, the errors are the variance of the sums less what the records explain.
# Each column of `contrasts` weights one `column` of a term's effects, for these `rows` of its
# relation. Each row of `covariates` is the same sum of the system's genetic covariates.
contrast_errors <- function(system, number, column, rows, contrasts, covariates) {
  unit <- system$model$terms[[number]]$columns$unit[[column]]
  covariance <- system$point$values[[number]]$covariance[, column] * unit
  related <- relate_contrasts(system, number, rows, contrasts)
  effects <- kronecker(covariance, related$levels)
  across <- cpp_solver_design_product(system$solver, number, effects, FALSE)
  errors <- related$among * covariance[[column]] * unit -
    crossprod(across, solve_system(system, across)$observations)
  if (any(covariates != 0)) {
    shared <- crossprod(across, system$projected[, -1, drop = FALSE]) %*% t(covariates)
    errors <- errors + covariates %*% system$covariates$covariance %*% t(covariates) -
      shared - t(shared)
  }
  errors
}

# The relations of such sums with the term's `levels`, and `among` themselves. The solver relates
# the levels, and only individuals that are not levels need blocks of the relation.
relate_contrasts <- function(system, number, rows, contrasts) {
  term <- system$model$terms[[number]]
  levels <- term$places[[1]]
  at <- match(rows, levels)
  own <- matrix(0, length(levels), ncol(contrasts))
  own[at[!is.na(at)], ] <- contrasts[!is.na(at), ]
  related <- cpp_solver_relate(system$solver, number, own, NULL)
  among <- crossprod(own, related)
  others <- which(is.na(at))
  relation <- system$relations[[term_relation_names(term)]]
  context <- derive_context(system$context, progress = FALSE)
  for (batch in in_batches(others, 1024)) {
    times <- function(left) {
      relation_block(relation, left, rows[batch], context) %*% contrasts[batch, , drop = FALSE]
    }
    added <- times(levels)
    related <- related + added
    among <- among + crossprod(own, added) + crossprod(added, own) +
      crossprod(contrasts[others, , drop = FALSE], times(rows[others]))
  }
  list(levels = related, among = among)
}
