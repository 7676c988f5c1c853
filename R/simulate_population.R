#' Simulate a population with genotypes and records
#'
#' Simulates diploids with linked markers, and one record of an additive trait for each.
#'
#' Markers are evenly spaced on chromosomes of 1 Morgan and 100 Mb. Each haplotype is a mosaic of 32
#' founder haplotypes, in segments of 10 cM on average, and the founders are in linkage
#' disequilibrium over about 0.5 cM. The QTL are a random set of the markers, with normal effects.
#' The true values have mean 0 and variance `h2` in the sample, and the rest of `y` is normal with
#' variance `1 - h2`. Sex has no effect.
#'
#' @param n The number of individuals.
#' @param markers The number of markers.
#' @param qtl The number of markers with an effect.
#' @param h2 The heritability, from 0 to 1.
#' @param chromosomes The number of chromosomes.
#' @param missing_rate The chance that a call is missing. True values come from the complete calls.
#' @inheritParams fit_bayes
#' @returns A list:
#' * `genotypes`: [packed genotypes][genotypes].
#' * `phenotypes`: a data frame of `id`, `sex` (`"F"` or `"M"`), `y` and `true_value`.
#' * `qtl`: a data frame of each QTL's `marker` and the `effect` of its counted allele.
#' @export
#' @examples
#' herd <- simulate_population(n = 200, markers = 1000, qtl = 20, h2 = 0.4, seed = 1)
#' herd$genotypes
#' head(herd$phenotypes)
simulate_population <- function(n = 1000, markers = 5000, qtl = min(100, markers), h2 = 0.5,
                                seed = NULL, ..., chromosomes = min(10, markers), missing_rate = 0,
                                threads = NULL) {
  check_no_dots(...)
  check_count(n)
  check_count(markers)
  check_count(qtl, max = markers)
  check_number(h2, "a number from 0 to 1", function(x) x >= 0 && x <= 1)
  check_count(chromosomes, max = markers)
  check_number(missing_rate, "at least 0 and below 1", function(x) x >= 0 && x < 1)
  threads <- resolve_threads(threads)
  bytes <- packed_bytes(n, markers) + 200 * n + (200 + 17 * threads) * markers
  check_host_memory(bytes, "Simulate fewer individuals or markers.")

  chromosome <- floor((seq_len(markers) - 1) * as.numeric(chromosomes) / markers) + 1
  sizes <- tabulate(chromosome)
  morgans <- (sequence(sizes) - 0.5) / sizes[chromosome]
  settings <- list(
    individuals = n, chromosome = chromosome, morgans = morgans, qtl = qtl,
    missing_rate = missing_rate, seed = resolve_seed(seed)
  )
  drawn <- with_engine_errors(cpp_simulate_population(settings, threads))
  map <- new_map(numbered("snp", markers), chromosome, ceiling(morgans * 1e8), "A", "G")
  ids <- numbered("ind", n)

  spread <- stats::sd(drawn$value)
  scale <- if (isTRUE(spread > 0)) sqrt(h2) / spread else 0
  value <- (drawn$value - mean(drawn$value)) * scale
  is_qtl <- drawn$effect != 0
  list(
    genotypes = new_genotypes(drawn$codes, ids, map),
    phenotypes = data.frame(
      id = ids, sex = c("F", "M")[drawn$is_male + 1], y = value + drawn$environment * sqrt(1 - h2),
      true_value = value
    ),
    qtl = data.frame(marker = map$marker[is_qtl], effect = drawn$effect[is_qtl] * scale)
  )
}

numbered <- function(prefix, count) {
  sprintf("%s%0*d", prefix, nchar(as.integer(count)), seq_len(count))
}
