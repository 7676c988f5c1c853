# Exports of Axiom Analysis Suite, and the calls of Analysis Power Tools. Each has a row for each
# probeset, and may have annotation and cluster statistics on either side of the samples.

# Patterns for plain_name().
axiom_notes <- paste0(
  "affysnpid|dbsnp.*|rsid|extendedrsid|custid|chrid|chromosome(start|stop)?|start|stop|strand.*|",
  "physicalposition|positionend|flank|probecount|allele[a-h]|(ref|alt)allele|orderedalleles|",
  "cytoband|associatedgene|chrx.*|genome|annotationnotes|cr|fld|homfld|hetso|homro|nminorallele|",
  "nclus|n[abn][abc]|hemizygous|specialsnpchr|(gender|sex)metrics|(original)?conversiontype|",
  "callmodified|best(probeset|andrecommended)|homhet|minorallelefrequency|hw.*|[ab]{2}(mean|var).*"
)

is_axiom <- function(file) {
  begins(file, "#%", 1) || begins(file, "probe.?set.?id\"?[\\t,;]", 100)
}

read_axiom <- function(file) {
  check_markers_in(TRUE, file)
  file <- from_header(file, "^[\\s\"]*probe.?set.?id\\b", "{.field probeset_id}")
  connection <- gzfile(file$source)
  on.exit(close(connection))
  above <- iconv(readLines(connection, file$head$number[[1]] - 1, warn = FALSE), "", "ASCII", "")
  shape <- table_shape(file)
  notes <- file$annotation %||% axiom_annotation(shape, above, file)
  place <- function(words) notes[has_word(shape$names[notes], words)][1] - 1
  labels <- c(
    marker_cells(shape$names[seq_len(sum(notes == seq_along(notes)))], file)$labels,
    chromosome = place("chrid|chromosome"), position = place("start|physicalposition")
  )
  layout <- table_layout(shape, notes, TRUE, file,
    labels = labels[!is.na(labels) & !duplicated(names(labels))],
    check = function(rows) warn_if_short(rows, axiom_count(above, "snp-count"), file)
  )
  read_table_calls(file, c(axiom_coding(layout$sample, above, file), layout))
}

axiom_count <- function(above, name) {
  lines <- grep(paste0("^\\W*", name, "=\\d"), above, value = TRUE)
  as.numeric(sub("\\D*(\\d+).*", "\\1", lines[1]))
}

# The samples are the columns that are named after CEL files, or else the first run of others. A1
# may be a sample's well.
axiom_annotation <- function(shape, above, file) {
  names <- shape$names
  is_cel <- grepl("\\.CEL|_call_code$", names, ignore.case = TRUE)
  is_named <- has_word(names, axiom_notes) |
    grepl("_(confidence|log_ratio|strength|signal.*)$", names, ignore.case = TRUE)
  if (!any(is_named, is_cel, grepl("^\\W*#[#%]", above))) {
    return(annotation_columns(shape, TRUE, file))
  }
  is_note <- is_named | (is_marker_note(names) & !has_word(names, "a[12]")) | (!is_cel & any(is_cel))
  first <- which(!is_note)[1]
  if (is.na(first) || any(is_cel)) {
    return(which(is_note))
  }
  # Unknown statistics may follow the samples directly.
  columns <- seq_along(names)
  after <- min(
    which(is_note & columns > first), first + axiom_count(above, "samples-per-snp"), Inf,
    na.rm = TRUE
  )
  which(columns < first | columns >= after)
}

# Calls are AB codes, their numbers, or bases. `above` may list the numbers, as in
# #%call-code-5=AA:0:2. Any other coding is left to the reader of tables.
axiom_coding <- function(calls, above, file) {
  listed <- utils::strcapture("^#%call-code-\\d+=(\\w+):(-?\\d+):", above, list(word = "", number = ""))
  listed <- listed[!is.na(listed$word), ]
  words <- c(LETTERS[1:10], outer(LETTERS[1:10], LETTERS[1:10], paste0))
  counts <- c(A = 0, AA = 0, AB = 1, BA = 1, B = 2, BB = 2)[words]
  is_call <- listed$word %in% words
  missing <- c(table_missing, "NoCall_1", "OTV", "OTV_1", "ZeroCN", -1:-4, listed$number[!is_call])
  is_centred <- mean(calls == "-1") > 0.1 && !"2" %in% calls && length(above) == 0
  calls <- setdiff(calls, missing)
  if (!is.null(file$coding) || any(file$ploidy != 2) || isTRUE(is_centred)) {
    return(NULL)
  }
  is_ab <- all(calls %in% words) && (any(grepl("B", calls)) || all(calls %in% c("A", "AA")))
  if (is_ab || all(grepl("^\\d+$", calls))) {
    counts <- c(counts, counts[match(listed$word[is_call], words)], 0:2)
    return(list(
      form = "words", words = c(words, listed$number[is_call], 0:2), alleles = c("A", "B"),
      table = replace(counts, is.na(counts), -2), missing = missing
    ))
  }
  if (any(grepl("[A-Z-]/[A-Z-]", calls))) {
    list(form = "letters", between = "/", missing_letters = "N?", missing = c(missing, "NN"))
  }
}

warn_if_short <- function(rows, stated, file) {
  if (isTRUE(rows$rows_seen < stated)) {
    warn_cubreed("file", c(
      "{.file {file$path}} has {counted(rows$rows_seen, 'probeset')}, and its header says
       {big_number(stated)}, so it may be truncated.",
      i = "If some were removed on purpose, correct the header."
    ))
  }
}
