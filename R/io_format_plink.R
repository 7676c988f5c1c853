# PLINK's .bed, .bim and .fam. `file` is as read_genotypes() makes it.

read_bed <- function(file) {
  call <- file$call
  paths <- plink_paths(file$path, call)
  check_bed_header(paths$bed, call)
  fam <- read_fam(paths$fam, file$family_sep, file$encoding, call)
  map <- with_user_map(read_bim(paths$bim, file$encoding, call), file)
  check_bed_size(paths, nrow(fam), nrow(map), call)
  choice <- choose_plink_cells(fam, map, paths$fam, file, drops_multiallelic = FALSE)
  check_plink_memory(choice, 1, call)
  bed <- with_engine_errors(call = call, cpp_read_bed(
    enc2native(paths$bed), nrow(fam), choice$rows - 1L, choice$columns - 1L, file$progress
  ))
  if (!isTRUE(file$trust_fam)) check_bed_edge(bed, paths, nrow(fam), length(choice$columns), call)
  genotypes <- new_genotypes(
    bed$codes, choice$ids, map_rows_of(map, choice$columns),
    pedigree = pedigree_rows(fam, choice$rows)
  )
  with_dropped(genotypes, choice$dropped)
}

# The `rows` and `columns` to read from a binary file, the rows' `ids`, and what is `dropped`.
choose_plink_cells <- function(pedigree, map, ids_path, file, drops_multiallelic = TRUE) {
  rows <- which(wanted_individuals(pedigree$id, file))
  wanted <- wanted_markers(map, file)
  reason <- excluded_markers(map)
  if (drops_multiallelic) reason[grep(",", map$allele, fixed = TRUE)] <- "more than two alleles"
  gone <- wanted & !is.na(reason)
  check_some_usable(reason[wanted], file)
  list(
    rows = rows, columns = which(wanted & !gone),
    ids = as_unique_ids(pedigree$id[rows], basename(ids_path), family_remedy, file$call),
    dropped = dropped_table(reason[gone], map$marker[gone])
  )
}

# Why each marker is left out, or NA.
excluded_markers <- function(map) {
  replace(rep(NA_character_, nrow(map)), which(map$position < 0), "excluded by a negative position")
}

check_some_usable <- function(reason, file) {
  if (!anyNA(reason)) abort_no_usable(reason, file)
}

abort_no_usable <- function(reason, file) {
  abort_cubreed("file", "No marker of {.file {file$path}} can be used: {format_reasons(reason)}.",
    call = file$call
  )
}

# `times` is the result's size over that of hard calls.
check_plink_memory <- function(choice, times, call) {
  remedy <- "Read fewer {.arg individuals}, {.arg markers} or {.arg chromosomes}."
  check_host_memory(times * packed_bytes(length(choice$rows), length(choice$columns)), remedy, call)
}

names_bed <- function(path) {
  grepl("\\.(bed|bim|fam)$", path, ignore.case = TRUE) ||
    (!utils::file_test("-f", path) && file.exists(paste0(path, ".bed")))
}

plink_paths <- function(path, call) {
  parts <- c(bed = "bed", bim = "bim", fam = "fam")
  prefix <- sub("\\.(bed|bim|fam)$", "", path, ignore.case = TRUE)
  if (grepl("\\.(BED|BIM|FAM)$", path)) parts[] <- toupper(parts)
  lapply(parts, function(extension) {
    part <- path.expand(paste0(prefix, ".", extension))
    check_file(part, call = call)
    part
  })
}

known_allele <- function(allele) {
  replace(allele, allele %in% c("0", ".", "NA", ""), NA)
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

read_fam <- function(path, family_sep, encoding, call, widths = 6) {
  fam <- read_plink_table(path, encoding, widths, call)
  columns <- rlang::set_names(fam$columns[1:5], plink_columns)
  if (toupper(columns$IID[[1]]) == "IID" || toupper(columns$SEX[[1]]) %in% c("SEX", "V5")) {
    abort_line(fam, fam$line[[1]], "is a header, and a .fam has none.", c(i = "Remove the line."))
  }
  plink_pedigree(columns, family_sep)
}

# A .map has the first four columns of a .bim. Either may lack the centimorgans.
read_bim <- function(path, encoding, call, widths = 6) {
  bim <- read_plink_table(path, encoding, widths, call)
  columns <- bim$columns
  if (length(columns) %% 2 == 1) columns <- append(columns, list(NULL), 2)
  position <- plink_positions(columns[[4]], bim)
  allele <- function(k) if (length(columns) == 6) known_allele(columns[[k]]) else NA
  cm <- plink_centimorgans(columns[[3]], bim)
  new_map(columns[[2]], columns[[1]], position, allele(5), allele(6), cm)
}

plink_positions <- function(text, table) {
  position <- suppressWarnings(as.numeric(text))
  odd <- which((!is.finite(position) & text != "NA") | position != round(position))
  for (row in utils::head(odd, 1)) {
    abort_line(table, table$line[[row]], "has {.val {text[[row]]}} as its position.", c(
      i = "Positions are in whole base pairs.",
      i = if (is.null(table$header_line)) {
        "A .bim or .map has no header. Its columns are chromosome, marker, centimorgans, position
         and, in a .bim, the two alleles."
      }
    ))
  }
  position
}

# A file with no genetic map has zeros throughout.
plink_centimorgans <- function(text, table) {
  if (all(text == "0")) {
    return(NA)
  }
  cm <- as_decimal(text)
  for (odd in utils::head(which(!is.finite(cm) & !text %in% c("NA", ".")), 1)) {
    abort_line(table, table$line[[odd]], "has {.val {text[[odd]]}} as its centimorgans.", c(
      i = "Write 0 where they are not known."
    ))
  }
  if (any(cm != 0, na.rm = TRUE)) cm else NA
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
