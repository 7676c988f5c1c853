on_first_use({
  herd <- small_herd()
})
fit_in <- function(folder, seed = 1, ...) {
  short_fit(y ~ age, herd$phenotypes, herd$genotypes, checkpoint = folder, seed = seed, ...)
}

# What `job(k)` returns or raises in each of `count` processes. They wait for each other on entering
# the package's function `gate`.
side_by_side <- function(count, gate, job) {
  skip_on_os("windows")
  arrivals <- withr::local_tempdir()
  original <- utils::getFromNamespace(gate, "cubreed")
  local_replacement(gate, function(...) {
    file.create(file.path(arrivals, Sys.getpid()))
    deadline <- Sys.time() + 30
    while (length(dir(arrivals)) < count && Sys.time() < deadline) Sys.sleep(0.001)
    original(...)
  })
  parallel::mclapply(seq_len(count), function(k) tryCatch(job(k), error = identity),
    mc.cores = count
  )
}

for (has_links in c(TRUE, FALSE)) {
  test_that(paste("one of the jobs that start together gets the folder; links:", has_links), {
    if (!has_links) local_replacement("make_link", function(from, to) FALSE)
    for (gate in c(if (has_links) c("open_checkpoint", "claim_checkpoint"), "publish_if_absent")) {
      folder <- withr::local_tempfile()
      results <- side_by_side(3, gate, function(k) fit_in(folder, seed = k))
      winner <- which(vapply(results, inherits, TRUE, "cubreed_fit"))
      expect_length(winner, 1)
      for (refusal in results[-winner]) {
        expect_cubreed_error(stop(refusal), "checkpoint", paste("was made with seed =", winner))
      }
      expect_identical(dir(folder), c("checkpoint.rds", "task-1.rds"))
      expect_length(arguments_of("run_batch", resumed <- fit_in(folder, seed = NULL)), 0)
      expect_same_fit(resumed$traits, results[[winner]]$traits)
    }
    expect_cubreed_error(stop(refusal), "checkpoint", "Another job claimed.*of its own")
  })
}

test_that("runs of one job work side by side, and leave it ready to go on", {
  folder <- withr::local_tempfile()
  run <- function(k) fit_in(folder, iterations = 40, burn_in = 5, checkpoint_seconds = 0)
  alone <- function(iterations) fit_in(NULL, iterations = iterations, burn_in = 5)
  for (fit in side_by_side(3, "publish_if_absent", run)) expect_same_fit(fit, alone(40))
  expect_same_fit(fit_in(folder, iterations = 50, burn_in = 5), alone(50))
})

test_that("a task can be read and saved in parts while another run saves it whole", {
  folder <- withr::local_tempfile()
  fit_in(folder)
  checkpoint <- list(folder = folder, id = checksum_file(file.path(folder, "checkpoint.rds")))
  steps <- list(
    function() save_task(checkpoint, 1, list(), NULL),
    function() save_task(checkpoint, 1, list(), NULL, chain_range = 1:2),
    function() stopifnot(length(read_task(checkpoint, 1, NULL)) %in% 1:2)
  )
  repeated <- function(k) for (time in 1:50) steps[[k]]()
  expect_identical(side_by_side(3, "task_stem", repeated), vector("list", 3))
})

test_that("a job that is killed as it claims a folder does not stand in the way", {
  skip_on_os("windows")
  for (moment in c("make_link", "read_claim")) {
    folder <- withr::local_tempfile()
    expect_warning(regexp = "did not deliver", parallel::mccollect(parallel::mcparallel({
      local_replacement(moment, function(...) tools::pskill(Sys.getpid(), tools::SIGKILL))
      fit_in(folder)
    })))
    expect_identical(file.exists(file.path(folder, "checkpoint.rds")), moment == "read_claim")
    expect_same_fit(fit_in(folder), fit_in(NULL))
  }
})

test_that("a job whose folder is emptied and claimed again stops, and spoils nothing", {
  folder <- withr::local_tempfile()
  local({
    original <- run_batch
    local_replacement("run_batch", function(models, runs, panel, settings, ...) {
      if (settings$seed == 1) {
        unlink(folder, recursive = TRUE)
        fit_in(folder, seed = 2)
      }
      original(models, runs, panel, settings, ...)
    })
    expect_cubreed_error(fit_in(folder), "checkpoint", "removed while this job was running")
  })
  expect_length(arguments_of("run_batch", fit_in(folder, seed = 2)), 0)
})

test_that("a run of write_grm() that another overtakes says so, and leaves that one's matrix", {
  withr::local_options(cubreed.tile = 32)
  folder <- withr::local_tempdir()
  write <- function(name, ...) write_grm(herd$genotypes, file.path(folder, name), ...)
  run <- function() write("herd", checkpoint = file.path(folder, "strips"), device = "cpu")
  original <- strips_writer
  paths <- NULL
  local_replacement("strips_writer", function(...) {
    local_replacement("strips_writer", original)
    paths <<- run()
    original(...)
  })
  expect_cubreed_error(run(), "checkpoint", "another run of the same.*finished first")
  expect_identical(file_bytes(paths), file_bytes(write("alone", device = "cpu")))
})
