on_first_use({
  flock <- simulate_population(600, 300,
    generations = 4, genotyped = 0.4, traits = 2, seed = 1, threads = 1
  )
})
known <- list("genetic(id)" = c(0.5, 0.4), residual = c(0.5, 0.6))

fit_in <- function(folder, ..., formula = cbind(y1, y2) ~ sex, data = flock$phenotypes,
                   genotypes = flock$genotypes, pedigree = flock$pedigree, variances = known,
                   solver = "iterative", reliability = FALSE, device = "cpu") {
  suppressMessages(fit_blup(formula, data, genotypes, pedigree, ...,
    variances = variances, solver = solver, reliability = reliability, checkpoint = folder,
    device = device, threads = 2, progress = FALSE
  ))
}

expect_same_values <- function(fit, other, tolerance = 1e-5) {
  expect_near(breeding_values(fit)$gebv, breeding_values(other)$gebv, "values", tolerance)
}

iterations_of <- function(fit) vapply(fit$models, function(x) x$convergence$iterations, 0)

# Sends this process a `signal` on the `time`-th return from one of the package's functions.
local_signal <- function(name, time, signal, envir = parent.frame()) {
  original <- utils::getFromNamespace(name, "cubreed")
  local_replacement(name, envir = envir, function(...) {
    on.exit(if ((time <<- time - 1) == 0) tools::pskill(Sys.getpid(), signal))
    original(...)
  })
}

interrupted <- function(name, time, code) {
  local_signal(name, time, tools::SIGINT)
  tryCatch(code, interrupt = function(interrupt) "stopped")
}

killed <- function(name, time, code) {
  child <- parallel::mcparallel({
    local_signal(name, time, tools::SIGKILL, environment())
    code
  })
  is.null(suppressWarnings(parallel::mccollect(child))[[1]])
}

saved_in <- function(folder, task) {
  read_checkpoint_file(file.path(folder, sprintf("task-%d.rds", task)), NULL)
}

test_that("finished models are not fitted again, whichever solver they had", {
  for (solver in c("exact", "iterative")) {
    folder <- withr::local_tempfile()
    fit <- fit_in(folder, solver = solver)
    expect_identical(fit$tables, fit_in(NULL, solver = solver)$tables)
    expect_length(arguments_of("fit_model", again <- fit_in(folder, solver = solver)), 0)
    expect_identical(again[c("tables", "traits", "models")], fit[c("tables", "traits", "models")])
    unlink(file.path(folder, "task-1.rds"))
    expect_length(arguments_of("fit_model", again <- fit_in(folder, solver = solver)), 1)
    expect_identical(again$tables, fit$tables)
  }
})

test_that("a fit that was killed in its second solve goes on from there", {
  skip_on_os("windows")
  folder <- withr::local_tempfile()
  whole <- fit_in(NULL)
  # The first model is saved before each iteration, after the last, and when it is finished.
  saves <- iterations_of(whole)[[1]] + 2 + 16
  expect_true(killed("save_task", saves, fit_in(folder, checkpoint_seconds = 0)))
  expect_identical(saved_in(folder, 2)$solve$history, whole$models[[2]]$convergence$history[1:15])
  expect_length(arguments_of("fit_model", resumed <- fit_in(folder)), 1)
  expect_same_values(resumed, whole)
  history <- resumed$models[[2]]$convergence$history
  expect_length(history, iterations_of(resumed)[[2]])
  expect_equal(history[1:16], whole$models[[2]]$convergence$history[1:16], tolerance = 0.01)
})

for (device in c("cpu", "cuda")) {
  test_that(paste("an interrupt at any stage on", device, "leaves nothing but the checkpoint"), {
    skip_on_os("windows")
    local_device(device)
    joint <- list("genetic(id)" = 0.2 + diag(0.3, 2), residual = 0.1 + diag(0.4, 2))
    fit <- function(folder) {
      fit_in(folder, correlated = TRUE, variances = joint, checkpoint_seconds = 0, device = device)
    }
    whole <- fit(NULL)
    in_use <- function() {
      c(threads = ps::ps_num_threads(), free = if (device == "cuda") cpp_cuda_free_bytes())
    }
    baseline <- in_use()
    stages <- c(mixed_model = 1, engine_job = 1, cpp_start_solver = 1, save_task = 10)
    for (name in names(stages)) {
      folder <- withr::local_tempfile()
      expect_identical(interrupted(name, stages[[name]], fit(folder)), "stopped")
      expect_identical(in_use(), baseline)
      files <- dir(folder, all.files = TRUE, no.. = TRUE)
      expect_true(all(files %in% c("checkpoint.rds", "task-1.rds")))
    }
    expect_gte(length(saved_in(folder, 1)$solve$history), 9)
    expect_same_values(fit(folder), whole)
  })
}

