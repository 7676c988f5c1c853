# fit_bayes() for the models that fit_blup() takes, which the sampler calls *mixed models*: those
# with correlated traits, a pedigree, or any term beyond one set of markers and random intercepts.
# docs/mixed-sampler.md has the methods. Such a fit has the class `cubreed_bayes_mixed`.

# `options` are fit_bayes()'s arguments that only a mixed model has.
needs_mixed_model <- function(formula, parsed, genotypes, options) {
  terms <- all_random_terms(parsed)
  given <- options[c("pedigree", "residual_by", "variances", "marker_sets")]
  any(
    is.list(formula), is.null(genotypes), options$correlated && length(parsed) > 1,
    !vapply(given, is.null, TRUE), !vapply(terms, is_plain_term, TRUE),
    lengths(lapply(parsed, `[[`, "markers")) > 0
  )
}

is_mixed_training <- function(training) {
  !is.null(training[["correlated"]])
}

# What a fit keeps of its input. `given` has the user's priors, and `id` is NULL if it was left out.
mixed_training <- function(formula, data, genotypes, id, weights, given, options, context) {
  call <- context$call
  parsed <- parse_formulas(formula, call)
  # Without its brackets, `y ~ sex + 1 | pen` would read as random slopes.
  for (side in lapply(c(formula), `[[`, 3)) {
    if (rlang::is_call(side, "|") && !identical(side[[2]], 1)) abort_misplaced_term(side, call)
  }
  check_sampled_terms(parsed, given, call)
  training <- c(
    blup_population(genotypes, options$pedigree, NULL, call),
    options[c("correlated", "polygenic", "align", "sweep")]
  )
  threshold <- resolve_family(options$family, names(parsed), call)
  training <- with_blup_records(
    training, formula, data, id, weights, options$residual_by, context, threshold
  )
  training$marker_sets <- marker_set_factor(options$marker_sets, genotypes, call)
  training$variances <- given_variances(
    options$variances, training$records, training$correlated, "variances", call
  )
  training$priors <- gather_mixed_priors(given, training, call)
  check_sampled_models(training, call)
  training$ancestry <- fit_ancestry(training, FALSE, context)$ancestry
  training
}

check_sampled_models <- function(training, call) {
  if (!training$correlated) check_residual_priors(training$priors, training$records, call)
  for (traits in model_traits(training)) {
    terms <- all_random_terms(training$records[traits])
    if (length(terms) == 0) {
      abort_cubreed("argument", c(
        "{.fn fit_bayes} needs {.arg genotypes}, a {.arg pedigree} or a random term.",
        x = "{.field {traits}} {?has/have} fixed effects alone."
      ), call = call)
    }
    if (!is.null(training$marker_sets) && !any(vapply(terms, is_additive_term, TRUE))) {
      abort_cubreed("argument", c(
        "{.arg marker_sets} is given, and no term of {.field {traits}} has marker effects.",
        i = "Add {.code (1 | genetic(id))} to the formula."
      ), call = call)
    }
  }
}

check_sampled_terms <- function(parsed, given, call) {
  for (term in all_random_terms(parsed)) {
    if (term$form %in% c("cs", "fa") || "ar1" %in% part_kinds(term$parts)) {
      abort_cubreed("formula", c(
        "{.fn fit_bayes} cannot fit {.code {term$written}}: it has no {.fn cs}, {.fn fa} or
         {.fn ar1}.",
        i = "{.fn fit_blup} fits this term."
      ), call = call)
    }
  }
  if (!isFALSE(given$dominance %||% FALSE)) {
    abort_cubreed("argument", c(
      "{.arg dominance} needs genotypes alone, traits that are not correlated, and no term but
       random intercepts.",
      i = "Add {.code (1 | dominance(id))} to the formula instead."
    ), call = call)
  }
}

# A factor with the set of each marker, or NULL for one set.
marker_set_factor <- function(sets, genotypes, call) {
  if (is.null(sets)) {
    return(NULL)
  }
  check_class(genotypes, "cubreed_genotypes", "given with {.arg marker_sets}", call = call)
  markers <- genotypes$map$marker
  if (is.atomic(sets)) sets <- markers_by_set(sets, markers)
  if (!rlang::is_bare_list(sets) || !rlang::is_dictionaryish(sets) || length(sets) == 0) {
    expected <- "a named list of markers' names, or a vector with the set of each marker"
    abort_argument(sets, expected, "marker_sets", call)
  }
  listed <- unlist(lapply(sets, as.character), use.names = FALSE)
  check_set_members(listed, markers, call)
  set <- rep(names(sets), lengths(sets))[match(markers, listed)]
  set[is.na(set)] <- "other"
  factor(set, intersect(c(names(sets), "other"), set))
}

