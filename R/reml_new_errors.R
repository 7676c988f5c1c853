# The errors of the values of newly genotyped individuals. One with the centred counts m has the
# effect m'a, and in single-step a polygenic part too (R/reml_polygenic.R). With D for the markers'
# shares, its relations with a term's levels are M D m, or E M D m + w A in single-step.
#
# The iterative solver takes a solve for each exact error. For many individuals, the errors of m'a
# are approximated (R/reml_approximate_errors.R), and the polygenic parts count as wholly unknown.
# The exact errors of a few then correct the level of all.

# So many get exact errors among the individuals with a pedigree, and as many among those without.
calibrating_individuals <- 16

# For individuals whose markers are those of the fit, as from by_genomic_column(): each one's `pev`,
# and the variance that it has `beyond` its markers. `new` has their `genotypes`, any `lineage`, and
# any `mates` from mates_frequency().
genomic_error_variances <- function(fit, new, context) {
  by_genomic_column(fit, context, function(system, number, loadings) {
    markers <- term_markers(system, number)
    if (!is.null(new$mates)) new$links <- dominance_links(system, number, fit$training$records)
    if (!is.null(new$lineage)) new$pedigree <- new_pedigree_parts(system, markers, new$lineage)
    is_few <- nrow(new$genotypes) <= 2 * calibrating_individuals
    is_exact <- has_exact_errors(system) || is_few || length(new$links) > 0
    errors_of <- if (is_exact) exact_new_errors else calibrated_new_errors
    tables <- errors_of(system, number, loadings, markers, new)
    new_errors_from_base(tables, fit, system, number, loadings, new)
  })
}

# The same for one term, by column.
exact_new_errors <- function(system, number, loadings, markers, new) {
  height <- if (length(new$links) > 0) 8 * length(system$model$response) else length(markers$rows)
  size <- min(4096, max(1, 8 * batch_cells %/% height))
  batches <- lapply(in_batches(seq_len(nrow(new$genotypes)), size), function(batch) {
    batch_new_errors(system, number, loadings, markers, new_subset(new, batch))
  })
  lapply(seq_along(loadings), function(k) data.table::rbindlist(lapply(batches, `[[`, k)))
}

calibrated_new_errors <- function(system, number, loadings, markers, new) {
  everyone <- seq_len(nrow(new$genotypes))
  polygenic <- rep_len(polygenic_variances(markers, new), length(everyone))
  errors <- approximate_new_errors(system, number, new$genotypes) +
    outer(c(system$point$values[[number]]$covariance), polygenic)
  means <- count_products(new$genotypes, markers$mean, system$markers[[number]], system$context)
  effects <- new_effects(system, number, means, errors)
  effects <- with_new_covariates(effects, system, number, loadings, new)
  is_typical <- if (is.null(new$lineage)) everyone < 0 else is.na(joined_rows(new$lineage))
  chosen <- unlist(lapply(unname(split(everyone, is_typical)), function(rows) {
    rows[unique(round(seq(1, length(rows), length.out = calibrating_individuals)))]
  }))
  exact <- exact_new_errors(system, number, loadings, markers, new_subset(new, chosen))
  Map(function(table, exact) {
    gaps <- tapply(exact$pev - table$pev[chosen], factor(is_typical[chosen], c(FALSE, TRUE)), mean)
    replace(table, "pev", list(pmax(0, table$pev + as.vector(gaps)[is_typical + 1])))
  }, new_error_tables(system, number, effects, polygenic, new), exact)
}

new_subset <- function(new, rows) {
  new$genotypes <- genotype_rows(new$genotypes, rows)
  if (!is.null(new$lineage)) new$lineage <- lineage_rows(new$lineage, rows)
  new
}

# The `joined` pedigree, and each of its rows' relationship with `itself`. A typical individual has
# the mean of those of the genotyped, and their mean relationships with the `levels` too.
new_pedigree_parts <- function(system, markers, lineage) {
  joined <- joined_pedigree(system$relations$genetic$pedigree, lineage)
  rows <- joined_rows(lineage)
  wanted <- unique(c(rows[!is.na(rows)], if (anyNA(rows)) markers$genotyped))
  itself <- 1 + trace_inbreeding(joined, system$context$threads, wanted)$inbreeding
  itself <- itself / relationship_scale(joined)
  # Metafounders follow the new individuals.
  levels <- markers$rows + NROW(lineage$pedigree) * (markers$rows > length(lineage$known))
  list(joined = joined, itself = itself, typical = mean(itself[markers$genotyped]), levels = levels)
}

