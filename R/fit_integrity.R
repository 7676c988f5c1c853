# A fit is a plain list that users can edit, and its fields refer to each other by position. These
# checks refuse one whose fields no longer line up. A number that was changed in place is taken as
# meant. The engines check their own input too (src/bind_input.h), but cannot see IDs.

# What every use of a fit reads.
check_fit_outline <- function(fit, call = caller_env()) {
  with_damage_errors("The fit", call, {
    require_fields(fit, "fit", traits = is_named_list, tables = is_named_list, settings = is.list)
    require_fields(fit$tables, "fit$tables", !!!lapply(fit$tables, function(table) is_table))
  })
}

# What a prediction reads.
check_fit_predictors <- function(fit, call = caller_env()) {
  with_damage_errors("The fit", call, {
    require_fields(fit, "fit", map = is_table, ploidy = whole(1, 1, 32))
    listed <- fit$tables$marker_effects
    # A trait whose formula has related() in place of genetic() has no marker effects.
    predictors <- Filter(function(x) !is.null(x[[1]]), lapply(fit$traits, trait_predictors))
    require_fields(fit$map, "fit$map", marker = function(x) {
      identical(rep(x, sum(lengths(predictors))), listed$marker)
    })
    require_fields(fit, "fit", traits = function(x) {
      identical(names(predictors), unique(listed$trait))
    })
    for (trait in names(predictors)) lapply(predictors[[trait]], check_predictor, fit, trait)
  })
}

# What a use of the training data reads.
check_fit_training <- function(fit, call = caller_env()) {
  if (!is.null(fit$map)) check_fit_predictors(fit, call)
  with_damage_errors("The fit", call, {
    is_mixed <- inherits(fit, "cubreed_gblup") && (fit$format > 1 || !is.null(fit[["models"]]))
    if (inherits(fit, "cubreed_bayes_mixed")) {
      check_sampled_training(fit)
    } else if (is_mixed) {
      check_mixed_training(fit)
    } else {
      check_marker_training(fit)
    }
  })
}

# A Bayesian fit, or a GBLUP fit of format 1.
check_marker_training <- function(fit) {
  ids <- training_ids(fit)
  traits <- names(fit$traits)
  require_fields(fit$training, "fit$training", records = named_by(traits))
  check_effect_tables(fit$tables, traits)
  require_fields(fit$tables$breeding_values, "fit$tables$breeding_values",
    id = same_as(rep(ids, length(traits))), trait = same_as(rep(traits, each = length(ids))),
    gebv = numbers(length(ids) * length(traits)), dominance = optional(is.numeric)
  )
  for (trait in traits) check_stored_records(fit, trait, length(ids))
  if (inherits(fit, "cubreed_bayes")) {
    require_fields(fit$training, "fit$training",
      priors = named_by(traits), runs = named_by(traits), directional = rlang::is_bool,
      sweep = optional(function(x) rlang::is_string(x, c("sparse", "full")))
    )
    require_fields(fit, "fit", timing = is.numeric)
    for (trait in traits) check_stored_priors(fit, trait)
    for (trait in traits) check_stored_run(fit, trait, length(ids))
  } else if (!is.null(fit$map)) {
    for (trait in traits) check_stored_system(fit, trait)
  }
}

check_predictor <- function(predictor, fit, trait) {
  path <- paste0("fit$traits$", trait, "$predictor")
  markers <- nrow(fit$map)
  is_current <- !is.null(predictor$variance_ratio)
  # Some of a trait's components may have dominance effects, and others none.
  listed <- fit$tables$marker_effects
  has <- unique(!is.na(listed[["dominance"]][listed$trait == trait] %||% NA))
  require_fields(predictor, path,
    mean = numbers(markers, 0, may_lack = TRUE), effect = numbers(markers),
    gene_variance = optional(numbers(1, 0)),
    effect_variance = numbers(c(1, markers), 0), variance_ratio = optional(numbers(1, 0)),
    count_variance = optional(numbers(markers, 0), is_current),
    missing_variance = optional(numbers(markers, 0), is_current),
    dominance = optional(is.list, if (length(has) == 1) has)
  )
  is_sampled <- inherits(fit, "cubreed_bayes")
  if (!is.null(predictor[["dominance"]])) {
    require_fields(predictor$dominance, paste0(path, "$dominance"),
      mean = numbers(markers, 0, may_lack = TRUE), effect = numbers(markers),
      effect_variance = numbers(markers, 0), direction_square = numbers(1, 0),
      direction = optional(numbers(length(predictor$draws)), is_sampled),
      tilt = optional(numbers(markers, may_lack = TRUE), !is_sampled)
    )
  }
  if (is_sampled) check_sampled_predictor(predictor, path)
  check_inherited_parts(predictor, path, fit, trait)
}

