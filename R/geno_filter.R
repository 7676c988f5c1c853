#' Filter genotypes by quality
#'
#' Leaves out individuals with too few calls, and then markers by their figures among the
#' individuals that remain, as PLINK does. [summary()][genotypes] gives the same figures.
#'
#' A limit of zero, which is each one's default, leaves nothing out. A value at a limit is kept.
#' Inbred lines and mixtures of breeds are far from Hardy-Weinberg proportions, so do not test them.
#'
#' @section Sex chromosomes:
#' Markers on chromosomes named X, Y, Z, W or MT are treated as in PLINK 1.9, by the sexes that came
#' with the genotypes, as from a `.fam`. A message says what was done.
#'
#' | Chromosome | Hardy-Weinberg test | Minor allele frequency | Call rates |
#' |---|---|---|---|
#' | X | In females | A male has one allele | As for autosomes |
#' | Y | None | In males, one allele each | Females' calls do not count |
#' | MT | None | One allele each | As for autosomes |
#'
#' Z and W are as X and Y with the sexes exchanged. A heterozygous call of a single copy does not
#' count in the frequency. Without sexes, none of these is tested. A number such as 23 is taken for
#' an autosome, with a warning if most of its markers fail the test.
#'
#' @param genotypes [Packed genotypes][genotypes].
#' @param min_maf The least minor allele frequency.
#' @param min_call_rate The least share of the individuals that a marker is called in.
#' @param min_individual_call_rate The least share of the markers that an individual is called at.
#' @param min_hwe_p The least p-value in the exact test of Hardy-Weinberg proportions, for hard
#'   calls of diploids.
#' @param autosomes Whether to leave out the markers on X, Y, Z, W and MT first.
#' @inheritParams fit_bayes
#' @returns Packed genotypes. A message counts what went, and [dropped()] lists each with the first
#'   reason that applies, after anything that was left out before.
#' @references Wigginton, Cutler and Abecasis (2005). A note on exact tests of Hardy-Weinberg
#'   equilibrium. *American Journal of Human Genetics* 76, 887-893.
#' @export
#' @examples
#' genotypes <- simulate_population(100, 500, missing_rate = 0.05, seed = 1)$genotypes
#' clean <- filter_genotypes(genotypes, min_maf = 0.05, min_call_rate = 0.9, threads = 2)
#' head(dropped(clean))
filter_genotypes <- function(genotypes, min_maf = 0, min_call_rate = 0, ...,
                             min_individual_call_rate = 0, min_hwe_p = 0, threads = NULL,
                             autosomes = FALSE) {
  check_no_dots(...)
  check_genotypes(genotypes)
  plain_arguments("min_maf", "min_call_rate", "min_individual_call_rate", "min_hwe_p")
  check_flag(autosomes)
  check_number(min_maf, "a number from 0 to 0.5", function(x) x >= 0 && x <= 0.5)
  is_share <- function(x) x >= 0 && x <= 1
  check_number(min_call_rate, "a number from 0 to 1", is_share)
  check_number(min_individual_call_rate, "a number from 0 to 1", is_share)
  check_number(min_hwe_p, "a number from 0 to 1", is_share)
  if (min_hwe_p > 0 && !is_diploid_calls(genotypes)) {
    abort_cubreed("genotypes", "{.arg min_hwe_p} needs hard calls of diploids.")
  }
  threads <- resolve_threads(threads)

  limits <- c(call_rate = min_call_rate, maf = min_maf, hwe_p = min_hwe_p)
  outside <- autosomes & !is.na(chromosome_kinds(genotypes$map$chromosome))
  off_autosomes <- ifelse(outside, "not on an autosome", NA_character_)
  check_some_pass(off_autosomes, "marker")
  inside <- if (any(outside)) genotypes[, !outside] else genotypes
  result <- apply_limits(inside, min_individual_call_rate, limits, threads)
  gone <- rbind(dropped_table(off_autosomes[outside], genotypes$map$marker[outside]), result$gone)
  report_dropped(gone, "the genotypes")
  with_dropped(result$kept, genotypes$dropped, gone)
}

# The genotypes that are `kept`, and a table of what is `gone`. `limits` are those on markers.
apply_limits <- function(genotypes, min_call_rate, limits, threads, call = caller_env()) {
  figures <- summary(genotypes, threads = threads)
  poor <- first_failure(figures$individuals, c(call_rate = min_call_rate))
  check_some_pass(poor, "individual", call)
  kept <- genotypes
  if (!all(is.na(poor))) {
    kept <- genotypes[is.na(poor), ]
    figures <- summary(kept, threads = threads)
  }
  markers <- figures$markers
  untested <- is.na(markers$hwe_p) & !is.na(chromosome_kinds(markers$chromosome))
  markers$hwe_p[untested] <- 1
  failed <- first_failure(markers, limits)
  check_some_pass(failed, "marker", call)
  report_sex_filters(kept, limits)
  warn_if_chromosome_fails((markers$hwe_p < limits[["hwe_p"]]) %in% TRUE, markers$chromosome)
  if (!all(is.na(failed))) kept <- kept[, is.na(failed)]
  list(kept = kept, gone = rbind(
    dropped_table(poor[!is.na(poor)], id = genotypes$ids[!is.na(poor)]),
    dropped_table(failed[!is.na(failed)], genotypes$map$marker[!is.na(failed)])
  ))
}

# For each row of `figures`, the first of the `limits` that it is below, in words, or NA.
first_failure <- function(figures, limits) {
  words <- c(call_rate = "call rate", maf = "minor allele frequency", hwe_p = "Hardy-Weinberg p")
  reason <- rep(NA_character_, nrow(figures))
  for (name in rev(names(limits)[limits > 0])) {
    # 1 - 0.95 is not 0.05 to the last bit.
    passes <- figures[[name]] >= limits[[name]] * (1 - 1e-12)
    reason[!passes %in% TRUE] <- paste(words[[name]], "below", format(limits[[name]]))
  }
  reason
}

check_some_pass <- function(reason, noun, call = caller_env()) {
  if (!anyNA(reason)) {
    abort_cubreed("genotypes", c(
      "No {noun} passes: {format_reasons(reason)}.",
      i = "Lower the limits. {.fn summary} shows the figures."
    ), call = call)
  }
}
