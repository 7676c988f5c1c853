# Times whole REML fits, beside GEMMA or lme4 where those can fit the model, with their peak memory.
#   Rscript bench/mixed_models.R cpu [pattern]     on 2 cores; needs gemma, lme4 and CUBREED_DATA
#   Rscript bench/mixed_models.R cuda [pattern]    needs CUBREED_DATA
# Each case has a process of its own. A case that takes under 10 s is run three times more, and
# `seconds` is the median of those. docs/performance.md has the results.
source("bench/tools.R")
arguments <- commandArgs(TRUE)
device <- match.arg(arguments[[1]], c("cpu", "cuda"))
threads <- if (device == "cpu") 2 else cores

real <- function(...) file.path(Sys.getenv("CUBREED_DATA"), ...)

fit <- function(...) {
  suppressMessages(cubreed::fit_blup(..., device = device, threads = threads, progress = FALSE))
}

# Each case prepares its data, and returns the function to time.
milk <- function(program) {
  records <- utils::read.csv(real("milk", "records.csv"))
  pedigree <- cubreed::read_pedigree(real("milk", "pedigree.csv"))
  function() {
    fit(milk / 1000 ~ factor(lact) + log(dim) + (1 | id) + (1 | herd), records, pedigree = pedigree)
  }
}

# Ten generations, each from 200 sires. A contemporary group has 50 animals of one generation.
animal_model <- function(program, size = 1e4) {
  set.seed(1)
  generation <- rep(0:9, each = size)
  parent <- function(first, count) {
    ifelse(generation > 0, (generation - 1) * size + first + sample(count, 10 * size, TRUE), NA)
  }
  pedigree <- data.frame(id = seq_along(generation), sire = parent(0, 200))
  pedigree$dam <- parent(size / 2, size / 2)
  value <- stats::rnorm(10 * size, sd = ifelse(generation > 0, sqrt(0.5), 1))
  for (born in split(pedigree, generation)[-1]) {
    value[born$id] <- value[born$id] + (value[born$sire] + value[born$dam]) / 2
  }
  group <- factor(generation * size / 50 + sample(size / 50, 10 * size, TRUE))
  y <- value + stats::rnorm(nlevels(group))[group] + stats::rnorm(10 * size, sd = 1.5)
  records <- data.frame(id = pedigree$id, group, y)
  function() fit(y ~ group, records, pedigree = pedigree)
}

repeated_records <- function(program) {
  herd <- cubreed::simulate_population(200, 50000, seed = 1)
  set.seed(1)
  records <- herd$phenotypes[rep(1:200, 1000), c("id", "y")]
  records$age <- stats::rnorm(2e5)
  records$y <- records$y + records$age + stats::rnorm(2e5)
  function() fit(y ~ age + (1 | id), records, herd$genotypes)
}

crossed_factors <- function(program) {
  herd <- cubreed::simulate_population(500, 5000, seed = 1)
  set.seed(1)
  records <- herd$phenotypes[rep(1:500, 40), c("id", "true_value")]
  records[c("herd", "day")] <- lapply(1:2, function(k) factor(sample(1000, 2e4, TRUE)))
  fixed <- sin(as.integer(records$herd)) + cos(as.integer(records$day))
  records$y <- records$true_value + fixed + stats::rnorm(2e4)
  switch(program,
    cubreed = function() fit(y ~ herd + day, records, herd$genotypes),
    `cubreed, no genotypes` = function() fit(y ~ herd + day + (1 | id), records),
    `lme4, no genotypes` = function() lme4::lmer(y ~ herd + day + (1 | id), records)
  )
}

# GEMMA's time is that of its relationship matrix and its fit, which it makes for one marker too.
wheat <- function(program) {
  genotypes <- cubreed::read_genotypes(real("wheat", "genotypes.csv"), markers_in = "columns")
  records <- cubreed::read_phenotypes(real("wheat", "phenotypes.csv"))
  if (program == "cubreed") {
    return(function() fit(cbind(E1, E2, E3, E4) ~ 1, records, genotypes, correlated = TRUE))
  }
  folder <- tempfile()
  dir.create(folder)
  setwd(folder)
  counts <- data.frame(colnames(genotypes), "A", "B", t(as.matrix(genotypes)))
  data.table::fwrite(counts, "all.txt", col.names = FALSE)
  data.table::fwrite(counts[1, ], "one.txt", col.names = FALSE)
  data.table::fwrite(records[paste0("E", 1:4)], "traits.txt", sep = "\t", col.names = FALSE)
  gemma <- function(x) stopifnot(system2("gemma", x, stdout = FALSE, stderr = FALSE) == 0)
  function() {
    gemma("-g all.txt -p traits.txt -maf 0 -gk 1 -o k")
    gemma("-g one.txt -p traits.txt -maf 0 -k output/k.cXX.txt -lmm 1 -n 1 2 3 4 -o fit")
  }
}

gblup <- function(program) {
  herd <- cubreed::simulate_population(10000, 50000, seed = 1, missing_rate = 0.01)
  function() fit(y ~ sex, herd$phenotypes, herd$genotypes)
}

soy <- function(program) {
  genotypes <- cubreed::read_genotypes(real("soy", "soy.bed"))
  plots <- cubreed::read_phenotypes(real("soy", "plots.csv.gz"))
  function() {
    fit(yield ~ env + fa(0 + env | genetic(id), rank = 2), plots, genotypes, residual_by = "env")
  }
}

# A fifth of each trait's records are missing.
traits_with_gaps <- function(program) {
  herd <- cubreed::simulate_population(10000, 50000, seed = 1)
  set.seed(1)
  own <- scale(as.matrix(herd$genotypes[, sample(50000, 500)]) %*% matrix(stats::rnorm(2000), 500))
  residuals <- matrix(stats::rnorm(4e4), 1e4) %*% chol(0.5 + diag(4))
  traits <- own %*% chol(0.5 + diag(0.5, 4)) + residuals
  records <- data.frame(id = rownames(herd$genotypes), replace(traits, sample(4e4, 8000), NA))
  function() fit(cbind(X1, X2, X3, X4) ~ 1, records, herd$genotypes, correlated = TRUE)
}

measure <- function(case, program) {
  work <- get(case)(program)
  first <- system.time(result <- work())[["elapsed"]]
  later <- if (first < 10) replicate(3, system.time(work())[["elapsed"]]) else first
  own <- if (inherits(result, "cubreed_fit")) result
  list(
    case = case, program = program, first_s = first, seconds = stats::median(later),
    solver = c(own$models[[1]]$solver, NA)[[1]],
    rounds = c(own$traits[[1]]$reml$iterations, NA)[[1]],
    converged = c(own$traits[[1]]$reml$converged, NA)[[1]]
  )
}

cases <- if (device == "cuda") {
  list(gblup = "cubreed", soy = "cubreed", traits_with_gaps = "cubreed", animal_model = "cubreed")
} else {
  list(
    milk = "cubreed", animal_model = "cubreed", repeated_records = "cubreed",
    crossed_factors = c("cubreed", "cubreed, no genotypes", "lme4, no genotypes"),
    wheat = c("cubreed", "GEMMA"), gblup = "cubreed", soy = "cubreed"
  )
}
cases <- utils::stack(cases)
cases <- cases[grepl(c(arguments, "")[[2]], paste(cases$ind, cases$values)), ]
rows <- Map(in_fresh_process, list(measure), as.character(cases$ind), cases$values)
report(do.call(rbind, rows))
