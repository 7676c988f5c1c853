# How the sampler relates the levels of a mixed model's term. A relation of levels has
#   kind      "independent", "pedigree", "genomic", "single_step" or "dense"
#   places    of the engine's levels (R/reml_layouts.R): everyone whom a relation has
#   level     for each cell of the term's design
#   spread    the variance among the levels with records, for a multiplier of 1
#   parts     the normal parts, with their `pedigree` or `dense` relation
# and with markers, each one's share `by_marker` of the variance that they all explain, and the
# `polygenic` share that they leave.

most_dense_recorded <- 10000
most_dense_loadings <- 2^28

level_relation <- function(term, setting) {
  if (length(term$parts) == 0) {
    none <- rep(-1L, nrow(term$places))
    pedigree <- list(sire = none, dam = none, variance = -none, generation = c(0L, length(none)))
    return(normal_relation("independent", term$places, term$cells$level, pedigree = pedigree))
  }
  relation <- setting$relations[[term_relation_names(term)[[1]]]]
  is_single <- ncol(term$places) == 1
  if (is_single && inherits(relation, "cubreed_relation_pedigree")) {
    return(pedigree_levels(term, relation))
  }
  if (!identical(term$kinds, "genetic")) {
    return(densely_related_levels(term, relation, setting))
  }
  if (isTRUE(relation$is_ancestral)) {
    single_step_levels(term, relation, setting)
  } else {
    genomic_levels(term, relation, setting$panel)
  }
}

normal_relation <- function(kind, places, level, ..., spread = 1) {
  list(
    kind = kind, places = places, level = level, spread = spread, parts = list(list(share = 1)), ...
  )
}

# The places of these `rows` of a relation, in each of a term's copies in turn.
copied_places <- function(term, rows) {
  copies <- max(1, NROW(term$copies))
  own <- rlang::set_names(list(rep(rows, copies)), names(term$places))
  list2DF(c(own, lapply(term$copies, rep, each = length(rows))))
}

# For each cell of the term's design, its row among the copied_places().
copied_level <- function(term, rows) {
  row <- first_positions(rows)[term$places[[1]][term$cells$level]]
  row + length(rows) * ((term$cells$copy %||% 1L) - 1L)
}

# Levels come by generation, and each copy of the pedigree is unrelated to the others.
pedigree_levels <- function(term, relation) {
  everyone <- seq_along(relation$ids)
  parents <- parent_rows(relation$pedigree)
  variance <- mendelian_variances(relation, parents)
  copies <- max(1, NROW(term$copies))
  generation <- rep(generation_numbers(parents), copies)
  sorted <- order(generation, method = "radix")
  level <- first_positions(sorted)
  before <- rep(length(everyone) * (seq_len(copies) - 1L), each = length(everyone))
  links <- lapply(parents, function(row) {
    data.table::fcoalesce(level[(rep(row, copies) + before)[sorted]] - 1L, -1L)
  })
  pedigree <- c(links, list(
    variance = rep(variance, copies)[sorted], generation = c(0L, cumsum(tabulate(generation)))
  ))
  places <- list2DF(lapply(copied_places(term, everyone), `[`, sorted))
  normal_relation("pedigree", places, level[copied_level(term, everyone)], pedigree = pedigree)
}

mendelian_variances <- function(relation, parents = parent_rows(relation$pedigree)) {
  inbreeding <- function(rows) replace(relation$inbreeding[rows], is.na(rows), -1)
  (2 - inbreeding(parents$sire) - inbreeding(parents$dam)) / 4
}

# Founders are 1, and anyone else follows its later parent.
generation_numbers <- function(parents) {
  generation <- integer(length(parents$sire))
  is_ready <- function(rows) is.na(rows) | generation[rows] > 0
  left <- seq_along(generation)
  number <- 0L
  while (length(left) > 0) {
    ready <- is_ready(parents$sire[left]) & is_ready(parents$dam[left])
    generation[left[ready]] <- number <- number + 1L
    left <- left[!ready]
  }
  generation
}

genomic_levels <- function(term, relation, panel) {
  variance <- relation$recipe$summary$variance
  list(
    kind = "genomic", places = copied_places(term, panel$order),
    level = copied_level(term, panel$order), recipe = relation$recipe, polygenic = 0,
    spread = sum(variance * marker_shares(relation$recipe)), by_marker = variance / sum(variance),
    explained = sum(variance)
  )
}

