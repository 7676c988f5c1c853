# predict() for the rows of a data frame.

predict_rows <- function(fit, newdata, without, se, context) {
  call <- context$call
  check_not_calls(newdata, fit, call)
  check_has_training(fit, call)
  is_bayes <- inherits(fit, "cubreed_bayes")
  se <- se %||% (!is_bayes && are_errors_quick(fit, nrow(newdata)))
  check_flag(se, call = call)
  if (se && is_bayes) {
    abort_cubreed("argument", c(
      "A fit from {.fn fit_bayes} has no {.field se} for the rows of a data frame.",
      i = "{.fn fit_blup} gives them, and {.fn breeding_values} has each individual's {.field pev}."
    ), call = call)
  }
  for (fitted in if (se) fit[["models"]]) {
    check_solves(nrow(newdata) * length(fitted$traits), most_solves(fit, fitted, call),
      "The standard errors", "Give {.code se = FALSE}, or fewer rows.", call
    )
  }
  newdata <- as.data.frame(newdata)
  is_mixed <- !is_bayes || is_mixed_training(fit$training)
  records <- if (is_mixed) fit$training$records else sampler_records(fit, newdata, call)
  check_without(without, records, call)
  new <- lapply(records, new_records, newdata, without, known_relations(fit$training), call)
  warn_parents_in_other_pool(records[[1]], new[[1]])
  predicted <- if (!is_mixed) {
    Map(sampler_predictions, new, records, list(fit), list(call))
  } else if (is_bayes) {
    sampled_predictions(fit, new, context)
  } else {
    unlist(recursive = FALSE, lapply(unname(fit$models), function(fitted) {
      with_solution(fit, fitted, se, context, function(solution) {
        lapply(new[fitted$traits], mixed_predictions, solution, fit, se)
      })
    }))
  }
  prediction_table(newdata, new, predicted[names(new)], se)
}

# Whether to give standard errors unasked. Those of a large iterative fit can take hours.
are_errors_quick <- function(fit, rows) {
  is_slow <- vapply(fit$models, function(fitted) {
    solver_kind(fitted) == "iterative" &&
      rows * length(fitted$traits) * model_size(fit, fitted) > solves_by_size / 10
  }, TRUE)
  if (any(is_slow)) {
    inform_cubreed("argument", c(
      "There is no {.field se}, which takes the iterative solver a solve for each row and trait.",
      i = "Give {.code se = TRUE} to have it for a few rows, or {.code se = FALSE} to do without."
    ))
  }
  !any(is_slow)
}

check_not_calls <- function(newdata, fit, call) {
  if (!is.null(fit$map) && mean(fit$map$marker %in% names(newdata)) > 0.5) {
    abort_cubreed("argument", c(
      "{.arg newdata} has the fit's markers as columns, and a data frame is taken for records.",
      i = "For the breeding values of these individuals, give it to {.fn as_genotypes} first."
    ), call = call)
  }
}

check_without <- function(without, records, call) {
  if (!is.null(without) && !is.character(without)) {
    abort_argument(without, "the names of terms", "without", call)
  }
  known <- unique(unlist(lapply(records, function(one) {
    c(labels(attr(one$frame, "terms")), names(one$random))
  })))
  if (!all(without %in% known)) {
    abort_cubreed("argument", c(
      "{.arg without} names {.val {setdiff(without, known)}}, which the model does not have.",
      i = "Its terms are {.val {known}}."
    ), call = call)
  }
}

# For one trait's new records, what is `predicted`, any `se`, and whether each is `estimable`.
mixed_predictions <- function(new, solution, fit, se) {
  if (length(new$row) == 0) {
    return(NULL)
  }
  records <- fit$training$records[[new$trait]]
  trait <- solution$model$traits[[new$trait]]
  covariates <- new_covariates(new, records, trait$genetic_covariates$by_individual)
  fixed <- new_fixed_effects(trait$equations, records, new, covariates, solution$context$call)
  roles <- new_roles(solution, new)
  random <- Reduce(`+`, lapply(roles, role_means, solution), 0) * trait$scale
  estimate <- of_trait(fit$tables$fixed_effects, new$trait)$estimate
  contrasts <- function(rows) new_contrasts(fixed, rows)
  errors <- if (se) prediction_errors(solution, new$trait, roles, contrasts, length(new$row))
  list(
    predicted = new$offset + new_fixed_values(fixed, estimate) + random,
    se = if (se) sqrt(errors) * trait$scale, estimable = fixed$estimable
  )
}

