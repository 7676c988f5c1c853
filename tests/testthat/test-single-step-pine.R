# Each solver against a dense single-step fit of the pines, at its variances.

on_first_use({
  answer <- read_phenotypes(real_data("pine", "single_step.csv"))
  records <- utils::read.csv(real_data("pine", "phenotypes.csv"))
  trees <- suppressMessages(read_pedigree(real_data("pine", "pedigree.csv")))
  genotypes <- suppressMessages(read_genotypes(real_data("pine", "pine.bed")))
  genotypes <- genotypes[read_phenotypes(real_data("pine", "genotyped_655.csv"))$id, ]
})

fit_pines <- function(...) {
  known <- list("genetic(id)" = 1.318206, residual = 1.240570)
  expect_warning(class = "cubreed_warning_call_rate", {
    fit <- suppressMessages(fit_blup(dbh ~ 1, records, genotypes, trees, variances = known, ...))
  })
  fit
}

# The answers have about six digits, and so have the variances.
expect_answers <- function(fit, column, answers) {
  values <- breeding_values(fit)
  expect_near(values[[column]][match(answer$id, values$id)], answers, column, 1e-5)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("each exact solver has the pines' solutions and PEVs on", device), {
    device <- local_device(device)
    for (solver in c("equations", "covariance", "spectral")) {
      withr::local_options(cubreed.solver = solver)
      fit <- fit_pines(align = FALSE, device = device)
      expect_answers(fit, "gebv", answer$ssgblup)
      expect_answers(fit, "pev", answer$ssgblup_pev)
    }
  })

  test_that(paste("the iterative solver has the pines' solutions and PEVs on", device), {
    device <- local_device(device)
    aligned <- fit_pines(solver = "iterative", reliability = FALSE, device = device)
    expect_answers(aligned, "gebv", answer$ssgblup_with_J)
    fit <- fit_pines(solver = "iterative", reliability = FALSE, align = FALSE, device = device)
    expect_answers(fit, "gebv", answer$ssgblup)

    # An exact PEV takes a solve, so these are of trees from the least to the most reliable.
    some <- order(answer$ssgblup_pev)[round(seq(1, nrow(answer), length.out = 16))]
    pev <- with_fitted_system(fit, fit$models[[1]], new_context(device, 2), function(system) {
      term <- system$model$terms[[1]]
      picks <- outer(trees$id[term$places[[1]]], answer$id[some], `==`) + 0
      solved <- iterate_system(system, list(effects = list(picks)), 16, with_effects = TRUE)
      colSums(picks * solved$effects[[1]]) * term$columns$unit^2
    })
    expect_near(pev, answer$ssgblup_pev[some], "pev", 1e-5)
  })
}
