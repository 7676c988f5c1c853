on_first_use({
  counts <- random_counts(60, 9)
  rownames(counts) <- sprintf("i%02d", 1:60)
  records <- replay_records(counts, 1)
  records <- records[match(rownames(counts), records$id), ]
  genotypes <- as_genotypes(counts)
  one_heavy <- transform(records, w = c(1e6, rep(1, 59)))
})

as_clones <- function(counts, rows) {
  counts[rows, ] <- rep(counts[rows[[1]], ], each = length(rows))
  counts
}

# Each has its `counts` and its `records`, in the same order.
extremes <- alist(
  "one marker" = list(counts = counts[, 1, drop = FALSE], records = records),
  "two individuals" = list(counts = counts[1:2, ], records = records[1:2, ]),
  "one huge outlier" = list(counts = counts, records = transform(records, y = replace(y, 5, 1e9))),
  "weights that span 1e6" = list(
    counts = counts, records = transform(records, w = 10^seq(-3, 3, length.out = 60))
  ),
  "a family of clones" = list(counts = as_clones(counts, 1:40), records = records)
)

on_first_use({
  priors <- list(
    bayes_a(4), bayes_b(NULL, 4), bayes_c(NULL, 4), bayes_r(genetic_variance = 4), bayes_ridge(4)
  )
})

# Outlying records are to be expected here, and variances at zero or that cannot be told apart.
quiet_gblup <- function(data, genotypes, device) {
  expected <- c("cubreed_warning_records", "cubreed_warning_variance")
  suppressMessages(suppressWarnings(classes = expected, {
    fit_gblup(y ~ 1, data, genotypes, weights = data$w, device = device)
  }))
}

# For an intercept alone, the restricted log-likelihood and the GEBVs at the two `variances`.
plain_gblup <- function(related, records, variances) {
  genetic <- unname(variances[[1]] * related)
  inverse <- solve(genetic + diag(variances[[2]] / records$w))
  projection <- inverse - tcrossprod(rowSums(inverse)) / sum(inverse)
  weighted <- c(projection %*% (records$y - mean(records$y)))
  list(
    height = c(determinant(inverse)$modulus - log(sum(inverse)) - sum(records$y * weighted)) / 2,
    gebv = c(genetic %*% weighted), pev = diag(genetic - genetic %*% projection %*% genetic)
  )
}

expect_plain_gblup <- function(fit, counts, records) {
  components <- variance_components(fit)
  variances <- components$estimate[match(c("grm_scale", "residual"), components$term)]
  at <- function(variances) plain_gblup(plain_grm(counts), records, variances)
  plain <- at(variances)
  testthat::expect_equal(c(breeding_values(fit)[3:4]), plain[-1], tolerance = 1e-6)
  # No other variances are likelier, near or far. REML stops at a gain of 1e-9.
  factors <- c(0.01, 0.99, 1, 1.01, 100)
  others <- as.matrix(expand.grid(factors, factors))
  heights <- apply(others, 1, function(by) at(by * pmax(variances, sum(variances) / 1e4))$height)
  testthat::expect_lt(max(heights) - plain$height, 1e-6)
}

# With a limit on coancestry that binds, if any can.
expect_best_pairs <- function(counts, merit, device) {
  related <- plain_grm(counts)
  pairs <- utils::combn(nrow(counts), 2)
  coancestry <- apply(pairs, 2, function(pair) mean(related[pair, pair]) / 2)
  limit <- stats::quantile(coancestry, 0.3, names = FALSE) + 1e-9
  best <- max(colMeans(matrix(merit[pairs], 2))[coancestry <= limit])
  for (planner in list(select_parents, plan_matings)) {
    size <- if (identical(planner, select_parents)) 2 else 1
    plan <- planner(data.frame(id = rownames(counts), gebv = merit), related, size,
      max_coancestry = limit, seed = 1, device = device
    )
    parents <- plan$contributions$id
    testthat::expect_equal(plan$coancestry, mean(related[parents, parents]) / 2)
    testthat::expect_lte(plan$coancestry, limit)
    testthat::expect_equal(plan$merit / best, 1)
    testthat::expect_gte(plan$bound, plan$merit)
  }
}

