#' Pack a matrix of allele counts
#'
#' Turns a matrix or data frame of allele counts into [packed genotypes][genotypes].
#'
#' @param x A numeric matrix or a data frame, with individuals in rows and markers in columns. Each
#'   cell is a count of one allele from 0 to `ploidy`, whole or not, or `NA`. Markers with no names
#'   take those of `map`, in its order, or else become `marker_1`, `marker_2` and so on.
#' @param map Optionally a data frame with the column `marker`, and any of `chromosome`, `position`
#'   (in base pairs), `allele` (the one that is counted) and `other_allele`. It is matched to `x` by
#'   name, and may list further markers.
#' @param ploidy The number of copies of each chromosome, from 1 to 32.
#' @param id For a data frame, the name of the column of IDs. By default it is the column named `id`
#'   in any letter case, or a first column of text; failing those, the row names hold the IDs, as
#'   they do in a matrix.
#' @inheritParams fit_bayes
#' @returns [Packed genotypes][genotypes], in the order of `x`.
#' @export
#' @examples
#' counts <- rbind(cow_1 = c(snp_a = 0, snp_b = 2), cow_2 = c(1, NA))
#' as_genotypes(counts, map = data.frame(marker = c("snp_a", "snp_b"), allele = c("G", "T")))
as_genotypes <- function(x, map = NULL, ploidy = 2, ..., id = NULL, threads = NULL) {
  check_no_dots(...)
  check_count(ploidy, max = 32)
  threads <- resolve_threads(threads)
  if (is_packed(x)) check_genotypes(x)
  if (is_packed(x) && is.null(map) && missing(ploidy)) {
    return(x)
  }
  table <- if (is.data.frame(x)) split_frame(x, id) else split_matrix(x, id)
  counts <- table$counts
  if (any(dim(counts) == 0)) {
    abort_cubreed("genotypes", "{.arg x} must have at least one individual and one marker.")
  }
  ids <- as_unique_ids(table$ids, "`x`")
  map <- align_map(map, colnames(counts), ncol(counts))
  survey <- cpp_survey_counts(counts, ploidy)
  if (survey$first_invalid > 0) {
    at <- arrayInd(survey$first_invalid, dim(counts))
    abort_count(counts[at], ids[[at[[1]]]], map$marker[[at[[2]]]], ploidy)
  }
  codes_per_allele <- if (survey$whole && ploidy <= 2) 1 else 60000 %/% ploidy
  codes <- cpp_pack_counts(counts, codes_per_allele, threads)
  new_genotypes(codes, ids, map, ploidy, codes_per_allele)
}

split_matrix <- function(x, id, call = caller_env()) {
  if (!is.matrix(x) || !is.numeric(x)) {
    abort_cubreed("genotypes", c(
      "{.arg x} must be a numeric matrix or a data frame, not {.obj_type_friendly {x}}.",
      i = "Give each call as a count of one allele, such as 0, 1 or 2, and IDs as row names."
    ), call = call)
  }
  if (!is.null(id) || (is.null(rownames(x)) && nrow(x) > 0)) {
    abort_cubreed("ids", c(
      "A matrix needs the individuals' IDs as its row names.",
      i = "Set them with {.code rownames(x) <- ids}: records are matched by ID, never by position."
    ), call = call)
  }
  list(counts = x, ids = rownames(x))
}

split_frame <- function(x, id, call = caller_env()) {
  at <- find_id_column(x, id, call)
  columns <- as.list(x)[setdiff(seq_along(x), at)]
  is_counts <- function(v) is.null(dim(v)) && (is.numeric(v) || all(is.na(v)))
  other <- names(columns)[!vapply(columns, is_counts, TRUE)]
  if (length(other) > 0) {
    abort_cubreed("genotypes", c(
      "In {.arg x}, {cli::qty(other)}column{?s} {.field {some(other)}} {?is/are} not numeric.",
      i = "Apart from the IDs, keep only markers, each as a count of one allele."
    ), call = call)
  }
  cells <- lapply(columns, function(v) if (is.numeric(v)) v else rep(NA_integer_, nrow(x)))
  counts <- unlist(cells, use.names = FALSE) %||% integer()
  attributes(counts) <- list(dim = c(nrow(x), length(cells)), dimnames = list(NULL, names(cells)))
  list(counts = counts, ids = if (length(at) == 1) x[[at]] else rownames(x))
}

# The position of the IDs among the columns, or nothing if they are the row names.
find_id_column <- function(x, id, call) {
  if (!is.null(id)) {
    check_column(id, x, "x", call = call)
    return(match(id, names(x)))
  }
  named <- c(which(names(x) == "id"), which(tolower(names(x)) == "id"))
  if (length(named) > 0) {
    return(named[[1]])
  }
  if (length(x) > 0 && (is.character(x[[1]]) || is.factor(x[[1]]))) {
    return(1L)
  }
  if (.row_names_info(x) < 0) {
    abort_cubreed("ids", c(
      "{.arg x} has neither a column {.field id} nor row names.",
      i = "Name the column of IDs with {.arg id}: records are matched by ID, never by position."
    ), call = call)
  }
  integer()
}

abort_count <- function(value, id, marker, ploidy, call = caller_env()) {
  abort_cubreed("genotypes", c(
    "Allele counts must be from 0 to {ploidy}, or NA.",
    x = "Individual {.val {id}} has {value} at marker {.val {marker}}.",
    i = "If {value} stands for a missing call, set it to NA: {.code x[x == {value}] <- NA}.",
    i = if (value == -1) "If the coding is -1/0/1, add 1.",
    i = if (value > ploidy && value <= 32) "If these are polyploids, give {.arg ploidy}."
  ), call = call)
}
