#' Relationships from a pedigree
#'
#' Computes the numerator relationship matrix A of a pedigree, or its sparse inverse. With
#' `genotypes` it computes the single-step matrix H, which joins the pedigree to the markers.
#' [plan_matings()] and [select_parents()] take A or H as they take a result of [grm()].
#'
#' A relationship is twice a coancestry, and the diagonal is 1 plus the inbreeding. Individuals are
#' diploid. Unknown parents are unrelated and not inbred, whatever their groups, unless those are
#' `metafounders`.
#'
#' Relationships among `individuals` come from all their ancestors, but the rest of the matrix is
#' never formed. The result takes 8 bytes a cell, and one that does not fit in memory is refused.
#'
#' @section The inverse:
#' It is for the whole pedigree, in the order of its rows, and allows for inbreeding. It does not
#' exist if both parents of an individual are completely inbred. To within rounding, that is so
#' after 34 generations of selfing, which is then an error.
#'
#' @section Single-step:
#' Among the genotyped, H is \eqn{G = (1 - w) ZZ'/k + w A_{gg}}{G = (1 - w) ZZ'/k + w A_gg}. Here
#' \eqn{w} is `polygenic`, and \eqn{ZZ'/k} is [grm()] at the allele frequencies of all of
#' `genotypes`. It is not rescaled to the pedigree's base. The pedigree passes the difference
#' between G and A on to their relatives. G is never inverted, so `polygenic` may be 0.
#'
#' Genotyped individuals that the pedigree lacks are added as founders, with a message.
#'
#' H among a few thousand `individuals` of a national population is exact, and forms no matrix of
#' all the genotyped. Each of them that has no genotypes takes one product with all the genotypes,
#' and 8 bytes for each marker. Young ones share that with their sibs, and need none if both their
#' parents are genotyped.
#'
#' @section Metafounders:
#' The groups of unknown parents are then related by the matrix Gamma (see [estimate_gamma()]), so
#' founders are related and inbred, and G is at allele frequencies of 0.5. The result is not
#' rescaled as a fit's relationships are: see [metafounders()]. The inverse of A has a last row and
#' column for each metafounder. A singular Gamma has its eigenvalues raised to 1e-6.
#'
#' @param pedigree A pedigree from [read_pedigree()] or [as_pedigree()], or a data frame that the
#'   latter takes.
#' @param genotypes [Packed genotypes][genotypes] of some of the individuals, matched by ID.
#' @param individuals The IDs of the matrix's rows and columns, in order; by default everyone. A
#'   number is an ID too, never a row's position.
#' @param polygenic The fraction of the genetic variance that the markers do not explain.
#' @param inverse Whether to return the inverse of A.
#' @param metafounders Whether the groups of unknown parents are metafounders. `TRUE` estimates
#'   their relationships from the genotypes. Or give that matrix, or a fit that has one.
#' @inheritParams fit_bayes
#' @returns A symmetric matrix named by ID. The attribute `added` of H lists any genotyped
#'   individuals that the pedigree lacked. The inverse is a sparse `dsCMatrix` of the Matrix
#'   package, and has the attribute `inverse = TRUE`.
#' @references Colleau (2002). An indirect approach to the extensive calculation of relationship
#'   coefficients. *Genetics Selection Evolution* 34, 409-421.
#'
#'   Legarra, Aguilar and Misztal (2009). A relationship matrix including full pedigree and genomic
#'   information. *Journal of Dairy Science* 92, 4656-4663.
#' @seealso [inbreeding()]
#' @export
#' @examples
#' pedigree <- data.frame(
#'   id = c("ind3", "ind4", "ind5"), sire = c("ind1", "ind1", "ind3"), dam = c("ind2", NA, "ind4")
#' )
#' pedigree <- as_pedigree(pedigree)
#' relationship_matrix(pedigree, threads = 2)
#' inbreeding(pedigree, threads = 2)
#'
#' genotypes <- simulate_population(4, 500, seed = 1)$genotypes
#' relationship_matrix(pedigree, genotypes, individuals = c("ind4", "ind5"), threads = 2)
relationship_matrix <- function(pedigree, genotypes = NULL, individuals = NULL, polygenic = 0.05,
                                inverse = FALSE, ..., metafounders = FALSE, device = "auto",
                                threads = NULL, progress = TRUE) {
  check_no_dots(...)
  plain_arguments("polygenic")
  check_number(polygenic, "a number from 0 to 1", function(x) x >= 0 && x <= 1)
  check_flag(inverse)
  if (is.atomic(genotypes) && length(genotypes) > 0 && is.null(dim(genotypes))) {
    abort_cubreed("argument", c(
      "{.arg genotypes} must be from {.fn read_genotypes} or {.fn as_genotypes}, not a vector.",
      i = "Give IDs by name, as {.code individuals = }."
    ))
  }
  if (!is.null(genotypes)) check_genotypes(genotypes)
  context <- new_context(device, threads, progress)
  pedigree <- checked_pedigree(pedigree)
  metafounders <- metafounders_argument(metafounders, pedigree, genotypes, context$call)
  if (inverse) check_whole_inverse(genotypes, individuals)
  added <- unlisted_genotyped(pedigree, genotypes, "The attribute {.field added} lists them.")
  pedigree <- with_founders(pedigree, added)
  rows <- pedigree_rows_of(individuals, pedigree)
  metafounders <- new_metafounders(metafounders, pedigree, genotypes, NULL, context)
  pedigree <- with_ancestry(pedigree, list(metafounders = metafounders))
  if (inverse) {
    return(pedigree_inverse(pedigree, context$threads))
  }
  ids <- pedigree$id[rows]
  attributes <- list(dimnames = list(ids, ids))
  if (is.null(genotypes)) {
    return(pedigree_block(pedigree, rows, rows, context$threads, attributes))
  }
  result <- single_step_block(pedigree, genotypes, rows, polygenic, context)
  report_genomic_part(genotypes, context$threads)
  dimnames(result) <- attributes$dimnames
  attr(result, "added") <- added
  result
}

