# The map that a user gives read_genotypes(), and the names that tables give to its columns.

column_roles <- c(
  marker = "(marker|snp|rs|locus|variant|probeset)s?(id|name)?",
  chromosome = "chr|chrom|chromosome|lg|linkagegroup",
  position = "(chrom|physical)?pos(ition)?(bp)?|bp|mapinfo",
  allele = "counted|alt|allele", other_allele = "ref|otherallele",
  unused = "cm|strand|alleles|index"
)

plain_name <- function(x) {
  gsub("[^a-z0-9]", "", tolower(x))
}

# Each name's role, or NA. Beside a column of counted alleles, as in PLINK's .traw, ALT is the
# other.
roles_of <- function(names) {
  plain <- plain_name(names)
  role <- rep(NA_character_, length(names))
  for (name in names(column_roles)) role[grepl(
    sprintf("^(%s)$", column_roles[[name]]), plain
  )] <- name
  if ("counted" %in% plain) role[plain == "alt"] <- "other_allele"
  role
}

read_map <- function(map, dec, encoding, call) {
  if (is.null(map)) {
    return(NULL)
  }
  if (is.data.frame(map)) {
    check_map(map, call)
    return(do.call(new_map, c(
      list(as_marker_names(map[["marker"]], call)), as.list(map)[intersect(map_details, names(map))]
    )))
  }
  check_file(map, call = call)
  first <- if (!is_workbook(map)) utils::head(read_text_lines(map, encoding, call), 1)
  # PLINK's have no header, so their first line has a position.
  if (grepl("\\.(map|bim)$", map, ignore.case = TRUE) && any(grepl("\\s-?\\d+(\\s|$)", first))) {
    return(read_bim(map, encoding, call, c(3, 4, 6)))
  }
  read_map_table(map, dec, encoding, call)
}

read_map_table <- function(path, dec, encoding, call) {
  read <- function(...) read_phenotypes(path, ..., na = c("n/a", "N/A"), encoding = encoding)
  names <- names(suppressMessages(suppressWarnings(read(dec = "."))))
  # GenSel's have a prefix, as in UMD_chr.
  role <- roles_of(sub("^.+_(chr|pos)$", "\\1", names))
  at <- rlang::set_names(match(map_details, role), map_details)
  at <- c(marker = marker_columns(names, role)[1], at)
  places <- role[role %in% c("chromosome", "position")]
  has_names <- !is.na(at[["marker"]]) || length(places) == 2
  if (all(is.na(at[-1])) || anyDuplicated(places) || !has_names) {
    abort_cubreed("file", c(
      "{.file {path}} must have one column each of markers, chromosomes and positions.",
      x = "Its columns are {.field {some(names, 10)}}.",
      i = "Name them {.field marker}, {.field chromosome} and {.field position}, or give a data
           frame."
    ), call = call)
  }
  at <- at[!is.na(at)]
  table <- read(names[[at[[1]]]], text = setdiff(names, names[at["position"]]), dec = dec)
  map <- rlang::set_names(table[at], names(at))
  map$marker <- map$marker %||% place_names(map$chromosome, map$position)
  read_map(map, dec, encoding, call)
}

# The columns that may name the markers, best first. Illumina's maps have a Name, and a column SNP
# of alleles.
marker_columns <- function(names, roles) {
  c(
    which(has_word(names, "name")), which(roles %in% "marker"), which(has_word(names, "id")),
    which(seq_along(names) == 1 & is.na(roles))
  )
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
  if (is_given || any(shows_grouping(text, dec))) text <- ungroup_digits(text, dec)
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
