on_first_use({
  trial <- prediction_trial()
  rows <- trial$rows
  # Each line loses one environment in each fold, and by `family` all its records in one.
  cell <- (match(rows$id, trial$ids) + match(rows$env, letters)) %% 3
  family <- match(rows$id, trial$ids) %% 2
})
blup <- function(formula, ..., data = rows) {
  suppressMessages(fit_blup(formula, data, ..., device = "cpu", progress = FALSE))
}
validate <- function(fit, ..., device = "cpu") {
  suppressMessages(cross_validate(fit, ..., device = device, seed = 1, progress = FALSE))
}
only <- function(held) ifelse(held, 1, NA)
predicted <- function(fit, new, ...) predict(fit, new, ..., se = FALSE)$predicted
value_of <- function(fit, id, component) {
  values <- breeding_values(fit)
  values$gebv[match(paste(id, component), paste(values$id, values$component))]
}

for (device in c("cpu", "cuda")) {
  test_that(paste("a line is scored in its environment, with its known gene, on", device), {
    gene <- trial$genotypes$map$marker[[5]]
    formula <- y ~ env + marker(gene) + cs(0 + env | genetic(id)) + (day || block)
    result <- validate(blup(formula, trial$genotypes, residual_by = "env"), only(cell == 0),
      split = "records", device = local_device(device)
    )
    held <- rows[cell == 0, ]
    alone <- blup(formula, trial$genotypes, residual_by = "env", data = rows[cell != 0, ])
    found <- result$predictions
    expect_equal(found$gebv, value_of(alone, held$id, paste0("env", held$env)), tolerance = 1e-3)
    expect_equal(found$observed - found$gebv, held$y - predicted(alone, held), tolerance = 1e-3)
    expect_identical(found$group, held$env)
    ability <- vapply(split(found, found$group), function(x) stats::cor(x$gebv, x$observed), 0)
    expect_equal(result$groups$predictive_ability, unname(ability))
    expect_output(print(result), "Pooled.*By group.*By fold")
  })

  test_that(paste("single values of correlated traits are held out on", device), {
    given <- list("genetic(id)" = matrix(c(1, 6, 6, 80), 2), residual = matrix(c(1, 5, 5, 100), 2))
    fit <- blup(cbind(y, z) ~ 1, trial$genotypes, correlated = TRUE, variances = given, weights = w)
    result <- validate(fit, data.frame(y = only(cell == 0)),
      split = "records", device = local_device(device)
    )
    y <- c(replace(rows$y, cell == 0, NA), rows$z)
    related <- plain_relationships(trial$genotypes, rows$id)[rows$id, rows$id]
    genetic <- kronecker(given[[1]], related)
    residual <- kronecker(given[[2]], diag(1 / rows$w))
    plain <- function(...) plain_predictions(y, diag(2)[rep(1:2, each = 120), ], ...)[1:40, 1]
    found <- result$predictions
    error <- found$observed - found$gebv
    expect_equal(error, rows$y[cell == 0] - plain(genetic + residual, 0), tolerance = 1e-6)
    expect_equal(error + found$carryover, rows$y[cell == 0] - plain(genetic, residual),
      tolerance = 1e-6
    )
    pair <- cbind(found$gebv, found$observed) + found$carryover
    expect_equal(result$summary$record_ability, stats::cov.wt(pair, found$weight, TRUE)$cor[1, 2])
  })
}

test_that("a hybrid's specific part counts in the total alone", {
  terms <- c("genetic(dam)", "genetic(mate)", "genetic(dam):genetic(mate)")
  formula <- y ~ (1 | genetic(dam)) + (1 | genetic(mate)) + (1 | genetic(dam):genetic(mate))
  given <- rlang::set_names(c(0.5, 0.4, 0.3), terms)
  fit <- blup(formula, trial$genotypes, variances = given)
  found <- validate(fit, 3)$predictions
  expect_identical(found$id, paste(rows$dam, rows$mate, sep = ":"))
  expect_identical(nrow(unique(found[c("id", "fold")])), length(unique(found$id)))
  is_held <- found$fold == "2"
  alone <- blup(formula, trial$genotypes, variances = given, data = rows[!is_held, ])
  less <- function(without) predicted(alone, rows[is_held, ], without = without)
  expect_equal(found$gebv[is_held], less(terms[[3]]) - less(terms))
  expect_equal(found$total_within[is_held], less(NULL) - less(terms))
})

