on_first_use({
  gappy <- split_plot(6, lost = 9)
  herd <- simulate_population(120, 150, seed = 1)
})

row_of <- function(tests, term, columns = c("df", "statistic")) {
  unlist(as.data.frame(tests)[tests$term == term, columns])
}

# The covariance matrix of the records under a fit's random intercepts.
intercepts_covariance <- function(fit, data) {
  variances <- unlist(covariances(fit))
  data$residual <- seq_len(nrow(data))
  Reduce(`+`, Map(function(v, term) v * same_level(data[[term]]), variances, names(variances)))
}

for (device in c("cpu", "cuda")) {
  fit_on <- function(...) fit_blup(..., device = local_device(device))

  test_that(paste("a balanced split plot has the classical analysis of variance on", device), {
    plots <- split_plot()
    tests <- anova(fit_on(y ~ water * variety + (1 | block) + (1 | whole), plots))
    strata <- summary(stats::aov(y ~ water * variety + Error(block / water), plots))
    classical <- rbind(strata[[2]][[1]][1, ], strata[[3]][[1]][1:2, ])
    expect_identical(tests$term, c("water", "variety", "water:variety"))
    expect_equal(tests$df, classical$Df)
    expect_equal(tests$denominator_df, c(6, 27, 27), tolerance = 1e-4)
    expect_equal(tests$statistic, classical$`F value`, tolerance = 1e-4)
    expect_equal(tests$p, classical$`Pr(>F)`, tolerance = 1e-4)
    expect_output(print(tests), "Satterthwaite.*water:variety")
  })

  test_that(paste("a field's autocorrelation counts in the degrees of freedom on", device), {
    plots <- transform(split_plot(8), row = seq_along(y), trial = "a")
    plots$y <- withr::with_seed(2, c(stats::arima.sim(list(ar = 0.8), 96)) + stats::rnorm(96))
    fit <- fit_on(y ~ water + variety + (1 | trial:ar1(row)), plots)
    v <- function(at) at[[1]] * at[[3]]^abs(outer(plots$row, plots$row, `-`)) + diag(at[[2]], 96)
    at <- c(unlist(covariances(fit)), unlist(correlations(fit)))
    x <- stats::model.matrix(~ water + variety, plots)
    expected <- c(plain_freedom(plots$y, x, 2:3, v, at), plain_freedom(plots$y, x, 4:6, v, at))
    expect_equal(anova(fit)$denominator_df, expected, tolerance = 1e-5)
  })

  test_that(paste("each of two correlated traits is tested in their joint model on", device), {
    records <- transform(herd$phenotypes, z = true_value + sin(1:120), pen = factor(1:4))
    fit <- fit_on(list(y ~ sex + pen, z ~ pen), records, herd$genotypes, correlated = TRUE)
    g <- grm(herd$genotypes, device = "cpu")
    cells <- function(at) matrix(at[c(1, 2, 2, 3)], 2)
    v <- function(at) kronecker(cells(at[1:3]), g) + kronecker(cells(at[4:6]), diag(120))
    at <- unlist(lapply(covariances(fit), `[`, c(1, 2, 4)))
    own <- stats::model.matrix(~ sex + pen, records)
    x <- cbind(kronecker(1:0, own), kronecker(0:1, own[, -2]))
    y <- c(records$y, records$z)
    tests <- anova(fit)
    expect_identical(paste(tests$trait, tests$term), c("y sex", "y pen", "z pen"))
    for (k in 1:3) {
      tested <- list(2, 3:5, 7:9)[[k]]
      expect_equal(tests$statistic[[k]], plain_wald(y, v(at), x[, -tested], x[, tested])[[2]])
      expect_equal(tests$denominator_df[[k]], plain_freedom(y, x, tested, v, at), tolerance = 1e-5)
    }
  })
}

test_that("tests respect marginality and empty cells, however the effects are coded", {
  plots <- gappy[!(gappy$water == "dry" & gappy$variety == "a"), ]
  plots$twice <- 2 * plots$stand
  plots$early <- plots$variety %in% c("a", "b")
  model <- y ~ water * variety + stand + twice + early + (1 | block) + (1 | whole)
  fit <- fit_blup(model, plots, device = "cpu")
  x <- function(formula) stats::model.matrix(formula, plots)
  wald <- function(a, b) plain_wald(plots$y, intercepts_covariance(fit, plots), x(a), x(b))
  tests <- anova(fit)
  expect_equal(row_of(tests, "water"), wald(~ variety + stand, ~water))
  expect_equal(row_of(tests, "variety"), wald(~ water + stand + early, ~variety))
  expect_equal(row_of(tests, "water:variety"), wald(~ water + variety + stand, ~ water:variety))
  expect_equal(tests$df, c(2, 2, 0, 0, 0, 5))
  expect_identical(is.na(tests$p), tests$df == 0)

  expect_equal(anova(update(fit, . ~ . - 1)), tests, tolerance = 1e-5)
  withr::local_options(contrasts = c("contr.sum", "contr.poly"))
  expect_equal(anova(update(fit)), tests, tolerance = 1e-5)
})

