#' @rdname genotypes
#' @export
summary.cubreed_genotypes <- function(object, ..., threads = NULL) {
  check_genotypes(object)
  threads <- resolve_threads(threads)
  markers <- summarise_markers(object, seq_len(nrow(object)), threads)
  tests <- if (is_diploid_calls(object)) {
    hardy_weinberg(genotype_tally(markers, nrow(object)), threads)
  } else {
    list(heterozygosity = markers$mean * NA, hwe_p = markers$mean * NA)
  }
  is_cm <- names(object$map) == "cm"
  figures <- list(
    markers = data.frame(
      object$map[!is_cm],
      frequency = markers$frequency, maf = pmin(markers$frequency, 1 - markers$frequency),
      call_rate = markers$called / nrow(object), tests, object$map[is_cm]
    ),
    individuals = data.frame(
      id = object$ids, call_rate = 1 - cpp_count_missing_calls(object, threads) / ncol(object)
    )
  )
  structure(with_sex_chromosomes(figures, object, threads), class = "cubreed_genotypes_summary")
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
  uncalled <- tally$called == 0
  list(
    heterozygosity = replace(tally$heterozygotes / tally$called, uncalled, NA),
    hwe_p = replace(p, uncalled, NA)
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
  writeLines(c(
    paste(counted(nrow(x$individuals), "individual"), "by", counted(nrow(x$markers), "marker")),
    sprintf(
      "Missing calls: %.2f%%. Markers with one allele only: %s. With no calls: %s.",
      100 * (1 - mean(x$markers$call_rate)), big_number(sum(x$markers$maf %in% 0)),
      big_number(sum(is.na(x$markers$maf)))
    )
  ))
  figures <- list(
    "Minor allele frequency" = x$markers$maf, "Call rate of markers" = x$markers$call_rate,
    "Call rate of individuals" = x$individuals$call_rate,
    "Heterozygosity" = x$markers$heterozygosity, "Hardy-Weinberg p" = x$markers$hwe_p
  )
  figures <- Filter(function(values) !all(is.na(values)), figures)
  quartiles <- c(min = 0, "25%" = 0.25, median = 0.5, "75%" = 0.75, max = 1)
  table <- vapply(figures, stats::quantile, quartiles, quartiles, na.rm = TRUE)
  print(t(table), digits = digits)
  invisible(x)
}
