# The calls of a cross of two parents, and the files of R/qtl (Broman and Sen 2009).

# The parents' letters, if `calls` are those of a cross and not bases. C and D beside A and B are
# partial calls. In a file that `is_cross` by its format, a call may have two letters.
cross_parents <- function(calls, is_cross = FALSE) {
  calls <- toupper(calls)
  is_partial <- startsWith(calls, "NOT")
  is_cross <- is_cross | any(is_partial)
  is_short <- nchar(calls) <= if (is_cross) 3 else 1
  letters <- setdiff(unlist(strsplit(unique(calls[is_short]), "")), strsplit("-/|:?._0", "")[[1]])
  fits <- mean(is_short | is_partial) >= if (is_cross) 0.9 else 1
  if (isTRUE(all(fits, letters %in% LETTERS))) parent_letters(intersect(LETTERS, letters), is_cross)
}

parent_letters <- function(letters, is_cross) {
  has_h <- "H" %in% letters
  parents <- setdiff(letters, c("H", "N", "U", "X"))
  is_backcross <- all(has_h, parents %in% c("A", "B"))
  if (is_backcross || all(c("A", "B") %in% parents, parents %in% LETTERS[1:4])) {
    return(c("A", "B"))
  }
  bases <- strsplit(if (has_h) "ACGT" else "ACGTRYSWKM", "")[[1]]
  are_bases <- all(!is_cross, parents %in% bases)
  # N, U and X mean a missing call, unless the second parent can only be one of them.
  if (length(parents) == 1) parents <- setdiff(letters, "H")
  if (length(parents) %in% 1:2 && !are_bases) utils::tail(c(NA, parents), 2)
}

# The part of a layout that reads such calls. It counts the second parent's allele.
cross_coding <- function(parents) {
  a <- parents[[1]]
  b <- parents[[2]]
  both <- function(x, y) paste0(x, c("", "/", "|", ":"), y)
  partial <- c(
    outer(c("not ", "not"), c(parents, strrep(parents, 2)), paste0),
    outer(parents, c("-", "_", "?"), paste0), if (identical(parents, c("A", "B"))) c("C", "D")
  )
  spellings <- list(partial, c(a, both(a, a)), c("H", both(a, b), both(b, a)), c(b, both(b, b)))
  words <- unlist(spellings)
  unknown <- setdiff(c("N", "U", "X", "NN", "XX", "0"), words)
  list(
    form = "words", words = c(words, tolower(words)), alleles = parents,
    table = rep(rep(-1:2, lengths(spellings)), 2),
    missing = c(table_missing, unknown, tolower(unknown))
  )
}

# R/qtl leaves the cells of the map empty beside its phenotypes. The result says whether the markers
# are `in_rows`, if the file `has_positions`, and which `lines` start it; it is NULL for any other
# table.
rqtl_signature <- function(file) {
  kept <- file$head$number > (file$skip %||% 0) & !is_remark(file$head$text)
  separator <- file$sep %||% genotype_separator(file$head$text[kept] %0% "")
  gap <- sprintf("^([^%1$s]*[%1$s])?[\" ]*[%1$s]", separator)
  if (separator == " " || !any(grepl(gap, utils::head(file$head$text[kept], 20)))) {
    return(NULL)
  }
  top <- head_cells(file, separator, kept)
  rows <- cumsum(top$width > stats::median(top$width) / 2) > 0
  if (sum(rows) < 3) {
    return(NULL)
  }
  cells <- cell_matrix(top$cells[rows], max(2, top$width[rows][[1]]))
  in_rows <- cells[1, 2] == ""
  if (in_rows) cells <- t(cells)
  if (is_rqtl_table(cells, top$width[rows], in_rows)) {
    list(
      separator = separator, in_rows = in_rows, has_positions = cells[3, 1] == "",
      lines = top$number[rows]
    )
  }
}

# `cells` have the markers in columns. An unnamed column or individual leaves such a gap too, but
# is not followed by both positions and letters.
is_rqtl_table <- function(cells, widths, in_rows) {
  has_gap <- nrow(cells) >= 3 && nzchar(cells[1, 1]) && !nzchar(cells[2, 1])
  if (!has_gap || widths[[1]] < stats::median(widths)) {
    return(FALSE)
  }
  markers <- cumsum(nzchar(cells[2, ])) > 0 & !cells[1, ] %in% c("", summary_words)
  has_positions <- cells[3, 1] == ""
  calls <- setdiff_all(cells[-seq_len(2 + has_positions), markers], table_missing)
  is_map <- !any(cells[2, markers] %in% calls) |
    has_positions & (!in_rows | has_word(cells[1, 1], "id"))
  is_cross <- any(!any(markers), has_positions, !is.null(cross_parents(calls, TRUE)))
  all(is_map, nzchar(cells[2, markers]), is_cross)
}

