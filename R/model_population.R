# A population is the one list of individuals that records, breeding values and every term of a
# model refer to, by number. It has their `ids`, and what is known of them: `genotypes`, with each
# individual's `genotype_row` (NA where it has none), a `pedigree`, or a `relationship` matrix.
new_population <- function(genotypes = NULL, relationship = NULL, pedigree = NULL) {
  ids <- pedigree$id %||% genotypes$ids %||% rownames(relationship)
  list(
    ids = ids, genotypes = genotypes, genotype_row = match_ids(ids, genotypes$ids),
    relationship = relationship, pedigree = pedigree
  )
}

# The population that a fit was made from, given its `fit$training`.
training_population <- function(training) {
  pedigree <- training[["pedigree"]]
  if (!is.null(pedigree)) pedigree <- with_ancestry(pedigree, training[["ancestry"]])
  new_population(training[["genotypes"]], training[["relationship"]], pedigree)
}

# The individuals that a trait's markers are centred on, so that their mean breeding value is zero.
centring_base <- function(records) {
  unique(records$individual)
}

# The summary of each marker among some `individuals`, all of whom have genotypes.
summarise_base <- function(population, individuals, threads, genotypes = population$genotypes) {
  summarise_markers(genotypes, population$genotype_row[individuals], threads)
}

check_markers_vary <- function(markers, individuals, call) {
  if (!any(markers$variance > 0)) {
    abort_cubreed("genotypes", c(
      "No marker varies among the {counted(individuals, 'individual')} in use.",
      i = "Check that the genotypes are not all missing or all the same, and that the IDs match."
    ), call = call)
  }
}
