#' Read a table of phenotypes
#'
#' Reads an Excel sheet, or delimited text as saved by a spreadsheet, R or another breeding
#' program, into a data frame. IDs keep their spelling and rows their order. A file that cannot be
#' read whole gives an error with the line and the cause.
#'
#' @section Layout:
#' Cells are separated by commas, tabs, semicolons, `|` or runs of spaces, and may be in double
#' quotes. Any line ending will do. Spaces around a cell, empty rows, and columns with neither a
#' name nor a value are ignored. Every other row must have as many cells as the header. Lines above
#' the header, such as a title or TASSEL's `<Phenotype>` lines, are skipped with a message, and
#' so are a row of units below it, which has no ID and no number, and last rows that begin with a
#' word such as `Total` or `Mean`, if their numbers are the sums, means or counts of those above.
#'
#' Column names are kept as written, with two exceptions that give a warning. A column with no
#' name, such as the row names from [utils::write.csv()], is named by its position, as in
#' `column_1`. A repeated name gets a suffix, as in `yield_1`.
#'
#' @section Types and missing values:
#' A column of numbers becomes double and any other column character, never logical, factor or
#' date. The ID column stays text, as does a column that has a number with leading zeros or an
#' integer of more than 15 digits. A column of numbers with a few words among them stays text too,
#' with a warning that names those cells. Spellings that are read as one number, such as `1.1` and
#' `1.10`, give a warning too: name their column in `text` if they are codes.
#' A date in a sheet becomes text such as `2024-01-31`. The apostrophes with which [write_report()]
#' guards text are taken off again.
#'
#' `NA`, an empty cell and `.` are missing in every column, quoted or not, and `NaN` is missing in
#' a column of numbers. Codes such as -9 and -999 are missing only if given as `na`; otherwise they
#' give a warning where they lie below all other values or are the commonest value.
#'
#' @section Limits:
#' A text file may be compressed with gzip. Its text can be up to 1 GB, and reading it takes up to
#' 20 times that size in memory. A plain file that was cut between rows, or within its last cell,
#' cannot be told from a whole one.
#'
#' @param path The path of a text file, or of an `.xlsx` or `.xls` workbook.
#' @param id The name of the column of IDs. By default it is the column named `id`, in any letter
#'   case, or else the first.
#' @param ... Must be empty: give the options by name.
#' @param sheet The name or number of a workbook's sheet. By default the first.
#' @param sep The character between cells; `" "` means any run of spaces and tabs. By default it is
#'   found from the first 100 lines.
#' @param dec The decimal mark, `"."` or `","`. By default it is found from the numbers, and one
#'   that may have a thousands separator, such as `1,234`, is an error unless the others show what
#'   its mark is. When `dec` is given, thousands separators are read as such.
#' @param na Further codes for a missing value, as text or numbers. They apply to every column but
#'   that of the IDs.
#' @param text The names of further columns to keep as text, such as the IDs of parents.
#' @param skip The number of lines above the header. By default the header is searched for.
#' @param columns The column names, for a file that has no header.
#' @param encoding The file's encoding, as named by [iconvlist()]. Excel on Windows writes CSV in
#'   `"windows-1252"` in western Europe, and "Unicode Text" in `"UTF-16"`.
#' @returns A data frame with a row for each record in the file.
#' @export
#' @examples
#' path <- tempfile(fileext = ".csv")
#' writeLines(c("id;sex;grain yield", "007;F;5,25", "1E5;F;-999", "012;F;6,5"), path)
#' phenotypes <- read_phenotypes(path, na = -999)
#' str(phenotypes)
#' unlink(path)
read_phenotypes <- function(path, id = NULL, ..., sheet = NULL, sep = NULL, dec = NULL, na = NULL,
                            text = NULL, skip = NULL, columns = NULL, encoding = "UTF-8") {
  check_no_dots(...)
  check_file(path)
  check_table_options(id, sep, dec, na, text, skip, columns)
  file <- list(path = path, call = rlang::current_env())
  read_record_file(file, id, sheet, sep, dec, na, text, skip, columns, encoding)
}

# Columns among `file$names_individuals` stay text too. With `file$may_lack_ids`, the first column
# does not stand in for the IDs.
read_record_file <- function(file, id, sheet, sep, dec, na, text, skip, columns, encoding) {
  as_text <- c(text, file$names_individuals)
  file$dec <- dec
  read <- if (is.null(c(sheet, skip, columns)) && is_long_text(file$path)) {
    read_plain_records(file, id, as_text, sep, dec, encoding)
  }
  read <- read %||% read_any_records(file, id, sheet, sep, skip, columns, encoding)
  file <- c(file, read[names(read) != "table"])
  check_columns_exist(c(id, text), names(read$table), file)
  if (is.null(id)) {
    id <- default_id(names(read$table), file$call)
    if (isTRUE(file$may_lack_ids) && tolower(id) != "id") id <- ""
  }
  table <- convert_columns(read$table, id, as_text, dec, as.character(na), file)
  warn_missing_ids(table[[id]], id, file)
  list2DF(lapply(table, function(x) if (is.character(x)) unprotect_cells(x) else x))
}

