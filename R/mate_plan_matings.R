#' Plan matings under a limit on coancestry
#'
#' Decides how often to use each candidate and who mates whom, for the most merit within a limit on
#' coancestry, and with the least inbreeding in the progeny that those uses allow.
#'
#' A candidate's contribution \eqn{c} is its uses over twice the number of matings. A plan's merit
#' is \eqn{c'g}, and its coancestry \eqn{c'Gc} over the ploidy. Every constraint is hard: a plan
#' breaks none, and if none is found the error says why.
#'
#' The uses are found as in [select_parents()], with a proven `bound`. Two sexes or pools are then
#' paired exactly. With neither, the candidates are plants that can be either parent, and their
#' pairing is a search. With `pair_merit`, or if the rules on pairs or herds do not allow the best
#' uses, the matings themselves are searched, on the CPU. `generations`, `seconds` and `stall` apply
#' to each search. A list of over 200 matings, or 30 with herds, is annealed, and bred further only
#' if one of those is given.
#'
#' `bound` holds for every plan that meets the constraints. It takes little advantage of the rules
#' on pairs and herds, so it is looser with those. With `pair_merit` it credits each parent with the
#' best interaction that it has with any mate.
#'
#' @section Recessive defects:
#' Two `carriers` of one defect never mate, so no progeny is affected. That alone does not make the
#' defect any rarer: carriers of high merit can come to have up to half of the contributions.
#' `max_carriers` limits their share. With `max_carriers = 0.1`, about a tenth of the progeny
#' are carriers at most.
#'
#' @section Hybrids:
#' `pools` names a column that puts each candidate in one of two pools, and every cross has a parent
#' from each. The first pool, by a factor's levels or else by the alphabet, stands in the column
#' `sire`. Each gives half of the contributions, and half of the `C0` of `delta_f`.
#'
#' @inheritSection select_parents The rate of inbreeding
#'
#' @param candidates A data frame with `id` and the column that `merit` names. It may have `sex`: M
#'   or F, male or female, 1 (male) or 2, or a word such as boar or gilt, in any letter case. It may
#'   have `min_matings` and `max_matings`; where those are absent or `NA`, the least is 0, and the
#'   most is 1 for a female and unlimited otherwise. A selfing counts twice. Names may differ in
#'   case, spaces, dots, dashes and underscores, as `Max Matings` does, and `Gender` is `sex`. A
#'   column that only resembles one of these, as `Animal Sex` does, is an error. Any other columns
#'   go through to the result.
#' @param n_matings The number of matings.
#' @param max_sires The most males to use.
#' @param max_herd_sires The most sires that the dams of one herd may mate: a number, or numbers
#'   that are named by herd. A herd that is not named has no limit.
#' @param herd For that limit, the name of the candidates' column of herds.
#' @param carriers The carriers of recessive defects: IDs; a list of those, named by defect; or a
#'   data frame with `id` and `defect`, such as [find_carriers()] gives. There may be 30 defects.
#' @param max_carriers The greatest contribution of each defect's carriers: a share, or shares that
#'   are named by defect.
#' @param pools For hybrids, the name of the candidates' column of pools.
#' @param banned Pairs that must not mate: a data frame or matrix whose first two columns are IDs,
#'   in either order. If those are not, columns named `sire` and `dam` are used.
#' @param max_relationship The most that `relationship` may be for a pair that mates.
#' @param repeats Whether a pair may mate more than once.
#' @param selfing Whether a plant may be crossed with itself.
#' @param pair_merit A matrix of the merit of each pair's progeny, to use in place of the parents'
#'   mean. It is named by ID, with one sex or pool on each side; for plants it is
#'   symmetric. The plan's merit is its mean over the matings, and it alone decides the pairing.
#' @inheritParams select_parents
#' @returns A plan as from [select_parents()], whose `contributions` also count each parent's
#'   `matings`. It also has:
#' * `matings`: a data frame with a row for each mating: the `sire`, the `dam`, and the progeny's
#'   expected `merit` and `inbreeding`, which is the parents' coancestry. The parents' other columns
#'   follow, as in `dam_herd`. Plants are printed as `parent1` and `parent2`.
#' * `inbreeding`: the mean of that.
#' * `pools`: their names, in the order of those two columns.
#' * `carriers`: for each `defect`, the share of the `candidates` that carry it, their
#'   `contribution` and its `limit`. The parents' column `carries` names their defects.
#' @seealso [mating_frontier()], to choose the limit.
#' @export
#' @examples
#' herd <- simulate_population(200, 1000, seed = 1)
#' candidates <- transform(herd$phenotypes, max_matings = ifelse(sex == "M", 10, 1))
#' plan <- plan_matings(candidates, grm(herd$genotypes, threads = 2), 40,
#'   merit = "true_value", delta_f = 0.02, seed = 1, threads = 2
#' )
#' plan
#' path <- tempfile(fileext = ".csv")
#' write_report(plan$matings, path)
#' readLines(path, 3)
#' unlink(path)
plan_matings <- function(candidates, relationship, n_matings, ..., merit = "gebv",
                         max_coancestry = NULL, delta_f = NULL, max_sires = NULL, banned = NULL,
                         max_relationship = Inf, repeats = FALSE, selfing = FALSE,
                         pair_merit = NULL, ploidy = NULL, start = "relaxed", generations = NULL,
                         seconds = NULL, stall = NULL, seed = NULL, device = "auto", threads = NULL,
                         progress = TRUE, population = NULL, per = "generation", n_progeny = NULL,
                         carriers = NULL, max_carriers = NULL, max_herd_sires = NULL,
                         herd = "herd", pools = NULL, nodes = 2e7) {
  check_no_dots(...)
  plain_arguments("n_matings", "max_sires", "max_relationship", "pair_merit", search_numbers)
  check_count(n_matings, max = 1e6)
  check_string(merit)
  search <- search_settings(start, generations, seconds, stall, nodes, device, threads, progress)
  ploidy <- ploidy %||% recorded_ploidy(relationship)
  check_count(ploidy, max = 32)
  relationship <- as_relationship(relationship, search$context$threads)
  candidates <- candidate_columns(candidates, "id", mating_columns)
  if (!is.null(pair_merit)) merit <- NULL
  table <- as_candidates(candidates, merit, rownames(relationship), "sex" %in% names(candidates))
  table <- with_herds(with_sides(table, candidates, pools), candidates, herd, max_herd_sires)
  carries <- carrier_matrix(carriers, table$id)
  table <- with_defects(table, carries)
  warn_if_sexes_unused(table, relationship)
  pairs <- pair_rules(table, relationship, banned, max_relationship, repeats, selfing, pair_merit)
  if (!is.null(pair_merit)) table$merit <- merit_upper_bounds(pairs$merit)
  pool <- mating_pool(table, candidates, n_matings, pairs)
  limit <- coancestry_limit(mget(limit_arguments), table, relationship, ploidy)
  rules <- list(
    totals = if (has_sides(pool)) c(n_matings, n_matings) else 2 * n_matings,
    most_used = sire_cap(max_sires, pool, n_matings), ploidy = ploidy, limit = limit$limit,
    caps = carrier_caps(max_carriers, carries, n_matings)
  )
  search$seed <- resolve_seed(seed)
  found <- find_matings(
    pool, pairs, rules, limited_matrix(relationship, table, limit, search), search
  )
  found$carriers <- carrier_table(carries, found$uses, pool, rules$caps)
  others <- other_columns(candidates, c("id", merit, pools, mating_columns))
  others$carries <- carried_defects(carries) %||% others[["carries"]]
  new_plan(found, pool, table, limit, others)
}

