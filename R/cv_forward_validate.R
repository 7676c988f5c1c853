#' Validate breeding values forward in time
#'
#' Asks whether the breeding values that some individuals had as candidates held up when their
#' records came in. This is the LR method of Legarra and Reverter (2018). It compares the focal
#' individuals' values in the *whole* fit with those in a *partial* fit that lacks later records.
#'
#' The partial fit has the whole fit's model, variances, pedigree, genotypes and allele frequencies,
#' and estimates the fixed effects afresh. It leaves out the focal individuals' records of every
#' trait, and by default their descendants'. A hybrid's record is that of both its parents. To go
#' back to the evaluation of a past date, name all later records in `leave_out` too.
#'
#' Choose the focal individuals by what was known at that date, such as a year's young bulls, and
#' not by how they turned out. They should be of one generation, or the genetic trend among them
#' counts as accuracy.
#'
#' @section The figures:
#' Both sets of values are taken from the mean of the same `base`.
#'
#' * `bias` is the mean of partial less whole, in the trait's units, and should be 0. Above 0, the
#'   candidates were overrated against the base.
#' * `dispersion` is the slope of whole on partial, and should be 1. Below 1, the candidates' values
#'   were too spread out, as they are when the heritability is too high.
#' * `accuracy` estimates the correlation of partial and true values among the focal individuals. It
#'   is the square root of the covariance of partial and whole over `genetic_variance`, or 0 if that
#'   covariance is negative.
#'
#' `genetic_variance` is that among the focal individuals, which kinship and selection make smaller
#' than the base population's. It is estimated from the whole fit, as the variance of their values
#' plus that of their errors. So the accuracy assumes that the fit's variances are right, and that
#' the fit has the records on which their parents were selected. It is approximate where the
#' dispersion is far from 1.
#'
#' The standard errors allow for the focal individuals being relatives, and for their sharing fixed
#' effects. Those of `bias` and `dispersion` say how far from 0 and 1 chance alone would take them,
#' if the model were right. That of `accuracy` is its error as an estimate of the correlation in
#' these very individuals. All take the variances as known.
#'
#' Both fits use the kind of solver that `fit` had. The iterative one starts from the fit's own
#' solution, and finds the standard errors from a few rough solves more for each trait.
#'
#' The method compares a model with itself, so a fault that both fits share can go unseen, and the
#' size of one that is seen is often understated. A rising environmental trend that the model lacks
#' gives a `bias` below 0, although both fits then overrate the young. If the focal individuals have
#' contemporary groups to themselves, their own records say little of their mean, and so little of
#' the bias.
#'
#' @param fit A fit from [fit_blup()] or [fit_gblup()] that has breeding values, and has not been
#'   stripped.
#' @param focal The IDs of the focal individuals. Fewer than 30 give a warning, and so do any that
#'   the fit does not know, which are left out.
#' @param descendants Whether to leave out the records of their descendants too: those in the
#'   pedigree, and any record that has one of them as the sire or dam of a genetic term.
#' @param leave_out `TRUE` or `FALSE` for each row of the fit's data: further records to leave out.
#' @param base The IDs of those whose mean is zero in both fits. By default, those who have records
#'   of the trait in the partial fit; for a maternal effect, their dams.
#' @inheritParams fit_bayes
#' @returns A data frame with a row for each `trait`, and for each `component` of its breeding
#'   values if it has several. It has the numbers of `focal` individuals and of the trait's records
#'   that were `left_out`; `bias`, `dispersion` and `accuracy`, with `bias_se`, `dispersion_se` and
#'   `accuracy_se`; and `genetic_variance`. A figure that the records cannot give is `NA`.
#'
#'   Its attribute `"values"` has each focal individual's `partial` and `whole` value. `plot()`
#'   draws those as a ggplot, with their slope and their correlation, which estimates the ratio of
#'   the partial values' accuracy to the whole's.
#' @references Legarra and Reverter (2018). Semi-parametric estimates of population accuracy and
#'   bias of predictions of breeding values and future phenotypes using the LR method. *Genetics
#'   Selection Evolution* 50, 53.
#' @seealso [cross_validate()], which scores predictions against the records themselves.
#' @export
#' @examples
#' herd <- simulate_population(n = 400, markers = 500, seed = 1)
#' fit <- fit_blup(y ~ sex, herd$phenotypes, herd$genotypes, threads = 2)
#' young <- tail(herd$phenotypes$id, 100)
#' validation <- forward_validate(fit, young, threads = 2)
#' validation
#' plot(validation)
forward_validate <- function(fit, focal, ..., descendants = TRUE, leave_out = NULL, base = NULL,
                             device = "auto", threads = NULL, progress = TRUE) {
  check_no_dots(...)
  check_fit(fit)
  check_has_training(fit)
  check_flag(descendants)
  context <- new_context(device, threads, progress, distributes = TRUE)
  fit <- current_fit(fit)
  check_can_validate_forward(fit, context$call)
  values <- fit$tables$breeding_values
  focal <- known_focal(focal, values$id, context$call)
  base <- if (!is.null(base)) base_ids(base, values, context$call)
  training <- fit$training[!names(fit$training) %in% c("call", "fitted", "start")]
  relations <- rooted_relations(training, context$threads)
  own <- focal_records(training, relations, focal, descendants)
  later <- Map(`|`, own, further_records(leave_out, training$records, context$call))

  models <- Filter(function(fitted) any(fitted$traits %in% values$trait), fit$models)
  tasks <- new_tasks(vapply(models, function(fitted) toString(fitted$traits), ""),
    variances = lapply(models, model_parameters), solver = lapply(models, solver_kind),
    later = lapply(models, function(fitted) later[fitted$traits])
  )
  inputs <- list(
    training = training, root = pedigree_parts(relations), focal = focal, base = base,
    previous = if ("iterative" %in% lapply(models, solver_kind)) previous_effects(fit)
  )
  context <- settle_for_forward(tasks, training, relations, context)
  compared <- unlist(run_tasks(tasks, compare_assignment, inputs, context), recursive = FALSE)
  compared <- compared[order(match(vapply(compared, `[[`, "", "trait"), names(fit$traits)))]
  warn_weak_comparisons(compared, lapply(models, function(fitted) own[fitted$traits]))
  stacked <- function(name) {
    as.data.frame(data.table::rbindlist(lapply(compared, `[[`, name), fill = TRUE))
  }
  structure(stacked("figures"),
    values = stacked("values"), class = c("cubreed_forward_validation", "data.frame")
  )
}

