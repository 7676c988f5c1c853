dart_signatures <- c(
  "\\*\"?[,;\\t]", "AlleleID\"?[,;\\t]", "MarkerID\\W+AvgCountRef", "MarkerName\\W+AlleleSequence",
  "CloneID\\W(.*\\W)?(AlleleID|AlleleSequence|SNP|RepAvg|Reproducibility)\"?[,;\\t]"
)
dart_corners <- c("AlleleID", "CloneID", "MarkerID", "MarkerName")

# DArT's reports have rows of sample details, padded with stars, above their header.
read_dart <- function(file) {
  separator <- genotype_separator(file$head$text)
  top <- head_cells(file, separator)
  at <- which(vapply(top$cells, `[`, "", 1) %in% dart_corners)[1]
  if (is.na(at)) {
    abort_line(
      file, top$number[[1]], "is not followed by a header of AlleleID, CloneID or MarkerID."
    )
  }
  header <- line_cells(file, top$number[[at]], separator)
  check_not_read_counts(header, top$cells[-seq_len(at)], file)
  starred <- at > 1 && "*" %in% top$cells[[at - 1]]
  last_details <- which(header %in% c("RepAvg", "Reproducibility", "ChromPos"))
  leading <- max(0, if (starred) which(top$cells[[at - 1]] == "*") else last_details)
  if (leading == 0 || leading >= length(header)) {
    abort_line(
      file, top$number[[at]], "has no row of stars above it to show where the samples start."
    )
  }
  details <- header[seq_len(leading)]
  cell <- function(...) unlist(lapply(c(...), grep, details))[1] - 1
  labels <- c(
    id = 0, chromosome = cell("^Chrom(_|$)"), position = cell("^ChromPosSnp", "^ChromPos"),
    snp = cell("^(SNP|Variant)$")
  )
  layout <- list(
    first_line = top$number[[at]] + 1, separator = separator, markers_in_rows = TRUE,
    leading = leading, columns = header[-seq_len(leading)], labels = labels[!is.na(labels)],
    missing = c("-", "NA", "")
  )
  body <- top$cells[-seq_len(at)]
  if (header[[1]] == "MarkerID") {
    if (starred) layout$columns <- clone_names(file, top$number[[at - 1]], layout)
    return(read_dart_doses(file, layout, body))
  }
  if (!is.null(file$ploidy)) {
    abort_cubreed(
      "argument", "Of DArT's reports, only doses take a {.arg ploidy}.", call = file$call
    )
  }
  read_rows(file, c(layout, dart_coding(cell_matrix(body, length(header)), layout, file)))
}

# DArTag's counts have a row for each allele, and at least its last columns are samples.
check_not_read_counts <- function(header, body, file) {
  numbers <- as_decimal(unlist(lapply(body, utils::tail, 1 + (length(header) > 30) * 9)))
  if (header[[1]] != "MarkerID" && isTRUE(mean(numbers > 2, na.rm = TRUE) > 0.25)) {
    abort_cubreed("file", c(
      "{.file {file$path}} has DArT's read counts of each allele, which are not calls.",
      i = "Read the dose report or the SNP report of the same order, or ask DArT for one."
    ), call = file$call)
  }
}

clone_names <- function(file, line, layout) {
  names <- line_cells(file, line, layout$separator)[-seq_len(layout$leading)]
  if (length(names) != length(layout$columns)) {
    abort_line(
      file, line, "names {length(names)} of the {counted(length(layout$columns), 'sample')}."
    )
  }
  names
}

read_dart_doses <- function(file, layout, body) {
  doses <- suppressWarnings(as.numeric(unlist(lapply(body, `[`, -seq_len(layout$leading)))))
  layout$ploidy <- file$ploidy %||% min(32, 2 * ceiling(max(2, doses, na.rm = TRUE) / 2))
  if (is.null(file$ploidy)) {
    inform_cubreed("file", "The doses of {.file {file$path}} are taken to have {.arg ploidy}
                            {layout$ploidy}, from the highest in its first lines.")
  }
  layout$bad_call <- function(call) "Check {.arg ploidy}, or give a code for missing as {.arg na}."
  genotypes <- read_rows(file, layout)
  # A user's map names ALT as its allele, and these count REF.
  map <- genotypes$map
  genotypes$map$allele <- ifelse(has_alleles(map), map$other_allele, "REF")
  genotypes$map$other_allele <- ifelse(has_alleles(map), map$allele, "ALT")
  genotypes
}

dart_kinds <- c(
  two = "SNPs in two rows each", one = "SNPs in one row each, where 2 is the heterozygote",
  silico = "SilicoDArT's presence and absence"
)

# `first` are the cells of the first rows. A SNP's change, such as 19:C>T, is in its column SNP and
# at the end of its AlleleID.
dart_coding <- function(first, layout, file) {
  snp <- if ("snp" %in% names(layout$labels)) first[, layout$labels[["snp"]] + 1]
  kind <- dart_kind(first[, 1], snp, first[, -seq_len(layout$leading)])
  inform_cubreed("file", "{.file {file$path}} is read as {dart_kinds[[kind]]}.")
  describe <- function(labels) {
    change <- labels$snp %||% labels$id
    base <- function(k) ifelse(grepl(":.>.$", change), sub(".*:(.)>(.)$", k, change), NA)
    c(labels, list(allele = base("\\2"), other_allele = base("\\1")))
  }
  check <- function(rows) {
    labels <- rlang::set_names(rows$labels, names(layout$labels))
    for (odd in utils::head(which(is_reference_row(labels$id, labels$snp)), 1)) {
      abort_line(file, rows$line[[odd]], "should be a marker's second row, but names no SNP.")
    }
  }
  switch(kind,
    silico = list(ploidy = 1, table = 0:1),
    one = list(describe = describe, table = c(0, 2, 1)),
    two = list(describe = describe, form = "presence", table = 0:1, check = check)
  )
}

is_reference_row <- function(id, snp) {
  grepl("--", id, fixed = TRUE) | !nzchar(snp %||% "any")
}

dart_kind <- function(id, snp, calls) {
  has_twos <- "2" %in% calls
  is_snp <- any(!is.null(snp), has_twos, grepl(":.>.$", id))
  reference <- is_reference_row(id, snp)
  second <- 2 * seq_len(length(id) %/% 2)
  twins <- length(second) > 0 && all(id[second] == id[second - 1], snp[second] == snp[second - 1])
  if (!has_twos && (twins || length(unique(reference)) == 2)) {
    return("two")
  }
  if (is_snp) "one" else "silico"
}
