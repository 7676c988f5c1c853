# The fixed effects as the mixed-model solvers take them, against lm().

fixed_data <- function(n = 900) {
  withr::local_seed(1)
  draw <- function(prefix, levels) sprintf("%s%03d", prefix, sample(levels, n, TRUE))
  data <- data.frame(
    id = sprintf("i%04d", seq_len(n)), y = rnorm(n), w = runif(n, 0.5, 2), age = rnorm(n, 200, 30),
    herd = draw("h", 130), sire = draw("s", 110), env = draw("e", 12), block = draw("b", 14),
    sex = draw("x", 2), parity = ordered(sample(3, n, TRUE))
  )
  number <- function(x) as.integer(factor(x))
  data$region <- sprintf("r%02d", number(data$herd) %/% 5)
  data$altitude <- sqrt(number(data$herd))
  data$merit <- log(number(data$sire))
  # Each of three islands has its own herds and its own bulls.
  data$bull <- paste0(number(data$herd) %% 3, draw("u", 40))
  data
}

fixed_records <- function(formula, data) {
  records <- match_records(parse_formula(formula), data, "id", rlang::quo(NULL), data$id)[[1]]
  records$weight <- data$w / mean(data$w)
  records
}

design_matrix <- function(design) {
  x <- matrix(0, max(design$observation) + 1, design$levels)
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

  x <- design_matrix(equations$design)
  map <- user_effects(equations, diag(ncol(x)))
  expect_false(is.unsorted(equations$design$observation))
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

test_that("a new row is estimable only if the records determine it", {
  data <- fixed_data()
  records <- fixed_records(y ~ herd + bull + altitude + age, data)
  equations <- fixed_equations(records, records$weight)
  island <- substr(data$bull, 1, 1)
  new <- data[rep(1, 7), c("herd", "bull", "altitude", "age")]
  new$bull[2:4] <- c(rev(data$bull[island == island[[1]]])[[1]], data$bull[island != island[[1]]][[1]], "new")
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
