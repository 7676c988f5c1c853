# The random terms of a mixed model, for the sampler. Each *block* of a term's columns that covary
# is drawn on its own. It is one term of the engine (src/core/bayes/mixed/random_spec.h), or with
# sets of markers, one for each set. A block has
#   label, columns  those of its term, and the numbers of its own columns there
#   places          of its levels, in the engine's order
#   relation        how those are related (R/bayes_mixed_relations.R)
#   sources         for each of the engine's terms: its `name`, any `set`, its `prior`, the `spread`
#                   that turns a multiplier of the relation into its covariance matrix, and the
#                   `share` of that in a breeding value
#   terms, total    what the engine reads

random_blocks <- function(described, residuals, records, setting) {
  blocks <- list()
  for (term in described$terms[names(described$terms) != "residual"]) {
    relation <- level_relation(term, setting)
    for (own in unname(split(seq_len(nrow(term$columns)), term$columns$block))) {
      check_block_size(length(own), term$label, setting$context$call)
      block <- list(
        label = term$label, columns = own, name = paste("total", length(blocks) + 1),
        places = relation$places, relation = relation[c("kind", "spread", "diagonal")],
        is_valued = term$label %in% unlist(lapply(records, value_terms)),
        first_stored = sum(vapply(blocks, function(x) length(x$columns) * has_marker_part(x), 0))
      )
      design <- block_design(term, own, relation, described)
      block$sources <- block_sources(block, design, setting)
      block$terms <- lapply(block$sources, engine_columns, block, design, residuals, setting)
      block$total <- total_term(block, design, described, records)
      block$dense <- relation$dense["leftover"]
      blocks <- c(blocks, list(block))
    }
  }
  blocks
}

has_marker_part <- function(block) {
  block$relation$kind %in% c("genomic", "single_step")
}

# What the engine's terms of one block have in common: its `cells` in the order of the observations,
# with their own columns and levels; those `columns`, the `traits` of each, and the `relation`.
block_design <- function(term, own, relation, described) {
  at <- which(term$cells$column %in% own)
  at <- at[order(term$cells$observation[at], method = "radix")]
  cells <- list(
    row = term$cells$observation[at], column = match(term$cells$column[at], own),
    level = relation$level[at], value = term$cells$value[at]
  )
  columns <- term$columns[own, ]
  list(
    term = term, cells = cells, columns = columns, traits = described$traits[columns$trait],
    relation = relation, levels = nrow(relation$places), described = described
  )
}

engine_design <- function(cells) {
  c(lapply(cells[c("row", "column", "level")], function(x) x - 1L), cells["value"])
}

# With sets of markers, single-step's normal parts have a covariance matrix of their own.
block_sources <- function(block, design, setting) {
  relation <- design$relation
  source <- function(set, spread, share = 1, is_normal = FALSE) {
    own <- list(set = set, spread = spread, share = share, is_normal = is_normal)
    own$fraction <- spread / relation$spread
    c(own, list(prior = term_prior(design, own, block$is_valued, setting)))
  }
  sets <- setting$training$marker_sets
  # The engine's covariances of a dense relation are its multipliers.
  sources <- list(source(NULL, if (relation$kind == "dense") 1 else relation$spread))
  if (has_marker_part(block) && !is.null(sets)) {
    spreads <- c(sum_within(relation$by_marker, as.integer(sets))) * relation$spread
    check_sets_vary(levels(sets)[spreads == 0], setting$context$call)
    sources <- unname(Map(source, levels(sets), spreads * (1 - relation$polygenic)))
    if (relation$kind == "single_step" && length(relation$parts) > 0) {
      sources <- c(sources, list(source(NULL, 1, relation$polygenic, is_normal = TRUE)))
    }
  }
  Map(function(own, k) c(own, name = paste(block$name, "of", k)), sources, seq_along(sources))
}

check_sets_vary <- function(constant, call) {
  if (length(constant) > 0) {
    abort_cubreed("markers", c(
      "No marker of the set {.val {constant}} varies among the individuals in use.",
      i = "Leave it out of {.arg marker_sets}."
    ), call = call)
  }
}

engine_columns <- function(source, block, design, residuals, setting) {
  relation <- design$relation
  roles <- design$columns$role
  term <- new_term("random_columns", source$name,
    prior = source$prior$engine, levels = design$levels, role = match(roles, unique(roles)) - 1L,
    cells = engine_design(design$cells), pedigree = relation$pedigree,
    dense = relation$dense[c("loadings", "eigenvalues", "weight")], total = block$name,
    parts = list(), shifts = list()
  )
  if (is.null(source$set)) {
    term$parts <- as.list(relation$parts)
    term$shifts <- as.list(level_shifts(design))
  }
  if (has_marker_part(block) && !isTRUE(source$is_normal)) {
    term$markers <- marker_part(source, block, design, residuals, setting)
  }
  term
}

# The TotalTerm of src/core/bayes/mixed/totals.h. With genotypes alone, the covariances that are
# reported are those of the breeding values themselves.
total_term <- function(block, design, described, records) {
  total <- new_term("total", block$name,
    is_valued = block$is_valued, effects = design$levels * length(block$columns),
    bases = list(), covariates = list()
  )
  if (block$relation$kind == "genomic") {
    base <- match(described$base, block$places[[1]])
    by_column <- unname(split(design$cells$level, design$cells$column))
    total$bases <- lapply(c(list(base), by_column), function(levels) present_levels(levels) - 1L)
  }
  if (block$is_valued) {
    loadings <- covariate_loadings(list(model = described), block$label, records)[block$columns]
    total$covariates <- as.list(total_covariates(block, design, loadings, described))
  }
  total
}

# A covariate's effect is that of a dense column of the trait's fixed effects, in the trait's units.
# Its values are centred on the base, so that errors leave out what it adds to everyone alike.
total_covariates <- function(block, design, loadings, described) {
  traits <- design$columns$trait
  unlist(recursive = FALSE, lapply(unique(traits[loadings != 0]), function(name) {
    trait <- described$traits[[name]]
    fixed <- trait$terms$fixed
    values <- trait$genetic_covariates$by_individual
    values <- centred_on_base(values, trait$genetic_covariates, list(model = described))
    at <- match(length(fixed$effect_names) - ncol(values) + seq_len(ncol(values)), fixed$position)
    lapply(which(!is.na(at)), function(j) {
      list(
        fixed = trait_term_name("fixed", trait), at_zero = fixed$least_squares[[at[[j]]]],
        slope = fixed$to_effects[, at[[j]]] * trait$scale, value = values[block$places[[1]], j],
        loading = loadings * (traits == name) / design$columns$unit, trait = name, number = j
      )
    })
  }))
}
