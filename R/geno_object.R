#' Packed genotypes
#'
#' [read_genotypes()], [as_genotypes()] and [simulate_population()] return genotypes in a packed
#' form that is subset like a matrix of allele counts, with individuals in rows and markers in
#' columns. It is plain R data, so [saveRDS()] keeps it.
#'
#' Hard calls of haploids and diploids take 2 bits each. Dosages and polyploids take 16 bits, in
#' steps of `1 / (60000 %/% ploidy)`: whole counts are exact, and so are diploid dosages with up to
#' four decimals.
#'
#' `x$map` is a data frame with each marker's name, `chromosome` and `position` in base pairs, the
#' `allele` that it counts, its `other_allele`, and `cm`, its genetic position in centimorgans.
#' `x$pedigree` has each individual's `id`, `sire`, `dam`, `sex` (`"M"` or `"F"`) and `family`, as
#' PLINK's files give them, and is `NULL` if the file gave none. In both, what is not known is `NA`.
#' `x$ploidy` is the ploidy.
#'
#' @param x,object Packed genotypes.
#' @param i,j Individuals and markers, by name, by number or as a logical vector. No individual can
#'   be taken twice.
#' @param drop Ignored: the result is always packed genotypes.
#' @param value A list of the new IDs and marker names.
#' @param ... Ignored.
#' @param haplotype 1 or 2, for genotypes that were read with `phase = TRUE`: the counts on the
#'   first or the second haplotype alone. They are `NA` for a heterozygote that is not phased.
#' @inheritParams fit_bayes
#' @returns `as.matrix()` gives the counts, as integers for hard calls, with `NA` for a missing
#'   call. `summary()` gives a list of two data frames: `markers`, which adds the counted allele's
#'   `frequency`, the minor allele's (`maf`), the `call_rate`, the `heterozygosity` and, for
#'   diploid calls, the exact Hardy-Weinberg test's `hwe_p` to the map; and `individuals`, with
#'   `id`, `call_rate` and the `heterozygosity` of their autosomes. A dosage is heterozygous if it
#'   rounds to neither none nor all of the copies.
#' @seealso [filter_genotypes()], which says how the figures treat sex chromosomes;
#'   [rbind()][rbind.cubreed_genotypes] and [write_plink()].
#' @name genotypes
#' @examples
#' genotypes <- simulate_population(20, 50, seed = 1)$genotypes
#' dim(genotypes)
#' as.matrix(genotypes[1:3, genotypes$map$chromosome == "2"])
#' summary(genotypes)
NULL

# `codes` is laid out as src/core/genotypes/genotype_view.h describes. `phase` is NULL, or the first
# haplotype of diploid calls, packed as the calls of haploids are. `packed_names` are the IDs and
# the marker names in the order of the calls, which shows if either is edited. Format 1 lacks them,
# `pedigree`, `phase` and the map's `cm`.
new_genotypes <- function(codes, ids, map, ploidy = 2L, codes_per_allele = 1L, pedigree = NULL,
                          phase = NULL) {
  new_stored("cubreed_genotypes", list(
    codes = codes, ids = ids, map = with_cm(map), ploidy = as.integer(ploidy),
    codes_per_allele = as.integer(codes_per_allele), pedigree = pedigree, phase = phase,
    packed_names = list(ids, map$marker)
  ))
}

# The individuals `rows` at the markers `columns`, which `map` describes. A marker that is `turned`
# counts its other allele, and one whose column is NA has no calls.
subset_genotypes <- function(x, rows, columns, threads, turned = logical(length(columns)),
                             map = map_rows_of(x$map, columns)) {
  from_zero <- replace(columns - 1L, is.na(columns), -1L)
  take <- function(x) cpp_subset_genotypes(x, rows - 1L, from_zero, turned, threads)
  new_genotypes(
    take(x), x$ids[rows], map, x$ploidy, x$codes_per_allele, pedigree_rows(pedigree_of(x), rows),
    if (!is.null(x$phase)) take(first_haplotypes(x))
  )
}

first_haplotypes <- function(genotypes) {
  new_genotypes(genotypes$phase, genotypes$ids, genotypes$map, ploidy = 1L)
}

packed_bytes <- function(individuals, markers, codes_per_allele = 1) {
  markers * if (codes_per_allele == 1) ceiling(individuals / 4) else 2 * individuals
}

is_packed <- function(x) {
  inherits(x, "cubreed_genotypes")
}

is_diploid_calls <- function(genotypes) {
  genotypes$ploidy == 2 && genotypes$codes_per_allele == 1
}

# The engines trust the sizes, so every route to them passes through here.
check_genotypes <- function(x, arg = caller_arg(x), call = caller_env()) {
  expected <- "genotypes from {.fn read_genotypes} or {.fn as_genotypes}"
  check_class(x, "cubreed_genotypes", expected, arg, call)
  check_format(x, arg, call)
  fault <- damage_to(x)
  if (!is.null(fault)) {
    abort_cubreed(c("genotypes", "damaged"), c(
      "{.arg {arg}} is damaged: {fault}.",
      i = "To drop or sort individuals or markers, subset it as a matrix:
           {.code genotypes[rows, columns]}. To rename them, use {.fn rownames} or {.fn colnames}."
    ), call = call)
  }
}

#' @export
dim.cubreed_genotypes <- function(x) {
  check_format(x)
  c(length(x$ids), length(x$map$marker))
}

#' @export
dimnames.cubreed_genotypes <- function(x) {
  check_format(x)
  list(x$ids, x$map$marker)
}

