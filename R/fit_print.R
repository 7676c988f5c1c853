#' Summarise a fit
#'
#' Printing a fit shows its data, method and variances. `summary()` adds any priors, the fixed
#' effects, the best individuals, and the leading markers: by their chance of an effect, then its
#' size.
#'
#' @param object A fit from [fit_bayes()] or [fit_gblup()].
#' @param top How many individuals and markers to list for each trait.
#' @param ... Ignored.
#' @returns A list with a print method. It holds the tables `variance_components`, `fixed_effects`,
#'   `top_individuals` and `top_markers`.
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
  values <- breeding_values(object)
  markers <- object$tables$marker_effects
  best <- function(table, ...) {
    ranked <- table[order(match(table$trait, names(object$traits)), ...), ]
    ranked[data.table::rowid(ranked$trait) <= top, ]
  }
  priors <- lapply(object$traits, function(trait) {
    own <- trait$priors
    vapply(
      c(own[intersect(c("markers", "dominance", "residual"), names(own))], own$random), format, ""
    )
  })
  structure(class = "cubreed_fit_summary", list(
    description = describe_fit(object),
    priors = if (length(priors) == 1) priors[[1]] else unlist(priors),
    variance_components = variance_components(object),
    fixed_effects = fixed_effects(object),
    top_individuals = best(values, -values$gebv),
    top_markers = if (!is.null(markers)) best(markers, -markers$inclusion, -abs(markers$effect))
  ))
}

#' @export
print.cubreed_fit <- function(x, digits = 3, ...) {
  check_fit(x)
  fit <- current_fit(x)
  components <- variance_components(fit)
  description <- describe_fit(fit)
  writeLines(description$heading)
  print_table("Variance components", components, digits)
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
  print_table("Fixed effects", x$fixed_effects, digits, most = 20)
  print_table("Highest breeding values", x$top_individuals, digits)
  print_table("Leading markers", x$top_markers, digits)
  writeLines(c("", x$description$verdict))
  invisible(x)
}

# The lines of the `heading` above the tables, and of the `verdict` below them.
describe_fit <- function(fit) {
  methods <- lapply(fit$traits, function(trait) describe_method(fit, trait))
  settings <- fit$settings
  device <- if (names_gpu(settings$device)) "the GPU" else sprintf("the CPU (%s)", settings$backend)
  several <- length(methods) > 1
  of_methods <- function(name) lapply(methods, `[[`, name)
  lines <- Map(c, lapply(names(methods), describe_records, fit), of_methods("line"))
  if (several) lines <- Map(function(name, x) c(name, paste0("  ", x)), names(methods), lines)
  verdicts <- Map(c, of_methods("verdict"), lapply(fit$traits, describe_weights))
  if (several) verdicts <- Map(paste0, names(methods), ": ", verdicts)
  list(verdict = strwrap(unlist(verdicts)), heading = c(
    paste0("<", toString(unique(of_methods("name"))), " fit> ", describe_formula(fit$formula)),
    unlist(lines, use.names = FALSE), describe_genotypes(fit),
    sprintf("Time:      %.1f s on %s", sum(fit$timing), device)
  ))
}

describe_formula <- function(formula) {
  paste(vapply(c(formula), deparse1, ""), collapse = "; ")
}

describe_records <- function(trait, fit) {
  counts <- fit$traits[[trait]]$counts
  reason <- of_trait(dropped(fit), trait)$reason
  c(
    paste0(
      "Records:   ", big_number(counts[["records"]]), " of ",
      big_number(counts[["records"]] + length(reason)), " matched and used, on ",
      counted(counts[["recorded"]], "individual")
    ),
    if (length(reason) > 0) paste0("Left out:  ", format_reasons(reason), "; see dropped()")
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
  count <- data.table::uniqueN(breeding_values(fit)$id)
  individuals <- counted(count, "individual")
  if (is.null(fit$map)) {
    heading <- if (isTRUE(fit$settings$has_pedigree)) "Pedigree: " else "Matrix:   "
    return(if (count > 0) paste(heading, individuals))
  }
  is_constant <- function(trait) {
    predictor <- trait_predictors(trait)[[1]]
    no_variance <- length(predictor$effect_variance) > 1 & predictor$effect_variance == 0
    predictor$mean %in% c(0, fit$ploidy, NA) | no_variance
  }
  constant <- sum(Reduce(`&`, lapply(fit$traits, is_constant)))
  paste0(
    "Genotypes: ", individuals, " by ", counted(nrow(fit$map), "marker"),
    if (constant > 0) paste0(" (", big_number(constant), " without variation)")
  )
}

# `trait` is an element of `fit$traits`.
describe_method <- function(fit, trait) {
  UseMethod("describe_method")
}

#' @export
describe_method.cubreed_bayes <- function(fit, trait) {
  settings <- fit$settings
  classes <- trait$predictor$liability$classes
  list(
    name = paste0(trait$priors$markers$name, if (has_dominance(fit)) " and dominance"),
    iterations = trait$iterations, converged = is.null(convergence_problem(trait$diagnostics)),
    line = c(
      if (!is.null(classes)) paste("Classes:  ", paste(classes, collapse = " < ")),
      paste0(
        "Chains:    ", settings$chains, " of ", counted(trait$iterations, "iteration"),
        ", burn-in ", big_number(settings$burn_in), ", thin ", big_number(settings$thin),
        ", seed ", settings$seed
      )
    ),
    verdict = c(convergence_problem(trait$diagnostics) %||% sprintf(
      "Breeding values and variances have converged: R-hat is up to %.3f, and effective samples down
       to %d. This leaves aside the marker variance and prob_zero.",
      max(trait$diagnostics$rhat), as.integer(min(trait$diagnostics$ess))
    ), prior_remark(trait))
  )
}

#' @export
describe_method.cubreed_gblup <- function(fit, trait) {
  reml <- trait$reml
  is_estimated <- reml$iterations > 0
  list(
    name = fit$settings[["method"]] %||% "GBLUP", iterations = reml$iterations,
    converged = reml$converged,
    line = if (is_estimated) paste("REML:     ", counted(reml$iterations, "iteration")),
    verdict = c(
      if (!is_estimated) "The variances were given." else if (reml$converged) "REML has converged.",
      unlist(reml_remarks(reml))
    )
  )
}
