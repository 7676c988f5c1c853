withr::local_options(cubreed.threads = 1)
groups <- rownames(example_gamma)
on_first_use({
  table <- grouped_pedigree(100, 7, window = 25, unknown = 0.2)
  counts <- dropped_counts(table, drifted_frequencies(groups, 120, 1), 2)
  # The last ten are born after the fit.
  old <- table[1:90, ]
  young <- table$id[91:100]
  genotyped <- old$id[c(5, 9, seq(40, 90, 2))]
  records <- withr::with_seed(3, data.frame(
    id = old$id[11:80], sex = rep(c("F", "M"), 35), y = stats::rnorm(70),
    z = replace(stats::rnorm(70, 5, 3), 1:20, NA)
  ))
  known <- list(
    "genetic(id)" = matrix(c(0.4, 0.6, 0.6, 3), 2), residual = matrix(c(0.6, 0.3, 0.3, 6), 2)
  )
})

blup <- function(ids = genotyped, formula = cbind(y, z) ~ sex, ..., gamma = example_gamma,
                 variances = known, device = "cpu") {
  suppressMessages(fit_blup(formula, records, if (!is.null(ids)) as_genotypes(counts[ids, ]),
    as_pedigree(shuffled_rows(old), groups), ...,
    metafounders = gamma, variances = variances, correlated = TRUE, polygenic = 0.2,
    device = device, progress = FALSE
  ))
}

# Every result in dense algebra, for the metafounders and then the whole `table`, of whom `ids` are
# genotyped. `gene` has everyone's value of a covariate that counts in the breeding values.
plain_results <- function(related, table, gene = NULL) {
  shares <- rbind(diag(3), plain_group_shares(table, groups))
  share <- colMeans(shares[old$id, ])
  scale <- 1 - sum(share * diag(example_gamma)) / 2
  count <- nrow(related)
  prior <- kronecker(known[[1]], related / scale)
  is_seen <- !is.na(c(records$y, records$z))
  own <- diag(count)[match(records$id, rownames(related)), ]
  z <- kronecker(diag(2), own)[is_seen, ]
  x <- kronecker(diag(2), cbind(1, records$sex == "M", if (!is.null(gene)) own %*% gene))
  x <- x[is_seen, ]
  residual <- kronecker(known$residual, diag(70))[is_seen, is_seen]
  inverse <- solve(z %*% prior %*% t(z) + residual)
  to_fixed <- solve(crossprod(x, inverse %*% x), crossprod(x, inverse))
  to_effects <- prior %*% t(z) %*% inverse %*% (diag(nrow(x)) - x %*% to_fixed)
  to_genes <- function(gene) {
    if (is.null(gene)) 0 * to_effects else kronecker(diag(2), gene) %*% to_fixed[c(3, 6), ]
  }
  # The errors of `contrasts` of the effects, plus what `added` makes of the records.
  errors <- function(contrasts, added = 0) {
    contrasts <- kronecker(diag(2), contrasts)
    left <- contrasts %*% to_effects + added
    missed <- left %*% z - contrasts
    rowSums(missed * (missed %*% prior)) + rowSums(left * (left %*% residual))
  }
  base <- matrix(c(share, numeric(count - 3)), count, count, byrow = TRUE)
  between <- cbind(shares, matrix(0, count, count - 3)) - base
  variance <- function(contrasts, cells) rowSums(contrasts * contrasts %*% cells) / scale
  within <- variance(diag(count) - base, related) - variance(between[, 1:3], example_gamma)
  pev <- errors(diag(count) - base, to_genes(if (!is.null(gene)) gene - mean(own %*% gene)))
  data.frame(
    trait = rep(c("y", "z"), each = count), id = rownames(related),
    gebv = c((to_effects + to_genes(gene)) %*% c(records$y, records$z)[is_seen]), pev = pev,
    reliability = pmax(0, 1 - pev / (c(outer(within, diag(known[[1]]))) + errors(between)))
  )
}

expect_values <- function(found, expected, columns = c("gebv", "pev", "reliability")) {
  key <- function(table) paste(table$trait, table$id %||% table$metafounder)
  expected <- expected[match(key(found), key(expected)), columns]
  testthat::expect_equal(found[columns], expected, tolerance = 1e-6, ignore_attr = TRUE)
}

