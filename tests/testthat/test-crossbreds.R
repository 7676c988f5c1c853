on_first_use({
  herd <- mixed_herd()
  records <- herd$phenotypes
  counts <- as.matrix(herd$genotypes)
})
of_breed <- function(herd, breed) herd$genotypes[herd$phenotypes$breed == breed, ]
on_first_use({
  fit <- short_fit(cbind(y, fat) ~ sex, records, herd$genotypes, dominance = TRUE, iterations = 40)
})

# The expected value of each pair's progeny, where `sires` and `dams` are complete counts.
progeny_values <- function(sires, dams, additive, dominance) {
  one_pair <- function(i, k) {
    s <- sires[i, ] / 2
    d <- dams[k, ] / 2
    sum(additive * (s + d) + dominance * (s * (1 - d) + d * (1 - s)))
  }
  outer(seq_len(nrow(sires)), seq_len(nrow(dams)), Vectorize(one_pair))
}

for (device in c("cpu", "cuda")) {
  test_that(paste("values for crossing use the mates' frequencies, draw by draw, on", device), {
    mates <- of_breed(herd, "B")
    found <- predict(fit, of_breed(herd, "A"), mates = mates, device = local_device(device))
    draws <- stored_effects(fit, "y")
    tilt <- 1 - colMeans(as.matrix(mates), na.rm = TRUE)
    values <- centre_counts(counts)[records$breed == "A", ] %*%
      (draws[1:60, ] + tilt * draws[-(1:60), ])
    expect_named(found, c("trait", "id", "gebv", "pev", "reliability", "call_rate"))
    expect_equal(found$gebv[found$trait == "y"], unname(rowMeans(values)), tolerance = 1e-6)
    missing <- plain_missing_calls(fit, counts[records$breed == "A", ], counts)$pev
    expect_equal(
      found$pev[found$trait == "y"], unname(apply(values, 1, stats::var)) + missing,
      tolerance = 1e-5
    )
    own <- predict(fit, herd$genotypes, device = device)
    expect_equal(own, breeding_values(fit), tolerance = 1e-5, ignore_attr = "dropped")
  })

  test_that(paste("a cross has the expected value of its progeny on", device), {
    markers <- marker_effects(fit)[1:60, ]
    mean <- colMeans(counts, na.rm = TRUE)
    filled <- sweep(centre_counts(counts), 2, mean, `+`)
    base <- sum(markers$additive * mean + markers$dominance * colMeans(counts == 1, na.rm = TRUE))
    expected <- progeny_values(filled[1:21, ], filled[40:58, ], markers$additive, markers$dominance)
    crosses <- function(...) predict_crosses(fit, ..., device = local_device(device))
    found <- crosses(herd$genotypes[1:21, ], herd$genotypes[40:58, 60:1], index = c(y = 1))
    expect_identical(dimnames(found), list(records$id[1:21], records$id[40:58]))
    expect_equal(unname(found), expected - base)

    own <- with(breeding_values(fit), gebv + dominance)[1:150]
    heterosis <- crosses(herd$genotypes[1:58, ], index = c(y = 2), what = "heterosis")
    expect_equal(heterosis[1:21, 40:58], 2 * (found - outer(own[1:21], own[40:58], `+`) / 2))
    expect_identical(heterosis, t(heterosis))
  })
}

test_that("the mates' markers are matched by name and allele", {
  mates <- of_breed(herd, "B")
  map <- transform(mates$map, allele = other_allele, other_allele = allele)
  turned <- as_genotypes(2L - as.matrix(mates), map)[, 60:1]
  expect_equal(predict(fit, mates = turned), predict(fit, herd$genotypes, mates = mates))
  expect_warning(found <- predict(fit, mates = mates[, -1]), class = "cubreed_warning_markers")
  expect_identical(dropped(found), data.frame(marker = "snp01", reason = "absent, in `mates`"))
  expect_warning(found <- predict_crosses(fit, mates[, -2], index = c(y = 1)), "sires")
  expect_identical(dropped(found)$marker, "snp02")
})

test_that("without dominance, mates change nothing and a cross is its parents' mean", {
  additive <- fit_gblup(y ~ 1, records, herd$genotypes, device = "cpu")
  gebv <- breeding_values(additive)$gebv
  expect_message(found <- predict(additive, mates = of_breed(herd, "B")), "no difference")
  expect_equal(found$gebv, gebv)
  expect_equal(unname(predict_crosses(additive, herd$genotypes)), outer(gebv, gebv, `+`) / 2)
})

test_that("plan_matings() takes the crosses as its pair merit", {
  parents <- records[c(1:6, 40:49), ]
  parents$sex <- rep(c("M", "F"), c(6, 10))
  merit <- predict_crosses(fit, herd$genotypes[1:6, ], herd$genotypes[40:49, ], index = c(y = 1))
  plan <- plan_matings(parents, grm(herd$genotypes), 10, pair_merit = merit, seed = 1)
  expect_equal(plan$merit, mean(apply(merit, 2, max)))
})

