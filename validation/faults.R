# Shows that calibration.R would notice a wrong sampler. It builds a copy of the package that can
# have any one statistical fault, and succeeds only if the calibration fails on each.
#   Rscript validation/faults.R [pattern of the faults to plant]

# Each fault that the header describes, with the case of calibration.R that must catch it.
header <- "src/core/bayes/planted_faults.h"
cases <- c(
  kDegreeOfFreedom = "BayesC", kResidualWeights = "BayesC", kPriorOdds = "BayesC",
  kBetaDraw = "BayesC, fixed variance", kOwnVariance = "BayesA",
  kJointMoveAccepted = "BayesC, full sweeps", kRescalingJacobian = "ridge",
  kLiabilityWeights = "ordered", kVisitChance = "BayesC, very sparse",
  kRelaxedNoise = "BayesC, very sparse", kRescalingNoise = "BayesC, sparse",
  kSwapCost = "BayesC, sparse", kWalkKeepsDirection = "BayesC, many markers",
  kColumnSpread = "correlated BayesC, fixed pleiotropy",
  kEmptyPattern = "correlated BayesC, low pleiotropy",
  kPleiotropy = "correlated BayesC, many markers", kGapRegression = "animal model",
  kPadding = "correlated ridge, own weights", kSplit = "slopes", kMateNoise = "animal model",
  kCoupling = "single-step, large families", kRowJacobian = "animal model",
  kRowEffects = "animal model", kShiftPrior = "animal model",
  kScaleJacobian = "animal model", kLiabilityMean = "ordered and continuous"
)
faults <- grep(c(commandArgs(TRUE), "")[[1]], names(cases), value = TRUE)
if (length(faults) == 0) stop("The faults are ", toString(names(cases)), ".", call. = FALSE)

# The copy keeps the files' dates, so that objects which are already built are used again.
copy <- file.path(tempdir(), "cubreed")
library <- file.path(tempdir(), "library")
dir.create(copy)
dir.create(library)
sources <- c("DESCRIPTION", "NAMESPACE", "configure", "cleanup", "R", "src")
stopifnot(file.copy(sources, copy, recursive = TRUE, copy.date = TRUE))

makevars <- file.path(tempdir(), "Makevars")
own_makevars <- unlist(lapply(tools::makevars_user(), readLines))
writeLines(c(own_makevars, "CPPFLAGS += -DCUBREED_PLANTS_FAULTS"), makevars)
Sys.setenv(
  CUBREED_CUDA = "no", CUBREED_FAULT = 0, R_MAKEVARS_USER = makevars,
  R_LIBS = paste(c(library, .libPaths()), collapse = ":")
)
# make does not notice a new flag, but it compiles again whatever includes a newer header.
stopifnot(Sys.setFileTime(file.path(copy, header), Sys.time()))
log <- tempfile()
status <- system2(file.path(R.home("bin"), "R"), c("CMD INSTALL -l", library, copy), log, log)
if (status != 0) stop(paste(readLines(log), collapse = "\n"))

in_header <- sub("^  (k\\w+),.*", "\\1", grep("^  k\\w+,", readLines(header), value = TRUE))
stopifnot(setequal(in_header[-1], names(cases)))
caught <- vapply(faults, function(fault) {
  cat("\nWith", fault, "\n")
  Sys.setenv(CUBREED_FAULT = match(fault, in_header) - 1)
  command <- c("validation/calibration.R", "cpu", shQuote(sprintf("^%s$", cases[[fault]])))
  # A failed calibration ends with the status 3, and an error with 1.
  system2(file.path(R.home("bin"), "Rscript"), command) == 3
}, TRUE)
cat("\nCaught", sum(caught), "of", length(caught), "faults.\n")
quit(status = !all(caught))