test_that("large factors are tested for equal levels, also where one is nested in another", {
  plots <- withr::with_seed(1, {
    line <- sample(rep(1:130, 4))
    data.frame(
      line = factor(line), family = factor(line %/% 10), pen = factor(sample(110, 520, TRUE)),
      block = factor(rep(1:20, 26)), age = stats::rnorm(520),
      y = 100 + stats::rnorm(520) + stats::rnorm(20)
    )
  })
  fit <- fit_blup(y ~ family + line + pen + age + (1 | block), plots, device = "cpu")
  x <- function(formula) stats::model.matrix(formula, plots)
  wald <- function(a, b) plain_wald(plots$y, intercepts_covariance(fit, plots), x(a), x(b))
  tests <- anova(fit)
  expect_equal(row_of(tests, "line"), wald(~ family + pen + age, ~line))
  expect_equal(row_of(tests, "pen"), wald(~ line + age, ~pen))
  expect_equal(row_of(tests, "family", "df"), 0)

  fit <- update(fit, . ~ line + (1 | block))
  expect_equal(row_of(anova(fit), "line"), wald(~1, ~line))
  v <- function(at) at[[1]] * same_level(plots$block) + diag(at[[2]], 520)
  expected <- plain_freedom(plots$y, x(~line), 2:130, v, unlist(covariances(fit)))
  expect_equal(anova(fit)$denominator_df, expected, tolerance = 0.03) # 40 probes of 129 contrasts.
})

test_that("a term past the limit is passed over with a warning", {
  plots <- data.frame(line = factor(1:5001), age = sin(1:10002), y = cos((1:10002)^2))
  fit <- fit_blup(y ~ line + age, plots, device = "cpu")
  expect_warning(tests <- anova(fit), "5,000", class = "cubreed_warning_memory")
  expect_equal(tests$denominator_df, c(NA, 5000), tolerance = 1e-4)
})

test_that("without random terms the tests are lm()'s, and with known variances chi-squared", {
  fit <- fit_blup(y ~ water + variety + stand, gappy, weights = w, device = "cpu")
  plain <- stats::drop1(stats::lm(y ~ water + variety + stand, gappy, weights = w), test = "F")
  expect_equal(anova(fit)$p, plain$`Pr(>F)`[-1], tolerance = 1e-4)
  expect_identical(anova(update(fit, variances = fit))$denominator_df, rep(Inf, 3))
  expect_identical(nrow(anova(update(fit, . ~ 1))), 0L)
  expect_identical(anova(update(fit, . ~ 0 + stand))$df, 1)
})

test_that("a known gene has its own test", {
  gene <- herd$genotypes$map$marker[[5]]
  records <- transform(herd$phenotypes, count = as.matrix(herd$genotypes)[, gene])
  tests <- anova(fit_blup(y ~ sex + marker(gene), records, herd$genotypes, device = "cpu"))
  plain <- anova(fit_blup(y ~ sex + count, records, herd$genotypes, device = "cpu"))
  expect_equal(tests[-2], plain[-2], tolerance = 1e-5)
})

test_that("groups of unknown parents are tested together", {
  groups <- c("G1", "G2", "G3")
  pedigree <- data.frame(id = as.character(1:60), sire = groups, dam = rep(groups, each = 20))
  records <- data.frame(id = pedigree$id, y = sin((1:60)^2))
  known <- list("genetic(id)" = 1, residual = 2)
  fit <- fit_blup(y ~ 1, records, pedigree = as_pedigree(pedigree, groups), variances = known)
  shares <- outer(pedigree$sire, groups, `==`) + outer(pedigree$dam, groups, `==`)
  expected <- plain_wald(records$y, diag(3, 60), matrix(1, 60), shares)
  expect_equal(row_of(anova(fit), "(groups)"), expected)
})

test_that("a residual variance of zero counts as known", {
  records <- herd$phenotypes
  records$y <- withr::with_seed(2, c(as.matrix(herd$genotypes) %*% stats::rnorm(150)))
  fit <- suppressMessages(fit_blup(y ~ sex, records, herd$genotypes, device = "cpu"))
  expect_identical(c(covariances(fit)$residual), 0)
  expect_equal(anova(fit)$statistic, coef(fit)[[2]]^2 / vcov(fit)[2, 2])
  expect_equal(anova(fit)$denominator_df, 118, tolerance = 1e-3)
})
