# Monte Carlo REML against exact REML, on public data.

for (device in c("cpu", "cuda")) {
  expect_sampled_fit <- function(...) {
    fit <- function(...) suppressMessages(fit_blup(..., reliability = FALSE, progress = FALSE))
    sampled <- fit(..., solver = "iterative", device = local_device(device))
    exact <- fit(..., solver = "exact", device = "cpu")
    expect_near_exact(sampled, exact)
    expect_equal(parameter_vector(sampled, "sd"), parameter_vector(exact, "sd"), tolerance = 0.03)
    sampled
  }

  test_that(paste("cows have nearly their exact variances, from few solves, on", device), {
    vectors <- 0
    count <- function(solved) vectors <<- vectors + solved$vectors
    fit <- withCallingHandlers(cubreed_solved = count, {
      expect_sampled_fit(milk / 1000 ~ factor(lact) + log(dim) + (1 | id) + (1 | herd),
        read_real("milk", "records.csv"),
        pedigree = real_pedigree("milk")
      )
    })
    reml <- fit$traits[[1]]$reml
    expect_lt(vectors, reml$iterations * reml$monte_carlo$samples / 2)
  })

  test_that(paste("pines have nearly their exact single-step variances on", device), {
    genotypes <- suppressMessages(read_genotypes(real_data("pine", "pine.bed")))
    genotypes <- genotypes[as.character(read_real("pine", "genotyped_655.csv")$id), ]
    records <- read_real("pine", "phenotypes.csv")
    suppressWarnings(classes = "cubreed_warning_call_rate", {
      expect_sampled_fit(dbh ~ 1, records, genotypes, real_pedigree("pine"))
    })
  })

  test_that(paste("wheat's four traits have nearly their exact peak of rank 3 on", device), {
    lines <- wheat()
    fit <- expect_sampled_fit(cbind(E1, E2, E3, E4) ~ 1, lines$records, lines$genotypes,
      correlated = TRUE
    )
    expect_equal(fit$traits$E1$reml$low_rank, c("genetic(id)" = 3))
  })
}
