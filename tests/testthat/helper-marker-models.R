# Mixed models with genotypes, and the same models in plain algebra.

# Two traits in three environments, with gaps, missing calls, a marker that does not vary, and two
# markers that are the same. The last 10 individuals have no records, but some are dams.
marker_trial <- function() {
  herd <- simulate_population(50, 36, qtl = 10, seed = 3, chromosomes = 2, missing_rate = 0.02)
  counts <- as.matrix(herd$genotypes)
  counts[, 4] <- 2
  counts[, 8] <- counts[, 7]
  colnames(counts) <- paste0("m", 1:36)
  ids <- rownames(counts)
  withr::local_seed(1)
  records <- expand.grid(id = ids[1:40], env = c("a", "b", "c"), stringsAsFactors = FALSE)
  records <- records[c(sample(120, 100), 1:20), ]
  records$dam <- sample(ids[31:50], 40, TRUE)[match(records$id, ids)]
  records$line <- records$id
  records$mate <- sample(ids[41:50], 120, TRUE)
  records$w <- stats::runif(120, 1, 3)
  records$y <- 20 + 4 * (herd$phenotypes$true_value[match(records$id, ids)] + stats::rnorm(120))
  records$z <- replace(records$y / 10 + stats::rnorm(120), sample(120, 25), NA)
  list(counts = counts, genotypes = as_genotypes(counts), records = records)
}

# A covariance matrix with these variances and one correlation.
even_covariance <- function(variances, correlation = 0.4) {
  sqrt(outer(variances, variances)) * (correlation + diag(1 - correlation, length(variances)))
}

# Every marker's counts as the model codes them, and the `share` of the variance that each has.
plain_codes <- function(counts, base, weights = 1) {
  p <- colMeans(counts[unique(base), ], na.rm = TRUE) / 2
  additive <- sweep(counts, 2, 2 * p)
  dominance <- t(t(counts == 1) - 2 * p * (1 - p) - (1 - 2 * p) * t(additive))
  weights <- rep_len(weights, ncol(counts))
  list(
    p = p, additive = replace(additive, is.na(counts), 0),
    dominance = replace(dominance, is.na(counts), 0),
    share = weights / sum(weights * 2 * p * (1 - p)),
    dominance_share = rep(1 / sum((2 * p * (1 - p))^2), ncol(counts))
  )
}

# A regression on the markers. Each of `terms` has its `columns`, which are matrices of the
# observations by the markers, their `covariance`, and the markers' `share` of it. `rest` is the
# covariance matrix of all else. The result has P, and for the fixed effects and then each column's
# markers the `estimate`, and the `covariance` of their errors.
plain_marker_model <- function(y, fixed, terms, rest) {
  design <- do.call(cbind, unlist(lapply(terms, `[[`, "columns"), recursive = FALSE))
  prior <- matrix(0, ncol(design), ncol(design))
  done <- 0
  for (term in terms) {
    own <- kronecker(term$covariance, diag(term$share))
    prior[done + seq_len(nrow(own)), done + seq_len(nrow(own))] <- own
    done <- done + nrow(own)
  }
  with_records <- unname(design %*% prior)
  fixed <- unname(fixed)
  v <- tcrossprod(with_records, unname(design)) + rest
  inverse <- solve(rbind(cbind(v, fixed), cbind(t(fixed), diag(0, ncol(fixed)))))
  sides <- rbind(
    cbind(0 * fixed, with_records), cbind(diag(ncol(fixed)), matrix(0, ncol(fixed), done))
  )
  covariance <- -crossprod(sides, inverse %*% sides)
  random <- ncol(fixed) + seq_len(done)
  covariance[random, random] <- covariance[random, random] + prior
  list(
    y = y, fixed = fixed, v = unname(v), terms = terms, covariance = covariance,
    estimate = c(crossprod(sides, inverse %*% c(y, numeric(ncol(fixed)))))
  )
}