report_genomic_part <- function(genotypes, threads, call = caller_env()) {
  recipe <- relationship_recipe(genotypes, "vanraden", NULL, NULL, threads, call)
  report_sex_relationships(genotypes$map, recipe)
  warn_if_shrunken(genotypes$ids, cpp_marker_coverage(genotypes, recipe, threads),
    "Coancestry and inbreeding will be too low.",
    advice = "Impute the missing calls first, or leave out the genotypes of those individuals."
  )
}

check_whole_inverse <- function(genotypes, individuals, call = caller_env()) {
  if (!is.null(genotypes) || !is.null(individuals)) {
    abort_cubreed("argument", c(
      "{.code inverse = TRUE} is for a whole pedigree, with no {.arg genotypes} or
       {.arg individuals}.",
      i = "Any other inverse is dense. Give the matrix itself to {.fn solve}."
    ), call = call)
  }
}

pedigree_inverse <- function(pedigree, threads, call = caller_env()) {
  if (!requireNamespace("Matrix", quietly = TRUE)) {
    abort_cubreed("argument", "A sparse inverse needs the {.pkg Matrix} package.", call = call)
  }
  found <- pedigree_root(pedigree, threads, call)
  ids <- c(pedigree$id, rownames(metafounders_of(pedigree)$gamma))
  root <- Matrix::sparseMatrix(found$root$row + 1L, found$order[found$root$column + 1L],
    x = found$root$value, dims = rep(length(ids), 2), dimnames = list(NULL, ids)
  )
  inverse <- Matrix::forceSymmetric(Matrix::crossprod(root))
  attr(inverse, "inverse") <- TRUE
  inverse
}

# Reports and returns the IDs of the genotyped individuals that the pedigree lacks, or NULL.
# `listed` is a cli template that says where they are all listed, if they are anywhere.
unlisted_genotyped <- function(pedigree, genotypes, listed = NULL) {
  absent <- genotypes$ids[is.na(data.table::chmatch(as.character(genotypes$ids), pedigree$id))]
  if (length(absent) == 0) {
    return(NULL)
  }
  if (length(absent) == length(genotypes$ids)) {
    warn_cubreed("ids", c(
      "None of the genotyped individuals is in the pedigree, so all are added as founders.",
      i = "IDs are matched as text. Theirs are {.val {some(absent, 3)}}, and the pedigree's are
           {.val {some(pedigree$id, 3)}}."
    ))
    return(absent)
  }
  inform_cubreed("pedigree", c(
    "The pedigree lacks {counted(length(absent), 'genotyped individual')}, now added as
     {cli::qty(length(absent))}{?a founder/founders}: {.val {some(absent)}}.",
    i = listed
  ))
  warn_if_misspelt(absent, pedigree$id, "genotyped individual")
  absent
}

pedigree_rows_of <- function(individuals, pedigree, call = caller_env()) {
  if (is.null(individuals)) {
    return(seq_len(nrow(pedigree)))
  }
  if (is.logical(individuals) || length(individuals) == 0) {
    abort_argument(individuals, "one or more IDs", "individuals", call)
  }
  ids <- as_ids(individuals, "`individuals`", call)
  rows <- match(ids, pedigree$id)
  if (anyNA(rows)) {
    abort_cubreed("ids", c(
      "Every one of {.arg individuals} must be in the pedigree.",
      x = "{sum(is.na(rows))} {?is/are} not: {.val {some(ids[is.na(rows)])}}.",
      i = "IDs are matched as text. The pedigree's are {.val {some(pedigree$id, 3)}}."
    ), call = call)
  }
  if (anyDuplicated(rows)) {
    abort_cubreed("ids", call = call, c(
      "{.arg individuals} has {.val {some(unique(ids[duplicated(rows)]))}} more than once.",
      i = "Give each ID once, as {.fn unique} does."
    ))
  }
  rows
}

# Tells a pedigree from a relationship matrix, which may be a data frame too.
is_pedigree_like <- function(x) {
  if (!inherits(x, c("data.frame", "matrix"))) {
    return(FALSE)
  }
  is_table <- is.data.frame(x)
  is_numeric <- all(vapply(if (is_table) x else list(x), is.numeric, TRUE))
  has_parents <- has_parent_columns(colnames(x))
  # The lines of a relationship matrix may be called P1 and P2.
  if (is_numeric && nrow(x) == ncol(x)) {
    return(has_parents && length(pedigree_candidates(colnames(x), "id")) > 0)
  }
  if (!is_table) {
    return(has_parents && is.null(rownames(x)))
  }
  has_parents || ncol(x) <= 3
}

pedigree_inbreeding <- function(x, arg, ploidy, threads, call = caller_env()) {
  if (!is.null(ploidy)) check_number(ploidy, "2 for a pedigree", function(x) x == 2, call = call)
  threads <- resolve_threads(threads, call)
  pedigree <- checked_pedigree(x, arg, call)
  data.frame(id = pedigree$id, inbreeding = trace_inbreeding(pedigree, threads)$inbreeding)
}
