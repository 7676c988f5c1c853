#' The results of a fit
#'
#' Each function returns a data frame whose first column is the `trait`; several traits are stacked.
#' For [fit_bayes()] they hold posterior summaries, over every kept iteration of every chain.
#' For [fit_blup()] and [fit_gblup()] they hold estimates and predictions with their standard
#' errors, at the estimated variances.
#'
#' @section Fits by REML:
#' A trait has several breeding values if its genetic terms have several columns: direct and
#' maternal effects, environments, the coefficients of a regression, or two pools of parents. The
#' column `component` then names each, in `breeding_values()` and `marker_effects()`.
#' `random_effects()` has it for any other term with several columns.
#'
#' A plain mixed model has no breeding values. Only a fit with genotypes has marker effects. In
#' single-step they come from all the records, and a genotyped individual's `gebv` has a polygenic
#' part beside them.
#'
#' `variance_components()` has these rows, with no `rhat` or `ess`. After Monte Carlo REML, the
#' column `mcse` is how far each estimate is likely to be from that of exact REML.
#' * `genetic`: what the individual's own breeding values add to the variance of a record. With a
#'   pedigree, that is the additive variance of its base.
#' * `residual`, and each other random term under the name of its grouping: what it adds to the
#'   variance of a record, on average over the records. For `genetic(id, dam)` that is what it adds
#'   beyond `genetic`: the maternal variance and the covariance of the two effects.
#' * `h2`: the heritability of a record. [heritabilities()] also has that of a mean.
#' * `grm_scale`: the multiplier of a genomic or other given relationship matrix.
#' * The variance of each column of a term that has several, as in `residual[north]`, that of each
#'   parent's term in a hybrid, and any autocorrelations. These variances are cells of
#'   [covariances()], so they multiply their terms' relationships. On inbred lines, a genomic term
#'   adds about twice its multiplier to a record's variance.
#'
#' @section Bayesian mixed models:
#' A fit from [fit_bayes()] with correlated traits, a pedigree or any term beyond random intercepts
#' has the components and the variances of a fit by REML, less `grm_scale`, as posterior summaries.
#' It adds any `prob_zero`, shares and `pleiotropy` that are estimated, and with `marker_sets` each
#' set's variance as in `markers[genes]`. It has no row `marker`.
#'
#' @param fit A fit from [fit_bayes()], [fit_blup()] or [fit_gblup()].
#' @param base The IDs of the individuals whose mean `gebv` is to be zero, such as those born in one
#'   year. This shifts each trait's and component's `gebv` by a constant, and changes no other
#'   column. Give the same IDs to each month's fit, and its values keep their zero, whatever `(J)`,
#'   groups or metafounders do to it. `pev` and `reliability` do not depend on `base`: they are from
#'   the model's own base, which with a pedigree is the founders. They are not those of the
#'   difference from `base`, which lacks the error that both share and has the base's own.
#' @returns
#' `breeding_values()` has a row for each individual of the genotypes or the pedigree, in its order:
#' * `id`.
#' * `gebv`: the breeding value. With genotypes alone, it is the individual's centred allele counts
#'   times the marker effects, and averages zero over the individuals with records. It holds no
#'   fixed effect but those of `marker()`, groups of unknown parents and `(J)`.
#' * `pev`: the posterior variance of that value, plus the variance that the individual's missing
#'   calls would have added. That leaves out what linked markers say of them, so it errs on the high
#'   side.
#' * `reliability`: one less `pev` over the individual's own genetic variance, or 0 if that is
#'   negative. Its own variance is `genetic` times its squared centred counts, over their mean among
#'   the individuals with records. Reliability is the expected squared correlation of `gebv` with
#'   the true value, as far as markers capture that.
#' * With dominance, `dominance`: what the individual's own genetic value has beyond `gebv`.
#' * In a threshold model, `liability`: the genetic value plus the records' mean fixed effects; and
#'   `prob_` and the name of each class: the chance that a new record of weight 1 is in it. That is
#'   averaged over the records' fixed effects and over new levels of any random term, and allows for
#'   `pev`; the variances and thresholds are taken at their posterior means.
#' * `call_rate`: the share of the fit's markers at which it has a call, less any that no
#'   individual with records has. One below 0.8 gives a warning. It is `NA` for an individual
#'   without genotypes. In single-step, `pev` does not allow for missing calls.
#'
#' `marker_effects()` has a row for each marker, in the order of the genotypes:
#' * `marker`, `chromosome`, `position` and the counted `allele`.
#' * `frequency`: of that allele among the individuals with records, or in single-step among all
#'   the genotyped.
#' * `effect` and `sd`: for one copy of the allele, with the draws at zero included.
#' * `inclusion`: the chance that the additive effect is not zero.
#' * With dominance, `effect` is the substitution effect, and its parts are `additive` and
#'   `dominance`, each with its `_sd`. `dominance_inclusion` is the chance that the marker's
#'   dominance effect differs from the mean of them all. A fit from [fit_blup()] with
#'   `(1 | dominance(id))` has the two parts alone.
#' * `cm`: its genetic position, if the map has any.
#'
#' `variance_components()` has the `estimate`, `sd`, 95% interval (`lower` and `upper`), `rhat` and
#' bulk `ess` of each `term`. The last two are `NA` for a variance that is fixed. For
#' [fit_bayes()] the terms are:
#' * `genetic`: the variance of the breeding values among the individuals with records.
#' * `dominance`, if it is fitted: the same for the dominance deviations.
#' * `residual`: for a record of weight 1.
#' * The variance of each random term, under its own name.
#' * `h2`: `genetic` over the sum of all the above. With weights, the residual variance in that sum
#'   is the mean of the records' own, so `h2` does not depend on the weights' unit.
#' * `marker`: the mean variance of the marker effects that are not zero.
#' * `prob_zero`, if it is estimated, and for [bayes_r()] the `share_` of each other class.
#' * The same for dominance effects, as `dominance_marker` and so on.
#'
#' `fixed_effects()` has the `estimate` and `sd` of each `term`, named as by [stats::lm()], and `NA`
#' where it is aliased. `random_effects()` has the same for each `level` of each random `term`.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_bayes(y ~ sex, herd$phenotypes, herd$genotypes,
#'   prior = bayes_c(0.95), iterations = 1500, seed = 1, threads = 2
#' )
#' head(breeding_values(fit))
#' subset(marker_effects(fit), inclusion > 0.5)
#' variance_components(fit)
#' fixed_effects(fit)
#'
#' records <- transform(herd$phenotypes, pen = rep(1:30, 10))
#' records$y <- records$y + sin(records$pen)
#' head(random_effects(fit_gblup(y ~ (1 | pen), records, herd$genotypes, threads = 2)))
breeding_values <- function(fit, base = NULL) {
  values <- fit_table(fit, "breeding_values")
  if (!has_breeding_values(fit)) {
    abort_cubreed("argument", c(
      "This fit has no breeding values: none of its terms is a genetic main effect.",
      i = "{.fn random_effects} has the effects of its random terms. For breeding values, fit with
           {.arg genotypes}, a {.arg pedigree} or {.fn related}."
    ))
  }
  if (is.null(base)) values else on_base(values, base)
}

