withr::local_options(cubreed.threads = 1)
on_first_use({
  pigs <- simulate_population(900, 600,
    qtl = 200, h2 = 0.4, seed = 3, breeds = 2, crossbreds = 150, generations = 5, genotyped = 0.3,
    sires = 0.15
  )
  animals <- pigs$phenotypes
  animals$herd <- factor(paste(animals$generation %/% 2, seq_len(900) %% 3))
  grouped <- breed_pedigree(pigs)
  base <- animals$id[animals$generation == 2]
})

# The evaluation of the first so many generations, with each kind of base.
evaluate <- function(kind, generations = 5, ...) {
  is_born <- animals$generation <= generations
  genotypes <- pigs$genotypes[intersect(pigs$genotypes$ids, animals$id[is_born]), ]
  pedigree <- (if (kind == "J") pigs$pedigree else grouped)[is_born, ]
  suppressMessages(fit_blup(y ~ herd, animals[is_born, ],
    if (kind != "groups") genotypes, pedigree, ...,
    variances = c("genetic(id)" = 0.4, residual = 0.6), device = "cpu", progress = FALSE
  ))
}

test_that("a base holds the scale from one evaluation to the next, whatever moves its zero", {
  for (kind in c("J", "groups", "groups and J", "metafounders")) {
    fits <- lapply(4:5, evaluate, kind = kind, metafounders = kind == "metafounders")
    values <- lapply(fits, breeding_values, base = base)
    for (own in values) expect_equal(mean(own$gebv[own$id %in% base]), 0)
    # Selection gains about 0.4 in each generation, and moves any zero that follows the data.
    old <- seq_len(nrow(values[[1]]))
    change <- tapply(values[[2]]$gebv[old] - values[[1]]$gebv, animals$generation[old], mean)
    expect_lt(max(abs(change)), 0.1)
    raw <- breeding_values(fits[[2]])
    expect_identical(values[[2]][names(raw) != "gebv"], raw[names(raw) != "gebv"])
    expect_lt(stats::sd(values[[2]]$gebv - raw$gebv), 1e-12)
  }
})

test_that("on a base, values do not depend on which group is aliased or which allele is counted", {
  on_base <- function(...) breeding_values(evaluate(...), base)[c("gebv", "pev", "reliability")]
  expected <- list(on_base("groups and J", 3), on_base("metafounders", 3, metafounders = TRUE))
  for (column in group_columns) grouped[[column]] <- chartr("AB", "ZY", grouped[[column]])
  pigs$genotypes <- as_genotypes(2 - as.matrix(pigs$genotypes))
  environment(evaluate) <- environment()
  found <- list(on_base("groups and J", 3), on_base("metafounders", 3, metafounders = TRUE))
  expect_equal(found, expected, tolerance = 1e-6)
})

test_that("metafounders find the breeds' Gamma, and compare breeds better than J alone", {
  fit <- evaluate("metafounders", metafounders = TRUE)
  everyone <- simulate_population(900, 600,
    qtl = 200, h2 = 0.4, seed = 3, breeds = 2, crossbreds = 150, generations = 5, sires = 0.15
  )$genotypes
  founders <- animals[animals$generation == 1, ]
  frequencies <- rowsum(as.matrix(everyone[founders$id, ]), founders$breed) / (2 * 75)
  expect_lt(max(abs(metafounders(fit)$gamma - gamma_of(frequencies))), 0.04)

  # One breed is made better by two standard deviations, and most herds have only one breed.
  shares <- group_shares(grouped)[, "A"]
  animals$y <- animals$y + 1.25 * shares
  animals$herd <- factor(ifelse(seq_len(900) %% 5 == 0, "mixed", animals$breed))
  environment(evaluate) <- environment()
  gap <- function(fit) {
    errors <- breeding_values(fit)$gebv - animals$true_value - 1.25 * shares
    abs(diff(tapply(errors, animals$breed, mean)[c("A", "B")]))
  }
  expect_lt(gap(evaluate("metafounders", metafounders = TRUE)), gap(evaluate("J")))
})

test_that("approximate reliabilities leave out what metafounders give to everyone", {
  exact <- evaluate("metafounders", metafounders = TRUE, solver = "exact")
  alone <- evaluate("groups", metafounders = exact, solver = "exact")
  withr::local_options(cubreed.approximation = list())
  for (fit in list(exact, alone)) {
    kind <- if (is.null(fit$map)) "groups" else "metafounders"
    found <- evaluate(kind, metafounders = exact, solver = "iterative")
    expect_identical(found$models[[1]]$reliability, "approximate")
    pair <- lapply(list(fit, found), function(x) breeding_values(x)$reliability)
    expect_gt(stats::cor(pair[[1]], pair[[2]]), 0.98)
    expect_lt(abs(stats::cov(pair[[1]], pair[[2]]) / stats::var(pair[[2]]) - 1), 0.05)
    expect_lt(abs(mean(pair[[1]] - pair[[2]])), 0.015)
  }
})

test_that("under selection, single-step REML with a metafounder has the pedigree's variance", {
  flock <- simulate_population(700, 1000,
    qtl = 300, h2 = 0.3, seed = 1, generations = 5, genotyped = 0.3, sires = 0.2
  )
  genetic <- function(...) {
    fit <- suppressMessages(fit_blup(y ~ 1, flock$phenotypes, ...,
      pedigree = flock$pedigree, reliability = FALSE, device = "cpu", progress = FALSE
    ))
    component(fit, "genetic")
  }
  found <- genetic(flock$genotypes, metafounders = TRUE)
  expect_within(found$estimate, 0.3, found$sd, 3, at_most = 0.15)
  expect_within(found$estimate, genetic()$estimate, found$sd, 1)
})

test_that("more fixed groups than the records leave room for are refused at once", {
  ids <- paste0("p", 1:20000)
  pedigree <- as_pedigree(data.frame(id = ids, sire = paste0("g", 1:20000)), paste0("g", 1:20000))
  expect_cubreed_error(
    fit_blup(y ~ 1, data.frame(id = ids, y = sin(1:20000)), pedigree = pedigree), "memory",
    "20,000 groups.*limit for 20,000 records.*13,421.*metafounders"
  )
})

test_that("single-step REML warns that selection has hidden variance, unless it has metafounders", {
  fit_herd <- function(selection, ...) {
    herd <- simulate_population(500, 600, 200,
      h2 = 0.3, seed = 1, generations = 5, genotyped = 0.3, sires = 0.3, selection = selection
    )
    suppressMessages(fit_blup(y ~ 1, herd$phenotypes, herd$genotypes, herd$pedigree,
      ..., device = "cpu", progress = FALSE
    ))
  }
  expect_warning(low <- fit_herd("records"), "far too low", class = "cubreed_warning_data")
  expect_warning(whole <- fit_herd("records", metafounders = TRUE), NA)
  expect_lt(covariances(low)[[1]], 0.7 * covariances(whole)[[1]])
  expect_warning(fit_herd("records", variances = whole), NA)
  expect_warning(fit_herd("random"), NA)
})
