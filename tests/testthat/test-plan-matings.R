on_first_use({
  herd <- simulate_population(30, 40, seed = 2, chromosomes = 1)
  relationship <- grm(herd$genotypes, device = "cpu")
  animals <- data.frame(
    id = rownames(relationship)[8:1], sex = rep(c("M", "F"), each = 4),
    gebv = herd$phenotypes$true_value[8:1], min_matings = 0, max_matings = rep(c(4, 2), each = 4)
  )
  plants <- animals[1:5, c("id", "gebv", "min_matings", "max_matings")]
  heterosis <- withr::with_seed(1, matrix(stats::rnorm(900), 30, dimnames = dimnames(relationship)))
  heterosis <- heterosis + t(heterosis)
})

# Every list of four matings that keeps `rules`, with its merit, coancestry, inbreeding and uses.
enumerate <- function(table, rules) {
  pairs <- expand.grid(a = seq_len(nrow(table)), b = seq_len(nrow(table)))
  ids <- cbind(table$id[pairs$a], table$id[pairs$b])
  possible <- if (!is.null(rules$pools)) {
    table$pool[pairs$a] < table$pool[pairs$b]
  } else if (is.null(table$sex)) {
    pairs$a < pairs$b + isTRUE(rules$selfing)
  } else {
    table$sex[pairs$a] == "M" & table$sex[pairs$b] == "F"
  }
  banned <- paste(c(rules$banned$x, rules$banned$y), c(rules$banned$y, rules$banned$x))
  possible <- possible & !paste(ids[, 1], ids[, 2]) %in% banned &
    relationship[ids] <= (rules$max_relationship %||% Inf)
  for (own in rules$carriers) possible <- possible & !(ids[, 1] %in% own & ids[, 2] %in% own)
  count <- sum(possible)
  lists <- if (isTRUE(rules$repeats)) utils::combn(count + 3, 4) - 0:3 else utils::combn(count, 4)
  lists <- matrix(which(possible)[lists], 4)
  uses <- apply(lists, 2, function(k) tabulate(unlist(pairs[k, ]), nrow(table)))
  merit <- rules$pair_merit[ids] %||% ((table$gebv[pairs$a] + table$gebv[pairs$b]) / 2)
  all <- data.frame(
    merit = colMeans(matrix(merit[lists], 4)),
    coancestry = colSums(relationship[table$id, table$id] %*% uses * uses) / 64 / 2,
    inbreeding = colMeans(matrix(relationship[ids][lists], 4)) / 2,
    uses = apply(uses, 2, toString),
    matings = apply(lists, 2, function(k) describe_matings(ids[k, 1], ids[k, 2]))
  )
  sires <- colSums(uses[1:4, ] > 0)
  keeps_herds <- apply(lists, 2, function(k) {
    served <- unique(data.frame(sire = pairs$a[k], herd = (table$herd %||% "")[pairs$b[k]]))
    all(table(served$herd) <= (rules$max_herd_sires %||% Inf))
  })
  loads <- lapply(rules$carriers, function(own) {
    colSums(uses[table$id %in% own, , drop = FALSE]) / 8
  })
  all[colSums(uses < table$min_matings | uses > table$max_matings) == 0 &
    sires <= (rules$max_sires %||% Inf) & keeps_herds &
    do.call(pmax, c(loads, 0)) <= (rules$max_carriers %||% 1), ]
}

describe_matings <- function(sire, dam) {
  toString(sort(paste(pmin(sire, dam), pmax(sire, dam))))
}

# The plan is one of the enumerated lists, so it keeps every rule, and its figures are that list's.
expect_best_plan <- function(table, rules, device) {
  all <- enumerate(table, rules)
  for (limit in c(stats::quantile(all$coancestry, c(0.02, 0.4), names = FALSE), Inf)) {
    plan <- do.call(plan_matings, c(
      list(table, relationship, 4, max_coancestry = limit, seed = 1, device = device), rules
    ))
    within <- all[all$coancestry <= limit + 1e-14, ]
    own <- within[within$matings == describe_matings(plan$matings$sire, plan$matings$dam), ]
    figures <- c("merit", "coancestry", "inbreeding")
    testthat::expect_equal(plan[figures], as.list(own[figures]))
    testthat::expect_equal(plan$merit, max(within$merit))
    testthat::expect_gte(plan$bound, max(within$merit) - 1e-12)
    if (all(names(rules) %in% c("max_sires", "repeats")) && isTRUE(rules$repeats)) {
      testthat::expect_true(plan$optimal)
    }
    if (is.null(rules$pair_merit)) {
      testthat::expect_equal(plan$inbreeding, min(within$inbreeding[within$uses == own$uses]))
    }
  }
}

