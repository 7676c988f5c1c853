# The checks of R/fit_integrity.R for what a Bayesian fit of a mixed model adds to those of
# R/fit_integrity_models.R: its priors, its runs, and the mean effects of R/bayes_mixed_predict.R.

check_sampled_training <- function(fit) {
  check_mixed_inputs(fit)
  training <- fit$training
  traits <- names(fit$traits)
  models <- model_traits(training)
  require_fields(fit, "fit", timing = is.numeric)
  require_fields(training, "fit$training",
    priors = named_by(traits), fitted = named_by(traits), runs = named_by(names(models)),
    sweep = function(x) rlang::is_string(x, c("sparse", "full")),
    marker_sets = optional(factor_of(NROW(training[["genotypes"]]$map))),
    effects = function(x) identical(lapply(x, `[[`, "traits"), unname(models))
  )
  for (trait in traits) {
    require_fields(training$priors[[trait]], paste0("fit$training$priors$", trait),
      markers = are_priors, residual = are_priors,
      random = function(x) is.list(x) && all(vapply(x, are_priors, TRUE))
    )
    require_fields(training$fitted[[trait]], paste0("fit$training$fitted$", trait),
      fitted = numbers(length(training$records[[trait]]$row))
    )
    for (own in models) if (trait %in% own) check_stored_run(fit, trait, most_traced, toString(own))
  }
  for (k in seq_along(models)) {
    check_stored_effects(fit, k)
    check_stored_columns(fit, k)
  }
}

# A prior, or a list of them by set of markers.
are_priors <- function(x) {
  if (!inherits(x, "cubreed_prior")) {
    return(is_named_list(x) && all(vapply(x, are_priors, TRUE)))
  }
  variance <- x[["genetic_variance"]] %||% x[["variance"]]
  is_sound <- is_number(x$df) && x$df > 2 && optional(numbers(max(1, length(variance))))(variance)
  is_sound && (inherits(x, "cubreed_variance_prior") || all(
    rlang::is_string(x$name), numbers(2:8, 0)(x$classes), diff(x$classes) > 0,
    optional(numbers(length(x$classes), 0))(x[["shares"]]), rlang::is_bool(x$own_variances),
    rlang::is_bool(x$estimate_scale), optional(numbers(1, 0))(x[["pleiotropy"]])
  ))
}

# The effects of the `k`th model.
check_stored_effects <- function(fit, k) {
  effects <- fit$training$effects[[k]]
  path <- sprintf("fit$training$effects[[%d]]", k)
  columns <- term_columns(fit$training$records[effects$traits])
  require_fields(effects, path, terms = function(x) {
    is.list(x) && identical(as.character(names(x)), setdiff(names(columns), "residual"))
  })
  for (label in names(effects$terms)) {
    term <- effects$terms[[label]]
    shape <- c(NROW(term$places), nrow(columns[[label]]))
    has_shape <- function(x) identical(dim(x), shape) && numbers(prod(shape))(x)
    require_fields(term, paste0(path, "$terms$`", label, "`"),
      places = are_places, mean = has_shape,
      columns = function(x) {
        identical(as.list(x), as.list(columns[[label]][c("trait", "role", "column")]))
      },
      weights = optional(has_shape, !is.null(term[["parts"]]))
    )
  }
}

# Sorting or subsetting a table's rows gives them names.
are_places <- function(x) {
  is_table(x) && .row_names_info(x) <= 0 && optional(factor_of(nrow(x)))(x[[".group"]]) &&
    all(vapply(x[names(x) != ".group"], whole(nrow(x), 1), TRUE))
}

# Each of a model's predictors holds one column of its stored draws.
check_stored_columns <- function(fit, k) {
  fitted <- fit$models[[k]]
  counts <- vapply(fit$traits[fitted$traits], function(trait) {
    sum(lengths(trait_predictors(trait)) > 0)
  }, 0L)
  require_fields(fitted, sprintf("fit$models[[%d]]", k), stored = optional(function(x) {
    is_table(x) && whole(sum(counts), 1)(x$predictor) &&
      all(x$predictor <= counts[x$trait]) && !anyDuplicated(x)
  }, sum(counts) > 0))
}
