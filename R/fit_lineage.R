# How newly genotyped individuals descend from those of a single-step fit. A *lineage* has
#   known, is_genotyped  the fit's IDs, and whether it has the genotypes of each
#   pedigree             the rows of the user's pedigree for those whom the fit lacks
#   sources              for each parent of each of those, its place among the `known`, then the
#                        fit's groups, and then no group; or NA if it has a row itself
#   own, row             for each new individual, its place among the `known` or in that pedigree
# One that has neither is taken for a typical one of the genotyped.

is_single_step <- function(fit) {
  !is.null(fit$map) && uses_pedigree(fit)
}

# NULL for a fit without a pedigree.
fit_lineage <- function(fit, ids, pedigree, call) {
  if (is_single_step(fit)) {
    return(new_lineage(fit, ids, pedigree, call))
  }
  if (!is.null(pedigree)) {
    abort_cubreed("argument", c(
      "{.arg pedigree} can be given only for a single-step fit.",
      i = "This fit's breeding values are from the markers alone."
    ), call = call)
  }
}

# The `known` and `is_genotyped` of a lineage, and the labels of the fit's `groups`.
fit_individuals <- function(fit) {
  trait <- names(Filter(has_predictors, fit$traits))[[1]]
  predictor <- trait_predictors(fit$traits[[trait]])[[1]]
  values <- fit$tables$breeding_values
  rows <- match(trait, values$trait) - 1 + seq_along(predictor$inherited)
  list(
    known = values$id[rows], is_genotyped = !is.na(values$call_rate[rows]),
    groups = utils::head(names(predictor$unknown_parents), -1)
  )
}

new_lineage <- function(fit, ids, pedigree, call) {
  lineage <- fit_individuals(fit)
  lineage$own <- data.table::chmatch(ids, lineage$known)
  lineage$row <- rep(NA_integer_, length(ids))
  if (is.null(pedigree)) {
    return(lineage)
  }
  groups <- lineage$groups
  pedigree <- pedigree_beyond(pedigree, ids, fit, c(lineage$known, groups), call)
  lineage$pedigree <- with_known_groups(pedigree, groups, call)
  lineage$row <- data.table::chmatch(ids, pedigree$id)
  lineage$sources <- lapply(parent_roles, function(role) {
    parent <- lineage$pedigree[[role]]
    group <- match(lineage$pedigree[[group_columns[[role]]]], groups, length(groups) + 1)
    known <- lineage$known
    ifelse(is.na(parent), length(known) + group, data.table::chmatch(parent, known))
  })
  report_lineage(lineage, ids)
  lineage
}

# The rows of the `ids` and their ancestors, back to those that are `known`.
pedigree_beyond <- function(pedigree, ids, fit, known, call) {
  # Parents need no rows, since the fit has them.
  pedigree <- suppressMessages(checked_pedigree(pedigree, "pedigree", call))
  warn_other_parents(pedigree, ids, fit$training$pedigree)
  parents <- parent_rows(pedigree)
  is_new <- is.na(data.table::chmatch(pedigree$id, known))
  is_kept <- logical(nrow(pedigree))
  rows <- data.table::chmatch(ids, pedigree$id)
  while (length(rows <- unique(rows[which(is_new[rows] & !is_kept[rows])])) > 0) {
    is_kept[rows] <- TRUE
    rows <- c(parents$sire[rows], parents$dam[rows])
  }
  take_pedigree_rows(pedigree, which(is_kept))
}

warn_other_parents <- function(pedigree, ids, fitted) {
  given <- data.table::chmatch(ids, pedigree$id)
  own <- data.table::chmatch(ids, as.character(fitted$id))
  differs <- Reduce(`|`, lapply(parent_roles, function(role) {
    parent <- pedigree[[role]][given]
    was <- data.table::fcoalesce(
      as.character(fitted[[role]])[own], as.character(fitted[[group_columns[[role]]]])[own]
    )
    !is.na(own) & !is.na(parent) & (is.na(was) | was != parent)
  }))
  if (any(differs)) {
    warn_cubreed("pedigree", c(
      "{.arg pedigree} gives {counted(sum(differs), 'individual')} other parents than the fit has:
       {.val {some(ids[differs])}}.",
      i = "The fit's parents are used. To change them, fit again."
    ))
  }
}

