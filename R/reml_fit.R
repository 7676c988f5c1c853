#' Fit a mixed model by REML and BLUP
#'
#' Fits a linear mixed model with a pedigree, genotypes, both or neither, to one trait or to several
#' that are correlated. It estimates the variances that are not given by restricted maximum
#' likelihood (REML), and predicts every effect with its error, on the GPU or the CPU.
#'
#' @section Formula:
#' Fixed effects are written as for [stats::lm()], and random terms with lme4's bars. The right of a
#' bar says how the levels are related, and a wrapper how the columns on its left covary. Terms can
#' be combined freely.
#'
#' * `(1 | herd)`, `(age | herd)`, `(age || herd)`: independent levels; with a correlated slope;
#'   with an independent one.
#' * `(1 | genetic(id))`: breeding values, related by the pedigree, the genotypes or both.
#' * `(1 | genetic(dam))`: maternal effects. `(1 | genetic(id, dam))`: direct and maternal effects
#'   that are correlated.
#' * `(0 + env | genetic(id))`: genotype by environment, with any covariances. In `diag()` it has
#'   none, in `cs()` one correlation, and in `fa(, rank = 2)` it is factor analytic. Each
#'   environment has its own variance.
#' * `(legendre(day, 2) | genetic(id))`: random regression, on [legendre()] polynomials.
#' * `(1 | genetic(dent):genetic(flint))`, `(1 | genetic(id):env)`: a product of relations.
#' * `(1 | dominance(id))`: dominance deviations, related as by `grm(method = "dominance")`.
#' * `(1 | related(line, K))`: your own matrix, dense or sparse, named by level. Add
#'   `inverse = TRUE` if it is an inverse that [relationship_matrix()] did not make.
#' * `(1 | trial:ar1(row):ar1(column))`: a field's spatial trend, beside the plots' own residuals.
#' * `marker("Rht1")`: a known gene, whose fixed effect counts in breeding values and predictions.
#'   In single-step, those without genotypes have the count that their relatives imply.
#'
#' With genotypes or a pedigree, `(1 | genetic(id))` is implied unless the formula has `genetic()`
#' or `related()`. With repeated records, add `(1 | id)` for the permanent environment.
#'
#' A number on the left of a bar is a slope, so make numbered environments a factor. Their
#' components are named as by [stats::model.matrix()]: `envE1` for the level `E1` of `env`. A random
#' regression needs its mean curve among the fixed effects.
#'
#' @section Several traits:
#' `cbind(t1, t2) ~ sex`, or a list of formulas, fits several traits. With `correlated = TRUE` they
#' share a covariance matrix in the residual and in each term that they have in common. Any trait
#' may be missing in any record. Two traits that no record has both of, such as purebred and
#' crossbred performance, have a genetic covariance and no residual one. So stack the tables of
#' traits that are recorded apart, as growth and litters are, with
#' `data.table::rbindlist(list(tests, litters), fill = TRUE)`. A `merge()` would repeat an animal's
#' one test for each of its litters.
#'
#' @section Records:
#' A record is left out of a trait if it lacks one of that trait's variables, or names an individual
#' that is in neither the pedigree nor the genotypes; [dropped()] lists those. That includes an
#' unknown dam in a maternal term, so give such a dam an ID and a row in the pedigree. A genotyped
#' individual that the pedigree lacks becomes a founder, and is listed too.
#'
#' Some faults leave a model possible to fit and its answers false, and the fit points those out:
#' parents that contradict the pedigree, an unknown dam coded 0, individuals that mostly have no
#' relatives, two plots in one place, an inverse given as relationships, a group or a gene that the
#' records cannot estimate, and given variances that are far from the records' own.
#'
#' @section Relationships:
#' A pedigree's relationships allow for inbreeding. Its groups of unknown parents are fixed effects
#' that count in the breeding values. Genomic relationships are VanRaden's, at the allele
#' frequencies of the individuals with records. With both, they are those of single-step, as from
#' [relationship_matrix()]. A matrix may be singular: clones need no special care.
#'
#' For several breeds and their crosses, give each breed's unknown parents a group and set
#' `metafounders = TRUE`. The groups are then related, and the markers are centred on frequencies of
#' 0.5, so a missing call counts as a heterozygote. Variances keep their meaning, and
#' [metafounders()] says how. Use them in one breed too, with or without groups, to estimate
#' variances by single-step under selection: otherwise the genetic variance can be far too low.
#'
#' @section Results:
#' * [breeding_values()] has everyone in the pedigree or the genotypes. Where a trait has several
#'   genetic columns, `component` names each. [random_effects()] has the other terms.
#' * `pev`, and the `sd` of any effect, take the estimated variances as true, and allow for the
#'   fixed effects being estimated. They are exact unless the model is large: see Size.
#'   Reliabilities leave out the variance between groups of unknown parents, so they understate the
#'   accuracy of comparisons across groups.
#' * [covariances()] has the estimates as matrices, with their correlations and heritabilities, and
#'   [variance_components()] what each term adds to a record's variance. Standard errors are from
#'   the average information.
#' * A variance whose best estimate is zero is exactly 0, and a covariance matrix may be singular.
#'   Variances that the data cannot tell apart give a warning, and have no standard error.
#' * A fit that has not converged warns, and [extend_fit()] goes on from it.
#'
#' The likelihood can have more than one peak, with a few dozen individuals or with `fa()`, `cs()`
#' or `ar1()`. Small models with those terms are climbed from two starts. To look for a higher peak,
#' give another `start`.
#'
#' @section Size:
#' Small and middling models take the fastest of three exact solvers. With genotypes their time
#' grows with the cube of the individuals, of whom 46,000 can have records, or be in a single-step
#' pedigree.
#'
#' Any model that would take them over two minutes goes to the iterative solver, whose time and
#' memory grow in proportion to the pedigree, the records and the genotypes. Its effects are those
#' of the same equations, to the `tolerance`. Its reliabilities are approximate unless the model is
#' small, its REML is by Monte Carlo, and it has no likelihood. The fit says which it gave. A model
#' with given variances and `reliability = FALSE` loses nothing else, and goes to it much sooner.
#'
#' A model that does not fit in memory is refused before the work begins. `dominance()`, a dense
#' matrix or a product of relations can have 46,000 levels with records. A model can have 1,000
#' variance parameters, and a term 200 columns for each trait.
#'
#' Where the standard errors of the marker effects would take more than a few seconds,
#' [marker_effects()] works them out when it is called.
#'
#' @section Monte Carlo REML:
#' The iterative solver estimates variances from simulated records, usually 70 to 200 sets of them.
#' It takes enough to leave the estimates within about a tenth of a standard error of those of exact
#' REML, and the same call always gives the same answer. The fit prints that error, and
#' `covariances(fit, "mcse")` has it for each estimate. It is the work of 60 solves or more, where
#' known variances take one, so estimate them once and then give that fit as `variances`. No fit by
#' this solver has a likelihood.
#'
#' @section After an iterative fit:
#' The iterative solver takes a solve for each standard error of [predict()][predict.cubreed_fit]
#' for a data frame, and at least one for each fixed effect in [vcov()][vcov.cubreed_fit],
#' [anova()][anova.cubreed_fit] and [emmeans][emmeans_support]. Each of those, or each term of
#' `anova()`, may take 100 solves, or if it is more, 100 million over the number of observations and
#' breeding values. `options(cubreed.most_solves =)` sets another limit.
#'
#' @section Checkpoints:
#' With `checkpoint`, each trait's results are saved in that folder when they are finished. The
#' iterative solver also saves its solution so far every `checkpoint_seconds` and when it ends, and
#' Monte Carlo REML does the same between its rounds. After an interrupt or a crash, the same call
#' goes on from there, on any device, and its answer is the same to within `tolerance`. Work on
#' reliabilities, or by an exact solver, starts again. A checkpoint that is damaged, or was made for
#' other data or another model, is refused and left as it is.
#'
#' @inheritParams fit_bayes
#' @param formula The trait and its effects, or a list of such formulas.
#' @param genotypes [Packed genotypes][genotypes].
#' @param pedigree A pedigree, from [read_pedigree()] or [as_pedigree()].
#' @param id The name of the column of `data` that holds the IDs. It need not exist if the formula
#'   names its own, or the model has no genetic term.
#' @param variances Known variances, in a list that is named as [covariances()] is. REML estimates
#'   the rest. An element is a number, a matrix with `NA` for any cell to estimate, or a vector of
#'   the variances alone. An autocorrelation is named as in `"ar1(row)"`, or as
#'   `"ar1(row) correlation"` if that is its whole term. A fit stands for all its own.
#' @param correlated Whether the traits are fitted together.
#' @param residual_by The name of a column whose levels each have their own residual variance.
#' @param polygenic In single-step, the share of the genetic variance that markers do not explain.
#' @param align In single-step, whether to fit the covariate `(J)`, which takes up the gap between
#'   the pedigree's base and the genotyped, and counts in the breeding values. Their `pev`
#'   leaves out the error of the shift that it gives to all alike.
#' @param metafounders Whether the groups of unknown parents are metafounders, in place of fixed
#'   effects and `(J)`. `TRUE` estimates their relationships from the genotypes. Or give that
#'   matrix, named by group as from [estimate_gamma()], or an earlier fit, whose matrix is kept.
#' @param marker_weights The markers' relative variances, as `weights` in [grm()]; or a fit from
#'   [fit_bayes()], which stands for its [marker_variances()].
#' @param reliability Whether to work out the errors of the effects.
#' @param start Where REML starts, in the same form as `variances`. An earlier fit, such as last
#'   month's, also starts the iterative solver from its effects. It may have been stripped, and may
#'   have other individuals, markers, terms and traits: what the two fits share is matched by name.
#' @param iterations The most rounds of REML.
#' @param solver `"exact"`, `"iterative"`, or `"auto"` to choose by the size of the model.
#' @param tolerance The relative residual at which the iterative solver stops.
#' @returns A fit, which is plain R data. For each of `fit$traits`, `reml` has the number of
#'   `iterations` and whether they `converged`. After Monte Carlo REML its `monte_carlo` has the
#'   number of `samples`, and the largest `error` of an estimate over its standard error.
#' @references Gilmour, Thompson and Cullis (1995). Average information REML: an efficient algorithm
#'   for variance parameter estimation in linear mixed models. *Biometrics* 51, 1440-1450.
#'
#'   Matilainen, Mantysaari, Lidauer, Stranden and Thompson (2013). Employing a Monte Carlo
#'   algorithm in Newton-type methods for restricted maximum likelihood estimation of genetic
#'   parameters. *PLoS ONE* 8, e80821.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, seed = 1)
#' records <- transform(herd$phenotypes, fat = true_value / 2 + sin(1:300))
#' records$fat[1:100] <- NA
#' fit <- fit_blup(cbind(y, fat) ~ sex, records, herd$genotypes, correlated = TRUE, threads = 2)
#' fit
#' covariances(fit)
#'
#' known <- list("genetic(id)" = 0.4, residual = 0.6)
#' head(breeding_values(fit_blup(y ~ sex, records, herd$genotypes, variances = known, threads = 2)))
fit_blup <- function(formula, data, genotypes = NULL, pedigree = NULL, id = "id", ...,
                     variances = NULL, correlated = FALSE, residual_by = NULL, weights = NULL,
                     polygenic = 0.05, align = TRUE, metafounders = FALSE, marker_weights = NULL,
                     reliability = TRUE, start = NULL, iterations = 200, solver = "auto",
                     tolerance = 1e-7, checkpoint = NULL, checkpoint_seconds = 600, device = "auto",
                     threads = NULL, progress = TRUE) {
  check_no_dots(...)
  check_flag(correlated)
  check_flag(align)
  check_flag(reliability)
  check_count(iterations)
  check_choice(solver, c("auto", "exact", "iterative"))
  check_number(tolerance, "from 1e-14 to 0.01", function(x) x >= 1e-14 && x <= 0.01)
  check_number(polygenic, "from 0 to 1", function(x) x >= 0 && x <= 1)
  context <- new_context(device, threads, progress, checkpoint, checkpoint_seconds,
    distributes = TRUE
  )
  training <- c(blup_population(genotypes, pedigree, marker_weights, context$call), list(
    call = match.call(), correlated = correlated, polygenic = polygenic, align = align,
    reliability = reliability, iterations = iterations, solver = solver, tolerance = tolerance
  ))
  metafounders <- metafounders_argument(metafounders, pedigree, genotypes, context$call)
  if (missing(id)) id <- NULL
  training <- with_blup_records(
    training, formula, data, id, rlang::enquo(weights), residual_by, context
  )
  training <- with_variances(training, variances, start, metafounders, context$call)
  traced <- fit_ancestry(training, metafounders, context)
  training$ancestry <- traced$ancestry
  previous <- if (inherits(start, "cubreed_fit")) previous_effects(current_fit(start))
  fit_training(formula, training, context, previous, traced$root)
}

