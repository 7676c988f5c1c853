# Records on a share of the individuals, some of them repeated, in no order.
replay_records <- function(counts, share) {
  withr::local_seed(2)
  rows <- sample(nrow(counts), share * nrow(counts))
  rows <- sample(c(rows, rows[seq_len(length(rows) %/% 5)]))
  n <- length(rows)
  data <- data.frame(
    id = rownames(counts)[rows], age = stats::rnorm(n, 300, 20),
    sex = sample(c("F", "M"), n, TRUE), pen = sample(sprintf("p%02d", 1:23), n, TRUE),
    barn = sample(c("a", "b", "c"), n, TRUE), w = exp(stats::rnorm(n, 1))
  )
  signal <- centre_counts(counts)[rows, seq(1, ncol(counts), length.out = 6)] %*% rep(1, 6)
  data$y <- 100 + c(signal) + data$age / 10 + (data$sex == "M") + stats::rnorm(n, sd = 2)
  data$known <- stats::runif(n)
  data
}

replay_set <- function(prior, counts, rows) {
  x <- centre_counts(counts, unique(rows))
  of_records <- x[rows, , drop = FALSE]
  sum_of_variances <- sum(colMeans(x[unique(rows), , drop = FALSE]^2))
  list(prior = prior, x = of_records, everyone = x, sum_of_variances = sum_of_variances)
}

# Replay records in 130 herds, with sires that link each herd only to the next few, and with breeds
# that each have herds of their own.
herd_records <- function(counts) {
  data <- replay_records(counts, 0.9)
  herd <- rep_len(1:130, nrow(data))
  data$herd <- sprintf("h%03d", herd)
  data$sire <- sprintf("s%03d", herd %/% 1.1 + withr::with_seed(4, sample(4, nrow(data), TRUE)))
  data$breed <- sprintf("b%d", herd %% 3)
  data
}

# The `design`, which is the `columns` that are not aliased, of which the first are `absorbed`. They
# are drawn in an `order`, with the random numbers `by_level` and then `by_column`. The order of
# sparse columns only says which has which random number, and is taken from the package.
replay_design <- function(columns, formula, data, covariates) {
  absorbed <- sum(attr(columns, "assign") == attr(columns, "assign")[[1]])
  qr <- qr(cbind(columns, covariates))
  kept <- qr$pivot[seq_len(qr$rank)]
  design <- list(
    design = cbind(columns, covariates)[, kept, drop = FALSE], kept = kept, absorbed = absorbed,
    order = seq_along(kept), by_level = seq_len(absorbed) - 1,
    by_column = seq_len(length(kept) - absorbed) - 1
  )
  data$y <- sqrt(seq_len(nrow(data)))
  records <- fixed_records(formula, data, unique(data$id))
  own <- fixed_design(records, data$w[records$row], covariates[records$row, , drop = FALSE], NULL)
  if (!is.null(own$sparse)) {
    dense <- seq_len(ncol(own$basis))
    numbers <- c(length(dense) + own$sparse$engine$order, dense - 1)
    design[c("order", "by_level", "by_column")] <- list(
      match(own$position[numbers + 1], kept), numeric(), numbers
    )
  }
  design
}

# The arguments of a fit, and the plain sampler's draws for the same. With `classes`, the trait is
# cut into that many. `plain` gives model.matrix() the same columns as `fixed`.
replay_case <- function(counts, prior, fixed = "age * sex", random = c("pen", "barn"), ploidy = 2,
                        share = 0.9, iterations = 12, chains = 1, dominance = NULL, classes = 0,
                        data = replay_records(counts, share), plain = fixed, sweep = "sparse",
                        burn_in = 0) {
  if (classes > 0) data$y <- ordered(ceiling(classes * (rank(data$y) / nrow(data))^1.3))
  rows <- match(data$id, rownames(counts))
  case <- list(
    y = data$y, offset = data$known, w = data$w, groups = lapply(data[random], factor),
    sets = list(replay_set(prior, counts, rows)), place = order(order(rows, data$y, data$w)),
    residual = if (classes > 0) variance_prior(1, df = Inf) else variance_prior(9, df = 5),
    random = list(pen = variance_prior(0.5), barn = variance_prior(2, df = Inf))[random]
  )
  inbreeding <- NULL
  if (!is.null(dominance)) {
    case$sets[[2]] <- replay_set(dominance, 1 * (counts == 1), rows)
    inbreeding <- cbind(inbreeding = -rowMeans(case$sets[[2]]$x))
  }
  columns <- stats::model.matrix(stats::reformulate(plain), data)
  case <- c(case, replay_design(columns, stats::reformulate(fixed, "y"), data, inbreeding))
  case$individuals <- length(unique(rows))
  case$schedule <- plain_schedule(case, sweep, burn_in)
  draws <- lapply(seq_len(chains) - 1, function(k) {
    utils::tail(plain_chain(case, random_key(-7, "y"), k, iterations), iterations - burn_in)
  })
  frequency <- colMeans(counts[unique(rows), , drop = FALSE], na.rm = TRUE) / 2
  list(
    sets = case$sets, recorded = unique(rows), draws = unlist(draws, recursive = FALSE),
    counts = counts, kept = case$kept,
    tilt = replace(1 - 2 * frequency, is.na(frequency), 0), arguments = list(
      stats::reformulate(c(fixed, "offset(known)", sprintf("(1 | %s)", random)), "y"), data,
      as_genotypes(counts, ploidy = ploidy),
      prior = prior, residual = case$residual, random = case$random, weights = data$w,
      dominance = dominance, iterations = iterations, burn_in = burn_in, chains = chains,
      sweep = sweep, seed = -7
    )
  )
}

