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
  body <- cell_matrix(top$cells, length(header))
  body <- body[!body[, 1] %in% summary_words, -(1:11), drop = FALSE]
  layout <- list(
    first_line = line + 1, separator = separator, markers_in_rows = TRUE, leading = 11,
    columns = header[-(1:11)], labels = c(alleles = 1, chromosome = 2, position = 3),
    sample = setdiff_all(c(body), c(missing_codes(file), "N", "NN")),
    summaries = setdiff(summary_words, file$markers),
    is_aside = function(cells) is_summary_row(cells[11 + seq_len(ncol(body))], body, file)
  )
  if (length(c(layout$sample, file$coding)) > 0 && are_counts(layout$sample, file)) {
    inform_cubreed("file", c(
      "{.file {file$path}} has numbers for calls, and does not say which allele they count.",
      i = "To name it, give {.arg map}."
    ))
    return(read_table_numbers(file, c(layout, list(missing = c(table_missing, "N", "NN")))))
  }
  read_rows(file, c(layout, letter_coding(layout$sample, file, line + 1), list(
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
    first_line = line + 1, separator = separator, offset = 1, slope = 0.1, missing = table_missing,
    columns = new_map(line_cells(file, line, separator)[-1]),
    bad_call = function(call) {
      "GenSel's calls run from -10 to 10. Give any code for missing as {.arg na}."
    }
  ))
}

# TASSEL's numbers are the chance that an allele drawn at random is the major one.
read_tassel <- function(file) {
  check_markers_in(FALSE, file)
  file <- from_header(file, "^[\\s\"]*<Marker>", "{.field <Marker>}")
  # Its cells may be separated by any mix of spaces and tabs.
  if (!grepl("[,;]", file$head$text[[1]]) && !begins(file, "<Marker>\"?\t", 1)) file$sep <- " "
  file$na <- c(file$na, -999)
  shape <- table_shape(file)
  layout <- table_layout(shape, with_last_notes(1, shape, file), FALSE, file)
  values <- as_decimal(layout$sample)
  if (are_numbers(layout$sample) && all(values >= 0 & values <= 1, na.rm = TRUE)) {
    file$coding <- file$coding %||% "0/1"
  }
  read_table_calls(file, layout)
}

# A homozygote is one allele, and a heterozygote two around a slash. Flapjack can also be told that
# its file is transposed.
read_flapjack <- function(file) {
  if (begins(file, flapjack_header)) file <- from_header(file, flapjack_header, "fjFile")
  file <- from_header(file, "^[ \"]*+[^#]", "the markers' names")
  shape <- table_shape(utils::modifyList(file, list(skip = NULL)))
  is_mapped <- function(names) any(names %in% file$map$marker)
  in_rows <- any(file$markers_in == "rows", is_mapped(shape$body[, 1]) > is_mapped(shape$names))
  layout <- table_layout(shape, with_last_notes(1, shape, file), in_rows, file)
  calls <- layout$sample
  has_slash <- grepl("/", calls, fixed = TRUE)
  is_spelt <- any(has_slash) && !all(grepl("^[01.]/[01.]$", calls)) && all(file$ploidy == 2)
  if (is_spelt && is.null(file$coding) && all(count_matches(calls, "/") < 2)) {
    layout <- c(list(
      form = "letters", between = "/", missing_letters = "-N?", missing = c(table_missing, "NN"),
      has_long_homozygotes = !any(grepl("^([ACGT])\\1$", calls))
    ), layout)
  }
  read_table_calls(file, layout)
}

flapjack_header <- "#\\s*fjFile\\s*=\\s*GENOTYPE"

# QMSim's header says how its calls are written: as two alleles, or as one digit.
read_qmsim <- function(file) {
  check_markers_in(FALSE, file)
  file <- from_header(file, paste0("^[\\s\"]*", qmsim_header), "{.field Genotypes}")
  header <- file$head$text[[1]]
  leading <- length(strsplit(sub("(?i)\\W*genotypes.*", "", trim_blanks(header)), "\\W+")[[1]])
  separator <- genotype_separator(file$head$text[-1] %0% "")
  first <- head_cells(file, sub("\t", " ", separator), min(2, length(file$head$text)))
  layout <- list(
    first_line = file$head$number[[1]] + 1, separator = sub("\t", " ", separator),
    leading = leading, alleles = c("1", "2")
  )
  if (grepl("a1,\\s*a1", header)) {
    count <- nchar(utils::tail(first$cells[[1]], 1))
    coding <- list(form = "digits", table = c(0, NA, 2, 1, 1), missing = "5")
  } else {
    count <- max(0, first$width - leading) %/% 2
    coding <- list(form = "allele cells", missing_letters = "0")
  }
  read_rows(file, c(layout, coding, list(columns = unnamed_markers(count, file))))
}

qmsim_header <- "ID\\W+(\\w+\\W+)?Genotypes\\W*\\((paternal|0 *= *a1)"
