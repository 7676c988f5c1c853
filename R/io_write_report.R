#' Write a report, or a table that is safe in a spreadsheet
#'
#' A `path` that ends in `.html` gets one self-contained page, for someone who does not use R. Any
#' other gets a table, as comma-separated UTF-8 text. Each file has a temporary name until all are
#' complete.
#'
#' | `x` | The page has | The table has |
#' |---|---|---|
#' | [Genotypes][genotypes], or their `summary()` | Call rates, frequencies and odd samples | |
#' | A fit | Variances, the best individuals and the markers | |
#' | A [cross][cross_validate] or [forward][forward_validate] validation | Its scores | |
#' | Tests from [gwas()] | Their plots, and the leading markers | All the tests |
#' | A plan | Its figures, parents and matings | The matings, by dam; or the parents |
#' | A data frame | All its rows | The same |
#' | A list of those | Each in turn, under any name | |
#'
#' With `by`, a plan's list or a data frame is split into a file for each value of that column, such
#' as one for each farm. Their names have the value before the ending, as in `matings.Oak_Farm.csv`.
#'
#' @section CSV files:
#' A spreadsheet takes a cell that begins with `=`, `+`, `-` or `@` for a formula. Any text or
#' column name that begins so is written with an apostrophe before it, which [read_phenotypes()] and
#' [read_genotypes()] take off again. An apostrophe likewise keeps the texts `NA` and `.` from
#' being read as missing, and spaces at either end from being trimmed. Empty text is read as
#' missing. Numbers have up to 15 digits, and whole ones are in full: the ID 100000 is not `1e+05`.
#'
#' CSV cannot mark other cells as text, so a spreadsheet still shows the ID 007 as 7 unless that
#' column is imported as text.
#'
#' @param x What to report.
#' @param path The path of the file. One that exists is replaced.
#' @param ... Must be empty: give the options by name.
#' @param by The name of the column to split by. In a plan, `"herd"` finds the dams' herds.
#' @param digits Each column is rounded so that its typical number has so many significant digits,
#'   or more if the numbers are close together. One with up to three decimals is left as it is.
#'   By default it is 3, but a data frame is written to CSV in full.
#' @param title The title of a page.
#' @returns The path, or with `by` the paths, invisibly.
#' @export
#' @examples
#' path <- tempfile(fileext = ".csv")
#' write_report(data.frame(id = c("007", "=A1"), gebv = c(-1.5, 2)), path)
#' readLines(path)
#' read_phenotypes(path)
#' unlink(path)
#'
#' page <- tempfile(fileext = ".html")
#' write_report(simulate_population(100, 500, seed = 1)$genotypes, page)
#' unlink(page)
write_report <- function(x, path, ..., by = NULL, digits = NULL, title = NULL) {
  check_no_dots(...)
  check_class(x, c(names(report_kinds()), "list"), "a data frame, or a result to report")
  check_string(path)
  if (!is.null(digits)) check_count(digits, max = 15)
  if (!is.null(title)) check_string(title)
  is_page <- grepl("\\.html?$", path, ignore.case = TRUE)
  if (is_page || !is.data.frame(x)) digits <- digits %||% 3
  warn_if_misnamed(path)
  path <- path.expand(path)
  if (is_page && is.null(by)) {
    results <- reported_results(x)
    title <- title %||% report_kind(results[[1]])$title
    writer <- page_writer(title, function() report_parts(results, digits))
    return(write_together(path, 0, list(writer)))
  }
  table <- reported_table(x)
  tables <- if (is.null(by)) list(table) else split_table(table, by)
  if (!is.null(by)) path <- paths_of_parts(path, names(tables))
  writers <- Map(function(own, name) {
    if (is_page) {
      return(page_writer(paste0(title %||% "List", ": ", name), function() html_table(own, digits)))
    }
    report_writer(rounded_table(own, digits, table))
  }, tables, rlang::names2(tables))
  write_together(path, 8 * prod(dim(table)), writers)
}

