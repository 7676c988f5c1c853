#' Predict the progeny of pairs of parents
#'
#' Gives the expected genetic value of the progeny of each sire with each dam, heterosis included.
#' The result is the `pair_merit` that [plan_matings()] takes.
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
#' @param fit A fit from [fit_bayes()], [fit_blup()] or [fit_gblup()] that has marker effects.
#' @param sires,dams The parents' [genotypes], whose markers are matched as in
#'   [predict()][predict.cubreed_fit]. Without `dams`, all pairs of `sires` are crossed, with
#'   selfing on the diagonal.
#' @param what `"value"`, or `"heterosis"`: that less the mean of the two parents' own values.
#' @param index For a fit of several traits, their weights, as in [selection_index()].
#' @param component Where [breeding_values()] has components, such as environments: the name of one,
#'   or weights that are named by component. Each counts in every trait that has it.
#' @param pedigree For a single-step fit, the pedigree of any parents that the fit lacks, as in
#'   [predict()][predict.cubreed_fit].
#' @inheritParams rbind.cubreed_genotypes
#' @inheritParams fit_bayes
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
predict_crosses <- function(fit, sires, dams = NULL, ..., what = "value", index = NULL,
                            strand = "auto", device = "auto", threads = NULL, progress = TRUE,
                            component = NULL, pedigree = NULL) {
  check_no_dots(...)
  check_fit(fit)
  check_can_cross(fit)
  check_choice(what, c("value", "heterosis"))
  check_strand(strand)
  context <- new_context(device, threads, progress)
  threads <- context$threads
  predictors <- weighted_predictors(fit, index, component)
  sires <- align_to_fit(sires, fit, strand, threads)
  if (!is.null(dams)) dams <- align_to_fit(dams, fit, strand, threads)
  left <- sires$genotypes
  right <- dams$genotypes %||% left
  lineages <- parent_lineages(fit, list(sires = left, dams = dams$genotypes), pedigree, context)
  copies <- 4 # The loop below holds so many matrices of the result's size.
  if (has_dominance(fit)) {
    context <- choose_backend(context, remedy = fewer_candidates, product_workload(
      nrow(left), nrow(right), ncol(left),
      products = length(predictors), copies = copies,
      input_bytes = sum(length(left$codes), length(right$codes))
    ))
  } else {
    check_host_memory(prod(8, copies, nrow(left), nrow(right)), fewer_candidates)
  }

  merit <- matrix(0, nrow(left), nrow(right), dimnames = list(left$ids, right$ids))
  for (predictor in predictors[length(merit) > 0]) {
    halves <- Map(parent_contributions, list(left, right), lineages,
      MoreArgs = list(predictor = predictor, what = what, threads = threads)
    )
    value <- outer(halves[[1]], halves[[2]], `+`)
    if (!is.null(predictor$dominance)) {
      job <- engine_job(context, "Crossing")
      value <- value + pair_contributions(predictor, left, right, job)
    }
    merit <- merit + predictor$weight * value
  }
  if (is.null(dams)) merit <- (merit + t(merit)) / 2
  dropped <- join_dropped(sires, dams, "dams")
  structure(merit, dropped = if (nrow(dropped) > 0) dropped)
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

# The predictors that count, each with its `weight`: that of its trait times that of its component.
weighted_predictors <- function(fit, index, component, call = caller_env()) {
  weights <- if (is.null(index) && length(fit$traits) == 1) rlang::rep_named(names(fit$traits), 1)
  weights <- weights %||% index_weights(index, names(fit$traits), "index", call)
  warn_unlinked_dominance(fit, names(weights))
  by_trait <- lapply(fit$traits[names(weights)], trait_predictors)
  shares <- component_shares(component, unique(unlist(lapply(by_trait, names))), call)
  unlist(recursive = FALSE, unname(Map(function(predictors, weight, trait) {
    if (is.null(predictors[[1]])) {
      abort_cubreed("markers", "{.field {trait}} has no marker effects.", call = call)
    }
    if (is.null(shares) && length(predictors) == 1) {
      return(list(c(predictors[[1]], weight = weight)))
    }
    chosen <- intersect(names(shares), names(predictors))
    if (length(chosen) == 0) {
      abort_cubreed("argument", c(
        "{.arg component} must choose among those of {.field {trait}}, or weight them:
         {.val {some(names(predictors), 20)}}.",
        i = "For hybrids between two parent pools, give {.fn predict} a data frame of the pairs."
      ), call = call)
    }
    lapply(chosen, function(name) c(predictors[[name]], weight = weight * shares[[name]]))
  }, by_trait, weights, names(weights))))
}

component_shares <- function(component, known, call) {
  if (is.null(component)) {
    return(NULL)
  }
  shares <- if (rlang::is_string(component)) rlang::set_names(1, component) else component
  is_valid <- is.numeric(shares) && length(shares) > 0 && rlang::is_dictionaryish(shares) &&
    all(is.finite(shares), names(shares) %in% known)
  if (!is_valid) {
    abort_cubreed("argument", c(
      "{.arg component} must be the name of a component, or finite weights with such names.",
      i = if (length(known) > 0) "They are {.val {some(known, 20)}}." else "This fit has none."
    ), call = call)
  }
  shares
}

# With z a parent's count less twice the training frequency p, the progeny is heterozygous with the
# chance 2 p (1 - p) + (1 - 2 p) (z1 + z2) / 2 - z1 z2 / 2. The terms in one z give half of each
# parent's breeding value.
parent_contributions <- function(parents, lineage, predictor, what, threads) {
  effect <- predictor$effect + tilt_at(predictor$mean / 2) * (predictor$dominance$effect %||% 0)
  own <- if (what == "heterosis") genetic_values(predictor, parents, threads) else 0
  beyond <- if (what == "value" && !is.null(lineage)) inherited_part(predictor, lineage) else 0
  (marker_sums(parents, predictor$mean, effect, threads) + beyond - own) / 2
}

# The dominance effects times the rest of that chance, 2 p (1 - p) - z1 z2 / 2, less the training
# population's own heterozygosity.
pair_contributions <- function(predictor, left, right, job, call = caller_env()) {
  dominance <- predictor$dominance
  known <- !is.na(predictor$mean)
  mean <- replace(predictor$mean, !known, 0)
  excess <- sum((dominance$effect * (mean * (1 - mean / 2) - dominance$mean))[known])
  weight <- -dominance$effect * known / 2
  excess + with_engine_errors(cpp_weighted_products(left, right, mean, weight, job), call)
}
