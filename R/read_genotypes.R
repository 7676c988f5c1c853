#' Read genotypes from PLINK files
#'
#' Reads a binary PLINK file set (.bed, .bim and .fam) into [packed genotypes][genotypes], which
#' take as much memory as the .bed does on disk.
#'
#' Each marker counts its first allele, the one in column 5 of the .bim. PLINK may choose a
#' different first allele for each file; [predict()][predict.cubreed_fit] allows for that. An allele
#' written `0` or `.` is unknown. Parents, sex and phenotypes in the .fam are not read.
#'
#' Four individuals share each byte of a .bed, so a .fam that is a few lines short or long can
#' still fit its size. The spare bits of each marker usually show this, and it is an error.
#'
#' @param path The path of the .bed file, with or without its extension.
#' @param family_sep If given, each ID is the family ID, this text and the individual ID. By default
#'   it is the individual ID alone, which must then be unique.
#' @param trust_fam Whether to accept the .fam although the spare bits of the .bed speak against it.
#' @param encoding The encoding of the .bim and the .fam, as named by [iconvlist()].
#' @inheritParams fit_bayes
#' @returns [Packed genotypes][genotypes], in the order of the files.
#' @export
#' @examples
#' read_genotypes(system.file("extdata", "herd.bed", package = "cubreed"))
read_genotypes <- function(path, ..., family_sep = NULL, trust_fam = FALSE, encoding = "UTF-8") {
  check_no_dots(...)
  check_string(path)
  if (!is.null(family_sep)) check_string(family_sep)
  check_flag(trust_fam)
  paths <- plink_paths(path)
  check_bed_header(paths$bed)
  ids <- read_fam(paths$fam, family_sep, encoding)
  map <- read_bim(paths$bim, encoding)
  check_bed_size(paths, length(ids), nrow(map))
  check_host_memory(file.size(paths$bed), "Make a smaller file with PLINK first.")
  bed <- with_engine_errors(cpp_read_bed(enc2native(paths$bed), length(ids), nrow(map)))
  if (!trust_fam) check_bed_edge(bed, paths, length(ids), nrow(map))
  new_genotypes(bed$codes, ids, map)
}

plink_paths <- function(path, call = caller_env()) {
  parts <- c(bed = "bed", bim = "bim", fam = "fam")
  is_part <- grepl("\\.(bed|bim|fam)$", path, ignore.case = TRUE)
  if (!is_part && utils::file_test("-f", path) && !file.exists(paste0(path, ".bed"))) {
    abort_cubreed("file", c(
      "{.file {path}} is not a PLINK .bed file.",
      i = "Convert it with {.code plink2 --make-bed}, or read it into a matrix of allele counts and
           use {.fn as_genotypes}."
    ), call = call)
  }
  prefix <- if (is_part) substr(path, 1, nchar(path) - 4) else path
  if (grepl("\\.(BED|BIM|FAM)$", path)) parts[] <- toupper(parts)
  lapply(parts, function(extension) {
    part <- path.expand(paste0(prefix, ".", extension))
    check_file(part, call = call)
    part
  })
}

check_bed_header <- function(path, call = caller_env()) {
  header <- as.integer(readBin(path, "raw", 3))
  if (identical(header, c(0x6cL, 0x1bL, 1L))) {
    return(invisible())
  }
  problem <- if (length(header) < 3) {
    c("{.file {path}} is empty or truncated.", i = "Copy or make it again.")
  } else if (identical(header, c(0x6cL, 0x1bL, 0L))) {
    c(
      "{.file {path}} is in PLINK's old individual-major layout.",
      i = "Write it again with {.code plink2 --make-bed}."
    )
  } else {
    c(
      "{.file {path}} does not start as a PLINK .bed file does.",
      i = "It may be compressed, damaged, or a text file of intervals, which is also called BED."
    )
  }
  abort_cubreed("file", problem, call = call)
}

read_fam <- function(path, family_sep, encoding, call = caller_env()) {
  fam <- read_plink_table(path, encoding, 6, call)
  if (toupper(fam$cells[1, 2]) == "IID" || toupper(fam$cells[1, 5]) %in% c("SEX", "V5")) {
    abort_line(fam, fam$line[[1]], "is a header, and a .fam has none.", c(i = "Remove the line."))
  }
  family_ids(fam$cells[, 1], fam$cells[, 2], family_sep, path, call)
}

read_bim <- function(path, encoding, call = caller_env()) {
  bim <- read_plink_table(path, encoding, 6, call)
  cells <- bim$cells
  position <- suppressWarnings(as.numeric(cells[, 4]))
  odd <- which((!is.finite(position) & cells[, 4] != "NA") | position != round(position))[1]
  if (!is.na(odd)) {
    abort_line(bim, bim$line[[odd]], "has {.val {cells[odd, 4]}} as its position.", c(
      i = "A .bim has no header. Its columns are chromosome, marker, centimorgans, position in
           whole base pairs, and the two alleles."
    ))
  }
  known <- function(allele) replace(allele, allele %in% c("0", ".", "NA"), NA)
  new_map(cells[, 2], cells[, 1], position, known(cells[, 5]), known(cells[, 6]))
}

check_bed_size <- function(paths, individuals, markers, call = caller_env()) {
  found <- file.size(paths$bed) - 3
  expected <- packed_bytes(individuals, markers)
  if (found == expected) {
    return(invisible())
  }
  fits <- function(count) found > 0 && found %% count == 0
  abort_cubreed("file", c(
    "{.file {paths$bed}} {if (found < expected) 'is truncated, or '}does not match its .bim and
     .fam.",
    x = "It has {big_number(found + 3)} bytes, but {counted(individuals, 'individual')} and
         {counted(markers, 'marker')} take {big_number(expected + 3)}.",
    i = if (fits(expected / markers)) {
      "Its size fits the .fam with {counted(found / expected * markers, 'marker')}: check the .bim."
    },
    i = if (fits(markers)) {
      "Its size fits the .bim with {big_number(4 * found / markers - 3)} to
       {big_number(4 * found / markers)} individuals: check the .fam."
    },
    i = "Copy all three files again, or write them together with {.code plink2 --make-bed}."
  ), call = call)
}

check_bed_edge <- function(bed, paths, individuals, markers, call = caller_env()) {
  # Over a handful of markers, a real individual may well be homozygous for every first allele.
  if (!bed$calls_in_padding && !(bed$last_is_padding && markers >= 20)) {
    return(invisible())
  }
  abort_cubreed("file", c(
    "{.file {paths$fam}} does not match its .bed.",
    x = if (bed$calls_in_padding) {
      "It lists {counted(individuals, 'individual')}, but the .bed has calls for more."
    } else {
      "The last of its {counted(individuals, 'individual')} is homozygous for the first allele at
       every marker, which is how unused space in a .bed reads."
    },
    i = "A lost or added line gives genotypes to the wrong IDs. Use the .fam that was written with
         the .bed, or {.code trust_fam = TRUE} if this is it."
  ), call = call)
}
