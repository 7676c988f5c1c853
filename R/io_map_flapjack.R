# Flapjack's map: a marker, its chromosome and its position on each line, with no header.

# The rows that are not comments. Flapjack separates cells by tabs, and its names may hold spaces.
flapjack_rows <- function(lines, file) {
  sep <- if (any(grepl("\t", lines[!startsWith(lines, "#")], fixed = TRUE))) "\t" else " "
  rows <- split_cells(paste0(sub("^#.*", "", lines), "\n", collapse = ""), sep, file)
  # A line of two cells gives a chromosome's length.
  take_rows(rows, rows$width > 2 | rows$width == 1 & nzchar(unlist(rows$columns[1])))
}

# PLINK's .map can have three columns too, but starts with the chromosome.
is_flapjack_map <- function(lines) {
  if (any(grepl("^#\\s*fjFile\\s*=\\s*MAP", utils::head(lines, 5), ignore.case = TRUE))) {
    return(TRUE)
  }
  cells <- strsplit(utils::head(grep("^[^#]", lines, value = TRUE), 1000), "[ \t]+")
  cells <- do.call(rbind, if (all(lengths(cells) %in% 2:3)) cells[lengths(cells) == 3] else list())
  if (is.null(cells) || is.na(as_decimal(cells[1, 3])) || has_commented_names(lines)) {
    return(FALSE)
  }
  distinct <- c(length(unique(cells[, 1])), length(unique(cells[, 2])))
  are_chromosomes <- function(x) all(grepl("^(?i)(chr|lg)?(\\d+[a-z]?|[xyzw]|mt)$", x, perl = TRUE))
  !are_chromosomes(cells[, 1]) && (distinct[[1]] > distinct[[2]] || are_chromosomes(cells[, 2]))
}

read_flapjack_map <- function(lines, file, dec) {
  rows <- flapjack_rows(lines, file)
  if (length(rows$line) == 0) {
    abort_cubreed("file", "{.file {file$path}} lists no markers.", call = file$call)
  }
  for (row in utils::head(which(rows$width != 3), 1)) {
    abort_line(file, rows$line[[row]], "does not have a marker, a chromosome and a position.")
  }
  place <- as_positions(rows$columns[[3]], dec %||% ".", c(file, rows[c("line", "sep")]))
  # No chromosome is a hundred Morgans long.
  in_bp <- any(place > 1e4, na.rm = TRUE)
  new_map(
    as_marker_names(rows$columns[[1]], file$call), rows$columns[[2]],
    position = if (in_bp) place else NA, cm = if (in_bp) NA else place
  )
}
