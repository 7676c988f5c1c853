#' @rdname genotypes
#' @export
summary.cubreed_genotypes <- function(object, ..., threads = NULL) {
  check_genotypes(object)
  threads <- resolve_threads(threads)
  markers <- summarise_markers(object, seq_len(nrow(object)), threads)
  tests <- if (is_diploid_calls(object)) {
    hardy_weinberg(genotype_tally(markers, nrow(object)), threads)
  } else {
    mixed <- if (object$ploidy > 1) cpp_heterozygotes_by_marker(object, threads) else NA
    list(heterozygosity = share_of(mixed, markers$called), hwe_p = markers$mean * NA)
  }
  is_cm <- names(object$map) == "cm"
  figures <- list(
    markers = data.frame(
      object$map[!is_cm],
      frequency = markers$frequency, maf = pmin(markers$frequency, 1 - markers$frequency),
      call_rate = markers$called / nrow(object), tests, object$map[is_cm]
    ),
    individuals = data.frame(
      id = object$ids, call_rate = 1 - cpp_count_missing_calls(object, threads) / ncol(object),
      heterozygosity = individual_heterozygosity(object, threads)
    )
  )
  structure(with_sex_chromosomes(figures, object, threads), class = "cubreed_genotypes_summary")
}

# At the markers that are `used`, which by default are those on autosomes.
individual_heterozygosity <- function(genotypes, threads, used = NULL) {
  if (genotypes$ploidy == 1) {
    return(rep(NA_real_, nrow(genotypes)))
  }
  used <- used %||% is.na(chromosome_kinds(genotypes$map$chromosome))
  called <- sum(used) - cpp_sum_over_missing_calls(genotypes, as.numeric(used), threads)
  share_of(cpp_heterozygotes_by_individual(genotypes, used, threads), called)
}

share_of <- function(part, whole) {
  replace(part / whole, whole == 0, NA)
}

# From summarise_markers() of so many diploids. The counts' sum and sum of squares give the number
# of heterozygotes.
genotype_tally <- function(markers, individuals) {
  copies <- round(markers$mean * markers$called)
  heterozygotes <- round(copies * (2 - markers$mean) - markers$variance * individuals)
  list(called = markers$called, copies = copies, heterozygotes = heterozygotes)
}

hardy_weinberg <- function(tally, threads) {
  p <- cpp_hardy_weinberg(tally$called, tally$copies, tally$heterozygotes, threads)
  list(
    heterozygosity = share_of(tally$heterozygotes, tally$called),
    hwe_p = replace(p, tally$called == 0, NA)
  )
}

# Each marker's `called`, `mean`, `variance` and `frequency` among the individuals in `rows`.
summarise_markers <- function(genotypes, rows, threads) {
  markers <- cpp_summarise_markers(genotypes, rows - 1L, threads)
  markers$frequency <- replace(markers$mean / genotypes$ploidy, markers$called == 0, NA)
  markers
}

#' @export
print.cubreed_genotypes_summary <- function(x, digits = 3, ...) {
  writeLines(describe_quality(x))
  print(quality_quartiles(x), digits = digits)
  invisible(x)
}

describe_quality <- function(x) {
  c(
    paste(counted(nrow(x$individuals), "individual"), "by", counted(nrow(x$markers), "marker")),
    sprintf(
      "Missing calls: %.2f%%. Markers with one allele only: %s. With no calls: %s.",
      100 * (1 - mean(x$markers$call_rate)), big_number(sum(x$markers$maf %in% 0)),
      big_number(sum(is.na(x$markers$maf)))
    )
  )
}

quality_figures <- function(x) {
  Filter(function(values) !all(is.na(values)), list(
    "Minor allele frequency" = x$markers$maf, "Call rate of markers" = x$markers$call_rate,
    "Call rate of individuals" = x$individuals$call_rate,
    "Heterozygosity of markers" = x$markers$heterozygosity,
    "Heterozygosity of individuals" = x$individuals$heterozygosity,
    "Hardy-Weinberg p" = x$markers$hwe_p
  ))
}

quality_quartiles <- function(x) {
  quartiles <- c(min = 0, "25%" = 0.25, median = 0.5, "75%" = 0.75, max = 1)
  t(vapply(quality_figures(x), stats::quantile, quartiles, quartiles, na.rm = TRUE))
}
