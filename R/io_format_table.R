# Delimited tables. A format with a signature settles some of what read_table() must work out.

not_table_hint <- "If it is not a table of genotypes, check {.arg path}, or give its {.arg format}."

read_table <- function(file) {
  shape <- table_shape(file)
  direction <- find_direction(shape, file)
  notes <- file$annotation %||% annotation_columns(shape, direction$in_rows, file)
  genotypes <- read_table_calls(file, table_layout(shape, notes, direction$in_rows, file))
  signs <- direction$guessed_from
  if (length(signs) > 0) {
    way <- if (direction$in_rows) "rows" else "columns"
    report_guess(genotypes, file, paste0("with its markers in ", way, ", from ", toString(signs)),
      "markers_in", way, "Otherwise give the other direction.",
      report = if (sum(signs != "GenSel's coding") > 1) inform_cubreed else warn_cubreed
    )
  }
  genotypes
}

report_guess <- function(genotypes, file, guess, arg, value, otherwise, report = warn_cubreed) {
  force(genotypes)
  report("file", c(
    "{.file {file$path}} is read {guess}.",
    x = "That gives {counted(nrow(genotypes), 'individual')} ({.val {some(genotypes$ids, 2)}}) by
         {counted(ncol(genotypes), 'marker')} ({.val {some(colnames(genotypes), 2)}}).",
    i = paste("Give {.code {arg} = \"{value}\"} if that is right.", otherwise)
  ))
  genotypes
}

# The `separator`, the columns' `names`, which are NA without a header, and the `first_line` and the
# first cells (`body`) of what follows. Of those, the columns `usual` are the surest to hold calls,
# and `is_call()` says which of some cells could be calls like them.
table_shape <- function(file) {
  kept <- file$head$number > (file$skip %||% 0)
  if (!any(kept)) abort_cubreed("file", "{.arg skip} passes over too much.", call = file$call)
  separator <- file$sep %||% genotype_separator(file$head$text[kept & !is_remark(file$head$text)])
  top <- head_cells(file, separator, kept)
  widths <- utils::tail(top$width, ceiling(length(top$width) / 2))
  width <- ceiling(max(widths[widths >= stats::median(widths)][1], stats::median(widths)))
  at <- if (is.null(file$skip)) first_table_row(top, width, file) else 1
  has_header <- file$header %||% is_header(top$cells[[at]], top$cells[-seq_len(at)], file)
  names <- rep(NA_character_, max(top$width[[at]], width))
  if (has_header) names <- header_names(line_cells(file, top$number[[at]], separator), width)
  body <- cell_matrix(top$cells[seq_along(top$cells) >= at + has_header], length(names))
  body <- body[!body[, 1] %in% summary_words, , drop = FALSE]
  shown <- names[seq_len(ncol(body))]
  plain <- which(!is_marker_note(shown) & !has_word(shown, individual_notes))
  usual <- later_half(plain[plain > 1]) %0% ncol(body)
  list(
    separator = separator, names = names, first_line = top$number[[at]] + has_header, body = body,
    usual = usual, is_call = call_test(body[, usual], file)
  )
}

is_remark <- function(text) {
  grepl("^\"?#( |$)", text)
}

later_half <- function(x) {
  utils::tail(x, max(1, length(x) %/% 2))
}

`%0%` <- function(x, otherwise) {
  if (length(x) == 0) otherwise else x
}

# The first that is no title.
first_table_row <- function(top, width, file) {
  first <- vapply(top$cells, `[`, "", 1)
  names_pairs <- 2 * top$width - 1 == width & is_name_cell(first)
  is_title <- top$width < min(width - 1, width / 2 + 1) & !names_pairs
  # A header may name its column of row numbers #.
  is_full <- top$width == width & vapply(top$cells, function(cells) all(nzchar(cells)), TRUE)
  is_header <- first == "#" & is_full & c(first[-1], "") %in% c("0", "1")
  at <- c(which(!is_title & (!is_remark(first) | is_header)), 1)[[1]]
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
  if (isTRUE(if (numbered) share == 1 else share > 0.5 & share < 0.8)) {
    abort_cubreed("file", c(
      "{.file {file$path}} begins with {.val {some(cells)}}, which may be names or calls.",
      i = "Give {.code header = TRUE} or {.code header = FALSE}.", i = not_table_hint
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

# A layout for read_table_calls(), in which the columns `notes` hold no calls. Its `sample` is the
# calls of the first lines that are not missing.
table_layout <- function(shape, notes, in_rows, file, ...) {
  if (any(notes > length(shape$names))) {
    expected <- paste("among the", counted(length(shape$names), "column"), "of the file")
    abort_argument(notes, expected, "annotation", file$call)
  }
  is_note <- seq_along(shape$names) %in% notes
  after <- cumsum(!is_note) > 0
  calls <- which(!is_note[seq_len(ncol(shape$body))])
  body <- shape$body[, calls, drop = FALSE]
  naming <- if (in_rows) marker_cells else individual_cells
  layout <- utils::modifyList(c(naming(shape$names[!after], file), list(
    first_line = shape$first_line, separator = shape$separator, markers_in_rows = in_rows,
    leading = sum(!after), columns = shape$names[after], is_call = !is_note[after],
    sample = setdiff_all(c(body), missing_codes(file)), missing = table_missing,
    protected = TRUE, summaries = setdiff(summary_words, c(file$individuals, file$markers)),
    is_aside = function(cells) is_summary_row(cells[calls], body, file),
    ragged = "If the layout is misread, give {.arg format}, {.arg sep} or {.arg skip}.",
    stray = "If its column holds no calls, give {.arg annotation}."
  )), list(...))
  if (is.null(file$annotation)) report_annotation(shape, which(is_note), layout, file)
  layout
}

# Whether the `cells` of a row with a name such as Total cannot be calls like those of `body`, or
# are its sums or means.
is_summary_row <- function(cells, body, file) {
  values <- as_decimal(cells)
  numbers <- array(as_decimal(body), dim(body))
  fits <- function(summary) nrow(body) > 1 && isTRUE(all(abs(values - summary) < 0.006))
  is_odd <- !call_test(body, file)(cells) | (values %% 1 != 0 & all((numbers %% 1) %in% c(0, NA)))
  all(cells %in% c(NA, "")) || any(is_odd & !is.na(values)) ||
    fits(colSums(numbers, na.rm = TRUE)) || fits(colMeans(numbers, na.rm = TRUE))
}
