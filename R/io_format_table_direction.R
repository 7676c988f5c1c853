# Whether a table's markers are in rows or in columns. `shape` is from table_shape(). Each sign is 1
# for rows, -1 for columns or 0, and is named by what gave it.

# Whether the markers are `in_rows`, and any weak signs that this is `guessed_from`.
find_direction <- function(shape, file) {
  if (!is.null(file$markers_in)) {
    return(list(in_rows = file$markers_in == "rows"))
  }
  # Beside a column of names, the first may only number the rows, as write.csv() has it.
  if (identical(shape$names[[1]], "") && isTRUE(is_name_cell(shape$names[2]))) {
    shape$names <- shape$names[-1]
    shape$body[, 1] <- shape$body[, min(2, ncol(shape$body))]
  }
  labels <- list(if (has_row_labels(shape, file)) shape$body[, 1], shape$names[-1])
  given <- function(signs) signs[signs != 0]
  sure <- given(sure_signs(shape, labels, file))
  corner <- given(c("its first cell" = corner_sign(shape)))
  signs <- c(sure, corner, if (length(sure) == 0) given(weak_signs(shape, labels)))
  calls <- length(shape$names) - !is.null(labels[[1]])
  fits_ids <- length(file$ids) == calls
  fits_columns <- NROW(file$map) == calls || (length(file$ids) > 0 && !fits_ids)
  signs <- signs %0% given(c("its width" = fits_ids - fits_columns))
  if (length(unique(signs)) != 1) {
    abort_cubreed("file", c(
      "{.file {file$path}} does not show whether its markers are in rows or in columns.",
      x = if (length(signs) > 0) {
        "Rows are suggested by {names(signs)[signs > 0]}, and columns by {names(signs)[signs < 0]}."
      },
      i = "Give {.code markers_in = \"rows\"} or {.code markers_in = \"columns\"}.",
      i = if (anyNA(shape$names)) "Where it has no names, give {.arg ids} and {.arg map} too.",
      i = not_table_hint
    ), call = file$call)
  }
  list(in_rows = signs[[1]] > 0, guessed_from = if (length(c(sure, corner)) == 0) names(signs))
}

marker_pattern <- "snp|^(rs|marker|mrk|locus|ax)[._-]?\\d+$|^(chr\\w{1,3}|s\\d\\d?)[_:]\\d{4,}$"

are_like <- function(names, pattern) {
  isTRUE(mean(grepl(pattern, utils::head(names, 500), ignore.case = TRUE)) > 0.8)
}

# `labels` are the names of the rows and of the columns.
likeness <- function(labels, pattern) {
  are_like(labels[[1]], pattern) - are_like(labels[[2]], pattern)
}

sure_signs <- function(shape, labels, file) {
  names <- utils::head(shape$names, 20)
  is_place <- roles_of(names) %in% c("chromosome", "position") | has_word(names, "cm")
  # A marker has two alleles, where an individual soon shows all four bases.
  calls <- shape$body[, shape$usual, drop = FALSE]
  calls[!shape$is_call(calls) | calls %in% table_missing] <- ""
  many <- vapply(1:2, function(margin) {
    text <- toupper(apply(calls, margin, paste, collapse = ""))
    mean(Reduce(`+`, lapply(c("A", "C", "G", "T"), grepl, text, fixed = TRUE)) > 2)
  }, 0)
  c(
    "its chromosomes or positions" = sum(is_place, is_place & !has_word(names, doubtful_notes)) > 1,
    "its REF and ALT" = sum(has_word(names, "ref|alt")) == 2,
    "the map" = any(labels[[1]] %in% file$map$marker) - any(labels[[2]] %in% file$map$marker),
    "names like markers'" = likeness(labels, marker_pattern),
    "its alleles" = if (isTRUE(min(many) < 0.1 && max(many) > 0.5)) sign(diff(many)) else 0
  )
}

# These head a column of individuals more often than one of markers.
vague_corners <- "id|(genotype|clone)s?(id|name)?"

corner_sign <- function(shape) {
  corner <- shape$names[[1]]
  is_vague <- has_word(corner, paste0("name|", vague_corners))
  (roles_of(corner) %in% "marker" && !is_gensel(shape)) -
    (has_word(corner, paste0("fid|", individual_words)) && !is_vague)
}

# GenSel's users put the same first word in all their files, and it is often SNP.
is_gensel <- function(shape) {
  !has_word(shape$names[[1]], "markers?") &&
    looks_like_gensel(as_decimal(shape$body[, shape$usual]))
}

weak_signs <- function(shape, labels) {
  numbered <- function(words) likeness(labels, sprintf("^(%s)[._ -]?\\d+$", words))
  c(
    "its first cell" = -has_word(shape$names[[1]], vague_corners),
    "names like markers'" = numbered("m"),
    "names like individuals'" = -numbered(paste0(individual_words, "|cow|bull|pig|ril|dh")),
    "GenSel's coding" = -is_gensel(shape)
  )
}

# Whether the rows of `cells` look like markers, whose means differ more than individuals' do.
has_markers_spread <- function(cells) {
  values <- matrix(as_decimal(cells), NROW(cells))
  values <- values[, colSums(!is.na(values)) > 0, drop = FALSE]
  spread <- function(means) stats::sd(means(values, na.rm = TRUE), na.rm = TRUE)
  min(dim(values)) >= 20 && isTRUE(spread(rowMeans) > 1.5 * spread(colMeans))
}
