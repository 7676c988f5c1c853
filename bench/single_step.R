# Times whole single-step evaluations of ten generations at 50,000 markers, with their peak memory.
#   Rscript bench/single_step.R DEVICE ANIMALS GENOTYPED TRAITS [known] [reliability] [reml] [tight]
# `known` is a fit at known variances without reliabilities, and `reliability` one with them. `reml`
# estimates the variances. `tight` repeats the first with a thousandth of the tolerance, and gives
# the least correlation of a trait's values between the two. docs/performance.md has the results.
source("bench/tools.R")
arguments <- commandArgs(TRUE)
device <- match.arg(arguments[[1]], c("cpu", "cuda"))
size <- stats::setNames(as.numeric(arguments[2:4]), c("animals", "genotyped", "traits"))
threads <- if (device == "cpu") 2 else cores

herd <- cubreed::simulate_population(size[["animals"]], 50000, 1000,
  h2 = 0.3, seed = 1, chromosomes = 30, generations = 10, traits = size[["traits"]],
  genotyped = size[["genotyped"]] / size[["animals"]], missing_rate = 0.005
)
traits <- grep("^y", names(herd$phenotypes), value = TRUE)

# A contemporary group has about 50 animals of one generation. The last generation has no records,
# and a tenth of the others' are missing in each trait after the first.
set.seed(1)
records <- herd$phenotypes[herd$phenotypes$generation < 10, c("id", "sex", "generation", traits)]
groups <- ceiling(size[["animals"]] / 500)
records$group <- factor(records$generation * groups + sample(groups, nrow(records), TRUE))
for (trait in traits) {
  records[[trait]] <- records[[trait]] + stats::rnorm(nlevels(records$group))[records$group]
  if (trait != traits[[1]]) records[[trait]][stats::runif(nrow(records)) < 0.1] <- NA
}
herd$phenotypes <- NULL
formula <- stats::as.formula(sprintf("cbind(%s) ~ sex + group", toString(traits)))
correlated <- function(r) r + diag(1 - r, length(traits))
truth <- list("genetic(id)" = 0.3 * correlated(0.5), residual = 0.7 * correlated(0.2))

# The GPU's memory in use, which only rises while a solver is open.
gpu_gb <- function() {
  if (device == "cpu") 0 else cubreed::cuda_info()$devices$memory_gb[[1]] - free_gpu() / 1e9
}
free_gpu <- utils::getFromNamespace("cpp_cuda_free_bytes", "cubreed")

measure <- function(case, ...) {
  solves <- list()
  listen <- function(solve) {
    solves[[length(solves) + 1]] <<- c(iterations = solve$iterations, solve$seconds, gpu = gpu_gb())
  }
  invisible(gc())
  cat("5", file = "/proc/self/clear_refs") # Resets the peak.
  seconds <- system.time(fit <- withCallingHandlers(cubreed_solved = listen, {
    cubreed::fit_blup(formula, records, herd$genotypes, herd$pedigree,
      correlated = length(traits) > 1, solver = "iterative", ..., device = device,
      threads = threads, progress = FALSE
    )
  }))[["elapsed"]]
  solves <- do.call(rbind, solves)
  total <- colSums(solves)
  row <- data.frame(case, seconds,
    solving_s = total[["all"]], genotypes_s = total[["genotypes"]],
    imputing_s = total[["imputation"]], solves = nrow(solves), iterations = total[["iterations"]],
    host_gb = memory_gb("VmHWM"), gpu_gb = max(solves[, "gpu"])
  )
  if (case == "reml") print(cubreed::variance_components(fit))
  list(row = row, values = matrix(cubreed::breeding_values(fit)$gebv, ncol = length(traits)))
}

cases <- list(
  known = list(variances = truth, reliability = FALSE),
  tight = list(variances = truth, reliability = FALSE, tolerance = 1e-10),
  reliability = list(variances = truth), reml = list(reliability = FALSE)
)
done <- list()
for (case in intersect(names(cases), c(arguments[-(1:4)], if (length(arguments) == 4) "known"))) {
  done[[case]] <- do.call(measure, c(case, cases[[case]]))
  report(done[[case]]$row)
}
if (!is.null(done$known) && !is.null(done$tight)) {
  cat("1 - correlation:", 1 - min(diag(stats::cor(done$known$values, done$tight$values))), "\n")
}
