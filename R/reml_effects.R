# Best linear unbiased prediction (Henderson 1975). For an effect u whose covariances with the
# records are c, the prediction is c'P y, and its error variance is Var(u) - c'P c.
#
# *Effects* are those of some levels of one term, in the traits' units. They have
#   mean    a row for each level, and a column for each of the term's
#   errors  a column for each level, with the cells of the covariance matrix of its errors. Cells
#           between blocks are NA, and all are if the errors were not asked for.
#   with_covariates
#           for each genetic covariate, the covariances of its error with those of `mean`

# Adds to a system the `point` that its solver is at, the `projected` vectors that effects are made
# from, and the genetic `covariates` (R/reml_genetic_covariates.R) of all its traits: each one's
# `trait` and `estimate`, and the `covariance` of their errors. The iterative solver also gives, by
# term, the `effects` and any `markers` for each projected vector. Each of the covariates takes it a
# solve, so `with_errors` may say that only known genes need them.
solved_system <- function(system, point, with_errors = TRUE) {
  model <- system$model
  contrasts <- covariate_contrasts(model)
  estimates <- lapply(model$traits, function(trait) {
    utils::tail(fixed_estimates(trait, point), length(trait$genetic_covariates$marker))
  })
  genes <- unlist(lapply(model$traits, function(trait) trait$genetic_covariates$marker))
  is_needed <- with_errors || !is_iterative(system) || !all(is.na(genes))
  solution <- if (ncol(contrasts) > 0 && is_needed) {
    none <- matrix(0, length(model$response), ncol(contrasts))
    solve_system(system, none, contrasts, with_effects = TRUE)
  }
  for (name in if (is_iterative(system)) c("effects", "markers")) {
    system[[name]] <- point$solution[[name]]
    if (!is.null(solution)) system[[name]] <- Map(cbind, system[[name]], solution[[name]])
  }
  system$point <- point
  system$projected <- cbind(point$projected, solution$observations)
  system$covariates <- list(
    trait = rep(names(estimates), lengths(estimates)),
    estimate = replace(unlist(estimates, use.names = FALSE), is.na(unlist(estimates)), 0),
    covariance = -crossprod(contrasts, solution$fixed %||% (NA * contrasts))
  )
  system
}

# For each genetic covariate of each trait, the column that gives its effect from the coefficients.
covariate_contrasts <- function(model) {
  do.call(cbind, lapply(unname(model$traits), function(trait) {
    count <- length(trait$genetic_covariates$marker)
    effects <- seq_along(trait$equations$names)
    picks <- outer(effects, utils::tail(effects, count), `==`) * trait$scale
    contrasts <- matrix(0, model$coefficients, count)
    if (count > 0) contrasts[trait$coefficients, ] <- engine_contrasts(trait$equations, picks)
    contrasts
  }))
}

# The fixed effects of one of the model's `traits`, in its own units. An aliased effect is NA.
fixed_estimates <- function(trait, point) {
  change <- user_effects(trait$equations, point$fixed[trait$coefficients, , drop = FALSE])
  trait$equations$estimate + c(change) * trait$scale
}

# The `diagonal` of the covariance matrix of all the fixed coefficients, and the `whole` of it if
# that is small.
fixed_covariances <- function(system, with_errors) {
  count <- system$model$coefficients
  is_small <- count <= 200 && count * length(system$model$response) <= 5e6
  if (is_small && (with_errors || !is_iterative(system))) {
    whole <- fixed_covariance_times(system, diag(count))
    return(list(diagonal = diagonal(whole), whole = whole))
  }
  if (with_errors) {
    list(diagonal = system$approximate[["fixed"]] %||% cpp_solver_fixed_variances(system$solver))
  }
}

fixed_covariance_times <- function(system, columns) {
  count <- length(system$model$response)
  products <- lapply(in_batches(seq_len(ncol(columns)), max(1, 1e7 %/% count)), function(batch) {
    -solve_system(system, matrix(0, count, length(batch)), columns[, batch, drop = FALSE])$fixed
  })
  do.call(cbind, c(list(columns[, 0, drop = FALSE]), products))
}

# `covariances` is from fixed_covariances().
fixed_table <- function(system, trait, covariances) {
  at <- trait$coefficients
  times <- function(columns) {
    all <- matrix(0, system$model$coefficients, ncol(columns))
    all[at, ] <- columns
    # These columns are dense ones, whose errors are wholly among any that are shared.
    shared <- system$approximate$fixed_loadings
    products <- if (!is.null(covariances$whole)) {
      covariances$whole %*% all
    } else if (!is.null(shared)) {
      shared %*% crossprod(shared, all)
    } else {
      fixed_covariance_times(system, all)
    }
    products[at, , drop = FALSE]
  }
  estimate <- fixed_estimates(trait, system$point)
  variance <- if (!is.null(covariances$diagonal)) {
    user_variances(trait$equations, covariances$diagonal[at], times)
  }
  data.frame(
    term = as.character(trait$equations$names), estimate = estimate,
    sd = sqrt(pmax(0, variance %||% (NA * estimate))) * trait$scale
  )
}

