#' Write genotypes as PLINK files
#'
#' Writes a .bed, a .bim and a .fam, with each marker's counted allele as the first. All three get
#' their names only when they are complete, and replace any that exist.
#'
#' IDs and names are written byte for byte, in UTF-8. Whatever is not known, such as a chromosome,
#' an allele or a parent, is written as `0`. A .bed holds no phase. PLINK needs `--allow-extra-chr`
#' or `--chr-set` for chromosomes that humans lack.
#'
#' @param genotypes [Packed genotypes][genotypes]: hard calls of diploids.
#' @param path The path of the .bed, with or without its extension.
#' @param ... Must be empty: give the options by name.
#' @param family One family ID, or one for each individual. By default those of
#'   `genotypes$pedigree`, which also gives the parents.
#' @param sex Each individual's sex, coded as for [plan_matings()], or `NA`. By default that of
#'   `genotypes$pedigree`.
#' @returns The three paths, invisibly.
#' @export
#' @examples
#' genotypes <- simulate_population(10, 50, seed = 1)$genotypes
#' paths <- write_plink(genotypes, tempfile())
#' identical(read_genotypes(paths[["bed"]]), genotypes)
#' unlink(paths)
write_plink <- function(genotypes, path, ..., family = NULL, sex = NULL) {
  check_no_dots(...)
  check_genotypes(genotypes)
  check_string(path)
  if (!is_diploid_calls(genotypes) || any(dim(genotypes) == 0)) {
    abort_cubreed("genotypes", c(
      "A .bed holds hard calls of diploids, with at least one individual and one marker.",
      i = "Round dosages first, or keep the genotypes whole with {.fn saveRDS}."
    ))
  }
  fam <- fam_lines(pedigree_of(genotypes), family, sex)
  bim <- bim_lines(with_cm(genotypes$map))
  parts <- c(bed = "bed", bim = "bim", fam = "fam")
  paths <- paste0(sub("\\.bed$", "", path.expand(path)), ".", parts)
  bytes <- length(genotypes$codes) + sum(nchar(c(fam, bim), "bytes") + 1)
  write_together(rlang::set_names(paths, parts), bytes, list(
    function(draft) cpp_write_bed(genotypes, draft), lines_writer(bim), lines_writer(fam)
  ))
}

fam_lines <- function(pedigree, family, sex, call = caller_env()) {
  ids <- pedigree$id
  sex <- sex %||% pedigree$sex
  if (!length(sex) %in% c(1, length(ids))) {
    abort_argument(sex, "one value, or one for each individual", "sex", call)
  }
  if ("0" %in% ids) {
    abort_cubreed("ids", "PLINK takes the ID {.val 0} for a missing one: rename it.", call = call)
  }
  code <- replace(
    numeric(length(sex)), !is.na(sex),
    match(as_sex(sex[!is.na(sex)], "{.arg sex}", call), c("M", "F"))
  )
  parents <- lapply(pedigree[c("sire", "dam")], zero_if_unknown)
  check_plink_ids(unlist(parents, use.names = FALSE), call)
  first <- id_lines(ids, family %||% zero_if_unknown(pedigree$family), call)
  paste(first, parents$sire, parents$dam, code, -9, sep = "\t")
}

bim_lines <- function(map, call = caller_env()) {
  map[map_details] <- lapply(map[map_details], zero_if_unknown)
  unfit <- grep("\\s", unlist(Filter(is.character, map), use.names = FALSE), value = TRUE)
  if (length(unfit) > 0) {
    abort_cubreed("markers", "A name in a .bim cannot hold a space, as {.val {unfit[[1]]}} does.",
      call = call
    )
  }
  check_not_comments(map$chromosome, "chromosome", "markers", call)
  odd <- which(map$position != round(map$position) | map$position < 0 | map$position > 2^31 - 2)
  if (length(odd) > 0) {
    abort_cubreed("markers", c(
      "A .bim needs whole base pairs from 0 to 2^31 - 2, and {.val {map$marker[[odd[[1]]]]}} is at
       {map$position[[odd[[1]]]]}.",
      i = "Change {.code genotypes$map$position} first."
    ), call = call)
  }
  sprintf(
    "%s\t%s\t%.15g\t%.0f\t%s\t%s", map$chromosome, map$marker, map$cm, map$position, map$allele,
    map$other_allele
  )
}