# Single-step has one for each individual, in the order of the breeding values.
check_inherited_parts <- function(predictor, path, fit, trait) {
  values <- sum(fit$tables$breeding_values$trait == trait)
  individuals <- values / length(trait_predictors(fit$traits[[trait]]))
  require_fields(predictor, path,
    inherited = optional(numbers(individuals), is_single_step(fit)),
    unknown_parents = optional(function(x) {
      rlang::is_named(x) && numbers(length(x))(x) && names(x)[[length(x)]] == "none"
    }, is_single_step(fit))
  )
}

check_sampled_predictor <- function(predictor, path) {
  draws <- length(predictor$draws)
  require_fields(predictor, path,
    draws = function(x) is.list(x) && draws > 0, genetic = numbers(draws, 0),
    draw_scale = numbers(1, 0), gene_errors = optional(numbers(length(predictor$effect), 0)),
    inherited_errors = optional(function(x) {
      numbers(2)(x) && identical(names(x), c("pev", "beyond"))
    }, !is.null(predictor[["inherited"]]))
  )
  liability <- predictor$liability
  if (!is.null(liability)) {
    strata <- length(liability$shares)
    require_fields(liability, paste0(path, "$liability"),
      classes = function(x) is.character(x) && !anyNA(x),
      cuts = numbers(length(liability$classes) - 1), variance = numbers(1, 0), mean = numbers(1),
      shares = numbers(strata, 0), baselines = numbers(strata)
    )
  }
}

training_ids <- function(fit) {
  if (is.null(fit$map)) {
    require_fields(fit$training, "fit$training", relationship = is_named_square)
    return(rownames(fit$training$relationship))
  }
  check_stored_genotypes(fit)
  listed <- of_trait(fit$tables$breeding_values, names(fit$traits)[[1]])$id
  require_fields(fit$training$genotypes, "fit$training$genotypes", ids = same_as(listed))
  listed
}

check_stored_genotypes <- function(fit) {
  genotypes <- fit$training$genotypes
  check_genotypes(genotypes, "fit$training$genotypes")
  if (!is.null(fit$map)) {
    require_fields(genotypes, "fit$training$genotypes",
      ploidy = equal_to(fit$ploidy),
      map = function(x) identical(x$marker, fit$map$marker) && identical(x$allele, fit$map$allele)
    )
  }
}

# Fitted values read these by position. Sorting or subsetting a table's rows gives them names.
check_effect_tables <- function(tables, traits) {
  has_estimates <- function(x) is.numeric(x$estimate) && all(x$trait %in% traits)
  require_fields(tables, "fit$tables",
    fixed_effects = function(x) has_estimates(x) && .row_names_info(x) <= 0,
    random_effects = has_estimates
  )
}

check_stored_records <- function(fit, trait, individuals) {
  path <- paste0("fit$training$records$", trait)
  records <- fit$training$records[[trait]]
  result <- fit$traits[[trait]]
  require_fields(result, paste0("fit$traits$", trait), counts = whole(2, 1))
  count <- result$counts[["records"]]
  has_classes <- !is.null(result[["liability"]] %||% result[["predictor"]]$liability)
  require_fields(records, path,
    trait = same_as(trait), dropped = is_table, offset = numbers(count), weight = numbers(count, 0),
    row = function(x) whole(count, 1, count + nrow(records$dropped))(x) && !anyDuplicated(x),
    individual = function(x) {
      whole(count, 1, individuals)(x) && !is.unsorted(x) &&
        length(unique(x)) == result$counts[["recorded"]]
    },
    response = optional(numbers(count), !has_classes),
    class = optional(factor_of(count), has_classes),
    frame = function(x) is_table(x) && nrow(x) == count && is_frame_of(x, records)
  )
  if (is.null(fit$training[["fitted"]])) check_stored_groups(fit, records, path)
}

