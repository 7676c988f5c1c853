#' Cross-validate a fit
#'
#' Fits the model again without each fold of the records, and predicts the records that were held
#' out.
#'
#' Nothing from a held-out record reaches its fold's fit: the allele frequencies, default priors,
#' variances and fixed effects all come from the other records. Variances that the fit was given
#' stay given, and its `start` is not used. Correlated traits are fitted together. One copy of the
#' genotypes serves all the folds of a Bayesian fit, as memory allows; those of a Bayesian mixed
#' model are sampled one after another. Folds go to the workers of a [future::plan()], if one is
#' set: see [cubreed]. With `checkpoint`, finished folds and unfinished chains are saved, and the
#' same call again does only what is left.
#'
#' @section What is held out:
#' With `split = "individuals"`, all the records of an individual, a line or a hybrid are in one
#' fold, for every trait. That scores the prediction of candidates that have no records.
#'
#' With `split = "records"`, its other records may train. That scores sparse testing, or the
#' prediction of a costly trait from cheap ones. A record is then one trait's value in one row, and
#' random folds spread each individual's records over as many folds as they can. Labels hold out
#' whole rows, as with `folds = trials$year` or `folds = trials$site`. A table of labels, with a
#' column for each trait to hold out, chooses single values.
#'
#' A fold may have an environment that no other record has. In `(0 + env | genetic(id))`, `cs()` or
#' `fa()`, a line's value there is predicted by the mean of its values in the other environments. In
#' `diag()` or `(1 | genetic(id):env)` the new environment adds nothing to the other terms.
#'
#' @section Scores:
#' What is scored is the record's own additive value, `gebv`: that of its individual in its
#' environment or on its day, or a hybrid's two general combining abilities, with any known genes
#' and groups of unknown parents. Dominance and specific combining ability are added for
#' `total_ability`. A model that does not relate the records' own individuals is scored on the terms
#' of its `id` and of those whom it does relate, such as sires; or, with none, on all its random
#' terms.
#'
#' A record is scored net of every other effect: its offset, and the fixed and random effects,
#' maternal ones included, as its fold estimates them. Each record counts by its weight.
#'
#' With `split = "records"`, an individual's other records also predict a `carryover` that is no
#' part of its genetic value under the model: a term such as `(1 | id)`, or the residual that
#' correlated traits share. It is taken from the record too, or it would flatter `gebv`. For
#' a mixed model, `record_ability` puts it back on both sides, and so says how well the missing
#' record itself is predicted.
#'
#' A held-out record may be in a level that the other records lack, as young animals are in new
#' contemporary groups; or, in a threshold model, in one that they have in an end class alone.
#' Records and breeding values are then both taken as deviations from that level's mean, with a
#' warning, so the score is that of comparisons within the level. An individual that is alone there
#' is not scored. That is not done for a random term with fewer than two individuals for each
#' level, such as `(1 | id)`.
#'
#' A single record is a noisy measure of an individual. With replicates, `individual_ability` is the
#' score on each individual's mean within a fold, as trials report it.
#'
#' Standard errors are those of scoring on a sample of individuals. Pooled over folds, they also
#' allow for each record's part in training the other folds.
#'
#' In a threshold model, `observed` is the expected liability of the record's class less the other
#' effects, scaled so that unbiased predictions have a slope near 1.
#'
#' @param fit A fit from [fit_bayes()], [fit_blup()] or [fit_gblup()] that has not been stripped.
#' @param folds The number of random folds; or a label, such as family or year, for each row of the
#'   fit's data. A record whose label is `NA` is never held out, which gives forward validation.
#' @param split What the folds divide: `"individuals"` or `"records"`.
#' @param by A label for each row of the fit's data, to score each group of records on its own too.
#'   By default, the environments of any genetic term that has them.
#' @param repeats How many times to draw random folds.
#' @param iterations,burn_in,chains For a Bayesian fit, as in [fit_bayes()]. By default, the fit's.
#' @inheritParams fit_bayes
#' @returns A list of data frames, with print and [plot][plot.cubreed_validation] methods:
#' * `predictions`: for each held-out record, its `trait`, `round` (the repeat), `fold`, `row` in
#'   the data and `id`; `observed`, the record net of other effects; its `gebv`; whether it has a
#'   `new_level`; its `weight` in the scores; and `gebv_within`, which is `gebv` less its mean in
#'   any new level. With dominance it has the `dominance` deviation, or for a mixed model the
#'   `specific` part, and `total_within`. It also has any `carryover` and `group`, and in a
#'   threshold model the `class`.
#' * `summary`: for each `trait`, the number of `records` that are scored; the `predictive_ability`,
#'   which is the correlation of `gebv_within` with `observed`, pooled over folds, and its `se`; the
#'   `slope` of `observed` on `gebv_within`, and its `slope_se`; and the number of `individuals`,
#'   with the `individual_ability` on their means and its `individual_se`. These are means over the
#'   repeats, and `sd` is the predictive ability's spread among them. `total_ability` and
#'   `record_ability` are there where they apply.
#' * `groups`: the same for each `group`, if there are any.
#' * `folds`: the same for each fold, with a `note` of the reason where it has no score; and for a
#'   Bayesian fit, its worst `rhat` and `ess`. An R-hat above 1.1 gives a warning.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_gblup(y ~ sex, herd$phenotypes, herd$genotypes, threads = 2)
#' cross_validate(fit, folds = 5, seed = 1, threads = 2)
#'
#' # Lines that have been tested in the other environment.
#' trials <- expand.grid(id = herd$phenotypes$id[1:100], env = c("dry", "wet"))
#' trials$yield <- herd$phenotypes$true_value[1:100] * rep(1:2, each = 100) + sin(1:200)
#' fit <- fit_blup(yield ~ env + (0 + env | genetic(id)), trials, herd$genotypes, threads = 2)
#' cross_validate(fit, folds = 3, split = "records", seed = 1, threads = 2)$groups
cross_validate <- function(fit, folds = 5, ..., split = "individuals", by = NULL, repeats = 1,
                           iterations = NULL, burn_in = NULL, chains = NULL, checkpoint = NULL,
                           checkpoint_seconds = 600, seed = NULL, device = "auto", threads = NULL,
                           progress = TRUE) {
  check_no_dots(...)
  check_fit(fit)
  check_has_training(fit)
  fit <- current_fit(fit)
  check_choice(split, c("individuals", "records"))
  check_count(repeats, max = 1000)
  context <- new_context(device, threads, progress, checkpoint, checkpoint_seconds,
    distributes = TRUE
  )
  lengths <- list(iterations = iterations, burn_in = burn_in, chains = chains)
  if (!all(vapply(lengths, is.null, TRUE))) check_bayes_fit(fit)
  seed <- resolve_seed(seed %||% context$checkpoint$subject$settings$seed)
  records <- fit$training$records
  groups <- score_groups(by, records, context$call)
  memberships <- assign_folds(folds, repeats, split, records, seed)
  folds <- lapply(records, split_folds, memberships, length(dim(folds)) < 2, context$call)
  folds <- Filter(length, folds)

  results <- validate_folds(fit, folds, lengths, seed, split, context)
  backend <- common_backend(unlist(lapply(results, lapply, `[[`, "backend")))
  validation <- structure(class = "cubreed_validation", c(
    validation_tables(fit, folds, results, groups),
    list(settings = with_provenance(list(seed = seed, backend = backend)))
  ))
  warn_new_levels(validation$predictions)
  report_unscored(validation$folds)
  warn_unconverged_folds(validation$folds)
  validation
}

