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

# For a pedigree that has grown: if there was no metafounder for unknown parents without a group,
# the mean of the others becomes one.
with_base_for_ungrouped <- function(metafounders) {
  metafounders$rows <- NULL
  groups <- rownames(metafounders$gamma)
  if (!ungrouped %in% groups) {
    mix <- cbind(diag(length(groups)), metafounders$share)
    colnames(mix) <- c(groups, ungrouped)
    metafounders$gamma <- crossprod(mix, metafounders$gamma %*% mix)
    metafounders$share <- c(metafounders$share, 0)
  }
  metafounders
}

most_metafounders <- 1000

# The pedigree's groups, and last any unknown parents that are in none.
metafounder_names <- function(pedigree, call) {
  has_loose <- function(role, group) any(is.na(pedigree[[role]]) & is.na(group))
  is_loose <- any(mapply(has_loose, parent_roles, parent_groups(pedigree)))
  groups <- union(group_names(pedigree), if (is_loose) ungrouped)
  if (length(groups) > most_metafounders) {
    abort_cubreed("pedigree", c(
      "The pedigree has {counted(length(groups), 'group')} of unknown parents, and there can be
       {counted(most_metafounders, 'metafounder')}.",
      i = "Join groups of one breed and of similar years."
    ), call = call)
  }
  groups
}

# Metafounders relate markers at allele frequencies of 0.5. One without calls is left out.
metafounder_recipe <- function(genotypes, weights, threads, call, seen = NULL) {
  recipe <- relationship_recipe(genotypes, "vanraden", NULL, weights, threads, call, seen = seen)
  recipe$frequency[!is.na(recipe$frequency)] <- 0.5
  recipe
}

# The argument `metafounders` as FALSE, TRUE or a Gamma. It does not yet know the groups.
metafounders_argument <- function(x, pedigree, genotypes, call) {
  if (inherits(x, "cubreed_fit")) x <- fit_metafounders(x, "metafounders", call)$gamma
  if (is.data.frame(x)) x <- as.matrix(x)
  if (!rlang::is_bool(x) && !numbers(max(1, length(x)))(x)) {
    expected <- "{.code TRUE}, {.code FALSE}, a matrix of their relationships or a fit"
    abort_argument(x, expected, "metafounders", call)
  }
  if (!isFALSE(x) && is.null(pedigree)) {
    abort_cubreed("argument", "{.arg metafounders} needs a {.arg pedigree}.", call = call)
  }
  if (isTRUE(x) && is.null(genotypes)) {
    abort_cubreed("argument", c(
      "{.code metafounders = TRUE} needs {.arg genotypes} to estimate their relationships from.",
      i = "With a pedigree alone, give their matrix, as from {.fn estimate_gamma}."
    ), call = call)
  }
  x
}

# NULL, or the metafounders that a metafounders_argument() asks for, with a `scale` of 1.
new_metafounders <- function(asked, pedigree, genotypes, weights, context) {
  if (isFALSE(asked)) {
    return(NULL)
  }
  gamma <- if (isTRUE(asked)) {
    gamma_from_genotypes(pedigree, genotypes, weights, context)
  } else {
    given_gamma(asked, metafounder_names(pedigree, context$call), context$call)
  }
  links <- grouped_links(pedigree, rownames(gamma))
  count <- length(links$sire)
  # The metafounders' own rows do not count.
  share <- utils::tail(cpp_contributions(links), nrow(gamma)) * count - 1
  if (nrow(gamma) > 1 && ungrouped %in% rownames(gamma)) report_ungrouped(pedigree)
  list(gamma = gamma, share = share / sum(share), scale = 1)
}

report_ungrouped <- function(pedigree) {
  is_loose <- Map(function(role, group) {
    is.na(pedigree[[role]]) & is.na(group)
  }, parent_roles, parent_groups(pedigree))
  ids <- pedigree$id[is_loose$sire | is_loose$dam]
  if (length(ids) > 0) {
    inform_cubreed("pedigree", c(
      "{counted(length(ids), 'individual')} {cli::qty(length(ids))}{?has/have} an unknown parent in
       no group: {.val {some(ids)}}.",
      i = "Those parents share the metafounder {.val {ungrouped}}. If they are of several breeds,
           give them groups."
    ))
  }
}

# A root needs the inverse of Gamma, so a singular one is raised to this eigenvalue.
least_gamma_eigenvalue <- 1e-6

# The rows and columns of a user's Gamma for these `groups`.
given_gamma <- function(x, groups, call) {
  refuse <- function(expected, ...) {
    abort_cubreed("argument", c(paste("{.arg metafounders} must", expected), ...),
      call = call, envir = parent.frame()
    )
  }
  if (length(x) == 1 && length(groups) == 1) {
    x <- matrix(x, dimnames = list(c(names(x), rownames(x), colnames(x), groups)[[1]], NULL))
  }
  names <- square_names(x)
  if (is.null(names)) {
    refuse("be a square matrix, with its rows and columns named alike by group.",
      i = "The pedigree's metafounders are {.val {some(groups, 10)}}."
    )
  }
  at <- match(groups, names)
  if (anyNA(at)) {
    refuse("have every group of unknown parents.",
      x = "It lacks {.val {some(groups[is.na(at)], 10)}}.",
      i = if (ungrouped %in% groups[is.na(at)]) {
        "{.val {ungrouped}} is for unknown parents that are in no group, and for those of genotyped
         individuals that the pedigree lacks."
      }
    )
  }
  gamma <- matrix(as.numeric(x[at, at]), length(at), dimnames = list(groups, groups))
  definite_gamma(gamma, refuse)
}

# The names of a square matrix's rows or columns, or NULL if it has none or they disagree.
square_names <- function(x) {
  names <- rownames(x) %||% colnames(x)
  is_square <- is.matrix(x) && nrow(x) == ncol(x)
  if (is_square && are_distinct_names(names) && identical(names, colnames(x) %||% names)) names
}

definite_gamma <- function(gamma, refuse) {
  if (max(abs(gamma - t(gamma))) > 1e-8) refuse("be symmetric.")
  if (any(diagonal(gamma) >= 2)) refuse("have a diagonal below 2, which is complete inbreeding.")
  least <- least_eigenvalue(gamma)
  # Three decimals can leave a singular matrix this far below zero.
  if (least < -5e-4 * nrow(gamma)) {
    refuse("be positive semi-definite.", x = "It has the eigenvalue {signif(least, 3)}.")
  }
  gamma[] <- if (least < least_gamma_eigenvalue / 2) {
    tcrossprod(floored_half(gamma, least_gamma_eigenvalue))
  } else {
    (gamma + t(gamma)) / 2
  }
  gamma
}
