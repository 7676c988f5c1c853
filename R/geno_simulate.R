#' Simulate a population with genotypes and records
#'
#' Simulates diploids with linked markers, of one breed or of several and their crosses, and one
#' record of each trait for each. They may be one generation, or many under selection, with a
#' pedigree and with genotypes for only some.
#'
#' Markers are evenly spaced on chromosomes of 1 Morgan and 100 Mb. Each haplotype of a founder is a
#' mosaic of its breed's 32 ancestral haplotypes, in segments of 10 cM on average, and those are in
#' linkage disequilibrium over about 0.5 cM. A crossbred has a haplotype from each of two breeds.
#'
#' The QTL are a random set of the markers, with normal additive effects. A QTL's dominance effect
#' is the size of its additive effect times a normal degree of dominance. The true values have mean
#' 0 and variance `h2` in the sample, and the rest of `y` is normal with variance `1 - h2`. Sex has
#' no effect, and breed none beyond its genes.
#'
#' @section Generations, traits and a genotyped share:
#' Setting any of `generations`, `genotyped` or `traits` to other than 1 simulates a breeding
#' programme. It takes `breeds`, `fst`, `crossbreds` and `missing_rate`, but not dominance. Its
#' individuals and QTL are not those that the same seed gives otherwise.
#'
#' * **Generations** do not overlap. They share the purebreds equally, half of each sex, and the
#'   first is the founders. In each breed, the best `sires` of the males and `dams` of the females
#'   are the parents of the next, by the sum of their own records. They are paired at random, each
#'   dam with one sire, and families are as equal in size as they can be.
#' * **Meiosis** has one crossover per Morgan on average, with no interference or mutation.
#' * **Crossbreds** are shared by the generations after the first, if there are any. They come from
#'   the purebreds' selected parents, `"AxB"` from a sire of A and a dam of B, and never breed.
#' * **Traits** all have the same QTL. Among the founders, the true values have mean 0, and within
#'   their breeds exactly the variances `h2` and the `genetic_correlation`. Differences between
#'   breeds add to that. Later generations are on the same scale, and so show the genetic trend.
#' * **The genotyped** are drawn with weights that halve with each generation back. Sires have 64
#'   times the weight of those that never breed, and dams and the last generation 4 times. The
#'   share changes nothing else, so one population can be had with more genotypes or fewer.
#'
#' Memory is a quarter of a byte for each call, and about 1 kB for each individual. A population
#' that would not fit is refused at once. The result does not depend on the number of threads.
#'
#' @param n The number of individuals, of all generations and crossbreds included.
#' @param markers The number of markers.
#' @param qtl The number of markers with an effect.
#' @param h2 The heritability, from 0 to 1; with dominance, in the broad sense. Several
#'   traits may have one each.
#' @param chromosomes The number of chromosomes.
#' @param breeds The number of breeds, up to 26. They share the purebreds equally.
#' @param fst How far the breeds' allele frequencies have drifted from their ancestors'.
#' @param crossbreds The number of first crosses. The pairs of breeds share them equally.
#' @param dominance,dominance_sd The mean and the standard deviation of the degree of dominance. 1
#'   is complete dominance, and a positive mean gives heterosis.
#' @param missing_rate The chance that a call is missing. True values come from the complete calls.
#' @param generations The number of generations, the founders included.
#' @param genotyped The share of the individuals that have genotypes, from 0 to 1.
#' @param traits The number of traits, up to 100.
#' @param genetic_correlation,residual_correlation The correlation of every pair of traits, or a
#'   positive definite matrix of them.
#' @param selection `"records"` to choose the parents with the highest records, or `"random"`.
#' @param sires,dams The shares of the males and of the females that are chosen as parents. Each
#'   breed has at least one of each.
#' @inheritParams fit_bayes
#' @returns A list:
#' * `genotypes`: [packed genotypes][genotypes], or `NULL` if no one is genotyped.
#' * `phenotypes`: a data frame of `id`, `sex` (`"F"` or `"M"`), `y` and `true_value`, the
#'   individual's own genetic value. With several breeds it has the `breed`: `"A"`, `"B"`, `"AxB"`
#'   and so on. With dominance it has the `true_breeding_value` for mates from the whole population.
#' * `qtl`: a data frame of each QTL's `marker` and the additive `effect` of its counted allele, and
#'   with dominance the `dominance` effect of being heterozygous.
#'
#' A breeding programme also has a [pedigree][as_pedigree], `pedigree`, with parents before their
#' offspring. That and `phenotypes` have a row for everyone, with `sex`, `generation` and any
#' `breed`. Several traits have numbered columns: `y1`, `true_value1`, `effect1` and so on.
#' @export
#' @examples
#' herd <- simulate_population(n = 200, markers = 1000, qtl = 20, h2 = 0.4, seed = 1)
#' herd$genotypes
#' head(herd$phenotypes)
#'
#' pigs <- simulate_population(600, 1000, breeds = 2, crossbreds = 200, dominance = 0.5, seed = 1)
#' aggregate(y ~ breed, pigs$phenotypes, mean)
#'
#' flock <- simulate_population(2000, 1000,
#'   h2 = c(0.4, 0.1), seed = 1, generations = 5, genotyped = 0.2, traits = 2
#' )
#' flock$pedigree
#' aggregate(cbind(true_value1, true_value2) ~ generation, flock$phenotypes, mean)
simulate_population <- function(n = 1000, markers = 5000, qtl = min(100, markers), h2 = 0.5,
                                seed = NULL, ..., chromosomes = min(10, markers), breeds = 1,
                                fst = 0.15, crossbreds = 0, dominance = 0,
                                dominance_sd = abs(dominance) / 2, missing_rate = 0,
                                generations = 1, genotyped = 1, traits = 1,
                                genetic_correlation = 0.5, residual_correlation = 0.2,
                                selection = "records", sires = 0.05, dams = 0.5, threads = NULL) {
  check_no_dots(...)
  check_count(n)
  check_count(markers)
  check_count(qtl, max = markers)
  check_count(chromosomes, max = markers)
  check_number(fst, "at least 0 and below 1", function(x) x >= 0 && x < 1)
  check_number(dominance, "a finite number", is.finite)
  check_number(dominance_sd, "a finite number, zero or more", function(x) x >= 0 && x < Inf)
  check_number(missing_rate, "at least 0 and below 1", function(x) x >= 0 && x < 1)
  check_breeds(n, breeds, crossbreds)
  roots <- trait_roots(traits, h2, genetic_correlation, residual_correlation)
  scheme <- breeding_scheme(
    n, breeds, crossbreds, generations, genotyped, selection, sires, dams
  )
  threads <- resolve_threads(threads)
  settings <- list(
    markers = markers, chromosomes = chromosomes, fst = if (breeds > 1) fst else 0, qtl = qtl,
    dominance = dominance, dominance_sd = dominance_sd, missing_rate = missing_rate,
    seed = resolve_seed(seed)
  )
  if (generations == 1 && genotyped == 1 && traits == 1) {
    simulate_sample(scheme, settings, h2, threads)
  } else {
    simulate_programme(scheme, settings, roots, threads)
  }
}

