# Shows that calibration.R has teeth. It builds copies of the package with one statistical fault
# each, and succeeds only if the calibration fails on every one.
#   Rscript validation/faults.R

faults <- list(
  "a degree of freedom too many" = list(
    file = "bayes_priors.h", case = "^BayesC$",
    right = "random.chi_square(df + count)", wrong = "random.chi_square(df + count + 1)"
  ),
  "the roots of the weights in the residual variance" = list(
    file = "bayes_steps.h", case = "^BayesC$",
    right = "c.weight[i] * square(", wrong = "sqrt(c.weight[i]) * square("
  ),
  "prior odds of no effect that are 1.3 times too high" = list(
    file = "bayes_priors.h", case = "^BayesC$",
    right = "u * prob_zero /", wrong = "u * 1.3 * prob_zero /"
  ),
  "the usual Beta draw of prob_zero" = list(
    file = "bayes_priors.h", case = "^BayesC, fixed variance$",
    right = "log_density(x * ratio[c]", wrong = "0 * log_density(x * ratio[c]"
  ),
  "a degree of freedom too few for a marker's own variance" = list(
    file = "bayes_priors.h", case = "^BayesA$",
    right = "effect == 0 ? 0 : 1, random)", wrong = "0, random)"
  ),
  "a leap that is always accepted" = list(
    file = "leap_steps.h", case = "^BayesC, prob_zero estimated$",
    right = "uniform()) < log_ratio", wrong = "uniform()) < log_ratio + HUGE_VAL"
  ),
  "no Jacobian in the rescaling" = list(
    file = "bayes_steps.h", case = "^ridge$", right = "= -log(factor);", wrong = "= 0;"
  ),
  "no weights in the liabilities" = list(
    file = "liability_steps.h", case = "^ordered$",
    right = "z / sqrt(c.weight[record])", wrong = "z"
  )
)

copy <- file.path(tempdir(), "cubreed")
library <- file.path(tempdir(), "library")
dir.create(copy)
dir.create(library)
sources <- c("DESCRIPTION", "NAMESPACE", "configure", "cleanup", "R", "src")
stopifnot(file.copy(sources, copy, recursive = TRUE))
Sys.setenv(CUBREED_CUDA = "no", R_LIBS = paste(c(library, .libPaths()), collapse = ":"))

install <- function() {
  log <- tempfile()
  status <- system2(file.path(R.home("bin"), "R"), c("CMD INSTALL -l", library, copy), log, log)
  if (status != 0) stop(paste(readLines(log), collapse = "\n"))
}

# Only the CPU's sampler is compiled again: the header keeps its time, and those objects go.
with_fault <- function(fault, code) {
  path <- file.path(copy, "src", "core", fault$file)
  lines <- readLines(path)
  time <- file.mtime(path)
  rewrite <- function(text) {
    writeLines(text, path)
    Sys.setFileTime(path, time)
    unlink(file.path(copy, "src", "cpu", c("backend.o", "sweep.o")))
  }
  stopifnot(sum(grepl(fault$right, lines, fixed = TRUE)) == 1)
  rewrite(sub(fault$right, fault$wrong, lines, fixed = TRUE))
  on.exit(rewrite(lines))
  install()
  code
}

install()
caught <- vapply(names(faults), function(name) {
  cat("\nWith", name, "\n")
  command <- c("validation/calibration.R", "cpu", shQuote(faults[[name]]$case))
  with_fault(faults[[name]], system2(file.path(R.home("bin"), "Rscript"), command)) == 3
}, TRUE)
cat("\nCaught", sum(caught), "of", length(caught), "faults.\n")
quit(status = !all(caught))
