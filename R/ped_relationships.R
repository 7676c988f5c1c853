# The numerator relationship matrix of a pedigree is A = T D T', and its inverse is B'B with
# B = D^-1/2 (I - P) (Henderson 1976). P has a half for each parent, T is the inverse of I - P, and
# the diagonal D holds the variances of Mendelian sampling. Each `pedigree` here is from
# checked_pedigree(). docs/pedigrees.md describes the methods.

# The zero-based rows of each individual's parents, with -1 for one that is unknown.
parent_links <- function(pedigree) {
  lapply(parent_rows(pedigree), function(row) replace(row, is.na(row), 0L) - 1L)
}

parent_rows <- function(pedigree) {
  lapply(parent_roles, function(role) data.table::chmatch(pedigree[[role]], pedigree$id))
}

# Returns `rows` and their ancestors in an `order` with parents first. For those it has, by row of
# the pedigree, the `inbreeding` and the Mendelian `variance`.
trace_inbreeding <- function(pedigree, threads, rows = seq_len(nrow(pedigree))) {
  traced <- with_engine_errors(cpp_inbreeding(parent_links(pedigree), rows - 1L, threads))
  traced$order <- traced$order + 1L
  traced
}

# Returns the `order` of the rows with parents first, the `inbreeding` by row, and the cells of the
# lower triangle B as `root`. Their `row` and `column` are zero-based places in that order.
pedigree_root <- function(pedigree, threads, call = caller_env()) {
  traced <- trace_inbreeding(pedigree, threads)
  check_invertible(pedigree, traced, call)
  order <- traced$order
  own <- seq_along(order) - 1L
  place <- replace(own, order, own)
  parents <- lapply(parent_rows(pedigree), function(row) place[row[order]])
  is_selfed <- (parents$sire == parents$dam) %in% TRUE
  scale <- 1 / sqrt(traced$variance[order])
  column <- rbind(parents$sire, replace(parents$dam, is_selfed, NA), own)
  value <- rbind(-scale * (1 + is_selfed) / 2, -scale / 2, scale)
  cells <- which(!is.na(column))
  root <- list(row = (cells - 1L) %/% 3L, column = column[cells], value = value[cells])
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
  links <- parent_links(pedigree)
  with_engine_errors(cpp_pedigree_block(links, rows - 1L, columns - 1L, attributes, threads), call)
}

fewer_individuals <- "Ask for the relationships of fewer {.arg individuals}."

# The expected fraction of each individual's genes from each group of unknown parents, which is the
# matrix Q of Quaas (1988), or NULL if there are no groups.
group_shares <- function(pedigree, call = caller_env()) {
  labels <- lapply(parent_roles, function(role) {
    group <- pedigree[[group_columns[[role]]]] %||% rep(NA, nrow(pedigree))
    replace(as.character(group), !is.na(pedigree[[role]]) | group %in% always_unknown, NA)
  })
  groups <- sort(unique(unlist(labels, use.names = FALSE)), method = "radix")
  if (length(groups) == 0) {
    return(NULL)
  }
  check_host_memory(16 * nrow(pedigree) * length(groups), "Use fewer groups.", call)
  direct <- matrix(0, nrow(pedigree), length(groups))
  for (label in labels) {
    cells <- cbind(which(!is.na(label)), match(label[!is.na(label)], groups))
    direct[cells] <- direct[cells] + 0.5
  }
  shares <- with_engine_errors(cpp_pass_down(parent_links(pedigree), direct), call)
  colnames(shares) <- groups
  shares
}
