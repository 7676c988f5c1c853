on_first_use({
  trial <- marker_trial()
  cases <- marker_cases(trial)
})

# Generalised least squares, with one marker's columns of one term beside the fixed effects.
plain_tests <- function(case, marker) {
  plain <- case$plain
  whiten <- function(x) backsolve(chol(plain$v), x, transpose = TRUE)
  terms <- plain$terms[cumsum(lengths(lapply(plain$terms, `[[`, "columns"))) <= case$columns]
  do.call(rbind, lapply(unname(terms), function(term) {
    added <- vapply(term$columns, function(x) x[, marker], plain$y)
    x <- whiten(cbind(plain$fixed, added))
    own <- ncol(plain$fixed) + seq_len(ncol(added))
    covariance <- solve(crossprod(x))
    effect <- c(covariance %*% crossprod(x, whiten(plain$y)))[own]
    se <- sqrt(diag(covariance))[own]
    joint <- sum(effect * solve(covariance[own, own], effect))
    data.frame(
      effect = effect, se = se, p = stats::pchisq((effect / se)^2, 1, lower.tail = FALSE),
      p_joint = stats::pchisq(joint, length(own), lower.tail = FALSE)
    )
  }))
}

expect_plain_tests <- function(tests, case) {
  columns <- intersect(c("effect", "se", "p", "p_joint"), names(tests))
  for (marker in c(1, 2, 13, 36)) {
    testthat::expect_equal(
      as.list(tests[tests$marker == paste0("m", marker), columns]),
      as.list(plain_tests(case, marker)[columns]),
      tolerance = 1e-7
    )
  }
  designs <- unlist(lapply(case$plain$terms, `[[`, "columns"), recursive = FALSE)
  is_aliased <- unlist(lapply(designs[seq_len(case$columns)], function(x) {
    colSums(qr.resid(qr(case$plain$fixed), x)^2) < 1e-20
  }), use.names = FALSE)
  # The gene's twin follows from it, unless the two parents are tested apart.
  if (case$gene) is_aliased[tests$marker %in% c("m7", "m8")] <- c(FALSE, case$gene == 1)
  testthat::expect_identical(is.na(tests$p), is_aliased)
}

for (device in c("cpu", "cuda")) {
  test_that(paste("every model's tests are those of generalised least squares on", device), {
    device <- local_device(device)
    for (case in cases) {
      fit <- fit_marker_case(case, device)
      tests <- gwas(fit, device = device)
      expect_plain_tests(tests, case)
      expect_identical(as.list(tests[1:6]), as.list(marker_effects(fit)[1:6]))
    }
  })

  test_that(paste("every solver gives the same tests on", device), {
    device <- local_device(device)
    for (solver in c("equations", "covariance", "spectral")) {
      withr::local_options(cubreed.solver = solver)
      for (case in cases[c("gene", "diagonal")[c(TRUE, solver != "spectral")]]) {
        expect_plain_tests(gwas(fit_marker_case(case, device), device = device), case)
      }
    }
  })
}

test_that("a known gene has the test of its fixed effect", {
  for (case in cases[c("gene", "environments")]) {
    tests <- subset(gwas(fit_marker_case(case)), marker == "m7")
    expect_equal(tests$effect, rep(case$plain$estimate[[4]], case$columns))
    expect_equal(tests$se, rep(sqrt(case$plain$covariance[4, 4]), case$columns))
  }
})

test_that("a marker that is constant in one environment is still tested in the others", {
  counts <- trial$counts
  records <- trial$records
  counts[, 1] <- rep(0:2, length.out = 50)
  records <- records[records$env != "a" | counts[records$id, 1] == 1, ]
  fit <- fit_blup(y ~ env + (0 + env | genetic(id)), records, as_genotypes(counts),
    variances = list("genetic(id)" = diag(0, 3), residual = 1)
  )
  first <- subset(gwas(fit), marker == "m1")
  slopes <- stats::coef(stats::lm(y ~ env / counts[id, 1], records))
  expect_equal(first$effect, unname(slopes[4:6]))
  expect_identical(is.na(first$p), c(TRUE, FALSE, FALSE))
})

test_that("markers are tested alike in several batches", {
  # With 30 columns, a batch has 4,444 markers.
  counts <- random_counts(12, 4500)
  counts[, 4491:4500] <- counts[, 1:10]
  records <- expand.grid(id = rownames(counts), env = factor(1:30))
  records$y <- sin(1:360)
  fit <- fit_blup(y ~ env + diag(0 + env | genetic(id)), records, as_genotypes(counts),
    variances = list("genetic(id)" = rep(1, 30), residual = 1), reliability = FALSE
  )
  p <- matrix(gwas(fit)$p, 4500)
  expect_gt(mean(!is.na(p[1:10, ])), 0.5)
  expect_equal(p[4491:4500, ], p[1:10, ])
})

