#' Cross-validate a fit
#'
#' Fits the model again without each fold of the records, and predicts the records that were held
#' out.
#'
#' Nothing from a held-out record reaches its fold's fit: the allele frequencies, default priors,
#' variances and fixed effects all come from the other records. An individual's records stay in one
#' fold. One pass over the genotypes serves all the folds of a Bayesian fit, as memory allows.
#' Folds go to the workers of a [future::plan()], if one is set: see [cubreed]. With `checkpoint`,
#' finished folds and unfinished chains are saved, and the same call again does only what is left.
#'
#' @section Scores:
#' A record is scored net of every effect that is not the individual's own: its offset, and the
#' fixed and random effects as its fold estimates them. Each record counts by its weight.
#'
#' A held-out record may be in a level that the other records lack, as young animals are in new
#' contemporary groups; or, in a threshold model, in one that they have in an end class alone.
#' Records and breeding values are then both taken as deviations from that level's mean, with a
#' warning, so the score is that of comparisons within the level. An individual that is alone there
#' is not scored. A random term with fewer than two individuals for each level, such as `(1 | id)`,
#' counts as the individual's own.
#'
#' A single record is a noisy measure of an individual. With replicates, `individual_ability` is the
#' score on each individual's mean, as trials report it.
#'
#' Standard errors are those of scoring on a sample of individuals. Pooled over folds, they also
#' allow for each record's part in training the other folds.
#'
#' In a threshold model, `observed` is the expected liability of the record's class less the other
#' effects, scaled so that unbiased predictions have a slope near 1.
#'
#' @param fit A fit from [fit_bayes()] or [fit_gblup()] that has not been stripped.
#' @param folds The number of random folds; or a label, such as family or year, for each row of the
#'   fit's data. A record whose label is `NA` is never held out, which gives forward validation.
#' @param repeats How many times to draw random folds.
#' @param iterations,burn_in,chains For a Bayesian fit, as in [fit_bayes()]. By default, the fit's.
#' @inheritParams fit_bayes
#' @returns A list of data frames, with print and [plot][plot.cubreed_validation] methods:
#' * `predictions`: for each held-out record, its `trait`, `round` (the repeat), `fold`, `row` in
#'   the data and `id`; `observed`, the record net of other effects; its `gebv`; whether it has a
#'   `new_level`; its `weight` in the scores; and `gebv_within`, which is `gebv` less its mean in
#'   any new level. With dominance it has the `dominance` deviation and `total_within`, and in a
#'   threshold model the `class`.
#' * `summary`: for each `trait`, the number of `records` that are scored; the `predictive_ability`,
#'   which is the correlation of `gebv_within` with `observed`, pooled over folds, and its `se`; the
#'   `slope` of `observed` on `gebv_within`, and its `slope_se`; and the number of `individuals`,
#'   with the `individual_ability` on their means and its `individual_se`. These are means over the
#'   repeats, and `sd` is the predictive ability's spread among them. With dominance,
#'   `total_ability` is that of `gebv + dominance`.
#' * `folds`: the same for each fold, with a `note` of the reason where it has no score; and for a
#'   Bayesian fit, its worst `rhat` and `ess`. An R-hat above 1.1 gives a warning.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_gblup(y ~ sex, herd$phenotypes, herd$genotypes, threads = 2)
#' cross_validate(fit, folds = 5, seed = 1, threads = 2)
cross_validate <- function(fit, folds = 5, ..., repeats = 1, iterations = NULL, burn_in = NULL,
                           chains = NULL, checkpoint = NULL, checkpoint_seconds = 600, seed = NULL,
                           device = "auto", threads = NULL, progress = TRUE) {
  check_no_dots(...)
  check_fit(fit)
  check_has_training(fit)
  fit <- current_fit(fit)
  check_count(repeats, max = 1000)
  context <- new_context(device, threads, progress, checkpoint, checkpoint_seconds,
    distributes = TRUE
  )
  lengths <- list(iterations = iterations, burn_in = burn_in, chains = chains)
  if (!all(vapply(lengths, is.null, TRUE))) check_bayes_fit(fit)
  seed <- resolve_seed(seed %||% context$checkpoint$subject$settings$seed)
  memberships <- assign_folds(folds, repeats, fit$training$records, seed)
  folds <- lapply(fit$training$records, split_folds, memberships, context$call)

  values <- breeding_values(fit)
  ids <- of_trait(values, names(folds)[[1]])$id
  results <- validate_folds(fit, folds, lengths, seed, context)
  backend <- common_backend(unlist(lapply(results, lapply, `[[`, "backend")))
  predictions <- Map(function(own, fitted) {
    table <- data.table::rbindlist(Map(held_out_table, own, fitted, MoreArgs = list(ids = ids)))
    as.data.frame(table)[order(table$round, table$row), ]
  }, folds, results)
  summaries <- Map(function(own, records) {
    reliability <- of_trait(values, records$trait)$reliability[unique(records$individual)]
    summarise_rounds(own, records, mean(reliability))
  }, predictions, fit$training$records)
  validation <- structure(class = "cubreed_validation", list(
    predictions = stack_traits(predictions, c("weight", "gebv_within", "total_within")),
    summary = stack_traits(summaries, later_scores),
    folds = stack_traits(Map(summarise_folds, predictions, folds, results), later_scores),
    settings = with_provenance(list(seed = seed, backend = backend))
  ))
  warn_new_levels(validation$predictions)
  report_unscored(validation$folds)
  warn_unconverged_folds(validation$folds)
  validation
}
