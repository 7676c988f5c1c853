# Fits one mixed model, and turns it into the parts of a fit (R/fit_object.R).

# The `task` has the `model`. extend_fit() gives each model its own `start` and
# `iterations`, in `training$resumed`. The result has
#   traits  what new_fit() takes for each
#   fitted  for each trait, by record: its `residual`, its `gebv`, and its element of P y
#   model   what `fit$models` keeps: the names of its `traits`, the `solver`, all that
#           describe_parameters() gives, the `log_likelihood` with its counts of `parameters` and
#           `coefficients`, the `fixed_covariance` if it is small, and the `errors` of the breeding
#           values, as in R/reml_effects.R, by term that has several columns. `value_columns` has
#           the `trait` and any `component` of each column of each term with breeding values, and
#           any `metafounder_errors` are by such term too (R/reml_metafounders.R).
#   backend
fit_model <- function(task, training, relations, context, previous = NULL) {
  model <- task$model
  records <- training$records[names(model$traits)]
  with_system(model, relations, context, function(system) {
    system <- with_checkpoints(with_start(system, previous, training$records), task)
    related <- lapply(records, role_relations, system = system)
    from <- training$resumed[[names(records)[[1]]]] %||% training
    climbed <- estimate_parameters(system, from$start, from$iterations)
    system <- solved_system(climbed$system, climbed$point, training$reliability)
    estimates <- parameter_estimates(climbed)
    parameters <- describe_parameters(system, estimates)
    is_approximate <- training$reliability && !has_exact_errors(system)
    if (is_approximate) system$approximate <- approximate_errors(system)
    fixed <- fixed_covariances(system, training$reliability)
    effects <- model_effects(system, records, training)
    valued <- Filter(function(term) !is.null(term$valued), effects)
    traits <- Map(function(one, related) {
      components <- component_estimates(system, one, related, estimates)
      result <- trait_effects(effects, one$trait)
      result$tables <- c(list(
        fixed_effects = fixed_table(system, model$traits[[one$trait]], fixed),
        variance_components = component_table(components, parameters$autocorrelations),
        heritabilities = heritability_table(system, one, related, estimates)
      ), result$tables)
      c(result, list(reml = reml_status(climbed, components, parameters, one$trait)))
    }, records, related)
    list(
      traits = traits,
      fitted = lapply(records, fitted_records, system, effects, residuals_of(system)),
      backend = system$context$backend,
      model = c(list(traits = names(records), solver = system$method), parameters, list(
        log_likelihood = system$point$height + estimates$rise + likelihood_constant(model),
        convergence = if (is_iterative(system)) {
          convergence_of(system$point$solution, model$tolerance)
        },
        reliability = if (training$reliability) if (is_approximate) "approximate" else "exact",
        parameters = free_parameters(system$space), coefficients = model$coefficients,
        fixed_covariance = user_covariance(model, fixed$whole), errors = valued_errors(valued),
        metafounder_errors = if (!is.null(training$ancestry$metafounders)) {
          lapply(valued, function(term) term$valued$metafounder_errors)
        },
        value_columns = valued_columns(valued)
      ))
    )
  })
}

# The `errors` and the `value_columns` that a model keeps. `valued` has the terms of model_effects()
# whose effects are breeding values.
valued_errors <- function(valued) {
  lapply(valued, function(term) if (nrow(term$columns) > 1) term$valued$errors)
}

valued_columns <- function(valued) {
  lapply(valued, function(term) term$columns[names(term$columns) %in% c("trait", "component")])
}

# The covariance matrix of all the traits' fixed effects, from that of the coefficients.
user_covariance <- function(model, whole) {
  to_effects <- function(x) {
    do.call(rbind, lapply(unname(model$traits), function(trait) {
      user_effects(trait$equations, x[trait$coefficients, , drop = FALSE]) * trait$scale
    }))
  }
  if (length(whole) > 0) to_effects(t(to_effects(whole)))
}

# By random term: its `columns`, the `mean` effects of its levels, and its rows of random_effects()
# by trait, or what valued_effects() gives as `valued`, or both for a user's matrix.
model_effects <- function(system, records, training) {
  terms <- system$model$terms
  components <- component_names(training$records, term_columns(training$records))
  valued <- unlist(lapply(records, value_terms))
  lapply(rlang::set_names(setdiff(names(terms), "residual")), function(label) {
    number <- match(label, names(terms))
    columns <- terms[[label]]$columns
    columns$component <- unname(components[[label]][columns$name])
    own <- level_effects(system, number, training$reliability)
    list(
      columns = columns, mean = own$mean,
      valued = if (label %in% valued) valued_effects(system, number, own, records),
      random = if (!identical(terms[[label]]$kinds, "genetic")) {
        lapply(rlang::set_names(unique(columns$trait)), random_table,
          system = system, number = number, effects = own
        )
      }
    )
  })
}

