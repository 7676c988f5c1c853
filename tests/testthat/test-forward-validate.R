on_first_use({
  trial <- prediction_trial()
  rows <- trial$rows
  pedigree <- trial$pedigree
  # The last two have no records.
  young <- trial$ids[29:42]
})
blup <- function(formula, ..., data = rows) {
  suppressWarnings(classes = "cubreed_warning", {
    suppressMessages(fit_blup(formula, data, ..., device = "cpu", progress = FALSE))
  })
}
forward <- function(fit, focal = young, ..., device = "cpu") {
  withCallingHandlers(forward_validate(fit, focal, ..., device = device, progress = FALSE),
    cubreed_warning_folds = function(w) if (grepl("With only", w$message)) rlang::cnd_muffle(w)
  )
}
known <- list("genetic(id)" = 0.7, residual = 1.2)

# The values of the focal individuals, and the covariance matrix of their errors, by dense algebra.
# `related` has everyone's relations, and `covariates` their genetic covariates.
plain_focal <- function(data, related, covariates, base) {
  own <- match(data$id, trial$ids)
  x <- cbind(stats::model.matrix(~env, data), covariates[own, , drop = FALSE])
  inverse <- solve(0.7 * related[own, own] + diag(1.2 / data$w))
  fixed <- solve(crossprod(x, inverse %*% x))
  weights <- 0.7 * related[, own] %*% inverse
  left <- cbind(matrix(0, 50, 3), covariates) - weights %*% x
  values <- (weights + left %*% fixed %*% t(x) %*% inverse) %*% data$y
  errors <- 0.7 * (related - weights %*% related[own, ]) + left %*% fixed %*% t(left)
  picks <- sweep(outer(young, trial$ids, `==`), 2, (trial$ids %in% base) / length(base))
  list(values = c(picks %*% values), errors = picks %*% errors %*% t(picks))
}

expect_plain_figures <- function(found, related, covariates = NULL, base = trial$ids[1:28]) {
  partial <- plain_focal(rows[!rows$id %in% young, ], related, covariates, base)
  whole <- plain_focal(rows, related, covariates, base)
  values <- attr(found, "values")
  values <- values[match(young, values$id), ]
  expect_equal(values$partial, partial$values, tolerance = 1e-6)
  expect_equal(values$whole, whole$values, tolerance = 1e-6)
  p <- partial$values - mean(partial$values)
  gained <- partial$errors - whole$errors
  expect_equal(tolerance = 1e-6, as.list(found[4:7]), list(
    bias = mean(partial$values - whole$values), bias_se = sqrt(mean(gained)),
    dispersion = sum(p * whole$values) / sum(p^2),
    dispersion_se = sqrt(sum(p * gained %*% p)) / sum(p^2)
  ))
  centred <- (diag(14) - 1 / 14) %*% whole$errors %*% (diag(14) - 1 / 14)
  expect_within(found$genetic_variance, stats::var(whole$values) + sum(diag(centred)) / 13,
    se = sqrt(2 * sum(centred^2) / error_probes) / 13
  )
  covariance <- stats::cov(p, whole$values)
  expect_equal(found$accuracy^2, max(0, covariance) / found$genetic_variance, tolerance = 1e-6)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("a genomic fit with a known gene matches dense algebra, on", device), {
    gene <- trial$genotypes$map$marker[[5]]
    fit <- blup(y ~ env + marker(gene), trial$genotypes, variances = known, weights = w)
    counts <- as.matrix(trial$genotypes)
    frequency <- colMeans(counts[1:40, ]) / 2
    related <- tcrossprod(sweep(counts, 2, 2 * frequency)) / sum(2 * frequency * (1 - frequency))
    for (solver in c("equations", "covariance", "spectral")) {
      withr::local_options(cubreed.solver = solver)
      found <- forward(fit, device = local_device(device))
      expect_plain_figures(found, related, counts[, 5, drop = FALSE])
    }
  })

  test_that(paste("single-step with J matches dense algebra on any base, on", device), {
    genotypes <- trial$genotypes[c(15:22, 33:50), ]
    fit <- blup(y ~ env, genotypes, pedigree, variances = known, weights = w)
    related <- relationship_matrix(pedigree, genotypes, trial$ids)
    ancestral <- relationship_matrix(pedigree, individuals = trial$ids)
    aligned <- ancestral[, genotypes$ids] %*% solve(ancestral[genotypes$ids, genotypes$ids])
    base <- trial$ids[c(1:5, 30, 50)]
    found <- forward(fit, base = base, device = local_device(device))
    expect_plain_figures(found, related, cbind(-rowSums(aligned)), base)
  })
}

