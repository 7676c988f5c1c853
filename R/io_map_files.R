# The map that a user gives read_genotypes().

read_map <- function(map, dec, encoding, call) {
  if (is.null(map)) {
    return(NULL)
  }
  if (is.data.frame(map)) {
    return(do.call(new_map, map_columns(map, call)))
  }
  check_file(map, call = call)
  if (grepl("\\.pvar$", map, ignore.case = TRUE)) {
    return(read_pvar(map, encoding, call))
  }
  lines <- if (!is_workbook(map)) trim_blanks(read_text_lines(map, encoding, call))
  if (is_flapjack_map(lines)) {
    return(read_flapjack_map(lines, list(path = map, call = call), dec))
  }
  # PLINK's have no header, so their first line has a position.
  first <- utils::head(grep("^[^#]", lines, value = TRUE), 1)
  is_plink <- grepl("\\.(map|bim)$", map, ignore.case = TRUE) && has_bare_places(first)
  if (is_plink && !has_commented_names(lines)) {
    return(read_bim(map, encoding, call, c(3, 4, 6)))
  }
  read_map_table(map, dec, encoding, call)
}

has_bare_places <- function(line) {
  any(grepl("\\s\"?-?\\d+\"?(\\s|$)", line))
}

# A header such as #SNP CHR POS, which is not in the order of PLINK's columns.
has_commented_names <- function(lines) {
  grepl("^#\\S", lines[[1]]) && roles_of(sub("\\s.*", "", lines[[1]])) %in% "marker"
}

read_map_table <- function(path, dec, encoding, call) {
  missing <- c("n/a", "N/A", "#N/A", "--", "---") # One dash may be an allele.
  read <- function(...) read_phenotypes(path, ..., na = missing, encoding = encoding)
  names <- names(with_map_advice(suppressMessages(suppressWarnings(read(dec = "."))), call))
  role <- map_roles(names)
  at <- rlang::set_names(match(map_details, role), map_details)
  at <- c(marker = marker_columns(names, role)[1], at)
  places <- role[role %in% c("chromosome", "position", "cm")]
  has_names <- !is.na(at[["marker"]]) || all(c("chromosome", "position") %in% places)
  if (all(is.na(at[-1])) || anyDuplicated(places) || !has_names) {
    abort_cubreed("file", c(
      "{.file {path}} must have one column each of markers, chromosomes and positions.",
      x = "Its columns are {.field {some(names, 10)}}.",
      i = "Name them {.field marker}, {.field chromosome} and {.field position} or {.field cm}, or
           give a data frame."
    ), call = call)
  }
  at <- at[!is.na(at)]
  report_map_columns(names[-at], names(at), path)
  numbers <- names[at[names(at) %in% c("position", "cm")]]
  table <- suppressWarnings(
    read(names[[at[[1]]]], text = setdiff(names, numbers), dec = dec), "cubreed_warning_merged"
  )
  map <- rlang::set_names(table[at], names(at))
  # A program that took the chromosomes for numbers may have written 1 as 1.0.
  if (all(grepl("^\\d+\\.0$", map$chromosome) | is.na(map$chromosome))) {
    map$chromosome <- sub(".0", "", map$chromosome %||% NA, fixed = TRUE)
  }
  map$position <- in_base_pairs(map$position, names[at["position"]], path)
  map$marker <- map$marker %||% place_names(map$chromosome, map$position)
  read_map(map, dec, encoding, call)
}

# The errors of read_phenotypes() advise options that read_genotypes() does not apply to a map.
with_map_advice <- function(code, call) {
  withCallingHandlers(code, cubreed_error_file = function(error) {
    abort_cubreed("file", parent = error, call = call, c(
      "{.arg map} cannot be read as a table with a header.",
      i = "To give options for it, read it with {.fn read_phenotypes}, and give the result as
           {.arg map}. Name its columns {.field marker}, {.field chromosome} and {.field position}."
    ))
  })
}

