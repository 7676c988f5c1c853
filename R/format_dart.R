# DArT's reports have rows of sample details, padded with stars, above their header.
read_dart <- function(file) {
  separator <- genotype_separator(file$head$text)
  top <- head_cells(file, separator)
  at <- which(vapply(top$cells, `[`, "", 1) %in% c("AlleleID", "CloneID", "MarkerID"))[1]
  if (is.na(at)) {
    abort_line(
      file, top$number[[1]], "is not followed by a header of AlleleID, CloneID or MarkerID."
    )
  }
  header <- line_cells(file, top$number[[at]], separator)
  starred <- at > 1 && "*" %in% top$cells[[at - 1]]
  last_details <- which(header %in% c("RepAvg", "Reproducibility", "ChromPos"))
  leading <- max(0, if (starred) which(top$cells[[at - 1]] == "*") else last_details)
  if (leading == 0 || leading >= length(header)) {
    abort_line(
      file, top$number[[at]], "has no row of stars above it to show where the samples start."
    )
  }
  details <- header[seq_len(leading)]
  cell <- function(pattern) grep(pattern, details)[1] - 1
  labels <- c(chromosome = cell("^Chrom(_|$)"), position = cell("^ChromPos"), snp = cell("^SNP$"))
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
  read_rows(file, c(layout, dart_coding(labels[["snp"]] + 1, body, file)))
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
  genotypes$map$allele <- ifelse(is_known(map), map$other_allele, "REF")
  genotypes$map$other_allele <- ifelse(is_known(map), map$allele, "ALT")
  genotypes
}

# `snp` is the column that has a change such as 19:C>T. In two rows, the first has none.
dart_coding <- function(snp, body, file) {
  if (is.na(snp)) {
    return(list(ploidy = 1, table = 0:1))
  }
  describe <- function(labels) {
    base <- function(k) ifelse(grepl(":.>.$", labels$snp), sub(".*:(.)>(.)$", k, labels$snp), NA)
    c(labels, list(allele = base("\\2"), other_allele = base("\\1")))
  }
  if (length(body) == 0 || nzchar(body[[1]][snp])) {
    return(list(describe = describe, table = c(0, 2, 1)))
  }
  check <- function(rows) {
    for (odd in utils::head(which(!nzchar(rows$labels[[length(rows$labels)]])), 1)) {
      abort_line(file, rows$line[[odd]], "should be a marker's second row, but names no SNP.")
    }
  }
  list(describe = describe, form = "presence", table = 0:1, check = check)
}
