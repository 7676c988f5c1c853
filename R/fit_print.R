#' Summarise a fit
#'
#' Printing a fit shows its data, method, variances and any correlations. Those have standard errors
#' after REML, which also has a log-likelihood, and 95% intervals in a Bayesian fit. `summary()`
#' adds any priors, the heritabilities, the fixed effects, the best individuals, and the leading
#' markers: by their chance of an effect, then its size.
#'
#' @param object A fit from [fit_bayes()], [fit_blup()] or [fit_gblup()].
#' @param top How many individuals and markers to list for each trait and component.
#' @param ... Ignored.
#' @returns A list with a print method. It holds the tables `variance_components`, `fixed_effects`,
#'   `top_individuals` and `top_markers`. A mixed model adds `heritabilities`, and `correlations`
#'   with a row for each pair of a term's columns. A marker's `sd` is `NA` if [marker_effects()]
#'   has yet to work it out.
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, qtl = 10, seed = 1)
#' fit <- fit_bayes(y ~ sex, herd$phenotypes, herd$genotypes,
#'   prior = bayes_c(0.95), iterations = 1500, seed = 1, threads = 2
#' )
#' summary(fit)
summary.cubreed_fit <- function(object, ..., top = 5) {
  check_count(top)
  check_fit(object)
  object <- current_fit(object)
  values <- object$tables$breeding_values
  markers <- object$tables$marker_effects
  best <- function(table, ...) {
    set <- value_sets(table)
    table[order(set, ...)[data.table::rowid(sort(set)) <= top], ]
  }
  structure(class = "cubreed_fit_summary", list(
    description = describe_fit(object),
    priors = describe_priors(object),
    variance_components = variance_components(object),
    fixed_effects = fixed_effects(object),
    top_individuals = best(values, -values$gebv),
    top_markers = if (!is.null(markers)) best(markers, -markers$inclusion, -abs(markers$effect)),
    heritabilities = object$tables$heritabilities, correlations = correlation_table(object)
  ))
}

# Named by term, and by trait too where the traits do not share the term's prior.
describe_priors <- function(fit) {
  priors <- lapply(fit$traits, function(trait) {
    own <- trait$priors
    vapply(
      c(own[intersect(c("markers", "dominance", "residual"), names(own))], own$random), format, ""
    )
  })
  if (length(priors) == 1) {
    return(priors[[1]])
  }
  text <- unlist(priors)
  if (!has_correlated_traits(fit) || length(text) == 0) {
    return(text)
  }
  term <- unlist(lapply(priors, names), use.names = FALSE)
  is_shared <- !term %in% term[text != text[match(term, term)]]
  names(text)[is_shared] <- term[is_shared]
  text[!is_shared | !duplicated(term)]
}

#' @export
print.cubreed_fit <- function(x, digits = 3, ...) {
  check_fit(x)
  fit <- current_fit(x)
  components <- variance_components(fit)
  description <- describe_fit(fit)
  writeLines(description$heading)
  if (has_correlated_traits(fit)) {
    print_side_by_side(components, error_name(fit), digits)
  } else {
    print_table("Variance components", components, digits)
  }
  print_correlations(correlation_table(fit))
  if (!"h2" %in% components$term) print_heritabilities(fit$tables$heritabilities, digits)
  writeLines(c("", description$verdict))
  invisible(x)
}

#' @export
print.cubreed_fit_summary <- function(x, digits = 3, ...) {
  writeLines(x$description$heading)
  if (length(x$priors) > 0) {
    writeLines(c("", "Priors", paste("", format(names(x$priors)), x$priors)))
  }
  print_table("Variance components", x$variance_components, digits)
  print_correlations(x$correlations)
  print_heritabilities(x$heritabilities, digits)
  print_table("Fixed effects", x$fixed_effects, digits, most = 20)
  print_table("Highest breeding values", x$top_individuals, digits)
  print_table("Leading markers", x$top_markers, digits)
  writeLines(c("", x$description$verdict))
  invisible(x)
}

# The lines of the `heading` above the tables, and of the `verdict` below them.
describe_fit <- function(fit) {
  methods <- lapply(rlang::set_names(names(fit$traits)), describe_method, fit = fit)
  settings <- fit$settings
  device <- if (names_gpu(settings$device)) "the GPU" else sprintf("the CPU (%s)", settings$backend)
  parts <- if (has_correlated_traits(fit)) {
    describe_together(fit, methods)
  } else {
    describe_apart(fit, methods)
  }
  name <- toString(unique(lapply(methods, `[[`, "name")))
  list(verdict = strwrap(c(describe_multipliers(fit), parts$verdicts)), heading = c(
    paste0("<", name, " fit> ", describe_formula(fit$formula)), parts$lines,
    describe_genotypes(fit), sprintf("Time:      %.1f s on %s", sum(fit$timing), device)
  ))
}

