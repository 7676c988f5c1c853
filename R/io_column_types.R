# Turns columns of text into numbers where nothing is lost by it. `file$line` is each row's line.
# `file$mark` is the decimal mark, if other columns have shown it. The codes in `na` are not
# applied to the column `id`.
convert_columns <- function(columns, id, as_text, dec, na, file) {
  is_text <- vapply(columns, is.character, TRUE)
  columns[is_text] <- Map(function(x, name) {
    is_missing <- data.table::`%chin%`(x, c("NA", "", ".", if (name != id) na))
    if (any(is_missing)) replace(x, is_missing, NA) else x
  }, columns[is_text], names(columns)[is_text])
  spellings <- lapply(columns[is_text & !names(columns) %in% c(id, as_text)], spellings_of)
  spellings <- Filter(is_mostly_numbers, spellings)
  codes <- lapply(spellings, function(one) grep(code_pattern, one$odd, perl = TRUE, value = TRUE))
  report_codes(codes, spellings, file)
  spellings <- spellings[lengths(codes) == 0]
  mark <- dec %||% file[["mark"]] %||% find_decimal_mark(
    columns[names(spellings)], file, lapply(spellings, `[[`, "odd")
  )
  for (name in names(spellings)) {
    column <- list(name = name, cells = columns[[name]], mark = mark, is_mark_given = !is.null(dec))
    columns[[name]] <- as_numbers(column, spellings[[name]], na, file) %||% column$cells
  }
  for (name in names(Filter(is.numeric, columns))) {
    x <- columns[[name]]
    if (length(na) > 0) columns[[name]] <- x <- replace(x, x %in% as_decimal(na), NA)
    if (any(x <= -9, na.rm = TRUE)) warn_missing_codes(x, name, file)
  }
  columns
}

# Leading zeros, and integers too long for a double, mark a column of codes.
code_pattern <- "^[+-]?(0\\d+([.,]\\d+)?|\\d{16,})$"

# A column's distinct `values`, and each cell's `index` among them. Most are plain numbers, such as
# -12.5, so only the others, which are `odd`, need a closer look.
spellings_of <- function(x) {
  first <- data.table::chmatch(x, x)
  is_first <- first == seq_along(x) & !is.na(x)
  values <- x[is_first]
  is_plain <- grepl("^-?(0|[1-9]\\d{0,14})(\\.\\d+)?\\z", values, perl = TRUE, useBytes = TRUE)
  values[!is_plain] <- sub("\u2212", "-", values[!is_plain], fixed = TRUE)
  index <- replace(cumsum(is_first)[first], is.na(x), NA)
  list(values = values, index = index, is_plain = is_plain, odd = values[!is_plain])
}

# What people and spreadsheets write where there is no number.
blank_pattern <- paste0(
  "(?i)^([-?*_/]+|\u2013|\u2014|n[./]?[ad]\\.?|null|none|missing|unknown|not available|#.+)$"
)

# Distinct values are counted as well as cells, so that one word for a missing value cannot outvote
# the numbers, nor several rare words a score of few values.
is_mostly_numbers <- function(spellings) {
  odd <- spellings$odd
  is_word <- !grepl(number_pattern(".,"), odd, perl = TRUE)
  for (dec in c(".", ",")) {
    is_word[is_word] <- !grepl(grouped_pattern(dec), odd[is_word], perl = TRUE)
  }
  numbers <- length(spellings$values) - sum(is_word)
  if (numbers == 0 || !any(is_word)) {
    return(!any(is_word))
  }
  is_word[is_word] <- !grepl(blank_pattern, odd[is_word], perl = TRUE)
  cells <- tabulate(spellings$index, length(spellings$values))
  sum(is_word) <= numbers || sum(cells[!spellings$is_plain][is_word]) <= sum(cells) / 5
}

report_codes <- function(codes, spellings, file) {
  is_all_numbers <- function(one) all(grepl(number_pattern(".,"), one$odd, perl = TRUE))
  codes <- codes[lengths(codes) > 0 & vapply(spellings, is_all_numbers, TRUE)]
  if (length(codes) > 0) {
    inform_cubreed("file", c(
      "In {.file {file$path}}, {cli::qty(length(codes))}column{?s} {.field {some(names(codes))}}
       {?stays/stay} text, to keep codes such as {.val {codes[[1]][[1]]}}.",
      i = "Convert a measurement with {.fn as.numeric}, or name a column of codes in {.arg text}."
    ))
  }
}

# The numbers of a `column` from convert_columns(), or NULL if it has anything else.
as_numbers <- function(column, spellings, na, file) {
  mark <- column$mark
  text <- spellings$values
  # Where the decimal mark is a comma, a point makes a plain number odd.
  odd <- which(!spellings$is_plain | (if (mark == ",") grepl(".", text, fixed = TRUE) else FALSE))
  text[odd] <- ungroup_digits(text[odd], mark, column$is_mark_given)
  stray <- odd[!grepl(number_pattern(mark), text[odd], perl = TRUE)]
  if (length(stray) > 0) {
    report_strays(column$cells, which(spellings$index %in% stray), column$name, mark, file)
    return(NULL)
  }
  text[odd] <- sub(",", ".", text[odd], fixed = TRUE)
  values <- as.numeric(text)
  values[is.nan(values)] <- NA
  # Rounding leaves -0.0 beside 0.0, and no code has a signed exponent.
  is_settled <- values %in% c(as_decimal(na), missing_numbers) | 1 / values == -Inf
  is_settled[odd] <- is_settled[odd] | grepl("[eE][+-]", text[odd], perl = TRUE)
  warn_merged_codes(replace(values, is_settled, NA), spellings, column$name, file)
  values[spellings$index]
}

