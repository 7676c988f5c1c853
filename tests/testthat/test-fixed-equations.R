# The fixed effects as the mixed-model solvers take them, against lm().

design_matrix <- function(equations) {
  records <- seq_along(equations$residual)
  design <- engine_fixed(list(
    traits = list(list(equations = equations, observation = records)),
    response = equations$residual, coefficients = equations$design$levels
  ))
  expect_false(is.unsorted(design$observation))
  x <- matrix(0, length(records), design$levels)
  x[cbind(design$observation, design$level) + 1] <- design$value
  x
}

# `plain` is the same model, written so that lm() gives it the same columns.
expect_equations_of_lm <- function(formula, plain = formula, data = fixed_data()) {
  records <- fixed_records(formula, data)
  w <- records$weight
  equations <- fixed_equations(records, w)
  columns <- model.matrix(plain, data)
  fit <- lm.wfit(columns, data$y, w)
  kept <- !is.na(unname(fit$coefficients))
  expect_equal(equations$names, colnames(columns))
  expect_equal(equations$estimate, unname(fit$coefficients))
  expect_equal(equations$residual, unname(fit$residuals))
  expect_equal(equations$variance, sum(w * fit$residuals^2) / fit$df.residual)

  x <- design_matrix(equations)
  map <- user_effects(equations, diag(ncol(x)))
  expect_equal(unname(columns[, kept, drop = FALSE] %*% map[kept, ]), x)
  expect_equal(engine_contrasts(equations, diag(length(kept))), t(replace(map, is.na(map), 0)))
  covariance <- solve(crossprod(x))
  root <- qr.R(qr(columns[, kept]))
  variances <- user_variances(equations, diag(covariance), function(k) covariance %*% k)
  expect_equal(variances, replace(rep(NA, length(kept)), kept, diag(chol2inv(root))))
  expect_equal(
    equations$log_determinant - c(determinant(covariance)$modulus), 2 * sum(log(abs(diag(root))))
  )
  null <- null_space(equations)
  expect_equal(crossprod(null), diag(sum(!kept)))
  expect_lt(max(0, abs(columns %*% null)), 1e-8 * max(abs(columns)))
  rows <- fixed_rows(equations, records, records$frame[-1])
  expect_equal(rows$contrasts, t(columns), ignore_attr = TRUE)
  expect_true(all(rows$estimable))
}

test_that("the equations of small models are those of lm()", {
  expect_equations_of_lm(y ~ 1)
  expect_equations_of_lm(y ~ 0 + age)
  expect_equations_of_lm(y ~ sex * parity + poly(age, 2) + I(2 * age))
  expect_equations_of_lm(y ~ altitude + herd + age + region, y ~ 0 + herd + altitude + age + region)
})

test_that("the equations of crossed, nested and disconnected factors are those of lm()", {
  expect_equations_of_lm(y ~ sire + herd + age + sex, y ~ 0 + herd + sire + age + sex)
  expect_equations_of_lm(y ~ herd + bull + region, y ~ 0 + herd + bull + region)
  expect_equations_of_lm(y ~ env / block + age)
  expect_equations_of_lm(y ~ env * block + parity)
  expect_equations_of_lm(y ~ env / parity / block)
  expect_equations_of_lm(y ~ env:block:sex + env)
  expect_equations_of_lm(y ~ island / herd)
  expect_equations_of_lm(y ~ herd * parity + sire * sex)
  expect_equations_of_lm(y ~ 0 + age + env * block)
  expect_equations_of_lm(y ~ 0 + sex:age + env:block + env:sex)
})

test_that("of a covariate and the levels that it follows from, the later is aliased", {
  orders <- c("merit + sire + altitude", "sire + merit + age", "age + I(age + merit) + sire")
  for (others in orders) {
    expect_equations_of_lm(reformulate(c("herd", others), "y"), reformulate(c("0", "herd", others)))
  }
})