test_that("maternal effects, a permanent environment and a field's trend are taken out", {
  formula <- y ~ env + (1 | genetic(id, dam)) + (1 | id) + (1 | env:ar1(row))
  given <- list("genetic(id, dam)" = matrix(c(1, 0.2, 0.2, 0.5), 2), id = 0.5, "ar1(row)" = 0.5)
  fit <- function(data) blup(formula, pedigree = trial$pedigree, variances = given, data = data)
  found <- validate(fit(rows), only(cell == 1), split = "records")$predictions
  held <- rows[cell == 1, ]
  alone <- fit(rows[cell != 1, ])
  expect_equal(found$gebv, value_of(alone, held$id, "id"))
  expect_equal(found$observed - found$gebv, held$y - predicted(alone, held))
  expect_equal(found$carryover, predicted(alone, held) - predicted(alone, held, without = "id"))
})

test_that("an individual's mean is not taken over folds that trained each other", {
  result <- validate(blup(y ~ env + (1 | id)), cell, split = "records")
  expect_equal(result$summary$individual_ability, result$summary$predictive_ability)
  expect_equal(result$summary$individuals, 40)
})

test_that("a model without relations is scored on its entries", {
  fit <- blup(y ~ env + (1 | id) + (1 | block))
  found <- validate(fit, only(cell == 1), split = "records")$predictions
  effects <- random_effects(blup(y ~ env + (1 | id) + (1 | block), data = rows[cell != 1, ]))
  expect_equal(found$gebv, effects$estimate[match(found$id, effects$level)])
  expect_match(validate(fit, 2)$folds$note, "no relative has a record")
  expect_cubreed_error(validate(blup(y ~ env)), "argument", "no random term")
})

test_that("a new environment takes the mean of the others", {
  held <- rows$env == "a"
  new_site <- function(formula) {
    fit <- blup(formula, trial$genotypes)
    expect_warning(found <- validate(fit, only(held), split = "records"), "within that level")
    found$predictions$gebv
  }
  alone <- function(formula) blup(formula, trial$genotypes, data = rows[!held, ])
  formula <- y ~ env + (0 + env | genetic(id))
  in_env <- function(env) value_of(alone(formula), rows$id[held], env)
  expect_equal(new_site(formula), (in_env("envb") + in_env("envc")) / 2, tolerance = 1e-4)
  formula <- y ~ env + (1 | genetic(id)) + (1 | genetic(id):env)
  expect_equal(new_site(formula), breeding_values(alone(formula))$gebv[1:40], tolerance = 1e-4)
  slopes <- blup(y ~ 1 + (0 + env:day | genetic(id)), trial$genotypes,
    variances = list("genetic(id)" = diag(1e-5, 3))
  )
  expect_cubreed_error(validate(slopes, rows$env, split = "records"), "folds", "no interaction")
})

test_that("nothing of a held-out individual reaches a fold, even through the fit's start", {
  values <- function(data) {
    fit <- function(...) blup(cbind(y, z) ~ 1, trial$genotypes, correlated = TRUE, data = data, ...)
    found <- validate(fit(start = fit()), family)$predictions
    found[found$fold == "1", c("trait", "row", "gebv")]
  }
  before <- values(rows)
  expect_identical(before$row, c(which(family == 1), which(family == 1 & !is.na(rows$z))))
  expect_identical(values(transform(rows, y = y + family * day, z = z - family * day)), before)
})

test_that("random folds of records are even, and part an individual's records", {
  given <- list("genetic(id)" = c(1, 50), residual = c(1, 100))
  fit <- blup(cbind(y, z) ~ 1, trial$genotypes, variances = given)
  result <- validate(fit, 6, split = "records", repeats = 2, by = rows$block)
  found <- result$predictions
  expect_identical(c(table(found$round, found$fold)), rep(35L, 12))
  expect_identical(anyDuplicated(found[c("round", "fold", "id")]), 0L)
  expect_identical(result$groups$group, rep(letters[1:4], 2))
  expect_cubreed_error(validate(fit, rows$env), "folds", "split = .records")
  expect_cubreed_error(validate(fit, cbind(y = cell, z = cell)), "folds", "split = .records")
  expect_cubreed_error(validate(fit, data.frame(x = cell), split = "records"), "folds", "named")
  expect_cubreed_error(validate(fit, 211, split = "records"), "folds", "2 to 210")
  expect_cubreed_error(validate(fit, by = "block"), "folds", "`by` must be a label")
  bayes <- short_fit(y ~ env + (1 | id), rows, trial$genotypes)
  expect_identical(unconverged(validate(bayes, cell, split = "records"))$predictions$row, 1:120)
})

