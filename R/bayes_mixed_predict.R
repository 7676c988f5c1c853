# Predicts records from the posterior means of a mixed model's effects.

# What a fit keeps of a model to predict from: its `traits`, the `residual` covariance matrix, and
# by term the `places`, `columns` and `mean` of its effects. A product of relations has levels only
# where there are records. Any other place is predicted by its relations with those, times
# `weights`.
effect_means <- function(posterior, effects, traits) {
  described <- posterior$model$described
  terms <- Map(function(own, term) {
    kept <- c(own[c("places", "mean")], list(columns = term$columns[c("trait", "role", "column")]))
    block <- Find(function(x) x$label == term$label, posterior$model$blocks)
    if (ncol(term$places) > 1 && block$relation$kind == "dense") {
      dense <- posterior$model$terms[[block$sources[[1]]$name]]$dense
      sorted <- match_places(own$places, block$places)
      inverse_root <- dense$weight * dense$loadings / rep(dense$eigenvalues, each = length(sorted))
      inverse_root <- inverse_root[sorted, , drop = FALSE]
      kept$weights <- inverse_root %*% crossprod(inverse_root, own$mean)
      kept$parts <- term$parts
    }
    kept
  }, effects, described$terms[names(effects)])
  residual <- described$terms$residual$columns
  list(
    traits = names(traits), terms = terms, residual_columns = residual[c("trait", "column")],
    residual = matrix(rowMeans(posterior$covariances$residual), nrow(residual)),
    recipes = if (any(lengths(lapply(terms, `[[`, "weights")) > 0)) described$recipes
  )
}

# For each role of each term of some `records` of one trait, what it adds to each. A new level of an
# independent term adds nothing.
sampled_roles <- function(records, means, relations, context) {
  unlist(recursive = FALSE, unname(Map(function(term, label) {
    own <- means$terms[[label]]
    Map(function(places, role) {
      names(places) <- names(own$places)[match_place_names(places, own$places)]
      effects <- place_effects(own, places, relations, means$recipes, context)
      columns <- which(own$columns$trait == records$trait & own$columns$role == role)
      at <- match(own$columns$column[columns], colnames(term$design))
      rowSums(term$design[, at, drop = FALSE] * effects[, columns, drop = FALSE])
    }, record_places(term), term_roles(term))
  }, records$random, names(records$random))))
}

# A trait whose genetic(id) is the direct part of another's genetic(id, dam) has its own label.
match_place_names <- function(places, known) {
  at <- match(names(places), names(known))
  replace(at, is.na(at), setdiff(seq_along(known), at))
}

place_effects <- function(own, places, relations, recipes, context) {
  at <- match_places(places, own$places)
  effects <- own$mean[at, , drop = FALSE]
  effects[is.na(at), ] <- 0
  if (!is.null(own$weights) && anyNA(at)) {
    for (name in names(recipes)) relations[[name]]$recipe <- recipes[[name]]
    for (rows in in_batches(which(is.na(at)), 4096)) {
      new <- list2DF(lapply(places[names(own$places)], `[`, rows))
      related <- relate_places(own, new, own$places, relations, NULL, context)
      effects[rows, ] <- related %*% own$weights
    }
  }
  effects
}

# For each of a trait's own records, as fitted_records() gives them, with what is `fitted`.
mixed_fitted_records <- function(records, means, traits, system) {
  roles <- sampled_roles(records, means, system$relations, system$context)
  result <- traits[[records$trait]]
  by_individual <- system$model$traits[[records$trait]]$genetic_covariates$by_individual
  covariates <- new_covariates(records, records, by_individual)
  estimate <- system$covariates$estimate[system$covariates$trait == records$trait]
  genetic <- if (is.null(covariates)) 0 else c(covariates %*% estimate)
  fixed <- fixed_values(records$frame, result$tables$fixed_effects$estimate)$value
  fitted <- Reduce(`+`, roles, fixed + genetic + records$offset)
  is_own <- unlist(Map(function(term, label) {
    label %in% value_terms(records) & term_roles(term) %in% records$subjects
  }, records$random, names(records$random)))
  residual <- if (is.null(records$class)) {
    records$response + records$offset - fitted
  } else {
    expected_excess(records$class, result$liability$cuts, fitted, 1 / sqrt(records$weight))
  }
  gebv <- Reduce(`+`, roles[is_own], genetic + 0 * fitted)
  list(fitted = fitted, residual = residual, gebv = gebv)
}

# As mixed_predictions(), for each trait's `new` records.
sampled_predictions <- function(fit, new, context) {
  setting <- mixed_setting(fit$training, context)
  training <- fit$training
  unlist(recursive = FALSE, lapply(unname(training$effects), function(means) {
    records <- training$records[means$traits]
    base <- related_individuals(records, "genetic")
    covariates <- genetic_covariates(records, training, base, context$threads, context$call)
    Map(function(own, one, covariates) {
      if (length(own$row) == 0) {
        return(NULL)
      }
      fixed <- sampled_fixed_effects(own, one, covariates, context$call)
      estimate <- of_trait(fit$tables$fixed_effects, own$trait)$estimate
      roles <- sampled_roles(own, means, setting$relations, setting$context)
      known <- own$offset + new_fixed_values(fixed, estimate)
      list(predicted = Reduce(`+`, roles, known), estimable = fixed$estimable)
    }, new[means$traits], records, covariates)
  }))
}

# As new_fixed_effects(). Only the coding of the equations is used, and that does not depend on the
# response. So a threshold trait, which has none, is given any that varies.
sampled_fixed_effects <- function(new, records, covariates, call) {
  records$response <- records$response %||% sin(seq_along(records$row))
  equations <- suppressWarnings(classes = "cubreed_warning_formula", {
    fixed_equations(records, records$weight / mean(records$weight), covariates$by_record, call)
  })
  covariates <- new_covariates(new, records, covariates$by_individual)
  new_fixed_effects(equations, records, new, covariates, call)
}

# The variances of the values that a predictor's stored draws give to some genotypes. The error of a
# known gene's effect counts as independent of the others', which errs on the high side.
sampled_errors <- function(predictor, genotypes, mates, context) {
  backend <- context$backend %||% choose_value_backend(context, genotypes, list(predictor))
  draws <- effect_draws(predictor, mates_or_own(mates, predictor))
  variance <- with_engine_errors(call = context$call, {
    cpp_value_variances(draws, genotypes, backend, context$threads)
  })
  genes <- predictor[["gene_errors"]]
  of_genes <- if (!is.null(genes)) {
    cpp_project(genotypes, predictor$mean, genes, genes, context$threads)$sum_of_squares
  }
  variance * predictor$draw_scale^2 + (of_genes %||% 0)
}
