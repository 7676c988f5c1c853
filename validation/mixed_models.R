# Holds what fit_blup() reports to simulated truth, over replicates: the errors and reliabilities of
# breeding values, heritabilities and genetic correlations, and the intervals of those.
#   Rscript validation/mixed_models.R [REPLICATES]
# Genes are dropped through a pedigree, so no breeding value is drawn from the fitted covariances.

library(cubreed)
options(cubreed.threads = 1, width = 100)
replicates <- as.integer(c(commandArgs(TRUE), 60)[[1]])
size <- 150
loci <- 300

# Four generations of unselected animals, and their allele counts at unlinked loci.
draw_herd <- function() {
  generation <- rep(0:3, each = size)
  parent <- function(among) {
    ifelse(generation > 0, (generation - 1) * size + sample(among, 4 * size, TRUE), NA)
  }
  pedigree <- data.frame(id = seq_along(generation), sire = parent(1:15), dam = parent(16:65))
  counts <- matrix(stats::rbinom(4 * size * loci, 2, 0.5), ncol = loci)
  for (rows in split(pedigree$id, generation)[-1]) {
    gamete <- function(parents) stats::rbinom(size * loci, 1, counts[parents[rows], ] / 2)
    counts[rows, ] <- gamete(pedigree$sire) + gamete(pedigree$dam)
  }
  dimnames(counts) <- list(pedigree$id, paste0("m", seq_len(loci)))
  list(pedigree = pedigree, counts = counts, records = pedigree[generation > 0, ])
}

draw_normal <- function(n, covariance) {
  matrix(stats::rnorm(n * NROW(covariance)), n) %*% chol(covariance)
}

# Breeding values whose covariance in the founders is `covariance`.
draw_values <- function(herd, covariance) {
  (herd$counts - 1) %*% draw_normal(loci, covariance) / sqrt(loci / 2)
}

correlated <- function(variances, correlation) {
  tcrossprod(sqrt(variances)) * (correlation + (1 - correlation) * diag(length(variances)))
}

centred_on <- function(values, rows) {
  sweep(values, 2, colMeans(values[unique(rows), , drop = FALSE]))
}

blup <- function(...) {
  suppressMessages(fit_blup(..., device = "cpu", progress = FALSE))
}

heritability <- function(fit, truth, row = 1) {
  c(unlist(heritabilities(fit)[row, c("estimate", "sd")]), truth = truth)
}

correlation <- function(fit, truth) {
  c(estimate = correlations(fit)[[1]][1, 2], sd = correlations(fit, "sd")[[1]][1, 2], truth = truth)
}

# One trait with h2 = 0.4, of which the genetic `values` have been drawn.
with_trait <- function(records, values) {
  records$y <- values[records$id] + stats::rnorm(nrow(records), sd = sqrt(0.6))
  records
}

