# The marker effects behind genomic breeding values. With G = M M' / d for the centred counts M,
# the effects are one more set of random effects, whose relations with the individuals are M' / d.

# Marker effects get their standard errors with the fit if that takes no longer than this, and
# otherwise when they are asked for.
marker_error_seconds <- 5

marker_level_effects <- function(system, number, loadings, with_errors) {
  relation <- system$relations$genetic
  recipe <- relation$recipe
  counts <- list(
    genotypes = relation$genotypes, rows = system$model$terms[[number]]$places[[1]] - 1L,
    mean = recipe$ploidy * recipe$frequency
  )
  share <- marker_shares(recipe)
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
  lapply(seq_along(variances), function(k) {
    trait <- system$model$terms[[number]]$columns$trait[[k]]
    effect <- list(mean = markers$mean[, k], variance = error_variances(markers, k))
    genes <- stats::na.omit(system$model$traits[[trait]]$genetic_covariates$marker)
    prior <- variances[[k]] * marker_shares(relation$recipe)
    predictor <- genomic_predictor(relation$recipe, effect, prior, summary, genes)
    predictor$effect_variance <- prior + gene_errors(system, trait, loadings[[k]], length(prior))
    predictor$gene_variance <- gene_variance(system, trait, loadings[[k]])
    list(
      values = project_values(predictor, genotypes, error_variances(effects, k), threads),
      markers = marker_table(genotypes$map, relation$recipe$frequency, effect, 1, list(scale = 1)),
      predictor = predictor
    )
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
  columns <- lapply(fit$models, function(fitted) {
    records <- fit$training$records[fitted$traits]
    with_fitted_system(fit, fitted, context, function(system) {
      lapply(unique(unlist(lapply(records, value_terms))), function(label) {
        number <- match(label, names(system$model$terms))
        own <- f(system, number, covariate_loadings(system, label, records))
        rlang::set_names(own, system$model$terms[[label]]$columns$trait)
      })
    })
  })
  columns <- unlist(unlist(unname(columns), recursive = FALSE), recursive = FALSE)
  split(unname(columns), factor(names(columns), names(fit$traits)))
}

lacks_marker_errors <- function(fit) {
  inherits(fit, "cubreed_gblup") && isTRUE(fit$training$reliability) &&
    anyNA(fit$tables$marker_effects$sd)
}

# The fit, with the standard errors of its marker effects.
with_marker_errors <- function(fit, context) {
  variances <- by_genomic_column(fit, context, function(system, number, loadings) {
    effects <- marker_level_effects(system, number, loadings, TRUE)
    lapply(seq_along(loadings), error_variances, effects = effects)
  })
  fit$tables$marker_effects$sd <- sqrt(unlist(variances, use.names = FALSE))
  fit
}

# The PEVs of other individuals whose markers are those of the fit, as from by_genomic_column().
genomic_error_variances <- function(fit, newdata, context) {
  by_genomic_column(fit, context, function(system, number, loadings) {
    relation <- system$relations$genetic
    levels <- genotype_rows(relation$genotypes, system$model$terms[[number]]$places[[1]])
    batches <- lapply(in_batches(seq_len(nrow(newdata)), 4096), function(batch) {
      relation$genotypes <- genotype_rows(newdata, batch)
      job <- engine_job(system$context)
      across <- cpp_grm(levels, relation$genotypes, relation$recipe, list(), job)
      own <- relation_diagonal(relation, seq_along(batch), system$context)
      effects <- vector_effects(system, number, across, own, TRUE)
      with_genetic_covariates(effects, system, number, loadings, function(genes) {
        centred_genes(as.matrix(relation$genotypes[, genes$marker]), genes$mean, genes$marker)
      })
    })
    lapply(seq_along(loadings), function(k) unlist(lapply(batches, error_variances, k)))
  })
}
