# `new` genotypes, packed or as a matrix, with the markers and alleles of `map`, which `owner` has.
# The result also has a table of the markers that are `dropped`, which get no calls.
align_genotypes <- function(new, map, ploidy, owner, threads, arg = caller_arg(new),
                            call = caller_env()) {
  force(arg)
  new <- as_new_genotypes(new, ploidy, owner, threads, arg, call)
  match <- match_markers(map, new$map)
  report_unmatched_markers(match, owner, arg, call)
  if (any(match$turned) || !identical(match$column, seq_len(ncol(new)))) {
    columns <- replace(match$column - 1L, is.na(match$column), -1L)
    new$codes <- cpp_subset_genotypes(new, seq_len(nrow(new)) - 1L, columns, match$turned, threads)
  }
  new$map <- map
  list(genotypes = new, dropped = match$dropped)
}

as_new_genotypes <- function(new, ploidy, owner, threads, arg, call) {
  if (is.matrix(new)) {
    if (is.null(colnames(new))) {
      abort_cubreed("markers", c(
        "{.arg {arg}} has no column names.",
        i = "Name its markers: they are matched by name, never by position."
      ), call = call)
    }
    return(as_genotypes(new, ploidy = ploidy, threads = threads))
  }
  check_genotypes(new, arg, call)
  if (new$ploidy != ploidy) {
    abort_cubreed("genotypes", c(
      "{.arg {arg}} has ploidy {new$ploidy}, and {owner} has ploidy {ploidy}.",
      i = "If they are the same in truth, give {.arg ploidy} to {.fn as_genotypes}."
    ), call = call)
  }
  new
}

report_unmatched_markers <- function(match, owner, arg, call) {
  gone <- match$dropped
  if (all(is.na(match$column))) {
    abort_cubreed("markers", c(
      "No marker of {owner} can be used in {.arg {arg}}: {format_reasons(gone$reason)}.",
      x = "Among them are {.val {some(gone$marker)}}.",
      i = "Check that both sets use the same marker names, and code alleles in the same way."
    ), call = call)
  }
  if (nrow(gone) > 0) {
    warn_cubreed("markers", c(
      "{big_number(nrow(gone))} of the {counted(length(match$column), 'marker')} of {owner} cannot
       be used in {.arg {arg}}: {format_reasons(gone$reason)}.",
      i = "{cli::qty(nrow(gone))}{.val {some(gone$marker)}} count{?s/} as missing. Call
           {.fn dropped} on the result for a list."
    ))
  }
}

# Finds each marker of the map `from` in the map `to`. The result has its `column` there, or NA;
# whether it is `turned`, counting the other allele; and a table of the markers that are `dropped`.
match_markers <- function(from, to) {
  same_list <- is_same_list(from, to)
  column <- if (same_list) seq_len(nrow(from)) else match(from$marker, to$marker)
  repeated <- c(from$marker[duplicated(from$marker)], to$marker[duplicated(to$marker)])
  allele <- to$allele[column]
  other_allele <- to$other_allele[column]
  kept <- alleles_fit(from, allele, other_allele)
  turned <- !kept & alleles_fit(from, other_allele, allele)

  reason <- rep(NA_character_, nrow(from))
  reason[!kept & !turned] <- "with other alleles"
  reason[turned & could_be_respelt(from, allele, other_allele)] <- "with unclear alleles"
  reason[!same_list & from$marker %in% repeated] <- "with a repeated name"
  reason[is.na(column)] <- "absent"
  gone <- !is.na(reason)
  list(
    column = replace(column, gone, NA), turned = turned,
    dropped = data.frame(marker = from$marker[gone], reason = reason[gone])
  )
}

# Markers that share a name are told apart by their places.
is_same_list <- function(from, to) {
  places <- function(map) {
    shared <- map$marker %in% map$marker[duplicated(map$marker)]
    map[shared, c("marker", "chromosome", "position")]
  }
  identical(from$marker, to$marker) && identical(places(from), places(to)) &&
    all(places(from)$position > 0, !anyDuplicated(places(from))) %in% TRUE
}

# Where only the counted alleles are known, A against T or a may be one allele in two spellings.
could_be_respelt <- function(map, allele, other_allele) {
  own <- toupper(map$allele)
  respelt <- toupper(allele) == own | toupper(allele) == chartr("ACGT", "TGCA", own)
  is.na(map$other_allele) & is.na(other_allele) & respelt %in% TRUE
}

# What is unknown agrees with anything.
agree <- function(x, y) {
  is.na(x) | is.na(y) | x == y
}

# Whether `map` could be counting `allele`. With one allele unknown on each side, the two that are
# known can still rule that out.
alleles_fit <- function(map, allele, other_allele) {
  direct <- (map$allele == allele | map$other_allele == other_allele) %in% TRUE
  crossed <- (map$allele == other_allele | map$other_allele == allele) %in% TRUE
  agree(map$allele, allele) & agree(map$other_allele, other_allele) & (direct | !crossed)
}
