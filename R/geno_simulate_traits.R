# The traits of a simulated breeding programme. Standard normal effects B give the founders raw
# values with a covariance S = U'U within breeds. For a wanted covariance G = R'R, the effects
# B inv(U) R give them exactly G.

# The upper triangular roots of the `genetic` and the `residual` covariance, which sum to a variance
# of 1 for each trait.
trait_roots <- function(traits, h2, genetic_correlation, residual_correlation,
                        call = caller_env()) {
  check_count(traits, max = 100, call = call)
  is_share <- function(x) x >= 0 && x <= 1
  if (traits == 1 || length(h2) == 1) {
    check_number(h2, "a number from 0 to 1", is_share, call = call)
  } else if (!is.numeric(h2) || length(h2) != traits) {
    abort_argument(h2, paste("one number, or one for each of the", traits, "traits"), "h2", call)
  } else {
    for (one in h2) check_number(one, "from 0 to 1 for each trait", is_share, "h2", call)
  }
  by_column <- rep(rep_len(h2, traits), each = traits)
  list(
    genetic = correlation_root(genetic_correlation, traits, call = call) * sqrt(by_column),
    residual = correlation_root(residual_correlation, traits, call = call) * sqrt(1 - by_column)
  )
}

correlation_root <- function(x, traits, arg = caller_arg(x), call = caller_env()) {
  if (is.matrix(x)) {
    is_square <- is.numeric(x) && all(dim(x) == traits) && all(is.finite(x))
    if (!is_square || !isSymmetric(unname(x)) || any(abs(diag(x) - 1) > 1e-8)) {
      abort_cubreed("argument", c(
        "{.arg {arg}} must be a symmetric matrix with ones on its diagonal, and a row for each
         trait.",
        i = "{.arg traits} is {traits}."
      ), call = call)
    }
    correlation <- unname(x)
  } else {
    expected <- "a number above -1 and below 1, or a matrix"
    check_number(x, expected, function(x) abs(x) < 1, arg, call)
    correlation <- matrix(x, traits, traits)
    diag(correlation) <- 1
  }
  if (!has_full_rank(correlation)) {
    abort_cubreed("argument", c(
      "{.arg {arg}} must be positive definite, and is not for these {traits} traits.",
      i = "Bring the correlations nearer to zero."
    ), call = call)
  }
  chol(correlation)
}

has_full_rank <- function(covariance) {
  values <- eigen(covariance, symmetric = TRUE, only.values = TRUE)$values
  min(values) > 1e-10 * max(values, 1)
}

simulated_normals <- function(rows, columns, seed, label) {
  normals <- function(k) stats::qnorm(cpp_uniforms(rows, seed, paste(label, k)))
  matrix(vapply(seq_len(columns), normals, numeric(rows)), rows)
}

# The QTL as the engine takes them: markers from zero, and a column of raw effects for each.
draw_qtl <- function(settings, traits) {
  shuffled <- order(cpp_uniforms(settings$markers, settings$seed, "QTL"))
  list(
    marker = sort(shuffled[seq_len(settings$qtl)]) - 1L,
    effect = t(simulated_normals(settings$qtl, traits, settings$seed, "effects on trait"))
  )
}

# The `centre` to take from raw values, and the matrix to multiply them by, its `mixing`.
founder_scale <- function(raw, breed, genetic_root, call) {
  deviations <- raw
  for (trait in seq_len(ncol(raw))) {
    deviations[, trait] <- raw[, trait] - stats::ave(raw[, trait], breed)
  }
  within <- crossprod(deviations) / max(1, nrow(raw) - length(unique(breed)))
  if (!has_full_rank(within)) {
    abort_cubreed("argument", c(
      "The founders vary too little within their breeds for {ncol(raw)} trait{?s}.",
      i = "Raise {.arg qtl}, which must be at least {.arg traits}, or {.arg n}."
    ), call = call)
  }
  list(centre = colMeans(raw), mixing = backsolve(chol(within), genetic_root))
}

numbered_columns <- function(values, name) {
  traits <- seq_len(ncol(values))
  columns <- lapply(traits, function(trait) values[, trait])
  stats::setNames(columns, if (length(traits) == 1) name else paste0(name, traits))
}
