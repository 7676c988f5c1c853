# Relationship matrices as text: square, a lower triangle, or a line for each pair.

# `file` has the arguments of read_grm(). The result is the `cells`, and who is `listed`.
read_grm_text <- function(file) {
  file <- open_genotypes(c(file, list(progress = function(done) NULL)), environment())
  top <- matrix_head(file)
  is_inverse <- holds_inverse(file)
  read <- switch(matrix_shape(top), pairs = read_pairs, triangle = read_triangle, read_square)
  found <- read(file, top)
  listed <- matrix_ids(found, file)
  cells <- found$cells
  found <- NULL
  dimnames(cells) <- list(listed$ids, listed$ids)
  cells <- as_relationship(cells, file$threads, basename(file$path), file$call)
  list(cells = if (is_inverse) invert_matrix(cells, file) else cells, listed = listed)
}

# As head_cells(), with the `separator`, and without comments or ASReml's lines of qualifiers.
matrix_head <- function(file) {
  kept <- !grepl("^\\s*(!|# )", file$head$text)
  separator <- find_separator(utils::tail(c("", file$head$text[kept]), 10))
  top <- head_cells(file, separator, kept)
  is_number <- function(cells) !is.na(as_matrix_number(cells[length(cells)]))
  if (!any(vapply(top$cells, is_number, TRUE))) {
    abort_cubreed("file", c(
      "{.file {file$path}} does not hold a relationship matrix.",
      i = "It must be square, a lower triangle, or a line for each pair: see {.code ?read_grm}."
    ), call = file$call)
  }
  c(top, list(separator = separator))
}

as_matrix_number <- function(text) {
  as_decimal(chartr("Dd", "ee", text))
}

# Three or four columns are pairs, unless they are so few that they could be square and lack a
# diagonal cell for some name.
matrix_shape <- function(top) {
  steps <- diff(utils::tail(top$width, 3))
  width <- utils::tail(top$width, 1)
  if (length(steps) > 0 && all(steps == 1)) {
    return("triangle")
  }
  if (!width %in% 3:4) {
    return("square")
  }
  pairs <- pair_head(top)
  names <- pairs$cells[, pairs$labels, drop = FALSE]
  is_whole <- all(names %in% names[names[, 1] == names[, 2], 1]) && !anyDuplicated(names)
  if (nrow(names) > width + 1 || is_whole) "pairs" else "square"
}

# The first `cells` of a list of pairs, from its `line`, and the two columns that are its `labels`.
# A fourth column is GCTA's count of markers, or R's row names.
pair_head <- function(top) {
  width <- utils::tail(top$width, 1)
  cells <- cell_matrix(top$cells, width)
  is_pair <- cumsum(top$width == width & !is.na(as_matrix_number(cells[, width]))) > 0
  cells <- cells[is_pair, , drop = FALSE]
  has_row_names <- width == 4 && !anyDuplicated(cells[, 1])
  list(cells = cells, line = top$number[is_pair][1], labels = 1:2 + has_row_names)
}

# See NumberLayout in src/formats/number_rows.h. The rest of the reading takes a few copies.
read_number_rows <- function(file, top, first_line, leading, numbers, labels = 1, growth = 0) {
  layout <- list(
    first_line = first_line, separator = top$separator, leading = leading, numbers = numbers,
    labels = range(labels) - 1, growth = growth, most_bytes = free_memory() / 5
  )
  rows <- or_abort_line(cpp_read_numbers(file$source, layout, file$progress), file)
  rows$names <- unprotect_text(as_utf8(rows$names, first_line, file))
  rows
}

