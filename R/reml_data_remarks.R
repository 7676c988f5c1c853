# Faults in a breeder's data that leave a mixed model possible to fit, and its answers false.

# `training` is as fit_training() takes it, and `models` are from mixed_model().
report_model_faults <- function(training, models) {
  terms <- all_random_terms(training$records)
  report_unused_relations(training, terms)
  report_random_terms(training$records)
  # Traits mostly share their records, so each term is looked at once.
  for (term in terms[!duplicated(names(terms))]) {
    warn_unknown_as_level(term)
    warn_about_positions(term)
  }
  traits <- unlist(unname(lapply(models, `[[`, "traits")), recursive = FALSE)
  for (name in names(traits)) {
    warn_aliased_covariates(traits[[name]], name)
    warn_outlying_records(training$records[[name]], traits[[name]]$equations$residual)
  }
  records <- training$records[[1]]
  if (length(value_terms(records)) == 0 && any(unlist(direct_roles(records)))) {
    warn_alike_ids(training$ids)
  }
  warn_swapped_parents(records)
  if (is_sire_model(records)) {
    inform_cubreed("formula", c(
      "This is a sire model: the variance of the sires' effects is a quarter of the additive one.",
      i = "A sire's value is half of his breeding value, and the heritability is four times the
           sires' share of the variance."
    ))
  }
  if (!is.null(training$pedigree) && has_kind(records$random, "genetic")) {
    report_unknown_parents(records, training)
    for (role in parent_roles) report_other_parents(records, training$pedigree, role)
  }
}

report_unused_relations <- function(training, terms) {
  remedy <- "{.fn related} stands in place of {.code (1 | genetic(id))}. Add that term for both."
  if (!is.null(training$pedigree) && !has_kind(terms, "genetic")) {
    warn_cubreed("formula", c("No term of the formula uses {.arg pedigree}.", i = remedy))
  }
  # They may be meant for gwas().
  if (!is.null(training$genotypes) && !has_kind(terms, c("genetic", "dominance"))) {
    inform_cubreed("formula", c("No term of the formula uses {.arg genotypes}.", i = remedy))
  }
}

# Which parent each of these columns' `names` says that it has, or NA.
parent_role <- function(names) {
  unname(c(parent_roles, father = "sire", mother = "dam")[tolower(names)])
}

# Sires with several records each, which are then their offspring's, and no other genetic effect.
is_sire_model <- function(records) {
  keys <- keys_by_role(records$random[value_terms(records)])
  length(keys) > 0 && all(parent_role(names(keys)) %in% "sire") && anyDuplicated(keys[[1]]) > 0
}

# The two parents of a hybrid each have a term. A record is swapped if each of its parents is in the
# other's column over three times as often as in its own.
warn_swapped_parents <- function(records) {
  keys <- record_owners(records)
  if (length(records$subjects) != 2 || length(keys) != 2) {
    return(invisible())
  }
  counts <- lapply(keys, tabulate, max(unlist(keys)))
  is_misplaced <- function(k) counts[[3 - k]][keys[[k]]] > 3 * counts[[k]][keys[[k]]]
  rows <- sort(records$row[is_misplaced(1) & is_misplaced(2)])
  if (length(rows) > 0) {
    warn_cubreed("records", c(
      "{.field {names(keys)}} look swapped in {counted(length(rows), 'record')}, such as row
       {rows[[1]]} of {.arg data}.",
      i = own_column_advice
    ))
  }
}

own_column_advice <- "A parent's effect in one column is apart from its effect in the other. Keep
                      each pool to its own column."

# `new` is from new_records(). Where the fit's `records` keep two pools apart, a parent's own
# hybrids say nothing directly about its effect in the other pool's column.
warn_parents_in_other_pool <- function(records, new) {
  pools <- record_owners(records)
  named <- record_owners(new)
  if (length(pools) != 2 || length(named) != 2 || any(pools[[1]] %in% pools[[2]])) {
    return(invisible())
  }
  rows <- new$row[named[[1]] %in% pools[[2]] | named[[2]] %in% pools[[1]]]
  if (length(rows) > 0) {
    warn_cubreed("records", c(
      "{counted(length(rows), 'row')} of {.arg newdata}, such as row {rows[[1]]},
       {cli::qty(length(rows))}{?has/have} a parent that the fit's records have only in the other
       column of {.field {names(pools)}}.",
      i = own_column_advice
    ))
  }
}

warn_unknown_as_level <- function(term) {
  name <- part_variable_labels(term)
  if (length(name) == 1 && !is.null(term$group) && !is.na(parent_role(name))) {
    code <- intersect(levels(term$group), c("0", "-9", "-99", "-999", always_unknown))
    if (length(code) > 0) {
      warn_cubreed("records", c(
        "{.field {name}} is {.val {code}} in {counted(sum(term$group %in% code), 'record')}, which
         {.code {term$written}} takes to have one parent in common.",
        i = "If the parent is unknown, give each of those individuals its own ID for it."
      ))
    }
  }
}

