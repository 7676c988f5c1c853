# What the shell's `fit` adds for a routine evaluation: a base, forward validation, a table for each
# trait, and an account of the run. `options` is from parse_command().

# The IDs of any `base` and `focal` individuals, and any records to `leave_out` of the validation.
# They are read before the fit, so that a fault in one costs no time. `records` is from
# command_records().
evaluation_choices <- function(options, records, genotypes, pedigree) {
  known <- distinct_ids(c(pedigree$id, genotypes$ids))
  inputs <- list(
    records = records$table, id = records$arguments$id, pedigree = pedigree, known = known
  )
  list(
    base = individuals_from(options, "base", inputs),
    focal = individuals_from(options, "focal", inputs),
    leave_out = if (!is.null(options[["leave_out"]])) {
      rows_meeting(split_pairs(options$leave_out, "year=2021:"), records$table, "--leave-out")
    }
  )
}

check_evaluation_options <- function(options) {
  if (is.null(options[["focal"]])) refuse_options(options, "leave-out", "A fit without --focal")
  if (is.null(c(options[["genotypes"]], options[["pedigree"]]))) {
    refuse_options(options, c("base", "focal"), "A fit without --genotypes or --pedigree")
  }
}

forward_request <- function(choices) {
  if (is.null(choices$focal)) {
    return(NULL)
  }
  function(fit, options) {
    found <- with_options(forward_validate, options, on_device, fit, choices$focal,
      leave_out = choices$leave_out, base = choices$base
    )
    show_result(found, options)
    list(forward_validation = as.data.frame(found), forward_values = attr(found, "values"))
  }
}

# The fit's own tables, by the names of their files, with the breeding values on any base.
fit_outputs <- function(fit, options) {
  tables <- fit$tables
  names(tables)[names(tables) == "dropped"] <- "dropped_records"
  if (!is.null(fit[["base"]])) {
    tables$breeding_values <- breeding_values(fit, fit$base)
    tables$base <- data.frame(id = fit$base)
  }
  if (!is.null(fit[["metafounders"]])) {
    found <- metafounders(fit, fit[["base"]])
    tables[c("metafounders", "gamma")] <- list(found$effects, gamma_table(found$gamma))
  }
  if (isTRUE(options[["by_trait"]]) && has_breeding_values(fit)) {
    tables <- c(tables[names(tables) != "breeding_values"], values_by_trait(fit, tables))
  }
  tables
}

# Each trait's breeding values, with how many `records` of it each individual has, and whether it is
# `genotyped`. A trait's name becomes one that any file system takes, and tells from the others.
values_by_trait <- function(fit, tables) {
  traits <- intersect(names(fit$traits), tables$breeding_values$trait)
  ids <- fit$training[["ids"]] %||% fit$training$genotypes$ids
  by_trait <- lapply(traits, function(trait) {
    table <- of_trait(tables$breeding_values, trait)
    records <- fit$training$records[[trait]]
    counts <- tabulate(records$individual, length(ids))[match_ids(table$id, ids)]
    # A hybrid's record is that of neither parent.
    table$records <- if (length(records$subjects) > 1) NA else replace(counts, is.na(counts), 0L)
    table$genotyped <- !is.na(match_ids(table$id, fit$training$genotypes$ids))
    table
  })
  names <- substr(gsub("^_|_$", "", gsub("[^\\p{L}\\p{N}.-]+", "_", traits, perl = TRUE)), 1, 60)
  is_taken <- duplicated(tolower(names)) | duplicated(tolower(names), fromLast = TRUE)
  names <- ifelse(is_taken | !nzchar(names), paste0(names, "_", seq_along(names), "_"), names)
  rlang::set_names(by_trait, paste0("breeding_values.", names))
}

# A row for each trait of a mixed model, with all that says whether its results can be used.
status_table <- function(fit) {
  status <- if (inherits(fit, "cubreed_bayes")) sampler_status else solver_status
  rows <- lapply(names(fit$traits), function(trait) {
    counts <- fit$traits[[trait]]$counts
    c(list(
      trait = trait, records = counts[["records"]], recorded = counts[["recorded"]],
      left_out = nrow(fit$training$records[[trait]]$dropped)
    ), status(fit, trait))
  })
  as.data.frame(data.table::rbindlist(rows, fill = TRUE))
}

solver_status <- function(fit, trait) {
  fitted <- trait_model(fit, trait)
  solved <- fitted[["convergence"]]
  reml <- fit$traits[[trait]]$reml
  list(
    solver = fitted$solver, solver_iterations = solved$iterations %||% NA,
    residual = solved$residual %||% NA, tolerance = solved$tolerance %||% NA,
    reml_iterations = reml$iterations, converged = reml$converged && !isFALSE(solved$converged),
    reliability = if (fit$training$reliability) fitted[["reliability"]] %||% "exact" else "none"
  )
}

sampler_status <- function(fit, trait) {
  diagnostics <- fit$traits[[trait]]$diagnostics
  c(
    list(chains = fit$settings$chains, iterations = fit$traits[[trait]]$iterations),
    if (NROW(diagnostics) > 0) list(rhat = max(diagnostics$rhat), ess = min(diagnostics$ess)),
    list(converged = is.null(convergence_problem(diagnostics)))
  )
}

# Those who were given a row of the pedigree. `pedigree` is from pedigree_from().
added_table <- function(fit, pedigree) {
  ids <- list(attr(pedigree, "added"), fit$training[["unlisted"]])
  reasons <- c("a parent with no row", "genotyped, and not in the pedigree")
  data.frame(id = as.character(unlist(ids)), reason = rep(reasons, lengths(ids)))
}
