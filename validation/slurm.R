# Sends work through a real Slurm queue, with the package's template. Run it with
# tools/check-slurm, which sets up the queue that it expects. As the failed jobs are cleared away,
# future.batchtools prints their errors again.

library(cubreed)
library(testthat)
local_edition(3)
vignette <- readLines("vignettes/clusters.Rmd")
# Its name has what a careless template would trip on.
folder <- file.path(tempdir(), "Anne's 5%j trial #2")
dir.create(folder)
setwd(folder)
options(cli.width = 1000, cli.condition_width = Inf)

herd <- simulate_population(200, 100, qtl = 20, seed = 1)
records <- transform(herd$phenotypes, fat = rev(y))
fit <- function(formula = y ~ sex, chains = 1, ...) {
  suppressWarnings(classes = "cubreed_warning_convergence", fit_bayes(
    formula, records, herd$genotypes,
    iterations = 200, chains = chains, seed = 1, device = "cpu", threads = 1, ...
  ))
}
expect_as_alone <- function(job) {
  expect_identical(job(), withr::with_options(list(cubreed.workers = 0), job()))
}
use_queue <- function(...) {
  future::plan(future.batchtools::batchtools_slurm,
    template = system.file("templates", "slurm.tmpl", package = "cubreed"),
    resources = list(...), workers = 1
  )
}
last_job <- function() {
  jobs <- system2("scontrol", c("--oneliner", "show", "job"), stdout = TRUE)
  jobs[[which.max(as.integer(sub("^JobId=([0-9]+) .*", "\\1", jobs)))]]
}
expect_job <- function(...) for (field in c(...)) expect_match(last_job(), field, fixed = TRUE)
expect_failed_launch <- function(reason) {
  expect_error(fit(), paste0("could not be launched.*", reason), class = "cubreed_error_worker")
}

test_that("the vignette's recipe gives the results of one machine", {
  lines <- vignette[-seq_len(match("### Slurm", vignette))]
  fences <- grep("^```", lines)
  eval(parse(text = lines[(fences[[1]] + 1):(fences[[2]] - 1)]))
  expect_as_alone(function() breeding_values(fit(cbind(y, fat) ~ sex, chains = 2)))
  expect_job("Partition=gpu", "TimeLimit=04:00:00", "CPUs/Task=4", "MinMemoryNode=32G", "gpu:1")
  gblup <- fit_gblup(y ~ sex, records, herd$genotypes, device = "cpu", threads = 1)
  expect_as_alone(function() cross_validate(gblup, 3, seed = 1, device = "cpu", threads = 1))
  expect_as_alone(function() read_grm(write_grm(herd$genotypes, "herd", device = "cpu")[[1]]))
})

test_that("options, flags and modules reach the job", {
  use_queue(
    cpus_per_task = 3, mem_per_cpu = "1G", gres = NA, exclusive = TRUE, hold = FALSE,
    comment = 'a "dry" run #1', asis = "--time=7", modules = c("R", "CUDA"),
    setup = "trap 'echo $MODULE_R $MODULE_CUDA > modules.txt' EXIT"
  )
  fit()
  expect_job(
    "CPUs/Task=3", "MinMemoryCPU=1G", "OverSubscribe=NO", 'Comment=a "dry" run #1',
    "TimeLimit=00:07:00"
  )
  expect_no_match(last_job(), "gpu:1")
  while (length(system2("squeue", "--noheader", stdout = TRUE)) > 0) Sys.sleep(0.2)
  expect_identical(readLines("modules.txt"), "loaded loaded")
})

test_that("a job that sbatch refuses is reported with its reason", {
  use_queue(partition = "none")
  expect_failed_launch("invalid partition specified: none")
  use_queue(mem = "900G")
  expect_failed_launch("Memory specification can not be satisfied")
  use_queue(colour = "red")
  expect_failed_launch("unrecognized option .--colour=red")
  use_queue(`cpus-per-task` = 2)
  expect_failed_launch("cpus_per_task = 4")
})

test_that("a job that never starts cubreed is reported with its log", {
  use_queue(modules = "absent")
  expect_failed_launch("Unable to locate a modulefile for 'absent'")
  use_queue(setup = "PATH=/nowhere")
  expect_failed_launch("Rscript: command not found")
  use_queue(hold = TRUE)
  system("(until squeue --noheader --states=PD | grep -q .; do sleep 1; done; scancel --state=PD)",
    wait = FALSE
  )
  expect_failed_launch("wrote no log")
})

test_that("a job that is cancelled as it runs is a dead worker, and the same call goes on", {
  use_queue(setup = paste(
    "[ -e cancelled ] || (until [ -e saved/task-1.rds ]; do sleep 0.05; done;",
    "touch cancelled; scancel $SLURM_JOB_ID) &"
  ))
  slow <- function(...) fit(checkpoint_seconds = 0, ...)
  expect_error(slow(checkpoint = "saved"), "stopped before.*same call again.*CANCELLED")
  resumed <- slow(checkpoint = "saved")
  future::plan("sequential")
  expect_identical(breeding_values(resumed), breeding_values(fit()))
})
