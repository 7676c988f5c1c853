# The cases of calibration.R for mixed models: correlated traits, pedigrees, single-step, slopes and
# dense relations. Parameters and records are drawn in the traits' own units, from the model as the
# help pages state it. To build a model takes longer than to sample so small a one, so each case
# builds it once, and gives it each data set's records in turn.

cubreed <- asNamespace("cubreed")

# Covariances with one correlation, and variances that differ.
prior_mean <- function(size, variance, correlation) {
  variance * tcrossprod(1.3^(seq_len(size) - 1)) * (correlation + diag(1 - correlation, size))
}

# A case has the `prior` of its genetic term. By default, that term is of markers, and has one
# column for each of two `traits`.
mixed_cases <- list(
  "correlated BayesC" = list(prior = bayes_c(NULL, prior_mean(2, 1, 0.5), 6), has_pens = TRUE),
  "correlated BayesC, fixed pleiotropy" = list(
    prior = bayes_c(0.8, prior_mean(3, 6, 0), 8, pleiotropy = 0.3), traits = 3, markers = 15,
    thin = 100
  ),
  "correlated BayesC, low pleiotropy" = list(
    prior = bayes_c(0.8, prior_mean(2, 1, 0), 30, pleiotropy = 0.15), markers = 15, thin = 100
  ),
  "correlated BayesC, many markers" = list(
    prior = bayes_c(0.05, prior_mean(2, 1, 0), 10), markers = 60
  ),
  "correlated BayesR, half-t" = list(
    prior = bayes_r(c(0, 1, 20), NULL, prior_mean(2, 1, 0), 6, estimate_scale = TRUE),
    sweep = "full"
  ),
  "correlated ridge, own weights" = list(
    prior = bayes_ridge(prior_mean(2, 1, -0.5), 6), has_own_weights = TRUE
  ),
  "slopes" = list(prior = bayes_c(0.3, prior_mean(2, 1, 0.3), 6), traits = 1, second = "slope"),
  "dense relation" = list(prior = bayes_ridge(prior_mean(2, 1, 0.5), 6), relation = "dense"),
  "animal model" = list(prior = bayes_ridge(prior_mean(2, 2, 0.5), 6), relation = "pedigree"),
  "maternal effects" = list(
    prior = bayes_ridge(prior_mean(2, 1, -0.3), 6), relation = "pedigree", traits = 1,
    second = "dam"
  ),
  "single-step BayesB" = list(
    prior = bayes_b(NULL, 2, 6, estimate_scale = TRUE), relation = "single_step", traits = 1
  ),
  # Here the records of the ungenotyped say much of the markers.
  "single-step, large families" = list(
    prior = bayes_ridge(0.5, 20), relation = "single_step", traits = 1, offspring = 60, thin = 15
  ),
  "single-step of correlated traits" = list(
    prior = bayes_c(NULL, prior_mean(2, 2, 0.5), 6), relation = "single_step"
  ),
  "ordered and continuous" = list(
    prior = bayes_c(0.5, prior_mean(2, 0.6, 0.5), 10), classes = 3, thin = 80
  )
)
mixed_cases <- lapply(mixed_cases, function(case) {
  usual <- list(
    traits = 2, relation = "markers", markers = 7, offspring = 0, thin = 30, sweep = "sparse"
  )
  case <- c(case, usual[setdiff(names(usual), names(case))])
  df <- if (is.null(case$classes)) 6 else 10
  case$residual <- variance_prior(drop(prior_mean(case$traits, 1, 0.75)), df)
  case$pen <- variance_prior(drop(prior_mean(case$traits, 0.5, -0.3)), df)
  case$polygenic <- 0.1
  case
})

