# Any other delimited table. What its first lines do not settle, the user must.

table_missing <- c("", "NA", "N/A", "#N/A", "NaN", "nan", ".", "-", "--", "?", "NC")

individual_words <- paste0(
  "^(i?id|gid|(animal|sample|individual|line|genotype|accession|clone|entry|variety|plant|taxon)",
  "s?(id|name)?|taxa|ind)$"
)

is_name_cell <- function(cell) {
  !nzchar(cell) || grepl(individual_words, plain_name(cell)) || !is.na(roles_of(cell))
}

read_table <- function(file) {
  shape <- table_shape(file)
  layout <- c(table_names(shape, file), list(
    first_line = shape$first_line, separator = shape$separator, missing = table_missing,
    protected = TRUE,
    ragged = "If the layout is misread, give {.arg format}, {.arg sep} or {.arg skip}."
  ))
  calls <- unlist(lapply(shape$body, function(cells) cells[seq_along(cells) > layout$leading]))
  calls <- setdiff_all(calls, c(table_missing, file$na))
  if (identical(file$coding, "letters") || (is.null(file$coding) && !are_numbers(calls))) {
    return(read_rows(file, c(layout, letter_coding(calls, file, shape$first_line))))
  }
  read_table_numbers(file, layout, as_decimal(calls))
}

as_decimal <- function(text) {
  suppressWarnings(as.numeric(sub(",", ".", text, fixed = TRUE)))
}

are_numbers <- function(calls) {
  length(calls) == 0 || mean(is.na(as_decimal(calls))) < 0.5
}

# The `separator`, the `header` if there is one, and the `first_line`, the `width` and the first
# cells (`body`) of what follows.
table_shape <- function(file) {
  kept <- file$head$number > (file$skip %||% 0)
  if (!any(kept)) abort_cubreed("file", "{.arg skip} passes over too much.", call = file$call)
  separator <- file$sep %||% genotype_separator(file$head$text[kept])
  top <- head_cells(file, separator, kept)
  widths <- utils::tail(top$width, ceiling(length(top$width) / 2))
  width <- max(widths[widths >= stats::median(widths)][1], stats::median(widths))
  is_title <- top$width < min(width - 1, width / 2 + 1) | grepl("^# ", file$head$text[kept])
  at <- if (is.null(file$skip)) c(which(!is_title), 1)[[1]] else 1
  if (at > 1) {
    inform_cubreed("file", "Skipped what is above line {top$number[[at]]} of {.file {file$path}}.")
  }
  body <- top$cells[-seq_len(at)]
  has_header <- is_header(top$cells[[at]], body, file)
  list(
    separator = separator, header = if (has_header) line_cells(file, top$number[[at]], separator),
    first_line = top$number[[at]] + has_header,
    width = if (has_header) ceiling(width) else top$width[[at]],
    body = if (has_header) body else c(top$cells[at], body)
  )
}

# Whether each cell could be a call like those of `others`.
looks_like_call <- function(cells, others, file) {
  others <- setdiff_all(others, c(table_missing, file$na))
  cells %in% c(table_missing, file$na) | if (are_numbers(others)) {
    (abs(as_decimal(cells)) <= max(2, file$ploidy) & !grepl("^0\\d", cells)) %in% TRUE |
      cells %in% others[duplicated(others)]
  } else {
    grepl("^[-ABCDGHIKMNRSTWY0+/|]+$", cells) & nchar(cells) %in% nchar(others)
  }
}

is_header <- function(cells, body, file) {
  last <- function(x) utils::tail(x, max(1, length(x) %/% 2))
  is_name_cell(cells[[1]]) || mean(looks_like_call(
    cells[-1], unlist(lapply(body, last)), file
  )) < 0.8 ||
    length(cells) == 1
}

# The parts of a layout that say where the names are.
table_names <- function(shape, file) {
  header <- shape$header
  # write.table() puts no cell above the row names.
  if (!is.null(header) && length(header) == shape$width - 1) header <- c("", header)
  first <- vapply(shape$body, `[`, "", 1)
  others <- unlist(lapply(shape$body, utils::tail, 20))
  has_names <- (!is.null(header) && is_name_cell(header[[1]])) ||
    !all(looks_like_call(first, others, file))
  roles <- roles_of(header)
  if (has_names && length(roles) > 0 && is.na(roles[[1]])) roles[[1]] <- "name"
  roles <- roles[cumsum(is.na(roles)) == 0]
  names <- if (is.null(header)) rep(NA_character_, shape$width) else unprotect_text(header)
  in_rows <- markers_are_in_rows(file, names, roles, if (has_names) first)
  if (!in_rows) {
    return(individual_row_names(names, has_names, file, shape$first_line - 1))
  }
  leading <- max(length(roles), has_names)
  labels <- match(map_details, roles) - 1
  list(
    markers_in_rows = TRUE, leading = leading, columns = names[seq_along(names) > leading],
    name_cells = if (has_names) c(which(roles %in% "marker"), 1)[[1]] - 1 else integer(),
    labels = rlang::set_names(labels, map_details)[!is.na(labels)]
  )
}

