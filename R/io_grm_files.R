#' Write and read relationship matrices
#'
#' `write_grm()` writes GCTA's binary format, and `read_grm()` reads that or text.
#'
#' The binary format is that of `gcta --make-grm` and `plink2 --make-grm-bin`: the lower triangle in
#' single precision in `.grm.bin`, the IDs in `.grm.id`, and each pair's number of markers in
#' `.grm.N.bin`.
#'
#' Given genotypes, `write_grm()` computes the matrix a tile at a time and never holds it whole, so
#' only the disk limits its size: the files take 4 bytes times the square of the individuals. They
#' are written under temporary names, and replace any earlier ones only when all are complete.
#'
#' Under a [future::plan()], strips of 4,096 rows go to the workers (see [cubreed]), who must all
#' see the folder of `checkpoint`, or else that of `path`.
#'
#' Every pair is written with the same number of markers: the number in use, or 1 for a matrix that
#' does not record it. `read_grm()` does not read those numbers.
#'
#' @section Text:
#' A text file may be gzipped, and its layout is told from its first lines.
#'
#' | Layout | As from | IDs |
#' |---|---|---|
#' | Square | R, TASSEL, GEMMA, `plink2 --make-rel square` | A header, a first column or both |
#' | A lower triangle, a line a row | `plink2 --make-rel` | The same |
#' | A line for each pair: row, column and value | BLUPF90, ASReml | The first two columns |
#' | The same, with a count before the value | `gcta --make-grm-gz` | The `.grm.id` |
#'
#' Pairs may be in any order, and in either triangle or both. One that is not listed is zero, but
#' every diagonal cell must be there. Where a file has no IDs, or only numbers its rows from 1, they
#' come from `ids`, or from a file beside it whose name ends in a further `.id`. Failing those, row
#' numbers are taken as IDs, with a warning. Reading takes up to five times the memory of the
#' result.
#'
#' @param x A symmetric matrix named by ID, or [packed genotypes][genotypes].
#' @param path The binary files' path, less their extensions or with any of them; or that of a text
#'   file to read.
#' @param method,frequencies,weights For genotypes: as in [grm()].
#' @param family The family IDs, one for all or one for each individual. By default they are those
#'   of the genotypes or the files that `x` came from, or else `0`, as in [write_plink()]. A subset
#'   of a matrix may have lost them: see [grm()]. Neither kind of ID can hold a space.
#' @param pairwise For `write_grm()` of genotypes: as in [grm()]. For `read_grm()`: whether the
#'   files hold such relationships, as PLINK's and GCTA's do. Their negative eigenvalues are then no
#'   error, however large.
#' @param checkpoint A folder to keep finished strips in, so that the same call again makes only the
#'   rest. They take as much room as the `.grm.bin`, and are deleted once it is complete.
#' @param ploidy The ploidy to record in the result, since the files do not.
#' @param encoding The encoding of the IDs, as named by [iconvlist()].
#' @param ids The IDs of the rows of a text file that has none, in its order.
#' @param inverse Whether a text file holds the inverse of the relationships, which is then
#'   inverted. By default an ASReml `.giv` does. A name such as `Gi` or `Ainv` needs this argument.
#' @inheritParams read_genotypes
#' @inheritParams fit_bayes
#' @returns `write_grm()` returns the three paths, invisibly, and `read_grm()` a matrix named by ID.
#' @export
#' @examples
#' genotypes <- simulate_population(50, 1000, seed = 1)$genotypes
#' paths <- write_grm(genotypes, tempfile(), threads = 2)
#' read_grm(paths[[1]], threads = 2)[1:3, 1:3]
#' unlink(paths)
write_grm <- function(x, path, method = "vanraden", ..., frequencies = NULL, weights = NULL,
                      family = NULL, checkpoint = NULL, device = "auto", threads = NULL,
                      progress = TRUE, pairwise = FALSE) {
  check_no_dots(...)
  context <- new_context(device, threads, progress, checkpoint, distributes = TRUE)
  paths <- grm_paths(path)
  if (is_packed(x)) {
    check_genotypes(x)
    families <- named_families(x)
    recipe <- relationship_recipe(x, method, frequencies, weights, context$threads,
      pairwise = pairwise
    )
    report_relationships(x, x, recipe, context$threads)
    markers <- recipe$markers
  } else {
    if (!missing(method) || !missing(pairwise) || !is.null(c(frequencies, weights, checkpoint))) {
      abort_cubreed("argument", "{.arg method}, {.arg frequencies}, {.arg weights}, {.arg pairwise}
        and {.arg checkpoint} apply to genotypes, and {.arg x} is a matrix.")
    }
    markers <- attr(x, "markers") %||% 1
    families <- attr(x, "families")
    x <- as_relationship(x, context$threads)
    warn_if_shrunken(rownames(x), recorded_coverage(x), "The files cannot record that.")
  }
  ploidy <- if (is_packed(x)) x$ploidy else recorded_ploidy(x)
  if (ploidy != 2) {
    inform_cubreed("file", "The files do not record the ploidy: give {.fn read_grm}
                            {.code ploidy = {ploidy}}.")
  }
  lines <- id_lines(rownames(x), family %||% zero_if_unknown(families[rownames(x)] %||% NA))
  write <- function(cells) {
    write_together(paths, 2 * triangle_bytes(nrow(x)), call = context$call, list(
      bin = cells, counts = function(path) cpp_write_constant_triangle(nrow(x), markers, path),
      id = lines_writer(lines)
    ))
  }
  if (!is_packed(x)) {
    return(write(function(path) cpp_write_triangle(x, path)))
  }
  with_grm_writer(x, recipe, paths, context, write)
}

#' @rdname write_grm
#' @export
read_grm <- function(path, ..., family_sep = NULL, ploidy = 2, encoding = "UTF-8", threads = NULL,
                     pairwise = FALSE, ids = NULL, inverse = NULL) {
  check_no_dots(...)
  check_flag(pairwise)
  if (!is.null(inverse)) check_flag(inverse)
  if (!is.null(family_sep)) check_string(family_sep)
  check_count(ploidy, max = 32)
  threads <- resolve_threads(threads)
  paths <- grm_paths(path)
  describe <- function(listed) {
    relationship_attributes(listed$ids, listed$ids, ploidy,
      families = named_families(listed), pairwise = if (pairwise) TRUE
    )
  }
  is_binary <- path.expand(path) %in% paths || file.exists(paths[["bin"]])
  if (!is_binary && utils::file_test("-f", path)) {
    text <- read_grm_text(list(
      path = path, call = environment(), encoding = encoding, family_sep = family_sep, ids = ids,
      inverse = inverse, threads = threads
    ))
    return(rlang::exec(structure, text$cells, !!!describe(text$listed)))
  }
  check_file(paths[["bin"]])
  if (!is.null(ids) || isTRUE(inverse)) {
    abort_cubreed("argument", "{.arg ids} and {.arg inverse} apply to text, not to GCTA's files.")
  }
  listed <- read_grm_ids(paths[["id"]], family_sep, encoding)
  size <- length(listed$ids)
  check_grm_size(paths, size)
  check_host_memory(8 * size^2, "Use GCTA's {.code --keep} to write a subset first.")
  bin <- enc2native(paths[["bin"]])
  with_engine_errors(cpp_read_triangle(bin, size, describe(listed), threads))
}

grm_paths <- function(path, call = caller_env()) {
  check_string(path, call = call)
  prefix <- sub("\\.grm(\\.bin|\\.N\\.bin|\\.id)$", "", path.expand(path))
  stats::setNames(paste0(prefix, c(".grm.bin", ".grm.N.bin", ".grm.id")), c("bin", "counts", "id"))
}

triangle_bytes <- function(size) {
  4 * size * (size + 1) / 2
}

read_grm_ids <- function(path, family_sep, encoding, call = caller_env()) {
  columns <- read_headed_table(path, encoding, "FID|IID", c("FID", "IID"), call)$columns
  if (is.null(columns[["IID"]])) {
    columns <- read_plink_table(path, encoding, 1:2, call)$columns
    names(columns) <- utils::tail(c("FID", "IID"), length(columns))
  }
  pedigree <- plink_pedigree(columns, family_sep)
  list(ids = as_unique_ids(pedigree$id, basename(path), family_remedy, call), pedigree = pedigree)
}

check_grm_size <- function(paths, size, call = caller_env()) {
  found <- file.size(paths[["bin"]])
  if (found != triangle_bytes(size) || size == 0) {
    fitting <- (sqrt(1 + 2 * found) - 1) / 2
    abort_cubreed("file", c(
      "{.file {paths[['bin']]}} is truncated, or does not match its .grm.id.",
      x = "It has {big_number(found)} bytes, but {counted(size, 'individual')} take
           {big_number(triangle_bytes(size))}.",
      i = if (fitting == round(fitting)) "Its size fits {counted(fitting, 'individual')}.",
      i = "Copy or make the files again, together."
    ), call = call)
  }
}
