# Each folder of fixtures is from tools/make-fixtures.R. See docs/stored-objects.md.
folders <- list.dirs(test_path("fixtures"), recursive = FALSE)

# A later release may add columns. The tolerance is that of test-replay.R, for single precision.
expect_columns <- function(actual, expected) {
  testthat::expect_equal(c(actual)[names(expected)], c(expected), tolerance = 2e-5)
}

# The answers of set 1 have figures that are now corrected, which test-fit-migration.R checks.
still_right <- function(table) {
  if (any(c("call_rate", "gebv_within") %in% names(table))) {
    return(table)
  }
  table[!grepl("^(pev|reliability|prob_.*|observed)$", names(table))]
}

expect_answers <- function(fit, genotypes, answers, device) {
  predicted <- predict(fit, genotypes[45:36, ], device = device)
  expect_columns(predicted, still_right(answers$predicted))
  expect_columns(marker_effects(fit), answers$markers)
  rows <- answers$components$term != "h2" | !is.null(answers$predicted$call_rate)
  expect_columns(variance_components(fit)[rows, ], answers$components[rows, ])
  testthat::expect_equal(fitted(fit), answers$fitted, tolerance = 2e-5)
}

for (folder in folders) {
  on_first_use({
    old <- read_fixtures(folder)
    answers <- old$answers
  })
  set <- paste("set", basename(folder))

  test_that(paste("the genotypes of", set, "have their calls and their map"), {
    expect_identical(as.matrix(old$genotypes), answers$counts)
    expect_equal(old$genotypes$map, answers$map)
    expect_equal(as.matrix(old$dosages), answers$counts[1:5, ] * 1.75)
    expect_cells(grm(old$genotypes, device = "cpu"), plain_grm(answers$counts))
    expect_output(print(old$dosages), "5 individuals by 31 markers.*Ploidy 4, dosages")
  })

  test_that(paste("the genotypes of", set, "are subset, joined and written beside new ones"), {
    map <- new_map(answers$map$marker, cm = seq_len(31))
    new <- as_genotypes(answers$counts[11:45, ], map)
    for (joined in list(rbind(old$genotypes[1:10, ], new), rbind(old$genotypes, new[0, ]))) {
      expect_identical(joined$format, format_of("cubreed_genotypes"))
      expect_identical(as.matrix(joined), answers$counts)
      expect_identical(joined$map$position, answers$map$position)
      expect_identical(joined$map$cm, answers$map[["cm"]] %||% map$cm)
    }
    paths <- write_plink(old$genotypes, file.path(withr::local_tempdir(), "old"))
    expect_identical(read_genotypes(paths[["bed"]]), old$genotypes[, ])
    expect_identical(old$bayes$training$genotypes[, ], old$genotypes[, ])
  })

  test_that(paste("the fits and the plan of", set, "are printed and plotted"), {
    expect_output(print(summary(old$bayes)), "BayesC.* and dominance.*2 of 8 iterations.*Priors")
    expect_output(print(old$gblup), "GBLUP.*38 of 38 matched.*REML has converged")
    related <- plain_grm(answers$counts)
    parents <- c(old$plan$matings$sire, old$plan$matings$dam)
    coancestry <- format(mean(related[parents, parents]) / 2, digits = 4)
    expect_output(print(old$plan), paste0("6 matings.*Coancestry: ", coancestry))
    expect_identical(nrow(ggplot2::layer_data(plot(old$plan))), 6L)
  })

  for (device in c("cpu", "cuda")) {
    test_that(paste("the fits of", set, "give their answers on", device), {
      local_device(device)
      expect_answers(old$bayes, old$genotypes, answers$bayes, device)
      expect_answers(old$gblup, old$genotypes, answers$gblup, device)
      expect_columns(window_variances(old$bayes, markers = 8, device = device), answers$windows)
      validation <- cross_validate(old$gblup, 3, seed = 1, device = device)
      expect_columns(validation$predictions, still_right(answers$validation))
    })

    test_that(paste("the chains and the checkpoint of", set, "go on, on", device), {
      local_device(device)
      longer <- unconverged(extend_fit(old$bayes, 12, device = device))
      expect_answers(longer, old$genotypes, answers$longer, device)

      records <- answers$records
      genotypes <- old$genotypes
      path <- local_checkpoint(folder)
      batches <- arguments_of("cpp_run_chains", resumed <- unconverged(
        update(old$bayes, iterations = 12, checkpoint = path, device = device)
      ))
      expect_identical(unique(vapply(batches, function(batch) batch[[4]]$done, 0)), 8)
      expect_answers(resumed, genotypes, answers$longer, device)
    })
  }
}

test_that("the current format of each kind has a fixture", {
  objects <- unlist(recursive = FALSE, lapply(folders, function(folder) {
    checkpoint <- readRDS(file.path(folder, "checkpoint", "checkpoint.rds"))
    c(read_fixtures(folder), list(checkpoint))
  }))
  for (class in names(stored_formats)) {
    formats <- vapply(Filter(function(x) inherits(x, class), objects), `[[`, 0L, "format")
    expect_identical(max(formats), stored_formats[[class]])
  }
})

