#' Read a pedigree
#'
#' Reads an Excel sheet or delimited text, which may be gzipped, and checks it as [as_pedigree()]
#' does. The file's layout and limits are those of [read_phenotypes()]. IDs keep their spelling.
#'
#' @section The header:
#' A line is the header if it has usual names for the columns, or those that you give, and they do
#' not come again as IDs. Lines above it are skipped with a message. A first line of other words is
#' a header only if every ID below it has a digit. In any other case the first line is an
#' individual, with a warning if that is in doubt.
#'
#' Without a header the columns are the individual, its sire and its dam, unless you give their
#' numbers. Any others are named as in `column_4`, and are not used unless given as `sex` or `born`.
#' A PLINK `.fam` has its own columns.
#'
#' @inheritSection as_pedigree Columns
#' @inheritSection as_pedigree Unknown parents
#' @inheritSection as_pedigree Errors in a pedigree
#' @inheritParams as_pedigree
#' @inheritParams read_phenotypes
#' @param header Whether the first line after `skip` is a header. By default this is found out.
#' @param skip The number of lines to pass over at the top.
#' @param text The names of further columns to keep as text.
#' @inherit as_pedigree return
#' @seealso [inbreeding()], [relationship_matrix()]
#' @export
#' @examples
#' path <- tempfile(fileext = ".txt")
#' writeLines(c("004 001 003", "003 001 002", "002 0 0", "001 0 0"), path)
#' pedigree <- read_pedigree(path)
#' pedigree
#' inbreeding(pedigree, threads = 2)
#' unlink(path)
read_pedigree <- function(path, groups = NULL, ..., id = NULL, sire = NULL, dam = NULL, sex = NULL,
                          born = NULL, unknown = NULL, cut = FALSE, header = NULL, sheet = NULL,
                          sep = NULL, dec = NULL, na = NULL, text = NULL, skip = NULL,
                          encoding = "UTF-8") {
  check_no_dots(...)
  check_file(path)
  check_table_options(NULL, sep, dec, na, text, skip, NULL)
  if (!is.null(header)) check_flag(header)
  file <- list(path = path, call = rlang::current_env())
  given <- list(id = id, sire = sire, dam = dam, sex = sex, born = born)
  rows <- table_cells(c(file, list(dec = dec)), sheet, sep, skip %||% 0, encoding)
  check_has_records(rows, 0, file)
  named <- unlist(Filter(is.character, given))
  header <- if (is.null(header)) find_pedigree_header(rows, named, file) else as.integer(header)
  check_has_records(rows, header, file)

  records <- pedigree_records(rows, header, file)
  file <- c(file, records[c("sep", "line")])
  table <- list2DF(records$table)
  check_columns_exist(text, names(table), file)
  source <- pedigree_source("path", file$call, basename(path), file$line)
  at <- pedigree_positions(table, given, source)
  links <- names(table)[stats::na.omit(at[c("id", parent_roles)])]
  kept <- are_records(table, links[[1]], header > 0, file)
  file$line <- source$line <- file$line[kept]
  table <- lapply(table, `[`, kept)
  na <- c(as.character(na), if (header == 0 && "phenotype" %in% names(table)) "-9") # In a .fam.
  table <- convert_columns(table, links[[1]], c(links, text), dec, na, file)
  table <- list2DF(lapply(table, function(x) if (is.character(x)) unprotect_cells(x) else x))
  new_pedigree(table, at, source, groups, unknown, cut)
}

