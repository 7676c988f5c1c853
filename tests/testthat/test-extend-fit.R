herd <- mixed_herd(600, 70)
records <- herd$phenotypes[1:300, ]
fit_to <- function(iterations, ..., formula = cbind(fat, score) ~ age + (1 | pen), data = records,
                   genotypes = herd$genotypes, burn_in = 20) {
  short_fit(formula, data, genotypes, ..., iterations = iterations, burn_in = burn_in)
}
extend <- function(...) unconverged(extend_fit(..., progress = FALSE))

for (device in c("cpu", "cuda")) {
  test_that(paste("an extended fit is the longer fit on", device), {
    local_device(device)
    for (dominance in list(NULL, bayes_b())) {
      run <- function(iterations) {
        fit_to(
          iterations, prior = bayes_r(), dominance = dominance, thin = 2, chains = 9,
          device = device
        )
      }
      path <- withr::local_tempfile()
      saveRDS(run(45), path)
      # The store holds 111 draws of each chain, and is thinned twice on the way.
      expect_same_fit(extend(extend(readRDS(path), 251), 500), run(500))
    }
  })

  test_that(paste("a job that dies resumes from its checkpoint to the same fit on", device), {
    path <- withr::local_tempfile()
    run <- function(...) fit_to(150, dominance = TRUE, device = local_device(device), ...)
    write <- write_checkpoint
    saves <- 0
    die_at_times <- function(...) {
      write(...)
      if ((saves <<- saves + 1) %% 40 == 7) stop("Killed")
    }
    with_mocked <- function(code) {
      utils::assignInNamespace("write_checkpoint", die_at_times, "cubreed")
      withr::defer(utils::assignInNamespace("write_checkpoint", write, "cubreed"))
      code
    }
    expect_error(with_mocked(run(checkpoint = path, checkpoint_seconds = 0)), "Killed")
    expect_lt(read_checkpoint(path)$runs$fat$done, 20)
    expect_error(with_mocked(run(checkpoint = path, checkpoint_seconds = 0, seed = NULL)), "Killed")
    expect_gt(read_checkpoint(path)$runs$fat$done, 20)
    expect_same_fit(run(checkpoint = path, seed = NULL), run())
    finished <- run(checkpoint = path)
    expect_identical(sum(finished$timing), 0)
    expect_same_fit(finished, run())
  })
}

test_that("the traced values of a long run are thinned in the same way", {
  run <- function(iterations) fit_to(iterations, formula = y ~ 1, chains = 1)
  expect_same_fit(extend(run(1019), 2500), run(2500))
})

test_that("by default the chains double until they converge", {
  fit <- extend_fit(fit_to(45, formula = y ~ 1), progress = FALSE)
  expect_true(glance(fit)$converged)
  expect_identical(log2((fit$settings$iterations - 20) / 25) %% 1, 0)
  expect_same_fit(fit, fit_to(fit$settings$iterations, formula = y ~ 1))
})

test_that("a checkpoint can be taken further, by a new fit or an extension", {
  folder <- withr::local_tempdir()
  path <- file.path(folder, "chains.rds")
  short <- fit_to(30, checkpoint = path)
  expect_same_fit(fit_to(40, checkpoint = path, data = records[300:1, ])$traits, fit_to(40)$traits)
  expect_same_fit(extend(short, 50, checkpoint = path), fit_to(50))
  expect_identical(read_checkpoint(path)$runs$fat$done, 50)
  expect_identical(list.files(folder), "chains.rds")
})

test_that("a checkpoint of other data or another model is refused, and left alone", {
  path <- withr::local_tempfile()
  fit_to(30, checkpoint = path)
  before <- tools::md5sum(path)
  refused <- function(pattern, ..., iterations = 30) {
    expect_cubreed_error(fit_to(iterations, checkpoint = path, ...), "checkpoint", pattern)
  }
  counts <- as.matrix(herd$genotypes)
  refused("other genotypes", genotypes = as_genotypes(replace(counts, 1, (counts[[1]] + 1) %% 3)))
  refused(
    "other records", data = transform(records, fat = fat + 1e-6 * (fat == max(fat, na.rm = TRUE)))
  )
  refused("other records", data = transform(records, age = rev(age)))
  refused("other records", weights = rep(1:2, 150))
  refused("another formula", formula = cbind(fat, score) ~ age)
  refused("other priors", prior = bayes_b())
  refused("other priors", dominance = TRUE)
  refused("seed = 1", seed = 2)
  refused("chains = 2", chains = 3)
  refused("burn_in = 20", burn_in = 10)
  refused("longer chains", iterations = 25)
  expect_identical(tools::md5sum(path), before)
})

test_that("a damaged checkpoint is refused", {
  path <- withr::local_tempfile()
  fit_to(30, checkpoint = path)
  bytes <- readBin(path, "raw", file.size(path))
  stored <- readRDS(path)
  refused <- function(pattern = "damaged") {
    expect_cubreed_error(fit_to(30, checkpoint = path), "checkpoint", pattern)
  }
  middle <- length(bytes) %/% 2
  for (content in list(raw(), bytes[1:middle], replace(bytes, middle, !bytes[[middle]]))) {
    writeBin(content, path)
    refused()
  }
  saveRDS(records, path)
  refused("not a checkpoint")
  saveRDS(replace(stored, "format", 2L), path)
  refused("later version")
  expect_cubreed_error(fit_to(30, checkpoint = file.path(path, "x")), "file", "does not exist")
})

test_that("what cannot be extended is refused", {
  fit <- fit_to(30)
  expect_cubreed_error(extend(fit, 10), "argument", "iterations = 40")
  expect_cubreed_error(extend(strip_fit(fit), 50), "argument", "stripped")
  expect_cubreed_error(extend(fit_gblup(y ~ 1, records, herd$genotypes)), "argument", "no chains")
  fit$training$runs$fat$chains$effect <- 1
  expect_cubreed_error(extend(fit, 50), "numerical", "do not match")
})