# Three founders and inbred families, with a selfing and an unknown sire, and more `offspring`.
small_pedigree <- function(offspring) {
  sire <- c(0, 0, 0, 1, 1, 1, 1, 0, 4, 4, 4, 7, 9, 9, rep_len(c(1, 4, 9), offspring))
  dam <- c(0, 0, 0, 2, 2, 2, 3, 3, 5, 5, 8, 7, 11, 11, rep_len(c(2, 2, 2, 5, 5, 11), offspring))
  ids <- paste0("i", seq_along(sire))
  parents <- (outer(sire, seq_along(ids), `==`) + outer(dam, seq_along(ids), `==`)) / 2
  related <- diag(length(ids))
  for (i in seq_along(ids)) {
    related[i, -i] <- related[-i, i] <- (parents[i, ] %*% related)[-i]
    related[i, i] <- 1 + sum(related[sire[[i]], dam[[i]]]) / 2
  }
  named <- function(rows) c(NA, ids)[rows + 1]
  list(
    table = data.frame(id = ids, sire = named(sire), dam = named(dam)), dam = dam, related = related
  )
}

# Makes values that have this relation independent.
whitening <- function(related) {
  found <- eigen(related, symmetric = TRUE)
  kept <- found$values > 1e-8
  t(found$vectors[, kept]) / sqrt(found$values[kept])
}

main_parents <- c(1, 2, 4, 5, 9, 11)

# The `data` have some gaps, and some animals have two records. In single-step only the main parents
# have genotypes, and most of what is known of them comes from their offspring.
small_mixed_trial <- function(case) {
  family <- small_pedigree(case$offspring)
  is_single_step <- case$relation == "single_step"
  rows <- c(if (identical(case$second, "dam")) 4:14 else 1:14, 9:12)
  if (is_single_step) rows <- c(3, 5:14, 6, 7, 10, 12:14, 14 + seq_len(case$offspring))
  n <- length(rows)
  genotyped <- if (is_single_step) main_parents else 1:14
  counts <- random_counts(14, 3 * case$markers, seed = 8)[genotyped, ]
  counts <- counts[, apply(counts, 2, stats::sd) > 0][, seq_len(case$markers)]
  counts[-(1:2), 2] <- counts[-(1:2), 1]
  data <- data.frame(family$table[rows, c("id", "dam")], age = sin(1:n), pen = rep_len(1:3, n))
  traits <- paste0("y", seq_len(case$traits))
  data[traits] <- lapply(seq_along(traits), function(k) {
    replace(cos(k * seq_len(n)^2), if (case$traits > 1) seq(k, n, 4), NA)
  })
  if (!is.null(case$classes)) data$y1 <- ordered(cut(data$y1, case$classes, labels = FALSE))
  own <- if (isTRUE(case$has_own_weights)) seq_along(traits) else rep(1, case$traits)
  kinship <- 3 * stats::toeplitz(0.7^(0:13))
  dimnames(kinship) <- rep(list(family$table$id[1:14]), 2)
  related <- switch(case$relation,
    markers = tcrossprod(centre_counts(counts)),
    dense = kinship,
    family$related
  )
  c(family, list(
    whitening = whitening(related),
    data = data, rows = rows, traits = traits, counts = counts, genotyped = genotyped,
    weights = 2 * 3^cos(outer(3 * seq_len(n), own)), kinship = kinship
  ))
}

# The sampler's `model` and `panel`, from the arguments that a user would give.
small_mixed_model <- function(case, trial, device) {
  kinship <- trial$kinship
  genetic <- switch(case$second %||% case$relation,
    slope = "(age | genetic(id))",
    dam = "(1 | genetic(id, dam))",
    dense = "(1 | related(id, kinship))",
    "(1 | genetic(id))"
  )
  formula <- stats::reformulate(
    c(if (is.null(case$classes)) "age", if (isTRUE(case$has_pens)) "(1 | pen)", genetic),
    as.call(lapply(c("cbind", trial$traits), as.name)),
    env = list2env(list(kinship = kinship))
  )
  fit <- suppressMessages(unconverged(fit_bayes(formula, trial$data,
    if (case$relation %in% c("markers", "single_step")) as_genotypes(trial$counts),
    pedigree = if (case$relation %in% c("pedigree", "single_step")) trial$table,
    prior = case$prior, residual = case$residual, weights = drop(trial$weights),
    random = if (isTRUE(case$has_pens)) list(pen = case$pen) else list(),
    correlated = case$traits > 1, polygenic = case$polygenic, align = FALSE, sweep = case$sweep,
    iterations = 10, chains = 1, seed = 1, device = device, progress = FALSE
  )))
  sampler <- cubreed$mixed_sampler(fit$training, cubreed$new_context("cpu", 1))
  list(
    model = sampler$models[[1]], panel = sampler$panel, backend = fit$settings$backend,
    rows = lapply(fit$training$records, `[[`, "row"),
    animals = match(trial$table$id, fit$training$pedigree$id %||% trial$table$id)
  )
}