# Each of these readers gives the `cells` and any `names`, which may be only numbers of rows.
read_pairs <- function(file, top) {
  head <- pair_head(top)
  if (is.na(head$line)) abort_matrix(file, "has no line with a pair and its relationship.")
  rows <- read_number_rows(file, top, head$line, ncol(head$cells) - 1, 1, head$labels)
  names <- rows$names
  size <- length(names)
  check_host_memory(8 * size^2, "Read a matrix of fewer individuals.", file$call)
  is_numbered <- setequal(names, seq_len(size)) || setequal(names, seq_len(size) - 1L)
  place <- if (is_numbered) rank(as.integer(names), ties.method = "first") else seq_len(size)
  names[place] <- names
  first <- place[rows$labels[c(TRUE, FALSE)]]
  second <- place[rows$labels[c(FALSE, TRUE)]]
  cells <- matrix(NA_real_, size, size)
  at <- first + (second - 1) * size
  cells[second + (first - 1) * size] <- rows$numbers
  cells[at] <- rows$numbers
  for (k in utils::head(which(cells[at] != rows$numbers), 1)) {
    abort_matrix(file, "has two values for {.val {names[first[k]]}} and {.val {names[second[k]]}}.")
  }
  list(cells = with_absent_pairs(cells, names, file), names = names)
}

