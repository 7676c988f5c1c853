# Which columns of a table hold names and other annotation, and which hold calls. `shape` is from
# table_shape(). Words are patterns for plain_name().

individual_words <- paste0(
  "i?id|gid|taxa|ind|name|",
  "(animal|sample|individual|line|genotype|accession|clone|entry|variety|plant|taxon)s?(id|name)?"
)

summary_notes <- paste0(
  "totals?|sum|mean|average|callrate|n?missing(rate)?|het(erozygosity)?|",
  "(note|remark|comment)s?"
)

individual_notes <- paste0(
  individual_words, "|", summary_notes, "|fid|family|sex|gender|breed|(sub)?pop(ulation)?|group|",
  "sire|dam|father|mother|pat|mat|pheno(type)?|gen(eration)?|cycle|cohort|year|age|batch|plate|",
  "rep(licate)?|block|herd|site|location|cross|status|ploidy"
)

# Samples have such names too.
doubtful_alleles <- "ref(erence)?|alt|a[012]|major|minor"
doubtful_notes <- paste0(doubtful_alleles, "|lg|bp|cm|mb|rs|af|pic|gene")

marker_notes <- paste0(
  doubtful_notes, "|", summary_notes, "|id|name|",
  "(pos(ition)?|map|genetic|dist(ance)?)(cm|mb)|(cm|mb)pos(ition)?|maf|(alt|allele)?freq(uency)?|",
  "(major|minor|ref|alt)allele|allele[12ab]|qual|filter|info|format"
)

has_word <- function(names, words) {
  grepl(sprintf("^(%s)$", words), plain_name(names))
}

is_marker_note <- function(names) {
  has_word(names, marker_notes) | !is.na(roles_of(names))
}

is_name_cell <- function(cell) {
  !nzchar(cell) | has_word(cell, individual_words) | !is.na(roles_of(cell))
}

has_row_labels <- function(shape, file) {
  if (!is.null(file$annotation)) {
    return(1 %in% file$annotation)
  }
  is_name_cell(shape$names[[1]]) || !all(shape$is_call(shape$body[, 1])) || has_small_ids(shape)
}

# Whether the first column could be calls, but is distinct numbers below a name unlike the others.
has_small_ids <- function(shape) {
  first <- shape$body[, 1]
  stems <- gsub("\\d", "", utils::head(shape$names, 500))
  all(
    grepl("^\\d+$", first), shape$is_call(first), !duplicated(first), !stems[[1]] %in% stems[-1],
    !is_name_cell(shape$names[[1]])
  )
}

# The columns of annotation. They lie before the calls, or after them if their names show it.
annotation_columns <- function(shape, in_rows, file) {
  columns <- seq_along(shape$names)
  kind <- column_kinds(shape, in_rows)
  kind[[1]] <- if (has_row_labels(shape, file)) "named" else "calls"
  run <- sum(cumsum(kind == "calls") == 0)
  leading <- max(0, which(kind[seq_len(run)] != "doubtful"))
  last <- max(0, which(kind != "named"))
  if (leading >= last) {
    return(seq_len(min(leading, max(1, length(columns) - 1))))
  }
  unsettled <- c(
    if (run > leading) run, which(kind == "named" & columns > run & columns < min(last, run + 10))
  )
  if (length(unsettled) > 0) abort_annotation(unsettled[[1]], leading, shape, file)
  if (leading == 0 && any(is_name_cell(shape$names[-seq_len(last)]))) {
    abort_line(file, shape$first_line - 1, "has its column of names after the calls.", c(
      i = "Move it to the front, with any chromosomes and positions."
    ))
  }
  which(columns <= leading | columns > last)
}

abort_annotation <- function(column, leading, shape, file) {
  abort_cubreed("file", c(
    "{.file {file$path}} does not show whether {.field {column_labels(shape)[[column]]}}, or any
     column before it, holds calls.",
    i = "Give the numbers of all the columns that hold none: {.code annotation = {up_to(leading)}}
         or {.code annotation = {up_to(column)}}, say."
  ), call = file$call)
}

column_labels <- function(shape) {
  names <- shape$names
  ifelse(is.na(names) | !nzchar(names), paste("column", seq_along(names)), names)
}

up_to <- function(count) {
  if (count > 1) paste0("1:", count) else count
}

