# Whether a table's markers are in rows or in columns. `shape` is from table_shape(). Each sign is
# "rows", "columns" or NA, and is named by what gave it.

markers_are_in_rows <- function(shape, file) {
  if (!is.null(file$markers_in)) {
    return(file$markers_in == "rows")
  }
  # Beside a column of names, the first may only number the rows, as write.csv() has it.
  if (identical(shape$names[[1]], "") && isTRUE(is_name_cell(shape$names[2]))) {
    shape$names <- shape$names[-1]
    shape$body[, 1] <- shape$body[, 2]
  }
  named <- has_row_labels(shape, file)
  labels <- list(rows = if (named) shape$body[, 1], columns = shape$names[-1])
  given <- function(signs) signs[!is.na(signs)]
  sure <- given(sure_signs(shape, labels, file))
  corner <- given(c("its first cell" = corner_sign(shape)))
  signs <- c(sure, corner, if (length(sure) == 0) given(weak_signs(shape, labels)))
  if (length(signs) == 0) signs <- given(count_sign(length(shape$names) - named, file))
  if (length(unique(signs)) != 1) abort_direction(signs, shape, file)
  if (length(c(sure, corner)) == 0) {
    inform_cubreed("file", c(
      "The markers of {.file {file$path}} are taken to be in {signs[[1]]}, from {names(signs)}.",
      i = "Give {.arg markers_in} to settle it."
    ))
  }
  signs[[1]] == "rows"
}

direction <- function(rows, columns = FALSE) {
  if (isTRUE(rows) == isTRUE(columns)) NA else if (isTRUE(rows)) "rows" else "columns"
}

marker_pattern <- "snp|^(rs|marker|mrk|locus|ax)[._-]?\\d+$|^(chr\\w{1,3}|s\\d\\d?)[_:]\\d{4,}$"

are_like <- function(names, pattern) {
  mean(grepl(pattern, utils::head(names, 500), ignore.case = TRUE)) > 0.8
}

sure_signs <- function(shape, labels, file) {
  names <- utils::head(shape$names, 20)
  is_place <- roles_of(names) %in% c("chromosome", "position") | has_word(names, "cm")
  calls <- shape$body[, shape$usual, drop = FALSE]
  many <- lapply(1:2, share_with_many_bases, calls = replace(calls, !shape$is_call(calls), ""))
  c(
    "its chromosomes or positions" = direction(
      sum(is_place) > 1 || any(is_place & !has_word(names, doubtful_notes))
    ),
    "the map" = direction(
      any(labels$rows %in% file$map$marker), any(labels$columns %in% file$map$marker)
    ),
    "names like markers'" = direction(
      are_like(labels$rows, marker_pattern), are_like(labels$columns, marker_pattern)
    ),
    "its alleles" = direction(many[[1]] < 0.1 & many[[2]] > 0.5, many[[2]] < 0.1 & many[[1]] > 0.5)
  )
}

# A marker has two alleles, where an individual soon shows all four bases.
share_with_many_bases <- function(margin, calls) {
  text <- toupper(apply(replace(calls, calls %in% table_missing, ""), margin, paste, collapse = ""))
  mean(Reduce(`+`, lapply(c("A", "C", "G", "T"), grepl, text, fixed = TRUE)) > 2)
}

# These head a column of individuals more often than one of markers.
vague_corners <- "id|(genotype|clone)s?(id|name)?"

corner_sign <- function(shape) {
  corner <- shape$names[[1]]
  direction(
    roles_of(corner) %in% "marker" && !is_gensel(shape),
    has_word(corner, paste0("fid|", individual_words)) &&
      !has_word(corner, paste0("name|", vague_corners))
  )
}

# GenSel's users put the same first word in all their files, and it is often SNP.
is_gensel <- function(shape) {
  !has_word(shape$names[[1]], "markers?") &&
    looks_like_gensel(as_decimal(shape$body[, shape$usual]))
}

weak_signs <- function(shape, labels) {
  numbered <- function(words) lapply(labels, are_like, sprintf("^(%s)[._ -]?\\d+$", words))
  marker <- numbered("m")
  individual <- numbered(paste0(individual_words, "|cow|bull|pig|ril|dh"))
  c(
    "its first cell" = direction(FALSE, has_word(shape$names[[1]], vague_corners)),
    "names like markers'" = direction(marker$rows, marker$columns),
    "names like individuals'" = direction(individual$columns, individual$rows),
    "GenSel's coding" = direction(FALSE, is_gensel(shape))
  )
}

# `count` is the number of calls in a row.
count_sign <- function(count, file) {
  fits_ids <- length(file$ids) == count
  fits_map <- NROW(file$map) == count
  c("its width" = direction(fits_ids, fits_map || (length(file$ids) > 0 && !fits_ids)))
}

abort_direction <- function(signs, shape, file) {
  abort_cubreed("file", c(
    "{.file {file$path}} does not show whether its markers are in rows or in columns.",
    x = if (length(signs) > 0) {
      "Rows are suggested by {names(signs)[signs == 'rows']}, and columns by
       {names(signs)[signs == 'columns']}."
    },
    i = "Give {.code markers_in = \"rows\"} or {.code markers_in = \"columns\"}.",
    i = if (anyNA(shape$names)) "Where it has no names, give {.arg ids} and {.arg map} too.",
    i = not_table_hint
  ), call = file$call)
}
