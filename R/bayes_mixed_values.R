# The breeding values and marker effects of a mixed model, from its posterior
# (R/bayes_mixed_result.R).

# Gives a term's moments the `valued` of valued_effects(). Its `mean` becomes that of the term's own
# effects, without the genetic covariates.
with_breeding_values <- function(own, term, blocks, posterior, records) {
  system <- posterior$system
  relation <- system$relations[[term_relation_names(term)]]
  loadings <- covariate_loadings(system, term$label, records)
  added <- lapply(seq_along(loadings), function(k) {
    added_by_covariates(system, term$columns$trait[[k]], loadings[[k]])
  })
  own$mean <- own$mean - vapply(added, function(x) x$centred + 0 * own$mean[, 1], own$mean[, 1])
  itself <- own_relationships(blocks[[1]], relation, system$context)
  columns <- lapply(seq_along(loadings), function(k) {
    block <- Find(function(x) k %in% x$columns, blocks)
    column <- list(
      number = k, block = block, place = match(k, block$columns), trait = term$columns$trait[[k]],
      unit = term$columns$unit[[k]], loading = loadings[[k]], mean = own$mean[, k],
      multiplier = mean(posterior$covariances[[term$label]][(k - 1) * length(loadings) + k, ]),
      pev = error_variances(own, k), added = added[[k]], itself = itself
    )
    column_results(column, relation, posterior)
  })
  c(own, list(valued = list(columns = columns, errors = own$errors)))
}

# The diagonal of a block's relation, unless that is of markers alone.
own_relationships <- function(block, relation, context) {
  if (block$relation$kind == "genomic") {
    return(NULL)
  }
  itself <- block$relation[["diagonal"]] %||% pedigree_diagonal(relation, seq_along(relation$ids))
  if (has_marker_part(block)) single_step_diagonal(relation, itself, context) else itself
}

# What a trait's covariates add to everyone's value: `whole`, and `centred` on the base as the
# engine has them; and the `variance` of that.
added_by_covariates <- function(system, trait, loading) {
  covariates <- system$model$traits[[trait]]$genetic_covariates
  if (loading == 0) {
    return(list(whole = 0, centred = 0, variance = 0))
  }
  at <- system$covariates$trait == trait
  estimate <- loading * system$covariates$estimate[at]
  centred <- centred_on_base(covariates$by_individual, covariates, system)
  covariance <- loading^2 * system$covariates$covariance[at, at, drop = FALSE]
  list(
    whole = c(covariates$by_individual %*% estimate), centred = c(centred %*% estimate),
    variance = rowSums((centred %*% covariance) * centred)
  )
}

# One column's table of `values`, and with markers its table of `markers` and its `predictor`.
column_results <- function(column, relation, posterior) {
  system <- posterior$system
  threads <- system$context$threads
  result <- if (has_marker_part(column$block)) sampled_markers(column, relation, posterior)
  if (column$block$relation$kind == "genomic") {
    values <- project_values(result$predictor, relation$genotypes, column$pev, threads)
    return(c(result, list(values = values)))
  }
  call_rate <- NA_real_
  if (!is.null(result)) {
    result$predictor <- with_sampled_inheritance(result, column, relation, posterior)
    call_rate <- call_rates(result$predictor, relation$genotypes, threads)
    call_rate <- call_rate[data.table::chmatch(relation$ids, relation$genotypes$ids)]
  }
  own_variance <- column$multiplier * column$itself + column$added$variance +
    gene_variance(system, column$trait, column$loading)
  values <- value_table(relation$ids, column$mean + column$added$whole, column$pev, own_variance)
  c(result[c("markers", "predictor")], list(values = data.frame(values, call_rate)))
}

# The result also has the markers' `random` effects, which leave out those of any known genes.
sampled_markers <- function(column, relation, posterior) {
  system <- posterior$system
  summary <- relation$recipe$summary
  by_set <- lapply(marker_sources(column$block), set_effects, column, posterior)
  random <- Reduce(function(a, b) Map(`+`, a, b), by_set)
  effect <- with_known_genes(random, column, system)
  stored <- stored_effects(column, posterior)
  predictor <- c(stored[c("draws", "draw_scale", "genetic")], list(
    mean = replace(summary$mean, summary$called == 0, NA), effect = effect$mean,
    effect_variance = random$prior, gene_errors = if (any(effect$errors > 0)) effect$errors,
    gene_variance = gene_variance(system, column$trait, column$loading)
  ))
  expected <- sum(random$prior * summary$variance)
  is_realised <- column$block$relation$kind == "genomic" && !is_fixed_block(column$block)
  squares <- effect$mean^2 + replace(effect$variance, is.na(effect$variance), 0)
  list(
    markers = marker_table(
      relation$genotypes$map, summary$frequency, effect, effect$inclusion, list(scale = 1)
    ),
    predictor = scale_predictor(
      predictor, if (is_realised) stored$mean_genetic else expected, squares, expected,
      summary$variance, summary$call_rate
    ),
    random = random$mean
  )
}

# Adds the genes' fixed effects, and the `errors` that those add. The records see only the sum of a
# gene's two effects, so the random one keeps its prior, and the fixed one's error includes that.
with_known_genes <- function(effect, column, system) {
  genes <- system$model$traits[[column$trait]]$genetic_covariates$marker
  at <- which(system$covariates$trait == column$trait)[!is.na(genes)]
  genes <- genes[!is.na(genes)]
  effect$mean[genes] <- effect$mean[genes] + column$loading * system$covariates$estimate[at]
  effect$inclusion[genes[column$loading != 0]] <- 1
  errors <- gene_errors(system, column$trait, column$loading, length(effect$mean))
  effect$errors <- pmax(0, errors - 2 * effect$variance, na.rm = TRUE)
  effect$variance <- effect$variance + effect$errors
  effect
}

