# Three traits with gaps, two with classes, and all that a mixed model's terms may need.
replay_herd <- function(..., n = 61, markers = 43) {
  herd <- simulate_population(n, markers,
    qtl = 10, traits = 3, seed = 5, chromosomes = 1, missing_rate = 0.03, ...
  )
  withr::local_seed(6)
  data <- herd$phenotypes
  n <- nrow(data)
  data$y2[sample(n, n / 4)] <- NA
  data$y3[sample(n, n / 3)] <- NA
  data$sick <- ordered(data$y2 > stats::median(data$y2, na.rm = TRUE))
  data$score <- ordered(ceiling(5 * rank(data$y3, "keep") / sum(!is.na(data$y3))))
  data$herd <- sample(letters[1:5], n, replace = TRUE)
  data$env <- sample(c("dry", "wet"), n, replace = TRUE)
  data$age <- stats::rnorm(n)
  data$w <- stats::runif(n, 0.5, 2)
  data$dam <- herd$pedigree$dam
  again <- data[7:12, ]
  again$y1 <- again$y1 + stats::rnorm(6)
  herd$data <- rbind(data[-(1:4), ], again)
  herd
}

many_traits <- function(count, markers) {
  herd <- replay_herd(markers = markers)
  data <- herd$data
  data[paste0("y", 4:7)] <- list(data$age + data$y1, data$w, sin(9 * data$y1), cos(7 * data$age))
  formula <- stats::reformulate("1", sprintf("cbind(%s)", toString(paste0("y", seq_len(count)))))
  list(formula, data, herd$genotypes, correlated = TRUE, prior = bayes_c(0.5))
}

# Each gives the arguments of a fit.
mixed_replay_cases <- list(
  "three traits with gaps, and all parameters estimated" = function() {
    herd <- replay_herd()
    list(cbind(y1, y2, y3) ~ sex + age + (1 | herd), herd$data, herd$genotypes,
      correlated = TRUE, weights = herd$data$w, iterations = 9, burn_in = 3
    )
  },
  "a fixed pleiotropy, sparse sweeps over two blocks, and two chains" = function() {
    herd <- replay_herd(markers = 301)
    list(cbind(y1, y2) ~ 1, herd$data, herd$genotypes,
      correlated = TRUE, prior = bayes_c(0.9, 0.5, 6, pleiotropy = 0.6), chains = 2, iterations = 5
    )
  },
  "BayesR in full sweeps, for traits that never meet" = function() {
    herd <- replay_herd(breeds = 2)
    data <- herd$data
    data$y1[data$breed == data$breed[[1]]] <- NA
    data$y2[data$breed != data$breed[[1]]] <- NA
    list(cbind(y1, y2) ~ 1, data, herd$genotypes,
      correlated = TRUE, prior = bayes_r(c(0, 1, 10, 30)), sweep = "full", iterations = 12
    )
  },
  "ridge, for traits whose weights are alike" = function() {
    herd <- replay_herd()
    list(cbind(y1, y2) ~ sex, herd$data, herd$genotypes, correlated = TRUE, prior = bayes_ridge())
  },
  "a weight for each trait, and residuals by group" = function() {
    herd <- replay_herd()
    list(cbind(y1, y2, y3) ~ env, herd$data, herd$genotypes,
      correlated = TRUE, weights = cbind(herd$data$w, rev(herd$data$w), 1), residual_by = "env",
      prior = bayes_c(0.5, pleiotropy = 0.5), iterations = 4
    )
  },
  "seven traits" = function() c(many_traits(7, 29), iterations = 3),
  "slopes" = function() {
    herd <- replay_herd()
    list(y1 ~ age + (age | genetic(id)) + (age | herd), herd$data, herd$genotypes)
  },
  "sets of markers with swaps and their own variances" = function() {
    herd <- replay_herd(markers = 121)
    list(y1 ~ env, herd$data, herd$genotypes,
      residual_by = "env", marker_sets = rep(c("a", "b", "c"), c(60, 30, 31)), iterations = 10,
      prior = list(a = bayes_c(0.8), b = bayes_b(), c = bayes_r())
    )
  },
  "dense relations" = function() {
    herd <- replay_herd()
    kinship <- grm(herd$genotypes) + 0.3
    list(cbind(y1, y2) ~ sex + (1 | related(id, kinship)) + (1 | dominance(id):env), herd$data,
      herd$genotypes,
      correlated = TRUE, weights = herd$data$w
    )
  },
  "maternal effects of two traits in a pedigree" = function() {
    herd <- replay_herd(generations = 5)
    list(cbind(y1, y2) ~ factor(generation) + (1 | genetic(id, dam)),
      subset(herd$data, !is.na(dam)), NULL,
      pedigree = herd$pedigree, correlated = TRUE
    )
  },
  "single-step" = function() {
    herd <- replay_herd(generations = 5, genotyped = 0.4)
    list(y1 ~ sex, herd$data, herd$genotypes,
      pedigree = herd$pedigree, polygenic = 0.2, iterations = 10
    )
  },
  "single-step with dosages, in sets that span two blocks, with swaps" = function() {
    herd <- replay_herd(generations = 5, genotyped = 0.4, markers = 301)
    list(y1 ~ 1, herd$data, as_genotypes(0.9 * as.matrix(herd$genotypes)),
      pedigree = herd$pedigree, marker_sets = rep(c("a", "b"), c(100, 201)), iterations = 10,
      prior = list(a = bayes_c(0.8), b = bayes_c(0.9))
    )
  },
  "single-step of correlated traits" = function() {
    herd <- replay_herd(generations = 5, genotyped = 0.4)
    list(cbind(y1, y2) ~ sex, herd$data, herd$genotypes,
      pedigree = herd$pedigree, correlated = TRUE, weights = herd$data$w
    )
  },
  "single-step with maternal effects" = function() {
    herd <- replay_herd(generations = 5, genotyped = 0.4)
    list(y1 ~ sex + (1 | genetic(id, dam)), subset(herd$data, !is.na(dam)), herd$genotypes,
      pedigree = herd$pedigree, polygenic = 0, align = FALSE, prior = bayes_ridge()
    )
  },
  "a continuous, a binary and an ordered trait" = function() {
    herd <- replay_herd()
    list(cbind(y1, sick, score) ~ age, herd$data, herd$genotypes,
      correlated = TRUE, weights = herd$data$w, prior = bayes_c(0.5)
    )
  }
)

