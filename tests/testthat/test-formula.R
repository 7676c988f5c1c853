on_first_use({
  herd <- small_herd(n = 330)
  records <- transform(herd$phenotypes, group = sprintf("g%03d", 1:110), w = 1 + 1:330 %% 4)
})
fit_to <- function(formula, ...) short_fit(formula, records, herd$genotypes, ...)

# With next to no genetic variance and a known residual one, the fixed effects are drawn
# independently from the sampling distribution of least squares.
expect_least_squares <- function(formula, as_lm = formula) {
  reference <- do.call(stats::lm, list(as_lm, records, weights = records$w))
  fit <- fit_to(formula,
    weights = records$w, prior = bayes_c(0.5, 1e-12, df = Inf), iterations = 2000, burn_in = 0,
    chains = 1, residual = variance_prior(stats::sigma(reference)^2, df = Inf)
  )
  effects <- fixed_effects(fit)
  effects <- effects[match(names(stats::coef(reference)), effects$term), ]
  se <- unname(sqrt(diag(stats::vcov(reference))))
  testthat::expect_setequal(fixed_effects(fit)$term, names(stats::coef(reference)))
  testthat::expect_identical(is.na(effects$estimate), is.na(se))
  error <- (effects$estimate - stats::coef(reference)) / se
  expect_within(stats::na.omit(error), 0, 1 / sqrt(2000), errors = 4.5)
  expect_within(stats::na.omit(effects$sd / se), 1, 1 / sqrt(2 * 2000), errors = 4.5)
}

test_that("covariates, factors and interactions are those of lm()", {
  expect_least_squares(y ~ 1)
  expect_least_squares(y ~ sex * age + pen)
  expect_least_squares(log(y + 10) ~ poly(age, 2) + I(age > 50 | sex == "F") + ordered(pen))
  expect_least_squares(y ~ 0 + pen + age)
  expect_least_squares(y ~ C(factor(pen), stats::contr.sum) + ave(age, sex, FUN = mean))
  expect_least_squares(y ~ sex + offset(age / 10))
})

test_that("aliased effects are NA, as in lm()", {
  expect_least_squares(y ~ sex + I(sex == "M") + age + I(2 * age + 1) + I(0 * age + 0.1))
  expect_least_squares(y ~ sex:pen)
})

test_that("a factor of many levels takes the intercept's place", {
  expect_least_squares(y ~ sex + group + I(age^2L), y ~ 0 + group + sex + I(age^2L))
  expect_least_squares(y ~ group + I(group < "g050"), y ~ 0 + group + I(group < "g050"))
  terms <- fixed_effects(fit_to(y ~ group:sex + age))$term
  expect_setequal(terms, c("age", with(records, paste0("group", group, ":sex", sex))))
})

test_that("a factor with one level, or with unused ones, is ordinary", {
  records$farm <- "home"
  records$sex <- factor(records$sex, c("castrate", "F", "M"))
  effects <- fixed_effects(short_fit(y ~ farm + sex, records, herd$genotypes))
  expect_identical(effects$term, c("(Intercept)", "farmhome", "sexM"))
  expect_identical(effects$estimate[-2], fixed_effects(fit_to(y ~ sex))$estimate)
  expect_identical(effects$estimate[[2]], NA_real_)
  alone <- fixed_effects(short_fit(I(y + 100) ~ 0 + farm, records, herd$genotypes))
  # The 16 draws of a mean are independent, and their spread is at most that of the records' mean.
  expect_within(alone$estimate, 100 + mean(records$y), standard_error(records$y) / sqrt(16))
  stats::contrasts(records$sex) <- stats::contr.sum(3)
  expect_warning(short_fit(y ~ sex, records, herd$genotypes), class = "cubreed_warning_formula")
})

test_that("a model may have no fixed effects", {
  fit <- fit_to(y ~ 0 + (1 | pen))
  expect_identical(nrow(fixed_effects(fit)), 0L)
  expect_true(all(is.finite(random_effects(fit)$estimate)))
})

test_that("a dot stands for the columns with no other role", {
  records <- records[c("id", "y", "sex", "pen", "w")]
  fit <- short_fit(y ~ . + (1 | pen), records, herd$genotypes, weights = w)
  expect_identical(fixed_effects(fit)$term, c("(Intercept)", "sexM"))
})

test_that("names that need backticks work everywhere", {
  odd <- stats::setNames(records[c("id", "y", "group", "pen")], c("id", "a {y}", "b c", "d-e"))
  fit <- short_fit(`a {y}` ~ `b c` + (1 | `d-e`), odd, herd$genotypes,
    random = list("d-e" = variance_prior(1))
  )
  expect_identical(breeding_values(fit)$trait[[1]], "a {y}")
  expect_identical(variance_components(fit)$term[[3]], "d-e")
  expect_output(print(summary(fit)), "and 90 more")
})

test_that("random intercepts can stand anywhere, crossed or nested", {
  terms <- function(formula) unique(random_effects(fit_to(formula))$term)
  expect_identical(terms(y ~ (1 | pen) + age + (1 | id) - 1), c("pen", "id"))
  expect_identical(terms(y ~ (1 | pen / sex)), c("pen", "pen:sex"))
  levels <- random_effects(fit_to(y ~ (1 | sex:pen)))$level
  expect_identical(levels, paste0(rep(c("F:", "M:"), each = 6), letters[1:6]))
  expect_identical(random_effects(fit_to(y ~ (1 | w)))$level, c("1", "2", "3", "4"))
})

test_that("a formula that cannot be fitted is refused", {
  refused <- function(formula, pattern) expect_cubreed_error(fit_to(formula), "formula", pattern)
  refused(~sex, "trait on its left")
  refused("y ~ sex", "must be a formula")
  refused(y ~ cs(0 + sex | pen), "cannot fit")
  refused(y ~ sex * (1 | pen), "not a random intercept")
  refused(y ~ sex + 1 | pen, "own brackets")
  refused(y ~ (1 | pen:sex) + (1 | sex:pen), "twice")
  refused(y ~ (1 | residual), "Rename")
  refused(y ~ sexe, "sexe, which is not a column")
  refused(length ~ sex, "length, which is not a column")
  refused(y ~ (1 | cage), "cage, which is not a column")
  refused(y ~ log(sex), "cannot be evaluated")
  refused(y ~ offset(sex), "cannot be evaluated")
  refused(poly(y, 2) ~ sex, "a trait has one")
  refused(cbind(y, y) ~ sex, "each trait once")
  outside <- 1:3
  refused(y ~ (1 | outside), "one value for each row")
})

test_that("too many fixed effects are refused", {
  expect_cubreed_error(fit_to(y ~ id), "records", "explain all")
  expect_cubreed_error(fit_to(y ~ group * id), "records", "explain all")
  withr::local_options(contrasts = c("contr.helmert", "contr.poly"))
  expect_cubreed_error(fit_to(y ~ group * id), "memory", "largest term is group:id")
})
