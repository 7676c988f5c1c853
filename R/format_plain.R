# The formats that are one plain layout each.

read_hapmap <- function(file) {
  separator <- genotype_separator(file$head$text)
  at <- c(grep("alleles\\W+chrom", file$head$text, ignore.case = TRUE), 1)[[1]]
  line <- file$head$number[[at]]
  header <- line_cells(file, line, separator)
  is_whole <- any(plain_name(header[c(6, 11)]) == c("assembly", "qccode"), na.rm = TRUE)
  if (!identical(plain_name(header[2:4]), c("alleles", "chrom", "pos")) || !is_whole) {
    abort_line(file, line, "is not a HapMap header, which has 11 columns from rs# to QCcode.", c(
      i = "If it has fewer, give {.code format = \"table\"}."
    ))
  }
  top <- head_cells(file, separator, file$head$number > line)
  calls <- unlist(lapply(top$cells, `[`, -(1:11)))
  calls <- setdiff_all(calls, c(missing_codes(file), "N", "NN"))
  layout <- list(
    first_line = line + 1, separator = separator, markers_in_rows = TRUE, leading = 11,
    columns = header[-(1:11)], labels = c(alleles = 1, chromosome = 2, position = 3),
    summaries = summary_names(file)
  )
  if (length(c(calls, file$coding)) > 0 && are_counts(calls, file)) {
    inform_cubreed("file", c(
      "{.file {file$path}} has numbers for calls, and does not say which allele they count.",
      i = "To name it, give {.arg map}."
    ))
    layout$missing <- c(table_missing, "N", "NN")
    return(read_table_numbers(file, layout, as_decimal(calls)))
  }
  read_rows(file, c(layout, letter_coding(bare_calls(calls), file, line + 1), list(
    missing = setdiff(table_missing, c("-", "--")), alleles_cell = 1, describe = hapmap_alleles
  )))
}

hapmap_alleles <- function(labels) {
  is_pair <- grepl("^[^Nn]/[^Nn]$", labels$alleles)
  letter <- function(k) ifelse(is_pair, substr(labels$alleles, k, k), NA)
  c(labels, list(allele = letter(3), other_allele = letter(1)))
}

setdiff_all <- function(x, values) {
  x[!x %in% values]
}

read_blupf90 <- function(file) {
  first <- head_cells(file, " ", 1)
  digits <- first$cells[[1]][2]
  if (first$width != 2) {
    abort_line(file, first$number, "does not have an ID and one unbroken string of calls.")
  }
  # Dosages have a fixed width, and one point each.
  points <- count_matches(digits, ".")
  read_rows(file, list(
    first_line = first$number, separator = " ", form = "digits", missing = "5",
    columns = unnamed_markers(if (points > 0) points else nchar(digits), file)
  ))
}

read_alphagenes <- function(file) {
  first <- head_cells(file, " ", 1)
  read_rows(file, list(
    first_line = first$number, separator = " ", missing = "9",
    columns = unnamed_markers(first$width - 1, file),
    ragged = "It is read as AlphaGenes, which has no header. If it is not, give {.arg format}."
  ))
}

read_gensel <- function(file) {
  line <- file$head$number[[1]]
  # Its header has no decimal commas.
  separator <- sub("\t", " ", genotype_separator(file$head$text[[1]]))
  read_rows(file, list(
    first_line = line + 1, separator = separator, offset = 1, slope = 0.1,
    columns = new_map(line_cells(file, line, separator)[-1]),
    bad_call = function(call) {
      "GenSel's calls run from -10 to 10. Give any code for missing as {.arg na}."
    }
  ))
}
