#' Check parents against genotypes
#'
#' Tests each link of a pedigree whose offspring and parent are both genotyped, and looks for the
#' right parent among all the genotyped where a link fails.
#'
#' A *conflict* is a marker at which the two are opposing homozygotes. A true parent has those only
#' through errors in the calls. A full sib has a quarter as many as an unrelated individual, and a
#' half sib half as many.
#'
#' A link fails if errors would give so many conflicts less than once in a million links. By default
#' their rate is the median among the links that look true, and a link also passes with up to an
#' eighth of an unrelated pair's conflicts, since samples vary in quality. On a usual chip that is
#' about 1% of the markers. A few hundred markers exclude the unrelated, but close relatives of the
#' true parent need a thousand or more.
#'
#' Markers on sex chromosomes are not used. Nor, with a message, is a chromosome on which the sires
#' or the dams are hardly ever heterozygous, since it may be one under a number.
#'
#' @section Suggested parents:
#' A suggestion must have no more conflicts than errors explain. It is never the individual's
#' duplicate, its recorded offspring, one of the wrong sex, or one that was born after it. If
#' the other parent has passed, the three must fit together too. If not, a full sib can now and then
#' pass for a parent that is not genotyped.
#'
#' Conflicts cannot tell a parent from an offspring, nor a sire from a dam, nor one clone from
#' another. So where several fit equally well, none is suggested and `alternatives` lists them.
#' Give the pedigree sexes and births to narrow those down.
#'
#' @section Inbred lines:
#' A line that was selfed or doubled from a cross is an opposing homozygote of each parent at many
#' markers. With `selfed = TRUE` a conflict is instead a marker at which both parents are the same
#' homozygote, and the line is not. Both must be genotyped, they pass or fail together, and there is
#' no search.
#'
#' @param genotypes [Packed genotypes][genotypes], as hard calls of diploids.
#' @param pedigree A [pedigree][as_pedigree] or a data frame. By default, the genotypes' own.
#' @param ... Must be empty: give the options by name.
#' @param error_rate The chance that a call is wrong, in place of the estimate.
#' @param search Whose parents to look for: `"wrong"`, those of the links that fail; `"all"`, also
#'   any that are unknown or have no genotypes, which then get a row; or `"none"`.
#' @param selfed Whether the offspring are inbred lines.
#' @inheritParams fit_bayes
#' @returns A data frame with a row for each link: the offspring's `id`, the `role`, which is
#'   `"sire"` or `"dam"`, and the `parent`; their `conflicts`; whether they are `compatible`; any
#'   `suggested` parent; the number of `markers` at which they were compared; and any
#'   `alternatives`, with commas between. `compatible` is `NA` if those markers are too few to
#'   exclude an unrelated individual. The attribute `conflict_rate` is that of errors, for a marker.
#' @references Hayes (2011). Efficient parentage assignment and pedigree reconstruction with dense
#'   single nucleotide polymorphism data. *Journal of Dairy Science* 94, 2114-2117.
#' @seealso [check_sex()], [likely_duplicates()]
#' @export
#' @examples
#' herd <- simulate_population(300, 2000, generations = 3, seed = 1)
#' pedigree <- herd$pedigree
#' pedigree$sire[c(201, 300)] <- pedigree$sire[c(300, 201)]
#' links <- check_parentage(herd$genotypes, pedigree, threads = 2)
#' subset(links, !compatible)
check_parentage <- function(genotypes, pedigree = genotypes, ..., error_rate = NULL,
                            search = "wrong", selfed = FALSE, threads = NULL) {
  check_no_dots(...)
  check_genotypes(genotypes)
  check_hard_diploids(genotypes, "Parentage")
  if (!is.null(error_rate)) {
    check_number(error_rate, "a number from 0 to 0.1", function(x) x >= 0 && x <= 0.1)
  }
  check_choice(search, c("wrong", "all", "none"))
  check_flag(selfed)
  threads <- resolve_threads(threads)
  # A parent of the wrong sex is one of the faults to find.
  family <- genotyped_family(checked_pedigree(pedigree, "pedigree", checks_sex = FALSE), genotypes)
  links <- family_links(family, search == "all" && !selfed, selfed)
  calls <- parentage_calls(genotypes, family, selfed, threads)
  tested <- which(!is.na(links$parent_row))
  found <- count_conflicts(
    calls, links$row[tested], links$parent_row[tested], if (selfed) links$mate_row[tested]
  )
  links[names(found)] <- lapply(found, `[`, match(seq_len(nrow(links)), tested))
  rates <- conflict_rates(links, calls$unrelated, error_rate)
  links$compatible <- judge_links(links, rates)
  report_parentage(links, rates, genotypes, selfed, threads)
  links$suggested <- links$alternatives <- rep(NA_character_, nrow(links))
  if (search != "none" && !selfed) links <- with_suggestions(links, family, calls, rates)
  columns <- c("conflicts", "compatible", "suggested", "markers", "alternatives")
  structure(links[c("id", "role", "parent", columns)], conflict_rate = rates$error)
}

