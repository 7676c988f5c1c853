#' Predict the progeny of pairs of parents
#'
#' Gives the expected genetic value of the progeny of each sire with each dam, heterosis included;
#' or the variance within each cross, or its usefulness. The result is the `pair_merit` that
#' [plan_matings()] takes.
#'
#' At each marker, a parent passes on the counted allele with a chance of half its count, or of the
#' training frequency if its call is missing. That gives the progeny's expected count and its chance
#' of being heterozygous, which multiply the posterior means of the additive and dominance effects.
#' Values are on the scale of `gebv + dominance` in [breeding_values()]. Without dominance, a value
#' is the mean of the parents' breeding values.
#'
#' Heterosis is best estimated from records of both purebreds and crossbreds, with no fixed effect
#' of breed to absorb it. First crosses alone vary little in heterozygosity; from them it was about
#' a quarter too low in simulations, though they ranked the parents well.
#'
#' A fit from [fit_blup()] has dominance effects if it has `(1 | dominance(id))`. Their prior mean
#' is zero, so it can find less heterosis than [fit_bayes()] where dominance is mostly in one
#' direction. Known genes, from `marker()`, count in the values. Products of terms, such as
#' `(1 | dominance(id):env)`, do not.
#'
#' For hybrids of two parent pools, each with its own genetic term, give
#' [predict()][predict.cubreed_fit] a data frame of the pairs. That adds both parents' general
#' combining abilities and any specific one. Here, `component` gives crosses within one pool.
#'
#' @section Variance and usefulness:
#' The variance is that of the progeny's predicted values, from the marker effects and the genetic
#' map, with crossovers that do not interfere. The usefulness is the mean of the best share of them
#' that is `selected`: the mean of all, plus the intensity of selection times their standard
#' deviation. That is the gain from choosing among them by this fit. Their true values vary more,
#' and their variance follows this one only as far as the effects are accurate.
#'
#' | `progeny` | Are | Judged by |
#' |---|---|---|
#' | `"dh"` | Doubled haploids from the F1 | Their own values, which have no heterosis |
#' | `"ril"` | Lines selfed from the F1 until they are inbred | The same |
#' | `"f2"` | The F1's selfed progeny | Their breeding values |
#' | `"outbred"` | The pair's own progeny | The same |
#'
#' What segregates within a heterozygous parent counts only if it has a phase, as from
#' [impute_genotypes()]. Outbred progeny need that. A missing call is at the training mean, which
#' lowers a variance a little. In single-step, the polygenic part counts in the mean alone.
#'
#' The map is the fit's or, if that has no genetic positions, that of `sires`. A marker with no
#' place is taken to be unlinked.
#'
#' @param fit A fit from [fit_bayes()], [fit_blup()] or [fit_gblup()] that has marker effects.
#' @param sires,dams The parents' [genotypes], whose markers are matched as in
#'   [predict()][predict.cubreed_fit]. Without `dams`, all pairs of `sires` are crossed, with
#'   selfing on the diagonal.
#' @param what `"value"`; `"heterosis"`, which is that less the mean of the two parents' own values;
#'   `"variance"`; or `"usefulness"`.
#' @param progeny For the last two, the kind of progeny.
#' @param selected For usefulness, the share of each cross's progeny that will be kept.
#' @param cm_per_mb The centimorgans in a megabase, in place of a map's `cm`.
#' @param index For a fit of several traits, their weights, as in [selection_index()]. Without
#'   `component`, they may be those of components, as in `c("weight:id" = 2, "weight:dam" = 1)`.
#' @param component Where [breeding_values()] has components, such as environments: the name of one,
#'   or weights that are named by component. Each counts in every trait that has it.
#' @param pedigree For a single-step fit, the pedigree of any parents that the fit lacks, as in
#'   [predict()][predict.cubreed_fit].
#' @inheritParams fit_bayes
#' @inheritParams rbind.cubreed_genotypes
#' @returns A matrix named by ID, with a row for each sire and a column for each dam.
#' @export
#' @examples
#' herd <- simulate_population(300, 400, qtl = 40, breeds = 2, crossbreds = 200, dominance = 0.6,
#'   seed = 1
#' )
#' fit <- fit_bayes(y ~ 1, herd$phenotypes, herd$genotypes,
#'   prior = bayes_c(0.9), dominance = bayes_c(0.9), iterations = 2500, seed = 1, threads = 2
#' )
#' sires <- subset(herd$phenotypes, breed == "A" & sex == "M")
#' dams <- subset(herd$phenotypes, breed == "B" & sex == "F")
#' merit <- predict_crosses(fit, herd$genotypes[sires$id, ], herd$genotypes[dams$id, ], threads = 2)
#' merit[1:3, 1:4]
#' plan_matings(rbind(sires, dams), grm(herd$genotypes, threads = 2), 10,
#'   pair_merit = merit, delta_f = 0.1, seed = 1, threads = 2
#' )
#'
#' lines <- as_genotypes(2 * (as.matrix(herd$genotypes)[1:4, ] > 0), herd$genotypes$map)
#' predict_crosses(fit, lines, what = "usefulness", progeny = "ril", threads = 2)
predict_crosses <- function(fit, sires, dams = NULL, ..., what = "value", index = NULL,
                            strand = "auto", device = "auto", threads = NULL, progress = TRUE,
                            component = NULL, pedigree = NULL, progeny = "dh", selected = 0.05,
                            cm_per_mb = NULL) {
  check_no_dots(...)
  check_fit(fit)
  check_can_cross(fit)
  check_choice(what, c("value", "heterosis", "variance", "usefulness"))
  if (what %in% c("value", "heterosis")) {
    given <- intersect(c("progeny", "selected", "cm_per_mb"), names(match.call()))
    if (length(given) > 0) abort_cubreed("argument", "{.arg {given}} {?is/are} for the variance
                                                      and the usefulness, not the {what}.")
  }
  context <- new_context(device, threads, progress)
  crosses <- new_crosses(fit, sires, dams, index, component, pedigree, strand, context)
  found <- if (what %in% c("value", "heterosis")) {
    cross_values(crosses, what, context)
  } else {
    within_crosses(crosses, progeny, selected, cm_per_mb, context)[[what]]
  }
  structure(found, dropped = if (nrow(crosses$dropped) > 0) crosses$dropped)
}

# The aligned `parents` and their `lineages`, each for the sires and the dams; the `predictors`; the
# `map`; and the markers that were `dropped`.
new_crosses <- function(fit, sires, dams, index, component, pedigree, strand, context) {
  call <- context$call
  check_strand(strand, call)
  predictors <- weighted_predictors(fit, index, component, call)
  left <- align_to_fit(sires, fit, strand, context$threads, "sires", call)
  right <- if (!is.null(dams)) align_to_fit(dams, fit, strand, context$threads, "dams", call)
  sides <- list(sires = left$genotypes, dams = right$genotypes)
  parents <- list(sires = sides$sires, dams = sides$dams %||% sides$sires)
  check_host_memory(prod(8, cross_copies, vapply(parents, nrow, 0L)), fewer_candidates, call)
  list(
    parents = parents, lineages = parent_lineages(fit, sides, pedigree, context),
    predictors = predictors, map = crossing_map(fit, sires), is_symmetric = is.null(dams),
    dropped = join_dropped(left, right, "dams")
  )
}

# So many matrices of the result's size are held at once.
cross_copies <- 6

# The sum over the predictors of each parent's `half(parents, lineage, predictor)`.
sum_of_halves <- function(crosses, half) {
  halves <- Map(function(parents, lineage) {
    each <- lapply(crosses$predictors, function(own) own$weight * half(parents, lineage, own))
    Reduce(`+`, each)
  }, crosses$parents, crosses$lineages)
  outer(halves[[1]], halves[[2]], `+`)
}

as_cross_matrix <- function(x, crosses) {
  dimnames(x) <- unname(lapply(crosses$parents, `[[`, "ids"))
  if (crosses$is_symmetric) (x + t(x)) / 2 else x
}

cross_values <- function(crosses, what, context) {
  left <- crosses$parents$sires
  right <- crosses$parents$dams
  merit <- sum_of_halves(crosses, function(parents, lineage, predictor) {
    parent_contributions(parents, lineage, predictor, what, context$threads)
  })
  dominant <- Filter(function(predictor) !is.null(predictor$dominance), crosses$predictors)
  if (length(dominant) > 0 && length(merit) > 0) {
    context <- choose_backend(context, remedy = fewer_candidates, product_workload(
      nrow(left), nrow(right), ncol(left),
      products = length(dominant), copies = cross_copies,
      input_bytes = sum(length(left$codes), length(right$codes))
    ))
    for (predictor in dominant) {
      job <- engine_job(context, "Crossing")
      pairs <- pair_contributions(predictor, left, right, job, context$call)
      merit <- merit + predictor$weight * pairs
    }
  }
  as_cross_matrix(merit, crosses)
}

# The `mean`, `variance` and `usefulness` of each cross.
within_crosses <- function(crosses, progeny, selected, cm_per_mb, context) {
  check_choice(progeny, names(progeny_series), call = context$call)
  expected <- "a share above 0 and up to 1, such as 0.05"
  check_number(selected, expected, function(x) x > 0 && x <= 1, call = context$call)
  variance <- as_cross_matrix(cross_variances(crosses, progeny, cm_per_mb, context), crosses)
  mean <- as_cross_matrix(crosses = crosses, sum_of_halves(crosses, function(...) {
    passed_values(..., progeny, context$threads)
  }))
  usefulness <- mean + selection_intensity(selected) * sqrt(variance)
  list(mean = mean, variance = variance, usefulness = usefulness)
}

# The lineages of the sires and of the dams. The `sides` may lack dams, who are then the sires.
parent_lineages <- function(fit, sides, pedigree, context) {
  sides <- Filter(Negate(is.null), sides)
  rep_len(Map(function(genotypes, arg) {
    new <- list(genotypes = genotypes)
    new$lineage <- fit_lineage(fit, genotypes$ids, pedigree, context$call)
    if (!is.null(new$lineage)) has_fitted_values(fit, new, context$threads, arg)
    new$lineage
  }, sides, names(sides)), 2)
}

check_can_cross <- function(fit, call = caller_env()) {
  if (identical(fit$settings[["method"]], "Pedigree BLUP")) {
    abort_cubreed("markers", c(
      "A fit with a pedigree alone has no marker effects to predict crosses from.",
      i = "The progeny's expected value is the mean of the parents' {.fn breeding_values}. Give
           those to {.fn plan_matings} as {.arg candidates}: it needs no {.arg pair_merit}."
    ), call = call)
  }
  check_has_markers(fit, call)
}

# With z a parent's count less twice the training frequency p, the progeny is heterozygous with the
# chance 2 p (1 - p) + (1 - 2 p) (z1 + z2) / 2 - z1 z2 / 2. The terms in one z give half of each
# parent's breeding value.
parent_contributions <- function(parents, lineage, predictor, what, threads) {
  effect <- substitution_effects(predictor)
  own <- if (what == "heterosis") genetic_values(predictor, parents, threads) else 0
  beyond <- if (what == "value" && !is.null(lineage)) inherited_part(predictor, lineage) else 0
  (marker_sums(parents, predictor$mean, effect, threads) + beyond - own) / 2
}

# The dominance effects times the rest of that chance, 2 p (1 - p) - z1 z2 / 2, less the training
# population's own heterozygosity.
pair_contributions <- function(predictor, left, right, job, call) {
  dominance <- predictor$dominance
  known <- !is.na(predictor$mean)
  mean <- replace(predictor$mean, !known, 0)
  excess <- sum((dominance$effect * (mean * (1 - mean / 2) - dominance$mean))[known])
  weight <- -dominance$effect * known / 2
  excess + with_engine_errors(cpp_weighted_products(left, right, mean, weight, job), call)
}
