# Splits a model formula into its `fixed` formula, its `random` terms and the expressions of its
# `traits`. Each random term is the list of the expressions whose combinations are its levels.
parse_formula <- function(formula, call = caller_env()) {
  if (!rlang::is_formula(formula, lhs = TRUE)) {
    abort_cubreed("formula", c(
      "{.arg formula} must be a formula with the trait on its left.",
      i = "For example, {.code weight ~ sex + (1 | cage)}, or {.code weight ~ 1}."
    ), call = call)
  }
  right_side <- split_bars(formula[[3]], call)
  formula[[3]] <- right_side$fixed %||% 1
  random <- unlist(lapply(right_side$bars, expand_bar, call), recursive = FALSE) %||% list()
  names(random) <- vapply(random, function(x) paste(vapply(x, label_of, ""), collapse = ":"), "")
  check_random_names(random, call)
  list(fixed = formula, random = random, traits = split_traits(formula[[2]], call))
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

# The right side without its random terms (NULL if nothing else is there), and those terms.
split_bars <- function(x, call) {
  if (is_bar(without_brackets(x))) {
    return(list(bars = list(without_brackets(x))))
  }
  if (rlang::is_call(x, "+", n = 2)) {
    left <- split_bars(x[[2]], call)
    right <- split_bars(x[[3]], call)
    sides <- c(left$fixed, right$fixed)
    fixed <- if (length(sides) > 0) Reduce(function(a, b) rlang::call2("+", a, b), sides)
    return(list(fixed = fixed, bars = c(left$bars, right$bars)))
  }
  if (rlang::is_call(x, "-", n = 2) && !has_bar(x[[3]])) {
    left <- split_bars(x[[2]], call)
    return(list(fixed = rlang::call2("-", left$fixed %||% 1, x[[3]]), bars = left$bars))
  }
  if (has_bar(x)) {
    abort_random_term(x, call)
  }
  list(fixed = x)
}

without_brackets <- function(x) {
  if (rlang::is_call(x, "(")) without_brackets(x[[2]]) else x
}

# Inside any other function, such as I(), a bar is R's "or".
has_bar <- function(x) {
  is_operator <- rlang::is_call(x, c("(", "+", "-", "*", "/", ":", "^", "%in%"))
  is_bar(x) || (is_operator && any(vapply(as.list(x)[-1], has_bar, TRUE)))
}

# (1 | a/b) is (1 | a) + (1 | a:b), as terms() has it.
expand_bar <- function(bar, call) {
  used <- all.vars(bar[[3]])
  if (!all(identical(bar[[2]], 1), length(used) > 0, used != ".", !has_bar(bar[[3]]))) {
    abort_random_term(bar, call)
  }
  terms <- with_formula_errors(stats::terms(stats::as.formula(rlang::call2("~", bar[[3]]))), call)
  variables <- as.list(attr(terms, "variables"))[-1]
  factors <- attr(terms, "factors")
  lapply(seq_along(labels(terms)), function(term) variables[factors[, term] > 0])
}

abort_random_term <- function(x, call) {
  abort_cubreed("formula", c(
    "{.code {label_of(x)}} is not a random intercept, and only those can be fitted.",
    i = "Add each in its own brackets: {.code + (1 | herd)}, {.code + (1 | herd:year)} or
         {.code + (1 | herd/pen)}."
  ), call = call)
}

check_random_names <- function(random, call) {
  members <- lapply(random, function(x) sort(vapply(x, label_of, "")))
  repeated <- names(random)[duplicated(members)]
  if (length(repeated) > 0) {
    abort_cubreed("formula", c(
      "The random term {.field {repeated[[1]]}} is in the formula twice.",
      i = "Remove one of them."
    ), call = call)
  }
  reserved <- c("genetic", "dominance", "mean_dominance", "residual", "h2", "gebv", "grm_scale")
  taken <- names(random)[names(random) %in% reserved | is_marker_label(names(random))]
  if (length(taken) > 0) {
    abort_cubreed("formula", c(
      "A random term cannot be named {.field {taken[[1]]}}: the results use that name.",
      i = "Rename the column."
    ), call = call)
  }
}
