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
  component <- options[["component"]]
  if (any(grepl("=", component, fixed = TRUE))) component <- as_weights(component)
  crosses <- new_crosses(
    fit, parents$sires, parents$dams, as_weights(options[["index"]]), component, pedigree,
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

# The columns of --crosses that have the parents: as `cross` names them, or as the pools are named.
parent_columns <- function(options, candidates) {
  names <- names(suppressWarnings(suppressMessages(table_from(options, options$crosses))))
  pools <- if (!is.null(options[["pools"]])) unique(as.character(candidates[[options$pools]]))
  is_present <- function(x) length(x) == 2 && all(x %in% names)
  Find(is_present, list(c("parent1", "parent2"), pools)) %||% abort_cubreed("file", call = NULL, c(
    "{.code --crosses} needs the columns {.field parent1} and {.field parent2}, or one named after
     each of the {.code --pools}.",
    x = "{.file {options$crosses}} has {.field {some(names, 20)}}."
  ))
}

# For `mate --crosses`: the `merit` of each pair of `candidates`, and the pairs that could mate but
# are `unlisted`. Those are to be banned, and have the lowest merit meanwhile.
crosses_from <- function(options, candidates) {
  ids <- candidates$id
  parents <- parent_columns(options, candidates)
  table <- table_from(options, options$crosses, id = parents[[1]], text = parents[[2]])
  usual <- c(intersect(c("usefulness", "value", "predicted"), names(table)), "value")
  merit <- options[["merit"]] %||% usual[[1]]
  column <- find_column(merit, table, "crosses", "merit", NULL)
  at <- cbind(match_ids(table[[parents[[1]]]], ids), match_ids(table[[parents[[2]]]], ids))
  is_used <- stats::complete.cases(at)
  check_host_memory(8 * length(ids)^2, fewer_candidates, NULL)
  if (anyDuplicated(at[is_used, , drop = FALSE]) > 0) {
    abort_cubreed("file", call = NULL, c(
      "{.file {options$crosses}} lists a pair more than once.",
      i = "Give each pair one merit, for one trait and environment."
    ))
  }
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
