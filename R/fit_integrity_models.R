# The checks of R/fit_integrity.R for what a fit by REML and BLUP adds: the relations among its
# individuals, its records' random terms (R/model_random_records.R) and its `models`
# (R/reml_result.R).

check_mixed_training <- function(fit) {
  require_fields(fit$training, "fit$training",
    reliability = rlang::is_bool, iterations = whole(1, 1),
    # A fit of format 1 has no likelihood either.
    fitted = optional(named_by(names(fit$traits)), !is.null(fit$models[[1]]$log_likelihood))
  )
  check_mixed_inputs(fit)
}

check_mixed_inputs <- function(fit) {
  training <- fit$training
  traits <- names(fit$traits)
  require_fields(training, "fit$training",
    records = named_by(traits), ids = are_distinct_names, correlated = rlang::is_bool,
    align = rlang::is_bool
  )
  check_stored_relations(fit)
  relations <- Filter(Negate(is.null), known_relations(training))
  ids <- lapply(relations, `[[`, "ids")
  check_effect_tables(fit$tables, traits)
  check_value_blocks(fit$tables$breeding_values, traits, ids)
  for (trait in traits) {
    check_stored_records(fit, trait, length(training$ids))
    check_mixed_records(fit, trait, ids)
  }
  check_stored_parameters(fit)
}

are_distinct_names <- function(x) {
  are_names(x) && identical(match_ids(x, x), seq_along(x))
}

check_stored_relations <- function(fit) {
  training <- fit$training
  genotypes <- training[["genotypes"]]
  if (!is.null(genotypes) || !is.null(fit$map)) check_stored_genotypes(fit)
  require_fields(fit$settings, "fit$settings", method = optional(same_as(method_name(training))))
  require_fields(training, "fit$training",
    relationship = optional(is_named_square), polygenic = optional(numbers(1, 0)),
    marker_weights = optional(numbers(NROW(genotypes$map), 0)),
    pedigree = optional(function(x) {
      is_closed_pedigree(x) && !anyNA(match_ids(genotypes$ids, x$id))
    }),
    ancestry = optional(is_ancestry_of(training[["pedigree"]])),
    matrices = optional(function(x) {
      is.list(x) && all(vapply(x, function(own) is_named_square(own) || is_root(own), TRUE))
    })
  )
}

# Every parent has a row. The engine finds any loop.
is_closed_pedigree <- function(x) {
  has_rows <- function(parents) is.character(parents) && !anyNA(match_ids(parents, c(x$id, NA)))
  groups <- x[intersect(paste0(parent_roles, "_group"), names(x))]
  is_table(x) && are_distinct_names(x$id) && has_rows(x$sire) && has_rows(x$dam) &&
    all(vapply(groups, is.character, TRUE))
}

# As from inverse_root(). The engine checks that its cells make a triangle.
is_root <- function(x) {
  if (!is.list(x)) {
    return(FALSE)
  }
  count <- length(x$ids)
  cells <- length(x$root$value)
  all(
    are_distinct_names(x$ids), equal_to(seq_len(count))(sort(x$order, na.last = TRUE)),
    numbers(1, 0)(x$size), optional(numbers(count, 0))(x[["diagonal"]]),
    numbers(cells)(x$root$value), whole(cells, 0, count - 1)(x$root$row),
    whole(cells, 0, count - 1)(x$root$column)
  )
}

# Each component of each trait lists everyone in one of the relations, in its order. That shows
# whether the relation's IDs are still those that the records are numbered in.
check_value_blocks <- function(values, traits, ids) {
  block <- data.table::rleidv(values[intersect(c("trait", "component"), names(values))])
  if (!all(vapply(split(values$id, block), is_one_of, TRUE, ids))) {
    stop(
      "The IDs of `fit$tables$breeding_values` are not those of `fit$training$genotypes`, or of ",
      "its pedigree or matrices, and either may have been edited."
    )
  }
  require_fields(values, "fit$tables$breeding_values",
    trait = function(x) isFALSE(is.unsorted(match(x, traits))) && !anyNA(x),
    gebv = numbers(nrow(values))
  )
}

is_one_of <- function(x, choices) {
  any(vapply(choices, identical, TRUE, x))
}

# `ids` are those of each relation, by name.
check_mixed_records <- function(fit, trait, ids) {
  path <- paste0("fit$training$records$", trait)
  records <- fit$training$records[[trait]]
  count <- length(records$row)
  require_fields(records, path,
    random = function(x) is.list(x) && rlang::is_dictionaryish(x), subjects = optional(are_names),
    markers = optional(function(x) all(x %in% fit$training$genotypes$map$marker)),
    residual_group = optional(factor_of(count))
  )
  for (label in names(records$random)) {
    term <- records$random[[label]]
    check_stored_term(term, label, paste0(path, "$random$`", label, "`"), count, ids)
    check_subject_keys(term, records, fit$training$ids, ids, path)
  }
  plain <- lapply(Filter(is_plain_term, records$random), `[[`, "group")
  require_fields(records, path, groups = function(x) identical(unname(x), unname(plain)))
  if (!is.null(fit$training$fitted)) {
    require_fields(fit$training$fitted[[trait]], paste0("fit$training$fitted$", trait),
      residual = numbers(count), gebv = numbers(count),
      projected = optional(numbers(count), inherits(fit, "cubreed_gblup"))
    )
  }
}