# The genetic covariates of new records. An owner whose term is left out takes the records' mean.
new_covariates <- function(new, records, by_individual) {
  if (is.null(by_individual)) {
    return(NULL)
  }
  owners <- record_owners(records)
  named <- record_owners(new)
  Reduce(`+`, lapply(names(owners), function(name) {
    if (name %in% names(named)) {
      return(by_individual[named[[name]], , drop = FALSE])
    }
    means <- colMeans(by_individual[owners[[name]], , drop = FALSE])
    matrix(means, length(new$row), length(means), byrow = TRUE)
  })) / length(owners)
}

# A Bayesian fit's records, with their terms as a mixed model has them.
sampler_records <- function(fit, newdata, call) {
  id <- if (rlang::is_string(fit$training$call$id)) fit$training$call$id else "id"
  at <- column_position(names(newdata), id, "`newdata`", "argument", call)
  if (!is.na(at)) id <- names(newdata)[[at]]
  terms <- with_implied_term(parse_formula(fit$formula), id, call)[[1]]$random
  lapply(fit$training$records, with_intercept_terms, terms)
}

sampler_predictions <- function(new, records, fit, call) {
  if (length(new$row) == 0) {
    return(NULL)
  }
  tables <- lapply(fit$tables, of_trait, new$trait)
  fixed <- sampled_fixed_effects(new, records, NULL, call)
  random <- Map(function(term, label) {
    if (is_additive_term(term)) {
      values <- tables$breeding_values
      return((values$gebv + (values[["dominance"]] %||% 0))[term$keys[[1]][[1]]])
    }
    levels <- tables$random_effects[tables$random_effects$term == label, ]
    c(levels$estimate, 0)[match(term$group, levels$level, nrow(levels) + 1)]
  }, new$random, names(new$random))
  known <- new$offset + new_fixed_values(fixed, tables$fixed_effects$estimate)
  list(predicted = Reduce(`+`, random, known), estimable = fixed$estimable)
}

prediction_table <- function(newdata, new, predicted, se) {
  added <- Map(function(own, found) {
    is_known <- as.logical(found$estimable)
    at <- match(seq_len(nrow(newdata)), own$row[is_known])
    columns <- rlang::set_names(c("predicted", if (se) "se"))
    table <- list2DF(lapply(columns, function(name) as.numeric(found[[name]])[is_known][at]))
    table$reason <- replace(own$reason, own$row[!is_known], "fixed effects not estimable")
    table
  }, new, predicted)
  added <- stack_traits(added)
  row <- rep(seq_len(nrow(newdata)), length(new))
  gone <- data.frame(added["trait"], row = row, added["reason"])[!is.na(added$reason), ]
  warn_unpredicted(gone)
  columns <- c(
    if (length(new) > 1) added["trait"], lapply(newdata, column_rows, row),
    added[setdiff(names(added), c("trait", "reason"))]
  )
  # Columns of `newdata` give way to the result's own names.
  is_given <- (seq_along(columns) - (length(new) > 1)) %in% seq_along(newdata)
  names(columns)[order(is_given)] <- make.unique(names(columns)[order(is_given)])
  structure(new_frame(columns, length(row)), dropped = `rownames<-`(gone, NULL))
}

warn_unpredicted <- function(gone) {
  if (nrow(gone) > 0) {
    warn_cubreed("records", c(
      "{counted(length(unique(gone$row)), 'row')} of {.arg newdata} cannot be predicted, and
       {cli::qty(length(unique(gone$row)))}{?is/are} NA:
       {format_reasons(unique(gone[c('row', 'reason')])$reason)}.",
      i = "{.fn dropped} on the result lists them. {.arg without} leaves a term out."
    ))
  }
}
