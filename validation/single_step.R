# Holds single-step to simulated truth. Each check prints its figures, and fails if they are off.
#
#   Rscript validation/single_step.R [replicates] [check ...]
#
#   genomic    Young animals under genomic selection, against the pedigree or the genotyped alone
#   records    The same, where parents are chosen on their own records
#   new        The errors and reliabilities that predict() gives newly genotyped animals
#   null       The p-values of gwas() where no marker has more than its share of the variance
#   weights    The markers' variances from a Bayesian fit, where a few QTL are large
library(cubreed)

arguments <- commandArgs(TRUE)
replicates <- as.integer(c(arguments, 30)[[1]])
h2 <- 0.3
known <- list("genetic(id)" = h2, residual = 1 - h2)

# The last generation has no records yet. The genotyped are `young` if in it, and else `older`.
with_roles <- function(herd) {
  animals <- herd$phenotypes
  is_young <- animals$generation == max(animals$generation)
  is_genotyped <- animals$id %in% rownames(herd$genotypes)
  c(herd, list(
    records = animals[!is_young & !is.na(animals$y), ], young = animals$id[is_young & is_genotyped],
    older = animals$id[!is_young & is_genotyped],
    truth = stats::setNames(animals$true_value, animals$id)
  ))
}

simulate_herd <- function(seed, n, markers, qtl, ...) {
  with_roles(simulate_population(n, markers, qtl, h2, seed, generations = 5, genotyped = 0.3, ...))
}

# As in dairy cattle, only females have records. All males are genotyped, and a third of the
# females. Each generation's sires are its best by single-step, before their sisters have records.
# The markers are unlinked, and all are QTL.
breed_on_markers <- function(seed, size = 600, markers = 300, sires = 15) {
  set.seed(seed)
  p <- stats::runif(markers, 0.1, 0.9)
  effect <- stats::rnorm(markers) * sqrt(h2 / sum(2 * p * (1 - p)))
  gametes <- function(chance) matrix(stats::rbinom(length(chance), 1, chance), size)
  parents <- list(sire = NA, dam = NA)
  chances <- rep(list(rep(p, each = size)), 2)
  animals <- calls <- NULL
  for (generation in 1:5) {
    id <- paste(generation, seq_len(size))
    counts <- gametes(chances[[1]]) + gametes(chances[[2]])
    dimnames(counts) <- list(id, paste0("m", seq_len(markers)))
    is_male <- seq_len(size) %% 2 == 0
    true_value <- c(counts %*% effect) - sum(2 * p * effect)
    y <- replace(true_value + stats::rnorm(size, sd = sqrt(1 - h2)), is_male, NA)
    animals <- rbind(animals, data.frame(id, parents, generation, y, true_value))
    calls <- rbind(calls, counts[is_male | seq_len(size) %% 3 == 0, ])
    herd <- with_roles(list(
      phenotypes = animals, genotypes = as_genotypes(calls), pedigree = as_pedigree(animals[1:3])
    ))
    males <- id[is_male]
    if (generation %in% 2:4) {
      males <- males[order(-values_of(fit_herd(herd, herd$genotypes, herd$pedigree))[males])]
    }
    parents <- lapply(list(sire = males[seq_len(sires)], dam = id[!is_male]), sample, size, TRUE)
    chances <- lapply(parents, function(parent) counts[parent, ] / 2)
  }
  herd
}

fit_herd <- function(herd, ..., reliability = FALSE) {
  suppressMessages(fit_blup(y ~ 1, herd$records, ...,
    variances = known, reliability = reliability, progress = FALSE
  ))
}

values_of <- function(fit, base = NULL) {
  values <- breeding_values(fit, base)
  stats::setNames(values$gebv, values$id)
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
# the young, and `size` its absolute value, in genetic standard deviations.
young_figures <- function(herd) {
  truth <- herd$truth[herd$young] - mean(herd$truth[herd$older])
  fits <- list(
    single_step = fit_herd(herd, herd$genotypes, herd$pedigree),
    pedigree = fit_herd(herd, pedigree = herd$pedigree), genotyped = fit_herd(herd, herd$genotypes)
  )
  lapply(fits, function(fit) {
    gebv <- values_of(fit, herd$older)[herd$young]
    bias <- mean(gebv - truth) / sqrt(h2)
    slope <- stats::cov(gebv, truth) / stats::var(gebv)
    c(accuracy = stats::cor(gebv, truth), slope = slope, bias = bias, size = abs(bias))
  })
}

# Single-step must be more accurate than both rivals, and less biased than those that are `biased`.
check_rivals <- function(title, simulate, biased) {
  figures <- replicate_check(title, function(seed) young_figures(simulate(seed)))
  lead <- function(rival, name) {
    figures[[paste0("single_step.", name)]] - figures[[paste(rival, name, sep = ".")]]
  }
  for (rival in c("pedigree", "genotyped")) stopifnot(is_positive(lead(rival, "accuracy")))
  for (rival in biased) stopifnot(is_positive(-lead(rival, "size")))
}

check_genomic <- function() {
  rivals <- c("pedigree", "genotyped")
  check_rivals("Young animals under genomic selection", breed_on_markers, rivals)
}

# The pedigree's fit has all that the parents were chosen on, so it has no bias to better.
check_records <- function() {
  simulate <- function(seed) simulate_herd(seed, 4000, 1000, 200)
  check_rivals("Young animals, from parents with the best records", simulate, "genotyped")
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
        reached = 1 - mean((new$gebv - truth)^2) / mean(truth^2),
        refit = stats::cor(new$gebv, refit)
      )
    })
  })
  # Without parents the error is overstated, since the markers tell something of their part too.
  stopifnot(
    is_near(figures$parents.error_over_pev, 1), !is_positive(figures$alone.error_over_pev - 1),
    is_near(figures$parents.reached - figures$parents.reported, 0)
  )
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
  genomic = check_genomic, records = check_records, new = check_new, null = check_null,
  weights = check_weights
)
for (name in if (length(arguments) > 1) arguments[-1] else names(checks)) checks[[name]]()
