on_first_use({
  herd <- simulate_population(90, 120, seed = 1)
  g <- grm(herd$genotypes[1:70, ], device = "cpu")
  known <- list("genetic(id)" = matrix(c(1, 1.2, 1.2, 3), 2), residual = matrix(c(2, -1, -1, 2), 2))
  records <- transform(herd$phenotypes, z = sin(1:90), env = c("north", "south"))[1:70, ]
})

# The index's `pev` and `reliability`, for effects `u` by column and then individual. The records
# are x b + z u + e.
plain_index <- function(weights, genetic, relation, x, z, residual) {
  u <- kronecker(genetic, relation)
  inverse <- solve(z %*% u %*% t(z) + residual)
  p <- inverse - inverse %*% x %*% solve(t(x) %*% inverse %*% x, t(x) %*% inverse)
  of_index <- function(v) {
    picks <- kronecker(weights, diag(nrow(relation)))
    colSums(picks * (v %*% picks))
  }
  pev <- of_index(u - u %*% t(z) %*% p %*% z %*% u)
  data.frame(pev = pev, reliability = 1 - pev / of_index(u))
}

for (device in c("cpu", "cuda")) {
  fit_on <- function(...) suppressMessages(fit_blup(..., device = local_device(device)))

  test_that(paste("an index of correlated traits has the errors of the equations on", device), {
    records$z[1:25] <- NA
    fit <- fit_on(cbind(y, z) ~ 1, records, herd$genotypes[1:70, ],
      correlated = TRUE, variances = known
    )
    has <- !is.na(c(records$y, records$z))
    expected <- plain_index(c(2, -1), known[[1]], g, kronecker(diag(2), rep(1, 70))[has, ],
      diag(140)[has, ], kronecker(known$residual, diag(70))[has, has]
    )
    index <- selection_index(strip_fit(fit), c(z = -1, y = 2))
    expect_named(index, c("id", "gebv", "gebv_z", "gebv_y", "pev", "reliability"))
    expect_equal(index[5:6], expected, tolerance = 1e-6)
  })

  test_that(paste("so has an index of the components of one trait on", device), {
    pedigree <- random_pedigree(70, seed = 1)
    records$id <- pedigree$id
    fit <- fit_on(y ~ (0 + env | genetic(id)), records,
      pedigree = pedigree, variances = list("genetic(id)" = known[[1]], residual = 2)
    )
    z <- cbind(diag(records$env == "north"), diag(records$env == "south"))
    expected <- plain_index(c(1, 3), known[[1]], plain_pedigree_matrix(pedigree), matrix(1, 70), z,
      diag(2, 70)
    )
    index <- selection_index(fit, c(envnorth = 1, "y:envsouth" = 3))
    expect_equal(index[match(pedigree$id, index$id), 5:6], expected, ignore_attr = TRUE)
    expect_equal(index$gebv, c(matrix(breeding_values(fit)$gebv, 70) %*% c(1, 3)))
    expect_cubreed_error(selection_index(fit, c(y = 1)), "argument", "y:envnorth")
    expect_cubreed_error(selection_index(fit, c(envnorth = 1, "y:envnorth" = 1)), "argument", "one")
  })
}

test_that("traits that were fitted apart count as independent, and a table's only on request", {
  fit <- fit_blup(cbind(y, z) ~ 1, records, herd$genotypes[1:70, ],
    variances = list("genetic(id)" = c(1, 3), residual = c(2, 2))
  )
  index <- selection_index(fit, c(y = 2, z = -1))
  expected <- plain_index(c(2, -1), diag(c(1, 3)), g, kronecker(diag(2), rep(1, 70)), diag(140),
    diag(2, 140)
  )
  expect_equal(index[5:6], expected, tolerance = 1e-6)
  table <- breeding_values(fit)
  expect_identical(selection_index(table, c(y = 2, z = -1)), index[1:4])
  expect_identical(selection_index(table, c(y = 2, z = -1), independent = TRUE), index)
  expect_true(all(is.na(selection_index(update(fit, reliability = FALSE), c(y = 1))$reliability)))
})

test_that("an index that needs covariances that the fit lacks has no errors, and says so", {
  fit <- fit_blup(y ~ diag(0 + env | genetic(id)), records, herd$genotypes,
    variances = list("genetic(id)" = c(1, 3), residual = 2)
  )
  expect_message(index <- selection_index(fit, c(envnorth = 1, envsouth = 1)), "no pev")
  expect_true(all(is.na(index$pev)))
  alone <- selection_index(fit, c(envnorth = 0, envsouth = 2))
  expect_equal(alone$reliability, breeding_values(fit)$reliability[91:180])
})

test_that("the index's errors are those against simulated truth, also with missing calls", {
  counts <- as.matrix(herd$genotypes)
  is_missing <- row(counts) > 70 & withr::with_seed(1, stats::runif(90 * 120)) < 0.15
  genotypes <- as_genotypes(replace(counts, is_missing, NA))
  frequency <- colMeans(counts[1:70, ]) / 2
  scaled <- centre_counts(counts, 1:70) / sqrt(2 * sum(frequency * (1 - frequency)))
  draw <- function(n, covariance) matrix(stats::rnorm(2 * n), n) %*% chol(covariance)
  withr::local_seed(2)
  squares <- replicate(60, {
    truth <- scaled %*% draw(120, known[[1]])
    records[c("y", "z")] <- truth[1:70, ] + draw(70, known$residual)
    fit <- suppressWarnings(classes = "cubreed_warning_call_rate", {
      fit_blup(cbind(y, z) ~ 1, records, genotypes, correlated = TRUE, variances = known)
    })
    index <- selection_index(fit, c(y = 2, z = 1))
    value <- c(truth %*% 2:1)
    by_group <- function(x) c(tapply(x, 1:90 > 70, mean))
    c(
      by_group((index$gebv - value)^2 - index$pev),
      by_group(index$gebv * value - index$reliability * value^2)
    )
  })
  expect_within(rowMeans(squares), 0, apply(squares, 1, standard_error), errors = 3)
})
