# The marker effects behind a term such as (1 | dominance(id)). Its relation is W W' / k, where for
# a diploid with the count x, and h = 1 if it is heterozygous (Vitezica, Varona and Legarra 2013),
#   W = (h - 2 p q) - (1 - 2 p) (x - 2 p).
# The genetic term's marker effects are then substitution effects. A predictor (R/fit_object.R)
# takes the dominance effects d, and the additive ones: substitution effects less (1 - 2 p) d.

# For each dominance term that counts in the values of the genetic term `number`: its own `number`,
# and the `loadings` of its columns on that term's. Its effects go to the first genetic term of the
# same individuals whose columns can make up its own.
dominance_links <- function(system, number, records) {
  terms <- system$model$terms
  is_dominance <- vapply(terms, function(term) identical(term$kinds, "dominance"), TRUE)
  if (!any(is_dominance) || !is_diploid_calls(system$relations$dominance$genotypes)) {
    return(list())
  }
  to <- terms[[number]]$columns
  links <- lapply(unname(which(is_dominance)), function(own) {
    from <- terms[[own]]$columns
    loadings <- matrix(0, nrow(from), nrow(to))
    for (one in records[unique(from$trait)]) {
      link <- dominance_link(one$random[[terms[[own]]$label]], one$random)
      if (identical(link$label, terms[[number]]$label)) {
        rows <- from$trait == one$trait
        columns <- to$trait == one$trait & to$role == from$role[rows][[1]]
        loadings[rows, columns] <- t(link$loadings)[from$column[rows], to$column[columns]]
      }
    }
    list(number = own, loadings = loadings)
  })
  Filter(function(link) any(link$loadings != 0), links)
}

# The `label` of that genetic term among one trait's `terms`, and the `loadings`; or NULL.
dominance_link <- function(dominance, terms) {
  for (label in names(Filter(is_additive_term, terms))) {
    if (!term_roles(dominance) %in% term_roles(terms[[label]])) next
    decomposition <- qr(terms[[label]]$design)
    left <- qr.resid(decomposition, dominance$design)
    if (max(abs(left)) < 1e-8 * max(abs(dominance$design))) {
      loadings <- qr.coef(decomposition, dominance$design)
      loadings[is.na(loadings)] <- 0
      return(list(label = label, loadings = zapsmall(loadings, 12)))
    }
  }
}

# The centred counts of a dominance term's levels, as cpp_vector_products() takes them.
level_counts <- function(system, number) {
  relation <- system$relations$dominance
  list(
    genotypes = relation$genotypes, rows = system$model$terms[[number]]$places[[1]] - 1L,
    mean = relation$recipe$ploidy * relation$recipe$frequency
  )
}

# The heterozygosity 2 p q and the tilt 1 - 2 p that the dominance relation was made with.
dominance_coding <- function(system) {
  frequency <- system$relations$dominance$recipe$frequency
  list(mean = 2 * frequency * (1 - frequency), tilt = tilt_at(frequency))
}

# For each of a genetic term's columns, the markers' dominance `effect` and its prior
# `effect_variance`. It is NULL for a trait without any.
dominance_effects <- function(system, number, records) {
  links <- dominance_links(system, number, records)
  trait <- system$model$terms[[number]]$columns$trait
  if (length(links) == 0) {
    return(vector("list", length(trait)))
  }
  threads <- system$context$threads
  coding <- dominance_coding(system)
  share <- marker_shares(system$relations$dominance$recipe)
  effect <- variance <- has <- 0
  for (link in links) {
    loadings <- link$loadings * system$model$terms[[link$number]]$columns$unit
    weighted <- system$point$values[[link$number]]$covariance %*% loadings
    weights <- level_sums(system, link$number, system$point$projected) %*% weighted
    counts <- level_counts(system, link$number)
    marked <- list(
      genotypes = heterozygotes(counts$genotypes, threads), rows = counts$rows, mean = coding$mean
    )
    effect <- effect + share * (cpp_vector_products(marked, weights, threads) -
      coding$tilt * cpp_vector_products(counts, weights, threads))
    variance <- variance + colSums(loadings * weighted)
    has <- has + colSums(loadings != 0)
  }
  lapply(seq_along(trait), function(k) {
    if (has[[k]] > 0) list(effect = effect[, k], effect_variance = variance[[k]] * share)
  })
}

