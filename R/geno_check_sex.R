#' Check sexes against the X chromosome
#'
#' Infers each individual's sex from its heterozygous calls on X, or on a bird's Z, and compares
#' that with the record. A mismatch usually means that samples were exchanged.
#'
#' The sex with one copy can be heterozygous only through errors, or in the pseudo-autosomal region.
#' Markers of that region are found from the data, and left out with a message. An individual has
#' two copies if it is more heterozygous than errors explain: both `error_rate`, and the spread
#' among those who seem to have one. It has one if it is not, and has under a fifth of the
#' heterozygosity of two.
#'
#' It is undecided in between, with too few markers, or if its autosomes are nearly homozygous too.
#' So are recorded females that look male, if about as many others come close to that: they are then
#' more likely to be inbred. Still, a female whose two copies are identical by descent from end to
#' end looks male. In a closed line that can be a few in a hundred.
#'
#' @param sex The recorded sexes: a pedigree or a data frame with `id` and `sex`. By default, those
#'   that came with the genotypes, as from a `.fam`.
#' @param chromosome The name of the sex chromosome in the map, if it is not X or Z.
#' @param single The sex that has one copy of it: by default `"F"` for Z, and otherwise `"M"`.
#' @param error_rate The chance that a call of a single copy is heterozygous.
#' @inheritParams check_parentage
#' @returns A data frame with each individual's `id`, its recorded `sex` and its `inferred` one, and
#'   whether those are `compatible`, which is `NA` if either is unknown. It also has the `markers`
#'   that were called on the sex chromosome, the `heterozygosity` there, and that of the
#'   `autosomes`.
#' @seealso [check_parentage()]
#' @export
#' @examples
#' herd <- simulate_population(100, 1000, chromosomes = 2, seed = 1)
#' counts <- as.matrix(herd$genotypes)
#' is_male <- herd$phenotypes$sex == "M"
#' counts[is_male, 501:1000] <- 2 * (counts[is_male, 501:1000] > 0)
#' genotypes <- as_genotypes(counts, herd$genotypes$map)
#' head(check_sex(genotypes, herd$phenotypes, chromosome = "2", threads = 2))
check_sex <- function(genotypes, sex = NULL, ..., chromosome = NULL, single = NULL,
                      error_rate = 0.005, threads = NULL) {
  check_no_dots(...)
  check_genotypes(genotypes)
  check_hard_diploids(genotypes, "A check of sexes")
  check_number(error_rate, "a number from 0 to 0.1", function(x) x >= 0 && x <= 0.1)
  threads <- resolve_threads(threads)
  recorded <- recorded_sexes(genotypes, sex)
  columns <- sex_chromosome_markers(genotypes$map, chromosome)
  kinds <- chromosome_kinds(genotypes$map$chromosome)
  single <- single %||% if (kinds[[columns[[1]]]] %in% "Z") "F" else "M"
  check_choice(single, c("M", "F"))
  autosomes <- individual_heterozygosity(genotypes, threads, replace(is.na(kinds), columns, FALSE))
  on_x <- genotypes[, columns]
  is_single <- seem_single(on_x, recorded == single, threads)
  on_x <- without_shared_region(on_x, which(is_single), threads)
  markers <- ncol(on_x) - cpp_count_missing_calls(on_x, threads)
  mixed <- cpp_heterozygotes_by_individual(on_x, rep(TRUE, ncol(on_x)), threads)
  # One whose autosomes are less heterozygous than two copies are on average is held to those.
  two_copies <- pmin(
    mean(expected_heterozygosity(on_x, threads), na.rm = TRUE), autosomes, na.rm = TRUE
  )
  most <- most_heterozygous(mixed, markers, is_single, error_rate)
  copies <- copies_from_calls(mixed, markers, most, two_copies, recorded != single)
  inferred <- c(single, setdiff(c("M", "F"), single))[copies]
  warn_if_sexes_unclear(recorded, inferred)
  data.frame(
    id = genotypes$ids, sex = recorded, inferred = inferred, compatible = recorded == inferred,
    markers = markers, heterozygosity = share_of(mixed, markers),
    autosomes = autosomes
  )
}

