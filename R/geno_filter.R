#' Filter genotypes by quality
#'
#' Leaves out individuals by their calls, and then markers by their figures among the
#' individuals that remain, as PLINK does. [summary()][genotypes] gives the same figures.
#'
#' No limit leaves anything out by default, and a value at a limit is kept. Limit each chip's call
#' rates before you join chips with `markers = "all"`: after that, a sparse one fails them whole.
#'
#' Inbred lines and mixtures of breeds are far from Hardy-Weinberg proportions, so do not test them.
#' Limit the heterozygosity instead. Among inbred lines, one that is over about 0.1 has outcrossed
#' or is a mixed sample, and such a marker reads more than one locus. Among animals, a mixed sample
#' lies far above the rest, and one from another species or a failed sample far below.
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
#' @param max_heterozygosity The greatest share of a marker's calls that are heterozygous.
#' @param min_individual_heterozygosity,max_individual_heterozygosity The least and the greatest
#'   share of an individual's calls on autosomes that are.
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
                             autosomes = FALSE, max_heterozygosity = 1,
                             min_individual_heterozygosity = 0, max_individual_heterozygosity = 1) {
  check_no_dots(...)
  check_genotypes(genotypes)
  check_flag(autosomes)
  limits <- quality_limits(genotypes, environment())
  threads <- resolve_threads(threads)
  outside <- autosomes & !is.na(chromosome_kinds(genotypes$map$chromosome))
  off_autosomes <- ifelse(outside, "not on an autosome", NA_character_)
  check_some_pass(off_autosomes, "marker")
  inside <- if (any(outside)) genotypes[, !outside] else genotypes
  result <- apply_limits(inside, limits, threads)
  gone <- rbind(dropped_table(off_autosomes[outside], genotypes$map$marker[outside]), result$gone)
  report_dropped(gone, "the genotypes")
  with_dropped(result$kept, genotypes$dropped, gone)
}

# Each argument of filter_genotypes() that is a limit, and the figure of summary() that it limits.
quality_arguments <- data.frame(
  argument = c(
    "min_individual_call_rate", "min_individual_heterozygosity", "max_individual_heterozygosity",
    "min_call_rate", "min_maf", "min_hwe_p", "max_heterozygosity"
  ),
  of = rep(c("individuals", "markers"), 3:4),
  figure = c(
    "call_rate", "heterozygosity", "heterozygosity", "call_rate", "maf", "hwe_p", "heterozygosity"
  )
)

# The rows of that table which the arguments in `frame` put in force, each with its `limit`.
quality_limits <- function(genotypes, frame) {
  limits <- quality_arguments
  limits$limit <- vapply(limits$argument, function(name) {
    limit <- plain_values(get(name, frame), frame)
    most <- if (name == "min_maf") 0.5 else 1
    is_valid <- function(x) x >= 0 && x <= most
    check_number(limit, paste("a number from 0 to", most), is_valid, name, frame)
    limit
  }, 0)
  limits$is_most <- startsWith(limits$argument, "max")
  limits <- limits[limits$limit != ifelse(limits$is_most, 1, 0), ]
  if ("hwe_p" %in% limits$figure && !is_diploid_calls(genotypes)) {
    abort_cubreed("genotypes", "{.arg min_hwe_p} needs hard calls of diploids.", call = frame)
  }
  if ("heterozygosity" %in% limits$figure && genotypes$ploidy == 1) {
    abort_cubreed("genotypes", "Haploids have no heterozygosity to limit.", call = frame)
  }
  limits
}

# The genotypes that are `kept`, and a table of what is `gone`.
apply_limits <- function(genotypes, limits, threads, call = caller_env()) {
  figures <- summary(genotypes, threads = threads)
  poor <- first_failure(figures$individuals, limits[limits$of == "individuals", ])
  limits <- limits[limits$of == "markers", ]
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
  report_sex_filters(kept, limits$figure)
  least_p <- max(0, limits$limit[limits$figure == "hwe_p"])
  warn_if_chromosome_fails((markers$hwe_p < least_p) %in% TRUE, markers$chromosome)
  if (!all(is.na(failed))) kept <- kept[, is.na(failed)]
  list(kept = kept, gone = rbind(
    dropped_table(poor[!is.na(poor)], id = genotypes$ids[!is.na(poor)]),
    dropped_table(failed[!is.na(failed)], genotypes$map$marker[!is.na(failed)])
  ))
}

# For each row of `figures`, the first of the `limits` that it is beyond, in words, or NA. One with
# no figure fails a least, and passes a most.
first_failure <- function(figures, limits) {
  words <- c(
    call_rate = "call rate", maf = "minor allele frequency", hwe_p = "Hardy-Weinberg p",
    heterozygosity = "heterozygosity"
  )
  reason <- rep(NA_character_, nrow(figures))
  for (k in rev(seq_len(nrow(limits)))) {
    own <- limits[k, ]
    # 1 - 0.95 is not 0.05 to the last bit.
    fails <- if (own$is_most) {
      (figures[[own$figure]] > own$limit * (1 + 1e-12)) %in% TRUE
    } else {
      !(figures[[own$figure]] >= own$limit * (1 - 1e-12)) %in% TRUE
    }
    side <- if (own$is_most) "above" else "below"
    reason[fails] <- paste(words[[own$figure]], side, format(own$limit))
  }
  reason
}

check_some_pass <- function(reason, noun, call = caller_env()) {
  if (!anyNA(reason)) {
    abort_cubreed("genotypes", c(
      "No {noun} passes: {format_reasons(reason)}.",
      i = "Loosen the limits. {.fn summary} shows the figures."
    ), call = call)
  }
}
