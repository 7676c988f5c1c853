# The traces of a mixed model's parameters. They are those of fit_blup() (R/reml_components.R),
# worked out from the covariance matrices of each draw.

# For each trait, its component_row_weights(), and the weights of its `heritabilities`.
component_weights <- function(described, blocks, records, setting) {
  system <- list(model = described, relations = setting$relations)
  relations <- lapply(blocks, `[[`, "relation")
  names(relations) <- vapply(blocks, `[[`, "", "label")
  lapply(records, function(one) {
    related <- Map(function(term, label) {
      related_roles(term, relations[[label]]$spread, setting)
    }, one$random, names(one$random))
    own <- component_row_weights(system, one, related)
    own$multipliers <- own$multipliers[names(own$multipliers) != "grm_scale"]
    c(own, list(heritabilities = heritability_weights(system, one, related)))
  })
}

# As role_relations() for one term.
related_roles <- function(term, spread, setting) {
  places <- record_places(term)
  related <- diag(spread, length(places))
  for (pair in asplit(which(upper.tri(related), arr.ind = TRUE), 1)) {
    keys <- lapply(term$keys[[which.max(lengths(term$keys))]][pair], unname)
    cell <- mean_relationship(setting$relations$genetic, keys[[1]], keys[[2]], setting$context)
    related <- with_cells(related, rbind(pair), cell)
  }
  related
}

# As mean_relation(). Markers relate the pairs as they do in a sample of them.
mean_relationship <- function(relation, first, second, context) {
  if (isTRUE(relation$is_ancestral)) {
    parents <- parent_rows(relation$pedigree)
    is_child <- function(a, b) (parents$sire[a] == b | parents$dam[a] == b) %in% TRUE
    return(mean((first == second) + (is_child(first, second) | is_child(second, first)) / 2))
  }
  at <- unique(round(seq(1, length(first), length.out = 500)))
  mean(diagonal(relation_block(relation, first[at], second[at], context)))
}

# A function that gives a term's parameters of one kind, with a column for each draw. Draws come by
# chain.
parameter_reader <- function(run, model, chains) {
  all <- matrix(run$parameters, model$positions$parameter_count)
  by_chain <- c(t(matrix(seq_len(ncol(all)), chains)))
  function(name, kind) {
    all[positions_of(model$positions$parameters, name, kind), by_chain, drop = FALSE]
  }
}

# By term, the cells of its covariance matrix in the traits' units, with a column for each draw.
covariance_draws <- function(model, read) {
  residual <- lapply(model$terms$residuals$blocks, function(block) {
    list(label = "residual", columns = block$columns, cells = read(block$name, "covariance"))
  })
  random <- lapply(model$blocks, function(block) {
    c(block[c("label", "columns")], list(cells = block_multipliers(block, read)))
  })
  lapply(model$described$terms, function(term) {
    count <- nrow(term$columns)
    own <- Filter(function(x) x$label == term$label, c(random, residual))
    draws <- matrix(0, count^2, ncol(own[[1]]$cells))
    for (block in own) {
      at <- c(outer(block$columns, count * (block$columns - 1), `+`))
      draws[at, ] <- block$cells[triangle_places(length(block$columns)), ]
    }
    draws * c(tcrossprod(term$columns$unit))
  })
}

# Whether a block's covariance matrices are all known, so that none is drawn.
is_fixed_block <- function(block) {
  all(vapply(block$sources, function(x) all(x$prior$engine[c("df", "shape")] == Inf), TRUE))
}

# With genotypes alone, the correlations are those of the breeding values among all the individuals
# with records, and each variance that among the column's own.
block_multipliers <- function(block, read) {
  if (block$relation$kind != "genomic" || is_fixed_block(block)) {
    cells <- lapply(block$sources, function(x) read(x$name, "covariance") * x$share)
    return(Reduce(`+`, cells) / if (block$relation$kind == "genomic") block$relation$spread else 1)
  }
  size <- length(block$columns)
  realised <- read(block$name, "realised")
  products <- realised[seq_len(size * (size + 1) / 2), , drop = FALSE]
  moment <- function(k) realised[nrow(products) + (k - 1) * size + seq_len(size), , drop = FALSE]
  in_base <- products[diagonal(triangle_places(size)), , drop = FALSE]
  ratio <- sqrt(pmax(moment(2) - moment(1)^2, 0) / ifelse(in_base > 0, in_base, 1))
  pairs <- which(upper.tri(diag(size), diag = TRUE), arr.ind = TRUE)
  products * ratio[pairs[, 1], , drop = FALSE] * ratio[pairs[, 2], , drop = FALSE] /
    block$relation$spread
}

# A draw with no marker in the model has no correlation, and counts as 0.
correlation_draws <- function(draws) {
  size <- sqrt(nrow(draws))
  sd <- sqrt(draws[seq(1, size^2, size + 1), , drop = FALSE])
  scale <- sd[row(diag(size)), , drop = FALSE] * sd[col(diag(size)), , drop = FALSE]
  ifelse(scale > 0, draws / scale, c(diag(size)))
}