for (name in names(extremes)) {
  on_first_use({
    extreme <- eval(extremes[[name]])
    x <- extreme$counts
    data <- extreme$records
    packed <- as_genotypes(x)
    cases <- lapply(priors, function(prior) {
      replay_case(x, prior, fixed = "1", random = character(), iterations = 3, data = data)
    })
  })

  for (device in c("cpu", "cuda")) {
    test_that(paste("every prior follows the plain sampler on", device, "with", name), {
      for (case in cases) expect_replay(case, local_device(device))
    })

    test_that(paste("predictions and windows follow the draws on", device, "with", name), {
      arguments <- c(cases[[5]]$arguments, device = local_device(device))
      fit <- suppressWarnings(do.call(short_fit, arguments), "cubreed_warning_records")
      values <- centre_counts(x) %*% stored_effects(fit)
      predicted <- predict(fit, packed, device = device)
      expect_moments(predicted$gebv, sqrt(predicted$pev), values)
      windows <- window_variances(fit, markers = 1, device = device)
      expect_close(windows$variance, colMeans(centre_counts(x)^2) * rowMeans(stored_effects(fit)^2))
    })

    test_that(paste("GBLUP is at the REML optimum on", device, "with", name), {
      fit <- quiet_gblup(data, packed, local_device(device))
      expect_plain_gblup(fit, x, data)
      expect_equal(c(predict(fit, packed, device = device)), c(breeding_values(fit)))
    })

    test_that(paste("matrices and plans are the plain ones on", device, "with", name), {
      expect_cells(grm(packed, device = local_device(device)), plain_grm(x))
      expect_cells(covariance(packed, device = device), stats::cov(x))
      table <- as.matrix(data[c("y", "w", "age")])
      expect_close(covariance(table, device = device) / stats::cov(table), rep(1, 9))
      expect_cells(correlation(table, device = device), stats::cor(table))
      expect_best_pairs(x, data$y, device)
    })

    test_that(paste("a fold is predicted as by a fit without it on", device, "with", name), {
      local_device(device)
      run <- function(rows) quiet_gblup(data[rows, ], packed, device)
      odd <- seq_len(nrow(x)) %% 2 == 1
      held_out <- function() cross_validate(run(TRUE), odd, device = device)$predictions
      if (nrow(x) == 2) {
        expect_cubreed_error(held_out(), "folds", "nothing to train on")
      } else {
        expect_equal(held_out()$gebv[odd], breeding_values(run(!odd))$gebv[odd])
      }
    })
  }

  test_that(paste("files keep their content with", name), {
    path <- withr::local_tempfile(tmpdir = withr::local_tempdir())
    write_plink(packed, path)
    expect_identical(as.matrix(read_genotypes(paste0(path, ".bed"))), x)
    write_grm(packed, path, device = "cpu")
    expect_cells(read_grm(path), plain_grm(x), 1e-6) # The files are in single precision.
    write_report(data[c("id", "y", "w")], path)
    expect_equal(c(read_phenotypes(path)), c(data[c("id", "y", "w")]), tolerance = 1e-14)
  })
}

# All that comes of a trait, in the units that it had before it was multiplied by `scale`.
unscaled_results <- function(scale, device) {
  data <- replace(records, "y", records$y * scale)
  fit <- function(f, ...) f(y ~ sex + (1 | barn), data, genotypes, ..., device = device)
  given <- list(prior = bayes_c(0.5, 4 * scale^2), residual = variance_prior(3 * scale^2))
  fits <- c(
    lapply(list(bayes_b(), bayes_r()), function(prior) fit(short_fit, prior = prior)),
    list(do.call(fit, c(short_fit, given)), fit(short_fit), suppressMessages(fit(fit_gblup)))
  )
  tables <- lapply(fits, function(fit) {
    predicted <- predict(fit, genotypes, device = device)
    variances <- variance_components(fit)[1:3, ]
    list(
      predicted$gebv / scale, predicted$pev / scale^2, predicted$reliability,
      marker_effects(fit)$sd / scale, coef(fit) / scale, variances$upper / scale^2
    )
  })
  validations <- lapply(fits[4:5], function(fit) {
    unconverged(cross_validate(fit, 2, seed = 1, device = device))$summary
  })
  windows <- window_variances(fits[[4]], markers = 4, device = device)
  list(tables, validations, windows$share, windows$variance / scale^2)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("results scale with a trait, by 1e-8 or 1e8, on", device), {
    expected <- unscaled_results(1, local_device(device))
    for (scale in c(1e-8, 1e8)) {
      # Single precision, as in expect_close().
      expect_equal(unscaled_results(scale, device), expected, tolerance = 2e-5)
      table <- cbind(records$y * scale, records$age)
      expect_close(covariance(table, device = device) / stats::cov(table), rep(1, 4))
      expect_best_pairs(counts, records$y * scale, device)
    }
  })

  test_that(paste("one weight of 1e6 suits GBLUP, and chains warn that it pins them, on", device), {
    expect_plain_gblup(quiet_gblup(one_heavy, genotypes, local_device(device)), counts, one_heavy)
    expect_warning(class = "cubreed_warning_convergence", fit_bayes(y ~ 1, one_heavy, genotypes,
      prior = priors[[5]], residual = variance_prior(9), weights = w, iterations = 1000, chains = 1,
      seed = 1, device = device
    ))
  })

  test_that(paste("more fixed levels than records fit, if records are left over, on", device), {
    data <- cbind(records, lapply(c(a = 2, b = 2, c = 4), function(size) factor(1:60 %/% size)))
    least_squares <- stats::coef(stats::lm(y ~ a + b + c, data))
    expect_gt(length(least_squares), nrow(data))
    for (f in list(short_fit, fit_gblup)) {
      fit <- function(formula) f(formula, data, genotypes, device = local_device(device))
      aliased <- fit(y ~ a + b + c)
      expect_identical(is.na(coef(aliased)), is.na(least_squares))
      expect_equal(breeding_values(aliased), breeding_values(fit(y ~ a)), tolerance = 2e-5)
      expect_cubreed_error(fit(y ~ id + pen), "records", "60 degrees of freedom, for 60 records")
    }
  })
}