# One trait's `tables` of effects. With marker effects it has their `predictor`, or if its breeding
# values have components, a list of them, `by_component`.
trait_effects <- function(effects, trait) {
  columns <- unlist(recursive = FALSE, lapply(unname(effects), function(term) {
    own <- which(term$columns$trait == trait & !is.null(term$valued))
    lapply(own, function(k) c(term$valued$columns[[k]], component = term$columns$component[k]))
  }))
  stacked <- function(tables, empty = NULL) {
    table <- data.table::rbindlist(c(list(empty), tables), fill = TRUE)
    if (ncol(table) > 0) data.table::setDF(table)
  }
  by_component <- function(name) {
    lapply(Filter(function(x) !is.null(x[[name]]), columns), function(x) {
      c(x["component"][!is.null(x$component)], x[[name]])
    })
  }
  none <- data.frame(term = character(), level = character(), estimate = numeric(), sd = numeric())
  tables <- list(
    random_effects = stacked(lapply(unname(effects), function(term) term$random[[trait]]), none),
    marker_effects = stacked(by_component("markers")),
    metafounders = stacked(by_component("metafounders")),
    breeding_values = stacked(by_component("values")) %||%
      data.frame(value_table(character(), numeric(), numeric(), numeric()), call_rate = numeric())
  )
  predictors <- Filter(Negate(is.null), lapply(columns, `[[`, "predictor"))
  result <- list(tables = Filter(Negate(is.null), tables))
  if (length(predictors) > 0 && is.null(columns[[1]]$component)) {
    result$predictor <- predictors[[1]]
  } else if (length(predictors) > 0) {
    result$by_component <- rlang::set_names(predictors, lapply(columns, `[[`, "component"))
  }
  result
}

component_table <- function(components, autocorrelations) {
  rbind(with_intervals(components), with_intervals(autocorrelations, -1, 1))
}

# By observation, in the engine's units: R P y.
residuals_of <- function(system) {
  number <- length(system$model$terms)
  sums <- level_sums(system, number, system$point$projected)
  spread_effects(system, number, sums %*% system$point$values$residual$covariance)
}

fitted_records <- function(records, system, effects, residuals) {
  trait <- system$model$traits[[records$trait]]
  by_record <- function(label, effects) {
    spread_effects(system, match(label, names(system$model$terms)), effects)[trait$observation]
  }
  gebv <- numeric(length(records$row))
  for (label in value_terms(records)) {
    own <- effects[[label]]
    scale <- (own$columns$role %in% records$subjects) * trait$scale / own$columns$unit
    gebv <- gebv + by_record(label, own$mean * rep(scale, each = nrow(own$mean)))
  }
  covariates <- trait$genetic_covariates$by_individual
  if (!is.null(covariates)) {
    estimate <- system$covariates$estimate[system$covariates$trait == records$trait]
    gebv <- gebv + c(covariates_by_record(covariates, record_owners(records)) %*% estimate)
  }
  list(
    residual = residuals[trait$observation] * trait$scale, gebv = gebv,
    projected = system$point$projected[trait$observation]
  )
}

# Returns `work(system)` for one of a fit's models, solved at its estimates. `with_errors` is as for
# solved_system().
with_fitted_system <- function(fit, fitted, context, work, with_errors = TRUE) {
  training <- fit$training
  training$variances <- model_parameters(fitted)
  training$solver <- solver_kind(fitted)
  with_reopened_system(training, fitted$traits, context, function(system) {
    system <- with_start(system, previous_effects(fit), training$records)
    work(solved_system(system, first_point(system, numeric()), with_errors))
  })
}

# The `solver` argument that gives one of `fit$models` the kind of solver that it had.
solver_kind <- function(fitted) {
  if (identical(fitted$solver, "iterative")) "iterative" else "exact"
}

# As with_system(), for the model of these `traits` of a fit's `training` data.
with_reopened_system <- function(training, traits, context, work) {
  training$reliability <- FALSE # Any approximate errors check their own memory.
  relations <- rooted_relations(training, context$threads)
  # The fit has given any warning about its formula.
  model <- suppressWarnings(classes = "cubreed_warning_formula", {
    mixed_model(training$records[traits], training, relations, context$threads, context$call)
  })
  with_system(model, relations, context, work)
}

# One of `fit$models`' estimates, as `variances` takes them.
model_parameters <- function(fitted) {
  autocorrelations <- fitted$autocorrelations
  c(
    lapply(fitted$covariances, `[[`, "estimate"),
    rlang::set_names(as.list(autocorrelations$estimate), autocorrelations$term)
  )
}
