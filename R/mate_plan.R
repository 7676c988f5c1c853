# `found` is the result of optimise_uses() or find_matings(). `table` has all the candidates,
# including those left out of the pool, and `others` has their other columns.
new_plan <- function(found, pool, table, limit, others) {
  pool$contribution <- found$uses * pool$per_use
  if (!is.null(found$matings)) pool$matings <- found$uses
  has_own_merit <- is.null(found[["mean_pair_merit"]])
  columns <- c("id", "sex", if (has_own_merit) "merit", "matings", "contribution", "pool")
  parents <- pool[found$uses > 0, ]
  parents <- parents[order(-parents$contribution, -parents$merit), intersect(columns, names(pool))]
  of <- function(ids, prefix) {
    own <- lapply(others, `[`, match(ids, table$id))
    rlang::set_names(own, paste0(prefix, names(own), recycle0 = TRUE))
  }
  if (!is.null(found$matings)) {
    found$matings <- with_further_columns(
      found$matings, c(of(found$matings$sire, "sire_"), of(found$matings$dam, "dam_"))
    )
  }
  # Rounding can leave the bound of a plan that attains it just to either side.
  found$optimal <- found$bound - found$merit < 1e-9 * (found$spread + abs(found$merit))
  if (found$optimal) found$bound <- max(found$bound, found$merit)
  figures <- c("matings", "merit", "coancestry", "inbreeding", "bound", "search")
  merit <- found[["mean_pair_merit"]] %||% mean(table$merit)
  new_stored("cubreed_plan", c(
    list(contributions = with_further_columns(parents, of(parents$id, ""))),
    found[intersect(figures, names(found))],
    list(
      max_coancestry = limit$limit,
      candidates = c(n = nrow(table), merit = merit, coancestry = limit$present)
    ),
    found[intersect(c("optimal", "carriers"), names(found))],
    if (!is.null(pool[["pool"]])) list(pools = pool$pool[match(1:2, pool$side)]),
    if (!is.null(limit$newborn)) list(generation_interval = 1 / limit$newborn)
  ))
}

with_further_columns <- function(table, columns) {
  columns <- c(as.list(table), columns)
  list2DF(rlang::set_names(columns, make.unique(names(columns), sep = "_")))
}

# Whether a plan's parents are sires and dams. Those of plants are only parents.
has_sexes <- function(plan) {
  any(plan$contributions[["sex"]] %in% c("M", "F"))
}

has_pools <- function(plan) {
  !is.null(plan[["pools"]])
}

# Each parent's pool, or NULL.
plan_pools <- function(plan) {
  if (has_pools(plan)) factor(plan$contributions$pool, plan$pools)
}

# A plan's matings, with its parents' columns named as its readers would name them.
named_matings <- function(plan) {
  matings <- plan$matings
  if (!is.null(matings) && !has_sexes(plan)) {
    names(matings) <- sub(
      "^dam(_|$)", "parent2\\1", sub("^sire(_|$)", "parent1\\1", names(matings))
    )
  }
  matings
}

#' @export
print.cubreed_plan <- function(x, digits = 4, ...) {
  check_plan(x)
  lines <- describe_plan(x, digits)
  writeLines(c(paste("<Plan>", lines[[1]]), lines[-1]))
  print_table("Carriers", x[["carriers"]], digits)
  own <- c("id", "sex", if (has_pools(x)) "pool", "merit", "matings", "contribution", "carries")
  parents <- x$contributions[intersect(own, names(x$contributions))]
  if (!is.null(x[["carriers"]])) parents$carries[is.na(parents$carries)] <- ""
  print_table("Parents", parents, digits, most = 10)
  print_table(if (has_sexes(x)) "Matings" else "Crosses", named_matings(x)[1:4], digits, most = 10)
  invisible(x)
}

describe_plan <- function(x, digits) {
  figure <- function(value) format(value, digits = digits)
  of_all <- function(name) figure(zapsmall(c(x$candidates[[name]], x[[name]]), 8)[[1]])
  sides <- if (has_sexes(x)) rev(table(x$contributions$sex)) else table(plan_pools(x))
  count <- NROW(x$matings)
  noun <- if (has_sexes(x)) "mating" else "cross"
  interval <- x[["generation_interval"]]
  c(
    paste0(
      if (count > 0) paste(counted(count, noun), "of "), counted(nrow(x$contributions), "parent"),
      if (length(sides) > 0) paste0(" (", toString(paste(sides, names(sides))), ")"),
      " from ", counted(x$candidates[["n"]], "candidate")
    ),
    paste0(
      "Merit:      ", figure(x$merit), ", against ", of_all("merit"), " for all candidates; ",
      if (isTRUE(x[["optimal"]])) "proven optimal" else paste("none can pass", figure(x$bound))
    ),
    paste0(
      "Coancestry: ", figure(x$coancestry), if (!is.null(interval)) " in next year's population",
      ", against ", of_all("coancestry"), if (is.null(interval)) " for all candidates" else " now",
      if (is.finite(x$max_coancestry)) paste("; the limit is", figure(x$max_coancestry))
    ),
    if (!is.null(interval)) sprintf("Interval:   %.1f years between generations", interval),
    if (count > 0) paste("Inbreeding:", figure(x$inbreeding), "among the progeny")
  )
}