test_that("a stored fit of format 1 is tested as a new one is", {
  old <- readRDS(test_path("fixtures", "1", "gblup.rds"))
  records <- old$training$records[[1]]
  variance <- function(term) component(old, term)$estimate[[1]]
  codes <- plain_codes(as.matrix(old$training$genotypes), records$individual)
  x <- codes$additive[records$individual, ]
  rest <- diag(variance("residual") / records$weight)
  for (term in names(records$groups)) {
    rest <- rest + variance(term) * outer(records$groups[[term]], records$groups[[term]], `==`)
  }
  genetic <- list(columns = list(x), covariance = variance("grm_scale"), share = codes$share)
  fixed <- stats::model.matrix(attr(records$frame, "terms"), records$frame)
  plain <- plain_marker_model(records$response, fixed, list(genetic), rest)
  expected <- plain_tests(list(plain = plain, columns = 1), 2)
  expect_equal(gwas(old)$p[[2]], expected$p, tolerance = 1e-7)
})

test_that("p-values are uniform where breeds differ and no tested marker has an effect", {
  herd <- simulate_population(300, 3000, qtl = 10, breeds = 3, seed = 2)
  records <- herd$phenotypes
  # The breeding values are drawn from the relationships, so they follow the breeds.
  root <- t(chol(grm(herd$genotypes) + diag(1e-6, 300)))
  traits <- withr::with_seed(1, root %*% matrix(stats::rnorm(3000), 300) + stats::rnorm(3000) / 2)
  records <- data.frame(id = records$id, y = traits)
  formula <- stats::as.formula(sprintf("cbind(%s) ~ 1", toString(names(records)[-1])))
  tests <- gwas(fit_blup(formula, records, herd$genotypes, reliability = FALSE))
  for (level in c(0.01, 0.1, 0.5)) {
    share <- tapply(tests$p < level, tests$trait, mean, na.rm = TRUE)
    expect_within(mean(share), level, standard_error(share), at_most = level / 4)
  }
  inflation <- summary(tests)$inflation
  expect_within(mean(inflation), 1, standard_error(inflation), at_most = 0.1)
  unrelated <- fit_blup(formula, records, herd$genotypes,
    variances = list("genetic(id)" = numeric(10)), reliability = FALSE
  )
  expect_gt(mean(summary(gwas(unrelated))$inflation), 2)
})

test_that("the summary counts each trait's and component's tests", {
  tests <- gwas(fit_marker_case(cases$diagonal))
  tests$p[37:72] <- c(0.05 / c(34, 36), 1, NA, rep(1, 32))
  figures <- summary(tests)
  expect_identical(figures$component, c("enva", "envb", "envc"))
  expect_identical(figures$tested, rep(35L, 3))
  expect_identical(figures$significant[[2]], 1L)
  squares <- with(tests[1:36, ], (effect / se)^2)
  expect_equal(figures$inflation[[1]], stats::median(squares, na.rm = TRUE) / 0.454936423)
})

test_that("the mice's tests are close to GEMMA's", {
  skip_if(Sys.which("gemma") == "", "GEMMA is not installed")
  data <- mice()
  genotypes <- data$genotypes[1:500, seq(1, 10346, 10)]
  records <- data$records[match(rownames(genotypes), data$records$id), ]
  tests <- gwas(fit_gblup(weight ~ sex, records, genotypes))
  withr::local_dir(withr::local_tempdir())
  write_plink(genotypes, "mice")
  inputs <- list(p = records$weight, c = cbind(1, records$sex == "M"), k = grm(genotypes))
  for (name in names(inputs)) {
    utils::write.table(inputs[[name]], name, row.names = FALSE, col.names = FALSE)
  }
  system2("gemma", "-bfile mice -p p -c c -k k -lmm 1 -o mice", stdout = FALSE, stderr = FALSE)
  gemma <- utils::read.delim(file.path("output", "mice.assoc.txt"))
  tests <- tests[match(gemma$rs, tests$marker), ]
  expect_gt(nrow(tests), 1000)
  expect_identical(tests$allele, gemma$allele1)
  # GEMMA estimates the variances again for each marker, and uses the F distribution.
  expect_lt(max(abs(tests$effect - gemma$beta) / gemma$se), 0.1)
  expect_lt(max(abs(tests$se / gemma$se - 1)), 0.04)
  expect_gt(stats::cor(log(tests$p), log(gemma$p_wald)), 0.999)
})

test_that("a fit that cannot be tested is refused", {
  records <- trial$records
  pedigree <- data.frame(id = rownames(trial$counts), sire = NA, dam = NA)
  fit <- function(...) {
    fit_blup(y ~ env, records, ..., variances = list("genetic(id)" = 1, residual = 1))
  }
  bayes <- short_fit(y ~ (1 | id), records, trial$genotypes)
  expect_cubreed_error(gwas(bayes), "argument", "window_variances")
  expect_cubreed_error(gwas(fit(pedigree = pedigree)), "markers", "Pedigree BLUP")
  expect_cubreed_error(gwas(fit_blup(y ~ (1 | id), records)), "markers", "come from genotypes")
  expect_cubreed_error(gwas(strip_fit(fit(trial$genotypes))), "argument", "stripped")
})
