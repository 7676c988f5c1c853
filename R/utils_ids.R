# IDs are text everywhere. `where` names their source in an error.

as_ids <- function(x, where, call = caller_env()) {
  x <- x %||% character() # From R 4.4, NULL is not atomic.
  if (!is.atomic(x) || length(dim(x)) > 1) {
    abort_cubreed("ids", "The IDs in {where} must be text, not {.obj_type_friendly {x}}.",
      call = call
    )
  }
  # A double cannot hold every digit of a 64-bit integer.
  if (inherits(x, "integer64")) {
    load_class_methods("bit64", "integer64", call)
  } else {
    x <- plain_values(x, call)
  }
  if (!is.double(x) || is.object(x)) {
    return(in_utf8(x, where, call))
  }
  if (any(abs(x) >= 2^53, na.rm = TRUE)) {
    abort_cubreed("ids", c(
      "The IDs in {where} are numbers too long to have kept their last digits.",
      i = "Read them as text, as {.fn read_phenotypes} does."
    ), call = call)
  }
  # as.character() would write 100000 as 1e+05.
  ifelse(x == round(x), sprintf("%.0f", x), as.character(x))
}

# Converts text to UTF-8. Bytes that the locale cannot read are taken to be UTF-8 already, since
# enc2utf8() alone would spell them out, as in "<c3>".
in_utf8 <- function(x, where, call = caller_env()) {
  x <- as.character(x)
  unread <- which(if (l10n_info()[["UTF-8"]]) !validUTF8(x) else is.na(iconv(x, "", "UTF-8")))
  unread <- unread[Encoding(x[unread]) == "unknown"]
  Encoding(x[unread]) <- "UTF-8"
  bad <- x[unread][!validUTF8(x[unread])]
  if (length(bad) > 0) {
    abort_cubreed("ids", c(
      "{.val {iconv(bad[[1]], 'UTF-8', 'UTF-8', 'byte')}} in {where} has an unknown encoding.",
      i = "Give the file's encoding when you read it, or convert the text with {.fn iconv}."
    ), call = call)
  }
  enc2utf8(x)
}

is_blank <- function(ids) {
  is.na(ids) | !nzchar(ids)
}

# The IDs as text, with NA for an empty one.
blank_as_missing <- function(ids) {
  ids <- as.character(ids)
  replace(ids, is_blank(ids), NA)
}

# As match(), which would hash every one of the `known` IDs anew.
match_ids <- function(ids, known) {
  data.table::chmatch(as.character(ids), as.character(known))
}

# As unique(), likewise.
distinct_ids <- function(ids) {
  ids[present_levels(match_ids(ids, ids))]
}

# Those of `ids` that might differ from one of `others` only in letter case, zeros, spaces or
# punctuation. It spares a closer comparison the millions of IDs that cannot.
resembling <- function(ids, others) {
  ids[cpp_id_fingerprints(as.character(ids)) %in% cpp_id_fingerprints(as.character(others))]
}

as_unique_ids <- function(x, where, remedy = NULL, call = caller_env()) {
  ids <- as_ids(x, where, call)
  blank <- which(is_blank(ids))
  if (length(blank) > 0) {
    abort_cubreed("ids", c(
      "Individual {blank[[1]]} in {where} has no ID.",
      i = "Give each individual an ID: records are matched to genotypes by it."
    ), call = call)
  }
  repeated <- unique(ids[duplicated(ids)])
  if (length(repeated) > 0) {
    abort_cubreed("ids", c(
      "{length(repeated)} ID{?s} {?is/are} duplicated in {where}: {.val {some(repeated)}}.",
      i = "Keep one sample of each individual, or give the others IDs of their own.",
      i = remedy
    ), call = call)
  }
  ids
}

as_marker_names <- function(x, call = caller_env()) {
  names <- as_ids(x, "the marker names", call)
  blank <- which(is_blank(names))
  if (length(blank) > 0) {
    abort_cubreed("markers", c(
      "Marker {blank[[1]]} has no name.",
      i = "Name every marker: {.fn predict} matches them by name."
    ), call = call)
  }
  names
}
