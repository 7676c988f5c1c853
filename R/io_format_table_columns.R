# Which columns of a table hold names and other annotation, and which hold calls. `shape` is from
# table_shape(). Words are patterns for plain_name().

individual_words <- paste0(
  "i?id|gid|taxa|ind|name|(animal|sample|subject|individual|line|genotype|accession|clone|entry|",
  "variety|plant|taxon)s?(id|name)?"
)
summary_notes <- "totals?|sum|mean|average|callrate|n?missing(rate)?|het(erozygosity)?|notes?|"
individual_notes <- paste0(
  summary_notes, individual_words, "|(remark|comment)s?|fid|family|sex|gender|breed|group|sire|",
  "dam|(sub)?pop(ulation)?|father|mother|pat|mat|pheno(type)?|gen(eration)?|cycle|cohort|year|age|",
  "batch|plate|rep(licate)?|block|herd|site|location|cross|status|ploidy"
)
# Samples have such names too.
doubtful_alleles <- "ref(erence)?|alt|a[012]|major|minor"
doubtful_notes <- paste0(doubtful_alleles, "|lg|bp|cm|mb|rs|af|pic|gene")
marker_notes <- paste0(
  summary_notes, doubtful_notes, "|(remark|comment)s?|id|name|qual|filter|info|format|maf|",
  "(pos(ition)?|map|genetic|dist(ance)?)(cm|mb)|(cm|mb)pos(ition)?|(alt|allele)?freq(uency)?|",
  "(major|minor|ref|alt)allele|allele[12ab]"
)

has_word <- function(names, words) {
  grepl(sprintf("^(%s)$", words), plain_name(names), perl = TRUE)
}

is_marker_note <- function(names) {
  has_word(names, marker_notes) | !is.na(roles_of(names))
}

is_name_cell <- function(cell) {
  !nzchar(cell) | has_word(cell, individual_words) | !is.na(roles_of(cell))
}

# A first column that could be calls is still IDs if it is distinct numbers below a name unlike the
# others.
has_row_labels <- function(shape, file) {
  first <- shape$body[, 1]
  stems <- gsub("\\d", "", utils::head(shape$names, 500))
  are_ids <- all(grepl("^\\d+$", first), !duplicated(first), !stems[[1]] %in% stems[-1])
  has_labels <- is_name_cell(shape$names[[1]]) || !all(shape$is_call(first)) || are_ids
  if (is.null(file$annotation)) has_labels else 1 %in% file$annotation
}

# The columns of annotation. They lie before the calls, or after them if their names show it.
annotation_columns <- function(shape, in_rows, file) {
  columns <- seq_along(shape$names)
  ends <- columns <= 500 | columns > length(columns) - 500
  kind <- replace(rep("calls", length(columns)), ends, column_kinds(shape, ends, in_rows))
  kind[[1]] <- if (has_row_labels(shape, file)) "named" else "calls"
  run <- sum(cumsum(kind == "calls") == 0)
  leading <- max(0, which(kind[seq_len(run)] != "doubtful"))
  last <- max(0, which(kind != "named"))
  if (leading >= last) {
    return(seq_len(min(leading, max(1, length(columns) - 1))))
  }
  inside <- which(kind == "named" & columns > run & columns < min(last, run + 10))
  for (column in utils::head(c(if (run > leading) run, inside), 1)) {
    abort_cubreed("file", c(
      "{.file {file$path}} does not show whether {.field {column_labels(shape)[[column]]}}, or any
       column before it, holds calls.",
      i = "Give the numbers of all the columns that hold none: {.code annotation = {if (leading >
           1) '1:' else ''}{leading}} or {.code annotation = 1:{column}}, say."
    ), call = file$call)
  }
  if (leading == 0 && any(is_name_cell(shape$names[-seq_len(last)]))) {
    abort_line(file, shape$first_line - 1, "has its names after the calls: move them to the front.")
  }
  which(columns <= leading | columns > last)
}

# The annotation of a format that has its `leading` columns, and any that someone added at the end.
with_last_notes <- function(leading, shape, file) {
  is_note <- has_word(rev(utils::tail(shape$names[-leading], 20)), individual_notes)
  file$annotation %||% c(leading, length(shape$names) + 1 - which(cumsum(!is_note) == 0))
}

column_labels <- function(shape) {
  ifelse(shape$names %in% c(NA, ""), paste("column", seq_along(shape$names)), shape$names)
}

# Each of the columns `ends` is "named" as annotation, is "unlike" calls, is "doubtful", or else
# holds "calls".
column_kinds <- function(shape, ends, in_rows) {
  names <- shape$names[ends]
  values <- lapply(seq_len(min(50, ncol(shape$body))), function(k) {
    setdiff_all(shape$body[, k], table_missing)
  })
  of_values <- function(test) seq_along(names) %in% which(vapply(values, test, TRUE))
  fractions <- function(x) mean(as_decimal(x) %% 1 != 0, na.rm = TRUE)
  whole <- isTRUE(fractions(shape$body[, shape$usual]) < 0.1)
  fractional <- of_values(function(x) whole && fractions(x) >= 0.5)
  named <- if (in_rows) is_marker_note(names) else has_word(names, individual_notes)
  doubtful <- named & has_word(names, doubtful_notes)
  no_allele <- of_values(function(x) any(x == "0" | nchar(x) > 1)) | any(has_word(names, "a3"))
  kind <- ifelse(doubtful | (fractional & !named), "doubtful", ifelse(named, "named", "calls"))
  kind[doubtful & has_word(names, doubtful_alleles) & no_allele] <- "calls"
  unlike <- !named & of_values(function(x) mean(shape$is_call(x)) < 0.2)
  # One value throughout may be a code for missing, and small numbers may be a polyploid's.
  is_plain <- of_values(function(x) length(unique(x)) > 1 && !all(x %in% 0:32))
  kind[unlike] <- ifelse(is_plain[unlike], "unlike", "doubtful")
  kind[doubtful & (fractional | of_values(function(x) !all(shape$is_call(x))))] <- "named"
  is_pair <- has_word(names, "ref|alt")
  replace(kind, is_pair & in_rows & sum(is_pair) == 2, "named")
}