test_that("default priors are refused with weights too uneven for them", {
  for (data in list(eval(extremes[["weights that span 1e6"]])$records, one_heavy)) {
    fit <- function(...) short_fit(y ~ 1, data, genotypes, weights = w, ...)
    expect_cubreed_error(fit(), "records", "too uneven for the default priors")
    expect_cubreed_error(fit(prior = bayes_c(NULL, 4)), "records", "Give every prior its mean")
  }
  # A weight near zero all but removes a record.
  faint <- short_fit(y ~ 1, records, genotypes, weights = c(1e-6, rep(1, 59)))
  without <- stats::var(records$y[-1]) / 2
  expect_equal(faint$traits$y$priors$residual$variance, without * 58 / 59, tolerance = 1e-6)
})

test_that("two individuals cannot tell GBLUP's variances apart, and it says so", {
  expect_warning(
    fit_gblup(y ~ 1, records[1:2, ], genotypes), loosely("separate these variances"),
    class = "cubreed_warning_variance"
  )
})

test_that("nothing is estimated from clones alone", {
  clones <- as_genotypes(as_clones(counts, 1:60))
  expect_cubreed_error(short_fit(y ~ 1, records, clones), "genotypes", "No marker varies")
  expect_cubreed_error(fit_gblup(y ~ 1, records, clones), "genotypes", "No marker varies")
  expect_cubreed_error(grm(clones), "genotypes", "No marker varies")
  related <- grm(clones, frequencies = 0.5)
  expect_cubreed_error(fit_gblup(y ~ 1, records, relationship = related), "relationship", "clones")
  candidates <- data.frame(id = records$id, gebv = records$y)
  plan <- select_parents(candidates, related, 3, delta_f = 0, seed = 1)
  expect_equal(plan$merit, mean(sort(records$y, TRUE)[1:3]))
  expect_cubreed_error(
    select_parents(candidates, related, 3, max_coancestry = related[[1]] / 4), "infeasible", "limit"
  )
})

