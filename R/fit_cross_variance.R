# The variance within a cross, and its usefulness. docs/crosses.md derives the formulas.
#
# With rho for 1 less twice the recombination fraction of two markers, the variance is a sum over
# pairs of markers of three terms: one in the difference `between` the parents, and one in the
# difference of the two haplotypes `within` each. Each is multiplied by a power series in rho.

# rho / (2 - rho), to double precision.
selfed_series <- 0.5^(1:48)

progeny_series <- list(
  dh = list(between = 1, within = c(1, 1) / 4),
  ril = list(between = selfed_series, within = c(1, selfed_series) / 4),
  f2 = list(between = 1 / 2, within = c(1, 1 / 2) / 4),
  outbred = list(within = 1 / 4)
)

# `crosses` is from new_crosses().
cross_variances <- function(crosses, progeny, cm_per_mb, context) {
  parents <- crosses$parents
  predictors <- crosses$predictors
  series <- progeny_series[[progeny]]
  sides <- if (crosses$is_symmetric) parents["sires"] else parents
  for (side in names(sides)) check_cross_parents(sides[[side]], progeny, side, context)
  effect <- Reduce(`+`, lapply(predictors, function(predictor) {
    predictor$weight * replace(passed_effects(predictor, progeny), is.na(predictor$mean), 0)
  }))
  mean <- do.call(data.table::fcoalesce, c(lapply(predictors, `[[`, "mean"), 0))
  markers <- linked_markers(crosses$map, effect, mean, cm_per_mb, context$call)
  within <- rep_len(lapply(sides, function(genotypes) {
    if (is.null(genotypes$phase)) {
      return(numeric(nrow(genotypes)))
    }
    cpp_variances_within(genotypes, markers, series$within, context$threads)
  }), 2)
  variance <- outer(within[[1]], within[[2]], `+`)
  if (is.null(series$between) || length(variance) == 0) {
    return(variance)
  }
  variance + variances_between(parents, markers, series$between, context)
}

variances_between <- function(parents, markers, series, context) {
  counts <- vapply(parents, nrow, 0L)
  stretch <- max(diff(c(0, markers$ends)))
  remedy <- "Cross fewer parents at a time, or use fewer markers."
  check_host_memory(8 * (2 * sum(counts) * stretch + 4 * prod(counts)), remedy, context$call)
  # The product is a small part of the work, and never pays for starting a GPU.
  if (context$device == "auto") {
    context <- derive_context(context, device = "cpu", is_settled = TRUE)
  }
  size <- product_workload(counts[[1]], counts[[2]], length(markers$column))
  job <- engine_job(choose_backend(context, size, remedy))
  with_engine_errors(
    cpp_variances_between(parents$sires, parents$dams, markers, series, job), context$call
  )
}

# An inbred line has no heterozygotes, so its value is in the additive effects alone. Other progeny
# are judged by their breeding values.
is_inbred_progeny <- function(progeny) {
  progeny %in% c("dh", "ril")
}

passed_effects <- function(predictor, progeny) {
  if (is_inbred_progeny(progeny)) predictor$effect else substitution_effects(predictor)
}

substitution_effects <- function(predictor) {
  predictor$effect + tilt_at(predictor$mean / 2) * (predictor$dominance$effect %||% 0)
}

# Half of what each of the `parents` passes on to such progeny, in the mean.
passed_values <- function(parents, lineage, predictor, progeny, threads) {
  dominance <- predictor$dominance
  lost <- is_inbred_progeny(progeny) * sum(dominance$effect * dominance$mean, na.rm = TRUE)
  beyond <- if (is.null(lineage)) 0 else inherited_part(predictor, lineage)
  own <- marker_sums(parents, predictor$mean, passed_effects(predictor, progeny), threads)
  (own + beyond - lost) / 2
}

# The mean of the best share of a normal distribution, in its standard deviations.
selection_intensity <- function(selected) {
  stats::dnorm(stats::qnorm(selected)) / selected
}