warn_about_positions <- function(term) {
  is_position <- key_kinds(term) == "ar1"
  for (key in lapply(term$keys[is_position], `[`, 1)) {
    steps <- diff(sort(unique(key[[1]])))
    if (length(steps) > 0 && min(steps) > 1) {
      warn_cubreed("records", c(
        "No two positions of {.field {names(key)}} are neighbours: the nearest are {min(steps)}
         apart.",
        i = "An autocorrelation is for a step of 1. Number the positions 1, 2, 3 and so on."
      ))
    }
  }
  is_field <- length(is_position) > 1 && all(is_position) && identical(term$left, 1)
  repeats <- if (is_field) sum(duplicated(data.table::as.data.table(record_places(term)[[1]])))
  if (isTRUE(repeats > 0)) {
    warn_cubreed("records", c(
      "{.code {term$written}} puts {counted(repeats, 'record')} on a plot that already has one.",
      i = "Unless plots were measured again, look for copied rows, or put the trial in the term, as
           in {.code trial:ar1(row):ar1(column)}."
    ))
  }
}

report_unknown_parents <- function(records, training) {
  pedigree <- training$pedigree
  own <- present_levels(as.integer(unlist(record_owners(records), use.names = FALSE)))
  founders <- own[(is.na(pedigree$sire) & is.na(pedigree$dam))[own]]
  if (length(founders) <= length(own) / 2) {
    return(invisible())
  }
  related <- c(pedigree$sire, pedigree$dam, training$genotypes$ids)
  is_alone <- is.na(match_ids(pedigree$id[founders], related))
  if (sum(is_alone) > length(own) / 2) {
    inform_cubreed("pedigree", c(
      "Of {counted(length(own), 'individual')} with records, {big_number(sum(is_alone))} have
       neither parents nor offspring in the pedigree.",
      i = "They are taken as unrelated to everyone. If they are in truth relatives, h2 and the
           reliabilities will be wrong."
    ))
  }
}

# Parents that a genetic term reads from the records, and that are not the pedigree's.
report_other_parents <- function(records, pedigree, role) {
  keys <- keys_by_role(Filter(is_additive_term, records$random))
  own <- record_owners(records)
  at <- match(role, parent_role(names(keys)))
  if (is.na(at) || length(own) != 1 || !is.na(parent_role(names(own)))) {
    return(invisible())
  }
  differs <- unique(own[[1]][which(pedigree[[role]][own[[1]]] != pedigree$id[keys[[at]]])])
  if (length(differs) > 0) {
    inform_cubreed("pedigree", c(
      "The records and the pedigree disagree on the {role} of
       {counted(length(differs), 'individual')}: {.val {some(pedigree$id[differs])}}.",
      i = "That is right only for fostering or embryo transfer. The relationships follow the
           pedigree, and the {role}'s own effect follows the records."
    ))
  }
}

# Groups of unknown parents add up to a constant, so one of them is aliased with no harm. Any
# further alias leaves a difference between individuals that no record measures.
warn_aliased_covariates <- function(trait, name) {
  values <- trait$genetic_covariates$by_individual
  if (is.null(values)) {
    return(invisible())
  }
  is_aliased <- is.na(utils::tail(trait$equations$estimate, ncol(values)))
  # Without J, as when all who have records are genotyped, the model is that of `align = FALSE`.
  is_judged <- colnames(values) != "(J)" | !is_aliased
  names <- colnames(values)[is_judged] # nolint: object_usage.
  is_aliased <- is_aliased[is_judged]
  if (any(is_aliased) && varying_directions(values, is_judged) > sum(!is_aliased)) {
    warn_cubreed("variance", c(
      "The records of {.field {name}} cannot estimate all of {.code {some(names)}}, so
       the breeding values take {.code {some(names[is_aliased])}} as having no effect.",
      i = "Individuals that differ in those cannot be compared, whatever their {.field pev} says.
           Join groups that have no records, and remove any fixed effect that repeats a group or a
           gene."
    ))
  }
}

# The rank of some `columns` of covariates of order 1, each less its mean.
varying_directions <- function(values, columns) {
  products <- crossprod(values) - nrow(values) * tcrossprod(colMeans(values))
  kept <- columns & diagonal(products) > 1e-8
  if (!any(kept)) {
    return(0)
  }
  correlations <- stats::cov2cor(products[kept, kept, drop = FALSE])
  sum(eigen(correlations, symmetric = TRUE, only.values = TRUE)$values > 1e-10)
}