# Effects and their products are in single precision, whose rounding is 6e-8. A chain passes its
# errors on, so the limit leaves room for some hundreds of those. One wrong draw is far beyond it.
expect_close <- function(actual, expected) {
  testthat::expect_lt(max(abs(c(actual) - c(expected))) / max(abs(expected)), 2e-5)
}

expect_moments <- function(mean, sd, draws) {
  expect_close(mean, rowMeans(draws))
  expect_close(sd, apply(draws, 1, stats::sd))
}

# A matrix with a column for each of the plain sampler's draws.
plain_draws <- function(case, get) {
  do.call(cbind, lapply(case$draws, function(now) unlist(get(now))))
}

expect_replay <- function(case, device) {
  fit <- suppressWarnings(
    do.call(short_fit, c(case$arguments, device = device)),
    c("cubreed_warning_call_rate", "cubreed_warning_records")
  )
  expect_same_effects(fit, case)
  expect_same_parameters(traces_of(fit), case)
  cuts <- plain_draws(case, function(now) Filter(is.finite, now$cuts))
  fixed <- rbind(plain_draws(case, function(now) now$b), cuts)
  estimated <- which(!is.na(fixed_effects(fit)$estimate))
  testthat::expect_identical(estimated[seq_along(case$kept)], case$kept)
  expect_moments(fixed_effects(fit)$estimate[estimated], fixed_effects(fit)$sd[estimated], fixed)
  if (length(case$arguments$random) > 0) {
    levels <- plain_draws(case, function(now) now$u)
    expect_moments(random_effects(fit)$estimate, random_effects(fit)$sd, levels)
  }
}

expect_same_effects <- function(fit, case) {
  markers <- marker_effects(fit)
  a <- substitution <- plain_draws(case, function(now) now$sets[[1]]$a)
  d <- NULL
  if (length(case$sets) > 1) {
    own <- plain_draws(case, function(now) now$sets[[2]]$a)
    d <- own - outer(rep(1 / nrow(a), nrow(a)), c(plain_draws(case, function(now) rev(now$b)[[1]])))
    substitution <- a + case$tilt * d
    testthat::expect_equal(markers$dominance_inclusion, rowMeans(own != 0))
    expect_moments(markers$additive, markers$additive_sd, a)
    expect_moments(markers$dominance, markers$dominance_sd, d)
    deviations <- case$sets[[2]]$everyone %*% d + case$sets[[1]]$everyone %*% (a - substitution)
    expect_close(traces_of(fit)$dominance, colMeans(deviations[case$recorded, ]^2))
    expect_close(breeding_values(fit)$dominance, rowMeans(deviations))
  }
  by_draw <- c(t(matrix(seq_len(ncol(a)), ncol = case$arguments$chains)))
  testthat::expect_identical(c(stored_effects(fit)[seq_len(nrow(a)), ] != 0), c(a[, by_draw] != 0))
  expect_close(stored_effects(fit), rbind(a, d)[, by_draw])
  testthat::expect_equal(markers$inclusion, rowMeans(a != 0))
  expect_moments(markers$effect, markers$sd, substitution)
  values <- case$sets[[1]]$everyone %*% substitution
  expect_close(traces_of(fit)$genetic, colMeans(values[case$recorded, ]^2))
  training <- case$counts[case$recorded, , drop = FALSE]
  missing <- plain_missing_calls(fit, case$counts, training)$pev
  expect_close(breeding_values(fit)$gebv, rowMeans(values))
  expect_close(sqrt(breeding_values(fit)$pev), sqrt(apply(values, 1, stats::var) + missing))
}

expect_same_parameters <- function(traces, case) {
  expect_close(traces$residual, plain_draws(case, function(now) now$residual))
  for (name in names(case$arguments$random)) {
    expect_close(traces[[name]], plain_draws(case, function(now) now$random[[name]]))
  }
  for (k in seq_along(case$sets)) {
    prior <- case$sets[[k]]$prior
    trace <- function(name) traces[[paste0(c("", "dominance_")[[k]], name)]]
    shares <- plain_draws(case, function(now) now$sets[[k]]$shares)
    ratio <- colSums(shares * prior$classes) / max(prior$classes) / (1 - shares[1, ])
    expect_close(trace("marker"), plain_draws(case, function(now) now$sets[[k]]$scale) * ratio)
    if (!is.null(prior$shares)) next
    names <- c("prob_zero", if (nrow(shares) > 2) paste0("share_", prior$classes[-1]))
    for (row in seq_along(names)) expect_close(trace(names[[row]]), shares[row, ])
  }
}
