# Reads the shell's choices of individuals and of records: `--base`, `--focal`, `--among` and
# `--leave-out`. `options` is from parse_command(). The `inputs` are a table of `records`, the name
# of their `id` column, any `pedigree`, and the `known` IDs, which will have breeding values.

# The IDs that the option `name` chooses, from a file or by conditions such as "year=2015,sex=F".
individuals_from <- function(options, name, inputs) {
  text <- options[[name]]
  if (is.null(text)) {
    return(NULL)
  }
  flag <- paste0("--", name)
  ids <- if (file.exists(text) || !grepl("=", text, fixed = TRUE)) {
    listed_individuals(text, flag, inputs$known, options)
  } else {
    individuals_meeting(split_pairs(text, "year=2015,sex=F"), flag, inputs)
  }
  remark <- "{.code {flag}} has {counted(length(ids), 'individual')}."
  unless_quiet(options, inform_cubreed("ids", remark))
  ids
}

# A base with anyone missing is another base, so every ID must be known.
listed_individuals <- function(path, flag, known, options) {
  check_file(path, call = NULL)
  ids <- with_options(read_id_list, options, "encoding", path, known, options[["id"]])
  unknown <- ids[is.na(match_ids(ids, known))]
  if (length(ids) == 0 || length(unknown) > 0) {
    near <- describe_near_ids(unknown, known)
    abort_cubreed("ids", c(
      "{.code {flag}} must list individuals of the pedigree or the genotypes.",
      x = if (length(ids) == 0) "{.file {path}} has no IDs.",
      x = if (length(ids) > 0) {
        "Of the {counted(length(ids), 'ID')} in {.file {path}}, they lack
         {big_number(length(unknown))}: {.val {some(unknown)}}."
      },
      x = if (!is.null(near)) "{near}",
      i = "Correct or remove those. If the file has a title, put a header {.field id} below it."
    ), call = NULL)
  }
  ids
}

# The distinct IDs of a file that has one on each line, alone or in a table. It need have no header.
# `id` is another name that their column may have.
read_id_list <- function(path, known, id = NULL, encoding = "UTF-8") {
  rows <- table_cells(list(path = path, call = NULL), NULL, NULL, 0, encoding)
  if (length(rows$line) == 0) {
    return(character())
  }
  is_known <- function(x) !is.na(match_ids(x, known))
  columns <- lapply(rows$columns, unprotect_cells)
  # Ear tags such as "UK 1234 00567" have spaces within them.
  lines <- if (rows$sep == " ") trimws(do.call(paste, columns))
  if (any(is_known(lines) & rows$width > 1)) columns <- list(lines)
  is_above <- cumsum(Reduce(`|`, lapply(columns, is_known))) == 0
  names <- column_key(c("id", id))
  headers <- lapply(columns, function(x) which(column_key(x[is_above]) %in% names))
  named <- which(lengths(headers) > 0)
  ids <- columns[[if (length(named) == 1) named else known_column(columns, known, path)]]
  # An ID with a slip in it must not pass for a header, and nearly every ID has a digit.
  has_digit <- lapply(columns, grepl, pattern = "\\d")
  is_words <- replace(!Reduce(`|`, has_digit), 1, !grepl("\\d", ids[[1]]))
  is_guessed <- is_above & length(named) == 0 & nzchar(ids) & is_words
  if (any(is_guessed)) {
    inform_cubreed("file", "Took {.val {some(ids[is_guessed])}} in {.file {path}} for a header.")
  }
  is_header <- is_guessed | seq_along(ids) <= max(0, unlist(headers))
  is_remark <- is_not_a_row(columns[[1]]) & !is_known(ids)
  distinct_ids(ids[!is_header & !is_remark & nzchar(ids)])
}

# The one column that has known IDs. PLINK's lists may have the same ones twice.
known_column <- function(columns, known, path) {
  is_mostly_known <- count_known(columns, known) > length(columns[[1]]) / 3
  found <- which(is_mostly_known & !duplicated(lapply(columns, `[`, -1)))
  if (length(found) > 1) {
    abort_cubreed("file", c(
      "Columns {found} of {.file {path}} all have IDs.",
      i = "Put one individual on each line, and name the right column {.field id}."
    ), call = NULL)
  }
  c(found, which.max(count_known(columns, known)))[[1]]
}

