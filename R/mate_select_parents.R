#' Select parents under a limit on coancestry
#'
#' Chooses the `n` candidates with the highest mean merit whose coancestry stays within a limit.
#'
#' The parents contribute equally to the next generation. With numbers by sex, each sex gives half,
#' shared equally among its parents. For contributions \eqn{c}, the merit is \eqn{c'g} and the
#' coancestry \eqn{c'Gc} over the ploidy. The limit is hard: if it cannot be met, the error gives
#' the lowest coancestry that was reached.
#'
#' The problem is first solved with contributions that may be fractions of a parent. That proves a
#' `bound` which no choice can pass, so the gap to it is the most that the search could have missed.
#' The [genetic algorithm][evolve] then starts from the rounded solution, among the candidates that
#' came nearest to being in it. It stops early if it comes within 0.01% of the bound's lead over the
#' candidates' mean merit. If it ends more than 1% short, it searches again among all candidates.
#' Last, branch and bound narrows the gap from both sides. If it closes it within so many `nodes`,
#' the choice is proven to be `optimal`.
#'
#' For candidates on chips of different density, use `grm(pairwise = TRUE)`: a matrix that missing
#' calls have shrunken hides coancestry, and gives a warning. Pairwise relationships can have
#' negative eigenvalues, which a search would exploit. Coancestry is therefore limited and reported
#' with those taken as zero, which can only raise it.
#'
#' @section The rate of inbreeding:
#' `delta_f` sets the limit to `C0 + delta_f * (1 - C0)`, where `C0` is the mean coancestry of all
#' the candidates. The progeny's own coancestry is higher than their parents', by chance in which
#' genes they get: about 1 in 400 for 100 progeny. A programme that plans every generation afresh
#' exceeds its rate by that much, unless it gives `n_progeny`, which lowers the limit to match.
#'
#' Where generations overlap, give the `population`. The limit and `coancestry` are then those of
#' next year's whole population, of which the progeny are a part, and `C0` is this year's. So a
#' parent counts against the limit by how much it has been used already, through its young
#' relatives. The rate is still for a generation, unless `per = "year"`.
#'
#' @param candidates A data frame with `id` and the column that `merit` names, such as
#'   [breeding_values()] gives. For numbers by sex it also needs `sex`: M or F, male or female, 1
#'   (male) or 2, or a word such as boar or gilt, in any letter case. Columns may be spelt as
#'   `ID`, `Sex` or `Gender` too. Any others go through to the result.
#' @param relationship A symmetric matrix named by ID, such as [grm()] or [relationship_matrix()]
#'   gives, with up to 46,000 rows. It may have others than the candidates.
#' @param n The number of parents, or the number of each sex, as in `c(M = 5, F = 20)`.
#' @param merit The name of the column to maximise.
#' @param max_coancestry The most coancestry among the parents. By default there is no limit.
#' @param delta_f Instead, the most rise in inbreeding. It is a proportion: 1% is 0.01.
#' @param population For overlapping generations, a data frame from [age_classes()]. `relationship`
#'   must have its individuals too.
#' @param per With a population, whether `delta_f` is for a `"generation"` or a `"year"`.
#' @param n_progeny How many of the progeny will be candidates in their turn.
#' @param nodes The most that branch and bound may visit. The default takes about a second, and
#'   `seconds` limits it too.
#' @param include,exclude The IDs of candidates that must be chosen, and of those that must not.
#' @param ploidy By default, what the matrix records, or else 2.
#' @param start `"relaxed"`, or `"random"` to search among all candidates from random choices.
#' @param generations The most generations of the genetic algorithm. The plan itself is always for
#'   one round of matings.
#' @param stall The most of those generations without a better plan. By default it is 30, unless
#'   `generations` or `seconds` is given.
#' @inheritParams evolve
#' @returns A plan, which is a list with a print method:
#' * `contributions`: a data frame of the parents, the most used first, with their `id`, any `sex`,
#'   `merit` and `contribution`, and their other columns.
#' * `merit`, `coancestry`, `bound`, and whether the merit is proven to be `optimal`.
#' * `max_coancestry`: the limit; and `candidates`: their `n`, mean `merit` and `coancestry`.
#'   With a population, that coancestry is its own, and there is its `generation_interval`.
#' * `search`: why it `stopped`, its `generations` and `seconds`, the `nodes` of branching, the seed
#'   and the device.
#' @export
#' @examples
#' herd <- simulate_population(200, 1000, seed = 1)
#' select_parents(herd$phenotypes, grm(herd$genotypes, threads = 2), c(M = 5, F = 15),
#'   merit = "true_value", delta_f = 0.02, seed = 1, threads = 2
#' )
select_parents <- function(candidates, relationship, n, ..., merit = "gebv", max_coancestry = NULL,
                           delta_f = NULL, include = NULL, exclude = NULL, ploidy = NULL,
                           start = "relaxed", generations = NULL, seconds = NULL, stall = NULL,
                           seed = NULL, device = "auto", threads = NULL, progress = TRUE,
                           population = NULL, per = "generation", n_progeny = NULL, nodes = 2e7) {
  check_no_dots(...)
  plain_arguments("n", search_numbers)
  check_string(merit)
  search <- search_settings(start, generations, seconds, stall, nodes, device, threads, progress)
  ploidy <- ploidy %||% recorded_ploidy(relationship)
  check_count(ploidy, max = 32)
  relationship <- as_relationship(relationship, search$context$threads)
  totals <- parent_numbers(n)
  candidates <- candidate_columns(candidates, c("id", if (!is.null(names(totals))) "sex"))
  table <- as_candidates(candidates, merit, rownames(relationship), !is.null(names(totals)))
  pool <- parent_pool(table, totals, include, exclude)
  limit <- coancestry_limit(mget(limit_arguments), table, relationship, ploidy)
  search$seed <- resolve_seed(seed)
  definite <- limited_matrix(relationship, table, limit, search)
  search$slack <- definite$slack
  rules <- list(
    totals = totals, most_used = nrow(pool), caps = integer(), ploidy = ploidy, limit = limit$limit
  )
  others <- other_columns(
    candidates, c("id", merit, if (!is.null(table$sex)) "sex", mating_columns[-1])
  )
  new_plan(optimise_uses(pool, definite$matrix, rules, search), pool, table, limit, others)
}

