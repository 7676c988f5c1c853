# What the records say of each marker. With W its centred counts times a genetic term's design, a
# column for each of the term's, its *score* is W'P y, and its *form* W'P W is the variance of that.
# In single-step, the counts of those without genotypes are regressed on their relatives'.

# The markers of a genetic term:
#   genotypes, recipe
#   mean       each one's mean count
#   share      the variance of its effect, as a share of the term's
#   polygenic  the share that no marker explains
#   rows       those of the term's levels, in the genotypes or in any pedigree
#   ancestry   in single-step, from genotyped_ancestry(), for the pedigree's rows `genotyped`
term_markers <- function(system, number) {
  relation <- system$relations$genetic
  recipe <- relation$recipe
  markers <- list(
    genotypes = relation$genotypes, recipe = recipe, mean = recipe$ploidy * recipe$frequency,
    polygenic = relation$polygenic %||% 0, rows = system$model$terms[[number]]$places[[1]]
  )
  markers$share <- (1 - markers$polygenic) * marker_shares(recipe)
  if (!is.null(relation$pedigree)) {
    markers$genotyped <- data.table::chmatch(relation$genotypes$ids, relation$ids)
    markers$ancestry <- genotyped_ancestry(relation, markers$genotyped)
  }
  markers
}

# The levels' centred counts, transposed, times a matrix with a row for each level.
marker_products <- function(markers, by_level, context) {
  counts <- list(genotypes = markers$genotypes, rows = markers$rows - 1L, mean = markers$mean)
  if (!is.null(markers$ancestry)) {
    by_level <- imputed_sums(markers$ancestry, by_level, markers$rows, context)
    counts$rows <- seq_len(nrow(by_level)) - 1L
  }
  cpp_vector_products(counts, by_level, context$threads)
}

# The levels' centred counts of the markers in a `batch`, as cpp_solver_forms() takes them.
batch_counts <- function(markers, batch, context) {
  genotypes <- markers$genotypes
  if (length(batch) < ncol(genotypes)) genotypes <- genotypes[, batch]
  if (is.null(markers$ancestry)) {
    return(list(genotypes = genotypes, rows = markers$rows - 1L, mean = markers$mean[batch]))
  }
  centred <- centred_counts(genotypes, markers$mean[batch])
  imputed_values(markers$ancestry, centred, markers$rows, context)
}

# A missing call takes the mean.
centred_counts <- function(genotypes, mean) {
  centred <- unname(as.matrix(genotypes)) - rep(mean, each = nrow(genotypes))
  replace(centred, is.na(centred), 0)
}

# Calls `f(forms, batch)` for each batch of markers, and returns a list of the results. `forms` has
# a column of cells for each marker.
map_marker_forms <- function(system, number, markers, label, f) {
  cells <- max(length(system$blocks[[number]])^2, markers$ancestry$levels)
  advance <- counter(system, label, length(markers$mean))
  lapply(in_batches(seq_along(markers$mean), max(1, batch_cells %/% cells)), function(batch) {
    counts <- batch_counts(markers, batch, system$context)
    f(cpp_solver_forms(system$solver, number, counts, advance), batch)
  })
}
