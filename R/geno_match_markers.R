# `new` genotypes, packed or as a matrix, with the markers and alleles of `map`, which `owner` has.
# The result also has a table of the markers that are `dropped`, which get no calls. `known()` gives
# the owner's frequencies, as seen_frequencies() does.
align_genotypes <- function(new, map, ploidy, owner, threads, arg = caller_arg(new),
                            call = caller_env(), strand = "auto", known = NULL) {
  force(arg)
  new <- as_new_genotypes(new, ploidy, owner, threads, arg, call)
  where <- cli::format_inline("{.arg {arg}}")
  match <- match_markers(map, new$map, strand, call)
  report_unmatched_markers(match, owner, arg, call)
  report_strands(match, where)
  aligned <- take_markers(new, match, map, threads, call)
  unnamed <- !has_alleles(map) | !has_alleles(new$map)[match$column]
  if (!is.null(known) && any(unnamed, na.rm = TRUE)) {
    check_counted_alleles(known(), seen_frequencies(aligned, threads), unnamed, owner, where)
  }
  list(genotypes = aligned, dropped = match$dropped)
}

take_markers <- function(genotypes, match, map, threads, call) {
  if (!any(match$turned) && identical(match$column, seq_len(ncol(genotypes)))) {
    genotypes$map <- map
    return(genotypes)
  }
  bytes <- packed_bytes(nrow(genotypes), nrow(map), genotypes$codes_per_allele)
  check_host_memory(bytes, "Use fewer individuals at a time.", call)
  subset_genotypes(genotypes, seq_len(nrow(genotypes)), match$column, threads, match$turned, map)
}

report_strands <- function(match, where) {
  used <- !is.na(match$column)
  flipped <- sum(match$flipped & used)
  doubtful <- sum(match$doubtful & used)
  if (flipped + doubtful > 0) {
    inform_cubreed("markers", c(
      if (flipped > 0) {
        "In {where}, {counted(flipped, 'marker')} on the other strand {cli::qty(flipped)}{?is/are}
         turned round."
      },
      if (doubtful > 0) {
        "In {where}, {counted(doubtful, 'A/T or C/G marker')} {cli::qty(doubtful)}{?is/are} matched
         by letter, as no marker shows a change of strand."
      },
      i = if (doubtful > 0) "{.code strand = \"unknown\"} leaves out such markers."
    ))
  }
}

check_strand <- function(strand, call = caller_env()) {
  check_choice(strand, c("auto", "same", "unknown"), call = call)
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

# Finds each marker of the map `from` in the map `to`. For each, the result has its `column` there,
# or NA; whether it is `turned`, counting the other allele; whether it is `flipped`, on the other
# strand; and whether its strand is `doubtful`. `dropped` is a table of those with no column.
match_markers <- function(from, to, strand = "auto", call = caller_env()) {
  check_marker_numbering(from, to, call)
  same_list <- is_same_list(from, to)
  column <- if (same_list) seq_len(nrow(from)) else match(from$marker, to$marker)
  repeated <- c(from$marker[duplicated(from$marker)], to$marker[duplicated(to$marker)])
  is_repeated <- !same_list & from$marker %in% repeated
  match <- match_alleles(from, map_rows_of(to, column), has_alleles(to))
  match$flipped <- match$flipped & !is_repeated

  # Where both strands have the same letters, only the other markers can show which one is meant.
  unsure <- strand == "unknown" || (strand == "auto" && any(match$flipped))
  reason <- match$reason
  reason[is.na(reason) & match$mirrored & unsure] <- "A/T or C/G on an unknown strand"
  reason[is_repeated] <- "with a repeated name"
  reason[is.na(column)] <- "absent"
  gone <- !is.na(reason)
  list(
    column = replace(column, gone, NA), turned = match$turned & !gone, flipped = match$flipped,
    doubtful = strand == "auto" & match$mirrored & match$turned,
    dropped = data.frame(marker = from$marker[gone], reason = reason[gone])
  )
}

# The base on the other strand, or NA for anything but one base.
complement <- function(allele) {
  unname(c(A = "T", C = "G", G = "C", T = "A")[allele])
}

# `to` has a row for each of `from`. `known` says which rows of its whole map have an allele.
match_alleles <- function(from, to, known) {
  is_mirrored <- function(map) (complement(map$allele) == map$other_allele) %in% TRUE
  is_bases <- function(map) {
    is_base <- function(allele) is.na(allele) | !is.na(complement(allele))
    is_base(map$allele) & is_base(map$other_allele)
  }
  mirrored <- (is_mirrored(from) | is_mirrored(to)) & has_alleles(from) & has_alleles(to)
  kept <- alleles_fit(from, to$allele, to$other_allele)
  turned <- !kept & alleles_fit(from, to$other_allele, to$allele)
  may_flip <- !kept & !turned & !mirrored & is_bases(from) & is_bases(to)
  flipped_kept <- may_flip & alleles_fit(from, complement(to$allele), complement(to$other_allele))
  flipped_turned <- may_flip & !flipped_kept &
    alleles_fit(from, complement(to$other_allele), complement(to$allele))
  flipped <- flipped_kept | flipped_turned

  reason <- rep(NA_character_, nrow(from))
  reason[!kept & !turned & !flipped] <- "with other alleles"
  # A map that names the alleles of other markers but not of this one has counted an allele that it
  # never saw, which could be either of the two.
  unnamed <- (has_alleles(from) & !has_alleles(to) & any(known)) |
    (has_alleles(to) & !has_alleles(from) & any(has_alleles(from)))
  reason[unnamed | (turned & could_be_respelt(
    from, to$allele, to$other_allele
  ))] <- "with unclear alleles"
  list(reason = reason, turned = turned | flipped_turned, flipped = flipped, mirrored = mirrored)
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

# Whether `x` and `y` could be the same. An NA agrees with anything.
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