# The normal parts are the polygenic one, and the error of imputing the ungenotyped.
single_step_levels <- function(term, relation, setting) {
  own <- pedigree_levels(term, relation)
  polygenic <- relation$polygenic
  if (polygenic == 1) {
    abort_cubreed("argument", c(
      "With {.code polygenic = 1} the markers have no effects to sample.",
      i = "Leave out {.arg genotypes}, or lower {.arg polygenic}."
    ), call = setting$context$call)
  }
  genotyped <- match(data.table::chmatch(relation$genotypes$ids, relation$ids), own$places[[1]])
  own$parts <- c(
    if (polygenic > 0) list(list(share = polygenic)),
    if (length(genotyped) < nrow(own$places)) {
      list(list(share = 1 - polygenic, held = genotyped - 1L))
    }
  )
  frequency <- replace(relation$recipe$frequency, is.na(relation$recipe$frequency), 0)
  heterozygosity <- 2 * frequency * (1 - frequency)
  c(replace(own, "kind", "single_step"), list(
    recipe = relation$recipe, polygenic = polygenic, explained = sum(heterozygosity),
    by_marker = heterozygosity / sum(heterozygosity),
    imputation = level_imputation(own$pedigree, genotyped, setting$context$call)
  ))
}

# The ImputationSpec of src/core/bayes/mixed/ancestry.h.
level_imputation <- function(pedigree, genotyped, call) {
  is_needed <- replace(logical(length(pedigree$sire)), genotyped, TRUE)
  for (levels in rev(generation_levels(pedigree))) {
    own <- levels[is_needed[levels]]
    is_needed[c(pedigree$sire[own], pedigree$dam[own]) + 1L] <- TRUE
  }
  ancestors <- setdiff(which(is_needed), genotyped)
  imputation <- list(genotyped = genotyped - 1L, ancestors = ancestors - 1L)
  if (length(ancestors) > 0) {
    imputation$factor <- ancestors_factor(pedigree, which(is_needed), ancestors, call)
  }
  imputation
}

# Multiplies the `values` by the regression of the levels on the genotyped, or by its transpose.
regress_levels <- function(relation, values, transposed = FALSE) {
  cpp_regress_levels(relation$pedigree, relation$imputation, values, transposed)
}

generation_levels <- function(pedigree) {
  sizes <- diff(pedigree$generation)
  unname(split(seq_along(pedigree$sire), rep(seq_along(sizes), sizes)))
}

# A^nn is the cross-products of the ancestors' columns of the root of A's inverse.
ancestors_factor <- function(pedigree, rows, ancestors, call) {
  root <- 1 / sqrt(pedigree$variance[rows])
  sire <- pedigree$sire[rows] + 1L
  is_selfed <- sire == pedigree$dam[rows] + 1L
  column <- match(c(rows, sire, replace(pedigree$dam[rows] + 1L, is_selfed, 0L)), ancestors)
  cells <- list(
    row = rep(seq_along(rows), 3), column = column,
    value = c(root, -root * (1 + is_selfed) / 2, -root / 2)
  )
  count <- length(ancestors)
  found <- with_engine_errors(call = call, cpp_factor_columns(
    engine_cells(lapply(cells, `[`, !is.na(column)), length(rows), count), rep(1, length(rows)), 0L,
    function(cells) check_ancestors_factor(cells, count, call)
  ))
  if (length(found$kept) < count) {
    abort_cubreed("pedigree", c(
      "The ancestors of the genotyped are too inbred for the sampler to tell them apart.",
      i = "Give a line one ID from the generation in which it is fixed, or use {.fn fit_blup}."
    ), call = call)
  }
  identity <- list(rows = count, start = 0:count, row = seq_len(count) - 1L, value = rep(1, count))
  list(x = identity, order = found$order, root = found$root)
}

check_ancestors_factor <- function(cells, ancestors, call) {
  remedy <- "Leave out the oldest generations of the pedigree, or use {.fn fit_blup}."
  if (cells > most_factor_cells) {
    abort_cubreed("memory", c(
      "The genotyped have {counted(ancestors, 'ancestor')} without genotypes, whose equations take
       at least {counted(cells, 'cell')}. The sampler's limit is {big_number(most_factor_cells)}.",
      i = remedy
    ), call = call)
  }
  check_host_memory(100 * cells, remedy, call)
}

