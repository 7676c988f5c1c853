# The marker effects behind genomic breeding values. With G = M M' / d for the centred counts M,
# the effects are one more set of random effects, whose relations with the individuals are M' / d.

# Marker effects get their standard errors with the fit if that takes no longer than this, and
# otherwise when they are asked for.
marker_error_seconds <- 5

# The centred counts of a genomic term's levels, as cpp_solver_forms() takes them.
level_counts <- function(system, number) {
  term <- system$model$terms[[number]]
  relation <- system$relations[[term_relation_names(term)]]
  list(
    genotypes = relation$genotypes, rows = term$places[[1]] - 1L,
    mean = relation$recipe$ploidy * relation$recipe$frequency
  )
}

marker_level_effects <- function(system, number, loadings, with_errors) {
  counts <- level_counts(system, number)
  share <- marker_shares(system$relations$genetic$recipe)
  effects <- vector_effects(system, number, counts, share, with_errors, share)
  with_genetic_covariates(effects, system, number, loadings, function(covariates) {
    outer(seq_along(share), replace(covariates$marker, is.na(covariates$marker), 0), `==`)
  })
}

are_marker_errors_quick <- function(system, number) {
  markers <- ncol(system$relations$genetic$genotypes)
  size <- product_workload(1, markers, system$form_products[[number]])
  cpp_workload_seconds(size, system$context$backend, 2)[["work"]] <= marker_error_seconds
}

# As the `columns` of valued_effects(). `variances` are the multipliers of the relation.
genomic_values <- function(system, number, effects, variances, loadings, records) {
  relation <- system$relations$genetic
  genotypes <- relation$genotypes
  threads <- system$context$threads
  with_errors <- !is.null(effects$errors) && are_marker_errors_quick(system, number)
  markers <- marker_level_effects(system, number, loadings, with_errors)
  summary <- summarise_markers(genotypes, system$model$base, threads)
  summary$call_rate <- pmax(summary$called, 1) / length(system$model$base)
  dominance <- dominance_effects(system, number, records)
  lapply(seq_along(variances), function(k) {
    trait <- system$model$terms[[number]]$columns$trait[[k]]
    effect <- list(mean = markers$mean[, k], variance = error_variances(markers, k))
    genes <- stats::na.omit(system$model$traits[[trait]]$genetic_covariates$marker)
    prior <- variances[[k]] * marker_shares(relation$recipe)
    predictor <- genomic_predictor(relation$recipe, effect, prior, summary, genes)
    predictor$effect_variance <- prior + gene_errors(system, trait, loadings[[k]], length(prior))
    predictor$gene_variance <- gene_variance(system, trait, loadings[[k]])
    predictor <- with_dominance(predictor, dominance[[k]], system)
    unlinked <- unlinked_dominance(records[[trait]], genotypes)
    predictor$unlinked_dominance <- if (length(unlinked) > 0) unlinked
    table <- marker_table(genotypes$map, relation$recipe$frequency, effect, 1, list(scale = 1))
    if (!is.null(dominance[[k]])) {
      table[c("additive", "dominance")] <- list(predictor$effect, dominance[[k]]$effect)
    }
    values <- project_values(predictor, genotypes, error_variances(effects, k), threads)
    list(values = values, markers = table, predictor = predictor)
  })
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
by_genomic_column <- function(fit, context, f) {
  has_markers <- function(fitted) any(fitted$traits %in% fit$tables$marker_effects$trait)
  columns <- lapply(Filter(has_markers, fit$models), function(fitted) {
    records <- fit$training$records[fitted$traits]
    with_fitted_system(fit, fitted, context, function(system) {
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
    effects <- marker_level_effects(system, number, loadings, TRUE)
    lapply(seq_along(loadings), error_variances, effects = effects)
  })
  fit$tables$marker_effects$sd <- sqrt(unlist(variances, use.names = FALSE))
  fit
}

# The PEVs of other individuals whose markers are those of the fit, as from by_genomic_column().
# `mates` is from mates_frequency().
genomic_error_variances <- function(fit, newdata, context, mates = NULL) {
  by_genomic_column(fit, context, function(system, number, loadings) {
    links <- if (!is.null(mates)) dominance_links(system, number, fit$training$records)
    size <- if (length(links) > 0) max(1, 4e6 %/% length(system$model$response)) else 4096
    batches <- lapply(in_batches(seq_len(nrow(newdata)), size), function(batch) {
      new_error_variances(system, number, loadings, genotype_rows(newdata, batch), links, mates)
    })
    lapply(seq_along(loadings), function(k) unlist(lapply(batches, `[[`, k)))
  })
}

# The same for one term, by column. `links` is from dominance_links().
new_error_variances <- function(system, number, loadings, new, links, mates) {
  term <- system$model$terms[[number]]
  relation <- system$relations$genetic
  levels <- genotype_rows(relation$genotypes, term$places[[1]])
  across <- cpp_grm(levels, new, relation$recipe, list(), engine_job(system$context))
  relation$genotypes <- new
  own <- relation_diagonal(relation, seq_len(nrow(new)), system$context)
  counts <- function(genes) centred_genes(as.matrix(new[, genes$marker]), genes$mean, genes$marker)
  effects <- vector_effects(system, number, across, own, TRUE)
  effects <- with_genetic_covariates(effects, system, number, loadings, counts)
  variances <- lapply(seq_along(loadings), error_variances, effects = effects)
  if (length(links) == 0) {
    return(variances)
  }
  frequency <- ifelse(is.na(mates), relation$recipe$frequency, mates)
  change <- tilt_at(frequency) - dominance_coding(system)$tilt
  genes <- effects$multipliers %||% rep(list(0), length(loadings))
  Map(`+`, variances, mates_error_changes(system, number, links, new, across, change, genes))
}
