# Scores the held-out records of cross_validate(). A `result` is from fold_result().

held_out_table <- function(fold, result, ids) {
  test <- fold$test
  fixed <- fixed_values(fold$train$frame, result$fixed, test$frame, has_finite_effects(fold$train))
  observed <- if (is.null(test$class)) {
    test$response - fixed$value
  } else {
    sd <- sqrt(result$variance + 1 / test$weight)
    observed_liability(test$class, result$cuts, fixed$value + test$offset, sd)
  }
  table <- data.frame(
    round = fold$round, fold = fold$label, row = test$row, id = ids[test$individual],
    observed = observed, result$values, new_level = fixed$unseen
  )
  table$class <- if (!is.null(test$class)) as.character(test$class)
  table
}

# A class keeps only part of a liability's variance, and its regression on anything shrinks as much.
observed_liability <- function(class, cuts, mean, sd) {
  limits <- c(-Inf, cuts, Inf)
  kept <- lapply(seq_len(nlevels(class)), function(k) {
    chance <- stats::pnorm(limits[[k + 1]], mean, sd) - stats::pnorm(limits[[k]], mean, sd)
    chance * expected_excess(k, cuts, mean, sd)^2
  })
  expected_excess(class, cuts, mean, sd) * sum(sd^2) / sum(unlist(kept))
}

accuracy_of <- function(table) {
  with_observed <- function(x) {
    varies <- nrow(table) > 1 && stats::sd(x) > 0 && stats::sd(table$observed) > 0
    if (isTRUE(varies)) stats::cor(x, table$observed) else NA_real_
  }
  ability <- with_observed(table$gebv)
  figures <- data.frame(
    records = nrow(table), predictive_ability = ability,
    slope = ability * stats::sd(table$observed) / stats::sd(table$gebv)
  )
  if (!is.null(table[["dominance"]])) {
    figures$total_ability <- with_observed(table$gebv + table$dominance)
  }
  figures
}

summarise_rounds <- function(predictions) {
  rounds <- lapply(split(predictions, predictions$round), accuracy_of)
  rounds <- data.table::rbindlist(rounds)
  data.frame(lapply(rounds, mean), sd = stats::sd(rounds$predictive_ability))
}

summarise_folds <- function(predictions, folds, results) {
  data.table::rbindlist(fill = TRUE, Map(function(fold, result) {
    own <- predictions[predictions$round == fold$round & predictions$fold == fold$label, ]
    figures <- data.frame(round = fold$round, fold = fold$label, accuracy_of(own))
    if (NROW(result$diagnostics) > 0) {
      figures[c("rhat", "ess")] <- list(max(result$diagnostics$rhat), min(result$diagnostics$ess))
    }
    figures
  }, folds, results))
}

warn_new_levels <- function(predictions) {
  rows <- unique(predictions$row[predictions$new_level])
  if (length(rows) > 0) {
    warn_cubreed("folds", c(
      "For {counted(length(rows), 'held-out record')}, a fixed level cannot be estimated outside
       the fold, and is taken as the average one.",
      i = "{.field new_level} marks them. Compare {.code $folds} with the pooled figures, or fit the
           term as random."
    ))
  }
}

# Averages over records are what is reported, so folds get more room than a fit does.
warn_unconverged_folds <- function(folds) {
  poor <- which(folds[["rhat"]] > 1.1)
  if (length(poor) > 0) {
    warn_cubreed("convergence", c(
      "The chains of {counted(length(poor), 'fold')} have not converged: R-hat is up to
       {sprintf('%.2f', max(folds$rhat[poor]))}.",
      i = "{.code $folds} has each fold's figures. Give more {.arg iterations}."
    ))
  }
}

#' @export
print.cubreed_validation <- function(x, digits = 3, ...) {
  rounds <- max(x$folds$round)
  writeLines(paste0(
    "<Cross-validation> ", counted(length(unique(x$folds$fold)), "fold"),
    if (rounds > 1) paste0(", ", rounds, " times"), ", seed ", x$settings$seed
  ))
  print_table("Pooled", x$summary[rounds > 1 | names(x$summary) != "sd"], digits)
  print_table("By fold", x$folds[rounds > 1 | names(x$folds) != "round"], digits, most = 20)
  invisible(x)
}