fewest_focal <- 30

check_can_validate_forward <- function(fit, call) {
  if (inherits(fit, "cubreed_bayes")) {
    abort_cubreed("argument", c(
      "Forward validation needs a fit by {.fn fit_blup} or {.fn fit_gblup}, not a Bayesian one.",
      i = "For a Bayesian fit, give {.fn cross_validate} {.arg folds} that label the young
           individuals, with NA for the rest."
    ), call = call)
  }
  if (!has_breeding_values(fit)) {
    abort_cubreed("argument", c(
      "This fit has no breeding values to validate: none of its terms is genetic.",
      i = "Fit with {.arg genotypes}, a {.arg pedigree} or {.fn related}."
    ), call = call)
  }
}

# The focal IDs that are among the `known`, sorted so that their order changes nothing.
known_focal <- function(focal, known, call) {
  if (!is.atomic(focal) || is.logical(focal) || length(focal) == 0) {
    abort_argument(focal, "the IDs of the focal individuals", "focal", call)
  }
  focal <- unique(as_ids(focal, "`focal`", call))
  is_known <- data.table::chmatch(focal, known, 0L) > 0
  unknown <- focal[!is_known]
  near <- describe_near_ids(unknown, known)
  fault <- c(
    x = if (length(unknown) > 0) "The fit has no breeding value for {.val {some(unknown)}}.",
    x = if (!is.null(near)) "{near}"
  )
  focal <- sort(focal[is_known], method = "radix")
  if (length(focal) < 2) {
    abort_cubreed("ids", c(
      "{.arg focal} must name at least two individuals that the fit has.", fault,
      i = "The fit's IDs are {.val {some(unique(known))}}."
    ), call = call)
  }
  if (length(unknown) > 0) {
    warn_cubreed("ids", c("Leaving out {counted(length(unknown), 'unknown focal ID')}.", fault))
  }
  focal
}

# For each trait, whether each record is a focal individual's or, if asked, a descendant's.
focal_records <- function(training, relations, focal, descendants) {
  pedigree <- training[["pedigree"]]
  if (descendants && !is.null(pedigree)) focal <- with_descendants(pedigree, focal)
  are_focal <- function(ids) data.table::chmatch(ids, focal, 0L) > 0
  lapply(training$records, function(records) {
    is_named <- lapply(unname(records$random[value_terms(records)]), function(term) {
      is_focal <- are_focal(relations[[term_relation_names(term)]]$ids)
      keys <- term$keys[[1]]
      lapply(keys[descendants | names(keys) %in% records$subjects], function(x) is_focal[x])
    })
    is_own <- length(records$subjects) == 1 & are_focal(training$ids)[records$individual]
    Reduce(`|`, unlist(is_named, recursive = FALSE), is_own)
  })
}