# BLUPF90 and ASReml leave out a pair whose relationship is zero.
with_absent_pairs <- function(cells, names, file) {
  for (k in utils::head(which(is.na(diagonal(cells))), 1)) {
    abort_matrix(file, "has no diagonal cell for {.val {names[[k]]}}, so it may be truncated.")
  }
  absent <- which(is.na(cells))
  if (length(absent) > 0) {
    cells[absent] <- 0
    inform_cubreed("file", "{.file {file$path}} does not list {counted(length(absent) / 2, 'pair')},
                            whose cells are taken as zero.")
  }
  cells
}

read_triangle <- function(file, top) {
  first <- max(0, which(diff(top$width) != 1)) + 1
  # PHYLIP's layout starts with the number of rows.
  first <- first + (top$width[[first]] == 1 && is.na(as_matrix_number(top$cells[[first + 1]][[1]])))
  leading <- min(top$width[[first]] - 1, 1)
  rows <- read_number_rows(file, top, top$number[[first]], leading, 1, growth = 1)
  cells <- matrix(0, rows$rows, rows$rows)
  for (k in seq_len(rows$rows)) {
    cells[k, seq_len(k)] <- cells[seq_len(k), k] <- rows$numbers[k * (k - 1) / 2 + seq_len(k)]
  }
  header <- if (first > 1 && top$width[[first - 1]] == rows$rows) {
    unprotect_text(line_cells(file, top$number[[first - 1]], top$separator))
  }
  list(cells = cells, names = if (leading == 1) rows$names[rows$labels] else header)
}

# The first row may be a header and the first column names. Their numbers show which they are.
read_square <- function(file, top) {
  width <- utils::tail(top$width, 1)
  line <- top$number[top$width == width | top$width == width - 1 & width > 2][[1]]
  first <- unprotect_text(line_cells(file, line, top$separator))
  rows <- read_number_rows(file, top, line + 1, 1, width - 1)
  labels <- rows$names[rows$labels]
  body <- matrix(rows$numbers, rows$rows, width - 1, byrow = TRUE)
  numbers <- as_matrix_number(first)
  has_header <- length(first) < width || anyNA(numbers[-1])
  has_row_names <- anyNA(as_matrix_number(labels))
  if (rows$rows == width && length(first) == width && !has_row_names) {
    list(cells = cbind(as_matrix_number(labels), body), names = first)
  } else if (rows$rows == width - 1 && any(has_header, has_row_names, is.na(numbers[[1]]))) {
    list(cells = in_row_order(body, labels, utils::tail(first, width - 1), file), names = labels)
  } else if (rows$rows == width - 1) {
    list(cells = rbind(numbers, cbind(as_matrix_number(labels), body)))
  } else if (rows$rows == width - 2 && !has_header) {
    list(cells = rbind(numbers[-1], body), names = c(first[[1]], labels))
  } else {
    abort_matrix(file, "is not square: it has {rows$rows + 1} rows of {width} cells.")
  }
}

# R may have altered the names of the columns, or made them up.
in_row_order <- function(cells, rows, columns, file) {
  if (identical(columns, rows) || identical(columns, make.names(rows)) ||
    identical(columns, paste0("V", seq_along(rows)))) {
    return(cells)
  }
  for (name in utils::head(setdiff(rows, columns), 1)) {
    abort_matrix(file, "has a row for {.val {name}}, and no column.")
  }
  cells[, match(rows, columns), drop = FALSE]
}

abort_matrix <- function(file, problem, envir = parent.frame()) {
  message <- c(paste("{.file {file$path}}", problem), i = "Copy or make it again.")
  abort_cubreed("file", message, call = file$call, envir = envir)
}

# As read_grm_ids(). PLINK and GCTA list the IDs in a file of their own.
matrix_ids <- function(found, file) {
  size <- nrow(found$cells)
  names <- found[["names"]]
  rows <- seq_len(size)
  numberings <- list(NULL, as.character(rows), as.character(rows - 1L), paste0("V", rows))
  is_unnamed <- any(vapply(numberings, identical, TRUE, names))
  beside <- paste0(sub("(\\.sp)?(\\.gz)?$", "", file$path), ".id")
  listed <- if (!is.null(file$ids)) {
    if (!is_unnamed) {
      abort_cubreed("argument", "{.file {file$path}} has IDs of its own, such as
        {.val {some(names, 3)}}: leave out {.arg ids}.", call = file$call)
    }
    list(ids = as_unique_ids(file$ids, "`ids`", call = file$call))
  } else if (is_unnamed && file.exists(beside)) {
    read_grm_ids(beside, file$family_sep, file$encoding, file$call)
  } else {
    if (is_unnamed) report_unnamed_matrix(names, file)
    list(ids = names)
  }
  if (length(listed$ids) != size) {
    abort_cubreed("ids", "{.file {file$path}} has {counted(size, 'individual')}, but
                          {counted(length(listed$ids), 'ID')} are given for it.", call = file$call)
  }
  listed
}

report_unnamed_matrix <- function(names, file) {
  remedy <- "Give their IDs, in its order, as {.arg ids}."
  if (!isTRUE(names[1] %in% c("0", "1"))) {
    abort_cubreed("ids", c("{.file {file$path}} does not name its individuals.", i = remedy),
      call = file$call
    )
  }
  warn_cubreed("ids", c(
    "{.file {file$path}} numbers its individuals from {names[[1]]}, and those numbers are taken as
     their IDs.",
    i = paste(remedy, "BLUPF90 lists them in the second column of its _XrefID file.")
  ))
}

# ASReml's .giv is an inverse by definition. Other signs are not sure enough to act on.
holds_inverse <- function(file) {
  name <- sub("\\.gz$", "", basename(file$path))
  if (!is.null(file$inverse) || grepl("\\.giv$", name, ignore.case = TRUE)) {
    return(file$inverse %||% TRUE)
  }
  words <- "(?i)(?<![a-z])([agh](22)?i(?![a-z])|[aghk]?(rm|22)?inv(erse)?(?![a-z]))"
  header <- if (nchar(file$head$text[[1]]) < 40) file$head$text[[1]]
  is_in_header <- any(grepl("(?i)inv(erse)?\"?$|^\\s*!LDET", header, perl = TRUE))
  if (is_in_header || grepl(words, name, perl = TRUE)) {
    abort_cubreed("argument", c(
      "{.file {file$path}} may hold the inverse of a relationship matrix, by its name or header.",
      i = "Give {.code inverse = TRUE} if it does, and {.code inverse = FALSE} if not."
    ), call = file$call)
  }
  FALSE
}

invert_matrix <- function(cells, file) {
  check_factorisable(nrow(cells), "individual", "Read the matrix itself.", file$call)
  check_host_memory(16 * length(cells), "Read the matrix itself.", file$call)
  factor <- tryCatch(chol(cells), error = function(error) {
    abort_cubreed("relationship", c(
      "{.file {file$path}} is not positive definite, so it is not the inverse of relationships.",
      i = "Write it with more digits, and without equations for genetic groups."
    ), call = file$call)
  })
  inform_cubreed("file", "{.file {file$path}} holds an inverse, which is inverted.")
  chol2inv(factor)
}
