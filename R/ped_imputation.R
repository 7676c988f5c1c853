# The regression of everyone in a pedigree on its genotyped individuals g (Fernando, Dekkers and
# Garrick 2014):
#   E = A_.g inverse(A_gg).
# A genotyped individual's row of E only picks out that individual. E is never formed: a product
# with it takes a sparse solve (src/core/iterative/imputation.h). Rows are those of the pedigree.

# `parts` is from pedigree_root(). The `level` of each row in its root counts from zero.
genotyped_ancestry <- function(parts, genotyped) {
  order <- parts$order
  level <- replace(rep(NA_integer_, max(order)), order, seq_along(order) - 1L)
  list(root = parts$root, levels = length(order), level = level, genotyped = level[genotyped])
}

# These `rows` of E times a matrix with a row for each of the genotyped.
imputed_values <- function(ancestry, by_genotyped, rows, context) {
  with_engine_errors(call = context$call, {
    cpp_imputed_values(ancestry, ancestry$level[rows], by_genotyped, imputation_job(context))
  })
}

# The transpose of these `rows` of E, times a matrix with a row for each of them.
imputed_sums <- function(ancestry, by_row, rows, context) {
  with_engine_errors(call = context$call, {
    cpp_imputed_sums(ancestry, ancestry$level[rows], by_row, imputation_job(context))
  })
}

# The mean relationship of each of these `rows` with the genotyped, by the pedigree.
mean_relationships <- function(ancestry, rows, context) {
  by_level <- with_engine_errors(call = context$call, {
    cpp_mean_relationships(ancestry, imputation_job(context))
  })
  by_level[ancestry$level[rows] + 1]
}

imputation_job <- function(context) {
  engine_job(derive_context(context, backend = context$backend %||% instruction_set(context$call)))
}
