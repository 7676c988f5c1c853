# Runs every kernel of a device once or twice at odd sizes, briefly enough for a sanitizer.
#   Rscript tools/sanitize.R [cuda|cpu]
library(cubreed)
device <- c(commandArgs(TRUE), "cuda")[[1]]
options(cubreed.threads = 3)

herd <- simulate_population(601, 1061, seed = 1, missing_rate = 0.03)
records <- transform(herd$phenotypes, pen = seq_along(y) %% 7, age = sin(seq_along(y)))[1:530, ]
counts <- as.matrix(herd$genotypes)
run <- function(f, ...) invisible(suppressWarnings(suppressMessages(f(..., device = device))))

# This seed sweeps in both directions. Each number of chains has kernels of its own.
for (chains in c(1, 2, 3, 17)) {
  genotypes <- if (chains == 2) as_genotypes(counts * 0.9) else herd$genotypes
  fit <- run(fit_bayes, y ~ age + (1 | pen), records, genotypes,
    iterations = 6, chains = chains, seed = 1
  )
  run(predict, fit, genotypes[1:9, ])
  run(window_variances, fit, markers = 300)
}
# Sparse sweeps and swaps, with lists that are short, long, and from several blocks.
wide <- simulate_population(71, 2301, seed = 1, chromosomes = 1, missing_rate = 0.03)
for (prior in list(bayes_c(0.999), bayes_c(0.94), bayes_c(0.88), bayes_c())) {
  run(fit_bayes, y ~ 1, wide$phenotypes, wide$genotypes,
    prior = prior, iterations = 9, chains = 3, seed = 1
  )
}
records <- transform(records, score = ordered(findInterval(y, -1:1)), fat = replace(y, 1:99, NA))
fit <- run(fit_bayes, cbind(score, fat) ~ age + (1 | pen), records, herd$genotypes,
  prior = bayes_r(), dominance = bayes_b(0.9), iterations = 2, chains = 1
)
run(extend_fit, fit, 3)
run(predict_crosses, fit, herd$genotypes[1:9, ], index = c(fat = 1))
for (tile in c(0, 48)) {
  options(cubreed.tile = tile)
  part <- counts[1:71, 1:401]
  run(grm, as_genotypes(part))
  run(grm, as_genotypes(part), "dominance")
  run(grm, as_genotypes(part * 0.9))
  run(covariance, part[, 1:71], use = "pairwise")
  run(correlation, part[, 1:51], part[, 52:60])
}
options(cubreed.tile = 0)
run(fit_gblup, y ~ age + (1 | pen), records[1:61, ], as_genotypes(part))

# Each solver, on correlated traits with gaps. Dense matrices are large enough to go to a device.
plots <- transform(records[c(1:301, 1:40), ], y = y + cos(1:341), row = 1:341 %% 19, at = 1:341)
few <- herd$genotypes[1:311, 1:401]
for (solver in c("equations", "covariance", "spectral")) {
  options(cubreed.solver = solver)
  fit <- run(fit_blup, cbind(y, fat) ~ age + (1 | pen), plots, few,
    correlated = TRUE, iterations = 2
  )
  run(predict, fit, herd$genotypes[311:319, 1:401])
  run(predict, fit, plots[1:9, ])
  run(gwas, fit)
  run(fit_blup, y ~ age, plots[1:301, ], few, weights = at, iterations = 2)
}
options(cubreed.solver = NULL)
ids <- rownames(counts)
pedigree <- data.frame(id = ids, sire = c(rep(NA, 41), ids[1:560 %/% 3 + 1]), dam = NA)
field <- y ~ age + (1 | ar1(row):ar1(pen))
run(fit_blup, field, plots, pedigree = pedigree, residual_by = "sex", iterations = 2)
fit <- run(fit_blup, y ~ age, plots, few[201:311, ], pedigree, iterations = 2)
run(predict, fit, herd$genotypes[c(320, 321), 1:401])
run(relationship_matrix, pedigree, few[151:311, ], ids[c(51:87, 300, 600)])
# The iterative solver, with Monte Carlo REML and approximate errors, and from an earlier fit.
options(cubreed.approximation = list(), cubreed.most_iterations = 4L)
for (own in list(list(few[201:311, 1:99], pedigree), list(herd$genotypes[1:311, 1:600], NULL))) {
  iterate <- function(...) {
    run(fit_blup, cbind(y, fat) ~ age + (1 | pen), plots, own[[1]], own[[2]],
      correlated = TRUE, solver = "iterative", ...
    )
  }
  fit <- iterate(iterations = 1, reliability = FALSE)
  iterate(variances = fit, start = fit)
}
known <- list("genetic(id)" = 1, "dominance(id)" = 1, residual = 1)
run(fit_blup, y ~ (1 | dominance(id)), plots, few,
  variances = known, solver = "iterative", reliability = FALSE
)
options(cubreed.approximation = NULL, cubreed.most_iterations = NULL)
# Two large fixed factors, which the sampler draws through a sparse factor.
crossed <- transform(records[rep(1:530, 3), ],
  y = y + cos(1:1590), herd = factor(1:1590 %% 211), day = factor(1:1590 %% 127)
)
run(fit_bayes, y ~ herd + day + age, crossed, herd$genotypes, iterations = 4, chains = 3, seed = 1)

