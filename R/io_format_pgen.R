# PLINK 2's .pgen, with its .pvar and .psam. `file` is as read_genotypes() makes it.

names_pgen <- function(path) {
  grepl("\\.(pgen|pvar(\\.zst)?|psam)$", path, ignore.case = TRUE) ||
    (!utils::file_test("-f", path) && file.exists(paste0(path, ".pgen")))
}

read_pgen <- function(file) {
  paths <- pgen_paths(file$path, file$call)
  pedigree <- read_psam(paths$psam, file)
  map <- with_user_map(read_pvar(paths$pvar, file$encoding, file$call), file)
  choice <- choose_plink_cells(pedigree, map, paths$psam, file)
  pgen <- list(
    path = enc2native(paths$pgen), header = enc2native(paths$header), individuals = nrow(pedigree),
    markers = nrow(map)
  )
  or_abort <- function(code) or_abort_pgen(code, paths$pgen, file$call)
  has_dosages <- any(or_abort(cpp_survey_pgen(pgen))$has_dosages[choice$columns])
  keeps_phase <- isTRUE(file$phase)
  as_dosages <- has_dosages && !keeps_phase && !identical(file$field, "GT")
  check_plink_memory(choice, if (as_dosages) 8 else 1 + keeps_phase, file$call)
  read <- or_abort(cpp_read_pgen(
    pgen, choice$rows - 1L, choice$columns - 1L, as_dosages, keeps_phase, file$progress
  ))
  with_dropped(report_unphased(new_genotypes(
    read$codes, choice$ids, map_rows_of(map, choice$columns), 2L, read$codes_per_allele,
    pedigree_rows(pedigree, choice$rows), read$phase
  ), file), choice$dropped)
}

# plink2 --make-bpgen writes a .bim and a .fam beside the .pgen.
pgen_paths <- function(path, call) {
  prefix <- path.expand(sub("\\.(pgen|pvar(\\.zst)?|psam)$", "", path, ignore.case = TRUE))
  find <- function(extensions) {
    if (grepl("\\.(PGEN|PVAR|PSAM)$", path)) extensions <- toupper(extensions)
    paths <- paste0(prefix, extensions)
    found <- Find(file.exists, paths) %||% paths[[1]]
    check_file(found, call = call)
    found
  }
  paths <- list(
    pgen = find(".pgen"), pvar = find(c(".pvar", ".pvar.zst", ".bim")),
    psam = find(c(".psam", ".fam"))
  )
  if (grepl("\\.zst$", paths$pvar, ignore.case = TRUE)) {
    abort_cubreed("file", c(
      "{.file {paths$pvar}} is compressed with Zstandard.",
      i = "Unpack it beside the .pgen, with {.code zstd -d} or {.code plink2 --zst-decompress}."
    ), call = call)
  }
  mode <- as.integer(readBin(paths$pgen, "raw", 3))[3]
  if (identical(mode, 1L)) {
    abort_cubreed("file", c(
      "{.file {paths$pgen}} is a .bed under another name.",
      i = "Read it as one, with a .bim and a .fam, or convert it with {.code plink2 --make-pgen}."
    ), call = call)
  }
  c(paths, header = if (mode %in% c(0x20, 0x21)) find(".pgen.pgi") else paths$pgen)
}

or_abort_pgen <- function(code, path, call) {
  result <- with_engine_errors(code, call)
  if (!is.null(result[["problem"]])) {
    abort_cubreed("file", c(
      "{.file {path}} {result$problem}",
      i = "Copy all three files again, or write them together with {.code plink2 --make-pgen}."
    ), call = call)
  }
  result
}

read_psam <- function(path, file) {
  table <- read_headed_table(path, file$encoding, "FID|IID", plink_columns, file$call)
  if (is.null(table)) {
    return(read_fam(path, file$family_sep, file$encoding, file$call, 5:6))
  }
  if (is.null(table$columns[["IID"]])) abort_line(table, table$header_line, "has no column IID.")
  plink_pedigree(table$columns, file$family_sep)
}

read_pvar <- function(path, encoding, call) {
  needed <- c("CHROM", "POS", "ID", "REF", "ALT")
  table <- read_headed_table(path, encoding, "CHROM", c(needed, "CM"), call)
  if (is.null(table)) {
    return(read_bim(path, encoding, call, 5:6))
  }
  columns <- table$columns
  for (name in setdiff(needed, names(columns))) {
    abort_line(table, table$header_line, "has no column {name}.")
  }
  position <- plink_positions(columns$POS, table)
  unnamed <- which(columns$ID == ".")
  columns$ID[unnamed] <- place_names(columns$CHROM[unnamed], position[unnamed])
  allele <- function(x) known_allele(replace(x, x == "N", NA))
  name_split_sites(new_map(
    columns$ID, columns$CHROM, position, allele(columns$ALT), allele(columns$REF),
    plink_centimorgans(columns[["CM"]], table)
  ), path)
}
