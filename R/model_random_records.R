# The records of a mixed model. Beside all that match_records() gives, each trait's has
#   random          its random terms (R/model_random_terms.R) by label, each with, by record,
#                     design  its columns, from the `coding` that new records need too
#                     group   the combination of its plain factors, if it has any
#                     keys    for each other part and each of its variables: the number among the
#                             IDs that the part relates, or the position of an autoregression
#   markers         the names of its known genes
#   subjects        the labels of the variables that say whose record it is
#   residual_group  a factor, if the residual variance differs by group

# The `records` by trait, and the `ids` that their individuals are numbered in. `id` is NULL if the
# records have no such column. `relations` is from known_relations(), and `threshold` is as in
# match_records().
blup_records <- function(parsed, data, id, weights, residual_by, relations, call,
                         threshold = FALSE) {
  inputs <- map_random_terms(parsed, function(terms, env) {
    terms <- lapply(terms, term_input, data, env, relations, call)
    by_term <- function(name) unlist(unname(lapply(terms, `[[`, name)), recursive = FALSE)
    list(terms = terms, variables = by_term("variables"), faults = by_term("faults"))
  })
  subjects <- find_subjects(parsed, inputs, data, id, relations, call)
  by_group <- residual_groups(residual_by, data, call)
  for (k in seq_along(inputs)) inputs[[k]]$variables <- c(inputs[[k]]$variables, by_group)
  records <- select_records(parsed, data, subjects, weights, threshold, call, inputs)
  records <- Map(function(one, own, input) {
    groups <- one$groups[names(own$random)]
    one$random <- Map(term_records, own$random, input$terms, list(one$row), list(call), groups)
    one$markers <- own$markers
    one$subjects <- subjects$labels
    one$residual_group <- if (!is.null(residual_by)) combine_levels(by_group, one$row)
    one
  }, records, parsed, inputs)
  list(records = records, ids = subjects$known)
}

# A list with the column `residual_by`, if there is one. A blank names no group.
residual_groups <- function(residual_by, data, call) {
  lapply(group_frame(rlang::syms(residual_by), data, emptyenv(), call), function(x) {
    x <- replace(x, is_blank(as.character(x)), NA)
    counts <- tabulate(factor(x))
    if (sum(counts == 1) > length(counts) / 2) {
      abort_cubreed("argument", c(
        "Most levels of {.field {residual_by}} have one record, so they cannot each have a residual
         variance.",
        i = "Give {.arg residual_by} a column of a few classes, or give each record a weight."
      ), call = call)
    }
    x
  })
}

# What a term reads from each row of `data`: the `frame` of its columns, its plain `factors`, its
# `keys`, the names of any `positions` that are a factor's levels, and the `variables` and `faults`
# that select_records() takes.
term_input <- function(term, data, env, relations, call) {
  frame <- fixed_frame(stats::as.formula(rlang::call2("~", term$left), env), data, NULL, call)
  is_factor <- part_kinds(term$parts) == "factor"
  factors <- group_frame(part_variables(term$parts[is_factor]), data, env, call)
  parts <- lapply(term$parts[!is_factor], part_input, data, env, relations, call)
  by_part <- function(name) unlist(lapply(parts, `[[`, name), recursive = FALSE)
  list(
    frame = frame, factors = factors, keys = lapply(parts, `[[`, "keys"),
    variables = c(frame, factors, by_part("variables")), faults = by_part("faults"),
    positions = by_part("positions")
  )
}

part_input <- function(part, data, env, relations, call) {
  variables <- group_frame(part$variables, data, env, call)
  if (part$kind == "ar1") {
    keys <- lapply(variables, field_positions, part$label, call)
    is_named <- !identical(keys[[1]], suppressWarnings(as.integer(as.character(variables[[1]]))))
    positions <- if (is_named) lapply(variables, levels)
    return(list(variables = variables, keys = keys, positions = positions))
  }
  variables <- lapply(variables, blank_as_missing)
  known <- part_relation(part, relations, call)
  keys <- lapply(variables, match_ids, known$ids)
  for (k in seq_along(keys)) {
    check_ids_in_common(keys[[k]], variables[[k]], known$ids, known$whose, call)
  }
  faults <- rlang::set_names(lapply(keys, is.na), paste(names(keys), known$absent))
  list(variables = variables, keys = keys, faults = faults)
}

