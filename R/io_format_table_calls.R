# How the calls of a table or a HapMap file are coded. `calls` are those of its first lines.

table_missing <- c(
  "", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", ".", "-", "--", "---", "?", "NC", "nc",
  "NoCall", "Uncallable", "Unused", "Missing", "Bad", "DUPE"
)
missing_letters <- "-NX0?."

# For a diploid, the offset and the slope that turn a number into a count.
number_codings <- list(
  "0/1/2" = c(0, 1), "-1/0/1" = c(1, 1), "0/1" = c(0, 2), "-10/0/10" = c(1, 0.1)
)

table_codings <- c(names(number_codings), "letters", "GT", "alleles")

number_scale <- function(coding, ploidy) {
  number_codings[[coding]] * if (coding == "0/1/2") 1 else ploidy / 2
}

digit_pairs <- c(outer(0:4, 0:4, paste0))

missing_codes <- function(file) {
  c(table_missing, file$na)
}

as_decimal <- function(text) {
  suppressWarnings(as.numeric(sub(",", ".", text, fixed = TRUE)))
}

are_numbers <- function(calls) {
  length(calls) == 0 || mean(is.na(as_decimal(calls))) < 0.5
}

# The alleles alone, without any fields that follow a call of a VCF's kind.
bare_calls <- function(calls) {
  gsub("[/|: _]", "", sub("^([0-9.]([/|][0-9.])+):.*", "\\1", calls))
}

# A function that says which of some cells could be calls like the `usual` ones.
call_test <- function(usual, file) {
  usual <- setdiff_all(usual, missing_codes(file))
  if (are_numbers(usual)) {
    highest <- if (looks_like_gensel(as_decimal(usual))) 10 else max(2, file$ploidy)
    known <- c(missing_codes(file), unique(usual[duplicated(usual)]), 9, -9)
    if (isTRUE(mean(usual %in% digit_pairs) > 0.5)) known <- c(known, digit_pairs)
    return(function(cells) {
      cells %in% known | (abs(as_decimal(cells)) <= highest & !grepl("^0\\d", cells)) %in% TRUE
    })
  }
  usual <- toupper(bare_calls(unique(usual)))
  pattern <- if (all(grepl("^[0-9.]+$", usual))) "^[0-4.]+$" else "^[-+ABCDGHIKMNRSTWXY0?.]+$"
  function(cells) {
    bare <- toupper(bare_calls(cells))
    cells %in% missing_codes(file) | bare %in% usual |
      (grepl(pattern, bare) & nchar(bare) %in% nchar(usual))
  }
}

are_counts <- function(calls, file) {
  if (is.null(file$coding)) are_numbers(calls) else file$coding %in% names(number_codings)
}

# `layout` is from table_layout(). A format may have settled its `form` of call already.
read_table_calls <- function(file, layout) {
  layout <- layout[!duplicated(names(layout))]
  is_paired <- is.null(layout[["form"]]) &&
    if (is.null(file$coding)) has_allele_columns(layout, file) else file$coding == "alleles"
  if (is_paired) layout <- in_allele_pairs(layout, file)
  names <- layout$columns
  if (!all(nzchar(names[layout$is_call]))) {
    abort_line(file, layout$first_line - 1, "has a column with no name.", c(i = layout$stray))
  }
  if (!layout$markers_in_rows) {
    if (anyNA(names)) names[layout$is_call] <- unnamed_markers(sum(layout$is_call), file)$marker
    layout$columns <- new_map(names)
  }
  if (is.null(layout[["form"]])) read_calls(file, layout) else read_rows(file, layout)
}

read_calls <- function(file, layout, is_cross = FALSE) {
  if (are_counts(layout$sample, file)) {
    return(read_table_numbers(file, layout))
  }
  may_be_cross <- all(file$ploidy == 2, file$coding == "letters")
  parents <- if (may_be_cross) cross_parents(layout$sample, is_cross)
  coding <- if (is.null(parents)) letter_coding(layout$sample, file, layout$first_line)
  read_rows(file, c(coding %||% cross_coding(parents), layout))
}

letter_coding <- function(calls, file, line) {
  calls <- bare_calls(calls)
  has_two_letters <- length(unique(unlist(strsplit(unique(calls), "")))) == 2
  is_known <- grepl("^[-+ABCDGHIKMNRSTUWXY0-4?.]{1,32}$", calls, ignore.case = TRUE) |
    (has_two_letters & grepl("^[A-Z]{2}$", calls))
  if (isTRUE(is.null(file$coding) & mean(is_known) < 0.8)) {
    abort_line(file, line, "and those after it hold no genotypes: {.val {some(unique(calls), 3)}}.",
      c(i = "If those are calls, give {.code coding = \"letters\"}.", i = not_table_hint)
    )
  }
  numbered <- if (is.null(file$coding)) zero_is_allele(calls, file) else file$coding == "GT"
  sizes <- nchar(grep(if (numbered) "\\d" else "[^-NnXx0?.]", calls, value = TRUE))
  letters <- min(32, which.max(tabulate(sizes %0% 2)))
  ploidy <- file$ploidy %||% max(2, letters)
  if (letters > 1 && ploidy != letters) {
    abort_line(file, line, "has calls of {letters} letters, but {.arg ploidy} is {file$ploidy}.")
  }
  # A diploid's homozygote may be one letter, beside heterozygotes such as A/G.
  has_singles <- letters == 1 | sum(grepl("^[ABCGT]$", calls)) > length(calls) / 10
  is_mixed <- all(ploidy == 2, !numbered, has_singles)
  c(allele_symbols(calls, numbered), list(
    form = "letters", letters = if (is_mixed) max(sizes[sizes < 3]) else letters, ploidy = ploidy,
    ends_at = if (numbered) ":" else "", between = if (is_mixed) "/" else ""
  ))
}

