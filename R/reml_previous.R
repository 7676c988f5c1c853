# Reads the effects of a *previous* fit, such as last month's, into the terms of a model. They start
# the iterative solver, and a fit's own give its predictions. Only the fit's tables are read, so it
# may have been stripped, and may have other individuals, markers, terms or traits.

# What is needed of a fit.
previous_effects <- function(fit) {
  tables <- fit$tables
  some_columns <- function(table, ...) table[intersect(c("trait", "component", ...), names(table))]
  list(
    values = some_columns(tables$breeding_values, "id", "gebv", "call_rate"),
    random = some_columns(tables$random_effects, "term", "level", "estimate"),
    metafounders = some_columns(tables[["metafounders"]], "metafounder", "gebv"),
    fixed = some_columns(tables$fixed_effects, "term", "estimate"),
    markers = some_columns(tables$marker_effects, "effect"), map = fit$map, ploidy = fit$ploidy,
    means = lapply(fit$traits, function(trait) trait_predictors(trait)[[1]]$mean)
  )
}

# The system, with its next solve starting from the `previous` effects if it is iterative. `records`
# are those of all the new fit's traits.
with_start <- function(system, previous, records) {
  if (is_iterative(system) && !is.null(previous)) {
    terms <- engine_effects(previous, system, records)
    system$controls$start <- list(
      effects = lapply(unname(terms), `[[`, "effects"),
      markers = lapply(unname(terms), `[[`, "markers")
    )
  }
  system
}

# For each term but the residual, its `effects` and any `markers` as iterate_system() takes them,
# or NULL if the previous fit has none of them. New levels are NA, and new columns 0.
engine_effects <- function(previous, system, records) {
  terms <- utils::head(system$model$terms, -1)
  components <- component_names(records, term_columns(records))
  lapply(terms, function(term) {
    columns <- if (identical(term$kinds, "genetic")) {
      previous_values(previous, term, components[[term$label]], system, records)
    } else {
      previous_levels(previous$random, term, system)
    }
    stacked <- function(name) {
      own <- lapply(columns, `[[`, name)
      if (any(lengths(own) > 0)) {
        own[lengths(own) == 0] <- list(0)
        do.call(cbind, unname(Map(`/`, own, term$columns$unit)))
      }
    }
    list(effects = stacked("effects"), markers = stacked("markers"))
  })
}

# The rows of a table for one trait's `component`. If only one of the fits has components, its first
# stands for the other's only one.
component_rows <- function(table, trait, component, is_first, among = TRUE) {
  rows <- which(table$trait == trait & among)
  theirs <- table[["component"]][rows]
  if (all(is.na(theirs))) {
    return(if (is_first) rows)
  }
  rows[theirs %in% (component %||% theirs[[1]])]
}

previous_levels <- function(table, term, system) {
  columns <- term$columns
  components <- column_components(term, system$model)
  is_term <- table$term == term$label
  unlist(recursive = FALSE, lapply(seq_len(max(1, NROW(term$copies))), function(copy) {
    places <- c(term$places, term$copies[copy, , drop = FALSE])
    labels <- place_labels(term, places, system$relations)
    Map(function(trait, component, is_first) {
      rows <- component_rows(table, trait, component, is_first, is_term)
      levels <- table$level[rows]
      # Names with colons in them can make two levels look alike.
      levels[levels %in% levels[duplicated(levels)]] <- NA
      at <- rows[data.table::chmatch(labels, levels)]
      if (length(rows) > 0) list(effects = table$estimate[at])
    }, columns$trait, components, !duplicated(columns$trait))
  }))
}

previous_values <- function(previous, term, components, system, records) {
  columns <- term$columns
  loadings <- covariate_loadings(system, term$label, records)
  matched <- if (has_markers(term)) matched_markers(previous, system)
  relation <- system$relations$genetic
  lapply(seq_len(nrow(columns)), function(k) {
    trait <- columns$trait[[k]]
    is_first <- identical(value_terms(records[[trait]])[1], term$label) &&
      k == match(trait, columns$trait)
    rows <- function(table) component_rows(table, trait, components[[columns$name[[k]]]], is_first)
    own <- rows(previous$values)
    effect <- previous$markers$effect[rows(previous$markers)]
    # Without marker effects, the polygenic part would have to explain all of each value.
    if (length(own) == 0 || (has_markers(term) && (is.null(matched) || length(effect) == 0))) {
      return(NULL)
    }
    at <- own[data.table::chmatch(relation$ids, previous$values$id[own])]
    column <- list(effects = previous$values$gebv[at])
    if (has_markers(term)) {
      column <- c(column, turned_markers(effect, previous$means[[trait]], matched))
      # The markers of the newly genotyped say more of them than their old values did.
      is_new <- is.na(previous$values$call_rate[at[matched$genotyped]])
      column$effects[matched$genotyped[is_new]] <- NA
    }
    own_trait <- system$model$traits[trait]
    column <- without_covariates(column, previous, own_trait, loadings[[k]], matched)
    groups <- rownames(metafounders_of(relation$pedigree)$gamma)
    bases <- lapply(previous$metafounders, `[`, rows(previous$metafounders))
    effects <- c(column$effects, as.numeric(bases$gebv)[match(groups, bases$metafounder)])
    list(effects = effects[term$places[[1]]], markers = column$markers)
  })
}

