# Runs breeding programmes on simulated animals, planning each round afresh from pedigree BLUP. It
# fails unless plans keep the rate of inbreeding that they promise, with discrete and with
# overlapping generations, and gain more than truncation does at that rate.
#   Rscript validation/mating_plans.R [replicates]
library(cubreed)
options(cubreed.threads = 1)

replicates <- as.integer(c(commandArgs(TRUE), 20)[[1]])
h2 <- 0.25
born_each_round <- 160
matings <- 40
promised <- c(generation = 0.01, year = 0.004)

# A herd has its `animals`, and their relationships `a` by the tabular method.
founders <- function(years) {
  count <- born_each_round * years
  value <- stats::rnorm(count, sd = sqrt(h2))
  list(a = diag(count), animals = data.frame(
    id = seq_len(count), sire = NA, dam = NA, sex = c("M", "F"),
    born = rep(seq_len(years), each = born_each_round), value = value,
    y = value + stats::rnorm(count, sd = sqrt(1 - h2))
  ))
}

# Each mating has the same number of progeny, of both sexes.
with_progeny <- function(herd, sire, dam) {
  sire <- rep(as.integer(sire), each = born_each_round / matings)
  dam <- rep(as.integer(dam), each = born_each_round / matings)
  a <- herd$a
  mendelian <- 1 - (diag(a)[sire] + diag(a)[dam]) / 4
  with_old <- (a[sire, ] + a[dam, ]) / 2
  among <- (with_old[, sire] + with_old[, dam]) / 2 + diag(mendelian)
  old <- herd$animals
  value <- (old$value[sire] + old$value[dam]) / 2 + stats::rnorm(
    length(sire), sd = sqrt(h2 * mendelian)
  )
  list(a = rbind(cbind(a, t(with_old)), cbind(with_old, among)), animals = rbind(old, data.frame(
    id = nrow(old) + seq_along(sire), sire, dam, sex = c("M", "F"), born = max(old$born) + 1, value,
    y = value + stats::rnorm(length(sire), sd = sqrt(1 - h2))
  )))
}

# Those of the last `years`, with their breeding values.
candidates_of <- function(animals, years) {
  fit <- suppressMessages(fit_blup(y ~ 1, animals[c("id", "y")],
    pedigree = animals[c("id", "sire", "dam")], reliability = FALSE,
    variances = list("genetic(id)" = h2, residual = 1 - h2)
  ))
  merge(
    animals[animals$born > max(animals$born) - years, c("id", "sex", "born")],
    breeding_values(fit)[c("id", "gebv")]
  )
}

by_plan <- function(herd, candidates, ...) {
  ids <- herd$animals$id
  kept <- ids[herd$animals$born > max(herd$animals$born) - 4]
  related <- `dimnames<-`(herd$a[kept, kept], list(kept, kept))
  plan_matings(
    candidates, related, matings, ..., nodes = 0, stall = 5, device = "cpu", progress = FALSE
  )$matings
}

by_truncation <- function(herd, candidates, sires) {
  best <- function(sex, count) {
    own <- candidates[candidates$sex == sex, ]
    own$id[order(-own$gebv)[seq_len(count)]]
  }
  data.frame(sire = sample(rep_len(best("M", sires), matings)), dam = best("F", matings))
}

# Parents are one to three years old. The first rounds are at random, to give the pedigree its ages.
by_overlapping_plan <- function(herd, candidates) {
  if (max(herd$animals$born) < 5) {
    pick <- function(sex) sample(candidates$id[candidates$sex == sex], matings)
    return(data.frame(sire = pick("M"), dam = pick("F")))
  }
  by_plan(herd, candidates,
    population = age_classes(herd$animals[1:5]), delta_f = promised[["year"]], per = "year",
    n_progeny = born_each_round
  )
}

# The rates of the newborn's coancestry and inbreeding over the rounds `from` one on, and their
# gain.
run_programme <- function(seed, choose, years = 1, rounds = 10, from = 1) {
  set.seed(seed)
  herd <- founders(years)
  for (round in seq_len(rounds)) {
    chosen <- choose(herd, candidates_of(herd$animals, years))
    herd <- with_progeny(herd, chosen$sire, chosen$dam)
  }
  cohorts <- split(herd$animals$id, herd$animals$born)
  rate <- function(level, from) {
    levels <- vapply(utils::tail(cohorts, rounds + 2 - from), level, 0)
    1 - exp(stats::lm.fit(cbind(1, seq_along(levels)), log(1 - levels))$coefficients[[2]])
  }
  c(
    coancestry = rate(function(own) mean(herd$a[own, own]) / 2, from),
    inbreeding = rate(function(own) mean(diag(herd$a)[own]) - 1, max(from, 6)),
    gain = mean(herd$animals$value[cohorts[[length(cohorts)]]]) / sqrt(h2)
  )
}

schemes <- c(
  list(
    plan = list(function(...) {
      by_plan(..., delta_f = promised[["generation"]], n_progeny = born_each_round)
    }),
    "plan, without n_progeny" = list(function(...) {
      by_plan(..., delta_f = promised[["generation"]])
    }),
    "overlapping, by the year" = list(by_overlapping_plan, years = 3, rounds = 18, from = 7)
  ),
  lapply(c(
    "truncation, 20 sires" = 20, "truncation, 33 sires" = 33, "truncation, 40 sires" = 40
  ), function(sires) {
    list(function(...) by_truncation(..., sires))
  })
)
runs <- lapply(schemes, function(scheme) {
  each <- parallel::mclapply(seq_len(replicates), function(seed) {
    do.call(run_programme, c(seed, scheme))
  },
    mc.cores = parallelly::availableCores()
  )
  vapply(each, function(x) if (is.numeric(x)) x else stop(x), numeric(3))
})
means <- t(vapply(runs, rowMeans, numeric(3)))
errors <- t(vapply(runs, function(x) apply(x, 1, stats::sd), numeric(3))) / sqrt(replicates)
print(signif(cbind(means, `colnames<-`(errors, paste0(colnames(errors), "_se"))), 3))

# What truncation gains at the plan's rate lies between its schemes.
truncation <- startsWith(rownames(means), "truncation")
at_rate <- function(x) {
  stats::approx(means[truncation, "coancestry"], x[truncation], means[["plan", 1]], rule = 2)$y
}
lead <- means[["plan", "gain"]] / at_rate(means[, "gain"]) - 1
cat(sprintf("At the same rate, the plan gains %.0f%% more than truncation.\n", 100 * lead))
planned <- c("plan", "overlapping, by the year")
stopifnot(
  abs(means[planned, "coancestry"] / promised - 1) < 0.05,
  means[planned, "inbreeding"] < promised + 3 * errors[planned, "inbreeding"],
  lead > 3 * sqrt(
    errors[["plan", "gain"]]^2 + at_rate(errors[, "gain"])^2
  ) / at_rate(means[, "gain"])
)