# For each trait, NULL or a factor with the group of each of its records.
score_groups <- function(by, records, call) {
  if (is.null(by)) {
    return(lapply(records, function(one) if (!is.null(one[["random"]])) record_environments(one)))
  }
  labels <- row_labels(by, used_rows(records)$row, source_rows(records[[1]]), "by", call)
  lapply(records, function(one) labels[one$row])
}

validation_tables <- function(fit, folds, results, groups) {
  records <- fit$training$records[names(folds)]
  values <- lapply(records, function(one) of_trait(fit$tables$breeding_values, one$trait))
  ids <- fit$training[["ids"]] %||% values[[1]]$id
  predictions <- Map(function(own, fitted, one) {
    table <- data.table::rbindlist(Map(held_out_table, own, fitted, MoreArgs = list(ids = ids)))
    table <- as.data.frame(table)[order(table$round, table$row), ]
    if (all(table$carryover == 0)) table$carryover <- NULL
    table$group <- groups[[one$trait]][match(table$row, one$row)]
    table
  }, folds, results, records)
  # Without reliabilities, the standard errors allow for the worst.
  reliabilities <- Map(function(own, one) {
    reliability <- mean(own$reliability[own$id %in% ids[one$individual]])
    if (is.na(reliability)) 0 else reliability
  }, values, records)
  grouped <- names(Filter(function(table) !all(is.na(table[["group"]])), predictions))
  summarise <- function(f, traits) {
    stack_traits(Map(f, predictions[traits], records[traits], reliabilities[traits]), later_scores)
  }
  last <- c("weight", "gebv_within", "total_within", "carryover", "group")
  tables <- list(
    predictions = stack_traits(predictions, last),
    summary = summarise(summarise_rounds, names(folds)),
    folds = stack_traits(Map(summarise_folds, predictions, folds, results), later_scores)
  )
  if (!is.null(tables$predictions[["group"]])) {
    tables$predictions$group <- as.character(tables$predictions$group)
  }
  tables$groups <- if (length(grouped) > 0) summarise(summarise_groups, grouped)
  tables
}
