# Holds metafounders to simulated truth, over replicates, beside single-step with J alone and with
# groups of unknown parents: Gamma, the differences between breeds, and the errors, reliabilities
# and heritability that a fit reports.
#   Rscript validation/metafounders.R [REPLICATES]
# Three breeds and their first crosses are selected for five generations, of which the last has no
# records. Nine animals in ten are in a herd of their own breed or cross.

library(cubreed)
options(cubreed.threads = 1, width = 120)
replicates <- as.integer(c(commandArgs(TRUE), 40)[[1]])
breeds <- c("A", "B", "C")
true_h2 <- 0.3

draw_population <- function(seed, genotyped) {
  simulate_population(1500, 2000,
    qtl = 500, h2 = true_h2, seed = seed, chromosomes = 25, breeds = 3, crossbreds = 300,
    generations = 5, genotyped = genotyped, sires = 0.2
  )
}

# From the founders' own genotypes, less the variance of sampling them from their breeds.
true_gamma <- function(population) {
  founders <- population$pedigree[population$pedigree$generation == 1, ]
  counts <- as.matrix(population$genotypes[founders$id, ]) - 1
  size <- c(table(founders$breed))
  means <- rowsum(counts, founders$breed) / size
  noise <- rowMeans(rowsum(counts^2, founders$breed) / size - means^2) / (size - 1)
  2 * (tcrossprod(means) / ncol(counts) - diag(noise))
}

with_herds <- function(animals) {
  own <- ifelse(stats::runif(nrow(animals)) < 0.9, animals$breed, sample(animals$breed))
  animals$herd <- factor(paste(own, sample(5, nrow(animals), TRUE)))
  animals$y <- animals$y + stats::rnorm(nlevels(animals$herd))[animals$herd]
  animals
}

grouped <- function(pedigree) {
  for (role in c("sire", "dam")) {
    pedigree[[role]] <- ifelse(is.na(pedigree[[role]]), pedigree$breed, pedigree[[role]])
  }
  as_pedigree(pedigree, breeds)
}

# Errors are from the founders' mean. What a reliability reaches is the share of the variance
# around the founders of the animal's own breeds that its value explains.
score <- function(fit, animals) {
  founders <- animals$generation == 1
  values <- breeding_values(fit, base = animals$id[founders])
  error <- values$gebv - animals$true_value
  young <- animals$generation == 5
  origin <- tapply(animals$true_value[founders], animals$breed[founders], mean)
  own <- vapply(strsplit(animals$breed, "x"), function(x) mean(origin[x]), 0)
  within <- function(x) (x - stats::ave(x, animals$breed, animals$generation))[young]
  c(
    between = stats::var(tapply(error[young], animals$breed[young], mean)[breeds]),
    accuracy = stats::cor(values$gebv[young], animals$true_value[young]),
    accuracy_within = stats::cor(within(values$gebv), within(animals$true_value)),
    squared_error = mean(error^2), pev = mean(values$pev), reliability = mean(values$reliability),
    own_variance = mean((animals$true_value - own)^2), h2 = heritabilities(fit)$estimate[[1]]
  )
}

run_replicate <- function(seed) {
  set.seed(seed)
  population <- draw_population(seed, 0.3)
  animals <- with_herds(population$phenotypes)
  blup <- function(pedigree, ...) {
    fit_blup(y ~ herd, animals[animals$generation < 5, ], population$genotypes, pedigree, ...,
      device = "cpu", progress = FALSE
    )
  }
  fits <- suppressMessages(list(
    "J alone" = blup(population$pedigree), "Groups and J" = blup(grouped(population$pedigree)),
    Metafounders = blup(grouped(population$pedigree), metafounders = TRUE)
  ))
  truth <- true_gamma(draw_population(seed, 1))
  list(
    scores = t(vapply(fits, score, numeric(8), animals)), truth = truth,
    gamma = metafounders(fits$Metafounders)$gamma
  )
}

results <- lapply(seq_len(replicates), run_replicate)
collect <- function(name) simplify2array(lapply(results, `[[`, name))

gamma_errors <- collect("gamma") - collect("truth")
for (part in c("diagonal", "other cells")) {
  cells <- (diag(3) == 1) == (part == "diagonal")
  cat(sprintf(
    "Gamma, %s: true mean %.3f, bias %.4f, root mean squared error %.4f\n", part,
    mean(collect("truth")[cells]), mean(gamma_errors[cells]), sqrt(mean(gamma_errors[cells]^2))
  ))
}

scores <- collect("scores")
means <- as.data.frame(apply(scores, 1:2, mean))
print(digits = 3, with(means, data.frame(
  row.names = rownames(means), breed_error = sqrt(2 * between / true_h2), accuracy, accuracy_within,
  error_over_pev = squared_error / pev, reliability, reached = 1 - squared_error / own_variance,
  h2, h2_se = apply(scores[, "h2", ], 1, stats::sd) / sqrt(replicates)
)))
cat("breed_error is that of the difference between two breeds' young, in genetic sds.\n")