# Those who meet all the `conditions`. A column is the pedigree's if that has one of the name, and
# otherwise an individual needs one record that meets all such conditions.
individuals_meeting <- function(conditions, flag, inputs) {
  in_pedigree <- vapply(names(conditions), function(name) {
    !is.na(column_position(names(inputs$pedigree), name, "The pedigree", call = NULL))
  }, TRUE)
  ids <- inputs$known
  if (any(in_pedigree)) {
    ids <- inputs$pedigree$id[rows_meeting(conditions[in_pedigree], inputs$pedigree, flag)]
  }
  if (!all(in_pedigree)) {
    rows <- rows_meeting(conditions[!in_pedigree], inputs$records, flag, names(inputs$pedigree))
    column <- find_column(inputs$id %||% "id", inputs$records, "phenotypes", "id", NULL)
    ids <- ids[!is.na(match_ids(ids, inputs$records[[column]][rows]))]
  }
  if (length(ids) == 0) {
    abort_cubreed("ids", c(
      "Nobody in the pedigree or the genotypes meets all the conditions of {.code {flag}}.",
      i = "Give fewer of them, or a file of IDs."
    ), call = NULL)
  }
  ids
}

# Whether each row of a `table` meets all the `conditions`. `other_columns` could have been named.
rows_meeting <- function(conditions, table, flag, other_columns = NULL) {
  Reduce(`&`, Map(function(name, wanted) {
    at <- column_position(names(table), name, "The table", call = NULL)
    if (is.na(at)) {
      abort_cubreed("argument", c(
        "{.code {flag}} names {.field {name}}, which is not a column.",
        i = "The columns are {.field {some(union(other_columns, names(table)), 20)}}."
      ), call = NULL)
    }
    spellings <- unique(table[[at]])
    is_met <- has_value(spellings, wanted)
    if (!any(is_met)) {
      abort_cubreed("argument", c(
        "{.code {flag}} asks for {.field {name}} to be {.val {wanted}}, and it never is.",
        i = "It has {.val {some(as.character(sort(spellings)), 8)}}."
      ), call = NULL)
    }
    is_met[match(table[[at]], spellings)]
  }, names(conditions), conditions))
}

# Whether each of `x` is the text `wanted`, or is in a range of numbers such as "2010:2014" or
# "2020:". A date counts by its year if years are wanted. A missing value is never one that is.
has_value <- function(x, wanted) {
  text <- as_ids(x, "the column", NULL)
  ends <- strsplit(paste0(wanted, " "), ":", fixed = TRUE)[[1]]
  bounds <- suppressWarnings(as.numeric(ends))
  is_open <- !nzchar(trimws(ends))
  is_year <- all(bounds[!is_open] %in% 1900:2099)
  is_numeric <- length(ends) <= 2 && !all(is_open) && !anyNA(bounds[!is_open])
  if (!is_numeric || (length(ends) == 1 && !is_year && !is.numeric(x))) {
    return(text %in% wanted)
  }
  bounds <- ifelse(rep_len(is_open, 2), c(-Inf, Inf), rep_len(bounds, 2))
  number <- suppressWarnings(as.numeric(if (is_year) years_for_dates(text) else text))
  (number >= bounds[[1]] & number <= bounds[[2]]) %in% TRUE
}

# Replaces each date that has a year of four digits, first or last, with that year.
years_for_dates <- function(text) {
  first <- "((?:19|20)\\d\\d)(?:\\d{4}|[-/.]\\d\\d?[-/.]\\d\\d?)"
  last <- "\\d\\d?[-/. ]\\w{1,9}[-/. ]((?:19|20)\\d\\d)"
  sub(sprintf("^(?:%s|%s)(?:[ T].*)?$", first, last), "\\1\\2", text, perl = TRUE)
}
