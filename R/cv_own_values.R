# What a fold's mixed model predicts for its held-out records (R/reml_predict.R). Each random effect
# of a record counts in one of
#   gebv       the additive value of whoever's record it is, in the record's own environment
#   specific   the rest of their genetic value: dominance, or specific combining ability
#   carryover  their own further effects, such as a permanent environment
#   others     anything else
# The record is scored net of the last two.

# By term of one trait's `records`, where each of its roles counts. A model that relates none of
# the records' subjects is scored on whomever it does relate, or else on all its random terms.
role_shares <- function(records) {
  additive <- if (has_kind(records$random, "genetic")) "genetic" else "related"
  by_role <- function(f) {
    lapply(records$random, function(term) {
      vapply(seq_along(term_roles(term)), function(role) {
        variable <- function(part) label_of(part$variables[[min(role, length(part$variables))]])
        f(part_kinds(term$parts), vapply(term$parts, variable, "") %in% records$subjects)
      }, "")
    })
  }
  relates <- function(kinds) !kinds %in% c("factor", "ar1")
  rules <- list(
    function(kinds, is_own) {
      own <- kinds[is_own & relates(kinds)]
      if (length(own) > 0) {
        return(if (identical(own, additive)) "gebv" else "specific")
      }
      if (any(is_own)) "carryover" else "others"
    },
    function(kinds, is_own) if (any(is_own | relates(kinds))) "gebv" else "others",
    function(kinds, is_own) "gebv"
  )
  for (rule in rules) {
    shares <- by_role(rule)
    if ("gebv" %in% unlist(shares)) break
  }
  shares
}

own_terms <- function(records) {
  is_own <- function(shares) any(shares %in% c("gebv", "specific"))
  records$random[vapply(role_shares(records), is_own, TRUE)]
}

# What held_out_table() needs of a `fold`, from the `solution` of its training records.
mixed_fold_result <- function(fold, solution, point) {
  trait <- solution$model$traits[[fold$test$trait]]
  means <- function(test) {
    lapply(new_roles(solution, test), function(role) role_means(role, solution) * trait$scale)
  }
  result <- split_held_out(
    fold, means, fixed_estimates(trait, point), trait$genetic_covariates,
    shared_residuals(solution, fold) * trait$scale, solution$context$call
  )
  c(result, list(backend = solution$context$backend))
}

# `means(records)` gives what each role of each term adds to those records. `fixed` are the
# estimates, which end with those of the genetic `covariates`, and `shared` is from
# shared_residuals().
split_held_out <- function(fold, means, fixed, covariates, shared, call) {
  test <- fold$test
  shares <- role_shares(test)
  test$random <- Map(with_average_level, test$random, fold$train$random, list(fold), list(call))
  means <- means(test)
  total <- function(share) Reduce(`+`, means[unlist(shares) == share], numeric(length(test$row)))
  values <- data.frame(gebv = total("gebv"))
  covariates <- new_covariates(test, fold$train, covariates$by_individual)
  if (!is.null(covariates)) {
    estimate <- utils::tail(fixed, ncol(covariates))
    values$gebv <- values$gebv + c(covariates %*% replace(estimate, is.na(estimate), 0))
  }
  values$specific <- if ("specific" %in% unlist(shares)) total("specific")
  own <- names(own_terms(test))
  carryover <- total("carryover") + shared
  list(
    values = values, fixed = fixed, others = total("others") + carryover, carryover = carryover,
    grouped = setdiff(names(Filter(function(x) length(x$keys) == 0, test$random)), own)
  )
}

# What the residuals of a row's other traits predict of that of each held-out record.
shared_residuals <- function(solution, fold) {
  term <- solution$model$terms$residual
  test <- fold$test
  level <- match(test$row, solution$rows)
  own <- which(term$columns$trait == test$trait)
  group <- as.character(test$residual_group %||% character(length(test$row)))
  column <- own[match(group, term$columns$column[own])]
  effects <- solution$sums$residual %*% solution$values$residual$covariance
  shared <- effects[cbind(level, column)] * sqrt(mean(fold$train$weight) / test$weight)
  replace(shared, is.na(shared), 0)
}

# For each factor on the left of a term's bar, the level of each record. A factor that has no
# columns of its own, as in `0 + a:b`, is left out.
design_factors <- function(term) {
  factors <- Map(function(levels, name) {
    at <- match(paste0(deparse(rlang::sym(name), backtick = TRUE), levels), colnames(term$design))
    if (all(is.na(at))) at <- match(paste0(name, levels), colnames(term$design))
    if (!anyNA(at[-1]) && !all(is.na(at))) {
      codes <- term$design[, at[!is.na(at)], drop = FALSE] %*% which(!is.na(at))
      structure(as.integer(pmax(1, codes)), levels = levels, class = "factor", columns = at)
    }
  }, term$coding$levels, names(term$coding$levels))
  Filter(Negate(is.null), factors)
}

# A held-out record in an environment that its fold has never seen takes the mean of the columns of
# the others. Independent columns say nothing of each other, so a new one adds nothing.
with_average_level <- function(test, train, fold, call) {
  if (test$form == "diag") {
    return(test)
  }
  trained <- design_factors(train)
  for (name in names(trained)) {
    seen <- tabulate(trained[[name]], nlevels(trained[[name]])) > 0
    at <- attr(trained[[name]], "columns")
    is_new <- !seen[as.integer(design_factors(test)[[name]])]
    test$design[is_new, at[!is.na(at)]] <- rep((seen / sum(seen))[!is.na(at)], each = sum(is_new))
  }
  unseen <- colnames(test$design)[colSums(train$design != 0) == 0 & colSums(test$design != 0) > 0]
  if (length(unseen) > 0) {
    abort_cubreed("folds", c(
      "Outside fold {.val {fold$label}}, no record has {.field {unseen}} of
       {.code {test$written}}.",
      i = "A new level can be predicted only if its factor is in no interaction on the left of the
           bar. Choose folds that each leave some of its records."
    ), call = call)
  }
  test
}

# The environment of each of a trait's records: the levels of the factors that its own genetic
# value depends on. It is NULL if there are none.
record_environments <- function(records) {
  factors <- lapply(unname(own_terms(records)), function(term) {
    factors <- design_factors(term)
    crossed <- part_labels(term$parts)[part_kinds(term$parts) == "factor"]
    if (length(term$keys) > 0 && length(crossed) > 0) factors[[toString(crossed)]] <- term$group
    factors
  })
  factors <- unlist(factors, recursive = FALSE)
  if (length(factors) > 0) combine_levels(factors[!duplicated(names(factors))])
}