# The parts of a layout that say where the names are, given those of the leading columns.
marker_cells <- function(names, file) {
  roles <- replace(roles_of(names), has_word(names, "cm|(pos(ition)?|map|genetic)cm"), "cm")
  labels <- rlang::set_names(match(map_details, roles) - 1, map_details)
  name <- utils::head(marker_columns(names, roles), 1) - 1
  places <- unname(labels[c("chromosome", "position")])
  by_place <- length(name) == 0 && is.null(file$map) && !anyNA(places)
  list(name_cells = if (by_place) places else name, joint = ":", labels = labels[!is.na(labels)])
}

individual_cells <- function(names, file) {
  ranks <- list(has_word(names, "i?id"), has_word(names, individual_words), seq_along(names) == 1)
  list(name_cells = utils::head(unlist(lapply(ranks, which)), 1) - 1)
}

report_annotation <- function(shape, notes, layout, file) {
  could_be_calls <- !is_name_cell(shape$names[[1]]) && all(shape$is_call(shape$body[, 1]))
  if (length(notes) + could_be_calls > 1) {
    uses <- list("The names are from" = layout$name_cells, "The map is from" = layout$labels)
    uses[["Passed over"]] <- setdiff(notes - 1, unlist(uses))
    uses <- lapply(Filter(length, uses), function(cells) column_labels(shape)[cells + 1])
    inform_cubreed("file", c(
      "{.file {file$path}} has columns that are taken as annotation, not calls.",
      rlang::set_names(sprintf("%s {.field {uses[[%d]]}}.", names(uses), seq_along(uses)), "*"),
      i = "If that is wrong, give {.arg annotation}."
    ))
  }
}

# Whether each call takes two columns, with an allele in each.
has_allele_columns <- function(layout, file) {
  is_even <- length(layout$columns) %% 2 == 0 && all(layout$is_call)
  paired <- is_even && !anyNA(pair_names(utils::head(layout$columns, 1000)))
  if (all(paired, length(layout$columns) > 2, grepl("^-?\\d+$", layout$sample))) {
    abort_cubreed("file", c(
      "{.file {file$path}} has columns in pairs, as {.val {layout$columns[1:2]}} are.",
      i = "Give {.code coding = \"alleles\"} if each holds one allele of a call. Otherwise give the
           {.arg coding} of its numbers, such as {.val 0/1/2}."
    ), call = file$call)
  }
  is_letter <- grepl("^[ABCDGINTX0]$", layout$sample, ignore.case = TRUE)
  is_alleles <- all(is_even, is_letter %0% FALSE, file$ploidy == 2)
  if (is_alleles) {
    report <- if (anyNA(layout$columns)) warn_cubreed else inform_cubreed
    report("file", c(
      "{.file {file$path}} is read as {if (paired) 'two columns of alleles for each call' else
       'homozygotes of one letter each'}, in its {big_number(length(layout$columns))} columns.",
      i = "If that is wrong, give {.code coding = \"{if (paired) 'letters' else 'alleles'}\"}."
    ))
  }
  is_alleles && paired
}

# The name that each pair of columns shares, or NA: snp and snp.1, say, or snp_a and snp_b.
pair_names <- function(names) {
  first <- names[c(TRUE, FALSE)]
  second <- names[c(FALSE, TRUE)]
  suffix <- "(?i)([-._ ]?allele[-._ ]?|[-._ ]a?)[%1$s%2$s]$|(?<=\\d)%2$s$"
  stem <- function(x, ...) sub(sprintf(suffix, ...), "", x, perl = TRUE)
  is_copy <- second == first | !nzchar(second) | stem(second, "12", "b") == first
  shared <- stem(first, "1", "a")
  ifelse(is_copy, first, ifelse(shared == stem(second, "2", "b"), shared, NA))
}

in_allele_pairs <- function(layout, file) {
  if (length(layout$columns) %% 2 == 1 || !all(layout$is_call, file$ploidy == 2)) {
    abort_cubreed("file", c(
      "{.file {file$path}} must end in two columns for each diploid call, to be read as alleles.",
      i = "Check {.arg coding}, {.arg annotation} and {.arg ploidy}."
    ), call = file$call)
  }
  names <- pair_names(layout$columns)
  utils::modifyList(layout, c(allele_symbols(layout$sample, all(layout$sample %in% 0:1)), list(
    columns = ifelse(is.na(names), layout$columns[c(TRUE, FALSE)], names), form = "allele cells",
    is_call = rep(TRUE, length(names)), missing = c(layout$missing, "-9")
  )))
}
