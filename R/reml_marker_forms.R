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
  if (is.null(markers$ancestry)) {
    by_genotyped <- matrix(0, nrow(markers$genotypes), ncol(by_level))
    by_genotyped[markers$rows, ] <- by_level
  } else {
    by_genotyped <- imputed_sums(markers$ancestry, by_level, markers$rows, context)
  }
  count_products(markers$genotypes, markers$mean, by_genotyped, context, transposed = TRUE)
}

# The counts less their `mean`, or their transpose, times all the `vectors` in one pass. It runs on
# the host, since a solver may have filled the GPU. A marker whose mean is NA is left out.
count_products <- function(genotypes, mean, vectors, context, transposed = FALSE) {
  is_left_out <- is.na(mean)
  if (!transposed) vectors[is_left_out, ] <- 0
  request <- list(vectors = t(vectors), transposed = transposed, bits = 52L)
  job <- engine_job(derive_context(context, backend = instruction_set(context$call)))
  found <- cpp_genotype_products(genotypes, replace(mean, is_left_out, 0), list(request), 0L, job)
  products <- t(found$products[[1]])
  if (transposed) products[is_left_out, ] <- 0
  products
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

# Whether all the markers' forms are priced at no more than so many `seconds` on two cores.
are_forms_within <- function(system, number, seconds) {
  markers <- ncol(system$relations$genetic$genotypes)
  size <- product_workload(1, markers, system$form_products[[number]])
  cpp_workload_seconds(size, system$context$backend, 2)[["work"]] <= seconds
}

# The iterative solver has other ways to the markers' errors, where their forms would take too long.
are_forms_affordable <- function(system, number) {
  !is_iterative(system) || are_forms_within(system, number, most_exact_seconds)
}
