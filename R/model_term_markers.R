# The marker effects: an individual's value is X a, where X holds its codes at the panel's loci,
# centred on the base. The loci come in sets that each have a prior (?bayes_c).

# `sets` has a summary of each set's loci among the base. A set's name is that of its prior among a
# trait's priors. With one set, X a is the breeding value.
markers_term <- function(sets) {
  new_term("markers", "loci",
    is_additive = length(sets) == 1,
    sets = Map(function(name, loci) {
      list(
        name = name, mean = loci$mean, varies = loci$variance > 0,
        sum_of_variances = sum(loci$variance)
      )
    }, names(sets), sets)
  )
}

#' @export
with_prior.cubreed_term_markers <- function(term, priors, model) {
  term$sets <- lapply(term$sets, function(set) {
    c(set, list(prior = engine_marker_prior(priors[[set$name]], set, model$scale)))
  })
  term
}

# The MarkerPrior of src/core/bayes/priors/marker_prior.h.
engine_marker_prior <- function(prior, set, scale) {
  list(
    family = prior_family(prior), df = prior$df, shape = scale_shape(prior),
    variance = prior$genetic_variance / set$sum_of_variances / scale^2, markers = sum(set$varies),
    ratios = prior$classes / max(prior$classes), mixture_weights = as.numeric(prior$shares)
  )
}

# The labels of the first set's parameters have no prefix.
set_prefix <- function(term, name) {
  if (name == names(term$sets)[[1]]) "" else paste0(name, "_")
}

# `marker` is the mean variance of the effects that are not zero.
#' @export
report_parameters.cubreed_term_markers <- function(term, values, model) {
  unlist(recursive = FALSE, lapply(unname(term$sets), function(set) {
    prior <- model$priors[[set$name]]
    weights <- values(set$name, "mixture_weight")
    included <- weights[-1]
    mean_ratio <- Reduce(`+`, Map(`*`, included, set$prior$ratios[-1])) / Reduce(`+`, included)
    own <- list(marker = values(set$name, "scale")[[1]] * model$scale^2 * mean_ratio)
    if (is.null(prior$shares)) {
      own$prob_zero <- weights[[1]]
      if (length(included) > 1) own[paste0("share_", prior$classes[-1])] <- included
    }
    Map(reported, paste0(set_prefix(term, set$name), names(own)), "marker_prior", own,
      USE.NAMES = FALSE
    )
  }))
}

# Whether a label is one that a set of markers could report, so that no random term may have it.
is_marker_label <- function(label) {
  grepl("^(dominance_)?(marker|prob_zero|share_[0-9.e+-]+)$", label)
}

# What a predictor (R/fit_object.R) has of one set: its loci's `mean` codes, and the
# `effect_variance` that the prior's parameters give them. `draws(name, kind)` gives the draws of
# those parameters.
set_predictor <- function(name, model, draws) {
  loci <- model$sets[[name]]
  by_class <- Map(`*`, draws(name, "mixture_weight"), model$terms$loci$sets[[name]]$prior$ratios)
  variance <- mean(draws(name, "scale")[[1]] * Reduce(`+`, by_class)) * model$scale^2
  list(
    mean = replace(loci$mean, loci$called == 0, NA),
    effect_variance = variance * (loci$variance > 0)
  )
}
