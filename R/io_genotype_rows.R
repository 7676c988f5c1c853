# Reads the body of a text file whose lines are markers or individuals. A `layout` has the fields of
# RowLayout in src/formats/genotype_text.h where they differ from these defaults, and:
#   columns    the IDs of the calls in a row, or else their map
#   is_call    for each of those columns, whether it holds calls at all
#   labels     the leading cell, counted from zero, of each column of a map that the rows have
#   pedigree   a function that makes the individuals' pedigree from the rows that were read
#   alleles    the other allele and the counted one, if they are the same at every marker
#   is_aside   a function that says whether the cells of a row named in `summaries` are no record
#   check      a function that may refuse the rows that were read
#   protected  whether names may have an apostrophe before them, as write_report() gives some
#   are_numbered  whether rows with no name cells have their numbers for IDs
#   describe   a function that turns those labels into columns of a map
#   ragged, repeated, stray, bad_call
#              advice for a line of the wrong length, a repeated ID and any bad call, and a function
#              that gives more for that call
default_layout <- list(
  markers_in_rows = FALSE, leading = 1, form = "numbers", ploidy = 2, offset = 0, slope = 1,
  table = numeric(), letters = 2, ends_at = "", missing_letters = "", missing = "NA",
  name_cells = 0, joint = "", alleles_cell = -1, is_call = TRUE, labels = integer(),
  ignores_case = TRUE, numbered = FALSE, summaries = character(), describe = identity,
  bad_call = function(call) NULL, slack = 0, has_comments = FALSE, keeps_phase = FALSE,
  words = character(), between = "", has_long_homozygotes = FALSE, is_sparse = FALSE,
  controls = character(), are_haploids_scaled = FALSE
)

call_forms <- c("numbers", "digits", "presence", "letters", "allele cells", "words", "GT", "DS")

with_defaults <- function(layout) {
  layout <- c(layout, default_layout)
  layout[!duplicated(names(layout))]
}

read_rows <- function(file, layout) {
  layout <- with_defaults(layout)
  if (NROW(layout$columns) == 0) {
    abort_line(file, max(1, layout$first_line - 1), "has no columns of calls.")
  }
  reader <- if (layout$markers_in_rows) read_marker_rows else read_individual_rows
  reader(file, layout)
}

read_marker_rows <- function(file, layout) {
  wanted <- rep_len(layout$is_call, length(layout$columns))
  ids <- with_user_ids(layout$columns[wanted], file)
  wanted[wanted] <- kept <- wanted_individuals(ids, file)
  remedy <- "To name them yourself, give {.arg ids}."
  ids <- as_unique_ids(ids[kept], basename(file$path), remedy, file$call)
  named <- length(layout$name_cells) > 0
  own_map <- named && is.null(file$map) && isTRUE(layout$labels["chromosome"] < layout$leading)
  rows <- stream_rows(file, layout, wanted, list(
    names = if (named) wanted_marker_names(file, own_map),
    chromosomes = if (own_map) file$chromosomes,
    chromosome_cell = if (own_map) layout$labels[["chromosome"]] else -1
  ))
  if (!named) rows$names <- unnamed_markers(length(rows$line), file)$marker
  map <- with_user_map(describe_rows(rows, layout, file), file)
  finish_reading(rows, ids, map, layout, file, markers = wanted_markers(map, file))
}

read_individual_rows <- function(file, layout) {
  map <- layout$columns
  wanted <- rep_len(layout$is_call, nrow(map))
  map <- with_user_map(map_rows_of(map, wanted), file)
  wanted[wanted] <- kept <- wanted_markers(map, file)
  named <- length(layout$name_cells) > 0
  by_name <- named && is.null(file$ids)
  rows <- stream_rows(file, layout, wanted, list(
    names = if (by_name) file$individuals, chromosomes = NULL, chromosome_cell = -1
  ))
  numbers <- if (isTRUE(layout$are_numbered)) seq_along(rows$line) else rows$line * NA
  ids <- with_user_ids(if (named) rows$names else numbers, file)
  individuals <- wanted_individuals(ids, file)
  as_unique_ids(ids[individuals], basename(file$path), layout$repeated, file$call)
  finish_reading(rows, ids, map_rows_of(map, kept), layout, file, individuals = individuals)
}

