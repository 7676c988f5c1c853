on_first_use({
  trial <- marker_trial()
  cases <- marker_cases(trial)
  by_env <- fit_marker_case(cases$environments)
  traits <- fit_marker_case(cases$traits)

  # Two trials of 6 rows by 4 columns, in no order, with one plot lost.
  plots <- withr::with_seed(1, {
    table <- expand.grid(row = 1:6, column = 11:14, site = c("north", "south"))[sample(48), ]
    table$line <- rep(letters[1:12], 4)
    table$y <- replace(sin(table$row) + rep(1:12, 4) / 6 + stats::rnorm(48), 5, NA)
    table
  })
  spatial <- fit_blup(y ~ site + (1 | line) + (1 | ar1(row):site:ar1(column)), plots,
    variances = list("ar1(row):site:ar1(column)" = 1, "ar1(row)" = 0.5, "ar1(column)" = 0.3)
  )
})

test_that("tests are drawn along the genome and against chance, a panel for each component", {
  tests <- gwas(by_env)
  points <- drawn(plot(tests))
  expect_equal(points$y, -log10(tests$p))
  expect_identical(as.integer(points$PANEL), rep(1:3, each = 36))
  expect_equal(drawn(plot(tests), 2)$yintercept, -log10(summary(tests)$threshold))
  quantiles <- plot(tests, "qq", components = "envb")
  points <- drawn(quantiles, 3)
  expect_equal(points$y, -log10(sort(tests$p[37:72])))
  expect_equal(points$x, -log10(1:34 / 35))
  expect_match(drawn(quantiles, 4)$label, sprintf("%.2f", summary(tests)$inflation[[2]]))
  tests[1, c("effect", "se", "p")] <- c(100, 1, 0)
  expect_equal(drawn(plot(tests))$y[[1]], 2173.57, tolerance = 1e-5)
  expect_cubreed_error(plot(tests, components = "d"), "argument", "enva")
  expect_cubreed_error(plot(tests[1:4]), "argument", "has lost")
})

test_that("marker effects have a panel for each component", {
  points <- drawn(plot(by_env), 2)
  expect_identical(points$y, marker_effects(by_env)$effect)
  expect_identical(as.integer(points$PANEL), rep(1:3, each = 36))
  expect_identical(points$x[1:36], points$x[73:108])
})

test_that("rankings have the best at the top, with their intervals", {
  ranking <- plot(traits, "rankings", top = 4, traits = "z")
  values <- subset(breeding_values(traits), trait == "z")
  best <- values[order(-values$gebv)[1:4], ]
  lines <- drawn(ranking, 2)
  expect_equal(lines$xmax, best$gebv + 1.959964 * sqrt(best$pev), tolerance = 1e-6)
  expect_equal(c(lines$y), 4:1, ignore_attr = TRUE)
  labels <- ggplot2::ggplot_build(ranking)$layout$panel_params[[1]]$y$get_labels()
  expect_identical(as.vector(labels), rev(best$id))
})

test_that("a fit without markers shows its rankings, or else its fitted values", {
  lines <- subset(random_effects(spatial), term == "line")
  expect_identical(drawn(plot(spatial), 3)$x, sort(lines$estimate, decreasing = TRUE))
  pedigree <- data.frame(id = rownames(trial$counts), sire = NA, dam = NA)
  animal <- fit_blup(y ~ env, trial$records, pedigree = pedigree, reliability = FALSE)
  expect_identical(drawn(plot(animal), 2)$x[[1]], max(breeding_values(animal)$gebv))
  fixed <- fit_blup(y ~ site, plots)
  expect_equal(drawn(plot(fixed))$x, unname(fitted(fixed)))
  expect_cubreed_error(plot(fixed, "rankings"), "argument", "nothing to rank")
  expect_cubreed_error(plot(spatial, "effects"), "markers", "no marker effects")
  expect_cubreed_error(plot(spatial, term = "block"), "argument", "line")
  expect_cubreed_error(plot(spatial, "fitted", top = 3), "argument", "does not take")
})

test_that("a validation has a panel for each environment", {
  validation <- cross_validate(by_env, 2, split = "records", seed = 1)
  counts <- function(x) sort(as.vector(table(x)))
  expect_identical(counts(drawn(plot(validation))$PANEL), counts(trial$records$env))
})

test_that("correlations are those of the genetic term, or of the one that is named", {
  expect_identical(drawn(plot(traits, "correlations"), 2)$label, "0.40")
  expect_identical(drawn(plot(traits, "correlations", term = "residual"), 2)$label, "0.20")
  given <- matrix(c(1, 0.1, 0.2, 0.1, 1, -0.3, 0.2, -0.3, 1), 3)
  fit <- fit_blup(y ~ env + (0 + env | genetic(id)), trial$records, trial$genotypes,
    variances = list("genetic(id)" = given)
  )
  cells <- plot(strip_fit(fit), "correlations")$data
  expect_equal(cells$estimate, c(0.1, 0.2, -0.3))
  expect_identical(paste(cells$row, cells$column), c("envb enva", "envc enva", "envc envb"))
  expect_cubreed_error(plot(spatial, "correlations"), "argument", "no correlations")
  expect_cubreed_error(plot(traits, "correlations", traits = "y"), "argument", "no correlations")
})

test_that("a field has each plot's residual and trend in its place", {
  field <- plot(spatial, "field")
  expect_identical(nlevels(drawn(field)$PANEL), 4L)
  used <- plots[-5, ]
  place <- paste(used$row, used$site, used$column, sep = ":")
  shown <- function(field, layer) {
    own <- field$data[field$data$layer == layer, ]
    own$value[match(place, paste(own$row, own$trial, own$column, sep = ":"))]
  }
  expect_equal(shown(field, "Residual"), unname(residuals(spatial)))
  trend <- with(random_effects(spatial), estimate[match(place, level)])
  expect_equal(shown(field, "Spatial trend"), trend - stats::ave(trend, used$site))

  plain <- fit_blup(y ~ site + (1 | line), plots)
  named <- function(data, ...) plot(plain, "field", data = data, positions = c(...))
  expect_equal(shown(named(plots, "row", "column", "site"), "Residual"), unname(residuals(plain)))
  expect_message(both <- named(plots, "row", "column"), "several records")
  expect_identical(nrow(drawn(both)), 24L)
  expect_cubreed_error(plot(plain, "field"), "argument", "positions")
  expect_cubreed_error(named(plots[48:1, ], "row", "column"), "records", "in their order")
  expect_cubreed_error(named(plots, "row"), "argument", "positions")
})
