on_first_use({
  cases <- single_step_cases()
  fit <- fit_case(cases$traits, variances = true_list(cases$traits))
  young <- young_of(cases$traits)
})

for (device in c("cpu", "cuda")) {
  test_that(paste("the offspring of the genotyped get the values of a refit on", device), {
    device <- local_device(device)
    for (case in cases) {
      new <- young_of(case)
      later <- case
      later[c("counts", "pedigree")] <- Map(rbind, case[c("counts", "pedigree")], new[2:1])
      refit <- breeding_values(fit_case(later, variances = true_list(case)))
      with_each_solver(case, device = device, function(fit) {
        values <- predict(fit, new$genotypes, pedigree = new$pedigree, device = device)
        expect_near(value_figures(values), value_figures(refit, values$id), "new animals")
        expect_named(values, names(refit))
      })
    }
  })

  test_that(paste("any new animal has the plain model's value and error on", device), {
    device <- local_device(device)
    case <- cases$traits
    new <- young_of(case, case$pedigree$id)
    pedigree <- rbind(case$pedigree, new$pedigree)
    genotyped <- rownames(case$counts)
    related <- plain_pedigree_matrix(pedigree)
    shares <- plain_group_shares(pedigree, case$groups)
    # The fourth is in no pedigree, and so is a typical one of the genotyped.
    related[, "n4"] <- rowMeans(related[, genotyped])
    related["n4", "n4"] <- mean(diag(related)[genotyped])
    shares["n4", ] <- colMeans(shares[genotyped, ])
    plain <- plain_single_step_fit(case, list(
      counts = sweep(new$counts, 2, colMeans(case$counts)), related = related
    ))
    base <- plain_base(plain$model, "genetic")
    covariates <- cbind(sweep(shares, 2, colMeans(shares[base, ])), "(J)" = -1)[new$pedigree$id, ]
    estimate <- plain_further_effects(plain, covariates)$estimate
    covariates[, "(J)"] <- -1 - mean(plain$model$covariates[base, "(J)"])
    pev <- plain_further_effects(plain, covariates)$pev
    with_each_solver(case, device = device, function(fit) {
      expect_message(
        values <- predict(fit, new$genotypes, pedigree = new$pedigree[-4, ], device = device),
        'lacks 1 individual.*"n4"'
      )
      expect_near(values$gebv, estimate, "values")
      expect_near(values$pev, pev, "errors")
      alone <- predict(fit, new$genotypes, device = device)
      expect_near(value_figures(alone, "n4"), value_figures(values, "n4"), "without a pedigree")
    })
  })

  test_that(paste("the fit's own animals keep their values on", device), {
    device <- local_device(device)
    for (case in cases) {
      case$counts[c(5, 70, 200)] <- NA
      genotypes <- as_genotypes(case$counts)
      with_each_solver(case, device = device, function(fit) {
        own <- subset(breeding_values(fit), id %in% genotypes$ids)
        expect_silent(values <- predict(fit, genotypes, device = device))
        expect_equal(values, own, ignore_attr = TRUE, tolerance = 0)
      })
    }
  })
}

test_that("an animal of the fit never gets another value in silence", {
  counts <- cases$traits$counts
  ids <- rownames(counts)
  counts[2, ] <- counts[3, ]
  expect_warning(values <- predict(fit, as_genotypes(counts)), class = "cubreed_warning_genotypes",
    loosely(paste0('1 individual has other calls.*"', ids[[2]], '"'))
  )
  expect_identical(value_figures(values, ids[-2]), value_figures(breeding_values(fit), ids[-2]))
  expect_true(all(value_figures(values, ids[[2]]) != value_figures(breeding_values(fit), ids[[2]])))

  # These were in the fit's pedigree, and are genotyped only now.
  case <- cases$traits
  case$pedigree <- rbind(case$pedigree, young$pedigree[4:9, ])
  earlier <- fit_case(case, variances = true_list(case))
  expect_message(values <- predict(earlier, young$genotypes[4:9, ]), "6 individuals.*without geno")
  expect_equal(values, predict(fit, young$genotypes[4:9, ], pedigree = young$pedigree))
  moved <- transform(young$pedigree, dam = replace(dam, 6, "p2"))
  expect_warning(suppressMessages(predict(earlier, young$genotypes[4:9, ], pedigree = moved)),
    loosely('other parents.*"n6"')
  )
})