test_that("a checkpoint is refused for another pedigree, variances, model or split", {
  folder <- withr::local_tempfile()
  run <- function(formula = cbind(y, z) ~ (1 | genetic(id)), pedigree = trial$pedigree, ...,
                  variances = list(residual = c(1, 100)), correlated = TRUE, folds = cell) {
    fit <- blup(formula, pedigree = pedigree, variances = variances, correlated = correlated, ...)
    validate(fit, folds, split = "records", checkpoint = folder)
  }
  first <- run()
  expect_length(arguments_of("fit_gblup_fold", expect_identical(run(), first)), 0)
  refused <- function(pattern, ...) expect_cubreed_error(run(...), "checkpoint", pattern)
  refused("another pedigree", pedigree = transform(trial$pedigree, sire = replace(sire, 20, NA)))
  refused("other variances", variances = list(residual = c(1, 90)))
  refused("another model", correlated = FALSE)
  refused("another model", cbind(y, z) ~ (1 | genetic(id)) + (0 + day | block))
  refused("other folds", folds = (cell + 1) %% 3)
})

test_that("a saved fold that lacks its random effects is fitted again", {
  fit <- blup(y ~ env + (1 | block), trial$genotypes)
  folder <- withr::local_tempfile()
  first <- validate(fit, 2, checkpoint = folder)
  path <- file.path(folder, "task-2.rds")
  content <- read_checkpoint_file(path, NULL)
  content$result <- content$result[c("values", "fixed", "backend")]
  write_checkpoint_file(path, content, NULL)
  expect_length(arguments_of("fit_gblup_fold", again <- validate(fit, 2, checkpoint = folder)), 1)
  expect_identical(again, first)
})

test_that("scores follow the simulated truth, and prefer a major gene as a marker", {
  withr::local_seed(1)
  herd <- simulate_population(n = 400, markers = 600, qtl = 200, seed = 2)
  counts <- as.matrix(herd$genotypes)
  gene <- names(which.max(apply(counts, 2, stats::var)))
  truth <- herd$phenotypes$true_value + counts[, gene]
  # Four replicates of the noise, as traits.
  data <- data.frame(id = herd$phenotypes$id, y = truth + matrix(stats::rnorm(1600), 400))
  scores <- function(formula) {
    result <- validate(blup(formula, herd$genotypes, data = data), 4)
    c(result$summary, list(accuracy = c(stats::cor(matrix(result$predictions$gebv, 400), truth))))
  }
  plain <- scores(cbind(y.1, y.2, y.3, y.4) ~ 1)
  known <- scores(cbind(y.1, y.2, y.3, y.4) ~ marker(gene))
  expect_true(all(known$predictive_ability > plain$predictive_ability))
  expect_true(all(known$accuracy > plain$accuracy))
  expected <- mean(known$accuracy * stats::sd(truth) / vapply(data[-1], stats::sd, 0))
  expect_within(mean(known$predictive_ability), expected, mean(known$se) / 2, 3, at_most = 0.06)
  expect_within(mean(known$slope), 1, mean(known$slope_se) / 2, 3, at_most = 0.12)
})

test_that("random folds say when the fit does not know whose records they are", {
  plots <- transform(rows[names(rows) != "id"], line = rows$id)
  run <- function(...) {
    fit <- blup(y ~ env + (1 | line), ..., data = plots)
    suppressWarnings(cross_validate(fit, 2, device = "cpu", seed = 1, progress = FALSE))
  }
  expect_message(run(), "no column of IDs", class = "cubreed_message_folds")
  expect_false(any(grepl("no column of IDs", capture_messages(run(id = "line")))))
})
