# Optimum contribution selection (Meuwissen 1997) with whole numbers of uses. With g the candidates'
# merit, G their relationships, and c_i the uses of candidate i times the contribution of one use,
#   maximise c'g    subject to c'Gc / ploidy <= limit,
# and to the bounds on each candidate's uses and the total of each group, such as a sex. The problem
# is first solved with fractional uses, which bounds the merit and gives the genetic algorithm its
# start. Branching then tightens the bound, and may find better uses.

# `pool` has a row for each candidate, sorted by `group`. Its columns are the candidate's `row` in
# `relationship`, its `merit`, its `least` and `most` uses, and its contribution `per_use` to the
# next generation's genes, and its `defects`.
#
# `rules` has the groups' `totals` of uses, which those bounds must allow; `most_used`, the cap on
# the number of parents from the first group; the `caps` on the uses of each defect's carriers; the
# `ploidy`; and the `limit`.
#
# Returns the `uses`, their `merit` and `coancestry`, an upper `bound` on the merit, the `price` of
# a unit of coancestry in merit, each candidate's `surplus` of merit over the price of the
# coancestry that it adds, and a summary of the `search`.
optimise_uses <- function(pool, relationship, rules, search, call = caller_env()) {
  check_host_memory(8 * nrow(pool)^2, fewer_candidates, call)
  slack <- search$slack * max(pool$per_use)^2 / rules$ploidy
  space <- uses_space(pool, relationship, rules, search$context$threads)
  relaxed <- relax_within_caps(space, slack)
  near <- within_most_used(relaxed, space, pool, rules, slack)
  space$price <- max(near$price, 1e-3 / max(diagonal(space$q)) / sum(rules$totals)^2)
  space$start <- uses_within_caps(near$start, near$surplus, pool, rules, call)
  run <- evolve_uses(space, relaxed, near, pool, search)
  reached <- describe_uses(run$uses, pool, relationship, rules)$coancestry
  check_limit(reached, rules$limit, relaxed$lowest, call)
  settings <- list(slack = slack, nodes = search$nodes, seconds = search$rules$seconds)
  branched <- cpp_branch(replace(space, "start", list(run$uses)), relaxed, settings)
  result <- describe_uses(branched$uses, pool, relationship, rules)
  bound <- space$centre + min(relaxed$bound, branched$bound) * space$spread
  c(result, list(
    bound = bound, spread = space$spread, price = space$price * space$spread,
    surplus = near$surplus, search = c(run$search, nodes = round(branched$nodes))
  ))
}

# Runs the genetic algorithm from the space's start. Returns its best `uses` and their `fitness`.
evolve_uses <- function(space, relaxed, near, pool, search) {
  gain <- max(0, relaxed$bound - mean(pool$merit - space$centre) / space$spread)
  goal <- max(relaxed$bound, 0)
  search_among <- function(space, rows, scramble, target = goal - target_gap * gain - 1e-12) {
    context <- choose_search_backend(search$context, length(rows), search$rules, NULL, 8)
    narrow <- replace(narrow_space(space, rows, pool$group), "scramble", scramble)
    run <- run_search(cpp_evolve_quadratic, narrow, target, search, context)
    c(run, list(uses = replace(integer(nrow(pool)), rows, run$best)))
  }
  everyone <- seq_len(nrow(pool))
  is_random <- search$start == "random"
  rows <- if (is_random) everyone else shortlist(space$start, near$surplus, pool$group)
  # The search takes uses from those who are worth least, and would never try another carrier for
  # one at a full cap. So it first searches with the caps' prices in the merit.
  if (any(near$cap_prices > 0)) {
    target <- goal - sum(near$cap_prices * space$caps)
    space$start <- search_among(priced_space(space, near$cap_prices), rows, is_random, target)$uses
  }
  run <- search_among(space, rows, is_random && all(near$cap_prices == 0))
  # Far from the bound, the relaxed solution is a poor guide, and can miss whole families.
  is_far <- relaxed$lowest <= space$limit && run$fitness < goal - gain / 100
  if (is_far && length(rows) < nrow(pool)) {
    wide <- search_among(space, everyone, TRUE)
    if (wide$fitness > run$fitness) run <- wide
  }
  run
}

# A search stops when its gap to the bound is this fraction of the bound's lead over the candidates'
# mean merit.
target_gap <- 1e-4

# Returns the relaxed solution, with its uses rounded to whole numbers as `start`. If those would
# exceed the cap on parents from the first group, the problem is solved again with only the most
# used of that group.
within_most_used <- function(relaxed, space, pool, rules, slack) {
  start <- round_uses(relaxed$uses, relaxed$surplus, pool, rules$totals)
  first <- which(pool$group == 1)
  if (sum(start[first] > 0) <= rules$most_used) {
    return(c(relaxed, list(start = start)))
  }
  ranked <- function(by) first[order(pool$least[first] == 0, -by[first], -relaxed$surplus[first])]
  kept <- utils::head(ranked(relaxed$uses), rules$most_used)
  if (sum(pool$most[kept]) < rules$totals[[1]]) {
    kept <- utils::head(ranked(pool$most), rules$most_used)
  }
  pool$most[setdiff(first, kept)] <- 0
  space$most <- pool$most
  space$start <- round_uses(pool$least, pool$merit, pool, rules$totals)
  within_most_used(relax_within_caps(space, slack), space, pool, rules, slack)
}

# The numeric arguments that select_parents() and plan_matings() have in common.
search_numbers <- c(
  "max_coancestry", "delta_f", "n_progeny", "ploidy", "generations", "seconds", "stall", "nodes",
  "seed", "threads"
)

