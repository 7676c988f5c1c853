# The variances that a user gives, as known or as starting values.

# Returns, by label, a matrix that is named by the term's columns and has NA for what is not given,
# or a number for an autocorrelation. `records` are those of all the fit's traits.
given_variances <- function(given, records, correlated, arg, call) {
  if (inherits(given, "cubreed_fit")) given <- all_parameters(given, arg, call)
  if (is.numeric(given) && is.null(dim(given))) given <- as.list(given)
  if (length(given) == 0) {
    return(list())
  }
  if (!is.list(given) || !rlang::is_dictionaryish(given)) {
    expected <- "a list that names each term once, such as {.code list(residual = 2)}"
    abort_argument(given, expected, arg, call)
  }
  columns <- term_columns(records)
  terms <- all_random_terms(records)
  known <- c(names(columns), unlist(autocorrelation_names(terms[!duplicated(names(terms))])))
  unknown <- setdiff(names(given), known)
  if (length(unknown) > 0) {
    abort_cubreed("argument", c(
      "{.arg {arg}} names {.val {unknown}}, which the model does not have.",
      i = "Its variances are {.val {unname(known)}}."
    ), call = call)
  }
  Map(function(x, label) {
    where <- sprintf('%s[["%s"]]', arg, label)
    if (is.null(columns[[label]])) {
      check_number(x[TRUE], "a correlation between -1 and 1", function(x) abs(x) < 1, where, call)
      return(c(x))
    }
    x <- as_covariance(x, columns[[label]]$name, where, call)
    check_covariance(x, where, call)
    check_may_covary(x, columns[[label]], terms[[label]]$form, correlated, where, call)
    x
  }, given, names(given))
}

# A vector has the variances alone. Names, where there are any, settle the order.
as_covariance <- function(x, names, where, call) {
  if (is.data.frame(x) || inherits(x, "Matrix")) x <- plain_matrix(x, call)
  count <- length(names)
  given <- if (count > 1) c(rownames(x), colnames(x), names(x))[seq_len(NROW(x))]
  given <- given %||% names
  fits <- c(
    is.numeric(x) || (is.atomic(x) && all(is.na(x))), (dim(x) %||% length(x)) == length(given),
    given %in% names, !duplicated(given)
  )
  if (!all(fits)) {
    abort_cubreed("argument", c(
      "{.code {where}} must be {if (count == 1) 'a number' else 'a matrix, or the variances alone,'}
       for {.val {some(names, 20)}}.",
      x = "It is {.obj_type_friendly {x}} of length {length(x)}.",
      i = if (count > 1) "Give them in that order or by name, with NA for what is to be estimated."
    ), call = call)
  }
  full <- matrix(NA_real_, count, count, dimnames = list(names, names))
  if (is.matrix(x)) full[given, given] <- x else full[cbind(given, given)] <- x
  full
}

check_covariance <- function(x, where, call) {
  sd <- sqrt(pmax(0, diagonal(x)))
  whole <- which(sd > 0 & rowSums(is.na(x[, which(sd > 0), drop = FALSE])) == 0)
  problem <- if (any(is.infinite(x) | is.nan(x))) {
    "is not finite"
  } else if (any(diagonal(x) < 0, na.rm = TRUE)) {
    "has a negative variance"
  } else if (!isTRUE(all.equal(x, t(x), tolerance = 1e-6))) {
    "is not symmetric"
  } else if (any(abs(x) > (1 + 1e-6) * tcrossprod(sd), na.rm = TRUE)) {
    "has a correlation beyond -1 or 1"
  } else if (length(whole) > 1 && least_eigenvalue(stats::cov2cor(x[whole, whole])) < -1e-6) {
    "has correlations that cannot all hold at once"
  }
  if (!is.null(problem)) {
    abort_cubreed("argument", "{.code {where}} {problem}, so it is no covariance matrix.",
      call = call
    )
  }
}

least_eigenvalue <- function(x) {
  if (length(x) == 1) c(x) else min(eigen(x, symmetric = TRUE, only.values = TRUE)$values)
}

# `form` is NULL for the residual.
check_may_covary <- function(x, columns, form, correlated, where, call) {
  covaries <- !is.na(x) & x != 0
  refuse <- function(apart, remedy) {
    abort_cubreed("argument", c(
      "{.code {where}} has a covariance of
       {.val {columns$name[sort(which(covaries & apart, arr.ind = TRUE)[1, ])]}}, which the model
       takes as independent.",
      i = remedy
    ), call = call)
  }
  apart <- !same_block(columns$trait)
  if (!correlated && any(covaries & apart)) refuse(apart, "Set {.code correlated = TRUE}.")
  apart <- !same_block(paste(columns$role, columns$column))
  if ((form %||% "diag") == "diag" && any(covaries & apart)) refuse(apart, "Make it 0.")
}

# For each of the `terms`, the names of its autocorrelations, by part. One that is in several terms
# is named by the term too, and one that is a whole term is told from that term's variance.
autocorrelation_names <- function(terms) {
  parts <- lapply(terms, function(term) part_labels(term$parts)[part_kinds(term$parts) == "ar1"])
  all <- unlist(parts)
  Map(function(own, label) {
    names <- ifelse(own %in% all[duplicated(all)], paste(own, "in", label), own)
    rlang::set_names(ifelse(own == label, paste(own, "correlation"), names), own)
  }, parts, names(terms))
}

# A table of the term's autocorrelations: each one's `part`, its `name`, and its value if `given`.
given_autocorrelations <- function(term, terms, variances) {
  names <- autocorrelation_names(terms)[[term$label]]
  given <- vapply(as.character(names), function(name) variances[[name]] %||% NA_real_, 0)
  list2DF(list(
    part = as.character(names(names)), name = as.character(names), given = unname(given)
  ))
}