stream_rows <- function(file, layout, wanted, filter) {
  protected <- isTRUE(layout$protected)
  if (protected && !is.null(filter$names)) {
    filter$names <- c(filter$names, protect_text(filter$names), ".")
  }
  request <- c(filter, utils::modifyList(layout[names(layout) != "columns"], list(
    wanted_calls = wanted, form = match(layout$form, call_forms) - 1, label_cells = layout$labels,
    missing = c(layout$missing, as.character(file$na)), most_bytes = most_packed_bytes()
  )))
  hints <- function(result) line_hints(result, layout, file)
  rows <- or_abort_line(cpp_read_rows(file$source, request, file$progress), file, hints)
  records <- records_passed_over(rows$summary_lines, layout, file)
  # One marker may show that the haploids' dosages of those before it should not have been doubled.
  rescales <- all(rows$has_scaled_haploids, !layout$are_haploids_scaled, any(rows$haploid > 0))
  if (length(records) > 0 || rescales) {
    rm(rows)
    layout$summaries <- setdiff(layout$summaries, records)
    layout$are_haploids_scaled <- layout$are_haploids_scaled || rescales
    return(stream_rows(file, layout, wanted, filter))
  }
  report_commented_rows(rows$commented_lines, file)
  if (rows$rows_seen == 0) {
    abort_line(file, layout$first_line - 1, "is a header with no genotypes below it.")
  }
  rows$names <- as_utf8(rows$names, rows$line, file)
  if (protected) rows$names <- unprotect_text(rows$names)
  for (blank in utils::head(which(!nzchar(rows$names) & length(layout$name_cells) > 0), 1)) {
    abort_line(file, rows$line[[blank]], "has no name in its first cells.")
  }
  check_last_call(rows, layout, length(wanted), file)
  if (!is.null(layout$check)) layout$check(rows)
  rows
}

