# With a ridge prior and known variances, a posterior is normal, and BLUP has its mean and variance.

ridge_fit <- function(arguments, device = "cpu", prior = bayes_ridge()) {
  quietly(sampled_fit(arguments, prior = prior, iterations = 3300, burn_in = 300, device = device))
}

# The errors are those of the fewest effective samples that any traced value has.
expect_posterior <- function(mean, sd, exact_mean, exact_sd, fit) {
  ess <- min(unlist(lapply(fit$traits, function(x) x$diagnostics$ess)), na.rm = TRUE)
  expect_gt(ess, 100)
  is_drawn <- !is.na(exact_sd) & exact_sd > 1e-8
  exact_sd <- exact_sd[is_drawn]
  expect_within(mean[is_drawn], exact_mean[is_drawn], exact_sd / sqrt(ess), errors = 4.5)
  expect_within(sd[is_drawn], exact_sd, exact_sd / sqrt(2 * ess), errors = 4.5)
}

expect_same_values <- function(fit, exact) {
  own <- breeding_values(fit)
  known <- breeding_values(exact)
  expect_identical(own$id, known$id)
  expect_posterior(own$gebv, sqrt(own$pev), known$gebv, sqrt(known$pev), fit)
}

expect_same_effects <- function(fit, exact) {
  own <- fixed_effects(fit)
  known <- fixed_effects(exact)
  expect_identical(own$term, known$term)
  expect_posterior(own$estimate, own$sd, known$estimate, known$sd, fit)
  known <- random_effects(exact)
  if (nrow(known) > 0) {
    key <- function(x) paste(x$trait, x$term, x$level, x$component)
    own <- random_effects(fit)
    own <- own[match(key(known), key(own)), ]
    expect_posterior(own$estimate, own$sd, known$estimate, known$sd, fit)
  }
  if (!is.null(exact$map)) {
    own <- marker_effects(fit)
    known <- marker_effects(exact)
    # The sampler leaves out a marker that does not vary, where BLUP reports its prior.
    is_in <- own$inclusion > 0
    expect_identical(unique(own$inclusion[is_in]), 1)
    expect_equal(known$effect[!is_in], own$effect[!is_in])
    expect_posterior(own$effect[is_in], own$sd[is_in], known$effect[is_in], known$sd[is_in], fit)
  }
}

for (device in c("cpu", "cuda")) {
  for (name in names(sampled_cases)) {
    test_that(paste("the posterior is BLUP's:", name, "on", device), {
      arguments <- sampled_cases[[name]]()
      fit <- ridge_fit(arguments, local_device(device))
      exact <- quietly(do.call(fit_blup, c(arguments, device = "cpu")))
      expect_same_values(fit, exact)
      expect_same_effects(fit, exact)
    })
  }
}

for (backend in setdiff(backends, "cuda")) {
  test_that(paste("so it is for correlated traits with", backend), {
    arguments <- sampled_cases[["traits that never meet"]]()
    fit <- ridge_fit(arguments, local_backend(backend))
    expect_same_values(fit, quietly(do.call(fit_blup, c(arguments, device = "cpu"))))
  })
}

test_that("a prior with infinite degrees of freedom is a known variance", {
  arguments <- sampled_cases[["traits that never meet"]]()
  exact <- quietly(do.call(fit_blup, c(arguments, device = "cpu")))
  known <- arguments$variances
  arguments$variances <- NULL
  arguments$residual <- variance_prior(known$residual, df = Inf)
  prior <- bayes_ridge(genetic_variance = known[["genetic(id)"]], df = Inf)
  fit <- ridge_fit(arguments, prior = prior)
  expect_equal(unname(covariances(fit)$residual), known$residual, ignore_attr = TRUE)
  # The prior's variance is that among the recorded, and BLUP's is on VanRaden's scale.
  expect_gt(cor(breeding_values(fit)$gebv, breeding_values(exact)$gebv), 0.995)
})

test_that("each set of markers has the variance of its own prior", {
  herd <- sampled_herd()
  data <- herd$data
  set <- rep(c("coding", "other"), c(20, 60))
  variance <- c(coding = 0.6, other = 0.05)
  fit <- ridge_fit(
    list(y1 ~ 1, data, herd$genotypes, marker_sets = set, residual = variance_prior(0.5, df = Inf)),
    prior = lapply(variance, function(own) bayes_ridge(genetic_variance = own, df = Inf))
  )
  counts <- as.matrix(herd$genotypes)
  x <- centre_counts(counts, data$id)[data$id, ]
  by_marker <- (variance / tapply(colMeans(x^2), set, sum))[set]
  covariance <- solve(crossprod(x) / 0.5 + diag(1 / by_marker))
  own <- marker_effects(fit)
  is_in <- colMeans(x^2) > 0
  mean <- covariance %*% crossprod(x, data$y1) / 0.5
  sd <- sqrt(diag(covariance))
  expect_posterior(own$effect[is_in], own$sd[is_in], mean[is_in], sd[is_in], fit)
})