check_hard_diploids <- function(genotypes, what, arg = caller_arg(genotypes), call = caller_env()) {
  if (!is_diploid_calls(genotypes)) {
    abort_cubreed("genotypes", c(
      "{what} needs hard calls of diploids.",
      x = "{.arg {arg}} has {if (genotypes$ploidy == 2) 'dosages' else
           paste('ploidy', genotypes$ploidy)}.",
      i = if (genotypes$ploidy == 2) "Read the calls as they were made, before any imputation."
    ), call = call)
  }
}

# For each of the genotyped: its parents' IDs and their rows in the genotypes, its `sex` and when it
# was `born`. A sex that is not recorded follows from its use as a parent, unless any individual is
# used as both.
genotyped_family <- function(pedigree, genotypes) {
  at <- match_ids(genotypes$ids, pedigree$id)
  column <- function(role) (pedigree_column(pedigree, role) %||% rep(NA, nrow(pedigree)))[at]
  sex <- data.table::fcoalesce(pedigree_sexes(column("sex")), pedigree_of(genotypes)$sex)
  used_as <- lapply(pedigree[parent_roles], function(ids) !is.na(match_ids(genotypes$ids, ids)))
  if (!any(used_as$sire & used_as$dam)) {
    sex <- data.table::fcoalesce(sex, c(NA, "M", "F")[1 + used_as$sire + 2 * used_as$dam])
  }
  data.frame(
    id = genotypes$ids, sire = pedigree$sire[at], dam = pedigree$dam[at],
    sire_row = match_ids(pedigree$sire[at], genotypes$ids),
    dam_row = match_ids(pedigree$dam[at], genotypes$ids), sex = sex,
    born = birth_times(column("born"))
  )
}

# The links that can be tested, or else `all` of them. Each has the `row` of its offspring, its
# parent and that one's mate.
family_links <- function(family, all, needs_both, call = caller_env()) {
  links <- data.frame(
    row = rep(seq_len(nrow(family)), each = 2), role = unname(parent_roles),
    parent = c(rbind(family$sire, family$dam)),
    parent_row = c(rbind(family$sire_row, family$dam_row)),
    mate_row = c(rbind(family$dam_row, family$sire_row))
  )
  links$id <- family$id[links$row]
  is_kept <- all | (!is.na(links$parent_row) & !(needs_both & is.na(links$mate_row)))
  if (!any(is_kept)) {
    warn_cubreed("pedigree", c(
      "No link can be tested: none of the genotyped has {if (needs_both) 'both parents' else
       'a parent'} among them.",
      i = "Check that the IDs are spelt alike. {.code search = \"all\"} looks for parents anyway."
    ))
  }
  data.frame(links[is_kept, ], row.names = NULL)
}

# The calls by individual, at the autosomal markers that vary, and the chance of a conflict between
# `unrelated` individuals at one of those. The markers are scattered by the golden ratio, so that
# the first few hundred are a fair sample of the genome.
parentage_calls <- function(genotypes, family, selfed, threads, call = caller_env()) {
  everyone <- seq_len(nrow(genotypes))
  tally <- genotype_tally(summarise_markers(genotypes, everyone, threads), nrow(genotypes))
  both <- (tally$copies - tally$heterozygotes) / 2 / tally$called
  neither <- 1 - both - tally$heterozygotes / tally$called
  chance <- if (selfed) both^2 * (1 - both) + neither^2 * (1 - neither) else 2 * both * neither
  used <- which(
    tally$copies > 0 & tally$copies < 2 * tally$called &
      is.na(chromosome_kinds(genotypes$map$chromosome)) &
      !genotypes$map$chromosome %in% single_copy_chromosomes(genotypes, family, threads)
  )
  if (length(used) == 0) {
    abort_cubreed("genotypes", "No marker on an autosome varies.", call = call)
  }
  check_host_memory(length(genotypes$codes), "Check fewer individuals or markers at a time.", call)
  scattered <- used[order((seq_along(used) * (sqrt(5) - 1) / 2) %% 1)]
  c(cpp_call_rows(genotypes, scattered - 1L, threads), list(
    unrelated = stats::weighted.mean(chance[used], tally$called[used]^2), threads = threads,
    genotypes = genotypes, is_used = seq_len(ncol(genotypes)) %in% used
  ))
}

