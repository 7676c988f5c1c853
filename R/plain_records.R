# The fast way to read a long table of phenotypes. The usual way spends most of its time on making a
# string of every number. That is needless where one regular expression shows that every row is
# whole and that each number has one spelling, since nothing is then left to report.

is_long_text <- function(path) {
  file.size(path) > 1e6 && !is_workbook(path)
}

# As read_any_records(), but with columns of numbers as numbers; or NULL unless the file is plain.
read_plain_records <- function(file, id, as_text, sep, dec, encoding) {
  text <- read_text(file$path, encoding, file$call)
  top <- plain_head(text, sep, file)
  if (is.null(top)) {
    return(NULL)
  }
  names <- names(top$columns)
  is_text <- names %in% c(id %||% default_id(names, file$call), as_text)
  dec <- dec %||% shown_decimal_mark(top$columns[!is_text], top$sep)
  cells <- unname(mapply(plain_cell, top$columns, is_text, top$sep, dec))
  if (anyNA(c(cells, dec)) || dec == top$sep || !has_plain_rows(text, cells, top$sep)) {
    return(NULL)
  }
  table <- data.table::fread(
    text = text, sep = top$sep, dec = dec, header = FALSE, skip = 1, blank.lines.skip = TRUE,
    colClasses = ifelse(cells == text_cell(top$sep), "character", "numeric"), nThread = 1,
    na.strings = c("NA", "", "."), encoding = "UTF-8", data.table = FALSE, showProgress = FALSE
  )
  if (any(grepl(total_pattern, unlist(utils::tail(table, 1)), perl = TRUE))) {
    return(NULL)
  }
  names(table) <- unprotect_text(names)
  list(table = as.list(table), sep = top$sep, line = 1 + seq_len(nrow(table)))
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

# As find_decimal_mark() would find it in a plain file, or NA if these rows do not show it.
shown_decimal_mark <- function(columns, sep) {
  cells <- unlist(columns, use.names = FALSE)
  shown <- grep("^-?\\d+[.,](\\d\\d?|\\d{4,})$", cells, perl = TRUE, value = TRUE)
  c(gsub("[-0-9]", "", shown), if (sep == ";") NA else ".")[[1]]
}

# Text with no blank at either end, and no quote or line break inside.
text_cell <- function(sep) {
  bare <- sprintf("[^\\h\"\\n\\x{%1$x}][^\"\\t\\n\\x{%1$x}]*+(?<!\\h)", utf8ToInt(sep))
  sprintf("(?:%s|\"(?!\\h)[^\"\\t\\n]++(?<!\\h)\"%s)", bare, if (sep == " ") "" else "|")
}

# The pattern of a column that starts with `cells`, or NA if they need a closer look. Plain numbers
# have no needless zero, or else all have the same number of decimals.
plain_cell <- function(cells, is_text, sep, dec) {
  cells <- cells[!cells %in% c("NA", "", ".")]
  if (is_text || !is_mostly_numbers(spellings_of(cells))) {
    return(text_cell(sep))
  }
  decimals <- max(1, nchar(sub("^[^.,]*.?", "", cells)))
  forms <- paste0("-?(?:0|[1-9]\\d{0,14}+)", c(
    sprintf("(?:[%s]\\d++(?<!0))?(?:e[+-]\\d\\d)?", dec), sprintf("[%s]\\d{%d}", dec, decimals)
  ))
  form <- Find(function(form) all(grepl(paste0("^", form, "$"), cells, perl = TRUE)), forms)
  if (is.null(form)) NA else sprintf("(?:%s|NA|\\.%s)", form, if (sep == " ") "" else "|")
}

has_plain_rows <- function(text, cells, sep) {
  mark <- sprintf("\\x{%x}", utf8ToInt(sep))
  row <- paste(cells, collapse = paste0(mark, if (sep == " ") "++"))
  !grepl(sprintf("\\n(?!(?!%s*+\\n)%s\\n|\\n*+\\z)", mark, row), text, perl = TRUE)
}
