# PLINK's tables, whose cells are separated by spaces or tabs. They can be as long as a file of
# genotypes, and are streamed as one is.

open_plink_table <- function(path, encoding, call, envir = parent.frame()) {
  file <- list(path = path, call = call, encoding = encoding, progress = function(done) NULL)
  open_genotypes(file, envir)
}

# Adds the first `count` `columns`, and each row's `width` and `line`.
with_plink_columns <- function(table, count, has_comments = TRUE) {
  rows <- or_abort_line(cpp_read_columns(table$source, count, has_comments, table$progress), table)
  if (length(rows$line) == 0) {
    abort_cubreed("file", "{.file {table$path}} is empty, or has only comments.", call = table$call)
  }
  rows$columns <- lapply(rows$columns, as_utf8, rows$line, table)
  c(table, rows)
}

check_plink_width <- function(table, is_odd, width) {
  for (row in utils::head(which(is_odd), 1)) {
    abort_line(table, table$line[[row]], "has {table$width[[row]]} column{?s}, not {width}.", c(
      x = "It begins
           {.val {strtrim(trimws(do.call(paste, lapply(table$columns, `[`, row))), 80)}}.",
      i = "Columns are separated by spaces or tabs, so neither can be inside a name."
    ))
  }
}

# A table with no header, and any one of `widths` columns. A line that starts with # is a comment.
read_plink_table <- function(path, encoding, widths, call) {
  table <- with_plink_columns(open_plink_table(path, encoding, call), max(widths))
  width <- c(intersect(table$width[[1]], widths), max(widths))[[1]]
  check_plink_width(table, table$width != width, width)
  table$columns <- table$columns[seq_len(width)]
  table
}

# Those of the `wanted` columns that a table of PLINK 2's has, by name, or NULL if it has no header.
# That is a comment whose first word matches `first`.
read_headed_table <- function(path, encoding, first, wanted, call) {
  table <- open_plink_table(path, encoding, call)
  line <- table$head$number[grep(sprintf("^\\s*#(%s)\\b", first), table$head$text)[1]]
  if (is.na(line)) {
    return(NULL)
  }
  header <- sub("^#", "", line_cells(table, line, " "))
  at <- which(header %in% wanted)
  table <- with_plink_columns(table, max(at))
  check_plink_width(table, table$width < length(header), length(header))
  table$columns <- rlang::set_names(table$columns[at], header[at])
  c(table, list(header_line = line))
}

# One of GenSel's tables as a matrix of `cells`, of which the first row is the header.
read_gensel_table <- function(path, encoding, call) {
  table <- open_plink_table(path, encoding, call)
  width <- length(line_cells(table, table$head$number[[1]], " "))
  table <- with_plink_columns(table, width, has_comments = FALSE)
  check_plink_width(table, table$width != width, width)
  c(table, list(cells = do.call(cbind, table$columns)))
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
  check_not_comments(family, "family", "ids", call)
  paste(family, enc2utf8(ids), sep = "\t")
}

check_not_comments <- function(first_cells, noun, kind, call) {
  for (cell in utils::head(first_cells[startsWith(as.character(first_cells), "#")], 1)) {
    abort_cubreed(kind, c(
      "PLINK would take the line of {noun} {.val {cell}} for a comment.",
      i = "Rename it, so that it does not start with #."
    ), call = call)
  }
}

check_plink_ids <- function(ids, call) {
  for (unfit in utils::head(ids[!grepl("^\\S+$", ids)], 1)) {
    abort_cubreed("ids", c(
      "An ID in PLINK's and GCTA's files cannot be empty or hold a space, as {.val {unfit}} does.",
      i = "Rename such individuals or families."
    ), call = call)
  }
}
