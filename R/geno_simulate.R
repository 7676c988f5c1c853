#' Simulate a population with genotypes and records
#'
#' Simulates diploids with linked markers, of one breed or of several and their crosses, and one
#' record of a trait for each.
#'
#' Markers are evenly spaced on chromosomes of 1 Morgan and 100 Mb. Each haplotype is a mosaic of
#' its breed's 32 founder haplotypes, in segments of 10 cM on average, and the founders are in
#' linkage disequilibrium over about 0.5 cM. A crossbred has a haplotype from each of two breeds.
#'
#' The QTL are a random set of the markers, with normal additive effects. A QTL's dominance effect
#' is the size of its additive effect times a normal degree of dominance. The true values have mean
#' 0 and variance `h2` in the sample, and the rest of `y` is normal with variance `1 - h2`. Sex has
#' no effect, and breed none beyond its genes.
#'
#' @param n The number of individuals, crossbreds included.
#' @param markers The number of markers.
#' @param qtl The number of markers with an effect.
#' @param h2 The heritability, from 0 to 1; with dominance, in the broad sense.
#' @param chromosomes The number of chromosomes.
#' @param breeds The number of breeds, up to 26. They share the purebreds equally.
#' @param fst How far the breeds' allele frequencies have drifted from their ancestors'.
#' @param crossbreds The number of first crosses. The pairs of breeds share them equally.
#' @param dominance,dominance_sd The mean and the standard deviation of the degree of dominance. 1
#'   is complete dominance, and a positive mean gives heterosis.
#' @param missing_rate The chance that a call is missing. True values come from the complete calls.
#' @inheritParams fit_bayes
#' @returns A list:
#' * `genotypes`: [packed genotypes][genotypes].
#' * `phenotypes`: a data frame of `id`, `sex` (`"F"` or `"M"`), `y` and `true_value`, the
#'   individual's own genetic value. With several breeds it has the `breed`: `"A"`, `"B"`, `"AxB"`
#'   and so on. With dominance it has the `true_breeding_value` for mates from the whole population.
#' * `qtl`: a data frame of each QTL's `marker` and the additive `effect` of its counted allele, and
#'   with dominance the `dominance` effect of being heterozygous.
#' @export
#' @examples
#' herd <- simulate_population(n = 200, markers = 1000, qtl = 20, h2 = 0.4, seed = 1)
#' herd$genotypes
#' head(herd$phenotypes)
#'
#' pigs <- simulate_population(600, 1000, breeds = 2, crossbreds = 200, dominance = 0.5, seed = 1)
#' aggregate(y ~ breed, pigs$phenotypes, mean)
simulate_population <- function(n = 1000, markers = 5000, qtl = min(100, markers), h2 = 0.5,
                                seed = NULL, ..., chromosomes = min(10, markers), breeds = 1,
                                fst = 0.15, crossbreds = 0, dominance = 0,
                                dominance_sd = abs(dominance) / 2, missing_rate = 0,
                                threads = NULL) {
  check_no_dots(...)
  check_count(n)
  check_count(markers)
  check_count(qtl, max = markers)
  check_number(h2, "a number from 0 to 1", function(x) x >= 0 && x <= 1)
  check_count(chromosomes, max = markers)
  check_number(fst, "at least 0 and below 1", function(x) x >= 0 && x < 1)
  check_number(dominance, "a finite number", is.finite)
  check_number(dominance_sd, "a finite number, zero or more", function(x) x >= 0 && x < Inf)
  check_number(missing_rate, "at least 0 and below 1", function(x) x >= 0 && x < 1)
  threads <- resolve_threads(threads)
  bytes <- packed_bytes(n, markers) + 200 * n + (200 + 17 * threads) * markers
  check_host_memory(bytes, "Simulate fewer individuals or markers.")
  parents <- parent_breeds(n, breeds, crossbreds)

  chromosome <- floor((seq_len(markers) - 1) * as.numeric(chromosomes) / markers) + 1
  sizes <- tabulate(chromosome)
  morgans <- (sequence(sizes) - 0.5) / sizes[chromosome]
  settings <- list(
    breed = parents - 1L, fst = if (breeds > 1) fst else 0, chromosome = chromosome,
    morgans = morgans, qtl = qtl, dominance = dominance, dominance_sd = dominance_sd,
    missing_rate = missing_rate, seed = resolve_seed(seed)
  )
  drawn <- with_engine_errors(cpp_simulate_population(settings, threads))
  # Rounded as in a .bim, so that the map is the same after it is written and read.
  cm <- as.numeric(sprintf("%.6f", 100 * morgans))
  map <- new_map(numbered("snp", markers), chromosome, ceiling(morgans * 1e8), "A", "G", cm)
  genotypes <- new_genotypes(drawn$codes, numbered("ind", n), map)
  population <- scale_population(drawn, genotypes, h2)
  if (breeds > 1) {
    second <- ifelse(parents[1, ] == parents[2, ], "", paste0("x", LETTERS[parents[2, ]]))
    population$phenotypes$breed <- paste0(LETTERS[parents[1, ]], second)
  }
  population
}

# The breeds of each individual's two haplotypes, in a column. Purebreds come first.
parent_breeds <- function(n, breeds, crossbreds, call = caller_env()) {
  check_count(breeds, max = length(LETTERS), call = call)
  check_count(crossbreds, min = 0, max = n, call = call)
  if (breeds == 1 && crossbreds > 0) {
    abort_cubreed("argument", "{.arg crossbreds} needs two or more {.arg breeds}.", call = call)
  }
  spread <- function(kinds, count) kinds[, sort(rep_len(seq_len(ncol(kinds)), count)), drop = FALSE]
  cbind(
    spread(matrix(rep(seq_len(breeds), each = 2), 2), n - crossbreds),
    if (crossbreds > 0) spread(utils::combn(breeds, 2), crossbreds)
  )
}

scale_population <- function(drawn, genotypes, h2) {
  spread <- stats::sd(drawn$genetic_value)
  scale <- if (isTRUE(spread > 0)) sqrt(h2) / spread else 0
  scaled <- function(value) (value - mean(value)) * scale
  value <- scaled(drawn$genetic_value)
  phenotypes <- data.frame(
    id = genotypes$ids, sex = c("F", "M")[drawn$is_male + 1],
    y = value + drawn$environment * sqrt(1 - h2), true_value = value
  )
  is_qtl <- drawn$effect != 0
  qtl <- data.frame(marker = genotypes$map$marker[is_qtl], effect = drawn$effect[is_qtl] * scale)
  if (any(drawn$dominance != 0)) {
    phenotypes$true_breeding_value <- scaled(drawn$breeding_value)
    qtl$dominance <- drawn$dominance[is_qtl] * scale
  }
  list(genotypes = genotypes, phenotypes = phenotypes, qtl = qtl)
}

numbered <- function(prefix, count) {
  sprintf("%s%0*d", prefix, nchar(as.integer(count)), seq_len(count))
}
