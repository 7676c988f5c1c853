# The searches on lists of matings. A list has the two parents of a mating in each row, as rows of
# the pool.

# Describes a MatingProblem (src/core/search/mating_search.h), except for its starting list. The
# pairs' `value` must run from 0 to 1.
mating_space <- function(parents, value, pairs, q = matrix(0, nrow(value), nrow(value)),
                         most_used = nrow(value), ...) {
  space <- search_space(q,
    value = value, repeats = pairs$repeats, weight = 0, floor = -1, least = parents$least,
    most = parents$most, group_sizes = tabulate(parents$group),
    most_used = c(most_used, nrow(value)), capped = parents$defects, ...
  )
  c(space, herd_fields(parents))
}

# Each move of the genetic algorithm's tabu search takes time in proportion to the list. Beyond so
# many matings, annealing finds as good a list far sooner. With herds it runs in any case.
is_long_list <- function(matings, space) {
  matings > if (is.null(space[["herd"]])) 200 else 30
}

# `rows` are the space's parents as rows of the pool. `target` is an upper bound on the mean value
# of a mating, at which the search stops. Returns the `best` list found, which is also given as
# `mates` if it keeps every rule.
run_mating_search <- function(space, start, rows, target, search, call) {
  space$matings <- match(t(start), rows) - 1L
  space$value <- space$value / nrow(start)
  context <- derive_context(search$context, backend = instruction_set(call))
  is_long <- is_long_list(nrow(start), space)
  began <- proc.time()[["elapsed"]]
  if (is_long || !is.null(space[["herd"]])) {
    moves <- min(2e5 + 2e4 * nrow(start), 3e6 + 3e3 * nrow(start), 1e8)
    settings <- list(seed = search$seed, moves = moves, seconds = search$rules$seconds)
    annealed <- cpp_anneal_matings(space, settings, context$threads)
    space <- held_to_herds(replace(space, "matings", list(annealed$parents)))
    # Only a free search has no other to fall back on, if a rule is still broken.
    is_left <- annealed$keeps_rules || all(space$least == space$most)
    if (is_long && !search$has_limits) search$rules$generations <- if (is_left) 0 else 10
  }
  before <- proc.time()[["elapsed"]] - began
  search$rules$seconds <- max(0, search$rules$seconds - before)
  run <- run_search(cpp_evolve_matings, space, target - 1e-12, search, context)
  run$search$seconds <- run$search$seconds + before
  best <- matrix(rows[run$best + 1], ncol = 2, byrow = TRUE)
  list(best = best, mates = if (run$fitness > space$floor) best, search = run$search)
}

# The genetic algorithm knows nothing of herds, so each may mate only the sires that it has now.
held_to_herds <- function(space) {
  if (is.null(space[["herd"]])) {
    return(space)
  }
  sires <- seq_len(space$group_sizes[[1]])
  dams <- seq_along(space$herd)[-sires]
  mates <- matrix(space$matings + 1, ncol = 2, byrow = TRUE)
  serves <- serves_herd(sires, dams, mates, data.frame(herd = space$herd + 1))
  space$value[sires, dams][!serves] <- NA
  space$value[dams, sires][!t(serves)] <- NA
  space
}

# Returns the rows of the pool that a search over matings considers: the parents in use, the next
# best, and the best allowed mates of each parent in use.
mating_shortlist <- function(found, pool, pairs) {
  ranked <- order(-found$surplus)
  mates <- lapply(in_batches(which(found$uses > 0), 256), function(used) {
    allowed <- allowed_pairs(pool[ranked, ], pool[used, ], pairs)
    lapply(seq_along(used), function(k) {
      utils::head(ranked[allowed[, k]], max(20, 2 * found$uses[[used[[k]]]]))
    })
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
    most_used = rules$most_used, caps = rules$caps,
    limit = rules$limit + limit_tolerance(rules$limit),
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
    "the most sires" = sum(uses[pool$group == 1] > 0) > rules$most_used,
    "the carriers' contribution" =
      any(carrier_loads(uses, pool$defects, length(rules$caps)) > rules$caps)
  )
  if (!any(broken)) {
    reached <- describe_uses(uses, pool, pairs$coancestry, rules)$coancestry
    check_limit(reached, rules$limit, -Inf, call)
  }
  abort_cubreed("infeasible", c(
    "No list of {counted(nrow(best), 'mating')} was found that keeps every rule.",
    x = "The nearest breaks the rule on {names(which(broken))}.",
    i = "Loosen {.arg banned}, {.arg max_relationship} or {.arg repeats}, or plan fewer matings.",
    i = if (has_herds(pool)) "Or raise {.arg max_herd_sires}, which all the lists kept.",
    i = "If the search was cut short, allow more {.arg generations} or {.arg seconds}."
  ), call = call)
}
