# Single-step relationships among a few individuals r of a large population, with no matrix of the
# genotyped. With E from R/ped_imputation.R, the centred counts M and the markers' shares D,
#
#   H_rr = (1 - w) F_rr + w A_rr,    F = (E M) D (E M)' + inverse(A^nn),
#
# where A^nn is the block of A's inverse for those without genotypes (Fernando, Dekkers and Garrick
# 2014). Each of those among r takes sparse solves and a product with the genotypes.

# F among these rows of the pedigree.
imputed_relationships <- function(pedigree, genotypes, rows, recipe, context) {
  genotyped <- data.table::chmatch(genotypes$ids, pedigree$id)
  parts <- pedigree_root(pedigree, context$threads, context$call, union(genotyped, rows))
  ancestry <- genotyped_ancestry(parts, genotyped)
  stand_ins <- parents_for_childless(parts, ancestry$level[rows], ancestry$genotyped)
  levels <- unique(c(stand_ins$level))
  among <- imputed_block(ancestry, levels, genotypes, recipe, context)
  at <- matrix(match(stand_ins$level, levels), ncol = 2)
  weight <- stand_ins$weight
  mix <- function(x) {
    t(x[at[, 1], , drop = FALSE] * weight[, 1] + x[at[, 2], , drop = FALSE] * weight[, 2])
  }
  result <- mix(mix(among))
  diag(result) <- diagonal(result) + stand_ins$variance
  (result + t(result)) / 2
}

# One with neither genotypes nor offspring is the mean of its parents, plus Mendelian sampling. For
# each of the root's `levels`, this gives two to stand for it, each with a `level` and a `weight`,
# and the `variance` that they leave. Each stands for itself unless the parents need fewer solves.
parents_for_childless <- function(parts, levels, genotyped) {
  root <- parts$root
  is_link <- root$row != root$column
  own <- list(level = cbind(levels, levels), weight = cbind(1, 0 * levels), variance = 0 * levels)
  has_two_at_most <- tabulate(match(root$row[is_link], levels), length(levels)) <= 2
  childless <- which(!levels %in% c(genotyped, root$column[is_link]) & has_two_at_most)
  pivot <- root$value[!is_link][match(levels, root$row[!is_link])]
  cells <- which(is_link & root$row %in% levels[childless])
  child <- match(root$row[cells], levels)
  at <- cbind(child, data.table::rowid(child))
  parents <- own
  parents$level[childless, ] <- genotyped[[1]]
  parents$weight[childless, ] <- 0
  parents$level[at] <- root$column[cells]
  parents$weight[at] <- -root$value[cells] / pivot[child]
  parents$variance[childless] <- 1 / pivot[childless]^2
  solves <- function(x) length(setdiff(x$level, genotyped))
  if (solves(parents) < solves(own)) parents else own
}

# F among distinct levels of the root.
imputed_block <- function(ancestry, levels, genotypes, recipe, context) {
  own <- match(levels, ancestry$genotyped)
  known <- which(!is.na(own))
  others <- which(is.na(own))
  check_host_memory(
    8 * (ncol(genotypes) * length(others) + 5 * length(levels)^2), fewer_individuals, context$call
  )
  result <- matrix(0, length(levels), length(levels))
  if (length(known) > 0) {
    result[known, known] <- marker_relationships(genotypes, own[known], recipe, context)
  }
  if (length(others) == 0) {
    return(result)
  }
  imputed <- imputed_counts(ancestry, levels[others], genotypes, recipe, context)
  genotypes <- genotypes[own[known], ]
  root <- sqrt(marker_shares(recipe))
  among <- imputed$errors
  across <- 0
  for (batch in in_batches(seq_along(root), 2048)) {
    counts <- imputed$counts[batch, , drop = FALSE] * root[batch]
    among <- among + crossprod(counts)
    called <- centred_counts(genotypes[, batch], recipe$ploidy * recipe$frequency[batch])
    across <- across + called %*% (counts * root[batch])
  }
  result[others, others] <- among
  result[known, others] <- across
  result[others, known] <- t(across)
  result
}

imputed_counts <- function(ancestry, levels, genotypes, recipe, context) {
  if (is.null(context$backend)) {
    size <- product_workload(length(levels), ncol(genotypes), nrow(genotypes),
      input_bytes = length(genotypes$codes)
    )
    context <- choose_backend(context, size, fewer_individuals)
  }
  mean <- recipe$ploidy * replace(recipe$frequency, is.na(recipe$frequency), 0)
  job <- engine_job(context, "Relating")
  with_engine_errors(cpp_imputed_counts(ancestry, levels, genotypes, mean, job), context$call)
}
