read_vcf <- function(file) {
  at <- grep("^#CHROM", file$head$text)[1]
  line <- file$head$number[[if (is.na(at)) 1 else at]]
  header <- line_cells(file, line, "\t")
  if (is.na(at) || !identical(header[9], "FORMAT") || length(header) == 9) {
    abort_line(file, line, "is not the header of a VCF with samples.", c(
      i = "That has nine columns from #CHROM to FORMAT and then the samples, separated by tabs."
    ))
  }
  check_bgzf_end(file)
  top <- head_cells(file, "\t", file$head$number > line)$cells
  formats <- strsplit(vapply(top, `[`, "", 9), ":", fixed = TRUE)
  field <- file$field %||% c(intersect(c("GT", "DS"), unlist(formats)), "GT")[[1]]
  has_calls <- vapply(formats, function(format) identical(format[1], "GT"), TRUE)
  read_rows(file, list(
    first_line = line + 1, separator = "\t", markers_in_rows = TRUE, leading = 9, form = field,
    columns = header[-(1:9)], name_cells = 2, missing = ".",
    ploidy = file$ploidy %||% usual_ploidy(unlist(lapply(top[has_calls], `[`, -(1:9)))),
    labels = c(chromosome = 0, position = 1, other_allele = 3, allele = 4),
    bad_call = function(call) {
      if (field == "GT") "A call is 0, 1 or a dot for each chromosome." else "Check {.arg ploidy}."
    }
  ))
}

# The commonest among these samples' calls. Haploid ones may be of sex chromosomes, or be missing.
usual_ploidy <- function(samples) {
  calls <- sub("^[/|]", "", sub(":.*", "", samples))
  sizes <- pmin(nchar(gsub("[^/|]", "", grep("[0-9]", calls, value = TRUE))) + 1, 32)
  if (length(sizes) == 0) 2 else if (all(sizes == 1)) 1 else which.max(tabulate(sizes[sizes > 1]))
}

# A file from bgzip is whole blocks of gzip, so only its empty last block shows that it is complete.
check_bgzf_end <- function(file) {
  connection <- file(file$path, "rb", raw = TRUE)
  on.exit(close(connection))
  start <- readBin(connection, "raw", 14)
  if (!identical(start[c(1, 2, 13, 14)], as.raw(c(0x1f, 0x8b, 0x42, 0x43)))) {
    return(invisible())
  }
  seek(connection, max(0, file.size(file$path) - 4))
  if (any(readBin(connection, "raw", 4) != 0)) {
    abort_cubreed("file", c(
      "{.file {file$path}} is truncated: it lacks the block that bgzip ends a file with.",
      i = "Copy or make it again."
    ), call = file$call)
  }
}