# Whole numbers stand for themselves, so a gap in them is a gap in the field. Any other factor's
# levels are neighbours in their order.
field_positions <- function(x, label, call) {
  numbers <- suppressWarnings(as.numeric(as.character(x)))
  is_whole <- is.na(x) | (!is.na(numbers) & numbers == round(numbers) & abs(numbers) < 1e9)
  if (all(is_whole)) {
    return(as.integer(numbers))
  }
  if (!is.factor(x)) {
    abort_cubreed("formula", c(
      "{.code {label}} needs whole numbers, and row {which(!is_whole)[[1]]} of {.arg data} has
       {.val {x[!is_whole][[1]]}}.",
      i = "Number the positions, or give a factor whose levels are in their order."
    ), call = call)
  }
  warn_unsorted_positions(levels(x), label)
  as.integer(x)
}

# factor() sorts R1, R2, ..., R10 as text, which puts R10 between R1 and R2.
warn_unsorted_positions <- function(levels, label) {
  is_numbered <- all(grepl("^[^0-9]*[0-9]+$", levels))
  if (is_numbered && length(unique(sub("[0-9]+$", "", levels))) == 1) {
    numbers <- as.numeric(sub("^[^0-9]*", "", levels))
    if (is.unsorted(numbers) && is.unsorted(rev(numbers))) {
      warn_cubreed("records", c(
        "{.code {label}} takes levels as neighbours in their order, which is not that of their
         numbers: {.val {some(levels)}}.",
        i = "Give the numbers themselves, or put the factor's levels in the field's order."
      ))
    }
  }
}

# The parts that relate individuals, named by their first variable. If any are additive, those
# alone.
relating_parts <- function(parsed) {
  parts <- unlist(lapply(parsed, function(own) lapply(own$random, `[[`, "parts")), FALSE)
  parts <- Filter(function(part) !part$kind %in% c("factor", "ar1"), unlist(unname(parts), FALSE))
  additive <- Filter(function(part) part$kind == "genetic", parts)
  if (length(additive) > 0) parts <- additive
  rlang::set_names(as.list(parts), vapply(parts, function(part) label_of(part$variables[[1]]), ""))
}

# A record is that of the individual that its genetic terms relate, or of the parents together, as
# with a hybrid. It is that of its `id` where no term relates individuals, or only a sire or a dam.
subject_labels <- function(related, id) {
  own <- if (!is.null(id)) label_of(rlang::sym(id))
  is_parental <- !anyNA(parent_role(related)) && !is.null(id)
  if (any(related %in% own) || is_parental) own else unique(related)
}

# In genetic(animal) + genetic(dam) the record is the animal's, and not that of a cross of the two.
# The dam's variable is known by its name, or by agreeing with the `pedigree`.
without_dam <- function(labels, variables, pedigree) {
  if (length(labels) != 2 || any(parent_role(labels) %in% "sire")) {
    return(labels)
  }
  pairs <- unique(stats::na.omit(as.data.frame(variables[labels])))
  is_dam <- vapply(1:2, function(k) {
    own <- pairs[[3 - k]]
    agrees <- pedigree$dam[match(own, pedigree$id)] == pairs[[k]]
    is_named <- grepl("^(dam|mother|mum|mom)[._]?(id)?$", tolower(labels[[k]]))
    (is_named && anyDuplicated(own) == 0) || isTRUE(mean(agrees, na.rm = TRUE) > 0.5)
  }, TRUE)
  if (sum(is_dam) == 1) labels[!is_dam] else labels
}

