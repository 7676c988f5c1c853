# Whether chains have converged, by the rank-normalised R-hat and the bulk effective sample size of
# Vehtari et al. (2021).

highest_rhat <- 1.05
lowest_ess <- 100

# The `rhat` and `ess` of a matrix of draws by chains. Both are NA for a constant or too few draws.
diagnose <- function(draws) {
  if (nrow(draws) < 12 || all(draws == draws[[1]])) {
    return(c(rhat = NA_real_, ess = NA_real_))
  }
  # posterior takes a range below machine epsilon for a constant, whatever the units; a power of two
  # changes no rank. It also warns when it caps an effective sample size that is high.
  draws <- draws / 2^floor(log2(max(abs(draws))))
  c(rhat = posterior::rhat(draws), ess = suppressWarnings(posterior::ess_bulk(draws)))
}

summarise_traces <- function(traces) {
  summarise <- function(draws) {
    interval <- stats::quantile(draws, c(0.025, 0.975), names = FALSE)
    c(
      estimate = mean(draws), sd = stats::sd(draws), lower = interval[[1]], upper = interval[[2]],
      diagnose(draws)
    )
  }
  data.frame(term = names(traces), t(vapply(traces, summarise, numeric(6))))
}

# `components` summarises each trace of the `report`. `monitored` has the `term`, `rhat` and `ess`
# of all that convergence is judged on, with the worst figures of the traced breeding `values` as
# one term. It leaves out the parameters of the marker priors, which mix slowly and matter less.
diagnose_chains <- function(report, values) {
  components <- summarise_traces(report$value)
  named <- components
  if (length(unique(stats::na.omit(report[["trait"]]))) > 1) {
    named$term <- ifelse(is.na(report$trait), named$term, paste(named$term, "of", report$trait))
  }
  monitored <- named[report$role != "marker_prior", c("term", "rhat", "ess")]
  gebv <- stats::na.omit(t(vapply(values, diagnose, c(rhat = 0, ess = 0))))
  if (nrow(gebv) > 0) {
    worst <- data.frame(term = "gebv", rhat = max(gebv[, "rhat"]), ess = min(gebv[, "ess"]))
    monitored <- rbind(monitored, worst)
  }
  monitored <- monitored[stats::complete.cases(monitored), ]
  list(components = components, monitored = data.frame(monitored, row.names = NULL))
}

# What is wrong with the chains, in a sentence, or NULL.
convergence_problem <- function(figures) {
  if (nrow(figures) == 0) {
    return("There are too few distinct draws to judge convergence.")
  }
  poor <- figures[figures$rhat > highest_rhat | figures$ess < lowest_ess, ]
  if (nrow(poor) > 0) {
    sprintf(
      "The chains have not converged for %s: R-hat is up to %.3f, effective samples down to %d.",
      toString(poor$term), max(poor$rhat), as.integer(min(poor$ess))
    )
  }
}

warn_unconverged <- function(fit) {
  problems <- unlist(lapply(fit$traits, function(x) convergence_problem(x$diagnostics)))
  if (has_correlated_traits(fit)) problems <- utils::head(problems, 1)
  if (length(problems) == 0) {
    return(invisible())
  }
  warn_cubreed("convergence", c(
    if (length(fit$traits) > 1 && !has_correlated_traits(fit)) {
      "{.field {some(names(problems))}} need{?s/} longer chains."
    },
    "{problems[[1]]}",
    i = "Aim for R-hat up to {highest_rhat} and at least {lowest_ess} effective samples: go on with
         {.code extend_fit(fit, iterations = {suggest_iterations(fit$traits[names(problems)])})} or
         more."
  ))
}

# Enough iterations for twice `lowest_ess`, if the effective sample size is proportional to them.
suggest_iterations <- function(traits) {
  wanted <- vapply(traits, function(trait) {
    trait$iterations * 2 * lowest_ess / min(trait$diagnostics$ess, lowest_ess)
  }, 0)
  format(max(1000, signif(wanted, 1)), scientific = FALSE)
}