for (device in c("cpu", "cuda")) {
  for (solver in c("exact", "iterative")) {
    test_that(paste("the", solver, "solver gives metafounders' dense answers on", device), {
      device <- local_device(device)
      for (ids in list(NULL, genotyped)) {
        fit <- blup(ids, solver = solver, tolerance = 1e-10, device = device)
        calls <- if (!is.null(ids)) counts[ids, ]
        expected <- plain_results(plain_metafounder_matrix(old, example_gamma, calls, 0.2), old)
        expect_setequal(breeding_values(fit)$id, old$id)
        expect_values(breeding_values(fit), expected)
        expect_values(metafounders(fit)$effects, expected, c("gebv", "pev"))
        expect_identical(fixed_effects(fit)$term, rep(c("(Intercept)", "sexM"), 2))
      }
    })
  }
}

test_that("one metafounder changes nothing in a pedigree alone, not even the variances", {
  plain <- lapply(old, function(x) replace(x, x %in% groups, NA))
  records$y <- records$y + c(scale(counts[records$id, ] %*% sin(1:120)))
  fit <- function(...) {
    fit_blup(y ~ sex, records, pedigree = list2DF(plain), ..., device = "cpu", progress = FALSE)
  }
  usual <- fit()
  related <- fit(metafounders = 0.7)
  expect_gt(component(usual, "h2")$estimate, 0.1)
  expect_equal(variance_components(related), variance_components(usual), tolerance = 1e-5)
  expect_equal(breeding_values(related), breeding_values(usual), tolerance = 1e-5)
  expect_equal(c(logLik(related)), c(logLik(usual)))
  expect_equal(metafounders(related)$scale, 0.65)
})

# Everyone's allele counts less 1: as they are for the young, and for the rest regressed on those of
# the fit's genotyped.
imputed_counts_of <- function(ancestral) {
  regression <- ancestral[, genotyped] %*% solve(ancestral[genotyped, genotyped])
  imputed <- regression %*% (counts[genotyped, ] - 1)
  imputed[young, ] <- counts[young, ] - 1
  imputed
}

# The fit's relationships, and those of the young, who have their own markers and a polygenic part.
relationships_with_young <- function() {
  ancestral <- plain_metafounder_matrix(table, example_gamma)
  related <- 0.8 * tcrossprod(imputed_counts_of(ancestral)) / 60 + 0.2 * ancestral
  related[1:93, 1:93] <- plain_metafounder_matrix(old, example_gamma, counts[genotyped, ], 0.2)
  related
}

test_that("new individuals get the values and errors of their markers and polygenic parts", {
  expected <- plain_results(relationships_with_young(), table)
  for (solver in c("exact", "iterative")) {
    fit <- blup(solver = solver, tolerance = 1e-10)
    found <- predict(fit, as_genotypes(counts[young, ]), pedigree = as_pedigree(table, groups))
    expect_values(found, expected)
  }
})

test_that("a known gene counts beside metafounders, in the fit and in new individuals", {
  ancestral <- plain_metafounder_matrix(table, example_gamma)
  ones <- ancestral[, genotyped] %*% solve(ancestral[genotyped, genotyped], rep(1, 28))
  ones[young, ] <- 1
  gene <- imputed_counts_of(ancestral)[, "m1"] - ones * mean(counts[genotyped, "m1"] - 1)
  expected <- plain_results(relationships_with_young(), table, gene)
  fit <- blup(formula = cbind(y, z) ~ sex + marker("m1"))
  expect_values(breeding_values(fit), expected, c("gebv", "pev"))
  found <- predict(fit, as_genotypes(counts[young, ]), pedigree = as_pedigree(table, groups))
  expect_values(found, expected, c("gebv", "pev"))
})

test_that("new individuals of no known descent have reliabilities like those of the rest", {
  fit <- blup()
  new <- as_genotypes(counts[young, ])
  placed <- predict(fit, new, pedigree = as_pedigree(table, groups))
  founders <- suppressMessages(predict(fit, new, pedigree = data.frame(id = young, sire = NA)))
  for (found in list(suppressMessages(predict(fit, new)), founders)) {
    expect_gt(stats::cor(found$gebv, placed$gebv), 0.9)
    expect_lt(abs(mean(found$reliability - placed$reliability)), 0.06)
  }
})

