# Predicts records that a mixed model was not fitted to (Henderson 1975). A new record's random
# effects u have covariances c with the observations, and its fixed effects are k'b. Then
#   prediction = k'b + c'P y,   error variance = Var(u) - c'a - k'd,
# where V a + X d = c and X'a = k.
#
# A *solution* is a system (R/reml_solver.R), with or without its solver, that also has
#   values  by term, its `covariance` among its own columns, without copies, and `autocorrelations`
#   sums    by term, Z'P y: a row for each level, and a column for each of the engine's columns
#   effects by term but the residual, from the iterative solver: those of its levels, in that shape,
#           with NA for any that are not known. They are used in place of K Z'P y, where the
#           relation K would multiply the solver's residual by its largest eigenvalue.
# A *role* is what one role of one term adds to some new records. It has the term's `label`, the
# role's `name`, and by record its `places` (R/reml_layouts.R) and `design` in the engine's units.

# The most cells in a matrix that is made for a batch of records.
batch_cells <- 4e6

new_solution <- function(system, parameters, projected, effects = NULL) {
  system["effects"] <- list(effects)
  system$values <- lapply(system$space$terms, function(own) {
    lapply(own[c("covariance", "autocorrelations")], function(f) f(parameters[own$at]))
  })
  system$sums <- lapply(system$model$terms, function(term) {
    cells <- term$cells
    column <- cells$column + nrow(term$columns) * ((cells$copy %||% 1L) - 1L)
    at <- cells$level + nrow(term$places) * (column - 1)
    sums <- matrix(0, nrow(term$places), nrow(term$columns) * max(1, NROW(term$copies)))
    sums[unique(at)] <- rowsum(cells$value * projected[cells$observation], at, reorder = FALSE)
    sums
  })
  system
}

# Returns `work(solution)` for one of a fit's models. Predictions without errors need no solver,
# unless a relation is known only by its inverse.
with_solution <- function(fit, fitted, with_errors, context, work) {
  solution <- if (!with_errors) stored_solution(fit, fitted, context)
  if (!is.null(solution)) {
    return(work(solution))
  }
  with_fitted_system(fit, fitted, context, with_errors = FALSE, function(system) {
    work(new_solution(system, numeric(), system$point$projected, system$point$solution$effects))
  })
}

# The solution from the P y and the effects that a fit keeps, or NULL if the solver is needed.
stored_solution <- function(fit, fitted, context) {
  training <- fit$training
  relations <- known_relations(training)
  records <- training$records[fitted$traits]
  is_exact <- solver_kind(fitted) == "exact"
  if (is.null(training[["fitted"]]) || (is_exact && has_sparse_relation(records, relations))) {
    return(NULL)
  }
  training$variances <- model_parameters(fitted)
  relations <- rooted_relations(training, context$threads)
  model <- suppressWarnings(classes = "cubreed_warning_formula", {
    mixed_model(records, training, relations, context$threads, context$call)
  })
  if (!is_exact) model <- iterative_model(model, relations)
  context <- choose_relating_backend(context, model, relations)
  used <- unique(unlist(lapply(model$terms, term_relation_names)))
  relations[used] <- Map(prepared_relation, relations[used], model$recipes[used],
    MoreArgs = list(context = context, is_whole = is_exact)
  )
  projected <- numeric(length(model$response))
  for (trait in fitted$traits) {
    projected[model$traits[[trait]]$observation] <- training$fitted[[trait]]$projected
  }
  space <- parameter_space(model, 0, context$call)
  system <- list(model = model, relations = relations, context = context, space = space)
  terms <- if (!is_exact) engine_effects(previous_effects(fit), system, training$records)
  new_solution(system, numeric(), projected, lapply(terms, `[[`, "effects"))
}

has_sparse_relation <- function(records, relations) {
  terms <- all_random_terms(records)
  parts <- unlist(lapply(unname(terms), `[[`, "parts"), recursive = FALSE)
  any(vapply(Filter(function(part) part$kind != "factor", parts), function(part) {
    sparse <- c("cubreed_relation_pedigree", "cubreed_relation_inverse")
    part$kind == "ar1" || inherits(relations[[relation_name(part)]], sparse)
  }, TRUE))
}

choose_relating_backend <- function(context, model, relations) {
  workloads <- c(relating_workloads(model, relations), list(product_workload(1, 1, 1)))
  choose_backend(context, workloads[[1]], "Use the CPU.")
}

# The roles of the random terms of one trait's new `records`. A column that the model has left out
# adds nothing.
new_roles <- function(solution, records) {
  scale <- solution$model$traits[[records$trait]]$scale
  unlist(recursive = FALSE, unname(Map(function(own, label) {
    term <- solution$model$terms[[label]]
    columns <- term$columns
    unname(Map(function(name, places) {
      at <- which(columns$trait == records$trait & columns$role == name)
      design <- matrix(0, nrow(places), nrow(columns))
      design[, at] <- own$design[, columns$column[at]]
      design <- design * rep(columns$unit / scale, each = nrow(design))
      names(places) <- c(names(term$parts), if (!is.null(own$group)) ".group")
      list(label = label, name = name, places = places, design = design)
    }, term_roles(own), record_places(own)))
  }, records$random, names(records$random))))
}

# What a role adds to each of its records, in the engine's units.
role_means <- function(role, solution) {
  number <- match(role$label, names(solution$model$terms))
  term <- solution$model$terms[[number]]
  means <- rep(NA_real_, nrow(role$design))
  if (length(solution$effects) > 0 && !is.null(solution$effects[[number]])) {
    level <- match_places(role$places, term$places)
    means <- loaded_sums(role, solution$effects[[number]], level, effect_loadings, solution)
  }
  if (anyNA(means)) {
    role <- role_rows(role, which(is.na(means)))
    distinct <- distinct_places(role$places[names(term$places)])
    sums <- related_sums(solution, role$label, distinct$places)
    means[is.na(means)] <- loaded_sums(role, sums, distinct$level, role_loadings, solution)
  }
  means
}

