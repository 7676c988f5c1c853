# Asks src/core/reliability/approximation.h for the errors that are left when the fixed effects that
# shared_contrasts() has `chosen` are known. See R/reml_approximate_errors.R.

# The result is that of cpp_approximate_errors(), and each term has its relation's `diagonal`.
local_errors <- function(system, markers, chosen, components, others, unrecorded) {
  context <- system$context
  terms <- utils::head(system$model$terms, -1)
  diagonals <- lapply(seq_along(terms), level_diagonal, system = system)
  order <- genome_order(markers$genotypes$map)
  request <- c(marker_request(markers, others, order, context$threads), list(
    values = unname(system$point$values), diagonals = diagonals, components = components,
    is_known = as.integer(chosen$is_known), across = lapply(unrecorded, `[[`, "across"),
    from_metafounders = lapply(seq_along(terms), metafounder_variances, system = system),
    known_combinations = ncol(chosen$contrasts) - sum(chosen$is_known)
  ))
  job <- engine_job(context, "Reliabilities")
  local <- cpp_approximate_errors(system$solver, request, job)
  for (number in seq_along(terms)) {
    local$terms[[number]]$diagonal <- diagonals[[number]]
    if (has_markers(terms[[number]])) {
      local$terms[[number]]$diagonal <- local$diagonal
      local$terms[[number]]$explained[, order] <- local$terms[[number]]$explained
    }
  }
  local
}

# Markers are compressed with their neighbours, so they are put in this order. Those without a place
# on the map stay in the order that they have, after the others.
genome_order <- function(map) {
  if (!is.null(map)) order(match(map$chromosome, unique(map$chromosome)), map$position)
}

marker_request <- function(markers, others, order, threads) {
  if (is.null(markers)) {
    return(NULL)
  }
  sorted <- function(genotypes) if (is.unsorted(order)) genotypes[, order] else genotypes
  squares <- function(genotypes) {
    cpp_project(genotypes, markers$mean, markers$share, markers$share, threads)$sum_of_squares
  }
  c(
    list(
      genotypes = sorted(markers$genotypes), squares = squares(markers$genotypes),
      mean = markers$mean[order], share = markers$share[order]
    ),
    if (!is.null(others)) list(others = sorted(others), other_squares = squares(others))
  )
}

# The diagonal of a term's relation, by level. With markers it is that of the pedigree alone.
level_diagonal <- function(system, number) {
  term <- system$model$terms[[number]]
  if (isTRUE(term$is_dense)) {
    return(diagonal(system$matrices[[matrix_numbers(system$model)[[number]]]]))
  }
  name <- term_relation_names(term)
  if (is.null(term$root) || length(name) == 0) {
    return(rep(1, nrow(term$places)))
  }
  relation <- system$relations[[name]]
  if (has_markers(term)) {
    return(pedigree_diagonal(relation, term$places[[1]]))
  }
  relation_diagonal(relation, term$places[[1]], system$context)
}

# A user's dense matrix gives breeding values to individuals without records too, who are not among
# its term's levels. This has their relations with the levels, `across`, and each one's with
# `itself`.
unrecorded_relations <- function(term, system) {
  if (!isTRUE(term$is_dense) || !identical(term$kinds, "related")) {
    return(NULL)
  }
  relation <- system$relations[[term_relation_names(term)]]
  others <- setdiff(relation_rows(relation), term$places[[1]])
  if (length(others) > 0) {
    list(
      across = relation_block(relation, term$places[[1]], others, system$context),
      itself = relation_diagonal(relation, others, system$context)
    )
  }
}
