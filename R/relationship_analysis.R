#' Inbreeding and duplicate samples
#'
#' What a matrix of additive relationships, such as [grm()] returns, says about a population.
#'
#' @param relationship A symmetric matrix named by ID.
#' @param ploidy By default, what the matrix records, or else 2.
#' @param threshold The least `correlation` of a pair that is listed. Parent and offspring have
#'   about 0.5, and two samples of one individual 1, less the share of calls that they miss.
#' @returns
#' `inbreeding()` gives a data frame of each `id` and its `inbreeding`: the diagonal less 1, over
#' the ploidy less 1. It is relative to the matrix's base population, so it can be negative.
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
inbreeding <- function(relationship, ploidy = NULL) {
  ploidy <- ploidy %||% recorded_ploidy(relationship)
  check_count(ploidy, min = 2, max = 32)
  if (identical(attr(relationship, "method"), "dominance")) {
    abort_cubreed("relationship", c(
      "Inbreeding needs additive relationships, and these are for dominance.",
      i = "Use {.code grm(genotypes)}."
    ))
  }
  relationship <- as_relationship(relationship, resolve_threads())
  data.frame(id = rownames(relationship), inbreeding = (diagonal(relationship) - 1) / (ploidy - 1))
}

#' @rdname inbreeding
#' @export
likely_duplicates <- function(relationship, threshold = 0.9) {
  check_number(threshold, "above 0 and at most 1", function(x) x > 0 && x <= 1)
  relationship <- as_relationship(relationship, resolve_threads())
  most <- 1e6
  cells <- cpp_similar_pairs(relationship, threshold, most) + 1
  if (length(cells) > most) {
    abort_cubreed("relationship", c(
      "More than {big_number(most)} pairs have a correlation of {threshold} or more.",
      i = "Raise {.arg threshold}, or compare within each breed, at its own allele frequencies."
    ))
  }
  at <- arrayInd(cells, dim(relationship))
  own <- diagonal(relationship)
  pairs <- data.frame(
    id_1 = rownames(relationship)[at[, 1]], id_2 = rownames(relationship)[at[, 2]],
    relationship = relationship[cells],
    correlation = relationship[cells] / sqrt(own[at[, 1]] * own[at[, 2]])
  )
  data.frame(pairs[order(-pairs$correlation), ], row.names = NULL)
}