# Nothing in the values tells families 1.1 and 1.10 from a trait that was typed in two ways.
warn_merged_codes <- function(values, spellings, name, file) {
  second <- anyDuplicated(values, incomparables = NA)
  pair <- c(match(values[second], values), second)
  if (length(pair) == 2) {
    warn_cubreed(c("file", "merged"), c(
      "In column {.field {name}} of {.file {file$path}}, {.val {spellings$values[pair]}} (lines
       {file$line[match(pair, spellings$index)]}) are read as one number.",
      x = if (sum(duplicated(values, incomparables = NA)) > 1) "So are others like them.",
      i = "That is right for a measurement. If they are different codes, give
           {.code text = {deparse(name)}}."
    ))
  }
}

number_pattern <- function(dec) {
  sprintf("(?i)^[+-]?((\\d+[%1$s]?\\d*|[%1$s]\\d+)(e[+-]?\\d+)?|inf|infinity|nan)$", dec)
}

# Numbers with a mark between their thousands: 1,234.5 or 1 234.5 when `dec` is a point.
grouped_pattern <- function(dec) {
  group <- setdiff(c(".", ","), dec)
  sprintf("^[+-]?[1-9]\\d{0,2}([%s'\\h])\\d{3}(\\1\\d{3})*([%s]\\d*)?$", group, dec)
}

# Those that no other decimal mark would fit: 1,234.5 and 1,234,567, but not 1,234.
shows_grouping <- function(x, dec) {
  grepl("[.,]\\d{3}[.,]", x, perl = TRUE) & grepl(grouped_pattern(dec), x, perl = TRUE)
}

# A space or an apostrophe can only separate thousands. A point or a comma is taken to if `dec` was
# given, or some number shows it.
ungroup_digits <- function(x, dec, is_dec_given) {
  grouped <- which(grepl(grouped_pattern(dec), x, perl = TRUE))
  if (!is_dec_given && !any(shows_grouping(x[grouped], dec))) {
    grouped <- grouped[grepl("['\\h]", x[grouped], perl = TRUE)]
  }
  x[grouped] <- gsub(sprintf("[^-\\d%s]", dec), "", x[grouped], perl = TRUE)
  x
}

# Only numbers that cannot be read as thousands count as evidence: 1,5 and 0,125, but not 1,234.
# `odd` has all the spellings with a comma, and saves looking at every cell if there are none.
find_decimal_mark <- function(columns, file, odd = columns) {
  evidence <- function(columns, dec) {
    whole <- sprintf("(?![1-9]\\d{0,2}[%s]\\d{3}$)\\d*|\\d{1,3}(['\\h]\\d{3})+", dec)
    sure <- sprintf("^[^\\d.,]?(%s)[%s]\\d+([eE][+-]?\\d+)?$", whole, dec)
    count <- function(x) sum(grepl(sure, x, perl = TRUE), shows_grouping(x, dec))
    sum(vapply(columns, count, 0))
  }
  has_commas <- evidence(odd, ",") > 0
  if (!has_commas && file$sep != ";") {
    return(".")
  }
  points <- evidence(columns, ".")
  if (has_commas || points > 0) {
    return(if (points == 0 || evidence(columns, ",") > points) "," else ".")
  }
  for (name in names(columns)) {
    check_ungrouped(columns[[name]], grep(".", columns[[name]], fixed = TRUE), name, ",", file)
  }
  "."
}

check_ungrouped <- function(x, rows, name, dec, file) {
  row <- rows[grepl(grouped_pattern(dec), x[rows], perl = TRUE)][1]
  if (!is.na(row)) {
    abort_line(file, file$line[[row]], "has {.val {x[[row]]}} in column {.field {name}}.", c(
      x = "The file does not settle which mark is decimal and which separates thousands.",
      i = "Give the decimal mark: {.code dec = \".\"} or {.code dec = \",\"}."
    ))
  }
}

report_strays <- function(x, rows, name, dec, file) {
  check_ungrouped(x, rows, name, dec, file)
  warn_cubreed("file", c(
    "Column {.field {name}} stays text: {.val {x[[rows[[1]]]]}} on line {file$line[[rows[[1]]]]}
     of {.file {file$path}} (row {rows[[1]]} of the table) is not a number.",
    x = if (length(rows) > 1) {
      "In all, {length(rows)} cells: {.val {some(unique(x[rows]), 10)}}, on lines
       {some(file$line[rows], 10)}."
    },
    i = "Correct the file, or give codes for a missing value as {.arg na}.",
    i = "If the column is meant to be text, name it in {.arg text}."
  ))
}

missing_numbers <- c(-9, -99, -999, -9999)

# A code is suspect when it lies below every other value, or is the commonest value of all.
warn_missing_codes <- function(x, name, file, remedy = "give {.code na = {code}}") {
  codes <- missing_numbers
  for (code in codes[codes %in% x]) {
    rows <- which(x == code)
    rest <- x[!is.na(x) & !x %in% codes]
    if (all(rest > code) || length(rows) > max(tabulate(match(rest, rest)))) {
      warn_cubreed("file", c(
        "Column {.field {name}} of {.file {file$path}} has {code} in {length(rows)} row{?s}, first
         on line {file$line[[rows[[1]]]]}. It is kept as a number.",
        i = paste0("If it stands for a missing value, ", remedy, ".")
      ))
    }
  }
}
