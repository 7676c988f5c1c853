skip_if_not_installed("future")
on_first_use({
  herd <- mixed_herd(200, 90)
})
fit_of <- function(formula = cbind(y, fat, score) ~ age + (1 | pen), ..., iterations = 30) {
  short_fit(formula, herd$phenotypes, herd$genotypes, ..., iterations = iterations, burn_in = 10)
}
on_first_use({
  gblup <- fit_gblup(cbind(y, fat) ~ age, herd$phenotypes, herd$genotypes, device = "cpu")
})
validate <- function(fit, ..., folds = 3, seed = 1, device = "cpu") {
  unconverged(cross_validate(fit, folds, ..., seed = seed, device = device))
}
grm_bytes <- function(..., genotypes = herd$genotypes, device = "cpu") {
  withr::local_options(cubreed.tile = 32)
  folder <- withr::local_tempdir()
  paths <- write_grm(genotypes, file.path(folder, "herd"), ..., device = device)
  expect_setequal(list.files(folder), basename(paths))
  file_bytes(paths)
}
expect_as_on_one_machine <- function(code, expect = expect_identical) {
  code <- rlang::enquo(code)
  expect(rlang::eval_tidy(code), on_one_machine(rlang::eval_tidy(code)))
}
# The names of the tasks in each assignment that `code` sends out.
assignments_of <- function(code) {
  orders <- lapply(arguments_of("start_future", code), `[[`, 2)
  lapply(Filter(is.list, orders), function(order) vapply(order$tasks, `[[`, "", "name"))
}

test_that("tasks are assigned evenly, and chains are cut only where that pays", {
  expect_identical(assign_tasks(rep(1, 7), 3), list(1:2, 3:5, 6:7))
  expect_identical(assign_tasks(rep(1, 2), 100), list(1L, 2L))
  expect_identical(assign_tasks(1:8, 2), list(1:6, 7:8))
  expect_identical(count_chain_groups(workers = 8, traits = 3, chains = 4, on_gpu = FALSE), 2)
  expect_identical(count_chain_groups(workers = 8, traits = 1, chains = 4, on_gpu = FALSE), 4)
  expect_identical(count_chain_groups(workers = 2, traits = 3, chains = 4, on_gpu = FALSE), 1)
  expect_identical(count_chain_groups(workers = 8, traits = 1, chains = 4, on_gpu = TRUE), 1)
  expect_identical(count_chain_groups(workers = 8, traits = 1, chains = 48, on_gpu = TRUE), 3)
})

test_that("workers on a host divide its cores and GPUs", {
  seats <- function(...) do.call(rbind, lapply(1:3, function(k) unlist(host_seat(k, 3, ...))))
  expect_identical(seats(cores = 16, gpus = 2), cbind(
    threads = c(6, 5, 5), card = c(1, 2, 1), on_host = 3, on_card = c(2, 1, 2)
  ))
  expect_identical(seats(cores = 2, gpus = 0)[, "threads"], c(1, 1, 1))
  order <- list(number = 1, ids = c("a", "b", worker_id()), hosts = c(1, 2, 2), device = "cpu")
  expect_identical(take_seat(c(order, list(free = 1:3)))$on_host, 2L)
})