# One relation has everyone as its levels, and a product of relations only the places with records.
densely_related_levels <- function(term, relation, setting) {
  is_single <- ncol(term$places) == 1
  rows <- if (is_single) seq_along(relation$ids) else seq_len(nrow(term$places))
  everyone <- if (is_single) copied_places(term, rows)[rows, 1, drop = FALSE] else term$places
  recorded <- if (is_single) term$places[[1]] else rows
  check_dense_levels(term, length(recorded), length(rows), setting$context$call)
  cells <- relate_places(term, everyone, term$places, setting$relations, NULL, setting$context)
  among <- cells[recorded, , drop = FALSE]
  dense <- dense_loadings(cells, recorded, level_information(term))
  diagonal <- if (is_single) relation_diagonal(relation, rows, setting$context) else diagonal(among)
  spread <- mean(diagonal(among)) - mean(among)
  check_spread(spread, mean(diagonal(among)), term$label, setting$context$call)
  dense$leftover <- pmax(0, diagonal - rowSums(dense$loadings^2))
  normal_relation("dense",
    places = if (is_single) copied_places(term, rows) else term$places,
    level = if (is_single) copied_level(term, rows) else term$cells$level,
    spread = spread, dense = dense, diagonal = diagonal
  )
}

check_dense_levels <- function(term, recorded, all, call) {
  remedy <- "{.fn fit_blup} takes more."
  if (recorded > most_dense_recorded || as.numeric(recorded) * all > most_dense_loadings) {
    abort_cubreed("memory", c(
      "{.field {term$label}} has {counted(all, 'level')}, of which {big_number(recorded)} have
       records. The sampler takes a dense relation of {big_number(most_dense_recorded)} with
       records, and {counted(most_dense_loadings, 'cell')} between those and all.",
      i = remedy
    ), call = call)
  }
  check_host_memory(48 * recorded * all, remedy, call)
}

# For each of the term's places, the most that any column or copy has of records there.
level_information <- function(term) {
  cells <- term$cells
  key <- data.table::frankv(list(cells$level, cells$column, cells$copy %||% cells$level),
    ties.method = "dense"
  )
  squares <- c(sum_within(cells$value^2, key))
  level <- cells$level[first_positions(key)]
  replace(numeric(nrow(term$places)), level[order(squares)], sort(squares))
}

# The DenseRelation of src/core/bayes/mixed/random_spec.h. `cells` are between all the rows and the
# `recorded` ones.
dense_loadings <- function(cells, recorded, weight) {
  root <- sqrt(weight)
  found <- eigen(cells[recorded, , drop = FALSE] * tcrossprod(root), symmetric = TRUE)
  kept <- which(found$values > 1e-10 * found$values[[1]])
  vectors <- found$vectors[, kept, drop = FALSE]
  # The signs are settled so that a seed means the same under any LAPACK.
  signs <- ifelse(crossprod(vectors, sin(seq_along(root))) < 0, -1, 1)
  list(
    loadings = cells %*% (vectors * outer(root, c(signs) / sqrt(found$values[kept]))),
    eigenvalues = found$values[kept], weight = replace(numeric(nrow(cells)), recorded, weight)
  )
}

# Another LAPACK may give other eigenvectors, so saved chains get coordinates that suit this one's.
with_own_coordinates <- function(chains, model) {
  for (term in Filter(function(x) length(chains) > 0 && !is.null(x[["dense"]]), model$terms)) {
    dense <- term$dense
    count <- length(chains$parameter) / model$positions$parameter_count
    at <- function(array) {
      own <- positions_of(model$positions$arrays, term$name, array)
      c(outer(own, length(chains[[array]]) / count * (seq_len(count) - 1), `+`))
    }
    effects <- matrix(chains$level[at("level")], length(dense$weight))
    found <- crossprod(dense$loadings, dense$weight * effects) / dense$eigenvalues
    saved <- matrix(chains$coordinate[at("coordinate")], nrow(found))
    if (!isTRUE(max(abs(dense$loadings %*% saved - effects)) <= 1e-4 * max(abs(effects)))) {
      chains$coordinate[at("coordinate")] <- found
    }
  }
  chains
}
