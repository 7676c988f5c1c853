# The shell's `fit` command. `options` is from parse_command().

command_fit <- function(options) {
  check_output(options$out, ".fit.rds")
  model <- command_model(options)
  check_evaluation_options(options)
  formula <- command_formula(options)
  given <- c(model$arguments, mixed_inputs(options))
  records <- command_records(options, formula)
  requests <- fit_requests(options, formula, records$table)
  read <- if (!is.null(options[["genotypes"]])) batches_from(options)
  given$marker_sets <- without_filtered(given$marker_sets, read$genotypes)
  choices <- evaluation_choices(options, records, read$genotypes, given$pedigree)
  fit <- rlang::exec(with_options, model$f, options, c(model$options, on_device),
    formula, records$table, read$genotypes, !!!records$arguments, !!!given
  )
  show_result(fit, options)
  if (lacks_marker_errors(fit)) fit <- with_marker_errors(fit, context_from(options))
  fit$base <- choices$base
  tables <- c(
    fit_outputs(fit, options), input_outputs(fit, read, given$pedigree),
    if (!is.null(fit[["models"]])) c(parameter_tables(fit), list(status = status_table(fit)))
  )
  write_outputs(
    options$out, tables, list(fit.rds = function(path) saveRDS(fit, path, compress = FALSE))
  )
  # These can take long or be refused, and must not cost the user the fit.
  is_tested <- isTRUE(given$reliability) && !any(tables$status$solver == "iterative")
  for (request in c(if (is_tested) wald_request, forward_request(choices), requests)) {
    write_outputs(options$out, request(fit, options))
  }
  if (isTRUE(options[["report"]])) write_report(fit, paste0(options$out, ".html"))
}

# What became of the genotypes, as `read` by batches_from(), and of the pedigree.
input_outputs <- function(fit, read, pedigree) {
  c(
    if (!is.null(read)) list(dropped_genotypes = dropped(read$genotypes), batches = read$batches),
    if (!is.null(pedigree)) {
      list(dropped_links = dropped(pedigree), added = added_table(fit, pedigree))
    }
  )
}

# Returns the function `f` that fits the model, some of its `arguments`, and the names of the
# `options` that are passed to it unchanged.
command_model <- function(options) {
  priors <- list(
    bayesc = bayes_c, bayesb = bayes_b, bayesa = bayes_a, bayesr = bayes_r, ridge = bayes_ridge
  )
  label <- options[["model"]] %||% "BayesC"
  name <- tolower(label)
  if (!name %in% c("blup", "gblup", names(priors))) abort_usage("There is no model {.val {label}}.")
  check_model_relations(options, name)
  of_chains <- c("family", "dominance", "burn_in", "thin", "chains", "sweep")
  of_both <- c(
    "iterations", "checkpoint", "checkpoint_seconds", "correlated", "residual_by", "polygenic"
  )
  of_priors <- c("prob_zero", "genetic_variance", "pleiotropy")
  if (!name %in% names(priors)) {
    seed <- if (is.null(options[["folds"]])) "seed"
    unused <- c(of_chains, of_priors, "residual_variance", "marker_sets", seed)
    refuse_options(options, unused, label)
    check_option_choice(options, "solver", c("auto", "exact", "iterative"))
    return(list(
      f = fit_blup, options = c(of_both, "solver", "tolerance"),
      arguments = list(reliability = is.null(options[["no_reliability"]]))
    ))
  }
  check_option_choice(options, "sweep", c("sparse", "full"))
  unused <- c(setdiff(of_priors, names(formals(priors[[name]]))), names(blup_options))
  refuse_options(options, c(unused, "metafounders"), label)
  if (is.null(options[["genotypes"]])) {
    of_markers <- c("prob_zero", "pleiotropy", "marker_sets")
    refuse_options(options, of_markers, "A fit without --genotypes")
  }
  list(f = fit_bayes, options = c(of_chains, of_both, "seed"), arguments = list(
    prior = with_options(priors[[name]], options, of_priors),
    residual = variance_prior(options[["residual_variance"]])
  ))
}

