on_first_use({
  herd <- mixed_herd(600, 70)
  records <- herd$phenotypes[1:300, ]
})
fit_to <- function(iterations, ..., formula = cbind(fat, score) ~ age + (1 | pen), data = records,
                   genotypes = herd$genotypes, burn_in = 20) {
  short_fit(formula, data, genotypes, ..., iterations = iterations, burn_in = burn_in)
}
extend <- function(...) unconverged(extend_fit(..., progress = FALSE))
saved_iterations <- function(path) read_checkpoint_file(file.path(path, "task-1.rds"))$run$done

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
    write <- save_task
    saves <- 0
    die_at_times <- function(...) {
      write(...)
      if ((saves <<- saves + 1) %% 80 == 13) stop("Killed")
    }
    with_mocked <- function(code) {
      local_replacement("save_task", die_at_times)
      code
    }
    expect_error(with_mocked(run(checkpoint = path, checkpoint_seconds = 0)), "Killed")
    expect_lt(saved_iterations(path), 20)
    expect_error(with_mocked(run(checkpoint = path, checkpoint_seconds = 0, seed = NULL)), "Killed")
    expect_gt(saved_iterations(path), 20)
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
  path <- withr::local_tempdir()
  short <- fit_to(30, checkpoint = path)
  expect_same_fit(fit_to(40, checkpoint = path, data = records[300:1, ])$traits, fit_to(40)$traits)
  expect_same_fit(extend(short, 50, checkpoint = path), fit_to(50))
  expect_identical(saved_iterations(path), 50)
  expect_identical(list.files(path), c("checkpoint.rds", "task-1.rds", "task-2.rds"))
})

test_that("a checkpoint of other data or another model is refused, and left alone", {
  path <- withr::local_tempfile()
  fit_to(30, checkpoint = path)
  contents <- function() tools::md5sum(list.files(path, full.names = TRUE))
  before <- contents()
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
  expect_cubreed_error(cross_validate(fit_to(30), checkpoint = path), "checkpoint", "for a fit")
  expect_cubreed_error(
    write_grm(herd$genotypes, withr::local_tempfile(), checkpoint = path), "checkpoint", "for a fit"
  )
  expect_identical(contents(), before)
})

test_that("a damaged checkpoint is refused", {
  folder <- withr::local_tempfile()
  fit <- fit_to(30, checkpoint = folder)
  refused <- function(pattern, checkpoint = folder) {
    expect_cubreed_error(fit_to(30, checkpoint = checkpoint), "checkpoint", pattern)
  }
  for (path in file.path(folder, c("checkpoint.rds", "task-2.rds"))) {
    bytes <- readBin(path, "raw", file.size(path))
    middle <- length(bytes) %/% 2
    for (content in list(raw(), bytes[1:middle], replace(bytes, middle, !bytes[[middle]]))) {
      writeBin(content, path)
      refused(paste0(basename(path), ". is damaged"))
    }
    saveRDS(records, path)
    refused("not a checkpoint")
    writeBin(bytes, path)
  }
  refused("is a file", path)
  file.copy(file.path(folder, "task-1.rds"), path, overwrite = TRUE)
  refused("another task")
  unlink(path)
  expect_same_fit(fit_to(30, checkpoint = folder), fit)
  expect_cubreed_error(fit_to(30, checkpoint = file.path(path, "x")), "file", "does not exist")
})

test_that("what cannot be extended is refused", {
  fit <- fit_to(30)
  expect_cubreed_error(extend(fit, 10), "argument", "iterations = 40")
  expect_cubreed_error(extend(strip_fit(fit), 50), "argument", "stripped")
  expect_cubreed_error(extend(fit_gblup(y ~ 1, records, herd$genotypes)), "argument", "no chains")
  fit$training$runs$fat$chains$effect <- 1
  expect_cubreed_error(extend(fit, 50), "damaged", "do not match")
})

test_that("the memory check counts all the traces of chains that go past their default limit", {
  herd <- simulate_population(n = 40, markers = 30, qtl = 3, seed = 1)
  records <- match_records(
    parse_formula(y ~ 1), herd$phenotypes, "id", rlang::quo(NULL), herd$genotypes$ids
  )
  panel <- sampler_panel(new_population(herd$genotypes), records, FALSE, FALSE, threads = 1)
  given <- list(markers = bayes_c(), residual = variance_prior())
  model <- bayes_model(records$y, gather_priors(given, "y", character())$y, panel, threads = 1)
  long <- chain_settings(400000, 1000, 1, 4)
  extended <- replace(long, "longest", 1000 + longest_sampling)
  expect_identical(task_bytes(model, panel, extended), task_bytes(model, panel, long))
})