# As optimise_uses(), with the `matings` and their `inbreeding`. `definite` is from
# limited_matrix().
find_matings <- function(pool, pairs, rules, definite, search, call = caller_env()) {
  search$slack <- definite$slack
  pairs$coancestry <- definite$matrix
  # Branching could close only a small part of the gap that pairs' own merits leave.
  if (!is.null(pairs$merit)) search$nodes <- 0
  found <- optimise_uses(pool, pairs$coancestry, rules, search, call)
  nodes <- found$search$nodes
  found[c("mates", "search")] <- choose_mates(found, pool, pairs, rules, search, call)
  found$search$nodes <- nodes
  found[c("uses", "merit", "coancestry")] <-
    describe_uses(tabulate(found$mates, nrow(pool)), pool, pairs$coancestry, rules)
  found$matings <- mating_table(found$mates, pool, pairs, rules$ploidy)
  found$merit <- mean(found$matings$merit)
  found$inbreeding <- mean(found$matings$inbreeding)
  if (!is.null(pairs$merit)) found$mean_pair_merit <- mean(pairs$merit, na.rm = TRUE)
  found
}

mating_columns <- c("sex", "min_matings", "max_matings")

# Builds the pool for optimise_uses(). No candidate may have more uses than its allowed mates can
# supply.
mating_pool <- function(table, candidates, n_matings, pairs, call = caller_env()) {
  is_female <- (table$sex %||% "") == "F"
  table$group <- table[["side"]] %||% 1L
  table$per_use <- 1 / (2 * n_matings)
  table$least <- use_limits(candidates, "min_matings", 0, call)
  table$most <- use_limits(candidates, "max_matings", ifelse(is_female, 1, Inf), call)
  table$most <- pmin(table$most, if (pairs$selfing) 2 * n_matings else n_matings)
  check_total_uses(table, n_matings, "", call)
  table$most <- pmin(table$most, mate_supply(table, pairs))
  check_total_uses(table, n_matings, " with the mates that the rules on pairs leave them", call)
  table <- table[table$most > 0, ]
  table[order(table$group, table$row), ]
}

