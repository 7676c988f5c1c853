# What the readers of genotype files share. `file` is the list that read_genotypes() makes of its
# arguments.

# Adds the `source` that holds the text in UTF-8, which lasts until `envir` ends, and its `head`:
# the `text` and the `number` of its first lines.
open_genotypes <- function(file, envir) {
  check_file(file$path, "path", file$call)
  check_encoding(file$encoding, file$call)
  file$source <- enc2native(path.expand(file$path))
  if (is_workbook(file$path)) {
    abort_cubreed("file", c(
      "{.file {file$path}} is named as a workbook, and genotypes are read from text.",
      i = "Save the sheet as CSV."
    ), call = file$call)
  }
  if (toupper(file$encoding) != "UTF-8") {
    file$source <- tempfile()
    do.call(on.exit, list(call("unlink", file$source), add = TRUE), envir = envir)
    write_together(file$source, 0, list(function(path) copy_as_utf8(file, path)), file$call)
  }
  file$head <- read_head(file)
  if (length(file$head$text) == 0) {
    abort_cubreed("file", "{.file {file$path}} is empty, or has only comments.", call = file$call)
  }
  file
}

read_head <- function(file, first = 1, lines = 100, bytes = 20000) {
  head <- or_abort_line(cpp_read_head(file$source, first, lines, bytes, file$progress), file)
  head$text <- iconv(head$text, "UTF-8", "UTF-8", sub = "?")
  head
}

# The file as a table whose header is the first line that matches `pattern`, however far down.
from_header <- function(file, pattern, expected) {
  find <- function(head) head$number[grep(pattern, head$text, ignore.case = TRUE, perl = TRUE)[1]]
  line <- find(file$head)
  if (is.na(line)) line <- find(read_head(file, file$head$number[[1]], 1e6, 1000))
  if (is.na(line)) {
    abort_cubreed("file", c(
      paste0("{.file {file$path}} has no header with ", expected, "."),
      i = "If it is of another kind, give its {.arg format}."
    ), call = file$call)
  }
  utils::modifyList(file, list(head = read_head(file, line), skip = 0, header = TRUE))
}

# Whether any of the first `lines` starts with `pattern`.
begins <- function(file, pattern, lines = 20) {
  text <- utils::head(file$head$text, lines)
  any(grepl(paste0("^[\\s\"]*(", pattern, ")"), text, perl = TRUE, ignore.case = TRUE))
}

copy_as_utf8 <- function(file, path) {
  from <- gzfile(file$path, encoding = file$encoding)
  on.exit(close(from))
  # A connection that readLines() has opened once decodes to UTF-8, and any other to the locale's.
  readLines(from, 0)
  open(from, "rt")
  to <- file(path, "wb")
  on.exit(close(to), add = TRUE)
  refuse <- function(problem) {
    abort_cubreed("file", "{.file {file$path}} cannot be read as {file$encoding} text.",
      parent = problem, call = file$call
    )
  }
  tryCatch(warning = refuse, while (length(lines <- readLines(from, 100, warn = FALSE)) > 0) {
    writeLines(lines, to, useBytes = TRUE)
  })
}

# The result of a reader in src/bind_formats.cpp, unless it is a problem. `hints(result)` gives
# further lines of the message.
or_abort_line <- function(code, file, hints = function(result) NULL) {
  result <- with_engine_errors(code, file$call)
  if (is.null(result[["problem"]])) {
    return(result)
  }
  binary <- if (grepl("zero byte", result$problem, fixed = TRUE)) {
    "Unpack an archive, and convert BCF with bcftools. For Excel's \"Unicode Text\", give
     {.code encoding = \"UTF-16\"}."
  }
  abort_line(file, result$line, "{result$problem}", c(i = binary) %||% hints(result))
}

# `lines` is the line of each of `text`.
as_utf8 <- function(text, lines, file) {
  text <- as.character(text)
  Encoding(text) <- "UTF-8"
  bad <- which(!validUTF8(text))[1]
  if (!is.na(bad)) {
    abort_line(file, rep_len(lines, length(text))[[bad]], "is not UTF-8 text.", c(
      i = "Give its {.arg encoding}: Excel on Windows writes {.val windows-1252} in western Europe."
    ))
  }
  text
}

most_head_cells <- 500

# The first `cells` of those of the first lines that are `kept`, with their `width` and `number`.
head_cells <- function(file, separator, kept = TRUE, number = file$head$number[kept]) {
  top <- or_abort_line(
    cpp_read_cells(file$source, number, separator, most_head_cells, file$progress), file
  )
  list(cells = Map(as_utf8, top$cells, number, list(file)), width = top$width, number = number)
}

# Such `cells` as a matrix, of up to `width` columns.
cell_matrix <- function(cells, width) {
  columns <- seq_len(min(width, most_head_cells))
  cells <- as.character(unlist(lapply(cells, `[`, columns)))
  matrix(replace(cells, is.na(cells), ""), ncol = length(columns), byrow = TRUE)
}

line_cells <- function(file, line, separator) {
  all <- .Machine$integer.max
  found <- or_abort_line(cpp_read_cells(file$source, line, separator, all, file$progress), file)
  as_utf8(found$cells[[1]], line, file)
}

# Commas may be decimal marks, so they come last.
genotype_separator <- function(lines) {
  marks <- c("\t", ";", ",")
  lines <- gsub("\"[^\"]*\"", "x", lines)
  held <- vapply(marks, function(mark) mean(grepl(mark, trim_blanks(lines), fixed = TRUE)), 0)
  c(marks[held > 0.5 | held == 0.5 & length(lines) == 2], " ")[[1]]
}

check_all_found <- function(wanted, found, noun, kind, file) {
  absent <- setdiff(wanted, found)
  if (length(absent) > 0 || identical(wanted, character())) {
    abort_cubreed(kind, c(
      if (length(absent) == 0) "No {noun} is asked for.",
      if (length(absent) > 0) "{.file {file$path}} has no {noun} {.val {some(absent)}}.",
      i = if (noun == "chromosome" && all(is.na(found))) "If it has no map, give {.arg map}.",
      i = "Names are matched as text, among those that the other choices leave."
    ), call = file$call)
  }
}

wanted_individuals <- function(ids, file) {
  check_all_found(file$individuals, ids, "individual", "ids", file)
  is.null(file$individuals) | ids %in% file$individuals
}

wanted_markers <- function(map, file) {
  wanted <- (is.null(file$markers) | map$marker %in% file$markers) &
    (is.null(file$chromosomes) | map$chromosome %in% file$chromosomes)
  check_all_found(file$chromosomes, map$chromosome[wanted], "chromosome", "markers", file)
  if (is.null(file$chromosomes)) {
    check_all_found(file$markers, map$marker, "marker", "markers", file)
  }
  wanted
}
