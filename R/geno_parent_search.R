# The search of check_parentage() for the right parents. Individuals are rows of the genotypes.

with_suggestions <- function(links, family, calls, rates) {
  open <- which(links$compatible %in% FALSE | is.na(links$parent_row))
  if (length(open) == 0) {
    return(links)
  }
  pairs <- possible_parents(links, open, family, calls, rates)
  best_of <- function(pairs) nearest_parents(pairs[fits_calls(pairs, calls, rates), ])
  # A parent that is found for certain is then the mate in the search for the other.
  sure <- best_of(pairs)
  sure <- sure[!sure$link %in% sure$link[duplicated(sure$link)], ]
  other_role <- ifelse(pairs$role == "sire", "dam", "sire")
  mate <- sure$parent[match(paste(pairs$offspring, other_role), paste(sure$offspring, sure$role))]
  pairs$mate <- data.table::fcoalesce(pairs$mate, replace(mate, mate == pairs$parent, NA))
  pairs <- best_of(pairs)
  ids <- split(family$id[pairs$parent], pairs$link)
  at <- as.integer(names(ids))
  links$suggested[at[lengths(ids) == 1]] <- unlist(ids[lengths(ids) == 1], use.names = FALSE)
  links$alternatives[at[lengths(ids) > 1]] <- vapply(ids[lengths(ids) > 1], toString, "")
  links
}

# For each of the `open` links, those who have few enough conflicts and whom the pedigree allows.
possible_parents <- function(links, open, family, calls, rates) {
  # A link that has passed shows the quality of its offspring's sample.
  passed <- links[links$compatible %in% TRUE, ]
  mate <- match(links$row[open], passed$row)
  own_error <- (passed$conflicts / passed$markers)[mate]
  wanted <- data.table::data.table(
    link = open, offspring = links$row[open], role = links$role[open],
    mate = passed$parent_row[mate],
    error = pmax(max(rates$error, rates$tolerated / 8), own_error, na.rm = TRUE)
  )
  found <- data.table::as.data.table(cpp_search_parents(
    calls, unique(wanted$offspring) - 1L, max(wanted$error),
    least_searched_markers(max(wanted$error), rates$unrelated, nrow(family)), calls$threads
  ))
  pairs <- as.data.frame(merge(wanted, found, by = "offspring", allow.cartesian = TRUE))
  has_few <- pairs$conflicts <= most_conflicts(pairs$markers, pairs$error)
  pairs[has_few & could_be_parent(pairs, family), ]
}

# The fewest markers at which none of so many unrelated `candidates` is likely to pass.
least_searched_markers <- function(error, unrelated, candidates) {
  counts <- round(2^seq(3, 30, 0.125))
  passing <- stats::pbinom(most_conflicts(counts, error), counts, unrelated) * candidates
  as.integer(min(counts[passing < 0.01], 2^30))
}

# By what the pedigree says of the two.
could_be_parent <- function(pairs, family) {
  own <- pairs$offspring
  parent <- pairs$parent
  is_offspring <- (family$sire_row[parent] == own) %in% TRUE |
    (family$dam_row[parent] == own) %in% TRUE
  has_wrong_sex <- (family$sex[parent] == ifelse(pairs$role == "sire", "F", "M")) %in% TRUE
  # Births may be years, and a parent can be under a year old.
  is_younger <- (family$born[parent] > family$born[own]) %in% TRUE
  !is_offspring & !has_wrong_sex & !is_younger
}

# Whether each parent explains the offspring together with any mate, and is not too like it. A
# parent differs from its offspring at as many markers as the two are heterozygous at on average. A
# duplicate differs at none, and a full sib with no conflicts at about half as many.
fits_calls <- function(pairs, calls, rates) {
  if (nrow(pairs) == 0) {
    return(logical())
  }
  differs_from <- function(homozygote, other) {
    found <- count_conflicts(calls, other, homozygote, homozygote)
    found$conflicts / found$markers
  }
  differing <- differs_from(pairs$parent, pairs$offspring) +
    differs_from(pairs$offspring, pairs$parent)
  rows <- union(pairs$offspring, pairs$parent)
  own <- individual_heterozygosity(calls$genotypes[rows, ], calls$threads, calls$is_used)
  expected <- (own[match(pairs$offspring, rows)] + own[match(pairs$parent, rows)]) / 2
  # Related mates have offspring that are more like them, so a mate that is known is the better
  # test.
  fits <- differing > ifelse(is.na(pairs$mate), 0.75, 0.3) * expected
  mated <- which(fits & !is.na(pairs$mate))
  found <- count_conflicts(calls, pairs$offspring[mated], pairs$parent[mated], pairs$mate[mated])
  # Errors give up to three times as many conflicts among three as between two.
  most <- most_conflicts(found$markers, 3 * pairs$error[mated], rates$tolerated)
  replace(fits, mated, found$conflicts <= most)
}

# Keeps each link's parent with the lowest rate of conflicts, and any that are not clearly worse.
nearest_parents <- function(pairs) {
  pairs <- pairs[order(pairs$link, pairs$conflicts / pairs$markers), ]
  best <- pairs[match(pairs$link, pairs$link), ]
  shared <- (pairs$conflicts + best$conflicts) / (pairs$markers + best$markers)
  difference <- pairs$conflicts / pairs$markers - best$conflicts / best$markers
  pairs[difference <= 2.5 * sqrt(shared * (1 / pairs$markers + 1 / best$markers)), ]
}
