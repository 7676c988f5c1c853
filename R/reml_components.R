# Variance components and heritabilities. Each is a sum of a term's covariances times *weights*,
# which come from its design: a record with the columns z has the variance k z'S z from a term with
# the covariance S. k is 1, except that a genomic relation or a user's matrix counts by its spread
# among the individuals with records: the mean of their diagonal less the mean of all their cells.
#
# An entry is an individual, a line or a hybrid. The variance of its mean is that among the means of
# the entries' own records, once they are adjusted for such terms as environments and blocks.

# By term of one trait's `records`, the matrix of k for each pair of its roles.
role_relations <- function(system, records) {
  numbers <- matrix_numbers(system$model)
  observations <- system$model$traits[[records$trait]]$observation
  lapply(rlang::set_names(as.character(names(records$random))), function(label) {
    term <- system$model$terms[[label]]
    roles <- term_roles(records$random[[label]])
    if (length(roles) == 1 && has_unit_spread(term, system)) {
      return(diag(1))
    }
    levels <- lapply(roles, function(role) {
      is_own <- (term$columns$trait == records$trait & term$columns$role == role)[term$cells$column]
      term$cells$level[is_own][first_positions(term$cells$observation[is_own])[observations]]
    })
    cells <- if (!is.na(numbers[[label]])) system$matrices[[numbers[[label]]]]
    related <- diag(vapply(levels, relation_spread, 0, label, cells, system), length(levels))
    # Metafounders add to all relationships within a breed what they add to the diagonal.
    has_base <- !is.null(cells) && !is.null(term_metafounders(system, label))
    common <- if (has_base) mean(diagonal(cells)) - 1 else 0
    for (pair in asplit(which(upper.tri(related), arr.ind = TRUE), 1)) {
      related <- with_cells(related, rbind(pair), mean_relation(levels[pair], term, cells) - common)
    }
    related
  })
}

# Whether a term's levels are related by a pedigree, or not at all.
has_unit_spread <- function(term, system) {
  all(vapply(system$relations[term_relation_names(term)], function(x) isTRUE(x$is_ancestral), TRUE))
}

relation_spread <- function(levels, label, cells, system) {
  term <- system$model$terms[[label]]
  if (has_unit_spread(term, system)) {
    return(1)
  }
  relations <- system$relations[term_relation_names(term)]
  levels <- unique(levels[!is.na(levels)])
  weight <- cbind(replace(numeric(nrow(term$places)), levels, 1 / length(levels)))
  own <- if (is.null(cells)) {
    mean(relation_diagonal(relations[[1]], term$places[[1]][levels], system$context))
  } else {
    mean(cells[cbind(levels, levels)])
  }
  number <- match(label, names(system$model$terms))
  spread <- own - sum(weight * cpp_solver_relate(system$solver, number, weight, NULL))
  check_spread(spread, own, label, system$context$call)
  spread
}

check_spread <- function(spread, mean_diagonal, label, call) {
  if (spread <= 1e-10 * abs(mean_diagonal)) {
    abort_cubreed("relationship", c(
      "The relationships of {.field {label}} do not tell the individuals with records apart.",
      i = "Check that there are records on several individuals, and that they are not all clones."
    ), call = call)
  }
}

# The mean relationship between the two levels of a record, such as an animal and its dam. In a
# pedigree, a parent counts a half and others nothing.
mean_relation <- function(levels, term, cells) {
  if (!is.null(cells)) {
    return(mean(cells[do.call(cbind, levels)], na.rm = TRUE))
  }
  key <- function(a, b) pmax(a, b) * as.numeric(nrow(term$places)) + pmin(a, b)
  is_parent <- key(levels[[1]] - 1, levels[[2]] - 1) %in% key(term$root$row, term$root$column)
  mean(ifelse(levels[[1]] == levels[[2]], 1, is_parent / 2), na.rm = TRUE)
}

# The labels of the terms whose effects are breeding values.
value_terms <- function(records) {
  kind <- if (has_kind(records$random, "genetic")) "genetic" else "related"
  is_alone <- function(term) identical(part_kinds(term$parts), kind)
  as.character(names(Filter(is_alone, records$random)))
}

# By term, which of its roles are the entry's own genetic effect. Without relations, that is a term
# of the IDs alone.
direct_roles <- function(records) {
  valued <- value_terms(records)
  Map(function(term, label) {
    if (length(valued) > 0) {
      label %in% valued & term_roles(term) %in% records$subjects
    } else {
      identical(part_labels(term$parts), records$subjects)
    }
  }, records$random, names(records$random))
}