# The `table` of records as text, their `sep`, and the `line` of each.
read_any_records <- function(file, id, sheet, sep, skip, columns, encoding) {
  rows <- table_cells(file, sheet, sep, skip %||% 0, encoding)
  check_has_records(rows, above = if (is.null(columns)) 1 else 0, file)
  header <- if (!is.null(columns)) 0 else if (!is.null(skip)) 1 else find_header(rows, file)
  check_has_records(rows, header, file)

  records <- seq(header + 1, length(rows$line))
  file <- c(file, list(sep = rows$sep, line = rows$line[records]))
  names <- columns %||% row_cells(rows, header)[[1]]
  table <- read_records(take_rows(rows, records), names, file)
  names(table) <- unprotect_text(names(table))
  check_columns_exist(id, names(table), file)
  kept <- are_records(table, id %||% default_id(names(table), file$call), is.null(columns), file)
  if (!all(kept)) table <- lapply(table, `[`, kept)
  list(table = table, sep = file$sep, line = file$line[kept])
}

table_cells <- function(file, sheet, sep, skip, encoding) {
  if (is_workbook(file$path) || !is.null(sheet)) {
    sheet_cells(file, sheet, skip)
  } else {
    read_cells(file, sep, skip, encoding)
  }
}

is_comment <- function(first_cells) {
  grepl("^#(\\W|$)", first_cells)
}

unprotect_cells <- function(x) {
  guarded <- which(startsWith(x, "'") | endsWith(x, "'"))
  replace(x, guarded, unprotect_text(x[guarded]))
}

check_table_options <- function(id, sep, dec, na, text, skip, columns, call = caller_env()) {
  check <- function(x, valid, expected) {
    if (!is.null(x) && !valid) abort_argument(x, expected, caller_arg(x), call)
  }
  if (!is.null(id)) check_string(id, call = call)
  if (!is.null(dec)) check_choice(dec, c(".", ","), call = call)
  if (!is.null(skip)) check_count(skip, min = 0, call = call)
  is_mark <- rlang::is_string(sep) && grepl("^(?!\")[\t [:punct:]]$", sep, perl = TRUE)
  check(sep, is_mark, "a tab, a space or one punctuation mark")
  check(na, is.character(na) || is.numeric(na), "text or numbers")
  check(text, is.character(text), "column names")
  check(columns, is.character(columns) && length(columns) > 0 && !anyNA(columns), "column names")
}

check_has_records <- function(rows, above, file) {
  if (length(rows$line) == 0) {
    abort_cubreed("file", c(
      "{.file {file$path}} is empty, apart from any lines in {.arg skip}.",
      i = "It needs a header and a row for each record."
    ), call = file$call)
  }
  if (length(rows$line) <= above) {
    abort_line(file, rows$line[[above]], "is a header with no records below it.")
  }
}

last_filled <- function(cells) {
  max(0, which(nzchar(cells)))
}

find_header <- function(rows, file) {
  top <- row_cells(rows, seq_len(min(100, length(rows$line))))
  header <- if (top[[1]][[1]] == "<Phenotype>") min(3, length(top)) else first_below_title(top)
  names <- top[[header]]
  values <- names[grepl(number_pattern(".,"), names, perl = TRUE) | names %in% c("NA", ".")]
  # Trials name their columns after years.
  values <- values[!grepl("^(19|20)\\d\\d$", values)]
  if (length(values) > 0 && !"id" %in% tolower(names)) {
    line <- rows$line[[header]]
    abort_line(file, line, "should be the header, but has the value {.val {values[[1]]}}.", c(
      i = "If the file has no header, give the column names as {.arg columns}.",
      i = "Otherwise give the number of lines above the header: {.code skip = {line - 1}} if this
           line is it."
    ))
  }
  if (header > 1) {
    inform_cubreed("file", c(
      "Skipped what is above the header on line {rows$line[[header]]} of {.file {file$path}}.",
      i = "Give {.arg skip} to choose the header yourself."
    ))
  }
  header
}

