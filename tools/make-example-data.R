# Writes the simulated herd in inst/extdata. Run it from the root, with cubreed installed:
#   Rscript tools/make-example-data.R
library(cubreed)

write_plink <- function(genotypes, sex, prefix) {
  counts <- as.matrix(genotypes)
  code <- matrix(c(3L, 2L, 0L)[counts + 1], nrow(counts))
  code <- rbind(replace(code, is.na(code), 1L), matrix(0L, -nrow(code) %% 4, ncol(code)))
  writeBin(as.raw(c(0x6c, 0x1b, 1, colSums(matrix(code, 4) * 4^(0:3)))), paste0(prefix, ".bed"))
  fam <- paste(0, rownames(counts), 0, 0, match(sex, c("M", "F")), -9)
  writeLines(fam, paste0(prefix, ".fam"))
  map <- genotypes$map
  bim <- sprintf(
    "%s\t%s\t0\t%.0f\t%s\t%s", map$chromosome, map$marker, map$position, map$allele,
    map$other_allele
  )
  writeLines(bim, paste0(prefix, ".bim"))
}

herd <- simulate_population(600, 1000, qtl = 20, seed = 1, chromosomes = 5, missing_rate = 0.01)
truth <- herd$phenotypes
old <- 1:500
write_plink(herd$genotypes[old, ], truth$sex[old], "inst/extdata/herd")
write_plink(herd$genotypes[-old, ], truth$sex[-old], "inst/extdata/candidates")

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
