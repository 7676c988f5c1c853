# The peers of bench/search.R. A space asks for the uses x, from 0 to `most`, with the highest
# merit'x + weight * x'Qx and x'Qx within `limit`. Each `group` has `total` uses, unless that is
# NULL.

instance_space <- function(x) {
  n <- nrow(x$q)
  list(
    q = x$q, merit = numeric(n), weight = 1, limit = Inf, most = rep(1, n), group = rep(1, n),
    total = x$size
  )
}

mating_space <- function(herd, related, matings, limit) {
  list(
    q = related[herd$id, herd$id] / 2 / (2 * matings)^2, merit = herd$gebv / (2 * matings),
    weight = 0, limit = limit, most = herd$max_matings, group = herd$sex, total = matings
  )
}

# Each group's uses go to the items with the highest keys, one key for each possible use.
decode <- function(space, keys) {
  if (is.null(space$total)) {
    return(round(keys))
  }
  item <- rep(seq_along(space$most), space$most)
  ranks <- ave(-keys, space$group[item], FUN = function(x) rank(x, ties.method = "first"))
  tabulate(item[ranks <= space$total], length(space$most))
}

score <- function(space, x) {
  used <- which(x > 0)
  quadratic <- sum(x[used] * space$q[used, used] %*% x[used])
  if (quadratic > space$limit) -quadratic else sum(space$merit * x) + space$weight * quadratic
}

# The best single flip or swap that keeps the limit, as the change in x; NULL if none gains.
best_change <- function(space, x) {
  pull <- c(space$q %*% x)
  own <- diag(space$q)
  if (is.null(space$total)) {
    gain <- 2 * (1 - 2 * x) * pull + own
    return(if (max(gain) > 1e-9) (1 - 2 * x) * (seq_along(x) == which.max(gain)))
  }
  from <- which(x > 0)
  rise <- outer(2 * pull + own, own[from] - 2 * pull[from], `+`) - 2 * space$q[, from]
  gain <- outer(space$merit, space$merit[from], `-`) + space$weight * rise
  gain[x == space$most | outer(space$group, space$group[from], `!=`)] <- 0
  gain[sum(x * pull) + rise > space$limit] <- 0
  at <- arrayInd(which.max(gain), dim(gain))
  if (max(gain) > 1e-9) (seq_along(x) == at[[1]]) - (seq_along(x) == from[[at[[2]]]])
}

# Climbs from random starts, in plain R. A climb that has begun is finished.
swap_search <- function(space, seconds) {
  set.seed(1)
  deadline <- Sys.time() + seconds
  best <- -Inf
  while (Sys.time() < deadline) {
    x <- decode(space, runif(sum(space$most)))
    while (!is.null(change <- best_change(space, x))) x <- x + change
    best <- max(best, score(space, x))
  }
  best
}

# With its default operators, continued from its last population until the time is up.
ga_search <- function(space, seconds) {
  set.seed(1)
  deadline <- Sys.time() + seconds
  length <- sum(space$most)
  population <- NULL
  while (Sys.time() < deadline) {
    run <- GA::ga(if (is.null(space$total)) "binary" else "real-valued",
      function(keys) score(space, decode(space, keys)),
      nBits = length, lower = numeric(length), upper = rep(1, length), maxiter = 10,
      suggestions = population, monitor = FALSE
    )
    population <- run@population
  }
  run@fitnessValue
}
