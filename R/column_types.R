# Turns columns of text into numbers where nothing is lost by it. `file$line` is each row's line.
convert_columns <- function(columns, as_text, dec, na, file) {
  columns <- lapply(columns, function(x) replace(x, x %in% c("NA", "", ".", na), NA))
  plain_minus <- function(x) sub("\u2212", "-", x, fixed = TRUE)
  numbers <- Filter(is_mostly_numbers, lapply(columns[!names(columns) %in% as_text], plain_minus))
  mark <- dec %||% find_decimal_mark(numbers, file)
  for (name in names(numbers)) {
    x <- numbers[[name]]
    if (!is.null(dec) || any(shows_grouping(x, mark))) {
      x <- ungroup_digits(x, mark)
    }
    stray <- which(!is.na(x) & !grepl(number_pattern(mark), x, perl = TRUE))
    if (length(stray) > 0) {
      report_strays(columns[[name]], stray, name, mark, file)
      next
    }
    x <- as.numeric(if (mark == ",") sub(",", ".", x, fixed = TRUE) else x)
    x[is.nan(x) | x %in% suppressWarnings(as.numeric(sub(mark, ".", na, fixed = TRUE)))] <- NA
    warn_missing_codes(x, name, file)
    columns[[name]] <- x
  }
  columns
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

ungroup_digits <- function(x, dec) {
  grouped <- grepl(grouped_pattern(dec), x, perl = TRUE)
  x[grouped] <- gsub(sprintf("[^-\\d%s]", dec), "", x[grouped], perl = TRUE)
  x
}

# Distinct values are counted, so that one word for "missing" cannot outvote the numbers. Leading
# zeros, and integers too long for a double, mark a column of codes.
is_mostly_numbers <- function(x) {
  x <- unique(x[!is.na(x)])
  other <- x[!grepl(number_pattern(".,"), x, perl = TRUE)]
  grouped <- function(dec) grepl(grouped_pattern(dec), other, perl = TRUE)
  words <- sum(!grouped(".") & !grouped(","))
  words <= length(x) / 2 && !any(grepl("^[+-]?(0\\d+([.,]\\d+)?|\\d{16,})$", x, perl = TRUE))
}

# Only numbers that cannot be read as thousands count as evidence: 1,5 and 0,125, but not 1,234.
find_decimal_mark <- function(columns, file) {
  evidence <- function(dec) {
    pattern <- sprintf("^[+-]?(?![1-9]\\d{0,2}[%1$s]\\d{3}$)\\d*[%1$s]\\d+([eE][+-]?\\d+)?$", dec)
    count <- function(x) sum(grepl(pattern, x, perl = TRUE), shows_grouping(x, dec))
    sum(vapply(columns, count, 0))
  }
  commas <- evidence(",")
  if (commas == 0 && file$sep != ";") {
    return(".")
  }
  points <- evidence(".")
  if (commas + points > 0) {
    return(if (commas > points) "," else ".")
  }
  for (name in names(columns)) {
    check_ungrouped(columns[[name]], seq_along(file$line), name, ",", file)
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
    x = if (length(rows) > 1) "In all, {length(rows)} cells: {.val {some(unique(x[rows]))}}.",
    i = "Correct the file, or give codes for a missing value as {.arg na}.",
    i = "If the column is meant to be text, name it in {.arg text}."
  ))
}

# A code is suspect when it lies below every other value, or is the commonest value of all.
warn_missing_codes <- function(x, name, file, remedy = "give {.code na = {code}}") {
  codes <- c(-9, -99, -999, -9999)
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