# The variance of one column or one pool looks like a part of a record's, and on inbred lines it is
# about half of that.
describe_multipliers <- function(fit) {
  terms <- of_trait(fit$tables$variance_components, names(fit$traits)[[1]])$term
  below <- terms[seq_along(terms) > match("h2", terms, length(terms))]
  if (!uses_pedigree(fit) && any(grepl("^(genetic|dominance|related)\\(", below))) {
    "The rows above h2 are parts of a record's variance. Those below it multiply their terms'
     relationships, and are on another scale."
  }
}

has_correlated_traits <- function(fit) {
  length(fit$traits) > 1 && length(fit[["models"]]) == 1
}

describe_apart <- function(fit, methods) {
  traits <- names(methods)
  lines <- Map(c, lapply(traits, describe_records, fit), lapply(methods, `[[`, "line"))
  verdicts <- Map(c, lapply(methods, `[[`, "verdict"), lapply(fit$traits, describe_weights))
  if (length(traits) > 1) {
    lines <- Map(function(name, x) c(name, paste0("  ", x)), traits, lines)
    verdicts <- Map(paste0, traits, ": ", verdicts)
  }
  list(lines = unlist(lines, use.names = FALSE), verdicts = unlist(verdicts))
}

# Correlated traits share their chains or rounds of REML, and what holds for them all is said once.
describe_together <- function(fit, methods) {
  traits <- names(fit$traits)
  records <- Map(function(trait, label) {
    lines <- describe_records(trait, fit)
    paste0(substr(lines, 1, 11), label, " ", substring(lines, 12))
  }, traits, format(paste0(traits, ":")))
  lines <- unlist(records, use.names = FALSE)
  lines <- lines[order(match(substr(lines, 1, 4), c("Reco", "Left", "Clas")))]
  substr(lines[duplicated(substr(lines, 1, 11))], 1, 11) <- strrep(" ", 11)
  verdicts <- Map(c, lapply(methods, `[[`, "verdict"), lapply(fit$traits, describe_weights))
  shared <- Reduce(intersect, verdicts)
  own <- Map(function(trait, x) sprintf("%s: %s", trait, setdiff(x, shared)), traits, verdicts)
  list(lines = c(lines, methods[[1]]$line), verdicts = c(shared, unlist(own)))
}

describe_formula <- function(formula) {
  paste(vapply(c(formula), deparse1, ""), collapse = "; ")
}

describe_records <- function(trait, fit) {
  counts <- fit$traits[[trait]]$counts
  listed <- of_trait(dropped(fit), trait)
  reason <- listed$reason[!is.na(listed$row)]
  has_individuals <- has_breeding_values(fit) || counts[["recorded"]] < counts[["records"]]
  own <- fit$traits[[trait]]
  classes <- (own[["liability"]] %||% own[["predictor"]]$liability)$classes
  c(
    paste0(
      "Records:   ", big_number(counts[["records"]]), " of ",
      big_number(counts[["records"]] + length(reason)),
      if (has_breeding_values(fit)) " matched and used" else " used",
      if (has_individuals) paste(", on", counted(counts[["recorded"]], "individual"))
    ),
    if (length(reason) > 0) paste0("Left out:  ", format_reasons(reason), "; see dropped()"),
    if (!is.null(classes)) paste("Classes:  ", paste(classes, collapse = " < "))
  )
}

describe_weights <- function(trait) {
  if (isTRUE(trait$typical_weight != 1)) {
    sprintf(
      "The residual variance is for a weight of 1, and h2 for the harmonic mean weight, %s.",
      format(trait$typical_weight, digits = 3)
    )
  }
}

describe_genotypes <- function(fit) {
  count <- length(distinct_ids(fit$tables$breeding_values$id))
  individuals <- counted(count, "individual")
  groups <- NROW(fit[["metafounders"]]$gamma)
  if (groups > 0) individuals <- paste(individuals, "from", counted(groups, "metafounder"))
  if (is.null(fit$map)) {
    heading <- if (uses_pedigree(fit)) "Pedigree: " else "Matrix:   "
    return(if (count > 0) paste(heading, individuals))
  }
  is_constant <- function(trait) {
    predictor <- trait_predictors(trait)[[1]]
    no_variance <- any(predictor$effect_variance > 0) & predictor$effect_variance == 0
    predictor$mean %in% c(0, fit$ploidy, NA) | no_variance
  }
  constant <- sum(Reduce(`&`, lapply(Filter(has_predictors, fit$traits), is_constant)))
  genotyped <- count
  if (is_single_step(fit)) genotyped <- sum(fit_individuals(fit)$is_genotyped)
  c(if (is_single_step(fit)) paste("Pedigree: ", individuals), paste0(
    "Genotypes: ", counted(genotyped, "individual"), " by ", counted(nrow(fit$map), "marker"),
    if (constant > 0) paste0(" (", big_number(constant), " without variation)")
  ))
}