# Letter case is ignored, unless it tells the alleles apart, as in AA, Aa and aa.
allele_symbols <- function(calls, numbered) {
  calls <- unique(calls)
  seen <- setdiff(unlist(strsplit(calls, "")), strsplit(missing_letters, "")[[1]])
  seen <- setdiff(seen, c("n", "x"))
  needs_case <- any(grepl("(.)(?!\\1)(?i)\\1", calls, perl = TRUE)) ||
    (length(seen) == 2 && toupper(seen[[1]]) == toupper(seen[[2]]))
  list(
    numbered = numbered, ignores_case = !needs_case,
    missing_letters = if (numbered) sub("0", "", missing_letters) else missing_letters
  )
}

# Alleles are numbered from 0 in a VCF, and from 1 in PLINK's manner, where 0 is missing.
zero_is_allele <- function(calls, file) {
  digits <- grep("^\\d+$", calls, value = TRUE)
  has_zero <- grepl("0", digits)
  if (length(digits) <= sum(grepl("[^-NnXx0-9?.]", calls)) || length(digits) == 0) {
    return(FALSE)
  }
  if (!any(has_zero) || !any(grepl("[2-9]", digits))) {
    return(!any(grepl("[2-9]", digits)))
  }
  mixed <- has_zero[!grepl("^(.)\\1*$", digits)]
  if (!isTRUE(abs(mean(mixed) - 0.5) > 0.25)) {
    abort_cubreed("file", c(
      "{.file {file$path}} does not show whether 0 is an allele in its calls.",
      i = "Give {.code coding = \"GT\"} if it is, or {.code coding = \"letters\"} if it is missing."
    ), call = file$call)
  }
  mean(mixed) > 0.5
}

# Counts of an allele soon show a 0, where the numbers of two alleles never do.
may_be_alleles <- function(values) {
  length(values) >= 40 && all(values %in% 1:2) && all(1:2 %in% values)
}

# Numbers below the first lines can still show that the coding is centred.
read_table_numbers <- function(file, layout) {
  seen <- as_decimal(layout$sample)
  ploidy <- file$ploidy %||% 2
  read <- function(coding, bad_call = advise_on_number, ...) {
    scale <- as.list(rlang::set_names(number_scale(coding, ploidy), c("offset", "slope")))
    read_rows(file, c(layout, scale, list(ploidy = ploidy, bad_call = bad_call, ...)))
  }
  is_centred <- function(x) any(x >= -1 & x < 0, na.rm = TRUE)
  # Without negative numbers, 10 may be a pair of alleles or a code for missing.
  coding <- file$coding %||% if (looks_like_gensel(seen) && any(seen < -2, na.rm = TRUE)) "-10/0/10"
  if (is.null(coding) && may_be_alleles(seen)) {
    return(report_guess(read("0/1/2"), file, "as counts, though it has no 0", "coding", "0/1/2",
      "If each call is two columns of alleles, give {.code coding = \"alleles\"}; for inbred lines,
       {.code coding = \"letters\"}."
    ))
  }
  if (!is.null(coding) || any(seen > 1, ploidy == 1, na.rm = TRUE)) {
    return(read(coding %||% "0/1/2"))
  }
  genotypes <- if (!is_centred(seen)) {
    callCC(function(leave) {
      bad_call <- function(x) if (is_centred(as_decimal(x))) leave(NULL) else advise_on_number(x)
      read("0/1/2", bad_call, check = function(rows) check_coding_is_clear(rows, file))
    })
  }
  remedy <- "If -1 is a missing call, give {.code na = -1}."
  genotypes %||% report_guess(
    read("-1/0/1", function(call) paste("The file has negative numbers too.", remedy)),
    file, "as coded -1/0/1", "coding", "-1/0/1", remedy
  )
}

advise_on_number <- function(call) {
  value <- as_decimal(call)
  if (value %in% digit_pairs) {
    return(paste(
      "If its digits are two alleles, give {.code coding = \"letters\"} for 11, 12 and 22, or",
      "{.code coding = \"GT\"} for 00, 01 and 11. Otherwise check {.arg na} and {.arg ploidy}."
    ))
  }
  if (!is.na(value)) {
    paste0(
      "If it stands for a missing call, give {.code na = ", value, "}.",
      if (value > 2 && value <= 32) " If these are polyploids, give {.arg ploidy}.",
      if (value < 0) " Otherwise check {.arg coding}."
    )
  }
}

check_coding_is_clear <- function(rows, file) {
  if (rows$highest <= 1 && length(rows$line) > 0) {
    abort_cubreed("file", c(
      "The calls of {.file {file$path}} run from 0 to 1 alone, so their coding is not clear.",
      i = "Give {.code coding = \"0/1\"} if 1 is a homozygote, as in inbred lines, or
           {.code coding = \"0/1/2\"} if it is one copy. For haploids, give {.code ploidy = 1}."
    ), call = file$call)
  }
}
