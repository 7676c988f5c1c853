on_first_use({
  herd <- simulate_population(151, 93, qtl = 30, seed = 1, chromosomes = 2, missing_rate = 0.02)
  counts <- as.matrix(herd$genotypes)

  # Weighted and repeated records on the first 120 individuals, in no order.
  records <- withr::with_seed(1, {
    table <- herd$phenotypes[sample(c(1:120, 1:60, 1:30)), ]
    table$age <- stats::rnorm(210, 50, 5)
    table$pen <- sample(letters[1:9], 210, replace = TRUE)
    table$w <- stats::runif(210, 1, 5)
    noise <- stats::rnorm(9)[factor(table$pen)] + stats::rnorm(210) / sqrt(table$w)
    table$y <- 100 + 10 * (table$y + noise)
    table
  })
})

estimates <- function(fit, column = "estimate") {
  components <- variance_components(fit)
  stats::setNames(components[[column]], components$term)
}

expect_each <- function(actual, expected, tolerance) {
  testthat::expect_lt(max(abs(actual / expected - 1)), tolerance)
}

# Henderson's equations in terms of the markers, at a fit's variances. The result has each effect's
# `estimate`, and the `covariance` of their errors.
plain_equations <- function(fit, x, denominator) {
  variance <- estimates(fit)
  indicators <- function(x) outer(x, sort(unique(x)), `==`) + 0
  parts <- list(
    fixed = stats::model.matrix(~ sex * age, records), pen = indicators(records$pen),
    id = indicators(records$id), marker = x[records$id, ]
  )
  part <- rep(names(parts), vapply(parts, ncol, 0))
  prior <- c(fixed = Inf, variance[c("pen", "id")], marker = variance[["grm_scale"]] / denominator)
  design <- unname(do.call(cbind, parts))
  weighted <- design * records$w / variance[["residual"]]
  covariance <- solve(crossprod(design, weighted) + diag(1 / unname(prior[part])))
  estimate <- c(covariance %*% crossprod(weighted, records$y))
  list(part = part, estimate = estimate, covariance = covariance)
}

full_model <- y ~ sex * age + (1 | pen) + (1 | id)