# Checks and collects the arguments that control the search in select_parents() and plan_matings().
search_settings <- function(start, generations, seconds, stall, nodes, device, threads, progress,
                            call = caller_env()) {
  check_choice(start, c("relaxed", "random"), call = call)
  context <- new_context(device, threads, progress, call = call)
  check_number(nodes, "zero or more", function(x) x >= 0, call = call)
  has_limits <- !is.null(c(generations, seconds, stall))
  stall <- stall %||% if (is.null(c(generations, seconds))) 30
  rules <- stop_rules(generations, NULL, seconds, stall, call)
  list(rules = rules, has_limits = has_limits, nodes = nodes, start = start, context = context)
}

# A coancestry may exceed the limit by this much, which is only rounding error.
limit_tolerance <- function(limit) {
  1e-14 + 1e-13 * abs(limit)
}

# Where the relationships of so many individuals are tested for negative eigenvalues.
factorising_job <- function(size, context) {
  check_factorisable(size, "individual", fewer_candidates, context$call)
  # For a small matrix, starting cuSOLVER takes longer than the whole job on the CPU.
  if (size < 4000) context <- derive_context(context, device = "cpu", is_settled = TRUE)
  engine_job(choose_backend(context, workload("factorisation", side = size), fewer_candidates))
}

# Describes the problem for the engine, with merit scaled to run from 0 to 1. The user's merit is
# `centre` plus `spread` times the scaled one.
uses_space <- function(pool, relationship, rules, threads) {
  spread <- diff(range(pool$merit))
  if (spread == 0) spread <- 1
  q <- cpp_scaled_submatrix(relationship, pool$row - 1L, pool$per_use / sqrt(rules$ploidy), threads)
  search_space(q,
    merit = pool$per_use * (pool$merit - min(pool$merit)) / spread, weight = 0, floor = -1,
    limit = rules$limit + limit_tolerance(rules$limit), least = pool$least, most = pool$most,
    start = round_uses(pool$least, pool$merit, pool, rules$totals),
    group_sizes = tabulate(pool$group), most_used = c(rules$most_used, nrow(pool)),
    caps = rules$caps, capped = pool$defects, centre = min(pool$merit), spread = spread
  )
}

# Rounds the uses down, and gives what is left of each group's total to the largest remainders. Ties
# go to the highest `preference`.
round_uses <- function(uses, preference, pool, totals) {
  whole <- pmin(pmax(floor(uses + 1e-6), pool$least), pool$most)
  for (group in seq_along(totals)) {
    rows <- which(pool$group == group)
    rows <- rows[order(whole[rows] - uses[rows], -preference[rows])]
    for (most in list(pmin(whole + 1, pool$most), pool$most)) {
      room <- (most - whole)[rows]
      left <- totals[[group]] - sum(whole[rows])
      whole[rows] <- whole[rows] + pmax(0, pmin(room, left - (cumsum(room) - room)))
    }
  }
  whole
}

# Returns the candidates in use and, from each group, the unused ones with the highest surplus. The
# others are unlikely to be in the best plan.
shortlist <- function(uses, surplus, group, least = 100) {
  keep <- function(rows) {
    idle <- rows[uses[rows] == 0]
    utils::head(idle[order(-surplus[idle])], max(least, sum(uses[rows] > 0)))
  }
  sort(c(which(uses > 0), unlist(lapply(split(seq_along(uses), group), keep), use.names = FALSE)))
}

narrow_space <- function(space, rows, group) {
  by_item <- c("merit", "least", "most", "start", "capped")
  space[by_item] <- lapply(space[by_item], `[`, rows)
  if (length(rows) < length(group)) space$q <- space$q[rows, rows, drop = FALSE]
  space$group_sizes <- tabulate(group[rows])
  space
}

# Runs the genetic algorithm `engine`. Returns the `best` solution, its `fitness`, and a summary of
# the `search`.
run_search <- function(engine, space, target, search, context) {
  backend <- context$backend
  population <- size_population(NULL, NULL, 8, backend)
  rules <- c(search$rules, breeding_rules(), population, seed = search$seed)
  rules$target <- target
  job <- engine_job(context, "Searching")
  run <- with_engine_errors(engine(space, rules, job), context$call)
  length <- length(run$solutions) / length(run$fitness)
  list(
    best = as.integer(run$solutions[(which.max(run$fitness) - 1) * length + seq_len(length)]),
    fitness = max(run$fitness),
    search = with_provenance(list(
      stopped = run$stopped, generations = length(run$best) - 1, seconds = max(run$seconds),
      seed = search$seed, threads = context$threads, backend = backend
    ))
  )
}

describe_uses <- function(uses, pool, relationship, rules) {
  contribution <- replace(numeric(nrow(relationship)), pool$row, uses * pool$per_use)
  list(
    uses = uses, merit = sum(uses * pool$per_use * pool$merit),
    coancestry = coancestry_of(contribution, relationship, rules$ploidy)
  )
}

coancestry_of <- function(contribution, relationship, ploidy) {
  rlang::local_options(matprod = "blas") # Skips R's scan for NaN, which outlasts the product.
  sum(contribution * (relationship %*% contribution)) / ploidy
}

# Raises an error if the coancestry `found` exceeds the limit. `proven` is a lower bound on any
# plan's coancestry, which can show that the limit is impossible to meet.
check_limit <- function(found, limit, proven, call) {
  if (found <= limit + 2 * limit_tolerance(limit)) {
    return(invisible())
  }
  abort_cubreed("infeasible", lowest_coancestry = found, call = call, c(
    if (proven > limit) {
      "The limit of {signif(limit, 6)} on coancestry cannot be met."
    } else {
      "No choice was found that meets the limit of {signif(limit, 6)} on coancestry."
    },
    x = "The lowest that was reached is {signif(found, 6)}.",
    i = "Raise {.arg max_coancestry} or {.arg delta_f}, or allow more parents."
  ))
}