check_cross_parents <- function(genotypes, progeny, arg, context) {
  if (genotypes$ploidy > 2 || (genotypes$ploidy == 1 && !is_inbred_progeny(progeny))) {
    abort_cubreed("genotypes", "The variance of {.val {progeny}} progeny needs diploids, and
      {.arg {arg}} has ploidy {genotypes$ploidy}.", call = context$call)
  }
  unphased <- unphased_heterozygosity(genotypes, context$threads)
  advice <- "Phase them with {.fn impute_genotypes}, or read a VCF with {.code phase = TRUE}."
  if (progeny == "outbred" && is.null(genotypes$phase) && any(unphased > 0)) {
    abort_cubreed("genotypes", c(
      "The variance of outbred progeny needs the phase of {.arg {arg}}.", i = advice
    ), call = context$call)
  }
  many <- genotypes$ids[unphased > if (progeny == "outbred") 0.02 else 0.1]
  if (length(many) > 0) {
    warn_cubreed("genotypes", c(
      "{counted(length(many), 'parent')} {cli::qty(length(many))}{?is/are} heterozygous with no
       phase at up to {round(100 * max(unphased))}% of the markers: {.val {some(many)}}.",
      x = "What segregates within them is left out, so their variances are too low.", i = advice,
      i = if (progeny != "outbred") "For animals, give {.code progeny = \"outbred\"}."
    ))
  }
}

# For each individual, the share of the markers at which it is heterozygous and has no phase.
unphased_heterozygosity <- function(genotypes, threads) {
  if (genotypes$ploidy == 1) {
    return(numeric(nrow(genotypes)))
  }
  count <- if (is.null(genotypes$phase)) {
    cpp_heterozygotes_by_individual(genotypes, rep(TRUE, ncol(genotypes)), threads)
  } else {
    cpp_count_missing_calls(first_haplotypes(genotypes), threads) -
      cpp_count_missing_calls(genotypes, threads)
  }
  count / ncol(genotypes)
}

# The LinkedMarkers of src/core/genotypes/cross_variance.h, but for the series. Markers with no
# place come last, and are unlinked.
linked_markers <- function(map, effect, mean, cm_per_mb, call) {
  cm <- centimorgans(map, cm_per_mb, call)
  placed <- genetic_order(map$chromosome, cm)
  unplaced <- setdiff(seq_len(nrow(map)), placed)
  if (length(unplaced) > 0) {
    tell <- if (length(unplaced) > 0.05 * nrow(map)) warn_cubreed else inform_cubreed
    tell("map", "{big_number(length(unplaced))} of the {counted(nrow(map), 'marker')}
      {cli::qty(length(unplaced))}{?has/have} no genetic position, and {?is/are} taken to be
      unlinked. That understates the variance.")
  }
  is_linked <- map$chromosome[placed[-1]] == map$chromosome[placed[-length(placed)]]
  rho <- c(0, ifelse(is_linked, exp(-2 * diff(cm[placed]) / 100), 0), numeric(length(unplaced)))
  breaks <- which(rho[-1] == 0)
  column <- c(placed, unplaced)
  list(
    column = column - 1L, effect = effect[column], mean = mean[column], rho = rho,
    ends = c(breaks[!duplicated(breaks %/% 512)], length(column))
  )
}

# The fit's map, or if that has no genetic positions, those of the user's `genotypes`.
crossing_map <- function(fit, genotypes) {
  map <- with_cm(fit$map)
  is_placed <- function(map) has_centimorgans(map) + any(map$position > 0, na.rm = TRUE) / 2
  if (is_packed(genotypes) && is_placed(genotypes$map) > is_placed(map)) {
    places <- c("chromosome", "position", "cm")
    map[places] <- map_rows_of(genotypes$map, match(map$marker, genotypes$map$marker))[places]
  }
  map
}
