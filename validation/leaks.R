# Runs a thousand small fits, some failing and some interrupted, and fails if memory, threads or
# open files are left behind. Give it the GPU to itself, since it watches the card's free memory.
#   Rscript validation/leaks.R cpu|cuda
library(cubreed)
device <- commandArgs(TRUE)[[1]]
options(cubreed.threads = 2)
# Wording the warning would take half the time.
utils::assignInNamespace("warn_unconverged", function(fit) NULL, "cubreed")

herd <- simulate_population(300, 600, qtl = 10, seed = 1, missing_rate = 0.01)
genotypes <- herd$genotypes
records <- transform(herd$phenotypes, pen = seq_along(y) %% 5, sick = y > 0)[1:100, ]
records$fat <- replace(records$y + sin(1:100), 1:9, NA)

bayes <- function(formula, ..., iterations = 4, data = records) {
  fit_bayes(formula, data, genotypes, ...,
    iterations = iterations, chains = 2, seed = 1, device = device, progress = FALSE
  )
}
gblup <- function() fit_gblup(y ~ sex, records, genotypes, device = device, progress = FALSE)
blup <- function(solver, ...) {
  old <- options(cubreed.solver = solver)
  on.exit(options(old))
  suppressMessages(suppressWarnings(fit_blup(cbind(y, fat) ~ sex + (1 | pen), records, ...,
    correlated = TRUE, iterations = 2, device = device, progress = FALSE
  )))
}
ids <- rownames(genotypes)
pedigree <- data.frame(id = ids, sire = c(rep(NA, 20), ids[1:280 %/% 3 + 1]), dam = NA)
crossed <- transform(records[rep(1:100, 8), ],
  y = y + cos(1:800), herd = factor(1:800 %% 127), day = factor(1:800 %% 113)
)
large_factors <- function(...) suppressMessages(bayes(y ~ herd + day, ..., data = crossed))

# Has `action` happen when an engine first reports progress, and so holds all its memory.
at_progress <- function(action, code) {
  original <- cubreed:::progress_bar
  on.exit(utils::assignInNamespace("progress_bar", original, "cubreed"))
  utils::assignInNamespace("progress_bar", function(...) function(done) action(), "cubreed")
  code
}
# The same in the first round of REML, when the solver is open and has been evaluated.
in_reml <- function(action, code) {
  original <- cubreed:::likelihood_slope
  on.exit(utils::assignInNamespace("likelihood_slope", original, "cubreed"))
  utils::assignInNamespace("likelihood_slope", ns = "cubreed", function(...) {
    slope <- original(...)
    action()
    slope
  })
  code
}
fail <- function() stop("Stopped.")
interrupt <- function() tools::pskill(Sys.getpid(), tools::SIGINT)

damaged <- bayes(y ~ 1)
damaged$training$runs$y$chains$effect <- 1

# Each is named after the class that it must end with. The first interrupt is left for the engine to
# find, and the second reaches R while the engine is calling it.
jobs <- expression(
  cubreed_bayes = bayes(y ~ 1),
  cubreed_gblup = gblup(),
  data.frame = predict(bayes(sick ~ (1 | pen), dominance = TRUE), genotypes, device = device),
  cubreed_error_damaged = extend_fit(damaged, 8, device = device, progress = FALSE),
  simpleError = at_progress(fail, bayes(y ~ 1)),
  simpleError = at_progress(fail, gblup()),
  interrupt = at_progress(interrupt, bayes(y ~ 1, iterations = 1e6, thin = 1e4)),
  interrupt = at_progress(function() Sys.sleep(interrupt()), gblup()),
  cubreed_bayes = large_factors(),
  simpleError = at_progress(fail, large_factors()),
  interrupt = at_progress(interrupt, large_factors(iterations = 1e6, thin = 1e4))
)
models <- expression(
  blup("equations", pedigree = pedigree), blup("equations", genotypes),
  blup("covariance", genotypes), blup("spectral", genotypes)
)
for (model in models) {
  jobs <- c(jobs,
    cubreed_gblup = model, simpleError = bquote(in_reml(fail, .(model))),
    interrupt = bquote(in_reml(function() Sys.sleep(interrupt()), .(model)))
  )
}
single_step <- function() {
  known <- list("genetic(id)" = 1, residual = 1)
  suppressMessages(fit_blup(y ~ sex, records, genotypes[51:150, ], pedigree,
    variances = known, solver = "iterative", reliability = FALSE, tolerance = 0.01, device = device,
    progress = FALSE
  ))
}
correlated <- function(...) {
  suppressMessages(bayes(cbind(y, fat) ~ (1 | pen), pedigree = pedigree, correlated = TRUE, ...))
}
jobs <- c(jobs, expression(
  cubreed_bayes_mixed = correlated(), simpleError = at_progress(fail, correlated()),
  interrupt = at_progress(interrupt, correlated(iterations = 1e6, thin = 1e4)),
  cubreed_gblup = single_step(), simpleError = at_progress(fail, single_step()),
  interrupt = at_progress(function() Sys.sleep(interrupt()), single_step())
))
fifty <- rep(seq_along(jobs), c(7, 5, 1, 1, 6, 4, 2, 3, rep(1, 21)))

# What is in use after fifty more jobs.
run_fifty <- function(round) {
  for (k in fifty) {
    ending <- tryCatch(eval(jobs[[k]]), error = identity, interrupt = identity)
    if (!inherits(ending, names(jobs)[[k]])) stop(deparse1(jobs[[k]]), " gave ", toString(ending))
  }
  c(
    r_heap = sum(gc()[, "used"] * c(56, 8)), resident = ps::ps_memory_info()[["rss"]],
    gpu = if (device == "cuda") -cubreed:::cpp_cuda_free_bytes() else 0,
    threads = ps::ps_num_threads(), files = ps::ps_num_fds()
  )
}

# Heaps, caches and libraries settle in the first rounds. A leak raises even the lowest figure.
used <- vapply(1:20, run_fifty, numeric(5))
growth <- apply(used[, 16:20], 1, min) - apply(used[, 3:7], 1, max)
allowed <- c(r_heap = 5e5, resident = 2e6, gpu = 0, threads = 0, files = 0)
print(cbind(growth, allowed))
quit(status = any(growth > allowed))