# These tests share three workers, which become the plan when the first of them asks for `cluster`.
local({
  these_tests <- environment()
  on_first_use({
    cluster <- local_cluster(3, these_tests)
  })

  test_that("traits and chains on a cluster give the fit of one machine", {
    force(cluster)
    expect_identical(assignments_of(fit <- fit_of(dominance = TRUE)), list("y", "fat", "score"))
    expect_same_fit(fit, on_one_machine(fit_of(dominance = TRUE)))
    # The stored draws are thinned on the way.
    many <- function(iterations) fit_of(score ~ age, chains = 40, thin = 2, iterations = iterations)
    expect_identical(
      assignments_of(fit <- many(41)),
      as.list(paste("score, chains", c("1 to 13", "14 to 27", "28 to 40")))
    )
    expect_same_fit(unconverged(extend_fit(fit, 130)), on_one_machine(many(130)))
    withr::local_options(cubreed.workers = 2, cubreed.instruction_set = "portable")
    expect_identical(assignments_of(fit <- fit_of()), list(c("y", "fat"), "score"))
    expect_same_fit(fit, on_one_machine(fit_of()))
    expect_length(assignments_of(on_one_machine(fit_of())), 0)
  })

  test_that("a solver that an option names is used by the workers too", {
    force(cluster)
    withr::local_options(cubreed.solver = "equations")
    fit <- fit_gblup(cbind(y, fat) ~ age, herd$phenotypes, herd$genotypes, device = "cpu")
    expect_identical(vapply(fit$models, `[[`, "", "solver"), c("equations", "equations"))
  })

  test_that("a forked child leaves its parent's workers alone", {
    force(cluster)
    skip_on_os("windows")
    child <- parallel::mcparallel(assignments_of(fit_of()))
    expect_identical(parallel::mccollect(child)[[1]], list())
  })

  test_that("genotypes reach each worker once, and nothing of the caller's does", {
    force(cluster)
    sent <- list()
    send <- utils::getS3method("sendData", "SOCKnode", envir = asNamespace("parallel"))
    registerS3method("sendData", "watched", envir = asNamespace("parallel"), function(node, data) {
      sent[[node$name]] <<- c(sent[[node$name]], serialize(data, NULL))
      send(node, data)
    })
    watched <- cluster
    for (k in 1:3) {
      watched[[k]]$name <- letters[[k]]
      class(watched[[k]]) <- c("watched", class(watched[[k]]))
    }
    withr::defer(future::plan(future::cluster, workers = cluster))
    future::plan(future::cluster, workers = watched)
    withr::local_options(future.globals.maxSize = 4000) # Less than the genotypes alone.
    bystander <- charToRaw(toupper("in the formula's environment"))
    expect_sent_once <- function(code) {
      sent <<- list()
      force(code)
      copies <- function(bytes) {
        unname(lengths(lapply(sent, grepRaw, pattern = bytes, fixed = TRUE, all = TRUE)))
      }
      expect_identical(copies(herd$genotypes$codes), rep(1L, 3))
      expect_identical(copies(bystander), rep(0L, 3))
    }
    expect_sent_once(fit <- fit_of(cbind(y, fat, sick, score) ~ age, dominance = TRUE))
    expect_sent_once(do.call(validate, list(fit)))
    expect_sent_once(do.call(cross_validate, list(gblup, device = "cpu")))
    expect_sent_once(grm_bytes())

    short <- fit_of(y ~ 1, chains = 3)
    expect_sent_once(converged <- extend_fit(short))
    expect_gt(converged$settings$iterations, 100)
    expect_same_fit(converged, on_one_machine(extend_fit(short)))
    expect_identical(parallel::clusterEvalQ(cluster, cubreed:::process$held), vector("list", 3))
  })

  test_that("a worker that no longer holds the genotypes is sent them again", {
    force(cluster)
    on_entering(cluster[2], "serve_order", quote(hold_inputs(NULL)))
    withr::defer(stop_entering(cluster[2], "serve_order"))
    expect_as_on_one_machine(extend_fit(fit_of(y ~ 1, chains = 3)), expect_same_fit)
  })

  test_that("folds and strips on a cluster give the results of one machine", {
    force(cluster)
    fit <- fit_of(cbind(fat, sick) ~ age)
    expect_as_on_one_machine(validate(fit, repeats = 2))
    expect_as_on_one_machine(validate(gblup))
    expect_identical(assignments_of(again <- update(gblup)), list("y", "fat"))
    expect_same_fit(again, on_one_machine(update(gblup)))
    expect_identical(again$tables, gblup$tables)
    joint <- update(gblup, correlated = TRUE)
    expect_as_on_one_machine(validate(joint, split = "records"))
    related <- fit_gblup(y ~ 1, herd$phenotypes, relationship = grm(herd$genotypes), device = "cpu")
    expect_as_on_one_machine(validate(related))
    expect_as_on_one_machine(grm_bytes())
    expect_as_on_one_machine(grm_bytes(method = "standardised"))
  })

  test_that("a worker batches its tasks, on its part of the cores", {
    force(cluster)
    withr::local_options(cubreed.threads = NULL)
    on_entering(cluster, "run_batch", quote(message(length(runs), " on ", settings$threads)))
    withr::defer(stop_entering(cluster, "run_batch"))
    cores <- usable_cores()
    threads <- pmax(1, cores %/% 3 + (1:3 <= cores %% 3))
    fit <- on_one_machine(fit_of(y ~ 1))
    expect_identical(capture_messages(validate(fit, folds = 6)), paste0("2 on ", threads, "\n"))
    expect_identical(capture_messages(validate(fit, threads = 2)), rep("1 on 2\n", 3))
  })

  test_that("workers on one host do not each count on all of its memory", {
    force(cluster)
    need <- 0.5 * free_memory()
    on_entering(cluster, "with_system", bquote(check_host_memory(.(need), "Use less.")))
    withr::defer(stop_entering(cluster, "with_system"))
    expect_cubreed_error(validate(gblup), "memory", "3 workers share.*cubreed.workers")
    withr::local_options(cubreed.workers = 1)
    expect_as_on_one_machine(validate(gblup))
  })

  test_that("a worker's conditions reach the user as they are", {
    force(cluster)
    on_entering(cluster[1], "run_batch", quote({
      inform_cubreed("device", "A message.")
      warn_cubreed("variance", "A warning.")
    }))
    withr::defer(stop_entering(cluster[1], "run_batch"))
    expect_warning(
      expect_message(fit_of(), "A message", class = "cubreed_message_device"),
      "A warning", class = "cubreed_warning_variance"
    )
    flat <- transform(herd$phenotypes, y = replace(0 * y, 1:5, 1:5))
    fit <- fit_gblup(y ~ 1, flat, herd$genotypes, device = "cpu")
    refusal <- function() rlang::catch_cnd(validate(fit, folds = rep(1:2, each = 100)), "error")
    describe <- function(error) list(class(error), conditionMessage(error), conditionCall(error))
    expect_s3_class(refusal(), "cubreed_error_folds")
    expect_as_on_one_machine(describe(refusal())[-2])
    expect_match(conditionMessage(refusal()), loosely("outside fold .1. cannot be fitted"))
    expect_cubreed_error(fit_of(device = "cuda:99"), "device", "that one cannot be used")
  })

  test_that("progress comes back through progressr, and R's generator is left alone", {
    force(cluster)
    skip_if_not_installed("progressr")
    withr::local_seed(1)
    withr::local_options(progressr.enable = TRUE)
    fit <- fit_of(y ~ 1)
    before <- .Random.seed
    amounts <- function(code) {
      seen <- numeric()
      withCallingHandlers(code, progression = function(update) {
        if (update$type == "update") seen <<- c(seen, update$amount)
      })
      seen
    }
    for (seen in list(amounts(validate(fit, iterations = 2000)), amounts(grm_bytes()))) {
      expect_identical(sum(seen), 300)
      expect_gt(length(seen), 3)
    }
    expect_length(amounts(validate(fit, progress = FALSE)), 0)
    expect_no_warning(progressr::with_progress(
      extend_fit(fit), progressr::handler_void(enable = TRUE), enable = TRUE
    ))
    expect_identical(.Random.seed, before)
  })

  test_that("workers that cannot see the checkpoint have their tasks saved for them", {
    force(cluster)
    on_entering(cluster, "reachable_checkpoint", quote(checkpoint$folder <- "elsewhere"))
    withr::defer(stop_entering(cluster, "reachable_checkpoint"))
    folders <- file.path(withr::local_tempdir(), c("fit", "folds"))
    run <- function() validate(fit_of(checkpoint = folders[[1]]), checkpoint = folders[[2]])
    first <- run()
    expect_length(assignments_of(expect_identical(run(), first)), 0)
    expect_cubreed_error(grm_bytes(), "file", "cannot see")
  })
})

