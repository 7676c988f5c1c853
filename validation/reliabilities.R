# Holds the approximate reliabilities of fit_blup() to the exact ones, and prints the table of
# docs/reliabilities.md. Each fit has no more solves than a national one would. It fails if, among
# everyone, they correlate less than 0.98 or the slope is not within 0.05 of 1.
#
#   CUBREED_DATA=folder Rscript validation/reliabilities.R [animals] [pattern of the cases' names]
library(cubreed)
`%||%` <- rlang::`%||%`
source("tests/testthat/helper-reliability-cases.R")

arguments <- commandArgs(TRUE)
animals <- as.integer(c(arguments, 4000)[[1]])
pattern <- if (length(arguments) > 1) arguments[[2]] else ""

with_arguments <- function(cases, label, ...) {
  cases <- lapply(cases, function(case) function() case(animals, ...))
  rlang::set_names(cases, paste(label, names(cases)))
}

plain <- function(..., n = animals) reliability_cases$plain(n, ...)
cases <- c(
  with_arguments(reliability_cases, "pedigree:"),
  with_arguments(reliability_cases, "single-step:", genotyped = 0.25),
  list(
    "single-step: few markers" = function() plain(genotyped = 0.5, markers = 150),
    "single-step: many markers" = function() plain(genotyped = 0.25, markers = 10000),
    "single-step: polygenic 0.4" = function() c(plain(genotyped = 0.25), polygenic = 0.4),
    "single-step: three breeds" = function() {
      plain(genotyped = 0.25, breeds = 3, crossbreds = animals %/% 5)
    },
    "genotypes: plain" = function() genotypes_alone(plain(genotyped = 1, n = animals / 2)),
    "genotypes: litters" = function() {
      genotypes_alone(reliability_cases$litters(animals / 2, genotyped = 1))
    },
    "genotypes: dairy" = function() {
      genotypes_alone(reliability_cases$dairy(animals / 2, genotyped = 1))
    },
    "genotypes: three traits" = function() {
      genotypes_alone(reliability_cases$three_traits(animals / 2, genotyped = 1))
    }
  )
)

folder <- Sys.getenv("CUBREED_DATA")
path <- function(...) file.path(folder, ...)
real_case <- function(name, file, formula, variances, ...) {
  list(
    formula = formula, data = read_phenotypes(path(name, file)), variances = variances,
    pedigree = if (file.exists(path(name, "pedigree.csv"))) {
      suppressMessages(read_pedigree(path(name, "pedigree.csv")))
    }, ...
  )
}
real_cases <- list(
  "pine: single-step" = function() {
    ids <- as.character(utils::read.csv(path("pine", "genotyped_655.csv"))$id)
    real_case("pine", "phenotypes.csv", dbh ~ 1, list("genetic(id)" = 1.32, residual = 1.24),
      genotypes = read_genotypes(path("pine", "pine.bed"))[ids, ]
    )
  },
  "milk: repeated" = function() {
    real_case(
      "milk", "records.csv", milk / 1000 ~ factor(lact) + factor(herd) + (1 | id),
      list("genetic(id)" = 1.08, id = 4.15, residual = 9.55)
    )
  },
  "gryphon: dams and years" = function() {
    real_case(
      "gryphon", "records.csv", bwt ~ factor(sex) + (1 | year) + (1 | dam),
      list("genetic(id)" = 2.3, year = 0.88, dam = 1.12, residual = 1.63)
    )
  },
  "wheat: genotypes" = function() {
    real_case("wheat", "phenotypes.csv", E1 ~ 1, list("genetic(id)" = 0.3, residual = 0.54),
      genotypes = read_genotypes(path("wheat", "genotypes.csv"), markers_in = "columns")
    )
  },
  "mice: genotypes and cages" = function() {
    genotypes_alone(real_case("mice", "phenotypes.csv", weight ~ sex + (1 | cage),
      list("genetic(id)" = 2.5, cage = 2.3, residual = 3.5),
      genotypes = read_genotypes(path("mice", "mice.bed"))
    ))
  }
)
if (dir.exists(folder)) cases <- c(cases, real_cases)

# Of the traits or components, the one with the lowest correlation.
compare <- function(case) {
  exact <- fit_reliability_case(case, solver = "exact")
  approximate <- approximate_fit(case, list(samples = 12, coefficients = 0))
  everyone <- unique(breeding_values(exact)$id)
  genotyped <- intersect(everyone, rownames(case$genotypes))
  sets <- list(
    all = everyone, genotyped = genotyped,
    ungenotyped = if (length(genotyped) > 0) setdiff(everyone, genotyped),
    young = setdiff(everyone, c(case$data$id, case$pedigree$sire, case$pedigree$dam))
  )
  lapply(sets, function(ids) {
    if (length(ids) >= 50) {
      figures <- reliability_agreement(approximate, exact, ids)
      figures[which.min(figures[, "correlation"]), ]
    }
  })
}

cat("| Case | Everyone | Genotyped | Ungenotyped | Young | Bias |\n|---|---|---|---|---|---|\n")
overall <- vapply(grep(pattern, names(cases), value = TRUE), function(name) {
  figures <- compare(cases[[name]]())
  cells <- vapply(figures, function(x) toString(sprintf("%.3f; %.2f", x[1], x[2])), "")
  bias <- sprintf("%+.3f", figures$all[["bias"]])
  cat("|", paste(c(name, cells, bias), collapse = " | "), "|\n")
  figures$all
}, numeric(4))
stopifnot(overall["correlation", ] >= 0.98, abs(overall["slope", ] - 1) <= 0.05)