# Checks `n`, and returns either one number, or two that are named "M" and "F", in that order.
parent_numbers <- function(n, call = caller_env()) {
  if (!is.numeric(n) || length(n) != max(1, length(names(n)))) {
    abort_argument(n, "a number, or one for each sex, as in {.code c(M = 5, F = 20)}", "n", call)
  }
  for (count in n) check_count(count, arg = "n", call = call)
  if (is.null(names(n))) {
    return(n)
  }
  names(n) <- as_sex(names(n), "the names of {.arg n}", call)
  if (!identical(sort(names(n)), c("F", "M"))) {
    abort_cubreed("argument", "{.arg n} by sex needs one number for males and one for females.",
      call = call
    )
  }
  n[c("M", "F")]
}

# Builds the pool for optimise_uses(). It follows the order of the relationship matrix, so that the
# result does not depend on the order of the user's table.
parent_pool <- function(table, totals, include, exclude, call = caller_env()) {
  among <- function(ids, arg) {
    ids <- as_ids(ids %||% character(), arg, call)
    unknown <- setdiff(ids, table$id)
    if (length(unknown) > 0) {
      abort_cubreed("ids", "{.arg {arg}} has {.val {some(unknown)}}, not among the candidates.",
        call = call
      )
    }
    table$id %in% ids
  }
  table$defects <- 0L
  table$least <- as.integer(among(include, "include"))
  table$most <- 1L - among(exclude, "exclude")
  both <- table$id[table$least > table$most]
  if (length(both) > 0) {
    abort_cubreed("infeasible", "{.val {some(both)}} {?is/are} both included and excluded.",
      call = call
    )
  }
  table$group <- if (is.null(table$sex)) rep(1L, nrow(table)) else match(table$sex, names(totals))
  table$per_use <- unname(1 / (length(totals) * totals))[table$group]
  nouns <- if (length(totals) == 1) "parent" else c("male", "female")
  for (k in seq_along(totals)) check_group(table[table$group == k, ], totals[[k]], nouns[[k]], call)
  table <- table[table$most > 0, ]
  table[order(table$group, table$row), ]
}

check_group <- function(members, total, noun, call) {
  if (total < sum(members$least) || total > sum(members$most)) {
    abort_cubreed("infeasible", c(
      "{counted(total, noun)} cannot be chosen.",
      x = "The candidates allow from {sum(members$least)} to {sum(members$most)}.",
      i = "Change {.arg n}, {.arg include} or {.arg exclude}."
    ), call = call)
  }
}
