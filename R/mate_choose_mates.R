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

# Pairs the most used plant with the next most used that it is `allowed`, and so on (Hakimi 1962).
# That finds a list without repeats if there is one, unless pairs are barred. Any uses left over
# follow.
distinct_pairing <- function(uses, allowed) {
  left <- uses
  pairs <- list()
  for (own in order(-uses)) {
    mates <- which(allowed[, own] & left > 0)
    mates <- utils::head(setdiff(mates[order(-left[mates])], own), left[[own]])
    left[c(own, mates)] <- left[c(own, mates)] - c(length(mates), rep(1, length(mates)))
    allowed[own, mates] <- FALSE
    pairs[[length(pairs) + 1]] <- cbind(rep(own, length(mates)), mates)
  }
  do.call(rbind, c(pairs, list(any_pairing(left))))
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

# Returns the best pairing of the uses, or NULL if none is found. Two sides are paired exactly, by a
# min-cost flow. Plants take a search, which begins at any `start`. So does a flow that breaks the
# limit of a herd, and then the start must keep it.
pair_uses <- function(uses, pool, pairs, search, call, start = NULL) {
  if (!has_sides(pool)) {
    is_possible <- could_pair_plants(uses, pairs)
    return(if (is_possible) search_pairing(uses, pool, pairs, search, call, start))
  }
  mates <- pair_exactly(uses, pool, pairs)
  if (is.null(mates) || keeps_herd_limits(mates, pool)) {
    return(mates)
  }
  if (!is.null(start)) {
    pair_exactly(uses, pool, pairs, search_pairing(uses, pool, pairs, search, call, start))
  }
}

search_pairing <- function(uses, pool, pairs, search, call, start) {
  used <- which(uses > 0)
  parents <- transform(pool, least = uses, most = uses)[used, ]
  space <- mating_space(parents, 1 - pairing_cost(parents, parents, pairs), pairs)
  if (is.null(start) && is_long_list(sum(uses) / 2, space) && !pairs$repeats) {
    start <- matrix(used[distinct_pairing(uses[used], !is.na(space$value))], ncol = 2)
  }
  run_mating_search(space, start %||% any_pairing(uses), used, 1, search, call)$mates
}

# If there is a list `like` this one, each herd keeps to the sires that it has there.
pair_exactly <- function(uses, pool, pairs, like = NULL) {
  sires <- which(uses > 0 & pool$group == 1)
  dams <- which(uses > 0 & pool$group == 2)
  cost <- pairing_cost(pool[sires, ], pool[dams, ], pairs)
  if (!is.null(like)) cost[!serves_herd(sires, dams, like, pool)] <- NA
  counts <- cpp_pair_up(cost, uses[sires], uses[dams], if (pairs$repeats) sum(uses) else 1)
  if (length(counts) > 0) {
    cells <- arrayInd(rep(seq_along(counts), counts), dim(cost))
    cbind(sires[cells[, 1]], dams[cells[, 2]])
  }
}

# Without repeats, the k most used parents have k (k - 1) uses among themselves at most, and each
# other parent gives them k at most (Erdos and Gallai 1960). A selfing adds two.
could_pair_plants <- function(uses, pairs) {
  uses <- sort(uses[uses > 0], decreasing = TRUE)
  has_room <- function(k) {
    sum(uses[seq_len(k)]) <= k * (k - 1 + 2 * pairs$selfing) + sum(pmin(uses[-seq_len(k)], k))
  }
  pairs$repeats || all(vapply(which(uses >= seq_along(uses)), has_room, TRUE))
}