# Where a fit has not stored its fitted values, they take each level's effect by position.
check_stored_groups <- function(fit, records, path) {
  count <- length(records$row)
  random <- of_trait(fit$tables$random_effects, records$trait)
  require_fields(records, path, groups = function(x) {
    is.list(x) && all(vapply(x, factor_of(count), TRUE)) &&
      identical(as.character(unlist(lapply(x, levels))), random$level) &&
      identical(as.character(names(x)), unique(random$term))
  })
}

# A model frame has the trait too, which shows whether its rows are still the records'.
is_frame_of <- function(frame, records) {
  values <- frame[[1]]
  is_aligned <- if (!is.null(records$class)) {
    first_alike <- function(x) match(unclass(x), unclass(x))
    identical(first_alike(values), first_alike(records$class))
  } else {
    is.object(values) || all(values - records$offset == records$response)
  }
  variables <- attr(attr(frame, "terms"), "dataClasses")
  is_text <- variables %in% c("character", "factor", "ordered")
  is_aligned && identical(names(frame), names(variables)) && !anyNA(frame) &&
    !any(vapply(frame, is.character, TRUE) & !is_text)
}

check_stored_priors <- function(fit, trait) {
  path <- paste0("fit$training$priors$", trait)
  priors <- fit$training$priors[[trait]]
  terms <- names(fit$training$records[[trait]]$groups)
  has_df <- function(x) is_number(x$df) && x$df > 2
  is_variance_prior <- function(x) has_df(x) && optional(numbers(1, 0))(x$variance)
  like <- function(filled) {
    function(x) {
      all(
        has_df(x), optional(numbers(1, 0))(x$genetic_variance),
        identical(x[c("classes", "shares")], filled[c("classes", "shares")]),
        rlang::is_bool(x$own_variances), rlang::is_bool(x$estimate_scale)
      )
    }
  }
  filled <- fit$traits[[trait]]$priors
  require_fields(priors, path,
    markers = like(filled$markers), residual = is_variance_prior,
    dominance = optional(like(filled$dominance), has_dominance(fit)),
    random = function(x) {
      identical(as.character(names(x)), as.character(terms)) &&
        all(vapply(x, is_variance_prior, TRUE))
    }
  )
}

# The engine checks the arrays of the `chains` themselves. The run has the `name` of its model.
check_stored_run <- function(fit, trait, individuals, name = trait) {
  settings <- fit$settings
  result <- fit$traits[[trait]]
  run <- fit$training$runs[[name]]
  path <- paste0("fit$training$runs$", name)
  require_fields(settings, "fit$settings",
    chains = whole(1, 1, most_chains), burn_in = whole(1, 0), thin = whole(1, 1),
    seed = whole(1, -.Machine$integer.max),
    device = function(x) rlang::is_string(x, device_kinds)
  )
  require_fields(result, paste0("fit$traits$", trait), iterations = whole(1, 1))
  kept <- kept_draws(result$iterations, settings)
  require_fields(run, path,
    numbers = equal_to(seq_len(settings$chains)), done = equal_to(result$iterations),
    iterations = equal_to(result$iterations), backend = rlang::is_string, chains = is_named_list,
    trace_stride = whole(1, 1), parameters = numbers(kept * length(run$chains$parameter))
  )
  traced <- min(100, individuals) * settings$chains
  require_fields(run, path,
    values = numbers(traced * (kept %/% run$trace_stride)),
    draw_stride = function(x) {
      stored <- lengths(lapply(Filter(length, trait_predictors(result)), `[[`, "draws"))
      whole(1, 1)(x) && all(settings$chains * (kept %/% x) == stored)
    }
  )
}

check_stored_system <- function(fit, trait) {
  path <- paste0("fit$training$systems$", trait)
  system <- fit$training$systems[[trait]]
  records <- fit$training$records[[trait]]
  require_fields(system, path, variances = numbers(2 + length(records$groups), 0))
  require_fields(system$recipe, paste0(path, "$recipe"),
    method = equal_to(0), ploidy = equal_to(fit$ploidy), weight = numbers(0),
    frequency = numbers(nrow(fit$map), 0, may_lack = TRUE)
  )
}
