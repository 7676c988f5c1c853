# The errors of newly genotyped individuals in a fit with metafounders, from the pedigree's base r
# as in R/reml_metafounders.R. `new` is as genomic_error_variances() has it.

# Takes that function's `tables` by column, and returns them with their errors from the base.
new_errors_from_base <- function(tables, fit, system, number, loadings, new) {
  metafounders <- term_metafounders(system, number)
  if (is.null(metafounders)) {
    return(tables)
  }
  base <- pedigree_base(system, number, metafounders)
  with_base <- new_base_covariances(system, number, base, new)
  genes <- gene_errors_with_base(system, number, loadings, base, new)
  fitted <- trait_model(fit, names(system$model$traits)[[1]])
  among <- fitted$metafounder_errors[[system$model$terms[[number]]$label]] %||%
    metafounder_errors(system, number, base)
  told <- new_told_variances(system, number, new, among)
  changes <- variance_changes(system, number, base, with_base[, 1], told)
  lapply(seq_along(tables), function(k) {
    shared <- of_base(base, base$errors[[k]])[[k]] - 2 * (with_base[, k + 1] + genes[[k]])
    data.frame(pev = pmax(0, tables[[k]]$pev + shared), beyond = tables[[k]]$beyond + changes[, k])
  })
}

# A column with the new individuals' relationships with r, and then one for each of the term's with
# the covariances of their errors with r's. Both are made of a markers' part and an inherited one,
# just as their breeding values are (R/reml_polygenic.R).
new_base_covariances <- function(system, number, base, new) {
  context <- system$context
  markers <- term_markers(system, number)
  columns <- seq_along(base$errors)
  unit <- system$model$terms[[number]]$columns$unit
  weights <- base$weights[, (columns - 1) * length(columns) + columns, drop = FALSE]
  explained <- marker_products(markers, weights, context) * rep(unit^2, each = length(markers$mean))
  prior <- marker_products(replace(markers, "rows", list(base$rows)), cbind(base$share), context)
  variances <- column_multipliers(system, number)
  by_marker <- markers$share * cbind(prior, prior %*% variances - explained)
  by_row <- cbind(base$related, vapply(columns, function(k) base$errors[[k]][, k], base$related))
  polygenic <- polygenic_parts(markers, by_row, by_marker, context)
  do.call(cbind, lapply(seq_len(ncol(by_row)), function(k) {
    parts <- split_metafounders(polygenic[, k], base)
    marker_sums(new$genotypes, markers$mean, by_marker[, k], context$threads) +
      inherited_values(new$lineage, cbind(parts$individuals), cbind(parts$unknown))
  }))
}

# By column, the covariances of the errors of their known genes' effects with that of r.
gene_errors_with_base <- function(system, number, loadings, base, new) {
  if (length(system$covariates$trait) == 0) {
    return(0 * loadings)
  }
  effects <- population_effects(system, number, level_effects(system, number, FALSE), FALSE)
  with_base <- do.call(rbind, lapply(effects$with_covariates, of_base, base = base))
  Map(function(k, trait) {
    own <- system$model$traits[[trait]]$genetic_covariates
    if (is.null(own)) {
      return(0)
    }
    values <- centred_on_base(new_genetic_covariates(own, new), own, system)
    loadings[[k]] * c(values %*% with_base[system$covariates$trait == trait, k])
  }, seq_along(loadings), system$model$terms[[number]]$columns$trait)
}

# As told_variances(). An individual of unknown descent has the mean of those of the genotyped.
new_told_variances <- function(system, number, new, among) {
  rows <- joined_rows(new$lineage)
  genotyped <- if (anyNA(rows)) which(new$lineage$is_genotyped)
  wanted <- union(genotyped, rows[!is.na(rows)])
  told <- told_variances(system, number, new$pedigree$joined, wanted, among)
  typical <- colMeans(told[seq_along(genotyped), , drop = FALSE])
  unname(rbind(told, typical)[match(rows, c(wanted, NA)), , drop = FALSE])
}
