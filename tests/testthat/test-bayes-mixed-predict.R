withr::local_options(cubreed.threads = 1)
twins_of <- function(name, ...) sampled_twins(sampled_cases[[name]](), ...)
on_first_use({
  correlated <- twins_of("correlated traits with gaps")
  genotypes <- correlated$bayes$training$genotypes
})
on_first_use({
  slopes <- twins_of("slopes and a known gene")
})
on_first_use({
  programme <- sampled_herd(generations = 5, genotyped = 1)
  last <- programme$pedigree$id[121:150]
  young <- programme$genotypes[last, ]
  # Every parent of the last generation is genotyped.
  single_step <- sampled_twins(list(
    cbind(y1, y2) ~ sex, subset(programme$data, !id %in% last), programme$genotypes[61:120, ],
    pedigree = programme$pedigree[1:120, ], polygenic = 0.2, correlated = TRUE,
    variances = list(
      "genetic(id)" = compound(c(0.5, 0.4), 0.6), residual = compound(c(0.5, 0.6), 0.3)
    )
  ), 4100)
})

expect_same_rows <- function(twins, rows, ...) {
  found <- predict(twins$bayes, rows, ...)
  expected <- predict(twins$blup, rows, ...)
  expect_identical(names(found), setdiff(names(expected), "se"))
  expect_within(found$predicted, expected$predicted, expected$se * twins$share)
}

# A PEV is the variance of some stored draws, which are far enough apart to be near independent.
expect_same_values <- function(twins, genotypes, ...) {
  found <- predict(twins$bayes, genotypes, ...)
  expected <- predict(twins$blup, genotypes, ...)
  labels <- setdiff(names(expected), c("gebv", "pev", "reliability"))
  expect_identical(names(found), names(expected))
  expect_identical(found[labels], expected[labels])
  expect_within(found$gebv, expected$gebv, sqrt(expected$pev) * twins$share)
  draws <- length(trait_predictors(twins$bayes$traits[[1]])[[1]]$draws)
  error <- sqrt(2 * max(1 / draws, twins$share^2))
  expect_within(found$pev, expected$pev, expected$pev * error)
  expect_within(found$reliability, expected$reliability, (1 - expected$reliability) * error)
}

test_that("rows with new levels, or without a term, are predicted as by BLUP", {
  rows <- data.frame(id = rownames(genotypes)[5:16], sex = c("F", "M"), herd = c("a", "b", "new"))
  expect_same_rows(correlated, rows)
  expect_same_rows(correlated, rows[c("id", "sex")], without = "herd")
  expect_same_rows(correlated, rows[c("sex", "herd")], without = "genetic(id)")
  expect_same_rows(correlated, rows[c("id", "herd")], without = "sex")
  expect_same_rows(slopes, cbind(rows, age = c(-2, 0, 1, 3)))
  expect_same_rows(single_step, data.frame(id = programme$pedigree$id[1:12 * 10], sex = "M"))

  rows$id[[2]] <- "stranger"
  expect_warning(found <- predict(correlated$bayes, rows), class = "cubreed_warning_records")
  expect_identical(which(is.na(found$predicted)), c(2L, 14L, 26L))
  expect_identical(dropped(found)$row, rep(2L, 3))
  expect_cubreed_error(predict(correlated$bayes, rows, se = TRUE), "argument", "has no")
})

test_that("so are maternal effects, products and dominance, for individuals with no record", {
  twins <- twins_of("maternal effects in a pedigree, with a product", 4100)
  ids <- breeding_values(twins$bayes)$id
  expect_same_rows(twins, data.frame(
    id = ids[c(1:4, 141:148)], dam = twins$data$dam[1:12], sex = "F", env = c("dry", "wet")
  ))
  expect_same_rows(twins_of("dominance and a matrix"), data.frame(id = ids[1:20], sex = "M"))
})

test_that("untested hybrids have both combining abilities and their specific one", {
  withr::local_seed(1)
  ids <- rownames(genotypes)
  pairs <- expand.grid(a = ids[1:10], b = ids[11:20], stringsAsFactors = FALSE)
  pairs$y <- sin(1:10) + rep(cos(1:10), each = 10) + stats::rnorm(100)
  tested <- sample(100, 70)
  twins <- sampled_twins(list(
    y ~ (1 | genetic(a)) + (1 | genetic(b)) + (1 | genetic(a):genetic(b)), pairs[tested, ],
    genotypes[1:24, ],
    variances = list(
      "genetic(a)" = 0.3, "genetic(b)" = 0.3, "genetic(a):genetic(b)" = 0.8, residual = 0.5
    )
  ))
  rows <- rbind(pairs[-tested, 1:2], data.frame(a = ids[21:22], b = ids[c(11, 24)]))
  expect_same_rows(twins, rows)
  expect_same_rows(twins, rows, without = "genetic(a):genetic(b)")
  specific <- lapply(twins[c("bayes", "blup")], function(fit) {
    predict(fit, rows)$predicted - predict(fit, rows, without = "genetic(a):genetic(b)")$predicted
  })
  expect_gt(stats::cor(specific$bayes, specific$blup), 0.99)
})

test_that("the fit's own rows get their fitted values", {
  for (twins in list(correlated, slopes, single_step)) {
    found <- augment(twins$bayes, twins$data)
    used <- !is.na(found$.fitted)
    expect_equal(predict(twins$bayes, twins$data)$predicted[used], found$.fitted[used])
  }
})

