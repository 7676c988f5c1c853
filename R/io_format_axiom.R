# Exports of Axiom Analysis Suite, and the calls of Analysis Power Tools. Each has a row for each
# probeset, and may have annotation and cluster statistics on either side of the samples.

# Patterns for plain_name().
axiom_notes <- paste0(
  "affysnpid|dbsnp.*|extendedrsid|custid|chrid|chromosome(start|stop)|start|stop|strand.+|",
  "positionend|flank|probecount|allele[a-h]|(ref|alt)allele|orderedalleles|",
  "cytoband|associatedgene|chrx.*|genome|annotationnotes|cr|fld|homfld|hetso|homro|nminorallele|",
  "nclus|n[abn][abc]|hemizygous|specialsnpchr|(gender|sex)metrics|(original)?conversiontype|",
  "callmodified|best(probeset|andrecommended)|homhet|minorallelefrequency|hw.*|[ab]{2}(mean|var).*"
)

is_axiom <- function(file) {
  begins(file, "#%", 1) || begins(file, "probe.?set.?id[\" ]*[\\t,;]", 100)
}

read_axiom <- function(file) {
  file <- from_header(file, "^[\\s\"]*probe.?set.?id\\b", "{.field probeset_id}")
  connection <- gzfile(file$source)
  on.exit(close(connection))
  above <- iconv(readLines(connection, file$head$number[[1]] - 1, warn = FALSE), "", "ASCII", "")
  shape <- table_shape(file)
  # Any table of Axiom's markers may borrow the name probeset_id.
  is_export <- any(
    grepl("^\\W*#[#%]", above), is_axiom_note(shape$names), is_cel_name(shape$names),
    shape$body == "NoCall", all(c("-1", "2") %in% shape$body)
  )
  if (!is_export) {
    return(read_table(utils::modifyList(file, list(markers_in = file$markers_in %||% "rows"))))
  }
  check_markers_in(TRUE, file)
  notes <- file$annotation %||% axiom_annotation(shape$names, above)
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

is_axiom_note <- function(names) {
  has_word(names, axiom_notes) | grepl("_(confidence|log_ratio|strength|signal.*)$", names)
}

is_cel_name <- function(names) {
  grepl("\\.CEL|_call_code$", names, ignore.case = TRUE)
}

axiom_count <- function(above, name) {
  lines <- grep(paste0("^\\W*", name, "=\\d"), above, value = TRUE)
  as.numeric(sub("\\D*(\\d+).*", "\\1", lines[1]))
}

# The samples are the columns that are named after CEL files, or else the first run of others. A1
# may be a sample's well.
axiom_annotation <- function(names, above) {
  is_cel <- is_cel_name(names)
  is_note <- is_axiom_note(names) | (is_marker_note(names) & !has_word(names, "a[12]")) |
    (!is_cel & any(is_cel))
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

# Calls are AB codes, their numbers, or bases. Any other coding is left to the reader of tables.
axiom_coding <- function(calls, above, file) {
  words <- c(LETTERS[1:10], outer(LETTERS[1:10], LETTERS[1:10], paste0))
  numbers <- axiom_call_numbers(above)
  is_call <- names(numbers) %in% words
  missing <- c(table_missing, "NoCall_1", "OTV", "OTV_1", "ZeroCN", -1:-4, numbers[!is_call])
  is_centred <- isTRUE(mean(calls == "-1") > 0.1) & !"2" %in% calls & length(above) == 0
  if (any(!is.null(file$coding), file$ploidy != 2, is_centred)) {
    return(NULL)
  }
  calls <- setdiff(calls, missing)
  is_numbers <- all(grepl("^\\d+$", calls))
  if (is_numbers || all(calls %in% words, any(grepl("B", calls), all(calls == "AA")))) {
    counts <- c(A = 0, AA = 0, AB = 1, BA = 1, B = 2, BB = 2)[c(words, names(numbers)[is_call])]
    return(list(
      form = "words", words = c(words, numbers[is_call]), missing = missing,
      table = replace(counts, is.na(counts), -2),
      alleles = if (!is_numbers || !any(has_alleles(file$map))) c("A", "B")
    ))
  }
  if (any(grepl("[A-Z-]/[A-Z-]", calls))) {
    list(form = "letters", between = "/", missing_letters = "N?", missing = c(missing, "NN"))
  }
}

# The number of each AB code. The header lists more of them where copy numbers are called.
axiom_call_numbers <- function(above) {
  pattern <- "^\\W*#%call-code-\\d+=(\\w+):(-?\\d+):.*"
  lines <- grep(pattern, above, value = TRUE)
  listed <- rlang::set_names(sub(pattern, "\\2", lines), sub(pattern, "\\1", lines))
  c(listed, AA = 0, AB = 1, BB = 2)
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
