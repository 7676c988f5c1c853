#' Estimate marker effects and breeding values with BayesC
#'
#' Fits a Bayesian regression of one trait on all markers, by Gibbs sampling on the GPU or the CPU.
#'
#' @section The model:
#' \deqn{y = W b + \sum_k Z_k u_k + X a + e}{y = W b + sum(Z_k u_k) + X a + e}
#'
#' The fixed effects \eqn{b} have a flat prior. Each random term's effects \eqn{u_k} are independent
#' and normal, and a record's residual has the variance `residual / weight`. \eqn{X} holds allele
#' counts, centred on their means among the individuals with records; a missing call takes that
#' mean. [bayes_c()] describes the prior of the marker effects \eqn{a} and of the variances. A
#' marker that does not vary among the individuals with records has no effect.
#'
#' The sampler is the ordinary single-site Gibbs chain, with no approximation. With the same `seed`,
#' a fit is the same to the last bit whatever `threads` is. Between devices or instruction sets it
#' agrees within Monte Carlo error.
#'
#' @section Formula:
#' Fixed effects are written as for [stats::lm()], with covariates, factors, interactions and
#' [stats::offset()]; text counts as a factor. Those that are aliased are reported as `NA`. One
#' factor (or interaction of factors) with more than 100 levels costs nothing for its size, if no
#' other term shares its variables; it then takes the place of the intercept. The other fixed
#' effects can have up to 5,000 columns and 2^28 cells.
#'
#' Random intercepts are written `(1 | cage)`, `(1 | herd:year)` or `(1 | herd/pen)`. With repeated
#' records, `(1 | id)` is the permanent environment.
#'
#' @section Records:
#' Records are joined to genotypes by ID, and an individual may have several or none. A record is
#' left out if it has no genotypes or lacks a variable of the formula; [dropped()] lists those.
#'
#' @section Convergence:
#' Chains count as converged when R-hat is at most 1.05 and the bulk effective sample size at least
#' 100, for each variance, for `h2`, and for the breeding values of 100 evenly spaced individuals.
#' If they are not, the fit warns. Unless `iterations` is given, the chains run for 4,000 iterations
#' after the burn-in, and that number doubles until they converge, up to 128,000.
#'
#' `prob_zero` and the marker variance mix much more slowly and matter less, so they raise no
#' warning: see [variance_components()] before quoting them.
#'
#' @param formula The trait and its fixed and random effects, such as `weight ~ sex + (1 | cage)`.
#' @param data A data frame with a row for each record.
#' @param genotypes [Packed genotypes][genotypes]. Every individual gets a breeding value.
#' @param id The name of the column of `data` that holds the IDs.
#' @param prior The prior of the marker effects, from [bayes_c()].
#' @param residual The prior of the residual variance, from [variance_prior()].
#' @param random A named list of [variance_prior()]s, for any of the random terms.
#' @param ... Must be empty: give the options by name.
#' @param weights Positive weights, as a column of `data` without quotes or a vector with an element
#'   for each row. A record's residual variance is divided by its weight, as in [stats::lm()].
#' @param iterations The length of each chain, including the burn-in. By default the chains run
#'   until they have converged: see below.
#' @param burn_in The number of iterations to discard at the start of each chain. By default a
#'   fifth of `iterations`, or 1,000 if that is not given.
#' @param thin Every `thin`-th iteration after the burn-in is used.
#' @param chains The number of chains, up to 4,096. They share each pass over the genotypes.
#' @param seed A whole number. `NULL` draws one from R's generator, so [set.seed()] works.
#' @param device `"auto"`, `"cpu"` or `"cuda"`: see [cubreed].
#' @param threads The number of CPU threads. By default, all the cores that R may use.
#' @param progress Whether a run of more than a few seconds shows a progress bar.
#' @returns A fit, which is plain R data. Read it with [breeding_values()], [marker_effects()],
#'   [variance_components()], [fixed_effects()], [random_effects()] and `summary()`, and apply it to
#'   other genotypes with [predict()][predict.cubreed_fit]. `fit$settings` records the chains, seed,
#'   device and package version; `fit$priors` the priors with their defaults filled in;
#'   `fit$traces` the draws of each variance, a column for each chain; `fit$diagnostics` the figures
#'   that convergence is judged by; and `fit$timing` the seconds spent on set-up, burn-in and
#'   sampling.
#' @inherit bayes_c references
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_bayes(y ~ sex, herd$phenotypes, herd$genotypes,
#'   prior = bayes_c(0.95), iterations = 1500, seed = 1, threads = 2
#' )
#' fit
#' cor(breeding_values(fit)$gebv, herd$phenotypes$true_value)
fit_bayes <- function(formula, data, genotypes, id = "id", prior = bayes_c(),
                      residual = variance_prior(), random = list(), ..., weights = NULL,
                      iterations = NULL, burn_in = NULL, thin = 1, chains = 4,
                      seed = NULL, device = "auto", threads = NULL, progress = TRUE) {
  check_no_dots(...)
  check_genotypes(genotypes)
  check_flag(progress)
  settings <- chain_settings(iterations, burn_in, thin, chains)
  settings$threads <- resolve_threads(threads)
  check_device(device)
  parsed <- parse_formula(formula)
  priors <- gather_priors(prior, residual, random, names(parsed$random))
  records <- match_records(parsed, data, id, rlang::enquo(weights), rownames(genotypes))
  model <- bayes_model(records, genotypes, priors, settings$threads)
  settings$backend <- choose_bayes_backend(device, model, genotypes, settings)
  settings$seed <- resolve_seed(seed)
  report_dropped_records(records)

  run <- run_chains(model, genotypes, settings, progress)
  fit <- new_bayes_fit(formula, records, genotypes, model, run)
  warn_unconverged(fit)
  fit
}
