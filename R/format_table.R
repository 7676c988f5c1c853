# Any other delimited table. What its first lines do not settle, the user must.

not_table_hint <- "If it is not a table of genotypes, check {.arg path}, or give its {.arg format}."

read_table <- function(file) {
  shape <- table_shape(file)
  in_rows <- markers_are_in_rows(shape, file)
  is_note <- annotation_columns(shape, in_rows, file)
  leading <- sum(cumsum(!is_note) == 0)
  after <- seq_along(is_note) > leading
  naming <- if (in_rows) marker_cells else individual_cells
  layout <- c(naming(shape$names[!after], file), list(
    first_line = shape$first_line, separator = shape$separator, markers_in_rows = in_rows,
    leading = leading, columns = shape$names[after], is_call = !is_note[after],
    missing = table_missing, protected = TRUE, summaries = summary_names(file),
    ragged = "If the layout is misread, give {.arg format}, {.arg sep} or {.arg skip}.",
    stray = "If its column holds no calls, give {.arg annotation}."
  ))
  report_annotation(shape, is_note, layout, file)
  calls <- setdiff_all(shape$body[, !is_note[seq_len(ncol(shape$body))]], missing_codes(file))
  read_table_calls(file, layout, calls)
}

read_table_calls <- function(file, layout, calls) {
  if (has_allele_columns(layout, calls, file)) layout <- in_allele_pairs(layout, file)
  if (!all(nzchar(layout$columns[layout$is_call]))) {
    abort_line(file, layout$first_line - 1, "has a column with no name.", c(i = layout$stray))
  }
  if (!layout$markers_in_rows) layout$columns <- column_map(layout, file)
  read_calls(file, layout, calls)
}

summary_names <- function(file) {
  setdiff(summary_words, c(file$individuals, file$markers))
}

column_map <- function(layout, file) {
  names <- layout$columns
  if (anyNA(names)) names[layout$is_call] <- unnamed_markers(sum(layout$is_call), file)$marker
  new_map(names)
}

# The `separator`, the columns' `names`, which are NA without a header, and the `first_line` and the
# first cells (`body`) of what follows. Of those, the columns `usual` are the surest to hold calls,
# and `is_call()` says which of some cells could be calls like them.
table_shape <- function(file) {
  kept <- file$head$number > (file$skip %||% 0)
  if (!any(kept)) abort_cubreed("file", "{.arg skip} passes over too much.", call = file$call)
  separator <- file$sep %||% genotype_separator(file$head$text[kept])
  top <- head_cells(file, separator, kept)
  widths <- utils::tail(top$width, ceiling(length(top$width) / 2))
  width <- ceiling(max(widths[widths >= stats::median(widths)][1], stats::median(widths)))
  at <- if (is.null(file$skip)) first_table_row(top, width, file) else 1
  has_header <- file$header %||% is_header(top$cells[[at]], top$cells[-seq_len(at)], file)
  names <- if (has_header) {
    header_names(line_cells(file, top$number[[at]], separator), width)
  } else {
    rep(NA_character_, max(top$width[[at]], width))
  }
  body <- cell_matrix(top$cells[seq_along(top$cells) >= at + has_header], length(names))
  body <- body[!body[, 1] %in% summary_names(file), , drop = FALSE]
  usual <- usual_columns(names[seq_len(ncol(body))])
  list(
    separator = separator, names = names, first_line = top$number[[at]] + has_header, body = body,
    usual = usual, is_call = call_test(body[, usual], file)
  )
}

# The first that is no title.
first_table_row <- function(top, width, file) {
  first <- vapply(top$cells, `[`, "", 1)
  names_pairs <- 2 * top$width - 1 == width & is_name_cell(first)
  is_title <- (top$width < min(width - 1, width / 2 + 1) & !names_pairs) | grepl("^#( |$)", first)
  at <- c(which(!is_title), 1)[[1]]
  if (at > 1) {
    inform_cubreed("file", "Skipped what is above line {top$number[[at]]} of {.file {file$path}}.")
  }
  at
}

is_header <- function(cells, body, file) {
  if (length(cells) == 1 || is_name_cell(cells[[1]])) {
    return(TRUE)
  }
  is_call <- call_test(unlist(lapply(body, later_half)), file)
  names <- cells[-c(1, file$annotation)]
  # Names are not repeated, and codes for a missing call are.
  share <- mean(is_call(names) | names %in% names[duplicated(names)] & !is.na(as_decimal(names)))
  numbered <- length(names) > 1 && all(names == seq_along(names)) && !is_call(cells[[1]])
  if (if (numbered) share == 1 else isTRUE(share > 0.5 & share < 0.8)) {
    abort_cubreed("file", c(
      "{.file {file$path}} begins with {.val {some(cells)}}, which may be names or calls.",
      i = "Give {.code header = TRUE} or {.code header = FALSE}.",
      i = not_table_hint
    ), call = file$call)
  }
  numbered || !isTRUE(share > 0.5)
}

# A name for each of `width` columns, where the header is short in a way that is known.
header_names <- function(header, width) {
  header <- unprotect_text(header)
  count <- length(header)
  if (count == width - 1) {
    # Each name may span two columns; or else write.table() put no cell above the row names.
    return(if (count > 2 && !nzchar(header[[count - 1]])) c(header, "") else c("", header))
  }
  if (2 * count - 1 == width) c(header[[1]], rep(header[-1], each = 2)) else header
}

later_half <- function(x) {
  utils::tail(x, max(1, length(x) %/% 2))
}

usual_columns <- function(names) {
  plain <- !is_marker_note(names) & !has_word(names, individual_notes)
  plain[[1]] <- FALSE
  if (any(plain)) later_half(which(plain)) else length(names)
}
