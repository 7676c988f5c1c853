#' Genomic relationship matrices
#'
#' Computes the relationships between individuals from their markers, on the GPU or the CPU.
#'
#' Let \eqn{x} be an allele count, \eqn{p} that allele's frequency, \eqn{q = 1 - p} and \eqn{k} the
#' ploidy. A relationship is the sum over markers of the product of two individuals' codes, over a
#' denominator that is a sum over markers too. `weights` multiply each marker's term in both sums.
#'
#' | `method` | Code | Term in the denominator |
#' |---|---|---|
#' | `"vanraden"` | \eqn{x - kp} | \eqn{kpq} |
#' | `"standardised"` | \eqn{(x - kp) / \sqrt{kpq}}{(x - kp) / sqrt(kpq)} | 1 |
#' | `"dominance"` | \eqn{-2p^2}, \eqn{2pq}, \eqn{-2q^2} for \eqn{x} = 0, 1, 2 | \eqn{(2pq)^2} |
#'
#' These are VanRaden's first method, that of GCTA and PLINK, and Vitezica's. As in PLINK, a marker
#' with one allele adds nothing to standardised relationships but still counts in their denominator.
#' Dominance needs whole counts. For polyploids it is the digenic kind, with the code
#' \eqn{x(1 - x) + 2(k - 1)px - k(k - 1)p^2} and the term \eqn{2k(k - 1)p^2q^2}.
#'
#' A marker with no calls at all is left out, unless its frequency is given.
#'
#' VanRaden's method on hard calls, without weights and with few calls missing (up to 8% with a GPU
#' or AVX-512, and otherwise 4%), uses exact integer products and is the fastest. Everything else is
#' in double precision, in which the CPU multiplies hard calls faster than dosages. The result
#' takes 8 bytes a cell on the host, and need not fit on the GPU; [write_grm()] makes one that does
#' not fit on the host either.
#'
#' Markers on sex chromosomes are used as if they were on autosomes, with a message. PLINK and GCTA
#' leave them out, as `filter_genotypes(autosomes = TRUE)` does.
#'
#' @section Missing calls and mixed chips:
#' A missing call takes the marker's mean, so its code is zero. By default all pairs share one
#' denominator, which keeps the matrix positive semi-definite. But it shrinks the relationships of
#' an individual by its `coverage`: the share of the denominator from markers at which it is called.
#' An animal on a chip with a fifth of the markers looks a fifth as related to everyone. There is a
#' warning if any coverage is below 0.8, or their mean below 0.9.
#'
#' With `pairwise = TRUE` each pair has its own denominator, over the markers at which both are
#' called, as in GCTA and PLINK. Nothing is shrunken, but the matrix can have negative eigenvalues,
#' which [plan_matings()], [select_parents()] and [fit_gblup()] take as zero. A pair with no marker
#' in common is `NaN`. If any call is missing, it takes two products in double precision.
#'
#' @param genotypes [Packed genotypes][genotypes].
#' @param method `"vanraden"`, `"standardised"` or `"dominance"`.
#' @param frequencies The frequencies of the counted alleles in the base population; by default,
#'   those among all of `genotypes`. Give one number for all markers, or one for each, matched by
#'   name if they have names. Or give a data frame with `marker`, `frequency` and the alleles, such
#'   as `summary(base)$markers`, which is matched by allele too.
#' @param weights A weight of zero or more for each marker, matched by name if they have names.
#' @param rows,columns For a block of the matrix, the individuals of each side: by ID, by number or
#'   as a logical vector. `columns` may instead be the genotypes of other individuals, whose markers
#'   are matched as by [predict()][predict.cubreed_fit]. Neither changes the frequencies.
#' @param pairwise Whether each pair's relationship is over the markers that both have.
#' @inheritParams fit_bayes
#' @returns A matrix named by ID, with the attributes `ploidy`, `method`, `markers` (how many were
#'   used) and `pairwise`. It has each row's `coverage` if missing calls shrink any relationship,
#'   and the `families` and `has_sexes` if the genotypes record those. A subset keeps them if the
#'   matrix is pairwise, is of dominance or of another ploidy than 2, or is shrunken enough for the
#'   warning.
#' @references VanRaden (2008). Efficient methods to compute genomic predictions. *Journal of Dairy
#'   Science* 91, 4414-4423.
#'
#'   Vitezica, Varona and Legarra (2013). On the additive and dominant variance and covariance of
#'   individuals within the genomic selection scope. *Genetics* 195, 1223-1230.
#' @seealso [inbreeding()], [principal_components()], [likely_duplicates()], [fit_blup()]
#' @export
#' @examples
#' genotypes <- simulate_population(50, 1000, seed = 1)$genotypes
#' grm(genotypes, threads = 2)[1:3, 1:3]
#' grm(genotypes, "dominance", rows = "ind07", columns = 1:4, threads = 2)
grm <- function(genotypes, method = "vanraden", ..., frequencies = NULL, weights = NULL,
                rows = NULL, columns = NULL, device = "auto", threads = NULL, progress = TRUE,
                pairwise = FALSE) {
  check_no_dots(...)
  check_genotypes(genotypes)
  check_flag(pairwise)
  context <- new_context(device, threads, progress)
  threads <- context$threads
  left <- pick_individuals(genotypes, rows)
  others <- if (is_packed(columns) || is.matrix(columns)) {
    align_genotypes(columns, genotypes$map, genotypes$ploidy, "the genotypes", threads,
      known = function() seen_frequencies(genotypes, threads)
    )
  }
  right <- others$genotypes %||%
    if (identical(rows, columns)) left else pick_individuals(genotypes, columns)
  remedy <- "{.fn write_grm} writes a matrix of any size to disk. Or ask for a block, with
             {.arg rows} and {.arg columns}."
  size <- relationship_workload(left, right, method, weights, pairwise)
  context <- choose_backend(context, size, remedy)
  recipe <- relationship_recipe(
    genotypes, method, frequencies, weights, threads, pairwise = pairwise
  )
  if (!is.null(others) && recipe$name == "dominance") check_whole_counts(right)
  coverage <- report_relationships(left, right, recipe, threads)
  attributes <- relationship_attributes(left$ids, right$ids, genotypes$ploidy, recipe$name,
    markers = recipe$markers, dropped = others$dropped, pairwise = pairwise,
    coverage = coverage, families = named_families(genotypes),
    has_sexes = if (all(c("M", "F") %in% genotypes$pedigree$sex)) TRUE
  )
  if (nrow(left) == 0 || nrow(right) == 0) {
    return(rlang::exec(structure, matrix(0, nrow(left), nrow(right)), !!!attributes))
  }
  job <- engine_job(context, "Relating")
  result <- with_engine_errors(cpp_grm(left, right, recipe, attributes, job))
  if (pairwise) warn_if_unrelatable(result)
  result
}

pick_individuals <- function(genotypes, index, call = caller_env()) {
  if (is.null(index)) {
    return(genotypes)
  }
  genotypes[locate(index, genotypes$ids, "individual", "ids", call), ]
}