# Runs `run(checkpoint)` on two workers, of which the second dies on entering `name`.
lose_worker <- function(run, name, time) {
  folder <- withr::local_tempdir(.local_envir = parent.frame())
  on_entering(local_cluster(2)[2], name, dying(time))
  error <- expect_cubreed_error(run(folder), "worker", "stopped before.*same call again")
  list(tasks = error$tasks, rerun = function() run(folder))
}

test_that("the chains of a worker that dies go on from where they were saved", {
  run <- function(folder) fit_of(y ~ age, chains = 4, checkpoint = folder, checkpoint_seconds = 0)
  lost <- lose_worker(run, "run_batch", 6)
  expect_identical(lost$tasks, "y, chains 3 to 4")
  first <- arguments_of("run_batch", fit <- lost$rerun())[[1]][[2]]
  expect_identical(first[[1]][c("numbers", "done")], list(numbers = 3:4, done = 5))
  expect_same_fit(fit, run(NULL))
  expect_length(arguments_of("run_batch", lost$rerun()), 0)
})

test_that("the folds that were finished when a worker died are not fitted again", {
  lost <- lose_worker(function(folder) validate(gblup, checkpoint = folder), "fit_gblup_fold", 2)
  expect_identical(lost$tasks, paste("fat, fold", 1:3))
  expect_length(arguments_of("fit_gblup_fold", validation <- lost$rerun()), 2)
  expect_identical(validation, validate(gblup))
})

