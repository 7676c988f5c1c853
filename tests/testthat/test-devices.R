herd <- small_herd()
fit_on <- function(device, ...) {
  short_fit(y ~ 1, herd$phenotypes, herd$genotypes, device = device, ...)
}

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
  expect_identical(fit_on("auto")$settings$device, if (info$available) "cuda" else "cpu")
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
  need <- list(engine = function(backend) if (backend == "cuda") 1e15 else 1, host = 1, remedy = "")
  expect_cubreed_error(choose_backend("cuda", need), "memory", "1 PB of GPU memory")
  expect_message(backend <- choose_backend("auto", need), loosely("Using the CPU.*1 PB"))
  expect_identical(backend, instruction_set())
})

test_that("a forked child is told not to use CUDA, and can use the CPU", {
  skip_without_cuda()
  child <- parallel::mcparallel(list(try(fit_on("cuda"), silent = TRUE), fit_on("auto")$settings))
  result <- parallel::mccollect(child)[[1]]
  expect_match(result[[1]], "multisession")
  expect_identical(result[[2]]$device, "cpu")
})

test_that("a long fit shows a progress bar with the time left", {
  withr::local_options(cli.progress_show_after = 0)
  first <- suppressMessages(tryCatch(message = conditionMessage, {
    fit_bayes(y ~ 1, herd$phenotypes, herd$genotypes, iterations = 2e6, thin = 1e3, device = "cpu")
  }))
  expect_match(first, "Sampling.*ETA")
})