mixed_replay_fit <- function(arguments, device) {
  fit <- function() do.call(short_fit, c(arguments, seed = -7, device = device))
  suppressMessages(suppressWarnings(fit(), "cubreed_warning_call_rate"))
}

# The plain sampler's `case`, with the `arguments` of a fit and its kept draws by chain.
mixed_replay_case <- function(arguments) {
  defaults <- list(iterations = 6, burn_in = 0, chains = 1, sweep = "sparse")
  arguments <- c(arguments, defaults[setdiff(names(defaults), names(arguments))])
  training <- mixed_replay_fit(arguments, "cpu")$training
  sampler <- mixed_sampler(training, new_context("cpu", 1, FALSE))
  panel <- sampler$panel
  counts <- if (!is.null(panel$order)) as.matrix(training$genotypes)[panel$order, ]
  case <- plain_mixed_case(
    sampler$models[[1]], counts, panel$swept, arguments$sweep, arguments$burn_in
  )
  chains <- lapply(seq_len(arguments$chains) - 1, function(chain) {
    draws <- plain_mixed_chain(case, -7, chain, arguments$iterations)
    utils::tail(draws, arguments$iterations - arguments$burn_in)
  })
  c(case, list(arguments = arguments, chains = chains, draws = unlist(chains, recursive = FALSE)))
}

expect_same_mixed_parameters <- function(run, case) {
  read <- parameter_reader(run, case$model, length(case$chains))
  expect_same <- function(name, kind, get) expect_close(read(name, kind), plain_draws(case, get))
  for (b in seq_along(case$blocks)) {
    expect_same(case$blocks[[b]]$name, "covariance", function(now) pack_triangle(now$residual[[b]]))
  }
  for (term in Filter(function(x) length(x$start) > 0, case$thresholds)) {
    expect_same(term$name, "threshold", function(now) now$cuts[[term$name]])
  }
  for (name in names(case$terms)) {
    expect_same(name, "covariance", function(now) pack_triangle(now$terms[[name]]$covariance))
    if (is.null(case$terms[[name]][["markers"]])) next
    expect_same(name, "mixture_weight", function(now) now$terms[[name]]$shares)
    expect_same(name, "pleiotropy", function(now) now$terms[[name]]$pleiotropy)
  }
}

# By level and column, the sum of a total's terms and its genetic covariates.
plain_total <- function(now, case, total) {
  terms <- Filter(function(term) term$total == total$name, case$terms)
  covariates <- lapply(total$covariates, function(own) {
    effect <- own$at_zero + sum(own$slope * now$fixed[[own$fixed]][seq_along(own$slope)])
    effect * outer(own$value, own$loading)
  })
  Reduce(`+`, c(Map(plain_term_effects, now$terms[names(terms)], terms), covariates))
}