best <- function(table, sex) with(table[table$sex == sex, ], id[order(-gebv)])
on_first_use({
  carriers <- list(
    horns = c(best(animals, "M")[1], best(animals, "F")[1:2]), dwarf = best(animals, "M")[1:2]
  )
  in_herds <- transform(animals, herd = c(NA, NA, NA, NA, "a", "a", "b", "b"))
  cases <- list(
    "no other rule" = list(animals, list()),
    "repeats" = list(animals, list(repeats = TRUE)),
    "least matings" = list(transform(animals, min_matings = as.numeric(rank(gebv) <= 2)), list()),
    "a cap on sires" = list(
      transform(animals, max_matings = c(2, 3, 4, 2, 2, 1, 2, 2)), list(max_sires = 2)
    ),
    "one sire" = list(animals, list(max_sires = 1, repeats = TRUE)),
    "banned pairs" = list(animals, list(
      banned = data.frame(x = best(animals, "F")[c(1, 2, 1)], y = best(animals, "M")[c(1, 1, 2)])
    )),
    "a limit on relationship" = list(animals, list(max_relationship = 0)),
    "pair merit" = list(animals, list(pair_merit = heterosis, max_sires = 3)),
    "carriers" = list(animals, list(carriers = carriers)),
    "a cap on carriers" = list(animals, list(carriers = carriers, max_carriers = 0.25)),
    "that with few sires" = list(
      animals, list(carriers = carriers, max_carriers = 0.25, max_sires = 2, repeats = TRUE)
    ),
    "that with pair merit" = list(
      animals, list(carriers = carriers, max_carriers = 0.25, pair_merit = heterosis)
    ),
    "one sire in a herd" = list(in_herds, list(max_herd_sires = 1)),
    "that with carriers" = list(in_herds, list(max_herd_sires = 1, carriers = carriers[1])),
    "that with pair merit" = list(in_herds, list(max_herd_sires = 1, pair_merit = heterosis)),
    "two pools" = list(
      data.frame(animals[-2], pool = rep(c("dent", "flint"), c(3, 5))), list(pools = "pool")
    ),
    "carriers among plants" = list(plants, list(carriers = list(dwarf = plants$id[1:2]))),
    "plants" = list(plants, list()),
    "selfing" = list(plants, list(selfing = TRUE, repeats = TRUE)),
    "plants' pair merit" = list(plants, list(pair_merit = heterosis, selfing = TRUE))
  )
})

for (device in c("cpu", "cuda")) {
  test_that(paste("each kind of plan is the optimum of enumeration on", device), {
    for (case in cases) expect_best_plan(case[[1]], case[[2]], local_device(device))
  })

  test_that(paste("the mice mating case reaches the best plan known on", device), {
    data <- mice()
    table <- merge(read_phenotypes(real_data("mice", "bglr_weight.csv")), data$records)
    table$max_matings <- ifelse(table$sex == "M", 10, 1)
    related <- suppressMessages(grm(data$genotypes))
    run <- function(...) {
      plan_matings(table, related, 100, max_coancestry = 0.01, seed = 1, device = device, ...)
    }
    local_device(device)
    plan <- run()
    expect_gte(plan$merit, 2.2024)
    expect_lt(plan$bound, 2.2036)
    expect_equal(run(nodes = 0)$bound, 2.2055, tolerance = 5e-5)
    shares <- tabulate(match(unlist(plan$matings[1:2]), rownames(related)), 1814) / 200
    expect_lte(sum(shares * related %*% shares) / 2, 0.01)
    expect_gte(run(start = "random", generations = 10)$merit, 2.20)
  })
}

test_that("no exchange of dams among any number of sires lowers the cost of a pairing", {
  cost <- withr::with_seed(1, matrix(sample(-500:500, 12 * 40, replace = TRUE) + 0, 12))
  cost[cost > 300] <- NA
  for (most in c(1, 9)) {
    counts <- matrix(cpp_pair_up(cost, rep(c(4, 6), 6), rep(1:2, 20), most), 12)
    expect_equal(list(rowSums(counts), colSums(counts)), list(rep(c(4, 6), 6), rep(1:2, 20)))
    expect_true(all(counts <= most * !is.na(cost)))
    # A flow is the cheapest if no cycle of changes has a negative cost: Floyd and Warshall's test.
    distance <- matrix(Inf, 52, 52)
    distance[1:12, 13:52] <- ifelse(counts < most & !is.na(cost), cost, Inf)
    distance[13:52, 1:12] <- t(ifelse(counts > 0, -cost, Inf))
    for (k in 1:52) distance <- pmin(distance, outer(distance[, k], distance[k, ], `+`))
    expect_gte(min(diag(distance)), 0)
  }
})

plan <- function(table = animals, n = 4, ...) {
  plan_matings(table, relationship, n, ..., seed = 1, device = "cpu")
}

