on_first_use({
  trial <- prediction_trial()
  old <- trial$rows[1:120 %% 4 != 0 | trial$rows$env == "a", ]
  # Untested pairs, individuals without records, new blocks, and plots beyond the field.
  new <- trial$rows[c(1, 2, 44, 48, 84, 120, 7, 50, 90), ]
  new[7:9, c("id", "mate")] <- list(trial$ids[c(45, 50, 50)], trial$ids[c(49, 41, 50)])
  new[8:9, c("block", "row", "day")] <- list("new", c(10, -1), c(1, 320))
  both <- rbind(old, transform(new, y = NA, z = NA))
  genomic <- plain_relationships(trial$genotypes, old$id)
  ancestral <- relationship_matrix(trial$pedigree)
  by_env <- matrix(c(1, 0.5, 0.2, 0.5, 0.8, -0.1, 0.2, -0.1, 0.6), 3)
  env <- match(both$env, letters)
})
blup <- function(formula, ..., data = old) {
  suppressMessages(fit_blup(formula, data, ..., device = "cpu", progress = FALSE))
}
# With and without errors, which take different paths.
expect_plain <- function(fit, fixed, random, device, ..., residual = diag(nrow(both)), offset = 0) {
  expected <- plain_predictions(
    both$y - offset, stats::model.matrix(fixed, both), random, residual
  )
  expected$predicted <- expected$predicted + rep_len(offset, nrow(both))[is.na(both$y)]
  found <- predict(fit, new, ..., device = device)
  testthat::expect_equal(found[c("predicted", "se")], expected, tolerance = 1e-6)
  means <- predict(fit, new, ..., se = FALSE, device = device)
  testthat::expect_equal(c(means), c(new, expected["predicted"]), tolerance = 1e-6)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("lines in environments, with a gene and an offset, are exact on", device), {
    local_device(device)
    gene <- trial$genotypes$map$marker[[5]]
    fit <- blup(
      y ~ env + offset(known) + marker(gene) + (0 + env | genetic(id)) + (1 | env:block),
      trial$genotypes, weights = w,
      variances = list("genetic(id)" = by_env, "env:block" = 0.3, residual = 1)
    )
    count <- as.matrix(trial$genotypes)[both$id, gene]
    random <- genomic[both$id, both$id] * by_env[env, env] + 0.3 * alike(paste(env, both$block))
    for (solver in c("covariance", "equations")) {
      withr::local_options(cubreed.solver = solver)
      expect_plain(fit, ~ env + count, random, device,
        residual = diag(1 / both$w), offset = both$known
      )
    }
  })

  test_that(paste("untested hybrids are exact on", device), {
    local_device(device)
    fit <- blup(
      y ~ 1 + (1 | related(id, genomic)) + (1 | related(mate, ancestral)) +
        (1 | related(id, genomic):related(mate, ancestral)),
      variances = list(
        "related(id, genomic)" = 0.7, "related(mate, ancestral)" = 0.4, residual = 1,
        "related(id, genomic):related(mate, ancestral)" = 0.2
      )
    )
    first <- genomic[both$id, both$id]
    second <- ancestral[both$mate, both$mate]
    expect_plain(fit, ~1, 0.7 * first + 0.4 * second + 0.2 * first * second, device)
  })

  test_that(paste("maternal effects and a field's trend are exact on", device), {
    local_device(device)
    fit <- blup(
      y ~ env + (1 | genetic(id, dam)) + (1 | genetic(id):env) + (1 | env:ar1(row):ar1(column)),
      pedigree = trial$pedigree, variances = list(
        "genetic(id, dam)" = by_env[1:2, 1:2], "genetic(id):env" = 0.3, residual = 1,
        "env:ar1(row):ar1(column)" = 0.5, "ar1(row)" = 0.6, "ar1(column)" = -0.2
      )
    )
    a <- function(x, y = x) ancestral[both[[x]], both[[y]]]
    apart <- function(x) abs(outer(x, x, `-`))
    random <- a("id") * (1 + 0.3 * alike(env)) + 0.8 * a("dam") +
      0.5 * (a("id", "dam") + a("dam", "id")) +
      0.5 * alike(env) * 0.6^apart(both$row) * (-0.2)^apart(both$column)
    expect_plain(fit, ~env, random, device)
  })

  test_that(paste("a random regression keeps its range, at estimated variances, on", device), {
    local_device(device)
    fit <- blup(y ~ poly(day, 2) + (legendre(day, 1) | genetic(id)), trial$genotypes)
    design <- cbind(1, legendre(both$day, 1, range(old$day)))
    found <- covariances(fit)
    random <- genomic[both$id, both$id] * design %*% found[[1]] %*% t(design)
    residual <- diag(c(found$residual), nrow(both))
    expect_plain(fit, ~ day + I(day^2), random, device, residual = residual)
  })

  test_that(paste("correlated traits are stacked, and exact on", device), {
    local_device(device)
    genetic <- matrix(c(1, 6, 6, 80), 2)
    residual <- matrix(c(1, 3, 3, 100), 2)
    fit <- blup(list(y ~ env, z ~ day), trial$genotypes,
      correlated = TRUE, variances = list("genetic(id)" = genetic, residual = residual)
    )
    fixed <- cbind(
      kronecker(1:0, stats::model.matrix(~env, both)), kronecker(0:1, cbind(1, both$day))
    )
    y <- c(both$y, both$z)
    expected <- plain_predictions(y, fixed,
      kronecker(genetic, genomic[both$id, both$id]), kronecker(residual, diag(nrow(both)))
    )[rep(is.na(both$y), 2)[is.na(y)], ]
    found <- predict(fit, new, device = device)
    expect_identical(found[c("trait", "id")], data.frame(
      trait = rep(c("y", "z"), each = 9), id = new$id
    ))
    expect_equal(c(found[c("predicted", "se")]), c(expected), tolerance = 1e-6)
    expect_equal(predict(fit, new, se = FALSE)$predicted, expected$predicted, tolerance = 1e-6)
  })
}

