#' Estimate marker effects and breeding values with a Bayesian model
#'
#' Fits a Bayesian regression on all markers, by Markov chains on the GPU or the CPU. The traits may
#' be correlated, and a pedigree lets the records of individuals without genotypes count.
#'
#' @section The model:
#' \deqn{y = W b + \sum_k Z_k u_k + X a + e}{y = W b + sum(Z_k u_k) + X a + e}
#'
#' The fixed effects \eqn{b} have a flat prior. Each random term's effects \eqn{u_k} are independent
#' and normal, and a record's residual has the variance `residual / weight`. \eqn{X} holds allele
#' counts, centred on their means among the individuals with records; a missing call takes that
#' mean. [bayes_c()] describes the priors of the marker effects \eqn{a} and of the variances. A
#' marker that does not vary among the individuals with records has no effect.
#'
#' @section The sampler:
#' Its draws are from this model's posterior, with no approximation. With the same `seed`, a fit is
#' the same to the last bit whatever `threads` is. Between devices or instruction sets it agrees
#' within Monte Carlo error.
#'
#' With `sweep = "full"`, every iteration draws every marker's effect, as in the ordinary
#' single-site Gibbs chain. With `"sparse"`, most iterations visit only the markers that are in the
#' model and a random few of the others, and linked markers sometimes swap their effects. The
#' burn-in learns which markers are worth visiting often, so give it some hundreds of iterations;
#' every marker is still visited now and then. A prior that fixes `prob_zero` below 0.75, such as
#' ridge or BayesA, always has full sweeps.
#'
#' @section Formula:
#' Fixed effects are written as for [stats::lm()], with covariates, factors, interactions and
#' [stats::offset()]; text counts as a factor. Those that are aliased are reported as `NA`, just
#' where `lm()` has them, but for one rule. The largest factor (or interaction of factors) that has
#' more than 100 levels, and shares no variable with another term, comes first and takes the place
#' of the intercept.
#'
#' Any number of factors may be large, whether they are crossed, nested as in `env/rep/block`, or
#' have slopes as in `herd/age`. A term of over 5,000 columns lists only those that have records.
#' Nested factors cost little, whatever their size. Crossed ones cost up to the square of the levels
#' outside the largest, which may be about 16,000. Covariates, and large factors with contrasts
#' other than treatment, SAS or sum, can have up to 5,000 columns and 2^28 cells.
#' Setting those up takes minutes for thousands of columns.
#'
#' Random intercepts are written `(1 | cage)`, `(1 | herd:year)` or `(1 | herd/pen)`. With repeated
#' records, `(1 | id)` is the permanent environment.
#'
#' `cbind(t1, t2) ~ sex`, or a list of formulas, fits several traits. By default each has its own
#' model, and nothing is borrowed between them. `cbind(gain = end - start, fat)` names them.
#' [selection_index()] combines the results.
#'
#' @section Other random terms:
#' The other terms of [fit_blup()] are written as they are there: `genetic()` with maternal effects,
#' slopes or environments, `diag()`, `related()`, `dominance()`, products of relations, and
#' `marker()`. With genotypes, each column of a `genetic()` term has marker effects under `prior`.
#' Every other term is normal. `cs()`, `fa()` and `ar1()` are refused, and there are no
#' metafounders. Up to 16 columns of a term can covary. A user's matrix, `dominance()` or a product
#' can have 10,000 levels with records, and an iteration costs the square of their number.
#'
#' @section Correlated traits:
#' With `correlated = TRUE`, the traits share a covariance matrix in the residual and in each term
#' that they have in common. Any trait may be missing in any record, two traits need never meet, and
#' threshold traits can be among them. A marker that is in the model has an effect on some of the
#' traits, and those effects covary: see [bayes_c()]. BayesC, BayesR and ridge can be the prior.
#'
#' [correlations()] has the posterior means and intervals. With genotypes alone, a genetic
#' correlation is that of the breeding values among the individuals with records.
#' [marker_effects()] and [window_variances()] say which parts of the genome affect which traits.
#'
#' @section Pedigrees and single-step:
#' With a `pedigree` alone this is the Bayesian animal model, and `prior` is only that of the
#' genetic variance. With `genotypes` too, a breeding value is the sum of the markers' part, a
#' `polygenic` part, and for an individual without genotypes, the error of regressing its counts on
#' its relatives' (Fernando, Dekkers and Garrick 2014). The three have shares of one genetic
#' variance. With [bayes_ridge()] that is the model of [fit_blup()], which also describes `align`
#' and groups of unknown parents. Everyone in the pedigree gets a breeding value and its `pev`, and
#' their records are used whether or not they have genotypes.
#'
#' Single-step takes 4 bytes of memory for each call, which is 2 GB for 10,000 individuals at 50,000
#' markers. It takes as many again for each trait or maternal effect whose records have other
#' weights than the rest. [fit_blup()] needs no such copy.
#'
#' In a large pedigree, the `reliability` of those without genotypes rests on an approximation of
#' their own variance, which is rougher where the genotyped are few and closely related.
#'
#' @section Sets of markers:
#' Each of the `marker_sets` has its own prior and its own variance, which is listed as in
#' `markers[coding]`. `prior` may be a list that is named by set. One prior for them all has its
#' `genetic_variance` divided among them. Each set takes a sweep of its own. In single-step, the
#' parts that come from the pedigree then have a variance of their own too.
#'
#' For two parent pools, write `(1 | genetic(dent)) + (1 | genetic(flint))`. Each has its own marker
#' effects, and `random` can give either its own prior.
#'
#' @section Records:
#' Records are joined to genotypes by ID, and an individual may have several or none. A record is
#' left out if it has no genotypes or lacks a variable of the formula; [dropped()] lists those.
#' A warning names unmatched IDs that differ from a genotyped one only in letter case, spaces,
#' punctuation or leading zeros, and any record that is over 10 standard deviations from what the
#' fixed effects predict. A message says when numbers that look like codes are fitted as a
#' covariate, and when repeated records have no `(1 | id)`.
#'
#' @section Binary and ordered traits:
#' A threshold model applies the model above to a liability, with a residual variance of 1. A
#' record's class is the interval between thresholds that its liability falls in. The first
#' threshold is 0, and the others have a flat prior; [fixed_effects()] lists them. All effects and
#' variances are on the liability's scale, which rises towards the last class (or `TRUE`).
#'
#' @section Dominance:
#' With `dominance`, each marker also has an effect \eqn{d} of being heterozygous. With
#' `directional`, the share of an individual's \eqn{m} markers that are homozygous is a covariate,
#' `(Inbreeding)`, with slope \eqn{b}. That is the same as adding \eqn{-b/m} to every \eqn{d}, and
#' every result has it added, draw by draw.
#'
#' Breeding values come from the substitution effects \eqn{a + (1 - 2p) d}, where \eqn{p} is the
#' allele's frequency among the individuals with records, or for [predict()][predict.cubreed_fit]
#' among any other mates. Dominance needs hard calls of diploids that are not wholly inbred.
#'
#' @section Checkpoints:
#' With `checkpoint`, each trait's chains are saved in that folder every `checkpoint_seconds` and
#' when they end. Running the same call again, on any number of workers, goes on from there to the
#' very fit that an unbroken run gives. `seed = NULL` then takes the saved seed, `device = "auto"`
#' keeps its first choice, and `iterations` may be raised if `burn_in` stays the same. A checkpoint
#' that is damaged, or was made for other data or another model, is refused and left as it is.
#'
#' @section Several machines:
#' Traits and chains go to the workers of a [future::plan()], if one is set: see [cubreed].
#'
#' @section Convergence:
#' Chains count as converged when R-hat is at most 1.05 and the bulk effective sample size at least
#' 100, for each variance and correlation, `h2`, any thresholds and mean dominance effect, and the
#' breeding values of 100 evenly spaced individuals. If they are not, the fit warns, and
#' [extend_fit()] can go on. Unless `iterations` is given, each model's chains run for 4,000
#' iterations after the burn-in, and that number doubles until they converge, up to 128,000.
#'
#' Chains that have converged can still be following the prior. A message, and the printed fit, say
#' when the genetic variance owes more to its prior than to the data.
#'
#' `prob_zero`, `pleiotropy`, the classes' shares and the marker variance mix more slowly and matter
#' less, so they raise no warning: see [variance_components()] before quoting them.
#'
#' @param formula The trait and its fixed and random effects, such as `weight ~ sex + (1 | cage)`,
#'   or a list of such formulas.
#' @param data A data frame with a row for each record.
#' @param genotypes [Packed genotypes][genotypes]. Every individual gets a breeding value.
#' @param id The name of the column of `data` that holds the IDs.
#' @param prior The prior of the marker effects, such as [bayes_c()]. This and every other prior
#'   may be a list that is named by trait; a trait that it omits gets the default.
#' @param residual The prior of the residual variance, from [variance_prior()].
#' @param random A list of [variance_prior()]s for any of the random terms, named by their grouping
#'   as in [covariances()]. A term with marker effects may be given a prior such as [bayes_c()].
#' @param pedigree A pedigree, from [read_pedigree()] or [as_pedigree()].
#' @param correlated Whether the traits are fitted together.
#' @param residual_by The name of a column whose levels each have their own residual variance.
#' @param variances Covariance matrices that are known, in a list that is named as [covariances()]
#'   is, or a fit that stands for all its own. Each must be whole, and have an inverse.
#' @param marker_sets A list of markers' names for each set, or a vector with the set of each
#'   marker. Any that are left over are the set `"other"`.
#' @param polygenic In single-step, the share of the genetic variance that markers do not explain.
#' @param align In single-step, whether to fit the covariate `(J)`, as in [fit_blup()].
#' @param ... Must be empty: give the options by name.
#' @param weights Positive weights, as a column of `data` without quotes or a vector with an element
#'   for each row. A record's residual variance is divided by its weight, as in [stats::lm()].
#'   For several traits, it may be a matrix with a column for each, such as `cbind(w1, w2)`.
#' @param family `"gaussian"` or `"threshold"`, or a vector of those that is named by trait. By
#'   default logical traits, ordered factors and factors of two levels get a threshold model. Up to
#'   20 whole numbers, or two words (in alphabetical order), can be classes too.
#' @param dominance A prior for dominance effects, `TRUE` for [bayes_c()], or `NULL` for none. All
#'   the traits of a fit have dominance, or none has. It needs genotypes alone, traits that are not
#'   correlated, and no term but random intercepts. Otherwise use `(1 | dominance(id))`.
#' @param directional Whether dominance effects have a common mean, which gives heterosis.
#' @param checkpoint A folder to save the work in, and to resume it from. It is made if need be.
#' @param checkpoint_seconds The time between saves.
#' @param iterations The length of each chain, including the burn-in. By default the chains run
#'   until they have converged: see below.
#' @param burn_in The number of iterations to discard at the start of each chain. By default a
#'   fifth of `iterations`, or 1,000 if that is not given.
#' @param thin Every `thin`-th iteration after the burn-in is used.
#' @param chains The number of chains, up to 4,096. They run side by side, on one copy of the
#'   genotypes.
#' @param sweep `"sparse"`, or `"full"` for the ordinary Gibbs sweep: see below.
#' @param seed A whole number. `NULL` draws one from R's generator, so [set.seed()] works.
#' @param device `"auto"`, `"cpu"`, `"cuda"`, or a GPU by number as in `"cuda:2"`: see [cubreed].
#' @param threads The number of CPU threads. By default, all the cores that R may use.
#' @param progress Whether a run of more than a few seconds shows a progress bar.
#' @returns A fit, which is plain R data. Read it with [breeding_values()], [marker_effects()],
#'   [variance_components()], [fixed_effects()], [random_effects()] and `summary()`, and apply it to
#'   other genotypes with [predict()][predict.cubreed_fit]. See also [plot.cubreed_fit()],
#'   [window_variances()], [cross_validate()] and [R's usual methods][fit_methods].
#'
#'   `fit$settings` records the chains, sweep, seed, device and package version, and `fit$timing`
#'   the seconds spent on set-up, burn-in and sampling, summed over any workers. `fit$traits` has,
#'   for each trait, the `priors` with their defaults filled in, the `traces` with a column for each
#'   chain, and the `diagnostics` that convergence is judged by.
#' @inherit bayes_c references
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_bayes(y ~ sex, herd$phenotypes, herd$genotypes,
#'   prior = bayes_c(0.95), iterations = 1500, seed = 1, threads = 2
#' )
#' fit
#' cor(breeding_values(fit)$gebv, herd$phenotypes$true_value)
#'
#' # Two correlated traits, in a pedigree of which half is genotyped.
#' herd <- simulate_population(n = 300, markers = 200, qtl = 10, generations = 3, genotyped = 0.5,
#'   traits = 2, seed = 1
#' )
#' both <- suppressWarnings(fit_bayes(cbind(y1, y2) ~ sex, herd$phenotypes, herd$genotypes,
#'   pedigree = herd$pedigree, correlated = TRUE, iterations = 1000, chains = 2, seed = 1,
#'   threads = 2
#' ))
#' correlations(both)
fit_bayes <- function(formula, data, genotypes = NULL, id = "id", prior = bayes_c(),
                      residual = variance_prior(), random = list(), ..., pedigree = NULL,
                      correlated = FALSE, residual_by = NULL, variances = NULL, marker_sets = NULL,
                      polygenic = 0.05, align = TRUE, weights = NULL, family = NULL,
                      dominance = NULL, directional = TRUE, iterations = NULL, burn_in = NULL,
                      thin = 1, chains = 4, sweep = "sparse", checkpoint = NULL,
                      checkpoint_seconds = 600, seed = NULL, device = "auto", threads = NULL,
                      progress = TRUE) {
  check_no_dots(...)
  if (!is.null(genotypes) && is.null(pedigree)) check_genotypes(genotypes)
  check_flag(directional)
  check_flag(correlated)
  check_flag(align)
  check_number(polygenic, "from 0 to 1", function(x) x >= 0 && x <= 1)
  check_choice(sweep, c("sparse", "full"))
  settings <- chain_settings(iterations, burn_in, thin, chains)
  context <- new_context(device, threads, progress, checkpoint, checkpoint_seconds,
    distributes = TRUE
  )
  given <- list(markers = prior, dominance = dominance, residual = residual, random = random)
  options <- mget(c(
    "pedigree", "correlated", "residual_by", "variances", "marker_sets", "polygenic", "align",
    "family", "directional", "sweep"
  ))
  weights <- rlang::enquo(weights)
  training <- if (needs_mixed_model(formula, parse_formulas(formula), genotypes, options)) {
    mixed_training(formula, data, genotypes, if (!missing(id)) id, weights, given, options, context)
  } else {
    trait_training(formula, data, genotypes, id, weights, given, options, context$call)
  }
  training <- c(list(call = match.call()), training)
  if (inherits(training$call[["variances"]], "cubreed_fit")) {
    training$call$variances <- training$variances
  }
  settings$seed <- resolve_seed(seed %||% context$checkpoint$subject$settings$seed)
  runs <- lapply(model_traits(training), function(traits) new_run(settings$chains))
  fit <- sample_traits(formula, training, runs, settings, context, is_new = TRUE)
  warn_fit_call_rates(fit)
  fit
}

# As mixed_training(), for traits that each have a model of their own, with genotypes alone.
trait_training <- function(formula, data, genotypes, id, weights, given, options, call) {
  parsed <- parse_formula(formula, call)
  traits <- names(parsed)
  priors <- gather_priors(given, traits, names(parsed[[1]]$random), call)
  threshold <- resolve_family(options$family, traits, call)
  records <- match_records(parsed, data, id, weights, genotypes$ids, threshold, call)
  check_residual_priors(priors, records, call)
  c(mget(c("genotypes", "records", "priors")), options[c("directional", "sweep")])
}

check_residual_priors <- function(priors, records, call = caller_env()) {
  allowed <- list(variance_prior(), variance_prior(1, df = Inf))
  for (one in Filter(function(x) !is.null(x$class), records)) {
    if (!any(vapply(allowed, identical, TRUE, priors[[one$trait]]$residual))) {
      abort_cubreed("argument", c(
        "{.field {one$trait}} has a threshold model, whose residual variance is fixed at 1.",
        i = "Leave out {.arg residual}, or make it a list that names the other traits alone."
      ), call = call)
    }
  }
}

training_panel <- function(training, threads, call) {
  dominance <- !is.null(training$priors[[1]]$dominance)
  population <- training_population(training)
  panel <- sampler_panel(
    population, training$records, dominance, training$directional, threads, call
  )
  c(panel, list(sweep = training[["sweep"]]))
}

# As mixed_sampler().
trait_sampler <- function(training, context) {
  panel <- training_panel(training, context$threads, context$call)
  models <- Map(bayes_model, training$records, training$priors,
    MoreArgs = list(panel = panel, threads = context$threads, call = context$call)
  )
  list(
    class = "cubreed_bayes", panel = panel, models = models,
    announce = function() {
      report_records(training$records, training$genotypes$ids)
      Map(warn_outlying_records, training$records, lapply(models, `[[`, "response"))
    },
    finish = function(sampled, settings) {
      list(traits = Map(bayes_result, training$records, models, sampled$runs, sampled$diagnostics,
        MoreArgs = list(panel = panel, settings = settings)
      ))
    }
  )
}

# Runs each model's chains on from its run among `runs`, or from the checkpoint if that has gone
# further. A fit that `is_new` speaks of its records, once nothing can be refused.
sample_traits <- function(formula, training, runs, settings, context, is_new = FALSE) {
  training <- training_to_resume(training, context$checkpoint)
  sampler <- (if (is_mixed_training(training)) mixed_sampler else trait_sampler)(training, context)
  models <- sampler$models
  settings$columns <- max(vapply(models, stored_column_count, 0))
  left <- mean(settings$iterations - vapply(runs, `[[`, 0, "done"))
  context <- settle_device(context, sampler_work(models, sampler$panel, settings$chains, left))
  context <- claim_checkpoint(context, fit_subject(training, settings))
  traits <- new_tasks(names(models), model = models, run = runs, iterations = settings$iterations)
  traits <- resume_tasks(traits, resume_chains, context, settings)
  if (is_new) {
    sampler$announce()
    report_fitted_sex_markers(training[["genotypes"]])
    for (one in training$records) if (!is.null(one$class)) warn_extreme_levels(one)
  }

  sampled <- sample_tasks(traits, sampler$panel, settings, context)
  settings$threads <- context$threads
  settings$backend <- common_backend(vapply(sampled$runs, `[[`, "", "backend"))
  parts <- sampler$finish(sampled, settings)
  training[names(parts$training)] <- parts$training
  # The predictors hold the draws.
  training$runs <- lapply(sampled$runs, function(run) run[names(run) != "draws"])
  names(training$runs) <- names(models)
  settings$iterations <- max(vapply(parts$traits, `[[`, 0, "iterations"))
  settings$sweep <- training[["sweep"]] %||% "full"
  kept <- c("iterations", "burn_in", "thin", "chains", "sweep", "threads", "backend", "seed")
  settings <- c(settings[kept], parts$settings)
  fit <- new_fit(sampler$class, formula, parts$traits, settings, training, sampled$timing)
  fit$models <- parts$models
  warn_unconverged(fit)
  report_prior_shares(fit)
  fit
}

fit_subject <- function(training, settings) {
  c(training_subject(training), list(
    kind = "a fit", settings = settings[c("burn_in", "thin", "chains", "seed")]
  ))
}
