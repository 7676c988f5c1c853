test_that("the tests' Philox gives the published answers", {
  # From the known-answer tests of Random123.
  expect_equal(
    unlist(philox(list(0, 0, 0, 0), c(0, 0))), c(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8)
  )
  counter <- list(0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344)
  expect_equal(
    unlist(philox(counter, c(0xa4093822, 0x299f31d0))),
    c(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1)
  )
})

# Records on a share of the individuals, some of them repeated, in no order.
replay_records <- function(counts, share) {
  withr::local_seed(2)
  rows <- sample(nrow(counts), share * nrow(counts))
  rows <- sample(c(rows, rows[seq_len(length(rows) %/% 5)]))
  n <- length(rows)
  data <- data.frame(
    id = rownames(counts)[rows], age = stats::rnorm(n, 300, 20),
    sex = sample(c("F", "M"), n, TRUE), pen = sample(sprintf("p%02d", 1:23), n, TRUE),
    barn = sample(c("a", "b", "c"), n, TRUE), w = exp(stats::rnorm(n, 1))
  )
  signal <- centre_counts(counts)[rows, seq(1, ncol(counts), length.out = 6)] %*% rep(1, 6)
  data$y <- 100 + c(signal) + data$age / 10 + (data$sex == "M") + stats::rnorm(n, sd = 2)
  data
}

# The arguments of a fit, and the plain sampler's draws for the same.
replay_case <- function(counts, prior, fixed = "age * sex", random = c("pen", "barn"), ploidy = 2,
                        share = 0.9, iterations = 12, chains = 1) {
  data <- replay_records(counts, share)
  genotypes <- as_genotypes(counts, ploidy = ploidy)
  rows <- match(data$id, rownames(counts))
  x <- centre_counts(counts, unique(rows))
  x[, colSums(x[rows, ]^2) == 0] <- 0
  case <- list(
    y = data$y, w = data$w, x = x[rows, ], groups = lapply(data[random], factor),
    covariates = stats::model.matrix(stats::reformulate(fixed), data)[, -1, drop = FALSE],
    sum_of_variances = sum(colMeans(x[unique(rows), ]^2)), markers = prior,
    residual = variance_prior(9, df = 5),
    random = list(pen = variance_prior(0.5), barn = variance_prior(2, df = Inf))[random]
  )
  key <- random_key(-7, "y")
  draws <- lapply(seq_len(chains) - 1, function(k) plain_chain(case, key, k, iterations))
  list(x = x, recorded = unique(rows), draws = unlist(draws, recursive = FALSE), arguments = list(
    stats::reformulate(c(fixed, sprintf("(1 | %s)", random)), "y"), data, genotypes,
    prior = prior, residual = case$residual, random = case$random, weights = data$w,
    iterations = iterations, burn_in = 0, chains = chains, seed = -7
  ))
}

# Effects and their products are in single precision, whose rounding is 6e-8. A chain passes its
# errors on, so the limit leaves room for some hundreds of those. One wrong draw is far beyond it.
expect_close <- function(actual, expected) {
  testthat::expect_lt(max(abs(c(actual) - c(expected))) / max(abs(expected)), 2e-5)
}

expect_replay <- function(case, device) {
  fit <- do.call(short_fit, c(case$arguments, device = device))
  plain <- function(name) do.call(cbind, lapply(case$draws, function(now) unlist(now[[name]])))
  a <- plain("a")
  by_draw <- c(t(matrix(seq_len(ncol(a)), ncol = case$arguments$chains)))
  testthat::expect_identical(stored_effects(fit) != 0, a[, by_draw] != 0)
  expect_close(stored_effects(fit), a[, by_draw])

  values <- case$x %*% a
  expect_close(fit$traces$genetic, colMeans(values[case$recorded, ]^2))
  for (name in intersect(c("residual", "marker", "prob_zero"), names(fit$traces))) {
    expect_close(fit$traces[[name]], plain(name))
  }
  for (name in names(case$arguments$random)) {
    expect_close(fit$traces[[name]], plain("random")[name, ])
  }

  expect_moments <- function(mean, sd, draws) {
    expect_close(mean, rowMeans(draws))
    expect_close(sd, apply(draws, 1, stats::sd))
  }
  testthat::expect_equal(marker_effects(fit)$inclusion, rowMeans(a != 0))
  expect_moments(marker_effects(fit)$effect, marker_effects(fit)$sd, a)
  expect_moments(breeding_values(fit)$gebv, sqrt(breeding_values(fit)$pev), values)
  expect_moments(fixed_effects(fit)$estimate, fixed_effects(fit)$sd, plain("b"))
  if (length(case$arguments$random) > 0) {
    expect_moments(random_effects(fit)$estimate, random_effects(fit)$sd, plain("u"))
  }
}

# Linked markers, among them a constant one, an uncalled one and a pair of twins.
awkward_counts <- function(n, markers) {
  population <- simulate_population(n, markers, seed = 3, chromosomes = 1, missing_rate = 0.04)
  counts <- as.matrix(population$genotypes)
  counts[, 2] <- 2L
  counts[, 3] <- NA
  counts[, 5] <- counts[, 4]
  counts[7, ] <- NA
  counts
}

dosage_counts <- function(n, markers) {
  counts <- awkward_counts(n, markers)
  round(0.9 * counts + 0.2 * random_counts(n, markers, ploidy = 100) / 100, 4)
}

replay_cases <- list(
  "several blocks and chains" = function() {
    replay_case(awkward_counts(601, 2077), bayes_c(0.9, 4), chains = 3)
  },
  "an estimated prob_zero, past a rebuild of the values" = function() {
    replay_case(awkward_counts(203, 131), bayes_c(NULL, 4, df = 6), iterations = 70, chains = 2)
  },
  "every marker in the model" = function() {
    replay_case(awkward_counts(97, 1031), bayes_c(0, 4), fixed = "1", random = character())
  },
  "dosages" = function() {
    replay_case(dosage_counts(1201, 1043), bayes_c(0.8, 4, df = Inf), random = "pen", share = 0.45)
  },
  "tetraploids" = function() {
    counts <- random_counts(75, 151, missing = 0.1, ploidy = 4)
    replay_case(counts, bayes_c(0.5, 4), ploidy = 4, chains = 2)
  },
  "many individuals" = function() {
    replay_case(awkward_counts(75011, 19), bayes_c(0.5, 4), fixed = "sex", iterations = 4)
  }
)

for (name in names(replay_cases)) {
  case <- replay_cases[[name]]()
  for (backend in backends) {
    test_that(paste(backend, "follows the plain sampler draw for draw with", name), {
      expect_replay(case, local_backend(backend))
    })
  }
}
