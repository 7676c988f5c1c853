#' Plan matings under a limit on coancestry
#'
#' Decides how often to use each candidate and who mates whom, for the most merit within a limit on
#' coancestry, and with the least inbreeding in the progeny that those uses allow.
#'
#' A candidate's contribution \eqn{c} is its uses over twice the number of matings. A plan's merit
#' is \eqn{c'g}, and its coancestry \eqn{c'Gc} over the ploidy. Every constraint is hard: a plan
#' breaks none, and if none is found the error says why.
#'
#' The uses are found as in [select_parents()], with a proven `bound`. Two sexes are then paired
#' exactly. Without a `sex` column the candidates are plants that can be either parent, and their
#' pairing is a search. With `pair_merit`, or if the rules on pairs do not allow the best uses, the
#' genetic algorithm goes on to search the matings themselves, on the CPU. `generations`, `seconds`
#' and `stall` apply to each search.
#'
#' `bound` holds for every plan that meets the constraints. It takes no advantage of `max_sires`,
#' and little of the rules on pairs, so it is looser with those. With `pair_merit` it credits each
#' parent with the best interaction that it has with any mate.
#'
#' @param candidates A data frame with `id` and the column that `merit` names. It may have `sex`: M
#'   or F, male or female, or 1 (male) or 2, in any letter case. It may have `min_matings` and
#'   `max_matings`; where those are absent or `NA`, the least is 0, and the most is 1 for a female
#'   and unlimited otherwise. A selfing counts twice. Names may differ in case, spaces, dots, dashes
#'   and underscores, as `Max Matings` does, and `Gender` is `sex`. A column that only resembles one
#'   of these, as `Animal Sex` does, is an error.
#' @param n_matings The number of matings.
#' @param max_sires The most males to use.
#' @param banned Pairs that must not mate: a data frame or matrix whose first two columns are IDs,
#'   in either order. If those are not, columns named `sire` and `dam` are used.
#' @param max_relationship The most that `relationship` may be for a pair that mates.
#' @param repeats Whether a pair may mate more than once.
#' @param selfing Whether a plant may be crossed with itself.
#' @param pair_merit A matrix of the merit of each pair's progeny, to use in place of the parents'
#'   mean. It is named by ID, with males on one side and females on the other; for plants it is
#'   symmetric. The plan's merit is its mean over the matings, and it alone decides the pairing.
#' @inheritParams select_parents
#' @returns A plan as from [select_parents()], whose `contributions` also count each parent's
#'   `matings`. It also has:
#' * `matings`: a data frame with a row for each mating: the `sire`, the `dam`, and the progeny's
#'   expected `merit` and `inbreeding`, which is the parents' coancestry.
#' * `inbreeding`: the mean of that.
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
                         progress = TRUE) {
  check_no_dots(...)
  plain_arguments("n_matings", "max_sires", "max_relationship", "pair_merit", search_numbers)
  check_count(n_matings, max = 1e6)
  check_string(merit)
  search <- search_settings(start, generations, seconds, stall, device, threads, progress)
  ploidy <- ploidy %||% recorded_ploidy(relationship)
  check_count(ploidy, max = 32)
  relationship <- as_relationship(relationship, search$context$threads)
  candidates <- candidate_columns(candidates, "id", mating_columns)
  table <- as_candidates(
    candidates, if (is.null(pair_merit)) merit, rownames(relationship), "sex" %in% names(candidates)
  )
  warn_if_sexes_unused(table, relationship)
  pairs <- pair_rules(table, relationship, banned, max_relationship, repeats, selfing, pair_merit)
  if (!is.null(pair_merit)) table$merit <- merit_upper_bounds(pairs$merit)
  pool <- mating_pool(table, candidates, n_matings, pairs)
  limit <- coancestry_limit(max_coancestry, delta_f, table$row, relationship, ploidy)
  rules <- list(
    totals = if (is.null(pool$sex)) 2 * n_matings else c(n_matings, n_matings),
    most_used = sire_cap(max_sires, pool, n_matings), ploidy = ploidy, limit = limit$limit
  )
  search$seed <- resolve_seed(seed)
  definite <- coancestry_matrix(relationship, table, search)
  search$slack <- definite$slack
  pairs$coancestry <- definite$matrix

  found <- optimise_uses(pool, pairs$coancestry, rules, search)
  found[c("mates", "search")] <- choose_mates(found, pool, pairs, rules, search)
  found[c("uses", "merit", "coancestry")] <-
    describe_uses(tabulate(found$mates, nrow(pool)), pool, pairs$coancestry, rules)
  found$matings <- mating_table(found$mates, pool, pairs, ploidy)
  found$merit <- mean(found$matings$merit)
  found$inbreeding <- mean(found$matings$inbreeding)
  plan <- new_plan(found, pool, table, limit)
  if (!is.null(pair_merit)) {
    plan$contributions$merit <- NULL
    plan$candidates[["merit"]] <- mean(pairs$merit, na.rm = TRUE)
  }
  plan
}

mating_columns <- c("sex", "min_matings", "max_matings")

# Builds the pool for optimise_uses(). No candidate may have more uses than its allowed mates can
# supply.
mating_pool <- function(table, candidates, n_matings, pairs, call = caller_env()) {
  is_female <- (table$sex %||% "") == "F"
  table$group <- 1L + is_female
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
  nouns <- if (is.null(table$sex)) "parent" else c("sire", "dam")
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

sire_cap <- function(max_sires, pool, n_matings, call = caller_env()) {
  if (is.null(max_sires)) {
    return(nrow(pool))
  }
  check_count(max_sires, call = call)
  if (is.null(pool$sex)) {
    abort_cubreed("candidates", "{.arg candidates} has no column {.field sex}, which {.arg
      max_sires} needs.", call = call)
  }
  sires <- pool[pool$group == 1, ]
  room <- cumsum(sires$most[order(sires$least == 0, -sires$most)])
  fewest <- max(sum(sires$least > 0), which.max(room >= n_matings))
  if (max_sires < fewest) {
    abort_cubreed("infeasible", c(
      "{.arg max_sires} is {max_sires}, but {counted(n_matings, 'mating')} cannot have fewer than
       {counted(fewest, 'sire')}.",
      i = "Raise it, or change the males' {.field min_matings} or {.field max_matings}."
    ), call = call)
  }
  max_sires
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