# The models that the tests share, each as the `arguments` of fit_blup() and a `plain` model. A
# known gene is the last of the fixed effects, and counts `gene` times in each column.
marker_cases <- function(trial) {
  d <- trial$records
  own <- plain_codes(trial$counts, d$id)
  x <- own$additive[d$id, ]
  by_env <- lapply(c("a", "b", "c"), function(env) x * (d$env == env))
  envs <- stats::model.matrix(~env, d)
  same <- function(x) outer(x, x, `==`)
  case <- function(formula, variances, columns, ..., codes = own, fixed = envs, y = d$y,
                   rest = diag(9, length(y)), gene = 0, more = NULL) {
    terms <- Map(function(columns, covariance) {
      list(columns = columns, covariance = as.matrix(covariance), share = codes$share)
    }, columns, variances[seq_along(columns)])
    if (is.null(variances$residual)) variances$residual <- 9
    list(
      arguments = list(formula, d, trial$genotypes, variances = variances, ...), codes = codes,
      plain = plain_marker_model(y, fixed, c(terms, more), rest), gene = gene,
      columns = sum(lengths(columns))
    )
  }
  genetic <- function(x, ...) list("genetic(id)" = x, ...)
  three <- even_covariance(c(4, 6, 9))
  weights <- rep(0:3, 9)
  maternal <- plain_codes(trial$counts, c(d$id, d$dam))
  pools <- plain_codes(trial$counts, c(d$id, d$mate))
  parents <- list(pools$additive[d$id, ], pools$additive[d$mate, ])
  relate <- function(x) x %*% (t(x) * pools$share)
  dominance <- list(list(
    columns = list(own$dominance[d$id, ]), covariance = matrix(3), share = own$dominance_share
  ))
  row <- c(seq_len(120), which(!is.na(d$z)))
  is_y <- seq_along(row) <= 120
  residual <- even_covariance(c(9, 1), 0.2)
  list(
    repeated = case(y ~ env + (1 | id), genetic(5, id = 2), list(list(x)),
      weights = d$w, rest = 2 * same(d$id) + diag(9 / d$w)
    ),
    nothing = case(y ~ env, genetic(0), list(list(x))),
    weighted = case(y ~ env, genetic(5), list(list(x)),
      marker_weights = weights, codes = plain_codes(trial$counts, d$id, weights)
    ),
    gene = case(y ~ env + marker("m7"), genetic(5), list(list(x)),
      fixed = cbind(envs, x[, 7]), gene = 1
    ),
    environments = case(y ~ env + (0 + env | genetic(id)) + marker("m7"), genetic(three),
      list(by_env),
      fixed = cbind(envs, x[, 7]), gene = 1
    ),
    diagonal = case(y ~ env + diag(0 + env | genetic(id)), genetic(diag(c(4, 0, 9))), list(by_env)),
    traits = case(cbind(y, z) ~ env, genetic(even_covariance(c(5, 0.5)), residual = residual),
      list(list(x[row, ] * is_y, x[row, ] * !is_y)),
      correlated = TRUE, y = c(d$y, stats::na.omit(d$z)),
      fixed = cbind(envs[row, ] * is_y, envs[row, ] * !is_y),
      rest = same(row) * residual[2 - is_y, 2 - is_y]
    ),
    maternal = case(y ~ env + (1 | genetic(id, dam)) + (1 | dominance(id)),
      list("genetic(id, dam)" = even_covariance(c(5, 2), -0.3), "dominance(id)" = 3),
      list(list(maternal$additive[d$id, ], maternal$additive[d$dam, ])),
      codes = maternal, more = dominance
    ),
    dominance = case(y ~ env + (0 + env | genetic(id)) + (1 | dominance(id)) + marker("m7"),
      genetic(three, "dominance(id)" = 3), list(by_env),
      fixed = cbind(envs, x[, 7]), gene = 1, more = dominance
    ),
    hybrids = case(
      y ~ env + marker("m7") + (1 | genetic(line)) + (1 | genetic(mate)) +
        (1 | genetic(line):genetic(mate)),
      list("genetic(line)" = 5, "genetic(mate)" = 3, "genetic(line):genetic(mate)" = 1),
      lapply(parents, list),
      codes = pools, rest = relate(parents[[1]]) * relate(parents[[2]]) + diag(9, 120),
      fixed = cbind(envs, (parents[[1]] + parents[[2]])[, 7] / 2), gene = 0.5
    )
  )
}

fit_marker_case <- function(case, device = "cpu") {
  suppressMessages(do.call(fit_blup, c(case$arguments, device = device, progress = FALSE)))
}
