# Ways in which a model can be fitted as written, and yet not be the one that was meant.

# `records` is by trait, from match_records(). `relations` are those that its IDs were sought in.
report_records <- function(records, genotype_ids,
                           relations = list(list(ids = genotype_ids, absent = "not genotyped"))) {
  report_dropped_records(records)
  for (relation in relations[!duplicated(lapply(relations, `[[`, "absent"))]) {
    warn_nearly_matched_ids(records[[1]]$dropped, relation$ids, relation$absent)
  }
  report_codes_as_covariates(records)
  report_repeated_records(records)
}

# An ID without what spreadsheets and retyping change: letter case, spaces, leading zeros, and
# punctuation beside a letter. Between digits it stays, since 1-23 is not 12-3.
loose_id <- function(ids) {
  ids <- gsub("[\\s\\h]|(?<=[a-z])[-_./]|[-_./](?=[a-z])", "", tolower(ids), perl = TRUE)
  sub("^0+(?=.)", "", ids, perl = TRUE)
}

# Sentences on the `ids` that match none of the `known` ones but nearly do, or NULL.
describe_near_ids <- function(ids, known) {
  ids <- unique(ids[!is.na(ids)])
  if (length(ids) == 0) {
    return(NULL)
  }
  known <- resembling(known, ids)
  ids <- resembling(ids, known)
  near <- known[match(loose_id(ids), loose_id(known))]
  found <- which(!is.na(near))
  if (length(found) > 0) {
    only_case <- all(tolower(ids[found]) == tolower(near[found]))
    sprintf(
      "%s only in %s from a known one, as %s from %s.",
      paste(counted(length(found), "ID"), if (length(found) == 1) "differs" else "differ"),
      if (only_case) "letter case" else "letter case, spaces, punctuation or leading zeros",
      dQuote(ids[[found[[1]]]], FALSE), dQuote(near[[found[[1]]]], FALSE)
    )
  }
}

warn_nearly_matched_ids <- function(dropped, known, reason) {
  near <- describe_near_ids(dropped$id[dropped$reason == reason], known)
  if (!is.null(near)) {
    warn_cubreed("ids", c(
      "Among the records that are left out as {reason}, {near}",
      i = "IDs are matched exactly. If these are the same individuals, spell them alike."
    ))
  }
}

# Where nothing lists the individuals, each spelling of an ID makes another one.
warn_alike_ids <- function(ids) {
  loose <- loose_id(ids)
  again <- which(duplicated(loose))
  if (length(again) > 0) {
    warn_cubreed("ids", c(
      "{counted(length(again), 'ID')} {cli::qty(length(again))}{?is/are} spelt almost as another is,
       as in {.val {ids[loose == loose[[again[[1]]]]][1:2]}}.",
      i = "Each spelling is fitted as an individual. If these are the same ones, spell them alike."
    ))
  }
}

# The `residuals` are those of least squares. Their standard deviation is taken without the largest
# hundredth, or a few wrong records would hide each other. A trait of a few scores has no scale.
warn_outlying_records <- function(records, residuals) {
  count <- length(records$response)
  if (count < 30 || data.table::uniqueN(records$response) <= most_classes) {
    return(invisible())
  }
  sizes <- abs(residuals) * sqrt(records$weight)
  kept <- floor(0.99 * count)
  deviation <- sqrt(mean(sort(sizes, partial = kept)[seq_len(kept)]^2))
  far <- which(sizes > 10 * deviation)
  if (length(far) > 0 && deviation > 1e-6 * max(sizes)) {
    worst <- far[[which.max(sizes[far])]] # nolint: object_usage.
    warn_cubreed("records", c(
      "{counted(length(far), 'record')} of {.field {records$trait}} {cli::qty(length(far))}{?is/are}
       over 10 standard deviations from what the fixed effects predict.",
      x = "The furthest is {(records$response + records$offset)[[worst]]}, in row
           {records$row[[worst]]} of {.arg data}.",
      i = "A slipped decimal or a code for a missing value can take up most of the variance. Correct
           such records, or transform a trait that is skewed."
    ))
  }
}

# Words that name a group, alone or as part of a column's name.
group_words <- c(
  "batch", "block", "cage", "cg", "code", "cohort", "env", "environment", "family", "farm", "flock",
  "group", "herd", "hy", "hys", "id", "line", "loc", "location", "month", "pen", "rep", "season",
  "site", "tank", "trial", "year"
)

# Whole numbers that repeat, and are named as a group or written as codes are: large, and either
# close together, as years are, or all of one length.
looks_like_code <- function(x, name) {
  if (!is.numeric(x) || !is.null(dim(x)) || any(x != round(x))) {
    return(FALSE)
  }
  values <- unique(x)
  words <- strsplit(tolower(gsub("([a-z])([A-Z])", "\\1 \\2", name)), "[^a-z]+")[[1]]
  ends <- range(abs(values))
  signs <- c(
    named = utils::tail(c("", words), 1) %in% group_words,
    close = ends[[1]] >= 1000 & ends[[2]] < 1.05 * ends[[1]],
    one_length = ends[[1]] >= 1e4 & diff(floor(log10(ends + 0.5))) == 0
  )
  length(values) > 2 && length(x) >= 2 * length(values) && any(signs)
}

report_codes_as_covariates <- function(records) {
  codes <- unique(unlist(lapply(records, function(one) {
    is_bare <- vapply(as.list(attr(attr(one$frame, "terms"), "variables"))[-1], is.symbol, TRUE)
    columns <- as.list(one$frame)[is_bare & seq_along(is_bare) > 1]
    names(columns)[as.logical(unlist(Map(looks_like_code, columns, names(columns))))]
  })))
  if (length(codes) > 0) {
    inform_cubreed("formula", c(
      "{.field {codes}} {?is/are} fitted as {?a covariate/covariates}, with one slope{?/ each}, but
       {?its/their} numbers look like codes.",
      i = "For an effect of each level, write {.code factor({codes[[1]]})} or
           {.code (1 | {codes[[1]]})}. To confirm a slope, write {.code I({codes[[1]]})}."
    ))
  }
}

# Whether all that a model says of an individual, beside any random intercepts, is its one breeding
# value. That is always so in the sampler's model of one trait.
has_one_genetic_value <- function(records) {
  terms <- Filter(Negate(is_plain_term), records[["random"]])
  own <- Filter(function(term) any(part_variable_labels(term) %in% records$subjects), terms)
  is.null(records[["random"]]) ||
    (length(own) == 1 && identical(own[[1]]$left, 1) && length(value_terms(records)) > 0 &&
      !is_sire_model(records))
}

report_repeated_records <- function(records) {
  repeated <- vapply(Filter(has_one_genetic_value, records), function(one) {
    counts <- tabulate(one$individual)
    individuals <- sum(counts > 0)
    is_individual <- function(level) {
      nlevels(level) == individuals &&
        data.table::uniqueN(data.frame(level, one$individual)) == individuals
    }
    again <- sum(counts > 1)
    if (again == 0 || any(vapply(one$groups, is_individual, TRUE))) 0L else again
  }, 0L)
  if (any(repeated > 0)) {
    inform_cubreed("records", c(
      "{counted(max(repeated), 'individual')} {cli::qty(max(repeated))}{?has/have} repeated records,
       and the formula has no term for the individual, such as {.code (1 | id)}.",
      i = "Whatever an individual's records share is then taken as genetic, which raises h2 and the
           reliabilities. Add the term, unless they share nothing else."
    ))
  }
}