read_rqtl <- function(file) {
  form <- rqtl_signature(file)
  if (is.null(form)) {
    abort_line(file, file$head$number[[1]], "does not start a table as R/qtl writes it.", c(
      i = "That has a row or column of chromosomes, which is empty beside the phenotypes."
    ))
  }
  check_markers_in(form$in_rows, file)
  file$head <- read_head(file, form$lines[[1]])
  layout <- c(if (form$in_rows) rqtl_rows(file, form) else rqtl_columns(file, form), list(
    separator = form$separator, markers_in_rows = form$in_rows, missing = table_missing
  ))
  lines <- read_head(file, layout$first_line)$number
  rows <- head_cells(file, form$separator, number = lines)$cells
  # Hundreds of phenotypes would fill the first cells of a line.
  if (layout$leading > most_head_cells / 2) {
    rows <- lapply(utils::head(lines, 10), line_cells, file = file, separator = form$separator)
  }
  rows <- rows[!vapply(rows, `[`, "", 1) %in% summary_words]
  calls <- lapply(rows, `[`, -seq_len(layout$leading))
  body <- cell_matrix(calls, max(1, lengths(calls)))
  layout$sample <- setdiff_all(c(body), missing_codes(file))
  layout$summaries <- summary_words
  layout$is_aside <- function(cells) {
    is_summary_row(cells[layout$leading + seq_len(ncol(body))], body, file)
  }
  if (is.null(file$coding) && "3" %in% layout$sample && all(layout$sample %in% 1:5)) {
    return(read_rows(file, c(numbered_cross_coding(1:5, 1:5), layout)))
  }
  if (setequal(layout$sample, 1:2)) {
    return(read_rows(file, c(two_class_coding(file), layout)))
  }
  read_calls(file, layout, is_cross = TRUE)
}

# Where there is no 3, R/qtl's 2 is a backcross's heterozygote or an inbred line's homozygote.
two_class_coding <- function(file) {
  if (!isTRUE(file$coding %in% c("0/1", "0/1/2"))) {
    abort_cubreed("file", c(
      "The calls of {.file {file$path}} are 1 and 2 alone, so the kind of cross is not clear.",
      i = "Give {.code coding = \"0/1\"} if 2 is the other homozygote, as in inbred lines, or
           {.code coding = \"0/1/2\"} if it is the heterozygote, as in a backcross."
    ), call = file$call)
  }
  numbered_cross_coding(1:2, c(1, if (file$coding == "0/1") 3 else 2))
}

# R/qtl numbers the first homozygote, the heterozygote, the second homozygote and the partial calls.
numbered_cross_coding <- function(words, numbers, alleles = c("A", "B")) {
  counts <- c(0:2, -1, -1)[numbers]
  list(form = "words", words = as.character(words), table = counts, alleles = alleles)
}

rqtl_columns <- function(file, form) {
  lines <- file$head$number[seq_len(2 + form$has_positions)]
  rows <- lapply(lines, line_cells, file = file, separator = form$separator)
  leading <- sum(cumsum(nzchar(rows[[2]])) == 0)
  for (odd in utils::head(which(lengths(rows) != length(rows[[1]])), 1)) {
    abort_line(file, lines[[odd]], "does not have a cell for each marker.")
  }
  map <- lapply(rows, `[`, -seq_len(leading))
  count <- length(map[[1]])
  where <- c(file[c("path", "call")], sep = form$separator, list(line = rep(lines[3], count)))
  top <- head_cells(file, form$separator, file$head$number > max(lines))
  id <- rqtl_id(rows[[1]][seq_len(leading)], vapply(top$cells, `[`, "", 1), file)
  list(
    first_line = max(lines) + 1, leading = leading, name_cells = id - 1, are_numbered = TRUE,
    columns = new_map(as_marker_names(map[[1]], file$call), map[[2]],
      cm = if (form$has_positions) as_positions(map[[3]], file$dec, where) else NA
    )
  )
}

rqtl_rows <- function(file, form) {
  filled <- sprintf("^(\"[^\"]*\"|[^%1$s]*)[%1$s] *\"?[^%1$s\" ]", form$separator)
  first_line <- from_header(file, filled, "a chromosome")$head$number[[1]]
  leading <- 2 + form$has_positions
  cells <- function(line) line_cells(file, line, form$separator)
  above <- as.numeric(seq(form$lines[[1]], length.out = first_line - form$lines[[1]]))
  traits <- head_cells(file, form$separator, number = above)$cells
  id <- rqtl_id(vapply(traits, `[`, "", 1), unlist(traits[1])[-seq_len(leading)], file)
  count <- length(cells(first_line)) - leading
  list(
    first_line = first_line, leading = leading,
    columns = if (length(id) > 0) cells(above[id])[-seq_len(leading)] else paste(seq_len(count)),
    labels = c(chromosome = 1, cm = if (form$has_positions) 2)
  )
}

# Which of the phenotypes holds the IDs, if any. `first` are values of the first.
rqtl_id <- function(names, first, file) {
  is_text <- !are_numbers(first) && !anyDuplicated(first)
  id <- c(
    which(has_word(names, "id")), which(has_word(names, paste0(individual_words, "|ril|mouse"))),
    if (is_text) which(nzchar(names, TRUE))
  )
  id <- utils::head(id, 1)
  traits <- setdiff(names[!seq_along(names) %in% id], NA)
  if (length(traits) > 0) {
    inform_cubreed("file", "Passed over the phenotypes {.field {some(traits)}} of {.file
                            {file$path}}.")
  }
  if (length(id) == 0 && is.null(file$ids)) {
    warn_cubreed("ids", c(
      "{.file {file$path}} has no phenotype {.field id}, so its individuals are numbered from 1.",
      i = "To name them, give {.arg ids}."
    ))
  }
  id
}