test_that("a fit's Gamma is estimated, reported, kept by a later fit, and checked", {
  fit <- blup(gamma = TRUE)
  found <- metafounders(fit)
  pedigree <- as_pedigree(old, groups)
  expect_equal(found$gamma, estimate_gamma(pedigree, as_genotypes(counts[genotyped, ])))
  expect_equal(found$effects$share, unname(rep(colMeans(plain_group_shares(old, groups)), 2)))
  expect_identical(metafounders(strip_fit(fit)), found)
  expect_identical(metafounders(blup(genotyped[-1], gamma = fit))$gamma, found$gamma)
  expect_equal(breeding_values(blup(gamma = found$gamma)), breeding_values(fit))
  expect_output(print(fit), "3 metafounders")

  shifted <- metafounders(fit, base = "p20")$effects
  values <- breeding_values(fit)
  expect_equal(shifted$gebv, found$effects$gebv - rep(values$gebv[values$id == "p20"], each = 3))

  expect_cubreed_error(metafounders(blup(gamma = FALSE)), "argument", "has no metafounders")
  expect_cubreed_error(
    fit_blup(y ~ 1, records, as_genotypes(counts), metafounders = TRUE), "argument", "a `pedigree`"
  )
  fit$training$ancestry$metafounders$gamma <- found$gamma[3:1, 3:1]
  expect_cubreed_error(anova(fit), "damaged", "ancestry")
})

test_that("whatever opens a fit again sees its metafounders, and none is taken for an individual", {
  pedigree <- as_pedigree(old, groups)
  variances <- list("genetic(id)" = 0.4, "genetic(id):sex" = 0.1, residual = 0.6)
  for (genotypes in list(NULL, as_genotypes(counts[genotyped, ]))) {
    fit <- function(formula, ...) {
      suppressMessages(fit_blup(formula, records, ..., device = "cpu", progress = FALSE))
    }
    found <- fit(y ~ sex + (1 | genetic(id)) + (1 | genetic(id):sex), genotypes, pedigree,
      variances = variances, metafounders = example_gamma
    )
    own <- relationship_matrix(pedigree, genotypes, metafounders = example_gamma) /
      metafounders(found)$scale
    names(variances)[1:2] <- c("related(id, own)", "related(id, own):sex")
    expected <- fit(y ~ sex + (1 | related(id, own)) + (1 | related(id, own):sex),
      variances = variances
    )
    names(variances)[1:2] <- c("genetic(id)", "genetic(id):sex")
    expect_true(all(sub(":.", "", random_effects(found)$level) %in% old$id))
    expect_equal(fitted(found), fitted(expected))
    expect_equal(anova(found), anova(expected))
    rows <- data.frame(id = c("p1", "p50", "p90"), sex = "M")
    expect_equal(predict(found, rows), predict(expected, rows))
    figures <- function(x) {
      as.list(forward_validate(x, old$id[51:80], descendants = FALSE, progress = FALSE))[-(1:3)]
    }
    expect_equal(figures(found), figures(expected))
  }
})

test_that("a dam is related to her calf by a half in a heritability, whatever their breed adds", {
  records$dam <- old$dam[match(records$id, old$id)]
  records <- records[!records$dam %in% groups, ]
  maternal <- function(genotypes) {
    fit <- fit_blup(y ~ (1 | genetic(id, dam)), records, genotypes, as_pedigree(old, groups),
      variances = list("genetic(id, dam)" = matrix(c(2, 1, 1, 1), 2), residual = 1), polygenic = 1,
      metafounders = example_gamma, device = "cpu", progress = FALSE
    )
    component(fit, "genetic(id, dam)")$estimate
  }
  expect_equal(suppressMessages(maternal(NULL)), 2)
  expect_equal(suppressMessages(maternal(as_genotypes(counts[genotyped, ]))), 2, tolerance = 0.1)
})

test_that("a fit works out its inbreeding and J once", {
  traced <- 0
  trace <- cpp_inbreeding
  local_replacement("cpp_inbreeding", function(links, ...) {
    traced <<- traced + is.null(links$inbreeding)
    trace(links, ...)
  })
  fit <- blup(formula = y ~ sex, gamma = FALSE, variances = c("genetic(id)" = 1, residual = 2))
  fit$training$ancestry$alignment <- 2 * fit$training$ancestry$alignment
  doubled <- with_fitted_system(fit, fit$models[[1]], new_context("cpu", 1), identity)$covariates
  expect_equal(utils::tail(doubled$estimate, 1), utils::tail(fixed_effects(fit)$estimate, 1) / 2)
  anova(fit)
  gwas(fit, progress = FALSE)
  predict(fit, records[1:2, ])
  expect_identical(traced, 1)
})