# Trains on crossbreds alone, and picks the best tenth of breed A for crossing with B: by their
# value for that cross, or by their value within A. The gains are true ones, in the crossbreds.
crossing_trial <- function(seed, dominance) {
  pigs <- simulate_population(2000, 150,
    qtl = 40, h2 = 0.6, seed = seed, breeds = 2, fst = 0.3, crossbreds = 1400, dominance = dominance
  )
  crossbred <- pigs$phenotypes$breed == "AxB"
  fit <- short_fit(y ~ 1, pigs$phenotypes[crossbred, ], pigs$genotypes[crossbred, ],
    dominance = TRUE, iterations = 400, chains = 1
  )
  a <- of_breed(pigs, "A")
  b <- of_breed(pigs, "B")
  at_qtl <- function(genotypes) as.matrix(genotypes[, pigs$qtl$marker])
  d <- pigs$qtl$dominance %||% numeric(40)
  truth <- c(progeny_values(at_qtl(a), rbind(colMeans(at_qtl(b))), pigs$qtl$effect, d))
  values <- lapply(list(cross = b, pure = a), function(mates) predict(fit, a, mates = mates)$gebv)
  c(
    vapply(values, function(gebv) mean(truth[rank(-gebv) <= 30]) - mean(truth), 0),
    agreement = stats::cor(values$cross, values$pure)
  )
}

test_that("under dominance, selecting for the cross gives better crossbreds", {
  trials <- as.data.frame(t(vapply(1:12, crossing_trial, numeric(3), dominance = 0.9)))
  expect_true(all(trials$cross > trials$pure))
  expect_gt(stats::t.test(trials$cross - trials$pure)$statistic, 4)
})

test_that("without dominance, the two ways of selecting agree", {
  trials <- as.data.frame(t(vapply(1:4, crossing_trial, numeric(3), dominance = 0)))
  expect_gt(min(trials$agreement), 0.97)
  # Four trials estimate their error poorly: on 3 degrees of freedom, 1 seed in 250 exceeds 8.
  gain <- trials$cross - trials$pure
  expect_within(mean(gain), 0, standard_error(gain), errors = 8, at_most = 0.03 * mean(trials$pure))
})

# Trains on three breeds and two of their crosses, and predicts the third cross.
heterosis_trial <- function(seed, dominance) {
  pigs <- simulate_population(2100, 300,
    qtl = 100, seed = seed, breeds = 3, fst = 0.25, crossbreds = 1200, dominance = dominance
  )
  truth <- tapply(pigs$phenotypes$true_value, pigs$phenotypes$breed, mean)
  fit <- short_fit(y ~ 1, pigs$phenotypes[pigs$phenotypes$breed != "BxC", ], pigs$genotypes,
    dominance = TRUE, iterations = 400, chains = 1
  )
  crosses <- predict_crosses(fit, of_breed(pigs, "B"), of_breed(pigs, "C"), what = "heterosis")
  c(true = truth[["BxC"]] - (truth[["B"]] + truth[["C"]]) / 2, predicted = mean(crosses))
}

test_that("the heterosis of a cross with no records is predicted", {
  directional <- vapply(1:6, heterosis_trial, numeric(2), dominance = 0.7)
  expect_gt(min(directional["true", ]), 0.4)
  # Six trials are few, and a bias of a tenth would mislead, so that caps the limit.
  miss <- directional["predicted", ] - directional["true", ]
  expect_within(mean(miss), 0, standard_error(miss), at_most = mean(directional["true", ]) / 10)
  expect_lt(max(abs(vapply(1:2, heterosis_trial, numeric(2), dominance = 0))), 0.15)
})

test_that("the common mean of the dominance effects can be left out, or be aliased", {
  plain <- short_fit(y ~ 1, records, herd$genotypes, dominance = TRUE, directional = FALSE)
  expect_named(coef(plain), "(Intercept)")
  expect_true(all(traces_of(plain)$mean_dominance == 0))
  records$mixed <- rowMeans(centre_counts(1 * (counts == 1)))
  expect_warning(
    aliased <- short_fit(y ~ mixed, records, herd$genotypes, dominance = TRUE), "Inbreeding"
  )
  expect_identical(coef(aliased)[["(Inbreeding)"]], NA_real_)
})

test_that("dominance is refused where it cannot be fitted or predicted", {
  refused <- function(genotypes, pattern) {
    expect_cubreed_error(
      short_fit(y ~ 1, records, genotypes, dominance = TRUE), "genotypes", pattern
    )
  }
  refused(as_genotypes(0.9 * counts), "dosages")
  refused(as_genotypes(2 * counts, ploidy = 4), "ploidy 4")
  refused(as_genotypes(2 * (counts > 0)), "wholly inbred")
  expect_cubreed_error(predict(fit, 0.9 * counts), "genotypes", "dosages")
  expect_cubreed_error(predict(fit, mates = counts * NA), "genotypes", "no calls")
  expect_cubreed_error(predict_crosses(fit, herd$genotypes), "argument", "index")
  expect_cubreed_error(
    short_fit(y ~ 1, records, herd$genotypes, dominance = 1), "argument", "bayes_c"
  )
})
