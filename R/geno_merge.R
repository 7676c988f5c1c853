# Merges the rows of individuals that are in several batches of a join.

# Returns the merged `genotypes`, and a table of the calls that are `gone`.
merge_repeated <- function(stacked, threads) {
  ids <- stacked$ids
  distinct <- distinct_ids(ids)
  individual <- match_ids(ids, distinct)
  merged <- cpp_merge_rows(stacked, individual - 1L, length(distinct), threads)
  found <- matrix(merged$disagreements, 4)
  found <- found[, order(found[1, ]), drop = FALSE]
  repeated <- unique(individual[duplicated(individual)])
  inform_cubreed("genotypes", c(
    "Merged {counted(length(repeated), 'individual')} that {cli::qty(length(repeated))}{?is/are} in
     more than one batch.",
    i = if (!is.null(stacked$phase)) "The phase is not kept."
  ))
  genotypes <- new_genotypes(
    merged$codes, distinct, stacked$map, stacked$ploidy, stacked$codes_per_allele,
    merged_pedigree(pedigree_of(stacked), individual, distinct)
  )
  # The calls that were compared are those of the batches, less those that are left.
  called <- function(x) ncol(x) - as.numeric(cpp_count_missing_calls(x, threads))
  differing <- tabulate(found[1, ], length(distinct))
  compared <- c(rowsum(called(stacked), individual)) - called(genotypes) - differing
  warn_if_other_samples(distinct[repeated], differing[repeated], compared[repeated])
  reason <- sprintf("called both %d and %d, so made missing", found[3, ], found[4, ])
  list(
    genotypes = genotypes,
    gone = dropped_table(reason, stacked$map$marker[found[2, ]], distinct[found[1, ]], 1)
  )
}

# Each takes the first sex and parents that its batches give.
merged_pedigree <- function(pedigree, individual, ids) {
  details <- lapply(pedigree[pedigree_details], function(x) {
    known <- which(!is.na(x))
    x[known][match(seq_along(ids), individual[known])]
  })
  for (name in c("sire", "dam", "sex")) {
    differing <- unique(ids[individual[which(pedigree[[name]] != details[[name]][individual])]])
    if (length(differing) > 0) {
      warn_cubreed("pedigree", "The batches differ in the {.field {name}} of
                                {.val {some(differing)}}. The first is kept.")
    }
  }
  do.call(new_genotype_pedigree, c(list(ids), details))
}

# Two samples of one individual differ at under 1% of their calls, and those of full sibs at a
# third.
warn_if_other_samples <- function(ids, differing, compared) {
  is_other <- differing > stats::qbinom(1e-4, compared, 0.05, lower.tail = FALSE)
  if (any(is_other)) {
    warn_cubreed("ids", c(
      "The samples of {.val {some(ids[is_other])}} seem to be of different individuals: up to
       {round(100 * max((differing / compared)[is_other]))}% of their calls disagree.",
      i = "Leave out the wrong sample and join again. {.fn check_parentage} may show which it is."
    ))
  }
}
