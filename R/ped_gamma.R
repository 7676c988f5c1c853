# Estimates Gamma, the relationships among metafounders, from genotypes. A marker's counts less 1,
# z, have the mean Q m among the genotyped, where Q holds their shares of the groups and m is twice
# the groups' allele frequencies less 1. Gamma is twice the mean of m m' over the markers, and z has
# about the variance s A / 2 around that mean, for the ordinary A and s = 1 - diag(Gamma) / 2.
#
# Generalised least squares (Garcia-Baccino et al. 2017) solves N m = b for each marker, with
#   N = Q' inverse(A) Q,    b = Q' inverse(A) z.
# Those solutions are too noisy to be squared as they are, and cutting them off at frequencies of 0
# and 1 would bias them. So none is formed. Instead S, twice the mean of b b', has the expectation
#   N Gamma N + s N,
# which is solved for Gamma.

#' Estimate the relationships among metafounders
#'
#' A metafounder stands for a population that unknown parents came from, such as a breed, or the
#' imports of one decade. This estimates the matrix Gamma of their relationships from the genotypes
#' of their descendants, for `metafounders` in [fit_blup()] and [relationship_matrix()].
#'
#' Each of the pedigree's groups of unknown parents is a metafounder. Unknown parents that are in no
#' group share one more, `"(ungrouped)"`, so a pedigree without groups has one.
#'
#' A cell of Gamma is 8 times the mean product of two metafounders' allele frequencies, each less
#' 0.5. The diagonal is 2 less 4 times the heterozygosity, and is about 0.5 to 0.8 on most chips.
#' Gamma depends on the markers, so estimate it again when they or their weights change. Otherwise
#' it can be kept from month to month.
#'
#' The estimate is by generalised least squares, less the sampling variance of the frequencies, and
#' so is not inflated for a small group. Crossbreds count towards each of their breeds. What the
#' genotypes cannot tell is filled in: a group without genotyped descendants is taken to be as
#' diverse as the others, and as far from them as one breed is from another, with an Fst of about
#' 0.1. A message names such groups. The result is always positive definite.
#'
#' @inheritParams relationship_matrix
#' @inheritParams fit_blup
#' @returns A symmetric matrix, named by group.
#' @references Legarra, Christensen, Vitezica, Aguilar and Misztal (2015). Ancestral relationships
#'   using metafounders: finite ancestral populations and across population relationships.
#'   *Genetics* 200, 455-468.
#'
#'   Garcia-Baccino, Legarra, Christensen, Misztal, Pocrnic, Vitezica and Cantet (2017).
#'   Metafounders are related to Fst fixation indices and reduce bias in single-step genomic
#'   evaluations. *Genetics Selection Evolution* 49, 34.
#' @seealso [metafounders()], for those of a fit.
#' @export
#' @examples
#' pigs <- simulate_population(600, 500,
#'   breeds = 2, crossbreds = 100, generations = 3, genotyped = 0.4, seed = 1
#' )
#' pedigree <- transform(pigs$pedigree,
#'   sire = ifelse(is.na(sire), breed, sire), dam = ifelse(is.na(dam), breed, dam)
#' )
#' pedigree <- as_pedigree(pedigree, groups = c("A", "B"))
#' estimate_gamma(pedigree, pigs$genotypes, threads = 2)
estimate_gamma <- function(pedigree, genotypes, ..., marker_weights = NULL, device = "auto",
                           threads = NULL) {
  check_no_dots(...)
  check_genotypes(genotypes)
  context <- new_context(device, threads)
  given <- blup_population(genotypes, NULL, marker_weights, context$call)
  pedigree <- checked_pedigree(pedigree)
  pedigree <- with_founders(pedigree, unlisted_genotyped(pedigree, genotypes))
  gamma_from_genotypes(pedigree, genotypes, given$marker_weights, context)
}

# The pedigree has all the genotyped.
gamma_from_genotypes <- function(pedigree, genotypes, weights, context) {
  check_diploid(genotypes, context$call)
  groups <- metafounder_names(pedigree, context$call)
  recipe <- metafounder_recipe(genotypes, weights, context$threads, context$call)
  size <- product_workload(length(groups), ncol(genotypes), nrow(genotypes),
    input_bytes = length(genotypes$codes)
  )
  context <- choose_backend(context, size, "Use fewer groups.")
  regression <- base_regression(pedigree, genotypes$ids, groups, context)
  sums <- counts_less_one_times(genotypes, regression$weights, context)
  share <- replace(marker_shares(recipe), is.na(recipe$frequency), 0)
  gamma <- gamma_from_moments(crossprod(sums * sqrt(share)), regression$information)
  report_unseen_groups(groups[diagonal(regression$information) < 0.99])
  `dimnames<-`(gamma, list(groups, groups))
}