# For each of the model's markers: its `column` in the previous fit or NA, whether that fit counted
# the other allele and so is `turned`, and its `mean` count now; with the numbers of the `genotyped`
# among the relation's IDs. It is NULL if no marker can be matched.
matched_markers <- function(previous, system) {
  relation <- system$relations$genetic
  genotypes <- relation$genotypes
  matched <- if (identical(previous$ploidy, genotypes$ploidy)) {
    tryCatch(match_markers(genotypes$map, previous$map), cubreed_error_markers = function(x) NULL)
  }
  if (!all(is.na(matched$column))) {
    c(matched[c("column", "turned")], list(
      mean = genotypes$ploidy * system$model$recipes$genetic$frequency, ploidy = genotypes$ploidy,
      genotyped = data.table::chmatch(genotypes$ids, relation$ids)
    ))
  }
}

# The effects of the model's `markers`, and the `shift` by which centring them on their new means
# lowers the values of all the genotyped.
turned_markers <- function(effect, mean, matched) {
  effect <- effect[matched$column] * ifelse(matched$turned, -1, 1)
  mean <- ifelse(matched$turned, matched$ploidy - mean[matched$column], mean[matched$column])
  list(markers = effect, shift = sum((matched$mean - mean) * effect, na.rm = TRUE))
}

# Takes the genetic covariates of the one trait in `traits` out of a column's breeding values and
# marker effects, at their previous estimates. J takes up the markers' shift.
without_covariates <- function(column, previous, traits, loading, matched) {
  covariates <- traits[[1]]$genetic_covariates
  if (is.null(covariates)) {
    return(column)
  }
  fixed <- previous$fixed
  rows <- which(fixed$trait == names(traits))
  labels <- utils::tail(traits[[1]]$equations$names, length(covariates$kind))
  estimate <- loading * fixed$estimate[rows[data.table::chmatch(labels, fixed$term[rows])]]
  estimate[is.na(estimate)] <- 0
  if (!is.null(column$markers)) {
    genes <- which(covariates$kind == "gene")
    at <- covariates$marker[genes]
    estimate[genes] <- estimate[genes] * ifelse(matched$turned[at], -1, 1)
    column$markers[at] <- column$markers[at] - estimate[genes]
    estimate <- estimate - (covariates$kind == "J") * column$shift
  }
  column$effects <- column$effects - c(covariates$by_individual %*% estimate)
  column
}

# A fit's variances as `start` takes them, for the terms and columns that a new model shares with
# it. `records` are those of all the new fit's traits.
previous_variances <- function(fit, records, correlated, call) {
  given <- all_parameters(fit, "start", call)
  if (!any(names(fit$traits) %in% names(records))) {
    inform_cubreed("argument", c(
      "{.arg start} is not used, since it is a fit of other traits.",
      i = "It has {.field {some(names(fit$traits))}}."
    ))
    return(list())
  }
  terms <- all_random_terms(records)
  columns <- term_columns(records)
  labels <- intersect(names(columns), names(Filter(is.matrix, given)))
  matrices <- Map(shared_covariance, given[labels], columns[labels],
    is_diagonal = lapply(labels, function(label) (terms[[label]]$form %||% "diag") == "diag"),
    MoreArgs = list(traits = names(fit$traits), correlated = correlated)
  )
  autocorrelations <- unlist(autocorrelation_names(terms[!duplicated(names(terms))]))
  c(Filter(length, matrices), given[intersect(autocorrelations, names(given))])
}

# The part of a previous fit's `covariance` that is among the new `columns`, and that those may
# have. A column's name has its trait only where a fit has several `traits`.
shared_covariance <- function(covariance, columns, is_diagonal, traits, correlated) {
  in_full <- function(name, trait) ifelse(name == trait, name, paste(trait, name, sep = ":"))
  theirs <- rownames(covariance)
  if (length(traits) == 1) theirs <- in_full(theirs, traits)
  at <- match(columns$name, theirs)
  at[is.na(at)] <- match(in_full(columns$name, columns$trait), theirs)[is.na(at)]
  shared <- `dimnames<-`(covariance[at, at, drop = FALSE], list(columns$name, columns$name))
  if (!correlated) shared[!same_block(columns$trait)] <- 0
  if (is_diagonal) shared[!same_block(paste(columns$role, columns$column))] <- 0
  if (!all(is.na(at))) shared
}
