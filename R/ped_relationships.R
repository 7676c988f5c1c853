# The numerator relationship matrix of a pedigree is A = T D T', and its inverse is B'B with
# B = D^-1/2 (I - P) (Henderson 1976). P has a half for each parent, T is the inverse of I - P, and
# the diagonal D holds the variances of Mendelian sampling. Each `pedigree` here is from
# checked_pedigree(). docs/pedigrees.md describes the methods.
#
# A pedigree may carry an *ancestry*, from with_ancestry(): its `metafounders`
# (R/ped_metafounders.R), and any `inbreeding` and `alignment` covariate that are known already. The
# metafounders are rows that follow the pedigree's own, and their `scale` divides all relationships.

with_ancestry <- function(pedigree, ancestry) {
  attr(pedigree, "ancestry") <- ancestry
  pedigree
}

# The zero-based rows of each individual's parents, with -1 for one that is unknown.
parent_links <- function(pedigree, rows = parent_rows(pedigree)) {
  lapply(rows, function(row) replace(row, is.na(row), 0L) - 1L)
}

parent_rows <- function(pedigree) {
  rows <- data.table::chmatch(c(pedigree$sire, pedigree$dam), pedigree$id)
  own <- seq_along(pedigree$id)
  list(sire = rows[own], dam = rows[length(own) + own])
}

# The links with what the pedigree's ancestry adds. An unknown parent is then its metafounder.
ancestral_links <- function(pedigree) {
  gamma <- metafounders_of(pedigree)$gamma
  links <- if (is.null(gamma)) parent_links(pedigree) else grouped_links(pedigree, rownames(gamma))
  c(links, list(gamma = gamma, inbreeding = attr(pedigree, "ancestry")$inbreeding))
}

# Returns `rows` and their ancestors in an `order` with parents first. For those it has, by row of
# the pedigree, the `inbreeding` and the Mendelian `variance`.
trace_inbreeding <- function(pedigree, threads, rows = seq_len(nrow(pedigree)),
                             links = ancestral_links(pedigree)) {
  traced <- with_engine_errors(cpp_inbreeding(links, rows - 1L, threads))
  traced$order <- traced$order + 1L
  traced
}

# Returns the `order` of the rows with parents first, the `inbreeding` by row, and the cells of the
# lower triangle B as `root`. Their `row` and `column` are zero-based places in that order. It has
# only these `rows` and their ancestors. Metafounders come first, and the root has their `share`.
pedigree_root <- function(pedigree, threads, call = caller_env(), rows = seq_len(nrow(pedigree))) {
  links <- ancestral_links(pedigree)
  traced <- trace_inbreeding(pedigree, threads, rows, links)
  check_invertible(pedigree, traced, call)
  traced_root(pedigree, links, traced)
}

traced_root <- function(pedigree, links, traced) {
  order <- traced$order
  own <- seq_along(order) - 1L
  place <- replace(rep(NA_integer_, length(links$sire) + 1), order + 1L, own)
  parents <- lapply(links[parent_roles], function(row) place[row[order] + 2L])
  selfed <- which(parents$sire == parents$dam)
  scale <- sqrt(relationship_scale(pedigree) / traced$variance[order])
  first <- metafounder_root(metafounders_of(pedigree))
  own[seq_len(NROW(links$gamma))] <- NA
  column <- rbind(parents$sire, replace(parents$dam, selfed, NA), own)
  half <- -scale / 2
  value <- rbind(replace(half, selfed, -scale[selfed]), half, scale)
  cells <- which(!is.na(column))
  root <- list(row = (cells - 1L) %/% 3L, column = column[cells], value = value[cells])
  if (!is.null(first)) root <- c(Map(c, first, root), metafounders_of(pedigree)["share"])
  list(order = order, inbreeding = traced$inbreeding, root = root)
}

# A's inverse holds the reciprocals of the Mendelian variances, and below this one the sums in its
# cells keep fewer than six digits of their other terms. Selfing reaches it in 34 generations.
least_mendelian_variance <- 1e-10

check_invertible <- function(pedigree, traced, call) {
  fixed <- traced$order[traced$variance[traced$order] < least_mendelian_variance]
  if (length(fixed) > 0) {
    abort_cubreed("pedigree", c(
      "The pedigree's relationship matrix has no inverse.",
      x = "The parents of {.val {some(pedigree$id[fixed])}} are completely inbred, which leaves no
           Mendelian sampling.",
      i = "Give a line one ID from the generation in which it is fixed. Twenty generations of
           selfing bring its inbreeding within a millionth of 1."
    ), call = call)
  }
}

# The dense block of A for these row numbers. Only their ancestors are visited.
pedigree_block <- function(pedigree, rows, columns, threads, attributes = list(),
                           call = caller_env()) {
  check_host_memory(8 * length(rows) * length(columns), fewer_individuals, call)
  links <- ancestral_links(pedigree)
  scale <- relationship_scale(pedigree)
  block <- function() cpp_pedigree_block(links, rows - 1L, columns - 1L, attributes, threads)
  with_engine_errors(if (scale == 1) block() else block() / scale, call)
}

fewer_individuals <- "Ask for the relationships of fewer {.arg individuals}."

# By parent's role, the group of each individual's parent, or NA if it is known or in no group.
parent_groups <- function(pedigree) {
  lapply(parent_roles, function(role) {
    group <- as.character(pedigree[[group_columns[[role]]]] %||% rep(NA, nrow(pedigree)))
    replace(group, !is.na(pedigree[[role]]) | group %in% always_unknown, NA)
  })
}

group_names <- function(pedigree) {
  if (!any(group_columns %in% names(pedigree))) {
    return(character())
  }
  sort(unique(unlist(lapply(parent_groups(pedigree), unique), use.names = FALSE)), method = "radix")
}

# The links, with a further row for each of these `groups`, which stands for its unknown parents.
grouped_links <- function(pedigree, groups) {
  rows <- Map(function(row, group) {
    unknown <- which(is.na(row))
    group <- replace(group[unknown], is.na(group[unknown]), ungrouped)
    c(replace(row, unknown, nrow(pedigree) + match(group, groups)), rep(NA, length(groups)))
  }, parent_rows(pedigree), parent_groups(pedigree))
  parent_links(pedigree, rows)
}

# The expected fraction of each individual's genes from each group of unknown parents, which is the
# matrix Q of Quaas (1988), or NULL if there are no groups. It has these `rows`.
group_shares <- function(pedigree, groups = group_names(pedigree), rows = seq_len(nrow(pedigree)),
                         threads = 1L, call = caller_env()) {
  if (length(groups) == 0) {
    return(NULL)
  }
  check_host_memory(8 * length(rows) * length(groups), "Use fewer groups.", call)
  with_engine_errors(call = call, cpp_gene_shares(
    grouped_links(pedigree, groups), rows - 1L, nrow(pedigree) + seq_along(groups) - 1L,
    list(dimnames = list(NULL, groups)), threads
  ))
}