# With nothing but its format, since a later layout could have anything else.
from_the_future <- function(x) {
  structure(list(format = format_of(class(x)) + 1L), class = class(x))
}

expect_all_refused <- function(..., envir = parent.frame()) {
  calls <- rlang::exprs(..., .named = TRUE)
  # Shorter backtraces save time.
  withr::local_options(rlang_trace_top_env = environment())
  kind_of <- function(call) class(rlang::catch_cnd(eval(call, envir), "error"))[[1]]
  testthat::expect_identical(
    lapply(calls, kind_of), rlang::rep_named(names(calls), list("cubreed_error_version"))
  )
}

test_that("genotypes in a later format are refused", {
  x <- from_the_future(old$genotypes)
  known <- old$genotypes
  records <- answers$records
  path <- withr::local_tempfile()
  expect_all_refused(
    print(x), summary(x), dim(x), dimnames(x), `dimnames<-`(x, dimnames(known)), x[1, 1],
    as.matrix(x), rbind(x, known), rbind(known, x), as_genotypes(x), dropped(x),
    filter_genotypes(x), write_plink(x, path), write_grm(x, path), grm(x), grm(known, columns = x),
    covariance(x), correlation(known, x), column_means(x), fit_bayes(y ~ 1, records, x),
    fit_gblup(y ~ 1, records, x), predict(old$bayes, x), predict(old$bayes, known, mates = x),
    predict_crosses(old$gblup, x), predict_crosses(old$gblup, known, x)
  )
})

test_that("a fit or a plan in a later format is refused", {
  x <- from_the_future(old$bayes)
  expect_all_refused(
    print(x), summary(x), plot(x), coef(x), fitted(x), residuals(x), nobs(x), update(x), tidy(x),
    glance(x), augment(x), posterior::as_draws(x), predict(x), breeding_values(x),
    marker_effects(x), variance_components(x), fixed_effects(x), random_effects(x), dropped(x),
    strip_fit(x), extend_fit(x), cross_validate(x), window_variances(x),
    selection_index(x, c(y = 1)), predict_crosses(x, old$genotypes)
  )
  x <- from_the_future(old$plan)
  expect_all_refused(print(x), plot(x))
  expect_cubreed_error(print(from_the_future(old$gblup)), "version", "newest known.*update cubreed")
})

test_that("a checkpoint in a later format is refused, and left as it is", {
  records <- answers$records
  genotypes <- old$genotypes
  path <- local_checkpoint(folder)
  for (file in file.path(path, c("task-2.rds", "checkpoint.rds"))) {
    saveRDS(from_the_future(readRDS(file)), file)
    before <- file_bytes(dir(path, full.names = TRUE))
    expect_all_refused(
      update(old$bayes, checkpoint = path), extend_fit(old$bayes, 12, checkpoint = path)
    )
    expect_identical(file_bytes(dir(path, full.names = TRUE)), before)
  }
  expect_all_refused(
    cross_validate(old$gblup, checkpoint = path), write_grm(genotypes, path, checkpoint = path)
  )
})

test_that("genotypes in format 1 that have lost an ID are refused", {
  genotypes <- read_fixtures(folders[[1]])$dosages
  genotypes$ids <- genotypes$ids[-1]
  expect_cubreed_error(as.matrix(genotypes), "genotypes", "damaged")
  genotypes <- as_genotypes(random_counts(8, 30))
  genotypes$format <- 1L
  genotypes$packed_names <- NULL
  expect_identical(as.matrix(genotypes), random_counts(8, 30))
  genotypes$ids <- genotypes$ids[-1]
  expect_cubreed_error(as.matrix(genotypes), "genotypes", "damaged")
})

stored <- function(name) readRDS(test_path("fixtures", "2", paste0(name, ".rds")))

for (device in c("cpu", "cuda")) {
  test_that(paste("a stored sampler of single-step gives its answers and goes on, on", device), {
    local_device(device)
    answers <- stored("answers")
    fits <- list(mixed = stored("mixed"))
    fits$longer_mixed <- unconverged(extend_fit(fits$mixed, 12, device = device))
    for (name in names(fits)) {
      fit <- fits[[name]]
      expect_columns(predict(fit, answers$records[1:6, ], device = device), answers[[name]]$rows)
      expect_columns(breeding_values(fit), answers[[name]]$values)
      expect_columns(marker_effects(fit), answers[[name]]$markers)
      expect_equal(covariances(fit), answers[[name]]$covariances, tolerance = 2e-5)
    }
  })

  test_that(paste("a stored fit of correlated traits gives its answers on", device), {
    fit <- stored("blup")
    answers <- stored("answers")
    rows <- predict(fit, answers$records[1:6, ], device = local_device(device))
    expect_equal(rows, answers$blup$rows, tolerance = 1e-7)
    expect_identical(covariances(fit), answers$blup$covariances)
    expect_equal(selection_index(fit, c(y = 1, fat = 2)), answers$blup$index)
  })
}
