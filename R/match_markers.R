# Finds each marker of the map `from` in the map `to`. The result has its `column` there, or NA;
# whether it is `turned`, counting the other allele; and a table of the markers that are `dropped`.
match_markers <- function(from, to) {
  same_list <- identical(from$marker, to$marker) &&
    (!anyDuplicated(from$marker) || all(agree(from$position, to$position)))
  column <- if (same_list) seq_len(nrow(from)) else match(from$marker, to$marker)
  repeated <- c(from$marker[duplicated(from$marker)], to$marker[duplicated(to$marker)])
  allele <- to$allele[column]
  other_allele <- to$other_allele[column]
  kept <- alleles_fit(from, allele, other_allele)
  turned <- !kept & alleles_fit(from, other_allele, allele)

  reason <- rep(NA_character_, nrow(from))
  reason[!kept & !turned] <- "with other alleles"
  reason[!same_list & from$marker %in% repeated] <- "with a repeated name"
  reason[is.na(column)] <- "absent"
  gone <- !is.na(reason)
  list(
    column = replace(column, gone, NA), turned = turned,
    dropped = data.frame(marker = from$marker[gone], reason = reason[gone])
  )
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