in_base_pairs <- function(position, name, path) {
  if (!is.numeric(position)) {
    return(position)
  }
  if (has_part(name, "[mk]bp?")) {
    return(round(position * if (has_part(name, "mbp?")) 1e6 else 1e3))
  }
  if (any(position != round(position), na.rm = TRUE)) {
    inform_cubreed("map", c(
      "Column {.field {name}} of {.file {path}} has fractions, so it is not in base pairs.",
      i = "It is kept as it is. To give its unit, name it {.field cM} or {.field Mb}."
    ))
  }
  position
}

# A column that is left over may be one that is lacking, under a name that is not known.
report_map_columns <- function(unused, used, path) {
  if (length(unused) == 0) {
    return(invisible())
  }
  lacking <- setdiff(c("chromosome", if (!"cm" %in% used) "position"), used)
  report <- if (length(lacking) > 0) warn_cubreed else inform_cubreed
  report("map", c(
    "In {.file {path}}, {cli::qty(unused)}column{?s} {.field {some(unused, 10)}} {?is/are}
     not used.",
    i = if (length(lacking) > 0) "It has no {.field {lacking}}: rename any column that holds that."
  ))
}

place_names <- function(chromosome, position) {
  sprintf("%s:%s", chromosome, as_ids(position, "the positions"))
}

# `file` is as for convert_columns().
as_positions <- function(text, dec, file) {
  text[text %in% table_missing] <- NA
  if (all(grepl("^[0-9]+$", text, perl = TRUE) | is.na(text))) {
    return(as.numeric(text))
  }
  is_given <- !is.null(dec)
  dec <- dec %||% find_decimal_mark(list(position = text), file)
  text <- ungroup_digits(text, dec, is_given)
  position <- as_decimal(text)
  is_number <- is.finite(position) & grepl(number_pattern(dec), text, perl = TRUE)
  odd <- which(!is.na(text) & !is_number)
  for (mark in c(".", ",")) check_ungrouped(text, odd, "position", mark, file)
  for (row in utils::head(odd, 1)) {
    abort_line(file, file$line[[row]], "has {.val {text[[row]]}} as its position.")
  }
  position
}

# `count` markers of a file that does not name them.
unnamed_markers <- function(count, file) {
  if (!is.null(file$map) && nrow(file$map) != count) {
    abort_cubreed("markers", c(
      "{.file {file$path}} has {counted(count, 'marker')} with no names, but {.arg map} has
       {big_number(nrow(file$map))}.",
      i = "The map must list just those markers, in their order."
    ), call = file$call)
  }
  new_map(file$map$marker %||% paste0("marker_", seq_len(count)))
}

# A file's own map, with the places of the user's, and with its alleles where the file has none.
with_user_map <- function(map, file) {
  given <- file$map
  if (is.null(given) || nrow(map) == 0) {
    return(map)
  }
  row <- seq_len(nrow(map))
  if (!identical(map$marker, given$marker)) {
    row <- match(map$marker, given$marker, incomparables = given$marker[duplicated(given$marker)])
    report_unmapped(map$marker[is.na(row)], nrow(map), file)
  }
  fill <- function(name, where) {
    ifelse(where & !is.na(given[[name]][row]), given[[name]][row], map[[name]])
  }
  unknown <- !has_alleles(map)
  new_map(
    map$marker, fill("chromosome", TRUE), fill("position", TRUE), fill("allele", unknown),
    fill("other_allele", unknown), fill("cm", TRUE)
  )
}

report_unmapped <- function(absent, count, file) {
  if (length(absent) == count) {
    abort_cubreed("markers", c(
      "{.arg map} has no marker of {.file {file$path}}.",
      x = "The file has {.val {some(absent, 3)}}, and the map {.val {some(file$map$marker, 3)}}."
    ), call = file$call)
  }
  if (length(absent) > 0) {
    warn_cubreed("map", "{.arg map} lacks or repeats {counted(length(absent), 'marker')}, such as
                         {.val {some(absent, 3)}}, so it does not place them.")
  }
}