# Each variance of an inverse Wishart is scaled inverse chi-square with `df`.
draw_covariance <- function(mean, df, estimate_scale = FALSE) {
  scale <- as.matrix(mean) * (df - 2)
  size <- nrow(scale)
  if (estimate_scale) {
    scale <- diag(stats::rgamma(size, 0.5, 0.5 / diag(scale)), size)
    df <- df - 2 * (size > 1)
  }
  solve(matrix(stats::rWishart(1, df + size - 1, solve(scale)), size))
}

# In an inverse Wishart, the first variance is independent of the others' regressions on it and of
# what those leave. So this is a draw given that it is 1.
with_unit_variance <- function(covariance) {
  slopes <- covariance[, 1] / covariance[1, 1]
  covariance + (1 - covariance[1, 1]) * tcrossprod(slopes)
}

draw_normals <- function(rows, covariance) {
  matrix(stats::rnorm(rows * nrow(covariance)), rows) %*% chol(covariance)
}

# The `covariance` and the `pleiotropy`, which are drawn again until the latent effects' `shape` is
# a covariance matrix.
draw_marker_covariance <- function(prior) {
  if (prior$own_variances) {
    variance <- matrix(stats::rgamma(1, 1.1, 1.1 / prior$genetic_variance))
    return(list(covariance = variance, pleiotropy = 1, shape = variance))
  }
  repeat {
    covariance <- draw_covariance(prior$genetic_variance, prior$df, prior$estimate_scale)
    size <- nrow(covariance)
    is_whole <- size == 1 || identical(prior$shares[1], 0)
    p <- rep_len(prior$pleiotropy %||% if (is_whole) 1 else stats::rbeta(size, 9, 1), size)
    shape <- covariance * (1 - prod(1 - p)) / (tcrossprod(p) + diag(p - p^2, size))
    if (min(eigen(shape, only.values = TRUE)$values) > 0) {
      return(list(covariance = covariance, pleiotropy = p, shape = shape))
    }
  }
}

# Adds the `shares`, and the `effects` of markers whose counts have these summed variances.
draw_marker_effects <- function(prior, markers, sum_of_variances) {
  truth <- draw_marker_covariance(prior)
  truth$shares <- prior$shares %||% prop.table(stats::rexp(length(prior$classes)))
  ratio <- prior$classes[sample.int(length(truth$shares), markers, TRUE, truth$shares)]
  if (prior$own_variances) ratio <- ratio * draw_variance(1, prior$df, markers)
  pattern <- replicate(markers, {
    repeat if (any(own <- stats::runif(length(truth$pleiotropy)) < truth$pleiotropy)) break
    own
  })
  sd <- sqrt(ratio / sum(truth$shares * prior$classes) / sum_of_variances)
  truth$effects <- sd * draw_normals(markers, truth$shape) * matrix(pattern, markers, byrow = TRUE)
  truth
}

