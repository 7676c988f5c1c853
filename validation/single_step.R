# Holds single-step to simulated truth. Each check prints its figures, and fails if they are off.
#
#   Rscript validation/single_step.R [replicates] [check ...]
#
#   selection  Young animals under selection, against the pedigree or the genotyped alone
#   new        The errors and reliabilities that predict() gives newly genotyped animals
#   null       The p-values of gwas() where no marker has more than its share of the variance
#   weights    The markers' variances from a Bayesian fit, where a few QTL are large
library(cubreed)

arguments <- commandArgs(TRUE)
replicates <- as.integer(c(arguments, 30)[[1]])
h2 <- 0.3
known <- list("genetic(id)" = h2, residual = 1 - h2)

# Five generations, of which the last has no records yet. `young` are its genotyped.
simulate_herd <- function(seed, n, markers, qtl, ...) {
  herd <- simulate_population(n, markers, qtl, h2, seed, generations = 5, genotyped = 0.3, ...)
  animals <- herd$phenotypes
  is_young <- animals$generation == max(animals$generation)
  is_genotyped <- animals$id %in% rownames(herd$genotypes)
  c(herd, list(
    records = animals[!is_young, ], young = animals$id[is_young & is_genotyped],
    older = animals$id[!is_young & is_genotyped],
    truth = stats::setNames(animals$true_value, animals$id)
  ))
}

fit_herd <- function(herd, ..., reliability = FALSE) {
  suppressMessages(fit_blup(y ~ 1, herd$records, ...,
    variances = known, reliability = reliability, progress = FALSE
  ))
}

values_of <- function(fit, base = NULL) {
  with(breeding_values(fit, base), stats::setNames(gebv, id))
}

# Prints the mean of each figure over the replicates, and returns the figures by replicate.
replicate_check <- function(title, one) {
  figures <- do.call(rbind, lapply(seq_len(replicates), function(seed) unlist(one(seed))))
  cat("\n", title, "\n", sep = "")
  print(round(cbind(mean = colMeans(figures), se = apply(figures, 2, standard_error)), 4))
  as.data.frame(figures)
}

standard_error <- function(x) stats::sd(x) / sqrt(length(x))
is_near <- function(x, expected) abs(mean(x) - expected) < 4 * standard_error(x)
is_positive <- function(x) mean(x) > 2 * standard_error(x)

# Values are relative to the older genotyped, whom all three fits have. `bias` is the mean error of
# the young, `size` its absolute value, and `kept` the mean error of the fifth that a genomic test
# keeps, all in genetic standard deviations.
check_selection <- function() {
  figures <- replicate_check("Young animals under selection", function(seed) {
    herd <- simulate_herd(seed, 4000, 1000, 200)
    values <- lapply(list(
      single_step = fit_herd(herd, herd$genotypes, herd$pedigree),
      pedigree = fit_herd(herd, pedigree = herd$pedigree), genotyped = fit_herd(herd, herd$genotypes)
    ), function(fit) values_of(fit, herd$older)[herd$young])
    truth <- herd$truth[herd$young] - mean(herd$truth[herd$older])
    is_kept <- values$genotyped > stats::quantile(values$genotyped, 0.8)
    lapply(values, function(gebv) {
      error <- (gebv - truth) / sqrt(h2)
      c(
        accuracy = stats::cor(gebv, truth), slope = stats::cov(gebv, truth) / stats::var(gebv),
        bias = mean(error), size = abs(mean(error)), kept = mean(error[is_kept])
      )
    })
  })
  # The pedigree cannot see why animals were kept, and the genotyped alone miss the earlier selection.
  with(figures, stopifnot(
    is_positive(single_step.accuracy - pedigree.accuracy),
    is_positive(single_step.accuracy - genotyped.accuracy),
    mean(single_step.size) < min(mean(pedigree.size), mean(genotyped.size)),
    is_positive(abs(pedigree.kept) - abs(single_step.kept)),
    is_positive(abs(genotyped.slope - 1) - abs(single_step.slope - 1))
  ))
}