test_that("Monte Carlo REML that was killed or interrupted goes on to the very same estimates", {
  skip_on_os("windows")
  fit <- function(folder) {
    fit_in(folder, formula = y1 ~ sex, genotypes = NULL, variances = NULL, checkpoint_seconds = 0)
  }
  rounds <- arguments_of("sampled_point", whole <- fit(NULL))
  threads <- ps::ps_num_threads()
  for (stop in c("killed", "interrupted", "at the end")) {
    folder <- withr::local_tempfile()
    switch(stop,
      killed = expect_true(killed("save_task", 2, fit(folder))),
      interrupted = expect_identical(interrupted("save_task", 2, fit(folder)), "stopped"),
      expect_true(killed("solved_system", 1, fit(folder)))
    )
    # A fork can end a library's threads.
    expect_lte(ps::ps_num_threads(), threads)
    left <- arguments_of("sampled_point", resumed <- fit(folder))
    expect_lt(length(left), if (stop == "at the end") 1 else length(rounds))
    expect_identical(resumed$tables, whole$tables)
  }
})

test_that("workers start from an earlier fit, save their solves and validate", {
  alone <- fit_in(NULL)
  young <- flock$phenotypes$id[451:600]
  validate <- function() forward_validate(alone, young, device = "cpu", progress = FALSE)
  expected <- validate()
  workers <- local_cluster(2)
  folder <- withr::local_tempfile()
  expect_lt(max(iterations_of(fit_in(NULL, start = alone))), 3)
  expect_equal(validate(), expected, tolerance = 1e-6)
  on_entering(workers[2], "save_task", dying(11))
  expect_cubreed_error(fit_in(folder, checkpoint_seconds = 0), "worker", "worker")
  expect_length(saved_in(folder, 2)$solve$history, 9)
  expect_same_values(on_one_machine(fit_in(folder)), alone)
})

test_that("a finished solve is kept for what follows it", {
  skip_on_os("windows")
  folder <- withr::local_tempfile()
  expect_true(killed("solved_system", 1, fit_in(folder)))
  whole <- fit_in(NULL)
  expect_identical(saved_in(folder, 1)$solve$history, whole$models[[1]]$convergence$history)
  resumed <- fit_in(folder)
  expect_identical(iterations_of(resumed), iterations_of(whole))
  expect_same_values(resumed, whole, 1e-8)
})

test_that("a solve that ran out of iterations goes on in the same call", {
  folder <- withr::local_tempfile()
  short <- withr::with_options(list(cubreed.most_iterations = 5), {
    suppressWarnings(fit_in(folder), classes = "cubreed_warning_convergence")
  })
  expect_identical(iterations_of(short), c(5, 5))
  resumed <- fit_in(folder)
  histories <- lapply(list(resumed, short), function(fit) fit$models[[1]]$convergence$history)
  expect_identical(histories[[1]][1:5], histories[[2]])
  expect_same_values(resumed, fit_in(NULL))
})

test_that("a checkpoint of other data or another model is refused, and left as it is", {
  folder <- withr::local_tempfile()
  fit_in(folder)
  files <- dir(folder, full.names = TRUE)
  before <- file_bytes(files)
  refused <- function(why, ...) expect_cubreed_error(fit_in(folder, ...), "checkpoint", why)
  records <- flock$phenotypes
  records$y2[[7]] <- records$y2[[7]] + 1e-6
  refused("other records", data = records)
  refused("another formula", formula = cbind(y1, y2) ~ 1)
  refused("other records", weights = generation)
  counts <- as.matrix(flock$genotypes)
  counts[5, 5] <- (counts[5, 5] + 1) %% 3
  refused("other genotypes", genotypes = as_genotypes(counts, map = flock$genotypes$map))
  pedigree <- flock$pedigree
  pedigree$sire[[600]] <- NA
  refused("another pedigree", pedigree = pedigree)
  refused("another pedigree", polygenic = 0.1)
  refused("other variances", variances = replace(known, "residual", list(c(0.5, 0.7))))
  refused("another model", marker_weights = rep(1:2, 150))
  refused("another model", correlated = TRUE)
  refused("other values of", tolerance = 1e-9)
  refused("other values of", reliability = TRUE)
  expect_cubreed_error(
    fit_bayes(y1 ~ 1, flock$phenotypes, flock$genotypes, checkpoint = folder),
    "checkpoint", "for a fit by REML"
  )
  expect_identical(file_bytes(files), before)
})