test_that("a pedigree with groups matches dense algebra", {
  grouped <- pedigree
  grouped[1:12, c("sire", "dam")] <- rep(c("old", "new"), 6)
  fit <- blup(y ~ env, NULL, as_pedigree(grouped, groups = c("old", "new")),
    variances = known, weights = w
  )
  related <- relationship_matrix(pedigree, individuals = trial$ids)
  expect_plain_figures(forward(fit), related, cbind(rowSums(related[, seq(1, 11, 2)])))
})

test_that("each trait and component is that of a fit to the earlier records", {
  inverse <- relationship_matrix(pedigree, inverse = TRUE)
  models <- list(
    list(cbind(y, z) ~ env + (1 | block), pedigree = pedigree),
    list(cbind(y, z) ~ env, trial$genotypes[20:50, ], pedigree, correlated = TRUE),
    list(list(y ~ (1 | genetic(id, dam)), z ~ 1), pedigree = pedigree, correlated = TRUE),
    list(y ~ env + cs(0 + env | genetic(id)), pedigree = pedigree, residual_by = "env"),
    list(y ~ (day | genetic(id)) + (1 | env:ar1(row):ar1(column)), pedigree = pedigree),
    list(y ~ env + (1 | related(id, inverse)))
  )
  base <- trial$ids[1:10]
  for (model in models) {
    fit <- do.call(blup, c(model, iterations = 3))
    earlier <- do.call(blup, c(model, list(data = rows[!rows$id %in% young, ], variances = fit)))
    found <- forward(fit, base = base)
    values <- attr(found, "values")
    key <- function(table) paste(table$trait, table[["component"]], table$id)
    of <- function(fit) {
      all <- breeding_values(fit, base)
      all$gebv[match(key(values), key(all))]
    }
    expect_equal(nrow(values), nrow(breeding_values(fit)) * 14 / 50)
    expect_equal(values$whole, of(fit), tolerance = 1e-6)
    expect_equal(values$partial, of(earlier), tolerance = 1e-6)
    expect_true(all(found[c("bias_se", "dispersion_se", "accuracy_se")] > 0))
  }
})

test_that("the whole values of genomic models are the fit's", {
  formulas <- list(y ~ env + (1 | dominance(id)), y ~ fa(0 + env | genetic(id), rank = 1))
  for (formula in formulas) {
    fit <- blup(formula, trial$genotypes, iterations = 3)
    all <- breeding_values(fit, trial$ids[1:28])
    expect_equal(sort(attr(forward(fit), "values")$whole), sort(all$gebv[all$id %in% young]))
  }
})

test_that("the errors of correlated traits are those of the fit's PEVs", {
  variances <- list("genetic(id)" = matrix(c(1, 6, 6, 90), 2), residual = diag(c(1, 100)))
  fit <- blup(cbind(y, z) ~ env, pedigree = pedigree, variances = variances, correlated = TRUE)
  errors <- with_fitted_system(fit, fit$models[[1]], new_context("cpu", 1), function(system) {
    lapply(1:2, function(k) diag(contrast_errors(system, 1, k, 1:50, diag(50), 0)))
  })
  expect_equal(unlist(errors), breeding_values(fit)$pev, tolerance = 1e-6)
})

test_that("descendants' records and the user's own choice are left out", {
  chain <- transform(pedigree, sire = replace(sire, 40, id[[13]]))
  focal <- c(chain$sire[[13]], chain$id[[30]])
  offspring <- chain$id[chain$sire %in% focal]
  fit <- blup(y ~ env, pedigree = chain, variances = known)
  expect_equal(forward(fit, focal, descendants = FALSE)$left_out, 6)
  is_later <- rows$id %in% c(focal, offspring, chain$id[[40]])
  expect_equal(forward(fit, focal)$left_out, sum(is_later))
  expect_equal(forward(fit, focal, descendants = FALSE, leave_out = is_later), forward(fit, focal))
  expect_equal(forward(fit, leave_out = rows$day > 200)$left_out,
    sum(rows$id %in% young | rows$day > 200)
  )
  expect_equal(forward(fit, rev(c(young, young))), forward(fit))

  sires <- transform(rows, sire = dam)
  fit <- blup(y ~ env + (1 | genetic(sire)), trial$genotypes, data = sires, variances = list(
    "genetic(sire)" = 0.2
  ))
  expect_equal(forward(fit, trial$ids[1:3])$left_out,
    sum(sires$sire %in% trial$ids[1:3] | sires$id %in% trial$ids[1:3])
  )
  hybrids <- transform(rows[names(rows) != "id"], line = rows$id)
  fit <- blup(y ~ (1 | genetic(line)) + (1 | genetic(mate)), trial$genotypes,
    data = hybrids, variances = list("genetic(line)" = 0.5, "genetic(mate)" = 0.5)
  )
  expect_equal(forward(fit, descendants = FALSE)$left_out,
    rep(sum(rows$id %in% young | rows$mate %in% young), 2)
  )
})