# Each gives the `fit`, the true `values` in the order of its breeding values, and any `parameters`.
studies <- list(
  pedigree = function(herd) {
    values <- draw_values(herd, 0.4)
    fit <- blup(y ~ 1, with_trait(herd$records, values), pedigree = herd$pedigree)
    list(fit = fit, values = values, parameters = list(h2 = heritability(fit, 0.4)))
  },
  "two traits, with gaps" = function(herd) {
    values <- draw_values(herd, correlated(c(0.5, 0.4), 0.5))
    records <- herd$records
    records[c("y", "z")] <- values[records$id, ] +
      draw_normal(nrow(records), correlated(c(0.5, 0.6), -0.2))
    records$z[sample(nrow(records), 100)] <- NA
    fit <- blup(cbind(y, z) ~ 1, records, pedigree = herd$pedigree, correlated = TRUE)
    parameters <- list(h2 = heritability(fit, 0.5), correlation = correlation(fit, 0.5))
    list(fit = fit, values = values, parameters = parameters)
  },
  maternal = function(herd) {
    values <- draw_values(herd, correlated(c(0.4, 0.3), -0.2))
    records <- with_trait(herd$records, values[, 1])
    records$y <- records$y + values[records$dam, 2]
    fit <- blup(y ~ (1 | genetic(id, dam)), records, pedigree = herd$pedigree)
    total <- 0.4 + 0.3 - 0.2 * sqrt(0.4 * 0.3) + 0.6
    list(fit = fit, values = values, parameters = list(h2 = heritability(fit, 0.4 / total)))
  },
  "groups of unknown parents" = function(herd) {
    is_imported <- stats::runif(size) < 0.4
    share <- c(is_imported, numeric(3 * size))
    for (k in herd$records$id) share[[k]] <- mean(share[unlist(herd$pedigree[k, -1])])
    pedigree <- herd$pedigree
    pedigree[seq_len(size), c("sire", "dam")] <- ifelse(is_imported, "imported", "local")
    values <- draw_values(herd, 0.4) + centred_on(cbind(share), herd$records$id)
    pedigree <- as_pedigree(pedigree, c("imported", "local"))
    fit <- blup(y ~ 1, with_trait(herd$records, values), pedigree = pedigree)
    list(fit = fit, values = values, parameters = list(h2 = heritability(fit, 0.4)))
  },
  "single-step" = function(herd) {
    values <- draw_values(herd, 0.4)
    genotypes <- as_genotypes(herd$counts[-seq_len(2.5 * size), ])
    fit <- blup(y ~ 1, with_trait(herd$records, values), genotypes, herd$pedigree)
    # The errors leave out a shift of all the values.
    values <- values + mean((breeding_values(fit)$gebv - values)[herd$records$id])
    list(fit = fit, values = values, parameters = list(h2 = heritability(fit, 0.4)))
  },
  "a known gene" = function(herd) {
    records <- herd$records[seq_len(2 * size), ]
    values <- centred_on(draw_values(herd, 0.4) + 0.7 * herd$counts[, 1], records$id)
    fit <- blup(y ~ marker("m1"), with_trait(records, values), as_genotypes(herd$counts))
    list(fit = fit, values = values)
  },
  "three environments" = function(herd) {
    lines <- list(counts = herd$counts[seq_len(size), ])
    values <- centred_on(draw_values(lines, correlated(rep(0.6, 3), 0.5)), 1:120)
    plots <- expand.grid(id = 1:120, env = factor(1:3), rep = 1:2)
    plots$y <- values[cbind(plots$id, plots$env)] + stats::rnorm(nrow(plots))
    fit <- blup(y ~ env + (0 + env | genetic(id)), plots, as_genotypes(lines$counts))
    list(fit = fit, values = values, parameters = list(
      h2 = heritability(fit, 0.6 / 1.6), "h2 of a mean" = heritability(fit, 0.3 / (0.4 + 1 / 6), 2),
      correlation = correlation(fit, 0.5)
    ))
  }
)

# The reliability that is reached is the squared correlation of the values with the truth, averaged
# over the traits or components.
measure <- function(study) {
  result <- study(draw_herd())
  table <- breeding_values(result$fit)
  estimates <- matrix(table$gebv, nrow(result$values))
  accuracy <- suppressWarnings(diag(stats::cor(estimates, result$values)))
  list(parameters = result$parameters, values = c(
    squared_error = mean((table$gebv - c(result$values))^2), pev = mean(table$pev),
    reported = mean(table$reliability), reached = mean(replace(accuracy, is.na(accuracy), 0)^2)
  ))
}

runs <- lapply(studies, function(study) {
  parallel::mclapply(seq_len(replicates), function(seed) withr::with_seed(seed, measure(study)),
    mc.cores = parallelly::availableCores()
  )
})

values <- do.call(rbind, lapply(runs, function(own) {
  means <- as.list(colMeans(do.call(rbind, lapply(own, `[[`, "values"))))
  data.frame(error_over_pev = means$squared_error / means$pev, means[c("reported", "reached")])
}))

# An estimate on a boundary has no standard error, and counts as not covering the truth.
parameters <- do.call(rbind, Map(function(own, study) {
  do.call(rbind, lapply(names(own[[1]]$parameters), function(name) {
    x <- as.data.frame(do.call(rbind, lapply(own, function(run) run$parameters[[name]])))
    data.frame(study,
      parameter = name, truth = x$truth[[1]], mean = mean(x$estimate, na.rm = TRUE),
      spread = stats::sd(x$estimate, na.rm = TRUE), sd = stats::median(x$sd, na.rm = TRUE),
      covered = mean((abs(x$estimate - x$truth) < 1.96 * x$sd) %in% TRUE)
    )
  }))
}, runs, names(runs), USE.NAMES = FALSE))

print(values, digits = 2)
print(parameters, digits = 2, row.names = FALSE)

# Errors are those at the estimated variances, so they are somewhat too small in herds of this size.
# Reliabilities leave out the variance between groups, so there they may only be too low.
gap <- values$reported - values$reached
stopifnot(
  values$error_over_pev > 0.85, values$error_over_pev < 1.25,
  gap < 0.05, gap > -0.1 | rownames(values) == "groups of unknown parents",
  abs(parameters$mean - parameters$truth) < 4 * parameters$spread / sqrt(replicates) + 0.01,
  parameters$covered > 0.95 - 4 * sqrt(0.95 * 0.05 / replicates)
)