test_that("a dam mates once unless told otherwise, and the plan reads and saves well", {
  found <- plan(animals[1:3], delta_f = 0.1)
  expect_setequal(found$matings$dam, animals$id[5:8])
  expect_named(found$matings, c("sire", "dam", "merit", "inbreeding"))
  expect_equal(found$contributions$contribution, found$contributions$matings / 8)
  expect_output(print(found), "4 matings of.*Inbreeding.*Parents.*Matings")
  expect_identical(plan(animals[8:1, 1:3], delta_f = 0.1, threads = 1)$matings, found$matings)
})

test_that("pair merit may have either sex in its rows, and needs no merit column", {
  sides <- heterosis[animals$id[5:8], animals$id[1:4]]
  expected <- plan(pair_merit = heterosis)$matings[1:4]
  expect_identical(plan(animals[-3], pair_merit = sides)$matings, expected)
  expect_cubreed_error(plan(pair_merit = sides[-1, ]), "candidates", "every possible pair")
})

test_that("constraints that cannot be met are named, with what can be reached", {
  refused <- function(code, pattern) expect_cubreed_error(code, "infeasible", pattern)
  refused(plan(animals[1:3], 5), "4 dams can have from 0 to 4")
  refused(plan(transform(animals, min_matings = 2)), "4 sires can have from 8")
  refused(plan(transform(animals, min_matings = 3)), "min_matings of")
  refused(plan(n = 8, max_sires = 1), "fewer than 2 sires")
  refused(plan(max_relationship = -5), "rules on pairs")
  refused(plan(plants[1:3, ]), "from 0 to 3")
  error <- refused(plan(max_coancestry = 0), "cannot be met")
  expect_equal(error$lowest_coancestry, min(enumerate(animals, list())$coancestry))
  # Two sires that must both be used may mate only the same dam, who can mate once.
  pinched <- transform(animals, min_matings = rep(1:0, c(2, 6)), max_matings = 1)
  bans <- expand.grid(animals$id[1:2], animals$id[6:8])
  refused(plan(pinched, 2, banned = bans), "No list of 2 matings")
})

test_that("bad input is refused", {
  expect_cubreed_error(plan(transform(animals, max_matings = 1.5)), "candidates", "whole numbers")
  expect_cubreed_error(plan(selfing = TRUE), "argument", "for plants")
  expect_cubreed_error(plan(plants, max_sires = 2), "candidates", "no column sex")
  expect_cubreed_error(plan(banned = "ind01"), "argument", "two columns")
  expect_warning(plan(banned = cbind("ind01", "ind1")), "\"ind1\", not among")
})

test_that("the frontier has the plan at each limit, and plots", {
  run <- function(...) mating_frontier(animals, relationship, 4, ..., seed = 1, device = "cpu")
  frontier <- run(points = 4)
  all <- enumerate(animals, list())
  optimum <- function(limit) max(all$merit[all$coancestry <= limit + 1e-14])
  expect_equal(frontier$merit, vapply(frontier$max_coancestry, optimum, 0))
  ends <- with(all, c(min(coancestry), coancestry[which.max(merit)]))
  expect_equal(range(frontier$coancestry), ends)
  expect_identical(is.na(run(limits = c(0, 1))$merit), c(TRUE, FALSE))
  expect_cubreed_error(run(delta_f = 0.1), "argument", "limits")
})

unrelated <- function(n) `dimnames<-`(diag(n), list(seq_len(n), seq_len(n)))

test_that("the search looks past a large family at the top", {
  family <- rep(1:5, each = 200)
  related <- (unrelated(1000) + outer(family, family, `==`)) / 2
  table <- data.frame(id = 1:1000, gebv = 1000:1)
  chosen <- select_parents(table, related, 5, max_coancestry = 0.125, seed = 1, device = "cpu")
  expect_equal(chosen$merit, mean(c(1000, 999, 800, 600, 400)))

  related <- (unrelated(620) + outer(1:620 <= 600, 1:620 <= 600)) / 2
  table <- table[1:620, ]
  crosses <- plan_matings(table, related, 5, max_relationship = 0.25, seed = 1, device = "cpu")
  expect_equal(crosses$merit, mean(sort(outer(1000:996, 400:396, `+`), TRUE)[1:5]) / 2)
})

test_that("with pair merit and no limit, the best dams get their best sires", {
  merit <- withr::with_seed(1, matrix(stats::rnorm(6400), 80, dimnames = list(1:80, 1:80)))
  merit <- merit[1:40, 41:80]
  table <- data.frame(id = 1:80, sex = rep(1:2, each = 40))
  for (n in c(10, 20)) {
    found <- plan_matings(table, unrelated(80), n, pair_merit = merit, seed = 1, device = "cpu")
    expect_equal(found$merit, mean(rev(sort(apply(merit, 2, max)))[1:n]))
  }
})