for (device in c("cpu", "cuda")) {
  fit_on <- function(...) fit_gblup(..., device = local_device(device))

  test_that(paste("every effect and error solves the mixed model equations on", device), {
    fit <- fit_on(full_model, records, herd$genotypes, weights = records$w)
    x <- centre_counts(counts, 1:120)
    p <- colMeans(counts[1:120, ], na.rm = TRUE) / 2
    plain <- plain_equations(fit, x, sum(2 * p * (1 - p)))
    expect_effects <- function(estimate, sd, parts) {
      expect_equal(estimate, plain$estimate[plain$part %in% parts], tolerance = 1e-7)
      expect_equal(sd, sqrt(diag(plain$covariance))[plain$part %in% parts], tolerance = 1e-7)
    }
    expect_effects(fixed_effects(fit)$estimate, fixed_effects(fit)$sd, "fixed")
    expect_effects(random_effects(fit)$estimate, random_effects(fit)$sd, c("pen", "id"))
    expect_effects(marker_effects(fit)$effect, marker_effects(fit)$sd, "marker")

    is_marker <- plain$part == "marker"
    pev <- unname(rowSums(x %*% plain$covariance[is_marker, is_marker] * x))
    related <- plain_grm(counts, p = p)
    own_variance <- estimates(fit)[["grm_scale"]] * unname(diag(related))
    of_calls <- data.frame(
      trait = "y", id = rownames(counts), gebv = c(x %*% plain$estimate[is_marker]), pev = pev,
      reliability = 1 - pev / own_variance, call_rate = NA_real_
    )
    missing <- plain_missing_calls(fit, counts, counts[1:120, ])
    expected <- transform(of_calls,
      pev = pev + missing$pev, reliability = 1 - (pev + missing$pev) / (own_variance + missing$own),
      call_rate = unname(rowMeans(!is.na(counts)))
    )
    expect_equal(breeding_values(fit), expected, tolerance = 1e-7)
    predicted <- predict(fit, herd$genotypes[, 93:1], device = device)
    expect_equal(predicted, expected, tolerance = 1e-7, ignore_attr = "dropped")
    expect_each(estimates(fit)[[1]], estimates(fit)[[6]] * mean(diag(related)[1:120]), 1e-10)

    own <- fit_on(full_model, records, relationship = 7 * related[151:1, 151:1], weights = w)
    expect_equal(breeding_values(own)[151:1, ], of_calls, tolerance = 1e-6, ignore_attr = TRUE)
    expect_each(estimates(own), estimates(fit) / c(1, 1, 1, 1, 1, 7), 1e-6)
    on_cpu <- fit_gblup(full_model, records, herd$genotypes, weights = w, device = "cpu")
    expect_each(estimates(fit), estimates(on_cpu), 1e-6)
  })

  test_that(paste("small negative eigenvalues are taken as zero on", device), {
    related <- plain_grm(counts)
    spoilt <- related - 0.04 * tcrossprod(eigen(related)$vectors[, 150:151])
    expect_message(fit <- fit_on(y ~ 1, records, relationship = spoilt), loosely("down to -0.04"))
    expected <- breeding_values(fit_on(y ~ 1, records, relationship = related))
    expect_equal(breeding_values(fit), expected, tolerance = 1e-6)
  })

  test_that(paste("a balanced design has the textbook estimates and standard errors on", device), {
    data <- withr::with_seed(2, data.frame(id = 1:30, y = stats::rnorm(30) + stats::rnorm(120)))
    fit <- fit_on(y ~ 1, data, relationship = `rownames<-`(diag(30), 1:30))
    squares <- stats::anova(stats::lm(y ~ factor(id), data))$`Mean Sq`
    spreads <- 2 * squares^2 / c(29, 90)
    terms <- c("grm_scale", "residual")
    expect_each(estimates(fit)[terms], c(-diff(squares) / 4, squares[[2]]), 1e-5)
    expect_each(estimates(fit, "sd")[terms], sqrt(c(sum(spreads) / 16, spreads[[2]])), 1e-5)
  })

  test_that(paste("wheat gives rrBLUP's answer on", device), {
    data <- wheat()
    fit <- fit_on(E1 ~ 1, data$records, data$genotypes)
    reference <- read_phenotypes(real_data("wheat", "rrblup_E1.csv"))
    expect_each(estimates(fit)[c("grm_scale", "residual")], c(0.30148, 0.54100), 1e-4)
    expect_identical(breeding_values(fit)$id, reference$id)
    expect_lt(max(abs(breeding_values(fit)$gebv - reference$gebv)), 1e-4)
    expect_lt(max(abs(breeding_values(fit)$pev - reference$pev)), 1e-4)
  })

  test_that(paste("a variance at zero is reported as such on", device), {
    # Noise that the markers cannot explain at all, and then a trait that they explain wholly.
    x <- centre_counts(counts)
    data <- data.frame(id = rownames(x), y = qr.resid(qr(cbind(1, x)), herd$phenotypes$y))
    expect_message(fit <- fit_on(y ~ 1, data, herd$genotypes), "at zero: genetic")
    expect_identical(estimates(fit)[-2], c(genetic = 0, h2 = 0, grm_scale = 0))
    expect_each(estimates(fit)[["residual"]], stats::var(data$y), 1e-5)
    expect_identical(estimates(fit, "sd")[["genetic"]], NA_real_)
    expect_true(all(breeding_values(fit)[c("gebv", "pev", "reliability")] == 0))
    expect_output(print(fit), "estimated at zero")

    x <- centre_counts(counts[1:40, ])
    data <- data.frame(id = rownames(x), y = c(tcrossprod(x) %*% herd$phenotypes$y[1:40]))
    expect_message(fit <- fit_on(y ~ 1, data, herd$genotypes), "at zero: residual")
    expect_equal(breeding_values(fit)$gebv[1:40], data$y)
    expect_identical(c(estimates(fit)[["h2"]], estimates(fit, "sd")[["h2"]]), c(1, NA))
  })

  test_that(paste("clones are as repeated records, among many candidates, on", device), {
    cloned <- counts[c(1:151, 1:151, rep_len(1:151, 4200)), ]
    rownames(cloned) <- c(rownames(counts), seq_len(151 + 4200))
    data <- data.frame(id = rownames(cloned)[1:302], y = herd$phenotypes$y + sin(1:302))
    values <- breeding_values(fit_on(y ~ 1, data, as_genotypes(cloned)))
    repeated <- breeding_values(fit_on(y ~ 1, transform(data, id = id[1:151]), herd$genotypes))
    repeated <- repeated[rep_len(1:151, nrow(values)), ]
    expect_equal(values[-2], repeated[-2], tolerance = 1e-6, ignore_attr = TRUE)
  })
}

