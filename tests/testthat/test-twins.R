# Identical genotypes make the genomic relationships singular.

withr::local_options(cubreed.threads = 1)

# Of its genotyped animals with records, two are twins, and four more are clones. `copies` has the
# ID that each has the genotypes of.
cloned_case <- function(source, polygenic) {
  case <- c(mixed_case("animal", source), polygenic = polygenic)
  ids <- intersect(rownames(case$counts), case$data$id)[1:6]
  case$copies <- stats::setNames(ids[c(1, 1, 3, 3, 3, 3)], ids)
  case$counts[ids, ] <- case$counts[case$copies, ]
  case
}

# The definition of H, since its inverse need not exist.
plain_cloned_fit <- function(case) {
  model <- plain_mixed_model(replace(case, "polygenic", 0.5))
  if (!is.null(case$pedigree)) {
    related <- plain_pedigree_matrix(case$pedigree)
    ids <- rownames(case$counts)
    excess <- (1 - case$polygenic) * (plain_genomic(case$counts, ids) - related[ids, ids])
    regression <- plain_regression(case)
    model$relations$genetic <- related + regression %*% excess %*% t(regression)
  }
  list(model = model, fit = plain_mixed_fit(model, case$truth))
}

for (device in c("cpu", "cuda")) {
  test_that(paste("twins and clones have the plain model's values by every solver on", device), {
    device <- local_device(device)
    cases <- Map(cloned_case, c("genotypes", "both", "both"), c(0, 0, 0.05))
    for (case in cases) {
      plain <- plain_cloned_fit(case)
      term <- plain$model$terms[["genetic(id)"]]
      fits <- fits_by_solver(case, variances = true_list(case), tolerance = 1e-9, device = device)
      fits$iterative <- fits$iterative %||% fit_case(case,
        variances = true_list(case), solver = "iterative", tolerance = 1e-9, device = device
      )
      for (fit in fits) {
        values <- effects_of(fit, term, 1, plain$model)
        expect_plain_column(values, term, 1, plain$model, case$truth, plain$fit, 1e-6)
        gebv <- stats::setNames(values$estimate, values$level)
        gap <- max(abs(gebv[names(case$copies)] - gebv[case$copies]))
        expect_identical(gap < 1e-6, case$polygenic == 0)
      }
    }
  })
}

test_that("the exact solvers estimate the same variances from clones with no polygenic part", {
  fits <- fits_by_solver(cloned_case("both", 0))
  for (fit in fits[setdiff(names(fits), "iterative")]) {
    expect_equal(covariances(fit), covariances(fits$equations), tolerance = 1e-4)
  }
  expect_gt(length(fits), 1)
})

test_that("clones among candidates have one row of H, but for their polygenic parts", {
  case <- cloned_case("both", 0)
  ids <- c(names(case$copies), setdiff(case$pedigree$id, rownames(case$counts))[1:3])
  related <- relationship_matrix(case$pedigree, as_genotypes(case$counts), ids, polygenic = 0)
  expect_equal(related, plain_cloned_fit(case)$model$relations$genetic[ids, ids])
  expect_equal(unname(related[names(case$copies), ]), unname(related[case$copies, ]))
})
