# Dominance. The effects d multiply the heterozygote indicators, which the sampler takes as a second
# set of loci. They have a common mean m, which is minus the slope on inbreeding over the number of
# markers. With p an allele's frequency, its substitution effect is a + (1 - 2p) (d + m) (Falconer
# and Mackay 1996).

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

# A summary of the `heterozygotes` among the `base`, and each marker's `tilt`. For every individual,
# the `breeding_value` and the `genetic_value` that it would have if every dominance effect were 1.
describe_dominance <- function(panel, base, markers, threads, call) {
  summary <- summarise_base(panel$population, base, threads, panel$heterozygotes)
  if (!any(summary$variance > 0)) {
    abort_cubreed("genotypes", c(
      "Dominance cannot be estimated: heterozygosity does not vary at any marker among the
       {counted(length(base), 'individual')} with records.",
      x = if (all(summary$mean == 0)) "They are wholly inbred.",
      i = "Leave out {.arg dominance}, or add records of crosses."
    ), call = call)
  }
  tilt <- tilt_at(markers$frequency)
  sums <- function(genotypes, frequency, effect) {
    marker_sums(genotypes, 2 * frequency, effect, threads)[panel$population$genotype_row]
  }
  list(
    heterozygotes = summary, tilt = tilt,
    breeding_value = sums(panel$population$genotypes, markers$frequency, tilt),
    genetic_value = sums(panel$heterozygotes, summary$frequency, rep(1, length(tilt)))
  )
}

# For each individual, its counts less `mean` times `effect`. A missing call or mean adds nothing.
marker_sums <- function(genotypes, mean, effect, threads) {
  cpp_project(genotypes, mean, effect, numeric(), threads)$value
}

# The fraction of each record's markers that are homozygous, less its mean over the base.
inbreeding_covariate <- function(dominance, records) {
  homozygous <- -dominance$genetic_value[records$individual] / length(dominance$tilt)
  matrix(homozygous, dimnames = list(NULL, inbreeding_term))
}

# `dominance` is from describe_dominance(). The slope on inbreeding is the last fixed effect.
dominance_term <- function(dominance, model, panel) {
  fixed <- model$terms$fixed
  at <- if (panel$directional) match(length(fixed$effect_names), fixed$position) else NA
  if (panel$directional && is.na(at)) {
    warn_cubreed("formula", c(
      "Inbreeding is constant or follows from the fixed effects, so its effect is not estimated.",
      i = "Predicted heterosis then rests on the markers' own dominance effects alone."
    ))
  }
  unit <- -1 / length(dominance$tilt)
  new_term("dominance", "dominance",
    tilt = dominance$tilt,
    mean_at_zero = if (is.na(at)) 0 else unit * fixed$least_squares[[at]] / model$scale,
    mean_slope = if (is.na(at)) numeric(ncol(fixed$basis)) else unit * fixed$to_effects[, at],
    unit_breeding_value = dominance$breeding_value[panel$order],
    unit_genetic_value = dominance$genetic_value[panel$order]
  )
}

#' @export
report_parameters.cubreed_term_dominance <- function(term, values, model) {
  list(
    reported("dominance", "genetic_variance", values(term$name, "variance")[[1]] * model$scale^2),
    reported("mean_dominance", "common_mean", values(term$name, "common_mean")[[1]] * model$scale)
  )
}

# What marker_effects() has beyond the substitution effects.
dominance_columns <- function(moments, inclusion, model) {
  additive <- moments("markers", "effect")
  dominance <- moments("dominance", "effect")
  data.frame(
    additive = additive$mean * model$scale, additive_sd = sqrt(additive$variance) * model$scale,
    dominance = dominance$mean * model$scale, dominance_sd = sqrt(dominance$variance) * model$scale,
    dominance_inclusion = inclusion
  )
}

# A predictor's `dominance`. Its `direction` is m at each stored draw.
dominance_predictor <- function(markers, model, run, draws) {
  common_mean <- draws("dominance", "common_mean")[[1]] * model$scale
  c(set_predictor("dominance", model, draws), list(
    effect = markers$dominance, direction = at_stored_draws(common_mean, run),
    direction_square = mean(common_mean^2)
  ))
}
