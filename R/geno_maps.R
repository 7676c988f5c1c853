# A map is a data frame with a row for each marker: its name, its place and its alleles.

map_details <- c("chromosome", "position", "allele", "other_allele", "cm")

new_map <- function(marker, chromosome = NA, position = NA, allele = NA, other_allele = NA,
                    cm = NA) {
  along <- function(x) {
    rep_len(if (is.character(x)) replace(x, !nzchar(x), NA) else x, length(marker))
  }
  data.frame(
    marker = marker, chromosome = along(in_utf8(chromosome, "the map", NULL)),
    position = along(as.numeric(plain_values(position))), allele = along(as.character(allele)),
    other_allele = along(as.character(other_allele)), cm = along(as.numeric(cm))
  )
}

# A map that was stored in format 1 has no genetic positions.
with_cm <- function(map) {
  map[["cm"]] <- map[["cm"]] %||% rep(NA_real_, length(map$marker))
  map
}

map_rows_of <- function(map, rows) {
  picked <- list2DF(lapply(with_cm(map), `[`, rows))
  count <- numbered_count(map)
  if (!identical(numbered_count(picked), count)) attr(picked, "numbered") <- count
  picked
}

has_alleles <- function(map) {
  !is.na(map$allele) | !is.na(map$other_allele)
}

# A user's data frame as a list of the columns that are known, under their own names.
map_columns <- function(map, call) {
  known <- rlang::set_names(c("marker", map_details))
  at <- if (is.data.frame(map)) {
    vapply(known, function(name) column_position(names(map), name, "`map`", "markers", call), 0L)
  }
  if (is.null(at) || is.na(at[["marker"]])) {
    abort_argument(map, "a data frame with the column {.field marker}", "map", call)
  }
  unused <- names(map)[-at[!is.na(at)]]
  if (length(unused) > 0) {
    warn_cubreed("markers", c(
      "In {.arg map}, {cli::qty(unused)}column{?s} {.field {some(unused)}} {?is/are} not kept.",
      i = "The names that are known are {.field {map_details}}."
    ))
  }
  columns <- lapply(at[!is.na(at)], function(k) map[[k]])
  check_map_types(columns, call)
  columns$marker <- as_marker_names(columns$marker, call)
  columns
}

check_map_types <- function(map, call) {
  filled <- Filter(function(v) !all(is.na(v)), as.list(map))
  for (name in c("position", "cm")) {
    if (!is.numeric(filled[[name]] %||% 0) || any(is.infinite(filled[[name]]))) {
      abort_cubreed("markers", "The {.field {name}} in {.arg map} must be numeric and finite.",
        call = call
      )
    }
  }
  if (is.logical(filled[["allele"]]) || is.logical(filled[["other_allele"]])) {
    abort_cubreed("markers", c(
      "The alleles in {.arg map} are logical values.",
      i = "Read them as text: R takes the allele T for TRUE."
    ), call = call)
  }
}

# The map's rows for the `count` markers called `names`.
align_map <- function(map, names, count, call = caller_env()) {
  if (is.null(map)) {
    return(new_map(as_marker_names(names %||% paste0("marker_", seq_len(count)), call)))
  }
  map <- map_columns(map, call)
  listed <- map$marker
  if (is.null(names) && length(listed) != count) {
    abort_cubreed("markers", c(
      "{.arg x} has {count} unnamed marker{?s}, but {.arg map} has {length(listed)}.",
      i = "Name the columns of {.arg x}, so that they can be matched."
    ), call = call)
  }
  names <- as_marker_names(names %||% listed, call)
  rows <- if (identical(names, listed)) seq_len(count) else find_in_map(names, listed, call)
  do.call(new_map, lapply(map, `[`, rows))
}

find_in_map <- function(names, listed, call) {
  unclear <- names[!names %in% listed | names %in% listed[duplicated(listed)]]
  if (length(unclear) > 0) {
    abort_cubreed("markers", c(
      "{.arg map} must list each marker of {.arg x} once.",
      x = "{length(unclear)} {?is/are} absent or repeated: {.val {some(unclear)}}.",
      i = "{.fn read.csv} and {.fn data.frame} alter names unless {.code check.names = FALSE}."
    ), call = call)
  }
  match(names, listed)
}

# The column that places the markers: "position", or "cm" on a map that is only genetic.
map_scale <- function(map) {
  is_genetic <- !any(map$position > 0, na.rm = TRUE) && any(map[["cm"]] > 0, na.rm = TRUE)
  if (is_genetic) "cm" else "position"
}

# The rows of the markers that have a place, in map order. Chromosomes go by number, then by name.
map_order <- function(map, with_position = TRUE) {
  placed <- !map$chromosome %in% c(NA, "0")
  has_positions <- any(map$position[placed] > 0, na.rm = TRUE)
  if (with_position || has_positions) {
    placed <- placed & has_positions & (map$position >= 0) %in% TRUE
  }
  number <- suppressWarnings(as.numeric(sub("^[[:alpha:]_]*([0-9]+).*", "\\1", map$chromosome)))
  rows <- order(number, map$chromosome, map$position, method = "radix")
  rows[placed[rows]]
}

has_centimorgans <- function(map) {
  any(map[["cm"]] != 0 & !map$chromosome %in% c(NA, "0"), na.rm = TRUE)
}

# Each marker's genetic position, or NA. A rate of `cm_per_mb` takes the place of the map's own.
centimorgans <- function(map, cm_per_mb, call) {
  if (!is.null(cm_per_mb)) {
    check_number(cm_per_mb, "a positive number", function(x) x > 0 && x < Inf, call = call)
    check_base_pairs(map$position, call)
    map$cm <- ifelse(map$position > 0, map$position * cm_per_mb / 1e6, NA)
  }
  if (!has_centimorgans(map)) {
    has_positions <- length(map_order(map)) > 0
    abort_cubreed("map", c(
      "The markers have no {if (has_positions || is.null(cm_per_mb)) 'genetic '}positions.",
      i = "Read the genotypes with a {.arg map} that has each one's {.field chromosome} and
           {.field cm}.",
      i = if (has_positions) "Or give a rate for each megabase, as in {.code cm_per_mb = 1}."
    ), call = call)
  }
  replace(map$cm, map$chromosome %in% c(NA, "0"), NA)
}

# Centimorgans or megabases that were taken for base pairs would link each chromosome fully.
check_base_pairs <- function(position, call) {
  last <- max(0, position, na.rm = TRUE)
  if (last > 0 && last < 5000) {
    abort_cubreed("map", c(
      "{.arg cm_per_mb} needs positions in base pairs, and the largest is {signif(last, 4)}.",
      i = "If they are centimorgans, name the map's column {.field cm}."
    ), call = call)
  }
}

# The markers that have a genetic position, by chromosome and then along it.
genetic_order <- function(chromosome, cm) {
  order(chromosome, cm, method = "radix", na.last = NA)
}
