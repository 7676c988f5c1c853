#' The restricted likelihood of a mixed model
#'
#' `logLik()` is the restricted (REML) log-likelihood of all a fit's traits together, with the
#' constants that lme4 includes. [AIC()] and [BIC()] follow from it.
#'
#' A restricted likelihood is that of what the fixed effects leave of the records. So it compares
#' fits only if they have the same records and the same fixed effects, coded in the same way. Given
#' several fits that do not, `AIC()` and `BIC()` warn, and [anova()][anova.cubreed_fit] refuses.
#' Known genes, groups of unknown parents and single-step's `(J)` are fixed effects too.
#'
#' A fit by the iterative solver has no likelihood, even if its variances were given, so these
#' functions and `anova()` of several fits refuse it.
#'
#' @param object A fit from [fit_blup()] or [fit_gblup()].
#' @param ... For `AIC()` and `BIC()`, further fits.
#' @param k The penalty for each parameter.
#' @returns `logLik()` gives an object of class `logLik`. As in lme4, its `df` counts the variance
#'   parameters that were estimated and the fixed effects that are not aliased, and its `nobs` the
#'   records of all the traits. `AIC()` and `BIC()` give a number, or a table for several fits.
#' @importFrom stats logLik AIC BIC
#' @export
#' @examples
#' herd <- simulate_population(n = 300, markers = 500, seed = 1)
#' genomic <- fit_blup(y ~ sex, herd$phenotypes, herd$genotypes, threads = 2)
#' logLik(genomic)
#' AIC(genomic, update(genomic, genotypes = NULL))
logLik.cubreed_fit <- function(object, ...) {
  if (isFALSE(list(...)[["REML"]])) {
    abort_cubreed("argument", "A fit has only the restricted likelihood: {.arg REML} must be TRUE.")
  }
  fit <- likelihood_fit(object)
  call <- environment()
  check_has_likelihood(fit, call)
  models_likelihood(fit, lapply(fit$models, with_likelihood, fit, call))
}

#' @rdname logLik.cubreed_fit
#' @export
AIC.cubreed_fit <- function(object, ..., k = 2) {
  warn_incomparable(list(object, ...))
  NextMethod()
}

#' @rdname logLik.cubreed_fit
#' @export
BIC.cubreed_fit <- function(object, ...) {
  warn_incomparable(list(object, ...))
  NextMethod()
}

likelihood_fit <- function(fit, call = caller_env()) {
  check_fit(fit, "object", call)
  if (inherits(fit, "cubreed_bayes")) {
    abort_cubreed("argument", c(
      "This needs a fit by REML, and one from {.fn fit_bayes} has no maximised likelihood.",
      i = "Use {.fn fit_blup}. For a Bayesian fit, {.fn fixed_effects} has posterior summaries, and
           {.fn cross_validate} compares models."
    ), call = call)
  }
  current_fit(fit)
}

lacks_likelihood <- function(fitted) {
  identical(fitted[["solver"]], "iterative")
}

check_has_likelihood <- function(fit, call) {
  if (any(vapply(fit$models, lacks_likelihood, TRUE))) {
    abort_cubreed("likelihood", c(
      "A fit by the iterative solver has no likelihood, since that solver finds no determinant.",
      i = "If the model is small enough, fit it with {.code solver = \"exact\"}. Otherwise judge a
           variance by its standard error, or compare models with {.fn forward_validate}."
    ), call = call)
  }
}

# Adds the log-likelihood to one of `fit$models` that lacks it. Only a fit of format 1 does, and
# such a fit had no variance given.
with_likelihood <- function(fitted, fit, call) {
  if (!is.null(fitted[["log_likelihood"]])) {
    return(fitted)
  }
  check_has_training(fit, call)
  c(fitted, with_fitted_system(fit, fitted, inference_context(call), function(system) {
    list(
      log_likelihood = system$point$height + likelihood_constant(system$model),
      parameters = length(fitted$covariances), coefficients = system$model$coefficients
    )
  }))
}

inference_context <- function(call) {
  new_context("auto", NULL, call = call)
}

models_likelihood <- function(fit, models) {
  total <- function(name) sum(vapply(models, function(fitted) fitted[[name]] %||% NA_real_, 0))
  traits <- fit$traits[unlist(lapply(models, `[[`, "traits"))]
  records <- sum(vapply(traits, function(trait) trait$counts[["records"]], 0L))
  structure(total("log_likelihood"),
    nobs = records, nall = records, df = total("parameters") + total("coefficients"),
    class = "logLik"
  )
}

# The log-likelihood of the model that the trait is in, or NA if the fit does not hold it.
trait_likelihood <- function(fit, trait) {
  models_likelihood(fit, list(trait_model(fit, trait)))
}

trait_model <- function(fit, trait) {
  Find(function(fitted) trait %in% fitted$traits, fit$models)
}

warn_incomparable <- function(fits, call = caller_env()) {
  fits <- lapply(Filter(function(x) inherits(x, "cubreed_fit"), fits), likelihood_fit, call)
  for (fit in fits) check_has_likelihood(fit, call)
  difference <- likelihood_difference(fits)
  if (!is.null(difference)) {
    warn_cubreed("likelihood", c(
      "The restricted likelihoods of these fits cannot be compared.",
      x = "{difference}"
    ))
  }
}