with_descendants <- function(pedigree, ids) {
  shares <- cpp_pass_down(parent_links(pedigree), cbind(as.numeric(pedigree$id %in% ids)))
  union(ids, pedigree$id[shares > 0])
}

# For each trait, whether `leave_out` names each record.
further_records <- function(leave_out, records, call) {
  rows <- source_rows(records[[1]])
  leave_out <- leave_out %||% logical(rows)
  if (!is.logical(leave_out) || length(leave_out) != rows) {
    abort_cubreed("argument", c(
      "{.arg leave_out} must be TRUE or FALSE for each of the {counted(rows, 'row')} of the fit's
       data.",
      x = "It is {.obj_type_friendly {leave_out}} of length {length(leave_out)}.",
      i = "Give a condition, as in {.code leave_out = records$year > 2020}."
    ), call = call)
  }
  lapply(records, function(one) {
    undecided <- one$row[is.na(leave_out[one$row])]
    if (length(undecided) > 0) {
      abort_cubreed("argument", c(
        "{.arg leave_out} is NA for row {min(undecided)}, which is a record of the fit.",
        i = "Say whether each record is left out."
      ), call = call)
    }
    leave_out[one$row]
  })
}

# `own` has, for each model, what focal_records() gives for its traits.
warn_weak_comparisons <- function(compared, own) {
  having <- function(is_so) vapply(Filter(is_so, compared), `[[`, "", "name")
  fewest <- min(vapply(compared, function(x) x$figures$focal, 0))
  if (fewest < fewest_focal) {
    warn_cubreed("folds", c(
      "With only {counted(fewest, 'focal individual')}, the figures mean little.",
      i = "Name {fewest_focal} or more, from many families."
    ))
  }
  unrecorded <- unlist(lapply(Filter(function(x) !any(unlist(x)), own), names))
  if (length(unrecorded) > 0) {
    warn_cubreed("folds", c(
      "The focal individuals have no records of {.field {unrecorded}} to leave out, so the figures
       mean little. If no record at all is left out, they are NA.",
      i = "Choose individuals that have since had records, or descendants with records."
    ))
  }
  unranked <- having(function(x) x$is_unranked)
  if (length(unranked) > 0) {
    warn_cubreed("folds", c(
      "The partial fit cannot rank the focal individuals for {.field {some(unranked)}}, so some
       figures are NA.",
      i = "That needs genetic variance, records that remain, and focal individuals that differ in
           their relatives."
    ))
  }
  lost <- unique(unlist(lapply(compared, `[[`, "lost")))
  if (length(lost) > 0) {
    warn_cubreed("folds", c(
      "The partial fit cannot estimate {.field {some(lost)}} as the whole fit does, so the figures
       rest on an arbitrary value, and have no standard errors.",
      i = "Join a group that has only later records to an earlier one."
    ))
  }
}

#' @export
print.cubreed_forward_validation <- function(x, digits = 3, ...) {
  figures <- c("bias", "dispersion", "accuracy")
  errors <- paste0(figures, "_se")
  if (nrow(x) == 0 || !all(c(figures, errors) %in% names(x))) {
    return(NextMethod())
  }
  shown <- as.data.frame(x)[!names(x) %in% c(errors, "genetic_variance")]
  shown[figures] <- Map(function(figure, error) {
    text <- function(x, digits) vapply(x, format, "", digits = digits)
    paste0(text(figure, digits), " (", text(error, 2), ")")
  }, x[figures], x[errors])
  writeLines("<Forward validation> partial against whole, with standard errors in brackets")
  print_table("A sound model has a bias of 0 and a dispersion of 1.", shown, digits)
  invisible(x)
}

#' @rdname forward_validate
#' @param x A result of `forward_validate()`.
#' @param traits,components The names of those to draw. By default, all.
#' @export
plot.cubreed_forward_validation <- function(x, ..., traits = NULL, components = NULL) {
  check_no_dots(...)
  table <- attr(x, "values")
  if (is.null(table)) abort_cubreed("argument", "{.arg x} has lost its {.field values}.")
  table <- pick_panels(table[!is.na(table$partial), ], traits, components)
  table[c("x", "y", "same_scale")] <- list(table$partial, table$whole, TRUE)
  plot_agreement(table, "Breeding value, from the partial records", "From the whole records")
}
