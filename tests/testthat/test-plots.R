on_first_use({
  herd <- mixed_herd()
  records <- herd$phenotypes
  fit <- short_fit(cbind(y, sick) ~ sex, records, herd$genotypes, iterations = 30)
})

test_that("markers and windows are laid along the genome, a panel for each trait", {
  points <- drawn(plot(fit), 2)
  expect_identical(points$y, marker_effects(fit)$effect)
  expect_false(is.unsorted(points$x[1:60], strictly = TRUE))
  expect_identical(rle(points$colour[1:60])$lengths, rep(20L, 3))
  expect_identical(c(table(points$PANEL)), c("1" = 60L, "2" = 60L))
  expect_identical(
    drawn(plot(fit, "inclusion", traits = "sick"), 2)$y, marker_effects(fit)$inclusion[61:120]
  )
  windows <- window_variances(fit, 2e7)
  expect_identical(drawn(plot(windows), 2)$y, windows$share)
  expect_identical(drawn(plot(windows, "inclusion"), 2)$y, windows$inclusion)
})

test_that("markers with no place are still drawn", {
  genotypes <- herd$genotypes
  genotypes$map$position[1:2] <- NA
  x <- drawn(plot(short_fit(y ~ 1, records, genotypes)), 2)$x
  expect_identical(order(x), c(3:60, 1:2))
  unmapped <- short_fit(y ~ 1, records, as_genotypes(as.matrix(genotypes)))
  expect_equal(drawn(plot(unmapped), 2)$x, 1:60)
  expect_equal(drawn(plot(window_variances(unmapped, markers = 20)), 2)$x, 1:3)
})

test_that("traces leave out what is fixed", {
  lines <- drawn(plot(fit, "traces", traits = "sick"))
  expect_identical(lines$y[lines$PANEL == 1], c(traces_of(fit, "sick")$genetic))
  expect_identical(range(lines$x), c(7, 30))
  expect_identical(nlevels(lines$PANEL), 4L)
})

test_that("predictions are drawn against records", {
  validation <- unconverged(cross_validate(fit, 2, seed = 1))
  points <- drawn(plot(validation))
  expect_equal(
    points[c("x", "y")], validation$predictions[c("gebv", "observed")], ignore_attr = TRUE
  )
  lines <- ggplot2::ggplot_build(plot(validation))$plot$scales$get_scales("linetype")
  expect_equal(c(lines$get_labels()), c("Fitted line", "Equality"))
  expect_equal(drawn(plot(validation), 3)$slope, validation$summary$slope)
  expect_equal(drawn(plot(fit, "fitted", traits = "y"))$y, records$y)
  expect_equal(drawn(plot(fit, "fitted", traits = "sick"))$y, 1 + records$sick)
})

test_that("principal components are coloured by ID", {
  components <- principal_components(grm(herd$genotypes), 3)
  breed <- rev(stats::setNames(records$breed, records$id))
  points <- drawn(plot(components, 2:3, colour = breed))
  expect_identical(points$x, components$scores$PC2)
  expect_identical(rle(points$colour)$lengths, rle(records$breed)$lengths)
  expect_cubreed_error(plot(components, 3:4), "argument", "two of the 3")
  expect_cubreed_error(plot(components, colour = 1:3), "argument", "150 individuals")
})

test_that("plans, frontiers and searches are drawn", {
  relationship <- grm(herd$genotypes)
  plan <- plan_matings(records, relationship, 12, merit = "y", delta_f = 0.05, seed = 1)
  expect_identical(nrow(drawn(plot(plan))), 12L)
  expect_equal(drawn(plot(plan, "contributions"))$y, plan$contributions$contribution)
  named <- function(plot, scale) ggplot2::layer_scales(plot)[[scale]]$get_limits()
  sires <- subset(plan$contributions, sex == "M")
  expect_identical(rev(named(plot(plan), "y")), sprintf("%s (%d)", sires$id, sires$matings))
  expect_identical(rev(named(plot(plan, "contributions"), "x")), plan$contributions$id)
  many <- plan_matings(transform(records[c("id", "y")], max_matings = 1), relationship, 45,
    merit = "y", seed = 1
  )
  expect_identical(plot(many)$labels$caption, "Not shown: 5 crosses of 5 other parents")
  expect_identical(nrow(drawn(plot(many, "contributions"))), 40L)
  chosen <- select_parents(records[c("id", "y")], relationship, 5, merit = "y", seed = 1)
  expect_equal(drawn(plot(chosen))$y, rep(0.2, 5))
  frontier <- mating_frontier(records, relationship, 6, merit = "y", limits = c(0.1, 0.2), seed = 1)
  expect_identical(drawn(plot(frontier))$y, c(frontier$merit, frontier$bound))
  search <- evolve(quadratic_problem(relationship, 5), generations = 5, seed = 1)
  expect_identical(drawn(plot(search))$y, c(search$history$best, search$history$mean))
})

test_that("a plot that cannot be made is refused", {
  expect_cubreed_error(plot(fit, "manhattan"), "argument", "effects")
  expect_cubreed_error(plot(fit, traits = "milk"), "argument", "milk")
  expect_cubreed_error(
    plot(fit_gblup(y ~ 1, records, herd$genotypes), "traces"), "argument", "no chains"
  )
})