# A title is a comment or a lone cell. Other lines count as one only above a sure header: the
# first row as wide as the table, if it is all words and numbers follow.
first_below_title <- function(top) {
  used <- vapply(top, last_filled, 0)
  widths <- rev(lengths(top))
  width <- widths[[which.max(tabulate(match(widths, widths)))]]
  if (width == 1) {
    return(1)
  }
  numbers <- vapply(top, function(x) any(grepl(number_pattern(".,"), x, perl = TRUE)), TRUE)
  starts <- vapply(top, `[[`, "", 1)
  # A header may name its column of row numbers #.
  comment <- is_comment(starts) & !(starts == "#" & used == width & c(numbers[-1], FALSE))
  wide <- used > 1 & used >= stats::median(used) & (lengths(top) == width | used == width)
  first <- which(wide & !comment)[1]
  sure <- !is.na(first) && !numbers[[first]] && any(numbers[-seq_len(first)]) &&
    !any(top[[first]][2:used[[first]]] %in% c("NA", "", "."))
  if (sure) first else c(which(used > 1 & !comment), 1)[[1]]
}

read_records <- function(rows, names, file) {
  widths <- rows$width
  cells <- rows$columns
  cells[setdiff(seq_along(names), seq_along(cells))] <- list(character(length(widths)))
  if (has_row_names(cells, widths, names, file$sep)) {
    names <- c("", names)
  }
  check_widths(cells, widths, names, file)
  warn_swallowed_rows(cells, length(names), file)
  name_columns(cells[seq_along(names)], names, file)
}

# write.table() puts no cell in the header above its row names. Among commas, unquoted decimal
# commas would look the same.
has_row_names <- function(cells, widths, names, sep) {
  all(sep != ",", widths == length(names) + 1, nzchar(names)) &&
    any(nzchar(cells[[length(cells)]])) && !anyDuplicated(cells[[1]])
}

check_widths <- function(cells, widths, names, file) {
  even <- all(widths == widths[[1]])
  # Among commas, one row's extra empty cell can mean that a stray comma has shifted the others.
  ragged <- if (even || file$sep == "\t") widths < last_filled(names) else widths != length(names)
  ragged <- Reduce(function(ragged, x) ragged | nzchar(x), cells[-seq_along(names)], ragged)
  if (any(ragged)) {
    row <- which(ragged)[[1]]
    abort_line(file, file$line[[row]], "has {widths[[row]]} cell{?s}, not {length(names)}.", c(
      i = "The columns are {.val {some(names)}}, separated by {.val {file$sep}}. If that is wrong,
           give {.arg skip} or {.arg sep}.",
      i = "Otherwise write NA for a missing value, and quote any cell that holds the separator."
    ))
  }
}

# Two stray quotes, such as ditto marks, make one valid cell of all the rows between them.
warn_swallowed_rows <- function(cells, width, file) {
  rows <- sort(unlist(lapply(cells, function(x) {
    spans <- grep("\n", x, fixed = TRUE)
    spans[file$sep == " " | count_matches(x[spans], file$sep) >= width - 1]
  })))
  if (length(rows) > 0) {
    warn_cubreed("file", c(
      "A quoted cell on line {file$line[[rows[[1]]]]} of {.file {file$path}} runs on over what may
       be other records.",
      i = "If it is not meant to span lines, remove its quotes."
    ))
  }
}

name_columns <- function(cells, names, file) {
  kept <- nzchar(names) | vapply(cells, function(x) any(nzchar(x)), TRUE)
  repaired <- ifelse(nzchar(names), names, paste0("column_", seq_along(names)))
  repaired <- make.unique(repaired[kept], sep = "_")
  changed <- repaired[repaired != names[kept]]
  if (length(changed) > 0) {
    warn_cubreed("file", c(
      "{.file {file$path}} has columns with no name or a repeated one: now {.val {some(changed)}}.",
      i = if (!nzchar(names[kept][[1]])) {
        "The first is taken to hold row names. If they are not the IDs, give {.arg id}."
      }
    ))
  }
  stats::setNames(cells[kept], repaired)
}

check_columns_exist <- function(wanted, names, file) {
  unknown <- setdiff(wanted, names)
  if (length(unknown) > 0) {
    abort_cubreed("argument", c(
      "{.arg id} and {.arg text} must name columns of {.file {file$path}}.",
      x = "There is no {.val {unknown[[1]]}} among {.val {some(names, 20)}}."
    ), call = file$call)
  }
}

default_id <- function(names, call = caller_env()) {
  at <- column_position(names, "id", "The table", "ids", call)
  names[[if (is.na(at)) 1 else at]]
}

warn_missing_ids <- function(ids, name, file) {
  if (anyNA(ids)) {
    warn_cubreed("ids", c(
      "{sum(is.na(ids))} record{?s} {?has/have} no ID in column {.field {name}}, first on line
       {file$line[is.na(ids)][[1]]} of {.file {file$path}}.",
      i = "Fill in the IDs, or give {.arg id} if another column holds them."
    ))
  }
}
