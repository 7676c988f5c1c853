# The marker effects behind genomic breeding values. With G = M D M', for the centred counts M and
# the markers' shares D, the effects are one more set of random effects, whose relations with the
# individuals are D M'. In single-step they are (1 - w) D (E M)', with E from R/ped_imputation.R.

# Marker effects get their standard errors with the fit if that takes no longer than this, and
# otherwise when they are asked for.
marker_error_seconds <- 5

# The effects (R/reml_effects.R) of the `markers` from term_markers(), without any known genes'.
random_marker_effects <- function(system, number, markers, with_errors) {
  share <- markers$share
  means <- system[["markers"]][[number]] %||%
    (share * marker_products(markers, effect_weights(system, number), system$context))
  errors <- if (with_errors && !is.null(system$approximate)) {
    system$approximate$terms[[number]]$markers$errors
  } else if (with_errors) {
    do.call(cbind, map_marker_forms(system, number, markers, "Errors", function(forms, batch) {
      form_errors(system, number, forms, share[batch], share[batch])
    }))
  }
  new_effects(system, number, means, errors)
}

with_gene_effects <- function(effects, system, number, loadings) {
  with_genetic_covariates(effects, system, number, loadings, function(covariates) {
    genes <- replace(covariates$marker, is.na(covariates$marker), 0)
    outer(seq_len(nrow(effects$mean)), genes, `==`)
  })
}

# For each of a term's columns, its table of `markers` and its `predictor`. `everyone` has the
# effects of everyone in the term's relation, without the genetic covariates.
marker_results <- function(system, number, everyone, loadings, records) {
  markers <- term_markers(system, number)
  with_errors <- !is.null(everyone$errors) &&
    (!is.null(system$approximate) || are_forms_within(system, number, marker_error_seconds))
  random <- random_marker_effects(system, number, markers, with_errors)
  effects <- with_gene_effects(random, system, number, loadings)
  has_pedigree <- !is.null(markers$ancestry)
  polygenic <- if (has_pedigree) {
    term_polygenic_parts(system, number, markers, everyone$mean, random$mean)
  }
  summary <- markers$recipe$summary
  dominance <- dominance_effects(system, number, records)
  Map(function(k, trait, variance, loading) {
    effect <- list(mean = effects$mean[, k], variance = error_variances(effects, k))
    genes <- stats::na.omit(system$model$traits[[trait]]$genetic_covariates$marker)
    prior <- variance * markers$share
    predictor <- genomic_predictor(markers$recipe, effect, prior, summary, genes)
    if (has_pedigree) {
      predictor <- with_inherited_parts(predictor, polygenic[, k], system, trait, loading)
    } else {
      predictor$effect_variance <- prior + gene_errors(system, trait, loading, length(prior))
    }
    predictor$gene_variance <- gene_variance(system, trait, loading)
    predictor <- with_dominance(predictor, dominance[[k]], system)
    unlinked <- unlinked_dominance(records[[trait]], markers$genotypes)
    predictor$unlinked_dominance <- if (length(unlinked) > 0) unlinked
    table <- marker_table(markers$genotypes$map, summary$frequency, effect, 1, list(scale = 1))
    if (!is.null(dominance[[k]])) {
      table[c("additive", "dominance")] <- list(predictor$effect, dominance[[k]]$effect)
    }
    list(markers = table, predictor = predictor)
  }, seq_along(loadings), system$model$terms[[number]]$columns$trait,
  column_multipliers(system, number), loadings)
}

# The predictor (R/fit_object.R) of markers with this `effect` and `prior` variance. A missing call
# adds to the PEV by the expected square of its marker's effect, for which the prior variance stands
# in while the effects have no errors. A known gene, among `genes`, adds by its own effect.
genomic_predictor <- function(recipe, effect, prior, summary, genes) {
  predictor <- list(
    mean = recipe$ploidy * recipe$frequency, effect = effect$mean, effect_variance = prior
  )
  genetic <- sum(prior * summary$variance)
  squares <- if (anyNA(effect$variance)) prior else effect$mean^2 + effect$variance
  squares[genes] <- prior[genes]
  predictor <- scale_predictor(
    predictor, genetic, squares, genetic, summary$variance, summary$call_rate
  )
  predictor$variance_ratio <- 1
  predictor$missing_variance[genes] <- predictor$missing_variance[genes] +
    effect$mean[genes]^2 * predictor$count_variance[genes]
  predictor
}

# By marker, the error variance of its fixed effect if it is a known gene, and otherwise 0.
gene_errors <- function(system, trait, loading, markers) {
  marker <- system$model$traits[[trait]]$genetic_covariates$marker
  variance <- diagonal(system$covariates$covariance)[system$covariates$trait == trait]
  replace(numeric(markers), marker[!is.na(marker)], loading^2 * variance[!is.na(marker)])
}

# Calls `f(system, number, loadings)` for each genomic term of the fit whose effects are breeding
# values, and returns what it gives for each column: a list by trait, of lists by component.
# `with_errors` is as in solved_system().
by_genomic_column <- function(fit, context, f, with_errors = TRUE) {
  has_markers <- function(fitted) any(fitted$traits %in% fit$tables$marker_effects$trait)
  columns <- lapply(Filter(has_markers, fit$models), function(fitted) {
    records <- fit$training$records[fitted$traits]
    with_fitted_system(fit, fitted, context, with_errors = with_errors, function(system) {
      genomic <- Filter(function(term) identical(term$kinds, "genetic"), system$model$terms)
      lapply(names(genomic), function(label) {
        number <- match(label, names(system$model$terms))
        own <- f(system, number, covariate_loadings(system, label, records))
        rlang::set_names(own, system$model$terms[[label]]$columns$trait)
      })
    })
  })
  columns <- unlist(unlist(unname(columns), recursive = FALSE), recursive = FALSE)
  split(unname(columns), factor(names(columns), names(fit$traits)))
}

# Settles the device for work on every marker, which can take far longer than solving the model.
settle_for_markers <- function(context, fit) {
  recorded <- length(related_individuals(fit$training$records, "genetic"))
  columns <- nrow(fit$tables$marker_effects) + recorded * length(fit$models)
  settle_device(context, list(product_workload(recorded, columns, recorded)))
}

lacks_marker_errors <- function(fit) {
  inherits(fit, "cubreed_gblup") && isTRUE(fit$training$reliability) &&
    anyNA(fit$tables$marker_effects$sd)
}

# The fit, with the standard errors of its marker effects.
with_marker_errors <- function(fit, context) {
  check_has_training(fit, context$call)
  inform_cubreed("argument", c(
    "Working out the standard errors of the marker effects, which the fit put off to save time.",
    i = "The fit does not keep them. {.code coef(fit, \"markers\")} has the effects alone."
  ))
  context <- settle_for_markers(context, fit)
  variances <- by_genomic_column(fit, context, function(system, number, loadings) {
    if (!are_forms_affordable(system, number)) system$approximate <- approximate_errors(system)
    effects <- random_marker_effects(system, number, term_markers(system, number), TRUE)
    effects <- with_gene_effects(effects, system, number, loadings)
    lapply(seq_along(loadings), error_variances, effects = effects)
  })
  fit$tables$marker_effects$sd <- sqrt(unlist(variances, use.names = FALSE))
  fit
}