# The chromosomes, not named as sex chromosomes, on which one sex of parents is hardly heterozygous.
single_copy_chromosomes <- function(genotypes, family, threads) {
  chromosome <- genotypes$map$chromosome
  chromosome[!is.na(chromosome_kinds(chromosome))] <- NA
  odd <- unlist(lapply(family[c("sire_row", "dam_row")], function(rows) {
    rows <- utils::head(setdiff(rows, NA), 1000)
    if (length(rows) < 3 || length(setdiff(chromosome, NA)) < 3) {
      return(NULL)
    }
    parents <- genotypes[rows, ]
    tally <- genotype_tally(summarise_markers(parents, seq_along(rows), threads), length(rows))
    rate <- tapply(tally$heterozygotes, chromosome, sum) / tapply(tally$called, chromosome, sum)
    usual <- stats::median(rate, na.rm = TRUE)
    names(rate)[which(usual > 0.1 & rate < usual / 4 & table(chromosome) >= 10)]
  }))
  if (length(odd) > 0) {
    inform_cubreed("chromosomes", "Chromosome {.val {unique(odd)}} is not used, since the parents
                                   of one sex seem to have a single copy of it.")
  }
  odd
}

# `offspring`, `parents` and any `mates` are rows of the genotypes.
count_conflicts <- function(calls, offspring, parents, mates = NULL) {
  cpp_count_conflicts(calls, offspring - 1L, parents - 1L, mates - 1L, calls$threads)
}

# For a marker: the chance of a conflict through `error`, that between `unrelated` individuals, and
# the share that is `tolerated` whatever the errors. One wrong call in either of a pair makes a
# conflict at most half the time.
conflict_rates <- function(links, unrelated, error_rate) {
  rate <- links$conflicts / links$markers
  plausible <- rate[which(rate < unrelated / 3)]
  estimate <- if (length(plausible) >= 10) stats::median(plausible) else 0
  list(
    error = error_rate %||% estimate, unrelated = unrelated,
    tolerated = if (is.null(error_rate)) unrelated / 8 else 0
  )
}

most_conflicts <- function(markers, error, tolerated = 0) {
  pmax(stats::qbinom(1e-6, markers, error, lower.tail = FALSE), floor(tolerated * markers))
}

judge_links <- function(links, rates) {
  counts <- unique(links$markers)
  most <- most_conflicts(counts, rates$error, rates$tolerated)
  can_exclude <- stats::pbinom(most, counts, rates$unrelated) < 0.01
  at <- match(links$markers, counts)
  passes <- links$conflicts <= most[at]
  replace(passes, which(passes & !can_exclude[at]), NA)
}

report_parentage <- function(links, rates, genotypes, selfed, threads) {
  undecided <- sum(is.na(links$compatible) & !is.na(links$markers))
  if (undecided > 0) {
    warn_cubreed("markers", c(
      "{counted(undecided, 'link')} cannot be judged: too few markers that tell individuals apart
       are called in both.",
      i = "{.field compatible} is NA there."
    ))
  }
  if (rates$error > rates$unrelated / 5) {
    warn_cubreed("genotypes", "Errors give conflicts at {signif(100 * rates$error, 2)}% of the
                               markers, so close relatives can pass for parents.")
  }
  failed <- unique(links$row[links$compatible %in% FALSE])
  if (!selfed && length(failed) > 0) {
    own <- individual_heterozygosity(genotypes[utils::head(failed, 200), ], threads)
    if (isTRUE(stats::median(own, na.rm = TRUE) < rates$unrelated / 2)) {
      warn_cubreed("genotypes", c(
        "The offspring that fail are nearly homozygous, as inbred lines are.",
        i = "Such a line has conflicts with its true parents. Give {.code selfed = TRUE}."
      ))
    }
  }
}
