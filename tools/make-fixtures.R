# Saves one simulated object of each stored kind, with the answers that they give, in a new folder
# for test-stored-objects.R. Run it from the root, with cubreed installed:
#   Rscript tools/make-fixtures.R tests/testthat/fixtures/2
library(cubreed)
folder <- commandArgs(TRUE)[[1]]
stopifnot(dir.create(folder, recursive = TRUE))
options(cubreed.instruction_set = "portable", cubreed.threads = 1)

herd <- simulate_population(45, 31, qtl = 6, seed = 1, chromosomes = 2, missing_rate = 0.03)
# By way of PLINK's files, which gives them a pedigree.
stem <- tempfile()
write_plink(herd$genotypes, stem, family = "A", sex = herd$phenotypes$sex)
genotypes <- read_genotypes(paste0(stem, ".bed"))
rownames(genotypes)[[1]] <- "Bl\u00fcmli"
counts <- as.matrix(genotypes)
dosages <- as_genotypes(counts[1:5, ] * 1.75, genotypes$map, ploidy = 4)
records <- transform(herd$phenotypes,
  id = rownames(genotypes), pen = letters[seq_along(y) %% 5 + 1], w = seq_along(y) %% 3 + 1,
  score = ordered(findInterval(y + sin(seq_along(y)), c(-0.5, 0.5)))
)[1:38, ]

bayes <- suppressWarnings(classes = "cubreed_warning_convergence", fit_bayes(
  cbind(y, score) ~ sex + (1 | pen), records, genotypes,
  weights = w, dominance = bayes_b(0.7), iterations = 8, burn_in = 2, chains = 2, seed = 1,
  device = "cpu"
))
gblup <- fit_gblup(y ~ sex + (1 | pen), records, genotypes, weights = w, device = "cpu")
candidates <- merge(breeding_values(gblup), records[c("id", "sex")])
relationship <- grm(genotypes, device = "cpu")
plan <- plan_matings(candidates, relationship, 6, delta_f = 0.1, seed = 1, device = "cpu")

ids <- rownames(genotypes)
pedigree <- data.frame(id = ids, sire = ids[c(rep(NA, 9), 1:36 %% 4 + 1)], dam = NA)
records$fat <- replace(records$y / 2 + cos(seq_len(38)), 1:5, NA)
blup <- fit_blup(list(y ~ sex + (1 | pen), fat ~ 1), records,
  pedigree = pedigree, correlated = TRUE, device = "cpu",
  variances = list("genetic(id)" = matrix(c(0.4, 0.1, 0.1, 0.2), 2), pen = 0.2)
)
mixed <- suppressWarnings(classes = "cubreed_warning_convergence", fit_bayes(
  cbind(y, fat) ~ sex + (1 | pen), records, genotypes[-(10:20), ],
  pedigree = pedigree, correlated = TRUE, iterations = 8, burn_in = 2, chains = 2, seed = 1,
  device = "cpu"
))

longer <- suppressWarnings(classes = "cubreed_warning_convergence", {
  update(bayes, checkpoint = file.path(folder, "checkpoint"))
  update(bayes, iterations = 12)
})
uses <- function(fit) {
  list(
    predicted = predict(fit, genotypes[45:36, ], device = "cpu"), fitted = fitted(fit),
    markers = marker_effects(fit), components = variance_components(fit)
  )
}
mixed_uses <- function(fit) {
  list(
    rows = predict(fit, records[1:6, ], device = "cpu"), values = breeding_values(fit),
    markers = marker_effects(fit), covariances = covariances(fit)
  )
}
answers <- list(
  counts = counts, map = genotypes$map, records = records, bayes = uses(bayes), gblup = uses(gblup),
  longer = uses(longer), windows = window_variances(bayes, markers = 8, device = "cpu"),
  validation = cross_validate(gblup, 3, seed = 1, device = "cpu")$predictions,
  blup = list(
    rows = predict(blup, records[1:6, ], device = "cpu"), covariances = covariances(blup),
    index = selection_index(blup, c(y = 1, fat = 2))
  ),
  mixed = mixed_uses(mixed),
  longer_mixed = mixed_uses(
    suppressWarnings(update(mixed, iterations = 12), classes = "cubreed_warning_convergence")
  )
)
for (name in c("genotypes", "dosages", "bayes", "gblup", "blup", "mixed", "plan", "answers")) {
  saveRDS(get(name), file.path(folder, paste0(name, ".rds")))
}