warn_if_misnamed <- function(path) {
  if (is_workbook(path) || endsWith(path, ".gz")) {
    warn_cubreed("file", "{.file {path}} gets plain CSV text, so end it in {.file .csv}.")
  }
}

reported_results <- function(x, call = caller_env()) {
  results <- if (is.object(x)) list(x) else x
  if (length(results) == 0) abort_argument(x, "something to report", "x", call)
  for (result in results) {
    if (is.null(report_kind(result))) abort_argument(result, "results to report", "x", call)
    if (is.data.frame(result)) reported_table(result, call)
  }
  results
}

reported_table <- function(x, call = caller_env()) {
  if (inherits(x, "cubreed_plan")) {
    check_plan(x, call = call)
    return(farm_list(x))
  }
  is_plain <- function(column) is.atomic(column) && is.null(dim(column))
  if (!is.data.frame(x)) {
    abort_cubreed("argument", c(
      "For a table, {.arg x} must be a data frame or a plan, not {.obj_type_friendly {x}}.",
      i = "For a page, end {.arg path} in {.file .html}, and give no {.arg by}."
    ), call = call)
  }
  if (ncol(x) == 0 || !all(vapply(x, is_plain, TRUE))) {
    abort_argument(x, "a data frame of plain columns", "x", call)
  }
  x
}

# A farm looks up each dam's mate, and a nursery takes the best crosses first.
farm_list <- function(plan) {
  table <- named_matings(plan) %||% plan$contributions
  for (name in grep("(^|_)carries$", names(table), value = TRUE)[!is.null(plan[["carriers"]])]) {
    table[[name]][is.na(table[[name]])] <- ""
  }
  if (is.null(plan$matings)) {
    return(table)
  }
  if (!has_sexes(plan)) {
    return(frame_rows(table, order(-table$merit)))
  }
  first <- c("dam", "sire", "merit", "inbreeding", grep("^dam_", names(table), value = TRUE))
  frame_rows(table[union(first, names(table))], order(table$dam, method = "radix"))
}

# The decimals are those that suit the `whole` table.
rounded_table <- function(table, digits, whole) {
  is_plain_double <- vapply(table, function(x) is.double(x) && !is.object(x), TRUE)
  for (k in which(is_plain_double & !is.null(digits))) {
    table[[k]] <- round(table[[k]], column_decimals(whole[[k]], digits))
  }
  table
}

most_parts <- 10000

split_table <- function(table, by, call = caller_env()) {
  check_string(by, call = call)
  of_dams <- names(table)[column_key(names(table)) == column_key(paste0("dam_", by))]
  column <- find_column(c(intersect(by, names(table)), of_dams, by)[[1]], table, "x", "by", call)
  value <- blank_as_missing(as_ids(table[[column]], "`by`", call))
  value <- factor(value, sort(unique(value), method = "radix", na.last = TRUE), exclude = NULL)
  if (!nlevels(value) %in% seq_len(most_parts)) {
    abort_cubreed("argument", "{.field {column}} has {counted(nlevels(value), 'value')}, and from 1
                               to {big_number(most_parts)} files can be written.", call = call)
  }
  parts <- lapply(split(seq_along(value), as.integer(value)), frame_rows, frame = table)
  rlang::set_names(parts, replace(levels(value), is.na(levels(value)), "unknown"))
}

# The `names` are users' text. Each becomes a safe part of a file's name, and stays distinct where
# letter case is ignored.
paths_of_parts <- function(path, names) {
  safe <- substr(gsub("[^[:alnum:]-]+", "_", names), 1, 60)
  safe <- paste0(safe, substring(make.unique(tolower(safe), sep = "."), nchar(tolower(safe)) + 1))
  stem <- sub("\\.[[:alnum:]]+$", "", path)
  rlang::set_names(paste0(stem, ".", safe, substring(path, nchar(stem) + 1)), names)
}
