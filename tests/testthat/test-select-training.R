on_first_use({
  herd <- simulate_population(150, 600, qtl = 600, generations = 3, seed = 1, selection = "random")
  related <- grm(herd$genotypes)
  ids <- rownames(related)
  young <- ids[101:150]
})

# Each candidate's reliability, from the mixed-model equations of these individuals' records.
plain_reliabilities <- function(trained, candidates, h2, weights = 1) {
  noise <- diag(mean(diag(related)) * (1 - h2) / h2 / weights, length(trained))
  precision <- solve(related[trained, trained] + noise)
  projection <- precision - tcrossprod(rowSums(precision)) / sum(precision)
  links <- related[candidates, trained]
  unname(rowSums(links %*% projection * links) / diag(related)[candidates])
}

test_that("no exchange of one individual improves the choice", {
  weights <- stats::setNames(rep(c(1, 4), 20), ids[1:40])
  for (recorded in list(NULL, ids[31:40])) {
    found <- select_training(related, 6,
      candidates = young, from = ids[1:30], recorded = recorded, h2 = 0.3, weights = weights
    )
    of <- function(chosen) {
      plain_reliabilities(c(chosen, recorded), young, 0.3, weights[c(chosen, recorded)])
    }
    expect_equal(found$candidates$reliability, of(found$chosen))
    others <- outer(1:6, setdiff(ids[1:30], found$chosen), Vectorize(function(k, id) {
      mean(of(replace(found$chosen, k, id)))
    }))
    # The search takes the intercept to be random, with 10,000 times a record's variance.
    expect_lt(max(others), found$reliability * (1 + 1e-4))
  }
  expect_equal(found$before, mean(of(NULL)))
  expect_output(print(found), "6 individuals chosen.*50 candidates")
})

test_that("the reliability is that of simulated truth, and beats any random choice", {
  withr::local_seed(1)
  found <- select_training(related, 30, candidates = young, from = ids[1:100], h2 = 0.4)
  random <- replicate(50, mean(plain_reliabilities(sample(ids[1:100], 30), young, 0.4)))
  expect_gt(found$reliability, max(random))
  variances <- list("related(id, related)" = 0.4 / mean(diag(related)), residual = 0.6)
  centred <- centre_counts(as.matrix(herd$genotypes))
  errors <- replicate(40, {
    truth <- drop(centred %*% stats::rnorm(600, sd = sqrt(0.4 / mean(rowSums(centred^2)))))
    records <- data.frame(
      id = found$chosen, y = truth[found$chosen] + stats::rnorm(30, sd = sqrt(0.6))
    )
    fit <- suppressMessages(
      fit_blup(y ~ (1 | related(id, related)), records, variances = variances)
    )
    values <- breeding_values(fit)
    mean(
      (values$gebv[
        match(young, values$id)
      ] - truth[young])^2 / (variances[[1]] * diag(related)[young])
    )
  })
  expect_within(found$reliability, 1 - mean(errors), stats::sd(errors) / sqrt(40))
})

test_that("everyone can be chosen, and bad input is refused", {
  expect_identical(select_training(related[1:5, 1:5], 5)$chosen, ids[1:5])
  expect_length(select_training(related, 1)$chosen, 1)
  expect_cubreed_error(select_training(related, 151), "argument", "from 1 to 150")
  expect_cubreed_error(select_training(related, 5, candidates = "nobody"), "ids", "nobody")
  expect_cubreed_error(select_training(related, 5, from = ids, recorded = ids[1]), "ids", "in both")
  expect_cubreed_error(select_training(related, 5, weights = 1:150), "argument", "named by ID")
  expect_cubreed_error(select_training(related, 5, h2 = 30), "argument", "0.999")
})
