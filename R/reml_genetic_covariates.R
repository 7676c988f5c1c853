# Fixed effects that count in breeding values: known genes, a pedigree's groups of unknown parents,
# and in single-step the covariate J, which aligns the pedigree's base with the genotyped.

# For each trait, NULL or a list with a column for each covariate `by_individual` of the population
# and `by_record`. Each has its `kind`: "group", "J" or "gene"; the `mean` that was taken from it;
# and its `marker` number or NA. `groups` are the groups' labels. `base` numbers the individuals
# with records.
genetic_covariates <- function(records, training, base, threads, call) {
  population <- training_population(training)
  ancestral <- if (length(base) > 0) ancestral_covariates(population, training$align, base, threads)
  lapply(records, function(one) {
    owners <- record_owners(one)
    genes <- gene_counts(one$markers, population, base, takes_constant(one, owners), threads, call)
    values <- ancestral$values
    if (!is.null(genes)) values <- cbind(values, genes$counts)
    if (length(owners) == 0 || length(values) == 0) {
      return(NULL)
    }
    list(
      by_individual = values, by_record = covariates_by_record(values, owners),
      kind = c(ancestral$kind, rep("gene", length(genes$marker))), groups = ancestral$groups,
      marker = c(rep(NA_integer_, length(ancestral$kind)), genes$marker),
      mean = c(ancestral$mean, genes$mean)
    )
  })
}

# For each variable that says whose record it is, the individual of each record. A hybrid has two.
record_owners <- function(records) {
  keys <- keys_by_role(Filter(is_additive_term, records$random))
  keys[intersect(records$subjects, names(keys))]
}

# The individual of each record, for each variable of some `terms` that have one relation each.
keys_by_role <- function(terms) {
  unlist(lapply(unname(terms), function(term) term$keys[[1]]), recursive = FALSE)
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
  total <- Reduce(`+`, lapply(owners, function(owner) values[owner, , drop = FALSE]))
  if (length(owners) > 1) total / length(owners) else total
}

# Groups are centred on the `base`, so that no breeding value depends on which of them is aliased.
ancestral_covariates <- function(population, align, base, threads) {
  pedigree <- population$pedigree
  if (is.null(pedigree) || !is.null(metafounders_of(pedigree))) {
    return(NULL)
  }
  values <- group_shares(pedigree, threads = threads)
  groups <- colnames(values)
  mean <- if (!is.null(values)) vapply(seq_along(groups), function(k) mean(values[base, k]), 0)
  for (k in seq_along(groups)) values[, k] <- values[, k] - mean[[k]]
  if (!is.null(values)) dimnames(values) <- list(NULL, sprintf('group("%s")', groups))
  genotyped <- which(!is.na(population$genotype_row))
  has_j <- align && length(genotyped) > 0
  if (has_j) {
    values <- cbind(values, "(J)" = unname(alignment_covariate(pedigree, genotyped, threads)))
  }
  list(
    values = values, groups = groups, kind = rep(c("group", "J"), c(length(groups), has_j)),
    mean = c(mean, if (has_j) 0)
  )
}

# Each fixed group is a dense column, for every record and for every individual. A cell of the first
# kind takes this many bytes in the course of a fit, and about a microsecond.
group_cell_bytes <- 140

check_group_cells <- function(training, call) {
  groups <- length(group_names(training$pedigree))
  records <- sum(vapply(training$records, function(one) length(one$row), 0))
  remedy <- "Join groups, or make them metafounders, which take no columns: give
             {.code metafounders = TRUE} with genotypes, or their matrix without."
  if (groups * records > most_dense_cells) {
    abort_cubreed("memory", c(
      "The pedigree has {counted(groups, 'group')} of unknown parents, and the limit for
       {counted(records, 'record')} of all traits is {big_number(most_dense_cells %/% records)}.",
      i = remedy
    ), call = call)
  }
  bytes <- groups * (group_cell_bytes * records + 24 * nrow(training$pedigree))
  check_host_memory(bytes, remedy, call)
}

# In single-step, genes are centred on all the genotyped as the other markers are, and the counts of
# the rest are regressed on their relatives' (Gengler, Mayeres and Szydlowski 2007).
gene_counts <- function(names, population, base, can_count, threads, call) {
  if (length(names) == 0) {
    return(NULL)
  }
  genotypes <- population$genotypes
  if (is.null(genotypes) || !can_count) {
    abort_cubreed("formula", c(
      "{.code {marker_label(names[[1]])}} needs {.arg genotypes}, and a term such as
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
  genes <- genotypes[, marker]
  pedigree <- population$pedigree
  rows <- if (is.null(pedigree)) base else seq_len(nrow(genes))
  mean <- summarise_markers(genes, rows, threads)$frequency * genes$ploidy
  counts <- centred_counts(genes, mean)
  if (!is.null(pedigree)) {
    genotyped <- data.table::chmatch(genes$ids, pedigree$id)
    ancestry <- genotyped_ancestry(pedigree_root(pedigree, threads, call), genotyped)
    context <- new_context("cpu", threads, call = call)
    counts <- imputed_values(ancestry, counts, seq_len(nrow(pedigree)), context)
  }
  list(marker = marker, mean = mean, counts = `colnames<-`(counts, marker_label(names)))
}