# The names of any rows on `lines` that are records after all. No row is dropped for its name alone.
records_passed_over <- function(lines, layout, file) {
  if (length(lines) == 0) {
    return(NULL)
  }
  rows <- head_cells(file, layout$separator, number = lines)$cells
  is_aside <- vapply(rows, layout$is_aside, TRUE)
  if (all(is_aside)) {
    inform_cubreed("file", "Passed over a control, total or other summary on line {some(lines)} of
                            {.file {file$path}}.")
  }
  vapply(rows[!is_aside], `[[`, "", 1)
}

report_commented_rows <- function(lines, file) {
  if (length(lines) > 0) {
    inform_cubreed("file", "Passed over line {some(lines)} of {.file {file$path}} as a comment,
                            though it is as long as an individual's.")
  }
}

line_hints <- function(result, layout, file) {
  if (!nzchar(result$call)) {
    return(c(i = if (grepl("cells?, not|characters, not", result$problem)) layout$ragged))
  }
  column <- if (is.data.frame(layout$columns)) layout$columns$marker else layout$columns
  names <- c(iconv(result$row, "UTF-8", "UTF-8", "?"), column[result$column][1])
  nouns <- c("marker", "individual")[if (layout$markers_in_rows) 1:2 else 2:1]
  places <- sprintf("%s \"%s\"", nouns, gsub("([{}])", "\\1\\1", names))[!names %in% c(NA, "")]
  advice <- layout$bad_call(result$call) %||% "If it means a missing call, give it as {.arg na}."
  c(
    x = if (length(places) > 0) paste0("That is at ", paste(places, collapse = " and "), "."),
    i = paste(advice, layout$stray)
  )
}

# Reads a file with a call on each line. `layout` has the fields of LongLayout.
read_long <- function(file, layout) {
  if (!is.null(file$ids)) {
    abort_cubreed("argument", "{.arg ids} does not apply to a long report.", call = file$call)
  }
  layout <- with_defaults(c(layout, form = "allele cells"))
  request <- utils::modifyList(layout, list(
    missing = c(layout$missing, as.character(file$na)), most_bytes = most_packed_bytes()
  ))
  request <- c(request, list(individuals = file$individuals, markers = wanted_marker_names(file)))
  hints <- function(result) line_hints(result, replace(layout, "markers_in_rows", TRUE), file)
  rows <- or_abort_line(cpp_read_long(file$source, request, file$progress), file, hints)
  if (rows$rows_seen == 0) {
    abort_line(file, layout$first_line - 1, "is a header with no calls below it.")
  }
  ids <- as_utf8(rows$names, rows$line, file)
  wanted_individuals(ids, file)
  names <- as_marker_names(as_utf8(rows$labels[[1]], 1, file), file$call)
  map <- with_user_map(new_map(names), file)
  wanted_markers(map, file)
  if (!is.null(layout$check)) layout$check(rows)
  finish_reading(rows, as_unique_ids(ids, basename(file$path), call = file$call), map, layout, file)
}

# With no line ending after it, the last call may have been cut. That shows if the first lines spell
# their calls in a few ways, and it is none of those but the start of one. `count` are in a line.
check_last_call <- function(rows, layout, count, file) {
  if (length(rows$open_call) == 0 || layout$form %in% c("digits", "GT")) {
    return(invisible())
  }
  line <- max(rows$line)
  call <- as_utf8(rows$open_call, line, file)
  above <- file$head$number >= layout$first_line & file$head$number < line
  cells <- cell_matrix(head_cells(file, layout$separator, above)$cells, layout$leading + count)
  cells <- cells[, seq_len(ncol(cells)) > layout$leading]
  spelling <- function(x) gsub("[1-9]|(?<=[0-9.,])0", "9", gsub("[A-Za-z]", "A", x), perl = TRUE)
  usual <- unique(spelling(unique(c(cells))))
  is_start <- !spelling(call) %in% usual && any(startsWith(usual, spelling(call)))
  if (!is_start || length(usual) > 20) {
    return(invisible())
  }
  problem <- c(
    "Line {line} of {.file {file$path}} stops at {.val {call}}, unlike the calls above it, so the
     file {if (length(cells) < 100) 'may be' else 'is'} truncated.",
    i = "Copy or make it again. If it is whole, end its last line."
  )
  if (length(cells) >= 100) abort_cubreed("file", problem, call = file$call)
  warn_cubreed("file", problem)
}

# The result is gathered, and then copied once.
most_packed_bytes <- function() {
  free_memory() / 2
}

# The markers to keep while reading, where their chromosomes are only in the user's map.
wanted_marker_names <- function(file, own_map = FALSE) {
  if (is.null(file$chromosomes) || own_map || is.null(file$map)) {
    return(file$markers)
  }
  file$map$marker[wanted_markers(file$map, file)]
}

with_user_ids <- function(ids, file) {
  if (is.null(file$ids) && anyNA(ids)) {
    abort_cubreed("ids", c(
      "{.file {file$path}} does not name its {counted(length(ids), 'individual')}.",
      i = "Give their IDs, in its order, as {.arg ids}."
    ), call = file$call)
  }
  if (!is.null(file$ids) && length(file$ids) != length(ids)) {
    abort_cubreed("ids", "{.arg ids} has {counted(length(file$ids), 'ID')}, but {.file {file$path}}
                          has {counted(length(ids), 'individual')}.", call = file$call)
  }
  as_ids(file$ids %||% ids, "`ids`", file$call)
}

describe_rows <- function(rows, layout, file) {
  labels <- lapply(rows$labels, as_utf8, rows$line, file)
  labels <- layout$describe(rlang::set_names(labels, names(layout$labels)))
  if (!is.null(labels$position)) {
    where <- list(path = file$path, call = file$call, sep = layout$separator, line = rows$line)
    labels$position <- as_positions(labels$position, file$dec, where)
  }
  labels$cm <- as_centimorgans(labels[["cm"]], rows$line, file)
  for (name in intersect(c("allele", "other_allele"), names(labels))) {
    allele <- known_allele(replace(labels[[name]], labels[[name]] %in% c("N", "n"), NA))
    labels[[name]] <- if (layout$ignores_case) toupper(allele) else allele
  }
  unnamed <- which(rows$names == "." & all(c("chromosome", "position") %in% names(labels)))
  rows$names[unnamed] <- place_names(labels$chromosome[unnamed], labels$position[unnamed])
  labels$chromosome <- replace(labels$chromosome, labels$chromosome %in% table_missing, NA)
  do.call(
    new_map, c(list(rows$names), Filter(length, labels[intersect(map_details, names(labels))]))
  )
}

# NULL where the file has no genetic map, which may show as zeros throughout.
as_centimorgans <- function(text, lines, file) {
  cm <- as_decimal(text)
  for (odd in utils::head(which(is.na(cm) & !text %in% c(NA, table_missing)), 1)) {
    warn_cubreed("map", "Line {lines[[odd]]} of {.file {file$path}} has {.val {text[[odd]]}} for its
                         centimorgans. Any that are not numbers are taken as missing.")
  }
  if (any(cm != 0, na.rm = TRUE)) cm
}

# Packs what was read, less the markers that are left out. `rows` is from src/bind_formats.cpp.
finish_reading <- function(rows, ids, map, layout, file, individuals = TRUE, markers = TRUE) {
  turned <- logical(nrow(map))
  is_spelt <- layout$form %in% c("letters", "allele cells") && !isTRUE(layout$numbered)
  pair <- layout[["alleles"]]
  if (!is_spelt && !is.null(pair)) {
    rows[c("first_allele", "second_allele")] <- lapply(pair, rep, nrow(map))
  }
  if (is_spelt || !is.null(pair)) {
    alleles <- choose_alleles(rows, map, pair, file)
    map[c("allele", "other_allele")] <- alleles[c("allele", "other_allele")]
    turned <- alleles$turned
  }
  usable <- rows$left_out == 0
  dropped <- reading_findings(rows, map$marker, layout)
  if (!any(usable & markers)) abort_no_usable(dropped$reason, file)
  stored <- usable | !layout$markers_in_rows
  all <- new_genotypes(
    rows$codes, ids, map_rows_of(map, stored), layout$ploidy, rows$codes_per_allele,
    pedigree = if (!is.null(layout$pedigree)) pedigree_rows(layout$pedigree(rows), TRUE),
    phase = rows[["phase"]]
  )
  kept <- (usable & markers)[stored]
  if (!all(kept, individuals, !turned)) {
    rows <- seq_along(ids)[individuals]
    all <- subset_genotypes(all, rows, which(kept), file$threads, turned[stored][kept])
  }
  with_dropped(all, dropped)
}

reading_findings <- function(rows, marker, layout) {
  gone <- rows$left_out > 0
  reasons <- c(
    "more than two alleles", paste("no", layout$form, "field"), "calls of an unlisted allele"
  )
  of_calls <- function(counts, reason) {
    some <- counts > 0 & !gone
    dropped_table(reason, marker[some], calls = counts[some])
  }
  rbind(
    dropped_table(reasons[rows$left_out[gone]], marker[gone]),
    of_calls(rows$half_missing, "half missing, so taken as missing"),
    of_calls(rows$other_ploidy, paste0("not of ploidy ", layout$ploidy, ", so taken as missing")),
    of_calls(rows$partial, "partial, so taken as missing"),
    of_calls(rows$absent, "not in the file, so taken as missing"),
    of_calls(rows$conflicting, "repeated with another result, so taken as missing"),
    of_calls(rows$haploid, "haploid, so taken as homozygous")
  )
}

# The codes count the second allele that was met. The one to count is the map's, or B, or the last
# in the alphabet; so the order of the individuals does not matter.
choose_alleles <- function(rows, map, pair, file) {
  known <- function(x) replace(as_utf8(x, 1, file), !nzchar(x), NA)
  first <- known(rows$first_allele)
  second <- known(rows$second_allele)
  seen <- unique(c(first, second))
  is_ab <- all(nrow(map) > 0, seen %in% c("A", "B", NA), "B" %in% c(seen, pair))
  if (is_ab) map[c("other_allele", "allele")] <- list("A", "B")
  unnamed <- !has_alleles(map) & !is.null(pair)
  if (any(unnamed)) map[unnamed, c("other_allele", "allele")] <- as.list(pair)
  in_map <- function(x) is.na(x) | (x == map$allele | x == map$other_allele) %in% TRUE
  mapped <- !is.na(map$allele) & in_map(first) & in_map(second)
  overruled <- map$marker[!mapped & !is.na(map$allele) & rows$left_out == 0]
  if (length(overruled) > 0) {
    inform_cubreed("markers", "The calls of {counted(length(overruled), 'marker')}, such as
      {.val {some(overruled, 3)}}, are not of the alleles that are listed. The calls are followed.")
  }
  rank <- function(x) match(x, sort(seen, method = "radix"), 0)
  turned <- ifelse(mapped, (first == map$allele) %in% TRUE, rank(first) > rank(second))
  list(
    allele = ifelse(mapped, map$allele, ifelse(turned, first, second)),
    other_allele = ifelse(mapped, map$other_allele, ifelse(turned, second, first)), turned = turned
  )
}