# Adds the `variances` and the `start` to a fit's `training` data. do.call() puts any earlier fit
# itself in the call, where each month's would hold all those before it. So the call gets only what
# was taken from that fit.
with_variances <- function(training, variances, start, metafounders, call) {
  if (inherits(start, "cubreed_fit")) {
    start <- previous_variances(start, training$records, training$correlated, call)
  }
  for (arg in c("variances", "start")) {
    training[[arg]] <- given_variances(get(arg), training$records, training$correlated, arg, call)
  }
  taken <- c(training[c("variances", "start")], list(metafounders = metafounders))
  for (arg in names(taken)) {
    if (inherits(training$call[[arg]], "cubreed_fit")) training$call[[arg]] <- taken[[arg]]
  }
  training
}

blup_defaults <- list(correlated = FALSE, align = FALSE, reliability = TRUE, iterations = 200)

blup_population <- function(genotypes, pedigree, marker_weights, call) {
  if (is.data.frame(genotypes)) {
    abort_cubreed("argument", c(
      "{.arg genotypes} must be from {.fn read_genotypes} or {.fn as_genotypes}, not a data frame.",
      i = "Give a pedigree by name, as {.code pedigree = }."
    ), call = call)
  }
  remedy <- "Name a relationship matrix in the formula, as in {.code (1 | related(id, K))}."
  if (is.matrix(genotypes) && identical(rownames(genotypes), colnames(genotypes) %||% NA)) {
    abort_cubreed("argument", c(
      "{.arg genotypes} must be genotypes, not a matrix of relationships.",
      i = remedy
    ), call = call)
  }
  if (NCOL(pedigree) > 3 && is.numeric(pedigree) && nrow(pedigree) == ncol(pedigree)) {
    abort_cubreed("argument", c(
      "{.arg pedigree} must be a table of individuals and their parents, not a square matrix.",
      i = remedy
    ), call = call)
  }
  if (!is.null(genotypes)) check_genotypes(genotypes, call = call)
  if (!is.null(marker_weights)) {
    check_class(genotypes, "cubreed_genotypes", "given with {.arg marker_weights}", call = call)
    if (inherits(marker_weights, "cubreed_fit")) {
      marker_weights <- posterior_marker_variances(marker_weights, NULL, "marker_weights", call)
    }
    marker_weights <- by_marker(
      marker_weights, genotypes$map, "finite, and zero or more", Inf, "marker_weights", call
    )
  }
  given <- list(genotypes = genotypes, marker_weights = marker_weights)
  if (!is.null(pedigree)) {
    pedigree <- checked_pedigree(pedigree, "pedigree", call)
    given$unlisted <- unlisted_genotyped(pedigree, genotypes, "{.code dropped(fit)} lists them.")
    given$pedigree <- with_founders(pedigree, given$unlisted)
  }
  Filter(Negate(is.null), given)
}