# By marker, in the trait's units: the `mean` and `variance` of one set's effects in a column, their
# `inclusion`, and the variance that the `prior`'s parameters give them.
set_effects <- function(source, column, posterior) {
  part <- posterior$model$terms[[source$name]]$markers
  varies <- part$sets[[1]]$varies
  rows <- (column$place - 1) * length(varies) + seq_along(varies)
  moments <- posterior$moments(source$name, "effect")
  included <- saved_array(posterior$run, posterior$model, source$name, "included")
  cell <- column$place * (column$place + 1) / 2
  variance <- mean(posterior$read(source$name, "covariance")[cell, ]) * column$unit^2
  list(
    mean = moments$mean[rows] * column$unit, variance = moments$variance[rows] * column$unit^2,
    inclusion = rowMeans(included)[rows] / kept_draws(posterior$run$done, posterior$settings),
    prior = variance * part$per_variance * varies
  )
}

# A column's stored `draws`, and the `genetic` variance that windows are shares of in each.
stored_effects <- function(column, posterior) {
  block <- column$block
  run <- posterior$run
  columns <- stored_column_count(posterior$model)
  cell <- column$place * (column$place + 1) / 2
  own <- block$first_stored + column$place
  genetic <- if (block$relation$kind == "genomic") {
    posterior$read(block$name, "realised")[cell, ]
  } else {
    block_multipliers(block, posterior$read)[cell, ]
  }
  genetic <- matrix(genetic * column$unit^2, ncol = length(run$numbers))
  list(
    draws = run$draws[rep_len(seq_len(columns), length(run$draws)) == own],
    draw_scale = column$unit, genetic = at_stored_draws(genetic, run), mean_genetic = mean(genetic)
  )
}

# As with_inherited_parts(). `inherited_errors` has what a new individual's PEV and own variance
# have beyond its markers'. The PEV's is that of the genotyped that come last in the pedigree.
with_sampled_inheritance <- function(result, column, relation, posterior) {
  system <- posterior$system
  context <- system$context
  genotyped <- data.table::chmatch(relation$genotypes$ids, relation$ids)
  markers <- list(
    genotypes = relation$genotypes, mean = result$predictor$mean, polygenic = relation$polygenic,
    genotyped = genotyped, ancestry = genotyped_ancestry(relation, genotyped)
  )
  polygenic <- polygenic_parts(markers, cbind(column$mean), cbind(result$random), context)
  predictor <- with_inherited_parts(
    result$predictor, c(polygenic), system, column$trait, column$loading
  )
  young <- sort(utils::tail(order(match(genotyped, column$block$places[[1]])), 256))
  of_markers <- sampled_errors(predictor, genotype_rows(relation$genotypes, young), NULL, context)
  rows <- genotyped[young]
  own <- relation$polygenic * column$multiplier * mean(pedigree_diagonal(relation, rows))
  added <- mean(rep_len(column$added$variance, length(column$pev))[rows])
  predictor$inherited_errors <- c(
    pev = max(own / 2, mean(column$pev[rows] - of_markers), na.rm = TRUE),
    beyond = own + added
  )
  predictor
}

# The diagonal of H, from that of A. It is exact for the genotyped, and in a small model for all.
single_step_diagonal <- function(relation, itself, context) {
  genotypes <- relation$genotypes
  genotyped <- data.table::chmatch(genotypes$ids, relation$ids)
  others <- seq_along(itself)[-genotyped]
  own <- c(relation[c("genotypes", "recipe")], method = "vanraden")
  genomic <- relation_diagonal.cubreed_relation_genomic(own, seq_along(genotyped), context)
  blended <- function(x, rows) (1 - relation$polygenic) * x + relation$polygenic * itself[rows]
  work <- length(others) * (length(itself) + nrow(genotypes) / 200 * ncol(genotypes))
  ungenotyped <- if (work <= getOption("cubreed.exact_diagonal", 2e7)) {
    relation_diagonal(relation, others, context)
  } else {
    blended(rough_diagonal(relation, genotyped, itself, mean(genomic), context)[others], others)
  }
  replace(itself, c(genotyped, others), c(blended(genomic, genotyped), ungenotyped))
}

# Takes G to be A among the genotyped, centred on them and scaled to its `mean_genomic` diagonal.
# The scale multiplies what the genotyped explain of each variance, which is found by simulation.
rough_diagonal <- function(relation, genotyped, itself, mean_genomic, context) {
  ancestry <- genotyped_ancestry(relation, genotyped)
  everyone <- seq_along(itself)
  share <- c(imputed_values(ancestry, matrix(1, length(genotyped)), everyone, context))
  with_all <- mean_relationships(ancestry, everyone, context)
  centring <- share^2 * mean(with_all[genotyped]) - 2 * share * with_all
  scale <- mean_genomic / mean((itself + centring)[genotyped])
  links <- parent_links(relation$pedigree)
  spread <- sqrt(mendelian_variances(relation))
  explained <- left <- 0
  for (batch in 1:8) {
    signs <- sign(cpp_uniforms(8 * length(itself), batch, "diagonal") - 0.5)
    values <- cpp_pass_down(links, matrix(signs * spread, ncol = 8))
    imputed <- imputed_values(ancestry, values[genotyped, , drop = FALSE], everyone, context)
    explained <- explained + rowSums(imputed^2)
    left <- left + rowSums((values - imputed)^2)
  }
  itself * (1 + (scale - 1) * explained / (explained + left)) + scale * centring
}
