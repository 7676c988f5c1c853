# Fits the folds of a Bayesian mixed model (R/cv_fit_folds.R), one at a time.

# A result for each of the task's folds. `chains` has each trait's settings.
fit_sampled_fold <- function(task, chains, setting, context) {
  folds <- task_folds(task)
  settings <- c(chains[[folds[[1]]$train$trait]], threads = context$threads)
  own <- sampled_fold_model(folds, setting)
  task$model <- own$model
  task$run <- lengthen_run(task$run %||% new_run(settings$chains), settings$iterations, settings)
  sampled <- run_chains(list(task), setting$panel, settings, context)[[1]]
  setting$training$records[names(own$records)] <- own$records
  fitted <- mixed_result(own$model, sampled$run, sampled$diagnostics, setting, settings)
  results <- lapply(folds, sampled_fold_result, fitted, own, setting)
  lapply(results, c, backend = sampled$run$backend)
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
  shared <- sampled_residuals(fold, fitted, own$records)
  result <- split_held_out(fold, means, fixed, covariates, shared$value, setting$context$call)
  c(result, list(
    cuts = trait[["liability"]]$cuts, diagnostics = trait$diagnostics,
    variance = unexplained_variance(fold, trait$tables$variance_components) - shared$variance
  ))
}

# For each held-out record, the variance of the random effects that are not taken from it: its own
# genetic value, and any level of an independent term that the fold has not seen.
unexplained_variance <- function(fold, components) {
  variance_of <- function(label) sum(components$estimate[components$term == label])
  by_term <- Map(function(term, label, shares) {
    if (all(shares %in% c("gebv", "specific"))) {
      return(variance_of(label))
    }
    is_new <- length(term$keys) == 0 & !term$group %in% fold$train$random[[label]]$group
    if (any(is_new)) variance_of(label) * is_new else 0
  }, fold$test$random, names(fold$test$random), role_shares(fold$test))
  Reduce(`+`, by_term, variance_of("genetic"))
}

# As shared_residuals(), by the regression on the mean residuals of the row's other traits. It gives
# the `value`, and the `variance` that the regression explains.
sampled_residuals <- function(fold, fitted, records) {
  test <- fold$test
  others <- records[names(records) != test$trait]
  count <- length(test$row)
  shared <- explained <- numeric(count)
  columns <- fitted$effects$residual_columns
  group <- as.character(test$residual_group %||% character(count))
  column_of <- function(trait) match_places(data.frame(trait, column = group), columns)
  known <- matrix(nrow = count, vapply(others, function(one) {
    (fitted$fitted[[one$trait]]$residual * sqrt(one$weight))[match(test$row, one$row)]
  }, shared))
  at <- matrix(vapply(c(test$trait, names(others)), column_of, integer(count)), count)
  at[cbind(FALSE, is.na(known))] <- NA
  covariance <- fitted$effects$residual
  pattern <- data.table::frankv(as.data.frame(at), ties.method = "dense")
  for (rows in split(seq_len(count), pattern)) {
    own <- at[rows[[1]], 1]
    has <- which(!is.na(at[rows[[1]], -1]))
    if (is.na(own) || length(has) == 0) next
    seen <- at[rows[[1]], has + 1]
    slope <- solve(covariance[seen, seen], covariance[seen, own])
    shared[rows] <- known[rows, has, drop = FALSE] %*% slope
    explained[rows] <- sum(slope * covariance[seen, own])
  }
  list(value = shared / sqrt(test$weight), variance = explained / test$weight)
}
