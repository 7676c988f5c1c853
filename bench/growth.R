# The time and memory of each function for pedigrees, mixed models and checks of genotypes, on a
# usual herd and on one ten times as large; and how soon a call past a stated limit is refused.
#   Rscript bench/growth.R [pattern of the cases to run]
library(cubreed)
source("bench/tools.R")

animals <- c(usual = 5000, tenfold = 50000)

# Five generations with two traits, a fifth of them genotyped at 10,000 markers.
make_herd <- function(n) {
  herd <- simulate_population(n, 1e4,
    seed = 1, generations = 5, genotyped = 0.2, traits = 2, missing_rate = 0.005
  )
  pedigree <- transform(herd$pedigree, born = 2020 + herd$pedigree$generation)
  records <- transform(herd$phenotypes, pen = factor(seq_len(n) %% (n / 50)))
  genotypes <- herd$genotypes
  typed <- records[records$id %in% rownames(genotypes), ]
  grouped <- pedigree
  grouped[is.na(grouped$sire), c("sire", "dam")] <- rep_len(c("A", "B"), sum(is.na(grouped$sire)))
  list(
    pedigree = pedigree, grouped = as_pedigree(grouped, groups = c("A", "B")), records = records,
    genotypes = genotypes, typed = typed, young = utils::tail(pedigree$id, n / 5),
    known = list("genetic(id)" = 0.5, residual = 0.5)
  )
}

# Where a case has two calls, the first is not timed, and the second has its result as `before`.
single_step <- quote(fit_blup(y1 ~ pen, records, genotypes, pedigree, variances = known))
gblup <- quote(fit_blup(y1 ~ sex, typed, genotypes))
growing <- list(
  read_pedigree = alist(write_report(pedigree, "pedigree.csv"), read_pedigree("pedigree.csv")),
  age_classes = alist(age_classes(pedigree, years = 3)),
  "relationship_matrix, the inverse of A" = alist(relationship_matrix(pedigree, inverse = TRUE)),
  "relationship_matrix, H of the youngest" = alist(
    relationship_matrix(pedigree, genotypes, young[seq_len(length(young) / 5)])
  ),
  estimate_gamma = alist(estimate_gamma(grouped, genotypes)),
  check_parentage = alist(check_parentage(genotypes, pedigree, search = "all")),
  check_sex = alist(check_sex(genotypes, typed, chromosome = "10")),
  find_carriers = alist(find_carriers(genotypes, colnames(genotypes)[1:10], rep("A", 10))),
  impute_genotypes = alist(
    seq_len(nrow(genotypes)) %% 2 == 0,
    impute_genotypes(genotypes[before, 4 * 1:250], genotypes[!before, 1:1000], seed = 1)
  ),
  "fit_blup, two traits by pedigree" = alist(
    fit_blup(cbind(y1, y2) ~ pen, records, pedigree = pedigree, correlated = TRUE)
  ),
  "fit_blup, single-step" = list(single_step),
  "fit_blup, metafounders" = alist(
    fit_blup(y1 ~ pen, records, genotypes, grouped, variances = known, metafounders = TRUE)
  ),
  "fit_bayes, single-step, 200 iterations" = alist(
    fit_bayes(y1 ~ pen, records, genotypes, pedigree = pedigree, iterations = 200, chains = 1)
  ),
  forward_validate = list(single_step, quote(forward_validate(before, young))),
  "write_report, a page" = list(single_step, quote(write_report(before, "fit.html"))),
  gwas = list(gblup, quote(gwas(before))),
  anova = list(gblup, quote(stats::anova(before))),
  "predict, a table" = list(gblup, quote(predict(before, typed))),
  "predict_crosses, usefulness" = list(gblup, quote({
    lines <- as_genotypes(2 * (as.matrix(genotypes[seq_len(nrow(typed) / 5), ]) > 0), genotypes$map)
    predict_crosses(before, lines, what = "usefulness")
  })),
  select_training = alist(grm(genotypes), select_training(before, nrow(before) / 20))
)

# These run on the larger herd.
refused <- list(
  "select_training, 20,001 individuals" = alist(
    structure(diag(20001), dimnames = list(1:20001, 1:20001)), select_training(before, 10)
  ),
  "relationship_matrix, past the memory" = alist(
    data.frame(id = 1:1e6, sire = NA, dam = NA), relationship_matrix(before)
  ),
  "fit_blup, an exact solver for 50,000" = alist(
    fit_blup(y1 ~ pen, records, genotypes, pedigree, solver = "exact")
  ),
  "fit_blup, 500 columns" = alist(fit_blup(y1 ~ diag(0 + pen | genetic(id)), typed, genotypes)),
  "fit_blup, 1,275 parameters" = alist(
    transform(typed, site = factor(seq_along(id) %% 50)),
    fit_blup(y1 ~ (0 + site | genetic(id)), before, genotypes)
  ),
  "fit_bayes, 17 columns" = alist(
    transform(typed, site = factor(seq_along(id) %% 17)),
    fit_bayes(y1 ~ (0 + site | genetic(id)), before, genotypes)
  ),
  "vcov, too many solves" = alist(
    fit_blup(y1 ~ factor(seq_along(id) %% 5000), records, pedigree = pedigree,
      variances = known, solver = "iterative", reliability = FALSE
    ),
    stats::vcov(before)
  ),
  "legendre, degree 21" = alist(legendre(records$y1, 21)),
  "simulate_population, 101 traits" = alist(simulate_population(1e6, traits = 101))
)

run_case <- function(calls, path) {
  library(cubreed)
  setwd(tempdir())
  herd <- readRDS(path)
  quietly <- function(call) suppressWarnings(suppressMessages(eval(call, herd)))
  if (length(calls) == 2) herd$before <- quietly(calls[[1]])
  gc()
  cat("5", file = "/proc/self/clear_refs") # The peak is counted from here.
  seconds <- system.time({
    error <- rlang::catch_cnd(quietly(calls[[length(calls)]]), "cubreed_error")
  })
  list(seconds = seconds[["elapsed"]], error = if (is.null(error)) "" else class(error)[[1]])
}

paths <- vapply(animals, function(n) {
  path <- tempfile()
  saveRDS(make_herd(n), path, compress = FALSE)
  path
}, "")
run_cases <- function(cases, paths) {
  names <- grep(c(commandArgs(TRUE), "")[[1]], names(cases), value = TRUE)
  rows <- lapply(names, function(name) {
    sizes <- lapply(paths, in_fresh_process, measure = run_case, calls = cases[[name]])
    message(name, ": ", toString(vapply(sizes, `[[`, 0, "seconds")), " s")
    data.frame(case = name, sizes)
  })
  if (length(rows) > 0) report(do.call(rbind, rows))
}
run_cases(growing, paths)
run_cases(refused, paths["tenfold"])
