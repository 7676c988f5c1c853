# The models that the sampler takes. A task is a trait, or a fold of one.

# The most breeding values whose draws are kept, to judge convergence by.
most_traced <- 100

# What all the tasks of a fit have in common: the BayesBatch of src/core/bayes/task.h. The panel is
# the back end's copy of the genotypes, and `order` is the individual in each of its slots. Those
# with `records` on any trait come first, however the tasks are batched, and only they are `swept`.
sampler_panel <- function(population, records, dominance, directional, threads,
                          call = caller_env()) {
  everyone <- seq_along(population$ids)
  recorded <- sort(unique(unlist(lapply(records, `[[`, "individual"), use.names = FALSE)))
  order <- c(recorded, setdiff(everyone, recorded))
  traced <- round(seq(1, length(order), length.out = min(most_traced, length(order))))
  with_loci(threads = threads, call = call, list(
    population = population, order = order, rows = population$genotype_row[order] - 1L,
    swept = length(recorded), traced = match(traced, order) - 1L, has_dominance = dominance,
    directional = dominance && directional
  ))
}

# Adds the `loci`, which are the genotypes and then, with dominance, their `heterozygotes`.
with_loci <- function(panel, threads, call) {
  genotypes <- panel$population$genotypes
  panel$loci <- genotypes
  if (panel$has_dominance) {
    check_diploid_calls(genotypes, call = call)
    check_host_memory(3 * length(genotypes$codes), "Use fewer markers, or no dominance.", call)
    panel$heterozygotes <- heterozygotes(genotypes, threads)
    panel$loci$codes <- c(genotypes$codes, panel$heterozygotes$codes)
    panel$loci$map <- list(marker = rep(genotypes$map$marker, 2))
  }
  panel
}

# A panel for folds: it traces no one, and leaves out those with no records, who then get no PEV.
recorded_only <- function(panel) {
  panel[c("order", "rows")] <- lapply(panel[c("order", "rows")], `[`, seq_len(panel$swept))
  panel$traced <- integer()
  panel
}

# A record_model() with its genetic terms and every term's prior. It also has the `priors` with
# their defaults filled in, a summary of each of the `sets` of loci among the base, the `positions`
# of its parameters, and the `label` that addresses its random numbers.
bayes_model <- function(records, priors, panel, threads, label = records$trait,
                        call = caller_env()) {
  base <- centring_base(records)
  sets <- list(markers = summarise_base(panel$population, base, threads))
  check_markers_vary(sets$markers, length(base), call)
  dominance <- if (panel$has_dominance) describe_dominance(panel, base, sets$markers, threads, call)
  sets$dominance <- dominance$heterozygotes
  covariates <- if (panel$directional) inbreeding_covariate(dominance, records)
  # Chains of version 0.0.0.9000, whose priors name no rule, have no sparse columns to go on from.
  most_dense <- if (is.null(priors$default_rule)) Inf else most_dense_levels
  if (is.null(records$class)) {
    model <- record_model(records, covariates, most_dense = most_dense, call = call)
  } else {
    model <- liability_model(records, covariates, most_dense, call)
    priors$residual <- variance_prior(1, df = Inf)
  }
  model <- with_individuals(model, records, panel$order)
  # Stored chains have the markers' parameters before those of the random terms.
  model <- with_terms(model, list(markers_term(sets)), after = "fixed")
  if (panel$has_dominance) model <- with_terms(model, list(dominance_term(dominance, model, panel)))

  filled <- fill_default_priors(priors, model, records)
  if (length(unlist(filled)) > length(unlist(priors))) check_weights_suit_defaults(records, call)
  model$terms <- lapply(model$terms, with_prior, filled, model)
  model$terms$loci$schedule <- sweep_schedule(model$terms$loci$sets, length(base), panel[["sweep"]])
  positions <- with_engine_errors(cpp_chain_positions(model), call)
  c(model, list(priors = filled, sets = sets, positions = positions, label = label))
}
