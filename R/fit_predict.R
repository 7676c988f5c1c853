#' Predict other individuals, or records that were not taken
#'
#' Given genotypes, applies a fit's marker effects to them, centred on the training means, so the
#' values are on the same scale as [breeding_values()]. Given a data frame, predicts each of its
#' rows: an untested hybrid, a line in an environment, a day of a lactation or a plot of a field.
#'
#' @section Rows of a data frame:
#' `predicted` is the sum of a row's offset and its fixed and random effects, with any known genes.
#' `se` is its exact error at the estimated variances. That allows for the fixed effects being
#' estimated, and leaves out the residual and the uncertainty of missing calls. It takes one solve
#' of the model for each row, so give `se = FALSE` for many thousands of rows of a large model.
#'
#' A new level of an independent term, such as a new herd in `(1 | herd)`, adds 0 to `predicted` and
#' its variance to the error. A row is `NA`, with a warning, if it lacks a value, names an
#' individual that the fit does not relate, has a new level of a fixed factor or of one on the left
#' of a bar, or has fixed effects that the records do not determine. [dropped()] lists such rows.
#'
#' `without` leaves terms out, and `newdata` then needs no columns for them. A random term adds
#' nothing. Fixed terms are averaged over the fit's records; if they share factors with the other
#' fixed terms, as `trial:block` does with `trial`, over the records that have the row's levels.
#'
#' For [fit_bayes()], `predicted` is the posterior mean, which in a threshold model is a liability.
#' There is no `se`, since the fit keeps no joint draws of its effects.
#'
#' @section Single-step:
#' A newly genotyped individual's value is the sum of its markers' effects and of a part that it
#' inherits: its polygenic part, any groups of unknown parents, and `(J)`. With `pedigree`, that is
#' the mean of its parents'. If they are genotyped in the fit, or unknown, the `gebv`, and for
#' [fit_blup()] the `pev` and `reliability`, are then those of a new fit with these genotypes added,
#' at the same allele frequencies. Otherwise they are close to those, but a new fit would also learn
#' of the parents' genotypes. Without a pedigree, the individual inherits the mean of all the fit's
#' genotyped.
#'
#' An individual with the calls that it has in the fit keeps its [breeding_values()]. One with other
#' calls gives a warning, and one that the fit has without genotypes a message. Both keep the
#' inherited part that the fit gave them.
#'
#' @section Crossbred performance:
#' With dominance, what an allele is worth depends on the alleles that it will meet. `mates` gives
#' each candidate's value for crossing with another population: its `gebv` from the substitution
#' effects at that population's allele frequencies. Two candidates' crossbred progeny differ by half
#' the difference in it. Where `mates` has no call for a marker, the training frequency stands in.
#'
#' The table then has no `dominance`, `liability` or class chances, which describe an individual
#' itself. [predict_crosses()] gives the progeny's value for particular pairs.
#'
#' @section Markers:
#' Markers are matched by name and allele as [rbind()][rbind.cubreed_genotypes] matches them, and
#' further ones are ignored. One that is absent or cannot be matched counts as a missing call, at
#' the training mean; a warning says so, and [dropped()] lists such markers. Markers without names
#' can be matched only to a set that had as many. Where alleles are not named, a warning says if the
#' frequencies suggest that the other one is counted.
#'
#' @section Accuracy:
#' `pev` and `reliability` allow for missing calls, and for markers that `newdata` lacks. An
#' individual's `call_rate` counts both, and one below 0.8 gives a warning.
#'
#' For [fit_bayes()], `pev` comes from up to 1,000 stored draws, so it is a little noisier than in
#' [breeding_values()]. In single-step the error of the inherited part is approximate. It is that of
#' the fit's youngest genotyped individuals if both parents are genotyped in the fit, and rises to
#' that part's whole variance if neither is, which errs on the high side.
#'
#' For [fit_blup()] and [fit_gblup()] it is worked out from the training data,
#' and is exact if the fit's own is, or if there are at most 32 individuals. Otherwise it takes
#' about as long as the fit's did, however many there are, so predict them all in one call.
#'
#' @param object A fit from [fit_bayes()], [fit_blup()] or [fit_gblup()].
#' @param newdata [Packed genotypes][genotypes], or a matrix that [as_genotypes()] accepts; or a
#'   data frame with the variables of the formula. By default, the individuals of the fit.
#' @param without For a data frame, the terms to leave out. Fixed ones are named as by [terms()],
#'   and random ones by their grouping, as in [covariances()].
#' @param se For a data frame, whether to give standard errors. By default, if the fit has them,
#'   unless they would take the iterative solver long: see [fit_blup()].
#' @param mates The genotypes of the breed or line that the individuals will be mated to.
#' @param pedigree For a single-step fit, a pedigree or a data frame with the parents of `newdata`.
#'   It needs only the rows that lead back to the fit's pedigree.
#' @param reliability For genotypes, `FALSE` leaves out `pev` and `reliability`, which take nearly
#'   all the time. A fit that was made with `reliability = FALSE` never gives them.
#' @inheritParams fit_bayes
#' @inheritParams rbind.cubreed_genotypes
#' @returns For genotypes, a data frame as from [breeding_values()], in the order of `newdata`. For
#'   a data frame, its rows with `predicted` and `se`; with several traits, those of each `trait` in
#'   turn.
#' @export
#' @examples
#' herd <- simulate_population(n = 400, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_bayes(y ~ 1, herd$phenotypes[1:300, ], herd$genotypes[1:300, ],
#'   prior = bayes_c(0.95), iterations = 1500, seed = 1, threads = 2
#' )
#' candidates <- predict(fit, herd$genotypes[301:400, ], threads = 2)
#' cor(candidates$gebv, herd$phenotypes$true_value[301:400])
#'
#' # Every line in every environment, from trials that each had two thirds of the lines.
#' pairs <- expand.grid(id = herd$phenotypes$id[1:90], env = c("dry", "wet"))
#' pairs$yield <- herd$phenotypes$true_value[1:90] * rep(1:2, each = 90) + sin(1:180)
#' trials <- fit_blup(yield ~ env + (0 + env | genetic(id)), pairs[31:150, ], herd$genotypes,
#'   threads = 2
#' )
#' head(predict(trials, pairs, threads = 2))
predict.cubreed_fit <- function(object, newdata = NULL, ..., mates = NULL, strand = "auto",
                                without = NULL, se = NULL, device = "auto", threads = NULL,
                                progress = TRUE, pedigree = NULL, reliability = NULL) {
  check_no_dots(...)
  check_fit(object)
  object <- current_fit(object)
  check_strand(strand)
  context <- new_context(device, threads, progress)
  if (is.data.frame(newdata)) {
    check_unused(list(mates = mates, pedigree = pedigree, reliability = reliability), "genotypes")
    return(predict_rows(object, newdata, without, se, context))
  }
  check_unused(list(without = without, se = se), "a data frame of records")
  if (is.null(newdata)) check_unused(list(pedigree = pedigree), "genotypes")
  if (isTRUE(reliability)) warn_without_errors(object)
  reliability <- reliability %||% TRUE
  check_flag(reliability)
  if (is.null(newdata) && is.null(mates)) {
    return(breeding_values(object))
  }
  given <- list(genotypes = newdata, mates = mates, pedigree = pedigree, strand = strand)
  predict_genotypes(object, given, reliability, context)
}

