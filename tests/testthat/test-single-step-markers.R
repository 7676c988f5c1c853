on_first_use({
  cases <- single_step_cases()
})

for (device in c("cpu", "cuda")) {
  test_that(paste("single-step's marker effects are the plain model's on", device), {
    device <- local_device(device)
    for (case in cases) {
      expected <- plain_marker_effects(case)
      with_each_solver(case, device = device, function(fit) {
        markers <- marker_effects(fit)
        expect_near(markers$effect, expected$estimate, "marker effects")
        expect_near(markers$sd, sqrt(expected$pev), "their errors")
        expect_equal(markers$frequency[1:80], unname(colMeans(case$counts)) / 2)
      })
    }
  })

  test_that(paste("single-step's tests are generalised least squares on", device), {
    device <- local_device(device)
    for (case in cases) {
      expected <- lapply(c(m1 = 1, m2 = 2, m80 = 80), plain_imputed_tests, case = case)
      with_each_solver(case, device = device, function(fit) {
        tests <- gwas(fit, device = device)
        for (marker in names(expected)) {
          own <- tests[tests$marker == marker, ]
          expect_near(own$effect, expected[[marker]]$effect, "effects")
          expect_near(own$se, expected[[marker]]$se, "errors")
          expect_near((own$p_joint %||% own$p)[[1]], expected[[marker]]$p_joint, "joint tests")
        }
      })
    }
  })

  test_that(paste("a known gene's counts are regressed on relatives on", device), {
    device <- local_device(device)
    for (case in cases[c("maternal", "environments")]) {
      with_each_solver(case, device = device, function(fit) expect_plain_fit(fit, case, 1e-6))
    }
  })
}

test_that("a marker's test is its effect over the standard deviation of that estimate", {
  case <- cases$plain
  fit <- fit_case(case, variances = true_list(case))
  markers <- marker_effects(fit)
  p <- markers$frequency
  prior <- 0.95 * c(case$truth[["genetic(id)"]]) / sum(2 * p * (1 - p))
  tests <- gwas(fit)
  expect_equal(tests$effect / tests$se, markers$effect / sqrt(prior - markers$sd^2))
})

test_that("single-step's marker errors can be put off, and need not be had at all", {
  case <- cases$traits
  whole <- marker_effects(fit_case(case, variances = true_list(case)))
  fit <- fit_case(case, variances = true_list(case))
  fit$tables$marker_effects$sd <- NA_real_
  expect_message(expect_equal(marker_effects(fit), whole), "put off")
  quick <- marker_effects(fit_case(case, variances = true_list(case), reliability = FALSE))
  expect_equal(quick$effect, whole$effect)
  expect_true(all(is.na(quick$sd)))
})

test_that("a single-step fit prints and plots its markers", {
  fit <- fit_case(cases$traits, variances = true_list(cases$traits))
  expect_output(print(fit), "Pedigree: +56 individuals\nGenotypes: 30 individuals by 80 markers")
  expect_output(print(summary(fit)), "marker")
  for (drawn in list(plot(fit), plot(fit, "rankings"), plot(fit, "fitted"), plot(gwas(fit)))) {
    expect_s3_class(ggplot2::ggplot_build(drawn), "ggplot_built")
  }
})

test_that("the genotyped that a pedigree lacks, and the recorded in neither, are listed", {
  case <- cases$plain
  strangers <- sprintf("x%d", 1:12)
  counts <- rbind(case$counts, `rownames<-`(random_counts(12, 80, seed = 5), strangers))
  case$data$id[1:3] <- c("x1", "lost", "gone")
  messages <- capture_messages(fit <- fit_blup(y ~ (1 | id), case$data, as_genotypes(counts),
    case$pedigree,
    variances = true_list(case)
  ))
  expect_match(messages, loosely("lacks 12 genotyped individuals.*dropped"), all = FALSE)
  expect_match(messages, loosely("Left out: 2 not in the pedigree"), all = FALSE)
  listed <- dropped(fit)
  expect_identical(listed$id, c("lost", "gone", strangers))
  expect_identical(listed$row, c(2:3, rep(NA, 12)))
  expect_identical(dropped(strip_fit(fit)), listed)
  expect_output(print(fit), "138 of 140")
  expect_identical(breeding_values(fit)$id, c(case$pedigree$id, strangers))
})

test_that("the markers' weights can be a Bayesian fit's variances", {
  case <- cases$plain
  case$data$z <- case$data$y + case$data$age
  records <- case$data[case$data$id %in% rownames(case$counts), ]
  counts <- cbind(case$counts, further = 0:1)[, 81:1]
  counts[, "m5"] <- 2
  both <- short_fit(cbind(y, z) ~ (1 | id), records, as_genotypes(counts))
  markers <- subset(marker_effects(both), trait == "z")
  squares <- stats::setNames(markers$effect^2 + markers$sd^2, markers$marker)
  squares[["m5"]] <- mean(squares[names(squares) != "m5"])
  expect_equal(marker_variances(both, "z"), squares)

  values <- function(weights) {
    case$marker_weights <- weights
    breeding_values(fit_case(case, variances = true_list(case)))
  }
  one <- short_fit(y ~ (1 | id), records, as_genotypes(counts))
  expect_equal(values(one), values(unname(marker_variances(one)[colnames(case$counts)])))
  expect_cubreed_error(values(both), "argument", 'several traits.*trait = "y"')
  expect_cubreed_error(marker_variances(both, "x"), "argument", "trait")
  expect_cubreed_error(values(fit_case(case)), "argument", "fit_bayes")
  fewer <- short_fit(y ~ (1 | id), records, as_genotypes(counts[, 1:70]))
  expect_cubreed_error(values(fewer), "markers", "does not cover every marker")
})