use_limits <- function(candidates, name, default, call) {
  limits <- plain_values(candidates[[name]], call) %||% rep(NA, nrow(candidates))
  given <- limits[!is.na(limits)]
  if (length(given) > 0 && (!is.numeric(given) || any(given < 0, given != round(given)))) {
    abort_cubreed("candidates", "{.field {name}} must hold whole numbers of zero or more, or NA.",
      call = call
    )
  }
  as.numeric(ifelse(is.na(limits), default, limits))
}

check_total_uses <- function(table, n_matings, condition, call) {
  stuck <- table$id[table$least > table$most]
  if (length(stuck) > 0) {
    abort_cubreed("infeasible", c(
      "The {.field min_matings} of {.val {some(stuck)}} cannot be met{condition}.",
      i = "Check {.field max_matings}, which is 1 for a female unless it is given."
    ), call = call)
  }
  nouns <- side_nouns(table)
  for (group in seq_along(nouns)) {
    members <- table[table$group == group, ]
    reach <- c(sum(members$least), sum(members$most)) * length(nouns) / 2
    if (n_matings < reach[[1]] || n_matings > reach[[2]]) {
      abort_cubreed("infeasible", c(
        "{counted(n_matings, 'mating')} cannot be planned.",
        x = "The {counted(nrow(members), nouns[[group]])} can have from {ceiling(reach[[1]])} to
             {floor(reach[[2]])}{condition}.",
        i = "Change {.arg n_matings}, the candidates' {.field min_matings} or {.field max_matings},
             or the rules on pairs."
      ), call = call)
    }
  }
}

# The most sires that a plan can have, by `max_sires` and by the limits of the herds.
sire_cap <- function(max_sires, pool, n_matings, call = caller_env()) {
  if (!is.null(max_sires)) {
    check_count(max_sires, call = call)
    if (is.null(pool$sex)) {
      abort_cubreed("candidates", "{.arg candidates} has no column {.field sex}, which {.arg
        max_sires} needs.", call = call)
    }
  }
  caps <- c(max_sires = max_sires %||% nrow(pool), max_herd_sires = sires_of_all_herds(pool))
  sires <- pool[pool$group == 1, ]
  room <- cumsum(sires$most[order(sires$least == 0, -sires$most)])
  fewest <- max(sum(sires$least > 0), which.max(room >= n_matings))
  if (min(caps) < fewest) {
    abort_cubreed("infeasible", c(
      "{.arg {names(which.min(caps))}} allows {min(caps)}, but {counted(n_matings, 'mating')} cannot
       have fewer than {counted(fewest, 'sire')}.",
      i = "Raise it, or change the males' {.field min_matings} or {.field max_matings}."
    ), call = call)
  }
  min(caps)
}

# `mates` has the two parents of a mating in each row, as rows of `pool`.
mating_table <- function(mates, pool, pairs, ploidy) {
  rows <- matrix(pool$row[mates], ncol = 2)
  matings <- data.frame(
    sire = pool$id[mates[, 1]], dam = pool$id[mates[, 2]],
    merit = if (is.null(pairs$merit)) {
      rowMeans(matrix(pool$merit[mates], ncol = 2))
    } else {
      pairs$merit[matrix(match(rows, pairs$rows), ncol = 2)]
    },
    inbreeding = pairs$relationship[rows] / ploidy
  )
  by_sire <- order(-pool$merit[mates[, 1]], mates[, 1], -matings$merit)
  data.frame(matings[by_sire, ], row.names = NULL)
}
