# REML estimates and solutions on public data, against those of other programs.

# To four digits, in units of `size`.
expect_digits <- function(actual, expected, size = abs(expected), tolerance = 1e-4) {
  testthat::expect_length(actual, length(expected))
  testthat::expect_lt(max(abs(actual - expected) / size), tolerance)
}

# One trait's breeding values, in the order of `ids`.
values_of <- function(fit, ids, trait = names(fit$traits)) {
  values <- breeding_values(fit)
  values <- values[values$trait == trait, ]
  values[match(ids, values$id), ]
}

# The cells of a fit's matrices that a table lists, and the `size` of each: the product of its sds.
listed_cells <- function(fit, table) {
  label <- ifelse(table$component == "genetic", "genetic(id)", table$component)
  cells <- function(matrices, a, b) unlist(Map(`[`, matrices[label], table[[a]], table[[b]]))
  variances <- function(side) cells(covariances(fit), side, side)
  list(
    value = cells(covariances(fit), "trait1", "trait2"),
    size = sqrt(variances("trait1") * variances("trait2"))
  )
}

for (device in c("cpu", "cuda")) {
  fit_on <- function(...) {
    suppressMessages(fit_blup(..., device = local_device(device), progress = FALSE))
  }

  test_that(paste("gryphons have ASReml's variances and standard errors on", device), {
    fit <- fit_on(bwt ~ factor(sex) + (1 | year) + (1 | dam), read_real("gryphon", "records.csv"),
      pedigree = real_pedigree("gryphon")
    )
    expect_digits(unlist(covariances(fit)), c(2.29853, 0.88203, 1.11847, 1.62900))
    expect_digits(unlist(covariances(fit, "sd")), c(0.496, 0.263, 0.239, 0.371), 1, 1e-3)
  })

  test_that(paste("blue tits have gremlin's variances on", device), {
    fit <- fit_on(tarsus ~ sex + (1 | fosternest), read_real("bluetit", "records.csv"),
      pedigree = real_pedigree("bluetit")
    )
    expect_digits(unlist(covariances(fit)), c(0.44052, 0.06920, 0.34766))
  })

  test_that(paste("cows have gremlin's variances and solutions on", device), {
    fit <- fit_on(milk / 1000 ~ factor(lact) + log(dim) + (1 | id) + (1 | herd),
      read_real("milk", "records.csv"),
      pedigree = real_pedigree("milk")
    )
    expect_digits(unlist(covariances(fit)), c(1.07624, 4.15256, 4.14883, 9.54656))
    answer <- read_real("milk", "blup.csv")
    expect_digits(values_of(fit, answer$id)$gebv, answer$ebv, max(abs(answer$ebv)))
  })

  test_that(paste("maize hybrids have the combining abilities of a dense fit on", device), {
    pool <- function(name) as.matrix(utils::read.csv(real_data("hybrids", name), row.names = 1))
    dents <- pool("grm_dent.csv")
    flints <- pool("grm_flint.csv")
    records <- read_real("hybrids", "records.csv")
    general <- yield ~ (1 | related(dent, dents)) + (1 | related(flint, flints))
    expect_digits(unlist(covariances(fit_on(general, records))), c(16.755, 10.865, 17.781))
    specific <- stats::update(general, ~ . + (1 | related(dent, dents):related(flint, flints)))
    estimates <- unlist(covariances(fit_on(specific, records)))
    expect_digits(estimates, c(15.981, 11.041, 1.201, 13.896), 1, 1e-3)
  })

  test_that(paste("wheat's four traits peak at a genetic matrix of rank 3 on", device), {
    lines <- wheat()
    fit <- fit_on(cbind(E1, E2, E3, E4) ~ 1, lines$records, lines$genotypes, correlated = TRUE)
    answer <- read_real("wheat", "reml_four_traits.csv")
    cells <- listed_cells(fit, answer)
    expect_digits(cells$value, answer$estimate, cells$size)
    expect_equal(fit$traits$E1$reml$low_rank, c("genetic(id)" = 3))
    answer <- read_real("wheat", "gblup_four_traits.csv")
    for (trait in names(fit$traits)) {
      expect_digits(values_of(fit, answer$id, trait)$gebv, answer[[trait]], max(answer[[trait]]))
    }
  })

  test_that(paste("mice have GEMMA's covariances of two and of four traits on", device), {
    animals <- mice()
    counts <- as.matrix(animals$genotypes)
    denominator <- function(rows) {
      frequency <- colMeans(counts[rows, ], na.rm = TRUE) / 2
      sum(frequency * (1 - frequency))
    }
    for (answer in split(read_real("mice", "gemma_reml.csv"), ~data)) {
      traits <- unique(answer$trait1)
      records <- animals$records[stats::complete.cases(animals$records[traits]), ]
      formulas <- lapply(traits, stats::reformulate, termlabels = "sex")
      fit <- fit_on(formulas, records, animals$genotypes, correlated = TRUE, reliability = FALSE)
      cells <- listed_cells(fit, answer)
      # GEMMA was given the matrix of all the mice, and not of those with these records.
      ratio <- denominator(TRUE) / denominator(records$id)
      multiplier <- ifelse(answer$component == "genetic", ratio, 1)
      expect_digits(cells$value * multiplier, answer$estimate, cells$size)
    }
  })

  test_that(paste("pines have the solutions of a dense fit, in single-step too, on", device), {
    records <- read_real("pine", "phenotypes.csv")
    trees <- real_pedigree("pine")
    answer <- read_real("pine", "single_step.csv")
    expect_solutions <- function(fit, name) {
      values <- values_of(fit, answer$id)
      expect_digits(values$gebv, answer[[name]], max(answer[[name]]))
      expect_digits(values$pev, answer[[paste0(name, "_pev")]])
    }
    fit <- fit_on(dbh ~ 1, records, pedigree = trees)
    expect_digits(unlist(covariances(fit)), c(1.600122, 1.059862))
    expect_solutions(fit, "ablup")

    genotypes <- suppressMessages(read_genotypes(real_data("pine", "pine.bed")))
    genotypes <- genotypes[as.character(read_real("pine", "genotyped_655.csv")$id), ]
    single_step <- function(...) {
      suppressWarnings(fit_on(dbh ~ 1, records, genotypes, trees, ...), "cubreed_warning_call_rate")
    }
    fit <- single_step(align = FALSE)
    expect_digits(unlist(covariances(fit)), c(1.318206, 1.240570))
    expect_solutions(fit, "ssgblup")
    aligned <- single_step(variances = fit, reliability = FALSE)
    expect_digits(values_of(aligned, answer$id)$gebv, answer$ssgblup_with_J, max(answer$ssgblup))
  })
}