# For each record, its `level`'s row of `table` times its own row of `loadings(role, solution)`.
loaded_sums <- function(role, table, level, loadings, solution) {
  batches <- in_batches(seq_along(level), max(1, batch_cells %/% ncol(table)))
  unlist(lapply(batches, function(rows) {
    rowSums(table[level[rows], , drop = FALSE] * loadings(role_rows(role, rows), solution))
  }), use.names = FALSE)
}

role_rows <- function(role, rows) {
  role$places <- list2DF(lapply(role$places, `[`, rows))
  role$design <- role$design[rows, , drop = FALSE]
  role
}

# The covariances of each record's effect with the engine's columns, for levels related by 1.
role_loadings <- function(role, solution) {
  by_copy(role$design %*% solution$values[[role$label]]$covariance, role, solution, identity)
}

# The regression of each record's effect on its level's effects in the engine's columns.
effect_loadings <- function(role, solution) {
  copies <- solution$model$terms[[role$label]]$copies
  by_copy(role$design, role, solution, function(among) {
    among %*% solve(relate_in(solution, role$label, copies, copies))
  })
}

# Repeats the `loadings` for each of the term's copies, times `f()` of the records' relations with
# the copies.
by_copy <- function(loadings, role, solution, f) {
  copies <- solution$model$terms[[role$label]]$copies
  if (is.null(copies)) {
    return(loadings)
  }
  among <- f(relate_in(solution, role$label, role$places[names(copies)], copies))
  do.call(cbind, lapply(seq_len(nrow(copies)), function(copy) loadings * among[, copy]))
}

relate_in <- function(solution, label, a, b) {
  relate_places(solution$model$terms[[label]], a, b, solution$relations,
    solution$values[[label]]$autocorrelations, derive_context(solution$context, progress = FALSE)
  )
}

# The relations of these `places` with the term's levels, times its `sums`.
related_sums <- function(solution, label, places) {
  term <- solution$model$terms[[label]]
  sums <- solution$sums[[label]]
  level <- match_places(places, term$places)
  if (length(term$parts) == 0) {
    return(rbind(sums, 0)[replace(level, is.na(level), nrow(sums) + 1), , drop = FALSE])
  }
  if (is.null(solution[["solver"]])) level[] <- NA
  result <- matrix(0, nrow(places), ncol(sums))
  if (!all(is.na(level))) result <- relate_levels(solution, label, sums)[level, , drop = FALSE]
  for (rows in in_batches(which(is.na(level)), max(1, 4 * batch_cells %/% nrow(sums)))) {
    across <- relate_in(solution, label, term$places, places[rows, , drop = FALSE])
    result[rows, ] <- crossprod(across, sums)
  }
  result
}

# The relation among a term's levels, times each column.
relate_levels <- function(solution, label, columns) {
  cpp_solver_relate(solution$solver, match(label, names(solution$model$terms)), columns, NULL)
}

# The error variances of one `trait`'s new records, in the engine's units. `contrasts(rows)` gives
# their rows of the model matrix, transposed.
prediction_errors <- function(solution, trait, roles, contrasts, count) {
  model <- solution$model
  trait <- model$traits[[trait]]
  widest <- max(length(model$response), lengths(solution$sums), length(trait$equations$names))
  advance <- counter(solution, "Errors", count)
  batches <- in_batches(seq_len(count), min(512, max(8, batch_cells %/% widest)))
  unlist(lapply(batches, function(rows) {
    own <- lapply(roles, role_rows, rows)
    across <- matrix(0, length(model$response), length(rows))
    for (role in own) across <- across + role_covariances(role, solution)
    fixed <- matrix(0, model$coefficients, length(rows))
    fixed[trait$coefficients, ] <- engine_contrasts(trait$equations, contrasts(rows))
    solved <- solve_system(solution, across, fixed)
    advance(length(rows))
    explained <- colSums(across * solved$observations) + colSums(fixed * solved$fixed)
    pmax(0, own_variances(own, solution) - explained)
  }))
}

# The covariances of the observations with a role's effects: a column for each of its records.
role_covariances <- function(role, solution) {
  term <- solution$model$terms[[role$label]]
  distinct <- distinct_places(role$places[names(term$places)])
  level <- match_places(distinct$places, term$places)
  is_new <- is.na(level)
  related <- matrix(0, nrow(term$places), length(level))
  related[cbind(level, seq_along(level))[!is_new, , drop = FALSE]] <- 1
  if (length(term$parts) > 0) {
    if (!all(is_new)) related <- relate_levels(solution, role$label, related)
    others <- distinct$places[is_new, , drop = FALSE]
    if (any(is_new)) related[, is_new] <- relate_in(solution, role$label, term$places, others)
  }
  loadings <- role_loadings(role, solution)
  effects <- related[, rep(distinct$level, each = ncol(loadings)), drop = FALSE] *
    rep(c(t(loadings)), each = nrow(related))
  dim(effects) <- c(nrow(related) * ncol(loadings), nrow(loadings))
  number <- match(role$label, names(solution$model$terms))
  cpp_solver_design_product(solution$solver, number, effects, FALSE)
}

# Var(u) for each record. The roles of one term covary.
own_variances <- function(roles, solution) {
  total <- 0
  for (a in roles) {
    for (b in Filter(function(b) b$label == a$label, roles)) {
      products <- rowSums((a$design %*% solution$values[[a$label]]$covariance) * b$design)
      total <- total + products * diagonal(relate_in(solution, a$label, a$places, b$places))
    }
  }
  total
}