# As report_run(), with the `trait` of each trace. That is NA for a correlation, of which there is
# one for each pair of a term's columns that the records inform.
report_mixed_run <- function(run, model, chains) {
  read <- parameter_reader(run, model, chains)
  covariances <- covariance_draws(model, read)
  values <- do.call(rbind, unname(covariances))
  rows <- unlist(recursive = FALSE, lapply(names(model$components), function(trait) {
    own <- c(variance_rows(model, trait, values), parameter_rows(model, trait, read))
    lapply(own, c, trait = trait)
  }))
  rows <- c(rows, correlation_rows(model, covariances))
  field <- function(name) unlist(lapply(rows, `[[`, name), use.names = FALSE)
  traces <- lapply(rows, function(row) matrix(row$value, ncol = chains))
  list(
    label = field("label"), role = field("role"), trait = field("trait"),
    value = rlang::set_names(traces, field("label"))
  )
}

as_rows <- function(values, labels, role) {
  unname(Map(reported, labels, role, asplit(matrix(values, length(labels)), 1)[seq_along(labels)]))
}

variance_rows <- function(model, trait, values) {
  own <- model$components[[trait]]
  system <- list(model = model$described)
  sums <- function(weights, role) {
    if (length(weights) > 0) as_rows(weighted_sums(system, weights)(values), names(weights), role)
  }
  h2 <- if (!is.null(own$h2)) heritabilities_by(system, list(own$h2))(values)
  c(
    sums(own$parts, "random_variance"), if (!is.null(h2)) as_rows(h2, "h2", "heritability"),
    sums(own$multipliers, "random_variance")
  )
}

block_columns <- function(block, model) {
  model$described$terms[[block$label]]$columns[block$columns, ]
}

trait_blocks <- function(model, trait) {
  Filter(function(block) trait %in% block_columns(block, model)$trait, model$blocks)
}

marker_sources <- function(block) {
  Filter(function(source) !source$is_normal, block$sources)
}

# The parameters of the markers' priors, and the thresholds.
parameter_rows <- function(model, trait, read) {
  described <- model$described$traits[[trait]]
  blocks <- Filter(has_marker_part, trait_blocks(model, trait))
  rows <- lapply(blocks, function(block) {
    columns <- block_columns(block, model)
    whose <- if (length(blocks) > 1) columns$name[columns$trait == trait][[1]]
    if (length(unique(vapply(blocks, `[[`, "", "label"))) > 1) whose <- block$label
    own <- lapply(marker_sources(block), marker_prior_rows, columns, trait, whose, model, read)
    unlist(own, recursive = FALSE)
  })
  name <- trait_term_name("thresholds", described)
  cuts <- model$terms[[name]]$labels[-1]
  c(
    unlist(rows, recursive = FALSE),
    if (length(cuts) > 0) as_rows(read(name, "threshold") * described$scale, cuts, "threshold")
  )
}

# `whose` tells one of a trait's blocks of markers from the others.
marker_prior_rows <- function(source, columns, trait, whose, model, read) {
  prior <- source$prior$markers
  own <- which(columns$trait == trait)
  labelled <- function(names, more = NULL) {
    within <- join_names(whose, source$set, more)
    if (is.null(within)) names else sprintf("%s[%s]", names, within)
  }
  of_prior <- function(values, ...) as_rows(values, labelled(...), "marker_prior")
  by_column <- if (length(own) > 1) columns$name[own]
  weights <- read(source$name, "mixture_weight")
  shares <- c("prob_zero", if (nrow(weights) > 2) paste0("share_", prior$classes[-1]))
  variances <- read(source$name, "covariance")[diagonal(triangle_places(nrow(columns)))[own], ]
  c(
    if (!is.null(source$set)) {
      as_rows(variances * columns$unit[own]^2, labelled("markers", by_column), "random_variance")
    },
    if (is.null(prior$shares)) of_prior(weights[seq_along(shares), ], shares),
    if (model$terms[[source$name]]$markers$estimates_pleiotropy) {
      of_prior(read(source$name, "pleiotropy")[own, ], "pleiotropy", by_column)
    }
  )
}

correlation_rows <- function(model, covariances) {
  unlist(recursive = FALSE, unname(Map(function(term, draws) {
    at <- which(lower.tri(term$is_informed) & term$is_informed & same_block(term$columns$block))
    if (length(at) == 0) {
      return(NULL)
    }
    named <- function(side) term$columns$name[side(term$given)[at]]
    labels <- sprintf("cor %s[%s, %s]", term$label, named(col), named(row))
    lapply(as_rows(correlation_draws(draws)[at, ], labels, "correlation"), c, trait = NA)
  }, model$described$terms, covariances)))
}

# By term, the matrices `estimate`, `sd`, `lower` and `upper` of some `draws`. A pair of columns
# that no record informs has a covariance of 0, as in fit_blup().
summarise_matrices <- function(draws, terms) {
  Map(function(own, term) {
    own[!(term$is_informed & same_block(term$columns$block)) & is.na(term$given), ] <- 0
    is_drawn <- rowSums(own != own[, 1]) > 0
    limit <- function(share) apply(own, 1, stats::quantile, share, names = FALSE)
    unsure <- list(sd = apply(own, 1, stats::sd), lower = limit(0.025), upper = limit(0.975))
    found <- c(list(estimate = rowMeans(own)), lapply(unsure, replace, !is_drawn, NA))
    lapply(found, matrix, nrow(term$columns), dimnames = rep(list(term$columns$name), 2))
  }, draws, terms)
}
