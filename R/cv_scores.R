# Scores the held-out records of cross_validate(), from held_out_table().

accuracy_of <- function(table) {
  table <- table[table$weight > 0, ]
  score <- function(x, y = table$observed) weighted_score(x, y, table$weight, table$id)
  records <- score(table$gebv_within)
  # A mean is within one fold, since an individual's records in the others have trained it.
  entry <- data.table::frankv(list(table$id, table$fold), ties.method = "dense")
  by_individual <- function(x) c(rowsum(x, entry))
  total <- by_individual(table$weight)
  mean_of <- function(x) by_individual(x * table$weight) / total
  mean_weight <- total / by_individual(rep(1, nrow(table)))
  id <- table$id[match(seq_along(total), entry)]
  means <- weighted_score(mean_of(table$gebv_within), mean_of(table$observed), mean_weight, id)
  figures <- data.frame(
    records = nrow(table), predictive_ability = records$correlation, slope = records$slope
  )
  with_specific <- table[["total_within"]]
  if (!is.null(with_specific)) figures$total_ability <- score(with_specific)$correlation
  if (!is.null(table[["carryover"]])) {
    whole <- (with_specific %||% table$gebv_within) + table$carryover
    figures$record_ability <- score(whole, table$observed + table$carryover)$correlation
  }
  data.frame(figures,
    se = records$correlation_se, slope_se = records$slope_se, individuals = length(unique(id)),
    individual_ability = means$correlation, individual_se = means$correlation_se
  )
}

# The correlation of `x` and `y` and the slope of `y` on `x`, with sandwich standard errors that
# take each `individual`'s records together.
weighted_score <- function(x, y, weight, individual) {
  individuals <- length(unique(individual))
  if (individuals < 2 || all(x == x[[1]]) || all(y == y[[1]])) {
    figures <- c("correlation", "slope", "correlation_se", "slope_se")
    return(rlang::rep_named(figures, list(NA_real_)))
  }
  weight <- weight / sum(weight)
  standardise <- function(v) {
    centred <- v - sum(weight * v)
    sd <- sqrt(sum(weight * centred^2))
    list(z = centred / sd, sd = sd)
  }
  error <- function(influence) {
    if (individuals < 4) {
      return(NA_real_)
    }
    sqrt(sum(rowsum(weight * influence, individual)^2) * individuals / (individuals - 3))
  }
  x <- standardise(x)
  y <- standardise(y)
  r <- sum(weight * x$z * y$z)
  list(
    correlation = r, slope = r * y$sd / x$sd,
    correlation_se = error(x$z * y$z - r * (x$z^2 + y$z^2) / 2),
    slope_se = error(x$z * (y$z - r * x$z)) * y$sd / x$sd
  )
}

# Columns that follow all others in `$summary` and `$folds`.
later_scores <- c("se", "slope_se", "individuals", "individual_ability", "individual_se", "note")

# `reliability` is the mean of the individuals with records, in the fit to them all. `all` are
# the trait's predictions, of which these may be some.
summarise_rounds <- function(predictions, records, reliability, all = predictions) {
  rounds <- data.table::rbindlist(lapply(split(predictions, predictions$round), function(table) {
    figures <- accuracy_of(table)
    errors <- c("se", "slope_se", "individual_se")
    fold <- all$fold[all$round == table$round[[1]]]
    figures[errors] <- figures[errors] * pooling_factor(fold, records, reliability)
    figures
  }))
  data.frame(lapply(rounds, mean), sd = stats::sd(rounds$predictive_ability))
}

# The same for each `group` of the records.
summarise_groups <- function(predictions, records, reliability) {
  groups <- split(predictions, predictions$group, drop = TRUE)
  data.table::rbindlist(Map(function(own, group) {
    data.frame(group = group, summarise_rounds(own, records, reliability, predictions))
  }, groups, names(groups)))
}

