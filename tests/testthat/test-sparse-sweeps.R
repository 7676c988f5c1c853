# The replay and the enumeration show that sparse sweeps are right. These tests are of what they are
# for, and of how they are chosen.

# Marker 700 is the QTL, and its four neighbours on each side differ from it in a few individuals.
planted_qtl <- function(frequency, effect, n = 1500) {
  withr::local_seed(6)
  counts <- random_counts(n, 1200, missing = 0.01)
  counts[, 700] <- stats::rbinom(n, 2, frequency)
  for (j in setdiff(696:704, 700)) {
    differs <- sample(n, ceiling(n * frequency / 10))
    counts[, j] <- replace(counts[, 700], differs, (counts[differs, 700] + 1) %% 3)
  }
  y <- effect * counts[, 700] + stats::rnorm(n)
  list(genotypes = as_genotypes(counts), records = data.frame(id = rownames(counts), y))
}

# The same chains, as if the QTL had never entered in their burn-in.
forget_qtl <- function(fit) {
  chains <- fit$training$runs$y$chains
  for (name in setdiff(names(chains), c("parameter", "sparsity_walk"))) chains[[name]][] <- 0
  fit$training$runs$y$chains <- chains
  fit
}

chain_inclusion <- function(fit) {
  chains <- fit$settings$chains
  kept <- fit$settings$iterations - fit$settings$burn_in
  matrix(fit$training$runs$y$chains$included, ncol = chains) / kept
}

for (device in c("cpu", "cuda")) {
  test_that(paste("on", device, "a QTL that the burn-in missed is found among its neighbours"), {
    for (qtl in list(planted_qtl(0.3, 3), planted_qtl(0.01, 6))) {
      fit <- short_fit(y ~ 1, qtl$records, qtl$genotypes,
        prior = bayes_c(0.999), iterations = 101, burn_in = 100, chains = 4,
        device = local_device(device)
      )
      longer <- unconverged(extend_fit(forget_qtl(fit), 4100, progress = FALSE))
      inclusion <- chain_inclusion(longer)
      expect_gt(min(inclusion[700, ]), 0.75)
      expect_lt(max(inclusion[-700, ]), 0.25)
    }
  })

  test_that(paste("on", device, "swaps share an effect evenly between markers that are alike"), {
    qtl <- planted_qtl(0.3, 3)
    counts <- as.matrix(qtl$genotypes)
    counts[, 701] <- 2 - counts[, 700]
    inclusion <- function(sweep) {
      chain_inclusion(short_fit(y ~ 1, qtl$records, as_genotypes(counts),
        prior = bayes_c(0.9999), iterations = 4000, chains = 4, sweep = sweep,
        device = local_device(device)
      ))[700:701, ]
    }
    expect_lt(max(abs(inclusion("sparse") - 0.5)), 0.1)
    expect_gt(max(abs(inclusion("full") - 0.5)), 0.3)
  })

  test_that(paste("on", device, "sparse chains do not depend on what runs beside them"), {
    herd <- simulate_population(301, 4500, seed = 2, missing_rate = 0.02)
    data <- transform(herd$phenotypes, z = replace(rev(y), 1:30, NA), v = y^2)
    run <- function(chains, batch = 4096) {
      withr::local_options(cubreed.batch = batch)
      short_fit(cbind(y, z, v) ~ 1, data, herd$genotypes,
        prior = list(y = bayes_c(0.97), z = bayes_c(0.97), v = bayes_c(0.998)), iterations = 30,
        chains = chains, device = local_device(device)
      )
    }
    many <- run(9)
    expect_same_fit(run(9, batch = 1), many)
    expect_identical(traces_of(run(1), "z")$genetic[, 1], traces_of(many, "z")$genetic[, 1])
  })
}

test_that("sparse sweeps and swaps give the same bits on any number of threads", {
  herd <- simulate_population(8500, 700, seed = 2, chromosomes = 1, missing_rate = 0.02)
  for (genotypes in list(herd$genotypes, as_genotypes(0.9 * as.matrix(herd$genotypes)))) {
    for (plan in list(c(1, 3), c(1, 34), c(5, 8))) {
      run <- function(threads) {
        short_fit(y ~ 1, herd$phenotypes, genotypes,
          prior = bayes_c(0.99), chains = plan[[1]], threads = threads
        )[c("tables", "traits")]
      }
      expect_identical(run(plan[[2]]), run(1))
    }
  }
})

test_that("a prior that has most loci in the model gets full sweeps", {
  herd <- simulate_population(101, 131, seed = 2)
  tables <- function(prior, sweep) {
    short_fit(y ~ 1, herd$phenotypes, herd$genotypes, prior = prior, sweep = sweep)$tables
  }
  for (prior in list(bayes_ridge(), bayes_a(), bayes_c(0.7))) {
    expect_identical(tables(prior, "sparse"), tables(prior, "full"))
  }
  expect_false(identical(tables(bayes_c(0.8), "sparse"), tables(bayes_c(0.8), "full")))
})

test_that("a fit keeps its sweep when it is extended, validated or resumed", {
  herd <- simulate_population(101, 131, seed = 2)
  run <- function(...) short_fit(y ~ 1, herd$phenotypes, herd$genotypes, burn_in = 4, ...)
  path <- withr::local_tempfile()
  full <- run(sweep = "full", checkpoint = path)
  expect_identical(c(full$settings$sweep, run()$settings$sweep), c("full", "sparse"))
  longer <- unconverged(extend_fit(full, 20, progress = FALSE))
  expect_same_fit(longer, run(sweep = "full", iterations = 20))
  expect_cubreed_error(run(checkpoint = path), "checkpoint", "another sweep")
  validate <- function(fit) unconverged(cross_validate(fit, 2, seed = 1, progress = FALSE))
  expect_false(identical(validate(full)$predictions, validate(run())$predictions))
  expect_cubreed_error(run(sweep = "gibbs"), "argument", "sweep")
})
