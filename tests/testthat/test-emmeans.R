on_first_use({
  plots <- split_plot(6, lost = 9)
})

means_of <- function(fit, specs, ...) {
  testthat::skip_if_not_installed("emmeans")
  as.data.frame(summary(suppressMessages(emmeans::emmeans(fit, specs, ...))))
}

expect_same_means <- function(fit, other, specs, ...) {
  testthat::expect_equal(means_of(fit, specs, mode = "asymptotic", ...),
    means_of(other, specs, mode = "asymptotic", ...),
    tolerance = 1e-4, ignore_attr = TRUE
  )
}

for (device in c("cpu", "cuda")) {
  test_that(paste("marginal means are those of the same fit by lme4 on", device), {
    skip_if_not_installed("lme4")
    plots <- plots[!(plots$water == "dry" & plots$variety == "a"), ]
    model <- y ~ water * variety + stand + (1 | block) + (1 | whole)
    fit <- fit_blup(model, plots, device = local_device(device))
    other <- lmer_fit(model, plots)
    expect_same_means(fit, other, ~water)
    expect_same_means(fit, other, ~ variety | water, at = list(stand = 3))
    expect_same_means(fit, other, ~variety, weights = "cells")
    expect_identical(is.na(means_of(fit, ~water)$emmean), c(TRUE, FALSE, FALSE))
  })
}

test_that("transformations, functions of variables, offsets and left-out records are followed", {
  skip_if_not_installed("lme4")
  model <- log(y) ~ water + poly(stand, 2) + offset(log(w)) + (1 | block)
  fit <- suppressMessages(fit_blup(model, plots, device = "cpu"))
  expect_same_means(fit, lmer_fit(model, plots), ~water, type = "response", data = plots)
  expect_true("response" %in% names(means_of(fit, ~water, type = "response", data = plots)))
  expect_error(means_of(fit, ~water), "Give it as")

  plots$y[plots$stand > 13] <- NA
  fit <- suppressMessages(fit_blup(y ~ water + log(stand) + (1 | block), plots, device = "cpu"))
  other <- lmer_fit(y ~ water + log(stand) + (1 | block), stats::na.omit(plots))
  expect_equal(means_of(fit, ~water, data = plots)$emmean,
    means_of(other, ~water, mode = "asymptotic")$emmean,
    tolerance = 1e-5
  )
})

test_that("comparisons in a balanced split plot have the degrees of freedom of their strata", {
  skip_if_not_installed("emmeans")
  fit <- fit_blup(y ~ water + variety + (1 | block) + (1 | whole), split_plot(), device = "cpu")
  freedom <- function(specs) summary(graphics::pairs(emmeans::emmeans(fit, specs)))$df
  expect_equal(freedom(~water), rep(6, 3), tolerance = 1e-4)
  expect_equal(freedom(~variety), rep(33, 6), tolerance = 1e-4)
})

test_that("a large factor's means are lm()'s, and a combination without records has none", {
  wide <- data.frame(site = factor(1:12), year = factor(rep(1:11, each = 24)), y = sin((1:264)^2))
  wide <- transform(wide, age = cos(seq_along(y)), w = 1 + seq_along(y) %% 5)[-c(1, 13), ]
  fit <- fit_blup(y ~ site:year + age, wide, weights = w, device = "cpu")
  plain <- stats::lm(y ~ site:year + age, wide, weights = w)
  for (weights in c("equal", "cells")) {
    expect_equal(means_of(fit, ~site, weights = weights, nesting = NULL),
      means_of(plain, ~site, weights = weights, nesting = NULL),
      tolerance = 1e-4, ignore_attr = TRUE
    )
  }
})

test_that("one of several traits is chosen by name, and a known gene is held at its mean", {
  herd <- simulate_population(100, 80, seed = 1)
  gene <- herd$genotypes$map$marker[[5]]
  records <- transform(herd$phenotypes, count = as.matrix(herd$genotypes)[, gene])[c(1:100, 1:30), ]
  records$z <- records$y + sin(1:130)
  fit_to <- function(model) suppressMessages(fit_blup(model, records, herd$genotypes))
  both <- fit_to(list(log(z + 9) ~ sex, z ~ sex + marker(gene)))
  expect_equal(means_of(both, ~sex, trait = "z"), means_of(fit_to(z ~ sex + count), ~sex),
    tolerance = 1e-4
  )
  expect_error(means_of(both, ~sex), "trait. must be one of")
  expect_error(means_of(strip_fit(both), ~sex, trait = "z"), "stripped")
})
