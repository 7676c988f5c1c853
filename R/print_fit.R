#' Summarise a fit
#'
#' Printing a fit shows its data, method and variances. `summary()` adds any priors, the fixed
#' effects, the best individuals, and the leading markers: by their chance of an effect, then its
#' size.
#'
#' @param object A fit from [fit_bayes()] or [fit_gblup()].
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
summary.cubreed_fit <- function(object, ..., top = 5) {
  check_count(top)
  values <- breeding_values(object)
  markers <- object$tables$marker_effects
  priors <- c(object$priors[c("markers", "residual")], object$priors$random)
  structure(class = "cubreed_fit_summary", list(
    description = describe_fit(object),
    priors = vapply(priors, format, ""),
    variance_components = variance_components(object),
    fixed_effects = fixed_effects(object),
    top_individuals = utils::head(values[order(-values$gebv), ], top),
    top_markers = if (!is.null(markers)) {
      utils::head(markers[order(-markers$inclusion, -abs(markers$effect)), ], top)
    }
  ))
}

#' @export
print.cubreed_fit <- function(x, digits = 3, ...) {
  components <- variance_components(x)
  description <- describe_fit(x)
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
  method <- describe_method(fit)
  settings <- fit$settings
  reason <- dropped(fit)$reason
  device <- if (settings$device == "cuda") "the GPU" else sprintf("the CPU (%s)", settings$backend)
  list(verdict = strwrap(method$verdict), heading = c(
    paste0("<", method$name, " fit> ", deparse1(fit$formula)),
    paste0(
      "Records:   ", big_number(fit$counts[["records"]]), " of ",
      big_number(fit$counts[["records"]] + length(reason)), " matched and used, on ",
      counted(fit$counts[["recorded"]], "individual")
    ),
    if (length(reason) > 0) paste0("Left out:  ", format_reasons(reason), "; see dropped()"),
    describe_genotypes(fit), method$line,
    sprintf("Time:      %.1f s on %s", sum(fit$timing), device)
  ))
}

describe_genotypes <- function(fit) {
  individuals <- counted(nrow(breeding_values(fit)), "individual")
  if (is.null(fit$predictor)) {
    return(paste("Matrix:   ", individuals))
  }
  markers <- marker_effects(fit)
  constant <- sum(is.na(fit$predictor$mean) | markers$frequency %in% 0:1)
  paste0(
    "Genotypes: ", individuals, " by ", counted(nrow(markers), "marker"),
    if (constant > 0) paste0(" (", big_number(constant), " without variation)")
  )
}

describe_method <- function(fit) {
  UseMethod("describe_method")
}

#' @export
describe_method.cubreed_bayes <- function(fit) {
  settings <- fit$settings
  list(
    name = "BayesC",
    line = paste0(
      "Chains:    ", settings$chains, " of ", counted(settings$iterations, "iteration"),
      ", burn-in ", big_number(settings$burn_in), ", thin ", big_number(settings$thin),
      ", seed ", settings$seed
    ),
    verdict = convergence_problem(fit$diagnostics) %||% sprintf(
      "Breeding values and variances have converged: R-hat is up to %.3f, and effective samples down
       to %d. This leaves aside the marker variance and prob_zero.",
      max(fit$diagnostics$rhat), as.integer(min(fit$diagnostics$ess))
    )
  )
}

#' @export
describe_method.cubreed_gblup <- function(fit) {
  list(
    name = "GBLUP", line = paste("REML:     ", counted(fit$reml$iterations, "iteration")),
    verdict = c(if (fit$reml$converged) "REML has converged.", unlist(reml_remarks(fit$reml)))
  )
}

print_table <- function(title, table, digits, most = Inf) {
  if (NROW(table) == 0) {
    return(invisible())
  }
  unused <- names(table) %in% c("rhat", "ess") & vapply(table, function(x) all(is.na(x)), TRUE)
  shown <- utils::head(table[names(table) != "trait" & !unused], most)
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