# The weights of the whole variance of the `records`, and of its `genetic` part, by term.
# `products(term)` gives the mean of z z', and `genetic_products(term)` that for the genetic part.
trait_weights <- function(system, records, related, products, genetic_products = products) {
  several <- system$model$has_several_traits
  placed <- function(weights, label, names) {
    all <- system$model$terms[[label]]$columns$name
    at <- match(all, names)
    weights <- weights[at, at, drop = FALSE]
    replace(weights, is.na(weights), 0)
  }
  weights <- Map(function(term, label, related, is_direct) {
    names <- trait_columns(records$trait, term, several)$name
    direct <- if (any(is_direct)) genetic_products(term) else diag(0, ncol(term$design))
    list(
      total = placed(kronecker(related, products(term)), label, names),
      genetic = placed(kronecker(related * tcrossprod(is_direct), direct), label, names)
    )
  }, records$random, names(records$random), related, direct_roles(records))
  list(
    total = lapply(weights, `[[`, "total"), genetic = lapply(weights, `[[`, "genetic"),
    residual = function(by_record) {
      group <- records$residual_group
      sums <- if (is.null(group)) sum(by_record) else vapply(split(by_record, group), sum, 0)
      placed(diag(sums, length(sums)), "residual", residual_columns(records, several)$name)
    }
  )
}

record_weights <- function(system, records, related) {
  count <- length(records$row)
  weights <- trait_weights(system, records, related, function(term) crossprod(term$design) / count)
  weights$total$residual <- weights$residual(1 / (records$weight * count))
  weights$unweighted <- list(residual = weights$residual(rep(1 / count, count)))
  weights
}

entry_weights <- function(system, records, related) {
  entry <- data.table::rleid(records$individual)
  share <- 1 / tabulate(entry)[entry]
  products <- function(term) {
    is_related <- length(term$keys) > 0 && !all(key_kinds(term) == "ar1")
    if (is_related && max(entry) == length(entry)) {
      return(crossprod(term$design) / length(entry))
    }
    level <- data.table::frankv(record_places(term)[[1]], ties.method = "dense")
    within <- data.table::frankv(list(entry, level), ties.method = "dense")
    own <- crossprod(sum_within(term$design * share, within)) / max(entry)
    if (is_related) {
      return(own)
    }
    if (is_crossed(entry, level, within)) {
      return(0 * own)
    }
    shared <- crossprod(sum_within(term$design * share, level) / max(entry))
    (own - shared) * max(entry) / (max(entry) - 1)
  }
  weights <- trait_weights(system, records, related, products, function(term) {
    main_effect_products(term) %||% products(term)
  })
  weights$total$residual <- weights$residual(share^2 / (records$weight * max(entry)))
  weights
}

# Whether most records are of entries that have several levels, in levels that have several entries.
# An adjusted mean is free of such a term. `cell` numbers the combinations of the two.
is_crossed <- function(entry, level, cell) {
  first <- first_positions(cell)
  mean(tabulate(entry[first])[entry] > 1 & tabulate(level[first])[level] > 1) > 0.5
}

# Where a term's columns are classes, such as environments, the entry's own variance is what they
# have in common: the mean covariance of two classes. The rest is interaction.
main_effect_products <- function(term) {
  is_discrete <- length(term$coding$levels) == length(attr(term$coding$terms, "dataClasses"))
  if (is_discrete && ncol(term$design) > 1) {
    classes <- as.matrix(unique(data.table::as.data.table(term$design)))
    pairs <- nrow(classes) * (nrow(classes) - 1)
    if (pairs > 0) (tcrossprod(colSums(classes)) - crossprod(classes)) / pairs
  }
}

# A function of the model's values (R/reml_parameter_errors.R) that gives a sum for each of the
# `rows` of weights. For a matrix of values, it gives those of each column in turn.
weighted_sums <- function(system, rows) {
  places <- cell_places(system$model)
  weights <- matrix(0, length(rows), length(unlist(places)))
  for (k in seq_along(rows)) weights[k, unlist(places[names(rows[[k]])])] <- unlist(rows[[k]])
  used <- which(colSums(weights != 0) > 0)
  weights <- weights[, used, drop = FALSE]
  function(values) c(weights %*% as.matrix(values)[used, , drop = FALSE])
}

