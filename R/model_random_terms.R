# Reads the random terms of a formula, such as fa(0 + env | genetic(id), rank = 2). A term has
#   left     the expression for its columns
#   form     of the covariance among those, with its `rank` if that is "fa"
#   parts    the factors of its grouping, whose product relates its levels. Each has a `kind`, a
#            `label` and its `variables`. A part with several variables gives the term as many
#            roles, as genetic(id, dam) has a direct and a maternal one. related() has a `matrix`.
#   written  the term as text
# and is labelled by its grouping.

covariance_forms <- c("us", "diag", "cs", "fa")
# The parts that are not plain factors. All but the last relate individuals.
relation_kinds <- c("genetic", "dominance", "related", "ar1")

parse_random_terms <- function(written, env, call) {
  terms <- unlist(lapply(written, parse_random_term, env, call), recursive = FALSE) %||% list()
  labels <- vapply(terms, function(term) paste(part_labels(term$parts), collapse = ":"), "")
  check_random_names(terms, labels, call)
  rlang::set_names(terms, make.unique(labels))
}

# (1 | a/b) is (1 | a) + (1 | a:b), as terms() has it, so one written term can give several.
parse_random_term <- function(x, env, call) {
  bar <- if (is_bar(x)) x else without_brackets(x[[2]])
  check_bar(bar, x, call)
  form <- if (!is_bar(x)) rlang::call_name(x) else if (rlang::is_call(x, "||")) "diag" else "us"
  rank <- if (!is_bar(x)) parse_rank(x, env, call)
  terms <- with_formula_errors(stats::terms(stats::as.formula(rlang::call2("~", bar[[3]]))), call)
  if (length(labels(terms)) == 0) abort_misplaced_term(x, call)
  parts <- lapply(as.list(attr(terms, "variables"))[-1], parse_part, env, call)
  lapply(seq_along(labels(terms)), function(k) {
    term <- list(
      left = bar[[2]], form = form, rank = rank, parts = parts[attr(terms, "factors")[, k] > 0],
      written = if (is_bar(x)) paste0("(", label_of(x), ")") else label_of(x)
    )
    check_parts(term, call)
    term
  })
}

# `x` is the bar as it is written, with any wrapper.
check_bar <- function(bar, x, call) {
  is_nested <- is_bar(without_brackets(bar[[3]])) || has_special(bar[[2]])
  is_ignored <- "." %in% all.vars(bar) || "offset" %in% setdiff(all.names(bar), all.vars(bar))
  if (length(all.vars(bar[[3]])) == 0 || is_nested || is_ignored) abort_misplaced_term(x, call)
  # terms() would take a:a for a.
  relations <- Filter(function(x) rlang::is_call(x, relation_kinds), product_factors(bar[[3]]))
  if (anyDuplicated(relations) > 0) {
    abort_cubreed("formula", c(
      "{.code {label_of(x)}} has the same relation twice.",
      i = "For a relation times itself, as in epistasis, copy the column and write
           {.code genetic(id):genetic(copy)}."
    ), call = call)
  }
}

product_factors <- function(x) {
  if (rlang::is_call(x, ":")) c(product_factors(x[[2]]), product_factors(x[[3]])) else list(x)
}

parse_rank <- function(x, env, call) {
  options <- as.list(x)[-(1:2)]
  is_factor_analytic <- rlang::is_call(x, "fa")
  if (length(options) > is_factor_analytic || !all(names(options) %in% c("", "rank"))) {
    abort_cubreed("formula", c(
      "{.code {label_of(x)}} has an argument that is not known.",
      i = "Only {.fn fa} has an option, as in {.code fa(0 + env | genetic(id), rank = 2)}."
    ), call = call)
  }
  if (is_factor_analytic) {
    rank <- with_formula_errors(eval(c(options, 1)[[1]], env), call)
    check_count(rank, call = call)
    as.integer(rank)
  }
}

