# PLINK's .bed, .ped and .raw. `file` is from open_genotypes().

read_bed <- function(file) {
  call <- file$call
  paths <- plink_paths(file$path, call)
  check_bed_header(paths$bed, call)
  fam <- read_fam(paths$fam, file$family_sep, file$encoding, call)
  ids <- fam$id
  map <- with_user_map(read_bim(paths$bim, file$encoding, call), file)
  check_bed_size(paths, length(ids), nrow(map), call)
  rows <- which(wanted_individuals(ids, file))
  columns <- which(wanted_markers(map, file))
  kept <- as_unique_ids(ids[rows], basename(paths$fam), family_remedy, call)
  remedy <- "Read fewer {.arg individuals}, {.arg markers} or {.arg chromosomes}."
  check_host_memory(packed_bytes(length(rows), length(columns)), remedy, call)
  bed <- with_engine_errors(call = call, cpp_read_bed(
    enc2native(paths$bed), length(ids), rows - 1L, columns - 1L, file$progress
  ))
  if (!isTRUE(file$trust_fam)) check_bed_edge(bed, paths, length(ids), length(columns), call)
  new_genotypes(bed$codes, kept, map_rows_of(map, columns), pedigree = pedigree_rows(fam, rows))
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

read_ped <- function(file) {
  map_path <- paste0(sub("\\.ped(\\.gz)?$", "", file$path, ignore.case = TRUE), ".map")
  top <- head_cells(file, " ")
  if (top$width[[1]] <= 6) {
    abort_line(file, top$number[[1]], "has no genotypes after its six columns of pedigree.", c(
      i = "Some files named .ped are pedigrees alone."
    ))
  }
  if (is.null(file$map) && !file.exists(map_path)) {
    abort_cubreed("file", c(
      "{.file {map_path}} does not exist, and a .ped needs it to name its markers.",
      i = "If it is elsewhere, give it as {.arg map}."
    ), call = file$call)
  }
  map <- file$map %||% read_bim(map_path, file$encoding, file$call, 3:4)
  if (is.null(file$map)) file$map <- map
  # PLINK can write both alleles of a call in one cell.
  compound <- top$width[[1]] == 6 + nrow(map) && all(nchar(top$cells[[1]][-(1:6)]) == 2)
  read_rows(file, c(pedigree_cells(file, 0:4), list(
    first_line = top$number[[1]], separator = " ", leading = 6, columns = map,
    form = if (compound) "letters" else "allele cells", missing_letters = "0",
    ignores_case = FALSE,
    ragged = "A line has six columns of pedigree, and two alleles for each marker of the map."
  )))
}

read_raw <- function(file) {
  line <- file$head$number[[1]]
  header <- line_cells(file, line, " ")
  header[[1]] <- sub("^#", "", header[[1]])
  leading <- match("PHENOTYPE", header)
  if (is.na(leading) || !"IID" %in% header) {
    abort_line(file, line, "is not the header of a .raw, which runs from FID or IID to PHENOTYPE.")
  }
  names <- header[-seq_len(leading)]
  parts <- utils::strcapture("^(.+)_([^_(]+)(?:\\(/(.+)\\))?$", names,
    data.frame(marker = "", allele = "", other = ""),
    perl = TRUE
  )
  for (odd in utils::head(names[is.na(parts$marker)], 1)) {
    abort_line(file, line, "has {.val {odd}}, which is not a marker's name and its allele.")
  }
  is_count <- parts$allele != "HET"
  if (!all(is_count)) {
    inform_cubreed(
      "file", "Passed over {counted(sum(!is_count), '_HET column')}: the counts give them."
    )
  }
  read_rows(file, c(pedigree_cells(file, match(plink_columns, header) - 1), list(
    first_line = line + 1, separator = " ", leading = leading, is_call = is_count,
    columns = new_map(parts$marker, NA, NA, known_allele(parts$allele), known_allele(parts$other))
  )))
}

plink_columns <- c(family = "FID", id = "IID", sire = "PAT", dam = "MAT", sex = "SEX")

# The part of a layout that describes individuals. `cells` has the place of each of `plink_columns`
# from zero, or NA.
pedigree_cells <- function(file, cells) {
  family_sep <- if (!is.na(cells[[1]])) file$family_sep
  list(
    name_cells = if (is.null(family_sep)) cells[[2]] else cells[1:2], joint = family_sep %||% "",
    repeated = family_remedy, labels = cells[!is.na(cells)],
    pedigree = function(rows) {
      columns <- lapply(rows$labels, as_utf8, rows$line, file)
      plink_pedigree(rlang::set_names(columns, plink_columns[!is.na(cells)]), family_sep)
    }
  )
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

read_fam <- function(path, family_sep, encoding, call = caller_env()) {
  fam <- read_plink_table(path, encoding, 6, call)
  if (toupper(fam$cells[1, 2]) == "IID" || toupper(fam$cells[1, 5]) %in% c("SEX", "V5")) {
    abort_line(fam, fam$line[[1]], "is a header, and a .fam has none.", c(i = "Remove the line."))
  }
  plink_pedigree(lapply(stats::setNames(1:5, plink_columns), function(k) fam$cells[, k]), family_sep)
}

# A .map has the first four columns of a .bim, or those less the centimorgans.
read_bim <- function(path, encoding, call, widths = 6) {
  bim <- read_plink_table(path, encoding, widths, call)
  cells <- bim$cells
  text <- cells[, min(4, ncol(cells))]
  position <- suppressWarnings(as.numeric(text))
  odd <- which((!is.finite(position) & text != "NA") | position != round(position))[1]
  if (!is.na(odd)) {
    abort_line(bim, bim$line[[odd]], "has {.val {text[[odd]]}} as its position.", c(
      i = "A .bim or .map has no header. Its columns are chromosome, marker, centimorgans, position
           in whole base pairs and, in a .bim, the two alleles."
    ))
  }
  allele <- function(column) if (ncol(cells) == 6) known_allele(cells[, column]) else NA
  cm <- if (ncol(cells) > 3) plink_centimorgans(cells[, 3], bim) else NA
  new_map(cells[, 2], cells[, 1], position, allele(5), allele(6), cm)
}

# A file with no genetic map has zeros throughout.
plink_centimorgans <- function(text, table) {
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