test_that("the records themselves get their fitted values, in batches of any size", {
  pedigree <- transform(trial$pedigree, sire = replace(sire, 1:12, c("early", "late")))
  fit <- blup(y ~ env + (day | block), trial$genotypes[11:50, ],
    as_pedigree(pedigree, groups = c("early", "late"))
  )
  whole <- predict(fit, old)
  expect_equal(whole$predicted, unname(fitted(fit)), tolerance = 1e-6)
  local_replacement("batch_cells", 10)
  expect_equal(predict(fit, old), whole)
  expect_equal(predict(fit, old, se = FALSE)$predicted, whole$predicted)
})

test_that("terms that are left out need no columns, and fixed ones are averaged", {
  fit <- blup(y ~ env + env:block + (1 | id) + (1 | mate),
    variances = list(id = 1, mate = 0.5, residual = 1)
  )
  x <- stats::model.matrix(~ env + env:block, old)
  rows <- data.frame(id = old$id[c(1, 50)], env = c("c", "b"))
  means <- (rowsum(x, old$env) / c(table(old$env)))[rows$env, ]
  random <- alike(c(old$id, rows$id)) + 0.5 * (outer(c(old$mate, 0, 0), c(old$mate, 1, 1), `==`))
  expected <- plain_predictions(c(old$y, NA, NA), rbind(x, means), random, diag(nrow(random)))
  found <- predict(fit, rows, without = c("env:block", "mate"))
  expect_equal(c(found), c(rows, expected))
  expect_cubreed_error(predict(fit, rows), "formula", "no column block")
  expect_cubreed_error(predict(fit, old, without = "env"), "argument", "cannot be left out")
  expect_cubreed_error(predict(fit, old, without = "herd"), "argument", "Its terms are")
})

