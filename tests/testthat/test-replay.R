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
  "joint moves over several blocks" = function() {
    replay_case(awkward_counts(97, 2077), bayes_c(NULL, 4), fixed = "1", iterations = 18)
  },
  "full sweeps over several blocks" = function() {
    replay_case(awkward_counts(301, 1077), bayes_c(0.9, 4), sweep = "full", chains = 2)
  },
  "full sweeps and their joint moves, in two sets" = function() {
    replay_case(awkward_counts(97, 601), bayes_r(genetic_variance = 4),
      dominance = bayes_c(NULL, 1), iterations = 15, sweep = "full"
    )
  },
  "visits and steps that are learnt in a burn-in" = function() {
    replay_case(awkward_counts(203, 301), bayes_c(NULL, 4),
      dominance = bayes_b(NULL, 1), iterations = 44, burn_in = 30
    )
  },
  "few loci in the model, among many blocks" = function() {
    replay_case(awkward_counts(61, 9301), bayes_c(0.997, 4), "1", character(), burn_in = 4)
  },
  "an estimated prob_zero in a large panel" = function() {
    replay_case(awkward_counts(41, 12801), bayes_c(NULL, 4), "1", character(), iterations = 9)
  },
  "lists of over 512 loci from two blocks" = function() {
    counts <- awkward_counts(61, 2049)
    replay_case(counts, bayes_c(0.9999, 4), "1", character(), dominance = bayes_c(0.877, 1))
  },
  "chains of which only some have many loci in the model" = function() {
    replay_case(awkward_counts(61, 1101), bayes_c(NULL, 4), "1", character(), chains = 5)
  },
  "every pairing of swaps" = function() {
    replay_case(awkward_counts(301, 281), bayes_c(0.9, 4), "1", character(), iterations = 66)
  },
  "swaps of dosages" = function() {
    replay_case(dosage_counts(701, 1043), bayes_b(0.95, 4), "1", character(), iterations = 18)
  },
  "more than 16 chains" = function() {
    replay_case(awkward_counts(61, 301), bayes_c(0.9, 4), "1", character(), chains = 17)
  },
  "every marker in the model" = function() {
    replay_case(awkward_counts(97, 1031), bayes_ridge(4), fixed = "1", random = character())
  },
  "dosages" = function() {
    replay_case(dosage_counts(1201, 1043), bayes_c(0.8, 4, df = Inf), random = "pen", share = 0.45)
  },
  "tetraploids" = function() {
    counts <- random_counts(75, 151, missing = 0.1, ploidy = 4)
    replay_case(counts, bayes_c(0.5, 4), ploidy = 4, chains = 2)
  },
  "many individuals" = function() {
    replay_case(awkward_counts(75011, 19), bayes_c(0.75, 4), fixed = "sex", iterations = 5)
  },
  "BayesC with a half-t prior" = function() {
    replay_case(awkward_counts(97, 61), bayes_c(NULL, 4, 5, estimate_scale = TRUE), iterations = 12)
  },
  "BayesA" = function() replay_case(awkward_counts(97, 139), bayes_a(4, df = 5), iterations = 5),
  "BayesA and an estimated scale" = function() {
    replay_case(awkward_counts(97, 61), bayes_a(4, estimate_scale = TRUE), iterations = 5)
  },
  "BayesB" = function() replay_case(awkward_counts(97, 139), bayes_b(NULL, 4), iterations = 6),
  "BayesB and an estimated scale" = function() {
    replay_case(awkward_counts(97, 61), bayes_b(NULL, 4, 7, estimate_scale = TRUE), iterations = 6)
  },
  "BayesR" = function() {
    replay_case(awkward_counts(203, 139), bayes_r(genetic_variance = 4), iterations = 8)
  },
  "BayesR and fixed shares" = function() {
    prior <- bayes_r(c(0, 1, 30), c(0.7, 0.2, 0.1), 4, df = Inf)
    replay_case(awkward_counts(97, 61), prior, iterations = 6, chains = 2)
  },
  "two large factors that are poorly connected" = function() {
    counts <- awkward_counts(801, 31)
    replay_case(counts, bayes_c(0.5, 4), "herd + breed + sire + age",
      data = herd_records(counts), plain = "0 + herd + breed + sire + age", chains = 2
    )
  },
  "slopes within herds, dominance and classes" = function() {
    counts <- awkward_counts(801, 31)
    replay_case(counts, bayes_c(0.5, 4), "herd / age + pen * sex", "barn",
      data = herd_records(counts), dominance = bayes_c(0.5, 1), classes = 3, iterations = 5
    )
  },
  "a binary trait" = function() {
    replay_case(awkward_counts(601, 131), bayes_c(NULL, 0.3), classes = 2, chains = 2)
  },
  "an ordered trait" = function() {
    replay_case(awkward_counts(601, 131), bayes_c(0.8, 0.3), classes = 5, iterations = 25)
  },
  "dominance" = function() {
    counts <- awkward_counts(1201, 601)
    replay_case(counts, bayes_c(0.9, 4), dominance = bayes_c(NULL, 1), share = 0.3, chains = 2)
  },
  "dominance, mixed priors and classes" = function() {
    replay_case(awkward_counts(203, 67), bayes_r(genetic_variance = 0.3),
      dominance = bayes_b(0.7, 0.1), classes = 3, iterations = 6
    )
  }
)

for (name in names(replay_cases)) {
  on_first_use({
    case <- replay_cases[[name]]()
  })
  for (backend in backends) {
    test_that(paste(backend, "follows the plain sampler draw for draw with", name), {
      device <- local_backend(backend)
      expect_replay(case, device)
    })
  }
}
