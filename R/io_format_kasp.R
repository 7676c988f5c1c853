# KASP results from LGC and Intertek, and as breeding databases store them: a call on each line,
# or a grid of samples by assays. A call is two alleles around a colon, of which - is a deletion.

kasp_controls <- c("NTC", "Empty", "EMPTY", "empty")

kasp_coding <- function() {
  missing <- c(table_missing, kasp_controls, "Over", "Short", "NN")
  list(form = "letters", between = ":", missing_letters = "?N", missing = missing)
}

# Of a long file, as patterns for plain_name(). The first of each that it has is used.
kasp_columns <- list(
  sample = c("subjectid", "sample(name|id)?", "facilitysamplename"),
  marker = c("snpid", "marker(name|id)?", "snp(name)?|assay(id|name)?", "facilitymarkername"),
  call = "(snp)?call"
)

kasp_long_header <- local({
  has <- function(words) sprintf("(?=(.*[,;\\t])?[\" ]*(%s)[\" ]*([,;\\t]|$))", words)
  paste0(
    has("(snp.?)?call"), has("subject.?id|(facility.?)?sample(.?name|.?id)?"),
    has("(snp|assay|(facility.?)?marker)(.?name|.?id)?")
  )
})

kasp_grid_header <- "DNA *\\\\ *Assay|SampleName\\.LabID"

is_kasp <- function(file) {
  begins(file, "KBiosciences|LGC.Genomics", 3) || begins(file, kasp_grid_header, 100) ||
    begins(file, kasp_long_header, 100) || begins(file, "(.*\\W)?SNPcall\\W+Xvalue")
}

read_kasp <- function(file) {
  pattern <- sprintf("^[\\s\"]*(%s|%s|Subject.?ID)", kasp_long_header, kasp_grid_header)
  file <- from_header(file, pattern, "a sample, a marker and a call, or with DNA \\ Assay")
  shape <- table_shape(file)
  read <- if (begins(file, kasp_long_header, 1)) read_kasp_long else read_kasp_grid
  read(file, shape)
}

read_kasp_long <- function(file, shape) {
  check_options_apply(file[c("markers_in", "annotation")], "kasp", file, used = NULL)
  at <- vapply(kasp_columns, function(words) {
    unlist(lapply(words, function(word) which(has_word(shape$names, word))))[1]
  }, 0L)
  calls <- if (!anyNA(at) && max(at) <= ncol(shape$body)) shape$body[, at[["call"]]] else "0"
  if (any(!is.na(as_decimal(setdiff(calls, missing_codes(file))))) || any(file$ploidy != 2)) {
    abort_line(file, shape$first_line - 1, "is not followed by diploid calls such as A:G.", c(
      i = "Save other calls as a table of individuals by markers."
    ))
  }
  read_long(file, c(kasp_coding()[-1], list(
    first_line = shape$first_line, separator = shape$separator, cells = length(shape$names),
    positions = at[c(1:3, 3)] - 1, is_sparse = TRUE, controls = kasp_controls
  )))
}

read_kasp_grid <- function(file, shape) {
  check_markers_in(FALSE, file)
  coding <- kasp_coding()
  pattern <- paste0("^[-\\w?]+(:[-\\w?]+)+$|", letter_call)
  is_call <- function(cells) grepl(pattern, cells, perl = TRUE) & !cells %in% coding$missing
  is_note <- apply(shape$body, 2, function(cells) {
    known <- setdiff_all(cells, c(coding$missing, file$na))
    length(known) > 0 && mean(is_call(known)) < 0.5
  })
  notes <- with_last_notes(which(cumsum(!c(TRUE, is_note[-1])) == 0), shape, file)
  layout <- table_layout(shape, notes, FALSE, file,
    summaries = c(kasp_controls, summary_words),
    is_aside = function(cells) !any(is_call(cells[-notes])) || cells[[1]] == "NTC",
    repeated = "To name the samples yourself, give {.arg ids}."
  )
  sizes <- count_matches(grep(":", layout$sample, value = TRUE), ":") + 1
  coding$ploidy <- coding$letters <- file$ploidy %||% min(32, which.max(tabulate(sizes %0% 2)))
  read_table_calls(file, c(coding, layout))
}