# The `weights` inverse(A) Q of the genotyped `ids`, and the `information` N. A group's own cell of
# N is the number of unrelated founders whose genotypes would say as much of it.
base_regression <- function(pedigree, ids, groups, context) {
  threads <- context$threads
  traced <- trace_inbreeding(pedigree, threads, data.table::chmatch(ids, pedigree$id))
  lines <- take_pedigree_rows(pedigree, traced$order)
  lines <- with_ancestry(lines, list(inbreeding = traced$inbreeding[traced$order]))
  check_host_memory(
    8 * (3 * length(ids) + nrow(lines)) * length(groups), "Use fewer groups.", context$call
  )
  genotyped <- data.table::chmatch(ids, lines$id)
  ancestry <- genotyped_ancestry(pedigree_root(lines, threads, context$call), genotyped)
  whole <- inverse_times_shares(lines, groups, traced$variance[traced$order])
  weights <- imputed_sums(ancestry, whole$cells, whole$rows, context)
  information <- crossprod(weights, group_shares(lines, groups, genotyped, threads, context$call))
  list(weights = weights, information = (information + t(information)) / 2)
}

# The `cells` of inverse(A) Q for the whole pedigree, in those `rows` that are not zero. As
# (I - P) Q has only a half for each unknown parent, they are that one's offspring and its mates.
inverse_times_shares <- function(pedigree, groups, variance) {
  links <- lapply(grouped_links(pedigree, groups), `+`, 1L)
  count <- nrow(pedigree)
  cells <- data.table::rbindlist(Map(function(own, other) {
    row <- which(own > count)
    has_mate <- other[row] <= count
    value <- 0.5 / variance[row]
    list(
      row = c(row, other[row][has_mate]), group = c(own[row], own[row][has_mate]) - count,
      value = c(value, -value[has_mate] / 2)
    )
  }, links, rev(links)))
  rows <- unique(cells$row)
  at <- match(cells$row, rows) + as.numeric(length(rows)) * (cells$group - 1)
  result <- matrix(0, length(rows), length(groups))
  result[unique(at)] <- rowsum(cells$value, at, reorder = FALSE)
  list(rows = rows, cells = result)
}

# The allele counts less 1, transposed, times a matrix with a row for each individual.
counts_less_one_times <- function(genotypes, columns, context) {
  request <- list(vectors = t(columns), transposed = TRUE, bits = 30L)
  t(with_engine_errors(call = context$call, cpp_genotype_products(
    genotypes, rep(1, ncol(genotypes)), list(request), 0L, engine_job(context)
  ))$products[[1]])
}

# No metafounder is quite without variance of its own, or completely inbred.
gamma_diagonal_range <- c(0.01, 1.98)

# Solves S = N Gamma N + s N. The default that it falls back on, and s, both need the groups' mean
# diagonal, which settles in a few rounds.
gamma_from_moments <- function(squares, information) {
  bounded <- function(x) min(max(x, gamma_diagonal_range[[1]]), gamma_diagonal_range[[2]])
  own <- bounded(sum(squares) / sum(information)^2)
  for (round in 1:20) {
    within <- 1 - own / 2
    between <- min(within / 4, 0.9 * own)
    default <- own - between + diag(between, nrow(squares))
    gamma <- solve_moments(squares - within * information, information, default)
    own <- bounded(stats::weighted.mean(diagonal(gamma), diagonal(information)))
  }
  gamma * tcrossprod(sqrt(pmin(1, gamma_diagonal_range[[2]] / diagonal(gamma))))
}

# Solves N Gamma N = `right`, in coordinates in which the `default` is the identity and N diagonal.
# A direction stays near the default unless its cell of N is well above 0.3, which is about two
# founders' worth for a difference between groups. It keeps at least a hundredth of that variance.
solve_moments <- function(right, information, default) {
  half <- t(chol(default))
  spectrum <- eigen(crossprod(half, information %*% half), symmetric = TRUE)
  basis <- half %*% spectrum$vectors
  squares <- spectrum$values^2
  excess <- crossprod(basis, right %*% basis) - diag(squares, length(squares))
  found <- diag(length(squares)) + excess / tcrossprod(sqrt(squares + 0.3^2))
  tcrossprod(basis %*% floored_half(found, 0.01))
}

# A matrix whose product with its transpose is `x`, with no eigenvalue below the `least`.
floored_half <- function(x, least) {
  spectrum <- eigen(x, symmetric = TRUE)
  spectrum$vectors * rep(sqrt(pmax(spectrum$values, least)), each = nrow(x))
}

report_unseen_groups <- function(groups) {
  if (length(groups) > 0) {
    inform_cubreed("pedigree", c(
      "The genotypes say little or nothing of {counted(length(groups), 'metafounder')}:
       {.val {some(groups)}}.",
      i = "Such a one is taken to differ from the rest as breeds do. If it is of the same breed as
           another, join their groups."
    ))
  }
}