test_that("a full disk gives an error, and leaves the older files as they were", {
  skip_on_os("windows")
  withr::local_dir(withr::local_tempdir())
  older <- c("a.bed", "a.csv", "a.grm.bin")
  for (path in older) writeLines("older", path)
  write_report(records, "records.csv")
  write_report(data.frame(id = rownames(counts), counts), "counts.csv")
  job <- quote({
    library(cubreed)
    options(cubreed.threads = 1, warn = 1)
    herd <- simulate_population(200, 100, qtl = 5, seed = 1)
    genotypes <- herd$genotypes
    for (call in expression(
      write_report(herd$phenotypes, "a.csv"), write_plink(genotypes, "a"),
      write_plink(genotypes[, 1], "a"), write_grm(genotypes, "a", device = "cpu"),
      write_grm(grm(genotypes, device = "cpu"), "a"),
      read_genotypes("counts.csv", encoding = "latin1"),
      fit_bayes(y ~ 1, herd$phenotypes, genotypes, checkpoint = "saved", device = "cpu")
    )) {
      tryCatch(eval(call), cubreed_error_file = function(error) writeLines(conditionMessage(error)))
    }
    open <- nrow(showConnections(all = TRUE)) - 3
    writeLines(paste(nrow(read_phenotypes("records.csv")), "records,", open, "open"))
  })
  writeLines(deparse(job), "job.R")
  before <- dir(recursive = TRUE)
  # With the signal ignored, a write past the limit is cut short and then fails, as on a full disk.
  rscript <- shQuote(file.path(R.home("bin"), "Rscript"))
  withr::local_envvar(R_LIBS = paste(.libPaths(), collapse = ":"), R_TESTS = "")
  output <- system(paste("trap '' XFSZ; ulimit -f 2;", rscript, "job.R 2>&1"), intern = TRUE)
  expect_length(gregexpr(loosely("could not be written"), paste(output, collapse = " "))[[1]], 7)
  expect_identical(utils::tail(output, 1), "60 records, 0 open")
  expect_identical(dir(recursive = TRUE), before)
  expect_identical(unname(vapply(older, readLines, "")), rep("older", 3))
})

foreign <- paste0(c("Bl\u00fcmli", "Bj\u00f8rn", "\u00c0\u00e0"), 1:60)
encodings <- list(
  "UTF-8" = identity, "Latin-1" = function(x) iconv(x, "UTF-8", "latin1"),
  unmarked = function(x) `Encoding<-`(x, "unknown")
)
validate <- function(fit, labels) {
  unconverged(cross_validate(fit, rep(labels[1:2], 30), seed = 1, device = "cpu"))$predictions
}
on_first_use({
  by_bayes <- validate(short_fit(y ~ 1, records, genotypes), foreign)
  by_gblup <- transform(breeding_values(fit_gblup(y ~ 1, records, genotypes)), id = foreign)
})

for (locale in unique(c("C", if (l10n_info()[["UTF-8"]]) Sys.getlocale("LC_CTYPE")))) {
  for (encoding in names(encodings)) {
    test_that(paste(encoding, "IDs outside ASCII are matched and kept in the locale", locale), {
      withr::local_locale(LC_CTYPE = locale)
      given <- encodings[[encoding]](foreign)
      named <- as_genotypes(`rownames<-`(counts, given))
      expect_identical(rownames(named[given[3:1], ]), foreign[3:1])
      data <- transform(records, id = given)
      related <- `dimnames<-`(plain_grm(counts), list(given, given))
      by_matrix <- breeding_values(fit_gblup(y ~ 1, data, relationship = related))
      expect_equal(by_matrix, transform(by_gblup, call_rate = NA_real_))

      fit <- short_fit(y ~ 1, transform(records, id = foreign), named)
      expect_identical(predict(fit, named, device = "cpu")$id, foreign)
      expect_identical(validate(fit, given), transform(by_bayes, id = foreign))
      plan <- select_parents(transform(data, gebv = y), related, 1, include = given[[2]], seed = 1)
      expect_identical(plan$contributions$id, foreign[[2]])

      path <- withr::local_tempfile(tmpdir = withr::local_tempdir())
      write_plink(named, path)
      expect_identical(rownames(read_genotypes(paste0(path, ".bed"))), foreign)
      write_grm(related, path)
      expect_identical(rownames(read_grm(path)), foreign)
      write_report(data, path)
      expect_identical(read_phenotypes(path)$id, foreign)
    })
  }

  test_that(paste("files in other encodings are read, and stray bytes refused, in", locale), {
    withr::local_locale(LC_CTYPE = locale)
    path <- withr::local_tempfile(fileext = ".csv")
    lines <- c("id,m1,m2", paste(foreign, counts[, 1], counts[, 2], sep = ","))
    for (encoding in c("latin1", "UTF-16LE")) {
      lines_writer(lines, encoding)(path)
      read <- suppressMessages(read_genotypes(path, encoding = encoding))
      expect_identical(as.matrix(read), `rownames<-`(counts[, 1:2], foreign))
      expect_identical(read_phenotypes(path, encoding = encoding)$id, foreign)
    }
    stray <- encodings$unmarked(encodings$`Latin-1`(foreign))
    expect_cubreed_error(as_genotypes(`rownames<-`(counts, stray)), "ids", "unknown encoding")
  })
}
