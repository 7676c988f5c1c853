# Holds the figures that breeders act on to simulated truth, over replicates: reliability, PEV with
# missing calls, heritability in noise, and the scores of cross-validation with their errors.
#   [CUBREED_DATA=folder] Rscript validation/reliability.R
# With the real data, traits are also simulated on every eighth marker of the mice.

library(cubreed)
source("tests/testthat/helper-data.R")
options(cubreed.threads = 1, width = 100)
replicates <- 12
widest_gap <- 0.1

populations <- list(simulated = simulate_population(1500, 1500, seed = 1)$genotypes)
if (nzchar(Sys.getenv("CUBREED_DATA"))) {
  animals <- mice()$genotypes
  populations$mice <- animals[, seq(1, ncol(animals), 8)]
}
counts <- lapply(populations, as.matrix)
priors <- list(
  "bayes_c()" = bayes_c(), "bayes_c(0.95)" = bayes_c(0.95), "bayes_ridge()" = bayes_ridge(),
  "bayes_a()" = bayes_a(), "bayes_b()" = bayes_b(), "bayes_b(0.95)" = bayes_b(0.95),
  "bayes_r()" = bayes_r(), GBLUP = NULL
)

# A trait of 100 QTL, with records for those who are `recorded`.
draw_trait <- function(population, h2, records) {
  x <- centre_counts(counts[[population]][, sample(ncol(counts[[population]]), 100)])
  truth <- sqrt(h2) * c(scale(x %*% stats::rnorm(100)))
  recorded <- seq_along(truth) %in% sample(length(truth), records)
  data.frame(
    id = rownames(x), truth = truth - mean(truth[recorded]), recorded = recorded,
    y = truth + stats::rnorm(length(truth), sd = sqrt(1 - h2))
  )
}

fit_trait <- function(trait, population, prior, formula = y ~ 1) {
  data <- trait[trait$recorded, ]
  suppressMessages(if (prior == "GBLUP") {
    fit_gblup(formula, data, populations[[population]], device = "cpu", progress = FALSE)
  } else {
    short_fit(formula, data, populations[[population]], prior = priors[[prior]], iterations = 1500)
  })
}

# The mean of `measure` over replicates, for each of the combinations in `...`.
study <- function(measure, ..., times = replicates) {
  cases <- expand.grid(..., population = names(populations), stringsAsFactors = FALSE)
  runs <- cases[rep(seq_len(nrow(cases)), times), , drop = FALSE]
  figures <- parallel::mclapply(seq_len(nrow(runs)), function(k) {
    withr::with_seed(k, do.call(measure, runs[k, , drop = FALSE]))
  }, mc.cores = parallelly::availableCores())
  data.frame(cases, rowsum(do.call(rbind, figures), rep(seq_len(nrow(cases)), times)) / times)
}

report <- function(title, table, passes) {
  cat("\n", title, "\n", sep = "")
  print(data.frame(table, passes = passes), digits = 2, row.names = FALSE)
  all(passes)
}

squared_accuracy <- function(gebv, truth) {
  if (stats::sd(gebv) > 0) stats::cor(gebv, truth)^2 else 0
}

reliability <- study(function(prior, h2, population) {
  trait <- draw_trait(population, h2, 900)
  values <- breeding_values(fit_trait(trait, population, prior))
  of <- function(rows) {
    c(mean(values$reliability[rows]), squared_accuracy(values$gebv[rows], trait$truth[rows]))
  }
  stats::setNames(
    c(of(trait$recorded), of(!trait$recorded)),
    c("recorded", "realised", "candidates", "their_realised")
  )
}, prior = names(priors), h2 = c(0.1, 0.2, 0.4, 0.6))
gap <- with(reliability, pmax(abs(recorded - realised), abs(candidates - their_realised)))

noise <- study(function(prior, binary, population) {
  trait <- draw_trait(population, 0, 1000)
  fit <- fit_trait(trait, population, prior, if (binary) y > 0 ~ 1 else y ~ 1)
  c(h2 = glance(fit)$h2, reliability = mean(breeding_values(fit)$reliability))
}, prior = setdiff(names(priors), "GBLUP"), binary = c(FALSE, TRUE), times = replicates / 2)

calls <- study(function(prior, rate, population) {
  trait <- draw_trait(population, 0.4, 900)
  new <- counts[[population]][!trait$recorded, ]
  new[stats::runif(length(new)) > rate] <- NA
  values <- suppressWarnings(predict(fit_trait(trait, population, prior), new, device = "cpu"))
  squares <- (values$gebv - trait$truth[!trait$recorded])^2
  c(pev = mean(values$pev), error = mean(squares), covered = mean(squares < 1.96^2 * values$pev))
}, prior = c("bayes_c()", "GBLUP"), rate = c(0.2, 0.5, 0.9, 1), times = replicates / 2)

# The score to hit is the one that these predictions would have on endless new records.
scores <- study(function(design, h2, population) {
  trait <- draw_trait(population, h2, 600)
  trait$group <- sample(40, nrow(trait), replace = TRUE)
  trait$y <- trait$y + stats::rnorm(40, sd = 2)[trait$group]
  folds <- if (design == "random folds") 5 else ifelse(trait$group[trait$recorded] > 28, 1, NA)
  fit <- fit_trait(trait, population, "GBLUP", y ~ (1 | group))
  found <- suppressWarnings(suppressMessages(cross_validate(fit, folds, device = "cpu")))
  gebv <- found$predictions$gebv
  truth <- trait$truth[match(found$predictions$id, trait$id)]
  score <- found$summary$predictive_ability
  target <- stats::cov(gebv, truth) / stats::sd(gebv) / sqrt(stats::var(truth) + 1 - h2)
  error <- score - target
  if (is.na(error)) {
    return(c(score = 0, target = 0, se = 0, square = 0, covered = 1))
  }
  se <- found$summary$se
  c(score = score, target = target, se = se, square = error^2, covered = abs(error) < 1.96 * se)
}, design = c("random folds", "new groups"), h2 = c(0.2, 0.5), times = 10 * replicates)
scores <- transform(scores, error = sqrt(square), square = NULL)

passed <- c(
  report("Mean reliability and realised squared accuracy", reliability, gap <= widest_gap),
  report("1,000 records of noise", noise, noise$h2 < 0.1),
  report("Missing calls", calls, calls$covered >= 0.9),
  report("Validation", scores, abs(scores$score - scores$target) < 0.03 & scores$covered >= 0.9)
)
cat(sprintf("\nThe widest gap in reliability is %.3f.\n", max(gap)))
quit(status = !all(passed))