# `sets` has the set of each marker, by its name or in their order. Any other vector is returned.
markers_by_set <- function(sets, markers) {
  if (is.null(names(sets)) && length(sets) == length(markers)) names(sets) <- markers
  if (!rlang::is_named(sets)) {
    return(sets)
  }
  split(names(sets), if (is.factor(sets)) sets else text_factor(as.character(sets), "radix"))
}

check_set_members <- function(listed, markers, call) {
  if (!all(listed %in% markers)) {
    abort_cubreed("markers", c(
      "{.arg marker_sets} has {.val {some(setdiff(listed, markers))}}, which the genotypes lack.",
      i = "Their markers are {.val {some(markers)}}."
    ), call = call)
  }
  if (anyDuplicated(listed) > 0) {
    abort_cubreed("markers", c(
      "{.arg marker_sets} has {.val {some(unique(listed[duplicated(listed)]))}} more than once.",
      i = "A marker can be in one set. Make the markers that two sets share a set of their own."
    ), call = call)
  }
}

# The traits of each model, by its name.
model_traits <- function(training) {
  traits <- names(training$records)
  sets <- if (isTRUE(training[["correlated"]])) list(traits) else as.list(traits)
  rlang::set_names(sets, vapply(sets, toString, ""))
}

# As sampler_panel(). Its `order` is of the genotypes' rows, and it has none if no term has markers.
# In single-step, every genotyped individual may say something of the records.
mixed_panel <- function(training, threads, call) {
  panel <- list(traced = seq_len(most_traced) - 1L, has_dominance = FALSE, sweep = training$sweep)
  genotypes <- training[["genotypes"]]
  terms <- all_random_terms(training$records)
  if (is.null(genotypes) || !any(vapply(terms, is_additive_term, TRUE))) {
    return(panel)
  }
  everyone <- seq_len(nrow(genotypes))
  recorded <- everyone
  if (is.null(training[["pedigree"]])) recorded <- related_individuals(training$records, "genetic")
  order <- c(recorded, setdiff(everyone, recorded))
  with_loci(threads = threads, call = call, c(panel, list(
    population = list(genotypes = genotypes), order = order, rows = order - 1L,
    swept = length(recorded)
  )))
}

# What sample_traits() needs: the `panel`, the `models` by name, and functions for its messages and
# for the parts of the fit.
mixed_sampler <- function(training, context) {
  setting <- mixed_setting(training, context)
  models <- lapply(model_traits(training), function(traits) {
    mixed_sampler_model(training$records[traits], setting)
  })
  list(
    class = c("cubreed_bayes_mixed", "cubreed_bayes"), panel = setting$panel, models = models,
    announce = function() {
      report_records(training$records, relations = Filter(Negate(is.null), setting$relations))
      report_model_faults(training, lapply(models, `[[`, "described"))
    },
    finish = function(sampled, settings) {
      done <- unname(Map(mixed_result, models, sampled$runs, sampled$diagnostics,
        MoreArgs = list(setting = setting, settings = settings)
      ))
      joined <- function(name) unlist(lapply(done, `[[`, name), recursive = FALSE)
      list(
        traits = joined("traits"), models = lapply(done, `[[`, "model"),
        training = list(fitted = joined("fitted"), effects = lapply(done, `[[`, "effects")),
        settings = list(method = method_name(training))
      )
    }
  )
}

# What all the models of a fit are built from. Its context is the host's, so that the device changes
# nothing in a model.
mixed_setting <- function(training, context, root = NULL) {
  host <- derive_context(context, backend = instruction_set(context$call), progress = FALSE)
  list(
    training = training, relations = rooted_relations(training, context$threads, root),
    panel = mixed_panel(training, context$threads, context$call), context = host
  )
}

# A model's stored draws are by column, then by chain. Its traits' predictors hold each column's.
mixed_runs <- function(fit) {
  Map(function(run, fitted) {
    stored <- fitted$stored
    by_column <- Map(function(trait, k) trait_predictors(fit$traits[[trait]])[[k]]$draws,
      stored$trait, stored$predictor
    )
    c(run, list(draws = c(do.call(rbind, unname(by_column)), list())))
  }, fit$training$runs, fit$models)
}