expect_same_mixed_effects <- function(run, case) {
  saved <- function(name, array) saved_array(run, case$model, name, array)
  mean_of <- function(get) {
    unlist(lapply(case$chains, function(draws) rowMeans(plain_draws(list(draws = draws), get))))
  }
  # The traits are compared together, since one's only effect may chance to be near zero.
  fixed <- lapply(names(case$fixed), function(name) {
    last <- lapply(case$chains, function(draws) draws[[length(draws)]]$fixed[[name]])
    cbind(c(rbind(saved(name, "coefficient"), saved(name, "level"))), unlist(last))
  })
  fixed <- do.call(rbind, fixed)
  expect_close(fixed[, 1], fixed[, 2])
  for (total in case$totals) {
    expected <- mean_of(function(now) c(plain_total(now, case, total)))
    expect_close(saved(total$name, "total_mean"), expected)
  }
  for (name in names(Filter(function(term) !is.null(term[["markers"]]), case$terms))) {
    included <- mean_of(function(now) c(now$terms[[name]]$pattern))
    testthat::expect_equal(c(saved(name, "included")) / length(case$chains[[1]]), c(included))
    effects <- mean_of(function(now) c(now$terms[[name]]$latent * now$terms[[name]]$pattern))
    expect_close(saved(name, "effect_mean"), effects)
  }
}

# What the plain sampler takes on trust: that the sweep's cells are the design's, and that the
# fixed effects can make up for its centres.
expect_sound_markers <- function(term, case) {
  part <- term$markers
  observation <- t(case$member)[part$cells$row + 1]
  has <- !is.na(observation)
  z <- 0 * term$z
  z[cbind(observation, part$cells$column * term$levels + part$cells$level + 1)[has, ]] <-
    part$cells$value[has]
  testthat::expect_equal(z, sqrt(case$model$weight) * term$z)
  for (k in seq_len(term$columns)) {
    if (any(part$centre[, k] != part$sets[[1]]$mean)) {
      trait <- case$fixed[[part$trait[[k]] + 1]]
      change <- term$z %*% c(outer(rowSums(part$regression), seq_len(term$columns) == k))
      testthat::expect_lt(max(abs(qr.resid(qr(trait$design), change[trait$rows]))), 1e-8)
    }
  }
}

for (name in names(mixed_replay_cases)) {
  on_first_use({
    case <- mixed_replay_case(mixed_replay_cases[[name]]())
  })
  test_that(paste("the sampler's inputs suit the model with", name), {
    for (term in case$terms) {
      if (!is.null(term[["markers"]])) expect_sound_markers(term, case)
      for (shift in term[["shifts"]]) {
        along <- if (is.null(term[["dense"]])) term$inverse %*% shift$direction else shift$direction
        expect_equal(c(term$loadings %*% shift$dual), c(along))
      }
    }
  })
  for (backend in backends) {
    test_that(paste(backend, "follows the plain sampler draw for draw with", name), {
      device <- local_backend(backend)
      run <- mixed_replay_fit(case$arguments, device)$training$runs[[1]]
      expect_same_mixed_parameters(run, case)
      expect_same_mixed_effects(run, case)
    })
  }
}

# The plain sampler would take too long here. The joint moves go in both directions.
wide_replay_cases <- list(
  "four traits, in long lists and spans of several blocks" = function() {
    herd <- replay_herd(markers = 33001)
    list(cbind(y1, y2, y3, age) ~ 1, herd$data, herd$genotypes, correlated = TRUE)
  },
  "five traits" = function() many_traits(5, 1301),
  "six traits" = function() many_traits(6, 1301),
  "single-step with several strips and blocks" = function() {
    herd <- replay_herd(n = 1501, markers = 2101, generations = 5, genotyped = 0.4)
    list(y1 ~ sex, herd$data, herd$genotypes, pedigree = herd$pedigree)
  }
)

for (name in names(wide_replay_cases)) {
  for (backend in setdiff(backends, "portable")) {
    test_that(paste(backend, "follows the portable kernels draw for draw with", name), {
      arguments <- c(wide_replay_cases[[name]](), iterations = 22, burn_in = 0, chains = 2)
      run_on <- function(own) {
        device <- local_backend(own)
        mixed_replay_fit(arguments, device)$training$runs[[1]]
      }
      run <- run_on(backend)
      expected <- run_on("portable")
      expect_close(run$parameters, expected$parameters)
      expect_close(run$chains$effect, expected$chains$effect)
    })
  }
}
