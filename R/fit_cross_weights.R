# Which of a fit's traits and components count in the value of a cross, and by how much.

# The predictors that count, each with its `weight`: that of its trait times that of its component.
weighted_predictors <- function(fit, index, component, call = caller_env()) {
  if (is.null(component) && !all(names(index) %in% names(fit$traits))) {
    return(indexed_predictors(fit, index, call))
  }
  weights <- if (is.null(index) && length(fit$traits) == 1) rlang::rep_named(names(fit$traits), 1)
  weights <- weights %||% index_weights(index, names(fit$traits), "index", call)
  warn_unlinked_dominance(fit, names(weights))
  by_trait <- lapply(fit$traits[names(weights)], trait_predictors)
  shares <- component_shares(component, unique(unlist(lapply(by_trait, names))), call)
  unlist(recursive = FALSE, unname(Map(function(predictors, weight, trait) {
    check_has_predictor(predictors[[1]], trait, call)
    if (is.null(shares) && length(predictors) == 1) {
      return(list(c(predictors[[1]], weight = weight)))
    }
    chosen <- intersect(names(shares), names(predictors))
    if (length(chosen) == 0) {
      abort_cubreed("argument", c(
        "{.arg component} must choose among those of {.field {trait}}, or weight them:
         {.val {some(names(predictors), 20)}}.",
        i = "For hybrids between two parent pools, give {.fn predict} a data frame of the pairs."
      ), call = call)
    }
    lapply(chosen, function(name) c(predictors[[name]], weight = weight * shares[[name]]))
  }, by_trait, weights, names(weights))))
}

# The same for an `index` that names components, as selection_index() takes it.
indexed_predictors <- function(fit, index, call) {
  by_trait <- lapply(fit$traits, trait_predictors)
  table <- data.frame(
    trait = rep(names(by_trait), lengths(by_trait)),
    component = unlist(lapply(by_trait, function(own) names(own) %||% NA_character_), FALSE, FALSE)
  )
  rows <- unlist(weighted_sets(table, index, "index", call))
  warn_unlinked_dominance(fit, unique(table$trait[rows]))
  Map(function(predictor, weight, trait) {
    check_has_predictor(predictor, trait, call)
    c(predictor, weight = weight)
  }, unlist(by_trait, FALSE, FALSE)[rows], plain_values(index, call), table$trait[rows])
}

check_has_predictor <- function(predictor, trait, call) {
  if (is.null(predictor)) {
    abort_cubreed("markers", "{.field {trait}} has no marker effects.", call = call)
  }
}

component_shares <- function(component, known, call) {
  if (is.null(component)) {
    return(NULL)
  }
  shares <- if (rlang::is_string(component)) rlang::set_names(1, component) else component
  is_valid <- is.numeric(shares) && length(shares) > 0 && rlang::is_dictionaryish(shares) &&
    all(is.finite(shares), names(shares) %in% known)
  if (!is_valid) {
    abort_cubreed("argument", c(
      "{.arg component} must be the name of a component, or finite weights with such names.",
      i = if (length(known) > 0) "They are {.val {some(known, 20)}}." else "This fit has none."
    ), call = call)
  }
  shares
}
