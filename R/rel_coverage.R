# Relationships of individuals that lack many calls, as on a sparser chip.
#
# With v_j the term that marker j adds to the relationships' denominator, individual i has
#   coverage_i = (sum of v_j over the markers at which i is called) / (sum of all v_j).
# When missing calls are replaced by the mean, an individual's relationships with itself and with
# any fully called individual shrink by that factor. Pairwise relationships do not shrink, but they
# need not be positive semi-definite.

# Returns the coverage of each row as grm() recorded it, or NULL if the matrix has no such record.
recorded_coverage <- function(relationship) {
  coverage <- attr(relationship, "coverage")
  if (is.numeric(coverage) && length(coverage) == nrow(relationship)) coverage
}

is_pairwise <- function(relationship) {
  isTRUE(attr(relationship, "pairwise"))
}

# Returns whether each individual's coverage deserves a warning: below 0.8, or below 0.9 if the mean
# coverage is too.
is_shrunken <- function(coverage) {
  coverage < if (length(coverage) > 0 && mean(coverage) < 0.9) 0.9 else 0.8
}

# Returns whether each individual has lost so many calls that fewer than about 100 markers are left.
is_scant <- function(coverage, markers) {
  coverage < 0.8 & coverage * markers < 100
}

pairwise_advice <- "Make the relationships with {.code pairwise = TRUE}, so that each pair's is from
                    the markers that both have. Or impute the missing calls first."

# `consequence` is a sentence that tells the user what the shrinkage does to their result.
warn_if_shrunken <- function(ids, coverage, consequence, advice = pairwise_advice) {
  short <- is_shrunken(coverage)
  if (any(short)) {
    warn_cubreed("shrunken", c(
      "Missing calls shrink the relationships of {counted(sum(short), 'individual')} towards zero,
       to as little as {signif(min(coverage), 2)} of their size: {.val {some(ids[short])}}.",
      x = consequence, i = advice
    ))
  }
}

# Reports sex chromosomes and missing calls that affect the relationships between two sets of
# genotypes. Returns the coverage of the `rows`, or NULL if nothing shrinks their relationships.
report_relationships <- function(rows, columns, recipe, threads) {
  report_sex_relationships(rows$map, recipe)
  sides <- if (identical(rows, columns)) list(rows) else list(rows, columns)
  coverage <- lapply(sides, cpp_marker_coverage, recipe, threads)
  ids <- unlist(lapply(sides, rownames))
  report_coverage(ids[!duplicated(ids)], unlist(coverage)[!duplicated(ids)], recipe)
  if (!isTRUE(recipe$pairwise) && any(coverage[[1]] < 1)) pmax(coverage[[1]], 0)
}

report_coverage <- function(ids, coverage, recipe) {
  if (!isTRUE(recipe$pairwise)) {
    return(warn_if_shrunken(ids, coverage, "Coancestry and inbreeding will be too low."))
  }
  scant <- is_scant(coverage, recipe$markers)
  if (any(scant)) {
    warn_cubreed("relationship", c(
      "{.val {some(ids[scant])}} {?is/are} called at fewer than about 100 markers, too few to give
       a pair's relationship.",
      i = "Leave out failed samples with {.arg min_individual_call_rate} of {.fn filter_genotypes}."
    ))
  }
}

warn_if_unrelatable <- function(relationship) {
  if (anyNA(relationship)) {
    at <- arrayInd(which.max(is.na(relationship)), dim(relationship))
    pair <- unlist(Map(`[[`, dimnames(relationship), at)) # nolint: object_usage.
    warn_cubreed("relationship", c(
      "Some pairs, such as {.val {pair}}, have no marker in common, so their relationship is NaN.",
      i = "Leave out failed samples, or impute the chips to one set of markers."
    ))
  }
}

warn_if_rows_shrunken <- function(relationship, rows, consequence) {
  warn_if_shrunken(rownames(relationship)[rows], recorded_coverage(relationship)[rows], consequence)
  warn_if_diagonal_small(relationship, rows, consequence)
}

# A matrix that did not come from grm(), such as one from a file, records no coverage, and shows
# shrinkage only by a small diagonal. A few mildly small cells give no warning, since a hybrid can
# truly have one.
warn_if_diagonal_small <- function(relationship, rows, consequence) {
  if (!is.null(attr(relationship, "pairwise"))) {
    return(invisible())
  }
  own <- diagonal(relationship)[rows]
  short <- own < min(0.6, 1 - 3 * typical_correlation(relationship))
  if (any(own[short] < 0.35) || mean(short) > 0.05) {
    ids <- rownames(relationship)[rows][short] # nolint: object_usage.
    warn_cubreed("shrunken", c(
      "The relationships of {counted(sum(short), 'individual')} seem shrunken: {.val {some(ids)}}.",
      x = "Their diagonal is down to {signif(min(own), 2)}, where no inbreeding gives 1.",
      x = consequence,
      i = "Kinships must be doubled first. Otherwise a sparser chip is the usual cause.",
      i = pairwise_advice
    ))
  }
}

# Returns the root mean square correlation among up to 200 of the individuals. It is large if there
# are few markers or few families, and the diagonal then varies by about as much through chance.
typical_correlation <- function(relationship) {
  some <- unique(round(seq(1, nrow(relationship), length.out = 200)))
  own <- pmax(diagonal(relationship)[some], 0)
  squares <- relationship[some, some, drop = FALSE]^2 / outer(own, own)
  squares <- squares[upper.tri(squares) & is.finite(squares)]
  sqrt(sum(squares) / max(1, length(squares)))
}

# Returns the `matrix` from which the coancestry of the candidates in `table` is computed, and the
# `slack`: how far below zero its eigenvalues can be. Pairwise relationships can have clearly
# negative eigenvalues, which a search would exploit to understate coancestry, so those are set to
# zero.
coancestry_matrix <- function(relationship, table, search, call = caller_env()) {
  rows <- sort(table$row)
  warn_if_rows_shrunken(relationship, rows, "The true coancestry can be several times the limit.")
  if (!is_pairwise(relationship)) {
    job <- factorising_job(nrow(relationship), search$context)
    negative <- negative_part(relationship, job, call)
    slack <- max(negligible_eigenvalue * mean(diagonal(relationship)), negative$eigenvalue)
    return(list(matrix = relationship, slack = slack))
  }
  job <- factorising_job(length(rows), search$context)
  own <- without_negative_part(relationship[rows, rows, drop = FALSE], job, call)
  relationship[rows, rows] <- own
  list(matrix = relationship, slack = negligible_eigenvalue * mean(diagonal(own)))
}