# A record that is held out also trains the other folds, so its noise enters a pooled score twice:
# as the record and in others' predictions. The variance grows by the fraction of the predictions
# that is such noise, about 1 - reliability where all training records are held out in turn.
pooling_factor <- function(fold, records, reliability) {
  size <- c(table(fold))
  reused <- stats::weighted.mean((sum(size) - size) / (length(records$row) - size), size)
  sqrt(1 + reused * (1 - reliability))
}

summarise_folds <- function(predictions, folds, results) {
  data.table::rbindlist(fill = TRUE, Map(function(fold, result) {
    own <- predictions[predictions$round == fold$round & predictions$fold == fold$label, ]
    figures <- data.frame(round = fold$round, fold = fold$label, accuracy_of(own))
    if (NROW(result$diagnostics) > 0) {
      figures[c("rhat", "ess")] <- list(max(result$diagnostics$rhat), min(result$diagnostics$ess))
    }
    figures$note <- if (is.na(figures$predictive_ability)) why_no_score(own) else NA_character_
    figures
  }, folds, results))
}

why_no_score <- function(table) {
  scored <- table[table$weight > 0, ]
  if (length(unique(scored$id)) < 2) {
    "fewer than two individuals can be compared"
  } else if (all(table$gebv == 0)) {
    "the genetic variance is estimated at zero, or no relative has a record, so every gebv is 0"
  } else if (length(unique(scored$gebv_within)) == 1) {
    "every individual has the same gebv"
  } else {
    "every record is the same"
  }
}

# A line for each kind of `note`.
describe_unscored <- function(folds) {
  notes <- table(folds[["note"]])
  sprintf("No score for %s: %s.", vapply(notes, counted, "", "fold"), names(notes))
}

report_unscored <- function(folds) {
  # With one individual in each fold, only the pooled score is meant.
  lines <- if (any(folds$individuals > 1)) describe_unscored(folds)
  if (length(lines) > 0) inform_cubreed("folds", c(lines, i = "{.code $folds$note} says which."))
}

warn_new_levels <- function(predictions) {
  count <- function(marked) length(unique(predictions$row[marked]))
  alone <- count(predictions$weight == 0)
  if (any(predictions$new_level)) {
    warn_cubreed("folds", c(
      "For {counted(count(predictions$new_level), 'held-out record')}, a level of an effect cannot
       be estimated outside the fold, so individuals are compared within that level.",
      x = if (alone > 0) "{big_number(alone)} {cli::qty(alone)}{?has/have} no other individual in
                          the level, and {?is/are} not scored.",
      i = "The scores say nothing of comparisons across such levels. {.field new_level} marks the
           records."
    ))
  }
}

# A fold's R-hat may be higher than a fit's, since only averages over its records are reported.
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

describe_folds <- function(x) {
  rounds <- max(x$folds$round)
  paste0(
    counted(length(unique(x$folds$fold)), "fold"), if (rounds > 1) paste0(", ", rounds, " times"),
    ", seed ", x$settings$seed
  )
}

#' @export
print.cubreed_validation <- function(x, digits = 3, ...) {
  rounds <- max(x$folds$round)
  writeLines(paste("<Cross-validation>", describe_folds(x)))
  shown <- function(table, hidden) {
    if (all(table$individuals == table$records)) hidden <- c(hidden, later_scores[3:5])
    table[!names(table) %in% hidden]
  }
  print_table("Pooled", shown(x$summary, if (rounds == 1) "sd"), digits)
  if (!is.null(x[["groups"]])) {
    hidden <- c(if (rounds == 1) "sd", "slope_se")
    print_table("By group", shown(x$groups, hidden), digits, most = 20)
  }
  hidden <- c(if (rounds == 1) "round", "slope_se", "individuals", "individual_se", "note")
  print_table("By fold", shown(x$folds, hidden), digits, most = 20)
  unscored <- describe_unscored(x$folds)
  if (length(unscored) > 0) writeLines(c("", unscored))
  invisible(x)
}
