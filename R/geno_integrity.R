# Genotypes are a plain list, whose fields a user can edit until they no longer agree.

# The first fault in words, or NULL.
damage_to <- function(x) {
  if (!has_valid_coding(x)) {
    "its ploidy does not fit the coding of its calls"
  } else if (!are_names(x$ids) || anyDuplicated(x$ids) > 0) {
    "its IDs are not text, or are missing or repeated"
  } else if (!is_valid_map(x$map)) {
    "its map lacks a column, or has one of the wrong type or length"
  } else if (!has_fitting_codes(x) || !has_all_individuals(x)) {
    "its calls do not fit its IDs and its map"
  } else if (x$format > 1 && any(mapply(is_reordered, dimnames(x), x$packed_names))) {
    "its IDs or its map have been reordered, and its calls have not"
  } else if (!is.null(x$pedigree) && !is_table_of(x$pedigree, pedigree_details, length(x$ids))) {
    "its pedigree does not fit its IDs"
  }
}

are_names <- function(x) {
  is.character(x) && !anyNA(x)
}

is_table_of <- function(table, columns, rows) {
  is.data.frame(table) && all(columns %in% names(table), lengths(table)[columns] == rows)
}

has_valid_coding <- function(x) {
  is_number(x$ploidy) && x$ploidy %in% 1:32 && is_number(x$codes_per_allele) &&
    x$codes_per_allele %in% c(if (x$ploidy <= 2) 1, 60000 %/% x$ploidy)
}

is_valid_map <- function(map) {
  is_place <- function(x) is.numeric(x) || all(is.na(x))
  columns <- c("marker", setdiff(map_details, "cm"), intersect("cm", names(map)))
  is.data.frame(map) && is_table_of(map, columns, nrow(map)) && are_names(map$marker) &&
    is_place(map$position) && is_place(map[["cm"]])
}

has_fitting_codes <- function(x) {
  bytes <- packed_bytes(length(x$ids), nrow(x$map), x$codes_per_allele)
  fits <- function(codes) is.raw(codes) && length(codes) == bytes
  fits(x$codes) && (is.null(x$phase) || (is_diploid_calls(x) && fits(x$phase)))
}

# A name may be changed in place, but sorting the names would give each another's calls.
is_reordered <- function(names, packed) {
  !identical(names, packed) && all(names %in% packed, packed %in% names)
}

# Four individuals share a byte, so the bytes alone do not show their number. In format 1, a lost
# ID leaves calls in the spare bits at the end of each marker.
has_all_individuals <- function(x) {
  count <- length(x$ids)
  if (x$format > 1) {
    return(is.list(x$packed_names) && identical(lengths(x$packed_names), c(count, nrow(x$map))))
  }
  last_bytes <- if (x$codes_per_allele == 1 && count %% 4 > 0) {
    x$codes[seq_len(nrow(x$map)) * ceiling(count / 4)]
  }
  all(as.integer(last_bytes) < 4^(count %% 4))
}
