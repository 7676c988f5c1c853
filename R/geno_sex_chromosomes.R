# Markers outside the autosomes, treated as PLINK 1.9 treats them.

# For each kind of chromosome, the sex that has two copies and the sex that has one.
copies_by_sex <- list(
  X = list(two = "F", one = "M"), Y = list(one = "M"),
  Z = list(two = "M", one = "F"), W = list(one = "F"), MT = list(one = c("M", "F", NA))
)

# Each marker's name in `copies_by_sex`, or NA for an autosome or a pseudo-autosomal region. A
# number says nothing: 23 is the X of humans, and an autosome of cattle.
chromosome_kinds <- function(chromosome) {
  names <- unique(chromosome)
  plain <- sub("^(CHROMOSOME|CHR|BTA|SSC|OAR|GGA)[ _.-]?", "", toupper(names))
  plain[plain %in% c("M", "MITO")] <- "MT"
  if ("IX" %in% plain) plain[plain == "X"] <- NA # It is a Roman ten.
  replace(plain, !plain %in% names(copies_by_sex), NA)[match(chromosome, names)]
}

# The figures of summary(), as they are for markers that not everyone has two copies of.
with_sex_chromosomes <- function(figures, genotypes, threads) {
  kinds <- chromosome_kinds(genotypes$map$chromosome)
  sex <- pedigree_of(genotypes)$sex
  possible <- rep(ncol(genotypes), nrow(genotypes))
  called <- round(figures$individuals$call_rate * possible)
  for (kind in unique(kinds[!is.na(kinds)])) {
    columns <- which(kinds == kind)
    of_kind <- genotypes[, columns]
    copies <- copies_by_sex[[kind]]
    own <- sex_marker_figures(of_kind, copies, sex, threads)
    figures$markers[columns, names(own)] <- own
    if (is.null(copies$two)) {
      lacking <- !is.na(sex) & !sex %in% copies$one
      possible <- possible - lacking * length(columns)
      called <- called - lacking * (length(columns) - cpp_count_missing_calls(of_kind, threads))
      figures$individuals$call_rate <- ifelse(possible > 0, called / possible, 0)
    }
  }
  figures
}

# The figures that differ from an autosome's, for markers of one kind.
sex_marker_figures <- function(genotypes, copies, sex, threads) {
  single <- sex %in% copies$one
  figures <- list()
  if (is.null(copies$two) && any(single)) {
    figures$call_rate <- summarise_markers(genotypes, which(single), threads)$called / sum(single)
  }
  if (!is_diploid_calls(genotypes)) {
    return(figures)
  }
  tally <- function(rows) genotype_tally(summarise_markers(genotypes, rows, threads), length(rows))
  if (any(single)) {
    # A heterozygous call of a single copy is an error, and counts as missing.
    one <- tally(which(single))
    two <- tally(if (!is.null(copies$two)) which(!single) else integer())
    alleles <- 2 * two$called + one$called - one$heterozygotes
    frequency <- (two$copies + (one$copies - one$heterozygotes) / 2) / alleles
    figures$maf <- replace(pmin(frequency, 1 - frequency), alleles == 0, NA)
  }
  c(figures, hardy_weinberg(tally(which(sex %in% copies$two)), threads))
}

# Says how the limits on these `figures` have treated such markers.
report_sex_filters <- function(genotypes, figures) {
  kinds <- chromosome_kinds(genotypes$map$chromosome)
  sex <- pedigree_of(genotypes)$sex
  words <- c(M = "males", F = "females")
  lines <- vapply(unique(kinds[!is.na(kinds)]), function(kind) {
    copies <- copies_by_sex[[kind]]
    is_tested <- any(sex %in% copies$two)
    has_single <- kind != "MT" && any(sex %in% copies$one)
    done <- c(
      hwe_p = if (is_tested) {
        paste("tested for Hardy-Weinberg proportions in", words[copies$two], "only")
      } else {
        "not tested for Hardy-Weinberg proportions"
      },
      maf = if (has_single) paste("with one allele counted in", words[copies$one]),
      call_rate = if (has_single && is.null(copies$two)) {
        paste("with the call rate of", words[copies$one], "only")
      }
    )
    done <- done[names(done) %in% figures]
    paste0(counted(sum(kinds %in% kind), "marker"), " on ", kind, ": ", toString(done), ".")
  }, "")
  lines <- lines[!endsWith(lines, ": .")]
  lacks_sexes <- all(is.na(sex)) && any(!kinds %in% c(NA, "MT")) && length(figures) > 0
  if (length(lines) > 0 || lacks_sexes) {
    inform_cubreed("chromosomes", c(rlang::set_names(lines, "*"), i = if (lacks_sexes) {
      "The genotypes have no sexes, so sex chromosomes have the call rates and frequencies of
       autosomes. A .fam would give them."
    }))
  }
}

# `failed` is whether each marker fails the Hardy-Weinberg test.
warn_if_chromosome_fails <- function(failed, chromosome) {
  rate <- tapply(failed, chromosome, mean)
  odd <- names(rate)[rate > 0.5 & rate > 3 * stats::median(rate) & table(chromosome) >= 10]
  odd <- odd[is.na(chromosome_kinds(c(odd, names(rate)))[seq_along(odd)])]
  if (length(odd) > 0) {
    warn_cubreed("chromosomes", c(
      "Most markers on chromosome {.val {some(odd)}} fail the Hardy-Weinberg test, and few
       elsewhere do.",
      i = "If it is a sex chromosome, name it X or Z in the map, as PLINK's {.code --output-chr M}
           does. Only the sex with two copies is then tested."
    ))
  }
}

report_fitted_sex_markers <- function(genotypes) {
  kinds <- stats::na.omit(chromosome_kinds(genotypes$map$chromosome))
  if (length(kinds) > 0) {
    inform_cubreed("chromosomes", c(
      "{counted(length(kinds), 'marker')} on {unique(kinds)} {cli::qty(length(kinds))}{?is/are}
       fitted as if on an autosome, and can take up a difference between the sexes.",
      i = "Keep the sex among the fixed effects, or filter the genotypes with
           {.code autosomes = TRUE}."
    ))
  }
}

report_sex_relationships <- function(map, recipe) {
  used <- !is.na(recipe$frequency) & (if (length(recipe$weight) > 0) recipe$weight > 0 else TRUE)
  kinds <- stats::na.omit(chromosome_kinds(map$chromosome)[used])
  if (length(kinds) > 0) {
    inform_cubreed("chromosomes", c(
      "{counted(length(kinds), 'marker')} on {unique(kinds)} {cli::qty(length(kinds))}{?is/are} in
       the relationships as if on an autosome, so the sex with one copy looks more inbred.",
      i = "To leave {cli::qty(length(kinds))}{?it/them} out, as PLINK and GCTA do, filter the
           genotypes with {.code autosomes = TRUE}."
    ))
  }
}
