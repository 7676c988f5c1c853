on_first_use({
  trial <- marker_trial()
  cases <- marker_cases(trial)
  # Without missing calls, which add to a PEV.
  new_counts <- `dimnames<-`(random_counts(6, 36), list(letters[1:6], colnames(trial$counts)))
  new <- as_genotypes(new_counts)
})

# The matrix that takes a plain model's effects to the marker effects of one column. A known gene's
# include its fixed effect.
marker_picks <- function(case, column, gene = case$gene) {
  fixed <- ncol(case$plain$fixed)
  picks <- matrix(0, 36, length(case$plain$estimate))
  picks[cbind(1:36, fixed + 36 * (column - 1) + 1:36)] <- 1
  picks[7, fixed] <- gene
  picks
}

dominance_picks <- function(case) {
  marker_picks(case, case$columns + 1, 0)
}

# `picks` has a matrix for each column of the model.
expect_plain_sums <- function(estimate, variance, picks, case) {
  picks <- do.call(rbind, picks)
  testthat::expect_equal(estimate, c(picks %*% case$plain$estimate), tolerance = 1e-7)
  testthat::expect_equal(variance, unname(rowSums(picks %*% case$plain$covariance * picks)),
    tolerance = 1e-7
  )
}

# The genetic value of any counts in one column, in a model with dominance.
plain_totals <- function(case, column, counts, has_dominance = TRUE) {
  p <- plain_codes(trial$counts, trial$records$id)$p
  codes <- t(t(counts == 1) - 2 * p * (1 - p) - (1 - 2 * p) * (t(counts) - 2 * p))
  picks <- sweep(counts, 2, 2 * case$codes$p) %*% marker_picks(case, column) +
    has_dominance * codes %*% dominance_picks(case)
  c(picks %*% case$plain$estimate)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("marker effects and predictions have the plain model's errors on", device), {
    device <- local_device(device)
    for (case in cases) {
      fit <- fit_marker_case(case, device)
      picks <- lapply(seq_len(case$columns), marker_picks, case = case)
      markers <- marker_effects(fit)
      expect_plain_sums(markers$effect, markers$sd^2, picks, case)
      centred <- sweep(new_counts, 2, 2 * case$codes$p)
      values <- predict(fit, new, device = device)
      expect_plain_sums(values$gebv, values$pev, lapply(picks, function(x) centred %*% x), case)
      expect_equal(predict(fit, trial$genotypes, device = device), breeding_values(fit),
        ignore_attr = TRUE, tolerance = 1e-7
      )
    }
  })

  test_that(paste("values for other mates have the plain model's errors on", device), {
    device <- local_device(device)
    mates <- new[1:3, ]
    tilt <- 2 * (plain_codes(trial$counts, trial$records$id)$p - colMeans(new_counts[1:3, ]) / 2)
    for (case in cases[c("dominance", "maternal")]) {
      picks <- lapply(seq_len(case$columns), function(k) {
        own <- marker_picks(case, k) + (k == 1 || case$gene) * tilt * dominance_picks(case)
        sweep(new_counts, 2, 2 * case$codes$p) %*% own
      })
      values <- predict(fit_marker_case(case, device), new, mates = mates, device = device)
      expect_plain_sums(values$gebv, values$pev, picks, case)
    }
  })

  test_that(paste("a cross has the mean value of its possible progeny on", device), {
    device <- local_device(device)
    # Values add over markers, so four progeny with each pairing of the alleles give the mean.
    gametes <- function(parent) rbind(new_counts[parent, ] >= 1, new_counts[parent, ] == 2)
    progeny <- gametes(2)[c(1, 1, 2, 2), ] + gametes(5)[c(1, 2, 1, 2), ]
    for (case in cases[c("dominance", "maternal")]) {
      fit <- fit_marker_case(case)
      weights <- stats::setNames(c(2, -1), unique(breeding_values(fit)$component)[1:2])
      mean_of <- function(counts) {
        mean(2 * plain_totals(case, 1, counts) - plain_totals(case, 2, counts, case$gene))
      }
      cross <- function(...) {
        predict_crosses(fit, new[1:2, ], new[3:6, ], ..., component = weights, device = device)
      }
      expect_equal(cross()["b", "e"], mean_of(progeny))
      expect_equal(
        cross(what = "heterosis")["b", "e"], mean_of(progeny) - mean_of(new_counts[c(2, 5), ])
      )
    }
  })
}

test_that("breeding values have the fitted dominance deviations", {
  for (case in cases[c("dominance", "maternal")]) {
    fit <- fit_marker_case(case)
    effect <- c(dominance_picks(case) %*% case$plain$estimate)
    expect_equal(marker_effects(fit)$dominance[1:36], effect)
    codes <- plain_codes(trial$counts, trial$records$id)$dominance
    values <- breeding_values(fit)
    expect_equal(values$dominance[1:50], c(codes %*% effect))
    expect_equal(values$dominance[1:40], random_effects(fit)$estimate)
    expect_warning(stripped <- predict(strip_fit(fit), trial$genotypes), "stripped")
    expect_equal(stripped$dominance, values$dominance)
  }
})

