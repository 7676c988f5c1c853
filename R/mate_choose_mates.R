# Decides who mates whom, given the uses that optimise_uses() `found`. The uses are changed if they
# cannot be paired within the rules, or if pairs have a merit of their own. Returns `mates`, which
# has the two parents of a mating in each row, as rows of `pool`, and a summary of the `search` that
# decided the uses.
choose_mates <- function(found, pool, pairs, rules, search, call = caller_env()) {
  mates <- pair_uses(found$uses, pool, pairs, search, call)
  if (!is.null(mates) && is.null(pairs$merit)) {
    return(list(mates = mates, search = found$search))
  }
  run <- search_matings(mates %||% any_pairing(found$uses), found, pool, pairs, rules, search, call)
  mates <- pair_uses(tabulate(run$mates, nrow(pool)), pool, pairs, search, call, run$mates)
  list(mates = mates, search = run$search)
}

# Pairs the uses in order, which may break the rules on pairs. A pool lists its sires first, so the
# first column gets the sires.
any_pairing <- function(uses) {
  matrix(rep(seq_along(uses), uses), ncol = 2)
}

pair_merits <- function(a, b, pairs) {
  pairs$merit[match(a$row, pairs$rows), match(b$row, pairs$rows), drop = FALSE]
}

# Returns the cost that pairing minimises, scaled to run from 0 to 1: the pair's relationship, or
# minus its merit if pairs have one. It is NA for a pair that may not mate.
pairing_cost <- function(a, b, pairs) {
  cost <- if (is.null(pairs$merit)) {
    unname(pairs$relationship[a$row, b$row, drop = FALSE])
  } else {
    -pair_merits(a, b, pairs)
  }
  to_unit_range(replace(cost, !allowed_pairs(a, b, pairs), NA))$values
}

to_unit_range <- function(x) {
  known <- x[!is.na(x)]
  low <- min(known, Inf)
  spread <- max(known - low, .Machine$double.xmin)
  list(values = (x - low) / spread, low = low, spread = spread)
}

# Returns the best pairing of the uses, or NULL if none is found. Two sexes are paired exactly, by a
# min-cost flow. Plants are paired by a search that begins at `start`.
pair_uses <- function(uses, pool, pairs, search, call, start = any_pairing(uses)) {
  used <- which(uses > 0)
  if (is.null(pool$sex)) {
    parents <- transform(pool, least = uses, most = uses)[used, ]
    space <- mating_space(parents, 1 - pairing_cost(parents, parents, pairs), pairs)
    return(run_mating_search(space, start, used, 1, search, call)$mates)
  }
  sires <- used[pool$group[used] == 1]
  dams <- used[pool$group[used] == 2]
  cost <- pairing_cost(pool[sires, ], pool[dams, ], pairs)
  counts <- cpp_pair_up(cost, uses[sires], uses[dams], if (pairs$repeats) sum(uses) else 1)
  if (length(counts) > 0) {
    cells <- arrayInd(rep(seq_along(counts), counts), dim(cost))
    cbind(sires[cells[, 1]], dams[cells[, 2]])
  }
}

# Describes a MatingProblem (src/core/search/mating_search.h), except for its starting list. The
# pairs' `value` must run from 0 to 1.
mating_space <- function(parents, value, pairs, q = matrix(0, nrow(value), nrow(value)),
                         most_used = nrow(value), ...) {
  search_space(q,
    value = value, repeats = pairs$repeats, weight = 0, floor = -1, least = parents$least,
    most = parents$most, group_sizes = tabulate(parents$group),
    most_used = c(most_used, nrow(value)), ...
  )
}

# `rows` are the space's parents as rows of the pool. `target` is an upper bound on the mean value
# of a mating, at which the search stops. Returns the `best` list found, which is also given as
# `mates` if it keeps every rule.
run_mating_search <- function(space, start, rows, target, search, call) {
  space$matings <- match(t(start), rows) - 1L
  space$value <- space$value / nrow(start)
  context <- derive_context(search$context, backend = instruction_set(call))
  run <- run_search(cpp_evolve_matings, space, target - 1e-12, search, context)
  best <- matrix(rows[run$best + 1], ncol = 2, byrow = TRUE)
  list(best = best, mates = if (run$fitness > space$floor) best, search = run$search)
}

# Returns the rows of the pool that a search over matings considers: the parents in use, the next
# best, and the best allowed mates of each parent in use.
mating_shortlist <- function(found, pool, pairs) {
  ranked <- order(-found$surplus)
  mates <- lapply(which(found$uses > 0), function(k) {
    allowed <- allowed_pairs(pool, pool[k, ], pairs)
    utils::head(ranked[allowed[ranked]], max(20, 2 * found$uses[[k]]))
  })
  sort(union(shortlist(found$uses, found$surplus, pool$group, least = 500), unlist(mates)))
}

search_matings <- function(start, found, pool, pairs, rules, search, call) {
  rows <- mating_shortlist(found, pool, pairs)
  parents <- pool[rows, ]
  merit <- if (is.null(pairs$merit)) {
    outer(parents$merit, parents$merit, `+`) / 2
  } else {
    pair_merits(parents, parents, pairs)
  }
  allowed <- allowed_pairs(parents, parents, pairs)
  unit <- to_unit_range(replace(merit, !allowed, NA))
  scale <- parents$per_use / sqrt(rules$ploidy)
  space <- mating_space(parents, unit$values, pairs,
    q = cpp_scaled_submatrix(pairs$coancestry, parents$row - 1L, scale, search$context$threads),
    most_used = rules$most_used, limit = rules$limit + limit_tolerance(rules$limit),
    price = if (rules$limit == Inf) 0 else min(found$price / unit$spread, 1e6)
  )
  run <- run_mating_search(space, start, rows, (found$bound - unit$low) / unit$spread, search, call)
  if (is.null(run$mates)) {
    abort_unpaired(run$best, match(run$best, rows), allowed, pool, pairs, rules, call)
  }
  run
}

# Raises an error that names the rules which the best list breaks. `places` are its parents' rows in
# `allowed`.
abort_unpaired <- function(best, places, allowed, pool, pairs, rules, call) {
  uses <- tabulate(best, nrow(pool))
  broken <- c(
    "which pairs may mate" = !all(allowed[matrix(places, ncol = 2)]),
    "repeats" = !pairs$repeats && anyDuplicated(best) > 0,
    "the least and most matings" = any(uses < pool$least, uses > pool$most),
    "the most sires" = sum(uses[pool$group == 1] > 0) > rules$most_used
  )
  if (!any(broken)) {
    reached <- describe_uses(uses, pool, pairs$coancestry, rules)$coancestry
    check_limit(reached, rules$limit, -Inf, call)
  }
  abort_cubreed("infeasible", c(
    "No list of {counted(nrow(best), 'mating')} was found that keeps every rule.",
    x = "The nearest breaks the rule on {names(which(broken))}.",
    i = "Loosen {.arg banned}, {.arg max_relationship} or {.arg repeats}, or plan fewer matings.",
    i = "If the search was cut short, allow more {.arg generations} or {.arg seconds}."
  ), call = call)
}
