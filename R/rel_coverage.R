# Relationships of individuals that lack many calls, as on a sparser chip.
#
# An individual's coverage is the share of the relationships' denominator that comes from markers at
# which it is called. Where missing calls take the mean, its relationship with itself and with a
# fully called individual is shrunken by that factor. Pairwise relationships are not shrunken, but
# they need not be positive semi-definite.

# Of the rows of a matrix from grm() whose missing calls took the mean. Otherwise it is NULL.
recorded_coverage <- function(relationship) {
  coverage <- attr(relationship, "coverage")
  if (is.numeric(coverage) && length(coverage) == nrow(relationship)) coverage
}

is_pairwise <- function(relationship) {
  isTRUE(attr(relationship, "pairwise"))
}

# Whether each individual is to be named as shrunken: far short itself, or short among many.
is_shrunken <- function(coverage) {
  coverage < if (length(coverage) > 0 && mean(coverage) < 0.9) 0.9 else 0.8
}

# Whether each individual has lost so many markers that the rest say little about any pair.
is_scant <- function(coverage, markers) {
  coverage < 0.8 & coverage * markers < 100
}

pairwise_advice <- "Make the relationships with {.code pairwise = TRUE}, so that each pair's is from
                    the markers that both have. Or impute the missing calls first."

# `consequence` is a sentence.
warn_if_shrunken <- function(ids, coverage, consequence) {
  short <- is_shrunken(coverage)
  if (any(short)) {
    warn_cubreed("shrunken", c(
      "Missing calls shrink the relationships of {counted(sum(short), 'individual')} towards zero,
       to as little as {signif(min(coverage), 2)} of their size: {.val {some(ids[short])}}.",
      x = consequence, i = pairwise_advice
    ))
  }
}

# Says what makes the relationships between two sets of genotypes other than a user may expect.
# Returns the coverage of the `rows`, or NULL if nothing shrinks them.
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

# A matrix that grm() has not marked, as from a file, shows its shrinkage only in its diagonal. A
# mild case needs company, since a stray cell can be a true hybrid's.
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

# The root mean square among some of the individuals. Few markers or few families make it large, and
# scatter the diagonal about as far.
typical_correlation <- function(relationship) {
  some <- unique(round(seq(1, nrow(relationship), length.out = 200)))
  own <- pmax(diagonal(relationship)[some], 0)
  squares <- relationship[some, some, drop = FALSE]^2 / outer(own, own)
  squares <- squares[upper.tri(squares) & is.finite(squares)]
  sqrt(sum(squares) / max(1, length(squares)))
}

# The `matrix` that gives the coancestry of the candidates in `table`, and the `slack`: how far
# below zero one of its eigenvalues can be. A search would seek out the directions in which pairwise
# relationships are negative, so those are taken out.
coancestry_matrix <- function(relationship, table, search, call = caller_env()) {
  rows <- sort(table$row)
  warn_if_rows_shrunken(relationship, rows, "The true coancestry can be several times the limit.")
  if (!is_pairwise(relationship)) {
    negative <- negative_part(relationship, factorising_job(nrow(relationship), search, call), call)
    slack <- max(negligible_eigenvalue * mean(diagonal(relationship)), negative$eigenvalue)
    return(list(matrix = relationship, slack = slack))
  }
  job <- factorising_job(length(rows), search, call)
  own <- without_negative_part(relationship[rows, rows, drop = FALSE], job, call)
  relationship[rows, rows] <- own
  list(matrix = relationship, slack = negligible_eigenvalue * mean(diagonal(own)))
}
