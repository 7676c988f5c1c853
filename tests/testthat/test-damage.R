withr::local_options(cubreed.threads = 1)
on_first_use({
  herd <- mixed_herd(24, 12)
  genotypes <- herd$genotypes
  records <- herd$phenotypes[1:20, ]
  bayes <- suppressMessages(short_fit(score ~ age + (1 | pen), records, genotypes,
    dominance = TRUE, iterations = 4, burn_in = 2
  ))
  # Its variances are given, since REML would take most of the time of each use.
  gblup <- suppressMessages(fit_blup(y ~ age + (1 | pen), records, genotypes,
    variances = c("genetic(id)" = 1, pen = 0.5, residual = 2), device = "cpu"
  ))
  pedigree <- data.frame(
    id = rownames(genotypes), sire = c(rep(NA, 6), rep(rownames(genotypes)[1:3], 6)),
    dam = c(rep(NA, 6), rep(rownames(genotypes)[4:6], each = 6))
  )
  known <- list("genetic(id)" = diag(2) + 0.5, pen = diag(2) / 4, residual = diag(2) + 0.2)
  animal <- suppressMessages(fit_blup(list(y ~ age + (1 | pen), fat ~ (1 | pen)), records,
    pedigree = pedigree, correlated = TRUE, variances = known, device = "cpu"
  ))
  relationship <- grm(genotypes, device = "cpu")
  candidates <- data.frame(id = records$id, sex = records$sex, gebv = records$y)
})

validated <- function(fit) {
  cross_validate(fit, 2, seed = 1, device = "cpu", progress = FALSE)$predictions
}
fit_uses <- list(
  predict = function(fit) predict(fit, genotypes[1:4, ], device = "cpu"), fitted = fitted
)

# These edits give other values or labels, which a sound fit could have too, and move nothing.
other_values <- paste(
  sep = "|", "(mean|frequency|estimate|values.dominance) missing", "seed (too_large|negative)",
  "(chromosome|position|allele|cm|^names) (missing|wrong_type)"
)

test_that("a fit whose genotypes were subset, sorted or replaced is refused, by name", {
  for (fit in list(bayes, gblup)) {
    for (others in list(genotypes[1:10, ], genotypes[24:1, ], genotypes[, 12:1])) {
      fit$training$genotypes <- others
      expect_cubreed_error(validated(fit), "damaged", "fit.training.genotypes")
    }
    expect_identical(breeding_values(strip_fit(fit))$id, rownames(genotypes))
  }
})

test_that("shortened indices deep in a fit are refused", {
  bayes$training$records$score$individual <- bayes$training$records$score$individual[-1]
  expect_cubreed_error(extend_fit(bayes, 10), "damaged", "records.score.individual")
  gblup$training$records$y$groups$pen <- gblup$training$records$y$groups$pen[1]
  expect_cubreed_error(predict(gblup, genotypes), "damaged", "records.y.groups")
})

test_that("so are a mixed model's dominance effects, and the matrices that its formula names", {
  skip_if_not_installed("Matrix")
  inverse <- relationship_matrix(pedigree, inverse = TRUE)
  formula <- y ~ (1 | genetic(id)) + (1 | dominance(id)) + (1 | related(id, inverse))
  known <- rlang::set_names(rep(1, 3), c("genetic(id)", "dominance(id)", "related(id, inverse)"))
  fit <- suppressMessages(fit_blup(formula, records, genotypes, variances = known, device = "cpu"))
  expect_length(fitted(fit), 20)
  places <- list(c("traits", "y", "predictor", "dominance"), c("training", "matrices", "`inverse`"))
  for (place in places) {
    for (field in setdiff(names(fit[[place]]), "root")) {
      damaged <- fit
      damaged[[c(place, field)]] <- fit[[c(place, field)]][-1]
      expect_cubreed_error(fitted(damaged), "damaged", "dominance|matrices")
    }
  }
})

test_that("no damage to a Bayesian fit goes unnoticed", {
  skip_on_cran()
  uses <- c(fit_uses, list(
    extend = function(fit) extend_fit(fit, 5, progress = FALSE)$tables,
    windows = function(fit) window_variances(fit, markers = 4, device = "cpu")
  ))
  expect_identical(unnoticed_damage(bayes, uses, other_values), character())
})

test_that("no damage to a GBLUP fit goes unnoticed", {
  skip_on_cran()
  uses <- c(fit_uses, validate = validated)
  # A list of given variances that has lost one is sound too.
  except <- paste0(other_values, "|^training.variances(.[a-z()]+ missing| shortened)")
  expect_identical(unnoticed_damage(gblup, uses, except), character())
})