# For each projected vector a, Z'a S: what a term's relation multiplies to give its effects.
effect_weights <- function(system, number) {
  covariance <- system$point$values[[number]]$covariance
  do.call(cbind, lapply(seq_len(ncol(system$projected)), function(k) {
    level_sums(system, number, system$projected[, k]) %*% covariance
  }))
}

# The effects of a term's own levels.
level_effects <- function(system, number, with_errors) {
  means <- system[["effects"]][[number]] %||%
    cpp_solver_relate(system$solver, number, effect_weights(system, number), NULL)
  errors <- if (with_errors) {
    system$approximate$terms[[number]]$levels %||%
      cpp_solver_level_errors(system$solver, number, counter(system, "Errors", nrow(means)))
  }
  new_effects(system, number, means, errors)
}

# The effects of anything whose relations with a dense term's levels are the columns
# of `vectors`, which are as cpp_solver_forms() takes them, and whose relation with itself is `own`.
# It works out their `errors` unless it is given them, in the engine's units.
vector_effects <- function(system, number, vectors, own, with_errors, errors = NULL) {
  products <- cpp_vector_products(vectors, effect_weights(system, number), system$context$threads)
  if (with_errors && is.null(errors)) {
    advance <- counter(system, "Errors", length(own))
    forms <- cpp_solver_forms(system$solver, number, vectors, advance)
    errors <- form_errors(system, number, forms, own)
  }
  new_effects(system, number, products, errors)
}

# The errors of such effects, from the `forms` of vectors that, times `scale`, are their relations.
form_errors <- function(system, number, forms, own, scale = 1) {
  covariance <- system$point$values[[number]]$covariance
  forms[!c(same_block(system$blocks[[number]])), ] <- 0
  outer(c(covariance), own) - between_both(covariance, forms) * rep(scale^2, each = nrow(forms))
}

# S T S for each matrix T that is a column of `forms`.
between_both <- function(covariance, forms) {
  side <- nrow(covariance)
  left <- array(covariance %*% matrix(forms, side), c(side, side, ncol(forms)))
  matrix(covariance %*% matrix(aperm(left, c(2, 1, 3)), side), side^2)
}

# A function that counts what is done towards a progress bar, which lasts as long as `envir`.
counter <- function(system, label, total, envir = parent.frame()) {
  report <- progress_bar(if (system$context$progress) label, total, envir)
  done <- 0
  function(count) report(min(total, done <<- done + count))
}

# Makes effects in the traits' units from `means` and `errors` in the engine's. `means` has the
# term's columns for each projected vector in turn.
new_effects <- function(system, number, means, errors) {
  block <- system$blocks[[number]]
  unit <- rep_len(system$model$terms[[number]]$columns$unit, length(block))
  means <- lapply(in_batches(seq_len(ncol(means)), length(unit)), function(columns) {
    means[, columns, drop = FALSE] * rep(unit, each = nrow(means))
  })
  if (!is.null(errors)) {
    varies <- diagonal(system$point$values[[number]]$covariance) > 0
    errors <- errors * c(tcrossprod(unit * varies))
    errors[!c(same_block(block)), ] <- NA
  }
  list(mean = means[[1]], errors = errors, with_covariates = lapply(means[-1], `-`))
}

# Joins the effects of several sets of levels, and puts them in this `order`.
bind_effects <- function(sets, order) {
  stack <- function(matrices) do.call(rbind, matrices)[order, , drop = FALSE]
  errors <- do.call(cbind, lapply(sets, `[[`, "errors"))
  list(
    mean = stack(lapply(sets, `[[`, "mean")),
    errors = if (!is.null(errors)) errors[, order, drop = FALSE],
    with_covariates = lapply(seq_along(sets[[1]]$with_covariates), function(k) {
      stack(lapply(sets, function(set) set$with_covariates[[k]]))
    })
  )
}

error_variances <- function(effects, column) {
  if (is.null(effects$errors)) {
    return(rep(NA_real_, nrow(effects$mean)))
  }
  pmax(0, effects$errors[(column - 1) * ncol(effects$mean) + column, ])
}

# One trait's rows of random_effects() for a term. A field's cells without a plot are left out,
# and so are metafounders.
random_table <- function(system, number, effects, trait) {
  term <- system$model$terms[[number]]
  own <- which(term$columns$trait == trait)
  levels <- seq_len(nrow(term$places))
  if (!is.null(term$root$kinds)) levels <- intersect(levels, term$cells$level)
  metafounders <- term_metafounders(system, number)
  if (!is.null(metafounders)) levels <- which(!term$places[[1]] %in% metafounders$rows)
  component <- column_components(term, system$model)
  tables <- lapply(seq_len(max(1, NROW(term$copies))), function(copy) {
    places <- c(term$places[levels, , drop = FALSE], term$copies[copy, , drop = FALSE])
    labels <- place_labels(term, places, system$relations)
    data.table::rbindlist(lapply(own, function(k) {
      column <- k + (copy - 1) * nrow(term$columns)
      table <- list(
        term = term$label, level = labels, estimate = effects$mean[levels, column],
        sd = sqrt(error_variances(effects, column)[levels])
      )
      c(table, if (term$columns$column[[k]] != "(Intercept)" || length(own) > 1) {
        list(component = component[[k]])
      })
    }))
  })
  data.table::rbindlist(tables)
}
