# With mock commands. tools/check-slurm uses a real queue.
skip_if_not_installed("future.batchtools")
skip_on_os("windows")
template <- system.file("templates", "slurm.tmpl", package = "cubreed")
on_first_use({
  herd <- small_herd()
})
# Recent versions of future.batchtools warn of each job that fails.
fit_herd <- function() {
  suppressWarnings(fit_gblup(y ~ 1, herd$phenotypes, herd$genotypes, device = "cpu"))
}

job_script <- function(..., log = "job.log") {
  job <- list(job.name = "herd", log.file = log, uri = "Anne's job.rds", resources = list(...))
  text <- batchtools::cfReadBrewTemplate(template, "##")
  withr::local_options(batchtools.verbose = FALSE)
  registry <- batchtools::makeRegistry(NA, make.default = FALSE, conf.file = NA, seed = 1)
  readLines(batchtools::cfBrewTemplate(registry, text, list2env(c(job, job.hash = "hash"))))
}

sbatch_options <- function(...) {
  sub("^#SBATCH ", "", grep("^#SBATCH", job_script(...), value = TRUE))
}

# Puts shell scripts of these names first on the path.
local_commands <- function(..., envir = parent.frame()) {
  folder <- withr::local_tempdir(.local_envir = envir)
  scripts <- list(...)
  for (name in names(scripts)) writeLines(c("#!/bin/sh", scripts[[name]]), file.path(folder, name))
  Sys.chmod(dir(folder, full.names = TRUE), "755")
  withr::local_path(folder, .local_envir = envir)
}

# A queue that runs each job as it is submitted.
local_queue <- function(..., sbatch = NULL, squeue = "exit 0", envir = parent.frame()) {
  local_commands(squeue = squeue, sacct = "exit 0", envir = envir, sbatch = c(
    sbatch, 'bash "$1" > "$(sed -n "s/^#SBATCH --output=//p" "$1" | tr -d \\")" 2>&1',
    "echo Submitted batch job 1"
  ))
  withr::local_envvar(R_LIBS = paste(.libPaths(), collapse = ":"), .local_envir = envir)
  withr::local_options(.local_envir = envir, list(
    future.cache.path = tempdir(), future.wait.interval = 0.01, future.finalize = FALSE
  ))
  local_plan(future.batchtools::batchtools_slurm,
    template = template, resources = list(...), envir = envir
  )
}

test_that("resources become sbatch's options and flags", {
  fixed <- c("--job-name=herd", "--output=job.log", "--nodes=1", "--ntasks=1")
  expect_identical(job_script()[[1]], "#!/bin/bash")
  expect_identical(
    sbatch_options(), c(fixed, "--cpus-per-task=8", "--gres=gpu:1", "--mem=32G", "--time=12:00:00")
  )
  own <- sbatch_options(
    cpus_per_task = 4, gres = NA, mem = 1e5, exclusive = TRUE, requeue = FALSE,
    mail.type = c("END", "FAIL"), comment = 'a "dry" run', asis = "-t 30", modules = "R",
    setup = "true", measure.memory = TRUE
  )
  expect_identical(own, c(
    fixed, "--cpus-per-task=4", "--mem=100000", "--exclusive", "--mail-type=END,FAIL",
    '--comment="a \\"dry\\" run"', "-t 30"
  ))
  expect_identical(sbatch_options(log = "/top 5%/log")[[2]], '--output="/top 5%%/log"')
})

test_that("a default gives way to an option that sbatch would not take beside it", {
  expect_identical(
    sbatch_options(mem_per_cpu = "1G", gpus = 2, asis = "--cpus-per-gpu=2")[-(1:4)],
    c("--time=12:00:00", "--mem-per-cpu=1G", "--gpus=2", "--cpus-per-gpu=2")
  )
})

test_that("a job finds the module command, and runs its setup, its modules and then R", {
  home <- withr::local_tempdir()
  dir.create(file.path(home, "init"))
  writeLines('module() { echo "module $*"; }', file.path(home, "init", "bash"))
  local_commands(Rscript = 'echo "R $3"')
  script <- withr::local_tempfile(lines = job_script(
    modules = c("R/4.2 gcc", "CUDA"), setup = "module purge"
  ))
  expect_identical(
    system2("env", c("-i", shQuote(paste0(c("PATH=", "MODULESHOME="), c(Sys.getenv("PATH"), home))),
      "bash", shQuote(script)
    ), stdout = TRUE),
    c("module purge", paste("module load", c("R/4.2", "gcc", "CUDA")), "R ", "R Anne's job.rds")
  )
})

test_that("a job that is not accepted is a failed launch, with the reason", {
  local_queue(sbatch = "echo 'sbatch: error: invalid partition specified: {gpu}' >&2; exit 1")
  error <- expect_cubreed_error(fit_herd(), "worker", "could not be launched.*invalid partition")
  expect_no_match(conditionMessage(error), "stopped|memory")
  local_queue(`cpus-per-task` = 2)
  expect_cubreed_error(fit_herd(), "worker", "could not be launched.*cpus_per_task")
})

test_that("a job that cannot start R is a failed launch, and one that is killed later is not", {
  local_queue(setup = "PATH=/nowhere")
  expect_cubreed_error(fit_herd(), "worker", "could not be launched.*Rscript")
  local_queue(setup = 'Rscript() { [ $# = 2 ] || { echo "oom-kill event"; exit 137; }; }')
  expect_cubreed_error(fit_herd(), "worker", "stopped before.*out of memory.*oom-kill")
})

test_that("a scheduler that is slow to answer is not taken for a dead worker", {
  busy <- shQuote(withr::local_tempfile())
  local_queue(
    sbatch = paste("touch", busy),
    squeue = sprintf("if [ -e %s ]; then rm %s; echo Socket timed out; exit 1; fi", busy, busy)
  )
  rlang::local_bindings(told_of_scheduler = NULL, .env = process)
  expect_message(fit <- fit_herd(), "Socket timed out", class = "cubreed_message_worker")
  expect_same_fit(fit, on_one_machine(fit_herd()))
})
