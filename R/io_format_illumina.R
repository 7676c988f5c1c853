illumina_strands <- c("AB", "Top", "Forward", "Plus", "Design")

read_illumina <- function(file) {
  text <- file$head$text
  at <- c(grep("^\\W*\\[Data\\]", text, ignore.case = TRUE) + 1, grep("Allele1 - ", text))[1]
  if (is.na(at) || at > length(text)) {
    abort_line(file, max(file$head$number), "comes before any [Data] and its header.")
  }
  line <- file$head$number[[at]]
  separator <- genotype_separator(text[at:length(text)])
  header <- line_cells(file, line, separator)
  stated <- stated_counts(text[seq_len(at - 1)])
  if (any(startsWith(header, "Allele1"))) {
    return(read_illumina_long(
      file, header, list(first_line = line + 1, separator = separator), stated
    ))
  }
  if (!is.null(file$strand)) {
    abort_cubreed("argument",
      "{.file {file$path}} is a matrix, so it has no choice of {.arg strand}.",
      call = file$call
    )
  }
  # Among spaces, the empty first cell of the header is lost.
  ids <- if (separator == " ") header else header[-1]
  read_rows(file, list(
    first_line = line + 1, separator = separator, markers_in_rows = TRUE, columns = ids,
    form = "letters", ends_at = "|", missing_letters = "-", missing = c("NA", "NC"),
    check = function(rows) check_stated(c(rows$rows_seen, length(ids)), stated, rows$line, file)
  ))
}

# The numbers of markers and samples that a [Header] gives. One of several files has fewer samples.
stated_counts <- function(header) {
  count <- function(name) {
    as.numeric(sub(
      "\\D*(\\d+).*", "\\1", grep(paste0("^\\W*", name, "\\W+\\d"), header, value = TRUE)
    ))[1]
  }
  is_part <- any(grepl("^File\\W+\\d+ of ([2-9]|\\d\\d)", header))
  c(marker = count("Num SNPs"), sample = if (is_part) NA else count("Num Samples"))
}

check_stated <- function(found, stated, lines, file) {
  for (k in utils::head(which(found < stated), 1)) {
    abort_line(file, max(lines, 1), "ends the calls too soon, so the report may be truncated.", c(
      x = "It has {counted(found[[k]], names(stated)[[k]])}, and its header says
           {big_number(stated[[k]])}.",
      i = "If some were removed on purpose, correct the header."
    ))
  }
}

read_illumina_long <- function(file, header, layout, stated) {
  find <- function(names) match(plain_name(names), plain_name(header))
  strands <- illumina_strands[!is.na(find(paste("Allele1", illumina_strands)))]
  strand <- file$strand %||% c(strands, "AB")[[1]]
  wanted <- c(
    if (is.na(find("Sample ID"))) "Sample Name" else "Sample ID", "SNP Name",
    paste0("Allele", 1:2, " - ", strand)
  )
  lacking <- wanted[is.na(find(wanted))]
  if (length(lacking) > 0) {
    abort_line(file, layout$first_line - 1, "has no column {.field {lacking}}.", c(
      i = if (length(strands) > 0) "For {.arg strand}, it has {.val {strands}}."
    ))
  }
  check <- function(rows) {
    check_stated(rows$rows_seen, c(call = prod(stated)), rows$line, file)
    if (!any(nzchar(rows$first_allele))) {
      abort_cubreed("file", c(
        "{.file {file$path}} has no calls in its {strand} columns.",
        i = "For {.arg strand}, it has {.val {strands}}."
      ), call = file$call)
    }
  }
  read_long(file, c(layout, list(
    cells = length(header), positions = find(wanted) - 1, missing_letters = "-", check = check,
    alleles = if (strand == "AB") c("A", "B")
  )))
}
