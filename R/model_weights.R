# The records' weights.

# `weights` is a quosure. What its own environment lacks is sought in the formula's, as lm() does.
# The result has the weights of each of the `traits`.
evaluate_weights <- function(weights, data, formula_env, traits, call) {
  data <- with_plain_columns(data, all.vars(weights), call)
  evaluate <- function(env) rlang::eval_tidy(rlang::quo_set_env(weights, env), data)
  weight <- tryCatch(rlang::eval_tidy(weights, data), error = function(error) {
    tryCatch(evaluate(formula_env), error = function(...) {
      abort_cubreed("argument", "{.arg weights} cannot be evaluated in {.arg data}.",
        parent = error, call = call
      )
    })
  })
  # A misspelt column gives NULL too.
  if (!rlang::quo_is_call(weights, "$")) weight <- weight %||% rep(1, nrow(data))
  weight <- plain_values(weight, call)
  fits <- NROW(weight) == nrow(data) && NCOL(weight) %in% c(1, length(traits))
  if (!is.numeric(weight) || !fits) {
    expected <- "a column of {.arg data} without quotes, or a number for each of its rows"
    if (length(traits) > 1) {
      expected <- paste(expected, "(or a matrix with a column for each trait)")
    }
    abort_argument(weight, expected, "weights", call)
  }
  named <- match(colnames(weight), traits)
  if (NCOL(weight) > 1 && any(named != seq_along(named), na.rm = TRUE)) {
    if (anyNA(named) || anyDuplicated(named)) {
      abort_cubreed("argument", "Name every column of {.arg weights} after its trait, or give them
                                 in the traits' order.", call = call)
    }
    weight <- weight[, traits]
  }
  weight <- matrix(as.numeric(weight), nrow(data), length(traits))
  lapply(seq_along(traits), function(k) weight[, k])
}

# The weight of a record whose residual variance is the mean of them all.
typical_weight <- function(weight) {
  1 / mean(1 / weight)
}

check_weights <- function(weight, row, call) {
  if (anyNA(weight) || min(weight, 1) <= 0 || max(weight, 1) == Inf) {
    bad <- which(!is.finite(weight) | weight <= 0)
    bad <- bad[[which.min(row[bad])]]
    abort_cubreed("records", c(
      "{.arg weights} must be positive and finite.",
      x = "Row {row[[bad]]} of {.arg data} has {weight[[bad]]}.",
      i = "To leave a record out, remove its row or set its trait to NA."
    ), call = call)
  }
}

# The default priors are those of a record with the mean weight. The residual's can then be too
# large, and the markers' too small, by as many times as that is above the low weights. The more
# records there are, the more they can outweigh.
check_weights_suit_defaults <- function(records, call) {
  ratio <- mean(records$weight) / stats::quantile(records$weight, 0.05, names = FALSE)
  if (ratio > max(100, length(records$weight) / 4)) {
    abort_cubreed("records", c(
      "The {.arg weights} of {.field {records$trait}} are too uneven for the default priors.",
      x = "Their mean is {big_number(round(ratio))} times their 5th percentile.",
      i = "Give every prior its mean, as in {.code prior = bayes_c(genetic_variance = 2)} and
           {.code residual = variance_prior(5)}. {.fn fit_gblup} can estimate them."
    ), call = call)
  }
}
