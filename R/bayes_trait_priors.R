# Sorts the priors that fit_bayes() is given by trait. Each trait gets `markers`, `residual`, one
# for each `random` term and, if it is fitted, `dominance`.
gather_priors <- function(given, traits, terms, call = caller_env()) {
  check_random_priors(given$random, terms, call)
  markers <- function(x, arg) {
    expected <- "a prior for markers, such as {.fn bayes_c}"
    prior_by_trait(x, traits, bayes_c(), "cubreed_marker_prior", expected, arg, call)
  }
  variances <- function(x, arg) {
    expected <- "a prior from {.fn variance_prior}"
    prior_by_trait(x, traits, variance_prior(), "cubreed_variance_prior", expected, arg, call)
  }
  additive <- markers(given$markers, "prior")
  if (isTRUE(given$dominance)) given$dominance <- bayes_c()
  dominance <- if (!isFALSE(given$dominance %||% FALSE)) markers(given$dominance, "dominance")
  residual <- variances(given$residual, "residual")
  random <- lapply(rlang::set_names(terms), function(term) {
    variances(given$random[[term]] %||% variance_prior(), paste0("random$", term))
  })
  lapply(rlang::set_names(traits), function(trait) {
    priors <- list(
      markers = additive[[trait]], residual = residual[[trait]],
      random = lapply(random, `[[`, trait), default_rule = default_rule
    )
    priors$dominance <- dominance[[trait]]
    check_single_variances(priors, call)
    priors
  })
}

check_single_variances <- function(priors, call) {
  priors <- c(list(priors$markers, priors$dominance, priors$residual), priors$random)
  if (any(lengths(lapply(priors, function(x) x[["genetic_variance"]] %||% x[["variance"]])) > 1)) {
    abort_cubreed("argument", c(
      "A prior has several variances, and this model has one for each term and trait.",
      i = "Set {.code correlated = TRUE}, or give a list of priors that is named by trait."
    ), call = call)
  }
}

# `x` is one prior for all the traits, or a list of them by name.
prior_by_trait <- function(x, traits, default, class, expected, arg, call) {
  if (!rlang::is_bare_list(x) || length(x) == 0 || !rlang::is_dictionaryish(x)) {
    check_class(x, class, expected, arg, call)
    return(lapply(rlang::set_names(traits), function(trait) x))
  }
  check_trait_names(names(x), traits, arg, call)
  lapply(rlang::set_names(traits), function(trait) {
    check_class(x[[trait]] %||% default, class, expected, paste0(arg, "$", trait), call)
    x[[trait]] %||% default
  })
}

check_trait_names <- function(names, traits, arg, call = caller_env()) {
  unknown <- setdiff(names, traits)
  if (length(unknown) > 0) {
    abort_cubreed("argument", c(
      "{.arg {arg}} names {.field {some(unknown)}}, which {?is not a trait/are not traits} of the
       fit.",
      i = "{cli::qty(length(traits))}The trait{?s} {?is/are} {.field {some(traits, 20)}}."
    ), call = call)
  }
}

check_random_priors <- function(random, terms, call) {
  named <- length(random) == 0 || rlang::is_dictionaryish(random)
  if (!(is.null(random) || rlang::is_bare_list(random)) || !named) {
    expected <- "a list with a name for each term, such as {.code list(herd = variance_prior(2))}"
    abort_argument(random, expected, "random", call)
  }
  for (term in setdiff(names(random), terms)) {
    abort_cubreed("argument", c(
      "{.arg random} has a prior for {.field {term}}, which is not a random term of the formula.",
      i = if (length(terms) > 0) "The random terms are {.field {terms}}.",
      i = "To fit it, add {.code (1 | {term})} to the formula."
    ), call = call)
  }
}
