# The shell's `cross` command. `options` is from parse_command().

command_cross <- function(options) {
  check_output(options$out)
  if (is.null(options[["progeny"]])) {
    refuse_options(options, c("selected", "cm-per-mb"), "A cross without --progeny")
  }
  if (!is.null(options[["top"]])) check_count(options$top, arg = "top", call = NULL)
  fit <- read_fit(options$fit)
  genotypes <- genotypes_from(options)
  parents <- listed_parents(options, genotypes)
  pedigree <- if (!is.null(options[["pedigree"]])) pedigree_from(options, options$pedigree)
  figures <- unless_quiet(options, cross_figures(fit, parents, pedigree, options))
  write_report(cross_table(figures, is.null(parents$dams), options[["top"]] %||% Inf), options$out)
}

# The genotypes of the `sires` and of any `dams`.
listed_parents <- function(options, genotypes) {
  listed <- function(name) {
    if (!is.null(options[[name]])) {
      genotypes[listed_individuals(options[[name]], paste0("--", name), genotypes$ids, options), ]
    }
  }
  list(sires = listed("parents") %||% genotypes, dams = listed("mates"))
}

# A matrix of each figure. The crosses are ranked by the last.
cross_figures <- function(fit, parents, pedigree, options) {
  check_fit(fit, call = NULL)
  check_can_cross(fit, NULL)
  context <- context_from(options)
  crosses <- new_crosses(
    fit, parents$sires, parents$dams, index_from(options), options[["component"]], pedigree,
    options[["strand"]] %||% "auto", context
  )
  if (!is.null(options[["progeny"]])) {
    selected <- options[["selected"]] %||% formals(predict_crosses)$selected
    return(within_crosses(crosses, options$progeny, selected, options[["cm_per_mb"]], context))
  }
  lapply(rlang::set_names(c(if (has_dominance(fit)) "heterosis", "value")), function(what) {
    cross_values(crosses, what, context)
  })
}

# A row for each of the `top` crosses, the best first.
cross_table <- function(figures, is_symmetric, top) {
  rank <- figures[[length(figures)]]
  cells <- if (is_symmetric) which(lower.tri(rank)) else seq_along(rank)
  cells <- utils::head(cells[order(-rank[cells])], top)
  at <- arrayInd(cells, dim(rank))
  if (is_symmetric) at <- at[, 2:1, drop = FALSE]
  data.frame(
    parent1 = rownames(rank)[at[, 1]], parent2 = colnames(rank)[at[, 2]],
    lapply(figures, `[`, cells)
  )
}

# For `mate --crosses`: the `merit` of each pair of `candidates`, and the pairs that could mate but
# are `unlisted`. Those are to be banned, and have the lowest merit meanwhile.
crosses_from <- function(options, candidates) {
  ids <- candidates$id
  table <- table_from(options, options$crosses, id = "parent1", text = "parent2")
  check_column("parent2", table, "crosses", call = NULL)
  merit <- options[["merit"]] %||% c(intersect("usefulness", names(table)), "value")[[1]]
  column <- find_column(merit, table, "crosses", "merit", NULL)
  at <- cbind(match_ids(table$parent1, ids), match_ids(table$parent2, ids))
  is_used <- stats::complete.cases(at)
  check_host_memory(8 * length(ids)^2, fewer_candidates, NULL)
  values <- matrix(NA_real_, length(ids), length(ids), dimnames = list(ids, ids))
  values[at[is_used, , drop = FALSE]] <- table[[column]][is_used]
  values[is.na(values)] <- t(values)[is.na(values)]
  if (all(is.na(values))) {
    abort_cubreed("ids", "{.file {options$crosses}} has no pair of the candidates.", call = NULL)
  }
  side <- candidates[["sex"]] %||% candidates[[options[["pools"]] %||% "id"]] %||% ids
  unlisted <- which(is.na(values) & upper.tri(values) & outer(side, side, `!=`), arr.ind = TRUE)
  if (nrow(unlisted) > 0) {
    remark <- "{.code --crosses} lacks {counted(nrow(unlisted), 'pair')}, so those will not mate."
    unless_quiet(options, inform_cubreed("candidates", remark))
  }
  list(
    merit = replace(values, is.na(values), min(values, na.rm = TRUE)),
    unlisted = matrix(ids[unlisted], ncol = 2)
  )
}