has_breeding_values <- function(fit) {
  NROW(fit$tables$breeding_values) > 0
}

# Numbers the rows of a table of effects by their trait and any component, in order of appearance.
value_sets <- function(table) {
  set <- data.table::frankv(table[names(table) %in% c("trait", "component")], ties.method = "dense")
  order(order(first_positions(set)))[set]
}

on_base <- function(values, base, call = caller_env()) {
  values$gebv <- values$gebv - base_means(values, base, call)[value_sets(values)]
  values
}

# The mean `gebv` of a `base` in each of the value_sets().
base_means <- function(values, base, call = caller_env()) {
  base <- base_ids(base, values, call)
  vapply(unname(split(seq_len(nrow(values)), value_sets(values))), function(rows) {
    mean(values$gebv[rows[match_ids(base, values$id[rows])]])
  }, 0)
}

# The distinct IDs of a `base`, each of which has all the `values`.
base_ids <- function(base, values, call) {
  if (!is.atomic(base) || is.logical(base) || length(base) == 0) {
    abort_argument(base, "the IDs of one or more individuals", "base", call)
  }
  base <- unique(as_ids(base, "`base`", call))
  for (ids in split(values$id, value_sets(values))) {
    if (anyNA(match_ids(base, ids))) {
      abort_cubreed("ids", c(
        "Everyone in {.arg base} needs a breeding value of every trait and component.",
        x = "{.val {some(setdiff(base, ids))}} {?has/have} none.",
        i = "The fit's IDs are {.val {some(ids)}}."
      ), call = call)
    }
  }
  base
}

