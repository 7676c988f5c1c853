#' Pack a matrix of calls
#'
#' Turns a matrix or data frame of allele counts or letter calls into [packed genotypes][genotypes].
#'
#' Calls of 0 and 1 alone give a warning unless `coding` is given, since inbred lines are often
#' coded so, with 1 for two copies. Dosages that never pass 1 give a message.
#'
#' Markers with no names take those of `map`, in its order, or else become `marker_1`, `marker_2`
#' and so on. Such markers, like R's own `V1` and `X1`, can be matched only to a set that had just
#' as many.
#'
#' @param x A matrix or a data frame, with individuals in rows and markers in columns. Each cell is
#'   a count of one allele from 0 to `ploidy`, whole or not, a call such as `"AG"`, or `NA`.
#' @param map Optionally a data frame with the column `marker`, and any of `chromosome`, `position`
#'   (in base pairs), `cm`, `allele` (the one that is counted) and `other_allele`. It is matched to
#'   `x` by name, and may list further markers.
#' @param ploidy The number of copies of each chromosome, from 1 to 32.
#' @param id For a data frame, the name of the column of IDs. By default it is the column named `id`
#'   in any letter case, or a first column of text; failing those, the row names hold the IDs, as
#'   they do in a matrix.
#' @param coding How the calls are written, as in [read_genotypes()]: `"0/1/2"`, `"0/1"`,
#'   `"-1/0/1"`, `"-10/0/10"`, `"letters"`, `"GT"` or `"alleles"`. By default numbers are counts.
#' @inheritParams fit_bayes
#' @returns [Packed genotypes][genotypes], in the order of `x`.
#' @export
#' @examples
#' counts <- rbind(cow_1 = c(snp_a = 0, snp_b = 2), cow_2 = c(1, NA))
#' as_genotypes(counts, map = data.frame(marker = c("snp_a", "snp_b"), allele = c("G", "T")))
#' as.matrix(as_genotypes(rbind(line_1 = c(snp_a = "AA", snp_b = "CT"), line_2 = c("GG", NA))))
as_genotypes <- function(x, map = NULL, ploidy = 2, ..., id = NULL, threads = NULL, coding = NULL) {
  check_no_dots(...)
  check_count(ploidy, max = 32)
  if (!is.null(coding)) check_choice(coding, table_codings)
  threads <- resolve_threads(threads)
  if (is_packed(x)) check_genotypes(x)
  if (is_packed(x) && is.null(c(map, coding)) && missing(ploidy)) {
    return(x)
  }
  table <- if (is.data.frame(x)) split_frame(x, id) else split_matrix(x, id)
  calls <- table$calls
  if (any(dim(calls) == 0)) {
    abort_cubreed("genotypes", "{.arg x} must have at least one individual and one marker.")
  }
  job <- list(
    ids = as_unique_ids(table$ids, "`x`"), coding = coding, ploidy = if (!missing(ploidy)) ploidy,
    threads = threads, call = environment()
  )
  is_numbers <- is.numeric(calls) && (coding %||% "0/1/2") %in% names(number_codings)
  if (is_numbers) pack_numbers(calls, map, ploidy, job) else pack_text(calls, map, job)
}

pack_numbers <- function(numbers, map, ploidy, job) {
  map <- align_map(map, colnames(numbers), ncol(numbers), job$call)
  scale <- number_scale(job$coding %||% "0/1/2", ploidy)
  counts <- if (all(scale == 0:1)) numbers else scale[[1]] + scale[[2]] * numbers
  survey <- cpp_survey_counts(counts, ploidy)
  if (survey$first_invalid > 0) {
    at <- arrayInd(survey$first_invalid, dim(counts))
    abort_count(numbers[at], job$ids[[at[[1]]]], map$marker[[at[[2]]]], ploidy, job)
  }
  if (is.null(job$coding) && ploidy > 1) report_if_halved(counts, survey$whole)
  codes_per_allele <- if (survey$whole && ploidy <= 2) 1 else 60000 %/% ploidy
  bytes <- packed_bytes(nrow(counts), ncol(counts), codes_per_allele)
  check_host_memory(bytes, "Pack fewer individuals at a time.", job$call)
  codes <- cpp_pack_counts(counts, codes_per_allele, job$threads)
  new_genotypes(codes, job$ids, map, ploidy, codes_per_allele)
}