# The genetic term's parameters, with its `values` by animal and column.
draw_genetic_term <- function(case, trial) {
  normals <- function(related, covariance) {
    crossprod(chol(related), draw_normals(nrow(related), covariance))
  }
  if (case$relation %in% c("pedigree", "dense")) {
    covariance <- draw_covariance(case$prior$genetic_variance, case$prior$df)
    related <- if (case$relation == "dense") trial$kinship else trial$related
    return(list(covariance = covariance, values = normals(related, covariance)))
  }
  x <- centre_counts(trial$counts)
  if (case$relation == "markers") {
    truth <- draw_marker_effects(case$prior, ncol(x), sum(colMeans(x^2)))
    return(c(truth, list(values = x %*% truth$effects)))
  }
  frequency <- colMeans(trial$counts) / 2
  explained <- sum(2 * frequency * (1 - frequency)) / (1 - case$polygenic)
  truth <- draw_marker_effects(case$prior, ncol(x), explained)
  own <- trial$genotyped
  regression <- trial$related[, own] %*% solve(trial$related[own, own])
  by_pedigree <- normals(trial$related, truth$covariance * (1 - case$polygenic))
  truth$values <- by_pedigree + regression %*% (x %*% truth$effects - by_pedigree[own, ]) +
    normals(trial$related, truth$covariance * case$polygenic)
  truth
}

# The records `y` are by row and trait. Fixed effects have a flat prior, so zeros will do.
draw_mixed_continuous <- function(case, trial) {
  truth <- draw_genetic_term(case, trial)
  own <- truth$values[trial$rows, , drop = FALSE]
  truth$y <- switch(case$second %||% "none",
    slope = own[, 1] + trial$data$age * own[, 2],
    dam = own[, 1] + truth$values[trial$dam[trial$rows], 2],
    own
  )
  truth$residual <- draw_covariance(case$residual$variance, case$residual$df)
  if (!is.null(case$classes)) truth$residual <- with_unit_variance(truth$residual)
  truth$y <- truth$y + draw_normals(nrow(own), truth$residual) / sqrt(trial$weights)
  if (isTRUE(case$has_pens)) {
    truth$pen <- draw_covariance(case$pen$variance, case$pen$df)
    truth$y <- truth$y + draw_normals(3, truth$pen)[trial$data$pen, ]
  }
  truth$y[is.na(trial$data[trial$traits])] <- NA
  truth
}

sample_mixed <- function(built, y, draws, thin, seed) {
  model <- built$model
  for (trait in model$described$traits) {
    own <- y[built$rows[[trait$number]], trait$number]
    if (trait$is_threshold) {
      model$terms[[cubreed$trait_term_name("thresholds", trait)]]$category <- as.integer(own)
    } else {
      model$response[trait$observation] <- own / trait$scale
    }
  }
  settings <- c(
    cubreed$chain_settings(thin * (8 + draws), 8 * thin, thin, 1),
    list(backend = built$backend, threads = 1, seconds = Inf, seed = seed)
  )
  run <- cubreed$lengthen_run(cubreed$new_run(1), settings$iterations, settings)
  quiet <- function(done) NULL
  cubreed$run_batch(list(model), list(run), built$panel, settings, quiet, NULL)$runs[[1]]
}

# For each kept draw, what draw_mixed_continuous() gives of the truth.
mixed_draws <- function(run, built, draws, markers) {
  model <- built$model
  read <- cubreed$parameter_reader(run, model, 1)
  covariance <- function(name, label, draw) {
    unit <- model$described$terms[[label]]$columns$unit
    cubreed$unpack_triangle(read(name, "covariance")[, draw]) * tcrossprod(unit)
  }
  pen <- Find(function(block) block$label == "pen", model$blocks)
  genetic <- Find(function(block) block$label != "pen", model$blocks)
  name <- genetic$sources[[1]]$name
  unit <- model$described$terms[[genetic$label]]$columns$unit
  values <- matrix(run$values, ncol = draws)[seq_len(nrow(genetic$places) * length(unit)), ]
  levels <- match(built$animals, genetic$places[[1]])
  is_in <- function(bytes) as.logical(rawToBits(bytes))[seq_len(markers)]
  lapply(seq_len(draws), function(draw) {
    stored <- run$draws[(draw - 1) * length(unit) + seq_along(unit)]
    list(
      covariance = covariance(name, genetic$label, draw),
      residual = covariance("residual 1", "residual", draw),
      pen = if (!is.null(pen)) covariance(pen$sources[[1]]$name, "pen", draw),
      shares = read(name, "mixture_weight")[, draw], pleiotropy = read(name, "pleiotropy")[, draw],
      cuts = read("thresholds 1", "threshold")[, draw] * model$described$traits[[1]]$scale,
      effects = if (length(run$draws) > 0) vapply(stored, is_in, logical(markers)),
      values = matrix(values[, draw], ncol = length(unit))[levels, ] %*% diag(unit, length(unit))
    )
  })
}

