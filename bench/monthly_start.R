# Counts the iterations that a single-step fit saves by starting from last month's.
#
#   Rscript bench/monthly_start.R [individuals] [markers]
library(cubreed)

size <- as.numeric(c(commandArgs(TRUE), NA, NA))
population <- simulate_population(
  if (is.na(size[[1]])) 30000 else size[[1]], if (is.na(size[[2]])) 3000 else size[[2]],
  h2 = 0.3, generations = 10, genotyped = 0.1, seed = 1
)
records <- population$phenotypes
records$group <- paste(records$generation, seq_len(nrow(records)) %% 31)

# The fit before the `unborn` were in the pedigree, had records or were genotyped.
evaluate <- function(unborn, ...) {
  is_born <- function(ids) !ids %in% unborn
  suppressMessages(fit_blup(y ~ sex + group, records[is_born(records$id), ],
    population$genotypes[is_born(population$genotypes$ids), ],
    population$pedigree[is_born(population$pedigree$id), ],
    variances = list("genetic(id)" = 0.3, residual = 0.7), reliability = FALSE,
    solver = "iterative", progress = FALSE, ...
  ))
}

# The iterations to reach each relative residual.
report <- function(start, fit, difference) {
  convergence <- fit$models[[1]]$convergence
  residuals <- c(convergence$history, convergence$residual)
  reached <- function(tolerance) which(residuals <= tolerance)[[1]] - 1
  data.frame(
    start,
    first_residual = residuals[[1]], to_1e_5 = reached(1e-5), to_1e_7 = reached(1e-7), difference
  )
}

cold <- evaluate(NULL)
rows <- lapply(c(0.002, 0.01, 0.1), function(share) {
  warm <- evaluate(NULL, start = evaluate(utils::tail(records$id, share * nrow(records))))
  difference <- max(abs(breeding_values(warm)$gebv - breeding_values(cold)$gebv))
  report(sprintf("%g%% are new", 100 * share), warm, difference)
})
print(do.call(rbind, c(list(report("none", cold, 0)), rows)), digits = 2)