# Adds one column's dominance_effects() to its predictor. The prior has no common mean. The two
# relations are centred apart where one relates more individuals, such as dams without records.
with_dominance <- function(predictor, dominance, system) {
  if (is.null(dominance)) {
    return(predictor)
  }
  coding <- dominance_coding(system)
  shift <- predictor$mean - 2 * system$relations$dominance$recipe$frequency
  predictor$effect <- predictor$effect - coding$tilt * dominance$effect
  predictor$dominance <- c(dominance, list(
    mean = coding$mean + coding$tilt * shift, tilt = coding$tilt, direction_square = 0
  ))
  predictor
}

# For mates with other allele frequencies, an individual's value gains e = z' diag(change) d, where
# z is its centred counts and `change` is that in the tilt. This gives what e adds to the PEVs of
# the `new` individuals, for each of a genetic term's columns. `across` is their genomic relations
# with its levels, and `genes` has each column's multipliers of the genetic covariates.
mates_error_changes <- function(system, number, links, new, across, change, genes) {
  share <- marker_shares(system$relations$dominance$recipe)
  mean <- term_markers(system, number)$mean
  squares <- cpp_project(new, mean, share, change^2 * share, system$context$threads)$sum_of_squares
  relations <- lapply(links, function(link) {
    dominance_relations(system, link$number, new, mean, change * share)
  })
  unit <- function(number) system$model$terms[[number]]$columns$unit
  weights <- function(number, loading) {
    c(system$point$values[[number]]$covariance %*% (loading * unit(number)))
  }
  with_records <- function(number, loading, relation) {
    by_effect <- kronecker(weights(number, loading), relation)
    cpp_solver_design_product(system$solver, number, by_effect, FALSE)
  }
  lapply(seq_along(genes), function(k) {
    added <- prior <- 0
    for (j in seq_along(links)) {
      own <- links[[j]]$number
      loading <- links[[j]]$loadings[, k]
      added <- added + with_records(own, loading, relations[[j]])
      prior <- prior + sum(loading * unit(own) * weights(own, loading))
    }
    additive <- with_records(number, seq_along(genes) == k, across)
    explained <- colSums(solve_system(system, added)$observations * (added + 2 * additive))
    with_genes <- rowSums(genes[[k]] * crossprod(added, system$projected[, -1, drop = FALSE]))
    prior * squares - explained - 2 * with_genes
  })
}

# W diag(weight) Z', for a dominance term's levels and the counts of `new` less `mean`.
dominance_relations <- function(system, number, new, mean, weight) {
  counts <- level_counts(system, number)
  levels <- genotype_rows(counts$genotypes, counts$rows + 1L)
  coding <- dominance_coding(system)
  products <- 0
  for (batch in in_batches(seq_along(weight), max(1, 4e6 %/% (nrow(levels) + nrow(new))))) {
    x <- t(as.matrix(levels[, batch]))
    w <- (x == 1) - coding$mean[batch] - coding$tilt[batch] * (x - counts$mean[batch])
    z <- (t(as.matrix(new[, batch])) - mean[batch]) * weight[batch]
    products <- products + crossprod(replace(w, is.na(w), 0), replace(z, is.na(z), 0))
  }
  unname(products)
}

# The labels of one trait's dominance terms that count in none of its predictors.
unlinked_dominance <- function(records, genotypes) {
  is_unlinked <- function(term) {
    kinds <- part_kinds(term$parts)
    "dominance" %in% kinds && (length(kinds) > 1 || !is_diploid_calls(genotypes) ||
      is.null(dominance_link(term, records$random)))
  }
  names(Filter(is_unlinked, records$random))
}

warn_unlinked_dominance <- function(fit, traits = names(fit$traits)) {
  predictors <- unlist(lapply(fit$traits[traits], trait_predictors), recursive = FALSE)
  labels <- unique(unlist(lapply(predictors, `[[`, "unlinked_dominance")))
  if (length(labels) > 0) {
    warn_cubreed("formula", c(
      "These values leave out {.field {labels}}, and so have none of its heterosis.",
      i = "Dominance counts for diploids, outside any product of terms, where a {.fn genetic} term
           has the same individuals and columns. {.fn random_effects} has its fitted effects."
    ))
  }
}
