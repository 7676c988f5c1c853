# Metafounders (Legarra et al. 2015) are the populations that unknown parents came from. Each has
# a row after the pedigree's own, and the matrix Gamma relates them. The `metafounders` have
#   gamma  named by group
#   share  of all the pedigree's genes that came from each
#   scale  that divides the relationships

# The name of the metafounder of unknown parents that are in no group.
ungrouped <- "(ungrouped)"

# NULL, or the pedigree's metafounders with their `rows`.
metafounders_of <- function(pedigree) {
  metafounders <- attr(pedigree, "ancestry")$metafounders
  if (!is.null(metafounders)) {
    c(metafounders, list(rows = nrow(pedigree) + seq_along(metafounders$share)))
  }
}

relationship_scale <- function(pedigree) {
  metafounders_of(pedigree)$scale %||% 1
}

# The metafounders' cells of the root, as in pedigree_root().
metafounder_root <- function(metafounders) {
  if (!is.null(metafounders)) {
    gamma <- metafounders$gamma / metafounders$scale
    cells <- dense_cells(t(backsolve(chol(gamma), diag(nrow(gamma)))))
    list(row = cells$row - 1L, column = cells$column - 1L, value = cells$value)
  }
}