# Adds to a herd's values and records a part that is dropped down its pedigree, as this `share`.
with_polygenic_part <- function(herd, share) {
  related <- relationship_matrix(herd$pedigree, progress = FALSE)
  polygenic <- drop(crossprod(chol(related), stats::rnorm(nrow(related)))) * sqrt(share * h2)
  truth <- (herd$truth - mean(herd$truth[herd$older])) * sqrt(1 - share) + polygenic
  herd$records$y <- herd$records$y + (truth - herd$truth)[herd$records$id]
  replace(herd, "truth", list(truth))
}

# The young are predicted from a fit that has neither their genotypes nor their rows. Their parents
# are chosen at random, since reliabilities are of the variance before any selection. `refit` is the
# correlation with the values of a fit that has them.
check_new <- function() {
  figures <- replicate_check("Newly genotyped animals", function(seed) {
    set.seed(seed)
    herd <- with_polygenic_part(simulate_herd(seed, 1250, 500, 500, selection = "random"), 0.2)
    fit <- function(genotypes, pedigree, ...) {
      fit_herd(herd, genotypes, pedigree, polygenic = 0.2, align = FALSE, ...)
    }
    earlier <- herd$pedigree[herd$pedigree$id %in% herd$records$id, ]
    earlier <- fit(herd$genotypes[herd$older, ], earlier, reliability = TRUE)
    refit <- values_of(fit(herd$genotypes, herd$pedigree))[herd$young]
    truth <- herd$truth[herd$young]
    lapply(list(parents = herd$pedigree, alone = NULL), function(pedigree) {
      new <- predict(earlier, herd$genotypes[herd$young, ], pedigree = pedigree, progress = FALSE)
      c(
        error_over_pev = mean((new$gebv - truth)^2 / new$pev), reported = mean(new$reliability),
        reached = 1 - mean((new$gebv - truth)^2) / mean(truth^2), refit = stats::cor(new$gebv, refit)
      )
    })
  })
  with(figures, stopifnot(
    is_near(parents.error_over_pev, 1), is_near(parents.reached - parents.reported, 0),
    is_near(alone.error_over_pev, 1), is_near(alone.reached - alone.reported, 0)
  ))
}

# Every marker is a QTL, as the model has it. The figures are the shares of p-values below a level.
check_null <- function() {
  figures <- replicate_check("Null p-values", function(seed) {
    herd <- simulate_herd(seed, 750, 400, 400)
    fit <- function(solver) fit_herd(herd, herd$genotypes, herd$pedigree, solver = solver)
    tests <- list(
      exact = gwas(fit("exact"), progress = FALSE),
      simulated = gwas(fit("iterative"), samples = 20, progress = FALSE)
    )
    lapply(tests, function(x) colMeans(outer(x$p, c("0.05" = 0.05, "0.01" = 0.01), `<`), TRUE))
  })
  stopifnot(mapply(is_near, figures, c(0.05, 0.01)))
}

# The figures are the accuracies of the young.
check_weights <- function() {
  figures <- replicate_check("Weights from BayesC, with 10 QTL", function(seed) {
    herd <- simulate_herd(seed, 4000, 1000, 10, selection = "random")
    bayes <- suppressWarnings(fit_bayes(y ~ 1, herd$records[herd$records$id %in% herd$older, ],
      herd$genotypes,
      prior = bayes_c(0.98), iterations = 1500, seed = seed, progress = FALSE
    ), "cubreed_warning_convergence")
    lapply(list(
      equal = fit_herd(herd, herd$genotypes, herd$pedigree), bayes = bayes,
      weighted = fit_herd(herd, herd$genotypes, herd$pedigree, marker_weights = bayes)
    ), function(fit) stats::cor(values_of(fit)[herd$young], herd$truth[herd$young]))
  })
  stopifnot(is_positive(figures$weighted - figures$equal))
}

checks <- list(
  selection = check_selection, new = check_new, null = check_null, weights = check_weights
)
for (name in if (length(arguments) > 1) arguments[-1] else names(checks)) checks[[name]]()
