read_vcf <- function(file) {
  at <- grep("^#CHROM", file$head$text)[1]
  line <- file$head$number[[if (is.na(at)) 1 else at]]
  header <- line_cells(file, line, "\t")
  if (is_transposed_vcf(file$head$text)) {
    abort_line(file, line, "starts a transposed VCF, with a column for each marker.", c(
      i = "Export the VCF in its usual form, with a line for each marker, or transpose it back."
    ))
  }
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
  ploidy <- file$ploidy %||% usual_ploidy(unlist(lapply(top[has_calls], `[`, -(1:9))))
  if (isTRUE(file$phase)) check_vcf_phase(field, ploidy, unlist(formats), file)
  genotypes <- read_rows(file, list(
    first_line = line + 1, separator = "\t", markers_in_rows = TRUE, leading = 9, form = field,
    columns = header[-(1:9)], name_cells = 2, missing = ".", ploidy = ploidy,
    keeps_phase = isTRUE(file$phase), slack = 0.01 * ploidy,
    labels = c(chromosome = 0, position = 1, other_allele = 3, allele = 4),
    bad_call = function(call) {
      if (field == "GT") "A call is 0, 1 or a dot for each chromosome." else "Check {.arg ploidy}."
    }
  ))
  colnames(genotypes) <- name_split_sites(genotypes$map, file$path)$marker
  report_unphased(genotypes, file)
}

is_transposed_vcf <- function(lines) {
  identical(sub("^\"?(#?\\w*).*", "\\1", lines[1:3]), c("#CHROM", "POS", "ID"))
}

# A site with several alternative alleles may have a row for each, all with one name. Markers are
# matched by name, so each gets its alleles added.
name_split_sites <- function(map, path) {
  if (!anyDuplicated(map$marker)) {
    return(map)
  }
  site <- paste(map$marker, map$chromosome, map$position)
  alleles <- lapply(map[c("other_allele", "allele")], function(x) replace(x, is.na(x), "."))
  full <- paste(map$marker, alleles$other_allele, alleles$allele, sep = ":")
  is_distinct <- !duplicated(paste(site, full))
  is_split <- site %in% site[is_distinct][duplicated(site[is_distinct])]
  if (any(is_split)) {
    map$marker[is_split] <- full[is_split]
    inform_cubreed("markers", "In {.file {path}}, {counted(sum(is_split), 'marker')} that share a
      name and a place have their alleles added to it, as in {.val {full[is_split][[1]]}}.")
  }
  map
}

check_phase <- function(phase, field, call = caller_env()) {
  check_flag(phase, call = call)
  if (phase && identical(field, "DS")) {
    abort_cubreed("argument", "{.arg phase} is kept for calls, and {.arg field} asks for dosages.",
      call = call
    )
  }
}

check_vcf_phase <- function(field, ploidy, fields, file) {
  if (field != "GT" || ploidy != 2) {
    abort_cubreed("argument", c(
      "{.arg phase} is kept for the calls of diploids, and {.file {file$path}} has
       {if (field == 'GT') paste('ploidy', ploidy) else 'dosages alone'}.",
      i = "Leave it out."
    ), call = file$call)
  }
  if ("PS" %in% fields) {
    warn_cubreed("file", c(
      "{.file {file$path}} has phase sets (PS), which are not kept.",
      i = "Its haplotypes hold only within each set. Phase whole chromosomes first."
    ))
  }
}

report_unphased <- function(genotypes, file) {
  if (is.null(genotypes$phase)) {
    return(genotypes)
  }
  missing_calls <- function(x) sum(as.numeric(cpp_count_missing_calls(x, file$threads)))
  unphased <- missing_calls(first_haplotypes(genotypes)) - missing_calls(genotypes)
  if (unphased > 0) {
    warn_cubreed("file", "{.file {file$path}} has {counted(unphased, 'heterozygous call')} with no
                          phase, whose haplotypes are missing.")
  }
  genotypes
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
