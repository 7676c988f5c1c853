# Corrects approximate errors by data sets that are simulated from the model and then solved. A true
# effect is its prediction less its error. Those two are independent, and their squares have the
# means r v and (1 - r) v, where r is the reliability and v the effect's variance. A dozen data sets
# say little of one level, but much of the level and slope of thousands.

# At most so many levels of each stratum are compared with the simulation.
most_compared_levels <- 50000

# The levels of a term that are corrected alike: the genotyped and the others.
level_strata <- function(term, markers) {
  levels <- seq_len(nrow(term$places))
  strata <- if (has_markers(term)) list(markers$level + 1L, levels[-(markers$level + 1L)])
  Filter(length, strata %||% list(levels))
}

compared_levels <- function(levels) {
  levels[round(seq(1, length(levels), length.out = min(length(levels), most_compared_levels)))]
}

# Solves the `samples`, and takes the `shared` errors (R/reml_approximate_shared.R) out. The result
# has the errors of the `fixed` effects, with a column for each sample. By term and column, it has
# such `error`s and `prediction`s of the `compared` levels, and the `markers`' predictions.
simulated_errors <- function(system, samples, shared, compared, tolerance) {
  batches <- lapply(sample_batches(system, samples), function(batch) {
    truth <- simulate_system(system, batch, with_effects = TRUE)
    solution <- iterate_system(system, truth["observations"], length(batch), tolerance, TRUE)
    modes <- crossprod(shared$contrasts, solution$fixed)
    terms <- lapply(seq_along(compared), function(number) {
      count <- length(system$blocks[[number]])
      lapply(seq_len(count), function(column) {
        predicted <- function(part, rows = TRUE) {
          own <- term_column(solution[[part]][[number]], column, count, rows)
          loadings <- shared[[part]][[number]][[column]]
          if (is.null(loadings)) own else own - loadings[rows, , drop = FALSE] %*% modes
        }
        prediction <- predicted("effects", compared[[number]])
        true <- term_column(truth$effects[[number]], column, count, compared[[number]])
        list(prediction = prediction, error = prediction - true, markers = predicted("markers"))
      })
    })
    list(fixed = solution$fixed - shared$fixed %*% modes, terms = terms)
  })
  bind_samples(batches)
}

# Joins the matrices of nested lists that all have the same shape.
bind_samples <- function(batches) {
  if (!is.list(batches[[1]])) {
    return(do.call(cbind, batches))
  }
  do.call(Map, c(list(function(...) bind_samples(list(...))), batches))
}

# For each level and sample, an unbiased estimate of how far its true reliability is above this one.
# The two squares are weighted by their precisions.
reliability_gaps <- function(reliability, variance, simulated) {
  rest <- 1 - reliability
  by_prediction <- simulated$prediction^2 / variance - reliability
  by_error <- rest - simulated$error^2 / variance
  (rest^2 * by_prediction + reliability^2 * by_error) / (rest^2 + reliability^2)
}

# Shrinks estimates, so that one within three standard errors of zero changes nothing. `by_sample`
# has a row for each, whose spread is that of an estimate from one sample.
beyond_noise <- function(estimates, by_sample) {
  noise <- apply(by_sample, 1, stats::var) / ncol(by_sample)
  estimates * pmax(0, 1 - 9 * noise / pmax(estimates^2, 1e-300))
}

# A function that corrects reliabilities, by a change in their log odds that is linear in them.
reliability_correction <- function(reliability, variance, simulated) {
  spread <- (reliability * (1 - reliability))^2
  centre <- sum(spread * reliability) / sum(spread)
  corrected <- function(x, change) {
    stats::plogis(stats::qlogis(x) + change[[1]] + change[[2]] * (x - centre))
  }
  change <- c(0, 0)
  for (round in 1:3) {
    current <- corrected(reliability, change)
    slopes <- current * (1 - current) * cbind(1, reliability - centre)
    # The ridge leaves the slope alone where the reliabilities hardly vary.
    products <- crossprod(slopes) + diag(1e-12 + c(0, 1e-4 * sum(spread)))
    steps <- solve(products, crossprod(slopes, reliability_gaps(current, variance, simulated)))
    change <- change + pmin(2, pmax(-2, rowMeans(steps)))
  }
  change <- beyond_noise(change, steps)
  function(x) corrected(x, change)
}

# What multiplies approximate `variances` to give those of the `simulated` values.
variance_correction <- function(variances, simulated) {
  used <- which(variances > 1e-6 * mean(variances))
  if (length(used) == 0) {
    return(1)
  }
  ratios <- colMeans(simulated[used, , drop = FALSE]^2 / variances[used])
  1 + beyond_noise(mean(ratios) - 1, rbind(ratios))
}

# The mean square of the reliabilities' errors, less three of its standard errors. Two samples' gaps
# have independent noise, so their product estimates the square without bias.
least_squared_gap <- function(gaps) {
  products <- crossprod(gaps) / nrow(gaps)
  products <- products[upper.tri(products)]
  max(0, mean(products) - 3 * stats::sd(products) / sqrt(length(products)))
}

# Corrects one column of a term. `pev` and `variance` are by level, and `simulated` has the compared
# levels of each of the `strata` in turn. It returns the `ratio` of the new PEVs to the old, and the
# `squared_gap` that the reliabilities are seen still to have.
calibrated_column <- function(pev, variance, strata, simulated) {
  ratio <- rep(1, length(pev))
  squared_gap <- 0
  reliability <- pmin(pmax(1 - pev / variance, 1e-9), 1 - 1e-9)
  compared <- lapply(strata, compared_levels)
  stratum <- rep(seq_along(strata), lengths(compared))
  for (k in seq_along(strata)) {
    varies <- variance[compared[[k]]] > 0
    if (!any(varies)) next
    at <- compared[[k]][varies]
    own <- lapply(simulated[c("prediction", "error")], function(x) {
      x[which(stratum == k)[varies], , drop = FALSE]
    })
    correct <- reliability_correction(reliability[at], variance[at], own)
    levels <- strata[[k]][variance[strata[[k]]] > 0]
    ratio[levels] <- (1 - correct(reliability[levels])) / (1 - reliability[levels])
    gaps <- reliability_gaps(correct(reliability[at]), variance[at], own)
    squared_gap <- squared_gap + least_squared_gap(gaps) * length(levels) / length(pev)
  }
  list(ratio = ratio, squared_gap = squared_gap)
}

# Multiplies the variances in each level's matrix by `ratios`, a list by column, and keeps their
# correlations.
rescaled_errors <- function(errors, ratios) {
  roots <- lapply(ratios, sqrt)
  cells <- expand.grid(row = seq_along(roots), column = seq_along(roots))
  for (k in seq_len(nrow(cells))) {
    errors[k, ] <- errors[k, ] * (roots[[cells$row[[k]]]] * roots[[cells$column[[k]]]])
  }
  errors
}

# One column's variances, from a matrix of such levels.
variances_in <- function(errors, column) {
  errors[(column - 1) * sqrt(nrow(errors)) + column, ]
}
