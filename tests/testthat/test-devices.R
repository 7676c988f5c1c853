on_first_use({
  herd <- small_herd()
})
fit_on <- function(device, ...) {
  short_fit(y ~ 1, herd$phenotypes, herd$genotypes, device = device, ...)
}
backend_for <- function(device, workload) {
  choose_backend(new_context(device, 2), workload, "Use less.")$backend
}
long_search <- workload("search", items = 1000, generations = 1e6, members = 32)

test_that("cuda_info() names a GPU or a reason, and the devices follow it", {
  info <- cuda_info()
  if (info$available) {
    expect_output(print(info), "CUDA is available.*compute capability")
    expect_identical(info$reason, NA_character_)
  } else {
    expect_output(print(info), info$reason, fixed = TRUE)
    expect_cubreed_error(fit_on("cuda"), "device", "needs a GPU.*device = \"cpu\"")
    expect_cubreed_error(predict(fit_on("cpu"), device = "cuda"), "device", "needs a GPU")
  }
  expect_identical(backend_for("auto", long_search) == "cuda", info$available)
  expect_identical(backend_for("auto", workload("search", items = 10)), instruction_set())
})

test_that("the GPU is chosen once it saves more time than it takes to start", {
  chosen <- function(..., threads = 2, limit = Inf) {
    if (is_gpu_faster(list(...), threads, limit)) "cuda" else "cpu"
  }
  sampler <- function(individuals, loci, iterations, chains) {
    workload("sampler",
      individuals = individuals, loci = loci, iterations = iterations, chains = chains
    )
  }
  expect_identical(chosen(sampler(300, 500, 5000, 4)), "cpu")
  expect_identical(chosen(sampler(1e4, 5e4, 5000, 1), threads = 16), "cuda")
  expect_identical(chosen(sampler(1e4, 5e4, 10, 1)), "cpu")
  expect_identical(chosen(sampler(1e4, 5e4, 10, 128)), "cuda")
  square <- function(side, depth) {
    product_workload(side, side, depth, symmetric = TRUE, input_bytes = 8 * side * depth)
  }
  expect_identical(chosen(square(7000, 7000)), "cuda")
  expect_identical(chosen(square(7000, 7000), threads = 64), "cpu")
  expect_identical(chosen(square(2, 1e9)), "cpu")
  expect_identical(chosen(workload("column_sums", cells = 1e12)), "cpu")
  eigen <- function(side) workload("decomposition", side = side)
  expect_identical(chosen(eigen(1e4)), "cuda")
  # Several tasks pay for one start.
  expect_identical(chosen(eigen(2800)), "cpu")
  expect_identical(chosen(eigen(2800), eigen(2800)), "cuda")
  search <- function(items, length) workload("search", items = items, generations = length)
  expect_identical(chosen(search(500, 100)), "cpu")
  expect_identical(chosen(search(2e4, 100)), "cuda")
  expect_identical(chosen(search(2e4, 1e9), limit = 0.5), "cpu")
  expect_identical(chosen(search(500, 1e9), limit = 60), "cuda")
})

test_that("the choice of device is the same once CUDA has started", {
  skip_without_cuda()
  grm(herd$genotypes, device = "cuda")
  # It would take 0.5 s on the CPU and 0.2 s on a GPU that is running.
  brief <- workload("search", items = 1000, generations = 180)
  expect_identical(backend_for("auto", brief), instruction_set())
})

test_that("a context cannot be changed, and one that is derived leaves it as it was", {
  context <- new_context("auto", 2)
  expect_error(context$device <- "cpu", "locked")
  expect_error(context$backend <- "portable", "locked|cannot add")
  expect_identical(settle_device(context, list(workload("search", items = 10)))$device, "cpu")
  expect_identical(context$device, "auto")
})

test_that("small jobs of every kind leave CUDA alone", {
  local_replacement("cpp_cuda_report", function(...) stop("CUDA was started."))
  fit <- fit_on("auto", dominance = TRUE)
  gblup <- fit_gblup(y ~ 1, herd$phenotypes, herd$genotypes)
  relationship <- grm(herd$genotypes)
  predict(fit, herd$genotypes)
  predict(gblup, herd$genotypes)
  predict_crosses(fit, herd$genotypes)
  window_variances(fit, markers = 10)
  principal_components(relationship)
  covariance(relationship)
  write_grm(herd$genotypes, file.path(withr::local_tempdir(), "herd"))
  select_parents(breeding_values(gblup), relationship, 5, delta_f = 0.2)
  results <- list(
    fit, gblup, unconverged(cross_validate(fit, 2)), cross_validate(gblup, 2),
    evolve(quadratic_problem(relationship, 5))
  )
  expect_identical(vapply(results, function(x) x$settings$device, ""), rep("cpu", 5))
})

test_that("a GPU is named by its number in cuda_info()", {
  for (device in list("cuda:0", "cuda:", "cuda:1.5", "gpu", 1, NA_character_)) {
    expect_cubreed_error(fit_on(device), "argument", "numbered from 1")
  }
  beyond <- paste0("cuda:", nrow(cuda_info()$devices) + 1)
  expect_cubreed_error(fit_on(beyond), "device", "that one cannot be used")
  expect_cubreed_error(grm(herd$genotypes, device = beyond), "device", "that one cannot be used")
})

