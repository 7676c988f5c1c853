withr::local_options(cubreed.threads = 1)
on_first_use({
  programme <- sampled_herd(generations = 5, genotyped = 0.4)
  with_dams <- subset(programme$data, !is.na(dam))
  sets <- rep(c("genes", "rest"), 40)
  # Between them these draw every kind of parameter. The last has a model for each trait.
  cases <- list(
    c(estimated_case(cbind(y1, sick) ~ sex + (1 | herd)), list(marker_sets = sets)),
    list(cbind(y1, y2) ~ sex + (1 | genetic(id, dam)), with_dams, programme$genotypes,
      pedigree = programme$pedigree, correlated = TRUE, prior = bayes_r()
    ),
    list(cbind(y1, y2) ~ env, programme$data,
      pedigree = programme$pedigree, correlated = TRUE, residual_by = "env"
    ),
    estimated_case(list(
      y1 ~ env + (0 + env | genetic(id)) + (1 | dominance(id)),
      y2 ~ (age | herd) + (1 | genetic(id))
    ))[1:3]
  )
  fits <- lapply(cases, sampled_fit)
  folds <- validate(fits[[1]])
})
longer <- function(fit, ...) unconverged(extend_fit(fit, ..., progress = FALSE))
validate <- function(fit, ...) unconverged(cross_validate(fit, 2, ..., seed = 1, progress = FALSE))

test_that("a fit that is saved and extended is the fit of an unbroken run", {
  path <- withr::local_tempfile()
  for (k in seq_along(cases)) {
    saveRDS(sampled_fit(cases[[k]], iterations = 17), path, compress = FALSE)
    expect_same_fit(longer(readRDS(path), 30), fits[[k]])
  }
  # The stored draws are thinned on the way.
  many <- function(n) sampled_fit(cases[[1]], chains = 40, thin = 2, iterations = n)
  expect_same_fit(longer(many(21), 70), many(70))
})

test_that("a saved fit predicts as before", {
  path <- withr::local_tempfile()
  for (k in seq_along(cases)) {
    saveRDS(fits[[k]], path)
    expect_identical(predict(readRDS(path), cases[[k]][[2]]), predict(fits[[k]], cases[[k]][[2]]))
  }
})

test_that("the number of threads changes nothing", {
  for (k in seq_along(cases)) {
    fit <- sampled_fit(cases[[k]], threads = 2)
    fit$settings$threads <- fits[[k]]$settings$threads
    expect_same_fit(fit, fits[[k]])
  }
})

# Runs `code` until it has saved a task for the second time.
expect_stopped <- function(code) {
  saves <- 0
  original <- save_task
  local_replacement("save_task", function(...) {
    original(...)
    saves <<- saves + 1
    if (saves == 2) rlang::abort("Stopped.", class = "stopped")
  })
  testthat::expect_error(code, "Stopped")
}

test_that("a run that was stopped goes on from its checkpoint to the same fit", {
  for (k in seq_along(cases)) {
    folder <- withr::local_tempfile()
    expect_stopped(sampled_fit(cases[[k]], checkpoint = folder, checkpoint_seconds = 0))
    saved <- read_checkpoint_file(file.path(folder, "task-1.rds"), NULL)$run$done
    expect_true(saved > 0 && saved < 30)
    expect_same_fit(sampled_fit(cases[[k]], checkpoint = folder, seed = NULL), fits[[k]])
  }
  expect_same_fit(
    sampled_fit(cases[[k]], checkpoint = folder, iterations = 36), longer(fits[[k]], 36)
  )
})

test_that("so does a cross-validation", {
  folder <- withr::local_tempfile()
  expect_stopped(validate(fits[[1]], checkpoint = folder, checkpoint_seconds = 0))
  for (again in 1:2) expect_identical(validate(fits[[1]], checkpoint = folder), folds)
})

test_that("the checkpoint of another model is refused, and left as it is", {
  folder <- withr::local_tempfile()
  case <- list(cbind(y1, y2) ~ sex, programme$data, programme$genotypes,
    pedigree = programme$pedigree, correlated = TRUE
  )
  sampled_fit(case, checkpoint = folder)
  before <- file_bytes(list.files(folder, full.names = TRUE))
  refused <- function(pattern, ...) {
    other <- replace(case, ...names(), list(...))
    expect_cubreed_error(sampled_fit(other, checkpoint = folder), "checkpoint", pattern)
  }
  refused("another model", correlated = FALSE)
  refused("another model", residual_by = "env")
  refused("another model", marker_sets = sets)
  refused("another pedigree", polygenic = 0.3)
  refused("another pedigree", align = FALSE)
  refused("other variances", variances = list(residual = diag(2)))
  refused("other priors", prior = bayes_c(pleiotropy = 0.5))
  refused("other priors", residual = variance_prior(c(1, 2)))
  expect_identical(file_bytes(list.files(folder, full.names = TRUE)), before)
})

test_that("models, groups of chains and folds on workers give the results of one machine", {
  extended <- longer(fits[[2]], 40)
  local_cluster(2)
  for (k in c(1, 2, 4)) {
    sent <- arguments_of("start_future", fit <- sampled_fit(cases[[k]]))
    orders <- Filter(is.list, lapply(sent, `[[`, 2))
    names <- vapply(orders, function(order) order$tasks[[1]]$name, "")
    expect_identical(sub(".*, ", "", names), if (k == 4) c("y1", "y2") else paste("chain", 1:2))
    expect_same_fit(fit, fits[[k]])
  }
  expect_same_fit(longer(fits[[2]], 40), extended)
  expect_identical(validate(fits[[1]]), folds)
})
