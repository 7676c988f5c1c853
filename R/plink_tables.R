# The `cells` of one of PLINK's tables as a character matrix, and the `line` of each row. It may
# have any one of `widths` columns.
read_plink_table <- function(path, encoding, widths, call) {
  lines <- trim_blanks(read_text_lines(path, encoding, call))
  line <- which(nzchar(lines))
  if (length(line) == 0) {
    abort_cubreed("file", c("{.file {path}} is empty.", i = "Copy or make it again."), call = call)
  }
  cells <- strsplit(lines[line], "[ \t]+", perl = TRUE)
  file <- list(path = path, call = call, line = line)
  width <- c(intersect(length(cells[[1]]), widths), max(widths))[[1]]
  odd <- which(lengths(cells) != width)[1]
  if (!is.na(odd)) {
    abort_line(file, line[[odd]], "has {length(cells[[odd]])} column{?s}, not {width}.", c(
      x = "It reads {.val {strtrim(lines[[line[[odd]]]], 80)}}.",
      i = "PLINK separates columns by spaces or tabs, and allows neither inside a name."
    ))
  }
  cells <- matrix(unlist(cells, use.names = FALSE), ncol = width, byrow = TRUE)
  # write.table() quotes text unless told not to.
  cells[] <- sub("^\"(.+)\"$", "\\1", cells, perl = TRUE)
  c(file, list(cells = cells))
}

# The IDs of a table that has one for the family and one for the individual.
family_ids <- function(family, ids, family_sep, path, call) {
  remedy <- NULL
  if (!is.null(family_sep)) {
    ids <- paste0(family, family_sep, ids)
  } else if (anyDuplicated(ids) && !anyDuplicated(paste(family, ids))) {
    remedy <- "They differ by family: {.code family_sep = \"_\"} joins family and individual IDs."
  }
  as_unique_ids(ids, basename(path), remedy, call)
}