# Counts that never exceed 1 may be on a scale where 1 is a homozygote. Fewer than five copies in
# all are too few to tell. The first cells nearly always have a 2, which saves a full scan.
report_if_halved <- function(counts, is_whole) {
  is_low <- function(x) max(0, x, na.rm = TRUE) <= 1
  if (is_low(counts[seq_len(min(1e4, length(counts)))]) && is_low(counts) &&
        sum(counts, na.rm = TRUE) >= 5 && min(counts, na.rm = TRUE) == 0) {
    report <- if (is_whole) warn_cubreed else inform_cubreed
    report("genotypes", c(
      "The calls run from 0 to 1 alone, and 1 is taken as one copy of the allele.",
      i = "Give {.fn as_genotypes} {.code coding = \"0/1\"} if 1 is a homozygote, as in inbred
           lines, or {.code coding = \"0/1/2\"} if it is one copy. For haploids, give
           {.code ploidy = 1}."
    ))
  }
}

# Text goes through the reader of tables, so that a call means the same here as in a file.
pack_text <- function(calls, map, job) {
  file <- c(job, list(path = "x", source = tempfile(), progress = progress_bar(NULL)))
  file$map <- read_map(map, NULL, "UTF-8", job$call)
  on.exit(unlink(file$source))
  write_together(file$source, 0, call = job$call, list(function(path) {
    cells <- data.frame(seq_len(nrow(calls)), unname(calls))
    data.table::fwrite(cells, path, sep = "\t", quote = TRUE, col.names = FALSE)
  }))
  first <- calls[seq_len(min(100, nrow(calls))), seq_len(min(most_head_cells, ncol(calls)))]
  layout <- list(
    first_line = 1, separator = "\t", markers_in_rows = FALSE, leading = 1, missing = table_missing,
    columns = colnames(calls) %||% rep(NA, ncol(calls)), is_call = rep(TRUE, ncol(calls)),
    sample = setdiff_all(as.character(first), c(NA, table_missing))
  )
  genotypes <- withCallingHandlers(
    read_table_calls(file, layout),
    cubreed_error_file = function(error) {
      abort_cubreed("genotypes", parent = error, call = job$call, c(
        "{.arg x} is neither a numeric matrix nor calls that can be read.",
        i = "Below, a line is a row of {.arg x}. Set any code for a missing call to NA."
      ))
    }
  )
  report_dropped(genotypes$dropped, "`x`")
  genotypes
}

split_matrix <- function(x, id, call = caller_env()) {
  x <- plain_values(x, call)
  if (!is.matrix(x) || !(is.numeric(x) || is.character(x))) {
    abort_cubreed("genotypes", c(
      "{.arg x} must be a numeric matrix, a matrix of text or a data frame, not
       {.obj_type_friendly {x}}.",
      i = "Give each call as a count of one allele or as letters, and IDs as row names."
    ), call = call)
  }
  if (!is.null(id) || (is.null(rownames(x)) && nrow(x) > 0)) {
    abort_cubreed("ids", c(
      "A matrix needs the individuals' IDs as its row names.",
      i = "Set them with {.code rownames(x) <- ids}: records are matched by ID, never by position."
    ), call = call)
  }
  list(calls = x, ids = rownames(x))
}

split_frame <- function(x, id, call = caller_env()) {
  at <- find_id_column(x, id, call)
  columns <- as.list(x)[setdiff(seq_along(x), at)]
  classed <- vapply(columns, is.object, TRUE)
  columns[classed] <- lapply(columns[classed], function(v) {
    if (is.factor(v)) as.character(v) else plain_values(v, call)
  })
  kind <- vapply(columns, column_kind, "")
  usual <- if (sum(kind == "text") > sum(kind == "numeric")) "text" else "numeric"
  other <- names(columns)[!kind %in% c(usual, "empty")]
  if (length(other) > 0) {
    abort_cubreed("genotypes", c(
      "In {.arg x}, {cli::qty(other)}column{?s} {.field {some(other)}} {?is/are} not {usual}.",
      i = "Apart from the IDs, keep only markers: all as counts of one allele, or all as text.",
      i = if (usual == "text") "R reads T as TRUE, unless {.code colClasses = \"character\"}."
    ), call = call)
  }
  check_host_memory(8 * prod(dim(x)), "Pack fewer individuals at a time.", call)
  columns[kind == "empty"] <- list(rep(NA_integer_, nrow(x)))
  calls <- unlist(columns, use.names = FALSE) %||% integer()
  attributes(calls) <- list(dim = c(nrow(x), length(kind)), dimnames = list(NULL, names(columns)))
  list(calls = calls, ids = if (length(at) == 1) x[[at]] else rownames(x))
}

column_kind <- function(column) {
  if (!is.null(dim(column))) {
    return("other")
  }
  if (is.numeric(column)) {
    return("numeric")
  }
  if (all(is.na(column))) "empty" else if (is.character(column)) "text" else "other"
}

# The position of the IDs among the columns, or nothing if they are the row names.
find_id_column <- function(x, id, call) {
  if (!is.null(id)) {
    check_column(id, x, "x", call = call)
    return(match(id, names(x)))
  }
  named <- column_position(names(x), "id", "`x`", "ids", call)
  if (!is.na(named)) {
    return(named)
  }
  is_text <- length(x) > 0 && (is.character(x[[1]]) || is.factor(x[[1]]))
  if (is_text && !all(grepl(letter_call, x[[1]]) | is.na(x[[1]]), .row_names_info(x) > 0)) {
    return(1L)
  }
  if (.row_names_info(x) < 0) {
    abort_cubreed("ids", c(
      "{.arg x} has neither a column {.field id} nor row names.",
      i = "Name the column of IDs with {.arg id}: records are matched by ID, never by position."
    ), call = call)
  }
  integer()
}

letter_call <- "^([-ABCDGHIKMNRSTWY?]|[-ABCDGINT?]([/|: ]?[-ABCDGINT?])+|[01.]([/|][01.])+)$"

abort_count <- function(value, id, marker, ploidy, job) {
  is_counts <- (job$coding %||% "0/1/2") == "0/1/2"
  abort_cubreed("genotypes", c(
    if (is_counts) "Allele counts must be from 0 to {ploidy}, or NA.",
    if (!is_counts) "Calls must fit the coding {.val {job$coding}}, or be NA.",
    x = "Individual {.val {id}} has {value} at marker {.val {marker}}.",
    i = "If {value} stands for a missing call, set it to NA: {.code x[x == {value}] <- NA}.",
    i = if (is_counts && value == -1) "If the coding is -1/0/1, add 1 or give {.arg coding}.",
    i = if (is_counts && abs(value) == 10) "For GenSel's, give {.code coding = \"-10/0/10\"}.",
    i = if (is_counts && value > ploidy && value <= 32) "For polyploids, give {.arg ploidy}."
  ), call = job$call)
}