test_that("a row that cannot be predicted is NA, and says why", {
  data <- transform(old, site = ifelse(env == "a", "north", "south"), cycle = block)
  fit <- blup(y ~ env + site + day + (0 + cycle | genetic(id)), trial$genotypes,
    data = data, variances = list("genetic(id)" = diag(4))
  )
  rows <- data[rep(1, 7), ]
  rows$env[[2]] <- "d"
  rows$id[[3]] <- "stranger"
  rows$day[4:5] <- c(NA, Inf)
  rows$site[[6]] <- "south"
  rows$cycle[[7]] <- "e"
  expect_warning(found <- predict(fit, rows), "6 rows", class = "cubreed_warning_records")
  expect_identical(is.na(found$predicted) & is.na(found$se), 1:7 > 1)
  expect_identical(dropped(found)$reason, c(
    "new level of env", "id not genotyped", "missing day", "infinite day",
    "fixed effects not estimable", "new level of cycle"
  ))
  expect_warning(expect_identical(predict(fit, rows[3, ])$se, NA_real_), "not genotyped")
  expect_named(predict(fit, rows[0, ]), c(names(rows), "predicted", "se"))
  expect_named(predict(fit, found[1, ]), c(names(rows), "predicted.1", "se.1", "predicted", "se"))
  expect_cubreed_error(predict(fit, transform(rows, day = "late")), "formula", "as a number")
})

test_that("a field's positions that are a factor's levels keep their order", {
  lettered <- transform(old, row = factor(LETTERS[9 - row], LETTERS[8:1]))
  given <- list("ar1(row)" = 0.5, residual = 1)
  fits <- lapply(list(old, lettered), function(data) {
    blup(y ~ 1 + (1 | env:ar1(row)), data = data, variances = given)
  })
  expect_equal(
    predict(fits[[2]], data.frame(env = "a", row = factor(c("B", "G"))))$predicted,
    predict(fits[[1]], data.frame(env = "a", row = c(7, 2)))$predicted
  )
})

test_that("aliased interactions with an ordered factor leave the records estimable", {
  data <- transform(old, stage = ordered(c(1:3, 3:1)[row %% 6 + 1]))
  data <- data[!(data$env == "b" & data$stage == 1) & !(data$env == "c" & data$stage == 3), ]
  cells <- expand.grid(env = c("a", "b", "c"), stage = ordered(1:3))
  is_seen <- paste(cells$env, cells$stage) %in% paste(data$env, data$stage)
  for (formula in c(y ~ env * stage, y ~ env + env:stage, y ~ stage + env:stage)) {
    fit <- blup(formula, data = data)
    expect_warning(found <- predict(fit, cells), "2 fixed effects not estimable")
    expect_equal(found$predicted, c(tapply(data$y, data[c("env", "stage")], mean)))
    records <- fit$training$records$y
    rows <- fixed_rows(fixed_equations(records, records$weight), records, cells)
    expect_identical(rows$estimable, is_seen)
  }
})

test_that("a Bayesian fit predicts rows without errors", {
  fit <- short_fit(cbind(y, high = y > 0) ~ env + (1 | env:block), old, trial$genotypes,
    dominance = TRUE
  )
  found <- predict(fit, old)
  expect_named(found, c("trait", names(old), "predicted"))
  expect_equal(found$predicted, c(fitted(fit)))
  expect_equal(predict(fit, new[8, ]), predict(fit, new[8, ], without = "env:block"))
  expect_cubreed_error(predict(fit, new, se = TRUE), "argument", "fit_blup")
})

test_that("a fit of format 1 predicts its records", {
  stored <- read_fixtures(test_path("fixtures", "1"))
  for (se in c(TRUE, FALSE)) {
    found <- suppressWarnings(predict(stored$gblup, stored$answers$records, se = se))
    expect_equal(c(stats::na.omit(found$predicted)), unname(c(fitted(stored$gblup))),
      tolerance = 1e-6
    )
  }
})

test_that("genotypes and records are not taken for each other", {
  fit <- blup(y ~ 1, trial$genotypes)
  calls <- data.frame(id = trial$ids, as.matrix(trial$genotypes), check.names = FALSE)
  expect_cubreed_error(predict(fit, calls), "argument", "as_genotypes")
  expect_cubreed_error(predict(fit, new, mates = trial$genotypes), "argument", "only if")
  expect_cubreed_error(predict(fit, trial$genotypes, se = FALSE), "argument", "only if")
  expect_cubreed_error(predict(strip_fit(fit), new), "argument", "stripped")
})