test_that("figures that mean little give a warning", {
  fit <- blup(y ~ env, pedigree = pedigree, variances = known)
  warns <- function(code, pattern, kind = "folds") {
    expect_warning(result <- code, loosely(pattern), class = paste0("cubreed_warning_", kind))
    result
  }
  warns(forward_validate(fit, young, device = "cpu"), "only 14 focal individuals")
  expect_equal(warns(forward(fit, c(young, "{x}", NA)), "2 unknown focal IDs", "ids"), forward(fit))
  expect_true(all(is.na(warns(forward(fit, trial$ids[41:50]), "no records of y")[4:10])))

  sibs <- pedigree
  sibs[29:42, c("sire", "dam")] <- as.list(trial$ids[c(1, 7)])
  found <- warns(forward(blup(y ~ env, pedigree = sibs, variances = known)), "cannot rank")
  expect_true(found$bias_se > 0 && is.na(found$dispersion) && is.na(found$accuracy))
  fit <- blup(y ~ cs(0 + env | genetic(id)), pedigree = pedigree, iterations = 3)
  found <- warns(forward(fit, leave_out = rows$env == "c"), "for y:envc")
  expect_equal(is.na(found$dispersion), c(FALSE, FALSE, TRUE))

  grouped <- transform(pedigree, dam = replace(dam, 29:34, "imported"))
  fit <- blup(y ~ env, pedigree = as_pedigree(grouped, groups = "imported"), variances = known)
  expect_true(is.na(warns(forward(fit), "cannot estimate group")$bias_se))
})

test_that("what cannot be validated is refused", {
  fit <- blup(y ~ env, pedigree = pedigree, variances = known)
  expect_cubreed_error(forward(fit, toupper(paste0(" ", young))), "ids", "at least two")
  expect_cubreed_error(forward(fit, rows$day > 9), "argument", "IDs of the focal")
  expect_cubreed_error(forward(fit, rows), "argument", "IDs of the focal")
  expect_cubreed_error(forward(fit, trial$ids[1:12]), "folds", "nothing to train on")
  expect_cubreed_error(forward(fit, base = "nobody"), "ids", "nobody")
  expect_cubreed_error(forward(fit, leave_out = 1:120), "argument", "each of the 120 rows")
  expect_cubreed_error(forward(fit, leave_out = rows$z > 0), "argument", "is NA for row")
  expect_cubreed_error(forward(strip_fit(fit)), "argument", "stripped")
  expect_cubreed_error(forward(blup(y ~ (1 | block))), "argument", "no breeding values")
  flat <- transform(rows, y = y * (id %in% young))
  expect_cubreed_error(forward(blup(y ~ 1, pedigree = pedigree, data = flat, variances = known)),
    "folds", "remain for the partial fit"
  )
})

test_that("a stored GBLUP fit is validated, and a Bayesian one refused", {
  old <- read_fixtures(test_path("fixtures", "1"))
  ids <- unique(breeding_values(old$gblup)$id)
  values <- attr(forward(old$gblup, ids[1:15], base = ids), "values")
  all <- breeding_values(old$gblup, ids)
  expected <- all$gebv[match(paste(values$trait, values$id), paste(all$trait, all$id))]
  expect_equal(values$whole, expected, tolerance = 1e-5)
  expect_cubreed_error(forward(old$bayes, ids[1:15]), "argument", "not a Bayesian one")
})

test_that("workers give the figures of one machine, which print and plot", {
  fit <- blup(cbind(y, z) ~ env, pedigree = pedigree, iterations = 3)
  found <- forward(fit, threads = 1)
  expect_output(print(found), sprintf("%s \\(%s\\)",
    format(found$bias[[2]], digits = 3), format(found$bias_se[[2]], digits = 2)
  ))
  expect_output(print(found[c("trait", "bias")]), "trait +bias")
  expect_equal(drawn(plot(found, traits = "z"))$x, of_trait(attr(found, "values"), "z")$partial)
  expect_equal(drawn(plot(found), 3)$slope, found$dispersion)
  expect_cubreed_error(plot(found["bias"]), "argument", "lost its values")
  local_cluster(2)
  expect_equal(forward(fit, threads = 1), found)
})
