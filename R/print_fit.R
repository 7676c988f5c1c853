#' Summarise a fit
#'
#' Printing a fit shows its data, chains and variances. `summary()` adds the priors, the fixed
#' effects, the best individuals and the markers most likely to have an effect.
#'
#' @param object A fit from [fit_bayes()].
#' @param top How many individuals and markers to list.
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
summary.cubreed_bayes <- function(object, ..., top = 5) {
  check_count(top)
  values <- breeding_values(object)
  markers <- marker_effects(object)
  priors <- c(object$priors[c("markers", "residual")], object$priors$random)
  structure(class = "cubreed_bayes_summary", list(
    description = describe_fit(object),
    priors = vapply(priors, format, ""),
    variance_components = variance_components(object),
    fixed_effects = fixed_effects(object),
    top_individuals = utils::head(values[order(-values$gebv), ], top),
    top_markers = utils::head(markers[order(-markers$inclusion, -abs(markers$effect)), ], top),
    convergence = describe_convergence(object)
  ))
}

#' @export
print.cubreed_bayes <- function(x, digits = 3, ...) {
  components <- variance_components(x)
  writeLines(describe_fit(x))
  print_table("Variance components", components, digits)
  writeLines(c("", describe_convergence(x)))
  invisible(x)
}

#' @export
print.cubreed_bayes_summary <- function(x, digits = 3, ...) {
  writeLines(c(x$description, "", "Priors", paste("", format(names(x$priors)), x$priors)))
  print_table("Variance components", x$variance_components, digits)
  print_table("Fixed effects", x$fixed_effects, digits, most = 20)
  print_table("Highest breeding values", x$top_individuals, digits)
  print_table("Markers most likely to have an effect", x$top_markers, digits)
  writeLines(c("", x$convergence))
  invisible(x)
}

describe_fit <- function(fit) {
  settings <- fit$settings
  reason <- dropped(fit)$reason
  constant <- sum(is.na(fit$predictor$mean))
  device <- if (settings$device == "cuda") "the GPU" else sprintf("the CPU (%s)", settings$backend)
  c(
    paste("<BayesC fit>", deparse1(fit$formula)),
    paste0(
      "Records:   ", big_number(fit$counts[["records"]]), " of ",
      big_number(fit$counts[["records"]] + length(reason)), " matched and used, on ",
      counted(fit$counts[["recorded"]], "individual")
    ),
    if (length(reason) > 0) paste0("Left out:  ", format_reasons(reason), "; see dropped()"),
    paste0(
      "Genotypes: ", counted(nrow(breeding_values(fit)), "individual"), " by ",
      counted(nrow(marker_effects(fit)), "marker"),
      if (constant > 0) paste0(" (", big_number(constant), " without variation)")
    ),
    paste0(
      "Chains:    ", settings$chains, " of ", counted(settings$iterations, "iteration"),
      ", burn-in ", big_number(settings$burn_in), ", thin ", big_number(settings$thin),
      ", seed ", settings$seed
    ),
    sprintf("Time:      %.1f s on %s", sum(fit$timing), device)
  )
}

describe_convergence <- function(fit) {
  strwrap(convergence_problem(fit$diagnostics) %||% sprintf(
    "Breeding values and variances have converged: R-hat is up to %.3f, and effective samples down
     to %d. This leaves aside the marker variance and prob_zero.",
    max(fit$diagnostics$rhat), as.integer(min(fit$diagnostics$ess))
  ))
}

print_table <- function(title, table, digits, most = Inf) {
  if (nrow(table) == 0) {
    return(invisible())
  }
  shown <- utils::head(table[names(table) != "trait"], most)
  decimals <- c(rhat = "%.3f", ess = "%.0f", position = "%.0f")
  for (name in names(Filter(is.numeric, shown))) {
    shown[[name]] <- if (name %in% names(decimals)) {
      sprintf(decimals[[name]], shown[[name]])
    } else {
      vapply(shown[[name]], format, "", digits = digits)
    }
  }
  writeLines(c("", title))
  print(shown, row.names = FALSE)
  if (nrow(table) > most) writeLines(sprintf(" and %s more", big_number(nrow(table) - most)))
}