test_that("the equations of slopes within levels are those of lm()", {
  expect_equations_of_lm(y ~ herd + herd:age)
  expect_equations_of_lm(y ~ herd * age + sire:altitude)
  expect_equations_of_lm(y ~ herd / altitude + age)
  expect_equations_of_lm(y ~ 0 + herd:age + age)
  expect_equations_of_lm(y ~ region / poly(age, 2) + env:I(age > 200))
})

test_that("a slope on a covariate far from zero is aliased just where lm() says", {
  data <- fixed_data()
  years <- withr::with_seed(2, sample(5, nrow(data), TRUE))
  for (origin in c(2000, 20000, 200000)) {
    data$year <- origin + years
    for (formula in c(y ~ herd / year, y ~ herd / year + factor(year):sex)) {
      fit <- lm(formula, data, weights = w)
      records <- fixed_records(formula, data)
      equations <- fixed_equations(records, records$weight)
      expect_false(is.null(fixed_design(records, records$weight, NULL, NULL)$sparse))
      # The columns' condition number, of up to 1e8, limits both.
      expect_equal(equations$estimate, unname(coef(fit)), tolerance = 1e-6)
      expect_equal(equations$residual, unname(residuals(fit)), tolerance = 1e-6)
    }
  }
})

test_that("large factors keep their contrasts", {
  for (contrasts in c("contr.sum", "contr.SAS", "contr.helmert")) {
    withr::local_options(contrasts = c(contrasts, "contr.poly"))
    expect_equations_of_lm(y ~ herd * sex + sire * age + region)
  }
})

test_that("a term of very many columns lists those that have records", {
  data <- fixed_data()
  data$plot <- paste(data$herd, data$sex)
  records <- fixed_records(y ~ herd / plot, data)
  equations <- fixed_equations(records, records$weight)
  first <- !duplicated(data$plot) & data$plot != min(data$plot)
  expect_setequal(
    equations$names[equations$assign == "herd:plot"],
    paste0("herd", data$herd, ":plot", data$plot)[first]
  )
  expect_equal(equations$residual, unname(residuals(lm(y ~ plot, data, weights = w))))
  new <- data.frame(herd = data$herd[[1]], plot = data$plot)
  expect_equal(fixed_rows(equations, records, new)$estimable, data$herd == data$herd[[1]])
})

test_that("a factor too large to store is refused", {
  data <- data.frame(id = paste0("i", 1:60000), w = 1, y = sin(1:60000), age = cos(1:60000))
  data$herd <- structure(factor(rep(1:20000, 3)), contrasts = "contr.sum")
  records <- fixed_records(y ~ herd * age, data)
  expect_cubreed_error(fixed_equations(records, data$w), "memory", "cells, and the limit.*herd")
  attr(records$frame$herd, "contrasts") <- "contr.helmert"
  expect_cubreed_error(fixed_equations(records, data$w), "memory", "dense columns.*treatment")
})

test_that("a new row is estimable only if the records determine it", {
  data <- fixed_data()
  records <- fixed_records(y ~ herd + bull + altitude + age, data)
  equations <- fixed_equations(records, records$weight)
  new <- data[rep(1, 7), c("herd", "bull", "altitude", "age")]
  is_near <- data$island == data$island[[1]]
  new$bull[2:4] <- c(rev(data$bull[is_near])[[1]], data$bull[!is_near][[1]], "new")
  new$herd[[5]] <- "new"
  new$altitude[[6]] <- new$altitude[[6]] + 0.01
  new$age[[7]] <- 1000
  expect_equal(
    fixed_rows(equations, records, new)$estimable, c(TRUE, TRUE, FALSE, FALSE, FALSE, FALSE, TRUE)
  )
  expect_equal(unique(equations$assign), c("herd", "bull", "altitude", "age"))
  new$age <- "old"
  expect_error(fixed_rows(equations, records, new), class = "cubreed_error_formula")
})
