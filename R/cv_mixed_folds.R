# Fits the folds of a Bayesian mixed model (R/cv_fit_folds.R), one at a time.

#' @export
new_refit.cubreed_bayes_mixed <- function(fit, lengths, seed, context) {
  training <- fit$training[!names(fit$training) %in% c("call", "fitted", "effects", "runs")]
  check_has_random_terms(training, context$call)
  structure(class = "cubreed_bayes_mixed_refit", list(
    training = training, chains = fold_chain_settings(fit, lengths, seed, context),
    root = pedigree_parts(rooted_relations(training, context$threads))
  ))
}

#' @export
settle_for_folds.cubreed_bayes_mixed_refit <- function(refit, tasks, context) {
  if (context$is_settled) {
    return(context)
  }
  setting <- mixed_setting(refit$training, context, refit$root)
  model <- suppressWarnings(classes = "cubreed_warning_formula", {
    sampled_fold_model(task_folds(tasks[[1]]), setting)$model
  })
  settings <- refit$chains[[1]]
  work <- sampler_work(list(model), setting$panel, settings$chains, settings$iterations)
  settle_device(context, rep(work, length(tasks)))
}

#' @export
fit_folds.cubreed_bayes_mixed_refit <- function(refit, tasks, context) {
  setting <- mixed_setting(refit$training, context, refit$root)
  fit_fold_groups(split(tasks, seq_along(tasks)), context, function(tasks, context) {
    task <- tasks[[1]]
    folds <- task_folds(task)
    settings <- c(refit$chains[[folds[[1]]$train$trait]], threads = context$threads)
    own <- sampled_fold_model(folds, setting)
    task$model <- own$model
    task$run <- lengthen_run(task$run %||% new_run(settings$chains), settings$iterations, settings)
    sampled <- run_chains(list(task), setting$panel, settings, context)[[1]]
    setting$training$records[names(own$records)] <- own$records
    fitted <- mixed_result(own$model, sampled$run, sampled$diagnostics, setting, settings)
    results <- lapply(folds, sampled_fold_result, fitted, own, setting)
    results <- lapply(results, c, backend = sampled$run$backend)
    if (is.null(task[["folds"]])) results else list(results)
  })
}

# As fold_model().
sampled_fold_model <- function(folds, setting) {
  records <- fold_records(setting$training, folds)
  fold <- folds[[1]]
  label <- enc2utf8(paste(toString(names(records)), fold$round, fold$label, sep = "\n"))
  model <- in_fold(fold, mixed_sampler_model(records, setting, label), setting$context$call)
  list(model = model, records = records)
}

sampled_fold_result <- function(fold, fitted, own, setting) {
  trait <- fitted$traits[[fold$test$trait]]
  means <- function(test) sampled_roles(test, fitted$effects, setting$relations, setting$context)
  covariates <- own$model$described$traits[[fold$test$trait]]$genetic_covariates
  fixed <- trait$tables$fixed_effects$estimate
  fixed <- utils::head(fixed, length(fixed) - length(trait[["liability"]]$cuts))
  result <- split_held_out(
    fold, means, fixed, covariates, sampled_residuals(fold, fitted, own$records),
    setting$context$call
  )
  components <- trait$tables$variance_components
  c(result, list(
    cuts = trait[["liability"]]$cuts, diagnostics = trait$diagnostics,
    variance = sum(components$estimate[components$term == "genetic"])
  ))
}

# As shared_residuals(), by the regression on the mean residuals of the row's other traits.
sampled_residuals <- function(fold, fitted, records) {
  test <- fold$test
  others <- records[names(records) != test$trait]
  shared <- numeric(length(test$row))
  if (length(others) == 0) {
    return(shared)
  }
  columns <- fitted$effects$residual_columns
  group <- as.character(test$residual_group %||% character(length(test$row)))
  column_of <- function(trait) match_places(data.frame(trait, column = group), columns)
  known <- vapply(others, function(one) {
    (fitted$fitted[[one$trait]]$residual * sqrt(one$weight))[match(test$row, one$row)]
  }, shared)
  known <- matrix(known, length(shared))
  at <- cbind(column_of(test$trait), matrix(vapply(names(others), column_of, seq_along(shared)), length(shared)))
  at[, -1][is.na(known)] <- NA
  covariance <- fitted$effects$residual
  for (rows in split(seq_along(shared), data.table::frankv(as.data.frame(at), ties.method = "dense"))) {
    own <- at[rows[[1]], ]
    has <- which(!is.na(own[-1]))
    if (is.na(own[[1]]) || length(has) == 0) next
    slope <- solve(covariance[own[-1][has], own[-1][has]], covariance[own[-1][has], own[[1]]])
    shared[rows] <- known[rows, has, drop = FALSE] %*% slope
  }
  shared / sqrt(test$weight)
}
