#' Inbreeding and duplicate samples
#'
#' What a matrix of additive relationships, such as [grm()] returns, says about a population.
#' `inbreeding()` also takes a pedigree, of millions if need be, and never forms its matrix.
#'
#' Missing calls shrink the relationships of [grm()] unless it is given `pairwise = TRUE`.
#' `inbreeding()` undoes that by the `coverage` which the matrix records. For `likely_duplicates()`
#' it lowers the correlation of two samples by about the share of calls that they miss. If that is
#' large there is a warning, and the sparser sample's markers are taken to be among the other's, as
#' with most chips. Only pairwise relationships find duplicates whatever calls are missing.
#'
#' @param relationship A symmetric matrix named by ID. For `inbreeding()` it may be a pedigree.
#' @param pedigree A pedigree from [read_pedigree()] or [as_pedigree()], or a data frame that the
#'   latter takes, in place of `relationship`. Its individuals are diploid.
#' @inheritParams fit_bayes
#' @param ploidy By default, what the matrix records, or else 2.
#' @param threshold The least `correlation` of a pair that is listed. Parent and offspring have
#'   about 0.5, and two samples of one individual about 1.
#' @returns
#' `inbreeding()` gives a data frame of each `id` and its `inbreeding`: the diagonal less 1, over
#' the ploidy less 1. It is relative to the matrix's base population, so it can be negative. From
#' a pedigree it is Wright's coefficient, with unknown parents unrelated and not inbred.
#'
#' `likely_duplicates()` gives a data frame of pairs, the most alike first: `id_1`, `id_2`, their
#' `relationship`, and the `correlation` that it implies. More than a million pairs are an error.
#' @seealso [principal_components()]
#' @export
#' @examples
#' counts <- as.matrix(simulate_population(50, 1000, seed = 1)$genotypes)
#' relationship <- grm(as_genotypes(rbind(counts, again = counts[7, ])), threads = 2)
#' head(inbreeding(relationship))
#' likely_duplicates(relationship)
#'
#' inbreeding(data.frame(id = 1:3, sire = c(0, 1, 1), dam = c(0, 0, 2)), threads = 2)
inbreeding <- function(relationship, ploidy = NULL, ..., pedigree = NULL, threads = NULL) {
  check_no_dots(...)
  if (missing(relationship) == is.null(pedigree)) {
    abort_cubreed("argument", "Give either a {.arg relationship} matrix or a {.arg pedigree}.")
  }
  if (!is.null(pedigree) || is_pedigree_like(relationship)) {
    return(pedigree_inbreeding(pedigree %||% relationship, "pedigree", ploidy, threads))
  }
  ploidy <- plain_values(ploidy) %||% recorded_ploidy(relationship)
  check_count(ploidy, min = 2, max = 32)
  if (identical(attr(relationship, "method"), "dominance")) {
    abort_cubreed("relationship", c(
      "Inbreeding needs additive relationships, and these are for dominance.",
      i = "Use {.code grm(genotypes)}."
    ))
  }
  relationship <- as_relationship(relationship, resolve_threads(threads))
  coverage <- recorded_coverage(relationship) %||% 1
  own <- diagonal(relationship) / replace(coverage, coverage < 1e-9, NA)
  warn_if_diagonal_small(relationship, seq_along(own), "Their inbreeding is then far too low.")
  data.frame(id = rownames(relationship), inbreeding = (own - 1) / (ploidy - 1))
}

#' @rdname inbreeding
#' @export
likely_duplicates <- function(relationship, threshold = 0.9) {
  plain_arguments("threshold")
  check_number(threshold, "above 0 and at most 1", function(x) x > 0 && x <= 1)
  relationship <- as_relationship(relationship, resolve_threads())
  most <- 1e6
  missed <- "Duplicates can be missed where each sample lacks markers that the other has."
  warn_if_rows_shrunken(relationship, seq_len(nrow(relationship)), missed)
  scale <- shrinkage_scale(relationship)
  cells <- if (all(scale == 1)) {
    cpp_similar_pairs(relationship, threshold, most) + 1
  } else {
    similar_across_chips(relationship, scale, threshold, most)
  }
  if (length(cells) > most) {
    abort_cubreed("relationship", c(
      "More than {big_number(most)} pairs have a correlation of {threshold} or more.",
      i = "Raise {.arg threshold}, or compare within each breed, at its own allele frequencies."
    ))
  }
  at <- arrayInd(cells, dim(relationship))
  pairs <- data.frame(
    id_1 = rownames(relationship)[at[, 1]], id_2 = rownames(relationship)[at[, 2]],
    relationship = relationship[cells] / pmin(scale[at[, 1]], scale[at[, 2]]),
    correlation = implied_correlation(relationship[cells], diagonal(relationship), scale, at)
  )
  data.frame(pairs[order(-pairs$correlation), ], row.names = NULL)
}

# Returns the factor by which missing calls shrink each individual's relationships. It is 1 where
# the shrinkage is too slight to matter, or too few markers are left to undo it.
shrinkage_scale <- function(relationship) {
  coverage <- recorded_coverage(relationship) %||% rep(1, nrow(relationship))
  is_undone <- is_shrunken(coverage) & !is_scant(coverage, attr(relationship, "markers") %||% Inf)
  replace(coverage, !is_undone, 1)
}

# Converts the relationships `values` into correlations, G_ik / sqrt(G_ii G_kk), after undoing the
# shrinkage `scale`. Each row of `at` is a pair (i, k), and `own` is the diagonal. A pair's
# relationship comes from fewer markers than the denser sample's diagonal, so the ratio can exceed 1
# by chance, and is capped.
implied_correlation <- function(values, own, scale, at) {
  own <- replace(own / scale, own < 1e-9 * max(own), NA)
  pmin(1, values / pmin(scale[at[, 1]], scale[at[, 2]]) / sqrt(own[at[, 1]] * own[at[, 2]]))
}

# Returns the positions of the cells above the diagonal whose implied correlation reaches
# `threshold`. It stops once it has found more than `most`.
similar_across_chips <- function(relationship, scale, threshold, most) {
  own <- diagonal(relationship)
  cells <- vector("list", length(own))
  count <- 0
  for (k in seq_along(own)[-1]) {
    above <- (k - 1) * length(own) + seq_len(k - 1)
    found <- implied_correlation(relationship[above], own, scale, cbind(seq_len(k - 1), k))
    cells[[k]] <- above[which(found >= threshold - 1e-7)]
    count <- count + length(cells[[k]])
    if (count > most) break
  }
  as.numeric(unlist(cells))
}
