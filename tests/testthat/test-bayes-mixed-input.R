herd <- sampled_herd()
family <- sampled_herd(generations = 5, genotyped = 0.4)

fit_herd <- function(formula, ..., data = herd$data, genotypes = herd$genotypes) {
  quietly(short_fit(formula, data, genotypes, ...))
}

fit_both <- function(...) fit_herd(cbind(y1, y2) ~ sex, ..., correlated = TRUE)

test_that("a term that the sampler cannot take is named, with a pointer to fit_blup()", {
  terms <- c(
    "cs(0 + env | genetic(id))", "fa(0 + herd | genetic(id), rank = 1)", "(1 | ar1(herd))"
  )
  for (term in terms) {
    formula <- stats::as.formula(paste("y1 ~ 1 +", term))
    error <- expect_cubreed_error(fit_herd(formula), "formula", "fit_blup")
    expect_match(conditionMessage(error), sub(".*(cs|fa|ar1)\\(.*", "\\1(", term), fixed = TRUE)
  }
  expect_cubreed_error(fit_both(dominance = TRUE), "argument", "dominance\\(id\\)")
  data <- transform(herd$data, site = factor(seq_along(y1) %% 17))
  expect_cubreed_error(
    fit_herd(y1 ~ (0 + site | genetic(id)), data = data), "formula", "17 columns that covary"
  )
})

test_that("a model with nothing to sample is refused", {
  expect_cubreed_error(fit_herd(y1 ~ sex, genotypes = NULL), "argument", "fixed effects alone")
  expect_cubreed_error(
    fit_herd(y1 ~ sex,
      data = family$data, genotypes = family$genotypes, pedigree = family$pedigree, polygenic = 1
    ),
    "argument", "no effects to sample"
  )
})

test_that("priors that do not suit a term are refused", {
  expect_cubreed_error(fit_both(prior = bayes_b()), "argument", "whose columns covary")
  expect_cubreed_error(
    fit_both(prior = list(y1 = bayes_c(0.9), y2 = bayes_c(0.5))), "argument", "share one prior"
  )
  expect_cubreed_error(
    fit_herd(y1 ~ (age | herd), random = list(herd = bayes_c())), "argument", "no marker effects"
  )
  close <- compound(c(0.5, 0.5), 0.9)
  expect_cubreed_error(
    fit_both(prior = bayes_c(genetic_variance = close, pleiotropy = 0.5)),
    "argument", "pleiotropy. of 0.5"
  )
})

test_that("a list of priors is named by trait or by set, and never by both", {
  fit_sets <- function(prior) {
    fit_herd(cbind(y1, y2) ~ 1, marker_sets = rep(c("a", "b"), 40), prior = prior)
  }
  expect_cubreed_error(fit_sets(list(y1 = bayes_c(), a = bayes_r())), "argument", "both traits and")
  nested <- fit_sets(list(y2 = list(a = bayes_r())))$traits$y2$priors$random
  expect_identical(vapply(unname(nested), `[[`, "", "name"), c("BayesR", "BayesC"))
})

test_that("a term without markers takes no prior for each set of them", {
  by_set <- list(a = variance_prior(1), b = variance_prior(2))
  expect_cubreed_error(
    fit_herd(y1 ~ (1 | herd), marker_sets = rep(c("a", "b"), 40), random = list(herd = by_set)),
    "argument", "no marker effects"
  )
})

test_that("a known covariance matrix must be whole, and have an inverse", {
  given <- function(x) fit_both(variances = list(residual = x))
  expect_cubreed_error(given(matrix(c(1, NA, NA, NA), 2)), "argument", "only in part")
  expect_cubreed_error(given(matrix(1, 2, 2)), "argument", "follow from one another")
  known <- compound(c(0.5, 0.7), -0.4)
  expect_equal(covariances(given(known))$residual, known, ignore_attr = TRUE)
})

test_that("a strong prior holds a correlation where the user put it", {
  wanted <- compound(c(0.5, 0.5), -0.8)
  fit <- fit_both(residual = variance_prior(wanted, df = 1e5), iterations = 200)
  expect_equal(covariances(fit)$residual, wanted, tolerance = 0.02, ignore_attr = TRUE)
})

test_that("sets of markers may be a list or a vector, and the rest are a set too", {
  markers <- herd$genotypes$map$marker
  by_list <- fit_herd(y1 ~ 1, marker_sets = list(coding = markers[1:20]))
  by_vector <- fit_herd(y1 ~ 1, marker_sets = rep(c("coding", "other"), c(20, 60)))
  expect_identical(marker_effects(by_list), marker_effects(by_vector))
  expect_true(all(c("markers[coding]", "markers[other]") %in% variance_components(by_list)$term))

  refused <- function(sets, kind, pattern) {
    expect_cubreed_error(fit_herd(y1 ~ 1, marker_sets = sets), kind, pattern)
  }
  refused(list(coding = c(markers[[1]], "rs0")), "markers", "rs0")
  refused(list(a = markers[1:2], b = markers[2:3]), "markers", "more than once")
  refused(c("a", "b"), "argument", "the set of each marker")
})

test_that("the order of the records changes no model", {
  shuffled <- withr::with_seed(1, herd$data[sample(nrow(herd$data)), ])
  expect_equal(breeding_values(fit_both(data = shuffled)), breeding_values(fit_both()))
})

test_that("single-step is refused at once where its coupled counts would not fit", {
  herd <- simulate_population(4000, 20000, seed = 1, generations = 4, genotyped = 0.9)
  local_free_memory(3e8)
  expect_cubreed_error(
    short_fit(y ~ 1, herd$phenotypes, herd$genotypes, pedigree = herd$pedigree, chains = 1),
    "memory", "Single-step takes 4 bytes for each call.*fit_blup"
  )
})