#' @rdname genotypes
#' @export
`dimnames<-.cubreed_genotypes` <- function(x, value) {
  check_genotypes(x)
  if (!is.list(value) || !identical(unname(lengths(value)), dim(x))) {
    abort_cubreed("argument", "The genotypes need {nrow(x)} ID{?s} and {ncol(x)} marker name{?s}.")
  }
  ids <- as_unique_ids(value[[1]], "the new row names")
  if (!is.null(x$pedigree)) x$pedigree <- renamed_pedigree(x, ids)
  # A user who sets the marker names, even to what they were, means them as names. They are then no
  # longer checked as places in a file (R/geno_unnamed_markers.R).
  if (identical(ids, x$ids) || !identical(value[[2]], x$map$marker)) attr(x$map, "numbered") <- NULL
  x$ids <- ids
  x$map$marker <- as_marker_names(value[[2]])
  if (x$format > 1) x$packed_names <- dimnames(x)
  x
}

#' @rdname genotypes
#' @export
`[.cubreed_genotypes` <- function(x, i, j, ..., drop = FALSE) {
  check_genotypes(x)
  if (nargs() - (!missing(drop)) != 3) {
    abort_cubreed("argument", "Subset genotypes as a matrix: {.code x[individuals, markers]}.")
  }
  rows <- if (missing(i)) seq_len(nrow(x)) else locate(i, x$ids, "individual", "ids")
  columns <- if (missing(j)) seq_len(ncol(x)) else locate(j, x$map$marker, "marker", "markers")
  as_unique_ids(x$ids[rows], "the subset")
  bytes <- packed_bytes(length(rows), length(columns), x$codes_per_allele)
  check_host_memory(bytes * (1 + !is.null(x$phase)), "Take fewer individuals or markers.")
  subset_genotypes(x, rows, columns, resolve_threads())
}

refuse_method <- function(what) {
  function(...) {
    abort_cubreed("argument", c(
      "Packed genotypes cannot be {what}.",
      i = "Do it on {.fn as.matrix} of them, and pack the result with {.fn as_genotypes}."
    ))
  }
}

#' @export
cbind.cubreed_genotypes <- refuse_method("joined side by side")

#' @export
t.cubreed_genotypes <- function(x) refuse_method("transposed")()

#' @export
`[<-.cubreed_genotypes` <- function(x, ..., value) refuse_method("edited")()

# The positions that `index` picks among `names`. Unlike a matrix, it recycles nothing.
locate <- function(index, names, what, kind, call = caller_env()) {
  count <- length(names)
  if (is.character(index) || is.factor(index)) {
    return(locate_names(in_utf8(index, "the index", call), names, what, kind, call))
  }
  valid <- if (is.logical(index)) {
    length(index) %in% c(1, count)
  } else {
    is.numeric(index) && all(abs(index) <= count, index == round(index)) &&
      (all(index >= 0) || all(index <= 0))
  }
  if (anyNA(index) || !isTRUE(valid)) {
    abort_cubreed("argument", c(
      "Pick {what}s by name, by numbers from 1 to {count}, or by {count} logical value{?s}.",
      x = if (anyNA(index)) "The index has a missing value.",
      i = if (is.numeric(index)) "To pick by names that look like numbers, give them as text."
    ), call = call)
  }
  seq_len(count)[index]
}

locate_names <- function(wanted, names, what, kind, call) {
  unknown <- setdiff(wanted, names)
  if (length(unknown) > 0) {
    abort_cubreed(kind, "The genotypes have no {what} {.val {some(unknown)}}.", call = call)
  }
  repeated <- intersect(wanted, names[duplicated(names)])
  if (length(repeated) > 0) {
    abort_cubreed(kind, c(
      "More than one {what} is named {.val {some(repeated)}}.",
      i = "Pick by number instead."
    ), call = call)
  }
  match(wanted, names)
}

#' @rdname genotypes
#' @export
as.matrix.cubreed_genotypes <- function(x, ..., haplotype = NULL) {
  check_genotypes(x)
  if (!is.null(haplotype)) {
    check_count(haplotype, max = 2)
    if (is.null(x$phase)) {
      abort_cubreed("genotypes", c(
        "The genotypes have no phase.",
        i = "Read them from a VCF or a .pgen with {.code phase = TRUE}."
      ))
    }
    first <- as.matrix(first_haplotypes(x))
    return(if (haplotype == 1) first else as.matrix(x) - first)
  }
  cell_bytes <- if (x$codes_per_allele == 1) 4 else 8
  check_host_memory(prod(dim(x), cell_bytes), "Take a subset of the individuals or markers first.")
  counts <- cpp_unpack_counts(x, resolve_threads())
  dimnames(counts) <- dimnames(x)
  counts
}

#' @export
print.cubreed_genotypes <- function(x, ...) {
  check_genotypes(x)
  # A polyploid's calls are stored as dosages are.
  is_calls <- x$codes_per_allele == 1 || (x$ploidy > 2 && !cpp_has_fractions(x))
  coding <- if (is_calls) "hard calls" else "dosages"
  if (!is.null(x$phase)) coding <- paste(coding, "with phase")
  size <- format_bytes(length(x$codes) + length(x$phase))
  writeLines(c(
    paste("<Genotypes>", counted(nrow(x), "individual"), "by", counted(ncol(x), "marker")),
    sprintf("Ploidy %d, %s, %s", x$ploidy, coding, size)
  ))
  if (all(dim(x) > 0)) {
    print(as.matrix(x[seq_len(min(5, nrow(x))), seq_len(min(5, ncol(x)))]))
  }
  invisible(x)
}
