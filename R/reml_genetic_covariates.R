# Fixed effects that count in breeding values: known genes, a pedigree's groups of unknown parents,
# and in single-step the covariate J, which aligns the pedigree's base with the genotyped.

# For each trait, NULL or a list with a column for each covariate `by_individual` of the population
# and `by_record`. A known gene also has its `marker` number and its count's `mean`; these are NA
# for the others. `base` numbers the individuals with records.
genetic_covariates <- function(records, training, base, threads, call) {
  population <- training_population(training)
  ancestral <- if (length(base) > 0) ancestral_covariates(population, training$align, base, threads)
  lapply(records, function(one) {
    owners <- record_owners(one)
    genes <- gene_counts(one$markers, population, base, takes_constant(one, owners), call)
    values <- cbind(ancestral, genes$counts)
    if (length(owners) == 0 || length(values) == 0) {
      return(NULL)
    }
    lacking <- rep(NA, ncol(values) - length(genes$marker))
    list(
      by_individual = values, by_record = covariates_by_record(values, owners),
      marker = c(lacking, genes$marker), mean = c(lacking, genes$mean)
    )
  })
}

# For each variable that says whose record it is, the individual of each record. A hybrid has two.
record_owners <- function(records) {
  terms <- Filter(is_additive_term, records$random)
  keys <- unlist(lapply(unname(terms), function(term) term$keys[[1]]), recursive = FALSE)
  keys[intersect(records$subjects, names(keys))]
}

# Whether a breeding value of the records' `owners` can hold an effect that is the same in all of
# them. A slope alone cannot.
takes_constant <- function(records, owners) {
  takes <- function(term) {
    any(term_roles(term) %in% names(owners)) && !is.null(constant_combination(term))
  }
  any(vapply(Filter(is_additive_term, records$random), takes, TRUE))
}

covariates_by_record <- function(values, owners) {
  Reduce(`+`, lapply(owners, function(owner) values[owner, , drop = FALSE])) / length(owners)
}

# Groups are centred on the `base`, so that no breeding value depends on which of them is aliased.
ancestral_covariates <- function(population, align, base, threads) {
  pedigree <- population$pedigree
  if (is.null(pedigree)) {
    return(NULL)
  }
  shares <- group_shares(pedigree)
  if (!is.null(shares)) {
    shares <- sweep(shares, 2, colMeans(shares[base, , drop = FALSE]))
    dimnames(shares) <- list(NULL, sprintf('group("%s")', colnames(shares)))
  }
  genotyped <- which(!is.na(population$genotype_row))
  if (align && length(genotyped) > 0) {
    shares <- cbind(shares, "(J)" = unname(alignment_covariate(pedigree, genotyped, threads)))
  }
  shares
}

gene_counts <- function(names, population, base, can_count, call) {
  if (length(names) == 0) {
    return(NULL)
  }
  genotypes <- population$genotypes
  if (is.null(genotypes) || !can_count || anyNA(population$genotype_row)) {
    abort_cubreed("formula", c(
      "{.code {marker_label(names[[1]])}} needs genotypes of everyone, and a term such as
       {.code (1 | genetic(id))} for its effect to count in.",
      i = "Otherwise give the allele count as a column of {.arg data}."
    ), call = call)
  }
  marker <- match(names, genotypes$map$marker)
  if (anyNA(marker)) {
    abort_cubreed("markers", c(
      "The genotypes have no marker {.val {names[is.na(marker)]}}.",
      i = "Their markers are {.val {some(genotypes$map$marker)}}."
    ), call = call)
  }
  counts <- as.matrix(genotypes[, marker])[population$genotype_row, , drop = FALSE]
  mean <- unname(colMeans(counts[base, , drop = FALSE], na.rm = TRUE))
  list(marker = marker, mean = mean, counts = centred_genes(counts, mean, names))
}

# A missing call takes the mean.
centred_genes <- function(counts, mean, names) {
  centred <- sweep(counts, 2, mean)
  `dimnames<-`(replace(centred, is.na(centred), 0), list(NULL, marker_label(names)))
}
