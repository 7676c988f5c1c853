#' Find the carriers of recessive defects
#'
#' Lists the individuals that have a defect's allele, for the `carriers` of [plan_matings()].
#'
#' One with no call at a marker is listed too, with a message, since it may be a carrier. A dosage
#' counts if it is at least half a copy.
#'
#' @param genotypes [Packed genotypes][genotypes].
#' @param markers The names of the markers, one for each defect.
#' @param alleles The allele of the defect at each, as the map spells it. By default, the rarer one.
#' @returns A data frame with a row for each carrier of each defect: its `id`, the `defect`, which
#'   is the marker's name, and its `copies`.
#' @export
#' @examples
#' herd <- simulate_population(50, 200, seed = 1)
#' head(find_carriers(herd$genotypes, "snp007", "A"))
find_carriers <- function(genotypes, markers, alleles = NULL) {
  check_genotypes(genotypes)
  if (!is.character(markers) || length(markers) == 0 || anyDuplicated(markers) > 0) {
    abort_argument(markers, "the names of different markers", "markers", environment())
  }
  own <- genotypes[, locate(markers, genotypes$map$marker, "marker", "markers")]
  copies <- as.matrix(own)
  is_turned <- if (is.null(alleles)) {
    inform_cubreed("markers", "The rarer allele is taken to be the defect's.")
    (colMeans(copies, na.rm = TRUE) > own$ploidy / 2) %in% TRUE
  } else {
    is_other_allele(alleles, own$map)
  }
  copies[, is_turned] <- own$ploidy - copies[, is_turned]
  uncalled <- sum(rowSums(is.na(copies)) > 0)
  if (uncalled > 0) {
    inform_cubreed("call_rate", "{counted(uncalled, 'individual')} with no call
                                 {cli::qty(uncalled)}{?is/are} listed too.")
  }
  at <- which(is.na(copies) | copies >= 0.5, arr.ind = TRUE)
  data.frame(id = own$ids[at[, 1]], defect = markers[at[, 2]], copies = copies[at])
}

# Whether each of `alleles` is the one that the `map` does not count.
is_other_allele <- function(alleles, map, call = caller_env()) {
  if (!is.character(alleles) || length(alleles) != nrow(map)) {
    abort_argument(alleles, "text, with one for each marker", "alleles", call)
  }
  is_other <- (alleles == map$other_allele) %in% TRUE
  for (k in utils::head(which(!is_other & !(alleles == map$allele) %in% TRUE), 1)) {
    abort_cubreed("markers", c(
      "{.val {map$marker[[k]]}} has no allele {.val {alleles[[k]]}}.",
      i = "The map has {.val {c(map$allele[[k]], map$other_allele[[k]])}}."
    ), call = call)
  }
  is_other
}

# The engine has a bit for each.
most_defects <- 30

# Returns a matrix of whether each of `ids` carries each defect that any of them does.
carrier_matrix <- function(carriers, ids, call = caller_env()) {
  listed <- lapply(carriers_by_defect(carriers, call), as_ids, "`carriers`", call)
  for (defect in names(listed)) warn_if_carriers_missed(listed[[defect]], defect, ids)
  carries <- vapply(listed, function(own) ids %in% own, logical(length(ids)))
  carries <- matrix(carries, length(ids), dimnames = list(NULL, names(listed)))
  defects <- if (!is.null(carriers)) as.character(names(listed))
  structure(carries[, colSums(carries) > 0, drop = FALSE], defects = defects)
}

carriers_by_defect <- function(carriers, call) {
  if (is.data.frame(carriers)) {
    carriers <- with_column_names(carriers, "id", "defect", "`carriers`", "candidates", call)
    check_only_carriers(carriers, call)
    defect <- blank_as_missing(as.character(carriers[["defect"]] %||% rep(NA, nrow(carriers))))
    return(split(carriers$id, replace(defect, is.na(defect), "defect")))
  }
  if (!is.list(carriers)) carriers <- if (is.null(carriers)) list() else list(defect = carriers)
  if (!rlang::is_dictionaryish(carriers) || any(vapply(carriers, is.logical, TRUE))) {
    expected <- "IDs, a list of those that is named by defect, or a data frame"
    abort_argument(carriers, expected, "carriers", call)
  }
  carriers
}

# A table of test results would make carriers of all who were tested. One that was read from a file
# has its TRUE and FALSE as text.
check_only_carriers <- function(table, call) {
  denials <- c("false", "free", "clear", "noncarrier", "non-carrier")
  others <- table[names(table) != "id"]
  flags <- names(Filter(function(x) is.atomic(x) && any(tolower(x) %in% denials), others))
  if (length(flags) > 0) {
    abort_cubreed("candidates", c(
      "Every row of {.arg carriers} is a carrier, but {.field {flags}} says that some are not.",
      i = "Keep the carriers' rows, and only the columns {.field id} and {.field defect}."
    ), call = call)
  }
}

# A list may have many who are not candidates, but a carrier whose ID is misspelt would go free.
warn_if_carriers_missed <- function(listed, defect, ids) {
  near <- describe_near_ids(setdiff(listed, ids), setdiff(ids, listed))
  is_none <- length(listed) > 0 && !any(listed %in% ids)
  if (is_none || !is.null(near)) {
    warn_cubreed("ids", c(
      "{if (is_none) 'None' else 'Not all'} of the carriers of {.val {defect}}
       {if (is_none) 'is' else 'are'} among the candidates.",
      x = if (!is.null(near)) "{near}"
    ))
  }
}

# Gives the candidates' `table` its `defects`, with a bit for each column of `carries`.
with_defects <- function(table, carries, call = caller_env()) {
  if (ncol(carries) > most_defects) {
    abort_cubreed("candidates", "The candidates carry {ncol(carries)} defects, and the limit is
                                 {most_defects}.", call = call)
  }
  replace(table, "defects", list(as.integer(carries %*% 2^(seq_len(ncol(carries)) - 1))))
}

# Each candidate's defects in words, or NA.
carried_defects <- function(carries) {
  if (ncol(carries) > 0) {
    blank_as_missing(apply(carries, 1, function(x) toString(colnames(carries)[x])))
  }
}

carries_defect <- function(defects, k) {
  bitwAnd(defects, 2^(k - 1)) > 0
}

# The most uses of each defect's carriers, named by defect. Carriers cannot mate each other, so they
# can never have over half.
carrier_caps <- function(max_carriers, carries, n_matings, call = caller_env()) {
  shares <- rlang::rep_named(colnames(carries) %||% character(), 0.5)
  if (!is.null(max_carriers)) {
    known <- attr(carries, "defects")
    if (is.null(known)) {
      abort_cubreed("argument", "{.arg max_carriers} needs {.arg carriers}.", call = call)
    }
    is_valid <- is.numeric(max_carriers) && !anyNA(max_carriers) &&
      all(max_carriers >= 0, max_carriers <= 1, names(max_carriers) %in% known) &&
      length(max_carriers) == max(1, length(unique(names(max_carriers))))
    if (!is_valid) {
      abort_cubreed("argument", c(
        "{.arg max_carriers} must be a share from 0 to 1, or shares that are named by defect.",
        i = "The defects are {.val {known}}."
      ), call = call)
    }
    own <- if (is.null(names(max_carriers))) max_carriers else max_carriers[names(shares)]
    shares[] <- pmin(shares, own, na.rm = TRUE)
  }
  floor(2 * n_matings * shares + 1e-9)
}

carrier_loads <- function(uses, defects, count) {
  vapply(seq_len(count), function(k) sum(uses[carries_defect(defects, k)]), 0)
}

# As cpp_relax(), within the space's caps. Each cap has a price, which is taken from its carriers'
# merit. The bound holds at any prices, and is convex in them.
relax_within_caps <- function(space, slack) {
  count <- length(space$caps)
  at <- function(prices) {
    found <- cpp_relax(priced_space(space, prices), slack)
    found$bound <- found$bound + sum(prices * space$caps)
    c(found, list(
      cap_prices = prices, room = space$caps - carrier_loads(found$uses, space$capped, count)
    ))
  }
  last <- best <- at(numeric(count))
  if (all(best$room >= -1e-6)) {
    return(best)
  }
  remembered <- function(prices) {
    if (!identical(prices, last$cap_prices)) last <<- at(pmax(0, prices))
    if (last$bound < best$bound) best <<- last
    last
  }
  unit <- 0.1 / sum(space$start)
  stats::optim(numeric(count), function(x) remembered(x)$bound, function(x) remembered(x)$room,
    method = "L-BFGS-B", lower = 0, upper = 1e4 * unit,
    control = list(parscale = rep(unit, count), fnscale = 0.01, factr = 1e11, maxit = 15)
  )
  best
}

priced_space <- function(space, prices) {
  for (k in which(prices > 0)) {
    space$merit <- space$merit - prices[[k]] * carries_defect(space$capped, k)
  }
  space$floor <- space$floor - sum(prices) * sum(space$start)
  space
}

# Moves uses away from carriers until every cap is kept.
uses_within_caps <- function(uses, surplus, pool, rules, call) {
  repeat {
    room <- rules$caps - carrier_loads(uses, pool$defects, length(rules$caps))
    over <- which(room < 0)[1]
    if (is.na(over)) {
      return(uses)
    }
    givers <- which(carries_defect(pool$defects, over) & uses > pool$least)
    moved <- NULL
    for (giver in givers[order(surplus[givers])]) {
      moved <- moved %||% moved_from_carrier(uses, giver, over, room, surplus, pool, rules)
    }
    if (is.null(moved)) {
      abort_cubreed("infeasible", c(
        "No plan was found in which the carriers of {.val {names(rules$caps)[[over]]}} have at most
         {counted(rules$caps[[over]], 'use')}.",
        i = "Carriers cannot mate each other. Raise {.arg max_carriers}, or add other candidates."
      ), call = call)
    }
    uses <- moved
  }
}

# The uses once the best candidate that is free of the defect `over` has taken some of the
# `giver`'s, or NULL if none can.
moved_from_carrier <- function(uses, giver, over, room, surplus, pool, rules) {
  is_full <- pool$group[[giver]] == 1 && sum(uses[pool$group == 1] > 0) >= rules$most_used
  amount <- ifelse(is_full & uses == 0, uses[[giver]], 1)
  can_take <- pool$group == pool$group[[giver]] & !carries_defect(pool$defects, over) &
    uses + amount <= pool$most & uses[[giver]] - amount >= pool$least[[giver]]
  for (k in which(!carries_defect(pool$defects[[giver]], seq_along(room)))) {
    can_take <- can_take & (!carries_defect(pool$defects, k) | amount <= room[[k]])
  }
  if (any(can_take)) {
    taker <- which(can_take)[which.max(surplus[can_take])]
    replace(uses, c(giver, taker), uses[c(giver, taker)] + c(-1, 1) * amount[[taker]])
  }
}

# For a plan: each defect's share of the `candidates`, its carriers' `contribution` and their
# `limit`.
carrier_table <- function(carries, uses, pool, caps) {
  if (ncol(carries) > 0) {
    data.frame(
      defect = colnames(carries), candidates = unname(colMeans(carries)),
      contribution = carrier_loads(uses, pool$defects, ncol(carries)) / sum(uses),
      limit = unname(caps) / sum(uses)
    )
  }
}