# Adds to a fit's `training` data its `records` by trait, the `ids` that their individuals are
# numbered in, and the formula's `matrices`. `id` is NULL for the column "id", if there is one.
with_blup_records <- function(training, formula, data, id, weights, residual_by, context,
                              threshold = FALSE) {
  call <- context$call
  parsed <- parse_formulas(formula, call)
  check_class(data, "data.frame", "a data frame", call = call)
  is_related <- any(c("pedigree", "genotypes", "relationship") %in% names(training))
  lacks_term <- !vapply(parsed, function(own) has_kind(own$random, c("genetic", "related")), TRUE)
  is_implied <- is_related && any(lacks_term)
  if (is_implied || !is.null(id) || "id" %in% tolower(names(data))) {
    id <- find_column(id %||% "id", data, "data", "id", call)
  }
  if (is_implied) parsed <- with_implied_term(parsed, id, call)
  if (training$correlated) parsed <- with_shared_labels(parsed)
  if (!is.null(residual_by)) residual_by <- find_column(residual_by, data, "data", call = call)
  training$matrices <- formula_matrices(parsed, context)
  relations <- known_relations(training)
  c(training, blup_records(parsed, data, id, weights, residual_by, relations, call, threshold))
}

# Each model is a task (R/run_tasks.R): one for each trait, or one for all if they are correlated.
# `previous` is from previous_effects(), and any `root` from pedigree_root().
fit_training <- function(formula, training, context, previous = NULL, root = NULL) {
  started <- proc.time()[["elapsed"]]
  traits <- names(training$records)
  sets <- if (training$correlated) list(traits) else as.list(traits)
  relations <- rooted_relations(training, context$threads, root)
  models <- lapply(sets, function(set) {
    mixed_model(training$records[set], training, relations, context$threads, context$call)
  })
  # A lone model settles the device as it chooses its solver.
  if (length(sets) > 1) context <- settle_for_models(context, models[[1]], relations, length(sets))
  context <- claim_checkpoint(context, blup_subject(training))
  tasks <- new_tasks(vapply(sets, toString, ""), model = models)
  tasks <- resume_tasks(tasks, resume_model, context)
  report_records(training$records, relations = Filter(Negate(is.null), relations))
  report_model_faults(training, models)
  report_fitted_sex_markers(training[["genotypes"]])
  inputs <- list(
    training = training[names(training) != "call"], root = pedigree_parts(relations),
    previous = previous
  )
  label <- if (context$has_workers) "Traits"
  done <- run_tasks(tasks, fit_model_assignment, inputs, context, label)
  by_trait <- function(name) unlist(lapply(done, `[[`, name), recursive = FALSE)
  training$fitted <- by_trait("fitted")
  backend <- common_backend(vapply(done, `[[`, "", "backend"))
  settings <- list(threads = context$threads, backend = backend, method = method_name(training))
  timing <- proc.time()[["elapsed"]] - started
  fit <- new_fit("cubreed_gblup", formula, by_trait("traits"), settings, training, timing)
  fit$models <- lapply(done, `[[`, "model")
  fit$metafounders <- training$ancestry$metafounders
  report_fit_reml(fit)
  warn_fit_call_rates(fit)
  fit
}

method_name <- function(training) {
  has <- function(name) !is.null(training[[name]])
  if (has("pedigree")) {
    if (has("genotypes")) "Single-step GBLUP" else "Pedigree BLUP"
  } else {
    if (has("genotypes") || has("relationship")) "GBLUP" else "Mixed model"
  }
}

fit_model_assignment <- function(tasks, inputs, context) {
  training <- inputs$training
  relations <- rooted_relations(training, context$threads, inputs$root)
  lapply(tasks, function(task) {
    result <- fit_model(task, training, relations, context, inputs$previous)
    save_model(task, result, context)
    result
  })
}
