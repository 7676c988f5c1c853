# What all the tasks of a fit share; a task is a trait, or a fold of one. It has the `genotypes`,
# and the parts of the BayesBatch in src/core/bayes/bayes_model.h. Individuals with `records` on any trait
# come first, however the tasks are batched.
panel_layout <- function(genotypes, records, dominance, directional, threads, call = caller_env()) {
  recorded <- sort(unique(unlist(lapply(records, `[[`, "individual"), use.names = FALSE)))
  rows <- c(recorded, setdiff(seq_len(nrow(genotypes)), recorded))
  traced <- round(seq(1, length(rows), length.out = min(100, length(rows))))
  with_loci(threads = threads, call = call, list(
    genotypes = genotypes, rows = rows - 1L, swept = length(recorded),
    traced_slots = match(traced, rows) - 1L, has_dominance = dominance,
    directional = dominance && directional
  ))
}

# Adds the `loci`, which are the genotypes and then, with dominance, their `heterozygotes`.
with_loci <- function(layout, threads, call) {
  genotypes <- layout$genotypes
  layout$loci <- genotypes
  if (layout$has_dominance) {
    check_diploid_calls(genotypes, call = call)
    check_host_memory(3 * length(genotypes$codes), "Use fewer markers, or no dominance.", call)
    layout$heterozygotes <- heterozygotes(genotypes, threads)
    layout$loci$codes <- c(genotypes$codes, layout$heterozygotes$codes)
    layout$loci$map <- list(marker = rep(genotypes$map$marker, 2))
  }
  layout
}

# The same without the individuals that have no records, who then get no PEV, and with none traced.
recorded_only <- function(layout) {
  layout$rows <- layout$rows[seq_len(layout$swept)]
  layout$traced_slots <- integer()
  layout
}

# A record_model() with all that the sampler needs besides. Its `engine` becomes the BayesTask of
# src/core/bayes/bayes_model.h; `label` keys its random numbers.
bayes_model <- function(records, priors, layout, threads, label = records$trait,
                        call = caller_env()) {
  recorded <- unique(records$individual)
  markers <- summarise_markers(layout$genotypes, recorded, threads)
  check_markers_vary(markers, length(recorded), call)
  dominance <- if (!is.null(priors$dominance)) {
    dominance_terms(layout, recorded, markers$frequency, threads, call)
  }
  covariates <- if (layout$directional) inbreeding_covariate(dominance, records)
  if (is.null(records$class)) {
    model <- record_model(records, covariates, call = call)
  } else {
    model <- liability_model(records, covariates, call)
    priors$residual <- variance_prior(1, df = Inf)
  }
  given <- priors
  priors <- fill_default_priors(priors, model, records)
  if (length(unlist(priors)) > length(unlist(given))) check_weights_suit_defaults(records, call)
  sets <- c(list(markers = markers), if (!is.null(dominance)) list(dominance = dominance$markers))
  by_locus <- function(name) unlist(lapply(sets, `[[`, name), use.names = FALSE)
  in_units <- function(prior, unit = 1) {
    list(variance = prior$variance / (unit * model$scale^2), df = prior$df)
  }
  model$engine <- c(model$engine, list(
    label = label, record_slot = match(records$individual - 1L, layout$rows) - 1L,
    locus_mean = by_locus("mean"), locus_varies = by_locus("variance") > 0,
    to_fixed_effects = t(model$fixed$to_effects), random_priors = lapply(priors$random, in_units),
    residual_prior = in_units(priors$residual, model$mean_weight),
    marker_priors = Map(engine_marker_prior, priors[names(sets)], sets, model$scale)
  ))
  if (!is.null(dominance)) model$engine$dominance <- engine_dominance(dominance, model, layout)
  c(model, list(priors = priors, sets = sets, classes = levels(records$class)))
}

# See src/core/bayes/leap_steps.h.
makes_leaps <- function(model) {
  any(vapply(model$engine$marker_priors, function(prior) length(prior$shares) == 0, TRUE))
}

engine_marker_prior <- function(prior, markers, scale) {
  list(
    variance = prior$genetic_variance / sum(markers$variance) / scale^2, df = prior$df,
    markers = sum(markers$variance > 0), ratios = prior$classes / max(prior$classes),
    shares = as.numeric(prior$shares), own_variances = prior$own_variances,
    shape = scale_shape(prior)
  )
}