# The same for the heritability by each of a list of `weights`.
heritabilities_by <- function(system, weights) {
  genetic <- weighted_sums(system, lapply(weights, `[[`, "genetic"))
  total <- weighted_sums(system, lapply(weights, `[[`, "total"))
  function(values) genetic(values) / total(values)
}

# The `rows` of heritabilities(), and their `weights`: for all the records, and for those of each
# residual group.
heritability_weights <- function(system, records, related) {
  groups <- c(NA, levels(droplevels(records$residual_group %||% factor())))
  if (!any(unlist(direct_roles(records)))) groups <- character()
  weights <- unlist(recursive = FALSE, lapply(groups, function(group) {
    own <- if (is.na(group)) records else subset_records(records, records$residual_group == group)
    list(record_weights(system, own, related), entry_weights(system, own, related))
  }))
  list(weights = lapply(weights, `[`, c("genetic", "total")), rows = data.frame(
    group = rep(as.character(groups), each = 2), of = rep(c("record", "mean"), length(groups))
  ))
}

heritability_table <- function(system, records, related, estimates) {
  own <- heritability_weights(system, records, related)
  table <- estimated(heritabilities_by(system, own$weights), estimates)
  data.frame(own$rows, estimate = pmax(0, table$estimate), table[names(table) %in% c("sd", "mcse")])
}

# The weights of the rows of variance_components() that add up to a record's variance.
part_weights <- function(records, weights, direct) {
  rest <- weights$total[names(records$random)]
  if (length(direct) > 0) {
    rest <- Map(`-`, rest, weights$genetic)[!vapply(direct_roles(records), all, TRUE)]
  }
  c(
    if (length(direct) > 0) list(genetic = weights$genetic), list(residual = weights$unweighted),
    Map(function(x, label) rlang::set_names(list(x), label), rest, names(rest))
  )
}

# The weights of the rows that follow h2, each of which is one cell of covariances(). `direct` are
# the labels of the terms that make up the genetic variance.
multiplier_weights <- function(term, system, trait, direct) {
  own <- which(term$columns$trait == trait)
  names <- if (length(own) > 1) {
    sprintf("%s[%s]", term$label, column_components(term, system$model)[own])
  } else if (term$label %in% direct && length(direct) > 1) {
    term$label
  } else if (term$label %in% direct) {
    if (!isTRUE(system$relations[[term_relation_names(term)]]$is_ancestral)) "grm_scale"
  }
  count <- nrow(term$columns)
  Map(function(name, k) {
    rlang::set_names(list(diag(seq_len(count) == k, count)), term$label)
  }, names, own[seq_along(names)])
}

# The weights of one trait's rows of variance_components(): the `parts`, any `h2`, and then the
# `multipliers`.
component_row_weights <- function(system, records, related) {
  weights <- record_weights(system, records, related)
  direct <- intersect(value_terms(records), names(Filter(any, direct_roles(records))))
  terms <- unname(system$model$terms[c(names(records$random), "residual")])
  list(
    parts = part_weights(records, weights, direct),
    h2 = if (length(direct) > 0) weights[c("genetic", "total")],
    multipliers = unlist(lapply(terms, multiplier_weights, system, records$trait, direct), FALSE)
  )
}

# Those rows, as from estimated(), with each `term`.
component_estimates <- function(system, records, related, estimates) {
  own <- component_row_weights(system, records, related)
  has_h2 <- !is.null(own$h2)
  sums <- weighted_sums(system, c(own$parts, own$multipliers))
  h2 <- heritabilities_by(system, if (has_h2) list(own$h2))
  table <- estimated(function(x) append(sums(x), h2(x), length(own$parts)), estimates)
  data.frame(term = c(names(own$parts), if (has_h2) "h2", names(own$multipliers)), table)
}

with_intervals <- function(table, lowest = 0, highest = ifelse(table$term == "h2", 1, Inf)) {
  reach <- stats::qnorm(0.975) * table$sd
  data.frame(table[c("term", "estimate", "sd")],
    lower = pmax(lowest, table$estimate - reach), upper = pmin(table$estimate + reach, highest),
    rhat = rep(NA_real_, nrow(table)), ess = rep(NA_real_, nrow(table)),
    table[names(table) == "mcse"]
  )
}
