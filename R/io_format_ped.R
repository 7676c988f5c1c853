# PLINK's text files with a line for each individual: .ped and .raw. `file` is from
# open_genotypes().

read_ped <- function(file) {
  top <- head_cells(file, " ", !grepl("^\\s*#", file$head$text))
  if (length(top$number) == 0) {
    abort_cubreed("file", "{.file {file$path}} has only comments.", call = file$call)
  }
  first <- list(cells = top$cells[[1]], width = top$width[[1]], line = top$number[[1]])
  map <- ped_map(first, file)
  reason <- excluded_markers(map)
  check_some_usable(reason, file)
  is_kept <- is.na(reason)
  file$map <- map_rows_of(map, is_kept)
  # Axiom's software writes a sample's name in place of the six columns.
  leading <- if (first$width == 1 + 2 * nrow(map) && !has_pedigree(first$cells)) 1 else 6
  # PLINK can write both alleles of a call in one cell.
  compound <- first$width == 6 + nrow(map) && all(nchar(first$cells[-(1:6)]) == 2) && leading == 6
  na <- as.character(file$na)
  genotypes <- read_rows(file, c(pedigree_cells(file, if (leading == 6) 0:4 else c(NA, 0)), list(
    first_line = first$line, separator = " ", leading = leading, columns = map, is_call = is_kept,
    form = if (compound) "letters" else "allele cells", ignores_case = FALSE, has_comments = TRUE,
    missing_letters = paste(c("0", ".", na[nchar(na, "bytes") == 1]), collapse = ""),
    ragged = "A line has six columns of pedigree, and two alleles for each marker of the map."
  )))
  with_dropped(genotypes, dropped_table(reason[!is_kept], map$marker[!is_kept]), genotypes$dropped)
}

# Whether a line's second to sixth cells cannot be alleles: one is spelt as none is, or a founder's
# two unknown parents would make a half-missing call.
has_pedigree <- function(cells) {
  length(cells) > 6 && (!all(grepl("^([ACGTBDI0-4.-]|[ACGT]+)$", cells[2:6])) ||
    (all(cells[3:4] == "0") && cells[[2]] != "0"))
}

ped_map <- function(first, file) {
  path <- paste0(sub("\\.ped(\\.gz)?$", "", file$path, ignore.case = TRUE), ".map")
  if (grepl("\\.PED$", file$path) && !file.exists(path)) path <- sub("map$", "MAP", path)
  map <- if (file.exists(path)) own_ped_map(path, first$width, file) else file$map
  if (first$width <= 6 && !isTRUE(first$width == 1 + 2 * nrow(map))) {
    abort_line(file, first$line, "has no genotypes after its six columns of pedigree.", c(
      i = "Some files named .ped are pedigrees alone."
    ))
  }
  if (is.null(map)) {
    abort_cubreed("file", c(
      "{.file {path}} does not exist, and a .ped needs it to name its markers.",
      i = "If it is elsewhere, give it as {.arg map}."
    ), call = file$call)
  }
  map
}

# The columns are in the order of the .map at `path`, so the user's map is matched to it by name.
# That one names the columns itself only if the .map has other markers, or is not the .ped's.
own_ped_map <- function(path, width, file) {
  if (is.null(file$map)) {
    return(read_bim(path, file$encoding, file$call, 3:4))
  }
  own <- rlang::try_fetch(read_bim(path, file$encoding, file$call, 3:4),
    cubreed_error_file = function(error) NULL
  )
  fits <- width %in% (c(6, 6, 1) + c(2, 1, 2) * NROW(own))
  if (fits && any(own$marker %in% file$map$marker)) with_user_map(own, file) else file$map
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
      plink_pedigree(rlang::set_names(columns, plink_columns[which(!is.na(cells))]), family_sep)
    }
  )
}
