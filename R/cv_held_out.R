# A fold's held-out records, net of every effect that is not the individual's own:
#   observed = record - fixed effects - random effects,
# with the estimates from the fold's training records. A `result` is from fold_result() or
# mixed_fold_result().

held_out_table <- function(fold, result, ids) {
  test <- fold$test
  fixed <- fixed_values(fold$train$frame, result$fixed, test$frame, has_finite_effects(fold$train))
  random <- random_values(fold, result)
  observed <- if (is.null(test$class)) {
    test$response - fixed$value - random$value
  } else {
    sd <- sqrt(result$variance - random$variance + 1 / test$weight)
    observed_liability(test$class, result$cuts, fixed$value + random$value + test$offset, sd)
  }
  new_levels <- c(fixed$new_levels, random$new_levels)
  specific <- result$values[["dominance"]] %||% result$values[["specific"]]
  predicted <- cbind(result$values$gebv, result$values$gebv + (specific %||% 0))
  carryover <- result[["carryover"]] %||% 0
  within <- within_levels(cbind(observed, predicted, carryover), new_levels, test$weight)
  table <- data.frame(
    round = fold$round, fold = fold$label, row = test$row, id = ids[test$individual],
    observed = within[, 1], result$values,
    new_level = Reduce(`|`, lapply(new_levels, Negate(is.na)), FALSE)
  )
  table$class <- if (!is.null(test$class)) as.character(test$class)
  table$weight <- test$weight * !is_alone(new_levels, test$individual)
  table$gebv_within <- within[, 2]
  table$total_within <- if (!is.null(specific)) within[, 3]
  table$carryover <- within[, 4]
  table
}

# The `value` of the random effects that the fold has estimated for each held-out record, and the
# `variance` of their terms. `new_levels` is as from fixed_values().
random_values <- function(fold, result) {
  if (!is.null(result[["others"]])) {
    groups <- function(records) lapply(records$random[result$grouped], `[[`, "group")
    new_levels <- new_random_levels(fold, groups(fold$train), groups(fold$test))
    return(list(value = result$others, variance = 0, new_levels = new_levels))
  }
  known <- list(value = 0, variance = 0)
  for (term in names(fold$test$groups)) {
    own <- result$random[[term]]
    estimate <- own$estimate[match(as.character(fold$test$groups[[term]]), own$level)]
    known$value <- known$value + replace(estimate, is.na(estimate), 0)
    known$variance <- known$variance + own$variance * !is.na(estimate)
  }
  c(known, list(new_levels = new_random_levels(fold, fold$train$groups, fold$test$groups)))
}

# For each independent term, `train` and `test` have the levels of those records.
new_random_levels <- function(fold, train, test) {
  individual <- c(fold$train$individual, fold$test$individual)
  Filter(Negate(is.null), Map(function(seen, level) {
    if (groups_individuals(c(seen, level), individual)) {
      replace(as.integer(level), level %in% levels(seen), NA)
    }
  }, train, test))
}

# The expected_excess() of each class has only a fraction of the liability's variance, and its
# regression on a prediction shrinks by as much. Dividing by that fraction restores the slope.
observed_liability <- function(class, cuts, mean, sd) {
  limits <- c(-Inf, cuts, Inf)
  kept <- lapply(seq_len(nlevels(class)), function(k) {
    chance <- stats::pnorm(limits[[k + 1]], mean, sd) - stats::pnorm(limits[[k]], mean, sd)
    chance * expected_excess(k, cuts, mean, sd)^2
  })
  expected_excess(class, cuts, mean, sd) * sum(sd^2) / sum(unlist(kept))
}

# What weighted least squares on the `new_levels` leaves of the `columns`. Crossed terms are removed
# in turn until nothing moves.
within_levels <- function(columns, new_levels, weight) {
  new_levels <- Filter(function(level) !all(is.na(level)), new_levels)
  for (round in seq_len(if (length(new_levels) > 1) 1000 else 1)) {
    before <- columns
    for (level in new_levels) {
      rows <- !is.na(level)
      columns[rows, ] <- centre_within(
        columns[rows, , drop = FALSE], factor(level[rows]), weight[rows]
      )$centred
    }
    if (all(colSums((columns - before)^2) <= 1e-16 * colSums(before^2))) break
  }
  unname(columns)
}

# Whether each record is in a new level that has no other individual to compare it with.
is_alone <- function(new_levels, individual) {
  Reduce(`|`, init = FALSE, lapply(new_levels, function(level) {
    with_others <- level[individual != individual[match(level, level)]]
    !is.na(level) & !level %in% with_others
  }))
}