test_that("the strips that were finished when a worker died are not made again", {
  lost <- lose_worker(function(folder) grm_bytes(checkpoint = folder), "save_task", 2)
  expect_identical(lost$tasks[[1]], "rows 129 to 160")
  strips <- arguments_of("stream_strips", bytes <- lost$rerun())[[1]][[3]]
  expect_identical(vapply(strips, `[[`, 0, "first"), c(160, 192))
  expect_identical(bytes, grm_bytes())
})

test_that("multisession gives the results of one machine", {
  local_plan(future::multisession, workers = 2)
  expect_as_on_one_machine(fit_of(), expect_same_fit)
  expect_as_on_one_machine(validate(gblup))
})

test_that("multicore gives the results of one machine on the CPU", {
  skip_if_not(parallelly::supportsMulticore())
  local_plan(future::multicore, workers = 2)
  expect_as_on_one_machine(fit_of(y ~ 1), expect_same_fit)
  if (cuda_info()$built) expect_cubreed_error(fit_of(device = "cuda"), "device", "multisession")
})

test_that("batch jobs give the results of one machine", {
  skip_if_not_installed("future.batchtools")
  withr::local_envvar(R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep))
  withr::local_options(future.cache.path = withr::local_tempdir(), future.wait.interval = 0.05)
  local_plan(future.batchtools::batchtools_local)
  withr::local_seed(1)
  before <- .Random.seed
  expect_identical(assignments_of(fit <- fit_of()), list(c("y", "fat", "score")))
  expect_same_fit(fit, on_one_machine(fit_of()))
  expect_as_on_one_machine(grm_bytes())
  expect_identical(.Random.seed, before)
})

test_that("two workers on the GPU give the results of one machine", {
  skip_without_cuda()
  local_cluster(2)
  expect_identical(assignments_of(fit <- fit_of(device = "cuda")), list(c("y", "fat"), "score"))
  expect_same_fit(fit, on_one_machine(fit_of(device = "cuda")))
  expect_identical(fit$settings$device, "cuda")
  expect_identical(assignments_of(fit_of(y ~ 1, chains = 4, device = "cuda")), list("y"))
  expect_length(assignments_of(many <- fit_of(y ~ 1, chains = 32, device = "cuda")), 2)
  expect_same_fit(many, on_one_machine(fit_of(y ~ 1, chains = 32, device = "cuda")))
  expect_as_on_one_machine(unconverged(extend_fit(many, 60)), expect_same_fit)
  expect_as_on_one_machine(validate(fit, device = "cuda"))
  expect_as_on_one_machine(validate(gblup, device = "cuda"))
  expect_as_on_one_machine(grm_bytes(device = "cuda"))
  expect_as_on_one_machine(grm_bytes(method = "standardised", device = "cuda"))
})