#' @rdname breeding_values
#' @export
marker_effects <- function(fit) {
  check_fit(fit)
  check_has_markers(fit)
  if (lacks_marker_errors(fit)) fit <- with_marker_errors(fit, new_context("auto", NULL, TRUE))
  fit$tables$marker_effects
}

#' @rdname breeding_values
#' @export
variance_components <- function(fit) {
  fit_table(fit, "variance_components")
}

#' @rdname breeding_values
#' @export
fixed_effects <- function(fit) {
  fit_table(fit, "fixed_effects")
}

#' @rdname breeding_values
#' @export
random_effects <- function(fit) {
  fit_table(fit, "random_effects")
}

fit_table <- function(fit, name, call = caller_env()) {
  check_fit(fit, call = call)
  if (name %in% c("breeding_values", "variance_components")) fit <- current_fit(fit)
  fit$tables[[name]]
}

check_fit <- function(fit, arg = caller_arg(fit), call = caller_env()) {
  expected <- "a fit from {.fn fit_bayes}, {.fn fit_blup} or {.fn fit_gblup}"
  check_class(fit, "cubreed_fit", expected, arg, call)
  check_format(fit, arg, call)
  check_fit_outline(fit, call)
}

check_bayes_fit <- function(fit, arg = caller_arg(fit), call = caller_env()) {
  check_fit(fit, arg, call)
  if (!inherits(fit, "cubreed_bayes")) {
    abort_cubreed("argument", c(
      "{.arg {arg}} must be a fit from {.fn fit_bayes}: one by REML has no chains.",
      i = "The same model with chains is {.code fit_bayes(prior = bayes_ridge())}."
    ), call = call)
  }
}

check_has_training <- function(fit, call = caller_env()) {
  if (is.null(fit$training)) {
    abort_cubreed("argument", c(
      "This needs the fit's training data, which have been stripped.",
      i = "Use the fit as it was before {.fn strip_fit}."
    ), call = call)
  }
  check_fit_training(fit, call)
}

check_has_markers <- function(fit, call = caller_env()) {
  if (is.null(fit$map)) {
    cause <- if (identical(fit$settings[["method"]], "Pedigree BLUP")) {
      "it was made with a pedigree alone"
    } else if (has_breeding_values(fit)) {
      "it was made from a relationship matrix"
    } else {
      "none of its terms is a genetic main effect"
    }
    abort_cubreed("markers", c(
      paste0("This fit has no marker effects: ", cause, "."),
      i = if (has_breeding_values(fit)) {
        "{.fn breeding_values} has everyone whom it relates, with or without records."
      },
      i = "For marker effects, fit with {.arg genotypes}."
    ), call = call)
  }
  check_fit_predictors(fit, call)
}

#' Remove the training data from a fit
#'
#' A fit refers to its genotypes and records, so saving it saves them too. Without them it is
#' smaller, and still has all its results and predicts as before, except that a GBLUP fit can no
#' longer give the `pev` of new individuals. It cannot be extended, updated, tested by `anova()` or
#' cross-validated, and has no window variances, marginal means, fitted values or residuals.
#'
#' @inheritParams breeding_values
#' @returns The fit, less its genotypes and records. It still has the IDs and breeding values of the
#'   training individuals.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_bayes(y ~ 1, herd$phenotypes, herd$genotypes,
#'   prior = bayes_c(0.95), iterations = 1500, seed = 1, threads = 2
#' )
#' path <- tempfile(fileext = ".rds")
#' saveRDS(strip_fit(fit), path)
#' predict(readRDS(path), herd$genotypes[1:3, ], threads = 2)
#' unlink(path)
strip_fit <- function(fit) {
  check_fit(fit)
  fit <- current_fit(fit)
  if (lacks_marker_errors(fit)) fit <- with_marker_errors(fit, new_context("auto", NULL, TRUE))
  fit["training"] <- list(NULL)
  fit
}
