# Holds metafounders to simulated truth, over replicates, beside single-step with J alone and with
# groups of unknown parents: Gamma, the differences between breeds, and the errors, reliabilities
# and heritability that a fit reports.
#   Rscript validation/metafounders.R [REPLICATES]
# Three breeds and their first crosses are bred for five generations, of which the last has no
# records. Nine animals in ten are in a herd of their own breed or cross. Parents are chosen by
# their records, and then at random. Values are at the true variances, and h2 is by REML.

library(cubreed)
options(cubreed.threads = 1, width = 120)
replicates <- as.integer(c(commandArgs(TRUE), 12)[[1]])
breeds <- c("A", "B", "C")
true_h2 <- 0.3

draw_population <- function(seed, selection, genotyped) {
  simulate_population(1500, 2000,
    qtl = 500, h2 = true_h2, seed = seed, chromosomes = 25, breeds = 3, crossbreds = 300,
    generations = 5, genotyped = genotyped, selection = selection, sires = 0.2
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

# Errors are from the founders' mean. A reliability has `reached` 1 less the squared error, over
# the variance around the founders of the animal's own breeds. Selection adds its gain to that.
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
    own_variance = mean((animals$true_value - own)^2)
  )
}

run_replicate <- function(seed, selection) {
  set.seed(seed)
  population <- draw_population(seed, selection, 0.3)
  animals <- with_herds(population$phenotypes)
  judge <- function(pedigree, metafounders = FALSE) {
    blup <- function(...) {
      suppressMessages(fit_blup(y ~ herd, animals[animals$generation < 5, ], population$genotypes,
        pedigree, ...,
        metafounders = metafounders, device = "cpu", progress = FALSE
      ))
    }
    known <- blup(variances = c("genetic(id)" = true_h2, residual = 1 - true_h2))
    c(score(known, animals), h2 = heritabilities(blup(reliability = FALSE))$estimate[[1]])
  }
  pedigree <- grouped(population$pedigree)
  gamma <- estimate_gamma(pedigree, population$genotypes, device = "cpu")
  scores <- rbind(
    "J alone" = judge(population$pedigree), "Groups and J" = judge(pedigree),
    Metafounders = judge(pedigree, gamma)
  )
  list(scores = scores, gamma = gamma, truth = true_gamma(draw_population(seed, selection, 1)))
}

report <- function(results) {
  collect <- function(name) simplify2array(lapply(results, `[[`, name))
  errors <- collect("gamma") - collect("truth")
  for (part in c("diagonal", "other cells")) {
    cells <- (diag(3) == 1) == (part == "diagonal")
    cat(sprintf(
      "Gamma, %s: true mean %.3f, bias %.4f, root mean squared error %.4f\n", part,
      mean(collect("truth")[cells]), mean(errors[cells]), sqrt(mean(errors[cells]^2))
    ))
  }
  scores <- collect("scores")
  means <- as.data.frame(apply(scores, 1:2, mean))
  print(digits = 3, data.frame(
    breed_error = sqrt(2 * means$between / true_h2), means[c("accuracy", "accuracy_within")],
    error_over_pev = means$squared_error / means$pev, means["reliability"],
    reached = 1 - means$squared_error / means$own_variance, means["h2"],
    h2_se = apply(scores[, "h2", ], 1, stats::sd) / sqrt(replicates)
  ))
}

cat("breed_error is that of the difference between two breeds' young, in genetic sds.\n")
for (selection in c("records", "random")) {
  cat("\nSelection:", selection, "\n")
  report(lapply(seq_len(replicates), run_replicate, selection))
}
