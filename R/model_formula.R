# Splits a model formula by trait. Each trait has its `fixed` formula, its `random` terms by label
# (R/model_random_terms.R), and the names of the known genes that are its `markers`.
parse_formula <- function(formula, call = caller_env()) {
  if (!rlang::is_formula(formula, lhs = TRUE)) {
    abort_cubreed("formula", c(
      "{.arg formula} must be a formula with the trait on its left.",
      i = "For example, {.code weight ~ sex + (1 | cage)}, or {.code weight ~ 1}."
    ), call = call)
  }
  env <- environment(formula) <- with_formula_functions(environment(formula))
  right_side <- split_terms(formula[[3]], call)
  formula[[3]] <- right_side$fixed %||% 1
  is_marker <- vapply(right_side$special, rlang::is_call, TRUE, "marker")
  random <- parse_random_terms(right_side$special[!is_marker], env, call)
  markers <- unique(unlist(lapply(right_side$special[is_marker], parse_marker, env, call)))
  lapply(split_traits(formula[[2]], call), function(trait) {
    list(fixed = rlang::`f_lhs<-`(formula, trait), random = random, markers = markers)
  })
}

# The same for a formula or a list of them. The list's names, if it has any, name the traits.
parse_formulas <- function(formula, call = caller_env()) {
  if (!is.list(formula) || length(formula) == 0) {
    return(parse_formula(formula, call))
  }
  parsed <- Map(function(own, name) {
    traits <- parse_formula(own, call)
    if (nzchar(name) && length(traits) == 1) rlang::set_names(traits, name) else traits
  }, unname(formula), enc2utf8(rlang::names2(formula)))
  parsed <- unlist(parsed, recursive = FALSE)
  if (anyDuplicated(names(parsed)) > 0) {
    abort_cubreed("formula", "{.arg formula} must list each trait once.", call = call)
  }
  parsed
}

# A formula finds legendre() even if the package is not attached.
with_formula_functions <- function(env) {
  if (exists("legendre", env, mode = "function")) env else rlang::env(env, legendre = legendre)
}

# Each trait is evaluated on its own, since cbind() would turn classes into numbers.
split_traits <- function(left, call) {
  traits <- if (rlang::is_call(left, "cbind")) as.list(left)[-1] else list(left)
  given <- enc2utf8(rlang::names2(traits))
  bare <- function(x) if (is.symbol(x)) enc2utf8(as.character(x)) else label_of(x)
  names(traits) <- ifelse(nzchar(given), given, vapply(traits, bare, ""))
  if (length(traits) == 0 || anyDuplicated(names(traits)) > 0) {
    abort_cubreed("formula", "{.code {label_of(left)}} must list each trait once.", call = call)
  }
  traits
}

label_of <- function(expression) {
  enc2utf8(deparse1(expression))
}

is_bar <- function(x) {
  rlang::is_call(x, c("|", "||"))
}

# A random term or a known gene.
is_special <- function(x) {
  is_wrapped <- rlang::is_call(x, covariance_forms) && length(x) > 1 &&
    is_bar(without_brackets(x[[2]]))
  is_bar(x) || is_wrapped || rlang::is_call(x, "marker")
}

# The right side without its `special` terms (NULL if nothing else is there), and those terms.
split_terms <- function(x, call) {
  if (is_special(without_brackets(x))) {
    return(list(special = list(without_brackets(x))))
  }
  if (rlang::is_call(x, "+", n = 2)) {
    left <- split_terms(x[[2]], call)
    right <- split_terms(x[[3]], call)
    sides <- c(left$fixed, right$fixed)
    fixed <- if (length(sides) > 0) Reduce(function(a, b) rlang::call2("+", a, b), sides)
    return(list(fixed = fixed, special = c(left$special, right$special)))
  }
  if (rlang::is_call(x, "-", n = 2) && !has_special(x[[3]])) {
    left <- split_terms(x[[2]], call)
    return(list(fixed = rlang::call2("-", left$fixed %||% 1, x[[3]]), special = left$special))
  }
  if (has_special(x)) {
    abort_misplaced_term(x, call)
  }
  list(fixed = x)
}

without_brackets <- function(x) {
  if (rlang::is_call(x, "(")) without_brackets(x[[2]]) else x
}

# Inside any other function, such as I(), a bar is R's "or".
has_special <- function(x) {
  is_operator <- rlang::is_call(x, c("(", "+", "-", "*", "/", ":", "^", "%in%"))
  is_special(x) || rlang::is_call(x, relation_kinds) ||
    (is_operator && any(vapply(as.list(x)[-1], has_special, TRUE)))
}

abort_misplaced_term <- function(x, call) {
  abort_cubreed("formula", c(
    "{.code {label_of(x)}} is not a random intercept, or any other term that can be fitted.",
    i = "Add each random term in its own brackets, as in {.code + (1 | herd:year)} or
         {.code + (1 | genetic(id))}, and each known gene alone, as in {.code + marker(\"Rht1\")}."
  ), call = call)
}

parse_marker <- function(x, env, call) {
  names <- lapply(as.list(x)[-1], function(name) with_formula_errors(eval(name, env), call))
  if (length(names) == 0 || !all(vapply(names, is.character, TRUE))) {
    abort_cubreed("formula", c(
      "{.code {label_of(x)}} must name a marker of the genotypes.",
      i = "Put the name in quotes, as in {.code marker(\"Rht1\")}."
    ), call = call)
  }
  enc2utf8(unlist(names))
}

marker_label <- function(marker) {
  sprintf('marker("%s")', marker)
}