check_stored_term <- function(term, label, path, count, ids) {
  require_fields(term, path,
    left = function(x) is.language(x) || is_number(x),
    form = function(x) rlang::is_string(x, covariance_forms), written = rlang::is_string,
    rank = optional(whole(1, 1, ncol(term$design)), identical(term$form, "fa")),
    parts = function(x) length(x) > 0 && all(vapply(x, is_part, TRUE))
  )
  is_factor <- part_kinds(term$parts) == "factor"
  require_fields(term, path,
    # with_shared_labels() may have given an additive term the label of another.
    parts = function(x) {
      is_additive_term(term) || startsWith(label, paste(part_labels(x), collapse = ":"))
    },
    design = function(x) is.matrix(x) && nrow(x) == count && numbers(length(x))(x),
    coding = function(x) {
      inherits(x$terms, "terms") && all(vapply(x$levels, are_distinct_names, TRUE))
    },
    group = optional(factor_of(count), any(is_factor)),
    keys = function(x) {
      length(x) == sum(!is_factor) &&
        all(unlist(Map(are_keys, x, term$parts[!is_factor], list(count), list(ids))))
    }
  )
}

is_part <- function(part) {
  is.list(part) && all(
    rlang::is_string(part$kind, c("factor", relation_kinds)), rlang::is_string(part$label),
    is.list(part$variables), length(part$variables) > 0,
    part$kind == "factor" | startsWith(as.character(part$label), paste0(part$kind, "("))
  )
}

are_keys <- function(keys, part, count, ids) {
  is_key <- if (part$kind == "ar1") {
    whole(count, -1e9, 1e9)
  } else {
    whole(count, 1, length(ids[[relation_name(part)]]))
  }
  is_named_list(keys) && length(keys) == length(part$variables) && all(vapply(keys, is_key, TRUE))
}

# Where a term relates those whose records they are, its keys and the records name the same ones.
check_subject_keys <- function(term, records, known, ids, path) {
  parts <- Filter(function(part) part$kind != "factor", term$parts)
  for (k in which(part_kinds(parts) != "ar1" & length(records$subjects) == 1)) {
    keys <- term$keys[[k]][[records$subjects]]
    named <- ids[[relation_name(parts[[k]])]][keys]
    require_fields(records, path, individual = function(x) {
      is.null(keys) || identical(known[x], named)
    })
  }
}

check_stored_parameters <- function(fit) {
  training <- fit$training
  sets <- if (training$correlated) list(names(fit$traits)) else as.list(names(fit$traits))
  require_fields(fit, "fit", models = function(x) identical(lapply(x, `[[`, "traits"), sets))
  columns <- lapply(term_columns(training$records), `[[`, "name")
  for (k in seq_along(sets)) {
    path <- sprintf("fit$models[[%d]]", k)
    check_stored_model(fit$models[[k]], path, training$records[sets[[k]]], columns)
  }
  is_given <- function(x, label) {
    if (is.null(columns[[label]])) numbers(1, -1)(x) else is_covariance_of(x, columns[[label]])
  }
  are_given <- optional(function(x) {
    is.list(x) && rlang::is_dictionaryish(x) && all(unlist(Map(is_given, x, names(x))))
  })
  require_fields(training, "fit$training", variances = are_given, start = are_given)
}

# `columns` has the names of each term's columns, in all the fit's traits.
check_stored_model <- function(fitted, path, records, columns) {
  terms <- all_random_terms(records)
  terms <- terms[!duplicated(names(terms))]
  are_matrices <- function(x) {
    has_both <- function(own, names) {
      is_covariance_of(own$estimate, names) && is_covariance_of(own$sd, names) &&
        is_covariance_of(own$mcse %||% own$sd, names)
    }
    named_by(c(names(terms), "residual"))(x) && all(mapply(has_both, x, columns[names(x)]))
  }
  require_fields(fitted, path,
    covariances = function(x) are_matrices(x) && !anyNA(unlist(lapply(x, `[[`, "estimate"))),
    correlations = are_matrices,
    convergence = optional(is_convergence, identical(fitted[["solver"]], "iterative")),
    reliability = optional(function(x) rlang::is_string(x, c("exact", "approximate"))),
    autocorrelations = function(x) {
      is_table(x) && numbers(nrow(x), -1)(x$estimate) &&
        identical(x$term, as.character(unlist(autocorrelation_names(terms))))
    }
  )
}

is_convergence <- function(x) {
  is.list(x) && whole(1, 0)(x$iterations) && all(
    numbers(x$iterations, 0)(x$history), numbers(1, 0)(x$residual), numbers(1, 0)(x$tolerance),
    rlang::is_bool(x$converged)
  )
}

is_covariance_of <- function(x, columns) {
  is_named_square(x) && all(rownames(x) %in% columns)
}
