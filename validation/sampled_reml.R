# Holds Monte Carlo REML to exact REML, over replicates: how far apart their estimates are in
# standard errors, and whether the Monte Carlo error that a fit reports is the true one.
#   Rscript validation/sampled_reml.R [REPLICATES] [PATTERN]
# Each replicate has its own samples, and for a simulated study its own data. The small studies have
# 140 records, where the likelihood is far from a quadratic and many peaks are on a boundary. Those
# of real data run if CUBREED_DATA is set.

library(cubreed)
options(cubreed.threads = 1, width = 120)
arguments <- commandArgs(TRUE)
replicates <- as.integer(c(arguments, 20)[[1]])
pattern <- c(arguments[-1], "")[[1]]
helpers <- new.env(parent = asNamespace("cubreed"))
invisible(testthat::source_test_helpers("tests/testthat", helpers))

# A study is a function of the replicate's number. It returns a function that fits with any options.
small <- function(terms, source, ...) {
  function(seed) {
    case <- helpers$mixed_case(terms, source, seed, ...)
    function(...) helpers$fit_case(case, ...)
  }
}

fitter <- function(formula, data, genotypes = NULL, pedigree = NULL, correlated = FALSE) {
  function(...) {
    fit_blup(formula, data, genotypes, pedigree,
      correlated = correlated, ..., device = "cpu", progress = FALSE
    )
  }
}

studies <- list(
  "small: animal and pen" = small(c("animal", "pen"), "pedigree"),
  "small: maternal" = small("both", "pedigree"),
  "small: two traits" = small(list(y = "animal", z = "animal"), "pedigree"),
  "small: residuals by group" = small("animal", "genotypes", residual_by = "env"),
  "small: cs()" = small("one_correlation", "pedigree"),
  "small: fa()" = small("factors", "pedigree"),
  "small: ar1()" = small(c("animal", "field"), "pedigree"),
  "single-step of 1,500" = function(seed) {
    herd <- simulate_population(1500, 300, seed = seed, generations = 5, genotyped = 0.2)
    fitter(y ~ sex, herd$phenotypes, herd$genotypes, herd$pedigree)
  }
)

real_studies <- list(
  gryphons = function(seed) {
    records <- helpers$read_real("gryphon", "records.csv")
    formula <- bwt ~ factor(sex) + (1 | year) + (1 | dam)
    fitter(formula, records, pedigree = helpers$real_pedigree("gryphon"))
  },
  cows = function(seed) {
    formula <- milk / 1000 ~ factor(lact) + log(dim) + (1 | id) + (1 | herd)
    fitter(formula, helpers$read_real("milk", "records.csv"), NULL, helpers$real_pedigree("milk"))
  }
)
if (nzchar(Sys.getenv("CUBREED_DATA"))) studies <- c(studies, real_studies)

# A row for each variance, covariance and autocorrelation that has a standard error in both fits.
run_study <- function(study, seed) {
  withr::local_options(cubreed.skipped_samples = 1000L * seed)
  fit <- study(seed)
  by_solver <- function(x) suppressMessages(suppressWarnings(fit(solver = x, reliability = FALSE)))
  exact <- by_solver("exact")
  sampled <- by_solver("iterative")
  own <- helpers$parameter_vector
  rows <- data.frame(
    gap = (own(sampled) - own(exact)) / own(exact, "sd"),
    reported = own(sampled, "mcse") / own(exact, "sd")
  )
  reml <- sampled$traits[[1]]$reml
  there <- suppressMessages(fit(variances = sampled, solver = "exact", reliability = FALSE))
  data.frame(unique(rows[is.finite(rows$gap), ]),
    seed = seed, samples = reml$monte_carlo$samples, converged = reml$converged,
    loss = c(stats::logLik(exact)) - c(stats::logLik(there))
  )
}

# An estimate that is z standard errors from the peak of a quadratic loses z^2 / 2 of the
# log-likelihood. A fit that is far from the exact one, and loses less than half of that, is on a
# flat `ridge` or at another peak, where the standard errors understate what the data leave open.
# Those fits are counted, and are left out of the figures that follow.
summarise <- function(rows) {
  fits <- rows[!duplicated(rows$seed), ]
  is_far <- abs(rows$gap) > 1 / 3
  ridge <- unique(rows$seed[is_far & rows$loss < rows$gap^2 / 4])
  rest <- rows[!rows$seed %in% ridge, ]
  data.frame(
    converged = mean(fits$converged), samples = stats::median(fits$samples),
    most_loss = max(fits$loss), beyond_third = length(unique(rows$seed[is_far])),
    ridge = length(ridge), mean_gap = mean(rest$gap), rms_gap = sqrt(mean(rest$gap^2)),
    largest = max(abs(rest$gap)),
    over_reported = sqrt(mean((rest$gap / rest$reported)^2, na.rm = TRUE))
  )
}

results <- do.call(rbind, lapply(studies[grep(pattern, names(studies))], function(study) {
  summarise(do.call(rbind, lapply(seq_len(replicates), run_study, study = study)))
}))
print(results, digits = 2)

stopifnot(
  results$converged == 1, results$rms_gap < 0.13, results$most_loss < 0.25,
  sum(results$beyond_third) <= 1 + 0.02 * replicates * nrow(results),
  results$beyond_third[!startsWith(rownames(results), "small")] <= 1,
  abs(log(results$over_reported)) < 0.15 + 3 / sqrt(2 * replicates)
)