# `name` is that of one of the fit's traits.
describe_method <- function(fit, name) {
  UseMethod("describe_method")
}

#' @export
describe_method.cubreed_bayes <- function(fit, name) {
  trait <- fit$traits[[name]]
  settings <- fit$settings
  problem <- convergence_problem(trait$diagnostics)
  list(
    name = sampler_name(fit, trait), iterations = trait$iterations, converged = is.null(problem),
    line = paste0(
      "Chains:    ", settings$chains, " of ", counted(trait$iterations, "iteration"),
      ", burn-in ", big_number(settings$burn_in), ", thin ", big_number(settings$thin),
      ", seed ", settings$seed
    ),
    verdict = c(problem %||% describe_converged(fit, name), prior_remark(trait))
  )
}

describe_converged <- function(fit, name) {
  diagnostics <- fit$traits[[name]]$diagnostics
  aside <- "the marker variance and prob_zero"
  if (inherits(fit, "cubreed_bayes_mixed")) {
    traces <- lapply(fit$traits[trait_model(fit, name)$traits], function(x) names(x$traces))
    aside <- intersect(c("prob_zero", "pleiotropy"), sub("\\[.*", "", unlist(traces)))
  }
  paste0(
    if (has_breeding_values(fit)) "Breeding values and variances" else "Effects and variances",
    sprintf(
      " have converged: R-hat is up to %.3f, and effective samples down to %d.",
      max(diagnostics$rhat), as.integer(min(diagnostics$ess))
    ),
    if (length(aside) > 0) paste0(" This leaves aside ", paste(aside, collapse = " and "), ".")
  )
}

sampler_name <- function(fit, trait) {
  if (!inherits(fit, "cubreed_bayes_mixed")) {
    return(paste0(trait$priors$markers$name, if (has_dominance(fit)) " and dominance"))
  }
  priors <- toString(unique(unlist(lapply(trait$priors$random, `[[`, "name"))))
  if (!nzchar(priors)) {
    return(if (uses_pedigree(fit)) "Bayesian animal model" else "Bayesian mixed model")
  }
  paste0(if (uses_pedigree(fit)) "Single-step ", priors)
}

#' @export
describe_method.cubreed_gblup <- function(fit, name) {
  reml <- fit$traits[[name]]$reml
  fitted <- trait_model(fit, name)
  is_estimated <- reml$iterations > 0
  likelihood <- trait_likelihood(fit, name)
  progress <- c(
    if (is_estimated) counted(reml$iterations, "iteration"),
    if (!is.null(reml$monte_carlo)) {
      paste("Monte Carlo with", counted(reml$monte_carlo$samples, "sample"))
    },
    if (!is.na(likelihood)) sprintf("log-likelihood %.2f", likelihood)
  )
  list(
    name = fit$settings[["method"]] %||% "GBLUP", iterations = reml$iterations,
    converged = reml$converged,
    line = c(
      if (length(progress) > 0) paste("REML:     ", toString(progress)), describe_solver(fitted)
    ),
    verdict = c(
      if (!is_estimated) "The variances were given." else if (reml$converged) "REML has converged.",
      describe_reliability(fitted), unlist(reml_remarks(reml)), describe_unsolved(fitted),
      if (lacks_likelihood(fitted)) "The iterative solver gives no likelihood."
    )
  )
}

# Nothing needs saying if the errors are from an exact solver, or were not asked for.
describe_reliability <- function(fitted) {
  if (identical(fitted[["solver"]], "iterative") && !is.null(fitted[["reliability"]])) {
    sprintf("Reliabilities and standard errors of the effects are %s.", fitted$reliability)
  }
}

describe_unsolved <- function(fitted) {
  if (isFALSE(fitted[["convergence"]]$converged)) {
    sprintf(
      "The solver has not converged to its tolerance of %.2g, so the results may be inexact.",
      fitted$convergence$tolerance
    )
  }
}

# `fitted` is one of a fit's `models`. Those of version 0.0.0.9000 do not name their solver.
describe_solver <- function(fitted) {
  convergence <- fitted[["convergence"]]
  if (!is.null(convergence)) {
    sprintf(
      "Solver:    iterative, %s to a relative residual of %.2g",
      counted(convergence$iterations, "iteration"), convergence$residual
    )
  } else if (rlang::is_string(fitted[["solver"]])) {
    sprintf("Solver:    exact (%s)", fitted$solver)
  }
}
