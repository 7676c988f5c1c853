# Small mixed models, as plain_mixed_model() takes them, and the comparison of fit_blup() with it.

mixed_terms <- function() {
  genetic <- c(id = "genetic")
  by_env <- function(written, form) plain_term(written, genetic, ~ 0 + env, form)
  list(
    pen = plain_term("(1 | pen)", c(pen = "factor")),
    permanent = plain_term("(1 | id)", c(id = "factor")),
    slope = plain_term("(age | herd)", c(herd = "factor"), ~age),
    free_slope = plain_term("(age || herd)", c(herd = "factor"), ~age, "diag"),
    nested = plain_term("(1 | herd:env)", c(herd = "factor", env = "factor")),
    animal = plain_term("(1 | genetic(id))", genetic),
    maternal = plain_term("(1 | genetic(dam))", c(dam = "genetic")),
    both = plain_term("(1 | genetic(id, dam))", genetic, roles = c("id", "dam")),
    unstructured = by_env("(0 + env | genetic(id))", "us"),
    diagonal = by_env("diag(0 + env | genetic(id))", "diag"),
    one_correlation = by_env("cs(0 + env | genetic(id))", "cs"),
    factors = by_env("fa(0 + env | genetic(id), rank = 1)", "fa"),
    regression = plain_term("(legendre(day, 2) | genetic(id))", genetic, ~ legendre(day, 2)),
    mate = plain_term("(1 | genetic(mate))", c(mate = "genetic")),
    specific = plain_term("(1 | genetic(id):genetic(mate))", c(genetic, mate = "genetic")),
    interaction = plain_term("(1 | genetic(id):env)", c(genetic, env = "factor")),
    many_copies = plain_term("(1 | genetic(id):pair)", c(genetic, pair = "factor")),
    in_time = plain_term("(1 | genetic(id):ar1(visit))", c(genetic, visit = "ar1")),
    dominance = plain_term("(1 | dominance(id))", c(id = "dominance")),
    dense = plain_term("(1 | related(mate, dense))", c(mate = "dense")),
    sparse = plain_term("(1 | related(mate, sparse))", c(mate = "dense")),
    inverse = plain_term("(1 | related(mate, inverse, inverse = TRUE))", c(mate = "dense")),
    field = plain_term(
      "(1 | env:ar1(row):ar1(column))", c(env = "factor", row = "ar1", column = "ar1")
    )
  )
}

# Some 140 records of three traits on 40 of 56 animals, in three fields with missing plots.
mixed_data <- function(seed) {
  withr::local_seed(seed)
  ids <- paste0("p", 1:56)
  parent <- function(first) {
    c(rep(NA, 12), ids[vapply(12:55, function(k) sample(seq(first, k, 2), 1), 0)])
  }
  pedigree <- data.frame(id = ids, sire = parent(1), dam = parent(2))
  data <- expand.grid(row = 1:8, column = 1:7, env = c("a", "b", "c"), stringsAsFactors = FALSE)
  data <- data[sample(nrow(data), 140), ]
  draw <- function(x) sample(x, 140, replace = TRUE)
  data <- data.frame(data,
    id = draw(ids[13:52]), mate = draw(ids[1:12]), pen = draw(letters[1:9]),
    herd = draw(LETTERS[1:12]), pair = draw(paste0("q", 1:50)), visit = draw(c(1:3, 5)),
    age = stats::rnorm(140, 1), day = stats::runif(140, 5, 305), w = stats::runif(140, 0.5, 3)
  )
  data$dam <- pedigree$dam[match(data$id, ids)]
  counts <- `rownames<-`(random_counts(56, 80, seed = seed), ids)
  list(data = data, pedigree = pedigree, counts = counts)
}

# `terms` names some of mixed_terms(), for the trait y, or in a list for each trait. `source` is
# what relates the animals. The traits are drawn from the model, and any after the first have gaps.
mixed_case <- function(terms, source = "genotypes", seed = 1, ...) {
  case <- c(mixed_data(seed), list(...))
  withr::local_seed(seed)
  if (!is.list(terms)) terms <- list(y = terms)
  case$terms <- lapply(terms, function(names) mixed_terms()[names])
  case$fixed <- case$fixed %||% lapply(terms, function(names) ~ env + age)
  case$matrices <- list(dense = 3 * plain_pedigree_matrix(random_pedigree(15, seed)))
  if (!is.null(case$groups)) {
    case$pedigree[1:12, c("sire", "dam")] <- sample(rep_len(case$groups, 24))
    if (seed %% 2 == 0) case$pedigree$sire[case$pedigree$id == case$data$id[[1]]] <- NA
  }
  if (source == "both") case$counts <- case$counts[sort(sample(56, 30)), ]
  case[c("pedigree", "counts")[!c("pedigree", "genotypes") %in% source & source != "both"]] <- NULL
  case$data[names(terms)] <- 0
  model <- plain_mixed_model(case)
  case$truth <- true_variances(model)
  y <- crossprod(chol(plain_variance_matrix(model, case$truth)), stats::rnorm(length(model$y)))
  case$data[names(terms)] <- matrix(y + model$x %*% stats::rnorm(ncol(model$x)), 140)
  for (trait in names(terms)[-1]) case$data[[trait]][sample(140, case$gaps %||% 30)] <- NA
  case
}

