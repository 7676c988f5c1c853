# The LR method (Legarra and Reverter 2018). For the focal individuals, p and w are the partial and
# whole values, u the true ones, and S takes away their mean.
#   bias = mean(p - w),   dispersion = p'S w / p'S p,   accuracy = sqrt(p'S w / T),
#   T = E(u'S u | all records) = w'S w + tr(S C_w).
# C_p and C_w are the covariance matrices of the errors of p and w. Under the model w - p is
# independent of p and has the covariance C_p - C_w, which gives the standard errors:
# docs/methods.md derives them.

# The random vectors that estimate tr(S C_w). They add about 1/32 to the variance of T's error.
error_probes <- 32
# Each takes the iterative solver a solve, so it has fewer for a term with many levels.
few_error_probes <- 8
many_levels <- 1e5

# The weights on the focal individuals of the sums whose errors the figures need.
forward_contrasts <- function(partial, whole = NULL, probes = error_probes) {
  count <- length(partial)
  contrasts <- cbind(mean = 1 / count, partial = partial - mean(partial))
  if (is.null(whole)) {
    return(contrasts)
  }
  signs <- matrix(2 * (cpp_uniforms(count * probes, 1L, "probes") < 0.5) - 1, count)
  colnames(signs) <- rep("probe", probes)
  cbind(contrasts, whole = whole - mean(whole), sweep(signs, 2, colMeans(signs)))
}

# One set's row of `figures` and its table of `values`, with what the warnings need. `partial` and
# `whole` are from focal_values(), and `left_out` counts the records by trait.
compare_values <- function(set, partial, whole, left_out) {
  count <- length(set$focal)
  labels <- Filter(Negate(is.null), set[c("trait", "component")])
  figures <- list(
    bias = NA_real_, bias_se = NA_real_, dispersion = NA_real_, dispersion_se = NA_real_,
    accuracy = NA_real_, accuracy_se = NA_real_, genetic_variance = NA_real_
  )
  has_changed <- sum(unlist(left_out)) > 0
  if (!is.null(partial) && has_changed) {
    found <- forward_figures(partial, whole)
    figures[names(found)] <- found
  }
  lost <- setdiff(partial$aliased, whole$aliased)
  if (length(lost) > 0) figures[endsWith(names(figures), "_se")] <- NA_real_
  values <- lapply(list(partial = partial, whole = whole), function(fitted) {
    fitted$values %||% rep(NA_real_, count)
  })
  list(
    trait = set$trait, name = paste(labels, collapse = ":"), lost = lost,
    is_unranked = has_changed && is.na(figures$dispersion),
    figures = c(labels, list(focal = count, left_out = left_out[[set$trait]]), figures),
    values = c(lapply(labels, rep, count), list(id = set$ids), values)
  )
}

# Partial values that differ only by rounding, as those of full sibs do, give the bias alone.
forward_figures <- function(partial, whole) {
  p <- partial$values
  w <- whole$values
  gained <- pmax(diagonal(partial$errors) - diagonal(whole$errors)[1:2], 0)
  figures <- list(bias = mean(p - w), bias_se = sqrt(gained[[1]]))
  squares <- sum((p - mean(p))^2)
  if (squares <= partial$rounding^2 * (sum(p^2) + sum(w^2))) {
    return(figures)
  }
  slope <- sum((p - mean(p)) * w) / squares
  slope_variance <- gained[[2]] / squares^2
  is_probe <- colnames(whole$errors) == "probe"
  probes <- whole$errors[is_probe, is_probe]
  total <- sum((w - mean(w))^2) + mean(diagonal(probes))

  # The relative error of the accuracy has independent parts from w - p, from terms that are linear
  # and quadratic in u - w, and from the probes. The square of a cell between two probes estimates
  # tr(S C_w S C_w).
  linear <- c(partial = -1 / squares, whole = 1 / total)
  relative <- slope_variance / 4 +
    c(linear %*% whole$errors[names(linear), names(linear)] %*% linear) +
    (2 * mean(probes[upper.tri(probes)]^2) + stats::var(diagonal(probes)) / nrow(probes)) /
      (4 * total^2)
  c(figures, list(
    dispersion = slope, dispersion_se = sqrt(slope_variance),
    accuracy = sqrt(max(0, slope) * squares / total),
    accuracy_se = sqrt(relative * squares / total), genetic_variance = total / (length(p) - 1)
  ))
}
