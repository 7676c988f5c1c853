# How the calls of a table or a HapMap file are coded. `calls` are those of its first lines.

table_missing <- c(
  "", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", ".", "-", "--", "?", "NC", "nc"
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

read_calls <- function(file, layout, calls) {
  if (identical(layout$form, "allele cells")) {
    layout$missing <- c(layout$missing, "-9")
    return(read_rows(file, c(layout, allele_symbols(calls, all(calls %in% 0:1)))))
  }
  if (are_counts(calls, file)) {
    return(read_table_numbers(file, layout, as_decimal(calls)))
  }
  read_rows(file, c(layout, letter_coding(bare_calls(calls), file, layout$first_line)))
}

letter_coding <- function(calls, file, line) {
  is_known <- grepl("^[-+ABCDGHIKMNRSTUWXY0-4?.]{1,32}$", calls, ignore.case = TRUE)
  if (is.null(file$coding) && isTRUE(mean(is_known) < 0.8)) {
    abort_line(file, line, "and those after it hold no genotypes.", c(
      x = "They have {.val {some(unique(calls), 3)}}.",
      i = "Check {.arg path} and {.arg format}. If those are calls, give {.code coding =
           \"letters\"}."
    ))
  }
  numbered <- if (is.null(file$coding)) zero_is_allele(calls, file) else file$coding == "GT"
  sizes <- nchar(grep(if (numbered) "\\d" else "[^-NnXx0?.]", calls, value = TRUE))
  letters <- if (length(sizes) == 0) 2 else min(32, which.max(tabulate(sizes)))
  if (letters > 1 && (file$ploidy %||% letters) != letters) {
    abort_line(file, line, "has calls of {letters} letters, but {.arg ploidy} is {file$ploidy}.")
  }
  c(allele_symbols(calls, numbered), list(
    form = "letters", letters = letters, ploidy = file$ploidy %||% max(2, letters),
    ends_at = if (numbered) ":" else ""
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

sure_number_coding <- function(seen, ploidy) {
  # Without negative numbers, 10 may be a pair of alleles or a code for missing.
  if (looks_like_gensel(seen) && any(seen < -2, na.rm = TRUE)) {
    return("-10/0/10")
  }
  if (any(seen > 1, na.rm = TRUE) || ploidy == 1) "0/1/2"
}

# `seen` are the numbers in the first lines. Any further on can still show that they are centred.
read_table_numbers <- function(file, layout, seen) {
  ploidy <- file$ploidy %||% 2
  read <- function(coding, ...) {
    scale <- number_scale(coding, ploidy)
    read_rows(file, c(layout, list(ploidy = ploidy, offset = scale[[1]], slope = scale[[2]], ...)))
  }
  advise <- function(call) advise_on_number(as_decimal(call))
  coding <- file$coding %||% sure_number_coding(seen, ploidy)
  if (!is.null(coding)) {
    return(read(coding, bad_call = advise))
  }
  is_centred <- function(x) any(x >= -1 & x < 0, na.rm = TRUE)
  genotypes <- if (!is_centred(seen)) {
    callCC(function(leave) {
      read("0/1/2",
        bad_call = function(call) if (is_centred(as_decimal(call))) leave(NULL) else advise(call),
        check = function(rows) check_coding_is_clear(rows, file)
      )
    })
  }
  if (is.null(genotypes)) {
    genotypes <- read("-1/0/1", bad_call = function(call) {
      "The file has negative numbers too. If -1 is a missing call, give {.code na = -1}."
    })
    inform_cubreed("file", c(
      "{.file {file$path}} is read as coded -1/0/1.",
      i = "If -1 is a missing call, give {.code na = -1}."
    ))
  }
  genotypes
}

advise_on_number <- function(value) {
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
