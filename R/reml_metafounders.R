# The breeding values of a model with metafounders (R/ped_metafounders.R). Their zero is a
# population with allele frequencies of 0.5, and no record can say where that lies. So errors and
# reliabilities are of each value less that of the *pedigree's base*, r = w'm, where m has the
# metafounders' effects and w their shares of the pedigree. With PEC for a covariance of errors, and
# c for covariances with the observations, any effect u has
#
#   PEV(u - r) = PEV(u) - 2 PEC(u, r) + PEV(r),    PEC(u, r) = Cov(u, r) - c_u' P c_r.
#
# Reliability is 1 - PEV(u - r) / v, where v is Var(u - r) less the variance of the prediction of
# q'm - r, for the individual's own shares q. So, as with groups of unknown parents, a breed that is
# known to be better does not make its animals' values more reliable.

# NULL, or the metafounders of a term's one relation.
term_metafounders <- function(system, number) {
  name <- term_relation_names(system$model$terms[[number]])
  if (length(name) == 1) metafounders_of(system$relations[[name]]$pedigree)
}

# Takes `effects` from population_effects(), and leaves those of the individuals, with their errors
# from the pedigree's base. It adds, by column, what that `changes` in each one's variance v; the
# `tables` of the metafounders' own effects; and the errors `among` those.
without_metafounders <- function(effects, system, number) {
  metafounders <- term_metafounders(system, number)
  if (is.null(metafounders)) {
    return(effects)
  }
  own <- effects$mean[metafounders$rows, , drop = FALSE]
  base <- if (!is.null(effects$errors)) pedigree_base(system, number, metafounders)
  if (!is.null(base)) effects <- with_errors_from_base(effects, base)
  pedigree <- system$relations$genetic$pedigree
  rows <- seq_len(nrow(pedigree))
  among <- if (!is.null(base)) metafounder_errors(system, number, base, effects)
  tables <- lapply(seq_len(ncol(own)), function(k) {
    pev <- if (is.null(base)) NA_real_ else pmax(0, diagonal(among[[k]]))
    data.frame(
      metafounder = rownames(metafounders$gamma), share = metafounders$share, gebv = own[, k], pev
    )
  })
  changes <- if (!is.null(base)) {
    told <- told_variances(system, number, pedigree, rows, among)
    variance_changes(system, number, base, base$related[rows], told)
  }
  c(bind_effects(list(effects), rows), list(changes = changes, tables = tables, among = among))
}

# The metafounders, with what the errors of their mean r take one solve for. For each row of the
# term's relation, that is how it is `related` to r. For each column of r, it is the `errors` that
# each row and column shares with r, in the traits' units, and the levels' `weights` Z'P c_r S.
pedigree_base <- function(system, number, metafounders) {
  term <- system$model$terms[[number]]
  covariance <- system$point$values[[number]]$covariance
  unit <- term$columns$unit
  related <- base_relationships(system, number, metafounders)
  effects <- kronecker(covariance, cbind(related[term$places[[1]]]))
  across <- cpp_solver_design_product(system$solver, number, effects, FALSE)
  solution <- solve_system(system, across, with_effects = TRUE)
  system$projected <- solution$observations
  system["effects"] <- list(solution[["effects"]])
  predicted <- population_effects(system, number, level_effects(system, number, FALSE), FALSE)
  explained <- c(list(predicted$mean), lapply(predicted$with_covariates, `-`))
  errors <- lapply(seq_along(unit), function(k) {
    (outer(related, covariance[, k] * unit) - explained[[k]]) * unit[[k]]
  })
  weights <- effect_weights(system, number)
  c(metafounders, list(related = related, errors = errors, weights = weights))
}

base_relationships <- function(system, number, metafounders) {
  relation <- system$relations$genetic
  levels <- system$model$terms[[number]]$places[[1]]
  share <- cbind(metafounders$share)
  related <- numeric(length(relation_rows(relation)))
  related[levels] <- relate_contrasts(system, number, metafounders$rows, share)$levels
  others <- seq_along(related)[-levels]
  if (length(others) > 0) {
    related[others] <- relation_block(relation, others, metafounders$rows, system$context) %*% share
  }
  related
}

# The base's value of each column of a matrix that has the rows of the relation.
of_base <- function(base, x) {
  c(base$share %*% as.matrix(x)[base$rows, , drop = FALSE])
}

with_errors_from_base <- function(effects, base) {
  count <- length(base$errors)
  for (a in seq_len(count)) {
    for (b in seq_len(count)) {
      cell <- (b - 1) * count + a
      effects$errors[cell, ] <- effects$errors[cell, ] - base$errors[[b]][, a] -
        base$errors[[a]][, b] + of_base(base, base$errors[[a]])[[b]]
    }
  }
  effects$with_covariates <- lapply(effects$with_covariates, function(x) {
    sweep(x, 2, of_base(base, x))
  })
  effects
}

# Turns each metafounder's effect into its difference from the base, with a column for each.
base_contrasts <- function(metafounders) {
  diag(length(metafounders$share)) - metafounders$share
}

# The most solves that those differences get where errors are approximate.
most_metafounder_solves <- 12

# For each column, the covariance matrix of the errors of those differences. If they are too many to
# solve for, they count as independent, with the errors from the base that any `effects` have.
metafounder_errors <- function(system, number, base, effects = NULL) {
  columns <- seq_along(base$errors)
  count <- length(base$rows)
  is_quick <- is.null(system[["approximate"]]) || is.null(effects) ||
    count * length(columns) <= most_metafounder_solves
  lapply(columns, function(k) {
    if (count == 1) {
      matrix(0)
    } else if (is_quick) {
      contrast_errors(system, number, k, base$rows, base_contrasts(base), 0)
    } else {
      diag(error_variances(effects, k)[base$rows])
    }
  })
}

# The variance of the prediction of q'm - r for these `rows` of the pedigree, with a column for each
# of the term's. `among` is from metafounder_errors().
told_variances <- function(system, number, pedigree, rows, among) {
  metafounders <- term_metafounders(system, number)
  contrasts <- base_contrasts(metafounders)
  between <- crossprod(contrasts, metafounders$gamma %*% contrasts) / metafounders$scale
  told <- Map(function(variance, errors) {
    variance * between - errors
  }, column_multipliers(system, number), among)
  share_forms(pedigree, rows, rownames(metafounders$gamma), told, system$context)
}

# What any metafounders add to the relation's diagonal, in each of a term's levels after their own.
metafounder_variances <- function(system, number) {
  metafounders <- term_metafounders(system, number)
  term <- system$model$terms[[number]]
  if (is.null(metafounders) || is.null(term$root)) {
    return(numeric())
  }
  rows <- term$places[[1]][-seq_along(metafounders$rows)]
  gamma <- metafounders$gamma / metafounders$scale
  pedigree <- system$relations$genetic$pedigree
  c(share_forms(pedigree, rows, rownames(gamma), list(gamma), system$context))
}

# q'X q for the shares q of the `groups` in each of these `rows`, with a column for each matrix X.
share_forms <- function(pedigree, rows, groups, matrices, context) {
  shares <- group_shares(pedigree, groups, rows, context$threads, context$call)
  do.call(rbind, lapply(in_batches(seq_along(rows), 1e5), function(batch) {
    own <- shares[batch, , drop = FALSE]
    do.call(cbind, lapply(unname(matrices), function(x) rowSums(own * (own %*% x))))
  }))
}

# v less Var(u), for individuals that are so `related` to the base.
variance_changes <- function(system, number, base, related, told) {
  outer(of_base(base, base$related) - 2 * related, column_multipliers(system, number)) - told
}