# The default model is one of markers, so a command that relates nobody has probably lost a file.
check_model_relations <- function(options, name) {
  if (name == "gblup" && is.null(options[["genotypes"]])) {
    abort_usage("GBLUP needs {.code --genotypes}, and {.code --model BLUP} does not.")
  }
  if (name != "blup" && !any(c("genotypes", "pedigree", "related") %in% names(options))) {
    abort_usage("fit needs {.code --genotypes}, {.code --pedigree} or {.code --related}, unless it
                 has {.code --model BLUP}.")
  }
}

refuse_options <- function(options, unused, what) {
  unused <- intersect(gsub("_", "-", unused), gsub("_", "-", names(options)))
  if (length(unused) > 0) abort_usage("{what} has no use for {.code {paste0('--', unused)}}.")
}

# A formula, or a list of them, whose environment has the matrices of --related.
command_formula <- function(options) {
  calls <- tryCatch(as.list(str2expression(options$formula)), error = function(error) NULL)
  if (length(calls) == 0 || !all(vapply(calls, rlang::is_call, TRUE, "~", 2))) {
    abort_usage("{.code --formula} must be as in 'y ~ sex'.")
  }
  env <- new.env(parent = globalenv())
  formulas <- lapply(calls, eval, env)
  list2env(related_matrices(options, parse_formulas(formulas, NULL)), env)
  if (length(formulas) == 1) formulas[[1]] else formulas
}

# The `table` of records, and the fit's `arguments` that refer to it. Its first column stands in for
# the IDs only where the model needs some, since a trial's table may begin with anything.
command_records <- function(options, formula) {
  has_relation <- !is.null(c(options[["genotypes"]], options[["pedigree"]]))
  is_named <- function(own) has_kind(own$random, c("genetic", "related"))
  needs_id <- has_relation && !all(vapply(parse_formulas(formula), is_named, TRUE))
  table <- table_from(options, options$phenotypes, formula, !needs_id,
    id = options[["id"]], sheet = options[["sheet"]], text = split_commas(options[["text"]]),
    .read = read_model_table
  )
  id <- options[["id"]] %||% if (needs_id) default_id(names(table))
  weights <- options[["weights"]]
  if (!is.null(weights)) check_column(weights, table, "phenotypes", call = NULL)
  arguments <- list(id = id, weights = if (!is.null(weights)) table[[weights]])
  list(table = table, arguments = Filter(Negate(is.null), arguments))
}

# As read_phenotypes(), but a column that the formula relates, such as that of the dams, keeps its
# spelling as the IDs do. So do any that are `also_text`.
read_model_table <- function(path, formula, may_lack_ids, id = NULL, sheet = NULL, text = NULL,
                             also_text = NULL, missing = NULL, dec = NULL, encoding = "UTF-8") {
  check_file(path, call = NULL)
  check_table_options(id, NULL, dec, NULL, text, NULL, NULL)
  parts <- formula_parts(parse_formulas(formula, NULL))
  related <- part_variables(parts[!part_kinds(parts) %in% c("factor", "ar1")])
  file <- list(
    path = path, call = NULL, may_lack_ids = may_lack_ids,
    names_individuals = c(also_text, vapply(Filter(is.symbol, related), as.character, ""))
  )
  read_record_file(file, id, sheet, NULL, dec, split_commas(missing), text, NULL, NULL, encoding)
}

formula_parts <- function(parsed) {
  terms <- all_random_terms(parsed)
  unlist(lapply(unname(terms), `[[`, "parts"), recursive = FALSE)
}

# The rows of --newdata. A few rows may not show that a column is `text`.
new_rows <- function(options, formula, text) {
  table_from(options, options$newdata, formula, TRUE, also_text = text, .read = read_model_table)
}

predicted_rows <- function(fit, rows, options) {
  without <- split_outside_brackets(options[["without"]], ",")
  with_options(predict.cubreed_fit, options, on_device, fit, rows, without = without)
}

# What is asked for beside the fit, as functions of the fit and the options that return tables by
# name. Their inputs are read now, so that a fault in one is found before the fit.
fit_requests <- function(options, formula, records) {
  if (is.null(options[["newdata"]])) refuse_options(options, "without", "A fit without --newdata")
  if (is.null(options[["folds"]])) refuse_options(options, "split", "A fit without --folds")
  if (is.null(options[["genotypes"]])) {
    unused <- c(reading_options(), "gwas", "marker-weights")
    refuse_options(options, unused, "A fit without --genotypes")
  }
  if (!is.null(options[["pedigree"]])) refuse_options(options, "gwas", "A fit to a pedigree")
  text <- names(Filter(is.character, records))
  newdata <- if (!is.null(options[["newdata"]])) new_rows(options, formula, text)
  folds <- if (!is.null(options[["folds"]])) command_folds(options, records)
  c(
    if (!is.null(newdata)) {
      function(fit, options) list(predictions = predicted_rows(fit, newdata, options))
    },
    if (isTRUE(options[["gwas"]])) {
      function(fit, options) list(gwas = with_options(gwas, options, on_device, fit))
    },
    if (!is.null(folds)) function(fit, options) validation_outputs(fit, folds, options)
  )
}

# anova() takes its device and threads from the fit.
wald_request <- function(fit, options) {
  list(wald_tests = with_options(stats::anova, options, NULL, fit))
}

command_folds <- function(options, records) {
  check_option_choice(options, "split", c("individuals", "records"))
  if (grepl("^\\d+$", options$folds)) {
    return(as.numeric(options$folds))
  }
  check_column(options$folds, records, "phenotypes", call = NULL)
  records[[options$folds]]
}

validation_outputs <- function(fit, folds, options) {
  found <- with_options(cross_validate, options, c("split", "seed", on_device), fit, folds)
  show_result(found, options)
  tables <- Filter(is.data.frame, unclass(found))
  rlang::set_names(tables, sub("_summary", "", paste0("validation_", names(tables))))
}