# The label of one of the fit's `groups` needs no declaring, and any other group has no estimate.
with_known_groups <- function(pedigree, groups, call) {
  for (role in parent_roles) {
    parent <- pedigree[[role]]
    group <- as.character(pedigree[[group_columns[[role]]]] %||% rep(NA, length(parent)))
    group[!is.na(parent) | group %in% always_unknown] <- NA
    if (!all(group %in% c(groups, NA))) {
      abort_cubreed("pedigree", c(
        "The fit has no group {.val {some(setdiff(group, c(groups, NA)))}} of unknown parents.",
        i = if (length(groups) > 0) "Its groups are {.val {some(groups, 20)}}." else "It has none."
      ), call = call)
    }
    is_label <- parent %in% groups
    pedigree[[group_columns[[role]]]] <- replace(group, is_label, parent[is_label])
    pedigree[[role]] <- replace(parent, is_label, NA)
  }
  pedigree
}

report_lineage <- function(lineage, ids) {
  lacking <- ids[is.na(lineage$own) & is.na(lineage$row)]
  if (length(lacking) > 0) {
    inform_cubreed("pedigree", c(
      "{.arg pedigree} lacks {counted(length(lacking), 'individual')} of {.arg newdata}:
       {.val {some(lacking)}}.",
      i = "Such an individual has the mean polygenic part of the fit's genotyped individuals."
    ))
  }
  pedigree <- lineage$pedigree
  labels <- lapply(c(parent_roles, group_columns), function(name) is.na(pedigree[[name]]))
  strangers <- setdiff(pedigree$id[Reduce(`&`, labels)], ids)
  if (length(strangers) > 0) {
    inform_cubreed("pedigree", "The fit lacks {counted(length(strangers), 'ancestor')}, now taken
      as {cli::qty(length(strangers))}{?a founder/founders}: {.val {some(strangers)}}.")
    warn_if_misspelt(strangers, lineage$known, "ancestor")
  }
}

# The lineage of some of its new individuals.
lineage_rows <- function(lineage, rows) {
  lineage[c("own", "row")] <- list(lineage$own[rows], lineage$row[rows])
  lineage
}

# The new individuals' values of anything that is the mean of the parents'. `values` has a row for
# each of the fit's individuals, and `unknown` for an unknown parent of each group and then of none.
inherited_values <- function(lineage, values, unknown) {
  result <- values[lineage$own, , drop = FALSE]
  is_typical <- is.na(lineage$own) & is.na(lineage$row)
  typical <- colMeans(values[lineage$is_genotyped, , drop = FALSE])
  result[is_typical, ] <- rep(typical, each = sum(is_typical))
  placed <- which(!is.na(lineage$row))
  if (length(placed) > 0) {
    sources <- rbind(values, unknown, 0)
    halves <- lapply(lineage$sources, function(at) {
      sources[replace(at, is.na(at), nrow(sources)), , drop = FALSE] / 2
    })
    passed <- cpp_pass_down(parent_links(lineage$pedigree), halves$sire + halves$dam)
    result[placed, ] <- passed[lineage$row[placed], ]
  }
  unname(result)
}

# The fit's pedigree, followed by the lineage's.
joined_pedigree <- function(pedigree, lineage) {
  columns <- rlang::set_names(c("id", unname(parent_roles)))
  joined <- frame_of(lapply(columns, function(name) c(pedigree[[name]], lineage$pedigree[[name]])))
  metafounders <- metafounders_of(pedigree)
  if (is.null(metafounders)) {
    return(joined)
  }
  added <- if (!is.null(lineage$pedigree)) parent_groups(lineage$pedigree)
  joined[group_columns] <- Map(c, parent_groups(pedigree), added %||% list(NULL))
  with_ancestry(joined, list(metafounders = with_base_for_ungrouped(metafounders)))
}

# The new individuals' rows in that, and NA for a typical one.
joined_rows <- function(lineage) {
  data.table::fcoalesce(lineage$own, length(lineage$known) + lineage$row)
}
