#' Inbreeding, principal components and duplicate samples
#'
#' What a matrix of additive relationships, such as [grm()] returns, says about a population.
#'
#' @param relationship A symmetric matrix named by ID.
#' @param ploidy By default, what the matrix records, or else 2.
#' @param n The number of components. The matrix can have up to 46,000 rows.
#' @param threshold The least `correlation` of a pair that is listed. Parent and offspring have
#'   about 0.5, and two samples of one individual 1, less the share of calls that they miss.
#' @inheritParams fit_bayes
#' @returns
#' `inbreeding()` gives a data frame of each `id` and its `inbreeding`: the diagonal less 1, over
#' the ploidy less 1. It is relative to the matrix's base population, so it can be negative.
#'
#' `principal_components()` centres the matrix on its own individuals, and gives a list of two data
#' frames. `scores` has the `id` and then `PC1`, `PC2` and so on: eigenvectors times the roots of
#' their eigenvalues, each with its largest element positive. `variance` has each `component`, its
#' `eigenvalue` and its `share` of the total.
#'
#' `likely_duplicates()` gives a data frame of pairs, the most alike first: `id_1`, `id_2`, their
#' `relationship`, and the `correlation` that it implies. More than a million pairs are an error.
#' @export
#' @examples
#' counts <- as.matrix(simulate_population(50, 1000, seed = 1)$genotypes)
#' relationship <- grm(as_genotypes(rbind(counts, again = counts[7, ])), threads = 2)
#' head(inbreeding(relationship))
#' principal_components(relationship, 3, threads = 2)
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
principal_components <- function(relationship, n = min(10, nrow(relationship) - 1), ...,
                                 device = "auto", threads = NULL) {
  check_no_dots(...)
  check_device(device)
  threads <- resolve_threads(threads)
  relationship <- as_relationship(relationship, threads)
  size <- nrow(relationship)
  if (size < 2) {
    abort_cubreed("data", "At least two individuals are needed, and there is 1.")
  }
  check_count(n, max = size)
  remedy <- "Use a subset of the individuals."
  check_factorisable(size, "individual", remedy)
  backend <- choose_backend(device, list(
    engine = function(backend) 8 * size * (if (backend == "cuda") 4 * size else size + n),
    host = 32 * size * n, remedy = remedy, library = "cusolver",
    seconds = work_seconds(threads, cubes = size^3, bytes = 8 * size^2)
  ))
  job <- engine_job(backend, threads)
  found <- with_engine_errors(cpp_principal_components(relationship, n, job))
  eigenvalue <- rev(found$eigenvalue)
  vectors <- matrix(found$vectors, size)[, n:1, drop = FALSE]
  signs <- apply(vectors, 2, function(v) sign(v[[which.max(abs(v))]]))
  scores <- sweep(vectors, 2, signs * sqrt(pmax(eigenvalue, 0)), `*`)
  colnames(scores) <- paste0("PC", seq_len(n))
  structure(class = "cubreed_components", list(
    scores = data.frame(id = rownames(relationship), scores),
    variance = data.frame(
      component = colnames(scores), eigenvalue = eigenvalue, share = eigenvalue / found$total
    )
  ))
}

#' @export
print.cubreed_components <- function(x, digits = 3, ...) {
  writeLines(paste("<Principal components> of", counted(nrow(x$scores), "individual")))
  print_table("Variance", x$variance, digits, most = 20)
  print_table("Scores", x$scores[seq_len(min(6, ncol(x$scores)))], digits, most = 5)
  invisible(x)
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