fit_to <- function(formula = y ~ sex, data = records, ...) {
  fit_gblup(formula, data, ..., device = "cpu")
}

test_that("variances and effects are lme4's, where families are the relationships", {
  skip_if_not_installed("lme4")
  family <- stats::setNames(0:150 %/% 5, rownames(counts))
  records$family <- family[records$id]
  related <- outer(family, family, `==`) + 0
  fit <- fit_to(y ~ sex + age + (1 | pen), records, relationship = related, weights = w)
  reference <- lme4::lmer(y ~ sex + age + (1 | family) + (1 | pen), records,
    weights = w, control = lme4::lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10))
  )
  theirs <- summary(reference)
  ours <- estimates(fit)[c("grm_scale", "pen", "residual")]
  expect_each(ours, data.frame(theirs$varcor)$vcov, 1e-4)
  expect_each(fixed_effects(fit)$estimate, theirs$coefficients[, 1], 1e-4)
  expect_each(fixed_effects(fit)$sd, theirs$coefficients[, 2], 1e-4)
  families <- breeding_values(fit)$gebv[seq(1, 120, 5)]
  expect_equal(families, lme4::ranef(reference)$family[[1]], tolerance = 1e-4)
})

test_that("a factor of many levels, or no fixed effect, gives what the dense route does", {
  records$group <- sprintf("g%03d", rep_len(1:103, 210))
  absorbed <- fit_to(y ~ group + age, records, herd$genotypes)
  records$columns <- outer(records$group, sort(unique(records$group)), `==`) + 0
  dense <- fit_to(y ~ 0 + columns + age, records, herd$genotypes)
  expect_equal(fixed_effects(absorbed)[3:4], fixed_effects(dense)[3:4], tolerance = 1e-6)
  expect_equal(breeding_values(absorbed), breeding_values(dense), tolerance = 1e-6)
  none <- fit_to(y ~ 0, herd$phenotypes, herd$genotypes)
  expect_gt(stats::cor(breeding_values(none)$gebv, herd$phenotypes$true_value), 0.7)
})

test_that("variances that the data cannot separate give a warning, and no standard error", {
  run <- function(formula) fit_to(formula, herd$phenotypes, herd$genotypes)
  plain <- breeding_values(run(y ~ sex))
  expect_warning(fit <- run(y ~ sex + (1 | id)), "residual, id", class = "cubreed_warning_variance")
  expect_identical(unname(is.na(estimates(fit, "sd")[1:3])), c(FALSE, TRUE, TRUE))
  expect_equal(breeding_values(fit), plain, tolerance = 1e-4)
  expect_warning(fit <- run(y ~ sex + (1 | sex)), loosely("variances: sex"))
  expect_equal(breeding_values(fit), plain, tolerance = 1e-4)
})

test_that("the units of the trait change nothing else", {
  plain <- estimates(fit_to(genotypes = herd$genotypes))
  for (scale in c(1e-8, 1e8)) {
    scaled <- fit_to(y ~ sex, transform(records, y = y * scale), herd$genotypes)
    expect_each(estimates(scaled) / scale^c(2, 2, 0, 2), plain, 1e-6)
  }
})