test_that("no damage to a correlated fit to a pedigree goes unnoticed", {
  skip_on_cran()
  solved <- function(fit) {
    check_has_training(fit)
    with_fitted_system(fit, fit$models[[1]], new_context("cpu", 1), function(system) system$point)
  }
  # The second trait's fields are checked as the first's are.
  except <- paste(other_values, "^(training.(records|fitted)|traits).fat.[a-z]", sep = "|")
  uses <- list(fitted = fitted, solved = solved)
  expect_identical(unnoticed_damage(animal, uses, except), character())
})

test_that("no damage to genotypes goes unnoticed", {
  uses <- list(
    counts = function(x) as.matrix(x[2:3, ]), summary = summary,
    grm = function(x) grm(x, device = "cpu"),
    predict = function(x) predict(gblup, x, device = "cpu")
  )
  dosages <- as_genotypes(0.9 * as.matrix(genotypes), map = genotypes$map)
  for (x in list(genotypes, dosages)) {
    expect_identical(unnoticed_damage(x, uses, other_values), character())
  }
})

test_that("no damage to a problem goes unnoticed", {
  uses <- list(evolve = function(problem) {
    evolve(problem, generations = 2, seed = 1, device = "cpu", progress = FALSE)$population
  })
  problems <- list(
    quadratic_problem(relationship, size = 3), custom_problem(sum, n = 9, size = 3),
    custom_problem(sum, lower = c(a = 0, b = 1), upper = 2), custom_problem(sum, n = 5)
  )
  for (problem in problems) {
    expect_identical(unnoticed_damage(problem, uses, other_values), character())
  }
})

test_that("a plan that has lost its shape is refused", {
  plan <- suppressMessages(plan_matings(candidates, relationship, 4,
    max_coancestry = 1, generations = 1, seed = 1, device = "cpu"
  ))
  uses <- list(print = function(x) utils::capture.output(print(x)))
  # Its tables name their own individuals, so their rows and labels may be edited.
  edits <- "^(contributions|matings)( |.* (missing|wrong_type|too_large|negative)$)"
  expect_identical(unnoticed_damage(plan, uses, edits), character())
})

has_handle <- function(x) {
  typeof(x) == "externalptr" || (is.list(x) && any(vapply(unclass(x), has_handle, TRUE)))
}

# The arguments of the first call of each binding that `code` reaches, and that `wanted()` accepts.
first_engine_calls <- function(code, wanted = Negate(has_handle)) {
  first <- list()
  frame <- environment()
  lapply(grep("^cpp_", ls(asNamespace("cubreed")), value = TRUE), function(name) {
    engine <- get(name)
    local_replacement(name, envir = frame, function(...) { # nolint: object_usage.
      if (is.null(first[[name]]) && wanted(list(...))) {
        first[[name]] <<- rlang::set_names(list(...), names(formals(engine)))
      }
      engine(...)
    })
  })
  suppressMessages(suppressWarnings(code))
  first
}

test_that("the engines refuse input of the wrong length, type or range without R's help", {
  local_replacement("progress_bar", function(...) function(done) NULL)
  calls <- first_engine_calls({
    window_variances(extend_fit(bayes, 5), markers = 4, device = "cpu")
    predict_crosses(bayes, genotypes, device = "cpu")
    fit_gblup(y ~ age + (1 | pen), records, genotypes, device = "cpu")
    summary(rbind(genotypes[1:2, ], genotypes[3:9, ]))
    predict(bayes, genotypes, device = "cpu")
    covariance(records[c("y", "fat")], use = "complete", device = "cpu")
    evolve(custom_problem(sum, n = 9, size = 3), generations = 1)
    for (own in list(candidates, candidates[c("id", "gebv")])) {
      plan_matings(own, relationship, 4, max_coancestry = 1, generations = 1, device = "cpu")
    }
  })
  expect_gt(length(calls), 20)
  # Settings that R has just made, and other genotypes, selections or values that are sound.
  selections <- "genotypes|loci|others|rows|columns|individuals|traced|ids|frequency|terms|ratios"
  selections <- paste0(selections, "|requests|requests.1.vectors")
  sound <- paste(
    sep = "|", "^(threads|backend|chains|grams|missing_calls|most|slack|ploidy|codes_per_allele)",
    "^(threshold|bound|settings|plan|attributes|individuals |repeats)", "^request( |.attributes)",
    paste0("(", selections, ") (shortened|lengthened)"), " (missing|reversed)$",
    "^numbers (shortened|lengthened|too_large)",
    "(prior.markers|least|workload.(rows|columns|depth|sweeps)) (too_large|negative)"
  )
  for (name in setdiff(names(calls)[lengths(calls) > 0], "cpp_plan_solvers")) {
    use <- function(arguments) {
      result <- with_engine_errors(do.call(name, arguments))
      if (is.list(result)) result[!names(result) %in% c("timing", "seconds")] else result
    }
    expect_identical(unnoticed_damage(calls[[name]], list(use = use), sound), character(), name)
  }
})