# As select_records() takes them, with their `labels`, and the `known` IDs that they are numbered
# in. Without any labels, each record stands alone.
find_subjects <- function(parsed, inputs, data, id, relations, call) {
  parts <- relating_parts(parsed)
  variables <- unlist(unname(lapply(inputs, `[[`, "variables")), recursive = FALSE)
  chosen <- subject_labels(names(parts), id)
  chosen <- without_dam(chosen, variables, relations$genetic[["pedigree"]])
  ids <- if (!is.null(id) && identical(chosen, label_of(rlang::sym(id)))) {
    as_ids(data[[id]], "`data`", call)
  } else if (length(chosen) > 0) {
    given <- unname(variables[chosen])
    replace(do.call(paste, c(given, sep = ":")), !stats::complete.cases(given), NA)
  } else {
    as.character(seq_len(nrow(data)))
  }
  subjects <- list(columns = id, labels = chosen, ids = ids)
  if (length(chosen) == 1 && chosen %in% names(parts)) {
    known <- part_relation(parts[[chosen]], relations, call)
    individual <- match_ids(ids, known$ids)
    faults <- rlang::set_names(list(is_blank(ids), is.na(individual)), c("no ID", known$absent))
    return(c(subjects, list(known = known$ids, individual = individual, faults = faults)))
  }
  # Nothing is joined by these IDs, so a record without one is still used.
  ids[is_blank(ids)] <- paste("row", which(is_blank(ids)))
  known <- if (length(chosen) > 0) sort(unique(ids), method = "radix") else ids
  c(subjects, list(known = known, individual = match_ids(ids, known)))
}

# `group` may give the combination of the term's plain factors, if it has been found already.
term_records <- function(term, input, row, call, group = NULL) {
  frame <- frame_rows(input$frame, row)
  check_finite(frame, row, call)
  terms <- attr(frame, "terms")
  environment(terms) <- globalenv()
  is_discrete <- vapply(frame, function(x) is.factor(x) || !is.numeric(unclass(x)), TRUE)
  levels <- lapply(frame[is_discrete], function(x) {
    if (is.factor(x)) levels(droplevels(x)) else as.character(sort(unique(x), method = "radix"))
  })
  term$coding <- list(terms = terms, levels = levels)
  term$coding$positions <- input$positions
  term$design <- term_design(term$coding, frame, call)
  if (all(term$design == 0)) {
    abort_cubreed("formula", "{.code {term$written}} has no columns, or only zeros.", call = call)
  }
  term$group <- group %||% if (length(input$factors) > 0) combine_levels(input$factors, row)
  term$keys <- lapply(input$keys, lapply, `[`, row)
  term
}

most_term_columns <- 200

# A term's columns for the rows of a model frame. A row with a level that the `coding` lacks is NA.
term_design <- function(coding, frame, call) {
  if (sum(lengths(coding$levels)) > most_term_columns) {
    abort_cubreed("formula", c(
      "The left of a bar may have {most_term_columns} columns, and
       {.field {names(which.max(lengths(coding$levels)))}} has {max(lengths(coding$levels))}
       levels.",
      i = "For an independent effect at each level, put it on the right: {.code (1 | a:b)}."
    ), call = call)
  }
  for (name in names(coding$levels)) {
    own <- coding$levels[[name]]
    frame[[name]] <- structure(factor(as.character(frame[[name]]), own),
      contrasts = if (length(own) > 1) "contr.treatment" else matrix(1, dimnames = list(own, own))
    )
  }
  attr(frame, "terms") <- coding$terms
  design <- with_formula_errors(stats::model.matrix(coding$terms, frame), call)
  names <- enc2utf8(colnames(design) %||% character())
  attributes(design) <- list(dim = dim(design), dimnames = list(NULL, names))
  design
}

subset_term <- function(term, keep) {
  term$design <- term$design[keep, , drop = FALSE]
  if (!is.null(term$group)) term$group <- without_unused_levels(term$group[keep])
  term$keys <- lapply(term$keys, lapply, `[`, keep)
  term
}