recorded_sexes <- function(genotypes, table, call = caller_env()) {
  if (is.null(table)) {
    return(pedigree_of(genotypes)$sex)
  }
  check_class(table, "data.frame", "a pedigree or a data frame", "sex", call)
  table <- with_column_names(as.data.frame(table), c("id", "sex"), NULL, "`sex`", "data", call)
  table <- unique(data.frame(
    id = as_ids(table$id, "`sex`", call), sex = pedigree_sexes(plain_values(table$sex, call))
  ))
  table <- table[table$sex %in% c("M", "F"), ]
  if (anyDuplicated(table$id) > 0) {
    abort_cubreed("ids", "{.val {some(table$id[duplicated(table$id)])}} {?has/have} both sexes in
                          {.arg sex}.", call = call)
  }
  sex <- table$sex[match_ids(genotypes$ids, table$id)]
  if (all(is.na(sex))) {
    warn_cubreed("ids", "{.arg sex} gives the sex of none of the genotyped: check its IDs.")
  }
  sex
}

sex_chromosome_markers <- function(map, chromosome, call = caller_env()) {
  if (is_number(chromosome)) chromosome <- as.character(chromosome)
  if (!is.null(chromosome)) check_string(chromosome, call = call)
  is_on <- if (is.null(chromosome)) {
    chromosome_kinds(map$chromosome) %in% c("X", "Z")
  } else {
    map$chromosome %in% chromosome
  }
  if (!any(is_on)) {
    known <- setdiff(map$chromosome, NA)
    abort_cubreed("map", c(
      "No marker is on chromosome {.or {.val {chromosome %||% c('X', 'Z')}}}.",
      i = if (length(known) == 0) "The genotypes have no map.",
      i = if (length(known) > 0) "Name it as {.arg chromosome}: one of {.val {some(known, 40)}}."
    ), call = call)
  }
  which(is_on)
}

# Who is far less heterozygous than two copies are. If enough of them are `recorded` to have one, it
# takes only those.
seem_single <- function(genotypes, recorded, threads) {
  own <- individual_heterozygosity(genotypes, threads, rep(TRUE, ncol(genotypes)))
  is_low <- (own < mean(expected_heterozygosity(genotypes, threads), na.rm = TRUE) / 2) %in% TRUE
  if (sum(is_low & recorded %in% TRUE) >= 10) is_low & recorded %in% TRUE else is_low
}

# Leaves out the markers at which these `rows` are about as heterozygous as two copies are.
without_shared_region <- function(genotypes, rows, threads) {
  tally <- genotype_tally(summarise_markers(genotypes, rows, threads), length(rows))
  expected <- expected_heterozygosity(genotypes, threads) * tally$called
  is_shared <- (tally$heterozygotes > pmax(2, expected / 2, 0.03 * tally$called)) %in% TRUE
  if (!any(is_shared)) {
    return(genotypes)
  }
  inform_cubreed("chromosomes", "{counted(sum(is_shared), 'marker')} of the sex chromosome
    {cli::qty(sum(is_shared))}{?is/are} not used, being often heterozygous in both sexes.")
  genotypes[, !is_shared]
}

expected_heterozygosity <- function(genotypes, threads) {
  frequency <- summarise_markers(genotypes, seq_len(nrow(genotypes)), threads)$frequency
  2 * frequency * (1 - frequency)
}

# The most heterozygous calls that each individual could have with one copy.
most_heterozygous <- function(mixed, markers, is_single, error_rate) {
  rates <- (mixed / markers)[is_single & markers > 0]
  spread <- if (length(rates) >= 10) stats::median(rates) + 4 * stats::mad(rates) else 0
  pmax(stats::qbinom(1e-6, markers, error_rate, lower.tail = FALSE), spread * markers)
}

# 1, 2 or NA. Linkage makes the heterozygosity of two copies vary far more than chance does, so the
# markers must be enough to rule out half their expected rate.
copies_from_calls <- function(mixed, markers, most, two_copies, is_recorded_double) {
  limit <- pmin(most, two_copies * markers / 5)
  is_single <- (mixed <= limit & stats::pbinom(mixed, markers, two_copies / 2) < 0.01) %in% TRUE
  is_recorded_double <- is_recorded_double %in% TRUE
  nearly <- sum(is_recorded_double & mixed > limit & mixed <= 2 * limit, na.rm = TRUE)
  if (nearly >= max(5, sum(is_recorded_double & is_single) / 2)) {
    is_single[is_recorded_double] <- FALSE
  }
  ifelse(is_single, 1L, ifelse(mixed > most, 2L, NA_integer_))
}

warn_if_sexes_unclear <- function(recorded, inferred) {
  if (mean(is.na(inferred)) > 0.2) {
    warn_cubreed("chromosomes", c(
      "The sex of {counted(sum(is.na(inferred)), 'individual')} of {big_number(length(inferred))}
       cannot be told.",
      i = "There may be too few markers, more errors than {.arg error_rate}, or inbred lines."
    ))
  }
  differs <- tapply(recorded != inferred, recorded, mean, na.rm = TRUE)
  if (any(differs > 0.3 & table(recorded) >= 10, na.rm = TRUE)) {
    warn_cubreed("chromosomes", c(
      "Many of the recorded sexes differ from the inferred ones.",
      i = "Check the codes of the sexes, {.arg chromosome} and {.arg single}."
    ))
  }
}
