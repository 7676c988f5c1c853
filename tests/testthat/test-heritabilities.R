# The heritability of a mean, against its formula and against simulated truth.

# 400 lines have two plots in each of four environments, which differ far more than the lines do.
simulated_trial <- function() {
  withr::local_seed(1)
  trial <- expand.grid(line = paste0("L", 1:400), env = paste0("E", 1:4), plot = 1:2)
  trial$merit <- stats::rnorm(400)[trial$line]
  trial$y <- c(50, 58, 70, 64)[trial$env] + trial$merit + stats::rnorm(3200, sd = 1.5) +
    stats::rnorm(1600, sd = 0.7)[interaction(trial$line, trial$env)]
  trial
}

mean_heritability <- function(fit) {
  table <- heritabilities(fit)
  table[table$of == "mean", ]
}

test_that("in a balanced trial it has the textbook's divisors", {
  fit <- fit_blup(y ~ env + (1 | line) + (1 | line:env), simulated_trial(), id = "line")
  v <- lapply(covariances(fit), c)
  of_mean <- v$line + v$`line:env` / 4 + v$residual / 8
  expect_equal(mean_heritability(fit)$estimate, v$line / of_mean)
})

test_that("where lines lack environments, it is the same whether those are fixed or random", {
  trial <- simulated_trial()
  trial <- trial[as.integer(trial$line) %% 4 + 1 != as.integer(trial$env), ]
  fixed <- fit_blup(y ~ env + (1 | line) + (1 | line:env), trial, id = "line")
  random <- mean_heritability(update(fixed, y ~ (1 | env) + (1 | line) + (1 | line:env)))
  expect_equal(random, mean_heritability(fixed), tolerance = 1e-3)
  expect_within(random$estimate, 1 / (1 + 0.7^2 / 3 + 1.5^2 / 6), random$sd)
})

test_that("a term that each entry has one level of, such as a litter, counts in its mean", {
  trial <- transform(simulated_trial(), litter = as.integer(line) %/% 8)
  known <- list(line = 1, litter = 0.5, residual = 4)
  fit <- fit_blup(y ~ env + (1 | line) + (1 | litter), trial, id = "line", variances = known)
  expect_equal(mean_heritability(fit)$estimate, 1 / (1 + 0.5 + 4 / 8), tolerance = 0.01)
})