true_variances <- function(model) {
  values <- lapply(model$terms, function(term) {
    count <- nrow(term$columns)
    tcrossprod(stats::runif(count, 0.8, 1.4)) * (0.4 + diag(0.6, count)) * plain_cells(term)
  })
  parts <- unlist(unname(lapply(model$terms, `[[`, "parts")))
  values[sprintf("ar1(%s)", names(parts)[parts == "ar1"])] <- 0.5
  values
}

# The truth, as `variances` takes it.
true_list <- function(case) {
  lapply(case$truth, unname)
}

fit_case <- function(case, ..., device = "cpu") {
  env <- list2env(case$matrices)
  delayedAssign("sparse", Matrix::Matrix(env$dense, sparse = TRUE), assign.env = env)
  env$inverse <- solve(env$dense)
  formulas <- lapply(names(case$terms), function(trait) {
    written <- vapply(case$terms[[trait]], `[[`, "", "written")
    right <- c(deparse1(case$fixed[[trait]][[2]]), written, sprintf('marker("%s")', case$genes))
    stats::reformulate(right, trait, env = env)
  })
  suppressMessages(fit_blup(formulas, case$data,
    genotypes = if (!is.null(case$counts)) as_genotypes(case$counts),
    pedigree = if (!is.null(case$pedigree)) as_pedigree(case$pedigree, case$groups),
    correlated = length(formulas) > 1, residual_by = case$residual_by,
    weights = !!(if (!is.null(case$weights)) rlang::sym(case$weights)),
    polygenic = case$polygenic %||% 0.05, align = case$align %||% TRUE,
    marker_weights = case$marker_weights, ..., device = device, progress = FALSE
  ))
}

# The fits by each solver that can take the case.
fits_by_solver <- function(case, ...) {
  fits <- lapply(rlang::set_names(c("equations", "covariance", "spectral")), function(solver) {
    withr::local_options(cubreed.solver = solver)
    tryCatch(fit_case(case, ...), cubreed_error_argument = function(error) {
      if (!grepl("cubreed.solver", conditionMessage(error))) stop(error)
    })
  })
  testthat::expect_gt(sum(lengths(fits) > 0), 0)
  fits[lengths(fits) > 0]
}

fitted_variances <- function(fit) {
  c(covariances(fit), lapply(Filter(Negate(is.matrix), correlations(fit)), unname))
}

expect_near <- function(actual, expected, what, tolerance = 1e-6) {
  gap <- if (length(actual) == length(expected)) max(abs(actual - expected)) else NA
  testthat::expect(
    isTRUE(gap <= tolerance * max(1, abs(expected))), sprintf("%s: off by %.3g", what, gap)
  )
}

# Every effect, error and residual, and the likelihood, at the fit's own variances.
expect_plain_fit <- function(fit, case, tolerance = 1e-8) {
  model <- plain_mixed_model(case)
  values <- fitted_variances(fit)
  plain <- plain_mixed_fit(model, values)
  expect_near(fit$models[[1]]$log_likelihood, plain$log_likelihood, "likelihood", tolerance)
  residual <- plain_variance_matrix(model, values, "residual") %*% plain$projection %*% model$y
  for (trait in names(case$terms)) {
    own <- model$trait == trait
    at <- match(model$row[own], fit$training$records[[trait]]$row)
    expect_near(fit$training$fitted[[trait]]$residual[at], residual[own], "residuals", tolerance)
  }
  fixed <- stats::na.omit(fixed_effects(fit)[c("trait", "term", "estimate", "sd")])
  at <- paste(fixed$trait, fixed$term)
  testthat::expect_setequal(at, colnames(model$x))
  expect_near(fixed$estimate, plain$fixed[at], "fixed effects", tolerance)
  expect_near(fixed$sd^2, diag(plain$covariance)[at], "their errors", tolerance)
  for (term in model$terms[names(model$terms) != "residual"]) {
    for (column in seq_len(nrow(term$columns))) {
      expect_plain_column(effects_of(fit, term, column, model), term, column, model, values, plain,
        tolerance = tolerance
      )
    }
  }
}

