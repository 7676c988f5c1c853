# The limit on a plan's coancestry, and whose coancestry that is.
#
# With overlapping generations, next year's population is r c + v: the newborn's share r times the
# parents' contributions c, and the weights v of everyone else. Since c adds up to 1, its coancestry
# is c'H c over the ploidy, where H_ik = r^2 G_ik + r (Gv)_i + r (Gv)_k + v'Gv. So H stands in for
# the relationships G, and the search is the same.

limit_arguments <- c("max_coancestry", "delta_f", "per", "n_progeny", "population")

# `wanted` has those arguments of the user's. Returns the `limit`,
# which is infinite if there is none; the `present` coancestry C0; and for a population, the
# `newborn` share and the `others`' weights.
coancestry_limit <- function(wanted, table, relationship, ploidy, call = caller_env()) {
  check_choice(wanted$per, c("generation", "year"), "per", call)
  population <- as_population(wanted$population, rownames(relationship), call)
  now <- population$now %||% replace(numeric(nrow(relationship)), table$row, equal_shares(table))
  present <- coancestry_of(now, relationship, ploidy)
  if (!is.null(wanted$max_coancestry) && !is.null(wanted$delta_f)) {
    abort_cubreed("argument", "Give {.arg max_coancestry} or {.arg delta_f}, not both.",
      call = call
    )
  }
  if (is.null(wanted$delta_f)) {
    if (wanted$per == "year" || !is.null(wanted$n_progeny)) {
      abort_cubreed("argument", "{.arg per} and {.arg n_progeny} need {.arg delta_f}.", call = call)
    }
    max_coancestry <- wanted$max_coancestry %||% Inf
    check_number(max_coancestry, "a number", function(x) x > -Inf, call = call)
    warn_if_unreachable(max_coancestry, max(diagonal(relationship)) / ploidy)
  } else {
    own <- mean(diagonal(relationship)[table$row])
    max_coancestry <- present + rate_of_plan(wanted, population, call) * (1 - present) -
      (population$newborn %||% 1)^2 * mendelian_coancestry(own, ploidy, wanted$n_progeny, call)
  }
  c(list(limit = max_coancestry, present = present), population[c("newborn", "others")])
}

# Each of two pools gives half of the genes, however many candidates it has.
equal_shares <- function(table) {
  if (is.null(table[["pool"]])) 1 / nrow(table) else 1 / (2 * tabulate(table$side))[table$side]
}

# The rise in coancestry that one round of matings may make.
rate_of_plan <- function(wanted, population, call) {
  delta_f <- wanted$delta_f
  expected <- "a number from 0 to 1, such as 0.01 for 1%"
  check_number(delta_f, expected, function(x) x >= 0 && x <= 1, call = call)
  warn_if_percentage(delta_f)
  if (wanted$per == "year" && is.null(population)) {
    abort_cubreed("argument", c(
      "A rate for a year needs the {.arg population}, which says how long a generation is.",
      i = "Make it with {.fn age_classes}."
    ), call = call)
  }
  if (wanted$per == "year" || is.null(population)) delta_f else 1 - (1 - delta_f)^population$newborn
}

# What Mendelian sampling adds to the mean coancestry of so many progeny, whose parents have a mean
# relationship of `own` with themselves.
mendelian_coancestry <- function(own, ploidy, n_progeny, call) {
  if (is.null(n_progeny)) {
    return(0)
  }
  check_count(n_progeny, call = call)
  max(0, 1 - (own - 1) / max(1, ploidy - 1)) / (2 * ploidy * n_progeny)
}

# Returns the weights `now` and those of the `others` next year, by row of the relationships.
as_population <- function(population, ids, call) {
  if (is.null(population)) {
    return(NULL)
  }
  check_class(population, "data.frame", "a data frame from {.fn age_classes}", call = call)
  columns <- c("weight", "next_weight")
  population <- with_column_names(population, c("id", columns), NULL, "`population`", "data", call)
  rows <- match_ids(as_unique_ids(population$id, "`population`", call = call), ids)
  if (anyNA(rows)) {
    abort_cubreed("ids", c(
      "{counted(sum(is.na(rows)), 'individual')} of {.arg population}
       {cli::qty(sum(is.na(rows)))}{?is/are} not in {.arg relationship}:
       {.val {some(population$id[is.na(rows)])}}.",
      i = "The matrix must have the population as well as the candidates."
    ), call = call)
  }
  is_weight <- function(x) is.numeric(x) && all(is.finite(x), x >= 0)
  if (!all(vapply(population[columns], is_weight, TRUE)) ||
    abs(sum(population$weight) - 1) > 1e-6 || sum(population$next_weight) >= 1) {
    abort_cubreed("data", c(
      "In {.arg population}, {.field weight} must add up to 1 and {.field next_weight} to less.",
      i = "To leave individuals out, give the others to {.fn age_classes} as {.arg individuals}."
    ), call = call)
  }
  by_row <- function(weight) replace(numeric(length(ids)), rows, weight)
  list(
    now = by_row(population$weight), others = by_row(population$next_weight),
    newborn = 1 - sum(population$next_weight)
  )
}

# As coancestry_matrix(), with H among the candidates if the `limit` is on a population.
limited_matrix <- function(relationship, table, limit, search, call = caller_env()) {
  definite <- coancestry_matrix(relationship, table, search, call)
  if (is.null(limit$newborn)) {
    return(definite)
  }
  check_host_memory(8 * length(relationship) + 24 * nrow(table)^2, fewer_candidates, call)
  rows <- table$row
  with_others <- c(relationship %*% limit$others)
  shift <- limit$newborn * with_others[rows] + sum(limit$others * with_others) / 2
  definite$matrix[rows, rows] <-
    limit$newborn^2 * definite$matrix[rows, rows] + outer(shift, shift, `+`)
  definite$slack <- limit$newborn^2 * definite$slack
  definite
}

# Breeders aim at a rate of 0.005 to 0.01, and even a single pair of unrelated parents gives only
# 0.25. A value that large was probably meant as a percentage.
warn_if_percentage <- function(delta_f) {
  if (delta_f >= 0.25) {
    warn_cubreed("argument", c(
      "{.code delta_f = {delta_f}} lets inbreeding rise by {100 * delta_f}% in a generation, which
       is hardly a limit.",
      i = "It is a proportion: for {delta_f}%, give {.code delta_f = {delta_f / 100}}."
    ))
  }
}

# Warns if `limit` is above `most`, the largest value that it could ever restrict. A limit of 1
# gives no warning, since it is a usual way to ask for none.
warn_if_unreachable <- function(limit, most, arg = caller_arg(limit)) {
  if (is.finite(limit) && limit > max(1, most)) {
    warn_cubreed("argument", c(
      "{.code {arg} = {limit}} limits nothing, since no choice could pass {signif(most, 3)}.",
      i = "It is a proportion: for {limit}%, give {.code {arg} = {limit / 100}}."
    ))
  }
}