# One generation with one trait, in which everyone is genotyped.
simulate_sample <- function(scheme, settings, h2, threads, call = caller_env()) {
  n <- scheme$n
  markers <- settings$markers
  bytes <- packed_bytes(n, markers) + 200 * n + (200 + 17 * threads) * markers
  check_host_memory(bytes, "Simulate fewer individuals or markers.", call)
  parents <- parent_breeds(n, scheme$breeds, scheme$crossbreds)
  settings <- with_genome(settings, parents)
  drawn <- with_engine_errors(cpp_simulate_population(settings, threads), call = call)
  genotypes <- new_genotypes(drawn$codes, numbered("ind", n), simulated_map(settings))
  population <- scale_population(drawn, genotypes, h2)
  if (scheme$breeds > 1) population$phenotypes$breed <- breed_labels(parents[1, ], parents[2, ])
  population
}

# Completes the settings that the engine reads. `parents` has the breeds of the founders' parents.
with_genome <- function(settings, parents) {
  markers <- settings$markers
  chromosome <- floor((seq_len(markers) - 1) * as.numeric(settings$chromosomes) / markers) + 1
  sizes <- tabulate(chromosome)
  morgans <- (sequence(sizes) - 0.5) / sizes[chromosome]
  c(settings, list(breed = parents - 1L, chromosome = chromosome, morgans = morgans))
}

simulated_map <- function(settings) {
  # Rounded as in a .bim, so that the map is the same after it is written and read.
  cm <- as.numeric(sprintf("%.6f", 100 * settings$morgans))
  position <- ceiling(settings$morgans * 1e8)
  new_map(numbered("snp", settings$markers), settings$chromosome, position, "A", "G", cm)
}

breed_labels <- function(of_sire, of_dam) {
  paste0(LETTERS[of_sire], ifelse(of_sire == of_dam, "", paste0("x", LETTERS[of_dam])))
}

check_breeds <- function(n, breeds, crossbreds, call = caller_env()) {
  check_count(breeds, max = length(LETTERS), call = call)
  check_count(crossbreds, min = 0, max = n, call = call)
  if (breeds == 1 && crossbreds > 0) {
    abort_cubreed("argument", "{.arg crossbreds} needs two or more {.arg breeds}.", call = call)
  }
}

# The breeds of each individual's two haplotypes, in a column. Purebreds come first.
parent_breeds <- function(n, breeds, crossbreds) {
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