# The calls that a fit with a dense, a sparse and an independent term makes of its solver.
solver_calls <- function() {
  plots <- cbind(records, row = 1:20)
  first_engine_calls(wanted = function(arguments) TRUE, {
    fit_blup(y ~ age + (1 | pen) + (1 | ar1(row)), plots, genotypes, iterations = 2, device = "cpu")
  })
}

# Returns `work(solver)` for a new solver, at the point where `calls` first evaluated theirs.
with_replayed_solver <- function(calls, work, method = "equations") {
  solvers <- do.call(cpp_plan_solvers, calls$cpp_plan_solvers)
  on.exit(lapply(solvers, cpp_close_solver))
  for (name in c("cpp_start_solver", "cpp_solver_evaluate")) {
    do.call(name, replace(calls[[name]], "solver", solvers[method]))
  }
  work(solvers[[method]])
}

test_that("so does a mixed model's solver, while it is open and once it is closed", {
  local_replacement("progress_bar", function(...) function(done) NULL)
  calls <- solver_calls()
  closed <- calls$cpp_start_solver$solver
  calls$cpp_solver_fixed_variances <- list(solver = closed)
  queries <- grep("^cpp_solver_", ls(asNamespace("cubreed")), value = TRUE)
  queries <- queries[!grepl("iterate|simulate|batch|fixed_sums|polygenic", queries)]
  expect_identical(setdiff(queries, names(calls)), character())
  # Settings that R has just made, and other vectors, selections or sizes that are sound.
  sound <- paste(
    sep = "|", "^(rounds|parameters|tolerance|solves|settings|transposed)", " reversed$",
    "^(observations|fixed|by_level|vectors|matrices.1|vectors.mean) missing",
    "^vectors.genotypes", "terms.2.levels too_large"
  )
  for (name in c("cpp_plan_solvers", "cpp_start_solver", queries)) {
    given <- calls[[name]][names(calls[[name]]) != "solver"]
    use <- function(arguments) {
      with_engine_errors(if (name %in% queries) {
        with_replayed_solver(calls, function(solver) do.call(name, c(solver = solver, arguments)))
      } else {
        calls[[name]] <- c(calls[[name]][names(calls[[name]]) == "solver"], arguments)
        with_replayed_solver(calls, cpp_solver_traces)
      })
    }
    unnoticed <- if (length(given) > 0) unnoticed_damage(given, list(use = use), sound)
    expect_identical(as.character(unnoticed), character(), name)
    for (solver in if (name != "cpp_plan_solvers") list(closed, "a", NULL)) {
      call <- c(list(solver = solver), given)
      expect_cubreed_error(with_engine_errors(do.call(name, call)), "damaged", "solver")
    }
  }
})

test_that("so does the iterative solver, with its markers and what it starts from", {
  local_replacement("progress_bar", function(...) function(done) NULL)
  fit <- function(...) {
    fit_blup(y ~ age, records, genotypes[10:24, ], pedigree,
      ..., solver = "iterative", reliability = FALSE, device = "cpu"
    )
  }
  known <- c("genetic(id)" = 1, residual = 2)
  earlier <- suppressMessages(fit(variances = known))
  calls <- first_engine_calls(fit(variances = known, start = earlier), function(arguments) TRUE)
  calls$cpp_solver_simulate <- list(solver = NULL, first = 0L, count = 2L, with_effects = TRUE)
  # Other values, genotypes, sizes and settings that are sound.
  sound <- paste(
    sep = "|", "^(rounds|parameters|tolerance|solves|with_effects)", " reversed$",
    "^model.markers.genotypes", "^(controls.start.*|effects|markers) missing",
    "^(first|count|controls.iterations|model.fixed.levels) too_large",
    "^(right|controls|controls.start|model|model.markers|model.terms.1) (shortened|lengthened)"
  )
  queries <- paste0("cpp_solver_", c("iterate", "simulate", "polygenic_parts"))
  for (name in c("cpp_plan_solvers", queries)) {
    use <- function(arguments) {
      calls[[name]] <- c(calls[[name]][names(calls[[name]]) == "solver"], arguments)
      last <- if (name == "cpp_plan_solvers") "cpp_solver_iterate" else name
      with_engine_errors(with_replayed_solver(calls, method = "iterative", function(solver) {
        result <- do.call(last, replace(calls[[last]], "solver", list(solver)))
        if (is.list(result)) result[c("observations", "effects")] else result
      }))
    }
    given <- calls[[name]][names(calls[[name]]) != "solver"]
    expect_identical(unnoticed_damage(given, list(use = use), sound), character(), name)
  }
})