test_that("a saved fit predicts as before, and a stripped one all but the PEV", {
  fit <- fit_to(genotypes = herd$genotypes)
  expected <- predict(fit, herd$genotypes[140:151, ], device = "cpu")
  saved <- unserialize(serialize(fit, NULL))
  expect_identical(predict(saved, herd$genotypes[140:151, ], device = "cpu"), expected)
  expect_warning(bare <- predict(strip_fit(fit), herd$genotypes[140:151, ]), "stripped")
  expect_identical(bare$gebv, expected$gebv)
  expect_true(all(is.na(bare[c("pev", "reliability")])))
  expect_output(print(summary(fit)), "GBLUP fit.*210 of 210.*grm_scale.*markers.*has converged")
})

test_that("records that are copies of each other are not taken for convergence", {
  twice <- rbind(herd$phenotypes, herd$phenotypes)[c(1:40, 152:191), ]
  expect_warning(fit_to(y ~ 1, twice, herd$genotypes), "copies")
})

test_that("plink2's matrix of the pine, with its missing calls, is accepted", {
  stem <- file.path(withr::local_tempdir(), "pine")
  file.copy(real_data("pine", paste0("pine.", c("bed", "bim", "fam"))), dirname(stem))
  theirs <- read_grm(run_plink2(paste0(stem, ".bed"), "--make-grm-bin"))
  pine <- read_phenotypes(real_data("pine", "phenotypes.csv"))
  expect_message(fit <- fit_to(dbh ~ 1, pine, relationship = theirs), "slightly indefinite")
  standardised <- shrunken(grm(read_genotypes(stem), "standardised"))
  ours <- shrunken(fit_to(dbh ~ 1, pine, relationship = standardised))
  expect_gt(stats::cor(breeding_values(fit)$gebv, breeding_values(ours)$gebv), 0.99)
})

test_that("a user's matrix has no marker effects", {
  related <- plain_grm(counts)
  expect_message(fit <- fit_to(relationship = related[-1, -1]), "3 not genotyped")
  expect_output(print(summary(fit)), "Matrix: +150 individuals")
  expect_cubreed_error(marker_effects(fit), "markers", "relationship matrix")
  expect_cubreed_error(predict(fit, herd$genotypes), "markers", "breeding_values")
  expect_message(fit_to(relationship = related, genotypes = herd$genotypes), "is not used")
})

test_that("bad input is refused", {
  related <- plain_grm(counts)
  refused <- function(x, pattern) {
    expect_cubreed_error(fit_to(relationship = x), "relationship", pattern)
  }
  refused(unname(related), "no row or column names")
  refused(replace(related, 2, 0.9), "not symmetric")
  refused(related - diag(0.3, 151), "clearly indefinite")
  refused(as.matrix(stats::dist(counts)), "clearly indefinite")
  refused(0 * related + 1, "do not tell")
  expect_cubreed_error(fit_to(), "argument", "genotypes.*relationship")
  expect_cubreed_error(fit_to(genotypes = related), "argument", "by name as `relationship`")
  expect_cubreed_error(fit_to(I(0 * y) ~ 1, records, herd$genotypes), "records", "constant")
})

test_that("more individuals than the exact solvers take are fitted by iteration", {
  many <- simulate_population(46001, 8, qtl = 2, seed = 1, chromosomes = 1)
  exact <- function() fit_blup(y ~ 1, many$phenotypes, many$genotypes, solver = "exact")
  expect_cubreed_error(exact(), "memory", "46,000.*iterative")
  fit <- fit_to(y ~ 1, many$phenotypes, many$genotypes)
  expect_true(fit$traits$y$reml$converged)
  residual <- component(fit, "residual")
  plain <- stats::sigma(stats::lm(many$phenotypes$y ~ as.matrix(many$genotypes)))^2
  expect_within(residual$estimate, plain, residual$mcse, at_most = residual$sd / 3)
})
