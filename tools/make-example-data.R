# Writes the simulated herd in inst/extdata. Run it from the root, with cubreed installed:
#   Rscript tools/make-example-data.R
library(cubreed)

herd <- simulate_population(600, 1000, qtl = 20, seed = 1, chromosomes = 5, missing_rate = 0.01)
truth <- herd$phenotypes
old <- 1:500
write_plink(herd$genotypes[old, ], "inst/extdata/herd", sex = truth$sex[old])
write_plink(herd$genotypes[-old, ], "inst/extdata/candidates", sex = truth$sex[-old])

set.seed(1)
cage <- sample(50, length(old), replace = TRUE)
weight <- 20 + 5 * (truth$sex[old] == "M") + rnorm(50)[cage] + 2 * truth$y[old]
weight[sample(old, 10)] <- NA
records <- data.frame(
  truth[old, c("id", "sex")],
  cage = sprintf("c%02d", cage), weight = round(weight, 1)
)
write.csv(records, "inst/extdata/phenotypes.csv", quote = FALSE, row.names = FALSE)
values <- data.frame(id = truth$id, true_value = round(2 * truth$true_value, 3))
write.csv(values, "inst/extdata/true_values.csv", quote = FALSE, row.names = FALSE)