test_that("the new animals' pedigree may be whole, have gaps, and no other group", {
  expected <- predict(fit, young$genotypes, pedigree = young$pedigree)
  whole <- shuffled_rows(rbind(cases$traits$pedigree, young$pedigree))
  expect_equal(predict(fit, young$genotypes, pedigree = whole), expected)
  whole <- as_pedigree(whole, cases$traits$groups)
  expect_equal(predict(fit, young$genotypes, pedigree = whole), expected)
  last <- predict(fit, young$genotypes["n30", ], pedigree = whole)
  expect_equal(value_figures(last), value_figures(expected, "n30"))

  stranger <- transform(young$pedigree, sire = replace(sire, 2, "bought"))
  expect_message(
    values <- predict(fit, young$genotypes, pedigree = stranger), '1 ancestor.*"bought"'
  )
  expect_equal(values, expected)
  expect_cubreed_error(
    predict(fit, young$genotypes, pedigree = suppressMessages(as_pedigree(stranger, "bought"))),
    "pedigree", 'no group "bought"'
  )
  genomic <- fit_case(mixed_case("animal"))
  expect_cubreed_error(
    predict(genomic, young$genotypes, pedigree = whole), "argument", "single-step"
  )
  expect_cubreed_error(predict(fit, cases$traits$data, pedigree = whole), "argument", "genotypes")
  expect_identical(nrow(predict(fit, young$genotypes[integer(), ], pedigree = whole)), 0L)
})

test_that("asking for errors that the fit left out gives a warning", {
  rough <- fit_case(cases$traits, variances = true_list(cases$traits), reliability = FALSE)
  predicted <- function(...) predict(rough, young$genotypes, pedigree = young$pedigree, ...)
  expect_warning(values <- predicted(reliability = TRUE), class = "cubreed_warning_argument")
  expect_identical(values, expect_no_warning(predicted()))
})

test_that("values need neither the training data nor their errors", {
  predicted <- function(fit, ...) predict(fit, young$genotypes, pedigree = young$pedigree, ...)
  expected <- predicted(fit)
  expect_warning(stripped <- predicted(strip_fit(fit)), "stripped")
  for (values in list(stripped, predicted(fit, reliability = FALSE))) {
    expect_equal(values$gebv, expected$gebv)
    expect_true(all(is.na(values[c("pev", "reliability")])))
  }
  fit$traits$y$predictor$inherited <- fit$traits$y$predictor$inherited[-1]
  expect_cubreed_error(predicted(fit), "damaged", "inherited")
})

test_that("missing calls lower a new animal's reliability", {
  counts <- young$counts
  counts[, 1:12] <- rep(colMeans(cases$traits$counts)[1:12], each = 30)
  at_mean <- predict(fit, as_genotypes(counts))
  counts[, 1:12] <- NA
  missing <- predict(fit, as_genotypes(counts))
  expect_equal(missing$gebv, at_mean$gebv, tolerance = 1e-4)
  expect_true(all(missing$pev > at_mean$pev & missing$reliability < at_mean$reliability))
})

test_that("a cross has the mean of its parents' single-step values", {
  sires <- as_genotypes(cases$traits$counts[1:3, ])
  merit <- predict_crosses(fit, sires, young$genotypes, pedigree = young$pedigree, index = c(z = 1))
  of_z <- function(values, ids) values$gebv[values$trait == "z" & values$id %in% ids]
  dams <- of_z(predict(fit, young$genotypes, pedigree = young$pedigree), young$pedigree$id)
  expect_equal(unname(merit), outer(of_z(breeding_values(fit), sires$ids), dams, `+`) / 2)
  heterosis <- predict_crosses(fit, sires, what = "heterosis", index = c(z = 1))
  expect_equal(c(heterosis), numeric(9))
})

test_that("with all recorded animals genotyped and unrelated, dominance is as without a pedigree", {
  case <- mixed_case(c("animal", "dominance"))
  case$counts <- case$counts[unique(case$data$id), ]
  genomic <- fit_case(case, variances = true_list(case))
  case$pedigree <- data.frame(id = c(rownames(case$counts), "other"), sire = NA, dam = NA)
  joint <- fit_case(c(case, polygenic = 0, align = FALSE), variances = true_list(case))
  new <- young$genotypes
  expect_equal(marker_effects(joint), marker_effects(genomic))
  expect_equal(predict(joint, new), predict(genomic, new))
  expect_equal(predict(joint, new, mates = new[1:4, ]), predict(genomic, new, mates = new[1:4, ]))
  expect_equal(predict_crosses(joint, new), predict_crosses(genomic, new))
})