warn_without_errors <- function(fit) {
  if (isFALSE(fit$training[["reliability"]])) {
    warn_cubreed("argument", c(
      "{.field pev} and {.field reliability} are missing, since the fit was made without them.",
      i = "Predict from {.code update(fit, reliability = TRUE)}."
    ))
  }
}

check_unused <- function(arguments, kind, call = caller_env()) {
  given <- names(Filter(Negate(is.null), arguments))
  if (length(given) > 0) {
    abort_cubreed("argument", "{.arg {given}} can be given only if {.arg newdata} is {kind}.",
      call = call
    )
  }
}

# `given` has the user's `genotypes`, `mates`, `pedigree` and `strand`.
predict_genotypes <- function(object, given, with_errors, context) {
  threads <- context$threads
  call <- context$call
  check_has_markers(object, call)
  is_reml <- inherits(object, "cubreed_gblup") && !is.null(object$training)
  if (is_reml || is.null(given$genotypes)) check_has_training(object, call)
  newdata <- given$genotypes %||% object$training$genotypes
  aligned <- align_to_fit(newdata, object, given$strand, threads, "newdata", call)
  mates <- if (!is.null(given$mates)) {
    align_genotypes(given$mates, object$map, object$ploidy, "the fit", threads, "mates", call,
      strand = given$strand, known = fit_frequencies(object)
    )
  }
  new <- list(
    genotypes = aligned$genotypes,
    mates = if (!is.null(mates)) mates_frequency(mates$genotypes, object, threads, call),
    lineage = fit_lineage(object, aligned$genotypes$ids, given$pedigree, call)
  )
  predictions <- if (is.null(new$lineage)) marker_predictions else single_step_predictions
  with_errors <- with_errors && nrow(new$genotypes) > 0
  values <- lapply(predictions(object, new, with_errors, context), stack_components)
  structure(stack_traits(values), dropped = join_dropped(aligned, mates, "mates"))
}

# For each trait, a list with the table of each of its predictors.
marker_predictions <- function(fit, new, with_errors, context) {
  errors <- if (with_errors) prediction_variances(fit, new, context)
  map_predictors(fit, function(predictor, trait, k) {
    pev <- errors[[trait]][[k]][["pev"]] %||% rep(NA_real_, nrow(new$genotypes))
    mates <- mates_or_own(new$mates, predictor)
    project_values(predictor, new$genotypes, pev, context$threads, mates)
  })
}

