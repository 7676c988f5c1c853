# The fast way to read a long table of phenotypes. The usual way spends most of its time on making a
# string of every number. That is needless where one regular expression shows that every row is
# whole, and that each number of a column has one spelling, since nothing is then left to report.

is_long_text <- function(path) {
  file.size(path) > 1e6 && !is_workbook(path)
}

# As read_any_records(), but with plain numbers as numbers, and with any decimal `mark` that they
# show. It is NULL unless the first line is the header and every other is a whole record.
read_plain_records <- function(file, id, as_text, sep, dec, encoding) {
  text <- read_text(file$path, encoding, file$call)
  top <- plain_head(text, sep, file)
  names <- names(top$columns)
  id <- id %||% if (!is.null(top)) default_id(names, file$call)
  if (!isTRUE(id %in% names) || starts_with_units(top$columns, id)) {
    return(NULL)
  }
  is_text <- names %in% c(id, as_text)
  mark <- dec %||% shown_decimal_mark(top$columns[!is_text])
  dec <- mark %||% "."
  cells <- unname(mapply(plain_cell, top$columns, is_text, top$sep, dec))
  is_settled <- dec != top$sep && (top$sep != ";" || !is.null(mark))
  cells <- if (is_settled) fit_cells(cells, text, top$sep)
  if (is.null(cells)) {
    return(NULL)
  }
  table <- data.table::fread(
    text = text, sep = top$sep, dec = dec, header = FALSE, skip = 1, blank.lines.skip = TRUE,
    colClasses = ifelse(cells == text_cell(top$sep), "character", "numeric"),
    na.strings = c("NA", "", "."), encoding = "UTF-8", data.table = FALSE, showProgress = FALSE,
    nThread = resolve_threads(call = file$call)
  )
  names(table) <- unprotect_text(names)
  if (!any(is_total_word(unlist(utils::tail(table, 1))))) {
    list(table = as.list(table), sep = top$sep, line = 1 + seq_len(nrow(table)), mark = mark)
  }
}

# The `sep` and the named `columns` of the first rows, if the first line is a header of words.
plain_head <- function(text, sep, file) {
  lines <- utils::head(strsplit(substr(text, 1, 1e5), "\n", fixed = TRUE)[[1]], -1)
  if (length(lines) < 3 || any(count_matches(lines, "\"") %% 2 == 1)) {
    return(NULL)
  }
  sep <- sep %||% find_separator(lines)
  rows <- split_cells(paste0(lines, "\n", collapse = ""), sep, file)
  names <- vapply(rows$columns, `[[`, "", 1)
  is_header <- all(
    length(names) > 1, grepl("^[[:alpha:]]", names), !anyDuplicated(names), names != "NA",
    !grepl(number_pattern(".,"), names, perl = TRUE)
  )
  if (is_header) list(sep = sep, columns = rlang::set_names(lapply(rows$columns, `[`, -1), names))
}

# The one mark of the numbers in which it cannot be between thousands, or NULL.
shown_decimal_mark <- function(columns) {
  cells <- unlist(columns, use.names = FALSE)
  shown <- grep("^-?\\d+[.,](\\d\\d?|\\d{4,})$", cells, perl = TRUE, value = TRUE)
  marks <- unique(gsub("[-0-9]", "", shown))
  if (length(marks) == 1) marks
}

# Text with no blank at either end, and no quote or line break inside.
text_cell <- function(sep) {
  bare <- sprintf("[^\\h\"\\n\\x{%1$x}][^\"\\t\\n\\x{%1$x}]*+(?<!\\h)", utf8ToInt(sep))
  sprintf("(?:%s|\"(?!\\h)[^\"\\t\\n]++(?<!\\h)\"%s)", bare, if (sep == " ") "" else "|")
}

# The pattern of a column that starts with `cells`. Plain numbers have no needless zero, or else
# all have the same number of decimals.
plain_cell <- function(cells, is_text, sep, dec) {
  cells <- cells[!cells %in% c("NA", "", ".")]
  if (is_text) {
    return(text_cell(sep))
  }
  decimals <- max(1, nchar(sub("^[^.,]*.?", "", cells)))
  forms <- paste0("-?(?:0|[1-9]\\d{0,14}+)", c(
    sprintf("(?:[%s]\\d++(?<!0))?(?:e[+-]\\d\\d)?", dec), sprintf("[%s]\\d{%d}", dec, decimals)
  ))
  form <- Find(function(form) all(grepl(paste0("^", form, "$"), cells, perl = TRUE)), forms)
  empty <- if (sep == " ") "" else "|"
  if (is.null(form)) text_cell(sep) else sprintf("(?:%s|NA|\\.%s)", form, empty)
}

# The patterns `cells`, with that of text for each column that has an odd cell further down; or NULL
# if some row fits not even those. Each try goes through the text again.
fit_cells <- function(cells, text, sep, tries = 5) {
  mark <- sprintf("\\x{%x}", utf8ToInt(sep))
  row <- paste(cells, collapse = paste0(mark, if (sep == " ") "++"))
  odd_row <- sprintf("\\n(?!(?!%s*+\\n)%s\\n|\\n*+\\z)\\K[^\\n]*+", mark, row)
  odd <- regmatches(text, regexpr(odd_row, text, perl = TRUE))
  if (length(odd) == 0) {
    return(cells)
  }
  found <- strsplit(paste0(odd, sep), paste0(mark, if (sep == " ") "+"), perl = TRUE)[[1]]
  if (length(found) != length(cells)) {
    return(NULL)
  }
  is_odd <- !mapply(grepl, paste0("^", cells, "$"), found, perl = TRUE) & cells != text_cell(sep)
  cells[is_odd] <- text_cell(sep)
  if (any(is_odd) && tries > 1) fit_cells(cells, text, sep, tries - 1)
}
