# Dominance effects multiply the heterozygote indicator. The sampler takes those as further loci.

inbreeding_term <- "(Inbreeding)"

# Genotypes that count 1 for a heterozygote and 0 for a homozygote.
heterozygotes <- function(genotypes, threads) {
  genotypes$codes <- cpp_mark_heterozygotes(genotypes, threads)
  genotypes
}

check_diploid_calls <- function(genotypes, arg = caller_arg(genotypes), call = caller_env()) {
  if (!is_diploid_calls(genotypes)) {
    abort_cubreed("genotypes", c(
      "Dominance effects need hard calls of diploids.",
      x = if (genotypes$ploidy != 2) {
        "{.arg {arg}} has ploidy {genotypes$ploidy}."
      } else {
        "{.arg {arg}} has dosages, which do not say how likely a heterozygote is."
      },
      i = "Round diploid dosages to calls, or leave {.arg dominance} out of the fit."
    ), call = call)
  }
}

# How much of a dominance effect is in the substitution effect. A marker with no calls has none.
tilt_at <- function(frequency) {
  replace(1 - 2 * frequency, is.na(frequency), 0)
}

# What bayes_model() needs of one task's individuals, who are the `recorded` rows of the genotypes:
# a summary of the `markers` and the `tilt` of each, and for every individual the `breeding_value`
# and the `genetic_value` that it would have if every dominance effect were 1.
dominance_terms <- function(layout, recorded, frequency, threads, call) {
  markers <- summarise_markers(layout$heterozygotes, recorded, threads)
  if (!any(markers$variance > 0)) {
    abort_cubreed("genotypes", c(
      "Dominance cannot be estimated: heterozygosity does not vary at any marker among the
       {counted(length(recorded), 'individual')} with records.",
      x = if (all(markers$mean == 0)) "They are wholly inbred.",
      i = "Leave out {.arg dominance}, or add records of crosses."
    ), call = call)
  }
  tilt <- tilt_at(frequency)
  ones <- rep(1, length(tilt))
  list(
    markers = markers, tilt = tilt,
    breeding_value = marker_sums(layout$genotypes, 2 * frequency, tilt, threads),
    genetic_value = marker_sums(layout$heterozygotes, 2 * markers$frequency, ones, threads)
  )
}

# For each individual, its counts less `mean` times `effect`. A missing call or mean adds nothing.
marker_sums <- function(genotypes, mean, effect, threads) {
  cpp_project(genotypes, mean, effect, numeric(), threads)$value
}

# The share of each record's markers that are homozygous, less its mean over the individuals.
inbreeding_covariate <- function(terms, records) {
  share <- -terms$genetic_value[records$individual] / length(terms$tilt)
  matrix(share, dimnames = list(NULL, inbreeding_term))
}

# The DominanceTerms of src/core/bayes/bayes_model.h. A slope b on inbreeding is a dominance effect of
# -b / markers at every marker.
engine_dominance <- function(terms, model, layout) {
  fixed <- model$fixed
  at <- if (layout$directional) match(length(fixed$names), fixed$position) else NA
  if (layout$directional && is.na(at)) {
    warn_cubreed("formula", c(
      "Inbreeding is constant or follows from the fixed effects, so its effect is not estimated.",
      i = "Predicted heterosis then rests on the markers' own dominance effects alone."
    ))
  }
  unit <- -1 / length(terms$tilt)
  list(
    tilt = terms$tilt, base = if (is.na(at)) 0 else unit * fixed$estimate[[at]] / model$scale,
    slope = if (is.na(at)) numeric(ncol(fixed$to_effects)) else unit * fixed$to_effects[at, ],
    breeding_value = terms$breeding_value[layout$rows + 1L],
    genetic_value = terms$genetic_value[layout$rows + 1L]
  )
}