# For each trait that has markers, a list of `f(predictor, trait, k)` for its `k`th predictor.
map_predictors <- function(fit, f) {
  traits <- Filter(has_predictors, fit$traits)
  Map(function(result, trait) {
    predictors <- trait_predictors(result)
    Map(f, predictors, trait, seq_along(predictors))
  }, traits, names(traits))
}

# One table from those of a trait's predictors.
stack_components <- function(tables) {
  data.table::rbindlist(tables, fill = TRUE, idcol = if (rlang::is_named(tables)) "component")
}

has_predictors <- function(trait) {
  !is.null(trait_predictors(trait)[[1]])
}

# The mates' allele frequencies, with the training population's where they have no call.
mates_or_own <- function(frequency, predictor) {
  if (!is.null(frequency)) ifelse(is.na(frequency), predictor$mean / 2, frequency)
}

has_dominance <- function(fit) {
  predictors <- unlist(lapply(fit$traits, trait_predictors), recursive = FALSE)
  !all(vapply(predictors, function(predictor) is.null(predictor$dominance), TRUE))
}

align_to_fit <- function(new, fit, strand, threads, arg = caller_arg(new), call = caller_env()) {
  aligned <- align_genotypes(new, fit$map, fit$ploidy, "the fit", threads, arg, call, strand,
    known = fit_frequencies(fit)
  )
  if (has_dominance(fit)) check_diploid_calls(aligned$genotypes, arg, call)
  matched <- 1 - length(unique(aligned$dropped$marker)) / nrow(fit$map)
  predictor <- trait_predictors(Find(has_predictors, fit$traits))[[1]]
  call_rate <- call_rates(predictor, aligned$genotypes, threads)
  warn_low_call_rates(aligned$genotypes$ids, call_rate, matched)
  aligned
}

# By marker of the fit, and NA where the mates have no call.
mates_frequency <- function(mates, fit, threads, call = caller_env()) {
  frequency <- summarise_markers(mates, seq_len(nrow(mates)), threads)$frequency
  if (all(is.na(frequency))) {
    abort_cubreed("genotypes", "{.arg mates} has no calls to take allele frequencies from.",
      call = call
    )
  }
  warn_unlinked_dominance(fit)
  if (!has_dominance(fit)) {
    inform_cubreed("argument", c(
      "This fit has no dominance effects, so {.arg mates} makes no difference to the values.",
      i = "Fit them with {.code fit_bayes(dominance = TRUE)}, or {.code (1 | dominance(id))}."
    ))
  }
  frequency
}

# The EffectDraws of src/core/bayes/draw_summaries.h. `mates` is as in project_values().
effect_draws <- function(predictor, mates = NULL) {
  dominance <- predictor$dominance
  list(
    stored = predictor$draws, mean = replace(predictor$mean, is.na(predictor$mean), 0),
    tilt = if (is.null(dominance)) numeric() else tilt_at(mates %||% (predictor$mean / 2)),
    direction = as.numeric(dominance$direction) / predictor$draw_scale
  )
}

# For a ValueEngine on these genotypes, and the stored draws of some `predictors`.
choose_value_backend <- function(context, genotypes, predictors) {
  draws <- sum(lengths(lapply(predictors, `[[`, "draws")))
  size <- workload("scoring", genotypes = genotypes, draws = draws)
  choose_backend(context, size, "Use fewer individuals at a time.")$backend
}

# The errors of `new` individuals, as genomic_error_variances() takes and gives them, or NULL.
prediction_variances <- function(fit, new, context) {
  UseMethod("prediction_variances")
}

#' @export
prediction_variances.cubreed_bayes <- function(fit, new, context) {
  unknown <- if (is.null(new$lineage)) 0 else unknown_descent(new$lineage)
  map_predictors(fit, function(predictor, trait, k) {
    inherited <- predictor[["inherited_errors"]] %||% c(pev = 0, beyond = 0)
    pev <- sampled_errors(predictor, new$genotypes, new$mates, context) +
      (1 - unknown) * inherited[["pev"]] + unknown * max(inherited)
    list(pev = pev, beyond = inherited[["beyond"]])
  })
}

# The share of each new individual's genes that did not come through the genotyped of a single-step
# fit. Little is known of what those carry beyond the markers.
unknown_descent <- function(lineage) {
  none <- matrix(0, length(lineage$groups) + 1)
  known <- c(inherited_values(lineage, cbind(as.numeric(lineage$is_genotyped)), none))
  ifelse(is.na(lineage$own) & is.na(lineage$row), 1, 1 - known)
}

#' @export
prediction_variances.cubreed_gblup <- function(fit, new, context) {
  if (is.null(fit$training)) {
    warn_cubreed("argument", c(
      "{.field pev} and {.field reliability} are missing, since this GBLUP fit has been stripped.",
      i = "They need the training data: predict from the fit as it was before {.fn strip_fit}."
    ))
  }
  if (isTRUE(fit$training$reliability)) genomic_error_variances(fit, new, context)
}