individual_row_names <- function(names, has_names, file, line) {
  details <- "^(fid|family|sex|breed|pop|population|group|sire|dam|phenotype)$"
  is_detail <- grepl(details, plain_name(names))
  is_id <- grepl(individual_words, plain_name(names))
  leading <- sum(cumsum(!(is_detail | is_id | (seq_along(names) == 1 & has_names))) == 0)
  id <- c(which(is_id[seq_len(leading)]), 1)[[1]]
  if (leading > 1) {
    inform_cubreed("file", "Took the IDs from {.field {names[[id]]}}, and passed over
                            {.field {names[setdiff(seq_len(leading), id)]}}.")
  }
  markers <- names[seq_along(names) > leading]
  if (!all(nzchar(markers))) abort_line(file, line, "has a column with no name.")
  list(
    leading = leading, name_cells = if (has_names) id - 1 else integer(),
    columns = if (anyNA(markers)) unnamed_markers(length(markers), file) else new_map(markers)
  )
}

# `names` is the header, and `first` the first column if that has names.
markers_are_in_rows <- function(file, names, roles, first) {
  corner <- plain_name(names[[1]])
  calls <- length(names) - !is.null(first)
  like_markers <- function(x) {
    length(x) > 0 && mean(grepl("^(rs|snp|marker|mrk|m)[._-]?\\d+$", x, ignore.case = TRUE)) > 0.8
  }
  by_counts <- c(rows = length(file$ids) == calls, columns = NROW(file$map) == calls)
  # Each is a pair of signs, of markers in rows and in columns. The first that tells them apart
  # wins.
  signs <- list(
    c("rows", "columns") %in% file$markers_in,
    c(any(c("chromosome", "position") %in% roles), FALSE),
    c(any(first %in% file$map$marker), any(names[-1] %in% file$map$marker)),
    c(like_markers(first), like_markers(names[-1])),
    c(identical(roles[1], "marker"), grepl(individual_words, corner) || corner %in% "fid"),
    by_counts | (length(file$ids) > 0 & !rev(by_counts) & c(FALSE, TRUE))
  )
  sign <- Find(function(x) x[[1]] != x[[2]], signs)
  if (is.null(sign)) {
    abort_cubreed("file", c(
      "{.file {file$path}} does not show whether its markers are in rows or in columns.",
      i = "Give {.code markers_in = \"rows\"} or {.code markers_in = \"columns\"}.",
      i = if (anyNA(names)) "Where it has no names, give {.arg ids} and {.arg map} too.",
      i = "If it is not a table of genotypes, check {.arg path}, or give its {.arg format}."
    ), call = file$call)
  }
  sign[[1]]
}

letter_coding <- function(calls, file, line) {
  plain <- gsub("[/|: _]", "", calls)
  if (is.null(file$coding) && mean(grepl("^[-+A-Z0-4?.]+$", plain) & nchar(plain) <= 32) < 0.8) {
    abort_line(file, line, "and those after it hold no genotypes.", c(
      x = "They have {.val {some(unique(calls), 3)}}.",
      i = "Check {.arg path} and {.arg format}. If those are calls, give {.code coding =
           \"letters\"}."
    ))
  }
  letters <- letters_in_call(calls)
  if (letters > 1 && (file$ploidy %||% letters) != letters) {
    abort_line(file, line, "has calls of {letters} letters, but {.arg ploidy} is {file$ploidy}.")
  }
  list(
    form = "letters", letters = letters, ploidy = file$ploidy %||% max(2, letters),
    missing_letters = "N-0?."
  )
}

# `seen` are the numbers in the first lines. Any further on can still show that the coding is
# -1/0/1.
read_table_numbers <- function(file, layout, seen) {
  ploidy <- file$ploidy %||% 2
  read <- function(coding, ...) {
    scale <- list(
      "0/1/2" = c(0, 1), "-1/0/1" = c(1, 1) * ploidy / 2, "0/1" = c(0, ploidy)
    )[[coding]]
    read_rows(file, c(layout, list(ploidy = ploidy, offset = scale[[1]], slope = scale[[2]], ...)))
  }
  advise <- function(call) advise_on_number(as_decimal(call))
  if (!is.null(file$coding) || any(seen > 1, na.rm = TRUE) || ploidy == 1) {
    return(read(file$coding %||% "0/1/2", bad_call = advise))
  }
  is_centred <- function(x) any(x >= -1 & x < 0, na.rm = TRUE)
  genotypes <- if (!is_centred(seen)) {
    callCC(function(leave) {
      read("0/1/2",
        bad_call = function(call) if (is_centred(as_decimal(call))) leave(NULL) else advise(call),
        check = function(rows) check_coding_is_clear(rows, file)
      )
    })
  }
  if (is.null(genotypes)) {
    genotypes <- read("-1/0/1", bad_call = function(call) {
      "The file has negative numbers too. If -1 is a missing call, give {.code na = -1}."
    })
    inform_cubreed("file", c(
      "{.file {file$path}} is read as coded -1/0/1.",
      i = "If -1 is a missing call, give {.code na = -1}."
    ))
  }
  genotypes
}

advise_on_number <- function(value) {
  if (!is.na(value)) {
    paste0(
      "If it stands for a missing call, give {.code na = ", value, "}.",
      if (value > 2 && value <= 32) " If these are polyploids, give {.arg ploidy}.",
      if (value < 0) " Otherwise check {.arg coding}."
    )
  }
}

check_coding_is_clear <- function(rows, file) {
  if (rows$highest <= 1 && length(rows$line) > 0) {
    abort_cubreed("file", c(
      "The calls of {.file {file$path}} run from 0 to 1 alone, so their coding is not clear.",
      i = "Give {.code coding = \"0/1\"} if 1 is a homozygote, as in inbred lines, or
           {.code coding = \"0/1/2\"} if it is one copy. For haploids, give {.code ploidy = 1}."
    ), call = file$call)
  }
}