# Each column is "named" as annotation, is "unlike" calls, is "doubtful", or else holds "calls".
column_kinds <- function(shape, in_rows) {
  names <- shape$names
  of_values <- function(test) {
    shown <- seq_len(min(50, ncol(shape$body)))
    found <- vapply(shown, function(k) test(setdiff_all(shape$body[, k], table_missing)), TRUE)
    seq_along(names) %in% which(found)
  }
  fractions <- function(x) mean(as_decimal(x) %% 1 != 0, na.rm = TRUE)
  whole <- isTRUE(fractions(shape$body[, shape$usual]) < 0.1)
  fractional <- of_values(function(x) whole && fractions(x) >= 0.5)
  named <- if (in_rows) is_marker_note(names) else has_word(names, individual_notes)
  doubtful <- named & has_word(names, doubtful_notes)
  strays <- of_values(function(x) !all(shape$is_call(x)))
  no_allele <- of_values(function(x) any(x == "0" | nchar(x) > 1)) | any(has_word(names, "a3"))
  kind <- ifelse(named, "named", "calls")
  kind[doubtful | (fractional & !named)] <- "doubtful"
  kind[doubtful & has_word(names, doubtful_alleles) & no_allele] <- "calls"
  unlike <- !named & of_values(function(x) mean(shape$is_call(x)) < 0.2)
  # One value throughout may be a code for missing, and small numbers may be a polyploid's.
  is_plain <- of_values(function(x) length(unique(x)) > 1 && !all(x %in% 0:32))
  kind[unlike] <- ifelse(is_plain[unlike], "unlike", "doubtful")
  kind[doubtful & (strays | fractional)] <- "named"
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
  if (length(notes) <= 1 && !has_small_ids(shape)) {
    return(invisible())
  }
  names <- column_labels(shape)
  uses <- list(
    "The names are from" = layout$name_cells + 1, "The map is from" = layout$labels + 1
  )
  uses[["Passed over"]] <- setdiff(notes, unlist(uses))
  uses <- lapply(Filter(length, uses), function(columns) names[columns])
  inform_cubreed("file", c(
    "{.file {file$path}} has columns that are taken as annotation, not calls.",
    rlang::set_names(sprintf("%s {.field {uses[[%d]]}}.", names(uses), seq_along(uses)), "*"),
    i = "If that is wrong, give {.arg annotation}."
  ))
}

# Whether each call takes two columns, with an allele in each.
has_allele_columns <- function(layout, file) {
  calls <- layout$sample
  if (!is.null(file$coding)) {
    return(file$coding == "alleles")
  }
  is_even <- length(layout$columns) %% 2 == 0 && all(layout$is_call)
  paired <- is_even && !anyNA(pair_names(layout$columns))
  if (all(paired, length(layout$columns) > 2, grepl("^-?\\d+$", calls))) {
    abort_cubreed("file", c(
      "{.file {file$path}} has columns in pairs, as {.val {layout$columns[1:2]}} are.",
      i = "Give {.code coding = \"alleles\"} if each holds one allele of a call. Otherwise give the
           {.arg coding} of its numbers, such as {.val 0/1/2}."
    ), call = file$call)
  }
  is_alleles <- all(is_even, length(calls) > 0, file$ploidy == 2) &&
    mean(grepl("^[ABCDGINTX0]$", calls, ignore.case = TRUE)) == 1
  if (is_alleles) {
    report <- if (anyNA(layout$columns)) warn_cubreed else inform_cubreed
    report("file", c(
      "{.file {file$path}} is read as {if (paired) 'two columns of alleles for each call' else
       'homozygotes of one letter each'}.",
      i = "If that is wrong, give {.code coding = \"{if (paired) 'letters' else 'alleles'}\"}."
    ))
  }
  is_alleles && paired
}

# The name that each pair of columns shares, or NA: snp and snp.1, say, or snp_a and snp_b.
pair_names <- function(names) {
  first <- names[c(TRUE, FALSE)]
  second <- names[c(FALSE, TRUE)]
  stem <- function(x, ends) {
    sub(sprintf("([-._ ]?allele[-._ ]?|[-._ ]a?)[%s]$|(?<=\\d)[%s]$", ends, substring(ends, 2)), "",
      x,
      perl = TRUE, ignore.case = TRUE
    )
  }
  is_copy <- second == first | !nzchar(second) | stem(second, "1b") == first |
    stem(second, "2b") == first
  shared <- stem(first, "1a")
  ifelse(is_copy, first, ifelse(shared == stem(second, "2b"), shared, NA))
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