test_that("every GPU can be chosen, with its libraries", {
  skip_without_cuda()
  withr::defer(cpp_cuda_select(0))
  run <- function(device) {
    gblup <- fit_gblup(y ~ 1, herd$phenotypes, herd$genotypes, device = device)
    expect_identical(gblup$settings$device, "cuda")
    list(fit_on(device)$tables, gblup$tables)
  }
  expected <- run("cuda")
  for (card in seq_len(nrow(cuda_info()$devices))) {
    expect_equal(run(paste0("cuda:", card)), expected, tolerance = 1e-6)
  }
})

test_that("by default a small fit that ran on the GPU is extended there", {
  skip_without_cuda()
  longer <- unconverged(extend_fit(fit_on("cuda", burn_in = 2), 12))
  expect_same_fit(longer, fit_on("cuda", burn_in = 2, iterations = 12))
})

test_that("running out of GPU memory part-way gives the need, and leaves the GPU usable", {
  skip_without_cuda()
  before <- fit_on("cuda")
  free <- cpp_cuda_free_bytes()
  # The effects' running moments alone, at 16 bytes a marker and chain, are more than is free.
  wide <- simulate_population(4, ceiling(free / 16 / most_chains) + 1000, seed = 1)
  # As when another process takes the memory after it has been checked.
  local_replacement("choose_bayes_backend", function(...) list(backend = "cuda", batch = 1))
  expect_cubreed_error(
    short_fit(y ~ 1, wide$phenotypes, wide$genotypes, chains = most_chains, device = "cuda"),
    "memory", "allocating [0-9]+ bytes: out of memory"
  )
  expect_gt(cpp_cuda_free_bytes(), free - 1e9) # Each of the arrays is many GB.
  expect_identical(fit_on("cuda")$tables, before$tables)
})

test_that("the fastest instruction set is the default, and an unknown one is refused", {
  expect_identical(fit_on("cpu")$settings$backend, utils::tail(cpp_instruction_sets(), 1))
  withr::local_options(cubreed.instruction_set = "mmx")
  expect_cubreed_error(fit_on("cpu"), "argument", "portable")
})

for (device in c("cpu", "cuda")) {
  test_that(paste("a problem too large for", device, "is refused, with its size"), {
    local_device(device)
    expect_cubreed_error(fit_on(device, iterations = 2e9, chains = 4000), "memory", "PB of host")
    wide <- simulate_population(4, 1e6, seed = 1)
    expect_cubreed_error(
      short_fit(y ~ 1, wide$phenotypes, wide$genotypes, chains = 4096, device = device),
      "memory", paste("needs about .* of", if (device == "cpu") "host" else "GPU")
    )
  })

  test_that(paste("an interrupt stops a fit on", device, "and leaves nothing behind"), {
    skip_on_os("windows")
    before <- fit_on(local_device(device))
    in_use <- function() {
      c(threads = ps::ps_num_threads(), free = if (device == "cuda") cpp_cuda_free_bytes())
    }
    baseline <- in_use()
    outcome <- tryCatch(interrupt = function(interrupt) "stopped", {
      system(sprintf("(sleep 0.5; kill -INT %d)", Sys.getpid()), wait = FALSE)
      fit_on(device, iterations = 2e6, thin = 1000)
    })
    expect_identical(outcome, "stopped")
    expect_identical(in_use(), baseline)
    expect_identical(fit_on(device)$tables, before$tables)
  })
}

test_that("only device = \"auto\" falls back when the GPU is too small", {
  skip_without_cuda()
  # Only a GPU needs a copy of the problem's matrix.
  huge <- workload("search", items = 1e6, generations = 100, members = 2)
  expect_cubreed_error(backend_for("cuda", huge), "memory", "8 TB of GPU memory")
  expect_message(backend <- backend_for("auto", huge), loosely("Using the CPU.*8 TB"))
  expect_identical(backend, instruction_set())
})

test_that("a forked child is told not to use CUDA, and can use the CPU", {
  skip_if_not(cuda_info()$built, "No CUDA in this build")
  refusal <- function(code) tryCatch(code, cubreed_error_device = conditionMessage)
  child <- parallel::mcparallel(list(
    refusals = c(
      cuda_info()$reason, refusal(fit_on("cuda")), refusal(grm(herd$genotypes, device = "cuda:1")),
      refusal(with_engine_errors(cpp_cuda_free_bytes())),
      refusal(with_engine_errors(cpp_cuda_load_library("cublas")))
    ),
    gpus = cpp_cuda_device_count(), backend = backend_for("auto", long_search),
    device = fit_on("cpu")$settings$device
  ))
  result <- parallel::mccollect(child, wait = FALSE, timeout = 60)[[1]]
  expect_identical(grepl("multisession", result$refusals), rep(TRUE, 5))
  expect_identical(result[-1], list(gpus = 0L, backend = instruction_set(), device = "cpu"))
})

test_that("a long fit shows a progress bar with the time left", {
  withr::local_options(cli.progress_show_after = 0)
  first <- suppressMessages(tryCatch(message = conditionMessage, {
    fit_bayes(y ~ 1, herd$phenotypes, herd$genotypes, iterations = 2e6, thin = 1e3, device = "cpu")
  }))
  expect_match(first, "Sampling.*ETA")
})
