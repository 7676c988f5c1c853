# A pedigree with parents first and overlapping generations. Any individual may be either parent,
# and some are selfed or lack a parent.
random_pedigree <- function(n, seed, window = 12, unknown = 0.1) {
  withr::local_seed(seed)
  parents <- function() {
    row <- seq_len(n) - sample.int(window, n, replace = TRUE)
    ifelse(row < 1 | stats::runif(n) < unknown, NA, paste0("p", row))
  }
  data.frame(id = paste0("p", seq_len(n)), sire = as.character(parents()), dam = parents())
}

shuffled_rows <- function(table, seed = 1) {
  data.frame(table[withr::with_seed(seed, sample.int(nrow(table))), ], row.names = NULL)
}

# A by the tabular method, for a pedigree with parents first.
plain_pedigree_matrix <- function(pedigree) {
  n <- nrow(pedigree)
  sire <- match(pedigree$sire, pedigree$id, n + 1)
  dam <- match(pedigree$dam, pedigree$id, n + 1)
  cells <- matrix(0, n + 1, n + 1)
  for (i in seq_len(n)) {
    cells[i, ] <- cells[, i] <- (cells[sire[[i]], ] + cells[dam[[i]], ]) / 2
    cells[i, i] <- 1 + cells[sire[[i]], dam[[i]]] / 2
  }
  matrix(cells[1:n, 1:n], n, dimnames = list(pedigree$id, pedigree$id))
}

selfing_pedigree <- function(generations) {
  data.frame(id = 0:generations + 1, sire = 0:generations, dam = 0:generations)
}

# A pedigree as a plain data frame.
links_of <- function(pedigree) {
  list2DF(as.list(pedigree)[names(pedigree)])
}
