# Mixed models with estimated variances, against simulated truth and against real data's references.

sampled <- function(formula, data, genotypes = NULL, ..., iterations = 1500) {
  quietly(short_fit(formula, data, genotypes, ..., iterations = iterations))
}

accuracy_of <- function(fit, trait, truth, ids) {
  values <- breeding_values(fit)
  if (!is.null(values[["trait"]])) values <- values[values$trait == trait, ]
  cor(values$gebv[match(ids, values$id)], truth)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("a trait of low heritability gains from a correlated one, on", device), {
    device <- local_device(device)
    herd <- simulate_population(600, 300,
      qtl = 60, h2 = c(0.1, 0.6), traits = 2, genetic_correlation = 0.8, seed = 1
    )
    data <- herd$phenotypes
    accuracy <- function(...) {
      fit <- sampled(..., data, herd$genotypes, device = device)
      accuracy_of(fit, "y1", data$true_value1, data$id)
    }
    together <- accuracy(cbind(y1, y2) ~ 1, correlated = TRUE)
    expect_gt(together, accuracy(y1 ~ 1) + 0.1)
  })

  test_that(paste("a binary trait and a continuous one have their correlations, on", device), {
    herd <- simulate_population(1500, 150,
      qtl = 50, traits = 2, genetic_correlation = 0.7, residual_correlation = -0.4, seed = 2
    )
    data <- transform(herd$phenotypes, sick = y2 > 0.3)
    fit <- sampled(cbind(y1, sick) ~ 1, data, herd$genotypes,
      correlated = TRUE, prior = bayes_r(), device = local_device(device)
    )
    found <- vapply(correlations(fit), `[`, 0, 1, 2)
    expect_within(found, c(0.7, -0.4), 0.05, errors = 3)
    expect_equal(covariances(fit)$residual[2, 2], 1)
    h2 <- subset(variance_components(fit), term == "h2")
    expect_within(h2$estimate, 0.5, h2$sd, at_most = 0.12)
  })

  test_that(paste("single-step finds a QTL from the records of the ungenotyped, on", device), {
    herd <- simulate_population(1500, 200,
      qtl = 1, h2 = 0.3, generations = 4, genotyped = 0.2, selection = "random", seed = 3
    )
    data <- herd$phenotypes[!herd$phenotypes$id %in% herd$genotypes$ids, ]
    for (prior in list(bayes_b(0.98), bayes_c(), bayes_r())) {
      fit <- sampled(y ~ 1, data, herd$genotypes,
        pedigree = herd$pedigree, prior = prior, device = local_device(device)
      )
      effects <- marker_effects(fit)
      expect_identical(effects$marker[which.max(abs(effects$effect))], herd$qtl$marker)
    }
  })
}

test_that("the set that has the QTL gets the variance", {
  herd <- simulate_population(500, 300, qtl = 15, seed = 4)
  fit <- sampled(y ~ 1, herd$phenotypes, herd$genotypes,
    marker_sets = list(coding = herd$qtl$marker), prior = bayes_ridge()
  )
  found <- component(fit, c("markers[coding]", "markers[other]"))
  expect_within(found$estimate, c(0.5, 0), found$sd, at_most = 0.1)
})

# BGLR's default priors are inverse Wishart, with 5 degrees of freedom and a scale of 5 times the
# records' covariance. Ours must have a mean, so these have the same scale and one degree more.
test_that("wheat's four traits have BGLR's breeding values", {
  trial <- wheat()
  scale <- 5 * stats::cov(trial$records[paste0("E", 1:4)])
  fit <- sampled(cbind(E1, E2, E3, E4) ~ 1, trial$records, trial$genotypes,
    correlated = TRUE, prior = bayes_c(genetic_variance = scale, df = 3),
    residual = variance_prior(scale, df = 3), iterations = 2500
  )
  known <- read_real("wheat", "bglr_four_traits.csv")
  for (trait in paste0("E", 1:4)) {
    expect_gt(accuracy_of(fit, trait, known[[trait]], known[[1]]), 0.99)
  }
})

test_that("the blue tits' animal model converges by default, on REML's estimates", {
  fit <- expect_no_warning(quietly(fit_bayes(tarsus ~ sex + (1 | fosternest),
    read_real("bluetit", "records.csv"),
    pedigree = real_pedigree("bluetit"), seed = 1, device = "cpu", progress = FALSE
  )))
  found <- component(fit, c("genetic", "fosternest", "residual"))
  expect_within(found$estimate, c(0.44052, 0.06920, 0.34766), found$sd, errors = 0.5)
})
