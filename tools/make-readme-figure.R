# Draws the README's picture from the simulated herd in inst/extdata. Run it from the root, with
# cubreed installed:
#   Rscript tools/make-readme-figure.R
library(cubreed)
library(ggplot2)
example <- function(name) system.file("extdata", name, package = "cubreed")

genotypes <- read_genotypes(example("herd.bed"))
records <- read_phenotypes(example("phenotypes.csv"))
fit <- fit_bayes(weight ~ sex + (1 | cage), records, genotypes, prior = bayes_c(0.95), seed = 1)
candidates <- merge(breeding_values(fit), unique(records[c("id", "sex")]))
plan <- plan_matings(candidates, grm(genotypes), n_matings = 20, delta_f = 0.03, seed = 1)

dir.create("man/figures", showWarnings = FALSE)
png("man/figures/example.png", width = 1300, height = 500, res = 120)
half <- function(x) grid::viewport(x = x, width = 0.5)
print(plot(fit, "inclusion") + labs(title = 'plot(fit, "inclusion")'), vp = half(0.25))
print(plot(plan) + labs(title = "plot(plan)"), vp = half(0.75))
invisible(dev.off())
