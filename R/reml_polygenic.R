# The part of single-step's breeding values that the markers leave. With w for `polygenic`, a
# genotyped individual's effect is u = m'a + d, where the polygenic parts d have the relation w A.
# Those without genotypes have the share w of what their regression E on the genotyped g leaves:
#   d = w u + E ((1 - w) u_g - M a).
# A new individual has its own m'a, and the mean of its parents' d (Liu et al. 2014).

# The polygenic parts of everyone, from the effects of everyone and those of the markers. Each of
# these matrices has a column for each of the term's.
polygenic_parts <- function(markers, effects, marker_effects, context) {
  explained <- count_products(markers$genotypes, markers$mean, marker_effects, context)
  left <- (1 - markers$polygenic) * effects[markers$genotyped, , drop = FALSE] - explained
  markers$polygenic * effects +
    imputed_values(markers$ancestry, left, seq_len(nrow(effects)), context)
}

# The same for a term's own effects. The iterative solver has the genotypes and E on its device.
term_polygenic_parts <- function(system, number, markers, effects, marker_effects) {
  if (!has_markers(system$model$terms[[number]])) {
    return(polygenic_parts(markers, effects, marker_effects, system$context))
  }
  by_level <- effects[markers$rows, , drop = FALSE]
  parts <- cpp_solver_polygenic_parts(system$solver, number, by_level, marker_effects)
  parts[first_positions(markers$rows), , drop = FALSE]
}

# Adds to one column's predictor what a genotyped individual's value has beyond its markers:
#   inherited        for each individual of the pedigree: its polygenic part, its groups and J
#   unknown_parents  the same for an unknown parent of each group, and last for one of none
with_inherited_parts <- function(predictor, polygenic, system, trait, loading) {
  covariates <- system$model$traits[[trait]]$genetic_covariates
  parts <- split_metafounders(polygenic, metafounders_of(system$relations$genetic$pedigree))
  predictor[c("inherited", "unknown_parents")] <- parts
  if (is.null(covariates)) {
    return(predictor)
  }
  estimate <- loading * system$covariates$estimate[system$covariates$trait == trait]
  is_group <- covariates$kind == "group"
  # A gene is centred as the other markers are.
  gaps <- (predictor$mean[covariates$marker] - covariates$mean) * estimate
  constant <- sum(gaps, na.rm = TRUE) - sum(estimate[covariates$kind == "J"])
  groups <- covariates$by_individual %*% (estimate * is_group)
  unknown <- parts$unknown
  if (any(is_group)) unknown <- drop(unknown_parents_shares(covariates) %*% estimate[is_group])
  predictor$inherited <- parts$individuals + c(groups) + constant
  predictor$unknown_parents <- unknown + constant
  predictor
}

# Splits the values of a relation's rows into those of the `individuals`, and of an `unknown` parent
# of each metafounder's group and then of none. That last is the pedigree's base, unless the fit had
# such parents itself.
split_metafounders <- function(values, metafounders) {
  if (is.null(metafounders)) {
    return(list(individuals = values, unknown = c(none = 0)))
  }
  own <- rlang::set_names(values[metafounders$rows], rownames(metafounders$gamma))
  is_loose <- names(own) == ungrouped
  none <- if (any(is_loose)) own[[ungrouped]] else of_base(metafounders, values)
  list(individuals = values[-metafounders$rows], unknown = c(own[!is_loose], none = none))
}

# The centred shares of the groups in an unknown parent of each, and last in one of none.
unknown_parents_shares <- function(covariates) {
  is_group <- covariates$kind == "group"
  groups <- sum(is_group)
  shares <- diag(1, groups + 1, groups) - rep(covariates$mean[is_group], each = groups + 1)
  `rownames<-`(shares, c(covariates$groups, "none"))
}