parse_part <- function(x, env, call) {
  if (!rlang::is_call(x, relation_kinds)) {
    return(list(kind = "factor", label = label_of(x), variables = list(x)))
  }
  part <- list(kind = rlang::call_name(x), label = label_of(x), variables = unname(as.list(x)[-1]))
  is_valid <- length(x) == 2 || (part$kind == "genetic" && length(x) > 2)
  if (part$kind == "related") {
    given <- with_formula_errors(match.call(function(x, matrix, inverse) NULL, x), call)
    part[c("variables", "matrix")] <- list(list(given$x), given$matrix)
    part$inverse <- with_formula_errors(eval(given$inverse, env), call)
    is_valid <- !is.null(given$x) && !is.null(given$matrix)
  }
  if (!is_valid || anyDuplicated(part$variables) > 0) {
    abort_cubreed("formula", c(
      "{.code {part$label}} does not have the arguments that {.fn {part$kind}} takes.",
      i = "Write {.code genetic(id)}, {.code genetic(id, dam)}, {.code dominance(id)},
           {.code related(line, K)} or {.code ar1(row)}."
    ), call = call)
  }
  part
}

check_parts <- function(term, call) {
  roles <- lengths(lapply(term$parts, `[[`, "variables"))
  if (sum(roles > 1) > 1) {
    abort_cubreed("formula", "Only one part of {.code {term$written}} may have several variables.",
      call = call
    )
  }
}

part_labels <- function(parts) {
  vapply(parts, `[[`, "", "label")
}

part_kinds <- function(parts) {
  vapply(parts, `[[`, "", "kind")
}

part_variables <- function(parts) {
  unlist(lapply(parts, `[[`, "variables"), recursive = FALSE)
}

part_variable_labels <- function(term) {
  vapply(part_variables(term$parts), label_of, "")
}

# All that a term reads from the records.
term_expressions <- function(term) {
  c(term$left, part_variables(term$parts))
}

# A random intercept of independent levels.
is_plain_term <- function(term) {
  identical(term$left, 1) && all(part_kinds(term$parts) == "factor")
}

check_random_names <- function(terms, labels, call) {
  members <- lapply(terms, function(term) list(term$left, sort(part_labels(term$parts))))
  repeated <- labels[duplicated(members)]
  if (length(repeated) > 0) {
    abort_cubreed("formula", c(
      "The random term {.field {repeated[[1]]}} is in the formula twice.",
      i = "Remove one of them."
    ), call = call)
  }
  reserved <- c("genetic", "dominance", "mean_dominance", "residual", "h2", "gebv", "grm_scale")
  taken <- labels[labels %in% reserved | is_marker_label(labels)]
  if (length(taken) > 0) {
    abort_cubreed("formula", c(
      "A random term cannot be named {.field {taken[[1]]}}: the results use that name.",
      i = "Rename the column."
    ), call = call)
  }
}

# Puts (1 | genetic(id)) first in each trait that relates no individuals itself.
with_implied_term <- function(parsed, id, call) {
  written <- rlang::call2("|", 1, rlang::call2("genetic", rlang::sym(id)))
  implied <- parse_random_terms(list(written), emptyenv(), call)
  lapply(parsed, function(own) {
    if (!has_kind(own$random, c("genetic", "related"))) own$random <- c(implied, own$random)
    own
  })
}

# The terms of all the `traits` in turn, by label. Those are parsed formulas, or their records.
all_random_terms <- function(traits) {
  unlist(lapply(unname(traits), `[[`, "random"), recursive = FALSE)
}

has_kind <- function(terms, kinds) {
  any(unlist(lapply(terms, function(term) part_kinds(term$parts))) %in% kinds)
}

# Correlated traits share the terms that have the same label. One trait's genetic(id) is the direct
# part of another's genetic(id, dam), so it takes that label.
with_shared_labels <- function(parsed) {
  all <- Filter(is_additive_term, all_random_terms(parsed))
  roles <- lapply(all, function(term) term$parts[[1]]$variables)
  lapply(parsed, function(own) {
    for (label in intersect(names(own$random), names(all))) {
      mine <- roles[[label]]
      wider <- names(Filter(function(x) all(mine %in% x) && length(x) > length(mine), roles))
      wider <- setdiff(wider, names(own$random))
      if (length(wider) > 0) names(own$random)[names(own$random) == label] <- wider[[1]]
    }
    own
  })
}

is_additive_term <- function(term) {
  identical(part_kinds(term$parts), "genetic")
}
