# The `cells` of one of PLINK's tables as a character matrix, and the `line` of each row. It may
# have any one of `widths` columns, or with NULL as many as its first line.
read_plink_table <- function(path, encoding, widths, call) {
  lines <- trim_blanks(read_text_lines(path, encoding, call))
  line <- which(nzchar(lines))
  if (length(line) == 0) {
    abort_cubreed("file", c("{.file {path}} is empty.", i = "Copy or make it again."), call = call)
  }
  cells <- strsplit(lines[line], "[ \t]+", perl = TRUE)
  file <- list(path = path, call = call, line = line)
  widths <- widths %||% length(cells[[1]])
  width <- c(intersect(length(cells[[1]]), widths), max(widths))[[1]]
  odd <- which(lengths(cells) != width)[1]
  if (!is.na(odd)) {
    abort_line(file, line[[odd]], "has {length(cells[[odd]])} column{?s}, not {width}.", c(
      x = "It reads {.val {strtrim(lines[[line[[odd]]]], 80)}}.",
      i = "Columns are separated by spaces or tabs, so neither can be inside a name."
    ))
  }
  cells <- matrix(unlist(cells, use.names = FALSE), ncol = width, byrow = TRUE)
  # write.table() quotes text unless told not to.
  cells[] <- sub("^\"(.+)\"$", "\\1", cells, perl = TRUE)
  c(file, list(cells = cells))
}

family_remedy <- "If they differ by family, {.code family_sep = \"_\"} joins the two IDs."

zero_if_unknown <- function(x) {
  replace(x, is.na(x), 0)
}

# The first two columns of such a table.
id_lines <- function(ids, family, call = caller_env()) {
  family <- as_ids(family, "`family`", call)
  if (!length(family) %in% c(1, length(ids))) {
    abort_argument(family, "one ID, or one for each individual", "family", call)
  }
  check_plink_ids(c(ids, family), call)
  paste(family, enc2utf8(ids), sep = "\t")
}

check_plink_ids <- function(ids, call) {
  for (unfit in utils::head(ids[!grepl("^\\S+$", ids)], 1)) {
    abort_cubreed("ids", c(
      "An ID in PLINK's and GCTA's files cannot be empty or hold a space, as {.val {unfit}} does.",
      i = "Rename such individuals or families."
    ), call = call)
  }
}