# The sampler's mixed models. The scan has kernels for 2 to 6 columns, and one for any number.
plots <- transform(plots, lean = sin(y), tall = y^2, wide = cos(at), sick = y > 0)
traits <- c("y", "sick", "score", "fat", "lean", "tall", "wide")
for (columns in 2:7) {
  formula <- stats::as.formula(sprintf("cbind(%s) ~ age + (1 | pen)", toString(traits[1:columns])))
  fit <- run(fit_bayes, formula, plots, herd$genotypes,
    correlated = TRUE, prior = bayes_c(), iterations = 5, chains = 3, seed = 1
  )
}
run(predict, fit, herd$genotypes[1:9, ])
sample_briefly <- function(...) run(fit_bayes, ..., iterations = 5, chains = 2, seed = 1)
sample_briefly(y ~ (age | genetic(id)) + (1 | dominance(id)), plots, few, residual_by = "sex")
sample_briefly(y ~ age, plots, few, marker_sets = rep(1:3, length.out = 401), prior = bayes_b(0.9))
sample_briefly(cbind(y, fat) ~ age, plots, pedigree = pedigree, correlated = TRUE)
for (formula in c(y ~ age, cbind(y, fat) ~ age)) {
  fit <- sample_briefly(formula, plots, few[201:311, ], pedigree = pedigree, correlated = TRUE)
  run(extend_fit, fit, 7)
}

# Each number of digits has kernels of its own, with and without missing calls.
requests <- Map(function(vectors, transposed) {
  cells <- dim(counts)[[2 - transposed]]
  list(vectors = matrix(sin(1:(vectors * cells)), vectors), transposed = transposed, bits = 32)
}, rep(c(1, 3, 5, 7, 11, 15), each = 2), c(FALSE, TRUE))
for (backend in if (device == "cpu") cubreed:::cpp_instruction_sets() else "cuda") {
  job <- list(backend = backend, threads = 3, tile = 0, progress = identity)
  for (values in list(counts, replace(counts, is.na(counts), 1), counts * 0.9)) {
    cubreed:::cpp_genotype_products(as_genotypes(values), rep(1, ncol(counts)), requests, 0, job)
  }
}

related <- grm(as_genotypes(part), device = "cpu")
run(principal_components, related)
run(evolve, quadratic_problem(related - 0.02), 6, 5, islands = 2, migration = 2)
run(evolve, quadratic_problem(related, 9), 6, 5, islands = 2, selection = "roulette")
plants <- transform(herd$phenotypes[1:71, c("id", "y")], gebv = y)
run(plan_matings, plants, related, 9,
  delta_f = 0.05, carriers = plants$id[order(-plants$y)[1:9]], max_carriers = 0.2, generations = 3,
  seed = 1
)
lines <- as_genotypes(2 * (counts[1:19, ] > 0), herd$genotypes$map)
run(predict_crosses, fit_gblup(y ~ 1, records, herd$genotypes, device = "cpu"), lines, lines[1:9, ],
  what = "variance", progeny = "ril"
)

if (device == "cpu") {
  for (set in cubreed:::cpp_instruction_sets()) {
    options(cubreed.instruction_set = set)
    for (genotypes in list(herd$genotypes, as_genotypes(counts * 0.9))) {
      run(fit_bayes, y ~ 1, records, genotypes, iterations = 4, chains = 3, seed = 1)
      sample_briefly(cbind(y, fat) ~ 1, records, genotypes, correlated = TRUE)
      run(grm, genotypes[1:71, ])
    }
  }
  candidates <- transform(herd$phenotypes[1:71, ], gebv = y)
  run(plan_matings, candidates, related, 9, delta_f = 0.05, generations = 3, seed = 1)
  run(plan_matings, transform(candidates, herd = 1:71 %% 3), related, 12,
    delta_f = 0.05, max_herd_sires = 2, generations = 3, seed = 1
  )
  family <- simulate_population(203, 1031, generations = 3, missing_rate = 0.02, seed = 1)
  check_parentage(family$genotypes, family$pedigree, search = "all")
  summary(rbind(family$genotypes, family$genotypes[1:7, ], repeated = "merge"))
  run(select_parents, candidates, related, 9, delta_f = 0.05, generations = 3, seed = 1)

  path <- tempfile()
  write_plink(filter_genotypes(herd$genotypes, min_maf = 0), path)
  run(write_grm, herd$genotypes[1:71, ], path)
  write.csv(data.frame(id = rownames(counts), counts), paste0(path, ".csv"), row.names = FALSE)
  calls <- replace(c("0/0", "0/1", "1/1")[counts + 1], is.na(counts), "./.")
  calls <- apply(matrix(calls, nrow(counts)), 2, paste, collapse = "\t")
  columns <- c("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT")
  writeLines(con = paste0(path, ".vcf"), c(
    "##fileformat=VCFv4.2", paste(c(columns, rownames(counts)), collapse = "\t"),
    paste(1, seq_along(calls), colnames(counts), "A\tC\t.\t.\t.\tGT", calls, sep = "\t")
  ))
  for (file in paste0(path, c(".bed", ".csv", ".vcf"))) {
    stopifnot(identical(as.matrix(suppressMessages(read_genotypes(file))), counts))
  }
  stopifnot(nrow(read_grm(path)) == 71)
}
cat("All kernels have run.\n")
