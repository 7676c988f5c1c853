# Chooses whole numbers of uses for the most merit within a limit on coancestry.
#
# `pool` has a row for each candidate, sorted by `group`: its `row` in `relationship`, its `merit`,
# its `least` and `most` uses, and the `share` of the next generation's genes that one use gives.
# `totals` are the groups' uses, which those bounds must allow. The result has the `uses`, their
# `merit` and `coancestry`, and a `bound` on the merit.
optimise_uses <- function(pool, totals, relationship, ploidy, limit, search, call = caller_env()) {
  check_host_memory(8 * nrow(pool)^2, "Leave out the poorest candidates first.", call)
  slack <- indefiniteness(relationship, search, call) * max(pool$share)^2 / ploidy
  space <- uses_space(pool, totals, relationship, ploidy, limit, search$threads)
  relaxed <- cpp_relax(space, slack)
  space$price <- max(relaxed$price, 1e-6)
  space$scramble <- search$start == "random"
  searched <- seq_len(nrow(pool))
  if (!space$scramble) {
    space$start <- round_uses(relaxed$uses, relaxed$surplus, pool, totals)
    searched <- shortlist(space$start, relaxed$surplus, pool$group)
    space <- narrow_space(space, searched, pool$group)
  }
  run <- search_uses(space, relaxed$bound, search, call)
  uses <- replace(integer(nrow(pool)), searched, run$uses)
  result <- describe_uses(uses, pool, relationship, ploidy)
  if (result$coancestry > limit + 2 * tie(limit)) {
    abort_limit(limit, result$coancestry, relaxed$lowest, call)
  }
  bound <- space$centre + relaxed$bound * space$spread
  c(result, list(bound = max(bound, result$merit), search = run$search))
}

# A coancestry that passes the limit by no more than rounding meets it.
tie <- function(limit) {
  1e-14 + 1e-13 * abs(limit)
}

# How far below zero an eigenvalue can be. The bounds rest on it.
indefiniteness <- function(relationship, search, call) {
  size <- nrow(relationship)
  check_factorisable(size, "individual", "Leave out the poorest candidates first.", call)
  need <- list(
    engine = function(backend) 8 * size^2, host = 0, library = "cusolver",
    remedy = "Leave out the poorest candidates first."
  )
  # For a small matrix, starting cuSOLVER takes longer than the whole job on the CPU.
  backend <- choose_backend(if (size < 4000) "cpu" else search$device, need, call)
  job <- job_settings(backend, search$threads, call = call)
  negative <- negative_part(relationship, job, call)$eigenvalue
  max(negligible_eigenvalue * mean(diagonal(relationship)), negative)
}

# Merit runs from 0 to 1 here: the user's is `centre` plus `spread` times that.
uses_space <- function(pool, totals, relationship, ploidy, limit, threads) {
  spread <- diff(range(pool$merit))
  if (spread == 0) spread <- 1
  q <- cpp_scaled_submatrix(relationship, pool$row - 1L, pool$share / sqrt(ploidy), threads)
  search_space(q,
    merit = pool$share * (pool$merit - min(pool$merit)) / spread, weight = 0, floor = -1,
    limit = limit + tie(limit), least = pool$least, most = pool$most,
    start = round_uses(pool$least, pool$merit, pool, totals),
    group_sizes = tabulate(pool$group), most_used = tabulate(pool$group),
    centre = min(pool$merit), spread = spread
  )
}

# Rounds down, and gives what is left of each total to the largest remainders, then by `preference`.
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

# Those in use, and in each group the others with the most surplus: the rest would cost too much.
shortlist <- function(uses, surplus, group) {
  keep <- function(rows) {
    idle <- rows[uses[rows] == 0]
    utils::head(idle[order(-surplus[idle])], max(100, sum(uses[rows] > 0)))
  }
  sort(c(which(uses > 0), unlist(lapply(split(seq_along(uses), group), keep), use.names = FALSE)))
}

narrow_space <- function(space, rows, group) {
  by_item <- c("merit", "least", "most", "start")
  space[by_item] <- lapply(space[by_item], `[`, rows)
  if (length(rows) < length(group)) space$q <- space$q[rows, rows, drop = FALSE]
  space$group_sizes <- tabulate(group[rows])
  space
}

search_uses <- function(space, bound, search, call) {
  items <- length(space$merit)
  backend <- choose_backend(search$device, search_need(items, 1024), call)
  plan <- c(search$rules, breeding_rules(), lay_out(NULL, NULL, 8, backend), seed = search$seed)
  # A merit this near the bound leaves nothing worth searching for.
  plan$target <- max(bound, 0) - 1e-12
  job <- job_settings(backend, search$threads, if (search$progress) "Searching", call = call)
  run <- with_engine_errors(cpp_evolve_quadratic(space, plan, job), call)
  list(
    uses = as.integer(run$solutions[(which.max(run$fitness) - 1) * items + seq_len(items)]),
    search = with_provenance(list(
      stopped = run$stopped, generations = length(run$best) - 1, seconds = max(run$seconds),
      seed = search$seed, threads = search$threads, backend = backend
    ))
  )
}

describe_uses <- function(uses, pool, relationship, ploidy) {
  contribution <- replace(numeric(nrow(relationship)), pool$row, uses * pool$share)
  list(
    uses = uses, merit = sum(uses * pool$share * pool$merit),
    coancestry = coancestry_of(contribution, relationship, ploidy)
  )
}

coancestry_of <- function(contribution, relationship, ploidy) {
  sum(contribution * (relationship %*% contribution)) / ploidy
}

abort_limit <- function(limit, found, proven, call) {
  figure <- function(x) format(x, digits = 6)
  abort_cubreed("infeasible", lowest_coancestry = found, call = call, c(
    if (proven > limit) {
      "The limit of {figure(limit)} on coancestry cannot be met."
    } else {
      "No choice was found that meets the limit of {figure(limit)} on coancestry."
    },
    x = "The lowest that was reached is {figure(found)}.",
    i = "Raise {.arg max_coancestry} or {.arg delta_f}, or allow more parents."
  ))
}
