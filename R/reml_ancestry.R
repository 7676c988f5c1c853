# What a fit works out from its pedigree once, and keeps as `training$ancestry` for whatever opens
# its solver again. R/ped_relationships.R describes an ancestry.

# Returns the `ancestry`, and the `root` as from pedigree_root(), which is too large to keep.
# `asked` is from metafounders_argument(). Their `scale` is the variance of a founder around its own
# metafounders, so the relation's multiplier stays the genetic variance within a base population.
fit_ancestry <- function(training, asked, context) {
  pedigree <- training[["pedigree"]]
  if (is.null(pedigree)) {
    return(NULL)
  }
  if (isFALSE(asked)) check_group_cells(training, context$call)
  genotypes <- training[["genotypes"]]
  ancestry <- list()
  found <- new_metafounders(asked, pedigree, genotypes, training[["marker_weights"]], context)
  if (!is.null(found)) {
    found$scale <- 1 - sum(found$share * diagonal(found$gamma)) / 2
    ancestry$metafounders <- found
  }
  pedigree <- with_ancestry(pedigree, ancestry)
  links <- ancestral_links(pedigree)
  traced <- trace_inbreeding(pedigree, context$threads, links = links)
  check_invertible(pedigree, traced, context$call)
  ancestry$inbreeding <- traced$inbreeding
  if (is.null(found) && training$align && !is.null(genotypes)) {
    genotyped <- data.table::chmatch(genotypes$ids, pedigree$id)
    ancestry$alignment <- regressed_alignment(links, traced, genotyped, context$call)
  }
  list(ancestry = ancestry, root = traced_root(pedigree, links, traced))
}

# A test for require_fields().
is_ancestry_of <- function(pedigree) {
  function(x) {
    if (!is.list(x) || !optional(are_metafounders)(x[["metafounders"]])) {
      return(FALSE)
    }
    groups <- rownames(x[["metafounders"]]$gamma)
    all(
      numbers(NROW(pedigree) + length(groups), -1)(x[["inbreeding"]]), x$inbreeding <= 1,
      optional(numbers(NROW(pedigree)))(x[["alignment"]]),
      is.null(groups) || identical(groups, metafounder_names(pedigree, NULL))
    )
  }
}

are_metafounders <- function(x) {
  is.list(x) && is_named_square(x$gamma) && all(
    is.finite(x$gamma), numbers(nrow(x$gamma), 0)(x$share), numbers(1, 1e-3)(x$scale)
  )
}