batch_new_errors <- function(system, number, loadings, markers, new) {
  context <- system$context
  own <- cpp_project(new$genotypes, markers$mean, markers$share, markers$share, context$threads)
  polygenic <- polygenic_variances(markers, new)
  across <- new_relations(markers, new, context)
  effects <- vector_effects(system, number, across, own$sum_of_squares + polygenic, TRUE)
  effects <- with_new_covariates(effects, system, number, loadings, new)
  tables <- new_error_tables(system, number, effects, polygenic, new)
  if (length(new$links) == 0) {
    return(tables)
  }
  frequency <- ifelse(is.na(new$mates), markers$recipe$frequency, new$mates)
  change <- tilt_at(frequency) - dominance_coding(system)$tilt
  genes <- Map(function(trait, loading) {
    all <- matrix(0, nrow(new$genotypes), length(system$covariates$trait))
    own <- system$model$traits[[trait]]$genetic_covariates
    if (loading != 0) {
      values <- centred_on_base(new_genetic_covariates(own, new), own, system)
      all[, system$covariates$trait == trait] <- loading * values
    }
    all
  }, system$model$terms[[number]]$columns$trait, loadings)
  added <- mates_error_changes(system, number, new$links, new$genotypes, across, change, genes)
  Map(function(table, added) replace(table, "pev", list(table$pev + added)), tables, added)
}

with_new_covariates <- function(effects, system, number, loadings, new) {
  with_genetic_covariates(effects, system, number, loadings, function(covariates) {
    centred_on_base(new_genetic_covariates(covariates, new), covariates, system)
  })
}

new_error_tables <- function(system, number, effects, polygenic, new) {
  variances <- column_multipliers(system, number)
  lapply(seq_along(variances), function(k) {
    beyond <- if (is.null(new$lineage)) 0 else variances[[k]] * polygenic + effects$added[, k]
    data.frame(pev = error_variances(effects, k), beyond = beyond)
  })
}

# As shares of the term's variance.
polygenic_variances <- function(markers, new) {
  if (is.null(new$lineage)) {
    return(0)
  }
  itself <- new$pedigree$itself[joined_rows(new$lineage)]
  markers$polygenic * replace(itself, is.na(itself), new$pedigree$typical)
}

# The relations of a term's levels with the new individuals.
new_relations <- function(markers, new, context) {
  genomic <- function(genotypes) {
    cpp_grm(genotypes, new$genotypes, markers$recipe, list(), engine_job(context))
  }
  if (is.null(markers$ancestry)) {
    return(genomic(genotype_rows(markers$genotypes, markers$rows)))
  }
  rows <- joined_rows(new$lineage)
  ancestral <- matrix(0, length(markers$rows), length(rows))
  if (!all(is.na(rows))) {
    placed <- rows[!is.na(rows)]
    parts <- new$pedigree
    ancestral[, !is.na(rows)] <- pedigree_block(parts$joined, parts$levels, placed, context$threads)
  }
  if (anyNA(rows)) {
    ancestral[, is.na(rows)] <- mean_relationships(markers$ancestry, markers$rows, context)
  }
  imputed <- imputed_values(markers$ancestry, genomic(markers$genotypes), markers$rows, context)
  (1 - markers$polygenic) * imputed + markers$polygenic * ancestral
}

# One trait's genetic `covariates` (R/reml_genetic_covariates.R) of the new individuals.
new_genetic_covariates <- function(covariates, new) {
  values <- matrix(-1, nrow(new$genotypes), length(covariates$kind))
  is_gene <- covariates$kind == "gene"
  is_group <- covariates$kind == "group"
  if (any(is_gene)) {
    genes <- new$genotypes[, covariates$marker[is_gene]]
    values[, is_gene] <- centred_counts(genes, covariates$mean[is_gene])
  }
  if (any(is_group)) {
    shares <- covariates$by_individual[, is_group, drop = FALSE]
    values[, is_group] <- inherited_values(new$lineage, shares, unknown_parents_shares(covariates))
  }
  values
}