test_that("new genotypes get BLUP's values and errors, from a stripped fit too", {
  calls <- as.matrix(sampled_herd(seed = 2)$genotypes)[1:12, ]
  rownames(calls) <- paste0("new", 1:12)
  calls[1, 1:8] <- NA
  new <- as_genotypes(calls, map = genotypes$map)
  for (twins in list(correlated, slopes)) {
    expect_same_values(twins, new)
    expect_identical(predict(strip_fit(twins$bayes), new), predict(twins$bayes, new))
    expect_equal(predict(twins$bayes, genotypes)$gebv, breeding_values(twins$bayes)$gebv)
  }
})

test_that("in single-step they inherit from their parents in a pedigree", {
  pedigree <- programme$pedigree
  fit <- single_step$bayes
  expect_same_values(single_step, young, pedigree = pedigree)
  expect_same_values(single_step, young)
  found <- predict(fit, young, pedigree = pedigree)
  orphans <- predict(fit, young)
  expect_gt(max(abs(found$gebv - orphans$gebv)), 0.05)
  expect_true(all(orphans$pev > found$pev))
  expect_identical(predict(strip_fit(fit), young, pedigree = pedigree), found)
  known <- subset(breeding_values(fit), id %in% pedigree$id[61:64])
  expect_equal(predict(fit, programme$genotypes[61:64, ]), known, ignore_attr = TRUE)
})

test_that("crosses are those of BLUP", {
  # The error of the mean of two values is at most the larger of theirs.
  expect_same_crosses <- function(twins, parents, ..., size = 1, pedigree = NULL) {
    merit <- lapply(twins[c("bayes", "blup")], predict_crosses, parents[1:3, ], parents[4:8, ], ...,
      pedigree = pedigree
    )
    pev <- predict(twins$blup, parents[1:8, ], pedigree = pedigree)$pev
    expect_identical(dimnames(merit$bayes), dimnames(merit$blup))
    expect_within(merit$bayes, merit$blup, size * sqrt(max(pev)) * twins$share)
  }
  expect_same_crosses(correlated, genotypes, index = c(y1 = 1, y3 = -0.5), size = 1.5)
  expect_same_crosses(slopes, genotypes, component = "age")
  expect_same_crosses(single_step, young, index = c(y2 = 1), pedigree = programme$pedigree)
})

test_that("an index allows for the covariances of the errors, as BLUP's does", {
  weights <- c(y1 = 1, y2 = -1)
  for (twins in list(correlated, single_step)) {
    found <- selection_index(twins$bayes, weights)
    expected <- selection_index(twins$blup, weights)
    error <- sqrt(2) * twins$share
    expect_within(found$gebv, expected$gebv, sqrt(expected$pev) * twins$share)
    expect_within(found$pev, expected$pev, expected$pev * error)
    expect_within(found$reliability, expected$reliability, (1 - expected$reliability) * error)
    apart <- selection_index(breeding_values(twins$bayes), weights, independent = TRUE)
    expect_gt(mean(apart$pev / found$pev), 1.4)
  }
})

test_that("genotypes are predicted where only a later trait has markers", {
  kinship <- grm(genotypes) + 0.3
  formulas <- list(y1 ~ (1 | related(id, kinship)), y2 ~ (1 | genetic(id)))
  fit <- sampled_fit(list(formulas, correlated$data, genotypes))
  found <- predict(fit, genotypes)
  expect_identical(unique(found$trait), "y2")
  expect_equal(found$gebv, subset(breeding_values(fit), trait == "y2")$gebv)
})

test_that("windows find each planted QTL for its own traits alone", {
  herd <- simulate_population(n = 400, markers = 60, chromosomes = 6, seed = 3)
  withr::local_seed(1)
  calls <- as.matrix(herd$genotypes)
  spread <- apply(calls, 2, stats::sd)
  qtl <- scale(calls[, vapply(c(0, 20, 40), function(k) k + which.max(spread[k + 1:10]), 0)])
  records <- data.frame(
    id = rownames(calls), y1 = qtl[, 1] + qtl[, 3] + stats::rnorm(400),
    y2 = replace(qtl[, 2] - qtl[, 3] + stats::rnorm(400), 1:80, NA)
  )
  fit <- sampled_fit(list(cbind(y1, y2) ~ 1, records, herd$genotypes, correlated = TRUE),
    prior = bayes_c(0.95), iterations = 600, burn_in = 200
  )
  windows <- window_variances(fit, markers = 10)
  expect_identical(windows$trait, rep(c("y1", "y2"), each = 6))
  is_planted <- seq_len(12) %in% c(1, 5, 6 + 3, 6 + 5)
  expect_gt(min(windows$inclusion[is_planted]), 0.99)
  expect_lt(max(windows$share[!is_planted]), 0.02)
  expect_lt(max(windows$inclusion[c(3, 6 + 1)]), 0.8)
  expect_within(windows$variance[is_planted], 1, 2 / sqrt(320))
})

test_that("in single-step, one window of all the markers leaves out the polygenic part", {
  calls <- as.matrix(genotypes)
  fit <- sampled_fit(list(y1 ~ 1, programme$data, as_genotypes(calls[61:150, ]),
    pedigree = programme$pedigree, polygenic = 0.3
  ), iterations = 300)
  whole <- window_variances(fit, markers = 80)
  expect_identical(nrow(whole), 1L)
  # E[var(Xa)] is the variance of its mean, plus the mean variance of the centred values.
  predictor <- fit$traits$y1$predictor
  centred <- as_genotypes(calls[61:150, ])
  means <- scale(calls[61:150, ], scale = FALSE) %*% marker_effects(fit)$effect
  errors <- sampled_errors(predictor, centred, NULL, new_context("cpu", 1))
  # The two divide by counts of individuals and of draws that may differ by one.
  expect_equal(whole$variance, mean(means^2 + errors), tolerance = 1 / 89 + 1 / 579)
  expect_within(whole$share, 0.7, whole$share_sd, 1)
})