# The errors of breeding values are those with the covariates centred on the animals with records.
expect_plain_column <- function(table, term, column, model, values, plain, tolerance) {
  places <- list2DF(data.table::tstrsplit(table$level, ":"))
  effects <- function(added) plain_effects(term, column, places, model, values, plain, added)
  added <- if (identical(unname(term$parts), "genetic")) added_covariates(term, column, model)
  own <- effects(added)
  if (!is.null(added)) {
    own$pev <- effects(sweep(added, 2, colMeans(added[plain_base(model, "genetic"), ])))$pev
  }
  expect_near(table$estimate, own$estimate, paste("effects of", term$label), tolerance)
  expect_near(table$pev, own$pev, paste("errors of", term$label), tolerance)
  if (!is.null(table$reliability) && is.null(added) && all(own$own > 1e-6)) {
    expect_near(table$reliability, 1 - own$pev / own$own, "reliability", tolerance)
  }
}

# The `level`, `estimate` and `pev` of one column of a term.
effects_of <- function(fit, term, column, model) {
  columns <- term$columns
  is_own <- function(table, place) {
    component <- table$component %||% character(nrow(table))
    table$trait == columns$trait[[column]] &
      component %in% unique(component[table$trait == columns$trait[[column]]])[place]
  }
  place <- sum(columns$trait[seq_len(column)] == columns$trait[[column]])
  if (!identical(unname(term$parts), "genetic")) {
    table <- random_effects(fit)
    table <- table[table$term == term$label, ]
    table <- table[is_own(table, place), ]
    return(list(level = table$level, estimate = table$estimate, pev = table$sd^2))
  }
  # In the cases, the animal's own term comes before any other.
  if (term$roles[[1]] != "id") {
    earlier <- Find(function(x) identical(x$parts, c(id = "genetic")), model$terms)
    place <- place + sum(earlier$columns$trait == columns$trait[[column]])
  }
  table <- breeding_values(fit)
  table <- table[is_own(table, place), ]
  testthat::expect_identical(table$id, rownames(model$relations$genetic))
  list(level = table$id, estimate = table$gebv, pev = table$pev, reliability = table$reliability)
}

# Genetic covariates count in the animal's own intercept, or in its value in each environment.
added_covariates <- function(term, column, model) {
  own <- term$columns[column, ]
  if (!is.null(model$covariates) && own$role == "id" && !startsWith(own$column, "legendre")) {
    at <- match(colnames(model$x), paste(own$trait, colnames(model$covariates)))
    added <- model$covariates[, at, drop = FALSE]
    replace(added, is.na(added), 0)
  }
}

# No random step from the estimates raises the plain likelihood. `fixed` labels terms to leave.
expect_plain_peak <- function(fit, case, fixed = character(), steps = 4) {
  withr::local_seed(1)
  model <- plain_mixed_model(case)
  values <- fitted_variances(fit)
  height <- function(values) plain_mixed_fit(model, values)$log_likelihood
  rises <- vapply(rep(setdiff(names(values), fixed), steps), function(label) {
    term <- model$terms[[label]]
    x <- values[[label]]
    values[[label]] <- if (is.null(term)) {
      max(-0.999, min(0.999, x + stats::rnorm(1, sd = 1e-3)))
    } else {
      plain_neighbour(term, x, 1e-3, diag(x) + 0.1)
    }
    height(values)
  }, 0) - height(values)
  testthat::expect_true(fit$traits[[1]]$reml$converged)
  testthat::expect_lt(max(rises), 1e-6)
}

# A random combination of terms, traits and options.
random_case <- function(seed) {
  withr::local_seed(seed)
  sometimes <- function(x, chance = 0.4) if (stats::runif(1) < chance) x
  source <- sample(c("genotypes", "pedigree", "both"), 1)
  traits <- c("y", sometimes("z", 0.6), sometimes("v", 0.15))
  own <- c("animal", "animal", "both", "diagonal")
  if (length(traits) == 1) own <- c(own, "unstructured", "one_correlation", "factors", "regression")
  own <- sample(own, 1)
  others <- c(
    "pen", "permanent", sample(c("slope", "free_slope"), 1), "nested", "specific", "many_copies",
    "field", sample(c("dense", "sparse", "inverse"), 1), if (source == "genotypes") "dominance",
    if (own == "animal") sample(c("interaction", "in_time"), 1)
  )
  others <- sample(others, 2)
  terms <- lapply(rlang::set_names(traits), function(trait) c(own, others[stats::runif(2) < 0.7]))
  mixed_case(terms, source, seed,
    fixed = lapply(terms, function(x) sample(c(~1, ~ env + age, ~ 0 + env * visit), 1)[[1]]),
    weights = sometimes("w"), residual_by = sometimes("env"), align = sometimes(FALSE),
    groups = if (source != "genotypes") sometimes(c("imported", "new", "old")),
    genes = if (source == "genotypes") sometimes(c("m3", "m7")), polygenic = sometimes(0.3),
    marker_weights = if (source != "pedigree") sometimes(stats::rexp(80))
  )
}