# Why the fits' restricted likelihoods cannot be compared, as a sentence, or NULL if they can.
likelihood_difference <- function(fits) {
  if (length(fits) < 2) {
    return(NULL)
  }
  if (any(vapply(fits, function(fit) is.null(fit$training), TRUE))) {
    return("One of them has been stripped, so its records cannot be checked.")
  }
  differ <- function(f) {
    values <- lapply(fits, f)
    !all(vapply(values[-1], identical, TRUE, values[[1]]))
  }
  if (differ(function(fit) sort(names(fit$traits)))) {
    return("They are of different traits.")
  }
  for (trait in names(fits[[1]]$traits)) {
    if (differ(function(fit) sort(as.numeric(fit$training$records[[trait]]$frame[[1]])))) {
      return(sprintf("They have different records of %s: see dropped().", trait))
    }
    if (differ(function(fit) fixed_signature(fit, trait))) {
      return(sprintf("Their fixed effects for %s differ, or are coded differently.", trait))
    }
  }
  NULL
}

# What settles a trait's model matrix, whatever the order of the records and of the terms.
fixed_signature <- function(fit, trait) {
  frame <- fit$training$records[[trait]]$frame
  frame <- as.list(frame)[order(names(frame))]
  columns <- unlist(recursive = FALSE, lapply(unname(frame), function(x) {
    if (is.factor(x)) list(as.character(x)) else asplit(matrix(as.numeric(x), NROW(x)), 2)
  }))
  columns <- lapply(columns, as.vector)
  sorted <- rlang::exec(order, !!!columns, method = "radix")
  effects <- of_trait(fit$tables$fixed_effects, trait)
  terms <- effects$term[!is.na(effects$estimate)]
  is_ancestral <- any(terms == "(J)" | is_group_effect(terms))
  list(
    values = lapply(columns, `[`, sorted), contrasts = lapply(frame, attr, "contrasts"),
    effects = sort(vapply(strsplit(terms, ":", fixed = TRUE), function(x) toString(sort(x)), "")),
    ancestry = if (is_ancestral) fit$training$pedigree,
    genotyped = if ("(J)" %in% terms) sort(fit$training$genotypes$ids)
  )
}

is_group_effect <- function(names) {
  startsWith(names, 'group("')
}

# Tests each fit against the one with the next fewer parameters. Where a variance is added, the null
# hypothesis is on a boundary, and the statistic is an equal mixture of chi-squares with df and
# df - 1 degrees of freedom (Stram and Lee 1994). For several variances, that mixture bounds the
# p-value from above (Kodde and Palm 1986).
likelihood_ratio_tests <- function(fits, labels, call) {
  check_comparable(fits, call)
  likelihoods <- lapply(fits, stats::logLik)
  sorted <- order(vapply(likelihoods, attr, 0, "df"))
  fits <- fits[sorted]
  of_each <- function(f, ...) vapply(likelihoods[sorted], f, 0, ...)
  table <- data.frame(
    fit = labels[sorted], parameters = of_each(attr, "df"), log_likelihood = of_each(as.numeric),
    aic = of_each(stats::AIC), bic = of_each(stats::BIC)
  )
  gain <- c(NA, 2 * diff(table$log_likelihood))
  table$statistic <- pmax(0, gain)
  table$df <- c(NA, diff(table$parameters))
  table$boundary <- c(NA, unlist(Map(adds_variance, fits[-length(fits)], fits[-1])))
  beyond <- function(df) stats::pchisq(table$statistic, df, lower.tail = FALSE)
  table$p <- (beyond(table$df) + beyond(pmax(0, table$df - table$boundary))) / 2
  table$p[which(table$statistic < 1e-6)] <- 1
  is_lower <- gain < -1e-3 & table$df > 0
  table[which(is_lower | table$df == 0), c("statistic", "boundary", "p")] <- NA
  warn_doubtful_ratios(table$fit, is_lower, fits)
  table
}

check_comparable <- function(fits, call) {
  for (fit in fits) check_has_likelihood(fit, call)
  difference <- likelihood_difference(fits)
  if (!is.null(difference)) {
    abort_cubreed("likelihood", c(
      "A likelihood-ratio test by REML needs the same records and fixed effects in every fit.",
      x = "{difference}",
      i = "To test fixed effects, give {.fn anova} one fit."
    ), call = call)
  }
}

has_reml_converged <- function(fit) {
  all(vapply(fit$traits, function(trait) trait$reml$converged, TRUE))
}

warn_doubtful_ratios <- function(labels, is_lower, fits) {
  unconverged <- labels[!vapply(fits, has_reml_converged, TRUE)]
  if (length(unconverged) > 0) {
    warn_cubreed("convergence", "REML has not converged for {.code {unconverged}}, so the tests are
                                 not reliable.")
  }
  if (any(is_lower, na.rm = TRUE)) {
    warn_cubreed("likelihood", c(
      "{.code {labels[which(is_lower)]}} has more parameters and a lower likelihood, so it is not
       tested.",
      i = "The models are not nested, or REML has climbed a lower peak: try another {.arg start}."
    ))
  }
}

# Whether the `larger` fit has all the random effects of the `smaller`, and more.
adds_variance <- function(smaller, larger) {
  before <- random_columns(smaller)
  after <- random_columns(larger)
  all(before %in% after) && !all(after %in% before)
}

# A name for each column of each random term, however the formula groups them into terms. A column
# whose variance is given as zero is left out.
random_columns <- function(fit) {
  unlist(lapply(fit$training$records, function(records) {
    Map(function(term, label) {
      groupings <- vapply(seq_along(term_roles(term)), function(role) {
        toString(sort(vapply(term$parts, function(part) {
          paste(relation_name(part), label_of(part$variables[[min(role, length(part$variables))]]))
        }, "")))
      }, "")
      columns <- trait_columns(records$trait, term, length(fit$traits) > 1)
      given <- fit$training$variances[[label]]
      is_zero <- columns$name %in% if (!is.null(given)) rownames(given)[which(diagonal(given) == 0)]
      paste(records$trait, rep(groupings, each = ncol(term$design)), columns$column)[!is_zero]
    }, records$random, names(records$random))
  }))
}