# What is checked. The `fit` and the `misfit` depend on the records, so they would show a sampler
# that ignored them. `standardised` would show covariances that did not go with the values.
describe_mixed <- function(own, trial, y, prior) {
  of_matrix <- function(x) {
    if (!is.null(x)) list(variance = diag(x), correlation = stats::cov2cor(x)[lower.tri(x)])
  }
  values <- own$values
  recorded <- values[trial$rows, seq_len(ncol(y)), drop = FALSE]
  is_in <- own$effects != 0
  is_drawn <- is.null(prior$pleiotropy) && ncol(values) > 1
  standardised <- crossprod(trial$whitening %*% values %*% solve(chol(own$covariance)))
  unlist(list(
    genetic = of_matrix(own$covariance), residual = of_matrix(own$residual),
    pen = of_matrix(own$pen), share = if (is.null(prior$shares)) own$shares, cut = own$cuts,
    pleiotropy = if (is.null(prior$shares) || prior$shares[[1]] > 0) own$pleiotropy[is_drawn],
    included = if (length(is_in) > 0) c(colSums(is_in), sum(rowSums(is_in) > 0)),
    last_less_first = if (NCOL(is_in) > 1) sum(is_in[, ncol(is_in)] - is_in[, 1]),
    first = values[1, ], mates = values[4, ] - values[5, ], last = values[14, ],
    mean = colMeans(recorded), products = crossprod(values)[lower.tri(own$covariance, diag = TRUE)],
    standardised = c(diag(standardised), abs(standardised[lower.tri(standardised)])),
    fit = colSums(y * recorded, na.rm = TRUE),
    misfit = apply(y - recorded, 2, stats::var, na.rm = TRUE)
  ))
}

# The true fixed effects are not draws from their flat prior, so no check may depend on them.
without_fixed_effects <- function(y, age) {
  apply(y, 2, function(own) {
    has <- !is.na(own)
    replace(own, has, stats::lm.fit(cbind(1, age[has]), own[has])$residuals)
  })
}

# How far each of `all` lies from the rest, in the values of these `animals`. It treats the truth
# and the draws alike, and shows draws that are too close together in any direction.
leverages <- function(all, animals) {
  rowSums(vapply(seq_len(ncol(all[[1]]$values)), function(k) {
    values <- t(vapply(all, function(own) own$values[animals, k], numeric(length(animals))))
    found <- svd(scale(values - rowMeans(values), scale = FALSE))
    rowSums(found$u[, found$d > 1e-4 * found$d[[1]], drop = FALSE]^2)
  }, numeric(length(all))))
}

# `rank_among(truth, draws)` gives a rank.
mixed_ranks <- function(case, replicates, draws, device, rank_among) {
  trial <- small_mixed_trial(case)
  built <- small_mixed_model(case, trial, device)
  do.call(rbind, lapply(seq_len(replicates), function(seed) {
    truth <- draw_in_classes(function() draw_mixed_continuous(case, trial), case$classes)
    y <- unname(as.matrix(truth$y))
    run <- sample_mixed(built, y, draws, case$thin, seed)
    # Where no marker in the model tells two values apart, they are to tie in spite of rounding.
    all <- lapply(c(list(truth), mixed_draws(run, built, draws, case$markers)), function(own) {
      replace(own, "values", list(unname(own$values * (abs(own$values) > 1e-4))))
    })
    y <- without_fixed_effects(y, trial$data$age)
    checked <- rbind(
      do.call(cbind, lapply(all, describe_mixed, trial, y, case$prior)),
      leverage = leverages(all, 1:14), parents_leverage = leverages(all, main_parents)
    )
    apply(round(checked, 4), 1, function(own) rank_among(own[[1]], own[-1]))
  }))
}
