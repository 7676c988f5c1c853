# A pedigree with parents first, in which each unknown parent is one of the `groups`.
grouped_pedigree <- function(n, seed, groups = c("a", "b", "c"), ...) {
  table <- random_pedigree(n, seed, ...)
  withr::local_seed(seed)
  for (role in c("sire", "dam")) {
    unknown <- is.na(table[[role]])
    table[[role]][unknown] <- sample(rep_len(groups, sum(unknown)))
  }
  table
}

example_gamma <- matrix(c(0.7, 0.4, -0.1, 0.4, 0.6, 0.2, -0.1, 0.2, 1.1), 3,
  dimnames = rep(list(c("a", "b", "c")), 2)
)

# The relationships of the metafounders and then of a grouped_pedigree(), by the tabular method
# (Legarra et al. 2015). With `counts` they are those of single-step, by the inverse.
plain_metafounder_matrix <- function(table, gamma, counts = NULL, polygenic = 0.05, weights = 1) {
  ids <- c(rownames(gamma), table$id)
  cells <- matrix(0, length(ids), length(ids), dimnames = list(ids, ids))
  cells[rownames(gamma), rownames(gamma)] <- gamma
  for (k in seq_len(nrow(table))) {
    own <- table[k, ]
    cells[own$id, ] <- cells[, own$id] <- (cells[own$sire, ] + cells[own$dam, ]) / 2
    cells[own$id, own$id] <- 1 + cells[own$sire, own$dam] / 2
  }
  if (is.null(counts)) {
    return(cells)
  }
  centred <- replace(counts - 1, is.na(counts), 0)
  genomic <- centred %*% (weights * t(centred)) / sum(rep_len(weights, ncol(counts)) / 2)
  plain_joint_matrix(cells, genomic, polygenic) # nolint: object_usage.
}

# A simulated programme's pedigree, whose founders' parents are in the group of their breed.
breed_pedigree <- function(population) {
  table <- population$pedigree
  for (role in c("sire", "dam")) {
    table[[role]] <- ifelse(is.na(table[[role]]), table$breed, table[[role]])
  }
  as_pedigree(table, groups = unique(table$breed[table$generation == 1]))
}

# Allele counts at unlinked markers, dropped through a grouped_pedigree() from the groups'
# `frequencies`, which have a named row for each.
dropped_counts <- function(table, frequencies, seed) {
  withr::local_seed(seed)
  counts <- rbind(2 * frequencies, matrix(0, nrow(table), ncol(frequencies)))
  dimnames(counts) <- list(c(rownames(frequencies), table$id), paste0("m", seq_len(ncol(counts))))
  gamete <- function(parent) stats::rbinom(ncol(counts), 1, counts[parent, ] / 2)
  for (k in seq_len(nrow(table))) {
    counts[table$id[[k]], ] <- gamete(table$sire[[k]]) + gamete(table$dam[[k]])
  }
  counts[table$id, ]
}

# The allele frequencies of `groups` that have drifted this far from one ancestor's.
drifted_frequencies <- function(groups, markers, seed, fst = 0.15) {
  withr::local_seed(seed)
  ancestral <- rep(stats::runif(markers, 0.05, 0.95), each = length(groups))
  size <- 1 / fst - 1
  drawn <- stats::rbeta(length(ancestral), size * ancestral, size * (1 - ancestral))
  matrix(drawn, length(groups), dimnames = list(groups, NULL))
}

gamma_of <- function(frequencies) {
  8 * tcrossprod(frequencies - 0.5) / ncol(frequencies)
}