# The `table` as text, its `sep`, and the `line` of each row. `header` is a row, or 0 for none.
pedigree_records <- function(rows, header, file) {
  kept <- seq_along(rows$line) > header & !is_not_a_row(rows$columns[[1]])
  names <- if (header > 0) row_cells(rows, header)[[1]]
  if (header > 0) kept <- kept & !repeats_row(rows, header)
  passed <- rows$line[!kept & seq_along(kept) != header]
  if (length(passed) > 0) {
    inform_cubreed("file", "Skipped a title, a comment or a repeated header on
      {cli::qty(length(passed))}line{?s} {some(passed)} of {.file {file$path}}.")
  }
  rows <- take_rows(rows, kept)
  check_has_records(rows, 0, file)
  if (rows$sep == " " && identical(names[1], "#")) names <- names[-1]
  file <- c(file, rows[c("sep", "line")])
  table <- read_records(rows, names %||% unnamed_pedigree_columns(rows, file), file)
  list(table = rlang::set_names(table, unprotect_text), sep = rows$sep, line = rows$line)
}

# Excel takes a first line such as `sep=;` to name the separator.
is_not_a_row <- function(first_cells) {
  is_comment(first_cells) | startsWith(first_cells, "sep=")
}

# Whether each row is a copy of `row`, as the header is where files have been joined end to end.
repeats_row <- function(rows, row) {
  Reduce(`&`, lapply(rows$columns, function(x) x == x[[row]]))
}

unnamed_pedigree_columns <- function(rows, file) {
  filled <- which(vapply(rows$columns, function(x) any(nzchar(x)), TRUE))
  width <- which.max(tabulate(rows$width))
  if (width == 6 && grepl("\\.fam(\\.gz)?$", file$path, ignore.case = TRUE)) {
    return(c("family", "id", "sire", "dam", "sex", "phenotype"))
  }
  replace(paste0("column_", seq_len(width)), seq_len(width) > max(3, filled), "")
}

# Returns the row of the header, or 0. `named` has the names that the user gave for columns.
find_pedigree_header <- function(rows, named, file) {
  top <- row_cells(rows, seq_len(min(30, length(rows$line))))
  for (row in seq_along(top)) {
    if (is_pedigree_header(top[[row]], row, rows, named)) {
      return(row)
    }
  }
  first <- which(!is_not_a_row(vapply(top, `[[`, "", 1)))[1]
  if (is.na(first)) {
    return(0)
  }
  if (length(named) > 0 || is_foreign_header(top[[first]], first, rows, file)) first else 0
}

# Plants are called P1 and P2, and animals in examples Sire and Dam. So a name must not come again
# as an ID, and a line needs the names of two columns, or of a parent's if it is the first.
is_pedigree_header <- function(cells, row, rows, named) {
  found <- lapply(c(id = "id", parent_roles), pedigree_candidates, names = cells)
  own <- which(column_key(cells) %in% column_key(named))
  at <- unique(c(unlist(found), own))
  telling <- at[!grepl("^p[12]$", column_key(cells[at])) | length(found$id) > 0 | at %in% own]
  is_alone <- row == 1 && length(telling) == 1 && !any(is_value(utils::head(cells, 3)))
  is_automatic <- identical(cells[nzchar(cells)][1:2], c("V1", "V2"))
  if (is_automatic) at <- seq_along(cells)[nzchar(cells)]
  (length(telling) >= 2 || is_alone || is_automatic) && !comes_again(cells[at], row, rows)
}

is_value <- function(cells) {
  grepl(number_pattern(".,"), cells, perl = TRUE) | is_unknown_parent(cells, NULL)
}

comes_again <- function(cells, row, rows) {
  others <- !repeats_row(rows, row) & seq_along(rows$line) > row
  columns <- union(seq_len(min(3, length(rows$columns))), match(cells, row_cells(rows, row)[[1]]))
  # A column headed Male may lie beside one in which that is a sex.
  is_sex <- function(x) all(!is.na(pedigree_sexes(x)) | x %in% always_unknown)
  has_any <- function(x) any(x[others] %in% cells) && !is_sex(x[others])
  any(vapply(rows$columns[columns], has_any, TRUE))
}

# To take a header for an individual only adds three who are related to no one else. The reverse
# would lose an individual, and so needs evidence.
is_foreign_header <- function(cells, row, rows, file) {
  cells <- utils::head(cells, 3)
  if (length(cells) < 2 || any(is_value(cells)) || comes_again(cells, row, rows)) {
    return(FALSE)
  }
  has_digits <- grepl("\\d", rows$columns[[1]][-seq_len(row)])
  if (length(has_digits) == 0 || grepl("\\d", cells[[1]])) {
    return(FALSE)
  }
  if (!all(has_digits)) {
    warn_cubreed("file", c(
      "Line {rows$line[[row]]} of {.file {file$path}} is taken as an individual and its parents:
       {.val {cells}}.",
      i = "Give {.code header = TRUE} if it is the header, or {.code header = FALSE} if not."
    ))
  }
  all(has_digits)
}