test_that("dominance in one trait alone counts in that trait alone", {
  fit <- suppressMessages(fit_blup(list(z ~ env, y ~ env + (1 | dominance(id))), trial$records,
    trial$genotypes,
    variances = list("dominance(id)" = 2)
  ))
  heterosis <- function(index) predict_crosses(fit, new, what = "heterosis", index = index)
  expect_equal(max(abs(heterosis(c(z = 1)))), 0)
  expect_gt(max(abs(heterosis(c(y = 1)))), 0.1)
  expect_equal(heterosis(c(z = 1, y = 1)), heterosis(c(y = 1)))
})

test_that("dominance that no breeding value can carry is not left out in silence", {
  fit <- suppressMessages(fit_blup(y ~ env + (1 | dominance(mate)), trial$records, trial$genotypes))
  expect_warning(predict_crosses(fit, new), "leave out", class = "cubreed_warning_formula")

  fit <- suppressMessages(
    fit_blup(y ~ env + (1 | dominance(id):env), trial$records, trial$genotypes)
  )
  expect_warning(predict_crosses(fit, new), "leave out", class = "cubreed_warning_formula")
  expect_warning(suppressMessages(predict(fit, new, mates = new)), "leave out",
    class = "cubreed_warning_formula"
  )
})

test_that("errors that were put off are worked out only for those who ask", {
  whole <- fit_marker_case(cases$environments)
  fit <- whole
  fit$tables$marker_effects$sd <- NA_real_
  expect_message(markers <- marker_effects(fit), "Working out", class = "cubreed_message")
  expect_equal(markers, marker_effects(whole))
  expect_message(stripped <- strip_fit(fit), "Working out")
  expect_equal(marker_effects(stripped), markers)
  expect_silent(list(plot(fit), summary(fit), coef(fit, "markers"), predict(fit, new), gwas(fit)))
})

test_that("crosses need a component where there are several, and markers", {
  fit <- fit_marker_case(cases$hybrids)
  values <- subset(predict(fit, new), component == "mate")$gebv
  expect_equal(predict_crosses(fit, new, component = "mate"), outer(values, values, `+`) / 2,
    ignore_attr = TRUE
  )
  expect_cubreed_error(predict_crosses(fit, new), "argument", "data frame of the pairs")
  expect_cubreed_error(predict_crosses(fit, new, component = "dam"), "argument", "mate")
  expect_cubreed_error(predict_crosses(fit, new, component = c(line = Inf)), "argument", "finite")
  plain <- fit_marker_case(cases$gene)
  expect_cubreed_error(predict_crosses(plain, new, component = "id"), "argument", "has none")
  pedigree <- data.frame(id = rownames(trial$counts), sire = NA, dam = NA)
  animal <- fit_blup(y ~ env, trial$records, pedigree = pedigree)
  expect_cubreed_error(predict_crosses(animal, new), "markers", "mean of the parents")
})

test_that("the index of a cross can weight each component of each trait", {
  records <- transform(trial$records, fat = y * cos(seq_along(y)))
  fit <- suppressWarnings(suppressMessages(fit_blup(
    cbind(y, fat) ~ env + diag(0 + env | genetic(id)), records, as_genotypes(trial$counts),
    iterations = 2, device = "cpu"
  )))
  sites <- unique(breeding_values(fit)$component)
  index <- stats::setNames(c(-1, 2, 3), paste0(c("fat:", "y:", "y:"), sites[c(1, 2, 1)]))
  values <- selection_index(predict(fit, new), index)$gebv
  expect_equal(predict_crosses(fit, new, index = index), outer(values, values, `+`) / 2,
    ignore_attr = TRUE
  )
  lines <- as_genotypes(2 * (new_counts > 0), data.frame(
    marker = colnames(new_counts), chromosome = 1, cm = 1:36
  ))
  variances <- function(...) predict_crosses(fit, lines, what = "variance", ...)
  expect_equal(
    variances(index = index[2:3]),
    variances(index = c(y = 1), component = stats::setNames(2:3, sites[2:1]))
  )
  expect_cubreed_error(predict_crosses(fit, new, index = c("y:moon" = 1)), "argument", "`index`")
  expect_cubreed_error(predict_crosses(fit, new, index = c(index, y = 1)), "argument", "say which")
})

test_that("parents that are chosen with a major gene as marker() carry it", {
  herd <- simulate_population(300, 400, qtl = 100, seed = 1)
  counts <- as.matrix(herd$genotypes)
  gene <- colnames(counts)[which.min(abs(colMeans(counts) - 0.4))]
  records <- transform(herd$phenotypes, count = counts[, gene], y = y + 2.5 * counts[, gene])
  relationship <- grm(herd$genotypes)
  carriers <- function(fit) {
    chosen <- select_parents(breeding_values(fit)[c("id", "gebv")], relationship, 20, seed = 1)
    sum(counts[chosen$contributions$id, gene] > 0)
  }
  known <- fit_blup(y ~ sex + marker(gene), records, herd$genotypes)
  expect_identical(carriers(known), 20L)
  expect_lt(carriers(fit_blup(y ~ sex + count, records, herd$genotypes)), 15)
  values <- breeding_values(known)$gebv[1:9]
  expect_equal(predict_crosses(known, herd$genotypes[1:9, ]), outer(values, values, `+`) / 2,
    ignore_attr = TRUE
  )
})
