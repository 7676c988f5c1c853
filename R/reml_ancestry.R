# What a fit works out from its pedigree once, and keeps as `training$ancestry` for whatever opens
# its solver again. R/ped_relationships.R describes an ancestry.

fit_ancestry <- function(training, context) {
  pedigree <- training[["pedigree"]]
  if (is.null(pedigree)) {
    return(NULL)
  }
  ancestry <- list(inbreeding = trace_inbreeding(pedigree, context$threads)$inbreeding)
  if (training$align && !is.null(training[["genotypes"]])) {
    genotyped <- data.table::chmatch(training$genotypes$ids, pedigree$id)
    ancestry$alignment <- alignment_covariate(
      with_ancestry(pedigree, ancestry), genotyped, context$threads, context$call
    )
  }
  ancestry
}

# A test for require_fields().
is_ancestry_of <- function(pedigree) {
  function(x) {
    count <- NROW(pedigree)
    is.list(x) && numbers(count, -1)(x[["inbreeding"]]) && all(x$inbreeding <= 1) &&
      optional(numbers(count))(x[["alignment"]])
  }
}
