# Times covariance() and grm() beside their peers, and measures their peak memory.
#   Rscript bench/matrices.R cpu     on 2 cores; needs plink2
#   Rscript bench/matrices.R cuda    needs python3 with PyTorch
# docs/performance.md describes the method.
source("bench/tools.R")
source("tests/testthat/helper-plink.R")
device <- match.arg(commandArgs(TRUE), c("cpu", "cuda"))
threads <- if (device == "cpu") 2 else cores

result_row <- function(task, program, seconds, limit_gb = NA) {
  list(
    task = task, program = program, first_s = seconds[[1]],
    seconds = median(if (length(seconds) > 1) seconds[-1] else seconds), limit_gb = limit_gb
  )
}

# The first call starts CUDA and its libraries. The limit is the input, 1.3 results and 500 MB.
time_calls <- function(task, program, input, call, repeats) {
  result_bytes <- NA
  seconds <- vapply(0:repeats, function(k) {
    gc()
    elapsed <- system.time(result <- call(input), gcFirst = FALSE)[["elapsed"]]
    result_bytes <<- 8 * length(result)
    elapsed
  }, 0)
  result_row(task, program, seconds, (c(object.size(input)) + 1.3 * result_bytes + 5e8) / 1e9)
}

time_covariance <- function(n, program) {
  x <- rnorm(n^2)
  dim(x) <- c(n, n)
  call <- switch(program,
    cubreed = function(x) cubreed::covariance(x, device = device, threads = threads),
    crossprod = function(x) crossprod(x - rep(colMeans(x), each = n)) / (n - 1)
  )
  time_calls(sprintf("covariance %d x %d", n, n), program, x, call, 7)
}

simulate <- function(n, missing) {
  cubreed::simulate_population(n, 50000, qtl = 1000, seed = 1, missing_rate = missing)
}

grm_task <- function(n, missing) {
  sprintf("grm %d x 50000, %g%% missing", n, 100 * missing)
}

time_grm <- function(n, missing, method = "vanraden") {
  call <- function(x) cubreed::grm(x, method, device = device, threads = threads)
  repeats <- if (device == "cuda") 5 else 3
  genotypes <- simulate(n, missing)$genotypes
  time_calls(grm_task(n, missing), paste("cubreed", method), genotypes, call, repeats)
}

time_plink2 <- function(n, missing) {
  bed <- local_plink(simulate(n, missing)$genotypes)
  seconds <- system.time(run_plink2(bed, "--make-rel triangle bin", threads = 2))
  data.frame(result_row(grm_task(n, missing), "plink2", seconds[["elapsed"]]), peak_gb = NA)
}

time_torch <- function(task, name) {
  seconds <- as.numeric(system2("python3", c("bench/torch_peer.py", name), stdout = TRUE))
  data.frame(result_row(task, paste("torch", name), seconds), peak_gb = NA)
}

report(if (device == "cpu") {
  rbind(
    in_fresh_process(time_covariance, 3000, "cubreed"),
    in_fresh_process(time_covariance, 3000, "crossprod"),
    in_fresh_process(time_grm, 10000, 0), time_plink2(10000, 0),
    in_fresh_process(time_grm, 10000, 0.01), time_plink2(10000, 0.01),
    in_fresh_process(time_grm, 10000, 0.01, "standardised")
  )
} else {
  rbind(
    in_fresh_process(time_covariance, 10000, "cubreed"),
    time_torch("covariance 10000 x 10000", "cov"),
    in_fresh_process(time_grm, 20000, 0), in_fresh_process(time_grm, 20000, 0.01),
    in_fresh_process(time_grm, 20000, 0.01, "standardised"),
    time_torch("20000 x 20000 doubles to the host", "copy")
  )
})
